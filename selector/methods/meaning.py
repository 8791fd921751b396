"""The directions in which groups of target records lie among the pool's records, as word vectors place them."""

from dataclasses import dataclass

import numpy as np

from selector.encoders.word_space import WordSpace
from selector.text.counting import spread

POOL_RECORDS = 12_000
SPHERE = 1.5  # times its mean variance is added to the pool's in every direction
NEAR = 0.06  # of the pool steadies a direction, the nearest records most
ROUNDS = 3
OWN_SHARE = 0.3  # of the target in a steadied direction


@dataclass(frozen=True)
class Meaning:
    """Linear discriminants over records' vectors, which are of length 1 before the pool's mean is taken from them."""

    target: np.ndarray
    pool: np.ndarray
    variances: np.ndarray  # of the pool along each of its `axes`, with a mean of 1
    axes: np.ndarray

    @classmethod
    def of(cls, space: WordSpace, target_rows: np.ndarray, pool_rows: np.ndarray, workers: int) -> "Meaning":
        target = space.records(target_rows, workers)
        pool = space.records(pool_rows[spread(len(pool_rows), POOL_RECORDS)], workers)
        target -= (mean := pool.mean(axis=0))
        pool -= mean
        variances, axes = np.linalg.eigh(pool.T @ pool / len(pool))
        unit = variances.sum() / np.float32(min(pool.shape)) + np.float32(1e-9)
        target /= np.sqrt(unit)
        pool /= np.sqrt(unit)
        variances = np.maximum(variances / unit, 0)
        return cls(target, pool, variances, axes)

    def centroids(self, groups: list[np.ndarray]) -> np.ndarray:
        return np.array([self.target[rows].mean(axis=0) for rows in groups])

    def toward(self, centroids: np.ndarray) -> np.ndarray:
        """Play down the axes along which the pool varies most."""
        return centroids @ self.axes / (self.variances + np.float32(SPHERE)) @ self.axes.T

    def steadied(self, centroids: np.ndarray) -> np.ndarray:
        """Move each direction toward the pool's records that lie that way.

        They are many where the target's are few, and they lack whatever of its form the pool has no use for.
        """
        directions = self.toward(centroids)
        for _ in range(ROUNDS):
            nearest = nearness(directions @ self.pool.T) @ self.pool
            directions = self.toward(OWN_SHARE * centroids + (1 - OWN_SHARE) * nearest)
        return directions

    def covariances(self, directions: np.ndarray) -> np.ndarray:
        """Of the pool's scores in these directions."""
        turned = directions @ self.axes
        return turned * self.variances @ turned.T

    def standard(self, directions: np.ndarray) -> np.ndarray:
        """Scale each so that the pool's scores have a spread of 1."""
        return directions / np.sqrt((directions @ self.axes) ** 2 @ self.variances + np.float32(1e-12))[:, None]


def nearness(scores: np.ndarray) -> np.ndarray:
    """Return shares for the best of each row of scores, which rise with the score and sum to 1."""
    heights = np.maximum(scores - np.quantile(scores, 1 - NEAR, axis=-1, keepdims=True, method="lower"), 0)
    return heights / (heights.sum(axis=-1, keepdims=True) + np.float32(1e-9))
