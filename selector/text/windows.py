"""Tokenise very long texts a window at a time, since their spans would take several times their own memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import uint64

from selector.formats.strings import LF, Strings
from selector.native import GOLDEN, chain_arrays, kernel
from selector.text.tokens import DIGIT, IDENTITY_TOKENS, IDEOGRAPH, LOWER, UPPER, Rules, Spans, hash_spans

LONG_BYTES = 4 << 20  # of one text
WINDOW_BYTES = 1 << 20
EDGE_TOKENS = 4  # at a window's end, which may be cut short


class Window(NamedTuple):
    start: int  # in the texts' bytes
    data: np.ndarray
    spans: Spans
    own: slice  # the tokens that are this window's; the others are its neighbours'

    @property
    def starts(self) -> np.ndarray:
        return self.spans.starts[self.own].astype(np.int64) + self.start


def has_long_text(texts: Strings) -> bool:
    return len(texts.data) > LONG_BYTES and texts.sizes.max() > LONG_BYTES


def windows(texts: Strings, rules: Rules) -> Iterator[Window]:
    """Each but the first starts with the last word of the one before, past which nothing looks back."""
    start, width, total = 0, WINDOW_BYTES, int(texts.offsets[-1])
    while True:
        end = min(start + width, total)
        data = texts.data[start:end].copy()
        data[-1] = LF
        inner = texts.offsets[(texts.offsets > start) & (texts.offsets < end)]
        spans = rules.split(Strings(data, np.concatenate([[start], inner, [end]]) - start))
        first = 1 if start else 0
        if end == total:
            yield Window(start, data, spans, slice(first, None))
            return
        words = np.flatnonzero(spans.kinds[spans.starts[:-EDGE_TOKENS]] & (LOWER | UPPER | DIGIT | IDEOGRAPH))
        if words.max(initial=0) > 0:
            yield Window(start, data, spans, slice(first, words[-1] + 1))
            start, width = start + int(spans.starts[words[-1]]), WINDOW_BYTES
        else:
            width *= 2


def summarize(texts: Strings, rules: Rules) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each text's count of tokens, identity and fingerprint, as its `Tokens` would give them."""
    counts = np.zeros(len(texts), np.int64)
    identities, fingerprints = np.zeros((2, len(texts)), np.uint64)
    for window in windows(texts, rules):
        spans = window.spans
        hashes = hash_spans(spans.folded, spans.starts[window.own], spans.ends[window.own])
        owners = np.searchsorted(texts.offsets, window.starts, "right") - 1
        _roll_in(hashes, owners, counts, identities, fingerprints)
    golden = np.full(len(texts), GOLDEN)
    return counts - 1, chain_arrays(identities, golden), chain_arrays(fingerprints, golden)


@kernel
def _roll_in(
    hashes: np.ndarray, owners: np.ndarray, counts: np.ndarray, identities: np.ndarray, totals: np.ndarray
) -> None:
    """Do as `fingerprint_runs` does, from where the last window left off."""
    for token in range(len(hashes)):
        row = owners[token]
        totals[row] = (totals[row] << uint64(7) | totals[row] >> uint64(57)) + hashes[token]
        counts[row] += 1
        if counts[row] <= IDENTITY_TOKENS:
            identities[row] = totals[row]
