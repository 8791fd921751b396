"""What a score is worth at each length.

The true log ratio is a sum over a record's words, while most scores are nearer to a mean. So a long record's score
says more than the same score of a short one, on either side of the score that says nothing.
"""

from dataclasses import dataclass

import numpy as np

from selector.methods.logistic import log_loss, rising_logistic
from selector.storage import storable
from selector.text.counting import spread

POWERS = (0.25, 0.5, 0.75, 1.0)
PADDING = 4  # tokens; methods add a few to each record's length before they divide by it
RECORDS = 5000  # of each side
MIN_GAIN = 4.0  # in log likelihood, for length to count at all
RIDGE = 0.01


@dataclass(frozen=True)
class Scored:
    """Records' scores, and their numbers of tokens."""

    scores: np.ndarray
    tokens: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: np.ndarray) -> "Scored":
        return Scored(self.scores[rows], self.tokens[rows])


@storable
@dataclass(frozen=True)
class LengthRule:
    """evidence = pivot + (score - pivot) * (length / typical length) ** power, for lengths that the target has."""

    pivot: float = 0.0
    power: float = 0.0
    typical: float = 1.0
    longest: float = 1.0

    def factors(self, tokens: np.ndarray) -> np.ndarray:
        return ((np.minimum(tokens, self.longest) + PADDING) / (self.typical + PADDING)) ** self.power

    def evidence(self, scores: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        if not self.power:
            return scores
        return (self.pivot + (scores.astype(float) - self.pivot) * self.factors(tokens)).astype(np.float32)


def fit_length_rule(target: Scored, pool: Scored) -> LengthRule:
    """The rule that best tells target from pool among records of like length. Length alone never decides."""
    if not (len(target) and len(pool)):
        return LengthRule()
    target, pool = (side.take(spread(len(side), RECORDS)) for side in (target, pool))
    tokens, scores = np.append(target.tokens, pool.tokens), np.append(target.scores, pool.scores).astype(float)
    is_target = np.arange(len(scores)) < len(target)
    weights = _balancing_weights(tokens, is_target)
    hits, misses = weights * is_target, weights * ~is_target
    centre, unit = scores.mean(), scores.std()
    if not (weights.any() and unit):
        return LengthRule()
    standard = (scores - centre) / unit

    def fitted(power: float) -> tuple[float, LengthRule]:
        typical, longest = np.quantile(target.tokens, [0.5, 0.995]).tolist()
        factors = LengthRule(0.0, power, typical, longest).factors(tokens)
        inputs = np.column_stack([standard * factors, factors, -factors])
        found = rising_logistic(inputs, hits, misses, RIDGE)
        slope, pivot = found[1], (found[3] - found[2]) / max(found[1], 1e-9)
        rule = LengthRule(float(centre + unit * pivot), power, typical, longest)
        is_sound = slope > 0 and standard.min() < pivot < standard.max()
        return log_loss(found[0] + inputs @ found[1:], hits, misses) if is_sound or not power else np.inf, rule

    loss, rule = min(map(fitted, POWERS), key=lambda both: both[0])
    return rule if loss < fitted(0.0)[0] - MIN_GAIN else LengthRule()


def _balancing_weights(tokens: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """Within each band of lengths, both sides weigh as much as the smaller."""
    bands = (2 * np.log2(tokens + PADDING)).astype(int)
    in_target, in_pool = (np.bincount(bands, side)[bands] for side in (is_target, ~is_target))
    return np.minimum(in_target, in_pool) / np.where(is_target, in_target, in_pool)
