"""Two counts that cost so little beside tokenising that every record can have them. Junk shows in one or the other."""

import numpy as np
from numba import uint64

from selector.native import kernel, zeros

SCREEN_CELLS = 1 << 16  # few enough to stay in the cache
ECHO_BITS = 8  # a run is remembered until another takes its slot, which is after about 2**8 tokens
RUN_SHIFT = np.uint64(22)  # three such shifts push a token out of a run's key


def cells_of(hashes: np.ndarray) -> np.ndarray:
    """Where a screen has these tokens' marks. Many tokens share each cell."""
    return hashes % np.uint64(SCREEN_CELLS)


@kernel
def screen_runs(
    hashes: np.ndarray, offsets: np.ndarray, screen: np.ndarray, echoes: np.ndarray, marks: np.ndarray
) -> None:
    """For each record, count the runs of three tokens that it had a little earlier, and sum its tokens' marks."""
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
