"""log β = log p_target / p_pool as a smooth, rising curve of the score, whatever method made the score.

With target and pool weighted equally, the log odds of a logistic regression between their scores are that log
ratio. Its inputs are soft steps, and their heights may not be negative.
"""

from dataclasses import dataclass

import numpy as np

from selector.methods.logistic import rising_logistic
from selector.storage import require, require_array, storable

STEPS = 12
GRID = 400
RIDGE = 0.3  # bounds the curve where one side has no records, and lets few records say little
TILT = 0.01  # keeps the curve rising beyond the last step


@storable
@dataclass(frozen=True)
class Calibration:
    """The curve, as points to interpolate between."""

    scores: np.ndarray
    log_ratios: np.ndarray

    def check_stored(self) -> None:
        require_array(self.scores, "the calibration's scores", np.float64, None)
        require_array(self.log_ratios, "the calibration's ratios", np.float64, len(self.scores))
        require(len(self.scores) and (np.diff(self.scores) > 0).all(), "the order of the calibration's scores")

    def check_made_from(self, scores: np.ndarray) -> None:
        """Check that these are one side's scores. A curve that was fitted has a point at each of their quantiles."""
        if len(self.scores) <= 2:
            return
        require(len(scores), "the number of scores")
        quantiles = np.quantile(scores.astype(float), np.linspace(0, 1, GRID))
        nearest = self.scores.take(np.searchsorted(self.scores, quantiles - 1e-9), mode="clip")
        require(np.allclose(nearest, quantiles, rtol=0, atol=2e-9), "the number of scores, or one of them,")

    def log_ratio(self, scores: np.ndarray) -> np.ndarray:
        return np.where(scores > -np.inf, np.interp(scores, self.scores, self.log_ratios), -np.inf)


def calibrate(target: np.ndarray, pool: np.ndarray) -> Calibration:
    """Both hold finite scores of records that the scorer had not seen. Without either, the curve is flat."""
    if not len(target) or not len(pool):
        return Calibration(np.zeros(1), np.zeros(1))
    levels = np.linspace(0, 1, GRID)
    points = np.sort(np.concatenate([np.quantile(target, levels), np.quantile(pool, levels)]))
    knots = np.unique(np.quantile(points, np.linspace(0.01, 0.99, STEPS)))
    if len(knots) < 2:
        return Calibration(np.zeros(1), np.zeros(1))
    widths, span = np.gradient(knots), knots[-1] - knots[0]
    reach = np.geomspace(0.05, 1000, 20) * span
    grid = np.unique(
        np.concatenate([points, np.linspace(points[0], points[-1], GRID), points[0] - reach, points[-1] + reach])
    )

    steps = np.tanh((grid[:, None] - knots) / widths) / 2

    # Each side is stood in for by its counts on the grid, scaled so that both weigh as much as the smaller.
    edges, size = (grid[1:] + grid[:-1]) / 2, min(len(target), len(pool))
    hits, misses = (np.bincount(np.searchsorted(edges, s), minlength=len(grid)) * size / len(s) for s in (target, pool))
    floor, *heights = rising_logistic(steps, hits, misses, RIDGE)
    return Calibration(grid, floor + steps @ heights + TILT * np.arcsinh((grid - knots.mean()) / span))
