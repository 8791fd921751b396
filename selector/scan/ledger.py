"""What became of the records and tokens of each file."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from selector.files.spool import Spool
from selector.scan.rows import Rows

READ = "read"


class Entry(NamedTuple):
    file: int
    fate: str  # READ, or the reason for dropping


class Cause(NamedTuple):
    reason: str
    filter: int | None = None  # its place among the tally's, if a filter for single records gave the reason


class Ledger:
    def __init__(self, lists_dropped: bool = False) -> None:
        self.records: Counter[Entry] = Counter()
        self.tokens: Counter[Entry] = Counter()
        self.dropped: dict[Cause, Spool[Rows]] = defaultdict(Spool)  # stays empty unless it `lists_dropped`
        self._lists_dropped = lists_dropped

    def add(self, block: Rows, fate: str) -> None:
        files = block["file"]
        starts = np.flatnonzero(np.diff(files, prepend=-1))  # of the runs of one file
        sizes = np.diff(starts, append=len(files))
        tokens = np.add.reduceat(block["tokens"], starts, dtype=np.int64)
        for file, size, amount in zip(files[starts].tolist(), sizes.tolist(), tokens.tolist()):
            self.records[Entry(file, fate)] += size
            self.tokens[Entry(file, fate)] += amount

    def drop(self, block: Rows, cause: Cause) -> None:
        self.add(block, cause.reason)
        if self._lists_dropped:
            self.dropped[cause].append(block)

    def merge(self, later: "Ledger", start: int) -> None:
        """Add the ledger of a piece whose first record has the index `start`."""
        self.records.update(later.records)
        self.tokens.update(later.tokens)
        for cause, blocks in later.dropped.items():
            for block in blocks:
                self.dropped[cause].append(block.plus(index=block["index"] + start))
