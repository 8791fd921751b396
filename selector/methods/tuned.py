"""The scorer that `selector tune` saves: the default method finds a shortlist, and a mix of features orders it."""

from dataclasses import dataclass

import numpy as np

from selector.methods.base import Scorer
from selector.methods.fitting import Routed
from selector.storage import require_array, storable
from selector.text.sweeping import Sweeper
from selector.text.text import Text


@storable
@dataclass(frozen=True)
class Tuned:
    """Records whose first score reaches `floor` are the shortlist. Their mixed score stays above it."""

    first: Routed
    others: list[Scorer]
    floor: float
    means: np.ndarray  # of each feature over the shortlist; the first score is the first feature
    spreads: np.ndarray
    weights: np.ndarray
    cutoff: float  # which keeps as many records as it was tuned for

    def check_stored(self) -> None:
        for array in (self.means, self.spreads, self.weights):
            require_array(array, "the features' weights and scales", np.float64, len(self.others) + 1)

    @property
    def sweeper(self) -> Sweeper | None:
        return self.first.sweeper

    def score(self, text: Text) -> np.ndarray:
        scores = self.first.score(text).astype(np.float32)
        rows = np.flatnonzero((scores >= self.floor) & (text.counts > 0))
        if len(rows):
            listed = text.take(rows)
            scores[rows] = self.mixed(np.array([scores[rows], *(each.score(listed) for each in self.others)], float))
        return scores

    def mixed(self, features: np.ndarray) -> np.ndarray:
        """Return the scores of the records that have these features, a row for each feature."""
        standard = (features - self.means[:, None]) / self.spreads[:, None]
        height = sum(weight * row for weight, row in zip(self.weights, standard))  # BLAS would round by the batch
        # It rises with the height and is above 0, and unlike a softplus it keeps very low heights apart.
        lifted = (height + np.sqrt(height**2 + 4)) / 2
        return np.where(features[0] >= self.floor, self.floor + self.spreads[0] * lifted, features[0]).astype(
            np.float32
        )
