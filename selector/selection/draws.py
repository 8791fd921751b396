"""Random draws in proportion to a `weight` column, as a race: each record arrives at its weight's rate.

The first arrivals are a sample without replacement (Gumbel top-k). If a record may arrive again and again, they are a
sample with replacement. Times depend only on a record's number and the seed, so blocks and shards change nothing.
"""

from collections.abc import Iterator

import numpy as np

from selector.corpus.spool import Spool
from selector.native import random_uniform
from selector.selection.budget import costs
from selector.selection.rows import Rows, in_pool_order, regroup


def _waits(block: Rows, seed: int, arrival: int) -> np.ndarray:
    waits = -np.log(random_uniform(block["index"], seed + (arrival << 32), b"draw"))
    return waits / np.maximum(block["weight"], 1e-37, dtype=float)


def _keyed(block: Rows, times: np.ndarray) -> Rows:
    return block.plus(key=-np.log(times).astype(np.float32))


def first_arrivals(block: Rows, seed: int) -> Rows:
    return _keyed(block, _waits(block, seed, 0))


def all_arrivals(rows: Spool[Rows], limit: int, by_tokens: bool, seed: int) -> Iterator[Rows]:
    """Up to a time by which the limit has all but certainly been passed."""
    rate = sum(float(block["weight"].astype(float) @ costs(block, by_tokens)) for block in rows)
    largest = max((int(costs(block, by_tokens).max()) for block in rows), default=1)
    horizon = (limit + 8 * np.sqrt(limit * largest) + 40 * largest) / (rate or 1)

    def arrivals() -> Iterator[Rows]:
        for block in rows:
            times, arrival = np.zeros(len(block)), 0
            while len(block):
                times = times + _waits(block, seed, arrival)
                block, times, arrival = block.where(times < horizon), times[times < horizon], arrival + 1
                yield _keyed(block, times).plus(weight=np.ones(len(block), np.float32))

    return in_pool_order(arrivals())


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
