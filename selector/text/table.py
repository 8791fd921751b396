"""The n-gram table: a fixed map from 64-bit hashes to 32-bit values, built for look-ups that never branch.

It is a perfect hash. The top half of a key chooses a pilot; key and pilot choose a cell that no other key has.
The cell holds the key's low half beside its value, so one absent key in four billion is taken for a present one.
"""

from dataclasses import dataclass

import numpy as np
from numba import int64, uint32, uint64

from selector.native import GOLDEN, SCRAMBLE, STAGE, chain, empty, inline, kernel, zeros
from selector.storage import require, require_array, storable
from selector.text.tokens import END, Tokens

UNKNOWN = np.uint64(0xEB5912D710F3D334)  # stands for every word outside a vocabulary
ABSENT = np.uint32(2**32 - 1)
HALF = np.uint64(32)
KEYS_PER_PILOT = 2.5
LOAD = 0.8


@storable
@dataclass(frozen=True)
class Table:
    pilots: np.ndarray
    cells: np.ndarray

    @classmethod
    def build(cls, keys: np.ndarray, values: np.ndarray) -> "Table":
        """`keys` are distinct, well-mixed hashes; `values` take four bytes each."""
        pilot_count, cell_count = _sizes(len(keys))
        pilots, cells = np.zeros(pilot_count, np.uint16), np.zeros(cell_count, np.uint64)
        _fill(keys, values.view(np.uint32).ravel(), pilots, cells)
        return cls(pilots, cells)

    @classmethod
    def of_weights(cls, keys: np.ndarray, weights: np.ndarray) -> "Table":
        return cls.build(keys, weights.astype(np.float32))

    @classmethod
    def of_rows(cls, keys: np.ndarray) -> "Table":
        """A table whose `rows` finds each key's position in `keys`."""
        return cls.build(keys, np.arange(len(keys), dtype=np.int32))

    def check_stored(self) -> None:
        """Look-ups depend on both sizes, which follow from the number of keys."""
        require_array(self.cells, "a table's cells", np.uint64, None)
        pilots, cells = _sizes(int(np.count_nonzero(self.cells)))
        require_array(self.cells, "a table's cells", np.uint64, cells)
        require_array(self.pilots, "a table's pilots", np.uint16, pilots)

    def check_places(self, keys: np.ndarray) -> None:
        """Check that those of these distinct keys that have a cell are found in it.

        A cell more or less can pass for a key more or less, but it moves half of the others.
        """
        halves = np.sort(self.cells.astype(np.uint32))
        absent = keys[~self.contains(keys)].astype(np.uint32)
        misplaced = np.count_nonzero(halves.take(np.searchsorted(halves, absent), mode="clip") == absent)
        by_chance = len(absent) * len(halves) / 2**32
        require(misplaced <= 3 + 10 * by_chance, "the order of a table's cells")

    def check_rows(self) -> None:
        """Check that a table from `of_rows` has each row once."""
        rows = np.sort(self.cells[self.cells != 0] >> HALF)
        require(np.array_equal(rows, np.arange(len(rows))), "a table's list of rows")

    def rows(self, keys: np.ndarray) -> np.ndarray:
        """-1 for absent keys."""
        return self._values(keys, ABSENT).view(np.int32)

    def weights(self, keys: np.ndarray, default: float = 0.0) -> np.ndarray:
        return self._values(keys, np.float32(default).view(np.uint32)).view(np.float32)

    def contains(self, keys: np.ndarray) -> np.ndarray:
        return self._values(keys, ABSENT) != ABSENT

    def token_weights(self, tokens: Tokens, order: int) -> np.ndarray:
        """For each token, the summed weights of the n-grams that end in it. Absent words count as UNKNOWN."""
        return weights_of_tokens(self.with_room(order), tokens.hashes)

    def sum_ngrams(self, tokens: Tokens, order: int) -> np.ndarray:
        return sum_runs(self.token_weights(tokens, order), tokens.offsets)

    def with_room(self, order: int) -> tuple[np.ndarray, ...]:
        """Return its arrays, and room for `weights_of_tokens` to work in, which is slow to compile if made there."""
        found = np.empty(STAGE, np.uint32)
        return self.pilots, self.cells, np.zeros((order, STAGE + 1), np.uint64), found, found.view(np.float32)

    def _values(self, keys: np.ndarray, default: np.uint32) -> np.ndarray:
        values = np.empty(len(keys), np.uint32)
        look_up(self.pilots, self.cells, keys, default, values)
        return values


def _sizes(keys: int) -> tuple[int, int]:
    """Return the numbers of pilots and of cells. Stored tables are checked against them, so they must not change."""
    return int(keys / KEYS_PER_PILOT) + 1, int(keys / LOAD) + 64


@inline
def _bucket(key: np.uint64, buckets: int) -> np.uint64:
    return (key >> HALF) * uint32(buckets) >> HALF


@inline
def _slot(key: np.uint64, pilot: int, size: int) -> np.uint64:
    return ((key ^ uint64(pilot) * GOLDEN) * SCRAMBLE >> HALF) * uint32(size) >> HALF


@kernel
def look_up(pilots: np.ndarray, cells: np.ndarray, keys: np.ndarray, default: np.uint32, out: np.ndarray) -> None:
    found = empty(STAGE, np.uint64)
    for start in range(0, len(keys), STAGE):
        some, work = keys[start : start + STAGE], out[start : start + STAGE]
        for i in range(len(some)):  # the loads are kept apart from the arithmetic, which then vectorises
            work[i] = _bucket(some[i], len(pilots))
        for i in range(len(some)):
            work[i] = pilots[work[i]]
        for i in range(len(some)):
            work[i] = _slot(some[i], work[i], len(cells))
        for i in range(len(some)):
            found[i] = cells[work[i]]
        for i in range(len(some)):
            work[i] = uint32(found[i] >> HALF) if uint32(found[i]) == uint32(some[i]) else default


@kernel
def _fill(keys: np.ndarray, values: np.ndarray, pilots: np.ndarray, cells: np.ndarray) -> None:
    """Try pilots for each bucket, fullest first, until its keys land in free cells."""
    starts = zeros(len(pilots) + 1, np.int32)
    for key in keys:
        starts[_bucket(key, len(pilots))] += 1
    fullest = 0
    for bucket in range(len(pilots)):
        fullest = max(fullest, starts[bucket])
    for bucket in range(len(pilots)):
        starts[bucket + 1] += starts[bucket]
    grouped = empty(len(keys), np.uint64)
    for key in keys:
        starts[_bucket(key, len(pilots))] -= 1
        grouped[starts[_bucket(key, len(pilots))]] = key

    taken = zeros(len(cells), np.uint8)
    for members in range(fullest, 0, -1):
        for bucket in range(len(pilots)):
            start = starts[bucket]
            if starts[bucket + 1] - start != members:
                continue
            pilot = placed = int64(0)
            while placed < members:
                slot = _slot(grouped[start + placed], pilot, len(cells))
                if taken[slot]:
                    for i in range(placed):
                        taken[_slot(grouped[start + i], pilot, len(cells))] = 0
                    pilot, placed = pilot + 1, 0
                    if pilot > 0xFFFF:
                        raise ValueError("the keys of a table must be distinct hashes")
                else:
                    taken[slot] = 1
                    placed += 1
            pilots[bucket] = pilot

    for i in range(len(keys)):
        slot = _slot(keys[i], pilots[_bucket(keys[i], len(pilots))], len(cells))
        cells[slot] = uint64(values[i]) << HALF | uint32(keys[i])


@kernel
def weights_of_tokens(table: tuple[np.ndarray, ...], hashes: np.ndarray) -> np.ndarray:
    pilots, cells, grams, found, weights = table  # `weights` views `found`
    out, order = empty(len(hashes), np.float32), len(grams)
    grams[0, 0] = UNKNOWN
    look_up(pilots, cells, grams[0, :1], uint32(0), found)
    unknown = weights[0]

    # grams[n - 1, i + 1] is the n-gram that ends at token i of this stage; column 0 comes from the last stage.
    # N-grams that reach across END are in no table, so records need no separating.
    grams[0, 0] = END
    for start in range(0, len(hashes), STAGE):
        some, sums = hashes[start : start + STAGE], out[start : start + STAGE]
        size = len(some)
        look_up(pilots, cells, some, ABSENT, found)
        words = grams[0, 1:]
        for i in range(size):
            absent = found[i] == ABSENT
            words[i] = UNKNOWN if absent else some[i]
            sums[i] = unknown if absent else weights[i]
        for n in range(1, order):
            shorter, keys = grams[n - 1], grams[n, 1:]
            for i in range(size):
                keys[i] = chain(shorter[i], words[i])
            look_up(pilots, cells, keys[:size], uint32(0), found)
            for i in range(size):
                sums[i] += weights[i]
        for n in range(order):
            grams[n, 0] = grams[n, size]
    return out


@kernel
def sum_runs(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    sums = empty(len(offsets) - 1, np.float64)
    for row in range(len(sums)):
        total = 0.0
        for i in range(offsets[row], offsets[row + 1]):
            total += values[uint64(i)]
        sums[row] = total
    return sums
