"""What became of every record and token of the pool."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from selector.corpus.corpus import Corpus
from selector.errors import DataError
from selector.files.spool import Spool
from selector.scan.rows import Rows

READ, COPIES, UNMET = "read", "copies_of_target", "unmet_condition"
MIN_COPY_TOKENS = 6  # shorter texts are equal by chance
LISTED_COLUMNS = ("index", "file", "score", "tokens", "matched", "similarity", "counted")  # of a dropped row


class Entry(NamedTuple):
    file: int
    fate: str  # READ, or the reason for dropping


class Cause(NamedTuple):
    reason: str
    filter: int | None = None  # its place among the scan's, if a filter for single records gave the reason


class Counts:
    def __init__(self, lists_dropped: bool = False) -> None:
        self.totals: Counter[str] = Counter(records=0, tokens=0, without_tokens=0)
        self.records: Counter[Entry] = Counter()
        self.tokens: Counter[Entry] = Counter()
        self.copies: Counter[int] = Counter()  # of each target's records, if there are several targets
        self.dropped: dict[Cause, Spool[Rows]] = defaultdict(Spool)  # stays empty unless it `lists_dropped`
        self.lists_dropped = lists_dropped

    def population(self) -> int:
        """Return the number of records so far."""
        return self.totals["records"]

    def considered(self) -> int:
        """Return the number of those that meet --where, of which a --fraction is a share."""
        return self.population() - self.totals[UNMET]

    def read(self, block: Rows) -> None:
        self.totals.update(records=len(block), tokens=int(block["tokens"].sum()))
        self.add(block, READ)
        is_blank = (block["score"] == -np.inf) & ~block["skipped"]
        if "unmet" in block.columns:
            self.drop(block, is_blank & block["unmet"], Cause(UNMET))
            is_blank &= ~block["unmet"]
        self.drop(block, is_blank, Cause("without_tokens"))
        self.drop(block, block["skipped"], Cause("skipped"))

    def add(self, block: Rows, fate: str) -> None:
        files = block["file"]
        if len(files) and (files == files[0]).all():  # as in most of a scan
            self.records[Entry(int(files[0]), fate)] += len(files)
            self.tokens[Entry(int(files[0]), fate)] += int(block["tokens"].sum())
            return
        sizes, tokens = (np.bincount(files, weights) for weights in (None, block["tokens"]))
        for file in np.flatnonzero(sizes).tolist():
            self.records[Entry(file, fate)] += int(sizes[file])
            self.tokens[Entry(file, fate)] += int(tokens[file])

    def drop(self, block: Rows, mask: np.ndarray, cause: Cause) -> None:
        self.totals[cause.reason] += int(np.count_nonzero(mask))
        if mask.any():
            dropped = block.only(*(name for name in LISTED_COLUMNS if name in block.columns)).where(mask)
            self.add(dropped, cause.reason)
            if self.lists_dropped:
                self.dropped[cause].append(dropped)

    def drop_judged(self, blocks: Iterable[Rows], reason: str) -> "Counts":
        """Count the rows that a filter after the scan has given a `key` of -inf."""
        self.totals[reason] += 0
        for block in blocks:
            self.drop(block, block["key"] == -np.inf, Cause(reason))
        return self

    def merge(self, later: "Counts", start: int = 0) -> None:
        """Add what was counted in a piece whose first record has the index `start`."""
        self.totals.update(later.totals)
        self.records.update(later.records)
        self.tokens.update(later.tokens)
        self.copies.update(later.copies)
        for cause, blocks in later.dropped.items():
            for block in blocks:
                self.dropped[cause].append(block.shifted(start))

    def report(self, pool: Corpus) -> None:
        """Say whatever there is to say, once the pool has been read."""
        if not self.totals["records"] and pool.sources and pool.whole is pool:
            raise DataError(f"the pool is empty: {pool.name} has no records")
        if skipped := self.totals["skipped"]:
            if pool.reading.on_error == "stop":  # scores from a work directory
                raise DataError(f"{pool.name} has {skipped:,} bad records; mend them, or pass --on-error skip")
            pool.reading.warn_once("skipped", f"skipped {skipped:,} bad records; they score -inf")
        if copies := self.totals[COPIES]:
            found = "1 pool record is a copy of one" if copies == 1 else f"{copies:,} pool records are copies"
            pool.reading.warn_once("copies", f"{found} of the target's; if it is a test set, use select --exclude")
