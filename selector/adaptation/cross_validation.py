"""Choose among the heuristics by cross-validation on the labelled target, since each of them can hurt."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selector.adaptation.heuristics import AUTO, Heuristics, Learner
from selector.adaptation.objective import SOURCE, TARGET, UNLABELLED, Examples
from selector.errors import UsageError
from selector.progress import progress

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


@dataclass(frozen=True)
class Trial:
    heuristics: Heuristics
    accuracy: float
    error: float  # Brier's score, which tells settings apart on far fewer labels than accuracy does


def applicable(examples: Examples) -> list[str]:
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
    """Settles what is AUTO, one heuristic after another. A change has to lower the error to be kept."""
    usable, automatic = applicable(examples), [name for name in CANDIDATES if getattr(asked, name) == AUTO]
    best = replace(asked, **{name: PLAIN[name] for name in automatic})
    if best.prune and "prune" not in usable:
        raise UsageError("--prune needs a source, and a labelled target with at least two classes")
    if best.bootstrap != "none" and "bootstrap" not in usable:
        raise UsageError("--bootstrap needs an unlabelled target, and sets γ itself")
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
        return Trial(heuristics, *(totals / np.count_nonzero(examples.origin == TARGET)).tolist())

    with progress("cross-validating", 1 + sum(len(CANDIDATES[name]) - 1 for name in open_choices), "") as advance:
        trials = [trial(best)]
        for name in open_choices:
            trials += [trial(replace(best, **{name: value})) for value in CANDIDATES[name][1:]]
            best = min(trials, key=lambda each: each.error).heuristics
    return best, trials


def held_out(origins: np.ndarray, labels: np.ndarray, folds: int, seed: int) -> Iterator[np.ndarray]:
    """Masks that deal out the labelled target, each class evenly."""
    places = np.random.default_rng(seed).permutation(np.flatnonzero(origins == TARGET))
    places = places[np.argsort(labels[places], kind="stable")]
    for fold in range(min(folds, len(places))):
        yield np.isin(np.arange(len(origins)), places[fold::folds])
