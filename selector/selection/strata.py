"""Split a budget among labels or targets."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from selector.corpus.spool import Spool
from selector.errors import DataError
from selector.selection.budget import costs
from selector.selection.rows import Rows, best_first, in_pool_order

MAX_LABELS = 10_000


def apportion(total: int, shares: np.ndarray, available: np.ndarray | None = None) -> np.ndarray:
    """Whole parts that sum to the total, by largest remainder. What one part cannot take goes to the others."""
    available = np.full(len(shares), total) if available is None else available
    total, full = min(total, int(available.sum())), np.zeros(len(shares), bool)
    while True:
        exact = np.where(full, available, (total - available[full].sum()) * shares / max(shares[~full].sum(), 1e-300))
        if not (over := ~full & (exact > available)).any():
            break
        full |= over
    parts = np.floor(exact).astype(np.int64)
    parts[np.argsort(parts - exact, kind="stable")[: total - parts.sum()]] += 1
    return parts


def keep_best_of_each(rows: Spool[Rows], limit: int, by_tokens: bool, equal: bool) -> Iterator[Rows]:
    """Each value of `group` keeps its share of the rows, or an equal one."""
    sizes: Counter[int] = Counter()
    for block in rows:
        labels, members = np.unique(block["group"], return_inverse=True)
        sizes.update(dict(zip(labels.tolist(), np.bincount(members, costs(block, by_tokens)).astype(int).tolist())))
        if len(sizes) > MAX_LABELS:
            raise DataError(f"the --stratify field has over {MAX_LABELS:,} values; name one that holds labels")
    labels, available = np.array(sorted(sizes), np.uint64), np.array([sizes[label] for label in sorted(sizes)], int)
    left = apportion(limit, np.ones(len(labels)) if equal else available.astype(float), available)

    def within_quota() -> Iterator[Rows]:
        for block in best_first(rows):
            members, cost = np.searchsorted(labels, block["group"]), costs(block, by_tokens)
            totals, order = np.bincount(members, cost, len(labels)).astype(int), np.argsort(members, kind="stable")
            spent = np.empty(len(block), int)
            spent[order] = np.cumsum(cost[order]) - (np.cumsum(totals) - totals)[members[order]]
            yield block.where(spent <= left[members])
            left[:] -= totals

    return in_pool_order(within_quota())
