"""What the scores of held-out target records and of the pool say: how well they differ, and how much is wanted.

The second is the one estimate behind the cut-off, the finding and β. Held-out target records show how wanted text
scores, but too well: they share more with the rest of the target than the pool's wanted records do. Where the pool has
text like theirs, its best scores spread through their whole range. So their scores are drawn in toward the pool's until
that holds, and the cut then balances recall against what is kept.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, get_args

import numpy as np

from selector.storage import storable

MIN_RECORDS = 8  # of target and of pool, to tell anything
DEPTHS = (0.3, 0.55)  # that the pool must reach, and that it may if the gap there is clearer
NEAR, CLEARER = 0.65, 2  # at a lower nearness, it must be so many times clearer
HALF_SURE = 20  # held-out records ask for half of those
NEARNESSES = np.geomspace(1, 0.15, 48)
ALIKE, RELATED = 0.75, 0.4  # the least nearness of each finding
FEW_RECORDS, FEW_SHARE = 40, 0.01  # any pool has so many that are least unlike the target
APART = 6  # times the gaps in the bulk of the pool, at which a group stands apart
WIDENING = 0.5  # the least spread of wanted records' scores, against their height, as their nearness falls to 0
LEAST_RECALL = 0.45
GAP_WIDTHS = (0.3, 1, 2)  # of the ranks over which a gap in the scores is measured, in thirds of the rank
GAP_WEIGHT = 0.35
BREAK, BREAK_REACH = 0.25, 1.3  # one step's share of the fall in the scores, among ranks within that ratio of the cut
SOFTNESS = 0.025  # cuts whose merits are this close are averaged, so that the choice does not jump
DOUBT = 0.2  # and those that are this close could be right too
POINTS = 128
Finding = Literal["alike", "related", "distant", "nothing"]

STRAYS = 2  # pool records that may score well by chance


@storable
@dataclass(frozen=True)
class Wanted:
    finding: Finding
    threshold: float
    share: float  # of the pool, that reaches it
    least: float  # shares that would be about as good a cut
    most: float
    centre: float  # the pool's median score
    nearness: float  # how far from there to the target's scores the wanted records get

    def scores_like(self, target: np.ndarray) -> np.ndarray:
        """Return how wanted records of the pool score, where the target's score so."""
        return self.centre + self.nearness * (target - self.centre)


def estimate_wanted(target: np.ndarray, pool: np.ndarray) -> Wanted:
    """Both are finite scores of records that the scorer has not seen."""
    target, pool, centre = target.astype(float), np.sort(pool.astype(float)), float(np.median(pool))
    if min(len(target), len(pool)) < MIN_RECORDS or not (np.ptp(target) or np.ptp(pool)):
        return Wanted("alike", float(np.quantile(pool, 1 - FEW_SHARE)), FEW_SHARE, 0.0, 1.0, centre, 1.0)
    counts, heights = np.geomspace(1, len(pool), POINTS), _smoothed(target - centre)
    scores, gaps = _score_at(counts, pool), _gaps(counts, pool)
    # Recall² / kept peaks near the best F1 (Lee & Liu 2003), but keeps too much where the ranking is poor.
    costs = np.log(counts + 3) / max(2 * separation(target, pool), 1) - GAP_WEIGHT * np.log(gaps + 1e-9)

    def drawn_in(nearness: float) -> np.ndarray:
        """However uniform the target is, records that are merely related to it vary."""
        stretch = max(WIDENING * (1 - nearness) * heights.mean() / (heights.std() or np.inf), 1)
        return centre + nearness * (heights.mean() + stretch * (heights - heights.mean()))

    def reaching(needed: float) -> Wanted:
        needed *= len(target) / (len(target) + HALF_SURE)
        nearness = next((each for each in NEARNESSES if depth(drawn_in(each), pool) >= needed), NEARNESSES[-1])
        recalls = 1 - np.interp(scores, drawn_in(nearness), np.linspace(0, 1, POINTS))
        merits = np.where(recalls >= min(LEAST_RECALL, recalls.max()), np.log(recalls + 1e-9) - costs, -np.inf)
        count = np.exp(np.average(np.log(counts), weights=np.exp((merits - merits.max()) / SOFTNESS)))
        count = _at_break(count, pool)
        as_good = counts[merits >= merits.max() - DOUBT] / len(pool)
        finding: Finding = "alike" if nearness >= ALIKE else "related" if nearness >= RELATED else "distant"
        threshold, least, most = float(_score_at(np.array(count), pool)), float(as_good[0]), float(as_good[-1])
        return Wanted(finding, threshold, float(count / len(pool)), least, most, centre, float(nearness))

    # A narrow target matches the best of its domain, and the rest of that shows as a gap further down.
    narrow, wide = map(reaching, DEPTHS)
    own_gap, wide_gap = np.interp([narrow.share, wide.share], counts / len(pool), gaps)
    found = wide if wide_gap > own_gap * (1 if wide.nearness >= NEAR else CLEARER) else narrow

    lowest, few = float(np.quantile(target, 0.1)), min(FEW_RECORDS / len(pool), FEW_SHARE)
    has_its_like = np.count_nonzero(pool >= np.median(target)) >= MIN_RECORDS and depth(target, pool) >= DEPTHS[1]
    is_apart = np.interp(found.share, counts / len(pool), gaps) > APART * np.median(gaps[counts > len(pool) / 4])
    has_group = found.share >= 2 * few and (found.finding != "distant" or is_apart)
    if has_its_like or has_group or np.mean(pool >= lowest) >= few:
        return found
    return Wanted("nothing", lowest, 0.0, 0.0, 0.0, centre, 1.0)  # the threshold is for a pool that has more


def wanted_by_parts(parts: list[Wanted], target: np.ndarray, pool: np.ndarray) -> Wanted:
    """Return the estimate for a target of these parts, if any. Taken as one, a rare part would hide a common one."""
    if all(part.finding == "nothing" for part in parts):
        return estimate_wanted(target, pool)
    share, least, most = np.minimum(np.sum([(part.share, part.least, part.most) for part in parts], axis=0), 1).tolist()
    finding = min((part.finding for part in parts), key=get_args(Finding).index)
    return Wanted(finding, float(np.quantile(pool, 1 - share)), share, least, most, float(np.median(pool)), 1.0)


def _smoothed(scores: np.ndarray) -> np.ndarray:
    """Return evenly spaced quantiles, as a kernel estimate with the same spread would have them."""
    levels = (np.arange(32) + 0.5) / 32
    blur, own = len(scores) ** -0.2, np.quantile(scores, levels) - scores.mean()
    blurred = scores.mean() + np.sqrt(1 - blur**2) * own[:, None] + blur * scores.std() * _normal(levels)
    return np.quantile(blurred, np.linspace(0, 1, POINTS))


def _score_at(counts: np.ndarray, rising: np.ndarray) -> np.ndarray:
    """Return the scores that so many records reach."""
    return np.interp(len(rising) - counts, np.arange(len(rising)), rising)


def _at_break(count: float, rising: np.ndarray) -> float:
    """Return a count that falls midway between two records near this one, if their scores are far apart."""
    first = int(count / BREAK_REACH)
    near = rising[::-1][max(first - 1, 0) : int(count * BREAK_REACH) + 3]
    steps = -np.diff(near)
    is_clear = len(steps) > 2 and steps.max() > BREAK * steps.sum()
    return max(first - 1, 0) + int(steps.argmax()) + 1.5 if is_clear else count


def _gaps(counts: np.ndarray, rising: np.ndarray) -> np.ndarray:
    """Return how fast the scores fall around these ranks, against a normal curve. It peaks where a group ends."""
    ratios = 1 + np.array(GAP_WIDTHS)[:, None] * (1 / 3 + MIN_RECORDS / counts)
    more = np.minimum(counts * ratios, 0.9 * len(rising))
    fewer = more / ratios**2
    expected = _normal(more / len(rising)) - _normal(fewer / len(rising))
    return np.mean((_score_at(fewer, rising) - _score_at(more, rising)) / expected, axis=0)


def _normal(levels: np.ndarray) -> np.ndarray:
    return np.vectorize(NormalDist().inv_cdf)(levels)


def lowness(target: np.ndarray, pool: np.ndarray) -> float:
    """How far down among the pool's the target's scores are; the less the better."""
    above = 1 - np.searchsorted(np.sort(pool), target) / len(pool)
    # The added 5% stops it from favouring what tells the target from its own kind in the pool.
    return round(np.log(above + 0.05).mean(), 3)


def rescaled(scores: np.ndarray, own: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Put scores on another scale, where the rising `own` scores are the `reference` ones."""
    return np.interp(scores, own, reference) + (scores - np.clip(scores, own[0], own[-1]))


def depth(target: np.ndarray, pool: np.ndarray) -> float:
    """How far the pool's scores reach into the target's, leaving out a few strays.

    It is 1 if the pool is as dense in the target's best quarter as in its best four fifths, as it is where it has text
    of the target's kind. It is 0 if the pool dies out before that quarter.
    """
    best, most = (int(np.count_nonzero(pool >= np.quantile(target, 1 - share))) for share in (0.25, 0.8))
    return max(best - STRAYS, 0) / 0.25 / max(most / 0.8, 1)


def separation(target: np.ndarray, pool: np.ndarray) -> float:
    """How often a target record outscores a pool record (the AUC)."""
    pool = np.sort(pool)
    return float((np.searchsorted(pool, target) + np.searchsorted(pool, target, "right")).mean() / 2 / len(pool))


def log_loss(log_odds: np.ndarray, hits: np.ndarray, misses: np.ndarray) -> float:
    return (hits + misses) @ np.logaddexp(0, log_odds) - hits @ log_odds


def rising_logistic(inputs: np.ndarray, hits: np.ndarray, misses: np.ndarray, ridge: float) -> np.ndarray:
    """Logistic regression on a few inputs, none of which may count against the target. By projected Newton steps.

    Return an intercept, and then a coefficient for each column.
    `hits` and `misses` are the weights with which each row is, and is not, of the target.
    """
    x = np.column_stack([np.ones(len(inputs)), inputs])
    penalty = np.r_[1e-6, np.full(inputs.shape[1], ridge)]
    floor = np.r_[-np.inf, np.zeros(inputs.shape[1])]

    def loss(w: np.ndarray) -> float:
        return log_loss(x @ w, hits, misses) + penalty @ w**2 / 2

    w = np.zeros(x.shape[1])
    now = loss(w)
    for _ in range(100):
        p = (1 + np.tanh(x @ w / 2)) / 2
        gradient = x.T @ ((hits + misses) * p - hits) + penalty * w
        hessian = x.T * ((hits + misses) * p * (1 - p)) @ x + np.diag(penalty)
        free = (w > floor) | (gradient < 0)
        step = np.zeros_like(w)
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        tries = (np.maximum(w - step / 2**halvings, floor) for halvings in range(20))
        for trial in tries:
            if (after := loss(trial)) < now - 1e-7:
                w, now = trial, after
                break
        else:
            break
    return w
