"""A search for many stretches of letters at once. A match starts and ends where a word does."""

from dataclasses import dataclass

import numpy as np
from numba import int64, uint64

from selector.filters.spelling import Letters, extended, finished
from selector.native import GOLDEN, ONE, SCRAMBLE, inline, kernel, load_word
from selector.text.table import HALF
from selector.text.tokens import first_bytes

ANCHOR_WIDTHS = np.array([1, 4, 10, 24])  # in bytes. Each that is in use costs a pass; a wider one rules out more.
LOW_HALF = np.uint64(2**32 - 1)
PATTERNS = np.bitwise_or.reduce(ONE << np.random.default_rng(0).integers(64, size=(4, 1024), dtype=np.uint64))


@dataclass(frozen=True)
class Hits:
    """Where stretches were found: in which record, as which range of words, and under which label."""

    records: np.ndarray
    firsts: np.ndarray
    ends: np.ndarray
    labels: np.ndarray


class Pile:
    """Millions of hashes, gathered and sorted without a copy."""

    def __init__(self) -> None:
        self._bytes = bytearray()

    def add(self, values: np.ndarray) -> None:
        self._bytes += values.tobytes()

    def in_order(self) -> np.ndarray:
        values = np.frombuffer(self._bytes, np.uint64)
        values.sort()
        return values


class Lookup:
    """A label for each of some keys. Of equal keys, the lowest label gives it."""

    def __init__(self, keys: np.ndarray, labels: np.ndarray | int = 0) -> None:
        self._mask = _mask_for(int(np.max(labels, initial=0)))
        self._entries = _each_once(np.sort(_entries(keys, labels, self._mask)))
        self._sieve = _sieve_of(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __call__(self, keys: np.ndarray) -> np.ndarray:
        """Return each key's label, or -1."""
        return _labels_of(keys, self._sieve, self._entries, self._mask)


class Sought:
    """What a finder is made from. The first bytes of a stretch, its anchor, say which sizes to try at a word."""

    def __init__(self, highest_label: int) -> None:
        self._mask, self._entries = _mask_for(highest_label), Pile()
        self._tries: dict[int, Pile] = {}  # by the anchors' width: half of an anchor, and then a size

    def add(self, letters: Letters, firsts: np.ndarray, ends: np.ndarray, labels: np.ndarray | int) -> None:
        self._entries.add(_entries(letters.keys(firsts, ends), labels, self._mask))
        sizes = letters.sizes(firsts, ends)
        widths = ANCHOR_WIDTHS[np.searchsorted(ANCHOR_WIDTHS, sizes, "right") - 1]
        for width in np.flatnonzero(np.bincount(widths)).tolist():
            own = widths == width
            anchors = _anchors(letters.data, letters.starts[firsts[own]], width)
            self._tries.setdefault(width, Pile()).add(anchors & ~LOW_HALF | sizes[own])

    def finder(self) -> "Finder":
        tries = {width: _each_once(self._tries[width].in_order()) for width in sorted(self._tries, reverse=True)}
        by_width = [(width, _sieve_of(each), each) for width, each in tries.items()]
        return Finder(self._entries.in_order(), self._mask, by_width)


@dataclass(frozen=True)
class Finder:
    entries: np.ndarray
    mask: np.uint64
    by_width: list[tuple[int, np.ndarray, np.ndarray]]  # the anchors' width, descending; their sieve; the sorted tries

    def hits(self, letters: Letters) -> Hits:
        """Return the longest stretch that starts at each word where any does."""
        found = [np.empty((3, 0), np.int64)]
        for width, sieve, tries in self.by_width:
            firsts = _passing(letters.data, letters.starts, width, sieve)
            limits = letters.offsets[letters.records_of(firsts) + 1]
            ends, labels = _longest(letters.data, letters.starts, firsts, limits, width, tries, self.entries, self.mask)
            found.append(np.array([firsts, ends, labels])[:, labels >= 0])
        firsts, ends, labels = np.concatenate(found, axis=1)
        kept = np.unique(firsts, return_index=True)[1]
        return Hits(letters.records_of(firsts[kept]), firsts[kept], ends[kept], labels[kept])


def _mask_for(highest_label: int) -> np.uint64:
    return np.uint64((1 << highest_label.bit_length()) - 1)


def _entries(keys: np.ndarray, labels: np.ndarray | int, mask: np.uint64) -> np.ndarray:
    """A label takes the place of its key's lowest bits. With 30 MB of items, one wrong key in 50 million passes."""
    return keys & ~mask | np.asarray(labels).astype(np.uint64)


def _each_once(in_order: np.ndarray) -> np.ndarray:
    return in_order[: _drop_repeats(in_order)]


@kernel
def _drop_repeats(in_order: np.ndarray) -> int:
    count = 0
    for value in in_order:
        if not count or value != in_order[count - 1]:
            in_order[count] = value
            count += 1
    return count


@inline
def _cell(sieve: np.ndarray, key: np.uint64) -> tuple[np.uint64, np.uint64]:
    """A sieve is a Bloom filter on the keys' upper halves. Each sets a pattern of four bits in one cell."""
    return (key >> HALF) * uint64(len(sieve)) >> HALF, PATTERNS[key >> HALF & uint64(len(PATTERNS) - 1)]


@inline
def _may_hold(sieve: np.ndarray, key: np.uint64) -> bool:
    cell, bits = _cell(sieve, key)
    return sieve[cell] & bits == bits


@kernel
def _sieve_of(keys: np.ndarray) -> np.ndarray:
    sieve = np.zeros(len(keys) // 3 + 4096, np.uint64)
    for key in keys:
        cell, bits = _cell(sieve, key)
        sieve[cell] |= bits
    return sieve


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


@kernel
def _labels_of(keys: np.ndarray, sieve: np.ndarray, entries: np.ndarray, mask: np.uint64) -> np.ndarray:
    labels = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        labels[i] = _label_of(keys[i], entries, mask) if _may_hold(sieve, keys[i]) else -1
    return labels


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
def _passing(data: np.ndarray, starts: np.ndarray, width: int, sieve: np.ndarray) -> np.ndarray:
    """The words whose anchors pass the sieve."""
    words, count = np.empty(len(starts), np.int64), 0
    for word in range(len(starts) - 1):
        if _may_hold(sieve, _anchor(data, int64(starts[word]), width)):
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
                state, hashed = extended(state, data, hashed, whole), whole
                label = _label_of(finished(state, data, whole, end), entries, mask)
                if label >= 0:
                    ends[i], labels[i] = word, label
            at += 1
    return ends, labels
