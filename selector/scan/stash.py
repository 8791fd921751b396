"""Records that a scan puts aside, so that a pool that is slow to read need not be read again."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from selector.corpus.batch import Batch
from selector.files.spool import Spool
from selector.scan.budget import Budget, Floor
from selector.scan.piece import matched
from selector.scan.rows import Rows, without_rows

SHARE_OF_SPACE = 0.25  # of what is free in the temporary folder


class Stash:
    """Holds the records within a budget that is a guess. If any other is wanted, the pool is read after all."""

    def __init__(self, guess: Budget) -> None:
        self._floor = Floor(guess)
        self._batches: Spool[Batch] = Spool()
        self._indices: Spool[Rows] = Spool()
        self._room = shutil.disk_usage(tempfile.gettempdir()).free * SHARE_OF_SPACE

    def likely(self, rows: Rows, batches: list[Batch]) -> list[Batch]:
        """Return what is worth keeping of the batches that gave these rows. Any thread may ask."""
        if self._room < 0:
            return []
        is_likely = rows["score"] >= self._floor.key
        self._floor.see(rows.only("index", "tokens").plus(key=rows["score"]).where(is_likely))
        masks = np.split(is_likely, np.cumsum([len(batch) for batch in batches[:-1]], dtype=int))
        return [batch.take(np.flatnonzero(mask)) for batch, mask in zip(batches, masks) if mask.any()]

    def keep(self, batches: list[Batch], start: int) -> None:
        """They come in pool order. `start` is the index of their piece's first record."""
        for batch in batches:
            self._room -= batch.nbytes
            self._batches.append(replace(batch, indices=batch.indices + start))
            self._indices.append(Rows(index=batch.indices + start))
        if self._room < 0 and self._batches.length:
            self._batches, self._indices = Spool(), Spool()

    def has(self, blocks: Iterable[Rows]) -> bool:
        return not any(map(len, without_rows(blocks, self._indices)))

    def revisit(self, blocks: Iterable[Rows]) -> Iterator[tuple[Rows, Batch]]:
        return matched(blocks, iter(self._batches), "the temporary copy of the pool")
