"""What work is spread over, and the one way in which threads share it. Kernels release the GIL."""

import atexit
import contextlib
import ctypes
import functools
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

from selector.files.spool import Spool

Item = TypeVar("Item")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
Task = Callable[..., Iterator[Any]]  # see `Executor.run`
Outcome = Callable[[], Any]  # returns a result or END, or raises

# For each worker: the results of the first stream that may wait, those of all streams, and the streams.
WAITING_IN_TURN, WAITING, OPEN_STREAMS = 2, 256, 2
SMALL_BYTES = 32 << 10  # a larger result that comes before its stream's turn waits on disk
EXIT_SECONDS = 1  # to wait for threads, one of which may be reading a stalled pipe
END = object()


def usable_cores() -> int:
    """Count the cores that this process may use, within its affinity and its container's CPU quota."""
    import loky

    return loky.cpu_count()


def one_blas_thread(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """On one thread, BLAS rounds alike whatever the number of cores, and leaves them to our own threads."""

    @functools.wraps(function)
    def limited(*values: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1, "blas"):
            return function(*values, **keywords)

    return limited


@dataclass(frozen=True)
class Executor(ABC):
    workers: int = 1

    shares_memory = False  # with its workers, so that nothing is pickled
    is_cluster = False  # then only the workers read the pool

    @abstractmethod
    def run(self, task: Task, jobs: Iterable[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        """Yield what `task(*job, map)` yields for each job, after the job's number. Errors are raised in their turn.

        A task calls `map` once, before it returns, and has its long work done by that. Threads can then share one job.
        """

    def map(self, function: Callable[..., Result], jobs: Iterable[tuple[Any, ...]]) -> Iterator[Result]:
        """Yield `function(*job)` for each job."""
        return (result for _, result in self.run(functools.partial(_in_one_step, function), ((job,) for job in jobs)))


def _in_one_step(function: Callable[..., Result], job: tuple[Any, ...], map: Map) -> Iterator[Result]:
    return map(lambda arguments: function(*arguments), [job])


class _Daemon(threading.Thread):
    """A thread whose work Ctrl-C need not wait for. `stop` keeps it from taking more."""

    def __init__(self, job: Callable[[], None], stop: Callable[[], None] = lambda: None) -> None:
        super().__init__(target=job, daemon=True)
        self._stop_job = stop

    def interrupt(self) -> None:
        """Make it raise as soon as it is back in Python, since a network's step can take minutes."""
        self._stop_job()
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident or 0), ctypes.py_object(SystemExit))


@atexit.register
def _end_daemons() -> None:
    """If Python shuts down while a thread is inside C++, such as pyarrow's or PyTorch's, the process aborts."""
    daemons = [thread for thread in threading.enumerate() if isinstance(thread, _Daemon) and thread.is_alive()]
    deadline = time.monotonic() + EXIT_SECONDS
    for daemon in daemons:
        daemon.interrupt()
    for daemon in daemons:
        daemon.join(deadline - time.monotonic())


class Threads(Executor):
    shares_memory = True

    def run(self, task: Task, jobs: Iterable[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        if self.workers == 1:
            yield from _numbered(task(*job, map) for job in jobs)
            return
        scheduler = _Scheduler(self.workers)
        outputs = [task(*job, scheduler.map) for job in jobs]
        try:
            for _ in range(self.workers if outputs else 0):
                _Daemon(scheduler.work, scheduler.stop).start()
            yield from _numbered(outputs)
        finally:
            scheduler.stop()

    def map(self, function: Callable[..., Result], jobs: Iterable[tuple[Any, ...]]) -> Iterator[Result]:
        return ordered_map(lambda job: function(*job), jobs, self.workers)


def _numbered(outputs: Iterable[Iterator[Result]]) -> Iterator[tuple[int, Result]]:
    for number, results in enumerate(outputs):
        for result in results:
            yield number, result


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """map(function, items) on threads, a few items ahead."""
    for _, result in Threads(workers).run(lambda map: map(function, items), [()]):
        yield result


def once(job: Callable[[], Result]) -> Callable[[], Result]:
    """The first thread that asks for the result works it out, and the others wait for it."""
    lock, cached = threading.Lock(), functools.cache(job)

    def result() -> Result:
        with lock:
            return cached()

    return result


def started(job: Callable[[], Result], workers: int) -> Callable[[], Result]:
    """Return what gives the job's result. If there is a second worker, it starts on that now."""
    result = once(job)

    def try_it() -> None:
        with contextlib.suppress(Exception):  # whoever asks for the result runs the job again, and gets the error
            result()

    if workers > 1:
        _Daemon(try_it).start()
    return result


@dataclass
class _Stream:
    number: int
    is_free: bool = True  # neither being read nor spent
    started: int = 0  # items that workers have taken
    delivered: int = 0
    outcomes: dict[int, Outcome] = field(default_factory=dict)  # by the number of the item
    early: Spool[list[Any]] = field(default_factory=Spool)

    @property
    def waiting(self) -> int:
        return self.started - self.delivered


class _Scheduler:
    """Maps over several streams of items, whose results are taken one stream after another.

    Each thread fetches its own item, so a batch is scored by the core that read it, and a stalled pipe does not hold
    back finished results. A stream can be read by only one thread at a time. So a thread takes from the earliest stream
    that is free, and opens the next only when none is. Slow reading, such as decompressing, thus spreads over as many
    streams as it needs, and few results come before their turn. The one lock is never held while reading or computing.
    """

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._maps: dict[int, tuple[Callable[[Any], Any], Iterator[Any]]] = {}  # of the streams that are not over
        self._open = [_Stream(0)]  # the first is the one whose turn it is
        self._waiting = 0
        self._is_stopped = False
        lock = threading.Lock()
        self._has_work, self._has_outcome = threading.Condition(lock), threading.Condition(lock)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Add a stream. Unless it is the first, its results must know their `nbytes`."""
        self._maps[len(self._maps)] = function, iter(items)
        return self._results()

    def _results(self) -> Iterator[Any]:
        while (result := self._next_outcome()()) is not END:
            yield result
        with self._has_work:
            following = self._open[0].number + 1
            del self._maps[following - 1]
            self._open = self._open[1:] or [_Stream(following)]
            self._is_stopped = not self._maps
            self._has_work.notify()

    def _next_outcome(self) -> Outcome:
        with self._has_outcome:
            first = self._open[0]
            self._has_outcome.wait_for(lambda: first.delivered in first.outcomes)
            first.delivered += 1
            self._waiting -= 1
            self._has_work.notify()
            return first.outcomes.pop(first.delivered - 1)

    def stop(self) -> None:
        with self._has_work:
            self._is_stopped = True
            self._has_work.notify_all()

    def work(self) -> None:
        while claimed := self._claim():
            stream, item = claimed
            try:
                outcome = self._outcome(stream)
            except BaseException as error:
                outcome = functools.partial(_raise, error)
            with self._has_outcome:
                stream.outcomes[item] = outcome
                self._has_outcome.notify()

    def _claim(self) -> tuple[_Stream, int] | None:
        """Wait for a stream to read from, and return it with the number of its next item."""
        with self._has_work:
            while not self._is_stopped:
                if stream := self._stream_to_read():
                    stream.is_free = False
                    stream.started += 1
                    self._waiting += 1
                    self._has_work.notify()  # there may be work for one more
                    return stream, stream.started - 1
                self._has_work.wait()
        return None

    def _stream_to_read(self) -> _Stream | None:
        first, following = self._open[0], self._open[-1].number + 1
        if first.waiting >= WAITING_IN_TURN * self._workers:  # whoever takes the results is the slowest
            return None
        if self._waiting >= WAITING * self._workers:
            return first if first.is_free else None
        free = next((stream for stream in self._open if stream.is_free), None)
        if free or following not in self._maps or len(self._open) >= OPEN_STREAMS * self._workers:
            return free
        self._open.append(_Stream(following))
        return self._open[-1]

    def _outcome(self, stream: _Stream) -> Outcome:
        function, items = self._maps[stream.number]
        item = next(items, END)
        if item is END:
            return lambda: END
        with self._has_work:
            stream.is_free = True
            self._has_work.notify()
        result = function(item)
        if stream is self._open[0] or result.nbytes <= SMALL_BYTES:
            return lambda: result
        position = stream.early.append([result])
        return lambda: stream.early.at(position)[0]


def _raise(error: BaseException) -> None:
    raise error
