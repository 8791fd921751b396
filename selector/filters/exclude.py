"""Overlap with a test set: a copy of an item, an item inside a record, or a long run of words in common."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from selector.errors import UsageError, check_range, flag
from selector.filters.distinctive_spans import Giveaways
from selector.filters.span_search import Lookup
from selector.filters.spelling import Letters, letters_of
from selector.filters.test_sets import Items
from selector.formats.chunk import Stretches
from selector.formats.strings import Strings
from selector.keywords import Options
from selector.memory import release_freed
from selector.scan.rows import Rows
from selector.scan.stages import Needs, PoolSample, RecordFilter, Records
from selector.text.text import Text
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

    def take(self, matches: np.ndarray, rows: np.ndarray) -> "Found":
        return Found(rows, self.items[matches], self.strings, self.starts[matches], self.lasts[matches])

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
class Overlap:
    giveaways: Giveaways
    symbols: Lookup  # the fingerprints of the questions that have no letters

    @classmethod
    def of(cls, items: Items, length: int, sample: Strings) -> "Overlap":
        keys, labels = [], []
        for part in items.parts:
            rows = np.flatnonzero((np.diff(Letters.of(part.fields).offsets) == 0) & ~part.is_answer)
            keys.append(Text(part.fields.take(rows)).fingerprints)
            labels.append(part.items[rows])
        return cls(Giveaways.of(items, length, sample), Lookup(np.concatenate(keys), np.concatenate(labels)))

    def found_in(self, records: Records) -> Iterator[Found]:
        """Search the text of each language, and then the other fields."""
        for (chunk, _), side in zip(records.batch.languages(), records.sides):
            letters = Letters.of(side.strings)
            yield self._copies(side.strings, letters, self.giveaways.copies)
            if len(self.symbols):
                yield _whole(side.strings, np.arange(len(side)), self.symbols(side.under(WORDS).fingerprints))
            if chunk.stretches:  # a cut may fall inside an item, so the documents are searched
                documents = chunk.stretches.texts
                yield _in_passages(self._inside(documents, Letters.of(documents)), chunk.stretches)
            else:
                yield self._inside(side.strings, letters)
        for others, owners, rows in records.other_fields():
            letters = Letters.of(others)
            for found in (self._copies(others, letters, self.giveaways.question_copies), self._inside(others, letters)):
                touched = owners[found.rows]
                yield _spread(found, np.searchsorted(rows, touched), np.searchsorted(rows, touched, "right"))

    def _copies(self, strings: Strings, letters: Letters, copies: Lookup) -> Found:
        short = np.flatnonzero(np.diff(letters.starts[letters.offsets]) <= self.giveaways.longest_copy)
        items = copies(letters.keys(letters.offsets[short], letters.offsets[short + 1]))
        return _whole(strings, short, items)

    def _inside(self, strings: Strings, letters: Letters) -> Found:
        hits = self.giveaways.finder.hits(letters)
        starts, lasts = (letters.places[words].astype(np.int64) for words in (hits.firsts, hits.ends - 1))
        return Found(hits.records, hits.labels, strings, starts, lasts)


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
    return found.take(np.arange(len(counts)).repeat(counts), rows)


class Exclude(RecordFilter):
    """Drops the records that overlap a test set in any of their fields."""

    reason = "excluded"

    def __init__(self, items: Items, length: int, overlap: Overlap | None = None) -> None:
        self._items, self._length, self._overlap = items, length, overlap
        self.needs = Needs(columns={"overlaps": self._overlaps}, all_fields=True)

    @classmethod
    def asked(cls, options: Options) -> "Exclude | None":
        for name in ("exclude_field", "exclude_ngram"):
            if name in options and "exclude" not in options:
                raise UsageError(f"{flag(name)} needs --exclude")
        length = options.get("exclude_ngram", RUN_WORDS)
        check_range("exclude_ngram", length, 1, 1000)
        return cls(options["exclude"].items, length) if "exclude" in options else None

    def prepared(self, sample: PoolSample) -> "Exclude":
        (records,) = sample(SAMPLE_RECORDS, SAMPLE_BYTES, all_fields=True)
        overlap = Overlap.of(self._items, self._length, records.strings)
        release_freed()
        return Exclude(self._items._replace(parts=[]), self._length, overlap)  # since it goes to the workers

    def _found_in(self, records: Records) -> Iterator[Found]:
        assert self._overlap, "the filter must be prepared"
        return self._overlap.found_in(records)

    def _overlaps(self, records: Records) -> np.ndarray:
        overlaps = np.zeros(len(records.batch), bool)
        for found in self._found_in(records):
            overlaps[found.rows] = True
        return overlaps

    def rejects(self, block: Rows) -> np.ndarray:
        return block["overlaps"]

    def details(self, records: Records) -> list[dict[str, Any]]:
        """Of a record's matches in one text, the longest is shown."""
        details: list[dict[str, Any]] = [{} for _ in range(len(records.batch))]
        names, files, lines = self._items.places
        for found in self._found_in(records):
            longest_first = np.argsort(found.starts - found.lasts, kind="stable")
            for match in longest_first[np.unique(found.rows[longest_first], return_index=True)[1]]:
                item = found.items[match]
                matched = {"file": names[files[item]], "line": int(lines[item]), "text": found.text(match)}
                details[found.rows[match]].setdefault("matched", matched)
        return details
