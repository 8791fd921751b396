"""A light text classifier, to try weights on: logistic regression on tf-idf of words and pairs of words."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, hstack
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score

from selector.native import inline, kernel, zeros

MAX_EPOCHS = 200
TOLERANCE = 0.003  # of the duality gap, in nats an example
CONSTANT = 0.3  # the feature whose weights are the intercepts; a larger one slows the ascent


def classifier(classes: int, seed: int) -> Any:
    if classes == 2:
        return LogisticRegression(C=10, solver="liblinear", dual=True, max_iter=1000, tol=0.01, random_state=seed)
    return SoftmaxRegression(C=10, random_state=seed)


def judge(model: Any, features: Any, labels: np.ndarray) -> dict[str, float]:
    """AUC is given for two classes."""
    predicted = model.predict(features)
    scores = {"accuracy": (predicted == labels).mean(), "macro_f1": f1_score(labels, predicted, average="macro")}
    if len(model.classes_) == 2 and set(labels) == set(model.classes_):
        scores["auc"] = roc_auc_score(labels, model.predict_proba(features)[:, 1])
    return {name: float(value) for name, value in scores.items()}


class SoftmaxRegression(ClassifierMixin, BaseEstimator):
    """For many classes and sparse features, by dual coordinate ascent (Shalev-Shwartz & Zhang 2016).

    It touches only the weights of the features that an example has. scikit-learn's solvers take twenty times as long.
    `C` is as in their `LogisticRegression`.
    """

    def __init__(self, C: float = 1.0, random_state: int = 0) -> None:
        self.C, self.random_state = C, random_state

    def fit(self, X: Any, y: Any, sample_weight: np.ndarray | None = None) -> "SoftmaxRegression":
        self.classes_, labels = np.unique(y, return_inverse=True)
        X = _with_constant(X)
        costs = self.C * (np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight, float))
        self.weights_ = np.zeros((X.shape[1], len(self.classes_)), np.float32)
        duals = np.eye(len(self.classes_))[labels]
        rng = np.random.default_rng(self.random_state)
        for _ in range(MAX_EPOCHS):
            gap = _ascend(X.indptr, X.indices, X.data, costs, rng.permutation(len(labels)), duals, self.weights_)
            if gap < TOLERANCE * costs.sum():
                break
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax((_with_constant(X) @ self.weights_).astype(float), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def _with_constant(X: Any) -> Any:
    return hstack([X, csr_matrix(np.full((X.shape[0], 1), CONSTANT))], "csr", np.float32)


@inline
def _add(total: np.ndarray, factor: float | np.float32, vector: np.ndarray) -> None:
    for label in range(len(total)):
        total[label] += factor * vector[label]


@inline
def _compare(dual: np.ndarray, margins: np.ndarray, change: np.ndarray) -> tuple[float, float]:
    """Set `change` to the prediction less the dual. Return their KL divergence and their squared distance."""
    top, total = margins[0], 0.0
    for label in range(len(dual)):
        top = max(top, margins[label])
    for label in range(len(dual)):
        change[label] = np.exp(margins[label] - top)
        total += change[label]
    divergence, distance = np.log(total), 0.0
    for label in range(len(dual)):
        change[label] = change[label] / total - dual[label]
        distance += change[label] * change[label]
        if dual[label] > 0:
            divergence += dual[label] * (np.log(dual[label]) - margins[label] + top)
    return max(divergence, 0.0), distance


@kernel
def _ascend(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    costs: np.ndarray,
    order: np.ndarray,
    duals: np.ndarray,
    weights: np.ndarray,
) -> float:
    """Move each example's dual, a distribution over the classes, towards its prediction. Return the duality gap.

    The weights stay the sum, over the examples, of cost × features × (true label − dual).
    """
    classes, gap = weights.shape[1], 0.0
    change = zeros(classes, np.float32)
    for row in order:
        margins, length = zeros(classes, np.float32), 0.0
        for at in range(starts[row], starts[row + 1]):
            _add(margins, values[at], weights[columns[at]])
            length += values[at] * values[at]
        divergence, distance = _compare(duals[row], margins, change)
        gap += costs[row] * divergence
        if distance > 0:
            step = min(1.0, (divergence / distance + 1) / (costs[row] * length + 2))
            _add(duals[row], step, change)
            for at in range(starts[row], starts[row + 1]):
                _add(weights[columns[at]], np.float32(-step * costs[row] * values[at]), change)
    return gap
