"""Measures that train something: a language model, word vectors or a classifier."""

from typing import Any

import numpy as np
from scipy import sparse

from selector.methods.wvv import vector_shifts
from selector.text.counting import distinct
from selector.text.language_models import estimate
from selector.text.table import Table
from selector.text.tokens import Tokens

ORDER = 5
# Vectors that have seen fewer tokens still move on any text, so a small source gets more passes.
SETTLING_TOKENS, EPOCHS = 100_000, (5, 50)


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
