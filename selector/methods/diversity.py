"""How varied a record is, whatever the target (Ruder & Plank 2017). p is a word's share of the pool's tokens."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from selector.storage import require, storable
from selector.text.bags import frequencies, sum_distinct, word_counts
from selector.text.table import Table
from selector.text.text import Text

ALPHA = 0.99


@dataclass(frozen=True)
class _Words:
    tokens: np.ndarray  # of each record
    types: np.ndarray
    p: np.ndarray  # for each token
    sum: Callable[[np.ndarray], np.ndarray]  # of a value for each token, over each record's distinct words


# Counts are taken as logs, or a few long documents would set the scale.
MEASURES: dict[str, Callable[[_Words], np.ndarray]] = {
    "length": lambda words: np.log(words.tokens),
    "types": lambda words: np.log(words.types),
    "type-token-ratio": lambda words: words.types / words.tokens,
    "entropy": lambda words: words.sum(-words.p * np.log(words.p)),
    "simpson": lambda words: words.sum(words.p**2),
    "renyi-entropy": lambda words: np.log(np.maximum(words.sum(words.p**ALPHA), 1e-30)) / (1 - ALPHA),
    "rarity": lambda words: words.sum(-np.log(words.p)) / words.types,
}


@storable
@dataclass(frozen=True)
class Diversity:
    measure: str
    shares: Table
    unseen: float  # the share of a word that the pool's sample lacks

    @classmethod
    def of(cls, measures: list[str], pool: Text) -> list["Diversity"]:
        """Return a scorer for each measure. They share one table."""
        shares, unseen = Table.of_weights(*frequencies(pool.words)), 0.5 / float(pool.counts.sum())
        return [cls(measure, shares, unseen) for measure in measures]

    def check_stored(self) -> None:
        require(self.measure in MEASURES, "the measure of diversity")

    def score(self, text: Text) -> np.ndarray:
        words, counts = text.words, word_counts(text.words)

        def total(values: np.ndarray) -> np.ndarray:
            return sum_distinct(values.astype(np.float32), counts, words.offsets)[0]

        p = self.shares.weights(words.hashes, self.unseen).astype(float)
        types = total(np.ones(len(p)))
        return MEASURES[self.measure](_Words(np.maximum(words.counts, 1), np.maximum(types, 1), p, total))
