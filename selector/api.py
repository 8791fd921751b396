"""`Selector`: fit once, and then score, weigh or select any number of pools."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple, Self, Unpack

import numpy as np

from selector import storage
from selector.corpus.corpus import Corpus, Data, input_files
from selector.errors import UsageError
from selector.evaluation.explanation import TOP, Explanation, explain_model
from selector.files.outputs import Destination, Outputs
from selector.indexes.store import IndexedPool
from selector.keywords import Integer, Name, Options, checked, pick
from selector.methods import DEFAULT_METHOD
from selector.methods.registry import name_of
from selector.model.inputs import Inputs
from selector.model.training import export_language_models
from selector.options import (
    Amount,
    AnyMethod,
    EpochOptions,
    Epochs,
    FitMethodOptions,
    LoadOptions,
    PassageOptions,
    PoolOptions,
    ReadingOptions,
    ScheduleCommand,
    ScheduleOptions,
    SelectCommand,
    SelectOptions,
    SelectorOptions,
    WeightsOptions,
)
from selector.pipeline.history import History
from selector.pipeline.invocation import named_files
from selector.pipeline.plan import SelectionPlan, asks_only_cleaning, check_only_cleaning
from selector.pipeline.pools import Pools
from selector.pipeline.run import NOT_WEIGHED, PoolRun
from selector.pipeline.select import select
from selector.pipeline.state import SelectorState
from selector.pipeline.subset import Subset
from selector.pipeline.write import select_epochs
from selector.selection import Selection
from selector.strategies.schedule import Schedule


class ScoresAndWeights(NamedTuple):
    scores: np.ndarray
    weights: np.ndarray


class Selector:
    """Scores pool records by their closeness to a target.

    >>> s = Selector("ce-diff").fit("tweets.txt", "pool.txt")
    >>> s.select("pool.txt", k=1000).write("subset.txt", weights="weights.txt")

    A `str` or `Path` is a path, a list of `Path` is files, any other iterable is texts, and a `Corpus` is files with
    options for reading them. Keywords are the command line's options.
    """

    @checked
    def __init__(self, method: AnyMethod = DEFAULT_METHOD, **options: Unpack[SelectorOptions]) -> None:
        self._state = SelectorState.asked({"method": method, **options})
        self._pools = Pools(pick(options, ReadingOptions) | pick(options, PassageOptions))
        self._history = History.begun({"method": method, **options})

    @classmethod
    @checked
    def load(cls, path: str | os.PathLike[str], **options: Unpack[LoadOptions]) -> Self:
        """Open a saved model. The options may change what the fit has not fixed, such as `workers` and `min_ess`."""
        loaded = cls(**pick(options, ReadingOptions), **pick(options, PassageOptions))
        loaded._state = SelectorState.load(path, options)
        loaded._pools = Pools(loaded._pools.defaults, loaded=loaded._state.model)
        loaded._history = History.begun({**options, "model": path})
        return loaded

    def __repr__(self) -> str:
        return f"<Selector {self.method!r}, {'fitted' if self._state.fit else 'not fitted'}>"

    @property
    def method(self) -> str:
        return name_of(self._state.settings.method)

    @property
    def seed(self) -> int:
        return self._state.settings.seed

    @property
    def targets(self) -> list[str]:
        """The targets' names after a fit with `each`, and else nothing."""
        return list(self._state.each)

    def close(self) -> None:
        """Give up the work directory, and leave the Ray cluster. A `with` block does this at its end."""
        self._state.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @checked
    def fit(
        self,
        target: Data | Corpus | None = None,
        pool: Data | Corpus | None = None,
        **options: Unpack[FitMethodOptions],
    ) -> Self:
        """Learn from the target and a sample of the pool, or from `general` in place of that sample.

        A `query` says in words what is wanted, and `labelled` records correct a target or a query. With neither of
        those, the model learns to predict the records' `label_field`.
        With `share`, `target` and `target_pair` are lists with one entry per share, and the targets stay separate.
        With `each`, `target` is a folder, a list of targets or a dictionary of them by name. Scores and weights then
        have a column for each, in the order of `targets`, and `select_each` gives their subsets.
        """
        pools = self._pools.without_fit()
        corpus = None if pool is None and "index" not in options else pools.open_for_fit(pool, options)
        given = {"target": target, "judge": self._state.settings.judge}
        inputs = Inputs.open({**pools.defaults, **options, **given}, corpus)
        self._state, self._pools = self._state.fitted_to(inputs), pools
        self._history = self._history.with_fit({**options, "target": target, "pool": pool}, inputs, self._state)
        return self

    @checked
    def score(self, pool: Data | Corpus, **options: Unpack[PoolOptions]) -> np.ndarray:
        """Return one score per record. Higher is closer to the target; a record without tokens gets -inf."""
        may_be_few = not (options or self._pools.shapes_texts or self._state.each)
        if may_be_few and (scores := self._state.score_few(pool)) is not None:
            return scores
        run = PoolRun(self._state, self._pools.open(pool, options), SelectionPlan())
        return run.joined(map(run.scores_in, run.every_record()))

    @checked
    def weights(self, pool: Data | Corpus, **options: Unpack[WeightsOptions]) -> np.ndarray:
        """Return one β per record. Their mean is 1 over the fitted sample or, with scale="records", over this pool."""
        return self.score_and_weigh(pool, **options).weights

    @checked
    def score_and_weigh(self, pool: Data | Corpus, **options: Unpack[WeightsOptions]) -> ScoresAndWeights:
        """Return what `score` and `weights` do, from one pass."""
        run = PoolRun(self._state, self._pools.open(pool, options), SelectionPlan())
        rows = [block.without(*NOT_WEIGHED) for block in run.every_record()]
        weights = run.weigh(rows, options.get("scale", "sample")).weights
        return ScoresAndWeights(run.joined(map(run.scores_in, rows)), run.joined(weights))

    @checked
    def select(self, pool: Data | Corpus, k: Amount = None, **options: Unpack[SelectOptions]) -> Selection:
        """Choose the best records, within one budget: `k`, `fraction`, `tokens` or `threshold`.

        With none, the automatic cut-off decides. The weights have mean 1 over the selected records; with
        scale="sample", and for a shard, they are those that `weights` gives.
        """
        if self._state.each:
            raise UsageError("the selector was fitted with `each`, so call select_each")
        return self._select(pool, options if k is None else {**options, "k": k})[0]

    @checked
    def select_each(
        self, pool: Data | Corpus, k: Amount = None, **options: Unpack[SelectOptions]
    ) -> dict[str, Selection]:
        """After a fit with `each`, return by name what `select` would for every target. Each has the whole budget."""
        if not self._state.each:
            raise UsageError("select_each needs a fit with each=True")
        return dict(zip(self.targets, self._select(pool, options if k is None else {**options, "k": k})))

    def _select(self, pool: Data | Corpus, options: Options) -> list[Selection]:
        scale = options.get("scale", "sample" if self._state.resources.shard else "records")

        def choose(run: PoolRun) -> Iterable[Subset]:
            return (Subset(target, rows, scale == "sample") for target, rows in zip(run.targets, select(run)))

        is_scaled = self._state.fit and not options.keys() & {"use_scores", "sample"}
        return self._chosen(SelectCommand, pool, {**options, "scale": scale} if is_scaled else options, choose)

    @checked
    def schedule(self, pool: Data | Corpus, epochs: Epochs, **options: Unpack[ScheduleOptions]) -> list[Selection]:
        """Choose a subset per epoch: an ever smaller top of the ranking, or with strategy="sample" a fresh draw."""
        schedule = Schedule(epochs, **pick(options, EpochOptions))
        asked = {**options, "epochs": epochs, "fraction": schedule.start}
        return self._chosen(ScheduleCommand, pool, asked, lambda run: select_epochs(run, schedule))

    def _chosen(
        self, command: type, pool: Data | Corpus, options: Options, choose: Callable[[PoolRun], Iterable[Subset]]
    ) -> list[Selection]:
        corpus, others = self._pools.open(pool, options), self._pools.open_others(options)
        index = {"index": corpus.index.path} if isinstance(corpus, IndexedPool) else {}  # perhaps as given to `fit`
        inputs = self._state.files + input_files([corpus, *others.values()]) + named_files({**options, **index})
        only_cleans = not self._state.fit and asks_only_cleaning(options)
        if only_cleans:
            check_only_cleaning(options)
        plan = SelectionPlan.asked({**options, **others, **index}, only_cleans)
        may_list = command is SelectCommand and not self._state.each  # `write` may be asked for the dropped records
        run = PoolRun(self._state, corpus, replace(plan, lists_dropped=may_list))
        subsets = [subset.finish() for subset in choose(run)]
        made = self._history.of_selection(command, {**options, **index, "pool": pool}, corpus, others, self._state)
        return [Selection(subset, inputs, made) for subset in subsets]

    @checked
    def explain(self, text: Name = None, top: Integer = TOP) -> Explanation:
        """List the words and pairs that pull most toward and away from the target: in `text`, or overall."""
        return explain_model(self._state, text, TOP if top is None else top)

    def save(self, path: Destination) -> None:
        model, provenance = self._state.model, self._history.of_model(self._state)
        with Outputs(self._state.files, workers=self._state.resources.workers) as outputs:
            outputs.open_model(path).write(storage.dumps(model, provenance))

    def export_arpa(self, folder: str | os.PathLike[str]) -> None:
        """Write the language models of a newly fitted `ce-diff` or `ce` as target.arpa and pool.arpa."""
        with Outputs(self._state.files, workers=self._state.resources.workers) as outputs:
            fit = self._state.fit
            model, trained = (fit.model, fit.trained) if fit else (None, None)
            export_language_models(model, trained, folder, outputs)
