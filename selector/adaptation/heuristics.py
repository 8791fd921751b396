"""Jiang & Zhai's (2007) objective as one weight per training example, and their heuristics for setting its terms.

    λ_s / C_s Σ α β log p(y|x)  +  λ_tl / C_tl Σ log p(y|x)  +  λ_tu / C_tu Σ Σ γ(y) log p(y|x)

The sums are over labelled source, labelled target and unlabelled target. Each C is the sum of the weights in its term.
Pruning, a heavier target and bootstrapping set α, the λ and γ. Since each can hurt, cross-validation on the labelled
target chooses among them.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from selector.errors import UsageError, check_choice, check_range
from selector.progress import progress

ORIGINS = ("source", "target", "unlabelled")
SOURCE, TARGET, UNLABELLED = range(3)
AUTO = "auto"
Beliefs = Callable[[np.ndarray], np.ndarray]  # for some rows, each class's probability
Learner = Callable[["Examples", np.ndarray], Beliefs]  # trains on examples with these weights
Trial = dict[str, Any]  # some heuristics' settings, with their `accuracy` and `error`
SOURCE_PRIOR = 10  # the source's class shares count as this many labelled target examples
MIN_LABELLED = 10
# In the order tried. The first value of each leaves the examples as they are.
CANDIDATES: dict[str, tuple[Any, ...]] = {
    "target_weight": (1, 5, 10, 20, "balanced"),
    "use_beta": (False, True),
    "prune": (0, "all"),
    "bootstrap": ("none", "standard", "balanced"),
}
PLAIN = {name: values[0] for name, values in CANDIDATES.items()}
UNCHECKED = {"target_weight": 1, "use_beta": True, "prune": 0, "bootstrap": "standard"}


def checked_weights(name: str, values: Any) -> np.ndarray:
    weights = np.asarray(values)
    weights = weights if weights.dtype.kind == "f" else weights.astype(float)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise UsageError(f"{name} must be finite and not negative; are these scores rather than weights?")
    return weights


@dataclass(frozen=True)
class Examples:
    """Aligned columns. An unlabelled row stands once for each label that it may have, with that label's γ."""

    row: np.ndarray  # of the features
    origin: np.ndarray
    label: np.ndarray  # the class's number
    alpha: np.ndarray
    beta: np.ndarray
    gamma: np.ndarray

    def where(self, mask: np.ndarray) -> "Examples":
        return Examples(**{name: column[mask] for name, column in vars(self).items()})

    def changed(self, places: np.ndarray, **values: Any) -> "Examples":
        columns = {name: getattr(self, name).copy() for name in values}
        for name, column in columns.items():
            column[places] = values[name]
        return replace(self, **columns)

    def sizes(self) -> np.ndarray:
        """How many examples each origin has left. In these proportions, the λ pool them plainly."""
        return np.bincount(self.origin, self.alpha * self.gamma, len(ORIGINS))

    def weights(self, lambdas: np.ndarray) -> np.ndarray:
        """Scaled to sum to the examples in use: at a sum of 1, a learner's regularisation would swamp the data."""
        products = self.alpha * self.beta * self.gamma
        normalisers = np.bincount(self.origin, products, len(ORIGINS))
        weights = products * (lambdas / np.where(normalisers > 0, normalisers, np.inf))[self.origin]
        if not weights.any():
            raise UsageError("no example has any weight left; check --lambdas, and any weights that you gave")
        return weights * len(np.unique(self.row[weights > 0])) / weights.sum()


@dataclass(frozen=True)
class Heuristics:
    """The first four may be AUTO until they have been chosen."""

    use_beta: bool | str = False
    target_weight: float | str = 1
    prune: int | str = 0
    bootstrap: str = "none"
    rounds: int = 10
    bootstrap_share: float = 0.8
    quotas: bool = True
    lambdas: tuple[float, float, float] | None = None

    def __post_init__(self) -> None:
        weight, prune = self.target_weight, self.prune
        if weight not in (AUTO, "balanced") and not (isinstance(weight, Real) and 0 < float(weight) < math.inf):
            raise UsageError(f"--target-weight must be a factor above 0, balanced or auto, not {weight!r}")
        if prune not in (AUTO, "all") and not (isinstance(prune, Integral) and int(prune) >= 0):
            raise UsageError(f"--prune must be a number of records, all or auto, not {prune!r}")
        if self.use_beta not in (True, False, AUTO) or self.quotas not in (True, False):
            raise UsageError(f"use_beta and quotas are True or False, not {self.use_beta!r} and {self.quotas!r}")
        check_choice("bootstrap", self.bootstrap, AUTO, "none", "standard", "balanced")
        check_range("rounds", self.rounds, 1, 1000)
        check_range("bootstrap_share", self.bootstrap_share, 0, 1)
        if self.lambdas is not None and not (len(self.lambdas) == 3 and all(0 <= v < math.inf for v in self.lambdas)):
            raise UsageError("--lambdas must be three numbers, none negative: source, labelled and unlabelled target")

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in CANDIDATES}

    def apply(self, examples: Examples, learn: Learner) -> tuple[Examples, np.ndarray]:
        """The examples with their α, β and γ settled, and their weights."""
        if not self.use_beta:
            examples = examples.changed(examples.origin == SOURCE, beta=1)
        if self.prune:
            examples = self._pruned(examples, learn)
        if self.bootstrap != "none" and (examples.origin == UNLABELLED).any():
            examples = self._bootstrapped(examples, learn)
        return examples, self._weights(examples)

    def _weights(self, examples: Examples) -> np.ndarray:
        source, target, guessed = examples.sizes()
        target = max(source, target) if self.target_weight == "balanced" else target * float(self.target_weight)
        guessed = max(source, target, guessed) if self.bootstrap == "balanced" else guessed
        return examples.weights(np.array(self.lambdas or (source, target, guessed)))

    def _pruned(self, examples: Examples, learn: Learner) -> Examples:
        """α = 0 where a model of the labelled target disagrees, surest first.

        That model weighs classes equally, or few examples would have it deny the rarer ones. A class that it never
        gets right is one that it cannot judge.
        """
        target, places = examples.where(examples.origin == TARGET), np.flatnonzero(examples.origin == SOURCE)
        if (classes := len(np.unique(target.label))) < 2:
            return examples
        weights = len(target.label) / classes / np.bincount(target.label)[target.label]
        beliefs = learn(target, weights)(examples.row[places])
        order = np.argsort(-beliefs.max(axis=1), kind="stable")
        labels = examples.label[places][order]
        agreed = beliefs.argmax(axis=1)[order] == labels
        wrong = places[order][~agreed & np.isin(labels, labels[agreed])]
        return examples.changed(wrong[: None if self.prune == "all" else int(self.prune)], alpha=0)

    def _bootstrapped(self, examples: Examples, learn: Learner) -> Examples:
        """Each round labels the unlabelled target afresh, and sets γ = 1 for more of its surest examples."""
        places = np.flatnonzero(examples.origin == UNLABELLED)
        for done in range(1, self.rounds + 1):
            beliefs = learn(examples, self._weights(examples))(examples.row[places])
            count = round(len(places) * self.bootstrap_share * done / self.rounds)
            shares = _class_shares(examples, beliefs) if self.quotas else None
            labels, sure = _surest(beliefs, count, shares)
            examples = examples.changed(places, label=labels, gamma=sure)
        return examples


def _class_shares(examples: Examples, beliefs: np.ndarray) -> np.ndarray:
    """Halfway between the labelled data's, which may not be the target's, and the predicted, which can run away."""
    labels = [
        examples.label[examples.origin == SOURCE],
        examples.label[examples.origin == TARGET],
        beliefs.argmax(axis=1),
    ]
    source, target, predicted = (np.bincount(each, minlength=beliefs.shape[1]) for each in labels)
    labelled = target + SOURCE_PRIOR * source / max(source.sum(), 1)
    return (labelled / labelled.sum() + predicted / predicted.sum()) / 2


def _surest(beliefs: np.ndarray, count: int, shares: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's label, and a mask of about `count` of them. With shares, each class takes its likeliest rows."""
    labels, sure = beliefs.argmax(axis=1), np.zeros(len(beliefs), bool)
    if shares is None:
        sure[np.argsort(-beliefs.max(axis=1), kind="stable")[:count]] = True
        return labels, sure
    for label in np.argsort(-shares, kind="stable"):
        order = np.argsort(-beliefs[:, label], kind="stable")
        taken = order[~sure[order]][: round(count * shares[label])]
        labels[taken], sure[taken] = label, True
    return labels, sure


def _applicable(examples: Examples) -> list[str]:
    """The heuristics that these examples have the means for."""
    source, target, unlabelled = (examples.origin == each for each in (SOURCE, TARGET, UNLABELLED))
    usable = {
        "target_weight": target.any() and source.any(),
        "use_beta": (examples.beta != 1).any(),
        "prune": len(np.unique(examples.label[target])) > 1 and source.any(),
        "bootstrap": unlabelled.any() and not examples.gamma[unlabelled].any(),
    }
    return [name for name in CANDIDATES if usable[name]]


def choose(
    asked: Heuristics, examples: Examples, learn: Learner, folds: int, seed: int
) -> tuple[Heuristics, list[Trial]]:
    """Settles what is AUTO, one heuristic after another. A change has to lower the error to be kept.

    That is Brier's score, which tells settings apart on far fewer labels than accuracy does.
    """
    usable, automatic = _applicable(examples), [name for name in CANDIDATES if getattr(asked, name) == AUTO]
    best = replace(asked, **{name: PLAIN[name] for name in automatic})
    if best.prune and "prune" not in usable:
        raise UsageError("--prune needs a source, and a labelled target with at least two classes")
    if best.bootstrap != "none" and "bootstrap" not in usable:
        raise UsageError("--bootstrap needs an unlabelled target, for which no `gamma` is given")
    usable = [name for name in usable if not (name == "target_weight" and asked.lambdas)]
    best = replace(best, **{name: PLAIN[name] for name in PLAIN if name not in usable})
    open_choices = [name for name in automatic if name in usable]
    if np.count_nonzero(examples.origin == TARGET) < MIN_LABELLED or not open_choices:
        return replace(best, **{name: UNCHECKED[name] for name in open_choices}), []  # type: ignore[arg-type]

    def trial(heuristics: Heuristics) -> Trial:
        totals = np.zeros(2)
        for held in held_out(examples.origin, examples.label, folds, seed):
            beliefs = learn(*heuristics.apply(examples.where(~held), learn))(examples.row[held])
            truth = np.eye(beliefs.shape[1])[examples.label[held]]
            totals += (beliefs.argmax(axis=1) == examples.label[held]).sum(), np.square(beliefs - truth).sum()
        advance(1)
        accuracy, error = (totals / np.count_nonzero(examples.origin == TARGET)).tolist()
        return heuristics.settings() | {"accuracy": accuracy, "error": error}

    with progress("cross-validating", 1 + sum(len(CANDIDATES[name]) - 1 for name in open_choices), "") as advance:
        trials = [trial(best)]
        for name in open_choices:
            trials += [trial(replace(best, **{name: value})) for value in CANDIDATES[name][1:]]
            best = replace(best, **{name: min(trials, key=lambda each: each["error"])[name]})
    return best, trials


def held_out(origins: np.ndarray, labels: np.ndarray, folds: int, seed: int) -> Iterator[np.ndarray]:
    """Masks that deal out the labelled target, each class evenly."""
    places = np.random.default_rng(seed).permutation(np.flatnonzero(origins == TARGET))
    places = places[np.argsort(labels[places], kind="stable")]
    for fold in range(min(folds, len(places))):
        yield np.isin(np.arange(len(origins)), places[fold::folds])
