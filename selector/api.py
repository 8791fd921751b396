"""`Selector` and `Selection`: fit once, and then score, weigh or select any number of pools."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple, Self, Unpack

import numpy as np

from selector import storage
from selector.corpus.corpus import Corpus, Data, input_files
from selector.errors import UsageError
from selector.evaluation.explanation import TOP, Explanation, explain_model
from selector.evaluation.report import open_report
from selector.evaluation.sizes import Sizes, sizes_asked
from selector.files.outputs import Destination, Outputs
from selector.indexes.store import IndexedPool
from selector.keywords import Integer, Name, Options, checked, pick
from selector.methods import DEFAULT_METHOD
from selector.methods.registry import name_of
from selector.model.inputs import Inputs
from selector.model.training import export_language_models
from selector.options import (
    Amount,
    AnnotationOptions,
    AnyMethod,
    EpochOptions,
    Epochs,
    FitCommand,
    FitMethodOptions,
    LoadOptions,
    Output,
    PassageOptions,
    PoolOptions,
    ReadingOptions,
    ScheduleCommand,
    ScheduleOptions,
    SelectCommand,
    SelectOptions,
    SelectorOptions,
    WeightsOptions,
    WriteOptions,
)
from selector.pipeline.invocation import named_files
from selector.pipeline.plan import SelectionPlan, asks_only_cleaning, by_option, check_only_cleaning
from selector.pipeline.pools import Pools
from selector.pipeline.provenance import FROM_PYTHON, Provenance
from selector.pipeline.records import WriteChoices, as_table
from selector.pipeline.run import NOT_WEIGHED, PoolRun
from selector.pipeline.select import select
from selector.pipeline.state import SelectorState
from selector.pipeline.subset import Subset
from selector.pipeline.write import SubsetWriter, refuse_what_needs_one_target, select_epochs
from selector.scan.rows import column
from selector.strategies.schedule import Schedule
from selector.summary import Summary

FITTED_MODEL = "fitted.model"  # what a recorded command calls a model that is only in memory


class Selection:
    """A subset. Its arrays, and the records that `write` writes, are in the same order."""

    def __init__(self, subset: Subset, inputs: list[os.stat_result], provenance: Provenance) -> None:
        """`Selector` makes these, from what a run has chosen and the files that no output may replace."""
        self._subset, self._inputs, self._provenance = subset, inputs, provenance
        self._sizes: Sizes | None = None

    def __repr__(self) -> str:
        run = self._subset.run
        return f"<Selection of {len(self):,} of the {run.counts.population():,} records of {run.pool.name}>"

    def __len__(self) -> int:
        return len(self._subset)

    @property
    def indices(self) -> np.ndarray:
        """Each record's position in the pool, from 0."""
        return column(self._subset.numbers, "index", np.int64)

    @property
    def scores(self) -> np.ndarray:
        return column(self._subset.numbers, "score", np.float32)

    @property
    def weights(self) -> np.ndarray:
        return np.concatenate([np.empty(0, np.float32), *map(self._subset.weights_of, self._subset.numbers)])

    @property
    def summary(self) -> Summary:
        """It has `sizes` once `write` has been asked for those or for a report."""
        return self._summary(self._provenance)

    def _summary(self, provenance: Provenance) -> Summary:
        facts = self._subset.summary(with_weights=True) | ({"sizes": self._sizes.rows} if self._sizes else {})
        return Summary.of(facts | {"provenance": provenance.as_dict()}, self._subset.fixed_scale)

    @checked
    def write(self, output: Output, **options: Unpack[WriteOptions]) -> None:
        """Write the records in the pool's format. The files appear together and whole, or not at all.

        An `output` that is a folder, or ends in a slash, gets a shard for each file of the pool.
        """
        if self._subset.run.plan.only_cleans:
            check_only_cleaning(options)
        if self._subset.target.name is not None:
            refuse_what_needs_one_target(options)
        with Outputs(self._inputs, workers=self._subset.run.state.resources.workers) as outputs:
            for side in self._subset.run.pool.whole.sides:
                outputs.keep_out_of(side.searched, side.sources)
            asked = WriteChoices(**pick(options, WriteChoices))
            writer = SubsetWriter(output, asked, self._subset.run.pool, self._subset.run.plan, outputs)
            report = open_report(options, outputs)
            is_whole = self._provenance.group is SelectCommand and self._subset.target.name is None
            provenance = self._provenance.given(options, output=output if is_whole else FROM_PYTHON)
            writer.write(self._subset, provenance.as_dict)
            self._sizes = self._sizes or sizes_asked(self._subset, options)
            if report:
                report.write(self._subset, self._summary(provenance), self._sizes)

    @checked
    def to_arrow(self, **options: Unpack[AnnotationOptions]) -> Any:
        """Return the records as a pyarrow Table, with all their fields. `annotate` adds scores and weights."""
        subset, asked = self._subset, WriteChoices(**pick(options, WriteChoices))
        if len(subset.run.pool.sides) == 2:
            raise UsageError("the pool is a pair of corpora, which one table cannot hold; use .indices, or .write")
        annotations = asked.annotations(subset.run.pool)
        blocks = subset.with_weights(subset.records) if asked.annotate else subset.records
        named = annotations and annotations.with_targets(subset.target.part_names)
        return as_table(blocks, subset.run.scan.formats, named)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Let Polars, pandas and DuckDB take a selection as they take one another's tables."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)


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
        self._own = Provenance(FitCommand).given({"method": method, **options})
        self._fitted: Provenance | None = None
        self._used = Provenance(SelectCommand).given(pick(options, LoadOptions))

    @classmethod
    @checked
    def load(cls, path: str | os.PathLike[str], **options: Unpack[LoadOptions]) -> Self:
        """Open a saved model. The options may change what the fit has not fixed, such as `workers` and `min_ess`."""
        loaded = cls(**pick(options, ReadingOptions), **pick(options, PassageOptions))
        loaded._state = SelectorState.load(path, options)
        loaded._pools = Pools(loaded._pools.defaults, loaded=loaded._state.model)
        loaded._used = Provenance(SelectCommand).given({**options, "model": path})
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
        asked = self._own.given(options | pick({"target": target, "pool": pool}, FitCommand))
        asked = asked.as_opened(corpus, inputs.targets).fitted_with(self._state.model.settings)
        self._fitted = asked.reading(
            inputs.by_option, {**self._state.settings.options, **options, "answers": inputs.answers}
        )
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
        return self._chosen(
            pool, options, choose, self._used.given(options).given({"scale": scale} if is_scaled else {})
        )

    @checked
    def schedule(self, pool: Data | Corpus, epochs: Epochs, **options: Unpack[ScheduleOptions]) -> list[Selection]:
        """Choose a subset per epoch: an ever smaller top of the ranking, or with strategy="sample" a fresh draw."""
        schedule = Schedule(epochs, **pick(options, EpochOptions))
        asked = replace(self._used, group=ScheduleCommand).given(options, epochs=epochs)
        return self._chosen(
            pool, {**options, "fraction": schedule.start}, lambda run: select_epochs(run, schedule), asked
        )

    def _chosen(
        self, pool: Data | Corpus, options: Options, choose: Callable[[PoolRun], Iterable[Subset]], asked: Provenance
    ) -> list[Selection]:
        corpus, others = self._pools.open(pool, options), self._pools.open_others(options)
        index = {"index": corpus.index.path} if isinstance(corpus, IndexedPool) else {}  # perhaps as given to `fit`
        inputs = self._state.files + input_files([corpus, *others.values()]) + named_files({**options, **index})
        only_cleans = not self._state.fit and asks_only_cleaning(options)
        if only_cleans:
            check_only_cleaning(options)
        plan = SelectionPlan.asked({**options, **others, **index}, only_cleans)
        may_list = asked.group is SelectCommand and not self._state.each  # `write` may be asked for the dropped records
        run = PoolRun(self._state, corpus, replace(plan, lists_dropped=may_list))
        subsets = [subset.finish() for subset in choose(run)]

        asked = asked.given({"pool": pool, **index}).as_opened(corpus, [])
        asked = asked.reading({"pool": [corpus], **by_option(others)}, {**options, **index})
        if self._fitted:
            fit = self._fitted.given({}, output=FITTED_MODEL)
            asked = replace(asked.given({"model": FITTED_MODEL}), before=fit.command, model=fit.as_dict())
        elif self._state.fit:
            asked = asked.using(self._state.fit)
        return [Selection(subset, inputs, asked) for subset in subsets]

    @checked
    def explain(self, text: Name = None, top: Integer = TOP) -> Explanation:
        """List the words and pairs that pull most toward and away from the target: in `text`, or overall."""
        return explain_model(self._state, text, TOP if top is None else top)

    def save(self, path: Destination) -> None:
        model, loaded = self._state.model, self._state.fit.provenance if self._state.fit else None
        provenance = self._fitted.given({}, output=path).as_dict() if self._fitted else loaded
        with Outputs(self._state.files, workers=self._state.resources.workers) as outputs:
            outputs.open_model(path).write(storage.dumps(model, provenance))

    def export_arpa(self, folder: str | os.PathLike[str]) -> None:
        """Write the language models of a newly fitted `ce-diff` or `ce` as target.arpa and pool.arpa."""
        with Outputs(self._state.files, workers=self._state.resources.workers) as outputs:
            fit = self._state.fit
            model, trained = (fit.model, fit.trained) if fit else (None, None)
            export_language_models(model, trained, folder, outputs)
