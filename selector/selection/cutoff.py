"""The automatic cut-off: where the pool stops looking like the target."""

from dataclasses import dataclass

import numpy as np

from selector.errors import DataError
from selector.methods.mixing import share_above
from selector.selection.likeness import MIN_RECORDS, judge_likeness

MIN_AUC = 0.6
ASK = "give a budget with -k, --fraction, --tokens or --threshold"


@dataclass(frozen=True)
class Cutoff:
    threshold: float
    target_recall: float  # the share of held-out target records that reach the threshold
    pool_share: float  # the same for the pool sample
    auc: float
    finding: str  # what the pool has, as `Likeness` says; or "labelled" or "tuned", if that set the threshold
    comparison: str  # of the pool's best with the target, in words

    @property
    def warning(self) -> str | None:
        if self.finding == "related":
            return (
                f"the pool has little that is just like the target: {self.comparison}. The cut-off keeps the related "
                f"records that stand apart from the rest; read some, or {ASK}"
            )
        if self.finding == "distant":
            return (
                f"the pool's best are only faintly like the target: {self.comparison}. Read some before you train on "
                f"them, or {ASK}"
            )
        return self.complaint if self.finding == "nothing" else None

    @property
    def complaint(self) -> str:
        return (
            f"the pool has next to nothing like the target: {self.comparison}. Try another pool or check --field; "
            f"to take its nearest records all the same, {ASK}"
        )


def separation(target: np.ndarray, pool: np.ndarray) -> float:
    """How often a target record outscores a pool record (the AUC)."""
    pool = np.sort(pool)
    return float((np.searchsorted(pool, target) + np.searchsorted(pool, target, "right")).mean() / 2 / len(pool))


def find_cutoff(target: np.ndarray, pool: np.ndarray, same_source: float = 1.0) -> Cutoff:
    """Where wanted records end or, if the pool has only related ones, where those do."""
    if min(len(target), len(pool)) < MIN_RECORDS:
        raise DataError(f"the automatic cut-off needs {MIN_RECORDS} target and {MIN_RECORDS} pool records; {ASK}")
    auc = separation(target, pool)
    noise = np.sqrt((1 / len(target) + 1 / len(pool)) / 12)
    if auc < max(MIN_AUC, 0.5 + 3 * noise):
        raise DataError(f"the target cannot be told from the pool (AUC {auc:.2f}, where 0.5 is chance); {ASK}")
    likeness = judge_likeness(target, pool, same_source)
    threshold = _best_balance(target, pool) if likeness.related_from is None else likeness.related_from
    recall, share = (float(np.mean(scores >= threshold)) for scores in (target, pool))
    best = np.sort(pool)[-(len(pool) // 100 + 1) :]
    comparison = (
        f"{likeness.matches:,} of {len(pool):,} sampled records score as well as the median held-out target record, "
        f"and the best 1% outscore {np.mean(target < np.median(best)):.0%} of those"
    )
    return Cutoff(threshold, recall, share, auc, likeness.finding, comparison)


def cutoff_at(threshold: float, target: np.ndarray, pool: np.ndarray, finding: str) -> Cutoff:
    """Describe the cut-off of a model whose labels, or the budget that it was tuned for, say where it is."""
    if not len(target):
        raise DataError(f"too few wanted records could be held out for an automatic cut-off; {ASK}")
    recall, share = (float(np.mean(scores >= threshold)) for scores in (target, pool))
    return Cutoff(threshold, recall, share, separation(target, pool), finding, "")


def _best_balance(target: np.ndarray, pool: np.ndarray) -> float:
    """Maximise recall² / share of the pool kept, which needs no labels and peaks near the best F1 (Lee & Liu 2003)."""
    thresholds = np.unique(target)
    recall, share = share_above(thresholds, target), share_above(thresholds, pool)
    # The added record keeps a threshold above the whole sample from winning by dividing by nothing.
    best = np.argmax(np.where(recall >= 0.5, recall**2 / (share + 1 / len(pool)), 0))
    return float(thresholds[best])
