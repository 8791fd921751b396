"""The full model of `blend`: a weight for each feature and each part of the target. A record gets its best part's."""

from dataclasses import dataclass, replace

import numpy as np

from selector.methods.mixing import rescaled
from selector.methods.wanted import Wanted
from selector.storage import require, require_array, storable
from selector.text.damping import AMOUNTS, WORD_SLOTS, damped_sums, norms_of, repeats_of
from selector.text.features import SIZE, Features
from selector.text.text import Text

DEPTHS = np.geomspace(1e-4, 1, 200)  # the shares of the pool that reach each point of a curve


@storable
@dataclass(frozen=True)
class Subject:
    """A part of a target that has several."""

    words: list[str]
    share: float  # of the target's records
    wanted: Wanted  # by its own scores
    own_scores: np.ndarray  # points of the rising curve that puts its scores on the scale of all parts
    common_scores: np.ndarray

    @property
    def least_wanted(self) -> float:
        """The common score at which its wanted records end."""
        return float(np.interp(self.wanted.share, DEPTHS, self.common_scores[::-1]))

    def check_stored(self) -> None:
        require(all(isinstance(word, str) for word in self.words), "a word of the target's parts")
        require_array(self.own_scores, "a part's scores", np.float64, None)
        require_array(self.common_scores, "a part's common scores", np.float64, len(self.own_scores))

    def for_scores(self, pool: np.ndarray) -> "Subject":
        """Return it for a scorer that gives the pool these scores."""
        return replace(self, own_scores=np.quantile(pool, 1 - DEPTHS[::-1]))


@storable
@dataclass(frozen=True)
class DampedScorer:
    """A record is a tf-idf vector of length 1, so neither its size nor a word that it repeats can lift it far."""

    weights: np.ndarray  # in steps, a byte each; a column for each part
    steps: np.ndarray
    biases: np.ndarray
    rarities: np.ndarray  # of the words, by their slots
    subjects: list[Subject]  # none, if the target is all of a piece

    def check_stored(self) -> None:
        columns = len(self.subjects) or 1
        require_array(self.weights, "the features' weights", np.int8, SIZE, columns)
        require_array(self.steps, "the weights' steps", np.float64, columns)
        require_array(self.biases, "the parts' biases", np.float64, columns)
        require_array(self.rarities, "the words' rarities", np.uint8, WORD_SLOTS)

    def score(self, text: Text) -> np.ndarray:
        return self.by_subject(text).max(axis=1)

    def by_subject(self, text: Text) -> np.ndarray:
        repeats = repeats_of(text.words)
        sums = damped_sums(text, repeats, self.weights)
        scores = sums * self.steps / norms_of(text.words, repeats, self.rarities)[:, None] + self.biases
        for column, subject in enumerate(self.subjects):
            scores[:, column] = rescaled(scores[:, column], subject.own_scores, subject.common_scores)
        return scores

    def token_weights(self, text: Text) -> np.ndarray:
        """What each token adds to its record's score."""
        repeats, lengths = repeats_of(text.words), text.counts + 1
        best = self.by_subject(text).argmax(axis=1) if self.subjects else np.zeros(len(text), np.intp)
        places = Features.of(text).indices * np.uint32(len(self.steps))
        places += np.repeat(best.astype(np.uint32), lengths)[:, None]
        factors = np.repeat(self.steps[best] / norms_of(text.words, repeats, self.rarities), lengths)
        return sum(self.weights.take(column).astype(np.int16) for column in places.T) * AMOUNTS[repeats] * factors
