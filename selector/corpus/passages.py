"""Documents as their passages."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selector.corpus.pairing import Chunks
from selector.errors import DataError, UsageError, check_range
from selector.formats.chunk import Chunk, Records, Stretches
from selector.formats.delimited import Delimited
from selector.formats.json_lines import JsonLines
from selector.formats.strings import Strings
from selector.formats.unicode import repaired
from selector.keywords import Options, read_count
from selector.native import release_freed
from selector.text.cutting import LONG_BYTES, Cuts, cut, has_long_text

MIN_TOKENS, MAX_TOKENS = 4, 10**9
NO_PAIRS = "--passages cannot cut pairs, whose languages would no longer be aligned"
RUN_BYTES = 2 << 20  # of a long document's passages in one chunk
CONTEXT_BYTES = 64 << 10  # on each side of those, for filters that look across the cuts


@dataclass(frozen=True)
class Passages:
    """How documents are cut. A model is fitted on the passages, and scores those."""

    tokens: int
    keeps_documents: bool  # as the records, or else the passages are

    @classmethod
    def asked(cls, options: Options, has_pairs: bool, fields: int) -> "Passages | None":
        """`fields` is the number of those that make up the text."""
        tokens, keep = options.get("passages"), options.get("keep")
        if tokens is None:
            if keep:
                raise UsageError("--keep needs --passages")
            return None
        if has_pairs:
            raise UsageError(NO_PAIRS)
        if fields > 1 and keep != "documents":
            raise UsageError("a passage takes the place of one --field; name only that, or give --keep documents")
        check_range("passages", read_count(tokens), MIN_TOKENS, MAX_TOKENS)
        return cls(read_count(tokens), keep == "documents")

    def versions(self) -> dict[str, Any]:
        return {"--passages": self.tokens, "--keep": "Documents" if self.keeps_documents else "Passages"}

    def applied(self, stream: Chunks) -> Chunks:
        for file, (documents,) in stream:
            if documents.nbytes > 2 * LONG_BYTES:
                release_freed()  # the buffers that a long record outgrew
            if self.keeps_documents:
                yield file, (documents,)
            elif len(documents.format.sides) > 1:
                raise UsageError(NO_PAIRS)
            else:
                yield from ((file, (chunk,)) for chunk in _passage_chunks(documents, self.tokens))


class PassageChunk(Chunk):
    """A record is its document with the passage in place of the text. Few are wanted, so they are made on demand."""

    stretches: Stretches

    def __init__(self, documents: Chunk, stretches: Stretches, left_out: np.ndarray) -> None:
        """`left_out` has, for each document, the number of characters before the text that the stretches hold."""
        self._documents, self._left_out = documents, left_out
        lines = documents.lines[stretches.owners]
        vars(self).update(format=documents.format.for_passages, lines=lines, skipped=set(), stretches=stretches)
        vars(self).update(unmet=None if documents.unmet is None else documents.unmet[stretches.owners])
        self._note_skipped()

    def _note_skipped(self) -> None:
        is_bad = np.isin(self.stretches.owners, list(self._documents.skipped))
        self.skipped.update(np.flatnonzero(is_bad).tolist())

    @property
    def nbytes(self) -> int:
        return self._documents.nbytes + self.stretches.texts.nbytes

    def take(self, rows: np.ndarray) -> "PassageChunk":
        texts, owners, starts, ends = self.stretches
        needed, new_owners = np.unique(owners[rows], return_inverse=True)
        documents, kept = _taken(self._documents, needed), texts.take(needed)
        shifts = kept.offsets[new_owners] - texts.offsets[owners[rows]]
        stretches = Stretches(kept, new_owners, starts[rows] + shifts, ends[rows] + shifts)
        return PassageChunk(documents, stretches, self._left_out[needed])

    def documents(self) -> tuple[Chunk, np.ndarray]:
        return self._documents, self.stretches.owners

    @property
    def _passages(self) -> Strings:
        return Strings.from_spans(self.stretches.texts.data, self.stretches.starts, self.stretches.ends)

    def stored_text(self, fields: list[str]) -> Strings:
        if fields == self.format.sides[0]:
            return self._passages
        others = self._documents.stored_text(fields).take(self.stretches.owners)
        self._note_skipped()
        return others

    @property
    def records(self) -> Records:  # type: ignore[misc]
        passages = [line[:-1].decode() for line in self._passages]
        return self._documents.format.with_passages(self._documents, self.stretches.owners, passages)

    def places(self) -> dict[str, np.ndarray]:
        """Add where each passage lies in its document's text, in characters."""
        texts, owners, starts, ends = self.stretches
        trailing = np.flatnonzero(_continues_character(texts.data))
        before, start, end = (at - np.searchsorted(trailing, at) for at in (texts.offsets[owners], starts, ends))
        before -= self._left_out[owners]
        return super().places() | {"start": start - before, "end": end - before}


def _continues_character(data: np.ndarray) -> np.ndarray:
    return data & 0xC0 == 0x80


def _passage_chunks(documents: Chunk, size: int) -> Iterable[PassageChunk]:
    texts, not_utf8 = repaired(documents.scored_text(documents.format.sides[0]))
    documents.warn_of_encoding(not_utf8)
    cuts = cut(texts, size)
    if has_long_text(texts):
        with contextlib.suppress(DataError):  # a chat's passages can be scored, though it has no one text to take out
            return _in_runs(_without_texts(documents, texts), texts, cuts)
    stretches = Stretches(texts, cuts.owners, cuts.starts, cuts.ends)
    return [PassageChunk(documents, stretches, np.zeros(len(documents), np.int64))]


def _in_runs(documents: Chunk, texts: Strings, cuts: Cuts) -> Iterator[PassageChunk]:
    """Yield chunks that each hold only a part of the texts, so that no later step handles a long one whole."""
    owners = cuts.owners
    counted = characters = 0  # a place in the bytes, and how many characters of its text are before it
    for run in cuts.runs(RUN_BYTES):
        first = np.searchsorted(cuts.starts, cuts.starts[run[0]] - CONTEXT_BYTES)
        last = np.searchsorted(cuts.starts, cuts.ends[run[-1]] + CONTEXT_BYTES)
        needed, own = np.unique(owners[run], return_inverse=True)
        begins = np.maximum(texts.offsets[needed], cuts.starts[max(first - 1, 0)])
        ends = np.minimum(texts.offsets[needed + 1] - 1, cuts.ends[min(last, len(owners) - 1)])

        if counted < texts.offsets[needed[0]]:
            counted, characters = texts.offsets[needed[0]], 0
        characters += int(np.count_nonzero(~_continues_character(texts.data[counted : begins[0]])))
        counted = begins[0]
        left_out = np.append(characters, np.zeros(len(needed) - 1, np.int64))

        part = Strings.from_spans(texts.data, begins, ends)
        shifts = (part.offsets[:-1] - begins)[own]
        stretches = Stretches(part, own, cuts.starts[run] + shifts, cuts.ends[run] + shifts)
        yield PassageChunk(_taken(documents, needed), stretches, left_out)


def _taken(documents: Chunk, rows: np.ndarray) -> Chunk:
    """Take these rows, and keep which of them are bad."""
    taken = documents.take(rows)
    taken.skipped.update(np.flatnonzero(np.isin(rows, list(documents.skipped))).tolist())
    return taken


def _without_texts(documents: Chunk, texts: Strings) -> Chunk:
    """Return the documents as they would be written with empty passages."""
    format = documents.format
    if isinstance(format, JsonLines | Delimited) and not format.encoding:
        for row in np.flatnonzero(texts.sizes > RUN_BYTES).tolist():
            documents = _with_text_cut_out(documents, row, _values_of(format))
    records = format.with_passages(documents, np.arange(len(documents)), [""] * len(documents))
    return replace(documents, format=format.for_passages, records=records)


def _values_of(format: JsonLines | Delimited) -> re.Pattern[bytes]:
    """Return a pattern whose last group to match is one value, without its quotes."""
    if isinstance(format, JsonLines):
        return re.compile(rb'"([^"\\]*+(?:\\.[^"\\]*+)*+)"')
    bare = b"([^%b\r\n]++)" % re.escape(bytes([format.header.separator]))
    return re.compile(rb'"([^"]*+(?:""[^"]*+)*+)"|' + bare if format.header.quoted else bare)


def _with_text_cut_out(documents: Chunk, row: int, values: re.Pattern[bytes]) -> Chunk:
    """Empty a record's longest value, if that is its text. To parse it would take many times its memory."""
    records, rows = documents.records, np.array([row])
    line = records.data[records.offsets[row] : records.offsets[row + 1]].data
    longest = max(values.finditer(line), key=lambda found: found.end() - found.start())
    start, end = longest.span(longest.lastindex or 0)
    emptied = Strings.from_bytes([b"".join([line[:start], line[end:]])])
    text = Chunk(documents.format, emptied, documents.lines[rows]).stored_text(documents.format.sides[0])
    return replace(documents, records=records.replace(rows, emptied)) if text.texts() == [""] else documents
