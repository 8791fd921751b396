"""The linear models that `blend` mixes. Each looks at the text in its own way."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from selector.encoders.static import StaticModel
from selector.methods.blend.spaces import Spaces
from selector.methods.blend.subjects import find_subjects
from selector.methods.blend.word_space import nearness
from selector.methods.classifier import learn
from selector.methods.examples import Layout, SplitRows
from selector.native import random_keys
from selector.text.text import Text


class Experts(NamedTuple):
    """Each has a row for each part of the target, with a weight for every feature."""

    subject: np.ndarray  # word vectors, steadied by the pool's nearest records
    meaning: np.ndarray  # word vectors, of the target alone
    pool_style: np.ndarray  # the wording of those nearest records
    wording: np.ndarray  # the target's, with case, spacing and punctuation
    bayes: np.ndarray  # naive Bayes on the same
    as_typed: np.ndarray  # logistic regression on the same
    words: np.ndarray  # logistic regression that is blind to how the text was typed


@dataclass(frozen=True)
class ExpertTrainer:
    """What the experts of every split learn from."""

    spaces: Spaces
    labels: np.ndarray  # each target record's part
    _pools: dict[bytes, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)  # see `_summed`

    @classmethod
    def of(
        cls, target: Text, pool: Text, labels: np.ndarray | None, pretrained: StaticModel, seed: int, workers: int
    ) -> "ExpertTrainer":
        layout = Layout.of(target, pool, pretrained.spellings)  # which the sample may lack
        spaces, keys = Spaces.of(layout, pretrained, seed, workers), random_keys(target.identities, seed, b"subject")
        if labels is None:
            labels = find_subjects(spaces.space, spaces.meaning, lambda: spaces.wording, keys)  # seldom needs that
        return cls(spaces.finished(), labels)

    def experts(self, part: SplitRows, seed: int, pool_style: np.ndarray | None = None) -> Experts:
        """A fold has the first split's pool, and so its style."""
        owners, meaning, wording = self.labels[part.target], self.spaces.meaning, self.spaces.wording
        groups = [part.target[owners == label] for label in range(self.labels.max() + 1)]
        groups = [rows if len(rows) else part.target for rows in groups]
        centroids = meaning.centroids(groups)
        directions = np.vstack([meaning.steadied(centroids), meaning.toward(centroids)])
        subject, plain = np.split(self.spaces.fair_weights_along(directions, part.held_pool), 2)
        usual, in_pool = self._summed(part.pool)
        if pool_style is None:
            pool_style = np.array([self._style(part.pool, weights, usual) for weights in subject])
        worded = np.array([wording.toward(wording.centroid(rows) - usual) for rows in groups])
        is_untyped = self.spaces.features.is_untyped
        learned = (learn(self.spaces.examples, rows, part.pool, seed, is_untyped, in_pool) for rows in groups)
        as_typed, bayes, words = map(np.array, zip(*learned))
        return Experts(subject, plain, pool_style, worded, bayes, as_typed, words)

    def _summed(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the centroid and the features' totals of these rows of the pool, which most splits share."""
        if (key := rows.tobytes()) not in self._pools:
            self._pools[key] = self.spaces.wording.centroid(rows), self.spaces.examples.totals(rows, np.ones(len(rows)))
        return self._pools[key]

    def _style(self, pool_rows: np.ndarray, subject: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """The records that are nearest in subject are typed as the pool is, so all their features are safe to learn."""
        wording, shares = self.spaces.wording, nearness(self.spaces.examples.scores(pool_rows, subject))
        return wording.toward(wording.centroid(pool_rows[shares > 0], shares[shares > 0]) - usual)
