"""Text to sparse vectors: tf-idf of words and pairs of words."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfTransformer

from selector.text.counting import bigrams, most_frequent_first
from selector.text.table import Table
from selector.text.tokens import END, Tokens

MAX_FEATURES = 50_000


class Featurizer:
    def __init__(self, words: Tokens) -> None:
        kept = most_frequent_first(np.concatenate([words.hashes[words.hashes != END], bigrams(words.hashes)]))
        kept = kept[:MAX_FEATURES]
        self._columns, self._width = Table.of_rows(kept), len(kept)
        self._tfidf = TfidfTransformer(sublinear_tf=True).fit(self._counts(words))

    def __call__(self, words: Tokens) -> Any:
        return self._tfidf.transform(self._counts(words))

    def _counts(self, words: Tokens) -> Any:
        columns = self._columns.rows(np.concatenate([words.hashes, bigrams(words.hashes)]))
        rows, known = np.tile(np.repeat(np.arange(len(words)), words.counts + 1), 2), columns >= 0
        return csr_matrix((np.ones(known.sum()), (rows[known], columns[known])), (len(words), self._width))
