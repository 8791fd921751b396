"""The scan: batches in, scored rows out, in pool order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.errors import DataError
from selector.methods.ranker import Ranker, Reranker
from selector.ngrams.text import Text
from selector.selection.rows import Rows
from selector.threads import ordered_map

RECORD_COLUMNS = ("record", "pair")


@dataclass(frozen=True)
class Scan:
    """What to do with each batch."""

    ranker: Ranker | Reranker
    with_records: bool = False

    def __call__(self, batch: Batch) -> Rows:
        sides = [Text(strings) for strings in batch.texts()]
        rows = Rows(
            index=batch.indices,
            file=np.full(len(batch), batch.file, np.int32),
            score=self.ranker.score(sides),
            skipped=batch.skipped(),
            tokens=sides[0].words.counts.astype(np.int32),
        )
        return with_records(rows, batch) if self.with_records else rows

    def over(self, corpus: Corpus, workers: int, again: bool) -> Iterator[Rows]:
        return ordered_map(self, corpus.batches("scoring", again=again, whole_records=self.with_records), workers)


def with_records(rows: Rows, batch: Batch) -> Rows:
    return rows.plus(**{name: chunk.records for name, chunk in zip(RECORD_COLUMNS, batch.chunks)})


def revisit(blocks: Iterable[Rows], corpus: Corpus, again: bool = False) -> Iterator[tuple[Rows, Batch]]:
    """Read the corpus once more, and give rows that are in pool order with their records."""
    batches = corpus.batches("collecting", again=again, whole_records=True)
    batch = None
    for block in blocks:
        done = 0
        while done < len(block):
            while not batch or batch.indices[-1] < block["index"][done]:
                if not (batch := next(batches, None)):
                    raise DataError(f"{corpus.name} got shorter while it was being read; run again")
            end = int(np.searchsorted(block["index"], batch.indices[-1], "right"))
            rows = block.take(np.arange(done, end))
            yield rows, batch.take(rows["index"] - batch.indices[0])
            done = end
    for source in corpus.sources:
        source.check_unchanged()
