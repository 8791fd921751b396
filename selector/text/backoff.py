"""Back-off language models as arrays, and as one table of weights."""

from dataclasses import dataclass

import numpy as np

from selector.text.table import Table


@dataclass(frozen=True)
class Level:
    """The n-grams of one order.

    `prefix` and `suffix` are the rows, one order down, of each n-gram without its last and its first word.
    Unigrams point at a single empty n-gram.
    """

    keys: np.ndarray
    prefix: np.ndarray
    suffix: np.ndarray


@dataclass(frozen=True)
class BackoffModel:
    """Per order, each n-gram's conditional probability and its back-off weight as a context (1 if it is none).

    The unigram END is `</s>` where it is predicted, and `<s>` where it is a context.
    """

    levels: list[Level]
    probability: list[np.ndarray]
    backoff: list[np.ndarray]

    def weights(self) -> np.ndarray:
        """One weight per n-gram, such that log2 p(line) is the sum over the n-grams that the line holds.

        Each n-gram takes back what its suffix and prefix put in, so the sum telescopes to the back-off rule.
        """
        weights = []
        lower = context = np.ones(1)
        for level, probability, backoff in zip(self.levels, self.probability, self.backoff):
            weights.append(np.log2(probability * backoff / (lower[level.suffix] * context[level.prefix])))
            lower, context = probability, backoff
        return np.concatenate(weights)

    def keys(self) -> np.ndarray:
        return np.concatenate([level.keys for level in self.levels])

    def table(self) -> Table:
        return Table.of_weights(self.keys(), self.weights())
