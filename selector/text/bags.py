"""A record as a bag of words."""

import numpy as np
from numba import uint64

from selector.native import kernel
from selector.text.tokens import END, Tokens


def word_counts(tokens: Tokens) -> np.ndarray:
    """At a word's first place in its record, how often the record has it; 0 at other places and at END."""
    return _word_counts(tokens.hashes, tokens.offsets, 1 << max(int(4 * tokens.counts.max(initial=0)).bit_length(), 13))


def frequencies(tokens: Tokens) -> tuple[np.ndarray, np.ndarray]:
    """The distinct words of a text, and each one's share of its tokens."""
    keys, counts = np.unique(tokens.hashes[tokens.hashes != END], return_counts=True)
    return keys, counts / max(counts.sum(), 1)


@kernel
def _word_counts(hashes: np.ndarray, offsets: np.ndarray, size: int) -> np.ndarray:
    counts = np.zeros(len(hashes), np.float32)
    places = np.zeros(size, np.int32)  # 1 + where a word was first seen; places in earlier records count as free
    mask = uint64(size - 1)
    for row in range(len(offsets) - 1):
        start = offsets[row]
        for i in range(start, offsets[row + 1] - 1):
            word = hashes[uint64(i)]
            slot = word & mask
            # One test of a product, which is nearly always 0, where two tests would often be mispredicted.
            while uint64(places[slot] > start) * (hashes[uint64(max(places[slot] - 1, 0))] ^ word):
                slot = (slot + uint64(1)) & mask
            first = i + (places[slot] - 1 - i) * (places[slot] > start)
            places[slot] = first + 1
            counts[uint64(first)] += 1
    return counts


@kernel
def sum_distinct(values: np.ndarray, counts: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per record, the sum of the values of its distinct words, and their number."""
    sums, types = np.empty(len(offsets) - 1), np.empty(len(offsets) - 1)
    for row in range(len(sums)):
        total, found = 0.0, 0
        for i in range(offsets[row], offsets[row + 1]):
            total += values[uint64(i)] * min(counts[uint64(i)], np.float32(1))
            found += counts[uint64(i)] > 0
        sums[row], types[row] = total, found
    return sums, types
