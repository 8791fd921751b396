"""Score every record from a small table of words, and only those that pass a threshold with the full model."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from selector.storage import storable
from selector.text.counting import distinct, highest_first
from selector.text.sweeping import Sweeper
from selector.text.table import UNKNOWN, Table
from selector.text.text import Text

LEAST_SHARE, FEWEST = 0.03, 60  # of the sample count as its best, however few are wanted
KEPT = 0.99  # of the best pass the threshold,
PASSED = (1.7, 4)  # but all that pass are at least and at most so many times the best


class Explainable(Protocol):
    def score(self, text: Text) -> np.ndarray: ...

    def token_weights(self, text: Text) -> np.ndarray:
        """What each token adds to its record's score."""


@storable
@dataclass(frozen=True)
class TwoStep:
    """Below the threshold, the table's score is the record's, put on the full model's scale by a straight line."""

    full: Explainable
    table: Table
    threshold: float
    slope: float
    intercept: float

    @classmethod
    def of(cls, full: Explainable, words: Text, held: Text, scores: np.ndarray, wanted: float) -> "TwoStep":
        """The table has the words of one text. `scores` are the full model's of another, of which `wanted` matter."""
        table = _mean_weights(full, words)
        rough = _rough_scores(table, held)
        best = highest_first(scores, max(int(max(wanted, LEAST_SHARE) * len(held)), FEWEST))
        most, least = np.quantile(rough, np.maximum(1 - np.multiply(PASSED, len(best) / len(held)), 0))
        threshold = float(np.clip(np.quantile(rough[best], 1 - KEPT), least, most))
        below, own = np.sort(rough[rough < threshold]), np.sort(scores)
        if len(below) < FEWEST or below[len(below) // 4] == below[-1]:
            return cls(full, table, -np.inf, 1.0, 0.0)
        low, high = len(below) // 4, len(below) - 1
        slope = float((own[high] - own[low]) / (below[high] - below[low]))
        return cls(full, table, threshold, slope, float(own[high] - slope * below[high]))

    @property
    def sweeper(self) -> Sweeper:
        return Sweeper.of_table(self.table, 1)

    def token_weights(self, text: Text) -> np.ndarray:
        return self.full.token_weights(text)

    def score(self, text: Text) -> np.ndarray:
        rough = _rough_scores(self.table, text)
        scores = self.intercept + self.slope * rough
        if len(rows := np.flatnonzero(rough >= self.threshold)):
            scores[rows] = self.full.score(text.take(rows))
        return scores


def _rough_scores(table: Table, text: Text) -> np.ndarray:
    sums = text.swept_sums(table)
    return (table.sum_ngrams(text.words, 1) if sums is None else sums) / np.sqrt(text.counts + 1)


def _mean_weights(full: Explainable, text: Text) -> Table:
    """Each word gets what its tokens add on average, with their pairs and shapes. Unknown ones get the rarest's."""
    words, lengths = distinct(text.words.hashes), text.counts + 1
    means = np.bincount(words.ids, full.token_weights(text) * np.repeat(np.sqrt(lengths), lengths)) / words.counts
    unknown = np.median(means[words.counts == words.counts.min()])
    return Table.of_weights(np.append(words.keys, UNKNOWN), np.append(means, unknown))
