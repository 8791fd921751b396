"""From log ratios to weights that are good to train on: flattened, even-handed between subjects, and of mean 1.

How strong they should be is seen from what a bigram model of the weighted pool gains on held-out target text.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from selector.errors import check_range
from selector.model.evidence import Calibration, LengthRule
from selector.progress import log
from selector.storage import require_array, storable
from selector.text.counting import bigrams, distinct, is_among, spread
from selector.text.text import Text

BINS = 1 << 16
MARGIN = 1.001  # covers the binning
FEW = 0.05  # of the records; if they hold half the weight, that is worth a warning
MILD = 0.5  # the `min_ess` for a classifier, and where nothing shows what stronger weights would gain
LEAST_EFFECTIVE = 0.005  # a share of the records; the trial sees too few to tell that a handful would get everything
SHARPEST, PASSES = 2.0, 4  # a draw's highest exponent, and how many times its effective records it may take
MOST_LIFT = 10  # a subject of which the pool has next to nothing must not get its share from a few records

# The trial of their strength.
EXPONENTS = np.linspace(0, 1, 11)  # at which the gain is measured
AS_GOOD, NOISE = 0.95, 0.005  # a gain of this share of the best, less so much, is about as good
LEVELS = 32  # of log β, to which the records' are rounded
HELD_TOKENS, POOL_TOKENS = 8000, 300_000
PRIORS = np.geomspace(3, 1e5, 10, dtype=np.float32)  # tokens' worth of a simpler model, of which the best is added
KNOWN = 0.6  # of the target's tokens must be in the pool; in another language, counts can tell nothing


@dataclass(frozen=True)
class Flattening:
    """How even the weights must be. Without a `min_ess`, they are as strong as is seen to help."""

    min_ess: float | None = None
    max_weight: float | None = None

    def __post_init__(self) -> None:
        check_range("min_ess", self.min_ess, 0, 1)
        check_range("max_weight", self.max_weight, 1)


@dataclass(frozen=True)
class Standing:
    """All that records' weights depend on."""

    evidence: np.ndarray  # what the calibration takes; -inf without tokens
    parts: np.ndarray  # the part of the target that wants each, from 1; else 0

    def __len__(self) -> int:
        return len(self.evidence)


@storable
@dataclass(frozen=True)
class Evidence:
    """What β is calibrated on: scores, adjusted for length."""

    rule: LengthRule
    target: np.ndarray
    sample: np.ndarray
    gains: np.ndarray | None = None  # see `Trial.gains`
    sample_parts: np.ndarray | None = None  # see `Standing`

    def check_stored(self) -> None:
        if self.gains is not None:
            require_array(self.gains, "the weights' gains", np.float64, len(EXPONENTS))
        if self.sample_parts is not None:
            require_array(self.sample_parts, "the sample's parts", np.int8, len(self.sample))

    @property
    def of_sample(self) -> Standing:
        return Standing(
            self.sample, np.zeros(len(self.sample), int) if self.sample_parts is None else self.sample_parts
        )


@dataclass(frozen=True)
class Scale:
    """β = exp(min(exponent * log ratio + lift, ceiling) - offset). The rest describes the records that fixed it."""

    calibration: Calibration
    exponent: float
    lifts: np.ndarray  # by part
    ceiling: float = np.inf
    offset: float = 0.0
    effective_size: float = 0.0
    records: int = 0  # with tokens
    clipped: int = 0
    gain: float | None = None  # the share by which held-out perplexity is expected to fall

    def weights(self, standing: Standing) -> np.ndarray:
        return self.exact_weights(standing).astype(np.float32)

    def exact_weights(self, standing: Standing) -> np.ndarray:
        weights = np.zeros(len(standing))
        live = standing.evidence > -np.inf
        logs = self.exponent * self.calibration.log_ratio(standing.evidence[live]) + self.lifts[standing.parts[live]]
        weights[live] = np.exp(np.clip(np.minimum(logs, self.ceiling) - self.offset, -80, 80))
        return weights

    def describe(self) -> dict[str, float | None]:
        return {
            "exponent": self.exponent,
            "effective_sample_size": self.effective_size,
            "effective_share": self.effective_size / max(self.records, 1),
            "clipped": self.clipped,
            "expected_gain": self.gain,
        }


@dataclass(frozen=True)
class _Histogram:
    """How many records have each log ratio and part."""

    log_ratios: np.ndarray
    parts: np.ndarray
    counts: np.ndarray
    rows: int  # with those that have no tokens

    @classmethod
    def of(cls, blocks: Iterable[Standing], calibration: Calibration, parts: int) -> "_Histogram":
        low, high = calibration.log_ratios[0], calibration.log_ratios[-1]
        width = max(high - low, 1e-9) / (BINS - 1)
        counts, rows = np.zeros((parts + 1, BINS)), 0
        for block in blocks:
            live = block.evidence > -np.inf
            bins = np.rint((calibration.log_ratio(block.evidence[live]) - low) / width).astype(np.int64)
            np.add.at(counts, (block.parts[live], np.clip(bins, 0, BINS - 1)), 1)
            rows += len(block)
        owners, used = np.nonzero(counts)
        return cls(low + used * width, owners, counts[owners, used], rows)

    def is_effective(self, logs: np.ndarray, share: float) -> bool:
        weights = np.exp(logs - logs.max())
        return (self.counts @ weights) ** 2 / (self.counts @ weights**2) / self.counts.sum() >= share * MARGIN

    def lifts(self, exponent: float, shares: np.ndarray) -> np.ndarray:
        """Return what shares out the weight of the wanted records as the target's parts do. A share of 0 is let be."""
        weights = self.counts * np.exp(exponent * (self.log_ratios - self.log_ratios.max()))
        masses, shares = np.bincount(self.parts, weights, len(shares) + 1), np.append(0, shares)
        lifts, served = np.zeros(len(shares)), np.flatnonzero(masses * shares)
        if exponent and len(served):
            factors = shares[served] / shares[served].sum() * masses[served].sum() / masses[served]
            lifts[served] = np.log(np.minimum(factors, MOST_LIFT))
        return lifts


@dataclass(frozen=True)
class Basis:
    """What a model knows about weighing."""

    calibration: Calibration
    gains: np.ndarray | None  # see `Trial.gains`
    shares: np.ndarray  # of the target's parts

    def scale(self, records: Iterable[Standing], flattening: Flattening, drawn: float | None) -> Scale:
        """Reads the records twice. `drawn` is the share of them that the weights are to draw, if they are."""
        seen = _Histogram.of(records, self.calibration, len(self.shares))
        if not len(seen.counts):
            return Scale(self.calibration, 1.0, np.zeros(len(self.shares) + 1))
        exponent, lifts = self._strength(seen, flattening.min_ess, drawn)
        logs = exponent * seen.log_ratios + lifts[seen.parts]

        def is_low(ceiling: float) -> bool:
            weights = np.exp(np.minimum(logs - ceiling, 0))
            return seen.rows / (seen.counts @ weights) * MARGIN <= (flattening.max_weight or np.inf)

        ceiling = np.inf if is_low(logs.max()) else _largest(is_low, logs.min() - np.log(MARGIN), logs.max())
        top = min(ceiling, logs.max())
        if flattening.min_ess is not None and drawn is None:
            warn_if_concentrated(np.exp(np.minimum(logs - top, 0)), seen.counts, "raise --min-ess, or set --max-weight")

        rough = Scale(self.calibration, exponent, lifts, ceiling, top)
        total = squares = 0.0
        for weights in map(rough.exact_weights, records):
            total, squares = total + weights.sum(), squares + np.square(weights).sum()
        gains = self.gains if ceiling == np.inf and flattening.min_ess != 1 else None
        return replace(
            rough,
            offset=round(top + float(np.log(total / seen.rows)), 9),  # so that the blocks' sizes do not reach it
            effective_size=float(total**2 / squares),
            records=int(seen.counts.sum()),
            clipped=int(seen.counts[logs > ceiling].sum()),
            gain=None if gains is None else float(-np.expm1(-np.interp(exponent, EXPONENTS, gains))),
        )

    def _strength(self, seen: _Histogram, min_ess: float | None, drawn: float | None) -> tuple[float, np.ndarray]:
        """Return the exponent and the lifts."""

        def sharpest(logs: np.ndarray, share: float, least: float, most: float) -> float:
            return _largest(lambda exponent: seen.is_effective(exponent * logs, share), least, most)

        if min_ess is not None:
            exponent = sharpest(seen.log_ratios, min_ess, 0, 1)
            lifts = seen.lifts(exponent, self.shares)
            allowed = sharpest(exponent * seen.log_ratios + lifts[seen.parts], min_ess, 0, 1)
            return allowed * exponent, allowed * lifts
        share, most = (MILD, 1.0) if self.gains is None else (LEAST_EFFECTIVE, mildest(self.gains))
        exponent = sharpest(seen.log_ratios, share, 0, most)
        if drawn is not None:
            exponent = sharpest(seen.log_ratios, drawn / PASSES, exponent, SHARPEST)
        return exponent, seen.lifts(exponent, self.shares)


def made_mild(weights: np.ndarray, min_ess: float) -> np.ndarray:
    """Return the weights to the largest power up to 1 that leaves this share effective. Those of 0 stay so."""
    live = np.flatnonzero(weights)
    seen = _Histogram(np.log(weights[live]), live, np.ones(len(live)), len(weights))
    exponent = _largest(lambda each: seen.is_effective(each * seen.log_ratios, min_ess), 0, 1) if len(live) else 1
    return weights**exponent * (weights > 0)


def _largest(holds: Callable[[float], bool], low: float, high: float) -> float:
    """By bisection; `low` if it holds nowhere."""
    if holds(high):
        return float(high)
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return float(low)


def warn_if_concentrated(weights: np.ndarray, counts: np.ndarray, advice: str) -> None:
    order = np.argsort(-weights)
    mass, records = np.append(0, np.cumsum((weights * counts)[order])), np.append(0, np.cumsum(counts[order]))
    if (few := np.ceil(np.interp(mass[-1] / 2, mass, records))) <= FEW * records[-1]:
        log.warning(
            f"half of all the weight is on {few:,.0f} of {records[-1]:,.0f} records, which can harm training; {advice}"
        )


@dataclass(frozen=True)
class Trial:
    """Folds of the target, and how the scorer that lacks each one scores records of the pool that are new to it."""

    held: list[Text]
    pool: Text
    scores: list[np.ndarray]

    def gains(self, log_ratios: list[np.ndarray]) -> np.ndarray | None:
        """Return the fall in log perplexity for each exponent. `log_ratios` are those of the `scores`."""
        if not (self.held and len(self.pool)):
            return None
        is_new = ~is_among(self.pool.identities, np.concatenate([each.identities for each in self.held]))
        rows = _some_rows(self.pool, POOL_TOKENS)
        rows = rows[is_new[rows]]
        held = [each.words.take(_some_rows(each, HELD_TOKENS // len(self.held))) for each in self.held]
        pool, target = self.pool.words.take(rows), np.concatenate([each.hashes for each in held])
        hashes = np.append(target, pool.hashes)
        words, pairs = distinct(hashes).ids, distinct(bigrams(hashes)).ids
        is_known = is_among(target, pool.hashes)  # no weights can help with the others
        if is_known.mean() < KNOWN:
            return None

        folds = np.repeat(np.arange(len(held)), [len(each.hashes) for each in held])
        losses = np.zeros(len(EXPONENTS))
        for fold, own in enumerate(log_ratios):
            steps = np.linspace(own.min(), own.max(), LEVELS)
            levels = np.repeat(np.searchsorted(steps, own[rows]).clip(max=LEVELS - 1), pool.counts + 1)
            asked = np.flatnonzero(is_known & (folds == fold))
            counts = [_counts(ids, asked, levels) for ids in (np.zeros_like(words), words, np.roll(words, 1), pairs)]
            losses += _losses(counts, np.exp(np.outer(steps - steps[-1], EXPONENTS)), int(words.max()) + 1)
        return (losses[0] - losses) / len(target)


def mildest(gains: np.ndarray) -> float:
    """Return the least exponent that is about as good as the best."""
    exponents = np.linspace(0, 1, 101)
    return float(exponents[np.argmax(np.interp(exponents, EXPONENTS, gains) >= AS_GOOD * gains.max() - NOISE)])


def _some_rows(text: Text, tokens: int) -> np.ndarray:
    """From all over the text, with about so many tokens."""
    return spread(len(text), len(text) * tokens // len(text.words.hashes) + 1)


def _counts(ids: np.ndarray, asked: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """How often the pool has the asked ids at each level. Its own come last, and a new id is always the highest."""
    size = int(ids[asked].max(initial=0)) + 1
    cells = np.minimum(ids[-len(levels) :], size) * LEVELS + levels
    return np.bincount(cells, minlength=(size + 1) * LEVELS).reshape(-1, LEVELS)[ids[asked]]


def _losses(counts: list[np.ndarray], weights: np.ndarray, vocabulary: int) -> np.ndarray:
    """Each frequency is trusted by its effective number of tokens, which is what uneven weights cost."""
    chances = np.float32(1 / vocabulary)
    for among, seen in counts[:2], counts[2:]:  # words among all tokens, and then pairs among their first words
        totals = among @ weights + 1e-100
        sizes = totals**2 / (among @ weights**2 + 1e-100)
        hits, sizes = (each.astype(np.float32) for each in (sizes * (seen @ weights) / totals, sizes))
        tried = np.array([(hits + prior * chances) / (sizes + prior) for prior in PRIORS])
        losses = -np.log(tried).sum(axis=1, dtype=float)
        chances = np.take_along_axis(tried, losses.argmin(axis=0)[None, None], 0)[0]
    return losses.min(axis=0)
