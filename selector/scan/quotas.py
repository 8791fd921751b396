"""Find how far down the ranking each quota reaches, from histograms of parts of the rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from selector.scan.budget import BINS, Limit, bins_of, costs
from selector.scan.rows import Rows


class Histogram(NamedTuple):
    """Sparse, since there may be thousands of quotas. A cell is a quota's number times `BINS`, plus a key's bin."""

    cells: np.ndarray  # rising, and so best first within each quota
    costs: np.ndarray


@dataclass(frozen=True)
class Quotas:
    """What may be spent on each of the sorted `labels` in the rows' `group`, or without labels on all rows."""

    amounts: np.ndarray
    by_tokens: bool
    labels: np.ndarray | None = None

    @classmethod
    def of(cls, limit: Limit) -> "Quotas":
        return cls(np.array([limit.amount], float), limit.by_tokens)

    def histogram(self, blocks: Iterable[Rows]) -> Histogram:
        return self.merged(Histogram(self._cells(block), costs(block, self.by_tokens)) for block in blocks)

    def merged(self, histograms: Iterable[Histogram]) -> Histogram:
        """Add them up as far as the cell in which each quota runs out. More rows can only move that cell up."""
        whole = Histogram(np.empty(0, np.int64), np.empty(0))
        for each in histograms:
            cells, members = np.unique(np.append(whole.cells, each.cells), return_inverse=True)
            totals = np.bincount(members, np.append(whole.costs, each.costs), len(cells))
            before, numbers = np.cumsum(totals) - totals, cells // BINS
            is_reached = before - before[np.searchsorted(numbers, numbers)] <= self.amounts[numbers]
            whole = Histogram(cells[is_reached], totals[is_reached])
        return whole

    def last_cells(self, whole: Histogram) -> np.ndarray:
        """Return the last cell that each quota reaches, given the merged histogram of all the rows."""
        last = np.full(len(self.amounts), -1)
        np.maximum.at(last, whole.cells // BINS, whole.cells)
        return last

    def up_to(self, last_cells: np.ndarray, blocks: Iterable[Rows]) -> Iterator[Rows]:
        for block in blocks:
            cells = self._cells(block)
            yield block.where(cells <= last_cells[cells // BINS])

    def _cells(self, block: Rows) -> np.ndarray:
        numbers = 0 if self.labels is None else np.searchsorted(self.labels, block["group"])
        return numbers * BINS + bins_of(block).astype(np.int64)
