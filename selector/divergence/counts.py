"""Measures between the word counts of a source and a target, over one vocabulary. Logs are natural."""

import numpy as np
from scipy.special import rel_entr

from selector.errors import check_range

SMOOTHING = 0.1
ALPHA = 0.99
LEAST_OVERLAP = 1e-9  # keeps the distance between disjoint texts finite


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
