"""The words that the two sides of a pair have in common, and pairs that have few others."""

from dataclasses import dataclass

import numpy as np
from numba import uint64

from selector.native import kernel
from selector.text.table import sum_runs
from selector.text.text import Text
from selector.text.tokens import IDEOGRAPH, LOWER, UPPER

COPY_SHARE = 0.9
SLOTS = 1 << 16


@dataclass(frozen=True)
class Side:
    """One language of some pairs, with masks of its tokens."""

    text: Text
    is_word: np.ndarray  # and not a number, a symbol or a record's end
    is_own_word: np.ndarray  # a word that the other side lacks, unlike a name or a quotation

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Add up each record's values, of which there is one per token."""
        return sum_runs(values.astype(np.float32, copy=False), self.text.words.offsets)


def compared(texts: list[Text]) -> list[Side]:
    sides = []
    for text, other in (texts, texts[::-1]):
        is_word = text.spans.kinds[text.spans.starts] & (UPPER | LOWER | IDEOGRAPH) > 0
        is_shared = _found_in(text.words.hashes, text.words.offsets, other.words.hashes, other.words.offsets)
        sides.append(Side(text, is_word, is_word & ~is_shared))
    return sides


def shared_words(sides: list[Side]) -> np.ndarray:
    """Return the share of each pair's words that are on both sides. It is 1 if all their tokens are the same."""
    words = sum(side.sums(side.is_word) for side in sides)
    own_words = sum(side.sums(side.is_own_word) for side in sides)
    are_equal = sides[0].text.fingerprints == sides[1].text.fingerprints
    return np.where(are_equal, 1.0, (words - own_words) / np.maximum(words, 1))


@kernel
def _found_in(hashes: np.ndarray, offsets: np.ndarray, others: np.ndarray, other_offsets: np.ndarray) -> np.ndarray:
    """Whether each token is in the other side's record. Of two that want one slot, one is missed, which is rare."""
    found, slots, mask = np.empty(len(hashes), np.bool_), np.zeros(SLOTS, np.uint64), uint64(SLOTS - 1)
    for row in range(len(offsets) - 1):
        for j in range(other_offsets[row], other_offsets[row + 1]):
            slots[others[j] & mask] = others[j]
        for i in range(offsets[row], offsets[row + 1]):
            found[i] = slots[hashes[i] & mask] == hashes[i]
        for j in range(other_offsets[row], other_offsets[row + 1]):
            slots[others[j] & mask] = 0
    return found
