"""A search for many spans of letters at once. A match starts and ends where a word does."""

from dataclasses import dataclass

import numpy as np
from numba import int64, uint64

from selector.filters.spelling import Letters
from selector.native import GOLDEN, ONE, SCRAMBLE, chain, inline, kernel, load_word
from selector.text.table import HALF
from selector.text.tokens import first_bytes

ANCHOR_WIDTHS = np.array([1, 4, 10, 24])  # in bytes. Each that is in use costs a pass; a wider one rules out more.
LOW_HALF = np.uint64(2**32 - 1)
PATTERNS = np.bitwise_or.reduce(ONE << np.random.default_rng(0).integers(64, size=(4, 1024), dtype=np.uint64))


@dataclass(frozen=True)
class Ranges:
    """Ranges of words, each from its first up to its end."""

    letters: Letters
    firsts: np.ndarray
    ends: np.ndarray

    @classmethod
    def of_records(cls, letters: Letters) -> "Ranges":
        return cls(letters, letters.offsets[:-1], letters.offsets[1:])

    @classmethod
    def opened_by(cls, letters: Letters, opens: np.ndarray) -> "Ranges":
        """Cut all the words into ranges, before each word of a mask."""
        edges = np.flatnonzero(np.append(opens, True))
        return cls(letters, edges[:-1], edges[1:])

    def plus(self, *others: "Ranges") -> "Ranges":
        firsts, ends = np.hstack([(each.firsts, each.ends) for each in (self, *others)])
        return Ranges(self.letters, firsts, ends)

    def __getitem__(self, which: np.ndarray) -> "Ranges":
        return Ranges(self.letters, self.firsts[which], self.ends[which])

    @property
    def keys(self) -> np.ndarray:
        """A hash of the letters of each."""
        return _keys(self.letters.data, self.letters.starts[self.firsts], self.letters.starts[self.ends])

    @property
    def sizes(self) -> np.ndarray:
        """In bytes of letters."""
        return self.letters.starts[self.ends] - self.letters.starts[self.firsts]

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.firsts

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Return the sum in each range of a value per word."""
        totals = np.append(0, np.cumsum(values))
        return totals[self.ends] - totals[self.firsts]

    def covered(self) -> np.ndarray:
        """Return a mask of the words that are in any range."""
        edges = len(self.letters.starts)
        steps = np.bincount(self.firsts, minlength=edges) - np.bincount(self.ends, minlength=edges)
        return np.cumsum(steps)[:-1] > 0

    def trimmed_to(self, mask: np.ndarray) -> "Ranges":
        """Return each range from its first word of the mask to its last. Those without any are left out."""
        words = np.flatnonzero(mask)
        lows, highs = np.searchsorted(words, self.firsts), np.searchsorted(words, self.ends)
        return Ranges(self.letters, words[lows[lows < highs]], words[highs[lows < highs] - 1] + 1)


class HashBuffer:
    """Millions of hashes, gathered and sorted without a copy."""

    def __init__(self) -> None:
        self._bytes = bytearray()

    def add(self, values: np.ndarray) -> None:
        self._bytes += values.tobytes()

    def in_order(self) -> np.ndarray:
        values = np.frombuffer(self._bytes, np.uint64)
        values.sort()
        return values


class SearchBuilder:
    """What a search is made from. The first bytes of a span, its anchor, say which sizes to try at a word."""

    def __init__(self, highest_label: int) -> None:
        self._mask, self._entries = np.uint64((1 << highest_label.bit_length()) - 1), HashBuffer()
        self._tries: dict[int, HashBuffer] = {}  # by the anchors' width: half of an anchor, and then a size

    def add(self, spans: Ranges, labels: np.ndarray | int) -> None:
        """A label takes the place of a key's lowest bits. With 30 MB of items, one wrong key in 50 million passes."""
        self._entries.add(spans.keys & ~self._mask | np.asarray(labels).astype(np.uint64))
        letters, sizes = spans.letters, spans.sizes
        widths = ANCHOR_WIDTHS[np.searchsorted(ANCHOR_WIDTHS, sizes, "right") - 1]
        for width in np.flatnonzero(np.bincount(widths)).tolist():
            own = widths == width
            anchors = _anchors(letters.data, letters.starts[spans.firsts[own]], width)
            self._tries.setdefault(width, HashBuffer()).add(anchors & ~LOW_HALF | sizes[own])

    def build(self) -> "SpanSearch":
        by_width = []
        for width in sorted(self._tries, reverse=True):
            tries = self._tries[width].in_order()
            tries = tries[: _drop_repeats(tries)]
            by_width.append((width, _bloom_filter(tries), tries))
        return SpanSearch(self._entries.in_order(), self._mask, by_width)


@dataclass(frozen=True)
class SpanSearch:
    entries: np.ndarray
    mask: np.uint64
    by_width: list[tuple[int, np.ndarray, np.ndarray]]  # the anchors' width, descending; their filter; the sorted tries

    def hits(self, letters: Letters) -> tuple[Ranges, np.ndarray]:
        """Return the longest span that starts at each word where any does, and its label."""
        found = [np.empty((3, 0), np.int64)]
        for width, bloom, tries in self.by_width:
            firsts = _passing(letters.data, letters.starts, width, bloom)
            limits = letters.offsets[letters.records_of(firsts) + 1]
            ends, labels = _longest(letters.data, letters.starts, firsts, limits, width, tries, self.entries, self.mask)
            found.append(np.array([firsts, ends, labels])[:, labels >= 0])
        firsts, ends, labels = np.concatenate(found, axis=1)
        kept = np.unique(firsts, return_index=True)[1]
        return Ranges(letters, firsts[kept], ends[kept]), labels[kept]


@inline
def _extended(state: np.uint64, data: np.ndarray, start: int, end: int) -> np.uint64:
    """The state of a hash after these bytes, which are a multiple of eight."""
    for at in range(start, end, 8):
        state = chain(state, load_word(data, at))
    return state


@inline
def _finished(state: np.uint64, data: np.ndarray, start: int, end: int) -> np.uint64:
    """The hash, after at most seven more bytes."""
    tail = first_bytes(data, start, end - start) if end > start else uint64(0)
    return chain(chain(state, tail), GOLDEN)


@kernel
def _keys(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    keys = np.empty(len(starts), np.uint64)
    for i in range(len(keys)):
        start, end = int64(starts[i]), int64(ends[i])
        whole = start + (end - start & ~7)
        keys[i] = _finished(_extended(GOLDEN, data, start, whole), data, whole, end)
    return keys


@kernel
def _drop_repeats(in_order: np.ndarray) -> int:
    count = 0
    for value in in_order:
        if not count or value != in_order[count - 1]:
            in_order[count] = value
            count += 1
    return count


@inline
def _cell(bloom: np.ndarray, key: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The Bloom filter is on the keys' upper halves. Each sets a pattern of four bits in one cell."""
    return (key >> HALF) * uint64(len(bloom)) >> HALF, PATTERNS[key >> HALF & uint64(len(PATTERNS) - 1)]


@kernel
def _bloom_filter(keys: np.ndarray) -> np.ndarray:
    bloom = np.zeros(len(keys) // 3 + 4096, np.uint64)
    for key in keys:
        cell, bits = _cell(bloom, key)
        bloom[cell] |= bits
    return bloom


@inline
def _first_from(keys: np.ndarray, key: np.uint64) -> int:
    """The place of the first of the sorted keys that is not lower. Hashes are evenly spread, so it is near a guess."""
    guess, reach = int64((key >> HALF) * uint64(len(keys)) >> HALF), 8
    while (guess > reach and keys[guess - reach] >= key) or (guess + reach < len(keys) and keys[guess + reach] < key):
        reach *= 8
    low, high = max(guess - reach, 0), min(guess + reach, len(keys))
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
    return low


@inline
def _label_of(key: np.uint64, entries: np.ndarray, mask: np.uint64) -> int:
    row = _first_from(entries, key & ~mask)
    return int64(entries[row] & mask) if row < len(entries) and entries[row] | mask == key | mask else -1


@inline
def _anchor(data: np.ndarray, start: int, width: int) -> np.uint64:
    """A hash of `width` bytes, from loads that overlap as need be. Only its upper half is well mixed."""
    if width < 8:
        return first_bytes(data, start, width) * GOLDEN
    ends = load_word(data, start) * GOLDEN + load_word(data, start + width - 8) * SCRAMBLE
    return ends if width <= 16 else ends + load_word(data, start + 8) * (GOLDEN ^ SCRAMBLE | ONE)


@kernel
def _anchors(data: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    anchors = np.empty(len(starts), np.uint64)
    for i in range(len(anchors)):
        anchors[i] = _anchor(data, int64(starts[i]), width)
    return anchors


@kernel
def _passing(data: np.ndarray, starts: np.ndarray, width: int, bloom: np.ndarray) -> np.ndarray:
    """The words whose anchors pass the Bloom filter."""
    words, count = np.empty(len(starts), np.int64), 0
    for word in range(len(starts) - 1):
        cell, bits = _cell(bloom, _anchor(data, int64(starts[word]), width))
        if bloom[cell] & bits == bits:
            words[uint64(count)] = word
            count += 1
    return words[:count]


@kernel
def _longest(
    data: np.ndarray,
    starts: np.ndarray,
    firsts: np.ndarray,
    limits: np.ndarray,
    width: int,
    tries: np.ndarray,
    entries: np.ndarray,
    mask: np.uint64,
) -> tuple[np.ndarray, np.ndarray]:
    """Try its anchor's sizes from word firsts[i], up to word limits[i]. Give the end and label of the longest."""
    ends, labels = np.zeros(len(firsts), np.int64), np.full(len(firsts), -1, np.int64)
    for i in range(len(firsts)):
        word = firsts[i]
        start = hashed = int64(starts[word])
        anchor, state = _anchor(data, start, width) & ~LOW_HALF, GOLDEN
        at = _first_from(tries, anchor)
        while at < len(tries) and tries[at] & ~LOW_HALF == anchor:
            end = start + int64(tries[at] & LOW_HALF)
            if end > starts[limits[i]]:
                break
            while starts[word] < end:
                word += 1
            if starts[word] == end:
                whole = start + (end - start & ~7)
                state, hashed = _extended(state, data, hashed, whole), whole
                label = _label_of(_finished(state, data, whole, end), entries, mask)
                if label >= 0:
                    ends[i], labels[i] = word, label
            at += 1
    return ends, labels
