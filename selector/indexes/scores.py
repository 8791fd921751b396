"""Scores from the vectors in a pool's index."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.errors import UsageError
from selector.indexes.store import BLOCK_RECORDS, Index
from selector.methods.bert_classifier import LinearHead
from selector.methods.bert_cosine import NeighbourCosine
from selector.model.cross_fit import CrossFitted
from selector.model.model import Model
from selector.model.ranker import Ranker
from selector.progress import progress
from selector.scan.budget import Budget
from selector.scan.candidates import cut
from selector.scan.counts import Counts
from selector.scan.piece import PieceResult, ScanPlan, sifted, with_columns
from selector.scan.resources import Resources
from selector.scan.rows import Rows
from selector.scan.scan import Scan
from selector.scan.stages import Needs, Records
from selector.text.counting import highest_first
from selector.text.tokens import WORDS
from selector.threads import ordered_map

VECTORS_AT_ONCE = 2048
CANDIDATES_PER_RECORD, SPARE_CANDIDATES = 3, 5000  # that are scored exactly, for those that a budget takes
SEARCHED_SHARE = 0.5  # of the pool; for more candidates than that, all records are scored
GROWTH = 3


@dataclass(frozen=True)
class IndexScores:
    index: Index
    scorer: CrossFitted
    may_search: bool  # no filter can drop a record, so only the best matter
    workers: int

    @classmethod
    def of(cls, index: Index, model: Model, may_search: bool, workers: int) -> "IndexScores":
        is_plain = isinstance(model.ranker, Ranker) and model.ranker.languages == 1 and not model.ranker.avoider
        scorer = model.first_scorer() if is_plain else None
        if not (isinstance(scorer, CrossFitted) and isinstance(scorer.main, NeighbourCosine | LinearHead)):
            raise UsageError("--index serves a model of bert-cosine or bert-classifier, for one target and language")
        index.check_encoder(scorer.main.encoder)
        return cls(index, scorer, may_search, workers)

    def every_record(self) -> Iterator[Rows]:
        with progress("scoring", len(self.index), " records") as advance:
            for block in self.unscored():
                yield self.scored(block)
                advance(len(block))

    def unscored(self) -> Iterator[Rows]:
        for start in range(0, len(self.index), BLOCK_RECORDS):
            yield self._rows(np.arange(start, min(start + BLOCK_RECORDS, len(self.index))))

    def _rows(self, numbers: np.ndarray) -> Rows:
        """Return what a scan without a model would."""
        records = self.index.records[numbers]
        columns = {name: np.array(records[name]) for name in ("file", "skipped", "tokens", "hash")}
        scores = np.where(columns["tokens"], np.float32(0), np.float32(-np.inf))
        return Rows(index=numbers, **columns, first_hash=columns["hash"], score=scores)

    def scored(self, block: Rows) -> Rows:
        live, scores = np.flatnonzero(block["tokens"]), np.full(len(block), -np.inf, np.float32)
        parts = np.split(block["index"][live], range(VECTORS_AT_ONCE, len(live), VECTORS_AT_ONCE))
        scores[live] = np.concatenate(list(ordered_map(self._scores, parts, self.workers)))
        return block.plus(score=scores)

    def _scores(self, numbers: np.ndarray) -> np.ndarray:
        """Do as `CrossFitted` does with texts."""
        routed: Any = self.scorer
        vectors, scores = self.index.vectors(numbers), np.empty(len(numbers))
        identities = np.array(self.index.records["identity"][numbers])
        is_seen = routed.seen.contains(identities) if routed.seen else np.zeros(len(numbers), bool)
        for scorer, own in ((routed.main, ~is_seen), (routed.spare, is_seen)):
            if own.any():
                scores[own] = scorer.of_vectors(vectors[own])
        return scores

    def searched(self, budget: Budget) -> Rows | None:
        """Return rows that hold nearly all that the budget takes, unless scoring every record is about as quick."""
        main: Any = self.scorer.main
        if self.index.finder.is_exact:
            return None
        wanted = budget.limit(len(self.index)) if budget.is_size else SPARE_CANDIDATES
        if budget.tokens:
            wanted = int(budget.tokens / self.index.records["tokens"].mean()) + 1
        while (count := CANDIDATES_PER_RECORD * wanted + SPARE_CANDIDATES) < SEARCHED_SHARE * len(self.index):
            rows = self.scored(self._rows(self.index.best(main.queries(), count, self.workers)))
            rows = rows.plus(key=rows["score"])
            best = rows.take(np.sort(highest_first(rows["key"], wanted + 1)))
            if sum(map(len, cut([best], budget, self.index.__len__))) <= wanted:
                return best
            wanted *= GROWTH
        return None


class IndexScan(Scan):
    """Its rows come from the index. The pool is read only for the filters' columns, and for the chosen records."""

    sifts_on_workers = False

    def __init__(self, scores: IndexScores, pool: Corpus, plan: ScanPlan, resources: Resources, counts: Counts) -> None:
        super().__init__(pool, replace(plan, keeps_records=False), resources, counts)
        self._scores, self._pieces = scores, pool.pieces()

    def _piece_sizes(self) -> list[int]:
        return self._scores.index.manifest["pieces"]

    def _results(self) -> Iterator[tuple[int, PieceResult]]:
        """The rows are numbered through the whole pool, as if it were one piece."""
        return zip(itertools.repeat(0), self._sifted())

    def _sifted(self) -> Iterator[PieceResult]:
        scores, plan = self._scores, self._plan
        budget = plan.budgets[0] if plan.budgets and scores.may_search else None
        best = scores.searched(budget) if budget and budget.given else None
        if best is not None:
            for block in scores.unscored():
                yield PieceResult(counts=sifted(block, [], plan, self.floors.keys).counts)
            yield PieceResult([best.without("skipped", "first_hash")])
            return
        # Without a budget, a strategy will search and have its choice scored.
        blocks = scores.unscored() if budget and not budget.given else scores.every_record()
        if plan.needs.columns:
            blocks = self.derive(blocks, functools.partial(_with_columns, plan.needs))
        yield from (sifted(block, [], plan, self.floors.keys) for block in blocks)


def _with_columns(needs: Needs, rows: Rows, batch: Batch) -> Rows:
    return with_columns(needs, rows, Records(batch, WORDS))
