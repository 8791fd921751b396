"""Train a method so that no record is ever scored by a model that has seen it.

The pool sample is cut in two by a hash of the text. One half trains the main scorer; the other trains a spare, which
scores the first half's texts wherever they turn up. The target is scored out of fold, which shows how target-like
pool records will score.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from selector.formats.strings import Strings
from selector.methods.base import Method, Scorer, Split, folds_of
from selector.methods.blend import Subject
from selector.methods.blend.junk import Detector, Guard, PoolWords
from selector.methods.wanted import rescaled, wanted_by_parts
from selector.native import random_keys, release_freed
from selector.storage import require, require_array, storable, within
from selector.text.counting import distinct, highest_first, is_among, spread
from selector.text.sweeping import WORD_CELLS, Sweeper, sum_cells
from selector.text.table import Table
from selector.text.text import Text
from selector.threads import Threads, started

HELD_POOL_RECORDS = 15_000
SHARED_WITH_GENERAL = 0.001  # a smaller share of the pool is stock phrases that any two corpora have in common

# The first of two steps.
LEAST_SHARE, FEWEST = 0.03, 60  # of the sample count as its best, however few are wanted
KEPT = 0.99  # of the best pass the threshold,
PASSED = (1.7, 4)  # but all that pass are at least and at most so many times the best


class Explainable(Scorer, Protocol):
    def token_weights(self, text: Text) -> np.ndarray:
        """What each token adds to its record's score."""


@storable
@dataclass(frozen=True)
class Mix:
    """A method's own score and another: of a teacher's imitation, a description or a correction."""

    own: Explainable
    other: Explainable
    factor: float  # of the other
    own_factor: float = 1.0

    def score(self, text: Text) -> np.ndarray:
        return self.own_factor * self.own.score(text) + self.factor * self.other.score(text)

    def token_weights(self, text: Text) -> np.ndarray:
        return self.own_factor * self.own.token_weights(text) + self.factor * self.other.token_weights(text)


@storable
@dataclass(frozen=True)
class Verdicts:
    """A record that was graded needs no guess: it scores at least `lifted`, or at most `sunk`."""

    wanted: Table  # of identities
    unwanted: Table
    lifted: float
    sunk: float
    agreement: dict[str, Any]  # of the model with the grades

    def check_stored(self) -> None:
        self.wanted.check_rows()
        self.unwanted.check_rows()

    def applied(self, text: Text, scores: np.ndarray) -> np.ndarray:
        scores = np.where(self.wanted.contains(text.identities), np.maximum(scores, self.lifted), scores)
        return np.where(self.unwanted.contains(text.identities), np.minimum(scores, self.sunk), scores)


@storable
@dataclass(frozen=True)
class TwoStep:
    """Scores every record from a small table of words, and only those that pass a threshold with the full model.

    Below the threshold, the table's score is the record's, put on the full model's scale by a straight line.
    """

    full: Explainable
    table: np.ndarray  # of weights, by the low bits of words' hashes
    threshold: float
    slope: float
    intercept: float

    @classmethod
    def of(cls, full: Explainable, words: Text, held: Text, scores: np.ndarray, wanted: float) -> "TwoStep":
        """The table has the words of one text. `scores` are the full model's of another, of which `wanted` matter."""
        table = _mean_weights(full, words)
        rough = _rough_scores(table, held)
        best = highest_first(scores, max(int(max(wanted, LEAST_SHARE) * len(held)), FEWEST))
        most, least = np.quantile(rough, np.maximum(1 - np.multiply(PASSED, len(best) / len(held)), 0))
        threshold = float(np.clip(np.quantile(rough[best], 1 - KEPT), least, most))
        below, own = np.sort(rough[rough < threshold]), np.sort(scores)
        if len(below) < FEWEST or below[len(below) // 4] == below[-1]:
            return cls(full, table, -np.inf, 1.0, 0.0)
        low, high = len(below) // 4, len(below) - 1
        slope = float((own[high] - own[low]) / (below[high] - below[low]))
        return cls(full, table, threshold, slope, float(own[high] - slope * below[high]))

    def check_stored(self) -> None:
        require_array(self.table, "the first step's table", np.int16, WORD_CELLS)

    @property
    def sweeper(self) -> Sweeper:
        return Sweeper.of_cells(self.table)

    def token_weights(self, text: Text) -> np.ndarray:
        return self.full.token_weights(text)

    def score(self, text: Text) -> np.ndarray:
        rough = _rough_scores(self.table, text)
        scores = self.intercept + self.slope * rough
        if len(rows := np.flatnonzero(rough >= self.threshold)):
            scores[rows] = self.full.score(text.take(rows))
        return scores


def _rough_scores(table: np.ndarray, text: Text) -> np.ndarray:
    if (sums := text.swept_sums(table)) is None:
        sums = sum_cells(text.words.hashes, text.words.offsets, table)
    return sums / np.sqrt(text.counts + 1)


def _mean_weights(full: Explainable, text: Text) -> np.ndarray:
    """Each cell gets what its tokens add on average, with their pairs and shapes. Empty ones get the rarest words'."""
    cells, lengths = (text.words.hashes % np.uint64(WORD_CELLS)).view(np.int64), text.counts + 1
    counts = np.bincount(cells, minlength=WORD_CELLS)
    sums = np.bincount(cells, full.token_weights(text) * np.repeat(np.sqrt(lengths), lengths), WORD_CELLS)
    means = sums / np.maximum(counts, 1)
    means[counts == 0] = np.median(means[counts == counts[counts > 0].min()])
    return np.round(means * np.iinfo(np.int16).max / (np.abs(means).max() or 1)).astype(np.int16)


@storable
@dataclass(frozen=True)
class CrossFitted:
    """The texts that `main` was trained on go to `spare`."""

    main: Scorer
    seen: Table | None = None
    spare: Scorer | None = None
    guard: Guard | None = None
    verdicts: Verdicts | None = None

    def check_stored(self) -> None:
        require((self.seen is None) == (self.spare is None), "the spare scorer")
        if self.seen:
            self.seen.check_rows()

    @property
    def sweeper(self) -> Sweeper | None:
        sweeper = getattr(self.main, "sweeper", None)
        return sweeper._replace(screen=self.guard.screen) if sweeper and self.guard else sweeper

    def score(self, text: Text) -> np.ndarray:
        scores = self.main.score(text)
        if self.seen and self.spare and len(rows := np.flatnonzero(self.seen.contains(text.identities))):
            scores[rows] = self.spare.score(text.take(rows))
        scores = self.guard.lowered(text, scores) if self.guard else scores
        return self.verdicts.applied(text, scores) if self.verdicts else scores


@dataclass(frozen=True)
class Fitted:
    scorer: CrossFitted
    target_scores: np.ndarray  # NaN where a record could not be held out
    sample_scores: np.ndarray
    method: Method
    split: Split
    folds: list[Split]
    fold_scores: list[np.ndarray]  # of their held-out pool, on the scorer's scale
    assembly: "_Assembly | None" = None

    def mixed(self, other_for: Callable[[Split], Explainable], factors: tuple[float, float]) -> "Fitted":
        """Return it with another scorer mixed into each split's. The `factors` are of its own score and that one's."""
        assert self.assembly
        own_factor, factor = factors
        each = zip(self.assembly.scorers, self.assembly.splits)
        mixes = [Mix(own, other_for(split), factor, own_factor) for own, split in each]
        return replace(self.assembly, scorers=mixes).run()

    def with_verdicts(self, verdicts: Verdicts, sample: Text) -> "Fitted":
        """Target records that were graded are no longer taken on trust."""
        target = self.split.target.identities
        is_graded = verdicts.wanted.contains(target) | verdicts.unwanted.contains(target)
        held = np.where(is_graded, np.nan, self.target_scores)
        scorer, sample_scores = replace(self.scorer, verdicts=verdicts), verdicts.applied(sample, self.sample_scores)
        return replace(self, scorer=scorer, target_scores=held, sample_scores=sample_scores)


def fit(method: Method, target: Text, sample: Text, general: Text | None, seed: int, workers: int) -> Fitted:
    """`general`, if given, is trained on in place of the sample: whole, unless it was drawn from the pool."""
    for text in filter(None, (target, sample, general)):
        text.identities  # noqa: B018 - tokenised once here, and inherited by every split
    release_freed()
    detector = _detector(method, target, general or sample, workers) if method.guards_against_junk else None
    background = detector.without_junk(sample) if detector and not general else general or sample
    for text in (target, sample):
        text.forget_spans()
    method = method.prepare(target, background)
    apart = general and is_among(sample.identities, general.identities).mean() < SHARED_WITH_GENERAL
    pool, other = (general, sample) if general and apart else _halves(background, seed)
    nothing, held_pool = target.take(np.arange(0)), other.take(spread(len(other), HELD_POOL_RECORDS))

    needs_spare = method.learns_pool and not apart and len(pool) > 0
    splits = [Split(target, pool, nothing, held_pool, seed)]
    if needs_spare:
        splits.append(Split(target, other, nothing, pool.take(spread(len(pool), HELD_POOL_RECORDS)), seed))
    folds = folds_of(target, method.folds, seed)
    for held in folds:
        held_target = target.take(np.flatnonzero(held))
        # A pool that contains the target must not give the held-out records away.
        copies = is_among(pool.identities, held_target.identities)
        rest = pool.take(np.flatnonzero(~copies)) if copies.any() else pool
        splits.append(Split(target.take(np.flatnonzero(~held)), rest, held_target, held_pool, seed))

    release_freed()
    scorers = method.train_all(splits, workers)
    release_freed()
    return _Assembly(method, splits, scorers, folds, sample, detector, workers).run()


@dataclass(frozen=True)
class _Assembly:
    """Makes one scorer of those of the splits, and scores what each has not seen."""

    method: Method
    splits: list[Split]  # the main scorer's, the spare's if there is one, and then those of the `folds`
    scorers: list[Any]
    folds: list[np.ndarray]
    sample: Text
    detector: Detector | None
    workers: int

    def run(self) -> Fitted:
        splits, scorers, whole = self.splits, self.scorers, len(self.splits) - len(self.folds)
        scored = list(Threads(self.workers).map(_score_held, zip(scorers, splits)))
        target_scores, reference = np.full(len(splits[0].target), np.nan), np.sort(scored[0][1])
        fold_scores = [reference[np.searchsorted(np.sort(own), own)] for _, own in scored[whole:]]
        for held, (scores, own) in zip(self.folds, scored[whole:]):
            target_scores[held] = rescaled(scores, np.sort(own), reference) if len(own) else scores
        held_scores = target_scores[np.isfinite(target_scores)]

        main, *spare = scorers[:whole]
        if self.method.has_two_steps:
            parts = [each.wanted for each in within(main) if isinstance(each, Subject)]
            wanted = wanted_by_parts(parts, held_scores, reference).share
            each = zip(scorers[:whole], splits, scored)
            jobs = [(self.method, scorer, split, own, wanted) for scorer, split, (_, own) in each]
            main, *spare = Threads(self.workers).map(_in_two_steps, jobs)
        scorer = CrossFitted(main)
        if spare:
            scorer = CrossFitted(main, Table.of_rows(distinct(splits[0].pool.identities).keys), spare[0])
        sample_scores = scorer.score(self.sample)
        if self.detector:
            guard = Guard.of(self.detector, held_scores, sample_scores)
            scorer, sample_scores = replace(scorer, guard=guard), guard.lowered(self.sample, sample_scores)
        return Fitted(scorer, target_scores, sample_scores, self.method, splits[0], splits[whole:], fold_scores, self)


def _score_held(scorer: Scorer, split: Split) -> tuple[np.ndarray, np.ndarray]:
    return scorer.score(split.held_target) if len(split.held_target) else np.empty(0), scorer.score(split.held_pool)


def _in_two_steps(method: Method, full: Any, split: Split, held_scores: np.ndarray, wanted: float) -> TwoStep:
    words = Text(Strings.concat([split.target.strings, split.pool.strings, Text.of([method.dictionary()]).strings]))
    return TwoStep.of(full, words, split.held_pool, held_scores, wanted)


def _detector(method: Method, target: Text, pool: Text, workers: int) -> Detector:
    dictionary = started(method.dictionary, workers)
    PoolWords.of(pool)
    return Detector.of(target, pool, dictionary())


def _halves(text: Text, seed: int) -> tuple[Text, Text]:
    """Equally many distinct texts each, in an order that is random but does not depend on the corpus's."""
    keys = random_keys(text.identities, seed, b"half")
    order = np.argsort(keys, kind="stable")
    unique = distinct(keys[order]).keys
    middle = np.searchsorted(keys[order], unique[len(unique) // 2]) if len(unique) else 0
    return text.take(order[:middle]), text.take(order[middle:])
