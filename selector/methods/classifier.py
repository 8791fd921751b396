"""A linear classifier of target against pool (the idea of Chen & Huang 2016)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from selector.methods.base import Method, Scorer, Split
from selector.methods.linear import Examples, training_texts


@dataclass(frozen=True)
class Classifier(Method):
    sample_size: ClassVar[int] = 80_000

    def train(self, split: Split) -> Scorer:
        examples = Examples.of(*training_texts(split))
        rows = np.arange(len(examples.features))
        weights, _ = examples.learn(rows, examples.is_target.astype(float), split.seed)
        return examples.scorer(weights)
