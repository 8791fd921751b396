"""How well a subset stands in for held-out target text."""

import copy
from dataclasses import dataclass

import numpy as np

from selector.evaluation.trigrams import probabilities
from selector.methods.dsir import bucket_shares
from selector.text.counting import frequencies, vocabulary_of
from selector.text.table import Table
from selector.text.tokens import Tokens

BLOCKS = 10
PSEUDO_COUNT = 0.1
MEASURES = ("perplexity", "coverage", "js", "kl_reduction")


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


class Yardstick:
    """Intervals are by a jackknife over contiguous blocks of the held-out text, whose neighbours share documents."""

    def __init__(self, heldout: Tokens, pool: Tokens) -> None:
        self.heldout = heldout
        # Fixed for all subsets, or the smallest would gain by calling more words unknown.
        self.vocabulary = vocabulary_of(heldout.hashes, pool.hashes)
        self._numbers = Table.of_rows(self.vocabulary)
        self._pool_buckets = bucket_shares(pool, PSEUDO_COUNT)

    def without(self, fingerprints: np.ndarray) -> "Yardstick | None":
        """Return the yardstick of the other held-out records, if there are any."""
        other = copy.copy(self)
        other.heldout = self.heldout.take(np.flatnonzero(~np.isin(self.heldout.fingerprints(), fingerprints)))
        return other if len(other.heldout) else None

    def numbered(self, words: Tokens) -> np.ndarray:
        """Return each token's place in the vocabulary, where END is 0 and all unknown words are 1."""
        numbers = self._numbers.rows(words.hashes)
        numbers[numbers < 0] = 1
        return numbers

    def perplexity(self, subset: Tokens) -> Estimate:
        return self.perplexity_of(self.numbered(subset))

    def perplexity_of(self, numbered: np.ndarray) -> Estimate:
        logs = jackknife(self.cross_entropies(numbered))
        return Estimate(2**logs.value, 2**logs.low, 2**logs.high)

    def cross_entropies(self, numbered: np.ndarray) -> list[float]:
        """Return the bits per token under a trigram model of this text, for each of `jackknife_views`."""
        chances = probabilities(numbered, self.numbered(self.heldout), len(self.vocabulary))
        bits, events = -np.add.reduceat(np.log2(chances), self.heldout.offsets[:-1]), self.heldout.counts + 1
        return [float(bits[rows].sum() / events[rows].sum()) for rows in jackknife_views(len(self.heldout))]

    def measure(self, subset: Tokens) -> dict[str, Estimate]:
        from selector.divergence.counts import js  # that package is slow to import

        shares = Table.of_weights(*frequencies(subset))
        gains = np.log(bucket_shares(subset, PSEUDO_COUNT) / self._pool_buckets)
        values = []
        for view in map(self.heldout.take, jackknife_views(len(self.heldout))):
            words, p = frequencies(view)
            q = shares.weights(words).astype(float)
            elsewhere = max(1 - q.sum(), 0)  # the subset's words that this text lacks count as one
            values.append(((q > 0).mean(), js(np.append(q, elsewhere), np.append(p, 0)), bucket_shares(view) @ gains))
        return dict(zip(MEASURES, [self.perplexity(subset), *(jackknife(list(each)) for each in zip(*values))]))


def jackknife_views(size: int) -> list[np.ndarray]:
    """Return all the rows, and then those without each block."""
    rows, count = np.arange(size), min(BLOCKS, size)
    return [rows, *(rows[rows * count // size != block] for block in range(count) if count > 1)]


def jackknife(values: list[float]) -> Estimate:
    """The value on the whole, and then without each block."""
    from scipy.special import stdtrit

    whole, *others = map(float, values)
    margin = float(stdtrit(len(others) - 1, 0.975) * np.sqrt((len(others) - 1) * np.var(others))) if others else 0.0
    return Estimate(whole, whole - margin, whole + margin)
