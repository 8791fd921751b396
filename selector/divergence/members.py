"""Write all the records of a pool that belong to some of its clusters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

import numpy as np

from selector.corpus.corpus import Corpus
from selector.divergence.samples import first_pieces
from selector.model.ranker import Ranking
from selector.pipeline.records import write_records
from selector.progress import log
from selector.scan.counts import Tally
from selector.scan.piece import Scan
from selector.scan.rows import Rows
from selector.scan.runner import Runner
from selector.text.text import Text, has_tokens
from selector.text.tokens import WORDS, Rules


@dataclass(frozen=True)
class Membership(Ranking):
    """Scores a record by the number of its cluster, from 1, which it finds as for a sampled record."""

    label: Callable[[Text], np.ndarray]  # from 0
    record_bytes: int

    @property
    def rules(self) -> Rules:
        return WORDS

    @property
    def languages(self) -> int:
        return 1

    def score(self, sides: list[Text]) -> np.ndarray:
        numbers = np.full(len(sides[0]), -np.inf, np.float32)
        pieces, records = first_pieces(Text(sides[0].strings.shorten(self.record_bytes)))
        if len(records):
            numbers[records] = self.label(pieces) + 1
        numbers[~has_tokens(sides)] = -np.inf
        return numbers


def write_members(membership: Membership, picked: list[int], pool: Corpus, file: IO[bytes], workers: int) -> int:
    """Write them in the pool's order, and return how many there are."""
    tally, counts = Tally.of([], []), []

    def members(block: Rows) -> Rows:
        own = block.where(np.isin(block["score"], picked))
        counts.append(len(own))
        return own

    blocks = Runner(workers).scan(Scan(membership, with_records=True), pool, again=False)
    write_records(filter(len, map(members, tally.reported(map(tally.count, blocks), pool))), pool, 0, file, None)
    if not sum(counts):
        log.warning("no record starts with text of that cluster; split the pool's long records, or --pick another")
    return sum(counts)
