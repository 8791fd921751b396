"""Random draws in proportion to a `weight` column, as a race: each record arrives at its weight's rate.

The first arrivals are a sample without replacement (Gumbel top-k). If a record may arrive again and again, they are a
sample with replacement. Times depend only on a record's number and the seed, so blocks and shards change nothing.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from selector.corpus.spool import Spool
from selector.corpus.temporary import free_temporary_bytes
from selector.errors import UsageError
from selector.native import random_uniform
from selector.selection.budget import Budget, Limit
from selector.selection.rows import Rows, in_pool_order, regroup
from selector.selection.stages import Context, Strategy
from selector.selection.supply import Supply

BYTES_PER_DRAW = 100  # of temporary space: a row of numbers, held twice while the draws are sorted


class Sample(Strategy):
    """Draws in proportion to β. The rows drawn get a `weight`: what is left of β for training to apply."""

    weighs = True

    def __init__(self, take_first: Strategy, with_replacement: bool) -> None:
        self._take_first = take_first
        self.repeats_records = with_replacement
        self.needs = replace(take_first.needs, every_record=True)

    def check_budget(self, budget: Budget) -> None:
        if self.repeats_records and budget.k:  # other budgets depend on what the scan finds
            _check_room(budget.k)

    def spend(self, rows: Supply, limit: Limit, context: Context) -> Iterator[Rows]:
        share = limit.amount / max(rows.total(limit.by_tokens), 1)
        weighed = rows.mapped(functools.partial(_weighed, context.weigher(share)))
        if self.repeats_records:
            drawn = self._take_first.spend(Supply.of(all_arrivals(weighed, limit, context.seed)), limit, context)
        else:
            arrivals = weighed.mapped(functools.partial(first_arrivals, seed=context.seed))
            kept = Spool(regroup(self._take_first.spend(arrivals, limit, context)))
            drawn = iter(kept) if kept.length == rows.total() else with_residual_weights(kept)
        return (block.plus(key=block["score"]) for block in drawn)


def _weighed(weights: Callable[[Rows], np.ndarray], block: Rows) -> Rows:
    return block.plus(weight=weights(block))


def _check_room(draws: float) -> None:
    free = free_temporary_bytes()
    if draws * BYTES_PER_DRAW > free:
        raise UsageError(
            f"--replace would make {round(draws):,} draws, but the {free / 1e9:,.1f} GB of free temporary space hold "
            f"at most {free // BYTES_PER_DRAW:,}; give a smaller budget, or set TMPDIR to a folder with more room"
        )


def _waits(block: Rows, seed: int, arrival: int) -> np.ndarray:
    waits = -np.log(random_uniform(block["index"], seed + (arrival << 32), b"draw"))
    return waits / np.maximum(block["weight"], 1e-37, dtype=float)


def _keyed(block: Rows, times: np.ndarray) -> Rows:
    return block.plus(key=-np.log(times).astype(np.float32))


def first_arrivals(block: Rows, seed: int) -> Rows:
    return _keyed(block, _waits(block, seed, 0))


def all_arrivals(rows: Supply, limit: Limit, seed: int) -> Iterator[Rows]:
    """Up to a time by which the limit has all but certainly been passed."""
    rate, total_weight, largest = _summed(rows.summaries(functools.partial(_pace, limit)))
    _check_room(limit.amount * total_weight / (rate or 1))
    horizon = (limit.amount + 8 * np.sqrt(limit.amount * largest) + 40 * largest) / (rate or 1)
    return in_pool_order(rows.changed(functools.partial(_arrivals_before, horizon, seed)))


class _Pace(NamedTuple):
    rate: float  # at which arrivals use up the limit
    weight: float
    largest_cost: int


def _pace(limit: Limit, blocks: Iterable[Rows]) -> _Pace:
    both = ((block["weight"].astype(float), limit.costs(block)) for block in blocks)
    return _summed(_Pace(float(weights @ costs), weights.sum(), int(costs.max(initial=1))) for weights, costs in both)


def _summed(paces: Iterable[_Pace]) -> _Pace:
    rates, weights, costs = zip(_Pace(0, 0, 1), *paces)
    return _Pace(sum(rates), sum(weights), max(costs))


def _arrivals_before(horizon: float, seed: int, blocks: Iterable[Rows]) -> Iterator[Rows]:
    for block in blocks:
        times, arrival = np.zeros(len(block)), 0
        while len(block):
            times = times + _waits(block, seed, arrival)
            block, times, arrival = block.where(times < horizon), times[times < horizon], arrival + 1
            yield _keyed(block, times).plus(weight=np.ones(len(block), np.float32))


def with_residual_weights(drawn: Spool[Rows]) -> Iterator[Rows]:
    """weight / P(drawn): what a draw without replacement could not apply, since it takes a record only once."""
    ends: dict[int, float] = {}
    for block in drawn:
        groups = block.columns.get("group", np.zeros(len(block), int))
        for group in np.unique(groups).tolist():
            ends[group] = min(ends.get(group, np.inf), float(block["key"][groups == group].min()))
    for block in regroup(drawn):
        groups = block.columns.get("group", np.zeros(len(block), int))
        closing = np.exp(-np.array([ends[group] for group in groups.tolist()]))
        yield block.plus(weight=(block["weight"] / -np.expm1(-block["weight"] * closing)).astype(np.float32))
