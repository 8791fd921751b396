"""How much of the held-out text a subset holds, as records of its own or within others."""

from dataclasses import dataclass

import numpy as np

from selector.native import chain_arrays
from selector.text.counting import distinct
from selector.text.table import Table
from selector.text.tokens import END, Tokens

RUN = 8  # tokens; a power of two
LONG_STRETCH = 50  # tokens; a shorter part of a record may well be a stock phrase
SHORT_BY_CHANCE = 0.5  # of the different records that are shorter than a run
SLICE_TOKENS = 1 << 20


@dataclass(frozen=True)
class Leak:
    records: int  # of the held-out text, found whole or in a long stretch
    share: float  # of its tokens


def find_leak(heldout: Tokens, subset: Tokens) -> Leak:
    owners = np.repeat(np.arange(len(heldout)), heldout.counts + 1)
    is_word = heldout.hashes != END
    is_covered = _covered(heldout, subset)
    stretches = np.cumsum(~is_covered)
    lengths = np.bincount(stretches, is_covered)[stretches]
    is_leaked = is_covered & (lengths >= np.minimum(heldout.counts[owners], LONG_STRETCH))
    is_leaked |= _short_copies(heldout, subset)[owners] & is_word
    return Leak(len(np.unique(owners[is_leaked])), float(is_leaked.sum() / is_word.sum()))


def _covered(heldout: Tokens, subset: Tokens) -> np.ndarray:
    """Return a mask of the held-out tokens that lie in a run which the subset has too."""
    to_end = np.repeat(heldout.offsets[1:] - 1, heldout.counts + 1) - np.arange(len(heldout.hashes))
    starts = np.flatnonzero(to_end >= RUN)
    runs = distinct(_runs(heldout.hashes)[starts])
    table, is_shared = Table.of_rows(runs.keys), np.zeros(len(runs.keys), bool)
    for start in range(0, len(subset.hashes), SLICE_TOKENS):
        rows = table.rows(_runs(subset.hashes[start : start + SLICE_TOKENS + RUN - 1]))
        is_shared[rows[rows >= 0]] = True
    shared, is_covered = starts[is_shared[runs.ids]], np.zeros(len(heldout.hashes), bool)
    for offset in range(RUN):
        is_covered[shared + offset] = True
    return is_covered


def _runs(hashes: np.ndarray) -> np.ndarray:
    """Return a hash of the run that starts at each place, as far as one fits."""
    length = 1
    while length < RUN:
        hashes = chain_arrays(hashes[:-length], hashes[length:])
        length *= 2
    return hashes


def _short_copies(heldout: Tokens, subset: Tokens) -> np.ndarray:
    """Return a mask of the short records that the subset has. A few, such as "Thank you.", would prove nothing."""
    prints, is_short = heldout.fingerprints(), heldout.counts < RUN
    is_copy = is_short & np.isin(prints, subset.fingerprints()[subset.counts < RUN])
    found, different = (len(np.unique(prints[mask])) for mask in (is_copy, is_short))
    return is_copy & (found > max(SHORT_BY_CHANCE * different, 2))
