"""Processes on this machine as an executor. They share no interpreter lock, but they do share the model's memory.

The task and the results go through files in a private temporary folder. A worker that is killed thus leaves no message
half sent, and a large result waits on disk for its turn.
"""

import collections
import contextlib
import functools
import logging
import mmap
import os
import pickle
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from dataclasses import dataclass
from typing import Any

from selector.errors import DataError
from selector.files.spool import naming_temporary_space
from selector.progress import log
from selector.threads import Executor, Task, Threads

JOBS_PER_WORKER = 2  # under way at once
ALIGNMENT = 64
ORPHAN_SECONDS = 0.5  # between a worker's looks at whether its parent is still there
# A worker has one core, and must not import a module that happens to lie in the working directory.
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONSAFEPATH": "1"}


@dataclass(frozen=True)
class Processes(Executor):
    """They last for one `run`."""

    checks: Sequence[Callable[[], None]] = ()  # that one of them must pass, or threads are used

    def run(self, task: Task, jobs: Iterable[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        with contextlib.ExitStack() as stack:
            try:
                pool, folder = stack.enter_context(self._started(task))
            except Exception as error:  # a user's method may hold what cannot be pickled, or a system lack semaphores
                log.info(f"Using threads, since worker processes cannot serve ({' '.join(str(error).split())}).")
                yield from Threads(self.workers).run(task, jobs)
                return
            waiting = collections.deque[tuple[int, Future[str]]]()
            try:
                for number, job in enumerate(jobs):
                    waiting.append((number, pool.submit(_run, folder, number, job)))
                    if len(waiting) >= JOBS_PER_WORKER * self.workers:
                        yield from _results(*waiting.popleft())
                while waiting:
                    yield from _results(*waiting.popleft())
            except BrokenExecutor as error:
                raise DataError(
                    "a worker process was killed, perhaps for want of memory; run again, or with fewer --workers"
                ) from error

    @contextlib.contextmanager
    def _started(self, task: Task) -> Iterator[tuple[Any, str]]:
        import loky
        from loky.backend import resource_tracker

        with contextlib.ExitStack() as stack:
            folder = tempfile.mkdtemp(prefix="selector-")
            resource_tracker.register(folder, "folder")  # which removes it if this process is killed
            stack.callback(resource_tracker.unregister, folder, "folder")
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            _share((task, self.checks), folder)
            pool = loky.ProcessPoolExecutor(self.workers, initializer=_follow, initargs=[os.getpid()], env=ENVIRONMENT)
            stack.push(lambda failure, *_: pool.shutdown(kill_workers=failure is not None))
            pool.submit(_check, folder).result()
            yield pool, folder


def _share(task: object, folder: str) -> None:
    """Write the task's arrays apart from the rest, for the workers to map."""
    import cloudpickle

    buffers, spans = list[pickle.PickleBuffer](), []
    rest = cloudpickle.dumps(task, protocol=5, buffer_callback=buffers.append)
    with open(os.path.join(folder, "arrays"), "wb") as file:
        for buffer in buffers:
            file.write(bytes(-file.tell() % ALIGNMENT))
            spans.append((file.tell(), file.tell() + file.write(buffer.raw())))
        file.write(b"\0")  # an empty file cannot be mapped
    with open(os.path.join(folder, "task"), "wb") as file:
        pickle.dump((rest, spans), file)


def _results(number: int, future: Future[str]) -> Iterator[tuple[int, Any]]:
    path = future.result()
    with open(path, "rb") as file:
        while file.peek(1):
            yield number, pickle.load(file)
    os.unlink(path)


# What follows runs on the workers.


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and never outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(ORPHAN_SECONDS)
        os._exit(1)

    log.setLevel(logging.ERROR)  # warnings travel with the results
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@functools.cache
def _shared(folder: str) -> tuple[Task, Sequence[Callable[[], None]]]:
    """The arrays are mapped so that a write would copy them: for read-only ones Numba would compile kernels anew."""
    with open(os.path.join(folder, "arrays"), "rb") as file:
        arrays = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    with open(os.path.join(folder, "task"), "rb") as file:
        rest, spans = pickle.load(file)
    return pickle.loads(rest, buffers=[arrays[start:end] for start, end in spans])


def _check(folder: str) -> None:
    for check in _shared(folder)[1]:
        check()


def _run(folder: str, number: int, job: tuple[Any, ...]) -> str:
    path = os.path.join(folder, str(number))
    with open(path, "wb") as file:
        for result in _shared(folder)[0](*job, map):
            with naming_temporary_space():
                pickle.dump(result, file, protocol=5)
                file.flush()
    return path
