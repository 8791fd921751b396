"""Term vocabulary overlap (Dai et al. 2019), turned round to rank records."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from selector.errors import check_range
from selector.methods.base import Method, Scorer, Split, shrunk_mean
from selector.storage import storable
from selector.text.counting import frequencies, sum_distinct, word_counts
from selector.text.table import Table
from selector.text.text import Text

SHRINK = 2


@storable
@dataclass(frozen=True)
class TypeMean:
    """The mean of the table's weights over a record's distinct words."""

    table: Table
    absent: float
    prior: float
    shrink: float

    def token_weights(self, text: Text) -> np.ndarray:
        return self.table.weights(text.words.hashes, self.absent)

    def sums(self, text: Text) -> tuple[np.ndarray, np.ndarray]:
        return sum_distinct(self.token_weights(text), word_counts(text.words), text.words.offsets)

    def score(self, text: Text) -> np.ndarray:
        return shrunk_mean(*self.sums(text), self.prior, self.shrink)


@dataclass(frozen=True)
class VocabularyOverlap(Method):
    """The share of a record's words that are at least `min_ratio` times as frequent in the target as in the pool."""

    min_ratio: float = 2.0

    sample_size: ClassVar[int] = 100_000

    def __post_init__(self) -> None:
        check_range("min_ratio", self.min_ratio, 0, 1e6)

    def train(self, split: Split) -> Scorer:
        words, in_target = frequencies(split.target.words)
        in_pool = Table.of_weights(*frequencies(split.pool.words)).weights(words)
        words = words[in_target >= self.min_ratio * in_pool]
        return TypeMean(Table.of_weights(words, np.ones(len(words))), 0.0, 0.0, SHRINK)
