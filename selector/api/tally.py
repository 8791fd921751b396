"""Accounts for every record of the pool."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from selector.corpus.corpus import Corpus
from selector.errors import DataError
from selector.ngrams.counting import distinct
from selector.ngrams.table import Table
from selector.ngrams.tokens import Tokens
from selector.selection.rows import Rows

MIN_COPY_TOKENS = 6  # shorter texts are equal by chance


class Tally:
    def __init__(self, pool: Corpus, targets: list[Tokens]) -> None:
        self.pool = pool
        self.counts: Counter[str] = Counter(records=0, tokens=0, without_tokens=0)
        self.by_file: Counter[int] = Counter()
        hashes = [words.fingerprints()[words.counts >= MIN_COPY_TOKENS] for words in targets]
        self._target = Table.of_rows(distinct(np.concatenate([np.empty(0, np.uint64), *hashes])).keys)

    def count(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        """Each block is from one file."""
        for block in blocks:
            blank, skipped = int(np.count_nonzero(block["score"] == -np.inf)), int(block["skipped"].sum())
            self.counts.update(records=len(block), tokens=int(block["tokens"].sum()))
            self.counts.update(without_tokens=blank - skipped, skipped=skipped)
            self.by_file[int(block["file"][0])] += len(block)
            yield block.without("skipped")
        if not self.counts["records"] and self.pool.sources:
            raise DataError(f"the pool is empty: {self.pool.name} has no records")
        if self.counts["skipped"]:
            self.pool.reading.warn_once("skipped", f"skipped {self.counts['skipped']:,} bad records; they score -inf")

    def drop(self, block: Rows, mask: np.ndarray, reason: str) -> Rows:
        self.counts[reason] += int(np.count_nonzero(mask))
        return block.where(~mask)

    def count_copies(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        for block in blocks:
            self.counts["copies_of_target"] += int(np.count_nonzero(self._target.contains(block["first_hash"])))
            yield block.without("first_hash")
        if copies := self.counts["copies_of_target"]:
            self.pool.reading.warn_once(
                "copies", f"{copies:,} pool records are copies of the target's; if it is a test set, --exclude it"
            )
