"""Cosine similarity to the target's vectors, and what the methods on a transformer's vectors share."""

import functools
import os
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from selector.encoders.encoder import (
    DEFAULT_ENCODER,
    Encoder,
    VectorSource,
    check_whitening,
    directions,
    unit,
    whitening_of,
)
from selector.errors import UsageError, check_range
from selector.methods.base import Method, Scorer, Split
from selector.storage import require, require_array, storable
from selector.text.counting import spread
from selector.text.text import Text

EXACT_UP_TO = 20_000
PROBES = 16
ROUNDS, SAMPLE_PER_CELL = 10, 256  # of k-means
QUERIES_AT_ONCE = 512

ENOUGH = 100  # target records, at which their neighbourhoods count half
ANCHORS = 32


@dataclass(frozen=True)
class EmbeddingMethod(Method):
    encoder: str | os.PathLike[str] = DEFAULT_ENCODER
    device: str | None = None
    cache: str | os.PathLike[str] | None = None
    batch_size: int | None = None
    prompt: str | None = None
    layers: str | None = None
    _encoder: Any = field(default=None, repr=False)

    sample_size: ClassVar[int] = 6000

    @property
    def prefers_all_layers(self) -> bool:
        return True

    def prepare(self, target: Text, sample: Text) -> Method:
        encoder = self._encoder or Encoder.asked(vars(self), self.prefers_all_layers)
        encoder.vectors(target)
        encoder.vectors(sample)
        return replace(self, _encoder=encoder)

    def seconds_per_byte(self) -> float:
        return self._encoder.network.pace()


def mean_vector(vectors: np.ndarray) -> np.ndarray:
    """Zero if there are none."""
    return vectors.sum(axis=0) / max(len(vectors), 1)


@storable
@dataclass(eq=False)
class Neighbours:
    """The nearest by inner product. Exact without centroids; with them, only the nearest few cells are searched."""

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


@storable
@dataclass(frozen=True)
class NeighbourCosine:
    """The cosine to the target's mean, plus the mean cosine to the nearest target vectors less that to the pool's.

    Without the last term, records in any dense region would look close to everything.
    """

    encoder: VectorSource
    centre: np.ndarray
    k: int
    target: Neighbours
    pool: Neighbours | None
    whitening: np.ndarray | None = None
    toward: np.ndarray | None = None  # from the pool's mean direction to the target's
    neighbour_weight: float = 1.0

    def check_stored(self) -> None:
        require_array(self.centre, "the centre", np.float32, self.target.vectors.shape[1])
        check_whitening(self.centre, self.whitening)
        require(isinstance(self.k, int) and self.k >= 1 and len(self.target.vectors), "the number of neighbours")
        if self.pool:
            require_array(self.pool.vectors, "the pool's vectors", np.float32, None, len(self.centre))

    def directions(self, vectors: np.ndarray) -> np.ndarray:
        return directions(vectors, self.centre, self.whitening)

    def score(self, text: Text) -> np.ndarray:
        return self.of_vectors(self.encoder.vectors(text))

    def of_vectors(self, vectors: np.ndarray) -> np.ndarray:
        own = self.directions(vectors)
        scores = self.target.mean_similarity(own, self.k)
        if self.pool:
            scores -= self.pool.mean_similarity(own, self.k)
        return scores if self.toward is None else own @ self.toward + self.neighbour_weight * scores

    def queries(self) -> np.ndarray:
        """Return linear functions of a vector, one of which is close to the score wherever that is high.

        They are its slopes at some of the target's records.
        """
        anchors = self.target.vectors[spread(len(self.target.vectors), ANCHORS)]
        slopes = self.target.mean_neighbour(anchors, self.k)
        if self.pool and len(self.pool.vectors):
            slopes -= self.pool.mean_neighbour(anchors, self.k)
        return self.as_queries(slopes if self.toward is None else self.toward + self.neighbour_weight * slopes)

    def as_queries(self, directions: np.ndarray) -> np.ndarray:
        return directions if self.whitening is None else directions @ self.whitening


@dataclass(frozen=True)
class BertCosine(EmbeddingMethod):
    """`centroid` gives Aharoni & Goldberg's Domain-Cosine."""

    neighbours: int | None = None
    centroid: bool = False

    def __post_init__(self) -> None:
        check_range("neighbours", self.neighbours, 1, 2048)
        if self.neighbours and self.centroid:
            raise UsageError("give --neighbours or --centroid, not both")

    @property
    def prefers_all_layers(self) -> bool:
        return not self.centroid

    def train(self, split: Split) -> Scorer:
        target, pool = self._encoder.vectors(split.target), self._encoder.vectors(split.pool)
        if self.centroid:
            centroid = unit(mean_vector(target))
            return NeighbourCosine(self._encoder, np.zeros_like(centroid), 1, Neighbours(centroid[None]), None)
        centre, whitening = whitening_of(pool)
        target, pool = (directions(vectors, centre, whitening) for vectors in (target, pool))
        return NeighbourCosine(
            encoder=self._encoder,
            centre=centre,
            k=self.neighbours or int(np.clip(len(target) // 20, 20, 100)),
            target=Neighbours.among(target, split.seed),
            pool=Neighbours.among(pool, split.seed),
            whitening=whitening,
            toward=mean_vector(target) - mean_vector(pool),
            neighbour_weight=len(target) / (len(target) + ENOUGH),
        )
