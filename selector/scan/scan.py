"""One pass over a pool. It merges the results of the pieces, raises the floors, and later finds rows' records."""

import contextlib
import functools
import itertools
import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus, FormatsSeen
from selector.errors import DataError
from selector.files.spool import Spool, free_temporary_bytes
from selector.files.urls import without_secrets
from selector.formats.chunk import Chunk, Format
from selector.formats.score_files import read_numbers
from selector.scan.candidates import Candidates
from selector.scan.counts import Counts
from selector.scan.piece import Floors, News, PieceReader, PieceResult, ScanPlan, scan_piece, sifted, telling
from selector.scan.ray import Ray
from selector.scan.resources import Resources
from selector.scan.rows import Rows, matched, regroup, split_at, without_rows
from selector.threads import Map, Threads

SHARE_OF_SPACE = 0.25  # of what is free in the temporary folder, for records that are kept on a guess
RESULT_BYTES = 4 << 20  # of those that come from other processes
KEPT = "the temporary copy of the pool"
Derivation = Callable[[Rows, Batch], Any]  # it is pickled to reach other processes


class Scan:
    """Take either its `rows` or its `candidates`, once. The `counts` are complete when those have been read."""

    sifts_on_workers = True

    def __init__(self, pool: Corpus, plan: ScanPlan, resources: Resources, counts: Counts | None = None) -> None:
        self.pool, self.resources = pool, resources
        self.counts, self.formats = counts or Counts(), FormatsSeen(pool)
        self.floors = Floors(plan)
        self._executor, self._pieces = resources.for_scan(pool, plan.ranker)
        self._sizes = [0] * len(self._pieces)  # in records

        work_dir = resources.work_dir_of(pool)
        # Passages are slow to make into records, and a guess is worth its copies only if reading is slow.
        can_keep = not (work_dir or self._executor.is_cluster or pool.is_of_passages)
        is_worthwhile = not plan.guesses or (pool.is_files and pool.is_slow_to_read)
        self._plan = replace(
            plan,
            keeps_records=plan.keeps_records and can_keep and is_worthwhile,
            store=work_dir.scores_of(plan.ranker, pool) if work_dir and plan.ranker else None,
            start=pool.start,
            result_bytes=0 if self._executor.shares_memory else RESULT_BYTES,
        )
        self._kept = KeptRecords(bool(plan.guesses)) if self._plan.keeps_records else None
        if (plan.budgets or plan.keeps_records) and (pool.is_frame or not self._has_all_records):
            pool.copy_pipes()

    @property
    def _has_all_records(self) -> bool:
        return self._kept is not None and not self._plan.guesses

    def rows(self) -> Iterator[Rows]:
        """Yield the rows that the plan wants, in pool order, as they come."""
        with self._merging() as merge:
            for number, result in self._results():
                result = result.above(self._plan, self.floors.keys)
                start = merge(number, result)
                yield from (block.shifted(start) for block in result.rows)

    def candidates(self) -> Candidates:
        """Return the same rows, for stages that look at them more than once."""
        if not (isinstance(self._executor, Ray) and self.sifts_on_workers):
            return Candidates.of(self.rows())
        with self._merging() as merge:
            return self._executor.hold(functools.partial(scan_piece, self._plan), self._jobs(), merge)

    def _jobs(self) -> Iterator[tuple[Corpus, list[float]]]:
        return ((piece, self.floors.keys) for piece in self._pieces)

    def _results(self) -> Iterator[tuple[int, PieceResult]]:
        return self._scanned(self._plan)

    def _scanned(self, plan: ScanPlan) -> Iterator[tuple[int, PieceResult]]:
        return self.resources.run(self._executor, functools.partial(scan_piece, plan), self._jobs())

    @contextlib.contextmanager
    def _merging(self) -> Iterator[Callable[[int, PieceResult], int]]:
        """Yield the reducer. It takes a piece's number and its next result, and returns where the piece starts."""

        def merge(number: int, result: PieceResult) -> int:
            start = self.counts.population() - self._sizes[number]
            tell(number, result.news)
            for formats in result.formats:
                self.formats.add(formats, to_write=self._has_all_records)
            self._sizes[number] += result.counts.population()
            self.counts.merge(result.counts, start)
            self.floors.see(result)
            if self._kept:
                self._kept.add(result.records, start)
            return start

        with telling(self.pool, "scoring", self.pool.size) as tell:
            yield merge
        self.counts.report(self.pool)

    def with_batches(self, blocks: Iterable[Rows]) -> Iterator[tuple[Rows, Batch]]:
        """Give chosen rows, which are in pool order, with their records. Those must be able to share an output."""
        if self._kept and self._has_all_records:
            yield from matched(blocks, self._kept.taken(), KEPT)
            self._kept = None
            return
        for number, (rows, batch) in enumerate(self._visit(blocks, _Found, "collecting")):
            if not number:
                self.formats.first = []
            self.formats.add(batch.formats, to_write=True)
            yield rows, batch

    def derive(self, blocks: Iterable[Rows], derivation: Derivation) -> Iterator[Rows]:
        """Apply a function to such rows and their records, on the workers."""
        return self._visit(blocks, derivation, None)

    def _piece_sizes(self) -> list[int]:
        return self._sizes

    def _visit(self, blocks: Iterable[Rows], derivation: Derivation, label: str | None) -> Iterator[Any]:
        """Read the records that were kept if they will do, or else the pieces that have any of the rows."""
        blocks = Spool(regroup(blocks))  # which ends the scan, if they come straight from it
        wanted, starts = Spool[Rows](), [0, *itertools.accumulate(self._piece_sizes())][:-1]
        positions: dict[int, list[int]] = defaultdict(list)
        for number, own in split_at(blocks, starts):
            positions[number] += map(wanted.append, own)

        if self._kept and self._kept.has(wanted):
            yield from Threads(self.resources.workers).map(derivation, matched(wanted, iter(self._kept), KEPT))
            for format in self._kept.formats.values():  # whose readings are the workers'
                self.pool.reading.repeat(format.reading.warnings)
        else:
            pieces = [self._pieces[number] for number in positions]
            jobs = (
                (self._pieces[number], _SomeBlocks(wanted, own), starts[number]) for number, own in positions.items()
            )
            executor, task = self.resources.for_reading(self.pool, pieces), functools.partial(_visit_piece, derivation)
            with telling(self.pool, label, sum(piece.size or 0 for piece in pieces)) as tell:
                for number, (result, news) in self.resources.run(executor, task, jobs):
                    tell(number, news)
                    yield result
        self.pool.check_unchanged()


class _Found(NamedTuple):
    rows: Rows
    batch: Batch

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.batch.nbytes


@dataclass(frozen=True)
class _SomeBlocks:
    """Some blocks of a spool. Only they go to another process."""

    spool: Spool[Rows]
    positions: list[int]

    def __iter__(self) -> Iterator[Rows]:
        return map(self.spool.at, self.positions)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _visit_piece(
    derivation: Derivation, piece: Corpus, blocks: Iterable[Rows], start: int, map: Map
) -> Iterator[tuple[Any, News]]:
    reader = PieceReader(piece)
    found = matched(blocks, reader.batches(whole_records=True), piece.name, start)
    return ((result, reader.news()) for result in map(lambda both: derivation(*both), found))


class KeptRecords:
    """The records that reached a floor during the scan, so that the pool need not be read again for them.

    If the floors are a guess, they may take only so much room, and then all are given up.
    """

    def __init__(self, is_guess: bool) -> None:
        self._room = free_temporary_bytes() * SHARE_OF_SPACE if is_guess else np.inf
        self._latest: deque[Batch] = deque()  # which are often taken before more come
        self._earlier: Spool[tuple[Any, ...]] = Spool()
        self._indices: Spool[Rows] = Spool()
        self.formats: dict[int, Format] = {}  # by their `id`. They stay in memory, as may the texts of one

    def add(self, batches: list[Batch], start: int) -> None:
        """They come in pool order. `start` is the index of their piece's first record."""
        self._store_latest()
        self._room -= sum(batch.nbytes for batch in batches)
        if self._room >= 0:
            self._latest.extend(replace(batch, indices=batch.indices + start) for batch in batches)
        elif self._earlier.length:
            self._earlier, self._indices = Spool(), Spool()

    def _store_latest(self) -> None:
        while self._latest:
            batch = self._latest.popleft()
            self.formats |= {id(format): format for format in batch.formats}
            bare = [(id(chunk.format), chunk.records, chunk.lines) for chunk in batch.chunks]
            self._earlier.append((bare, batch.file, batch.indices))
            self._indices.append(Rows(index=batch.indices))

    def has(self, blocks: Iterable[Rows]) -> bool:
        self._store_latest()
        return not any(map(len, without_rows(blocks, self._indices)))

    def __iter__(self) -> Iterator[Batch]:
        for bare, file, indices in self._earlier:
            yield Batch(tuple(Chunk(self.formats[format], *rest) for format, *rest in bare), file, indices)

    def taken(self) -> Iterator[Batch]:
        """Yield each once, even while the scan goes on."""
        while self._earlier.length or self._latest:
            if self._earlier.length:
                yield from self
                self._earlier, self._indices = Spool(), Spool()
            else:
                yield self._latest.popleft()


class SavedScoresScan(Scan):
    """The workers only read. Scores are dealt out to their rows in order, and only then can those be sifted."""

    sifts_on_workers = False

    def __init__(self, saved: Any, pool: Corpus, plan: ScanPlan, resources: Resources, counts: Counts) -> None:
        """`saved` is a file or an array."""
        super().__init__(pool, replace(plan, ranker=None), resources, counts)
        self._saved = saved

    def _results(self) -> Iterator[tuple[int, PieceResult]]:
        is_file = isinstance(self._saved, str | os.PathLike)
        name = without_secrets(os.fspath(self._saved)) if is_file else "use_scores"
        numbers = read_numbers(self._saved) if is_file else iter([np.array(self._saved, np.float32)])
        waiting = np.empty(0, np.float32)
        records = scores = 0
        unsifted = replace(self._plan, budgets=(), guesses=(), lists_dropped=False)
        for number, result in self._scanned(unsifted):
            for block in result.rows:
                records += len(block)
                while scores < records and (more := next(numbers, None)) is not None:
                    if more.ndim != 1 or np.isnan(more).any():
                        raise DataError(f"{name} must hold one number per record, and no NaN; -inf leaves a record out")
                    waiting = np.append(waiting, more)
                    scores += len(more)
                if records <= scores:
                    block = block.plus(score=np.where(block["score"] == -np.inf, block["score"], waiting[: len(block)]))
                    own = sifted(block, result.records, self._plan, self.floors.keys)
                    yield number, replace(own, formats=result.formats, news=result.news)
                waiting = waiting[len(block) :]
            self.pool.reading.repeat(result.news.warnings)
        scores += sum(map(len, numbers))
        if scores != records:
            raise DataError(
                f"{name} has {scores} scores but the pool has {records} records; give one for each, in order"
            )
