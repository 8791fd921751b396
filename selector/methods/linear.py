"""Logistic regression between target and pool on hashed features, for `classifier` and `blend`."""

from dataclasses import dataclass

import numpy as np
from numba import float32, uint64

from selector.corpus.strings import LF, Strings
from selector.methods.base import Split, shrunk_mean
from selector.native import kernel
from selector.ngrams.features import SIZE, TEMPLATES, Features, token_weights
from selector.ngrams.table import sum_runs
from selector.ngrams.text import Text
from selector.storage import storable

EPOCHS = 3
RATE = 0.05
SHRINK = 1
MIN_STEPS = 20_000  # small data gets more epochs


@storable
@dataclass(frozen=True)
class LinearScorer:
    """The mean weight per token, shrunk toward the pool's, times the root of the length.

    Evidence grows with length only up to `longest` tokens, or whole documents would be ranked by their size.
    """

    weights: np.ndarray  # in steps, a byte each: the scan's speed depends on how many stay in the cache
    step: float
    prior: float
    longest: float

    def token_weights(self, text: Text) -> np.ndarray:
        return token_weights(text, self.weights) * np.float32(self.step)

    def score(self, text: Text) -> np.ndarray:
        lengths = np.diff(text.words.offsets)
        sums = sum_runs(token_weights(text, self.weights), text.words.offsets) * self.step
        return standardise(sums, lengths, self.prior, self.longest)


def standardise(sums: np.ndarray, lengths: np.ndarray, prior: float, longest: float) -> np.ndarray:
    return shrunk_mean(sums, lengths, prior, SHRINK) * np.sqrt(np.minimum(lengths + SHRINK, longest))


@dataclass(frozen=True)
class Examples:
    """The target's records and then the pool's.

    Their features are numbered afresh as they appear, which packs the frequent ones into the cache; `used` has each
    one's place among a scorer's weights.
    """

    features: Features
    used: np.ndarray
    identities: np.ndarray
    targets: int

    @classmethod
    def of(cls, target: Text, pool: Text) -> "Examples":
        text = Text(Strings.concat([target.strings, pool.strings]))
        features = Features.of(text)
        return cls(features, _renumber(features.indices.ravel()), text.identities, len(target))

    @property
    def is_target(self) -> np.ndarray:
        return np.arange(len(self.features)) < self.targets

    def sums(self, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return _sums(self.features.indices, self.features.offsets, rows, weights)

    @property
    def longest(self) -> float:
        return float(np.quantile(self.features.lengths, 0.99))

    def scorer(self, weights: np.ndarray) -> LinearScorer:
        step = float(np.abs(weights).max()) / 127 or 1.0
        steps = np.rint(weights / np.float32(step))
        placed = np.zeros(SIZE, np.int8)
        placed[self.used] = steps
        return LinearScorer(placed, step, self.prior(steps) * step, self.longest)

    def prior(self, weights: np.ndarray) -> float:
        """The pool's mean weight per token."""
        rows = self._some_of_the_pool()
        return float(self.sums(weights, rows).sum() / self.features.lengths[rows].sum())

    def spread(self, weights: np.ndarray) -> float:
        rows = self._some_of_the_pool()
        scores = standardise(self.sums(weights, rows), self.features.lengths[rows], self.prior(weights), self.longest)
        return float(scores.std()) or 1.0

    def _some_of_the_pool(self) -> np.ndarray:
        total = len(self.features)
        return np.arange(min(self.targets, total - 1), total, total // 4000 + 1)

    def learn(self, rows: np.ndarray, labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Weights by regression, and by naive Bayes. Labels may be fractions; only `rows` are used.

        Each feature's steps grow with its naive Bayes weight, which trusts telling features sooner (after Wang &
        Manning 2012).
        """
        indices, offsets = self.features.indices, self.features.offsets
        ratios, rates = _log_ratios(indices, offsets, rows, labels, len(self.used))
        targets = self.is_target[rows].sum()  # together they weigh a third of the pool
        importance = np.where(self.is_target, np.clip((len(rows) - targets) / max(3 * targets, 1), 1, 100), 1.0)
        rng, epochs = np.random.default_rng(seed), int(np.clip(MIN_STEPS // max(len(rows), 1), EPOCHS, 20))
        order = np.concatenate([rng.permutation(rows) for _ in range(epochs)])
        return _descend(indices, offsets, order, labels, importance, rates), ratios


def training_texts(split: Split) -> tuple[Text, Text]:
    """Target and pool, made fit to learn from.

    If one is documents and the other sentences, the documents are cut, so that length teaches nothing. The pool gets
    some gibberish, which it may lack now and hold later.
    """
    target, pool = split.target, split.pool
    sizes = [max(len(text.strings.data) // max(len(text), 1), 40) for text in (target, pool)]
    if max(sizes) >= max(4 * min(sizes), 400):
        target, pool = (_cut(target, sizes[1]), pool) if sizes[0] > sizes[1] else (target, _cut(pool, sizes[0]))
    return target, Text(Strings.concat([pool.strings, _gibberish(int(np.clip(len(pool) // 10, 5, 100)))]))


def _gibberish(lines: int) -> Strings:
    letters = np.random.default_rng(0).choice(list("bcdfghjklmnpqrstvwxz     "), (lines, 60))
    return Strings.from_texts(map("".join, letters))


def _cut(text: Text, size: int) -> Text:
    """Into pieces of about `size` bytes, at the ends of sentences."""
    data = text.strings.data
    stops = np.flatnonzero((data[1:] == LF) | (data[1:] == 32) & np.isin(data[:-1], list(b".!?"))) + 2
    stops = stops[np.diff(stops // size, prepend=0) > 0]
    pieces = Text(Strings(data, np.union1d(text.strings.offsets, stops)))
    return pieces.take(np.flatnonzero(pieces.words.counts))


@kernel
def _renumber(indices: np.ndarray) -> np.ndarray:
    """In place. Returns what each new number was."""
    numbers, used, count = np.zeros(SIZE, np.uint32), np.empty(SIZE, np.uint32), 0
    for i, index in enumerate(indices):
        if not numbers[index]:
            used[count], count = index, count + 1
            numbers[index] = count
        indices[i] = numbers[index] - 1
    return used[:count]


@kernel
def _sums(indices: np.ndarray, offsets: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = np.empty(len(rows))
    for n in range(len(rows)):
        total = 0.0
        for i in range(offsets[rows[n]], offsets[rows[n] + 1]):
            token = float32(0)
            for template in range(TEMPLATES):
                token += weights[indices[uint64(i), template]]
            total += token
        sums[n] = total
    return sums


@kernel
def _log_ratios(
    indices: np.ndarray, offsets: np.ndarray, rows: np.ndarray, labels: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """log p(feature | target) / p(feature | pool), the target smoothed toward the pool; and each learning rate."""
    counts = np.zeros((size, 2), np.float32)
    inside = outside = 1.0
    for row in rows:
        share, rest = float32(labels[row]), float32(1 - labels[row])
        inside += share * (offsets[row + 1] - offsets[row])
        outside += rest * (offsets[row + 1] - offsets[row])
        for index in indices[offsets[row] : offsets[row + 1]].ravel():
            counts[index, 0] += share
            counts[index, 1] += rest
    ratios, rates = np.zeros(size, np.float32), np.zeros(size, np.float32)
    scale = outside / inside
    unseen = 1 + 0.1 * scale  # a pool record's worth, and a tenth of a target record's
    for index in range(size):
        wanted, other = counts[index, 0], counts[index, 1]
        if wanted + other > 1.5:
            ratios[index] = np.log(float32((wanted * scale + 0.05 * other + unseen) / (other + unseen)))
            rates[index] = RATE * (abs(ratios[index]) + 0.3)
    return ratios, rates


@kernel
def _descend(
    indices: np.ndarray,
    offsets: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    importance: np.ndarray,
    rates: np.ndarray,
) -> np.ndarray:
    """AdaGrad on the logistic loss, a record's features being divided by the root of its length."""
    weights, squares = np.zeros_like(rates), np.ones_like(rates)
    bias = -2.0
    for row in order:
        scale, total = 1 / np.sqrt(offsets[row + 1] - offsets[row]), 0.0
        for i in range(offsets[row], offsets[row + 1]):
            token = float32(0)
            for template in range(TEMPLATES):
                token += weights[indices[uint64(i), template]]
            total += token
        error = (1 / (1 + np.exp(-total * scale - bias)) - labels[row]) * importance[row]
        bias -= 0.01 * error
        if abs(error) > 0.01:
            step = float32(error * scale)
            for index in indices[offsets[row] : offsets[row + 1]].ravel():
                squares[index] += step * step
                weights[index] -= rates[index] * step / np.sqrt(squares[index])
    return weights
