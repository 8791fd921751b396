"""From a scan to the chosen rows: filters, the cut, the records and their order."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from selector.amounts import read_count, read_fraction
from selector.api.model import Model
from selector.corpus.corpus import Corpus
from selector.corpus.spool import Spool
from selector.errors import DataError, UsageError, check_choice, check_range
from selector.methods.ranker import Reranker
from selector.progress import log
from selector.runners.scan import Scan, revisit, with_records
from selector.selection.budget import Budget
from selector.selection.cutoff import find_cutoff
from selector.selection.rows import Rows, best_first, regroup


@dataclass(frozen=True)
class Choice:
    """The keywords of `Selector.select`."""

    k: int | str | None = None
    top_k: int | str | None = None
    fraction: float | str | None = None
    tokens: int | str | None = None
    threshold: float | None = None
    min_tokens: int = 1
    max_tokens: int | None = None
    order: str | None = None

    def __post_init__(self) -> None:
        self.budget()
        check_range("min_tokens", self.min_tokens, 0)
        check_range("max_tokens", self.max_tokens, max(self.min_tokens, 1))
        check_choice("order", self.order or "rank", "rank", "pool")

    def budget(self) -> Budget:
        k, fraction = self.top_k if self.k is None else self.k, self.fraction
        if self.k is not None and self.top_k is not None:
            raise UsageError("k and top_k are the same option; give one")
        if str(k).endswith("%") and fraction is None:
            k, fraction = None, k
        return Budget(
            k=None if k is None else read_count(k),
            fraction=None if fraction is None else read_fraction(fraction),
            tokens=None if self.tokens is None else read_count(self.tokens),
            threshold=self.threshold,
        )


@dataclass
class Tally:
    """Accounts for every record of the pool."""

    counts: Counter[str] = field(default_factory=lambda: Counter(records=0, tokens=0, without_tokens=0))

    def count(self, blocks: Iterable[Rows], pool: Corpus) -> Iterator[Rows]:
        for block in blocks:
            blank, skipped = int(np.count_nonzero(block["score"] == -np.inf)), int(block["skipped"].sum())
            self.counts.update(records=len(block), tokens=int(block["tokens"].sum()))
            self.counts.update(without_tokens=blank - skipped, skipped=skipped)
            yield block
        if not self.counts["records"] and pool.sources:
            raise DataError(f"the pool is empty: {pool.name} has no records")
        if self.counts["skipped"]:
            log.warning(f"skipped {self.counts['skipped']:,} bad records of the pool; they score -inf")


class Chooser:
    """One pass, or more, over a pool. `facts` fills as the rows are read."""

    def __init__(self, model: Model, pool: Corpus, choice: Choice, workers: int, shortlist: int | None) -> None:
        self.model, self.pool, self.choice, self.workers = model, pool, choice, workers
        self.tally, self.budget = Tally(), choice.budget()
        self._facts: dict[str, Any] = {}
        if isinstance(model.ranker, Reranker):
            self._fit_shortlist(model.ranker, Budget(k=shortlist) if shortlist else self.budget.times(2))

    def facts(self) -> dict[str, Any]:
        return {"settings": self.model.settings, "pool": dict(self.tally.counts)} | self._facts

    def _fit_shortlist(self, reranker: Reranker, shortlist: Budget) -> None:
        """A pass with the first method alone finds the score at which the shortlist ends."""
        if shortlist.given:
            scanned = self.tally.count(Scan(reranker.first).over(self.pool, self.workers, again=True), self.pool)
            listed = shortlist.cut(self._eligible(scanned), lambda: self.tally.counts["records"])
            floor = min((float(block["score"].min()) for block in listed if len(block)), default=reranker.floor)
            self.model, self.tally = self.model.with_reranker(replace(reranker, floor=floor)), Tally()

    def scan(self, with_records: bool = False, again: bool = False) -> Iterator[Rows]:
        """Every record of the pool."""
        return self.tally.count(Scan(self.model.ranker, with_records).over(self.pool, self.workers, again), self.pool)

    def chosen(self) -> Iterator[Rows]:
        if not self.budget.given:
            cutoff = find_cutoff(self.model.target_scores, self.model.live_sample_scores)
            self._facts["cutoff"], self.budget = asdict(cutoff), Budget(threshold=cutoff.threshold)
        # Where most records can be ruled out as they come, the rest ride along, and the pool is not read again.
        carried = self.budget.fraction is None
        chosen = self.budget.cut(self._eligible(self.scan(carried, not carried)), lambda: self.tally.counts["records"])
        if not carried:
            chosen = (with_records(*both) for both in revisit(Spool(regroup(chosen)), self.pool))
        order = self.choice.order or ("rank" if self.choice.threshold is None else "pool")
        yield from self._check_size(best_first(chosen) if order == "rank" else chosen)

    def _eligible(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        shortest, longest = self.choice.min_tokens, self.choice.max_tokens or np.inf
        for block in blocks:
            live = block["score"] > -np.inf
            fitting = live & (block["tokens"] >= shortest) & (block["tokens"] <= longest)
            self.tally.counts.update(outside_length_limits=int(live.sum() - fitting.sum()))
            yield block.plus(key=block["score"]).where(fitting)

    def _check_size(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        kept = 0
        for block in blocks:
            kept += len(block)
            yield block
        if not kept:
            log.warning("no record was selected; loosen the budget or the filters")
        elif self.budget.k and kept < self.budget.k:
            log.warning(f"only {kept:,} records could be selected, not the {self.budget.k:,} asked for")
