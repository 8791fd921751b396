"""The strategy in which the target's records take their nearest neighbours in turn (as in RDS+, Ivison et al. 2025)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from selector.errors import UsageError
from selector.indexes.scores import VECTORS_AT_ONCE, IndexScores
from selector.indexes.store import Index
from selector.keywords import Options
from selector.methods.bert_cosine import NeighbourCosine
from selector.native import empty, kernel
from selector.scan.budget import Limit
from selector.scan.candidates import Candidates
from selector.scan.rows import Rows
from selector.strategies.base import Context, Strategy, check_apart, check_needs

FIRST_DEPTH, GROWTH = 16, 3  # of each example's list of neighbours
SUGGESTED = 2  # records, for each place in such a list


@dataclass(frozen=True)
class PerExample(Strategy):
    """A record's rank is its turn. The run gives it a `source`."""

    source: IndexScores | None = None

    @classmethod
    def asked(cls, options: Options) -> "PerExample | None":
        check_apart(options, "per_example", "cover", "sample", "stratify", "dedup_near", "count_with")
        check_needs(options, "per_example", "index")
        return cls() if "per_example" in options else None

    def check(self, context: Context) -> None:
        self._scorer()

    def _scorer(self) -> NeighbourCosine:
        scorer = self.source.scorer.main if self.source else None
        if not (isinstance(scorer, NeighbourCosine) and scorer.pool):
            raise UsageError("--per-example needs an --index, and the method bert-cosine without --centroid")
        return scorer

    def spend(self, rows: Candidates, limit: Limit, context: Context) -> Iterator[Rows]:
        assert self.source
        index, scorer = self.source.index, self._scorer()
        costs = np.zeros(len(index), np.int32)  # 0 for a record that may not be chosen
        for block in rows:
            costs[block["index"]] = limit.costs(block)
        if not costs.any():
            return
        live = int(np.count_nonzero(index.records["tokens"]))
        turns = limit.amount / costs[costs > 0].mean() / len(scorer.target.vectors)
        depth, is_done = int(FIRST_DEPTH + GROWTH * turns), False
        while not is_done:
            lists = _neighbours(scorer, index, min(depth, live), self.source.workers)
            chosen, is_done = _take_turns(lists, costs.copy(), limit.amount, depth >= live)
            depth *= GROWTH

        keys = np.full(len(index), -np.inf, np.float32)
        keys[chosen] = -np.arange(len(chosen))
        for block in rows:
            own = block.plus(key=keys[block["index"]])
            yield self.source.scored(own.where(own["key"] > -np.inf))


def _neighbours(scorer: NeighbourCosine, index: Index, depth: int, workers: int) -> np.ndarray:
    """Return each example's nearest records, the nearest first. The index suggests some, which are measured exactly."""
    examples = scorer.target.vectors
    suggested = np.unique(index.nearest(scorer.as_queries(examples), SUGGESTED * depth, workers))
    cosines, records = np.empty((len(examples), 0), np.float32), np.empty((len(examples), 0), np.int64)
    for block in np.array_split(suggested, len(suggested) // max(depth, VECTORS_AT_ONCE) + 1):
        cosines = np.hstack([cosines, examples @ scorer.directions(index.vectors(block)).T])
        records = np.hstack([records, np.broadcast_to(block, (len(examples), len(block)))])
        if cosines.shape[1] > depth:
            kept = np.argpartition(-cosines, depth)[:, :depth]
            cosines, records = np.take_along_axis(cosines, kept, axis=1), np.take_along_axis(records, kept, axis=1)
    return np.take_along_axis(records, np.lexsort((records, -cosines)), axis=1)


@kernel
def _take_turns(lists: np.ndarray, costs: np.ndarray, amount: int, are_whole: bool) -> tuple[np.ndarray, bool]:
    """Return the records in the order taken, and whether that is all. It is not if a list proved too short."""
    examples, depth = lists.shape
    chosen, places, count = empty(min(lists.size, len(costs)), np.int64), empty(examples, np.int64), 0
    places[:] = 0
    while amount > 0:
        for example in range(examples):
            while places[example] < depth and not costs[lists[example, places[example]]]:
                places[example] += 1
            if places[example] == depth:
                return chosen[:count], are_whole
            record = lists[example, places[example]]
            if costs[record] > amount:
                return chosen[:count], True
            amount -= costs[record]
            chosen[count], costs[record] = record, 0
            count += 1
    return chosen[:count], True
