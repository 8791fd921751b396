"""Passes in which threads read a pool's pieces side by side."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.files.spool import Spool
from selector.formats import lines
from selector.formats.chunk import Format
from selector.progress import progress
from selector.scan.piece import Scan, revisit
from selector.scan.rows import Rows, split_at
from selector.scan.sieve import Sieve, Sifted
from selector.scan.stash import Stash
from selector.scan.streams import Result, map_streams

BUNDLED_BATCHES = 256


@dataclass
class Layout:
    """What a scan has learned of where a pool's records lie."""

    pieces: list[Corpus]
    sizes: list[int] = field(init=False)  # in records
    stash: Stash | None = None

    def __post_init__(self) -> None:
        self.sizes = [0] * len(self.pieces)

    @property
    def starts(self) -> list[int]:
        return [0, *itertools.accumulate(self.sizes)][:-1]


@dataclass(frozen=True)
class _Scanned:
    rows: Rows
    records: int  # that were read
    formats: list[list[Format]]
    sifted: Sifted | None
    stashed: list[Batch]

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + sum(batch.nbytes for batch in self.stashed)


def scanned(
    scan: Scan, pool: Corpus, layout: Layout, workers: int, again: bool, sieve: Sieve | None = None
) -> Iterator[Rows]:
    """Yield the rows in pool order, and fill in the layout."""
    stash = layout.stash

    def score(batches: list[Batch]) -> _Scanned:
        rows = scan.of_all(batches, sieve.least_exact if sieve else -np.inf)
        stashed = stash.likely(rows, batches) if stash else []
        sifted = sieve.sift(rows) if sieve else None
        formats = [[chunk.format for chunk in batch.chunks] for batch in batches]
        return _Scanned(sifted.rows if sifted else rows, len(rows), formats, sifted, stashed)

    with progress("scoring", pool.size) as advance:
        whole_records = scan.needs.all_fields or scan.with_records or stash is not None
        streams = [
            piece.batches(None, again=again, whole_records=whole_records, advance=advance) for piece in layout.pieces
        ]
        streams[:1] = [scan.checking(first, pool) for first in streams[:1]]
        bundles = [_bundled(batches) if pool.is_files else ([batch] for batch in batches) for batches in streams]

        done = 0  # workers number a record within its piece, whose start is known only here
        for piece, result in map_streams(score, bundles, workers):
            pool.formats = pool.formats if done else []
            for formats in result.formats:
                pool.meet(formats, scan.with_records)
            start = done - layout.sizes[piece]
            layout.sizes[piece] += result.records
            done += result.records
            if sieve and result.sifted:
                sieve.accept(result.sifted, start)
            if stash:
                stash.keep(result.stashed, start)
            yield result.rows.plus(index=result.rows["index"] + start)
    if sieve:
        yield from sieve.held_back(workers)


def _bundled(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    """Put the batches of small files together, since scoring has a fixed cost for each call."""
    bundle, nbytes = list[Batch](), 0
    for batch in batches:
        if bundle and not bundle[-1].is_laid_out_as(batch):
            yield bundle
            bundle, nbytes = [], 0
        bundle.append(batch)
        nbytes += batch.nbytes
        if nbytes >= lines.CHUNK_BYTES // 2 or len(bundle) == BUNDLED_BATCHES:
            yield bundle
            bundle, nbytes = [], 0
    if bundle:
        yield bundle


def visited(
    function: Callable[[Rows, Batch], Result], blocks: Iterable[Rows], layout: Layout, workers: int, label: str | None
) -> Iterator[Result]:
    """Apply a function to rows that are in pool order and to their records. Pieces without any are not read."""
    wanted, starts = Spool[Rows](), layout.starts
    positions: dict[int, list[int]] = defaultdict(list)
    for piece, own in split_at(blocks, starts):
        positions[piece] += map(wanted.append, own)

    if layout.stash and layout.stash.has(wanted):
        streams = [layout.stash.revisit(wanted)]
        yield from (result for _, result in map_streams(lambda both: function(*both), streams, workers))
        return
    with progress(label, sum(layout.pieces[piece].size or 0 for piece in positions)) as advance:
        streams = [
            revisit(map(wanted.at, own), layout.pieces[piece], start=starts[piece], to_write=False, advance=advance)
            for piece, own in positions.items()
        ]
        yield from (result for _, result in map_streams(lambda both: function(*both), streams, workers))
