"""The control: a seeded hash of the text."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from selector.methods.base import Method, Scorer, Split
from selector.native import random_uniform
from selector.storage import storable
from selector.text.text import Text


@storable
@dataclass(frozen=True)
class RandomScorer:
    seed: int

    def score(self, text: Text) -> np.ndarray:
        return random_uniform(text.words.fingerprints(), self.seed, b"score")


@dataclass(frozen=True)
class Chance(Method):
    learns_pool: ClassVar[bool] = False
    needs_target: ClassVar[bool] = False

    def train(self, split: Split) -> Scorer:
        return RandomScorer(split.seed)
