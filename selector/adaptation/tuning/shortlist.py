"""The records among which a trial chooses: the default method's best, in memory, with their features."""

from dataclasses import dataclass, replace

import numpy as np

from selector.adaptation.tuning.features import Features
from selector.corpus.corpus import Corpus
from selector.errors import DataError, UsageError
from selector.fitting.fit import Fit
from selector.fitting.model import Model
from selector.methods.tuned import Tuned
from selector.ngrams.text import Text
from selector.pipeline.engine import Engine
from selector.pipeline.plan import Plan
from selector.pipeline.run import Run
from selector.pipeline.select import select
from selector.pipeline.subset import Subset
from selector.runners.excerpt import Excerpt
from selector.selection.budget import Budget, costs
from selector.selection.rows import Rows

MAX_BYTES = 256 << 20
TOO_LARGE = (
    f"the shortlist would be over {MAX_BYTES >> 20} MiB; lower --shortlist, or tune with the same --fraction on a part "
    "of the pool, and use the model on all of it"
)


@dataclass(frozen=True)
class Chooser:
    """Chooses from the pool as `select` would, with the user's budget, filters and strata."""

    engine: Engine
    pool: Corpus
    plan: Plan
    shortlist: Budget

    def check_size(self, sample: Excerpt) -> None:
        """Refuse a shortlist that the pool's sample shows to be too large, before the pool is scanned."""
        size = self.shortlist.limit(sample.population)
        records = size / sample.sides[0].counts.mean() if self.shortlist.tokens else size
        if min(records, sample.population) * sample.nbytes / (len(sample) + sample.blank) > MAX_BYTES:
            raise UsageError(TOO_LARGE)

    def best(self, model: Model, budget: Budget) -> tuple[Run, Rows, Text]:
        """Scan the pool. Return the chosen rows in pool order, with a column of `words`, and their text."""
        plan = replace(self.plan, budget=budget, order="pool", warns_if_short=False)
        run = Run(replace(self.engine, fit=Fit(model)), self.pool, plan)
        subset = Subset(run, select(run), self.engine.flattening).finish()
        if subset.records.nbytes > 2 * MAX_BYTES:
            raise UsageError(TOO_LARGE)
        if not len(subset):
            raise DataError("no record was selected; loosen the budget or the filters")
        rows = Rows.concat(list(subset.records))
        text = Text(subset.texts(rows))
        return run, rows.plus(words=text.words), text


@dataclass(frozen=True)
class Shortlist:
    run: Run
    budget: Budget
    rows: Rows
    features: np.ndarray  # a row per feature
    unmixed: Tuned  # which orders them as the default method does

    @classmethod
    def of(cls, features: Features, chooser: Chooser) -> "Shortlist":
        run, rows, text = chooser.best(features.default, chooser.shortlist)
        budget = chooser.plan.budget
        if costs(rows, bool(budget.tokens)).sum() <= budget.limit(run.tally.population()):
            raise UsageError(
                f"the budget takes all {len(rows):,} candidates, so there is nothing to choose; "
                "lower it, or give a larger pool or --shortlist"
            )
        values = np.array([rows["score"], *(each.score(text) for each in features.others)], float)
        spreads = np.where(values.std(axis=1) > 1e-9, values.std(axis=1), 1)
        first, weights = features.first.sides[0].scorer, np.eye(len(values))[0]
        unmixed = Tuned(first, features.others, float(values[0].min()), values.mean(axis=1), spreads, weights)
        return cls(run, budget, rows, values, unmixed)

    def scorer(self, weights: np.ndarray) -> Tuned:
        """Only the weights' direction matters. They are scaled so that the mix has a spread of 1."""
        standard = (self.features - self.unmixed.means[:, None]) / self.unmixed.spreads[:, None]
        return replace(self.unmixed, weights=weights / ((weights @ standard).std() or 1))

    def chosen(self, weights: np.ndarray) -> Rows:
        """Return the rows that a model with these weights would select."""
        numbers = self.rows.only(*(self.rows.columns.keys() & {"index", "tokens", "counted", "group"}))
        candidates = numbers.plus(key=self.scorer(weights).mixed(self.features), place=np.arange(len(numbers)))
        context = self.run.context(self.run.model)
        picked = list(self.run.plan.strategy.pick([candidates], self.budget, self.run.tally.population, context))
        found = Rows.concat(picked or [candidates.take(np.arange(0))])
        return self.rows.take(found["place"]).plus(key=found["key"])
