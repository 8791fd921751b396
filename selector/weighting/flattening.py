"""From log ratios to weights that are safe to train on: flattened to an effective sample size, with mean 1."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from selector.weighting.calibration import Calibration

BINS = 1 << 16


@dataclass(frozen=True)
class Scale:
    """β = exp(exponent * log ratio - offset). The rest describes the records on which it was fixed."""

    calibration: Calibration
    exponent: float
    offset: float
    effective_size: float = 0.0
    records: int = 0  # with tokens

    def weights(self, scores: np.ndarray) -> np.ndarray:
        return self._exact(scores).astype(np.float32)

    def _exact(self, scores: np.ndarray) -> np.ndarray:
        weights = np.zeros(len(scores))
        live = scores > -np.inf
        weights[live] = np.exp(np.clip(self.exponent * self.calibration.log_ratio(scores[live]) - self.offset, -80, 80))
        return weights

    def describe(self) -> dict[str, float]:
        return {
            "exponent": self.exponent,
            "effective_sample_size": self.effective_size,
            "effective_share": self.effective_size / max(self.records, 1),
        }


def fix_scale(calibration: Calibration, scores: Callable[[], Iterable[np.ndarray]], min_ess: float) -> Scale:
    """The largest exponent up to 1 that leaves `min_ess` of the records effective. Reads the scores twice."""
    low, high = calibration.log_ratios[0], calibration.log_ratios[-1]
    width = max(high - low, 1e-9) / (BINS - 1)
    counts = np.zeros(BINS)
    for block in scores():
        bins = np.rint((calibration.log_ratio(block[block > -np.inf]) - low) / width).astype(np.int64)
        counts += np.bincount(np.clip(bins, 0, BINS - 1), minlength=BINS)
    used = np.flatnonzero(counts)
    if not len(used):
        return Scale(calibration, 1.0, 0.0)
    exponent = _exponent((used - used[-1]) * width, counts[used], min_ess)

    rough = Scale(calibration, exponent, exponent * (low + used[-1] * width))
    rows, total, squares = 0, 0.0, 0.0
    for block in scores():
        weights = rough._exact(block)
        rows, total, squares = rows + len(block), total + weights.sum(), squares + np.square(weights).sum()
    # Rounded, so that how the sums were grouped into blocks does not reach the weights.
    offset = round(rough.offset + float(np.log(total / rows)), 9)
    return Scale(calibration, exponent, offset, float(total**2 / squares), int(counts.sum()))


def _exponent(log_ratios: np.ndarray, counts: np.ndarray, min_ess: float) -> float:
    def enough(exponent: float) -> bool:
        weights = np.exp(exponent * log_ratios)
        share = (counts * weights).sum() ** 2 / (counts * weights**2).sum() / counts.sum()
        return share >= min_ess * 1.001  # the margin covers the binning

    if enough(1.0):
        return 1.0
    low, high = 0.0, 1.0
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if enough(middle) else (low, middle)
    return low
