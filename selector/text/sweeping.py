"""From stored bytes to each record's summed weights, in one call that keeps no tokens.

The tokens of a whole batch take eight times its size, and would leave the cache between one step and the next. Here
the same kernels run on a few records at a time.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from selector.formats.strings import Strings
from selector.formats.unicode import Mended, mend
from selector.native import GOLDEN, LANES, add_lanes, chain, empty, inline, kernel, prefetch, zeros
from selector.text.table import Table, sum_runs, weights_of_tokens
from selector.text.tokens import (
    ALONE,
    IDENTITY_TOKENS,
    UNSPACED,
    Rules,
    Spans,
    classify,
    find_spans,
    fingerprint_runs,
    hash_span,
    kernel_rules,
    mark_clusters,
    roles,
    rolled,
)

SCREEN_CELLS = 1 << 16  # few enough to stay in the cache
ECHO_BITS = 8  # a run is remembered until another takes its slot, which is after about 2**8 tokens
RUN_SHIFT = np.uint64(22)  # three such shifts push a token out of a run's key

WORD_CELLS = 1 << 18  # of two bytes, which stay in the cache too

AHEAD = 32  # tokens, whose rows of a joint table are on their way into the cache

BLOCK_BYTES = 96 << 10
LEAST_BYTES = 1 << 20  # a smaller batch stays in the cache as it is, and a first run is spared the compiling


def cells_of(hashes: np.ndarray) -> np.ndarray:
    """Where a screen has these tokens' marks. Many tokens share each cell."""
    return hashes % np.uint64(SCREEN_CELLS)


@kernel
def screen_runs(
    hashes: np.ndarray, offsets: np.ndarray, screen: np.ndarray, echoes: np.ndarray, marks: np.ndarray
) -> None:
    """For each record, count the runs of three tokens that it had a little earlier, and sum its tokens' marks.

    These cost so little beside tokenising that every record can have them. Junk shows in one or the other.
    """
    recent = zeros(1 << ECHO_BITS, np.uint64)
    for row in range(len(echoes)):
        run, echoed, marked = uint64(0), 0, 0
        for i in range(offsets[row], offsets[row + 1] - 1):
            token = hashes[uint64(i)]
            run = (run << RUN_SHIFT) + token
            slot, own = run >> uint64(64 - ECHO_BITS), run + uint64(row)  # so that no other record's run matches
            echoed += recent[slot] == own
            recent[slot] = own
            marked += screen[token % uint64(SCREEN_CELLS)]
        echoes[row], marks[row] = echoed, marked


@kernel
def sum_cells(hashes: np.ndarray, offsets: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """For each record, the sum of its tokens' cells. Their number is a power of 2."""
    sums = empty(len(offsets) - 1, np.float64)
    for row in range(len(sums)):
        total = 0
        for i in range(offsets[row], offsets[row + 1]):
            total += cells[hashes[uint64(i)] & uint64(len(cells) - 1)]
        sums[row] = total
    return sums


class Swept(NamedTuple):
    """A row for each record."""

    counts: np.ndarray  # of its tokens
    identities: np.ndarray
    fingerprints: np.ndarray
    is_doubtful: np.ndarray  # whether it may be other than UTF-8 in NFC
    echoes: np.ndarray  # these two are those of `screen_runs`, and are filled in only if there is a screen
    marks: np.ndarray
    sums: np.ndarray  # a column for each, and a row for each of the sweeper's weights


class Sweeper(NamedTuple):
    """A kernel that fills in a `Swept`, the weights that it sums, and a function that gives its last arguments."""

    fill: Callable[..., None]
    weights: Sequence[object]
    arguments: Callable[[], tuple[Any, ...]] = tuple
    cells: np.ndarray = np.zeros(1, np.int16)  # these are summed on the way, as by `sum_cells`
    screen: np.ndarray | None = None

    @classmethod
    def of_table(cls, table: Table, order: int) -> "Sweeper":
        return cls(_sweep_ngrams, [table], lambda: (table.with_room(order),))

    @classmethod
    def of_cells(cls, cells: np.ndarray) -> "Sweeper":
        return cls(_sweep, [cells], cells=cells)

    @property
    def is_of_cells(self) -> bool:
        return self.fill is _sweep

    def sweep(self, stored: Strings, rules: Rules) -> tuple[Swept, Mended]:
        """Return what the strings sum to as UTF-8 in NFC, and those that had to be changed for it."""
        swept = self._as_they_are(stored, rules)
        mended = mend(stored, np.flatnonzero(swept.is_doubtful))
        if len(mended.rows):
            for column, values in zip(swept, self._as_they_are(mended.strings, rules)):
                column[..., mended.rows] = values
        return swept, mended

    def _as_they_are(self, strings: Strings, rules: Rules) -> Swept:
        kinds = np.int64, np.uint64, np.uint64, bool, np.int64, np.int64
        sums = np.empty((len(self.weights), len(strings)))
        swept = Swept._make([*(np.empty(len(strings), kind) for kind in kinds), sums])
        screen = np.empty(0, np.int8) if self.screen is None else self.screen
        cutting = kernel_rules(rules), roles(), self.cells, screen
        self.fill(strings.data, strings.offsets, cutting, tuple(swept), *self.arguments())
        return swept


class JointCells:
    """Several sweepers' cells, and their screens', side by side in groups that one look-up fetches."""

    def __init__(self, sweepers: Sequence[Sweeper]) -> None:
        self._cells = [each.cells for each in sweepers]
        self._screens = [each.screen for each in sweepers if each.screen is not None]
        tables = self._cells + self._screens
        self._groups = np.zeros((-(-len(tables) // LANES), WORD_CELLS, LANES), np.int16)
        for number, table in enumerate(tables):
            self._groups[number // LANES, :, number % LANES] = np.resize(table, WORD_CELLS)

    def sweeper(self, with_screens: bool) -> Sweeper:
        screens = self._screens if with_screens else []
        screen = screens[0] if screens else None  # for the echoes, which are the same with any
        return Sweeper(_sweep_jointly, self._cells + screens, lambda: (self._groups,), screen=screen)


@kernel
def next_block(data: np.ndarray, offsets: np.ndarray, first: int, cutting: Any, swept: Any) -> Any:
    """Tokenise the records from `first` on, as many as make a block, and fill in their columns.

    Return the row after the last, their spans, and their tokens' hashes.
    """
    counts, identities, fingerprints, is_doubtful, echoes, marks, sums = swept
    rules, role_of, cells, screen = cutting
    end = first + 1
    while end < len(counts) and offsets[end + 1] - offsets[first] < BLOCK_BYTES:
        end += 1
    own_data, own_offsets = data[offsets[first] : offsets[end]], empty(end - first + 1, np.int64)
    for row in range(len(own_offsets)):
        own_offsets[row] = offsets[first + row] - offsets[first]

    folded, kinds, seen, doubts = classify(own_data, own_offsets, rules)
    if seen & UNSPACED:
        mark_clusters(own_data, kinds, role_of, int64(UNSPACED), int64(ALONE))
    starts, ends, token_offsets = find_spans(kinds, own_offsets)

    # In one loop, the hashing hides the waits for the cells, and a record's end is mispredicted only once.
    hashes, mask = empty(len(starts), np.uint64), uint64(len(cells) - 1)
    for row in range(first, end):
        low, high = token_offsets[row - first], token_offsets[row - first + 1]
        rolling, total = uint64(0), 0
        for i in range(low, high):
            hashes[uint64(i)] = token = hash_span(folded, starts[uint64(i)], ends[uint64(i)])
            rolling = rolled(rolling, token)
            total += cells[token & mask]
        counts[row], sums[0, row], is_doubtful[row] = high - low - 1, total, doubts[row - first]
        identities[row] = fingerprints[row] = chain(rolling, GOLDEN)
        if high - low > IDENTITY_TOKENS:
            identities[row] = fingerprint_runs(hashes, token_offsets[row - first :][:2], int64(IDENTITY_TOKENS))[0]
    if len(screen):
        screen_runs(hashes, token_offsets, screen, echoes[first:end], marks[first:end])
    return end, Spans(folded, kinds, starts, ends, token_offsets), hashes


@kernel
def _sweep(data: np.ndarray, offsets: np.ndarray, cutting: Any, swept: Any) -> None:
    first = int64(0)
    while first < len(offsets) - 1:
        first = next_block(data, offsets, first, cutting, swept)[0]


@kernel
def _sweep_ngrams(data: np.ndarray, offsets: np.ndarray, cutting: Any, swept: Any, table: Any) -> None:
    first, sums = int64(0), swept[-1][0]
    while first < len(sums):
        end, spans, hashes = next_block(data, offsets, first, cutting, swept)
        own = sum_runs(weights_of_tokens(table, hashes), spans.offsets)
        for row in range(len(own)):
            sums[first + row] = own[row]
        first = end


@kernel
def _sweep_jointly(data: np.ndarray, offsets: np.ndarray, cutting: Any, swept: Any, groups: np.ndarray) -> None:
    first, sums, totals = int64(0), swept[-1], empty(LANES, np.int64)
    while first < sums.shape[1]:
        end, spans, hashes = next_block(data, offsets, first, cutting, swept)
        for top in range(0, len(sums), LANES):
            cells = groups[top // LANES].ravel()
            for row in range(end - first):
                for lane in range(LANES):
                    totals[lane] = 0
                for i in range(spans.offsets[row], spans.offsets[row + 1]):
                    prefetch(cells, _lanes_of(hashes[uint64(min(i + AHEAD, len(hashes) - 1))]))
                    add_lanes(cells, (_lanes_of(hashes[uint64(i)]),), totals, 0)
                for lane in range(min(LANES, len(sums) - top)):
                    sums[top + lane, first + row] = totals[lane]
        first = end


@inline
def _lanes_of(token: np.uint64) -> np.uint64:
    return token % uint64(WORD_CELLS) * uint64(LANES)
