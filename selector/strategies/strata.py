"""Split a budget among labels or targets."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from selector.errors import DataError, UsageError
from selector.keywords import Options, pick
from selector.scan.budget import Limit, Quotas
from selector.scan.candidates import Candidates
from selector.scan.rows import Rows, best_first, in_pool_order
from selector.scan.stages import Needs, Records
from selector.strategies.base import Context, Strategy, check_needs
from selector.text.tokens import WHITESPACE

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


@dataclass(frozen=True)
class Strata(Strategy):
    """Takes the best of each label. A label gets its share of the candidates, or else an equal share."""

    stratify: str | int  # the field with the label
    equal_strata: bool = False

    @classmethod
    def asked(cls, options: Options) -> "Strata | None":
        check_needs(options, "equal_strata", "stratify")
        return cls(**pick(options, cls)) if "stratify" in options else None

    @property
    def needs(self) -> Needs:
        return Needs(columns={"group": self._labels}, all_fields=True, every_record=True)

    def _labels(self, records: Records) -> np.ndarray:
        chunk = records.batch.chunks[0]
        if chunk.format.kind == "text":
            raise UsageError(f"--stratify needs records with fields, but {chunk.format.name} is plain text")
        with chunk.reading_for("--stratify") as own:
            return WHITESPACE.split(own.text([str(self.stratify)])).tokens().fingerprints()

    def spend(self, rows: Candidates, limit: Limit, context: Context) -> Iterator[Rows]:
        sizes = _summed(rows.summaries(functools.partial(_sizes, limit)))
        labels = np.array(sorted(sizes), np.uint64)
        available = np.array([sizes[label] for label in sorted(sizes)], int)
        shares = np.ones(len(labels)) if self.equal_strata else available.astype(float)
        return best_of_each(rows, labels, apportion(limit.amount, shares, available), limit)


def best_of_each(rows: Candidates, labels: np.ndarray, quotas: np.ndarray, limit: Limit) -> Iterator[Rows]:
    """Yield each label's best rows up to its quota, in pool order. `labels` are all those of the rows, sorted."""
    best = rows.within(Quotas(quotas, limit.by_tokens, labels))
    return in_pool_order(_within_quotas(best_first(best), labels, quotas, limit))


def _sizes(limit: Limit, blocks: Iterable[Rows]) -> Mapping[int, int]:
    """Return what all the rows of each label would cost."""

    def of_block(block: Rows) -> dict[int, int]:
        labels, members = np.unique(block["group"], return_inverse=True)
        return dict(zip(labels.tolist(), np.bincount(members, limit.costs(block)).astype(int).tolist()))

    return _summed(map(of_block, blocks))


def _summed(parts: Iterable[Mapping[int, int]]) -> Counter[int]:
    sizes: Counter[int] = Counter()
    for part in parts:
        sizes.update(part)
        if len(sizes) > MAX_LABELS:
            raise DataError(f"the --stratify field has over {MAX_LABELS:,} values; name one that holds labels")
    return sizes


def _within_quotas(ranked: Iterable[Rows], labels: np.ndarray, quotas: np.ndarray, limit: Limit) -> Iterator[Rows]:
    """Tokens seldom fill a quota exactly. What is left over goes to the records that just missed theirs, best first."""
    unspent, just_missed = int(quotas.sum()), list[Rows]()
    for block in ranked:
        members = np.searchsorted(labels, block["group"])
        costs = limit.costs(block)
        totals = np.bincount(members, costs, len(labels)).astype(int)
        # A running total for each label: one over the rows grouped by label, less what the earlier labels cost.
        order = np.argsort(members, kind="stable")
        spent = np.empty(len(block), int)
        spent[order] = np.cumsum(costs[order]) - (np.cumsum(totals) - totals)[members[order]]
        fits = spent <= quotas[members]
        yield block.where(fits)
        just_missed += filter(len, [block.where(~fits & (spent - costs < quotas[members]))])
        quotas, unspent = quotas - totals, unspent - int(costs[fits].sum())
    if just_missed:
        missed = Rows.concat(just_missed)
        yield missed.where(np.cumsum(limit.costs(missed)) <= unspent)
