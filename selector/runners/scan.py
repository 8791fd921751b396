"""The scan: batches in, scored rows out, in pool order."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.errors import DataError, UsageError
from selector.methods.ranker import Ranking, has_tokens
from selector.native import chain_arrays
from selector.ngrams.markup import warn_of_markup
from selector.ngrams.text import Text
from selector.ngrams.tokens import WHITESPACE, WORDS
from selector.selection.overlap import Overlap
from selector.selection.rows import Rows
from selector.threads import ordered_map

RECORD_COLUMNS = ("record", "pair")


@dataclass(frozen=True)
class Scan:
    """What to do with each batch."""

    ranker: Ranking | None  # without one, records with tokens score 0
    with_records: bool = False
    overlap: Overlap | None = None
    label: str | None = None

    def __call__(self, batch: Batch) -> Rows:
        groups = self._groups(batch)  # first, since a record with a bad label is skipped
        sides = [Text(strings, self.ranker.rules if self.ranker else WORDS) for strings in batch.texts()]
        unscored = {"score": np.where(has_tokens(sides), np.float32(0), np.float32(-np.inf))} if not self.ranker else {}
        hashes = [side.fingerprints for side in sides]
        rows = Rows(
            index=batch.indices,
            file=np.full(len(batch), batch.file, np.int32),
            skipped=batch.skipped(),
            tokens=sides[0].words.counts.astype(np.int32),
            first_hash=hashes[0],
            hash=functools.reduce(chain_arrays, hashes),
            **groups,
            **self.ranker.columns(sides) if self.ranker else unscored,
        )
        return self._completed(rows, batch, sides)

    @property
    def has_extras(self) -> bool:
        return bool(self.with_records or self.overlap or self.label)

    def with_extras(self, rows: Rows, batch: Batch) -> Rows:
        """For rows that a scan with the ranker alone gave."""
        rows, bad = rows.plus(**self._groups(batch)), batch.skipped()
        rows = rows.plus(
            skipped=rows["skipped"] | bad, score=np.where(bad, -np.inf, rows["score"]), tokens=rows["tokens"] * ~bad
        )
        return self._completed(rows, batch, [Text(strings) for strings in batch.texts()] if self.overlap else [])

    def _completed(self, rows: Rows, batch: Batch, sides: list[Text]) -> Rows:
        if self.overlap:
            rows = rows.plus(overlaps=np.any([self.overlap.found_in(side.under(WORDS)) for side in sides], axis=0))
        return with_records(rows, batch) if self.with_records else rows

    def _groups(self, batch: Batch) -> dict[str, np.ndarray]:
        if not self.label:
            return {}
        chunk = batch.chunks[0]
        if chunk.format.kind == "text":
            raise UsageError(f"--stratify needs records with fields, but {chunk.format.name} is plain text")
        return {"group": WHITESPACE.split(chunk.text([self.label])).tokens().fingerprints()}

    def over(self, corpus: Corpus, workers: int, again: bool) -> Iterator[Rows]:
        batches = corpus.batches("scoring", again=again, whole_records=bool(self.label), to_write=self.with_records)

        def scan(batch: Batch) -> Rows:
            rows = self(batch)
            if self.ranker and batch.indices[0] == 0:  # a saved model has not seen this pool
                warn_of_markup(corpus, batch.texts())
            return rows

        return ordered_map(scan, batches, workers)


def with_records(rows: Rows, batch: Batch) -> Rows:
    return rows.plus(**{name: chunk.records for name, chunk in zip(RECORD_COLUMNS, batch.chunks)})


def revisit(
    blocks: Iterable[Rows], corpus: Corpus, again: bool = False, start: int = 0, to_write: bool = True
) -> Iterator[tuple[Rows, Batch]]:
    """Read the corpus once more, and give rows that are in pool order with their records.

    `start` is the `index` of the corpus's first record.
    """
    batches = corpus.batches("collecting" if to_write else None, again=again, whole_records=True, to_write=to_write)
    batch = None
    for block in blocks:
        done, indices = 0, block["index"] - start
        while done < len(block):
            while not batch or batch.indices[-1] < indices[done]:
                if not (batch := next(batches, None)):
                    raise DataError(f"{corpus.name} got shorter while it was being read; run again")
            end = int(np.searchsorted(indices, batch.indices[-1], "right"))
            yield block.take(np.arange(done, end)), batch.take(indices[done:end] - batch.indices[0])
            done = end
    for source in corpus.sources:
        source.check_unchanged()
