"""Accounts for every record of the pool."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from selector.corpus.corpus import Corpus
from selector.errors import DataError
from selector.ngrams.counting import distinct
from selector.ngrams.table import Table
from selector.ngrams.tokens import Tokens
from selector.selection.rows import Rows

MIN_COPY_TOKENS = 6  # shorter texts are equal by chance


@dataclass
class Tally:
    """`dataclasses.replace` gives a blank one with the same rules."""

    target: Table
    min_tokens: int
    max_tokens: int

    def __post_init__(self) -> None:
        self.counts: Counter[str] = Counter(records=0, tokens=0, without_tokens=0)
        self.by_file: Counter[int] = Counter()

    @classmethod
    def of(cls, targets: list[Tokens], min_tokens: int, max_tokens: int | None) -> "Tally":
        hashes = [words.fingerprints()[words.counts >= MIN_COPY_TOKENS] for words in targets]
        target = Table.of_rows(distinct(np.concatenate([np.empty(0, np.uint64), *hashes])).keys)
        return cls(target, min_tokens, max_tokens or 2**31 - 1)

    def count(self, block: Rows) -> Rows:
        """The block is from one file."""
        blank, skipped = (int(np.count_nonzero(mask)) for mask in (block["score"] == -np.inf, block["skipped"]))
        self.counts.update(records=len(block), tokens=int(block["tokens"].sum()))
        self.counts.update(without_tokens=blank - skipped, skipped=skipped)
        self.by_file[int(block["file"][0])] += len(block)
        return block

    def sift(self, block: Rows) -> Rows:
        """Counts the block, and gives it a `key` that is -inf for the rows that may not be chosen."""
        left, tokens = self.count(block)["score"] > -np.inf, block["tokens"]
        reasons = {"outside_length_limits": (tokens < self.min_tokens) | (tokens > self.max_tokens)}
        if "overlaps" in block.columns:
            reasons["excluded"] = block["overlaps"]
        for reason, mask in reasons.items():
            self.counts[reason] += int(np.count_nonzero(left & mask))
            left &= ~mask
        self.counts["copies_of_target"] += int(np.count_nonzero(left & self.target.contains(block["first_hash"])))
        keys = np.where(left, block["score"], np.float32(-np.inf))
        return block.without("skipped", "first_hash", "overlaps").plus(key=keys)

    def reported(self, blocks: Iterable[Rows], pool: Corpus) -> Iterator[Rows]:
        """The blocks, and at their end whatever there is to say about the counts."""
        yield from blocks
        if not self.counts["records"] and pool.sources and pool.whole is pool:
            raise DataError(f"the pool is empty: {pool.name} has no records")
        if skipped := self.counts["skipped"]:
            if pool.reading.on_error == "stop":  # scores from a work directory
                raise DataError(f"{pool.name} has {skipped:,} bad records; mend them, or pass --on-error skip")
            pool.reading.warn_once("skipped", f"skipped {skipped:,} bad records; they score -inf")
        if copies := self.counts["copies_of_target"]:
            pool.reading.warn_once(
                "copies", f"{copies:,} pool records are copies of the target's; if it is a test set, --exclude it"
            )
