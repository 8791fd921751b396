"""What a selector's passes run on: its threads, processes or cluster, and its work directory and shard."""

import contextlib
import functools
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass, field
from typing import Any
from weakref import WeakSet

import numpy as np

from selector import storage
from selector.corpus.corpus import Corpus
from selector.encoders.network import Network
from selector.errors import UsageError, check_range
from selector.files.sources import File
from selector.files.urls import local_folder
from selector.methods.own import OwnScorer
from selector.model.ranker import Ranking
from selector.scan.processes import Processes
from selector.scan.ray import Ray, connected
from selector.scan.work_dir import Shard, WorkDir
from selector.text.text import Text
from selector.threads import Executor, Task, Threads, usable_cores

MOST_THREADS = 8  # more would mostly wait for the interpreter's lock
BYTES_PER_PROCESS = 8 << 20  # at least, or starting it would take longer than its share of the work
THREAD_PIECE_BYTES = 32 << 20  # large files are cut to this size, and small ones joined to an eighth of it
PIECES_PER_PROCESS, PROCESS_PIECE_BYTES = 8, (4 << 20, 128 << 20)
SLOW_SECONDS = 3  # of a user's method over the pool, from which processes pay
PROBED_RECORDS, PROBE_SECONDS, LOCKED_SHARE = (1, 8, 64, 512, 4096), 0.05, 0.75
DESCRIPTORS = ("/dev/fd/", "/dev/std", "/proc/")


@dataclass
class Resources:
    """The work directory is locked, and the cluster joined, on first use and until `close`."""

    workers: int = field(default_factory=usable_cores)
    ray: str | None = None
    work_dir: str | os.PathLike[str] | None = None
    shard: str | None = None

    def __post_init__(self) -> None:
        check_range("workers", self.workers, 1, 1024)
        if self.work_dir:
            self.work_dir = local_folder(self.work_dir, "--work-dir")
        self._shard = None if self.shard is None else Shard.read(self.shard)
        self._held = contextlib.ExitStack()
        self._work_dir: WorkDir | None = None
        self._ray: Any = None
        self._passes: WeakSet[Any] = WeakSet()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the same settings, but neither the lock nor the connection."""
        return Resources, astuple(self)

    def close(self) -> None:
        for results in list(self._passes):
            results.close()
        self._held.close()
        self._work_dir = self._ray = None

    def work_dir_of(self, pool: Corpus | None) -> WorkDir | None:
        """Only files have one."""
        if not (self._has_files(pool) and self.work_dir):
            return None
        if not self._work_dir:
            self._work_dir = self._held.enter_context(contextlib.closing(WorkDir(self.work_dir, self._shard)))
        return self._work_dir

    def _has_files(self, pool: Corpus | None) -> bool:
        if pool and pool.sources and not pool.is_files and (self.ray or self.work_dir or self.shard):
            raise UsageError(f"--ray, --work-dir and --shard need files, but {pool.name} is a pipe; save it first")
        return bool(pool and pool.is_files)

    def own_part(self, pool: Corpus) -> Corpus:
        if self._shard and not pool.sources:
            raise UsageError("--shard needs a pool of files")
        return pool.shard(self._shard.number, self._shard.total) if self._shard else pool

    def executor(self, pool: Corpus | None, wants_gpu: bool = False) -> Executor:
        """Return the cluster or threads, for work that is light or that local processes should not each hold."""
        if not (self._has_files(pool) and self.ray):
            return Threads(self.workers)
        if not self._ray:
            self._ray = self._held.enter_context(connected(self.ray, self.workers))
        return Ray(self.workers, self._ray, wants_gpu)

    def for_reading(self, pool: Corpus, pieces: list[Corpus]) -> Executor:
        """Return the executor for a pass over some pieces of the pool."""
        count = min(self.workers, len(pieces), sum(piece.size or 0 for piece in pieces) // BYTES_PER_PROCESS)
        return Processes(count) if count > MOST_THREADS and self._allows_processes(pool) else self.executor(pool)

    def for_scan(self, pool: Corpus, ranker: Ranking | None) -> tuple[Executor, list[Corpus]]:
        """Return the executor for a scan, and pieces of a size that suits it."""
        inner = list(storage.within(ranker))
        networks = [each for each in inner if isinstance(each, Network)]
        functions = [each for each in inner if isinstance(each, OwnScorer)]
        executor = self.executor(pool, wants_gpu=any(str(each.device) != "cpu" for each in networks))
        has_fixed_pieces = executor.is_cluster or self.work_dir_of(pool) is not None
        # A network is too large to hold in every process, and so may be a ranker that cannot be looked into.
        may_copy = self._allows_processes(pool) and not networks and (inner or not ranker)

        if may_copy and ranker and functions:
            pieces = pool.pieces()
            if len(pieces) > 1 and _seconds_locked(ranker, pool) > SLOW_SECONDS:
                checks = [functools.partial(each.check_agrees, list(each.witnesses)) for each in functions]
                return Processes(min(self.workers, len(pieces)), checks), pieces
        elif may_copy:
            nbytes = int(np.clip((pool.size or 0) // (PIECES_PER_PROCESS * self.workers), *PROCESS_PIECE_BYTES))
            pieces = pool.pieces() if has_fixed_pieces else pool.pieces_within(nbytes // 2, nbytes)
            executor = self.for_reading(pool, pieces)
            if isinstance(executor, Processes):
                return executor, pieces
        if has_fixed_pieces:
            return executor, pool.pieces()
        return executor, pool.pieces_within(THREAD_PIECE_BYTES // 8, THREAD_PIECE_BYTES)

    def run(self, executor: Executor, task: Task, jobs: Iterable[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        """Do as `Executor.run` does. If its results are left lying, the workers stop at `close`."""
        results = executor.run(task, jobs)
        self._passes.add(results)
        return results

    def _allows_processes(self, pool: Corpus) -> bool:
        """Another process may lack a store's settings, and has other descriptors.

        A daemon may have no children, a frozen program is not Python, and workers fail without standard error.
        """
        is_usual = sys.__stderr__ and not (multiprocessing.current_process().daemon or hasattr(sys, "frozen"))
        if self.ray or self.workers == 1 or not is_usual:
            return False
        are_local = (isinstance(each, File) and not each.name.startswith(DESCRIPTORS) for each in pool.sources)
        return pool.is_files and all(are_local)


def _seconds_locked(ranker: Ranking, pool: Corpus) -> float:
    """Estimate from its first records for how long scoring the pool would hold the interpreter's lock.

    A ranker that often lets go, as one that waits for a GPU or a server does, counts as 0.
    """
    batch = next(pool.quiet().batches(None), None)
    if not batch:
        return 0
    for count in PROBED_RECORDS:
        sides = batch.take(np.arange(min(count, len(batch)))).texts()
        seconds, locked = _time_lock(functools.partial(ranker.columns, list(map(Text, sides))))
        if seconds > PROBE_SECONDS and count > 1:  # the first call may load something
            break
    return locked * (pool.size or 0) / sum(len(side.data) for side in sides) if locked > LOCKED_SHARE * seconds else 0


def _time_lock(work: Callable[[], object]) -> tuple[float, float]:
    """Return the seconds that the work takes, and for how many of them it keeps another thread from waking."""
    is_done, naps, interval = threading.Event(), list[float](), sys.getswitchinterval()

    def nap() -> None:
        while not is_done.is_set():
            start = time.perf_counter()
            time.sleep(interval / 10)
            naps.append(time.perf_counter() - start)

    watcher = threading.Thread(target=nap, daemon=True)
    watcher.start()
    try:
        work()
    finally:
        is_done.set()
        watcher.join()
    return sum(naps), sum(each for each in naps if each > interval)
