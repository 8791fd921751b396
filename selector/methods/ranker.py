"""From one score per language to one per record, perhaps with a second method for the best records."""

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from selector.errors import UsageError
from selector.methods.avoiding import Avoider
from selector.methods.base import Scorer
from selector.methods.damped import DampedScorer
from selector.methods.fitting import Routed
from selector.methods.mixing import best_mix
from selector.storage import added, require, require_array, storable, within
from selector.text.sweeping import Sweeper
from selector.text.text import Text, has_tokens
from selector.text.tokens import FORMAT_1_WORDS, WORDS, Rules

SECOND_SHARES = (0.3, 0.2, 0.4, 0.5, 0.7)


class Ranking(ABC):
    @property
    @abstractmethod
    def rules(self) -> Rules:
        """The default tokeniser as it was at the fit."""

    @property
    @abstractmethod
    def languages(self) -> int:
        """How many of a record's sides are scored."""

    @abstractmethod
    def score(self, sides: list[Text]) -> np.ndarray:
        """float32; -inf for records without tokens."""

    def sweeper(self, language: int, least_exact: float = -np.inf) -> Sweeper | None:
        """Return what sums all that `columns_from` needs of most records' tokens, if anything does."""
        return None

    def columns(self, sides: list[Text]) -> dict[str, np.ndarray]:
        """What the scan keeps."""
        return {"score": self.score(sides)}

    def columns_from(self, sides: list[Text], least_exact: float) -> dict[str, np.ndarray]:
        """The same, but a finite score below `least_exact` may come out as any other that is."""
        return self.columns(sides)


@storable
@dataclass(frozen=True)
class Ranker(Ranking):
    """A pair's score is the sum of its languages' (Axelrod et al. 2011). A single scorer sees only the first."""

    scorers: list[Scorer]
    clusters: bool = added(False)
    avoider: Avoider | None = added(None)

    def check_stored(self) -> None:
        require(len(self.scorers) in (1, 2), "the number of languages")
        require(
            not self.avoider or len(self.avoider.contrasts) <= len(self.scorers), "the number of languages to avoid"
        )

    @property
    def rules(self) -> Rules:
        return WORDS if self.clusters else FORMAT_1_WORDS

    @property
    def languages(self) -> int:
        return len(self.scorers)

    def score(self, sides: list[Text]) -> np.ndarray:
        if len(sides) < self.languages:
            raise UsageError("the model is for sentence pairs; give --pool-pair or --pair-field")
        sides = [side.under(self.rules) for side in sides]
        own = [scorer.score(side) for scorer, side in zip(self.scorers, sides)]
        scores = self.avoider.lowered(sides, own) if self.avoider else sum(own[1:], own[0]).astype(np.float32)
        scores[~has_tokens(sides)] = -np.inf
        return scores

    def sweeper(self, language: int, least_exact: float = -np.inf) -> Sweeper | None:
        if language >= self.languages or self.avoider:
            return None
        scorer = self._exact_from(least_exact).scorers[language]
        return scorer.sweeper if isinstance(scorer, Routed) else None

    def columns(self, sides: list[Text]) -> dict[str, np.ndarray]:
        return self.columns_from(sides, -np.inf)

    def columns_from(self, sides: list[Text], least_exact: float) -> dict[str, np.ndarray]:
        scores = self._exact_from(least_exact).score(sides)
        return {"score": scores} | self.part_column(sides[0], np.where(scores >= least_exact, scores, -np.inf))

    def part_column(self, text: Text, scores: np.ndarray) -> dict[str, np.ndarray]:
        """If the target has several parts, return the one that wants each record, from 1; 0 if none does."""
        if not (scorer := self.subject_scorer) or self.languages > 1:
            return {}
        rows = np.flatnonzero(scores >= min(each.least_wanted for each in scorer.subjects))
        parts = np.zeros(len(scores), np.int8)
        parts[rows] = scorer.by_subject(text.take(rows).under(self.rules)).argmax(axis=1) + 1
        return {"part": parts}

    @functools.cached_property
    def subject_scorer(self) -> DampedScorer | None:
        """What tells the target's parts apart, if it has several."""
        inner = within(self.scorers[0])
        return next((each for each in inner if isinstance(each, DampedScorer) and each.subjects), None)

    def _exact_from(self, least: float) -> "Ranker":
        """The guard against junk only lowers scores, so it can pass over those that are too low already."""
        scorer = self.scorers[0]
        if self.languages > 1 or self.avoider or not (isinstance(scorer, Routed) and scorer.guard):
            return self
        with np.errstate(over="ignore"):  # below the least float is -inf
            rounded_down = float(np.nextafter(np.float32(least), np.float32(-np.inf)))
        return replace(self, scorers=[replace(scorer, guard=scorer.guard.above(rounded_down))])

    def cost_of_avoiding(self, text: Text) -> float:
        """Return how far the text to avoid lowers the score of one record of the first language."""
        if not self.avoider or not has_tokens([text]).all():
            return 0.0
        own = self.scorers[0].score(text).astype(np.float32)
        first = replace(self.avoider, sunk=self.avoider.sunk / self.languages)
        return float(own[0] - first.lowered([text], [own])[0])


@storable
@dataclass(frozen=True)
class Reranker(Ranking):
    """Records whose first score reaches `floor` are the shortlist. They get a mixed score, which stays above it."""

    first: Ranker
    second: Ranker
    target_scores: np.ndarray  # a row per method, out of fold
    sample_scores: np.ndarray
    share: float
    floor: float
    target_tokens: np.ndarray | None = added(None)  # the lengths of those records
    sample_tokens: np.ndarray | None = added(None)
    sample_parts: np.ndarray | None = added(None)  # see `Ranker.part_column`

    @classmethod
    def learn(cls, first: Ranker, second: Ranker, target: np.ndarray, sample: np.ndarray) -> "Reranker":
        both = np.hstack([target, sample]) / _spread(sample)[:, None]
        is_target = np.arange(both.shape[1]) < target.shape[1]
        share = best_mix(both, is_target, SECOND_SHARES)[0] if is_target.any() else SECOND_SHARES[0]
        return cls(first, second, target, sample, share, float(sample[0].min()))

    def check_stored(self) -> None:
        require_array(self.target_scores, "the reranker's target scores", np.float32, 2, None)
        require_array(self.sample_scores, "the reranker's sample scores", np.float32, 2, None)
        if self.target_tokens is not None or self.sample_tokens is not None:
            require_array(self.target_tokens, "the target's lengths", np.int64, self.target_scores.shape[1])
            require_array(self.sample_tokens, "the sample's lengths", np.int64, self.sample_scores.shape[1])
        if self.sample_parts is not None:
            require_array(self.sample_parts, "the sample's parts", np.int8, self.sample_scores.shape[1])

    @property
    def rules(self) -> Rules:
        return self.first.rules

    @property
    def languages(self) -> int:
        return self.first.languages

    def score(self, sides: list[Text]) -> np.ndarray:
        return self.columns(sides)["score"]

    def columns(self, sides: list[Text]) -> dict[str, np.ndarray]:
        scores = (columns := self.first.columns(sides))["score"]
        if len(rows := np.flatnonzero(scores >= self.floor)):
            scores[rows] = self.combine(scores[rows], self.second.score([side.take(rows) for side in sides]))
        return columns

    def combine(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """In the first method's units, through a softplus that keeps the shortlist above the floor."""
        unit, second_unit = _spread(self.sample_scores)
        extra = (second - self.sample_scores[1].mean(dtype=float)) / second_unit
        height = (1 - self.share) * (first - self.floor) / unit + self.share * extra
        return np.where(first >= self.floor, self.floor + unit * np.logaddexp(0, height), first).astype(np.float32)


def _spread(scores: np.ndarray) -> np.ndarray:
    spread = scores.std(axis=1, dtype=float)
    return np.where(spread > 0, spread, 1.0)
