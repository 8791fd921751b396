"""Overlap with a test set: a copy of an item, an item inside a record, or a long run of words in common."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from selector.errors import UsageError, check_range, flag
from selector.filters.distinctive_spans import DistinctiveSpans
from selector.filters.span_search import Ranges, SpanSearch
from selector.filters.spelling import Letters, letters_of
from selector.filters.test_sets import Items
from selector.formats.chunk import Stretches
from selector.formats.strings import Strings
from selector.keywords import Options, pick
from selector.native import release_freed
from selector.scan.rows import Rows
from selector.scan.stages import Needs, PoolSample, RecordFilter, Records
from selector.text.table import Table
from selector.text.tokens import WORDS

RUN_WORDS = 13
SAMPLE_RECORDS, SAMPLE_BYTES = 50_000, 8 << 20
SHOWN_CHARACTERS, SHOWN_BYTES = 500, 2000


class Found(NamedTuple):
    """Matches in some strings, and beside each a row that it counts against."""

    rows: np.ndarray
    items: np.ndarray
    strings: Strings
    starts: np.ndarray
    lasts: np.ndarray  # where its last word starts

    def text(self, match: int) -> str:
        """Return the start of a match as the record has it."""
        start, last = self.starts[match], self.lasts[match]
        end = self.strings.offsets[np.searchsorted(self.strings.offsets, last, "right")] - 1
        before, rest = (self.strings.data[a:b][:SHOWN_BYTES].tobytes() for a, b in ((start, last), (last, end)))
        places = Letters.of(Strings.from_bytes([rest.decode(errors="ignore").encode() + b"\n"])).places
        word = rest[: places[1] if len(places) > 1 else None].decode(errors="ignore")
        while word and not letters_of(word[-1]):  # what stands between it and the next word
            word = word[:-1]
        return (before.decode(errors="ignore") + word)[:SHOWN_CHARACTERS]


@dataclass(frozen=True)
class Exclude(RecordFilter):
    """Drops the records that overlap a test set in any of their fields."""

    items: Items
    exclude_ngram: int = RUN_WORDS
    spans: DistinctiveSpans | None = None  # once it is prepared

    reason = "excluded"

    @classmethod
    def asked(cls, options: Options) -> "Exclude | None":
        for name in ("exclude_field", "exclude_ngram"):
            if name in options and "exclude" not in options:
                raise UsageError(f"{flag(name)} needs --exclude")
        check_range("exclude_ngram", options.get("exclude_ngram"), 1, 1000)
        return cls(options["exclude"].items, **pick(options, cls)) if "exclude" in options else None

    @property
    def needs(self) -> Needs:  # type: ignore[override]
        return Needs(columns={"overlaps": self._overlaps}, all_fields=True)

    def prepared(self, sample: PoolSample) -> "Exclude":
        (records,) = sample(SAMPLE_RECORDS, SAMPLE_BYTES, all_fields=True)
        spans = DistinctiveSpans.of(self.items, self.exclude_ngram, records.strings)
        release_freed()
        return replace(self, items=self.items._replace(parts=[]), spans=spans)  # since it goes to the workers

    def rejects(self, block: Rows) -> np.ndarray:
        return block["overlaps"]

    def details(self, records: Records) -> list[dict[str, Any]]:
        """Of a record's matches in one text, the longest is shown."""
        details: list[dict[str, Any]] = [{} for _ in range(len(records.batch))]
        _, names, files, lines = self.items
        for found in self._found_in(records):
            longest_first = np.argsort(found.starts - found.lasts, kind="stable")
            for match in longest_first[np.unique(found.rows[longest_first], return_index=True)[1]]:
                item = found.items[match]
                matched = {"file": names[files[item]], "line": int(lines[item]), "text": found.text(match)}
                details[found.rows[match]].setdefault("matched", matched)
        return details

    def _overlaps(self, records: Records) -> np.ndarray:
        overlaps = np.zeros(len(records.batch), bool)
        for found in self._found_in(records):
            overlaps[found.rows] = True
        return overlaps

    def _found_in(self, records: Records) -> Iterator[Found]:
        """Search the text of each language, and then the other fields."""
        spans = self.spans
        assert spans, "the filter must be prepared"
        for (chunk, _), side in zip(records.batch.languages(), records.sides):
            letters = Letters.of(side.strings)
            yield _copies(side.strings, letters, spans.copies, spans.longest_copy)
            if spans.symbols:
                yield _whole(side.strings, np.arange(len(side)), spans.symbols.rows(side.under(WORDS).fingerprints))
            if chunk.stretches:  # a cut may fall inside an item, so the documents are searched
                documents = chunk.stretches.texts
                yield _in_passages(_inside(documents, Letters.of(documents), spans.search), chunk.stretches)
            else:
                yield _inside(side.strings, letters, spans.search)
        for others, owners, rows in records.other_fields():
            letters = Letters.of(others)
            copies = _copies(others, letters, spans.question_copies, spans.longest_copy)
            for found in (copies, _inside(others, letters, spans.search)):
                touched = owners[found.rows]
                yield _spread(found, np.searchsorted(rows, touched), np.searchsorted(rows, touched, "right"))


def _inside(strings: Strings, letters: Letters, search: SpanSearch) -> Found:
    hits, items = search.hits(letters)
    starts, lasts = (letters.places[words].astype(np.int64) for words in (hits.firsts, hits.ends - 1))
    return Found(letters.records_of(hits.firsts), items, strings, starts, lasts)


def _copies(strings: Strings, letters: Letters, copies: Table, longest: int) -> Found:
    records = Ranges.of_records(letters)
    short = np.flatnonzero(records.sizes <= longest)
    return _whole(strings, short, copies.rows(records[short].keys))


def _whole(strings: Strings, rows: np.ndarray, items: np.ndarray) -> Found:
    """Return those of the rows that are a copy of an item."""
    rows, items = rows[items >= 0], items[items >= 0]
    return Found(rows, items, strings, strings.offsets[rows], strings.offsets[rows + 1] - 1)


def _in_passages(found: Found, passages: Stretches) -> Found:
    """Count each match against the passages that hold some of it."""
    firsts = np.searchsorted(passages.ends, found.starts, "right")
    return _spread(found, firsts, np.searchsorted(passages.starts, found.lasts, "right"))


def _spread(found: Found, firsts: np.ndarray, ends: np.ndarray) -> Found:
    """Count each match against a range of rows."""
    counts = ends - firsts
    rows = np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    return Found(
        rows, found.items.repeat(counts), found.strings, found.starts.repeat(counts), found.lasts.repeat(counts)
    )
