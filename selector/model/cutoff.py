"""The automatic cut-off: where the pool stops looking like the target."""

from dataclasses import dataclass

import numpy as np

from selector.errors import DataError
from selector.methods.mixing import separation
from selector.methods.wanted import MIN_RECORDS, Wanted, wanted_by_parts

MIN_AUC, WEAK_AUC = 0.55, 0.65
ASK = "give a budget with -k, --fraction, --tokens or --threshold"


@dataclass(frozen=True)
class Cutoff:
    threshold: float
    target_recall: float  # the share of held-out target records that reach the threshold
    pool_share: float  # the same for the pool sample
    auc: float
    finding: str  # what the pool has, as `Wanted` says; or "labelled" or "tuned", if that set the threshold
    comparison: str  # of the pool's best with the target, in words
    share_range: list[float] | None = None  # the least and the most `pool_share` that seem about as good

    @property
    def warning(self) -> str | None:
        if self.finding == "related":
            return (
                f"the pool has little that is just like the target: {self.comparison}. The cut-off keeps related "
                f"records; read some, or {ASK}"
            )
        if self.finding == "distant":
            return (
                f"the pool's best are only faintly like the target: {self.comparison}. Read some before you train on "
                f"them, or {ASK}"
            )
        if self.finding == "alike" and self.auc < WEAK_AUC:
            return (
                f"the target can hardly be told from the pool (AUC {self.auc:.2f}, where 0.5 is chance), so the "
                f"cut-off is a guess; give more examples, or {ASK}"
            )
        return self.complaint if self.finding == "nothing" else None

    @property
    def complaint(self) -> str:
        return (
            f"the pool has next to nothing like the target: {self.comparison}. Try another pool or check --field; "
            f"to take its nearest records all the same, {ASK}"
        )


def find_cutoff(target: np.ndarray, pool: np.ndarray, parts: list[Wanted]) -> Cutoff:
    """Where wanted records end or, if the pool has only related ones, where those do."""
    if min(len(target), len(pool)) < MIN_RECORDS:
        raise DataError(f"the automatic cut-off needs {MIN_RECORDS} target and {MIN_RECORDS} pool records; {ASK}")
    auc = separation(target, pool)
    if auc < MIN_AUC:
        raise DataError(f"the target cannot be told from the pool (AUC {auc:.2f}, where 0.5 is chance); {ASK}")
    wanted = wanted_by_parts(parts, target, pool)
    recall, share = (float(np.mean(scores >= wanted.threshold)) for scores in (target, pool))
    matches = np.count_nonzero(pool >= np.median(target))
    best = np.sort(pool)[-(len(pool) // 100 + 1) :]
    comparison = (
        f"{matches:,} of {len(pool):,} sampled records score as well as the median held-out target record, "
        f"and the best 1% outscore {np.mean(target < np.median(best)):.0%} of those"
    )
    return Cutoff(wanted.threshold, recall, share, auc, wanted.finding, comparison, [wanted.least, wanted.most])


def cutoff_at(threshold: float, target: np.ndarray, pool: np.ndarray, finding: str) -> Cutoff:
    """Describe the cut-off of a model whose labels, or the budget that it was tuned for, say where it is."""
    if not len(target):
        raise DataError(f"too few wanted records could be held out for an automatic cut-off; {ASK}")
    recall, share = (float(np.mean(scores >= threshold)) for scores in (target, pool))
    return Cutoff(threshold, recall, share, separation(target, pool), finding, "")
