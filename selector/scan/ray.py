"""Ray as an executor, with a task for each job. Rows that stages look at more than once stay in its object store."""

import collections
import contextlib
import functools
import itertools
import logging
import os
import pickle
import signal
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np

from selector.errors import DataError, UsageError, import_extra
from selector.files.spool import Spool
from selector.scan.budget import Quotas
from selector.scan.candidates import Candidates, Change, Join, Judge, Summary
from selector.scan.piece import PieceResult
from selector.scan.rows import Rows, dropping, in_pool_order, regroup, split_at, with_those_of
from selector.threads import Executor, Task

LOCAL = "local"
# `loopback_only` patches private parts of Ray. Before changing this, run tests/test_ray.py with the new version.
LOCAL_VERSION = "2.61"
CONNECT_SECONDS = 5
RETRIES = 5
TASKS_PER_CORE = 4  # under way at once
BUCKET_ROWS = 4_000_000
MOST_BUCKETS = 256  # the driver keeps track of an object for each pair of buckets


@contextlib.contextmanager
def connected(address: str, cores: int) -> Iterator[Any]:
    """Yield the `ray` module. A connection that the program already has is used as it is, and left open."""
    ray = import_extra("ray", "ray")
    if ray.is_initialized():
        yield ray
        return
    os.environ.setdefault("RAY_IGNORE_UNHANDLED_ERRORS", "1")  # of tasks that fail after the first, which is raised
    quiet = {"log_to_driver": False, "logging_level": logging.ERROR}
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        if address == LOCAL:
            _check_local_version(ray.__version__)
            with loopback_only():
                ray.init(LOCAL, num_cpus=cores, resources={"TPU": 0}, include_dashboard=False, **quiet)
        else:
            _knock(address)
            ray.init(address, **quiet)
    except UsageError:
        raise
    except (OSError, RuntimeError, ValueError) as error:
        reason = " ".join(str(error).split())[:200]
        raise DataError(
            f"cannot use Ray at {address} ({reason}); check the address with `ray status`, and that the cluster runs "
            f"Ray {ray.__version__} too"
        ) from error
    if on_terminate and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)  # Ray installs its own
    yield ray
    ray.shutdown()


def _check_local_version(installed: str) -> None:
    if not installed.startswith(f"{LOCAL_VERSION}."):
        raise UsageError(
            f"--ray local needs Ray {LOCAL_VERSION} to keep its cluster off the network, and this is {installed}; "
            f"run pip install 'ray=={LOCAL_VERSION}.*', or start a cluster with `ray start --head` and give --ray auto"
        )


@contextlib.contextmanager
def loopback_only() -> Iterator[None]:
    """Nodes that are started within this listen on loopback, and try no other address.

    By default Ray finds its address by a route to 8.8.8.8. And even with the dashboard and usage statistics off, its
    API server asks cloud metadata services where it runs; no setting stops that, so that server is not started.
    """
    from unittest import mock

    from ray._private import node, ray_constants

    settings = {"RAY_USAGE_STATS_ENABLED": "0", ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}
    with (
        mock.patch.dict(os.environ, settings),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        mock.patch.object(node.Node, "start_api_server"),
    ):
        yield


def _knock(address: str) -> None:
    """Ray would go on trying a wrong address for minutes."""
    if address != "auto":
        place = urlsplit(address if "://" in address else f"//{address}")
        if not place.port:
            raise UsageError(f"--ray must be local, auto or HOST:PORT, not '{address}'")
        socket.create_connection((place.hostname, place.port), CONNECT_SECONDS).close()


def packed(value: Any) -> bytes:
    """Arrays that Ray unpacks itself are read-only, and Numba would compile every kernel again for them."""
    return pickle.dumps(value, protocol=4)


@dataclass(frozen=True)
class Ray(Executor):
    """For corpora of files, which every node can read. Tasks return `packed` values, which the driver must `get`."""

    ray: Any = None  # the module, once it is connected
    wants_gpu: bool = False

    is_cluster = True

    def run(self, task: Task, jobs: Iterable[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        start, shared = self.remote(_run, num_gpus=self._gpus), [self.put(task)]  # in a list, Ray passes the reference
        for number, results in enumerate(self.in_order(start(shared, packed(job)) for job in jobs)):
            yield from zip(itertools.repeat(number), results)

    def hold(self, scan: Task, jobs: Iterable[tuple[Any, ...]], merge: Callable[[int, PieceResult], int]) -> Candidates:
        """Run a scan, and `merge` its results without their rows."""
        start, shared = self.remote(_run_holding, num_returns=2, num_gpus=self._gpus), [self.put(scan)]
        held, parts, records = [], [], 0

        def results_of(job: tuple[Any, ...]) -> Any:
            results, blocks = start(shared, packed(job))
            held.append(blocks)
            return results

        for number, results in enumerate(self.in_order(map(results_of, jobs))):
            parts.append(Part(held[number], records, shift=records))
            for result in results:
                merge(number, result)
                records += result.counts.population()
        return RayCandidates(self, parts, records)

    @property
    def _gpus(self) -> int:
        return int(self.wants_gpu and self.ray.cluster_resources().get("GPU", 0) >= 1)

    @property
    def cores(self) -> int:
        return max(int(self.ray.cluster_resources().get("CPU", 1)), 1)

    def remote(self, function: Callable[..., Any], **options: Any) -> Any:
        """Return a function that starts a task, and returns the reference to its result.

        By default Ray ends a worker after each task that took a GPU, and the model would be loaded again for each.
        """
        return self.ray.remote(max_retries=RETRIES, max_calls=0, **options)(function).remote

    def put(self, value: Any) -> Any:
        """Ray's own pickler also sends a user's scoring function that the workers could not import."""
        return self.ray.put(self.ray.cloudpickle.dumps(value, protocol=4))

    def get(self, reference: Any) -> Any:
        try:
            return pickle.loads(self.ray.get(reference))
        except self.ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except self.ray.exceptions.RayError as error:
            raise DataError(f"Ray gave up on a task ({' '.join(str(error).split())[:200]}); run again") from error

    def in_order(self, references: Iterable[Any]) -> Iterator[Any]:
        """Tasks start as their references are taken, a few ahead of the results."""
        ahead = TASKS_PER_CORE * self.cores
        waiting: collections.deque[Any] = collections.deque()
        try:
            for reference in references:
                waiting.append(reference)
                if len(waiting) > ahead:
                    yield self.get(waiting.popleft())
            while waiting:
                yield self.get(waiting.popleft())
        finally:  # after a failure, none may go on writing
            for reference in waiting if self.ray.is_initialized() else ():
                self.ray.cancel(reference, force=True)


class Part(NamedTuple):
    blocks: Any  # a reference to them
    start: int  # the index of the piece's first record
    shift: int = 0  # to add to each `index`, which a scan counts from the start of its piece


@dataclass(frozen=True)
class RayCandidates(Candidates):
    tasks: Ray
    parts: list[Part]
    records: int  # in the pool
    changes: tuple[Change, ...] = ()

    def __iter__(self) -> Iterator[Rows]:
        return itertools.chain.from_iterable(self.summaries(_listed))

    def summaries(self, summarise: Callable[[Iterable[Rows]], Summary]) -> Iterator[Summary]:
        start, work = self.tasks.remote(_summarise), self.tasks.put((self.changes, summarise))
        return self.tasks.in_order(start(work, part.blocks, part.shift) for part in self.parts)

    def changed(self, change: Change) -> Candidates:
        return replace(self, changes=(*self.changes, change))

    def within(self, quotas: Quotas) -> Iterable[Rows]:
        last_cells = quotas.last_cells(quotas.merged(self.summaries(quotas.histogram)))
        return self.changed(functools.partial(quotas.up_to, last_cells))

    def joined(self, join: Join, others: Iterable[Rows]) -> Candidates:
        return self._joined(join, ([packed(own)] for own in _split(others, [part.start for part in self.parts])))

    def _joined(self, join: Join, others: Iterable[list[Any]]) -> Candidates:
        """For each part, `others` has some lists of blocks, packed or by reference."""
        start, work = self.tasks.remote(_join), self.tasks.put((self.changes, join))
        parts = [Part(start(work, part.blocks, part.shift, *own), part.start) for part, own in zip(self.parts, others)]
        return RayCandidates(self.tasks, parts, self.records)

    def judged(self, judge: Judge, by: str | None) -> Candidates:
        """Runs of parts deal their rows into buckets. Each is judged, and sends its verdicts back to the runs."""
        if by is None or not self.parts:
            return Candidates.of(iter(self)).judged(judge, by)
        # With a single result, Ray would not give a list of them.
        count = int(np.clip(max(self.records // BUCKET_ROWS + 1, self.tasks.cores), 2, MOST_BUCKETS))
        size = -(-len(self.parts) // count)
        runs = [self.parts[first : first + size] for first in range(0, len(self.parts), size)]

        deal, work = self.tasks.remote(_deal, num_returns=count), self.tasks.put((self.changes, by, count))
        dealt = [deal(work, [part.shift for part in run], *(part.blocks for part in run)) for run in runs]

        starts = [*(run[0].start for run in runs), self.records]  # the last has no rows, but makes two results
        decide, work = self.tasks.remote(_decide, num_returns=len(starts)), self.tasks.put((judge, starts))
        verdicts = [decide(work, *bucket) for bucket in zip(*dealt)]
        own = ([bucket[number // size] for bucket in verdicts] for number in range(len(self.parts)))
        return self._joined(_with_verdicts, own)


def _split(blocks: Iterable[Rows], starts: list[int]) -> Iterator[list[Rows]]:
    """Yield, for each of the starts, the rows from there up to the next."""
    done = 0
    for number, own in split_at(blocks, starts):
        yield from itertools.repeat([], number - done)
        yield _listed(own)
        done = number + 1
    yield from itertools.repeat([], len(starts) - done)


def _listed(blocks: Iterable[Rows]) -> list[Rows]:
    return list(regroup(blocks))


# What follows runs on the workers.


@functools.lru_cache(maxsize=1)
def _unpacked(reference: Any) -> Task:
    """Once per worker, since a model may take seconds to load."""
    import ray

    return pickle.loads(ray.get(reference))


def _run(shared: list[Any], job: bytes) -> bytes:
    return packed(list(_unpacked(shared[0])(*pickle.loads(job), map)))


def _run_holding(shared: list[Any], job: bytes) -> tuple[bytes, bytes]:
    results = list(_unpacked(shared[0])(*pickle.loads(job), map))
    blocks = _listed(block for result in results for block in result.rows)
    return packed([replace(result, rows=[]) for result in results]), packed(blocks)


def _read(blocks: bytes, shift: int, changes: Iterable[Change]) -> Iterable[Rows]:
    rows: Iterable[Rows] = (block.shifted(shift) for block in pickle.loads(blocks))
    for change in changes:
        rows = change(rows)
    return rows


def _summarise(work: bytes, blocks: bytes, shift: int) -> bytes:
    changes, summarise = pickle.loads(work)
    return packed(summarise(_read(blocks, shift, changes)))


def _join(work: bytes, blocks: bytes, shift: int, *others: bytes) -> bytes:
    changes, join = pickle.loads(work)
    return packed(
        _listed(join(_read(blocks, shift, changes), (block for own in others for block in pickle.loads(own))))
    )


def _deal(work: bytes, shifts: list[int], *parts: bytes) -> list[bytes]:
    changes, by, count = pickle.loads(work)
    buckets: list[list[Rows]] = [[] for _ in range(count)]
    for block in (block for part, shift in zip(parts, shifts) for block in _read(part, shift, changes)):
        numbers = (block[by] % np.uint64(count)).astype(np.uint16)
        order = np.argsort(numbers, kind="stable")
        for bucket, rows in zip(buckets, np.split(order, np.searchsorted(numbers[order], range(1, count)))):
            bucket.append(block.only("index", "key", by).take(rows))
    return [packed(_listed(buckets.pop(0))) for _ in range(count)]


def _decide(work: bytes, *dealt: bytes) -> list[bytes]:
    judge, starts = pickle.loads(work)
    judged = judge(Spool(block for own in dealt for block in pickle.loads(own)))
    dropped = (block.only("index", "matched").where(block["key"] == -np.inf) for block in judged)
    return [packed(own) for own in _split(dropped, starts)]


def _with_verdicts(blocks: Iterable[Rows], dropped: Iterable[Rows]) -> Iterator[Rows]:
    """The dropped rows come in no order, and are those of a whole run of parts."""
    blocks = _listed(blocks)
    if not blocks:
        return
    first, last = blocks[0]["index"][0], blocks[-1]["index"][-1]
    own = in_pool_order(block.where((block["index"] >= first) & (block["index"] <= last)) for block in dropped)
    for block, gone in with_those_of(blocks, own):
        is_dropped, matched = np.zeros(len(block), bool), np.full(len(block), -1)
        if gone:
            rows = np.searchsorted(block["index"], gone["index"])
            is_dropped[rows], matched[rows] = True, gone["matched"]
        yield dropping(block, is_dropped).plus(matched=matched)
