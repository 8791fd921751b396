"""Bayesian optimisation of the features' weights, and the record of its trials from which it can go on."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from selector.errors import DataError, import_extra
from selector.files.outputs import Outputs
from selector.progress import log, progress
from selector.scan.work_dir import Facts, WorkDir

RANDOM_TRIALS = 20  # before the first that is guided by the others
AVERAGED_SHARE = 0.1  # of the trials


@dataclass
class Trials:
    """The weights that have been tried, and the objective's value for each. With a `path`, they are kept there."""

    names: list[str]
    path: Path | None = None
    weights: list[np.ndarray] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    is_earlier: bool = False  # begun by a release that read or excluded records otherwise

    @classmethod
    def kept(cls, names: list[str], work_dir: WorkDir, facts: Facts, read_again: Callable[[], Facts]) -> "Trials":
        """Return the trials in a work directory, which must have come from the same `facts`."""
        path = work_dir.path / "trials.json"
        if not path.exists():
            work_dir.withdraw("tune")
        is_earlier = work_dir.claim("tune", facts, read_again)
        try:
            saved = json.loads(path.read_bytes()) if path.exists() else []
            weights = [np.array([trial["weights"].get(name, 0) for name in names], float) for trial in saved]
            values = [float(trial["value"]) for trial in saved]
        except (ValueError, TypeError, KeyError, AttributeError):
            raise DataError(f"{path} is damaged; delete it to start the search afresh") from None
        if saved:
            log.info(f"Going on from the {len(saved)} trials in {work_dir.name}.")
        return cls(names, path, weights, values, is_earlier)

    def __len__(self) -> int:
        return len(self.values)

    def add(self, weights: np.ndarray, value: float) -> None:
        self.weights.append(weights)
        self.values.append(value)
        if self.path:
            named = (dict(zip(self.names, each.tolist())) for each in self.weights)
            saved = [{"weights": weights, "value": value} for weights, value in zip(named, self.values)]
            with Outputs() as outputs:
                outputs.open(self.path).write(json.dumps(saved).encode())

    def best(self, better: str) -> list[np.ndarray]:
        """Return the weights of the best few. Of equally good trials, the earlier comes first."""
        order = np.argsort(np.multiply(self.values, -1 if better == "higher" else 1), kind="stable")
        return [self.weights[number] for number in order[: max(round(AVERAGED_SHARE * len(self)), 1)]]


def search(trials: Trials, count: int, value_of: Callable[[np.ndarray], float], better: str, seed: int) -> None:
    """Add trials until there are `count`. The first is the default method alone."""
    proposer = _Proposer(trials, better, seed)
    with progress("searching", count - len(trials), "trial") as advance:
        while len(trials) < count:
            weights = proposer.next() if len(trials) else np.eye(len(trials.names))[0]
            trials.add(weights, value_of(weights))
            advance(1)


class _Proposer:
    """Optuna's tree-structured Parzen estimator, over weights from -1 to 1."""

    def __init__(self, trials: Trials, better: str, seed: int) -> None:
        self._optuna: Any = import_extra("optuna", "tune")
        self._trials, self._seed, self._told = trials, seed, 0
        self._space = {name: self._optuna.distributions.FloatDistribution(-1, 1) for name in trials.names}
        verbosity = self._optuna.logging.get_verbosity()
        self._optuna.logging.set_verbosity(self._optuna.logging.WARNING)
        self._study = self._optuna.create_study(direction="maximize" if better == "higher" else "minimize")
        self._optuna.logging.set_verbosity(verbosity)

    def next(self) -> np.ndarray:
        """A proposal depends on the seed and the trials alone, so a stopped search goes on as it would have."""
        for weights, value in zip(self._trials.weights[self._told :], self._trials.values[self._told :]):
            named = dict(zip(self._trials.names, weights.tolist()))
            self._study.add_trial(self._optuna.create_trial(params=named, distributions=self._space, value=value))
        self._told = len(self._trials)
        seed = int(np.random.SeedSequence([self._seed, self._told]).generate_state(1)[0])
        self._study.sampler = self._optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=RANDOM_TRIALS, multivariate=True, constant_liar=False
        )
        proposed = self._study.ask(self._space).params
        return np.array([proposed[name] for name in self._trials.names])
