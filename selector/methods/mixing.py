"""Judge scores and mixes of them, from held-out target records and the pool alone."""

from collections.abc import Sequence

import numpy as np

STRAYS = 2  # pool records that may score well by chance


def best_mix(scores: np.ndarray, is_target: np.ndarray, shares: Sequence[float]) -> tuple[float, np.ndarray]:
    """The share of scores[1] that puts target records highest among the pool's (on a tie the first), and that mix."""
    mixes = {share: (1 - share) * scores[0] + share * scores[1] for share in shares}

    best = min(mixes, key=lambda share: lowness(mixes[share][is_target], mixes[share][~is_target]))
    return best, mixes[best]


def lowness(target: np.ndarray, pool: np.ndarray) -> float:
    """How far down among the pool's the target's scores are; the less the better."""
    # The added 5% stops it from favouring what tells the target from its own kind in the pool.
    return round(np.log(share_above(target, pool) + 0.05).mean(), 3)


def share_above(scores: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each score, the share of `among` that reaches it."""
    return 1 - np.searchsorted(np.sort(among), scores) / len(among)


def rescaled(scores: np.ndarray, own: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Put scores on another scale, where the rising `own` scores are the `reference` ones."""
    return np.interp(scores, own, reference) + (scores - np.clip(scores, own[0], own[-1]))


def depth(target: np.ndarray, pool: np.ndarray) -> float:
    """How far the pool's scores reach into the target's, leaving out a few strays.

    It is 1 if the pool is as dense in the target's best quarter as in its best four fifths, as it is where it has text
    of the target's kind. It is 0 if the pool dies out before that quarter.
    """
    best, most = (int(np.count_nonzero(pool >= np.quantile(target, 1 - share))) for share in (0.25, 0.8))
    return max(best - STRAYS, 0) / 0.25 / max(most / 0.8, 1)


def separation(target: np.ndarray, pool: np.ndarray) -> float:
    """How often a target record outscores a pool record (the AUC)."""
    pool = np.sort(pool)
    return float((np.searchsorted(pool, target) + np.searchsorted(pool, target, "right")).mean() / 2 / len(pool))
