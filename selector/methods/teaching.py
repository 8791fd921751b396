"""Teach a fast, linear method what a slow one thinks of the pool.

The teacher scores some records drawn at random, and then in rounds mostly those that the student ranks high. The
student is a regression on those scores.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from selector.encoders.static import DEFAULT_VECTORS, load_static_model
from selector.methods.base import Method, Scorer, Split
from selector.methods.fitting import fit
from selector.methods.linear import LinearScorer
from selector.methods.regression import Regression, Setting, rank_correlation
from selector.methods.two_step import Explainable
from selector.native import random_keys
from selector.progress import log
from selector.storage import storable
from selector.text.counting import distinct, highest_first
from selector.text.text import Text

DEFAULT_BUDGET = 10_000
RANDOM_SHARE = 0.4  # of the budget; a teacher that learns is fitted on these records
ROUNDS = 3
ROUND_STEPS = 15
NEAR = 0.02  # about half of a round's records come from this top share of the candidates
# Correlations between the teacher and the student's own scores, and the teacher's share of the mix at each. A student
# that sees nothing of what the teacher does, as in another language, has little to add.
CORRELATIONS, TEACHER_SHARES = (0.15, 0.35), (0.9, 0.35)
BLOCK_RECORDS = 20_000
MOST_WORDS = 50_000


@storable
@dataclass(frozen=True)
class WithImitation:
    """A student's own score, plus a multiple of what it expects the teacher's to be."""

    own: Explainable
    imitation: LinearScorer
    factor: float

    def score(self, text: Text) -> np.ndarray:
        return self.own.score(text) + self.factor * self.imitation.score(text)

    def token_weights(self, text: Text) -> np.ndarray:
        return self.own.token_weights(text) + self.factor * self.imitation.token_weights(text)


@dataclass(frozen=True)
class Taught(Method):
    """A teacher that needs no target is simply imitated. One that does is mixed with the student's own judgement."""

    student: Method
    teacher: Method
    budget: int
    candidates: Text | None = field(default=None, repr=False)  # by default, the student's sample

    @property
    def sample_size(self) -> int:  # type: ignore[override]
        return self.student.sample_size

    @property
    def bytes_per_record(self) -> int:  # type: ignore[override]
        return self.student.bytes_per_record

    @property
    def most_bytes(self) -> int | None:
        return self.student.most_bytes

    @property
    def needs_target(self) -> bool:  # type: ignore[override]
        return self.teacher.needs_target

    @property
    def learns_pool(self) -> bool:  # type: ignore[override]
        return self.needs_target

    @property
    def guards_against_junk(self) -> bool:
        return self.needs_target

    @property
    def has_two_steps(self) -> bool:  # type: ignore[override]
        return self.needs_target

    def dictionary(self) -> str:
        return self.student.dictionary()

    def prepare(self, target: Text, sample: Text) -> Method:
        candidates = self.candidates or sample
        student = self.student.prepare(target, sample) if self.needs_target else self.student
        return replace(self, student=student, candidates=candidates.take(distinct(candidates.identities).firsts))

    def train(self, split: Split) -> Scorer:
        return self.train_all([split], 1)[0]

    def train_all(self, splits: list[Split], workers: int) -> list[Scorer]:
        own: list[Any] = self.student.train_all(splits, workers) if self.needs_target else []
        lessons = _Lessons(self, splits[0], own[0] if own else None, workers)
        for number in range(ROUNDS):
            lessons.add_round((self.budget - len(lessons.rows)) // (ROUNDS - number))
        imitation, factor, agreement = lessons.result()
        imitation = replace(imitation, agreement=agreement)
        return [WithImitation(each, imitation, factor) for each in own] or [imitation] * len(splits)


class _Lessons:
    """The candidates that the teacher has scored so far. Those that were drawn at random come first."""

    def __init__(self, method: Taught, split: Split, own: Scorer | None, workers: int) -> None:
        assert method.candidates
        self._candidates, self._own, self._seed, self._workers = method.candidates, own, split.seed, workers
        self._pretrained = load_static_model(getattr(method.student, "word_vectors", DEFAULT_VECTORS))
        self._more_words = _commonest_words(split.pool)
        self._own_scores = self._of_candidates(own) if own else np.zeros(len(self._candidates))
        if method.budget != DEFAULT_BUDGET and len(self._candidates) < method.budget:
            log.warning(f"the pool's sample has only {len(self._candidates):,} different records for the teacher")

        self._drawn = min(round(RANDOM_SHARE * method.budget), len(self._candidates))
        self.rows = np.argsort(random_keys(self._candidates.identities, self._seed, b"lesson"))[: self._drawn]
        fitted = fit(method.teacher, split.target, self._candidates.take(self.rows), None, self._seed, workers)
        self._teacher, self._scores = fitted.scorer, fitted.sample_scores.astype(float)

    def add_round(self, count: int) -> None:
        """Any budget may be the cut, so the chance of a record falls gently with its rank."""
        left = np.delete(np.arange(len(self._candidates)), self.rows)
        if len(left) > count:
            regression = self._regression()
            imitation = regression.scorer(self._scores, Setting(regression.lengths_to_try[-1], ROUND_STEPS))
            scores = self._own_scores + self._factor() * self._of_candidates(imitation)
            left = left[np.argsort(-scores[left], kind="stable")]
            noise = np.random.default_rng([self._seed, len(self.rows)]).gumbel(size=len(left))
            left = left[highest_first(noise - 2 * np.log(np.arange(len(left)) / len(left) + NEAR), count)]
        if len(left):
            self.rows = np.append(self.rows, left)
            self._scores = np.append(self._scores, self._teacher.score(self._candidates.take(left)))

    def result(self) -> tuple[LinearScorer, float, dict[str, Any]]:
        """Return the imitation of the teacher, its weight beside the student's own score, and how well those agree."""
        regression = self._regression()
        validation = regression.validated(self._scores, regression.lengths_to_try, self._seed, self._workers)
        held = self._own_scores[self.rows] + self._factor() * validation.scores
        drawn, near = slice(self._drawn), slice(self._drawn, None)
        agreement = {
            "with": "teacher",
            "records": len(self.rows),
            "held_out": int(np.isfinite(held).sum()),
            "rank_correlation": rank_correlation(held[drawn], self._scores[drawn]),
            "near_the_top": rank_correlation(held[near], self._scores[near]),
        }
        return regression.scorer(self._scores, validation.best), self._factor(), agreement

    def _regression(self) -> Regression:
        return Regression.of(self._candidates.take(self.rows), self._pretrained, self._more_words)

    def _factor(self) -> float:
        if not self._own:
            return 1.0
        own, taught = self._own_scores[self.rows[: self._drawn]], self._scores[: self._drawn]
        share = np.interp(rank_correlation(own, taught) or 0, CORRELATIONS, TEACHER_SHARES)
        return float(share / (1 - share) * (own.std() or 1) / taught.std()) if taught.std() else 0.0

    def _of_candidates(self, scorer: Scorer) -> np.ndarray:
        """In blocks, since a text that is being scored takes several times its memory."""
        blocks = np.array_split(np.arange(len(self._candidates)), len(self._candidates) // BLOCK_RECORDS + 1)
        return np.concatenate([scorer.score(self._candidates.take(rows)) for rows in blocks])


def _commonest_words(text: Text) -> str:
    words = distinct(text.words.hashes)
    return " ".join(text.spans.spell(words.firsts[highest_first(words.counts, MOST_WORDS)]))
