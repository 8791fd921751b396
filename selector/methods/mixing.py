"""Choose how to mix two scores, from held-out target records and the pool alone."""

from collections.abc import Sequence

import numpy as np


def best_mix(scores: np.ndarray, is_target: np.ndarray, shares: Sequence[float]) -> tuple[float, np.ndarray]:
    """The share of scores[1] that puts target records highest among the pool's (on a tie the first), and that mix."""
    mixes = {share: (1 - share) * scores[0] + share * scores[1] for share in shares}

    def depth(share: float) -> float:
        # The added 5% stops it from favouring what tells the target from its own kind in the pool.
        return round(np.log(share_above(mixes[share][is_target], mixes[share][~is_target]) + 0.05).mean(), 3)

    best = min(mixes, key=depth)
    return best, mixes[best]


def share_above(scores: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each score, the share of `among` that reaches it."""
    return 1 - np.searchsorted(np.sort(among), scores) / len(among)
