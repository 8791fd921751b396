"""The sketches of kept records, found by their bands, in a fixed amount of memory."""

import numpy as np
from numba import int64, uint64

from selector.filters.sketches import KEPT_GRAMS, VALUE_BYTES, jaccard
from selector.native import inline, kernel
from selector.scan.rows import Rows

MOST_SLOTS = 1 << 23
MOST_VALUES = 1 << 24
LOAD = 0.6
PER_KEY = 8  # a band that many kept records share comes from their template, and near-copies agree in others too
UNMATCHED, HELD = -1, -2
HALF = np.uint64(32)
LOW_HALF = np.uint64(2**32 - 1)


class SketchIndex:
    """A hash table whose slots hold a band's key above a record's number. Numbers start at 1, so 0 is a free slot."""

    def __init__(self, bands: int, least: float, records: int) -> None:
        self._bands, self._least = bands, least
        records = max(1, min(records, int(MOST_SLOTS * LOAD / bands)))
        self._slots = np.zeros(int(records * bands / LOAD) + 1, np.uint64)
        self._values = np.empty(min(MOST_VALUES, records * KEPT_GRAMS), np.uint32)
        self._ends = np.zeros(records + 1, np.int64)  # of each record's values
        self._indices = np.empty(records + 1, np.int64)
        self._compared_with = np.full(records + 1, -1, np.int64)
        self._held = 0

    def offer(self, block: Rows) -> Rows:
        """Compare each row with the records held, and hold it too if it matches none and there is room.

        The rows come best first. `matched` is a held record's index, or else HELD or UNMATCHED.
        """
        sketches = block["sketch"]
        matched, similarity = np.full(len(block), UNMATCHED, np.int64), np.zeros(len(block), np.float32)
        self._held = _offer(
            (sketches.data.view(np.uint32), sketches.offsets // VALUE_BYTES, block["index"]),
            (self._slots, self._values, self._ends, self._indices, self._compared_with),
            self._held,
            self._bands,
            self._least,
            matched,
            similarity,
        )
        return block.plus(matched=matched, similarity=similarity)


@inline
def _home(key: np.uint64, slots: np.ndarray) -> int:
    return int64(key * uint64(len(slots)) >> HALF)


@inline
def _after(slot: int, slots: np.ndarray) -> int:
    return slot + 1 if slot + 1 < len(slots) else 0


@inline
def _find(keys: np.ndarray, grams: np.ndarray, index: int, table: tuple, least: float) -> tuple[int, float]:
    """The index and similarity of a held record that is similar enough."""
    slots, values, ends, indices, compared_with = table
    for band in range(len(keys)):
        key = uint64(keys[band])
        slot = _home(key, slots)
        while slots[slot]:
            number = int64(slots[slot] & LOW_HALF)
            if slots[slot] >> HALF == key and compared_with[number] != index:
                compared_with[number] = index
                similarity = jaccard(grams, values[ends[number - 1] : ends[number]])
                if similarity >= least:
                    return indices[number], similarity
            slot = _after(slot, slots)
    return UNMATCHED, 0.0


@inline
def _hold(keys: np.ndarray, grams: np.ndarray, index: int, table: tuple, number: int) -> None:
    slots, values, ends, indices, _ = table
    for i in range(len(grams)):
        values[ends[number - 1] + i] = grams[i]
    ends[number], indices[number] = ends[number - 1] + len(grams), index
    for band in range(len(keys)):
        key = uint64(keys[band])
        slot, sharing = _home(key, slots), 0
        while slots[slot]:
            sharing += slots[slot] >> HALF == key
            slot = _after(slot, slots)
        if sharing < PER_KEY:
            slots[slot] = key << HALF | uint64(number)


@kernel
def _offer(
    block: tuple, table: tuple, held: int, bands: int, least: float, matched: np.ndarray, similarity: np.ndarray
) -> int:
    sketches, offsets, indices = block
    values, ends = table[1], table[2]
    for row in range(len(indices)):
        keys, grams = sketches[offsets[row] : offsets[row] + bands], sketches[offsets[row] + bands : offsets[row + 1]]
        matched[row], similarity[row] = _find(keys, grams, indices[row], table, least)
        # Room for the longest sketch, so that no row is held after a better one was turned away.
        has_room = held + 1 < len(ends) and ends[held] + KEPT_GRAMS <= len(values)
        if matched[row] == UNMATCHED and has_room:
            held += 1
            _hold(keys, grams, indices[row], table, held)
            matched[row] = HELD
    return held
