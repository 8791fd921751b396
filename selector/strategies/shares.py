"""The strategy for several targets, which split the budget."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from selector.files.spool import Spool
from selector.scan.budget import Limit
from selector.scan.candidates import Candidates
from selector.scan.rows import Rows, in_pool_order, regroup, without_rows
from selector.scan.stages import Needs
from selector.strategies.base import Context, Strategy
from selector.strategies.strata import apportion


@dataclass(frozen=True)
class Shares(Strategy):
    """Each target in turn spends its share by its own scores, on the records that the earlier ones have left."""

    each: Strategy
    shares: np.ndarray

    @property
    def needs(self) -> Needs:
        return replace(self.each.needs, every_record=True)

    @property
    def weighs(self) -> bool:  # type: ignore[override]
        return self.each.weighs

    @property
    def contenders(self) -> Strategy:
        return Shares(self.each.contenders, self.shares)

    def spend(self, rows: Candidates, limit: Limit, context: Context) -> Iterator[Rows]:
        return in_pool_order(self._in_turn(rows, limit, context))

    def _in_turn(self, left: Candidates, limit: Limit, context: Context) -> Iterator[Rows]:
        quota = 0  # what one target cannot fill goes to the next
        for number, share in enumerate(apportion(limit.amount, self.shares).tolist()):
            quota += share
            ranked = left.mapped(functools.partial(_ranked_by, f"score{number}"))
            chosen = Spool(regroup(self.each.spend(ranked, replace(limit, amount=quota), context.parts[number])))
            quota = _left_of(quota, chosen, limit)
            for block in chosen:
                yield block.plus(score=block["mixed"], key=block["mixed"], target=np.full(len(block), number, np.int32))
            if number + 1 < len(self.shares):
                left = left.joined(without_rows, (block.only("index") for block in chosen))


def _ranked_by(own: str, block: Rows) -> Rows:
    return block.plus(mixed=block["score"], score=block[own], key=block[own])


def _left_of(quota: int, chosen: Spool[Rows], limit: Limit) -> int:
    """A shortlist costs more than its quota. A choice from it leaves less than the cost of a row that did not fit."""
    spent = limit.cost_of(chosen)
    if spent <= quota:
        return quota - spent
    return min(quota, max(int(limit.costs(block).max(initial=0)) for block in chosen) - 1)
