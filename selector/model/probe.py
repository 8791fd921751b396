"""Small linear models beside `blend`, on its features: of what a query describes, and of graded records."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from selector.corpus.excerpt import EXCERPT_BYTES
from selector.encoders.static import StaticModel
from selector.methods.blend import DampedScorer
from selector.methods.blend.spaces import Spaces
from selector.methods.blend.word_space import BLOCK_ROWS, nearness
from selector.methods.examples import Layout
from selector.text.counting import spread
from selector.text.features import TEMPLATES
from selector.text.text import Text
from selector.threads import one_blas_thread

SPHERE = 5.0  # as in `Meaning`, but milder: there is less to go by

# For a query.
LEARNED_SHARE = 0.3  # a few words' learned vectors are noisier than their pretrained ones
NEAR, ROUNDS, PULL = 0.03, 2, 3.0  # this share of the pool draws a query's direction toward itself, so many times

# For grades.
VECTORS_SHARE = 0.6  # of how alike two records are, against 1 for their wording
COMMON_LEVEL = 0.02  # and what any two have in common, so that graded records may all differ from the pool
TOLERANCE, MOST_STEPS = 0.01, 100


@dataclass(frozen=True)
class Probe:
    """Its rows are a target's, then a fair sample of the pool, and then any other records."""

    spaces: Spaces
    workers: int

    @classmethod
    @one_blas_thread
    def of(cls, target: Text, records: Text, fair: int, pretrained: StaticModel, seed: int, workers: int) -> "Probe":
        """The first `fair` of the `records` are the sample."""
        layout = Layout.of(_shortened(target), _shortened(records), pretrained.spellings)
        layout = replace(layout, pool_rows=layout.pool_rows[:fair])
        return cls(Spaces.of(layout, pretrained, seed, workers).finished(), workers)

    def scores(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The sample's have a mean of 0."""
        return self.spaces.examples.scores(rows, weights) - self._usual @ weights

    def scorer(self, weights: np.ndarray) -> DampedScorer:
        """A record gets its best score by any row of the `weights`."""
        examples = self.spaces.examples
        return DampedScorer.of(examples, np.atleast_2d(weights), self.spaces.features.rarities, examples.pool_rows, [])

    @one_blas_thread
    def described(self) -> np.ndarray:
        """Return weights for each record of the target, which names a subject and is no example of it."""
        meaning, pretrained = self.spaces.meaning, self.spaces.space.halves[0].table.shape[1]
        halves = np.where(np.arange(meaning.pool.shape[1]) < pretrained, 1, LEARNED_SHARE).astype(np.float32)
        directions = own = meaning.standard(meaning.target * halves)
        for _ in range(ROUNDS):
            nearest = nearness(directions @ meaning.pool.T, NEAR) @ meaning.pool
            directions = own + PULL * meaning.standard(meaning.toward(nearest, SPHERE))
        return self.spaces.fair_weights_along(directions, self.spaces.examples.pool_rows)

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        """Return these rows' word vectors as `fitted` takes them."""
        return self._sums(rows) - self._vector_scale[0]

    @one_blas_thread
    def fitted(self, rows: np.ndarray, vectors: np.ndarray, grades: np.ndarray, trusts: np.ndarray) -> np.ndarray:
        """Return the weights of a ridge regression in which the pool's mean is 0. Each row counts by its trust.

        It is solved for an amount of each row, as there are far fewer rows than features.
        """
        from scipy.sparse.linalg import LinearOperator, cg

        spaces, unit = self.spaces, VECTORS_SHARE / self._vector_scale[1]

        def by_wording(amounts: np.ndarray) -> np.ndarray:
            difference = spaces.wording.centroid(rows, amounts) - self._usual * spaces.wording.idf * float(
                amounts.sum()
            )
            return spaces.wording.toward(difference) / TEMPLATES  # which is about a record's squared length

        def direction(amounts: np.ndarray) -> np.ndarray:
            return spaces.meaning.toward(amounts.astype(np.float32) @ vectors, SPHERE) * unit

        def predicted(amounts: np.ndarray) -> np.ndarray:
            alike = self.scores(rows, by_wording(amounts)) + vectors @ direction(amounts)
            return alike + COMMON_LEVEL * amounts.sum() + amounts / trusts

        system = LinearOperator((len(rows), len(rows)), predicted, dtype=float)
        amounts, _ = cg(system, grades, rtol=TOLERANCE, maxiter=MOST_STEPS)
        return by_wording(amounts) + spaces.weights_along(direction(amounts)[None])[0]

    @functools.cached_property
    def _usual(self) -> np.ndarray:
        """The sample's mean record, by which weights are multiplied for its mean score."""
        examples = self.spaces.examples
        return examples.totals(examples.pool_rows, 1 / examples.norms[examples.pool_rows] / len(examples.pool_rows))

    @functools.cached_property
    @one_blas_thread
    def _vector_scale(self) -> tuple[np.ndarray, float]:
        """The sample's mean vector, and how alike one of its records is to itself."""
        rows = self.spaces.examples.pool_rows
        vectors = self._sums(rows[spread(len(rows), BLOCK_ROWS)])
        vectors -= (mean := vectors.mean(axis=0))
        return mean, float(np.vdot(vectors, self.spaces.meaning.toward(vectors, SPHERE))) / len(vectors) or 1.0

    def _sums(self, rows: np.ndarray) -> np.ndarray:
        return self.spaces.space.records(rows, self.workers, self.spaces.examples.norms[rows].astype(np.float32))


def _shortened(text: Text) -> Text:
    strings = text.strings.shorten(EXCERPT_BYTES)
    return text if strings is text.strings else Text(strings).or_else(text)
