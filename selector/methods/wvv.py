"""Word vector variance (Dai et al. 2019), turned round to rank records."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from selector.methods.base import Method, Scorer, Split
from selector.methods.tvo import SHRINK, TypeMean
from selector.text.table import Table
from selector.text.word2vec import vector_shifts


@dataclass(frozen=True)
class VectorVariance(Method):
    """Vectors trained on the target go on training on the pool. Words that the pool moves least are the target's."""

    sample_size: ClassVar[int] = 60_000
    folds: ClassVar[int] = 2

    def train(self, split: Split) -> Scorer:
        words, shifts = vector_shifts(split.target.words, split.pool.words, split.seed)
        outside = np.quantile(shifts, 0.99) + 1e-12
        scorer = TypeMean(Table.of_weights(words, -np.minimum(shifts / outside, 1)), -1.0, 0.0, SHRINK)
        sums, types = scorer.sums(split.held_pool)
        return replace(scorer, prior=float(sums.sum() / max(types.sum(), 1)))
