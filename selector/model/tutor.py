"""Correct a fitted model by grades of pool records, and say which records to grade next.

A grade is from 0 for unwanted to 1 for wanted. It may come from a file, a person or a judge. Graded records were chosen
by their scores, so they show how a score relates to being wanted, but never how much of the pool is.
"""

import functools
from dataclasses import dataclass

import numpy as np

from selector.encoders.static import StaticModel
from selector.formats.strings import Strings
from selector.methods.base import Split
from selector.methods.blend import DampedScorer
from selector.methods.wanted import rising_logistic, separation
from selector.model.cross_fit import Fitted
from selector.model.labels import WANTED, Labelled
from selector.model.probe import Probe
from selector.native import random_keys
from selector.text.counting import highest_first, is_among, spread
from selector.text.text import Text, in_blocks

FAIR_RECORDS, FAIR_BYTES = 20_000, 4 << 20  # of the candidates that are taken at random
TARGET_RECORDS, TARGET_TRUST = 200, 5.0  # at most so many are learned from, and count as so many grades together
FOLDS = 5

# The weight of the model's own score, against 1 for the correction's.
OWN_WEIGHT, HALVED_AT = 2.2, 70  # without grades, and the number of them that halves it
FOR_EACH_WANTED = 10  # grades count toward that, since unwanted ones cannot say what is wanted
YIELDING, HALF_SURE = 9, 8  # it falls by the AUC that the correction gains, as far as the rarer grade's count shows it

# The cut-off.
LEAST_CHANCE = 0.35  # of being wanted; F1 peaks where that is half of it
EXPECTED = np.array([-1.0, 0.0, 1.0, 2.0])  # standard scores beyond the model's own cut-off, with made-up grades
EXPECTED_SLOPE, EXPECTED_TRUST = 1.3, 3.0

# The kinds of records to ask about, in turn: as a rule, and for as long as the model's best prove to be unwanted.
KINDS, KINDS_IF_LOST = ("likely", "doubtful") * 3 + ("from afield",), ("likely", "from afield")
DEPTHS = {"likely": (0.0, 1.0), "doubtful": (0.7, 1.7)}  # as multiples of the cut-off's; any beyond is from afield
FEWEST_WANTED = 3  # grades, for them to say anything of where wanted records are


@dataclass(frozen=True)
class Lesson:
    """What some grades teach. Its scores have the spread of the model's own."""

    grades: np.ndarray  # of the tutor's records; NaN for most
    scores: np.ndarray
    threshold: float
    held: np.ndarray  # the scores of the graded records, by corrections that had not seen them
    factors: tuple[float, float] = (1.0, 0.0)  # of the model's own score, and of the correction's
    correction: DampedScorer | None = None

    @property
    def graded(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.grades))


class Tutor:
    """Its `records` are a fair sample of the candidates, then their best, and then those that have labels already."""

    def __init__(
        self, fitted: Fitted, share: float, candidates: Text, best: int, known: Text, vectors: StaticModel, workers: int
    ) -> None:
        """The model takes a `share` of the pool to be wanted. `best` is how many of its first may be asked about."""
        self._share, self._vectors, self._seed, self._workers = share, vectors, fitted.split.seed, workers
        self._target = fitted.split.target.take(spread(len(fitted.split.target), TARGET_RECORDS))

        shuffled = np.argsort(random_keys(candidates.identities, self._seed, b"tutor"))[:FAIR_RECORDS]
        fair = shuffled[: np.searchsorted(np.cumsum(candidates.strings.sizes[shuffled]), FAIR_BYTES) + 1]
        first = highest_first(_unbiased_scores(fitted, candidates), best) if best else np.arange(0)
        rows = np.append(fair, np.setdiff1d(first, fair))
        new = known.take(np.flatnonzero(~is_among(known.identities, candidates.identities[rows]))).each_once()
        self.records = Text(Strings.concat([candidates.strings.take(rows), new.strings]))
        self._fair, self._own = len(fair), _unbiased_scores(fitted, self.records)

        # How much of the pool each record stands for.
        is_first = np.isin(rows, first)
        counts = np.where(is_first, 1, (len(candidates) - len(first)) / max(int(np.sum(~is_first)), 1))
        self._parts = np.pad(counts / len(candidates), (0, len(new)))

    @functools.cached_property
    def _probe(self) -> Probe:
        return Probe.of(self._target, self.records, self._fair, self._vectors, self._seed, self._workers)

    def prepare(self) -> None:
        """Do now the long work that the first lesson would."""
        self._probe.vectors(np.arange(1))

    def grades_in(self, *labelled: Labelled) -> np.ndarray:
        """Return each record's. Of several, the last counts."""
        grades = {key: grade for each in labelled for key, grade in zip(each.text.identities.tolist(), each.labels)}
        return np.array([grades.get(key, np.nan) for key in self.records.identities.tolist()])

    def untaught(self) -> Lesson:
        threshold = float(np.quantile(self._own[: self._fair], 1 - self._share))
        return Lesson(np.full(len(self.records), np.nan), self._own, threshold, np.empty(0))

    def lesson(self, grades: np.ndarray) -> Lesson:
        rows = np.flatnonzero(~np.isnan(grades))
        if not len(rows):
            return self.untaught()
        probe, first = self._probe, len(self._target)
        folds = np.argsort(np.argsort(random_keys(self.records.identities[rows], self._seed, b"fold"))) % FOLDS
        weights, *others = self._corrections(grades, [np.arange(0), *(rows[folds == each] for each in range(FOLDS))])
        corrected, held = probe.scores(first + np.arange(len(grades)), weights), np.empty(len(rows))
        for fold, own in enumerate(others):
            held[folds == fold] = probe.scores(first + rows[folds == fold], own)

        is_wanted, fair = grades[rows] >= WANTED, slice(self._fair)
        unit, spread_of_own = corrected[fair].std() or 1.0, self._own[fair].std() or 1.0
        factors = np.array([_own_weight(self._own[rows], held, is_wanted) / spread_of_own, 1 / unit])
        factors *= spread_of_own / ((factors @ [self._own[fair], corrected[fair]]).std() or 1)
        scores, held = factors @ [self._own, corrected], factors @ [self._own[rows], held]
        threshold = _threshold(scores[fair], self._share, held, is_wanted)
        return Lesson(grades, scores, threshold, held, tuple(factors.tolist()), probe.scorer(weights))

    def correction_for(self, lesson: Lesson, split: Split) -> DampedScorer:
        """Return the lesson's, or one that has not seen the split's held-out target records."""
        assert lesson.correction
        if not len(split.held_target):
            return lesson.correction
        return self._probe.scorer(self._corrections(lesson.grades, [np.arange(0)], split.held_target)[0])

    def _corrections(
        self, grades: np.ndarray, each_without: list[np.ndarray], held: Text | None = None
    ) -> list[np.ndarray]:
        """Fit the target and the grades, but for some records of each."""
        graded, first = np.flatnonzero(~np.isnan(grades)), len(self._target)
        left_out = np.append(self.records.identities[graded], held.identities if held else np.empty(0, np.uint64))
        target = np.flatnonzero(~is_among(self._target.identities, left_out))
        rows, wanted = np.append(target, first + graded), np.append(np.ones(len(target)), grades[graded])
        trusts = np.where(rows < first, min(TARGET_TRUST / max(len(target), 1), 1), 1.0)
        vectors = self._probe.vectors(rows)
        kept = (~np.isin(rows, first + without) for without in each_without)
        return [self._probe.fitted(rows[own], vectors[own], wanted[own], trusts[own]) for own in kept]

    def agreement(self, lesson: Lesson) -> dict[str, float | None]:
        """Return how often a wanted record with a grade outscores an unwanted one, before and after the lesson."""
        is_wanted = lesson.grades[lesson.graded] >= WANTED
        both = {"auc_before": self._own[lesson.graded], "auc": lesson.held}
        has_both = is_wanted.any() and not is_wanted.all()
        return {name: separation(own[is_wanted], own[~is_wanted]) if has_both else None for name, own in both.items()}

    def top(self, lesson: Lesson) -> np.ndarray:
        """Return how much of the pool each record stands for, if it reaches the cut-off."""
        return self._parts * (lesson.scores >= lesson.threshold)

    def questions(self, lesson: Lesson, is_asked: np.ndarray, count: int) -> list[tuple[int, str]]:
        """Return so many other records, as far as there are any, each with its kind. They are drawn by their depth."""
        order = np.argsort(-lesson.scores, kind="stable")
        depths, is_left = np.cumsum(self._parts[order]), ~is_asked[order] & (self._parts[order] > 0)
        cut, done = max(self.top(lesson).sum(), self._share / 4), int(is_asked.sum())
        chance, questions = np.random.default_rng([self._seed, done]), []
        is_lost = len(lesson.graded) >= len(KINDS) and np.sum(lesson.grades >= WANTED) < FEWEST_WANTED
        kinds = KINDS_IF_LOST if is_lost else KINDS
        for number in range(done, done + min(count, int(is_left.sum()))):
            kind, left = kinds[number % len(kinds)], np.flatnonzero(is_left)
            if kind in DEPTHS:
                depth = cut * chance.uniform(*DEPTHS[kind])
            else:  # the nearer the likelier, unless the ranking has shown nothing
                depth = chance.uniform() if is_lost else (2 * cut) ** chance.uniform()
            place = left[min(np.searchsorted(depths[left], depth), len(left) - 1)]
            is_left[place] = False
            is_spent = kind == "likely" and lesson.scores[order[place]] < lesson.threshold
            questions.append((int(order[place]), "doubtful" if is_spent else kind))
        return questions


def _unbiased_scores(fitted: Fitted, text: Text) -> np.ndarray:
    """A record that the target has too gets the score that it had when it was held out."""
    scores = in_blocks(fitted.scorer.score, text).astype(float)
    _, own, rows = np.intersect1d(fitted.split.target.identities, text.identities, return_indices=True)
    scores[rows] = np.where(np.isnan(fitted.target_scores[own]), scores[rows], fitted.target_scores[own])
    return scores


def _own_weight(own: np.ndarray, corrected: np.ndarray, is_wanted: np.ndarray) -> float:
    telling = min(len(own), FOR_EACH_WANTED * (is_wanted.sum() + 1))
    weight, rarer = OWN_WEIGHT / (1 + telling / HALVED_AT), min(is_wanted.sum(), (~is_wanted).sum())
    if not rarer:
        return weight
    before, after = (separation(scores[is_wanted], scores[~is_wanted]) for scores in (own, corrected))
    return weight * float(np.exp(-YIELDING * (after - before) * rarer / (rarer + HALF_SURE)))


def _threshold(pool: np.ndarray, share: float, held: np.ndarray, is_wanted: np.ndarray) -> float:
    """Return the score at which records stop being likely enough. Few grades leave it near that `share` of the pool."""
    start, unit, least = np.quantile(pool, 1 - share), pool.std() or 1, np.log(LEAST_CHANCE / (1 - LEAST_CHANCE))
    expected = 1 / (1 + np.exp(-least - EXPECTED_SLOPE * EXPECTED))
    hits, misses = (
        np.append(is_wanted, EXPECTED_TRUST * expected),
        np.append(~is_wanted, EXPECTED_TRUST * (1 - expected)),
    )
    level, slope = rising_logistic(np.append((held - start) / unit, EXPECTED)[:, None], hits, misses, 0.01)
    return float(np.clip(start + unit * (least - level) / max(slope, 1e-6), pool.min(), max(pool.max(), held.max())))
