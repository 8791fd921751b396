"""Runs the passes over a pool as Ray tasks, one for each piece.

Scored rows stay in Ray's object store. The driver gets each piece's counts, works out from histograms how low a
chosen row can be, and fetches only the rows above that.
"""

import copy
import functools
import itertools
import logging
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.corpus.sampling import Reservoir
from selector.formats.chunk import Format
from selector.progress import log, progress
from selector.scan.budget import BINS, Budget, at_least, histogram
from selector.scan.candidates import Supply
from selector.scan.counts import Findings, Tally
from selector.scan.piece import Scan, revisit
from selector.scan.piecewise import Layout
from selector.scan.ray_setup import connect
from selector.scan.ray_supply import Part, RaySupply, moved
from selector.scan.ray_tasks import Tasks, packed
from selector.scan.resuming import resumed
from selector.scan.rows import Rows, regroup, split_at
from selector.scan.runner import Derivation, Runner
from selector.scan.work_dir import Shelf, WorkDir


class RayRunner(Runner):
    """For corpora of files, which every node can read."""

    def __init__(self, address: str, workers: int, work_dir: WorkDir | None, wants_gpu: bool) -> None:
        super().__init__(workers, work_dir)
        self._ray, self._is_ours = connect(address, workers)
        self._gpus = int(wants_gpu and self._ray.cluster_resources().get("GPU", 0) >= 1)
        self._tasks = Tasks(self._ray)

    def close(self) -> None:
        if self._is_ours:
            self._ray.shutdown()
        super().close()

    @property
    def carries_records(self) -> bool:
        return False

    def map(self, function: Callable[[Corpus, Any], Any], jobs: Iterable[tuple[Corpus, Any]]) -> Iterator[Any]:
        start, (mine, theirs) = self._tasks.remote(_call), itertools.tee(jobs)
        for (result, warnings), (part, _) in zip(
            self._tasks.in_order(start(packed((function, *job))) for job in theirs), mine
        ):
            _repeat(warnings, part)
            yield result

    def map_with(self, method: Callable[[Any, Corpus], Any], model: Any, pieces: list[Corpus]) -> Iterator[Any]:
        """Do as `map` does, for a method of a model that is slow to load, and may run on a GPU."""
        start, shared = self._tasks.remote(_call_with, num_gpus=self._gpus), [self._tasks.put(model)]
        results = self._tasks.in_order(start(shared, packed((method, piece))) for piece in pieces)
        for (result, warnings), piece in zip(results, pieces):
            _repeat(warnings, piece)
            yield result

    def _sample_whole(self, corpus: Corpus, reservoir: Reservoir, label: str) -> Reservoir:
        """A record's key comes from its number in the whole corpus, so the pieces are counted first."""
        pieces = corpus.pieces()
        starts = [0, *itertools.accumulate(self.map(_count, ((piece, None) for piece in pieces)))]
        reservoir.expect(starts[-1])
        for drawn in self.map(_draw, ((piece, (replace(reservoir), start)) for piece, start in zip(pieces, starts))):
            reservoir.merge(drawn)
        return reservoir

    def _scored(
        self, scan: Scan, pool: Corpus, tally: Tally, budget: Budget | None, lowest: Callable[[], float]
    ) -> Iterator[tuple["_Summary", Part]]:
        """Score each piece in turn. It keeps the rows whose key is at least `lowest` at the time that it starts."""
        shelf = self.work_dir.shelf(scan.ranker, pool) if self.work_dir and scan.ranker else None
        work = [self._tasks.put(_Work(scan, shelf, replace(tally), budget))]  # in a list, Ray passes the reference
        score = self._tasks.remote(_score, num_returns=2, num_gpus=self._gpus if scan.ranker else 0)
        held = deque[Any]()

        def summary_of(piece: Corpus) -> Any:
            summary, blocks = score(work, packed(piece), lowest())
            held.append(blocks)
            return summary

        # A pair of files is its own piece, and would keep its layout alive.
        layout, start = Layout(list(map(copy.copy, pool.pieces()))), 0
        with progress("scoring", pool.size) as advance:
            for number, summary in enumerate(self._tasks.in_order(map(summary_of, layout.pieces))):
                _repeat(summary.warnings, pool)
                pool.meet(summary.formats, to_write=False)
                layout.sizes[number] = summary.findings.counts["records"]
                advance(layout.pieces[number].size or 0)
                yield summary, Part(held.popleft(), start, shift=start)
                start += layout.sizes[number]
        self._layouts[pool] = layout

    def scan(self, scan: Scan, pool: Corpus, again: bool) -> Iterator[Rows]:
        for _, part in self._scored(scan, pool, Tally.of([], []), None, lambda: -np.inf):
            yield from moved(self._tasks.get(part.blocks), part.shift)

    def candidates(self, scan: Scan, pool: Corpus, again: bool, tally: Tally, budget: Budget) -> Iterator[Rows]:
        yield from self._held(scan, pool, tally, budget)

    def supply(self, scan: Scan, pool: Corpus, tally: Tally) -> Supply:
        return self._held(scan, pool, tally, Budget())

    def _held(self, scan: Scan, pool: Corpus, tally: Tally, budget: Budget) -> Supply:
        """Return the rows that pass the tally and could be within the budget."""
        parts, totals = list[Part](), np.zeros(BINS)
        early = Budget() if budget.fraction else budget  # a fraction's size is known only at the end
        for summary, part in self._scored(scan, pool, tally, budget, lambda: early.lowest(totals, 0)):
            tally.merge(summary.findings, part.start)
            totals[summary.bins] += summary.amounts
            parts.append(part)
        lowest = budget.lowest(totals, tally.population())
        return RaySupply(self._tasks, parts, tally.population()).mapped(functools.partial(at_least, lowest=lowest))

    def _by_piece(self, blocks: Iterable[Rows], pool: Corpus) -> Iterator[tuple[Corpus, "_Wanted"]]:
        pieces, starts = self._layouts[pool].pieces, self._layouts[pool].starts
        for number, own in split_at(blocks, starts):
            yield pieces[number], _Wanted(list(own), starts[number])

    def revisit(self, blocks: Iterable[Rows], pool: Corpus, again: bool = False) -> Iterator[tuple[Rows, Batch]]:
        for rows, batch in itertools.chain.from_iterable(self.map(_fetch, self._by_piece(blocks, pool))):
            pool.meet([chunk.format for chunk in batch.chunks], to_write=True)
            yield rows, batch

    def derive(self, blocks: Iterable[Rows], pool: Corpus, derivation: Derivation) -> Iterator[Rows]:
        results = self.map(functools.partial(_derive, derivation), self._by_piece(blocks, pool))
        return itertools.chain.from_iterable(results)


def _repeat(warnings: dict[str, str], corpus: Corpus) -> None:
    for kind, message in warnings.items():
        corpus.reading.warn_once(kind, message)


# What follows runs on the workers.


@dataclass(frozen=True)
class _Work:
    scan: Scan
    shelf: Shelf | None
    tally: Tally
    budget: Budget | None  # without one, all rows are wanted


@dataclass(frozen=True)
class _Summary:
    findings: Findings
    formats: list[Format]
    warnings: dict[str, str]
    bins: np.ndarray
    amounts: np.ndarray


@dataclass(frozen=True)
class _Wanted:
    blocks: list[Rows]
    start: int  # the index of the piece's first record


@functools.lru_cache(maxsize=1)
def _unpacked(reference: Any) -> Any:
    """Once per worker, since a model may take seconds to load."""
    import ray

    return pickle.loads(ray.get(reference))


def _draw(piece: Corpus, job: tuple[Reservoir, int]) -> Reservoir:
    reservoir, start = job
    return reservoir.draw(piece.batches(None), start)


def _call(job: bytes) -> bytes:
    log.setLevel(logging.ERROR)  # the driver gives the warnings
    function, part, argument = pickle.loads(job)
    return packed((function(part, argument), part.reading.warned))


def _call_with(shared: list[Any], job: bytes) -> bytes:
    log.setLevel(logging.ERROR)
    method, piece = pickle.loads(job)
    return packed((method(_unpacked(shared[0]), piece), piece.reading.warned))


def _score(shared: list[Any], job: bytes, lowest: float) -> tuple[bytes, bytes]:
    log.setLevel(logging.ERROR)
    work, piece = _unpacked(shared[0]), pickle.loads(job)
    if work.shelf:
        scanned = resumed(work.scan, piece, Layout(piece.pieces()), work.shelf, 1)
    else:
        scanned = Runner().scan(work.scan, piece, again=False)
    tally = replace(work.tally)
    totals = np.zeros(BINS)
    if work.budget:
        blocks = list(regroup(at_least(tally.sift(block), lowest) for block in scanned))
        if work.budget.is_size:
            totals += sum(histogram(block, bool(work.budget.tokens)) for block in blocks)
    else:
        blocks = list(map(tally.count, scanned))
    bins = np.flatnonzero(totals)
    summary = _Summary(tally.findings, piece.formats, piece.reading.warned, bins, totals[bins])
    return packed(summary), packed(blocks)


def _count(piece: Corpus, _: None) -> int:
    return sum(map(len, piece.batches(None)))


def _fetch(piece: Corpus, wanted: _Wanted) -> list[tuple[Rows, Batch]]:
    return list(revisit(wanted.blocks, piece, start=wanted.start))


def _derive(derivation: Derivation, piece: Corpus, wanted: _Wanted) -> list[Rows]:
    return list(itertools.starmap(derivation, revisit(wanted.blocks, piece, start=wanted.start, to_write=False)))
