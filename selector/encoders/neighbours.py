"""Nearest neighbours by inner product, among a model's own vectors."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from selector.encoders.encoder import unit
from selector.storage import require_array, storable

EXACT_UP_TO = 20_000
PROBES = 16
ROUNDS, SAMPLE_PER_CELL = 10, 256
QUERIES_AT_ONCE = 512


@storable
@dataclass(eq=False)
class Neighbours:
    """Exact without centroids; with them, only the vectors of the nearest few are searched."""

    vectors: np.ndarray
    centroids: np.ndarray | None = None

    @classmethod
    def among(cls, vectors: np.ndarray, seed: int) -> "Neighbours":
        if len(vectors) <= EXACT_UP_TO:
            return cls(vectors)
        cells = int(np.sqrt(len(vectors)))
        sample = vectors[np.random.default_rng(seed).permutation(len(vectors))[: cells * SAMPLE_PER_CELL]]
        centroids = sample[:cells].copy()
        for _ in range(ROUNDS):  # k-means on the sphere; scikit-learn's is not, and its cells miss more neighbours
            for cell, members in enumerate(_by_cell(sample, centroids)):
                if len(members):
                    centroids[cell] = unit(members.sum(axis=0))
        return cls(vectors, centroids)

    def check_stored(self) -> None:
        require_array(self.vectors, "the neighbours", np.float32, None, None)
        if self.centroids is not None:
            cells = int(np.sqrt(len(self.vectors)))
            require_array(self.centroids, "the centroids", np.float32, cells, self.vectors.shape[1])

    def __reduce__(self) -> tuple[Any, ...]:
        return Neighbours, (self.vectors, self.centroids)

    def mean_neighbour(self, queries: np.ndarray, k: int) -> np.ndarray:
        """Return the slope of `mean_similarity` at each of a few queries."""
        return np.array([self.vectors[np.argsort(row)[-k:]].mean(axis=0) for row in queries @ self.vectors.T])

    def mean_similarity(self, queries: np.ndarray, k: int) -> np.ndarray:
        """Return each query's mean product with its k nearest vectors, or with as many as are found."""
        means = np.empty(len(queries))
        for start in range(0, len(queries), QUERIES_AT_ONCE):
            some = queries[start : start + QUERIES_AT_ONCE]
            best = _highest(some @ self.vectors.T if self.centroids is None else self._probed(some, k), k)
            found = best != -np.inf
            means[start : start + len(some)] = best.sum(axis=1, dtype=float, where=found) / found.sum(axis=1).clip(1)
        return means

    def _probed(self, queries: np.ndarray, k: int) -> np.ndarray:
        """Return each query's k highest products in each of its nearest cells, and -inf for those that a cell lacks."""
        assert self.centroids is not None
        nearest = np.argsort(queries @ self.centroids.T)[:, -PROBES:]
        products = np.full((*nearest.shape, k), -np.inf, np.float32)
        for cell in np.unique(nearest):
            rows, probes = np.nonzero(nearest == cell)
            best = _highest(queries[rows] @ self._cells[cell].T, k)
            products[rows, probes, : best.shape[1]] = best
        return products.reshape(len(queries), -1)

    @functools.cached_property
    def _cells(self) -> list[np.ndarray]:
        assert self.centroids is not None
        return _by_cell(self.vectors, self.centroids)


def _by_cell(vectors: np.ndarray, centroids: np.ndarray) -> list[np.ndarray]:
    """Return the vectors that are nearest to each centroid."""
    blocks = np.split(vectors, range(QUERIES_AT_ONCE, len(vectors), QUERIES_AT_ONCE))
    owners = np.concatenate([(block @ centroids.T).argmax(axis=1) for block in blocks])
    return [vectors[owners == cell] for cell in range(len(centroids))]


def _highest(values: np.ndarray, k: int) -> np.ndarray:
    """Return up to k of each row, which is reordered in place."""
    if k < values.shape[1]:
        values.partition(-k)
    return values[:, -k:]
