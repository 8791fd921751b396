"""Sums of features in which a word counts less each time that it recurs: n times weigh 1 + log n."""

import numpy as np
from numba import float32, uint64

from selector.native import SCRAMBLE, STAGE, empty, kernel, zeros
from selector.text.features import BITS, TEMPLATES, WORD, feature_index, fill_stage
from selector.text.text import Text
from selector.text.tokens import Tokens

WORD_SLOTS = 1 << int(BITS[WORD])
RARITY_STEPS = 16  # to a unit of idf, so that it fits in a byte
PADDING = 12.0  # every record is as if it had one more rare word, since a few words prove little
_TOTALS = np.append(0, 1 + np.log(np.arange(1, 256)))
# By how often a word came before in its record: what it adds to its total, and to that total's square.
AMOUNTS, SQUARES = (np.append(np.diff(each), 0).astype(np.float32) for each in (_TOTALS, _TOTALS**2))


def slots_of(hashes: np.ndarray) -> np.ndarray:
    """Where these words' rarities are, as are their own features."""
    return hashes * SCRAMBLE >> np.uint64(64 - BITS[WORD])


def repeats_of(tokens: Tokens) -> np.ndarray:
    """For each token, how often its word came before in its record, up to 255."""
    return _repeats(tokens.hashes, tokens.offsets)


def norms_of(tokens: Tokens, repeats: np.ndarray, rarities: np.ndarray) -> np.ndarray:
    """Each record's length as a vector of its words, which have these `rarities` by their slots."""
    return np.hypot(_norms(tokens.hashes, tokens.offsets, repeats, rarities) / RARITY_STEPS, PADDING)


def damped_sums(text: Text, repeats: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`weights` has a row for each feature. The result has one for each record, and the same columns."""
    spans, sums = text.spans, np.zeros((len(text), weights.shape[1]))
    _add(spans.folded, spans.kinds, spans.starts, spans.ends, text.words.hashes, spans.offsets, repeats, weights, sums)
    return sums


@kernel
def _repeats(hashes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    repeats, seen = empty(len(hashes), np.uint8), zeros(WORD_SLOTS, np.uint8)
    for row in range(len(offsets) - 1):
        for i in range(offsets[row], offsets[row + 1]):
            slot = feature_index(0, hashes[uint64(i)])
            repeats[uint64(i)] = seen[slot]
            seen[slot] += seen[slot] < 255
        for i in range(offsets[row], offsets[row + 1]):
            seen[feature_index(0, hashes[uint64(i)])] = 0
    return repeats


@kernel
def _norms(hashes: np.ndarray, offsets: np.ndarray, repeats: np.ndarray, rarities: np.ndarray) -> np.ndarray:
    norms = empty(len(offsets) - 1, np.float64)
    for row in range(len(norms)):
        total = 0.0
        for i in range(offsets[row], offsets[row + 1]):
            rarity = float32(rarities[feature_index(0, hashes[uint64(i)])])
            total += rarity * rarity * SQUARES[repeats[uint64(i)]]
        norms[row] = np.sqrt(total)
    return norms


@kernel
def _add(
    folded: np.ndarray,
    kinds: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    hashes: np.ndarray,
    offsets: np.ndarray,
    repeats: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    work, stage = np.empty((4, STAGE + 1), np.uint64), np.empty((TEMPLATES, STAGE), np.uint32)
    own, first_row = empty(STAGE, np.float32), 0
    for first in range(0, len(hashes), STAGE):
        size = fill_stage(folded, kinds, starts, ends, hashes, first, work, stage)
        for column in range(weights.shape[1]):
            for i in range(size):  # apart from the adding up, so that the cache misses overlap
                steps = 0
                for template in range(TEMPLATES):
                    steps += weights[stage[template, i], column]
                own[i] = float32(steps) * AMOUNTS[repeats[uint64(first + i)]]
            row = first_row
            while row < len(sums) and offsets[row] < first + size:
                total = sums[row, column]
                for i in range(max(offsets[row] - first, 0), min(offsets[row + 1] - first, size)):
                    total += own[uint64(i)]
                sums[row, column] = total
                row += 1
        while first_row < len(sums) and offsets[first_row + 1] <= first + size:
            first_row += 1
