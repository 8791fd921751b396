"""Logistic regression for many classes and sparse features. scikit-learn's takes twenty times as long on tagging."""

from typing import Any

import numba
import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin

EPOCHS = 6
RATE = 0.3


class Softmax(ClassifierMixin, BaseEstimator):
    """Stochastic gradient descent that visits each example in proportion to its weight."""

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> "Softmax":
        self.classes_, labels = np.unique(y, return_inverse=True)
        ends = np.cumsum(np.ones(len(y)) if sample_weight is None else sample_weight, dtype=float)
        visits = np.searchsorted(ends, (np.arange(EPOCHS * len(y)) + 0.5) * ends[-1] / (EPOCHS * len(y)))
        order = np.random.default_rng(self.random_state).permutation(visits)
        self.coef_ = np.zeros((X.shape[1], len(self.classes_)), np.float32)
        _descend(X.indptr, X.indices, X.data, labels, order, self.coef_)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(X.astype(np.float32) @ self.coef_, axis=1)

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


@numba.njit(cache=True, fastmath=True)
def _descend(starts: Any, columns: Any, values: Any, labels: Any, order: Any, weights: Any) -> None:
    errors = np.empty(weights.shape[1], np.float32)
    for step, row in enumerate(order):
        errors[:] = 0
        for i in range(starts[row], starts[row + 1]):
            for label in range(len(errors)):
                errors[label] += np.float32(values[i]) * weights[columns[i], label]
        top = errors.max()
        for label in range(len(errors)):
            errors[label] = np.exp(errors[label] - top)
        errors /= errors.sum()
        errors[labels[row]] -= 1
        for i in range(starts[row], starts[row + 1]):
            rate = np.float32(RATE * (1 - step / len(order)) * values[i])
            for label in range(len(errors)):
                weights[columns[i], label] -= rate * errors[label]
