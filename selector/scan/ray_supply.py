"""Scored rows that stay in Ray's object store, a part for each piece of the pool."""

import functools
import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from selector.files.spool import Spool
from selector.scan.candidates import Change, Join, Judge, Summary, Supply
from selector.scan.quotas import Quotas
from selector.scan.ray_tasks import Tasks, packed
from selector.scan.rows import Rows, dropping, in_pool_order, regroup, split_at, with_those_of

BUCKET_ROWS = 4_000_000
MOST_BUCKETS = 256  # the driver keeps track of an object for each pair of buckets


class Part(NamedTuple):
    blocks: Any  # a reference to them
    start: int  # the index of the piece's first record
    shift: int = 0  # to add to each `index`, which a scan counts from the start of its piece


@dataclass(frozen=True)
class RaySupply(Supply):
    tasks: Tasks
    parts: list[Part]
    records: int  # in the pool
    changes: tuple[Change, ...] = ()

    def __iter__(self) -> Iterator[Rows]:
        return itertools.chain.from_iterable(self.summaries(_listed))

    def summaries(self, summarise: Callable[[Iterable[Rows]], Summary]) -> Iterator[Summary]:
        start, work = self.tasks.remote(_summarise), self.tasks.put((self.changes, summarise))
        return self.tasks.in_order(start(work, part.blocks, part.shift) for part in self.parts)

    def changed(self, change: Change) -> Supply:
        return replace(self, changes=(*self.changes, change))

    def within(self, quotas: Quotas) -> Iterable[Rows]:
        last_cells = quotas.last_cells(quotas.merged(self.summaries(quotas.histogram)))
        return self.changed(functools.partial(quotas.up_to, last_cells))

    def joined(self, join: Join, others: Iterable[Rows]) -> Supply:
        return self._joined(join, ([packed(own)] for own in _split(others, [part.start for part in self.parts])))

    def _joined(self, join: Join, others: Iterable[list[Any]]) -> Supply:
        """For each part, `others` has some lists of blocks, packed or by reference."""
        start, work = self.tasks.remote(_join), self.tasks.put((self.changes, join))
        parts = [Part(start(work, part.blocks, part.shift, *own), part.start) for part, own in zip(self.parts, others)]
        return RaySupply(self.tasks, parts, self.records)

    def judged(self, judge: Judge, by: str | None) -> Supply:
        """Runs of parts deal their rows into buckets. Each is judged, and sends its verdicts back to the runs."""
        if by is None or not self.parts:
            return Supply.of(iter(self)).judged(judge, by)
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


def moved(blocks: Iterable[Rows], shift: int) -> Iterator[Rows]:
    return (block.plus(index=block["index"] + shift) for block in blocks)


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


def _read(blocks: bytes, shift: int, changes: Iterable[Change]) -> Iterable[Rows]:
    rows: Iterable[Rows] = moved(pickle.loads(blocks), shift)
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
