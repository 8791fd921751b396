"""Jensen-Shannon divergence between a record's words and the target's (Plank & van Noord 2011)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from selector.methods.base import Method, Scorer, Split
from selector.native import kernel
from selector.storage import storable
from selector.text.counting import frequencies, word_counts
from selector.text.table import Table
from selector.text.text import Text


@storable
@dataclass(frozen=True)
class JsSimilarity:
    """1 - JS in bits: 0 with no word in common, 1 for the target's own distribution."""

    shares: Table

    def score(self, text: Text) -> np.ndarray:
        return _similarity(self.shares.weights(text.words.hashes), word_counts(text.words), text.words.offsets)


@dataclass(frozen=True)
class JensenShannon(Method):
    learns_pool: ClassVar[bool] = False

    def train(self, split: Split) -> Scorer:
        return JsSimilarity(Table.of_weights(*frequencies(split.target.words)))


@kernel
def _similarity(shares: np.ndarray, counts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Only shared words contribute, so the target's other words need no visit."""
    out = np.zeros(len(offsets) - 1)
    for row in range(len(out)):
        for i in range(offsets[row], offsets[row + 1]):
            if counts[i] * shares[i] > 0:
                p, q = counts[i] / (offsets[row + 1] - offsets[row] - 1), shares[i]
                out[row] += (p * np.log2(1 + q / p) + q * np.log2(1 + p / q)) / 2
    return out
