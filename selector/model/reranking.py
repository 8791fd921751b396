"""Order a first method's shortlist anew: with a second method, or with the mix of features that `tune` finds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from selector.methods.base import Scorer
from selector.methods.wanted import lowness
from selector.model.cross_fit import CrossFitted
from selector.model.ranker import Composite, Ranker, Ranking
from selector.storage import require, require_array, storable
from selector.text.counting import frequencies, sum_distinct, word_counts
from selector.text.sweeping import Sweeper
from selector.text.table import Table
from selector.text.text import Text

ALPHA = 0.99  # the order of the Rényi entropy

SECOND_SHARES = (0.3, 0.2, 0.4, 0.5, 0.7)


@storable
@dataclass(frozen=True)
class Reranker(Composite):
    """Records whose first score reaches `floor` are the shortlist. They get a mixed score, which stays above it."""

    first: Ranker
    second: Ranker
    target_scores: np.ndarray  # a row per method, out of fold
    sample_scores: np.ndarray
    share: float
    floor: float
    target_tokens: np.ndarray | None = None  # the lengths of those records
    sample_tokens: np.ndarray | None = None
    sample_parts: np.ndarray | None = None  # see `Ranker.part_column`

    def check_stored(self) -> None:
        require_array(self.target_scores, "the reranker's target scores", np.float32, 2, None)
        require_array(self.sample_scores, "the reranker's sample scores", np.float32, 2, None)
        if self.target_tokens is not None or self.sample_tokens is not None:
            require_array(self.target_tokens, "the target's lengths", np.int64, self.target_scores.shape[1])
            require_array(self.sample_tokens, "the sample's lengths", np.int64, self.sample_scores.shape[1])
        if self.sample_parts is not None:
            require_array(self.sample_parts, "the sample's parts", np.int8, self.sample_scores.shape[1])

    def inner(self) -> list[Ranking]:
        return [self.first, self.second]

    def columns(self, sides: list[Text]) -> dict[str, np.ndarray]:
        scores = (columns := self.first.columns(sides))["score"]
        if len(rows := np.flatnonzero(scores >= self.floor)):
            scores[rows] = self.combine(scores[rows], self.second.score([side.take(rows) for side in sides]))
        return columns

    def combine(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """In the first method's units, through a softplus that keeps the shortlist above the floor."""
        unit, second_unit = _deviations(self.sample_scores)
        extra = (second - self.sample_scores[1].mean(dtype=float)) / second_unit
        height = (1 - self.share) * (first - self.floor) / unit + self.share * extra
        return np.where(first >= self.floor, self.floor + unit * np.logaddexp(0, height), first).astype(np.float32)


def best_share(target: np.ndarray, sample: np.ndarray) -> float:
    """Return the second method's share of the mix that puts the target highest among the sample; on a tie the first."""
    if not target.size:
        return SECOND_SHARES[0]
    units = _deviations(sample)[:, None]

    def mixed(scores: np.ndarray, share: float) -> np.ndarray:
        first, second = scores / units
        return (1 - share) * first + share * second

    return min(SECOND_SHARES, key=lambda share: lowness(mixed(target, share), mixed(sample, share)))


def _deviations(scores: np.ndarray) -> np.ndarray:
    spread = scores.std(axis=1, dtype=float)
    return np.where(spread > 0, spread, 1.0)


@storable
@dataclass(frozen=True)
class Tuned:
    """Records whose first score reaches `floor` are the shortlist. Their mixed score stays above it."""

    first: CrossFitted
    others: list[Scorer]
    floor: float
    means: np.ndarray  # of each feature over the shortlist; the first score is the first feature
    spreads: np.ndarray
    weights: np.ndarray
    cutoff: float  # which keeps as many records as it was tuned for

    def check_stored(self) -> None:
        for array in (self.means, self.spreads, self.weights):
            require_array(array, "the features' weights and scales", np.float64, len(self.others) + 1)

    @property
    def sweeper(self) -> Sweeper | None:
        return self.first.sweeper

    def score(self, text: Text) -> np.ndarray:
        scores = self.first.score(text).astype(np.float32)
        rows = np.flatnonzero((scores >= self.floor) & (text.counts > 0))
        if len(rows):
            listed = text.take(rows)
            scores[rows] = self.mixed(np.array([scores[rows], *(each.score(listed) for each in self.others)], float))
        return scores

    def mixed(self, features: np.ndarray) -> np.ndarray:
        """Return the scores of the records that have these features, a row for each feature."""
        standard = (features - self.means[:, None]) / self.spreads[:, None]
        height = sum(weight * row for weight, row in zip(self.weights, standard))  # BLAS would round by the batch
        # It rises with the height and is above 0, and unlike a softplus it keeps very low heights apart.
        lifted = (height + np.sqrt(height**2 + 4)) / 2
        return np.where(features[0] >= self.floor, self.floor + self.spreads[0] * lifted, features[0]).astype(
            np.float32
        )


@dataclass(frozen=True)
class _Words:
    tokens: np.ndarray  # of each record
    types: np.ndarray
    p: np.ndarray  # for each token, its word's share of the pool's tokens
    sum: Callable[[np.ndarray], np.ndarray]  # of a value for each token, over each record's distinct words


# Counts are taken as logs, or a few long documents would set the scale.
MEASURES: dict[str, Callable[[_Words], np.ndarray]] = {
    "length": lambda words: np.log(words.tokens),
    "types": lambda words: np.log(words.types),
    "type-token-ratio": lambda words: words.types / words.tokens,
    "entropy": lambda words: words.sum(-words.p * np.log(words.p)),
    "simpson": lambda words: words.sum(words.p**2),
    "renyi-entropy": lambda words: np.log(np.maximum(words.sum(words.p**ALPHA), 1e-30)) / (1 - ALPHA),
    "rarity": lambda words: words.sum(-np.log(words.p)) / words.types,
}


@storable
@dataclass(frozen=True)
class Diversity:
    """How varied a record is, whatever the target (Ruder & Plank 2017)."""

    measure: str
    shares: Table
    unseen: float  # the share of a word that the pool's sample lacks

    @classmethod
    def of(cls, measures: list[str], pool: Text) -> list["Diversity"]:
        """Return a scorer for each measure. They share one table."""
        shares, unseen = Table.of_weights(*frequencies(pool.words)), 0.5 / float(pool.counts.sum())
        return [cls(measure, shares, unseen) for measure in measures]

    def check_stored(self) -> None:
        require(self.measure in MEASURES, "the measure of diversity")

    def score(self, text: Text) -> np.ndarray:
        words, counts = text.words, word_counts(text.words)

        def total(values: np.ndarray) -> np.ndarray:
            return sum_distinct(values.astype(np.float32), counts, words.offsets)[0]

        p = self.shares.weights(words.hashes, self.unseen).astype(float)
        types = total(np.ones(len(p)))
        return MEASURES[self.measure](_Words(np.maximum(words.counts, 1), np.maximum(types, 1), p, total))
