"""The scan: batches in, scored rows out."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.errors import DataError
from selector.formats.chunk import Chunk
from selector.formats.strings import Strings
from selector.model.ranker import Ranking
from selector.native import chain_arrays
from selector.scan.budget import Budget
from selector.scan.rows import Rows
from selector.scan.stages import Needs, Records
from selector.text.markup import warn_of_markup
from selector.text.sweeping import Sweeper
from selector.text.text import Text, has_tokens
from selector.text.tokens import WORDS, Rules

RECORD_COLUMNS = ("record", "pair")
FIRST_LANGUAGE_ONLY = "first language only"  # the kind of notice that a pool gets once its sides have been checked


@dataclass(frozen=True)
class Scan:
    """What to do with each batch."""

    ranker: Ranking | None  # without one, records with tokens score 0
    needs: Needs = Needs()
    with_records: bool = False
    likely: Budget | None = None  # a guess at the records that will be fetched, which a runner may put aside

    def __call__(self, batch: Batch) -> Rows:
        return self.of_all([batch])

    def of_all(self, batches: list[Batch], least_exact: float = -np.inf) -> Rows:
        """Score batches that are laid out alike as one. Scores below `least_exact` may come out too high, up to it."""
        rules = self.ranker.rules if self.ranker else WORDS
        languages = zip(*(batch.languages() for batch in batches))
        sweeping = None if self.needs.words else self.ranker
        sweepers = [sweeping.sweeper(language, least_exact) if sweeping else None for language in range(2)]
        sides = [_joined_text(parts, rules, sweeper) for parts, sweeper in zip(languages, sweepers)]
        rows = self._rows(batches, sides, least_exact)
        if len(batches) == 1 or not self.has_extras:
            return self.with_extras(rows, Records(batches[0], rules, sides))
        own = np.split(np.arange(len(rows)), np.cumsum([len(batch) for batch in batches[:-1]]))
        each = (self.with_extras(rows.take(some), Records(batch, rules)) for some, batch in zip(own, batches))
        return Rows.concat(list(each))

    def _rows(self, batches: list[Batch], sides: list[Text], least_exact: float) -> Rows:
        hashes = [side.fingerprints for side in sides]
        return Rows(
            index=np.concatenate([batch.indices for batch in batches]),
            file=np.concatenate([np.full(len(batch), batch.file, np.int32) for batch in batches]),
            skipped=np.concatenate([batch.skipped() for batch in batches]),
            tokens=sides[0].counts.astype(np.int32),
            first_hash=hashes[0],
            hash=functools.reduce(chain_arrays, hashes),
            **self._scores(sides, least_exact),
        )

    def _scores(self, sides: list[Text], least_exact: float) -> dict[str, np.ndarray]:
        if self.ranker:
            return self.ranker.columns_from(sides, least_exact)
        return {"score": np.where(has_tokens(sides), np.float32(0), np.float32(-np.inf))}

    @property
    def has_extras(self) -> bool:
        return bool(self.with_records or self.needs.columns)

    def with_extras(self, rows: Rows, records: Records) -> Rows:
        """Add what is wanted beyond the scores, which are all that a work directory keeps."""
        if self.needs.columns:
            rows = rows.plus(**{name: column(records) for name, column in self.needs.columns.items()})
            bad = records.batch.skipped()  # a column may have found more
            rows = rows.plus(
                skipped=rows["skipped"] | bad, score=np.where(bad, -np.inf, rows["score"]), tokens=rows["tokens"] * ~bad
            )
        return with_records(rows, records.batch) if self.with_records else rows

    def checking(self, batches: Iterator[Batch], pool: Corpus) -> Iterator[Batch]:
        """Look at the first batch on its way, since a saved model has not seen this pool."""
        for batch in batches:
            if self.ranker and batch.indices[0] == 0:
                sides = batch.texts()
                warn_of_markup(pool.reading, sides)
                is_unchecked = pool.is_one_shot and FIRST_LANGUAGE_ONLY not in pool.reading.warned
                if is_unchecked and len(sides) > self.ranker.languages:
                    raise DataError(f"{pool.name} has pairs but the model has one language; add --format tmx")
            yield batch


def _joined_text(parts: Sequence[tuple[Chunk, list[str]]], rules: Rules, sweeper: Sweeper | None) -> Text:
    stored = Strings.concat([chunk.stored_text(fields) for chunk, fields in parts])
    text, not_utf8 = Text.of_stored(stored, rules, sweeper)
    for chunk, _ in parts if len(not_utf8) else ():
        chunk.warn_of_encoding(not_utf8[(not_utf8 >= 0) & (not_utf8 < len(chunk))])
        not_utf8 = not_utf8 - len(chunk)
    return text


def with_records(rows: Rows, batch: Batch) -> Rows:
    return with_places(rows, batch).plus(**{name: chunk.records for name, chunk in zip(RECORD_COLUMNS, batch.chunks)})


def with_places(rows: Rows, batch: Batch) -> Rows:
    return rows.plus(**batch.chunks[0].places())


def revisit(
    blocks: Iterable[Rows],
    corpus: Corpus,
    again: bool = False,
    start: int = 0,
    to_write: bool = True,
    advance: Callable[[int], object] | None = None,
) -> Iterator[tuple[Rows, Batch]]:
    """Read the corpus once more, and give rows that are in pool order with their records.

    `start` is the `index` of the corpus's first record.
    """
    label = "collecting" if to_write else None
    batches = corpus.batches(label, again=again, whole_records=True, to_write=to_write, advance=advance)
    yield from matched(blocks, batches, corpus.name, start)
    for source in corpus.sources:
        source.check_unchanged()


def matched(
    blocks: Iterable[Rows], batches: Iterator[Batch], name: str, start: int = 0
) -> Iterator[tuple[Rows, Batch]]:
    """Give rows with their records, which are among the batches. Both are in order."""
    batch = None
    for block in blocks:
        done, indices = 0, block["index"] - start
        while done < len(block):
            while not batch or batch.indices[-1] < indices[done]:
                if not (batch := next(batches, None)):
                    raise DataError(f"{name} got shorter while it was being read; run again")
            end = int(np.searchsorted(indices, batch.indices[-1], "right"))
            yield block.take(np.arange(done, end)), batch.take(np.searchsorted(batch.indices, indices[done:end]))
            done = end
