"""Cosine similarity to the target's vectors."""

from dataclasses import dataclass

import numpy as np

from selector.encoders.encoder import VectorSource, unit
from selector.encoders.neighbours import Neighbours
from selector.encoders.whitening import check_whitening, directions, whitening_of
from selector.errors import UsageError, check_range
from selector.methods.base import Scorer, Split
from selector.methods.neural import EmbeddingMethod, mean_vector
from selector.storage import added, require, require_array, storable
from selector.text.counting import spread
from selector.text.text import Text

ENOUGH = 100  # target records, at which their neighbourhoods count half
ANCHORS = 32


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
    whitening: np.ndarray | None = added(None)
    toward: np.ndarray | None = added(None)  # from the pool's mean direction to the target's
    neighbour_weight: float = added(1.0)

    def check_stored(self) -> None:
        require_array(self.centre, "the centre", np.float32, self.target.vectors.shape[1])
        check_whitening(self.centre, self.whitening)
        require(isinstance(self.k, int) and self.k >= 1 and len(self.target.vectors), "the number of neighbours")
        if self.pool:
            require_array(self.pool.vectors, "the pool's vectors", np.float32, None, len(self.centre))
        if self.pool and self.whitening is None:
            require(_balanced(self.pool.vectors, self.centre), "the number of the pool's vectors")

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


def _balanced(directions: np.ndarray, centre: np.ndarray) -> bool:
    """Return whether `centre` is the mean of the unit vectors that lie in these directions from it."""
    if not len(directions):
        return not centre.any()
    room = 1 - centre @ centre
    if room < 0.01:  # the vectors are nearly equal, so their directions are mostly rounding
        return True
    along = directions @ centre
    distances = np.sqrt(along**2 + room) - along
    return bool(np.linalg.norm(distances @ directions) < 0.02 + 1e-4 * len(directions))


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
