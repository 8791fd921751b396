"""The measures between a source and a target, as word counts, as tokens or as vectors. Logs are natural."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment, linprog
from scipy.special import rel_entr

from selector.errors import UsageError, check_range
from selector.methods.wvv import vector_shifts
from selector.text.counting import distinct
from selector.text.language_models import estimate
from selector.text.table import Table
from selector.text.tokens import Tokens

SMOOTHING = 0.1
ALPHA = 0.99
LEAST_OVERLAP = 1e-9  # keeps the distance between disjoint texts finite
ORDER = 5
# Vectors that have seen fewer tokens still move on any text, so a small source gets more passes.
SETTLING_TOKENS, EPOCHS = 100_000, (5, 50)
MOMENTS = 5
BANDWIDTH_ROWS = 2000
BLOCK_CELLS = 1 << 22
MAX_ASSIGNMENT = 5000  # rows on each side
MAX_COUPLING = 500_000  # pairs of rows, where the sides differ in size
KERNELS: dict[str, Callable[[Any, Any], Any]] = {  # of distances in bandwidths, with NumPy or PyTorch
    "gaussian": lambda r, library: library.exp(-(r**2) / 2),
    "laplacian": lambda r, library: library.exp(-r),
    "rq": lambda r, _: 1 / (1 + r**2 / 2),
    "energy": lambda r, _: -r,
}


def _shares(counts: np.ndarray, smoothing: float = 0) -> np.ndarray:
    check_range("smoothing", smoothing, 0)
    return (counts + smoothing) / (counts + smoothing).sum()


def kl(source: np.ndarray, target: np.ndarray, smoothing: float = SMOOTHING) -> float:
    """KL(target ‖ source): the cost of describing the target with the source."""
    return float(rel_entr(_shares(target), _shares(source, smoothing)).sum())


def renyi(source: np.ndarray, target: np.ndarray, smoothing: float = SMOOTHING, alpha: float = ALPHA) -> float:
    """Rényi's D_α(target ‖ source)."""
    if alpha == 1:
        return kl(source, target, smoothing)
    p, q = _shares(target)[target > 0], _shares(source, smoothing)[target > 0]
    with np.errstate(divide="ignore"):
        return float(np.log(p**alpha @ q ** (1 - alpha)) / (alpha - 1))


def js(source: np.ndarray, target: np.ndarray) -> float:
    """Jensen-Shannon divergence, from 0 to log 2."""
    p, q = _shares(target), _shares(source)
    return float((rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2)).sum() / 2)


def bhattacharyya(source: np.ndarray, target: np.ndarray) -> float:
    """-log Σ √(pq)."""
    return float(abs(np.log(np.clip(np.sqrt(_shares(source) * _shares(target)).sum(), LEAST_OVERLAP, 1))))


def tvo(source: np.ndarray, target: np.ndarray) -> float:
    """The share of the target's distinct words that the source has. Higher is closer."""
    return float((source[target > 0] > 0).mean())


def language_model(source: Tokens, vocabulary: np.ndarray) -> Table:
    return estimate([source], vocabulary, ORDER)[0].table()


def perplexity(model: Table, target: Tokens) -> float:
    return float(2 ** -model.token_weights(target, ORDER).mean(dtype=float))


def wvv(source: Tokens, target: Tokens, seed: int) -> float:
    """The mean, over the target's tokens, of how far their vectors move.

    Dai et al. average over the source's vocabulary. But a word that the target lacks does not move, so the less two
    corpora have in common, the more of that mean is zeros.
    """
    epochs = int(np.clip(SETTLING_TOKENS / len(source.hashes), *EPOCHS))
    words, shifts = vector_shifts(source, target, seed, epochs, words_of_both=True)
    rows = Table.of_rows(words).rows(target.hashes)
    return float(shifts[rows[rows >= 0]].mean()) if (rows >= 0).any() else 0.0


def pad(source: Any, target: Any, identities: np.ndarray | None = None, seed: int = 0) -> float:
    """The proxy A-distance, 1 - 2 × a linear classifier's held-out error, from 0 to 1.

    The sides are cut to equal rows. `identities` has a hash for each row of both; equal ones share a fold.
    """
    from sklearn.linear_model import LogisticRegression

    rows = sparse.vstack([source, target]).tocsr() if sparse.issparse(source) else np.vstack([source, target])
    if not sparse.issparse(rows):
        rows = (rows - rows.mean(axis=0)) / (np.sqrt(rows.var(axis=0).sum()) or 1)
    kinds = np.unique(rows, axis=0, return_inverse=True)[1] if identities is None else distinct(identities).ids
    rng, sizes = np.random.default_rng(seed), (source.shape[0], target.shape[0])
    kept = np.concatenate([start + rng.permutation(size)[: min(sizes)] for start, size in zip((0, sizes[0]), sizes)])
    is_target = np.arange(len(kept)) >= min(sizes)
    first_fold = distinct(rng.integers(2**63, size=len(kinds), dtype=np.uint64)[kinds[kept]]).ids % 2 == 0

    predicted = np.full(len(kept), 0.5)  # where a fold has nothing to learn from
    for held in (first_fold, ~first_fold):
        if held.any() and len(set(is_target[~held])) == 2:
            model = LogisticRegression(C=10, class_weight="balanced", solver="liblinear", tol=1e-3)
            predicted[held] = model.fit(rows[kept[~held]], is_target[~held]).predict(rows[kept[held]])
    return max(1 - 2 * float(np.abs(predicted - is_target).mean()), 0.0)


def cosine(source: np.ndarray, target: np.ndarray) -> float:
    """1 - the cosine between the means."""
    x, y = source.mean(axis=0), target.mean(axis=0)
    return max(1 - float(x @ y / (np.linalg.norm(x) * np.linalg.norm(y) or 1)), 0.0)


def euclidean(source: np.ndarray, target: np.ndarray) -> float:
    """The L2 distance between the means."""
    return float(np.linalg.norm(source.mean(axis=0) - target.mean(axis=0)))


def manhattan(source: np.ndarray, target: np.ndarray) -> float:
    """The L1 distance between the means."""
    return float(np.abs(source.mean(axis=0) - target.mean(axis=0)).sum())


def coral(source: np.ndarray, target: np.ndarray) -> float:
    """‖C_source - C_target‖² / 4d², for sample covariances. It ignores the means."""
    return float(np.square(np.cov(source, rowvar=False) - np.cov(target, rowvar=False)).mean() / 4)


def cmd(source: np.ndarray, target: np.ndarray, span: float | None = None) -> float:
    """Central moment discrepancy, to the fifth. `span` is the coordinates' range, by default the data's."""
    span = span or span_of(source, target)
    x, y = ((each - each.mean(axis=0)) / span for each in (source, target))
    total, powers = euclidean(source, target) / span, (x, y)
    for _ in range(2, MOMENTS + 1):
        powers = powers[0] * x, powers[1] * y
        total += euclidean(*powers)
    return total


def wasserstein(source: np.ndarray, target: np.ndarray) -> float:
    """W₁, exactly: the least mean distance that the source must move to become the target."""
    check_transport(len(source), len(target))
    costs = distances(source, target)
    return float(np.vdot(costs, best_coupling(costs)))


def check_transport(n: int, m: int) -> None:
    if n > MAX_ASSIGNMENT if n == m else n * m > MAX_COUPLING:
        raise UsageError(
            f"wasserstein takes up to {MAX_ASSIGNMENT:,} rows a side, or {MAX_COUPLING:,} pairs of rows if the sides "
            "differ in size; draw equal samples"
        )


def best_coupling(costs: np.ndarray) -> np.ndarray:
    """How much of the whole moves from each row to each column, when all rows give alike and all columns take alike."""
    n, m = costs.shape
    if n == m:
        coupling = np.zeros((n, m))
        coupling[linear_sum_assignment(costs)] = 1 / n
        return coupling
    margins = sparse.vstack([sparse.kron(sparse.eye(n), np.ones((1, m))), sparse.kron(np.ones((1, n)), sparse.eye(m))])
    return linprog(costs.ravel(), A_eq=margins, b_eq=np.repeat([m, n], [n, m])).x.reshape(n, m) / (n * m)


def mmd(kernel: str, source: np.ndarray, target: np.ndarray, bandwidth: float | None = None) -> float:
    """The unbiased estimate of MMD², which can be negative. By default the bandwidth is the median distance."""
    unit = 1.0 if kernel == "energy" else bandwidth or median_distance(source, target)

    def total(x: np.ndarray, y: np.ndarray) -> float:
        blocks = np.array_split(x, min(len(x) * len(y) // BLOCK_CELLS + 1, len(x)))
        return sum(float(KERNELS[kernel](distances(block, y) / unit, np).sum()) for block in blocks)

    itself = float(KERNELS[kernel](np.zeros(1), np)[0])
    within = sum((total(x, x) - len(x) * itself) / (len(x) * (len(x) - 1)) for x in (source, target))
    return within - 2 * total(source, target) / (len(source) * len(target))


def distances(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    x, y = x - y.mean(axis=0), y - y.mean(axis=0)  # far from the origin, the difference below would lose its digits
    return np.sqrt(np.maximum(np.square(x).sum(axis=1)[:, None] + np.square(y).sum(axis=1) - 2 * x @ y.T, 0))


def median_distance(*sets: np.ndarray) -> float:
    """Between the distinct vectors of all the sets, or of evenly spaced ones."""
    step = -(-sum(map(len, sets)) // BANDWIDTH_ROWS)
    pooled = np.unique(np.concatenate([each[::step] for each in sets]), axis=0)
    return float(np.median(distances(pooled, pooled)[np.triu_indices(len(pooled), 1)])) if len(pooled) > 1 else 1.0


def span_of(*sets: np.ndarray) -> float:
    return float(max(each.max() for each in sets) - min(each.min() for each in sets)) or 1.0


def as_vectors(*sets: object) -> list[np.ndarray]:
    arrays = [np.asarray(each, float) for each in sets]
    if any(a.ndim != 2 or len(a) < 2 or a.shape[1:] != arrays[0].shape[1:] or not a.size for a in arrays):
        shapes = " and ".join(str(array.shape) for array in arrays[:5])
        raise UsageError(f"vectors are arrays of two or more rows and of equal width, not {shapes}")
    if not all(np.isfinite(array).all() for array in arrays):
        raise UsageError("the vectors hold NaN or infinity; leave those rows out")
    return arrays
