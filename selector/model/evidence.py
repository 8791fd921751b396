"""What a score says: its worth at each length, the log ratio that it stands for, and the automatic cut-off.

The true log ratio is a sum over a record's words, while most scores are nearer to a mean. So a long record's score
says more than the same score of a short one, on either side of the score that says nothing.
"""

from dataclasses import dataclass

import numpy as np

from selector.errors import DataError
from selector.methods.wanted import MIN_RECORDS, Wanted, log_loss, rising_logistic, separation, wanted_by_parts
from selector.storage import require, require_array, storable
from selector.text.counting import spread

# The rule for length.
POWERS = (0.25, 0.5, 0.75, 1.0)
PADDING = 4  # tokens; methods add a few to each record's length before they divide by it
RECORDS = 5000  # of each side
MIN_GAIN = 4.0  # in log likelihood, for length to count at all
LENGTH_RIDGE = 0.01

# The calibration.
STEPS = 12
GRID = 400
RIDGE = 0.3  # bounds the curve where one side has no records, and lets few records say little
TILT = 0.01  # keeps the curve rising beyond the last step

# The cut-off.
MIN_AUC, WEAK_AUC = 0.55, 0.65
ASK = "give a budget with -k, --fraction, --tokens or --threshold"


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
        found = rising_logistic(inputs, hits, misses, LENGTH_RIDGE)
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


@storable
@dataclass(frozen=True)
class Calibration:
    """log β = log p_target / p_pool as a smooth, rising curve of any method's score: points to interpolate between."""

    scores: np.ndarray
    log_ratios: np.ndarray

    def check_stored(self) -> None:
        require_array(self.scores, "the calibration's scores", np.float64, None)
        require_array(self.log_ratios, "the calibration's ratios", np.float64, len(self.scores))
        require(len(self.scores) and (np.diff(self.scores) > 0).all(), "the order of the calibration's scores")

    def log_ratio(self, scores: np.ndarray) -> np.ndarray:
        return np.where(scores > -np.inf, np.interp(scores, self.scores, self.log_ratios), -np.inf)


def calibrate(target: np.ndarray, pool: np.ndarray) -> Calibration:
    """Both hold finite scores of records that the scorer had not seen. Without either, the curve is flat.

    With target and pool weighted equally, the log odds of a logistic regression between their scores are the log
    ratio. Its inputs are soft steps, and their heights may not be negative.
    """
    if not len(target) or not len(pool):
        return Calibration(np.zeros(1), np.zeros(1))
    levels = np.linspace(0, 1, GRID)
    points = np.sort(np.concatenate([np.quantile(target, levels), np.quantile(pool, levels)]))
    knots = np.unique(np.quantile(points, np.linspace(0.01, 0.99, STEPS)))
    if len(knots) < 2:
        return Calibration(np.zeros(1), np.zeros(1))
    widths, span = np.gradient(knots), knots[-1] - knots[0]
    reach = np.geomspace(0.05, 1000, 20) * span
    grid = np.unique(
        np.concatenate([points, np.linspace(points[0], points[-1], GRID), points[0] - reach, points[-1] + reach])
    )

    steps = np.tanh((grid[:, None] - knots) / widths) / 2

    # Each side is stood in for by its counts on the grid, scaled so that both weigh as much as the smaller.
    edges, size = (grid[1:] + grid[:-1]) / 2, min(len(target), len(pool))
    hits, misses = (np.bincount(np.searchsorted(edges, s), minlength=len(grid)) * size / len(s) for s in (target, pool))
    floor, *heights = rising_logistic(steps, hits, misses, RIDGE)
    return Calibration(grid, floor + steps @ heights + TILT * np.arcsinh((grid - knots.mean()) / span))


@dataclass(frozen=True)
class Cutoff:
    threshold: float
    target_recall: float  # the share of held-out target records that reach the threshold
    pool_share: float  # the same for the pool sample
    auc: float
    finding: str  # what the pool has, as `Wanted` says; or "labelled" or "tuned", if that set the threshold
    comparison: str  # of the pool's best with the target, in words
    share_range: list[float] | None = None  # the least and the most `pool_share` that seem about as good

    @property
    def warning(self) -> str | None:
        if self.finding == "related":
            return (
                f"the pool has little that is just like the target: {self.comparison}. The cut-off keeps related "
                f"records; read some, or {ASK}"
            )
        if self.finding == "distant":
            return (
                f"the pool's best are only faintly like the target: {self.comparison}. Read some before you train on "
                f"them, or {ASK}"
            )
        if self.finding == "alike" and self.auc < WEAK_AUC:
            return (
                f"the target can hardly be told from the pool ({how_often(self.auc)}), so the "
                f"cut-off is a guess; give more examples, or {ASK}"
            )
        return self.complaint if self.finding == "nothing" else None

    @property
    def complaint(self) -> str:
        return (
            f"the pool has next to nothing like the target: {self.comparison}. Try another pool or check --field; "
            f"to take its nearest records all the same, {ASK}"
        )


def how_often(auc: float) -> str:
    return f"it ranks higher {auc:.0%} of the time, where 50% is chance"


def find_cutoff(target: np.ndarray, pool: np.ndarray, parts: list[Wanted]) -> Cutoff:
    """Where wanted records end or, if the pool has only related ones, where those do."""
    if min(len(target), len(pool)) < MIN_RECORDS:
        raise DataError(f"the automatic cut-off needs {MIN_RECORDS} target and {MIN_RECORDS} pool records; {ASK}")
    auc = separation(target, pool)
    if auc < MIN_AUC:
        raise DataError(f"the target cannot be told from the pool ({how_often(auc)}); {ASK}")
    wanted = wanted_by_parts(parts, target, pool)
    recall, share = (float(np.mean(scores >= wanted.threshold)) for scores in (target, pool))
    matches = np.count_nonzero(pool >= np.median(target))
    best = np.sort(pool)[-(len(pool) // 100 + 1) :]
    comparison = (
        f"{matches:,} of {len(pool):,} sampled records score as well as a typical target record, "
        f"and the best 1% outscore {np.mean(target < np.median(best)):.0%} of the target"
    )
    return Cutoff(wanted.threshold, recall, share, auc, wanted.finding, comparison, [wanted.least, wanted.most])


def cutoff_at(threshold: float, target: np.ndarray, pool: np.ndarray, finding: str) -> Cutoff:
    """Describe the cut-off of a model whose labels, or the budget that it was tuned for, say where it is."""
    if not len(target):
        raise DataError(f"the automatic cut-off needs more examples of wanted records; {ASK}")
    recall, share = (float(np.mean(scores >= threshold)) for scores in (target, pool))
    return Cutoff(threshold, recall, share, separation(target, pool), finding, "")
