"""Does the pool have records like the target's, only related ones, or nothing of the kind?

Held-out target records show how wanted text scores. Where the pool has such text, its best scores spread through the
target's range. Otherwise they die out at that range's lower end.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from selector.methods.mixing import depth

MIN_RECORDS = 8  # of target and of pool, to tell anything
FEW_RECORDS, FEW_SHARE = 40, 0.01  # of the sample, that match the target's median
STRAYS = 5
EVEN, FULL, THIN = 0.5, 0.35, 0.1  # depths
GROUP_SHARES = np.geomspace(0.01, 0.45, 30)
MIN_GROUP = 20  # records
LARGE_GROUP = 0.04  # of the sample
WIDER = 3.5  # times the matches
OTHER_SOURCE = 0.3
MIN_STEP = 1.55  # how much wider a group's scores spread than those just below. A normal tail gives 0.8.
MIN_NEARNESS = 0.33  # of the way from the pool's median score to the target's


@dataclass(frozen=True)
class Likeness:
    finding: Literal["alike", "related", "distant", "nothing"]
    matches: int  # sampled pool records that score as well as the target's median
    resemblance: float  # from 0 to 1: how well the pool's best can stand in for the target
    related_from: float | None = None  # the score at which the related records begin


def judge_likeness(target: np.ndarray, pool: np.ndarray, same_source: float = 1.0) -> Likeness:
    """Both are finite scores of records that the scorer has not seen. `same_source` is as the fit found it."""
    matches = int(np.count_nonzero(pool >= np.median(target))) if len(target) else 0
    if min(len(target), len(pool)) < MIN_RECORDS:
        return Likeness("alike", matches, 1.0)
    reached = depth(target, pool)
    is_few = matches < min(FEW_RECORDS, FEW_SHARE * len(pool))
    is_alike = (matches > STRAYS and reached >= EVEN) if is_few else reached >= THIN

    start = _start_of_group(target, pool)
    group = pool[:0] if start is None else pool[pool >= start]
    if is_alike:  # a scorer that has gone by the subject alone may match the best of a much wider group
        is_related = same_source < OTHER_SOURCE and len(group) > WIDER * matches
    else:  # any pool has a few records that are least unlike the target
        is_related = len(group) > (0 if matches > STRAYS else LARGE_GROUP * len(pool))
    if is_related:
        nearness = (np.median(group) - np.median(pool)) / (np.median(target) - np.median(pool))
        return Likeness("related", matches, float(np.sqrt(np.clip(nearness, 0, 1))), start)
    return Likeness("alike" if is_alike else "nothing" if is_few else "distant", matches, min(reached / FULL, 1.0))


def _start_of_group(target: np.ndarray, pool: np.ndarray) -> float | None:
    """The score above which a group of pool records stands apart from the rest, toward the target.

    Scores fall ever faster along the tail of one kind of text. Where another kind takes over, they spread out again.
    """

    def score_at(shares: np.ndarray | float) -> np.ndarray:
        return np.quantile(pool, 1 - np.minimum(shares, 0.9))

    above = score_at(GROUP_SHARES / 2.5) - score_at(GROUP_SHARES)
    below = score_at(GROUP_SHARES) - score_at(GROUP_SHARES * 2.2)
    # The step peaks a little below the group, which starts halfway between its own middle and the records below it.
    starts = (score_at(0.35 * GROUP_SHARES) + score_at(2 * GROUP_SHARES)) / 2
    middle = score_at(0.5)
    is_near = score_at(GROUP_SHARES / 2) - middle >= MIN_NEARNESS * (np.median(target) - middle)
    is_possible = is_near & (starts < np.quantile(target, 0.4)) & (GROUP_SHARES * len(pool) >= MIN_GROUP) & (below > 0)
    steps = np.where(is_possible, above / np.maximum(below, 1e-30), 0)
    return float(starts[steps.argmax()]) if steps.max() >= MIN_STEP else None
