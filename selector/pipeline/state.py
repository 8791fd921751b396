"""A selector's settings and its model: all that a pass over a pool depends on."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import Excerpt
from selector.errors import UsageError, flag
from selector.files.urls import without_secrets
from selector.formats.in_memory import refuse_names
from selector.formats.strings import Strings
from selector.indexes.fitting import train_on_index
from selector.indexes.store import IndexedPool
from selector.keywords import Options, pick
from selector.model.checks import check_field_is_read
from selector.model.fit import Background, Fit, fit_targets, prepare
from selector.model.inputs import Inputs
from selector.model.model import Model, Panel
from selector.model.preparing import within_bounds
from selector.model.settings import FitSettings
from selector.model.weights import Flattening
from selector.native import release_freed
from selector.options import FlatteningOptions, LoadOptions, MethodChoice
from selector.scan.resources import Resources
from selector.text.text import Text
from selector.threads import Executor

FEW = 8  # too few texts to warn of anything about a pool, which is most of what a run would cost


@dataclass(frozen=True)
class SelectorState:
    settings: FitSettings
    resources: Resources
    flattening: Flattening
    fit: Fit | None = None
    target_names: list[str] | None = None

    @classmethod
    def asked(cls, options: Options, loaded: Fit | None = None) -> "SelectorState":
        settings = FitSettings.asked(options)
        if not loaded:
            settings.methods()  # to refuse wrong ones before anything is read
        return cls(
            settings, Resources(**pick(options, Resources)), Flattening(**pick(options, FlatteningOptions)), loaded
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str], options: Options) -> "SelectorState":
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

    def fitted_to(self, inputs: Inputs) -> "SelectorState":
        if inputs.pool and not inputs.pool.sources and (self.resources.ray or self.resources.work_dir):
            raise UsageError("`ray` and `work_dir` need a pool of files; save these texts, or leave both out")
        check_field_is_read(inputs)
        if inputs.names and "target_lm" in self.settings.options:
            raise UsageError("--each and --target-lm cannot be combined")
        fitted = self._fit(inputs)
        release_freed()
        names = [target.name for target in inputs.targets]
        return replace(self, fit=fitted, target_names=names if len(set(names)) == len(names) else None)

    def _fit(self, inputs: Inputs) -> Fit:
        """Fit a model, or take the one that the work directory has from the same inputs."""
        settings, executor, files = self.settings, self.executor(inputs.pool), inputs.files()
        if isinstance(inputs.pool, IndexedPool):
            trained, remembered = train_on_index(settings, inputs, inputs.pool, executor)
            return Fit(trained.model(dict(remembered)).with_reading_of(inputs.pool), files, trained=trained)
        pending, work_dir = prepare(settings, inputs, executor), self.resources.work_dir_of(inputs.pool)
        facts, saved = pending.facts() if work_dir else {}, None
        if work_dir:
            saved = work_dir.saved_model(facts, lambda: prepare(settings, inputs, executor).facts(), settings.options)
        found = Fit(saved, targets=pending.targets) if saved else pending.train()
        model = found.model.with_reading_of(inputs.pool or inputs.general or inputs.labelled)
        if work_dir and not saved:
            work_dir.save_model(facts, model.remembering(self.flattening))
        return replace(found, model=model, files=files, again=pending.again, judging=pending.judging)

    def fit_to_text(self, target: Excerpt, pool: Corpus) -> Fit:
        return fit_targets(self.settings, [within_bounds(target, self.settings)], Background(pool), self.executor(pool))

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

    def executor(self, pool: Corpus | None) -> Executor:
        """Lock the work directory and join the cluster, if the pool has any use for them."""
        if isinstance(pool, IndexedPool) and (self.resources.work_dir or self.resources.shard):
            raise UsageError("with --index there is no scan to keep or to split; leave out --work-dir and --shard")
        self.resources.work_dir_of(pool)
        return self.resources.executor(pool)

    def score_few(self, texts: Any) -> np.ndarray | None:
        """Score a handful of strings at once, as a server does for each request. Return None if it takes a run."""
        is_few = type(texts) is list and 0 < len(texts) <= FEW and all(type(text) is str for text in texts)
        ranker = self.fit.model.ranker if self.fit else None
        if not (is_few and ranker) or self.resources.shard or self.settings.shortlist:
            return None
        refuse_names(texts)
        stored = Strings.from_texts(text.removesuffix("\n") for text in texts)
        return ranker.score([Text.of_stored(stored, ranker.rules)[0]])
