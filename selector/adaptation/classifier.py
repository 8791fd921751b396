"""A light text classifier, to try weights on: logistic regression on tf-idf of words and pairs of words."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score

from selector.adaptation.softmax import SoftmaxRegression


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
