"""How much to keep, and the exact cut that keeps it."""

import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from selector.errors import UsageError, check_range
from selector.files.spool import Spool
from selector.formats.score_files import LARGEST
from selector.keywords import Options, read_count, read_fraction
from selector.scan.rows import Rows, regroup

BINS = 1 << 16
RISES_PER_LIMIT = 16  # a floor is worked out again for each such share of its limit that is seen
MOST_FRACTION = 1e18  # more draws than any disk holds, and a number that can still be multiplied


@dataclass(frozen=True)
class Limit:
    """A budget whose size is known."""

    amount: int
    by_tokens: bool

    def costs(self, block: Rows) -> np.ndarray:
        return costs(block, self.by_tokens)

    def cost_of(self, blocks: Iterable[Rows]) -> int:
        return sum(int(self.costs(block).sum()) for block in blocks)

    def share_of(self, total: int) -> float:
        return self.amount / max(total, 1)


@dataclass(frozen=True)
class Budget:
    """At most one of these."""

    k: int | None = None
    fraction: float | None = None
    tokens: int | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        if sum(value is not None for value in vars(self).values()) > 1:
            raise UsageError("give only one of -k, --fraction, --tokens and --threshold")
        check_range("top_k", self.k, 1)
        check_range("tokens", self.tokens, 1)
        if self.fraction is not None and not 0 < self.fraction <= MOST_FRACTION:
            raise UsageError(f"--fraction must be a share above 0, such as 0.05 or 5%, not {self.fraction}")
        if self.threshold is not None and math.isnan(self.threshold):
            raise UsageError("--threshold must be a number")

    @classmethod
    def asked(cls, options: Options) -> "Budget":
        if "k" in options and "top_k" in options:
            raise UsageError("k and top_k are the same option; give one")
        k, fraction = options.get("k", options.get("top_k")), options.get("fraction")
        if str(k).endswith("%") and fraction is None:
            k, fraction = None, k
        budget = cls(
            k=None if k is None else read_count(k),
            fraction=None if fraction is None else read_fraction(fraction),
            tokens=read_count(options["tokens"]) if "tokens" in options else None,
            threshold=options.get("threshold"),
        )
        if (budget.fraction or 0) > 1 and "replace" not in options:
            raise UsageError(
                f"--fraction must be at most 1 (or 100%), not {budget.fraction}; only --sample --replace can give more"
            )
        return budget

    @property
    def given(self) -> bool:
        return any(value is not None for value in vars(self).values())

    @property
    def is_size(self) -> bool:
        return self.given and self.threshold is None

    def times(self, factor: float) -> "Budget":
        """A threshold has no multiple, and gives no budget."""
        k, tokens = (size and round(size * factor) for size in (self.k, self.tokens))
        return Budget(k, self.fraction and min(self.fraction * factor, 1), tokens)

    def limit(self, population: int) -> int:
        """In tokens if the budget is, else in records."""
        return self.tokens or self.k or max(1, round((self.fraction or 1) * population))

    @property
    def lowest_key(self) -> np.float32:
        return np.float32(np.clip(-np.inf if self.threshold is None else self.threshold, -LARGEST, LARGEST))


class Histogram(NamedTuple):
    """What rows cost, by the bins of their keys. Only the cells that have any are listed."""

    cells: np.ndarray  # rising, and so best first
    costs: np.ndarray

    @classmethod
    def of(cls, block: Rows, by_tokens: bool) -> "Histogram":
        totals = np.bincount(bins_of(block), costs(block, by_tokens))
        cells = np.flatnonzero(totals)
        return cls(cells, totals[cells])


class Floor:
    """The lowest key that a budget can still take. It rises as rows are seen."""

    def __init__(self, budget: Budget) -> None:
        self.key = float(budget.lowest_key)
        self._limit = budget.k or budget.tokens or math.inf  # a fraction's size is known only at the end
        self._unheeded = 0.0

    @functools.cached_property
    def totals(self) -> np.ndarray:
        """Made when first needed, since every piece of a pool has its own floors."""
        return np.zeros(BINS)

    def see(self, histogram: Histogram) -> None:
        self.totals[histogram.cells] += histogram.costs
        self._unheeded += histogram.costs.sum()
        if self._unheeded * RISES_PER_LIMIT >= self._limit:
            self.key, self._unheeded = float(lowest_in(_boundary(self.totals, self._limit)[0])), 0


def at_least(block: Rows, lowest: float | np.float32) -> Rows:
    return block.where(block["key"] >= np.float32(lowest))


def eligible(block: Rows) -> Rows:
    return at_least(block, -LARGEST)


def bins_of(block: Rows) -> np.ndarray:
    """Return the high half of each key's bits, as a number that is lowest for the best."""
    return _places(block) >> 16


def costs(block: Rows, by_tokens: bool) -> np.ndarray:
    return tokens_of(block) if by_tokens else np.ones(len(block), np.int64)


def tokens_of(block: Rows) -> np.ndarray:
    """Return the tokens that a budget counts: those of the user's tokeniser, where there is one."""
    return block.columns.get("counted", block["tokens"])


def keep_best(blocks: Iterable[Rows], limit: Limit) -> Iterator[Rows]:
    """The longest start of the ranking that fits the limit; ties go to the earlier row, and -inf is never kept.

    Two histograms, over the high and the low half of the keys' bits, find the last key without sorting. Rows that the
    first has already ruled out are dropped as they come.
    """
    spool, floor, by_tokens = Spool[Rows](), Floor(Budget(k=max(limit.amount, 1))), limit.by_tokens
    for block in regroup(at_least(block, floor.key) for block in blocks):
        spool.append(block)
        floor.see(Histogram.of(block, by_tokens))
    high, left = _boundary(floor.totals, limit.amount)

    fine = np.zeros(BINS)
    for block in spool:
        inside = _places(block) >> 16 == high
        fine += np.bincount(_places(block)[inside] & 0xFFFF, costs(block, by_tokens)[inside], BINS)
    low, left = _boundary(fine, left)

    last = (high << 16) + low
    for block in spool:
        places = _places(block).astype(np.int64)
        spent = np.cumsum(np.where(places == last, costs(block, by_tokens), 0))
        yield block.where((places < last) | (places == last) & (spent <= left))
        left -= spent[-1]


def _places(block: Rows) -> np.ndarray:
    """Integers that rise as the float32 keys fall."""
    bits = (block["key"] + np.float32(0)).view(np.int32)  # adding 0 turns -0 into 0
    return (bits ^ (~bits >> 31 & 0x7FFFFFFF)).view(np.uint32)


def lowest_in(bins: Any) -> Any:
    """The lowest finite key that falls in this bin of the histogram, or in each of several."""
    bits = (np.minimum(bins, BINS - 1) << 16 | 0xFFFF).astype(np.uint32).view(np.int32)
    return np.fmax((bits ^ (~bits >> 31 & 0x7FFFFFFF)).astype(np.int32).view(np.float32), -LARGEST)


def _boundary(histogram: np.ndarray, limit: float) -> tuple[int, float]:
    """The first bin that does not fit whole, and what is left for it."""
    totals = np.cumsum(histogram)
    boundary = int(np.searchsorted(totals, limit, side="right"))
    return boundary, limit - (totals[boundary - 1] if boundary else 0)


@dataclass(frozen=True)
class Quotas:
    """What may be spent on each of the sorted `labels` in the rows' `group`, or without labels on all rows.

    Histograms of parts of the rows tell how far down the ranking each quota reaches. Their cells are a quota's number
    times `BINS`, plus a key's bin.
    """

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
