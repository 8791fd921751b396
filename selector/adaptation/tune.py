"""`selector tune`: learn a mix of features that selects well for a task (Ruder & Plank 2017).

It fits the features, searches for their weights, judges the result on unseen data, and saves a model.
"""

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from selector import storage
from selector.adaptation.labelled import Labelled
from selector.adaptation.tune_objectives import Accuracy, Objective, OwnCommand, Perplexity
from selector.adaptation.tune_shortlist import (
    DEFAULT_FEATURES,
    NOTHING_FITS,
    Chooser,
    Features,
    Shortlist,
    feature_names,
)
from selector.corpus.corpus import Corpus, input_files
from selector.corpus.excerpt import Excerpt
from selector.errors import DataError, UsageError, check_range, flag, import_extra
from selector.evaluation.heldout import HeldOut, jackknife, read_reference, split_target
from selector.files.outputs import Outputs
from selector.files.urls import local_folder
from selector.keywords import Options, checked, pick, read_count
from selector.methods.registry import name_of
from selector.model.model import Model
from selector.options import FilterOptions, Output, RunningOptions, StrataOptions, TuneCommand
from selector.pipeline.invocation import named_files
from selector.pipeline.plan import SelectionPlan, by_option, open_corpora
from selector.pipeline.provenance import Provenance
from selector.pipeline.state import SelectorState
from selector.progress import log, progress
from selector.scan.work_dir import Facts, WorkDir

REQUIRES = {"test_command": "command", "minimize": "command", "label_field": "target_labelled"}
# What the trials in a work directory depend on, beside the filters and strata.
ALSO_DEFINING = ("minimize", "label_field", "shortlist", "seed", "features", "command")
MIN_TARGET = 25  # records, to hold two parts out
TRIALS = 200
RANDOM_TRIALS = 20  # before the first that is guided by the others
AVERAGED_SHARE = 0.1  # of the trials


@dataclass(frozen=True)
class Task:
    """What a user asks for: the corpora, the objective and the budget."""

    options: Options
    seed: int
    features: list[str]
    pool: Corpus
    corpora: dict[str, Any]  # the others, by their options' names
    plan: SelectionPlan

    @classmethod
    def asked(cls, options: Options) -> "Task":
        """Check the options and open the corpora, but read nothing yet."""
        _check_options(options)
        pool = Corpus.of(options["pool"], options)
        if "work_dir" in options and not pool.is_files:
            raise UsageError("--work-dir needs a pool of files, which can be checked for changes; save the pool first")
        corpora = open_corpora(options, options)
        for name in ("target", "target_labelled"):
            if name in options:
                corpora[name] = Corpus.of_target(options[name], options, alone=False)
                corpora[name].copy_pipes()
        pool.copy_pipes()
        features = feature_names(options.get("features", DEFAULT_FEATURES))
        plan = SelectionPlan.asked({**options, **corpora})
        return cls(options, options.get("seed", 0), features, pool, corpora, plan)

    def objective(self) -> Objective | None:
        """Return the objective, unless it is perplexity, which takes a part of the target once that is prepared."""
        if "command" in self.options:
            better = "lower" if "minimize" in self.options else "higher"
            return OwnCommand(self.options["command"], self.options.get("test_command"), self.pool, better)
        if "target_labelled" not in self.corpora:
            return None
        field = str(self.options.get("label_field", "label"))
        labelled = Labelled.read(self.corpora["target_labelled"], "labelled target", field)
        return Accuracy.of(labelled, self.pool, field, self.seed)

    def target(self, objective: Objective | None) -> Excerpt:
        """Without a --target, the labelled texts that the search sees stand in for one. The others stay unseen."""
        if not isinstance(objective, Accuracy):
            return Excerpt.read(self.corpora["target"], "target", self.seed)
        corpus = self.corpora.get("target") or Corpus.of(objective.seen_texts())
        target = Excerpt.read(corpus, "target", self.seed)
        is_unseen = np.isin(target.sides[0].fingerprints, objective.text.fingerprints[objective.is_unseen])
        if is_unseen.all():
            raise DataError("the target has only texts that are kept to judge the result; leave out --target")
        return target.take(np.flatnonzero(~is_unseen))

    def facts(self, objective: Objective | None, target: Excerpt) -> dict[str, Any]:
        """Return what the trials in a work directory depend on."""
        given = pick(self.options, FilterOptions) | pick(self.options, StrataOptions)
        given |= {name: self.options.get(name) for name in ALSO_DEFINING} | {"seed": self.seed}
        given["features"] = None if given["features"] is None else self.features
        given["command"] = None if given["command"] is None else name_of(given["command"])
        if "exclude" in self.corpora:
            given["exclude"] = self.corpora["exclude"].items.digest()
        if isinstance(objective, Accuracy):
            given["target_labelled"] = storage.digest([objective.text.strings.data, objective.labels.tolist()])
        facts = {"the target": target.digest(), "the budget": asdict(self.plan.budget)} | self.pool.versions()
        return {flag(name): value for name, value in given.items()} | facts

    def earlier_facts(self) -> dict[str, Any]:
        """Read the texts again. 0.1.0 read a test set as it read a target."""
        objective = self.objective()
        facts = self.facts(objective, self.target(objective))
        if "exclude" in self.corpora:
            test_set = self.corpora["exclude"].corpora[0][0]
            facts["--exclude"] = Excerpt.read(test_set, "test set", self.seed).digest()
        return facts


def _check_options(options: Options) -> None:
    if "pool" not in options or not options.keys() & {"target", "target_labelled"}:
        raise UsageError("give a --pool, and a --target or a --target-labelled")
    if "command" in options and "target_labelled" in options:
        raise UsageError("--command and --target-labelled are two objectives; give one")
    for name, required in REQUIRES.items():
        if name in options and required not in options:
            raise UsageError(f"{flag(name)} needs {flag(required)}")
    if "pair_field" in options or "clean_pairs" in options:
        raise UsageError("tune is for one language; leave out --pair-field and --clean-pairs")
    command = options.get("command")
    if command is not None and command == options.get("test_command"):
        raise UsageError("--test-command is the same as --command; make it judge on other data")
    if "work_dir" in options and callable(command) and getattr(command, "__name__", "<lambda>") == "<lambda>":
        raise UsageError("a work directory knows a function by its name, and `command` has none; define it with def")
    check_range("trials", options.get("trials"), 2, 5000)
    check_range("shortlist", read_count(options["shortlist"]) if "shortlist" in options else None, 2)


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


@checked
def tune(*, output: Output, **options: Unpack[TuneCommand]) -> dict[str, Any]:
    """Learn which mix of features selects best for an objective, and save it as a model.

    Return the features' `weights`, and the objective's value for the default method and for the model: in the
    `search`, and on `unseen` data if there is any.
    """
    import_extra("optuna", "tune")
    task, state = Task.asked(options), SelectorState.asked(pick(options, RunningOptions))
    with contextlib.ExitStack() as stack:
        work_dir = None
        if "work_dir" in options:
            work_dir = WorkDir(local_folder(task.options["work_dir"], "--work-dir"), None)
            stack.callback(work_dir.close)
        stack.callback(state.resources.close)
        outputs = stack.enter_context(Outputs(input_files([task.pool, *task.corpora.values()]) + named_files(options)))
        file = outputs.open_model(output)
        model, result = _tuned(task, state, work_dir)
        asked = Provenance(TuneCommand).given(options, features=task.features)
        provenance = asked.reading(by_option(task.corpora) | {"pool": [task.pool]}, options).for_model()
        file.write(storage.dumps(model.with_reading_of(task.pool), provenance))
    return result


def _tuned(task: Task, state: SelectorState, work_dir: WorkDir | None) -> tuple[Model, dict[str, Any]]:
    objective = task.objective()
    target = task.target(objective)
    trials = Trials(task.features)
    if work_dir:
        trials = Trials.kept(task.features, work_dir, task.facts(objective, target), task.earlier_facts)

    default = state.fit_to_text(target, task.pool)
    if len(task.pool.formats[0].sides) > 1:
        raise UsageError(f"tune is for one language, but {task.pool.name} has pairs; name one --field")
    chooser = Chooser.of(state, task.pool, task.plan, task.options.get("shortlist"), default)
    final = searched = Features.fit(task.features, state, default, default.targets[0])
    if not objective:
        fitted_on, objective = _split_for_perplexity(default.targets[0], task.pool, task.seed)
        searched = Features.fit(task.features, state, default, fitted_on)
    shortlist = Shortlist.of(searched, chooser)
    shortlist = replace(shortlist, rows=objective.with_columns(shortlist.rows))
    objective.check(shortlist.rows)

    plain = shortlist.chosen(shortlist.unmixed.weights)
    if not len(plain):
        raise DataError(NOTHING_FITS)
    before = objective.on_unseen(plain)  # now, so that a test command that fails costs no search
    weights = _learn(trials, task, shortlist, objective)
    model = searched.model(shortlist.scorer(weights))
    subset = objective.with_columns(chooser.subset(model))
    comparison = {
        "objective": objective.name,
        "better": objective.better,
        "search": {"default": trials.values[0], "tuned": objective.for_search(subset)},
        "unseen": _gain(before, objective.on_unseen(subset), objective.better),
    }
    if final is not searched:
        model = final.model(Shortlist.of(final, chooser).scorer(weights))
    budget = {name: size for name, size in asdict(chooser.plan.budget).items() if size}
    return model, {"weights": model.settings["features"], "budget": budget, "trials": len(trials)} | comparison


def _split_for_perplexity(target: Excerpt, pool: Corpus, seed: int) -> tuple[Excerpt, Perplexity]:
    """The target's start is fitted on, the next part guides the search, and its end is unseen."""
    if len(target) < MIN_TARGET:
        raise DataError(f"the target has {len(target)} different records; it takes {MIN_TARGET} to hold parts out")
    rest, unseen = split_target(target)
    fitted_on, seen = split_target(rest)
    reference = read_reference(pool, seed).sides[0].words
    return fitted_on, Perplexity(*(HeldOut(part.sides[0].words, reference) for part in (seen, unseen)))


def _learn(trials: Trials, task: Task, shortlist: Shortlist, objective: Objective) -> np.ndarray:
    """Return the mean of the best trials' weights, which owes less to luck than the very best."""

    def value_of(weights: np.ndarray) -> float:
        return objective.for_search(shortlist.chosen(weights))

    if trials.is_earlier and not isinstance(objective, OwnCommand):  # whose scale does not depend on our reading
        trials.values = list(map(value_of, trials.weights))
    proposals, count = _proposals(trials, objective.better, task.seed), task.options.get("trials", TRIALS)
    with progress("searching", count - len(trials), "trial") as advance:
        while len(trials) < count:
            weights = next(proposals) if len(trials) else shortlist.unmixed.weights  # the default method alone
            trials.add(weights, value_of(weights))
            advance(1)
    if len(set(trials.values)) == 1:
        log.warning(f"every subset got {trials.values[0]:g}, so nothing was learned; check the objective")
        return trials.weights[0]
    return np.mean([shortlist.scaled(weights) for weights in trials.best(objective.better)], axis=0)


def _gain(before: list[float], after: list[float], better: str) -> dict[str, Any] | None:
    """A gain is above 0 where the tuned subset is the better, whichever way the objective goes."""
    if not before:
        log.warning("the search's own figures flatter it; give a --test-command that judges on other data")
        return None
    gain = jackknife((np.subtract(after, before) if better == "higher" else np.subtract(before, after)).tolist())
    if gain["value"] <= 0:
        log.warning("on unseen data the tuned model is no better than the default method; use that, or give more data")
    interval = [gain["low"], gain["high"]] if len(before) > 1 else None
    return {"default": before[0], "tuned": after[0], "gain": gain["value"], "interval": interval}


def _proposals(trials: Trials, better: str, seed: int) -> Iterator[np.ndarray]:
    """Yield weights from -1 to 1 by Optuna's tree-structured Parzen estimator, as the trials grow.

    A proposal depends on the seed and the trials alone, so a stopped search goes on as it would have.
    """
    optuna: Any = import_extra("optuna", "tune")
    space, told = {name: optuna.distributions.FloatDistribution(-1, 1) for name in trials.names}, 0
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize" if better == "higher" else "minimize")
    optuna.logging.set_verbosity(verbosity)
    while True:
        for weights, value in zip(trials.weights[told:], trials.values[told:]):
            named = dict(zip(trials.names, weights.tolist()))
            study.add_trial(optuna.create_trial(params=named, distributions=space, value=value))
        told = len(trials)
        own_seed = int(np.random.SeedSequence([seed, told]).generate_state(1)[0])
        study.sampler = optuna.samplers.TPESampler(
            seed=own_seed, n_startup_trials=RANDOM_TRIALS, multivariate=True, constant_liar=False
        )
        proposed = study.ask(space).params
        yield np.array([proposed[name] for name in trials.names])
