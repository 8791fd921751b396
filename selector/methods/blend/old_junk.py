"""The signs of junk that a loaded `Guard` may go by. No fit makes them now, but they must stay as they were."""

from dataclasses import dataclass

import numpy as np
from numba import uint64

from selector.native import GOLDEN, SCRAMBLE, kernel
from selector.storage import require_array, storable
from selector.text.counting import bigrams
from selector.text.table import Table, sum_runs
from selector.text.text import Text
from selector.text.tokens import ALONE, DIGIT, END, Spans, Tokens

WIDTHS = np.array([0.15, 0.15, 0.3, 0.15, 2.0])  # of repetition, disorder, stuffing, strangeness and brevity
ECHO_TOKENS = 64


@storable
@dataclass(frozen=True)
class JunkDetector:
    affinity: Table
    stuffing: Table
    familiar: Table
    limits: np.ndarray

    def check_stored(self) -> None:
        require_array(self.limits, "the limits on junk", np.float64, len(WIDTHS))
        self.familiar.check_rows()

    def junkiness(self, text: Text) -> np.ndarray:
        hashes, offsets = _without_symbols(text.spans, text.words.hashes)
        words = Tokens(hashes, offsets)
        signs = [
            _repetition(text.words.hashes, text.words.offsets),
            -sum_runs(self.affinity.weights(bigrams(hashes)), words.offsets) / (words.counts + 3),
            self.stuffing.sum_ngrams(words, 2) / (words.counts + 3),
            sum_runs((~self.familiar.contains(hashes)).astype(np.float32), words.offsets) / (words.counts + 1),
            -words.counts,
        ]
        return np.clip((np.column_stack(signs) - self.limits) / WIDTHS, 0, 1).max(axis=1)


@kernel
def _without_symbols(spans: Spans, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, kinds, starts, _, offsets = spans
    kept, new_offsets, count = np.empty_like(hashes), np.zeros_like(offsets), 0
    for row in range(len(offsets) - 1):
        for i in range(offsets[row], offsets[row + 1] - 1):
            kind = kinds[starts[uint64(i)]]
            kept[uint64(count)] = hashes[uint64(i)]
            count += (kind != ALONE) & (kind & DIGIT == 0)
        kept[count] = END
        new_offsets[row + 1] = count = count + 1
    return kept[:count], new_offsets


@kernel
def _repetition(hashes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """A token echoes if it equals the one before, or the two stood together a little earlier in the record."""
    shares = np.empty(len(offsets) - 1)
    pairs, places = np.zeros(1024, np.uint64), np.full(1024, -1, np.int64)  # the last pair in each slot, and where
    for row in range(len(shares)):
        start, end, echoes = offsets[row], offsets[row + 1] - 1, 0
        for i in range(start + 1, end):
            before, token = hashes[uint64(i - 1)], hashes[uint64(i)]
            pair = before * GOLDEN + token
            slot = pair * SCRAMBLE >> uint64(54)
            is_recent = (places[slot] > start) & (places[slot] >= i - ECHO_TOKENS)
            echoes += (token == before) | (pairs[slot] == pair) & is_recent
            pairs[slot], places[slot] = pair, i
        shares[row] = echoes / (end - start + 1)
    return shares
