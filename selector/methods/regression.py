"""Fit a linear scorer to scores that are given, by least squares.

A feature's weight is its own part, plus for a word what its pretrained vector suggests. Conjugate gradients learn the
strong regularities first and the accidents last, so stopping early takes the place of a penalty.
"""

import collections
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from selector.encoders.static import StaticModel
from selector.encoders.word_space import Half, pretrained_half
from selector.formats.strings import Strings
from selector.methods.examples import RARE, Examples, Layout
from selector.methods.linear import LinearScorer, linear_scorer, standardise
from selector.native import random_keys
from selector.text.counting import distinct
from selector.text.text import Text
from selector.threads import one_blas_thread, ordered_map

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
    """Records with tokens, ready to be fitted to any scores."""

    examples: Examples
    vectors: Half  # of each distinct word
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
        return cls(examples, pretrained_half(pretrained, whole, words), own, shares.astype(np.float32))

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
