"""A scan that keeps its rows on a shelf as it goes, and scores only what is not there yet."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.progress import progress
from selector.runners.scan import Scan, revisit
from selector.runners.workdir import Shelf
from selector.selection.rows import Rows, split_at
from selector.threads import ordered_map

SAVE_SECONDS = 3
SAVE_RECORDS = 1 << 18


def resumed(scan: Scan, pool: Corpus, shelf: Shelf, workers: int) -> Iterator[Rows]:
    """As `scan.over`. Only scores are kept, so that any filter can be applied later, by reading the pool again."""
    blocks = _scores(Scan(scan.ranker), pool, shelf, workers)
    if not scan.has_extras:
        return blocks
    return ordered_map(lambda both: scan.with_extras(*both), revisit(blocks, pool, to_write=False), workers)


def _scores(scan: Scan, pool: Corpus, shelf: Shelf, workers: int) -> Iterator[Rows]:
    def score(step: tuple[Corpus, bool, Any]) -> tuple[Corpus, bool, Rows | None]:
        piece, is_new, item = step
        return piece, is_new, scan(item) if isinstance(item, Batch) else item

    files = np.unique([part.file for part in pool.sides[0].parts])
    waiting: list[Rows] = []
    start = done = saved = 0  # the piece's place in the pool, and how many of its rows are scored and on the shelf
    due = time.monotonic() + SAVE_SECONDS
    with progress("scoring", pool.size) as advance:
        for piece, is_new, rows in ordered_map(score, _steps(pool, shelf), workers):
            done += len(rows or ())
            if is_new:
                waiting += [rows] if rows else []
                if not rows or done - saved >= SAVE_RECORDS or time.monotonic() > due:
                    shelf.save(piece, saved, waiting, last=not rows)
                    waiting, due = [], time.monotonic() + SAVE_SECONDS
            saved = saved if waiting else done
            if rows:
                # A pair's piece spans files, and each block must be from one.
                for _, blocks in split_at([rows.plus(index=rows["index"] + start)], files, "file"):
                    yield from blocks
            else:
                start, done, saved = start + done, 0, 0
                advance(piece.size or 0)


def _steps(pool: Corpus, shelf: Shelf) -> Iterator[tuple[Corpus, bool, Rows | Batch | None]]:
    """Piece by piece: saved rows, batches still to score, and None at the end; each after whether it is new."""
    for piece in pool.pieces():
        done = 0
        for rows in shelf.saved(piece):
            yield piece, False, rows
            if not rows:
                break
            done += len(rows)
        else:
            for batch in piece.batches(None):
                if batch.indices[-1] >= done:
                    yield (
                        piece,
                        True,
                        batch if batch.indices[0] >= done else batch.take(np.flatnonzero(batch.indices >= done)),
                    )
            yield piece, True, None
