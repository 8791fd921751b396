"""The kernels of greedy coverage, after Axelrod's cynical selection.

A record is worth the fall in the target's cross-entropy that its words and pairs of words would bring,
Σ p(g) log((C(g) + c(g) + ε) / (C(g) + ε)), per token. A record's worth only shrinks, so it is recomputed lazily.
"""

import heapq

import numpy as np
from numba import uint64

from selector.native import chain, kernel
from selector.text.tokens import END

ORDERS, BITS = 2, 22
SMOOTHING = np.array([0.002, 0.02])  # ε for words and for pairs; small, so that a first sighting is worth most


@kernel
def ngram_slots(hashes: np.ndarray) -> np.ndarray:
    slots = np.empty((len(hashes), ORDERS), np.uint32)
    for i in range(len(hashes)):
        slots[i, 0] = hashes[i] >> uint64(64 - BITS)
        slots[i, 1] = (chain(hashes[i - 1] if i else END, hashes[i]) >> uint64(64 - BITS)) + uint64(1 << BITS)
    return slots


@kernel
def add_counts(slots: np.ndarray, offsets: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(weights)):
        for slot in slots[offsets[row] : offsets[row + 1]].ravel():
            counts[slot] += weights[row]


@kernel
def _gain(slots: np.ndarray, wanted: np.ndarray, have: np.ndarray) -> float:
    """The counts are raised as it goes, so that a word repeated in the record gains less each time."""
    gain = 0.0
    for slot in slots:
        gain += wanted[slot] * np.log(np.float32(1 + 1 / (have[slot] + SMOOTHING[slot >> BITS])))
        have[slot] += 1
    for slot in slots:
        have[slot] -= 1
    return gain


@kernel
def greedy(
    slots: np.ndarray,
    offsets: np.ndarray,
    costs: np.ndarray,
    budget: int,
    wanted: np.ndarray,
    have: np.ndarray,
) -> np.ndarray:
    heap = [(-np.inf, row) for row in range(len(costs))]
    chosen, count = np.empty(len(costs), np.int64), 0
    while heap and budget > 0:
        row = heapq.heappop(heap)[1]
        if costs[row] > budget:
            continue
        own = slots[offsets[row] : offsets[row + 1]].ravel()
        entry = (-_gain(own, wanted, have) / len(own), row)
        if heap and entry > heap[0]:
            heapq.heappush(heap, entry)
            continue
        for slot in own:
            have[slot] += 1
        chosen[count], count, budget = row, count + 1, budget - costs[row]
    return chosen[:count]
