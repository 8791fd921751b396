"""Cosine between the tf-idf vectors of a record and of the whole target (after Plank & van Noord 2011)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from selector.methods.base import Method, Scorer, Split
from selector.storage import storable
from selector.text.counting import bigrams, frequencies, most_frequent_first, word_counts
from selector.text.table import Table, sum_runs
from selector.text.text import Text
from selector.text.tokens import END, Tokens

MAX_FEATURES = 50_000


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


class Featurizer:
    """Text to sparse vectors for scikit-learn's models: tf-idf of words and pairs of words."""

    def __init__(self, words: Tokens) -> None:
        from sklearn.feature_extraction.text import TfidfTransformer

        kept = most_frequent_first(np.concatenate([words.hashes[words.hashes != END], bigrams(words.hashes)]))
        kept = kept[:MAX_FEATURES]
        self._columns, self._width = Table.of_rows(kept), len(kept)
        self._tfidf = TfidfTransformer(sublinear_tf=True).fit(self._counts(words))

    def __call__(self, words: Tokens) -> Any:
        return self._tfidf.transform(self._counts(words))

    def _counts(self, words: Tokens) -> Any:
        from scipy.sparse import csr_matrix

        columns = self._columns.rows(np.concatenate([words.hashes, bigrams(words.hashes)]))
        rows, known = np.tile(np.repeat(np.arange(len(words)), words.counts + 1), 2), columns >= 0
        return csr_matrix((np.ones(known.sum()), (rows[known], columns[known])), (len(words), self._width))
