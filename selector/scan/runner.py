"""Runs the passes over a pool on this machine's threads."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.corpus.depth import Draw, Survey, draw_file
from selector.corpus.row_groups import draw_groups, group_sizes, is_remote_parquet, wanted_groups
from selector.corpus.sampling import Reservoir
from selector.progress import log, progress
from selector.scan.budget import Budget
from selector.scan.candidates import Supply
from selector.scan.counts import Tally
from selector.scan.piece import Scan, revisit
from selector.scan.piecewise import Layout, scanned, visited
from selector.scan.resuming import resumed
from selector.scan.rows import Rows
from selector.scan.sieve import Sieve, sieve_for
from selector.scan.stash import Stash
from selector.scan.streams import Result
from selector.scan.work_dir import WorkDir
from selector.threads import ordered_map

# A larger corpus is sampled through windows. The second limit is on files that windows cannot stand for.
WHOLE_PASS_BYTES, WHOLE_PASS_OF_FEW_BYTES = 256_000_000, 4_000_000_000
FEWEST_STARTS = 16
WINDOWS_BYTES, MOST_WINDOWS_BYTES = 32 << 20, 256 << 20  # of all windows together
OVERSAMPLING = 3
Derivation = Callable[[Rows, Batch], Rows]  # it is pickled to reach a cluster


class Runner:
    def __init__(self, workers: int = 1, work_dir: WorkDir | None = None) -> None:
        self.workers, self.work_dir = workers, work_dir
        self._layouts: WeakKeyDictionary[Corpus, Layout] = WeakKeyDictionary()

    def close(self) -> None:
        if self.work_dir:
            self.work_dir.close()

    @property
    def carries_records(self) -> bool:
        """Whether records had better ride along with their scores than be fetched later."""
        return not self.work_dir

    def map(self, function: Callable[[Corpus, Any], Any], jobs: Iterable[tuple[Corpus, Any]]) -> Iterator[Any]:
        """`function` of each part of a corpus and its argument, in order."""
        return ordered_map(lambda job: function(*job), jobs, self.workers)

    def know(self, pool: Corpus, layout: Layout) -> None:
        """Take the layout from elsewhere than a scan."""
        self._layouts[pool] = layout

    def sample(self, corpus: Corpus, reservoir: Reservoir, label: str) -> Reservoir:
        drawn = self._sample_windows(corpus, reservoir, label) if _suits_windows(corpus) else None
        if drawn:
            return drawn
        if is_remote_parquet(corpus):
            footers = list(self.map(group_sizes, ((file, None) for file in corpus.by_file())))
            sizes = [file for file in footers if file is not None]
            if len(sizes) == len(footers) and sum(map(sum, sizes)) > reservoir.records:
                return self._sample_row_groups(corpus, sizes, reservoir)
        return self._sample_whole(corpus, reservoir, label)

    def _sample_windows(self, corpus: Corpus, reservoir: Reservoir, label: str) -> Reservoir | None:
        """Widen the windows until they fill the sample, as they may not at first where records are long."""
        size = corpus.size or 0
        nbytes = max(WINDOWS_BYTES, OVERSAMPLING * reservoir.nbytes)
        while nbytes < size:
            parts = corpus.windows(reservoir.seed, nbytes)
            drawn, starts = self._draw_files(parts, {}, replace(reservoir), label)
            if drawn.is_full or (drawn.population and nbytes >= MOST_WINDOWS_BYTES):
                survey = Survey(parts, starts, self.map, min(size, WHOLE_PASS_OF_FEW_BYTES) // FEWEST_STARTS)
                if rates := survey.rates(reservoir.seed, WHOLE_PASS_OF_FEW_BYTES):
                    log.info(f"{corpus.name} is not shuffled, so its files are read further for a fair sample.")
                    drawn, _ = self._draw_files(parts, rates, replace(reservoir), label)
                drawn.population = drawn.population * size // sum(part.size or 0 for part in parts)
                return drawn
            nbytes *= 4
        return None

    def _draw_files(
        self, parts: list[Corpus], rates: dict[int, float], reservoir: Reservoir, label: str
    ) -> tuple[Reservoir, dict[int, np.ndarray]]:
        files, starts = [file for file in range(len(parts)) if rates.get(file) != 0], {}
        jobs = ((parts[file], Draw(replace(reservoir), file << 40, rates.get(file))) for file in files)
        with progress(label, len(files), "file") as advance:
            for file, (drawn, profile) in zip(files, self.map(draw_file, jobs), strict=True):
                reservoir.merge(drawn)
                if profile is not None:
                    starts[file] = profile
                advance(1)
        return reservoir, starts

    def _sample_row_groups(self, corpus: Corpus, sizes: list[list[int]], reservoir: Reservoir) -> Reservoir:
        population = sum(map(sum, sizes))
        reservoir.expect(population)
        files = zip(corpus.by_file(), wanted_groups(sizes, reservoir))
        jobs = ((file, (replace(reservoir), wanted)) for file, wanted in files if wanted.extent.spans)
        for drawn in self.map(draw_groups, jobs):
            reservoir.merge(drawn)
        reservoir.population = population
        return reservoir

    def _sample_whole(self, corpus: Corpus, reservoir: Reservoir, label: str) -> Reservoir:
        return reservoir.draw(corpus.batches(label, again=True))

    def scan(self, scan: Scan, pool: Corpus, again: bool) -> Iterator[Rows]:
        """Every record's row, in order."""
        if not (self.work_dir and scan.ranker and pool.is_files):
            return self._scanned(scan, pool, again, None)
        layout = Layout(pool.pieces())
        blocks = resumed(scan, pool, layout, self.work_dir.shelf(scan.ranker, pool), self.workers)
        return self._noting(layout, pool, blocks)

    def candidates(self, scan: Scan, pool: Corpus, again: bool, tally: Tally, budget: Budget) -> Iterator[Rows]:
        """Rows that `tally` has sifted. Those that cannot be within the `budget` may be missing."""
        if self.work_dir:
            return map(tally.sift, self.scan(scan, pool, again))
        return self._scanned(scan, pool, again, sieve_for(tally, budget))

    def supply(self, scan: Scan, pool: Corpus, tally: Tally) -> Supply:
        """All the rows that pass the `tally`, for stages that look at them more than once."""
        return Supply.of(self.candidates(scan, pool, True, tally, Budget()))

    def _scanned(self, scan: Scan, pool: Corpus, again: bool, sieve: Sieve | None) -> Iterator[Rows]:
        stash = Stash(scan.likely) if scan.likely and pool.is_files and pool.is_slow_to_read else None
        layout = Layout(pool.pieces_for_threads(), stash)
        return self._noting(layout, pool, scanned(scan, pool, layout, self.workers, again, sieve))

    def _noting(self, layout: Layout, pool: Corpus, blocks: Iterator[Rows]) -> Iterator[Rows]:
        """Keep the layout once the scan is complete."""
        yield from blocks
        if pool.is_files and pool not in layout.pieces:
            self._layouts[pool] = layout

    def revisit(self, blocks: Iterable[Rows], pool: Corpus, again: bool = False) -> Iterator[tuple[Rows, Batch]]:
        """Rows of the last scan, in pool order, with their records."""
        if pool not in self._layouts:
            yield from revisit(blocks, pool, again)
            return
        for number, (rows, batch) in enumerate(self._visited(_Found, blocks, pool, "collecting")):
            pool.formats = pool.formats if number else []
            pool.meet([chunk.format for chunk in batch.chunks], to_write=True)
            yield rows, batch

    def derive(self, blocks: Iterable[Rows], pool: Corpus, derivation: Derivation) -> Iterator[Rows]:
        """Apply a function to such rows and their records, on the workers. The pool can be read again afterwards."""
        if pool in self._layouts:
            return self._visited(derivation, blocks, pool, None)
        found = revisit(blocks, pool, again=True, to_write=False)
        return ordered_map(lambda both: derivation(*both), found, self.workers)

    def _visited(
        self, function: Callable[[Rows, Batch], Result], blocks: Iterable[Rows], pool: Corpus, label: str | None
    ) -> Iterator[Result]:
        yield from visited(function, blocks, self._layouts[pool], self.workers, label)
        for source in pool.sources:
            source.check_unchanged()


class _Found(NamedTuple):
    rows: Rows
    batch: Batch

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.batch.nbytes


def _suits_windows(corpus: Corpus) -> bool:
    size = corpus.size or 0
    if size <= WHOLE_PASS_BYTES or not corpus.is_files or len(corpus.sides) > 1:
        return False
    stretch = size // FEWEST_STARTS
    large = [part for part in corpus.sides[0].parts if (part.size or 0) > stretch]
    return size > WHOLE_PASS_OF_FEW_BYTES or all(part.opens_midway(stretch, corpus.reading) for part in large)
