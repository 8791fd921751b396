"""Texts that come from Python rather than from a file."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

import numpy as np

from selector.corpus.batch import NOTHING, Added, Chunk, Format
from selector.corpus.formats.chats import is_chat, unpacked
from selector.corpus.formats.fields import ALL_LACK, BadField, MissingField, field_of, text_of
from selector.corpus.formats.lines import CHUNK_BYTES
from selector.corpus.reading import Reading
from selector.corpus.signatures import kind_named
from selector.corpus.spool import Spool
from selector.corpus.strings import LF, Strings, encode
from selector.corpus.urls import WEB, is_remote
from selector.errors import DataError, UsageError

CHECKED_NAMES = 20


def refuse_names(texts: Sequence[Any]) -> None:
    """Refuse strings that name files. Reading those instead would let a text that a server is sent open any file."""
    if all(map(_is_like_a_path, texts)) and any(map(_leads_to_files, texts)):
        raise UsageError(
            f"strings in a list are texts, but these name files, such as {os.path.basename(texts[0]) or texts[0]!r}; "
            "give Corpus(names) or a list of Path, or to score the names themselves, [{'text': name}, ...]"
        )


def _is_like_a_path(text: Any) -> bool:
    return isinstance(text, str) and (_leads_to_files(text) or (" " not in text and bool(kind_named(text))))


def _leads_to_files(text: str) -> bool:
    """A word that happens to be a folder's name is a text, and so is a web address."""
    if os.path.isfile(text) or ("/" in text[1:] and os.path.isdir(text)):
        return True
    return " " not in text and ("*" in text or (is_remote(text) and not WEB.match(text))) and bool(kind_named(text))


class InMemory(Format):
    kind = "text"
    unit = "item"

    def __init__(self, texts: Iterable[Any], reading: Reading) -> None:
        super().__init__("the texts", reading)
        if isinstance(texts, bytes | Mapping) or not isinstance(texts, Iterable) and not hasattr(texts, "__getitem__"):
            raise UsageError(f"cannot read texts from a {type(texts).__name__}; pass a path, or strings")
        if hasattr(texts, "itertuples"):  # a DataFrame would give its column names
            texts = texts.to_dict("records")  # type: ignore[attr-defined]
        self._texts, self.is_one_shot = texts, isinstance(texts, Iterator)
        self._found: set[str] = set()  # the fields that some record has
        self.has_chats = False  # among the texts read so far
        self._copy: Spool[Strings] | None = None

    def chunks(self) -> Iterator[Chunk]:
        first = 0
        for strings in self._spooled() if self.is_one_shot else self._encoded():
            yield Chunk(self, strings, np.arange(first, first + len(strings)))
            first += len(strings)

    def _spooled(self) -> Spool[Strings]:
        if self._copy is None:
            self._copy = Spool(self._encoded())
        if not self._copy.length:
            raise UsageError("the iterator gave no texts; one that was read before is empty, so pass a list instead")
        return self._copy

    def _encoded(self) -> Iterator[Strings]:
        lines, size = [], 0
        rest = iter(self._texts)
        first = list(itertools.islice(rest, CHECKED_NAMES))
        refuse_names(first)
        for number, text in enumerate(itertools.chain(first, rest)):
            lines.append(self._line(text, number))
            size += len(lines[-1])
            if size >= CHUNK_BYTES:
                yield Strings.from_bytes(lines)
                lines, size = [], 0
        if lines:
            yield Strings.from_bytes(lines)
        for name in self.reading.sides[0]:
            if self._found and name not in self._found:
                self.reading.warn_once(f"field {name}", ALL_LACK.format(name))

    def _line(self, item: Any, number: int) -> bytes:
        try:
            values = self._values(item) if isinstance(item, dict) else [item]
            self.has_chats |= any(not isinstance(value, str) and is_chat(value) for value in values)
            return encode("\n".join(map(text_of, values)).removesuffix("\n")) + b"\n"
        except BadField as problem:
            raise DataError(f"item {number} of the texts: {problem}") from None

    def _values(self, record: dict[str, Any]) -> list[Any]:
        """A record may lack some of the fields, but not all."""
        values, problems = [], []
        for name in self.reading.sides[0]:
            try:
                value = field_of(record, name)
                self._found.add(name)
            except MissingField as problem:
                value = None
                problems.append(problem)
            values.append(unpacked(value) if isinstance(value, str) else value)
        if len(problems) == len(values):
            raise problems[0]
        return values

    def column(self, chunk: Chunk, name: str) -> Strings:
        """The fields were joined as they were read."""
        return chunk.records if name == self.reading.sides[0][0] else Strings.from_texts([""] * len(chunk))

    def items(self, chunk: Chunk) -> list[Any] | None:
        """Return these texts as they were given, unless they came as a stream."""
        if not hasattr(self._texts, "__getitem__"):
            return None
        items = self._texts = self._texts if isinstance(self._texts, list) else list(self._texts)
        return list(map(items.__getitem__, chunk.lines))

    def objects(self, chunk: Chunk) -> list[dict[str, Any]]:
        return [item if isinstance(item, dict) else {} for item in self.items(chunk) or [None] * len(chunk)]

    def write(self, blocks: Iterable[Strings], file: IO[bytes], added: Added = NOTHING) -> None:
        for records in blocks:
            if np.count_nonzero(records.data == LF) != len(records):
                raise DataError("a selected text has a line break, so it cannot be one line of a file; use .indices")
            file.write(records.data.data)
