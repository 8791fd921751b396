"""Accounts for every record of the pool."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from selector.corpus.corpus import Corpus
from selector.errors import DataError
from selector.scan.ledger import READ, Cause, Ledger
from selector.scan.rows import Rows
from selector.scan.stages import RecordFilter
from selector.text.counting import distinct
from selector.text.table import Table
from selector.text.tokens import Tokens

LISTED_COLUMNS = ("index", "file", "score", "tokens", "matched", "similarity", "counted")  # of a dropped row
MIN_COPY_TOKENS = 6  # shorter texts are equal by chance


class Findings(NamedTuple):
    """What a tally has counted, without its filters, which may be large."""

    counts: Counter[str]
    ledger: Ledger


@dataclass
class Tally:
    """Counts records, and applies the filters that judge each alone. `dataclasses.replace` gives a blank copy."""

    target: Table  # the hashes of the target's records
    filters: list[RecordFilter]
    lists_dropped: bool = False

    def __post_init__(self) -> None:
        self.counts: Counter[str] = Counter(records=0, tokens=0, without_tokens=0)
        self.ledger = Ledger(self.lists_dropped)

    @classmethod
    def of(cls, targets: list[Tokens], filters: list[RecordFilter], lists_dropped: bool = False) -> "Tally":
        hashes = [words.fingerprints()[words.counts >= MIN_COPY_TOKENS] for words in targets]
        table = Table.of_rows(distinct(np.concatenate([np.empty(0, np.uint64), *hashes])).keys)
        return cls(table, filters, lists_dropped)

    @property
    def findings(self) -> Findings:
        return Findings(self.counts, self.ledger)

    def merge(self, later: Findings, start: int) -> None:
        """Add what was counted in a piece whose first record has the index `start`."""
        self.counts.update(later.counts)
        self.ledger.merge(later.ledger, start)

    def population(self) -> int:
        """Return the number of records so far."""
        return self.counts["records"]

    @property
    def by_file(self) -> Counter[int]:
        """The number of records of each file."""
        return Counter({entry.file: count for entry, count in self.ledger.records.items() if entry.fate == READ})

    def count(self, block: Rows) -> Rows:
        self.counts.update(records=len(block), tokens=int(block["tokens"].sum()))
        self.ledger.add(block, READ)
        self._drop(block, (block["score"] == -np.inf) & ~block["skipped"], Cause("without_tokens"))
        self._drop(block, block["skipped"], Cause("skipped"))
        return block

    def sift(self, block: Rows) -> Rows:
        """Counts the block, and gives it a `key` that is -inf for the rows that may not be chosen."""
        left = self.count(block)["score"] > -np.inf
        for number, each in enumerate(self.filters):
            for reason, rejected in each.verdicts(block).items():
                self._drop(block, left & rejected, Cause(reason, number))
                left &= ~rejected
        self.counts["copies_of_target"] += int(np.count_nonzero(left & self.target.contains(block["first_hash"])))
        keys = np.where(left, block["score"], np.float32(-np.inf))
        spent = (name for each in self.filters for name in each.needs.columns)
        return block.without("skipped", "first_hash", *spent).plus(key=keys)

    def drop(self, blocks: Iterable[Rows], reason: str) -> None:
        """Count the rows that a later filter has given a `key` of -inf."""
        self.counts[reason] += 0
        for block in blocks:
            self._drop(block, block["key"] == -np.inf, Cause(reason))

    def _drop(self, block: Rows, mask: np.ndarray, cause: Cause) -> None:
        count = int(np.count_nonzero(mask))
        self.counts[cause.reason] += count
        if count:
            self.ledger.drop(block.only(*(name for name in LISTED_COLUMNS if name in block.columns)).where(mask), cause)

    def reported(self, blocks: Iterable[Rows], pool: Corpus) -> Iterator[Rows]:
        """The blocks, and at their end whatever there is to say about the counts."""
        yield from blocks
        self.report(pool)

    def report(self, pool: Corpus) -> None:
        if not self.counts["records"] and pool.sources and pool.whole is pool:
            raise DataError(f"the pool is empty: {pool.name} has no records")
        if skipped := self.counts["skipped"]:
            if pool.reading.on_error == "stop":  # scores from a work directory
                raise DataError(f"{pool.name} has {skipped:,} bad records; mend them, or pass --on-error skip")
            pool.reading.warn_once("skipped", f"skipped {skipped:,} bad records; they score -inf")
        if copies := self.counts["copies_of_target"]:
            found = "1 pool record is a copy of one" if copies == 1 else f"{copies:,} pool records are copies"
            pool.reading.warn_once("copies", f"{found} of the target's; if it is a test set, use select --exclude")
