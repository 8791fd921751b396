"""The default method: learn the target's subjects, and its kind of text as far as the pool bears that out."""

import os
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from selector.encoders.static import DEFAULT_VECTORS, find_static_model, load_static_model
from selector.memory import release_freed
from selector.methods.base import MOST_BYTES, Method, Scorer, Split
from selector.methods.damped import DampedScorer, Subject
from selector.methods.examples import Examples, Part
from selector.methods.expert_mix import HeldOut, best_mix
from selector.methods.experts import Experts, School
from selector.methods.fair_shares import names_of, subjects_of
from selector.methods.linear import in_steps, placed
from selector.text.counting import spread
from selector.text.text import Text
from selector.threads import one_blas_thread, ordered_map

FOLD_POOL = 4000  # records, which are enough to scale a fold's experts


@dataclass(frozen=True)
class Blend(Method):
    word_vectors: str | os.PathLike[str] = DEFAULT_VECTORS
    _target: Any = field(default=None, repr=False)
    _sample: Any = field(default=None, repr=False)

    sample_size: ClassVar[int] = 80_000
    bytes_per_record: ClassVar[int] = 120
    has_two_steps: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.word_vectors != DEFAULT_VECTORS:
            find_static_model(self.word_vectors)  # to refuse it before the pool is read

    @property
    def guards_against_junk(self) -> bool:
        return True

    @property
    def most_bytes(self) -> int:
        return MOST_BYTES

    def dictionary(self) -> str:
        return load_static_model(self.word_vectors).spellings

    def prepare(self, target: Text, sample: Text) -> Method:
        return replace(self, _target=target, _sample=sample)

    def train(self, split: Split) -> Scorer:
        return self.train_all([split], 1)[0]

    @one_blas_thread
    def train_all(self, splits: list[Split], workers: int) -> list[Scorer]:
        seed, pretrained = splits[0].seed, load_static_model(self.word_vectors)
        school = School.of(self._target, self._sample, pretrained, seed, workers)
        examples, rarities, labels = school.examples, school.rarities, school.labels
        parts = list(ordered_map(examples.part, splits, workers))
        trained = _train(school, parts, seed, workers)
        del school
        release_freed()

        held = _held_out(labels, trained)
        shares = best_mix(held)
        subjects = subjects_of(names_of(self._target, labels, rarities), held, shares) if len(held) > 1 else []
        return list(ordered_map(lambda each: each.scorer(examples, shares, rarities, subjects), trained, workers))


@dataclass(frozen=True)
class _Trained:
    """One split's experts, scaled so that the pool's scores have a spread of 1."""

    part: Part
    experts: list[np.ndarray]
    held_target: np.ndarray  # standard scores, by part of the target, record and expert
    held_pool: np.ndarray

    @classmethod
    def of(cls, examples: Examples, part: Part, experts: Experts) -> "_Trained":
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
        weights, steps = map(np.array, zip(*map(in_steps, mixed)))
        scores = np.array([examples.scores(self.part.held_pool, row) for row in weights]) * steps[:, None]
        means = scores.mean(axis=1)
        subjects = [subject.for_scores(own - mean) for subject, own, mean in zip(subjects, scores, means)]
        return DampedScorer(placed(examples, weights.T), steps, -means, rarities, subjects)


def _train(school: School, parts: list[Part], seed: int, workers: int) -> list[_Trained]:
    """The parts with the whole target come first."""

    def train(part: Part, pool_style: np.ndarray | None = None) -> _Trained:
        return _Trained.of(school.examples, part, school.experts(part, seed, pool_style))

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
