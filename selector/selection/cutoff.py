"""The automatic cut-off: where the pool stops looking like the target."""

from dataclasses import dataclass

import numpy as np

from selector.errors import DataError

MIN_RECORDS = 8
MIN_AUC = 0.6
ASK = "give a budget with -k, --fraction, --tokens or --threshold"


@dataclass(frozen=True)
class Cutoff:
    threshold: float
    target_recall: float  # the share of held-out target records that reach the threshold
    pool_share: float  # the same for the pool sample
    auc: float


def separation(target: np.ndarray, pool: np.ndarray) -> float:
    """How often a target record outscores a pool record (the AUC)."""
    pool = np.sort(pool)
    return float((np.searchsorted(pool, target) + np.searchsorted(pool, target, "right")).mean() / 2 / len(pool))


def find_cutoff(target: np.ndarray, pool: np.ndarray) -> Cutoff:
    """Maximise recall² / share of the pool kept, which needs no labels and peaks near the best F1 (Lee & Liu 2003)."""
    if min(len(target), len(pool)) < MIN_RECORDS:
        raise DataError(f"the automatic cut-off needs {MIN_RECORDS} target and {MIN_RECORDS} pool records; {ASK}")
    auc = separation(target, pool)
    noise = np.sqrt((1 / len(target) + 1 / len(pool)) / 12)
    if auc < max(MIN_AUC, 0.5 + 3 * noise):
        raise DataError(f"the target cannot be told from the pool (AUC {auc:.2f}, where 0.5 is chance); {ASK}")
    thresholds = np.unique(target)
    recall = 1 - np.searchsorted(np.sort(target), thresholds) / len(target)
    share = 1 - np.searchsorted(np.sort(pool), thresholds) / len(pool)
    # The added record keeps a threshold above the whole sample from winning by dividing by nothing.
    best = np.argmax(np.where(recall >= 0.5, recall**2 / (share + 1 / len(pool)), 0))
    return Cutoff(float(thresholds[best]), float(recall[best]), float(share[best]), auc)
