"""A scan that keeps its rows on a shelf as it goes, and scores only what is not there yet."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.progress import progress
from selector.scan.piece import Scan, matched, revisit
from selector.scan.piecewise import Layout
from selector.scan.rows import Rows
from selector.scan.stages import Records
from selector.scan.streams import map_streams
from selector.scan.work_dir import Shelf
from selector.text.tokens import WORDS
from selector.threads import ordered_map

SAVE_SECONDS = 3
SAVE_RECORDS = 1 << 18
READ_OTHERWISE = (
    "part of the pool is scored again: 0.1.0, which began the work directory, read some records otherwise, "
    "such as chats with system prompts"
)


class Checkpoint:
    """The progress of one piece: how many of its rows are on the shelf, and those that wait to be put there."""

    def __init__(self, shelf: Shelf, piece: Corpus) -> None:
        self.piece, self._shelf = piece, shelf
        self.is_whole = False
        self.saved_rows = 0
        self._waiting: list[Rows] = []
        self._due = 0.0

    def restore(self) -> Iterator[Rows]:
        """Yield the rows that were saved. Another release's join new ones only if they are of the same texts."""
        is_checked = False
        for run in self._shelf.saved(self.piece):
            if run.is_earlier and not self._shelf.is_all_earlier:
                if not (is_checked := is_checked or self._is_read_alike()):
                    self.piece.reading.warn_once("earlier", READ_OTHERWISE)
                    return
                self._shelf.save(self.piece, self.saved_rows, [run.rows] if run.rows else [], run.is_last)
            self.is_whole = run.is_last
            if run.rows:
                self.saved_rows += len(run.rows)
                yield run.rows

    def _is_read_alike(self) -> bool:
        earlier = (run.rows for run in self._shelf.saved(self.piece) if run.is_earlier)
        found = matched(earlier, self.piece.batches(None), self.piece.name)
        return all(np.array_equal(rows["hash"], Scan(None)(batch)["hash"]) for rows, batch in found)

    def add(self, rows: Rows) -> None:
        if not self._waiting:
            self._due = time.monotonic() + SAVE_SECONDS
        self._waiting.append(rows)
        if sum(map(len, self._waiting)) >= SAVE_RECORDS or time.monotonic() > self._due:
            self._save(is_last=False)

    def finish(self) -> None:
        if not self.is_whole:
            self._save(is_last=True)

    def _save(self, is_last: bool) -> None:
        self._shelf.save(self.piece, self.saved_rows, self._waiting, is_last)
        self.saved_rows += sum(map(len, self._waiting))
        self._waiting = []


@dataclass(frozen=True)
class Step:
    """Rows that were saved or are new. A step without any ends its piece."""

    rows: Rows | None = None
    is_new: bool = False

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes if self.rows else 0


def resumed(scan: Scan, pool: Corpus, layout: Layout, shelf: Shelf, workers: int) -> Iterator[Rows]:
    """Do as `scanned` does. Only scores are kept, so any filter can be applied later, by reading the pool again."""
    blocks = _scores(Scan(scan.ranker), pool, layout, shelf, workers)
    if not scan.has_extras:
        return blocks
    with_batches = revisit(blocks, pool, to_write=False)
    return ordered_map(lambda both: scan.with_extras(both[0], Records(both[1], WORDS)), with_batches, workers)


def _scores(scan: Scan, pool: Corpus, layout: Layout, shelf: Shelf, workers: int) -> Iterator[Rows]:
    def score(item: Step | Batch) -> Step:
        return Step(scan(item), is_new=True) if isinstance(item, Batch) else item

    checkpoints = [Checkpoint(shelf, piece) for piece in layout.pieces]
    piece_start = 0
    with progress("scoring", pool.size) as advance:
        for piece, step in map_streams(score, list(map(_steps, checkpoints)), workers):
            checkpoint = checkpoints[piece]
            if step.rows is None:
                checkpoint.finish()
                layout.sizes[piece] = checkpoint.saved_rows
                piece_start += checkpoint.saved_rows
                advance(checkpoint.piece.size or 0)
                continue
            if step.is_new:
                checkpoint.add(step.rows)
            yield step.rows.plus(index=step.rows["index"] + piece_start)


def _steps(checkpoint: Checkpoint) -> Iterator[Step | Batch]:
    yield from map(Step, checkpoint.restore())
    if not checkpoint.is_whole:
        yield from _batches_from(checkpoint.piece, checkpoint.saved_rows)
    yield Step()


def _batches_from(piece: Corpus, first: int) -> Iterator[Batch]:
    for batch in piece.batches(None):
        if batch.indices[0] >= first:
            yield batch
        elif batch.indices[-1] >= first:
            yield batch.take(np.flatnonzero(batch.indices >= first))
