"""A selector's settings and its model: all that a pass over a pool depends on."""

import os
from dataclasses import dataclass, replace

from selector.compiling.crew import compiling_ahead
from selector.corpus.corpus import Corpus
from selector.errors import UsageError, flag
from selector.files.urls import without_secrets
from selector.indexes.pool import IndexedPool
from selector.keywords import Options, pick
from selector.memory import release_freed
from selector.methods.registry import name_of
from selector.model.checks import check_field_is_read
from selector.model.each import fit_each
from selector.model.fit import Fit, fit
from selector.model.inputs import Inputs
from selector.model.model import Model, Panel
from selector.model.recipe import Recipe
from selector.model.weights import Flattening
from selector.options import FlatteningOptions, LoadOptions, MethodChoice
from selector.scan.runner import Runner
from selector.scan.running import Running

RUNNING = ("workers", "ray", "work_dir", "shard")


@dataclass(frozen=True)
class Engine:
    recipe: Recipe
    running: Running
    flattening: Flattening
    fit: Fit | None = None
    target_names: list[str] | None = None

    @classmethod
    def asked(cls, options: Options, loaded: Fit | None = None) -> "Engine":
        recipe = Recipe.asked(options)
        if not loaded:
            recipe.methods()  # to refuse wrong ones before anything is read
        running = Running(**{name: options[name] for name in RUNNING if name in options})
        return cls(recipe, running, Flattening(**pick(options, FlatteningOptions)), loaded)

    @classmethod
    def load(cls, path: str | os.PathLike[str], options: Options) -> "Engine":
        loaded = Fit.load(path, options)
        fixed = [name for name in pick(options, MethodChoice) if name not in LoadOptions.__annotations__]
        if fixed:
            name = without_secrets(os.fspath(path))
            raise UsageError(f"{flag(fixed[0])} was fixed when {name} was fitted; leave it out, or fit again")
        if "each" in options and not isinstance(loaded.model.ranker, Panel):
            raise UsageError(
                f"{without_secrets(os.fspath(path))} was fitted without --each; leave it out, or fit again"
            )
        remembered = pick(loaded.model.settings, MethodChoice) | pick(loaded.model.settings, FlatteningOptions)
        return cls.asked(remembered | dict(options), loaded)

    def fitted_to(self, inputs: Inputs) -> "Engine":
        if inputs.pool and not inputs.pool.sources and (self.running.ray or self.running.work_dir):
            raise UsageError("`ray` and `work_dir` need a pool of files; save these texts, or leave both out")
        check_field_is_read(inputs)
        if inputs.names and "target_lm" in self.recipe.options:
            raise UsageError("--each and --target-lm cannot be combined")
        fitting = fit_each if inputs.names and not isinstance(inputs.pool, IndexedPool) else fit
        with compiling_ahead(name_of(self.recipe.method), self.running.workers):
            fitted = fitting(self.recipe, inputs, self.runner(inputs.pool), self.flattening)
        release_freed()
        names = [target.name for target in inputs.targets]
        return replace(self, fit=fitted, target_names=names if len(set(names)) == len(names) else None)

    @property
    def model(self) -> Model:
        if not self.fit:
            raise UsageError("the selector is not fitted yet; call fit(target, pool) or Selector.load(path)")
        return self.fit.model.remembering(self.flattening)

    @property
    def each(self) -> list[str]:
        """The targets' names, if the model was fitted with --each."""
        ranker = self.fit and self.fit.model.ranker
        return ranker.names if isinstance(ranker, Panel) else []

    @property
    def files(self) -> list[os.stat_result]:
        """The inputs of the fit, which no output may replace."""
        return self.fit.files if self.fit else []

    def runner(self, pool: Corpus | None) -> Runner:
        return self.running.runner(pool, self.recipe.wants_gpu)
