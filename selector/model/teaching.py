"""Fit a fast, linear scorer to scores that are given: a user's labels, or what a slow method thinks of the pool.

A teacher scores some records drawn at random, and then in rounds mostly those that the student ranks high. The student
is a regression on those scores.
"""

import collections
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from selector.encoders.static import DEFAULT_VECTORS, StaticModel, load_static_model
from selector.formats.strings import Strings
from selector.methods.base import Method, Scorer, Split
from selector.methods.blend import Blend
from selector.methods.blend.word_space import WordVectors, pretrained_vectors
from selector.methods.classifier import LinearScorer, linear_scorer, standardise
from selector.methods.examples import RARE, Examples, Layout
from selector.model.cross_fit import Mix, fit
from selector.native import random_keys
from selector.progress import log
from selector.text.counting import distinct, highest_first
from selector.text.text import Text, in_blocks
from selector.threads import one_blas_thread, ordered_map

DEFAULT_BUDGET = 10_000
RANDOM_SHARE = 0.4  # of the budget; a teacher that learns is fitted on these records
ROUNDS = 3
ROUND_STEPS = 15
NEAR = 0.02  # about half of a round's records come from this top share of the candidates
# Correlations between the teacher and the student's own scores, and the teacher's share of the mix at each. A student
# that sees nothing of what the teacher does, as in another language, has little to add.
CORRELATIONS, TEACHER_SHARES = (0.15, 0.35), (0.9, 0.35)
MOST_WORDS = 50_000

# The regression.
FOLDS = 5
ENOUGH_HELD = 4000  # records; no more folds are trained once two or more have held out so many
MOST_STEPS, NEWTON_STEPS = 150, 6
RARITY_POWER, LEANING_WEIGHT, LEANING_RECORDS = 3, 4, 3  # see `_variances`


class Step(NamedTuple):
    """A model on the way, and its scores of all the records."""

    weights: np.ndarray
    bias: float
    scores: np.ndarray


class Setting(NamedTuple):
    longest: float  # as in `LinearScorer`
    steps: int


class Validation(NamedTuple):
    best: Setting
    scores: np.ndarray  # from models that saw neither the record nor its fold; NaN for those that were never held out


@dataclass(frozen=True)
class Regression:
    """Records with tokens, ready to be fitted to any scores by least squares.

    A feature's weight is its own part, plus for a word what its pretrained vector suggests. Conjugate gradients learn
    the strong regularities first and the accidents last, so stopping early takes the place of a penalty.
    """

    examples: Examples
    vectors: WordVectors  # of each distinct word
    word_features: np.ndarray  # see `Examples.features_of`
    word_shares: np.ndarray

    @classmethod
    def of(cls, text: Text, pretrained: StaticModel, more_words: str = "") -> "Regression":
        """`more_words`, like those of the pretrained model, get a weight from their vectors alone."""
        whole = Text(Strings.concat([text.strings, Text.of([f"{pretrained.spellings} {more_words}"]).strings]))
        none = np.arange(0)
        examples = Examples.of(Layout(whole, text.identities, none, np.arange(len(text)), none))
        words = distinct(whole.words.hashes)
        own, shares = examples.features_of(words)
        return cls(examples, pretrained_vectors(pretrained, whole, words), own, shares.astype(np.float32))

    @property
    def rows(self) -> np.ndarray:
        return self.examples.pool_rows

    @property
    def lengths_to_try(self) -> list[float]:
        """With the first, a score is a mean over the tokens. With the others, evidence adds up to that length."""
        return [1.0, float(np.median(self.examples.lengths[self.rows])), self.examples.longest]

    @one_blas_thread
    def scorer(self, labels: np.ndarray, setting: Setting) -> LinearScorer:
        """Fit all the records."""
        unit = labels.std() or 1.0  # gradients are float32, which squares of large or tiny labels would not fit
        path = itertools.islice(self._path(labels / unit, self.rows, setting.longest), setting.steps + 1)
        [step] = collections.deque(path, maxlen=1)  # each step has its own weights, so the earlier ones are let go
        scorer = linear_scorer(self.examples, step.weights, self.rows)
        return replace(scorer, step=scorer.step * unit, prior=0.0, longest=setting.longest, bias=step.bias * unit)

    @one_blas_thread
    def validated(self, labels: np.ndarray, longest: list[float], seed: int, workers: int) -> Validation:
        """Find the best setting by cross-validation. Each fold's scores are of the one that the others prefer."""
        folds, unit = self._folds(seed), labels.std() or 1.0
        labels = labels / unit
        held_scores = np.full(len(labels), np.nan)
        if len(folds) < 2:
            return Validation(Setting(longest[0], 1), held_scores)
        jobs = itertools.product(folds, longest)
        paths = list(ordered_map(lambda job: self._held_out(labels, *job), jobs, workers))
        by_fold = [np.vstack(paths[first : first + len(longest)]) for first in range(0, len(paths), len(longest))]
        errors = np.array([_error(scores, held, labels) for scores, held in zip(by_fold, folds)])
        for number, held in enumerate(folds):
            held_scores[held] = by_fold[number][np.delete(errors, number, axis=0).sum(axis=0).argmin()]
        form, steps = divmod(int(errors.sum(axis=0).argmin()), MOST_STEPS)
        return Validation(Setting(longest[form], steps + 1), held_scores * unit)

    def _folds(self, seed: int) -> list[np.ndarray]:
        """Equal texts are in one fold."""
        _, ranks = np.unique(random_keys(self.examples.owners, seed, b"fold"), return_inverse=True)
        wanted = np.clip(-(-ENOUGH_HELD * FOLDS // len(ranks)), 2, FOLDS)
        return list(filter(len, (np.flatnonzero(ranks % FOLDS == fold) for fold in range(wanted))))

    def _held_out(self, labels: np.ndarray, held: np.ndarray, longest: float) -> np.ndarray:
        """Return their scores after each of `MOST_STEPS` steps. Once they only get worse, the last are repeated."""
        scores, errors = [], []
        for step in itertools.islice(self._path(labels, np.delete(self.rows, held), longest), MOST_STEPS + 1):
            scores.append(step.scores[held].astype(np.float32))
            errors.append(_error(scores[-1], held, labels))
            if len(errors) > 1.3 * np.argmin(errors) + 6:
                break
        return np.array(scores)[np.minimum(np.arange(MOST_STEPS) + 1, len(scores) - 1)]

    def _path(self, labels: np.ndarray, rows: np.ndarray, longest: float) -> Iterator[Step]:
        """Yield the models that conjugate gradients pass through on these rows, from the constant one on."""
        factors = standardise(np.ones(len(labels)), self.examples.lengths[self.rows], 0.0, longest)
        own, bias = labels[rows], float(labels[rows].mean())
        is_highest, is_lowest = own == own.max(), own == own.min()
        variances = self._variances(own - bias, rows)
        weights, direction, last_gradient = np.zeros((3, len(variances)), np.float32)
        scores, last_slope, first_slope = np.full(len(labels), bias), np.inf, None
        while True:
            yield Step(weights, bias, scores)
            counts = _is_error(own - scores[rows], is_highest, is_lowest)
            shift = (own - scores[rows])[counts].mean() if counts.any() else 0.0
            residuals = (own - scores[rows] - shift) * counts
            gradient = self.examples.totals(rows, residuals * factors[rows])
            wanted = variances * gradient + self._through_vectors(gradient)
            slope = float(gradient.astype(float) @ wanted)
            first_slope = first_slope or slope
            if slope <= 1e-10 * first_slope:  # the fit is exact
                return
            kept = max(slope - last_gradient @ wanted, 0) / last_slope  # by Polak and Ribière's rule
            direction, last_gradient, last_slope = wanted + np.float32(kept) * direction, gradient, slope
            change = self.examples.sums(self.rows, direction) * factors
            centre = change[rows][counts].mean()
            size = _best_step(own - scores[rows] - shift, change[rows] - centre, is_highest, is_lowest)
            weights, bias = weights + np.float32(size) * direction, float(bias + shift - size * centre)
            scores = scores + shift + size * (change - centre)

    def _variances(self, residuals: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Guess how large each weight is: more for a rare feature, and for one whose records' labels stand out."""
        counts = self.examples.totals(rows, np.ones(len(rows)))
        rarity = np.log1p(len(rows) / (counts + 1)) / np.float32(np.log1p(len(rows)))
        leaning = np.abs(self.examples.totals(rows, residuals / (residuals.std() or 1))) / (counts + LEANING_RECORDS)
        variances = rarity**RARITY_POWER * (1 + LEANING_WEIGHT * leaning) ** 2
        variances[RARE] = 0
        return variances.astype(np.float32)

    def _through_vectors(self, gradient: np.ndarray) -> np.ndarray:
        """Pass each word's gradient on to the words that are like it."""
        parts, table = self.vectors.parts, self.vectors.table
        direction = (gradient[self.word_features] * self.word_shares) @ parts @ table
        by_word = parts @ (table @ direction) * self.word_shares / self._vector_variance
        return np.bincount(self.word_features, by_word, len(gradient)).astype(np.float32)

    @functools.cached_property
    def _vector_variance(self) -> float:
        some = self.vectors.table[::64]
        return float(np.einsum("ij,ij->", some, some)) / len(some) or 1.0


def _is_error(residuals: np.ndarray, is_highest: np.ndarray, is_lowest: np.ndarray) -> np.ndarray:
    """Grades end somewhere, and a record may well deserve more than the highest or less than the lowest."""
    return ~(is_highest & (residuals < 0) | is_lowest & (residuals > 0))


def _best_step(residuals: np.ndarray, change: np.ndarray, is_highest: np.ndarray, is_lowest: np.ndarray) -> float:
    """Return the multiple of the change that leaves the least error, by Newton's method."""
    size = 0.0
    for _ in range(NEWTON_STEPS):
        left = residuals - size * change
        counts = _is_error(left, is_highest, is_lowest)
        size += left[counts] @ change[counts] / max(change[counts] @ change[counts], 1e-300)
    return size


def _error(scores: np.ndarray, held: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of each row of scores for the held records."""
    return ((scores.clip(labels.min(), labels.max()) - labels[held]) ** 2).sum(axis=-1)


def rank_correlation(scores: np.ndarray, labels: np.ndarray) -> float | None:
    """Return Spearman's, over the scores that are not NaN, if it is defined."""
    from scipy.stats import spearmanr

    scores, labels = scores[np.isfinite(scores)], labels[np.isfinite(scores)]
    is_defined = len(scores) > 2 and np.ptp(scores) and np.ptp(labels)
    return float(spearmanr(scores, labels).statistic) if is_defined else None


@dataclass(frozen=True)
class Taught(Method):
    """A teacher that needs no target is simply imitated. One that does is mixed with the student's own judgement."""

    student: Method
    teacher: Method
    budget: int
    candidates: Text | None = field(default=None, repr=False)  # by default, the student's sample

    def __post_init__(self) -> None:
        """Its sample is the student's. Only with a target does the student learn anything of its own."""
        for trait in ("sample_size", "bytes_per_record", "most_bytes"):
            object.__setattr__(self, trait, getattr(self.student, trait))
        for trait in ("needs_target", "learns_pool", "guards_against_junk", "has_two_steps"):
            object.__setattr__(self, trait, self.teacher.needs_target)

    def dictionary(self) -> str:
        return self.student.dictionary()

    def prepare(self, target: Text, sample: Text) -> Method:
        candidates = self.candidates or sample
        student = self.student.prepare(target, sample) if self.needs_target else self.student
        return replace(self, student=student, candidates=candidates.each_once())

    def train_all(self, splits: list[Split], workers: int) -> list[Scorer]:
        own: list[Any] = self.student.train_all(splits, workers) if self.needs_target else []
        scored = _TeacherScores(self, splits[0], own[0] if own else None, workers)
        for number in range(ROUNDS):
            scored.add_round((self.budget - len(scored.rows)) // (ROUNDS - number))
        imitation, factor, agreement = scored.result()
        imitation = replace(imitation, agreement=agreement)
        return [Mix(each, imitation, factor) for each in own] or [imitation] * len(splits)


class _TeacherScores:
    """The candidates that the teacher has scored so far. Those that were drawn at random come first."""

    def __init__(self, method: Taught, split: Split, own: Scorer | None, workers: int) -> None:
        assert method.candidates
        self._candidates, self._own, self._seed, self._workers = method.candidates, own, split.seed, workers
        word_vectors = method.student.word_vectors if isinstance(method.student, Blend) else DEFAULT_VECTORS
        self._pretrained = load_static_model(word_vectors)
        self._more_words = _commonest_words(split.pool)
        self._own_scores = in_blocks(own.score, self._candidates) if own else np.zeros(len(self._candidates))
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
            scores = self._own_scores + self._factor() * in_blocks(imitation.score, self._candidates)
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


def _commonest_words(text: Text) -> str:
    words = distinct(text.words.hashes)
    return " ".join(text.spans.spell(words.firsts[highest_first(words.counts, MOST_WORDS)]))
