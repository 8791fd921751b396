"""Cosine between the tf-idf vectors of a record and of the whole target (after Plank & van Noord 2011)."""

from dataclasses import dataclass

import numpy as np

from selector.methods.base import Method, Scorer, Split
from selector.storage import storable
from selector.text.bags import frequencies, word_counts
from selector.text.table import Table, sum_runs
from selector.text.text import Text


@storable
@dataclass(frozen=True)
class TfidfCosine:
    idf: Table
    unseen_idf: float
    target: Table  # a unit vector

    def score(self, text: Text) -> np.ndarray:
        words = text.words
        values = word_counts(words) * self.idf.weights(words.hashes, self.unseen_idf)
        norms = np.sqrt(sum_runs(values * values, words.offsets))
        return sum_runs(values * self.target.weights(words.hashes), words.offsets) / np.maximum(norms, 1e-12)


@dataclass(frozen=True)
class Tfidf(Method):
    """The idf is scikit-learn's smoothed one, over the pool sample."""

    def train(self, split: Split) -> Scorer:
        pool = split.pool.words
        words, records = np.unique(pool.hashes[word_counts(pool) > 0], return_counts=True)
        unseen = float(np.log(1 + len(pool)) + 1)
        idf = Table.of_weights(words, unseen - np.log(1 + records))
        words, shares = frequencies(split.target.words)
        vector = shares * idf.weights(words, unseen)
        return TfidfCosine(idf, unseen, Table.of_weights(words, vector / np.linalg.norm(vector)))
