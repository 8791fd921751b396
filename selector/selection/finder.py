"""A search for many stretches of letters at once. A match starts and ends where a word does."""

from dataclasses import dataclass

import numpy as np
from numba import int64, uint64

from selector.native import GOLDEN, ONE, SCRAMBLE, inline, kernel, load_word
from selector.ngrams.tokens import first_bytes
from selector.selection.letters import Letters, extended, finished

ANCHOR_WIDTHS = np.array([1, 4, 10, 24])  # in bytes. Each that is in use costs a pass; a wider one rules out more.
HALF, LOW_HALF = np.uint64(32), np.uint64(2**32 - 1)
PATTERNS = np.bitwise_or.reduce(ONE << np.random.default_rng(0).integers(64, size=(4, 1024), dtype=np.uint64))


@dataclass(frozen=True)
class Hits:
    """Where stretches were found: in which record, as which range of words, and under which label."""

    records: np.ndarray
    firsts: np.ndarray
    ends: np.ndarray
    labels: np.ndarray


class Lookup:
    """A label for each of some keys. Of equal keys, the lowest label gives it."""

    def __init__(self, keys: np.ndarray, labels: np.ndarray | None = None) -> None:
        """Without labels, each key has 0."""
        self.keys = _each_once(keys.copy())
        self.labels = np.full(len(self.keys), 0 if labels is None else np.iinfo(np.int32).max, np.int32)
        if labels is not None:
            _place_labels(self.keys, keys, labels.astype(np.int32, copy=False), self.labels)
        self._sieve = _sieve_of(self.keys)

    def __call__(self, keys: np.ndarray) -> np.ndarray:
        """Return each key's label, or -1."""
        return _labels_of(keys, self._sieve, self.keys, self.labels)


class Sought:
    """What a finder is made from. The first bytes of a stretch, its anchor, say which sizes to try at a word."""

    def __init__(self) -> None:
        self._keys, self._labels = [np.empty(0, np.uint64)], [np.empty(0, np.int32)]
        self._tries: dict[int, list[np.ndarray]] = {}  # by the anchors' width: half of an anchor, and then a size

    def add(self, letters: Letters, firsts: np.ndarray, ends: np.ndarray, labels: np.ndarray) -> None:
        self._keys.append(letters.keys(firsts, ends))
        self._labels.append(labels.astype(np.int32))
        sizes = letters.sizes(firsts, ends)
        widths = ANCHOR_WIDTHS[np.searchsorted(ANCHOR_WIDTHS, sizes, "right") - 1]
        for width in np.flatnonzero(np.bincount(widths)).tolist():
            own = widths == width
            anchors = _anchors(letters.data, letters.starts[firsts[own]], width)
            self._tries.setdefault(width, []).append(anchors & ~LOW_HALF | sizes[own])

    def finder(self) -> "Finder":
        """Each part is let go as soon as it has been joined, since a large test set has millions of stretches."""
        known = Lookup(_joined(self._keys), _joined(self._labels))
        tries = {width: _each_once(_joined(parts)) for width, parts in self._tries.items()}
        return Finder(known, [(width, _sieve_of(each), each) for width, each in sorted(tries.items())])


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    joined = np.concatenate(parts)
    parts.clear()
    return joined


def _each_once(values: np.ndarray) -> np.ndarray:
    """Like np.unique, but in place."""
    values.sort()
    return values[: _drop_repeats(values)]


@dataclass(frozen=True)
class Finder:
    known: Lookup
    by_width: list[tuple[int, np.ndarray, np.ndarray]]  # the anchors' width, ascending; their sieve; the sorted tries

    def hits(self, letters: Letters) -> Hits:
        """Return the longest stretch that starts at each word where any does."""
        found = [np.empty((3, 0), np.int64)]
        for width, sieve, tries in reversed(self.by_width):
            firsts = _passing(letters.data, letters.starts, width, sieve)
            limits = letters.offsets[letters.records_of(firsts) + 1]
            ends, rows = _longest(letters.data, letters.starts, firsts, limits, width, tries, self.known.keys)
            found.append(np.array([firsts, ends, rows])[:, rows >= 0])
        firsts, ends, rows = np.concatenate(found, axis=1)
        kept = np.unique(firsts, return_index=True)[1]
        return Hits(letters.records_of(firsts[kept]), firsts[kept], ends[kept], self.known.labels[rows[kept]])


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
def _row_of(keys: np.ndarray, key: np.uint64) -> int:
    row = _first_from(keys, key)
    return row if row < len(keys) and keys[row] == key else -1


@kernel
def _place_labels(in_order: np.ndarray, keys: np.ndarray, labels: np.ndarray, placed: np.ndarray) -> None:
    for i in range(len(keys)):
        row = _first_from(in_order, keys[i])
        placed[row] = min(placed[row], labels[i])


@kernel
def _labels_of(keys: np.ndarray, sieve: np.ndarray, known: np.ndarray, labels: np.ndarray) -> np.ndarray:
    out = np.empty(len(keys), np.int32)
    for i in range(len(keys)):
        row = _row_of(known, keys[i]) if _may_hold(sieve, keys[i]) else -1
        out[i] = labels[row] if row >= 0 else -1
    return out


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
    keys: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Try its anchor's sizes from word firsts[i], up to word limits[i]. Give the end and the row of the longest."""
    ends, rows = np.zeros(len(firsts), np.int64), np.full(len(firsts), -1, np.int64)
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
                row = _row_of(keys, finished(state, data, whole, end))
                if row >= 0:
                    ends[i], rows[i] = word, row
            at += 1
    return ends, rows
