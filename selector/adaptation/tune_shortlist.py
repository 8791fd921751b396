"""The records among which a trial of `tune` chooses: the default method's best, in memory, with their features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import Excerpt
from selector.errors import DataError, UsageError, nearest
from selector.keywords import read_count
from selector.methods import DEFAULT_METHOD, METHODS
from selector.methods.base import Scorer
from selector.methods.registry import make_methods
from selector.model.cross_fit import CrossFitted, fit
from selector.model.evidence import Scored
from selector.model.fit import Fit
from selector.model.model import Model
from selector.model.ranker import Ranker
from selector.model.reranking import MEASURES, Diversity, Tuned
from selector.model.training import Trained, sample_rows_for
from selector.pipeline.plan import SelectionPlan
from selector.pipeline.state import SelectorState
from selector.pipeline.subset import Subset, texts_of
from selector.scan.budget import Budget, Limit
from selector.scan.candidates import Candidates
from selector.scan.rows import Rows, column
from selector.strategies.base import Strategy, Top
from selector.strategies.strata import Strata, best_of_each
from selector.text.text import Text

DEFAULT_FEATURES = ("ce-diff", "ce", "tvo", "js", "tfidf-cosine", *MEASURES)
SHORTLIST_FACTOR = 10  # times the budget
MAX_BYTES = 256 << 20
NOTHING_FITS = "no record was selected; loosen the budget or the filters"
TOO_LARGE = (
    f"the shortlist would be over {MAX_BYTES >> 20} MiB; lower --shortlist, or tune with the same --fraction on a part "
    "of the pool, and use the model on all of it"
)


def feature_names(asked: Sequence[str] | str) -> list[str]:
    """Return the default method's name, and then the others: methods before measures."""
    names, known = [asked] if isinstance(asked, str) else list(asked), [*METHODS, *MEASURES]
    for name in names:
        if name not in known:
            raise UsageError(f"there is no feature '{name}'{nearest(name, known)}; choose from {', '.join(known)}")
    others = [name for name in known if name in names and name != DEFAULT_METHOD]
    if not others:
        raise UsageError(f"--features needs one or more to mix with {DEFAULT_METHOD}")
    return [DEFAULT_METHOD, *others]


@dataclass(frozen=True)
class Features:
    names: list[str]
    first: Trained  # the default method
    default: Model  # which has that alone
    others: list[Scorer]
    of_target: np.ndarray  # a row per feature, out of fold

    @classmethod
    def fit(cls, names: list[str], state: SelectorState, default: Fit, target: Excerpt) -> "Features":
        """Fit them to the whole target that the default method has had, or to a part of it, and to its sample."""
        assert default.trained
        first, model, sample = default.trained, default.model, default.trained.sample
        seed, workers = state.settings.seed, state.resources.workers
        if target is not default.targets[0]:
            first = Trained.of(state.settings.methods()[0], target, sample, None, seed, workers)
            model = first.model(model.settings)
        text = first.sides[0].split.target
        fitted = [
            fit(method, text, sample.sides[0].take(sample_rows_for(method, target, sample)), None, seed, workers)
            for method in make_methods([name for name in names[1:] if name in METHODS], {})
        ]
        measures = Diversity.of([name for name in names if name in MEASURES], sample.sides[0])
        scores = [first.target_scores, *(each.target_scores for each in fitted)]
        scores += [each.score(text) for each in measures]
        return cls(names, first, model, [*(each.scorer for each in fitted), *measures], np.array(scores, float))

    def model(self, scorer: Tuned) -> Model:
        """Return an ordinary model, whose β and cut-off are calibrated on the mixed scores."""
        weights = dict(zip(self.names, scorer.weights.tolist()))
        settings = self.default.settings | {"method": "tuned", "features": weights}
        ranker, sample = Ranker([CrossFitted(scorer)]), self.first.sample
        is_held = np.isfinite(self.of_target).all(axis=0)
        held = Scored(scorer.mixed(self.of_target[:, is_held]), self.first.target_tokens[is_held])
        sampled = Scored(ranker.score(sample.sides), self.first.sample_tokens)
        model = Model.blank(settings, ranker, self.default.target_words)
        return model.calibrated(held, sampled, sample.blank / len(sample))


@dataclass(frozen=True)
class Chooser:
    """Chooses from the pool as `select` would, with the user's budget, filters and strata."""

    state: SelectorState
    pool: Corpus
    plan: SelectionPlan
    shortlist: Budget

    @classmethod
    def of(cls, state: SelectorState, pool: Corpus, plan: SelectionPlan, size: object, default: Fit) -> "Chooser":
        """Without a budget, subsets are as large as the default method's automatic cut-off would make them.

        A shortlist whose `size` the pool's sample shows to be too large is refused before the pool is scanned.
        """
        assert default.trained
        sample = default.trained.sample
        if not plan.budget.given:
            cutoff = default.model.cutoff()
            if cutoff.finding == "nothing":
                raise DataError(cutoff.complaint)
            plan = replace(plan, budget=Budget(k=max(round(cutoff.pool_share * sample.population), 1)))
        shortlist = Budget(k=read_count(size)) if size else plan.budget.times(SHORTLIST_FACTOR)
        records = shortlist.limit(sample.population) / (sample.sides[0].counts.mean() if shortlist.tokens else 1)
        if min(records, sample.population) * sample.nbytes / (len(sample) + sample.blank) > MAX_BYTES:
            raise UsageError(TOO_LARGE)
        return cls(state, pool, plan, shortlist)

    def subset(self, model: Model) -> Rows:
        return self._scan(model, self.plan)[0]

    def listed(self, model: Model) -> tuple[Rows, int]:
        """Return the model's best records, whatever their strata, and how many records the pool has."""
        return self._scan(model, replace(self.plan, budget=self.shortlist, strategy=_Best(self.plan.strategy)))

    def text_of(self, rows: Rows) -> Text:
        return Text(texts_of(rows, self.pool.formats))

    def _scan(self, model: Model, plan: SelectionPlan) -> tuple[Rows, int]:
        """The rows are in pool order, with their records and `words`."""
        subset = Subset.chosen(
            replace(self.state, fit=Fit(model)), self.pool, replace(plan, order="pool", warns_if_short=False)
        )
        records = subset.records
        if records.nbytes > 2 * MAX_BYTES:
            raise UsageError(TOO_LARGE)
        if not records.length:
            raise DataError(NOTHING_FITS)
        rows = Rows.concat(list(records))
        return rows.plus(words=self.text_of(rows).words), subset.run.counts.population()


class _Best(Top):
    """Takes the best rows, with the columns that another strategy needs."""

    def __init__(self, other: Strategy) -> None:
        self.needs = replace(other.needs, every_record=False)


@dataclass(frozen=True)
class Shortlist:
    rows: Rows
    features: np.ndarray  # a row per feature
    unmixed: Tuned  # which orders them as the default method does
    limit: Limit
    quotas: np.ndarray | None  # with strata: one for each label of the rows, in order

    @classmethod
    def of(cls, features: Features, chooser: Chooser) -> "Shortlist":
        rows, population = chooser.listed(features.default)
        limit = Limit(chooser.plan.budget.limit(population), bool(chooser.plan.budget.tokens))
        if limit.costs(rows).sum() <= limit.amount:
            raise UsageError(
                f"the budget takes all {len(rows):,} candidates, so there is nothing to choose; "
                "lower it, or give a larger pool or --shortlist"
            )
        floor, quotas = float(rows["score"].min()), None
        if isinstance(chooser.plan.strategy, Strata):
            rows, quotas = _with_every_stratum(rows, chooser.subset(features.default), limit)

        text = chooser.text_of(rows)
        values = np.array([rows["score"], *(each.score(text) for each in features.others)], float)
        listed = values[:, values[0] >= floor]
        spreads = np.where(listed.std(axis=1) > 1e-9, listed.std(axis=1), 1)
        first, weights = features.first.sides[0].scorer, np.eye(len(values))[0]
        unmixed = Tuned(first, features.others, floor, listed.mean(axis=1), spreads, weights, cutoff=floor)
        return cls(rows, values, unmixed, limit, quotas)

    def scaled(self, weights: np.ndarray) -> np.ndarray:
        """Only the weights' direction matters. They are scaled so that the mix has a spread of 1."""
        standard = (self.features - self.unmixed.means[:, None]) / self.unmixed.spreads[:, None]
        return weights / ((weights @ standard).std() or 1)

    def scorer(self, weights: np.ndarray) -> Tuned:
        """Return the scorer with these weights, whose cut-off keeps as many records as the budget does."""
        scorer = replace(self.unmixed, weights=self.scaled(weights))
        kept = max(len(self.chosen(weights)), 1)
        return replace(scorer, cutoff=float(np.sort(scorer.mixed(self.features))[-kept]))

    def chosen(self, weights: np.ndarray) -> Rows:
        """Return the rows that `select` would take with a model of these weights."""
        keys = replace(self.unmixed, weights=self.scaled(weights)).mixed(self.features)
        numbers = self.rows.only(*(self.rows.columns.keys() & {"index", "tokens", "counted", "group"}))
        candidates = numbers.plus(key=keys, place=np.arange(len(keys)))
        supply = Candidates([candidates])
        if self.quotas is None:
            blocks = supply.best(self.limit)
        else:
            blocks = best_of_each(supply, np.unique(numbers["group"]), self.quotas, self.limit)
        places = column(blocks, "place", int)
        return self.rows.take(places).plus(key=keys[places])


def _with_every_stratum(listed: Rows, default: Rows, limit: Limit) -> tuple[Rows, np.ndarray]:
    """A label that is short of its quota on the shortlist gets what the default subset has of it from further down.

    Return those rows with the shortlist's, and the quotas, which are what the default subset spends on each label.
    """
    columns = listed.columns.keys() & default.columns.keys()
    both = Rows.concat([listed.only(*columns), default.only(*columns)])
    rows = both.take(np.unique(both["index"], return_index=True)[1])
    labels = np.unique(rows["group"])
    return rows, np.bincount(np.searchsorted(labels, default["group"]), limit.costs(default), len(labels)).astype(int)
