"""The stages that a selection's options ask for, and the passes that follow from their needs."""

import pkgutil
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from selector.corpus.corpus import Corpus
from selector.errors import UsageError, flag
from selector.filters import FILTERS
from selector.filters.length import LengthLimits
from selector.filters.test_sets import TestSets
from selector.keywords import CORPUS, Options, declared
from selector.options import FilterOptions, RunningOptions, ScannedPoolOptions, SelectOptions
from selector.scan.budget import Budget
from selector.scan.stages import Filter, Needs, PoolSample, RecordFilter
from selector.strategies import STRATEGIES
from selector.strategies.base import Strategy, Top, check_apart
from selector.strategies.order import Order
from selector.strategies.per_example import PerExample
from selector.strategies.shares import Shares

CLEANERS = {"where", "dedup", "dedup_near", "exclude", "min_tokens", "max_tokens", "clean_pairs"}
RANKERS = {"target", "query", "labelled", "model", "method", "use_scores"}
WITHOUT_RANKING = {
    *(name for group in (FilterOptions, ScannedPoolOptions, RunningOptions) for name in group.__annotations__),
    *"pool where output_pair dropped origin summary ray command_line".split(),
} - {"keep"}


@dataclass(frozen=True)
class SelectionPlan:
    filters: list[Filter] = field(default_factory=list)
    strategy: Strategy = field(default_factory=Top)
    budget: Budget = Budget(threshold=-np.inf)  # which keeps every record
    order: str | None = None
    lists_dropped: bool = False
    warns_if_short: bool = True  # of the budget
    saved_scores: Any = None  # a file or an array, in place of the model's
    only_cleans: bool = False  # nothing ranks the records, and all that pass the filters are kept
    is_prepared: bool = False  # the filters have learned from the pool

    @classmethod
    def asked(cls, options: Options, only_cleans: bool = False) -> "SelectionPlan":
        """Check the options, in which corpora are already open, and make their stages."""
        strategies = [pkgutil.resolve_name(home).asked(options) for home in STRATEGIES]
        check_apart(options, "scale", "use_scores")
        budget = cls.budget if only_cleans else Budget.asked(options)
        order, saved_scores = options.get("order"), options.get("use_scores")
        if saved_scores is not None and not budget.given:
            raise UsageError("--use-scores needs a budget: -k, --fraction, --tokens or --threshold")
        filters = list(filter(None, (pkgutil.resolve_name(home).asked(options) for home in FILTERS)))
        strategy = next(filter(None, strategies))
        return cls(
            filters, strategy, budget, order, "dropped" in options, saved_scores=saved_scores, only_cleans=only_cleans
        )

    @property
    def uses_model(self) -> bool:
        """Only then are there β, a cut-off, and scores for a shard alone."""
        return self.saved_scores is None and not self.only_cleans

    def prepared(self, sample: PoolSample) -> "SelectionPlan":
        if self.is_prepared:
            return self
        return replace(self, filters=[each.prepared(sample) for each in self.filters], is_prepared=True)

    def shared_among(self, shares: np.ndarray) -> "SelectionPlan":
        """Return the plan for a model of several targets."""
        if not self.budget.is_size or self.strategy.repeats_records or not self.uses_model:
            raise UsageError("--share needs -k, --fraction or --tokens, and takes neither --replace nor --use-scores")
        return replace(self, strategy=Shares(self.strategy, shares))

    @property
    def may_search(self) -> bool:
        """Whether only the best records matter, so that an index need not score them all."""
        keeps_all = self.filters == [LengthLimits.given({})]
        return keeps_all and (
            self.budget.is_size if isinstance(self.strategy, PerExample) else isinstance(self.strategy, Top)
        )

    @property
    def record_filters(self) -> list[RecordFilter]:
        return [each for each in self.filters if isinstance(each, RecordFilter)]

    @property
    def budget_of_scan(self) -> Budget:
        return Budget() if self.needs.every_record else self.budget

    @property
    def needs(self) -> Needs:
        """What all the stages need together."""
        stages = [self.strategy.needs, *(each.needs for each in self.filters)]
        return Needs(
            columns={name: column for needs in stages for name, column in needs.columns.items()},
            all_fields=any(needs.all_fields for needs in stages),
            words=any(needs.words for needs in stages),
            every_record=any(needs.every_record for needs in stages),
        )

    @property
    def decides_as_it_reads(self) -> bool:
        """Whether most records are ruled out as they come. The rest are then kept, which spares a second pass."""
        return not self.needs.every_record and self.budget.fraction is None

    @property
    def is_by_rank(self) -> bool:
        return self.order == "rank" if self.order else self.budget.threshold is None

    @property
    def output_order(self) -> Order:
        return Order(self.is_by_rank, self.strategy.repeats_records)

    @property
    def works_on_a_shard(self) -> bool:
        """Whether each record's fate and place are independent of the others."""
        by_threshold = self.budget.threshold is not None and not self.is_by_rank
        return by_threshold and self.uses_model and not self.needs.every_record


def asks_only_cleaning(options: Options) -> bool:
    return bool(options.keys() & CLEANERS) and not options.keys() & RANKERS


def check_only_cleaning(options: Options) -> None:
    for name in sorted(options.keys() - WITHOUT_RANKING):
        shown = "-k" if name in ("k", "top_k") else flag(name)
        raise UsageError(f"{shown} needs a --target, a --query or a --model; without one, select only cleans the pool")


def by_option(corpora: Options) -> dict[str, list[Corpus]]:
    """Return what `open_corpora` has opened as lists of corpora."""
    return {
        name: [corpus for corpus, _ in each.corpora] if isinstance(each, TestSets) else [each]
        for name, each in sorted(corpora.items())
    }


def open_corpora(options: Options, reading: Options) -> dict[str, Any]:
    """Open the corpora that stages take: test sets, and others that are read as a target is, in one language."""
    names = [name for name, each in declared(SelectOptions).items() if each.kind is CORPUS and name in options]
    single = {**reading, "pair_field": None}
    opened: dict[str, Any] = {
        name: Corpus.of_target(options[name], single, alone=False) for name in set(names) - {"pool_pair", "exclude"}
    }
    if "exclude" in options:
        opened["exclude"] = TestSets.open(options["exclude"], reading, options.get("exclude_field"))
    return opened
