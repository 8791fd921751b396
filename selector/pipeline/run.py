"""One use of a model on a pool: its passes, and the count of every record."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from selector.corpus.all_fields import AllFields
from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import Excerpt, Limits
from selector.corpus.passages import Documents, as_kind
from selector.errors import DataError, UsageError
from selector.indexes.pool import IndexedPool
from selector.model.evidence import Cutoff
from selector.model.languages import check_model_on
from selector.model.model import ONE_TARGET, Model
from selector.model.ranker import BestPassage, Ranking
from selector.model.reranking import Reranker
from selector.model.weights import Scale
from selector.pipeline.engine import Engine
from selector.pipeline.plan import Plan
from selector.scan.budget import Budget, eligible
from selector.scan.candidates import Supply, cut
from selector.scan.counts import Findings, Tally
from selector.scan.piece import Scan
from selector.scan.rows import Rows
from selector.scan.stages import CandidateFilter, PoolFilter, RecordFilter
from selector.strategies.base import Context
from selector.text.text import Text
from selector.text.tokens import Rules


class Run:
    serves_each = is_one_of_many = False  # with --each: the joint run, and its parts

    def __init__(self, engine: Engine, pool: Corpus, plan: Plan) -> None:
        if engine.each and not self.serves_each:
            raise UsageError(ONE_TARGET)
        if engine.running.shard and (engine.recipe.shortlist or not plan.works_on_a_shard):
            raise UsageError(
                "a --shard can be cut only by --threshold; `selector score` the shards into one --work-dir, "
                "and then select without --shard"
            )
        self.engine = engine
        uses_model = plan.source.uses_model
        if type(pool) is Documents and not uses_model:
            raise UsageError("--use-scores has one score for each document, so leave out --passages and --keep")
        self.model = engine.model if uses_model or engine.fit else Model.blank({"method": "saved scores"})
        self.runner = engine.runner(pool)
        if uses_model:
            check_model_on(pool, self.model)
        if self.runner.work_dir and uses_model:
            self.runner.work_dir.expect(pool, self.model.ranker)
        self.pool = engine.running.own_part(pool)
        if isinstance(pool, IndexedPool):
            self.runner.know(pool, pool.layout())
            plan = plan.on_index(pool.index, self.model, self.runner.workers)
        self.plan = replace(plan, filters=[each.prepared(self._sample) for each in plan.filters])
        record_filters = [each for each in self.plan.filters if isinstance(each, RecordFilter)]
        self.tally = Tally.of([part.target_words for part in self.model.parts], record_filters, plan.lists_dropped)
        self.find_shortlist()

    def find_shortlist(self) -> None:
        if isinstance(self.model.ranker, Reranker) and self.plan.source.uses_model:
            self.model = self._with_shortlist(self.model.ranker)

    def _sample(self, records: int, nbytes: int, all_fields: bool = False) -> list[Text]:
        """Sample the whole pool, so that all of its shards are judged alike."""
        pool = as_kind(AllFields, self.pool.whole) if all_fields else self.pool.whole
        return Excerpt.read(pool, "pool", self.engine.recipe.seed, Limits(records, nbytes), self.runner).sides

    @functools.cached_property
    def cutoff(self) -> Cutoff | None:
        """The automatic cut-off, if no budget is given."""
        return None if self.plan.budget.given else self.model.cutoff()

    @property
    def target_names(self) -> list[str]:
        """Of several targets. A saved model knows only their order."""
        numbered = [f"target {number}" for number in range(1, len(self.model.parts) + 1)]
        return (self.engine.target_names or numbered) if len(numbered) > 1 else []

    def facts(self) -> dict[str, Any]:
        """Return the run's part of a summary. The counts are complete once the rows have been read."""
        facts = self.model.facts() | {"pool": dict(self.tally.counts)}
        return facts | {"cutoff": asdict(self.cutoff)} if self.cutoff else facts

    def for_records(self, ranker: Ranking | None) -> Ranking | None:
        """Return what scores the pool's records, which may be documents where the ranker's are passages."""
        return BestPassage(ranker, self.pool.passage_tokens) if ranker and type(self.pool) is Documents else ranker

    def every_record(self) -> Iterator[Rows]:
        blocks = self.plan.source.every_record(Scan(self.for_records(self.model.ranker)), self.pool, self.runner)
        return self.tally.reported(map(self.tally.count, blocks), self.pool)

    def candidates(self, plan: Plan, scan: Scan, tally: Tally) -> Iterable[Rows]:
        """Score the pool and filter it. A row that comes but may not be chosen has a `key` of -inf."""
        if not plan.needs.every_record:
            return tally.reported(plan.source.candidates(scan, self.pool, self.runner, tally, plan.budget), self.pool)
        rows = plan.source.supply(scan, self.pool, self.runner, tally)
        tally.report(self.pool)
        for each in plan.filters:
            if isinstance(each, PoolFilter) and not isinstance(each, CandidateFilter):
                rows = _kept_by(each, rows, tally)
        return rows

    def _with_shortlist(self, reranker: Reranker) -> Model:
        """Find the score at which the shortlist ends, by a pass with the first method alone."""
        size = self.engine.recipe.shortlist
        shortlist = Budget(k=size) if size else self.plan.budget.times(2)
        if not shortlist.given:
            return self.model
        tally = replace(self.tally)
        plan = Plan(filters=self.plan.filters, budget=shortlist)
        scan = Scan(self.for_records(reranker.first), self.plan.needs)
        listed = cut(self.candidates(plan, scan, tally), shortlist, tally.population)
        floor = min((float(block["score"].min()) for block in listed if len(block)), default=reranker.floor)
        return self.model.with_reranker(replace(reranker, floor=floor))

    def context(self, model: Model) -> Context:
        """Return what a strategy may know of the run's model, or of one of its parts."""

        @functools.cache
        def weigher(share: float) -> Callable[[Rows], np.ndarray]:
            light = replace(Model.blank({}), evidence=model.evidence)  # since it goes to the workers
            return functools.partial(_weights, light, model.scale(self.engine.flattening, drawn=share))

        scale = functools.cache(lambda: model.scale(self.engine.flattening))

        def least_wanted() -> float:
            try:
                return model.cutoff().threshold if self.plan.source.uses_model else -np.inf
            except DataError:
                return -np.inf

        def log_ratios(block: Rows) -> np.ndarray:
            if not self.plan.source.uses_model:
                return np.zeros(len(block))
            return model.calibration.log_ratio(model.standing_in(block.columns).evidence)

        return Context(
            seed=self.engine.recipe.seed,
            target_words=model.target_words,
            rules=model.rules,
            log_ratios=log_ratios,
            weigher=weigher,
            weights=lambda block: scale().weights(model.standing_in(block.columns)),
            least_wanted=least_wanted,
            with_words=lambda blocks: self.runner.derive(
                blocks, self.pool, functools.partial(_with_words, model.rules)
            ),
            parts=[self.context(part) for part in model.parts if part is not model],
        )


def _with_words(rules: Rules, block: Rows, batch: Batch) -> Rows:
    return block.plus(words=Text(batch.texts()[0], rules).words)


def _weights(model: Model, scale: Scale, block: Rows) -> np.ndarray:
    return scale.weights(model.standing_in(block.columns))


def _kept_by(pool_filter: PoolFilter, rows: Supply, tally: Tally) -> Supply:
    judged = rows.judged(pool_filter.judge, pool_filter.grouped_by)
    tally.drop([], pool_filter.reason)
    for findings in judged.summaries(functools.partial(_dropped, pool_filter.reason, tally.lists_dropped)):
        tally.merge(findings, 0)
    return judged.mapped(_without_dropped)


def _dropped(reason: str, lists_dropped: bool, blocks: Iterable[Rows]) -> Findings:
    tally = Tally.of([], [], lists_dropped)
    tally.drop(blocks, reason)
    return tally.findings


def _without_dropped(block: Rows) -> Rows:
    return eligible(block).without("matched")
