"""Logistic regression on a few inputs, none of which may count against the target."""

import numpy as np


def log_loss(log_odds: np.ndarray, hits: np.ndarray, misses: np.ndarray) -> float:
    return (hits + misses) @ np.logaddexp(0, log_odds) - hits @ log_odds


def rising_logistic(inputs: np.ndarray, hits: np.ndarray, misses: np.ndarray, ridge: float) -> np.ndarray:
    """An intercept, and then a coefficient for each column that is not negative. By projected Newton steps.

    `hits` and `misses` are the weights with which each row is, and is not, of the target.
    """
    x = np.column_stack([np.ones(len(inputs)), inputs])
    penalty = np.r_[1e-6, np.full(inputs.shape[1], ridge)]
    floor = np.r_[-np.inf, np.zeros(inputs.shape[1])]

    def loss(w: np.ndarray) -> float:
        return log_loss(x @ w, hits, misses) + penalty @ w**2 / 2

    w = np.zeros(x.shape[1])
    for _ in range(100):
        p = (1 + np.tanh(x @ w / 2)) / 2
        gradient = x.T @ ((hits + misses) * p - hits) + penalty * w
        hessian = x.T * ((hits + misses) * p * (1 - p)) @ x + np.diag(penalty)
        free = (w > floor) | (gradient < 0)
        step = np.zeros_like(w)
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        now = loss(w)
        tries = (np.maximum(w - step / 2**halvings, floor) for halvings in range(20))
        if (better := next((trial for trial in tries if loss(trial) < now - 1e-7), None)) is None:
            break
        w = better
    return w
