"""A light text classifier, to try weights on: logistic regression on tf-idf of words and pairs of words."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score

from selector.ngrams.counting import bigrams, most_frequent_first
from selector.ngrams.table import Table
from selector.ngrams.tokens import END, Tokens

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


def classifier(classes: int, seed: int) -> Any:
    if classes == 2:
        return LogisticRegression(C=10, solver="liblinear", dual=True, max_iter=1000, tol=0.01, random_state=seed)
    return LogisticRegression(C=10, solver="newton-cg", tol=3e-4)


def judge(model: Any, features: Any, labels: np.ndarray) -> dict[str, float]:
    """AUC is given for two classes."""
    predicted = model.predict(features)
    scores = {"accuracy": (predicted == labels).mean(), "macro_f1": f1_score(labels, predicted, average="macro")}
    if len(model.classes_) == 2 and set(labels) == set(model.classes_):
        scores["auc"] = roc_auc_score(labels, model.predict_proba(features)[:, 1])
    return {name: float(value) for name, value in scores.items()}
