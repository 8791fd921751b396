"""The command from start to end: fit the features, search, judge the result on unseen data, and save a model."""

import contextlib
from dataclasses import asdict, replace
from typing import Any, Unpack

import numpy as np

from selector import storage
from selector.adaptation.tuning.features import Features
from selector.adaptation.tuning.objectives import Objective, OwnCommand, Perplexity
from selector.adaptation.tuning.search import Trials, search
from selector.adaptation.tuning.shortlist import NOTHING_FITS, Chooser, Shortlist
from selector.adaptation.tuning.task import Task
from selector.amounts import read_count
from selector.corpus.corpus import Corpus, input_files
from selector.corpus.excerpt import Excerpt
from selector.errors import DataError, UsageError, import_extra
from selector.evaluation.evaluate import read_reference
from selector.evaluation.measures import Yardstick, jackknife
from selector.evaluation.trial import split_target
from selector.files.outputs import Outputs
from selector.files.urls import local_folder
from selector.keywords import checked, pick
from selector.model.fit import Fit, fit_excerpts
from selector.model.model import Model
from selector.model.preparing import within_bounds
from selector.model.training import Trained
from selector.options import Output, RunningOptions, TuneCommand
from selector.pipeline.engine import Engine
from selector.pipeline.job import named_files
from selector.progress import log
from selector.scan.budget import Budget
from selector.scan.work_dir import WorkDir

TRIALS = 200
SHORTLIST_FACTOR = 10  # times the budget
MIN_TARGET = 25  # records, to hold two parts out


@checked
def tune(*, output: Output, **options: Unpack[TuneCommand]) -> dict[str, Any]:
    """Learn which mix of features selects best for an objective, and save it as a model.

    Return the features' `weights`, and the objective's value for the default method and for the model: in the
    `search`, and on `unseen` data if there is any.
    """
    import_extra("optuna", "tune")
    task, engine = Task.asked(options), Engine.asked(pick(options, RunningOptions))
    with contextlib.ExitStack() as stack:
        work_dir = None
        if "work_dir" in task.options:
            work_dir = WorkDir(local_folder(task.options["work_dir"], "--work-dir"), None)
            stack.callback(work_dir.close)
        stack.callback(engine.running.close)
        outputs = stack.enter_context(Outputs(input_files([task.pool, *task.corpora.values()]) + named_files(options)))
        file = outputs.open_model(output)
        model, result = _tuned(task, engine, work_dir)
        file.write(storage.dumps(model.with_reading_of(task.pool)))
    return result


def _tuned(task: Task, engine: Engine, work_dir: WorkDir | None) -> tuple[Model, dict[str, Any]]:
    objective = task.objective()
    target = task.target(objective)
    trials = Trials(task.features)
    if work_dir:
        trials = Trials.kept(task.features, work_dir, task.facts(objective, target), task.earlier_facts)

    default = _fit_default(engine, target, task.pool)
    chooser = _chooser(engine, task, default)
    final = searched = _features(task.features, engine, default, default.targets[0])
    if not objective:
        fitted_on, objective = _split_for_perplexity(default.targets[0], task.pool, task.seed)
        searched = _features(task.features, engine, default, fitted_on)
    shortlist = Shortlist.of(searched, chooser)
    shortlist = replace(shortlist, rows=objective.with_columns(shortlist.rows))
    objective.check(shortlist.rows)

    plain = shortlist.chosen(shortlist.unmixed.weights)
    if not len(plain):
        raise DataError(NOTHING_FITS)
    before = objective.on_unseen(plain)  # now, so that a test command that fails costs no search
    weights = _learn(trials, task.options.get("trials", TRIALS), shortlist, objective, task.seed)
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


def _fit_default(engine: Engine, target: Excerpt, pool: Corpus) -> Fit:
    fit = fit_excerpts(engine.recipe, [within_bounds(target, engine.recipe)], pool, engine.runner(pool))
    if len(pool.formats[0].sides) > 1:
        raise UsageError(f"tune is for one language, but {pool.name} has pairs; name one --field")
    return fit


def _chooser(engine: Engine, task: Task, default: Fit) -> Chooser:
    """Without a budget, subsets are as large as the default method's automatic cut-off would make them."""
    assert default.trained
    sample, plan, options = default.trained.sample, task.plan, task.options
    if not plan.budget.given:
        cutoff = default.model.cutoff()
        if cutoff.finding == "nothing":
            raise DataError(cutoff.complaint)
        plan = replace(plan, budget=Budget(k=max(round(cutoff.pool_share * sample.population), 1)))
    size = Budget(k=read_count(options["shortlist"])) if "shortlist" in options else plan.budget.times(SHORTLIST_FACTOR)
    chooser = Chooser(engine, task.pool, plan, size)
    chooser.check_size(sample)
    return chooser


def _features(names: list[str], engine: Engine, default: Fit, target: Excerpt) -> Features:
    """Fit the features to the whole target that the default method has had, or to a part of it."""
    assert default.trained
    first, model, workers = default.trained, default.model, engine.running.workers
    if target is not default.targets[0]:
        first = Trained.of(engine.recipe.methods()[0], target, first.sample, None, engine.recipe.seed, workers)
        model = first.model(model.settings)
    return Features.fit(names, first, model, target, workers)


def _split_for_perplexity(target: Excerpt, pool: Corpus, seed: int) -> tuple[Excerpt, Perplexity]:
    """The target's start is fitted on, the next part guides the search, and its end is unseen."""
    if len(target) < MIN_TARGET:
        raise DataError(f"the target has {len(target)} different records; it takes {MIN_TARGET} to hold parts out")
    rest, unseen = split_target(target)
    fitted_on, seen = split_target(rest)
    reference = read_reference(pool, seed).sides[0].words
    return fitted_on, Perplexity(*(Yardstick(part.sides[0].words, reference) for part in (seen, unseen)))


def _learn(trials: Trials, count: int, shortlist: Shortlist, objective: Objective, seed: int) -> np.ndarray:
    """Return the mean of the best trials' weights, which owes less to luck than the very best."""

    def value_of(weights: np.ndarray) -> float:
        return objective.for_search(shortlist.chosen(weights))

    if trials.is_earlier and not isinstance(objective, OwnCommand):  # whose scale does not depend on our reading
        trials.values = list(map(value_of, trials.weights))
    search(trials, count, value_of, objective.better, seed)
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
    if gain.value <= 0:
        log.warning("on unseen data the tuned model is no better than the default method; use that, or give more data")
    interval = [gain.low, gain.high] if len(before) > 1 else None
    return {"default": before[0], "tuned": after[0], "gain": gain.value, "interval": interval}
