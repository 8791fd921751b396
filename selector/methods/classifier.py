"""A linear classifier of target against pool on hashed features (the idea of Chen & Huang 2016). Used by `blend`."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numba import float32, uint64

from selector.methods.base import MOST_BYTES, Method, Scorer, Split, shrunk_mean
from selector.methods.examples import RARE, Examples, Layout, prefetch_row
from selector.native import adagrad_pair, inline, kernel, prefetch
from selector.storage import require_array, storable
from selector.text.features import AMOUNTS, SIZE, TEMPLATES, Features, feature_sweeper, record_weights
from selector.text.sweeping import Sweeper
from selector.text.text import Text

EPOCHS = 3
RATE = 0.05
SHRINK = 1
MIN_STEPS = 20_000  # small data gets more epochs
WEIGHTS, RATES, STATE = 0, 4, 6  # a feature's state in two regressions, as `adagrad_pair` takes it
AHEAD = 8  # rows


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
    offset: float = 0.0  # every token weighs this much more
    bias: float = 0.0  # of a model whose scores are on the scale of someone's labels
    agreement: dict[str, Any] | None = None  # with those labels or a teacher, on records that were held out

    def check_stored(self) -> None:
        require_array(self.weights, "the features' weights", np.int8, SIZE)

    def token_weights(self, text: Text) -> np.ndarray:
        """What each token adds to its record's score."""
        lengths = text.counts + 1
        factors = np.repeat(standardise(np.ones(len(text)), lengths, 0.0, self.longest), lengths)
        return (self.weights[Features.of(text).indices].sum(axis=1) * self.step + self.offset) * factors

    @property
    def sweeper(self) -> Sweeper:
        return feature_sweeper(self.weights)

    def score(self, text: Text) -> np.ndarray:
        return self.from_steps(record_weights(text, self.weights), text.counts + 1)

    def from_steps(self, steps: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return the scores of records whose `weights` have these sums."""
        scores = standardise(steps * self.step + lengths * self.offset, lengths, self.prior, self.longest)
        return scores + self.bias if self.bias else scores


@dataclass(frozen=True)
class Classifier(Method):
    _examples: Any = field(default=None, repr=False)

    sample_size: ClassVar[int] = 80_000
    bytes_per_record: ClassVar[int] = 120
    guards_against_junk: ClassVar[bool] = True
    most_bytes: ClassVar[int | None] = MOST_BYTES

    def prepare(self, target: Text, sample: Text) -> Method:
        return replace(self, _examples=Examples.of(Layout.of(target, sample, cuts=True)))

    def train(self, split: Split) -> Scorer:
        part = self._examples.part(split)
        weights = learn(self._examples, part.target, part.pool, split.seed).regression
        return linear_scorer(self._examples, weights, part.held_pool)


def in_steps(weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Round weights to whole steps that fit in a byte. Return those, and the size of a step."""
    step = float(np.abs(weights).max()) / 127 or 1.0
    return np.rint(weights / np.float32(step)), step


def standardise(sums: np.ndarray, lengths: np.ndarray, prior: float, longest: float) -> np.ndarray:
    return shrunk_mean(sums, lengths, prior, SHRINK) * np.sqrt(np.minimum(lengths + SHRINK, longest))


def linear_scorer(examples: Examples, weights: np.ndarray, pool_rows: np.ndarray) -> LinearScorer:
    """`weights` has one for each feature of the examples."""
    steps, step = in_steps(weights)
    prior = examples.sums(pool_rows, steps * np.float32(step)).sum() / examples.lengths[pool_rows].sum()
    return LinearScorer(placed(examples, steps), step, float(prior), examples.longest)


def placed(examples: Examples, steps: np.ndarray) -> np.ndarray:
    """Return the rows of the examples' features where a scorer looks for them."""
    table = np.zeros((SIZE, *steps.shape[1:]), np.int8)
    table[examples.used[RARE + 1 :]] = steps[RARE + 1 :]
    return table


class Learned(NamedTuple):
    regression: np.ndarray
    bayes: np.ndarray
    limited: np.ndarray  # a regression in which only the allowed features weigh anything


def learn(
    examples: Examples,
    wanted: np.ndarray,
    others: np.ndarray,
    seed: int,
    allowed: np.ndarray | None = None,
    in_others: np.ndarray | None = None,
) -> Learned:
    """Tell the `wanted` rows from the `others` by logistic regression, and by naive Bayes.

    Each feature's steps grow with its naive Bayes weight, which trusts telling features sooner (after Wang &
    Manning 2012). The two regressions are trained together, for about the price of one. `in_others` are the
    features' totals in those rows, if they are at hand.
    """
    indices, offsets = examples.features.indices, examples.features.offsets
    rows, labels, importance = np.append(wanted, others), np.zeros(len(offsets) - 1), np.ones(len(offsets) - 1)
    labels[wanted] = 1
    importance[wanted] = np.clip(len(others) / max(3 * len(wanted), 1), 1, 100)  # together, a third of the others
    in_others = examples.totals(others, np.ones(len(others))) if in_others is None else in_others
    ratios, rates = _log_ratios(examples.totals(wanted, np.ones(len(wanted))), in_others)
    state = np.tile(np.array([0, 0, 1, 1, 0, 0], np.float32), (len(rates), 1))
    state[:, RATES], state[:, RATES + 1] = rates, rates if allowed is None else rates * allowed
    rng, epochs = np.random.default_rng(seed), int(np.clip(MIN_STEPS // len(rows), EPOCHS, 20))
    order = np.concatenate([rng.permutation(rows) for _ in range(epochs)])
    scales = examples.norms[rows].mean() / np.sqrt(examples.lengths[rows]).mean() / examples.norms
    _descend(indices.ravel(), offsets, examples.repeats, scales, order, labels, importance, state.ravel())
    regression, limited = (state[:, WEIGHTS + lane].copy() for lane in range(2))
    return Learned(regression, ratios, limited)


def _log_ratios(wanted: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """log p(feature | target) / p(feature | pool), the target smoothed toward the pool; and each learning rate."""
    scale = (other.sum() + 1) / (wanted.sum() + 1)
    unseen = 1 + 0.1 * scale  # a pool record's worth, and a tenth of a target record's
    is_known = wanted + other > 1.5
    is_known[RARE] = False
    ratios = np.log((wanted * scale + 0.05 * other + unseen) / (other + unseen)) * is_known
    return ratios, RATE * (np.abs(ratios) + 0.3) * is_known


@inline
def _error(log_odds: float, label: float, importance: float) -> float:
    return (1 / (1 + np.exp(-log_odds)) - label) * importance


@kernel
def _descend(
    indices: np.ndarray,
    offsets: np.ndarray,
    repeats: np.ndarray,
    scales: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    importance: np.ndarray,
    state: np.ndarray,
) -> None:
    """AdaGrad on the logistic loss, a record's features being multiplied by its scale."""
    bias = other_bias = -2.0
    for n in range(len(order)):
        if n + AHEAD < len(order):  # rows come in random order, so most of the time would go in waiting for memory
            far, near, following = order[n + AHEAD], order[n + 3], order[n + 1]
            prefetch(offsets, far)
            prefetch(labels, far)
            prefetch(importance, far)
            prefetch(scales, far)
            prefetch_row(indices, offsets, repeats, near)
            for i in range(TEMPLATES * offsets[following], TEMPLATES * offsets[following + 1]):
                prefetch(state, STATE * indices[uint64(i)])

        row = order[n]
        scale, total, other_total = scales[row], 0.0, 0.0
        for i in range(offsets[row], offsets[row + 1]):
            token = other_token = float32(0)
            for template in range(TEMPLATES):
                at = STATE * indices[uint64(TEMPLATES * i + template)] + WEIGHTS
                token += state[uint64(at)]
                other_token += state[uint64(at + 1)]
            total += token * AMOUNTS[repeats[uint64(i)]]
            other_total += other_token * AMOUNTS[repeats[uint64(i)]]
        error = _error(total * scale + bias, labels[row], importance[row])
        other_error = _error(other_total * scale + other_bias, labels[row], importance[row])
        bias -= 0.01 * error
        other_bias -= 0.01 * other_error
        step = float32(error * scale * (abs(error) > 0.01))
        other_step = float32(other_error * scale * (abs(other_error) > 0.01))
        if step or other_step:
            for i in range(offsets[row], offsets[row + 1]):
                amount = AMOUNTS[repeats[uint64(i)]]
                for template in range(TEMPLATES):
                    at = STATE * indices[uint64(TEMPLATES * i + template)]
                    adagrad_pair(state, at, step * amount, other_step * amount)
