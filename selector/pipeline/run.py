"""One use of a model on a pool: its scans, and what each target makes of them."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import Excerpt, Limits
from selector.errors import DataError, UsageError
from selector.files.spool import Spool
from selector.formats.strings import Strings
from selector.indexes.scores import IndexScan, IndexScores
from selector.indexes.store import IndexedPool
from selector.model.evidence import Cutoff
from selector.model.inputs import about
from selector.model.languages import check_model_on
from selector.model.model import ONE_TARGET, Mixture, Model
from selector.model.ranker import OWN_COLUMNS, BestPassage, Joint, Ranking
from selector.model.reranking import Reranker
from selector.model.weights import Scale, Standing
from selector.pipeline.later_filters import after_pool_filters
from selector.pipeline.plan import SelectionPlan
from selector.pipeline.state import SelectorState
from selector.scan.budget import Budget
from selector.scan.candidates import cut
from selector.scan.counts import MIN_COPY_TOKENS, Counts
from selector.scan.piece import ScanPlan
from selector.scan.rows import Rows
from selector.scan.scan import SavedScoresScan, Scan
from selector.scan.stages import Column, Needs
from selector.strategies.base import Context
from selector.strategies.per_example import PerExample
from selector.text.counting import distinct
from selector.text.table import Table
from selector.text.text import Text
from selector.text.tokens import Rules

NOT_WEIGHED = ("file", "skipped", "hash", "first_hash")  # columns that need not be kept for the weights


class Weighed(NamedTuple):
    scales: list[Scale]  # one for each target
    weights: Iterator[np.ndarray]


class PoolRun:
    """With --each it has several `targets`, which share one scan, and its scores and weights have a column for each."""

    scan: Scan  # the latest

    def __init__(self, state: SelectorState, pool: Corpus, plan: SelectionPlan) -> None:
        if state.each and not plan.uses_model:
            raise UsageError("--each cannot be combined with --use-scores, which has one score for each record")
        if state.resources.shard and (state.settings.shortlist or not plan.works_on_a_shard):
            raise UsageError(
                "a --shard can be cut only by --threshold; `selector score` the shards into one --work-dir, "
                "and then select without --shard"
            )
        if pool.passages and pool.passages.keeps_documents and not plan.uses_model:
            raise UsageError("--use-scores has one score for each document, so leave out --passages and --keep")
        self.state, self._executor = state, state.executor(pool)
        method = None if plan.only_cleans else "saved scores"
        self.model = state.model if plan.uses_model or state.fit else Model.blank({"method": method})
        if plan.uses_model:
            check_model_on(pool, self.model)
            if work_dir := state.resources.work_dir_of(pool):
                work_dir.expect(pool, self.model.ranker)
        self.pool = state.resources.own_part(pool)

        self._index_scores = None
        if isinstance(pool, IndexedPool):
            self._index_scores = IndexScores.of(pool.index, self.model, plan.may_search, state.resources.workers)
            if isinstance(plan.strategy, PerExample):
                plan = replace(plan, strategy=PerExample(self._index_scores))
        self.plan = plan.prepared(self._sample)

        self.counts = Counts(plan.lists_dropped)
        if state.each:
            models = (model.remembering(state.flattening) for model in self.model.parts)
            self.targets = [TargetRun(self, model, Counts(), name) for model, name in zip(models, state.each)]
        else:
            self.targets = [TargetRun(self, self.model, self.counts)]

    def _sample(self, records: int, nbytes: int, all_fields: bool = False) -> list[Text]:
        """Sample the whole pool, so that all of its shards are judged alike."""
        pool = self.pool.whole.replaced(passages=None, all_fields=True) if all_fields else self.pool.whole
        return Excerpt.read(pool, "pool", self.state.settings.seed, Limits(records, nbytes), self._executor).sides

    @property
    def target(self) -> "TargetRun":
        """For what cannot serve several."""
        if self.state.each:
            raise UsageError(ONE_TARGET)
        return self.targets[0]

    def for_records(self, ranker: Ranking | None) -> Ranking | None:
        """Return what scores the pool's records, which may be documents where the ranker's are passages."""
        passages = self.pool.passages
        return BestPassage(ranker, passages.tokens) if ranker and passages and passages.keeps_documents else ranker

    def scan_plan(self, budgets: Sequence[Budget]) -> ScanPlan:
        """Without budgets, every record is scored and none is filtered."""
        rankers = [self.for_records(target.model.ranker) for target in self.targets]
        ranker = Joint(list(filter(None, rankers))) if self.state.each else rankers[0]
        if not budgets:
            return ScanPlan(ranker)
        each = [_hashes_of(target.model) for target in self.targets if target.name is not None]
        copies = [_hashes_of(self.model), *each]
        return ScanPlan(ranker, self.plan.needs, budgets, self.plan.record_filters, copies, self.plan.lists_dropped)

    def start_scan(self, plan: ScanPlan) -> Scan:
        common = self.pool, plan, self.state.resources, self.counts
        if self._index_scores:
            self.scan = IndexScan(self._index_scores, *common)
        elif self.plan.saved_scores is not None:
            self.scan = SavedScoresScan(self.plan.saved_scores, *common)
        else:
            self.scan = Scan(*common)
        return self.scan

    def every_record(self, **columns: Column) -> Iterator[Rows]:
        return self.start_scan(replace(self.scan_plan([]), needs=Needs(columns))).rows()

    def spelled_scores(self, spell: Callable[[np.ndarray], Strings]) -> Iterator[Strings]:
        """Yield a line for every record. The workers spell them, which would keep one thread busy for a dozen."""
        plan = self.scan_plan([])
        columns = [f"score{number}" for number in range(len(self.state.each or ()))] or ["score"]
        rows = self.start_scan(replace(plan, finish=functools.partial(_spelled, spell, columns))).rows()
        return (block["line"] for block in rows)

    def own_columns(self, block: Rows, number: int) -> dict[str, np.ndarray]:
        """With --each, return one target's columns, under the names that they have in a run alone."""
        numbered = {name: f"{name}{number}" for name in OWN_COLUMNS if self.state.each}
        return {name: block[own] for name, own in numbered.items() if own in block.columns}

    def as_numbers(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Return the targets' numbers as users get them."""
        return np.column_stack(columns) if self.state.each else columns[0]

    def joined(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        """Return all of such numbers as one array."""
        return np.concatenate([self.as_numbers([np.empty(0, np.float32)] * len(self.targets)), *blocks])

    def scores_in(self, block: Rows) -> np.ndarray:
        return self.as_numbers([columns["score"] for columns in self._columns(block)])

    def _columns(self, block: Rows) -> list[dict[str, np.ndarray]]:
        return [block.columns | self.own_columns(block, number) for number in range(len(self.targets))]

    def weigh(self, rows: Iterable[Rows], scale_on: str) -> Weighed:
        """On the scale of the "sample", weights come as the rows do. On that of the "records", all are read first."""
        met = [Spool[Standing]() for _ in self.targets]  # the records that set the scale

        def standings_of(block: Rows) -> list[Standing]:
            return [target.model.standing_in(columns) for target, columns in zip(self.targets, self._columns(block))]

        if scale_on != "sample":
            rows = rows if isinstance(rows, Spool) else Spool(block.without(*NOT_WEIGHED) for block in rows)
            for block in rows:
                block = block.where(~block["unmet"]) if "unmet" in block.columns else block
                for spool, standing in zip(met, standings_of(block)):
                    spool.append(standing)
        scales = []
        for target, spool in zip(self.targets, met):
            with about(target.name):
                scales.append(target.model.scale(self.state.flattening, None if scale_on == "sample" else spool))
        weights = ([scale.weights(own) for scale, own in zip(scales, standings_of(block))] for block in rows)
        return Weighed(scales, map(self.as_numbers, weights))

    def facts(self, of_targets: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """Return the run's part of a summary, given what else there is to say of each target."""
        if not self.state.each:
            return self.target.facts() | of_targets[0]
        each = [{"target": target.name, **own} for target, own in zip(self.targets, of_targets)]
        return self.model.facts() | {"pool": dict(self.counts.totals), "each": each}


class TargetRun:
    """One target's part of a run. It sees what it would in a run alone."""

    def __init__(self, run: PoolRun, model: Model, counts: Counts, name: str | None = None) -> None:
        """Only with --each does it have a `name`."""
        self.run, self.model, self.counts, self.name = run, model, counts, name
        if isinstance(model.ranker, Reranker) and run.plan.uses_model:
            self.model = self._with_shortlist(model.ranker)

    def _with_shortlist(self, reranker: Reranker) -> Model:
        """Find the score at which the shortlist ends, by a pass with the first method alone."""
        run, size = self.run, self.run.state.settings.shortlist
        plan = SelectionPlan(run.plan.filters, budget=Budget(k=size) if size else run.plan.budget.times(2))
        if not plan.budget.given:
            return self.model
        ranker, copies = run.for_records(reranker.first), [_hashes_of(self.model)]
        first = ScanPlan(ranker, run.plan.needs, [plan.budget_of_scan], plan.record_filters, copies)
        scan = Scan(run.pool, first, run.state.resources)
        listed = cut(after_pool_filters(scan.candidates(), plan, scan.counts), plan.budget, scan.counts.considered)
        floor = min((float(block["score"].min()) for block in listed if len(block)), default=reranker.floor)
        return self.model.with_reranker(replace(reranker, floor=floor))

    @functools.cached_property
    def cutoff(self) -> Cutoff | None:
        """The automatic cut-off, if no budget is given."""
        return None if self.run.plan.budget.given else self.model.cutoff()

    def settled_plan(self) -> SelectionPlan:
        """Return the plan with what only the model can say: how its parts share, and where its cut-off is."""
        plan = self.run.plan
        if isinstance(self.model.ranker, Mixture):
            return plan.shared_among(self.model.ranker.shares)
        return replace(plan, budget=Budget(threshold=self.cutoff.threshold)) if self.cutoff else plan

    @property
    def part_names(self) -> list[str]:
        """Of the targets of --share. A saved model knows only their order."""
        numbered = [f"target {number}" for number in range(1, len(self.model.parts) + 1)]
        return (self.run.state.target_names or numbered) if len(numbered) > 1 else []

    def facts(self) -> dict[str, Any]:
        """The counts are complete once the rows have been read."""
        facts = self.model.facts() | {"pool": dict(self.counts.totals)}
        return facts | {"cutoff": asdict(self.cutoff)} if self.cutoff else facts

    def context(self, model: Model) -> Context:
        """Return what a strategy may know of its model, or of one of the model's parts."""
        run, flattening = self.run, self.run.state.flattening

        @functools.cache
        def weigher(share: float) -> Callable[[Rows], np.ndarray]:
            light = replace(Model.blank({}), evidence=model.evidence)  # since it goes to the workers
            return functools.partial(_weights, light, model.scale(flattening, drawn=share))

        scale = functools.cache(lambda: model.scale(flattening))

        def least_wanted() -> float:
            try:
                return model.cutoff().threshold if run.plan.uses_model else -np.inf
            except DataError:
                return -np.inf

        def log_ratios(block: Rows) -> np.ndarray:
            if not run.plan.uses_model:
                return np.zeros(len(block))
            return model.calibration.log_ratio(model.standing_in(block.columns).evidence)

        return Context(
            seed=run.state.settings.seed,
            target_words=model.target_words,
            rules=model.rules,
            log_ratios=log_ratios,
            weigher=weigher,
            weights=lambda block: scale().weights(model.standing_in(block.columns)),
            least_wanted=least_wanted,
            with_words=lambda blocks: run.scan.derive(blocks, functools.partial(_with_words, model.rules)),
            parts=[self.context(part) for part in model.parts if part is not model],
        )


def _hashes_of(model: Model) -> Table:
    """Return those of its targets' records, to count their copies by."""
    targets = [part.own_target_words for part in model.parts]
    hashes = [words.fingerprints()[words.counts >= MIN_COPY_TOKENS] for words in targets]
    return Table.of_rows(distinct(np.concatenate(hashes)).keys)


def _spelled(spell: Callable[[np.ndarray], Strings], columns: list[str], block: Rows) -> Rows:
    return block.only("index").plus(line=spell(np.column_stack([block[name] for name in columns])))


def _with_words(rules: Rules, block: Rows, batch: Batch) -> Rows:
    return block.plus(words=Text(batch.texts()[0], rules).words)


def _weights(model: Model, scale: Scale, block: Rows) -> np.ndarray:
    return scale.weights(model.standing_in(block.columns))
