"""Instance weighting as a scikit-learn meta-estimator."""

import dataclasses
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, has_fit_parameter

from selector.adaptation.heuristics import (
    AUTO,
    ORIGINS,
    SOURCE,
    UNLABELLED,
    Beliefs,
    Examples,
    Heuristics,
    checked_weights,
    choose,
    held_out,
)
from selector.errors import UsageError, check_range
from selector.model.weights import MILD, made_mild


def _delegates(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), method))


class InstanceWeighting(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Jiang & Zhai's instance weighting, around any classifier that takes `sample_weight`.

    After `fit`: `estimator_`; `chosen_`, the heuristics used; `trials_`, those tried with their cross-validated
    accuracy and Brier error; and `examples_`, the training set as columns.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        use_beta: bool | str = AUTO,
        target_weight: float | str = AUTO,
        prune: int | str = AUTO,
        bootstrap: str = AUTO,
        rounds: int = Heuristics.rounds,
        bootstrap_share: float = Heuristics.bootstrap_share,
        quotas: bool = True,
        lambdas: tuple[float, float, float] | None = None,
        min_ess: float = MILD,
        cv: int = 4,
        random_state: int = 0,
    ) -> None:
        self.estimator, self.min_ess, self.cv, self.random_state = estimator, min_ess, cv, random_state
        self.use_beta, self.target_weight, self.prune, self.lambdas = use_beta, target_weight, prune, lambdas
        self.bootstrap, self.rounds, self.bootstrap_share, self.quotas = bootstrap, rounds, bootstrap_share, quotas

    def fit(
        self, X: Any, y: Any, origin: Any = None, beta: Any = None, alpha: Any = None, gamma: Any = None
    ) -> "InstanceWeighting":
        """All arguments have a row per example, so that pipelines transform them and searches split them.

        `origin` is "source" (the default), "target" or "unlabelled"; `y` is ignored for the last. `alpha` and `beta`
        count for source rows. `gamma` has a column per class, in sorted order, and counts for unlabelled rows.
        `beta` is flattened until `min_ess` of its rows are effective, since a classifier needs its sources' variety.
        """
        asked = Heuristics(**{field.name: getattr(self, field.name) for field in dataclasses.fields(Heuristics)})
        check_range("cv", self.cv, 2)
        check_range("min_ess", self.min_ess, 0, 1)
        if y is None:
            raise UsageError("InstanceWeighting requires y to be passed, but the target y is None")
        X, y = indexable(X, y)
        self.classes_, examples = _examples(column_or_1d(y, warn=True), origin, alpha, beta, gamma)
        is_source = examples.origin == SOURCE
        examples = examples.changed(is_source, beta=made_mild(examples.beta[is_source], self.min_ess))

        def learn(examples: Examples, weights: np.ndarray) -> Beliefs:
            model = self._train(X, examples, weights)
            return lambda rows: self._beliefs(model, _safe_indexing(X, rows))

        best, self.trials_ = choose(asked, examples, learn, self.cv, self.random_state)
        examples, weights = best.apply(examples, learn)
        self.estimator_ = self._train(X, examples, weights)
        if len(unused := np.flatnonzero((examples.origin == UNLABELLED) & (examples.gamma == 0))):
            beliefs = self._beliefs(self.estimator_, _safe_indexing(X, examples.row[unused]))
            examples = examples.changed(unused, label=beliefs.argmax(axis=1))

        self.chosen_ = best.settings()
        named = {"origin": np.array(ORIGINS)[examples.origin], "label": self.classes_[examples.label]}
        self.examples_ = vars(examples) | named | {"weight": weights}
        return self

    def _train(self, X: Any, examples: Examples, weights: np.ndarray) -> Any:
        used = np.flatnonzero(weights)
        features, labels = _safe_indexing(X, examples.row[used]), self.classes_[examples.label[used]]
        if len(np.unique(labels)) < 2:
            raise UsageError("the examples that have weight are all of one class; check the labels and --lambdas")
        return clone(self.estimator).fit(features, labels, **{_weight_keyword(self.estimator): weights[used]})

    def _beliefs(self, model: Any, X: Any) -> np.ndarray:
        if hasattr(model, "predict_proba"):
            own = model.predict_proba(X)
        elif hasattr(model, "decision_function"):
            margins = model.decision_function(X)
            own = softmax(margins if margins.ndim == 2 else np.column_stack([-margins, margins]) / 2, axis=1)
        else:
            own = model.predict(X)[:, None] == model.classes_
        beliefs = np.zeros((len(own), len(self.classes_)))
        beliefs[:, np.searchsorted(self.classes_, model.classes_)] = own
        return beliefs

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.estimator_.predict(X)

    @_delegates("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._beliefs(self.estimator_, X)

    @_delegates("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.estimator_.decision_function(X)

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def target_folds(origin: Any, n_splits: int = 5, random_state: int = 0) -> list[tuple[np.ndarray, np.ndarray]]:
    """A `cv` for GridSearchCV and its kin that tests on labelled target rows only, and trains on all the others."""
    origins = _origins(origin)
    folds = list(held_out(origins, origins, n_splits, random_state))
    if len(folds) < 2:
        raise UsageError("cross-validation needs two splits, and two rows whose origin is 'target'")
    return [(np.flatnonzero(~held), np.flatnonzero(held)) for held in folds]


def _weight_keyword(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        return f"{estimator.steps[-1][0]}__{_weight_keyword(estimator.steps[-1][1])}"
    if not has_fit_parameter(estimator, "sample_weight"):
        raise UsageError(f"{type(estimator).__name__} takes no sample_weight; choose a classifier that does")
    return "sample_weight"


def _origins(names: Any) -> np.ndarray:
    found, places = np.unique(np.asarray(names, str), return_inverse=True)
    unknown = set(found) - set(ORIGINS)
    if unknown:
        raise UsageError(f"an origin is one of {', '.join(ORIGINS)}, not '{min(unknown)}'")
    return np.array([ORIGINS.index(name) for name in found], int)[places]


def _examples(y: np.ndarray, origin: Any, alpha: Any, beta: Any, gamma: Any) -> tuple[np.ndarray, Examples]:
    for name, values in {"origin": origin, "alpha": alpha, "beta": beta, "gamma": gamma}.items():
        if values is not None and len(values) != len(y):
            raise UsageError(f"{name} has {len(values)} rows but y has {len(y)}; give one for each, of any origin")
    origins = np.full(len(y), SOURCE) if origin is None else _origins(origin)
    labelled, labels = origins != UNLABELLED, np.zeros(len(y), int)
    known = np.array(y[labelled].tolist()) if y.dtype == object and not labelled.all() else y[labelled]
    if not len(known):
        raise UsageError("there are no labelled rows to learn from")
    check_classification_targets(known)
    classes, labels[labelled] = np.unique(known, return_inverse=True)
    alpha, beta = (
        checked_weights(name, np.where(origins == SOURCE, 1.0 if values is None else values, 1.0))
        for name, values in (("alpha", alpha), ("beta", beta))
    )
    examples = Examples(np.arange(len(y)), origins, labels, alpha, beta, labelled.astype(float))
    if gamma is None:
        return classes, examples
    if np.shape(gamma)[1:] != classes.shape:
        raise UsageError(f"gamma needs a column for each of the {len(classes)} classes")
    shares = checked_weights("gamma", np.where(labelled[:, None], labels[:, None] == np.arange(len(classes)), gamma))
    rows, labels = np.nonzero(shares)
    return classes, dataclasses.replace(examples.where(rows), label=labels, gamma=shares[rows, labels])
