"""The order in which chosen records are written."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from selector.native import random_uniform
from selector.scan.rows import BLOCK_BYTES, Rows, best_first, each_once, in_pool_order, sort


@dataclass(frozen=True)
class Order:
    """Best first, or the pool's. Repeats are written in laps: each lap is in that order, and has no record twice."""

    by_rank: bool
    repeats: bool  # the rows have the columns of `with_laps`

    def applied(self, rows: Iterable[Rows]) -> Iterable[Rows]:
        """The rows come in pool order, each once."""
        rows = best_first(rows) if self.by_rank else rows
        return sort(_copied(rows), lambda block: block["lap"]) if self.repeats else rows

    def undone(self, rows: Iterable[Rows]) -> Iterable[Rows]:
        return each_once(in_pool_order(rows)) if self.by_rank or self.repeats else rows


def with_laps(block: Rows, laps: int, seed: int) -> Rows:
    """No row has more `copies` than there are laps. A random `shift` gives every lap a like share of each kind."""
    shifts = (random_uniform(block["index"], seed, b"lap") * laps).astype(np.int64)
    return block.plus(copies=block["copies"].astype(np.int64), laps=np.full(len(block), laps), shift=shifts)


def _copied(rows: Iterable[Rows]) -> Iterator[Rows]:
    """Yield every copy with its `lap`, in blocks that stay small however often a long record comes."""
    for block in filter(len, rows):
        ends = np.cumsum(block["copies"])
        sizes = block["tokens"] + 1.0
        nbytes = float(block["copies"] @ sizes) * block.nbytes / sizes.sum()
        start = 0
        for end in _cuts(block["copies"], sizes, int(nbytes // BLOCK_BYTES) + 1):
            numbers, start = np.arange(start, end), end
            owners = np.searchsorted(ends, numbers, "right")
            copies, later = block.take(owners), ends[owners] - 1 - numbers
            yield copies.plus(lap=(later * copies["laps"] + copies["shift"]) // copies["copies"])


def _cuts(copies: np.ndarray, sizes: np.ndarray, parts: int) -> list[int]:
    """Return the numbers of copies at which that many parts of like size end."""
    counts, totals = (np.append(0, np.cumsum(each)) for each in (copies, copies * sizes))
    return np.unique(np.ceil(np.interp(np.linspace(0, totals[-1], parts + 1)[1:], totals, counts))).astype(int).tolist()
