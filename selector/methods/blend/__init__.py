"""The default method: learn the target's subjects, and its kind of text as far as the pool bears that out."""

import os
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from selector.encoders.static import DEFAULT_VECTORS, find_static_model, load_static_model
from selector.methods.base import MOST_BYTES, Method, Scorer, Split
from selector.methods.blend.expert_mix import HeldOut, best_mix
from selector.methods.blend.experts import Experts, ExpertTrainer
from selector.methods.blend.subjects import names_of
from selector.methods.classifier import in_steps, placed
from selector.methods.examples import Examples, SplitRows
from selector.methods.wanted import HALF_SURE, Wanted, estimate_wanted, rescaled
from selector.native import release_freed
from selector.storage import require, require_array, storable
from selector.text.counting import spread
from selector.text.features import AMOUNTS, SIZE, WORD_SLOTS, damped_sums, norms_of, repeats_of, token_steps
from selector.text.text import Text
from selector.threads import one_blas_thread, ordered_map

DEPTHS = np.geomspace(1e-4, 1, 200)  # the shares of the pool that reach each point of a curve

FOLD_POOL = 4000  # records, which are enough to scale a fold's experts


@storable
@dataclass(frozen=True)
class Subject:
    """A part of a target that has several."""

    words: list[str]
    share: float  # of the target's records
    wanted: Wanted  # by its own scores
    own_scores: np.ndarray  # points of the rising curve that puts its scores on the scale of all parts
    common_scores: np.ndarray

    @property
    def least_wanted(self) -> float:
        """The common score at which its wanted records end."""
        return float(np.interp(self.wanted.share, DEPTHS, self.common_scores[::-1]))

    def check_stored(self) -> None:
        require(all(isinstance(word, str) for word in self.words), "a word of the target's parts")
        require_array(self.own_scores, "a part's scores", np.float64, None)
        require_array(self.common_scores, "a part's common scores", np.float64, len(self.own_scores))

    def for_scores(self, pool: np.ndarray) -> "Subject":
        """Return it for a scorer that gives the pool these scores."""
        return replace(self, own_scores=np.quantile(pool, 1 - DEPTHS[::-1]))


@storable
@dataclass(frozen=True)
class DampedScorer:
    """The full model: a weight for each feature and each part of the target. A record gets its best part's score.

    A record is a tf-idf vector of length 1, so neither its size nor a word that it repeats can lift it far.
    """

    weights: np.ndarray  # in steps, a byte each; a column for each part, or each query
    steps: np.ndarray
    biases: np.ndarray
    rarities: np.ndarray  # of the words, by their slots
    subjects: list[Subject]  # none, if the target is all of a piece

    @classmethod
    def of(
        cls, examples: Examples, weights: np.ndarray, rarities: np.ndarray, rows: np.ndarray, subjects: list[Subject]
    ) -> "DampedScorer":
        """`weights` has a row for each column. In each, these `rows` of the examples get a mean score of 0."""
        in_bytes, steps = map(np.array, zip(*map(in_steps, weights)))
        scores = np.array([examples.scores(rows, own) for own in in_bytes]) * steps[:, None]
        means = scores.mean(axis=1)
        subjects = [subject.for_scores(own - mean) for subject, own, mean in zip(subjects, scores, means)]
        return cls(placed(examples, in_bytes.T), steps, -means, rarities, subjects)

    def check_stored(self) -> None:
        columns = len(self.subjects) or max(len(self.steps), 1)
        require_array(self.weights, "the features' weights", np.int8, SIZE, columns)
        require_array(self.steps, "the weights' steps", np.float64, columns)
        require_array(self.biases, "the parts' biases", np.float64, columns)
        require_array(self.rarities, "the words' rarities", np.uint8, WORD_SLOTS)

    def score(self, text: Text) -> np.ndarray:
        return self.by_subject(text).max(axis=1)

    def by_subject(self, text: Text) -> np.ndarray:
        repeats = repeats_of(text.words)
        sums = damped_sums(text, repeats, self.weights)
        scores = sums * self.steps / norms_of(text.words, repeats, self.rarities)[:, None] + self.biases
        for column, subject in enumerate(self.subjects):
            scores[:, column] = rescaled(scores[:, column], subject.own_scores, subject.common_scores)
        return scores

    def token_weights(self, text: Text) -> np.ndarray:
        """What each token adds to its record's score."""
        repeats, lengths = repeats_of(text.words), text.counts + 1
        best = self.by_subject(text).argmax(axis=1) if len(self.steps) > 1 else np.zeros(len(text), np.intp)
        steps = token_steps(text.spans, text.words.hashes, self.weights, np.repeat(best.astype(np.uint8), lengths))
        factors = np.repeat(self.steps[best] / norms_of(text.words, repeats, self.rarities), lengths)
        return steps * AMOUNTS[repeats] * factors


@dataclass(frozen=True)
class Blend(Method):
    word_vectors: str | os.PathLike[str] = DEFAULT_VECTORS
    _target: Any = field(default=None, repr=False)
    _sample: Any = field(default=None, repr=False)
    _parts: Any = field(default=None, repr=False)  # each target record's, if they are known

    sample_size: ClassVar[int] = 80_000
    bytes_per_record: ClassVar[int] = 120
    guards_against_junk: ClassVar[bool] = True
    most_bytes: ClassVar[int | None] = MOST_BYTES
    has_two_steps: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.word_vectors != DEFAULT_VECTORS:
            find_static_model(self.word_vectors)  # to refuse it before the pool is read

    def dictionary(self) -> str:
        return load_static_model(self.word_vectors).spellings

    def prepare(self, target: Text, sample: Text) -> Method:
        return replace(self, _target=target, _sample=sample)

    @one_blas_thread
    def train_all(self, splits: list[Split], workers: int) -> list[Scorer]:
        seed, pretrained = splits[0].seed, load_static_model(self.word_vectors)
        trainer = ExpertTrainer.of(self._target, self._sample, self._parts, pretrained, seed, workers)
        release_freed()
        examples, rarities, labels = trainer.spaces.examples, trainer.spaces.features.rarities, trainer.labels
        parts = list(ordered_map(examples.part, splits, workers))
        trained = _train(trainer, parts, seed, workers)
        del trainer
        release_freed()

        held = _held_out(labels, trained)
        shares = best_mix(held)
        subjects = _subjects_of(names_of(self._target, labels, rarities), held, shares) if len(held) > 1 else []
        return list(ordered_map(lambda each: each.scorer(examples, shares, rarities, subjects), trained, workers))


def _subjects_of(names: list[list[str]], parts: list[HeldOut], mix: np.ndarray) -> list[Subject]:
    """Put the scores of a target's parts on one scale, whose top serves each part in its share.

    A part's records come at its share's pace while it has wanted ones left. All parts run out at the same score, so
    that a budget takes no unwanted record for one part while another still has wanted ones.
    """
    held, pools = ([each @ mix for each in side] for side in zip(*((part.target, part.pool) for part in parts)))
    shares = np.array(list(map(len, held))) / sum(map(len, held))
    steadied = (own if len(own) >= HALF_SURE else np.concatenate(held) for own in held)  # few say too little alone
    estimates = list(map(estimate_wanted, steadied, pools))

    curves = [np.quantile(pool, 1 - DEPTHS) for pool in pools]
    wanted = np.array([each.share for each in estimates]) + DEPTHS[0]
    used, haste = DEPTHS / wanted[:, None], np.log(shares / wanted) - np.log(shares / wanted).min()
    turns = np.log(used) - haste[:, None] * (used < 1)
    common = np.average([np.interp(turns, own, curve) for own, curve in zip(turns, curves)], 0, shares)
    each = zip(names, shares.tolist(), estimates, curves, common)
    return [Subject(name, share, estimate, own[::-1], to[::-1]) for name, share, estimate, own, to in each]


@dataclass(frozen=True)
class _Trained:
    """One split's experts, scaled so that the pool's scores have a spread of 1."""

    part: SplitRows
    experts: list[np.ndarray]
    held_target: np.ndarray  # standard scores, by part of the target, record and expert
    held_pool: np.ndarray

    @classmethod
    def of(cls, examples: Examples, part: SplitRows, experts: Experts) -> "_Trained":
        def scores(rows: np.ndarray) -> np.ndarray:
            return np.array([np.column_stack([examples.scores(rows, each) for each in own]) for own in zip(*experts)])

        target, pool = scores(part.held_target), scores(part.held_pool)
        means, spreads = pool.mean(axis=1, keepdims=True), pool.std(axis=1, keepdims=True)
        spreads[spreads < 1e-9] = np.inf
        scaled = [(own / spread.T.astype(np.float32)).astype(np.float16) for own, spread in zip(experts, spreads.T)]
        return cls(part, scaled, (target - means) / spreads, (pool - means) / spreads)

    def scorer(self, examples: Examples, shares: np.ndarray, rarities: np.ndarray, subjects: list[Subject]) -> Scorer:
        used = (share * own.astype(np.float32) for share, own in zip(shares.tolist(), self.experts) if share)
        mixed = sum(used, np.zeros(self.experts[0].shape, np.float32))
        return DampedScorer.of(examples, mixed, rarities, self.part.held_pool, subjects)


def _train(trainer: ExpertTrainer, parts: list[SplitRows], seed: int, workers: int) -> list[_Trained]:
    """The parts with the whole target come first."""

    def train(part: SplitRows, pool_style: np.ndarray | None = None) -> _Trained:
        trained = _Trained.of(trainer.spaces.examples, part, trainer.experts(part, seed, pool_style))
        release_freed()
        return trained

    whole = list(ordered_map(train, [part for part in parts if not len(part.held_target)], workers))
    style = Experts(*whole[0].experts).pool_style.astype(np.float32)
    folds = [
        replace(each, held_pool=each.held_pool[spread(len(each.held_pool), FOLD_POOL)]) for each in parts[len(whole) :]
    ]
    return whole + list(ordered_map(lambda part: train(part, style), folds, workers))


def _held_out(labels: np.ndarray, trained: list[_Trained]) -> list[HeldOut]:
    """Return the scores for each part of the target: of its own records, and of the pool's."""
    rows = np.concatenate([each.part.held_target for each in trained])
    scores = np.concatenate([each.held_target for each in trained], axis=1)
    return [
        HeldOut(own[labels[rows] == part], pool) for part, (own, pool) in enumerate(zip(scores, trained[0].held_pool))
    ]
