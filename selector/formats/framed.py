"""What formats share whose records span several lines, and whose fields are metadata about a text."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from selector.errors import UsageError
from selector.formats import lines
from selector.formats.chunk import Chunk, Format
from selector.formats.fields import BadField, match_name, missing, text_of
from selector.formats.reading import Reading
from selector.formats.strings import Strings, encode

HEAD_BYTES = 1 << 20
FRAME_BYTES = 1 << 16  # room for what is not part of a record, such as the blank line that ends it


class Described(Format):
    """A format whose fields are read through `parse`, a record at a time."""

    def __init__(self, name: str, reading: Reading) -> None:
        super().__init__(name, reading)
        self.known: list[str] = []  # fields met at the start of the file; a record that lacks one has it empty

    @abstractmethod
    def parse(self, record: bytes) -> dict[str, Any]:
        """Return the fields of a stored record, or raise `BadField`."""

    def objects(self, chunk: Chunk) -> list[dict[str, Any]]:
        found = []
        for row, record in enumerate(chunk.records):
            try:
                found.append({} if row in chunk.skipped else self.parse(record))
            except BadField as problem:
                chunk.reject(row, str(problem))
                found.append({})
        return found

    def column(self, chunk: Chunk, name: str) -> Strings:
        texts = []
        for row, fields in enumerate(self.objects(chunk)):
            try:
                texts.append("" if row in chunk.skipped else text_of(self.field(fields, name)))
            except BadField as problem:
                chunk.reject(row, str(problem))
                texts.append("")
        return Strings.from_texts(texts)

    def field(self, fields: dict[str, Any], name: str) -> Any:
        """Return the value that `name` asks for, among the fields of one record."""
        if name in fields:
            return fields[name]
        names = list(dict.fromkeys([*fields, *self.known]))
        found = match_name(name, names)
        if found is None:
            raise missing(name, names)
        return fields.get(names[found])

    def annotate(self, records: Strings, values: dict[str, np.ndarray]) -> Strings:
        raise UsageError(
            f"--annotate and --origin cannot add fields to {self.name}, which is {self.kind}; name the output .jsonl"
        )


class Split(NamedTuple):
    """The whole records at the start of a buffer, and how many bytes and lines are done with."""

    chunk: Chunk
    nbytes: int
    lines: int


class Framed(Described):
    """A format that finds its records in a buffer of bytes."""

    @abstractmethod
    def split(self, data: np.ndarray, first_line: int, is_last: bool) -> Split:
        """Find the whole records of `data`. If it `is_last`, nothing may be left over."""

    def names_in(self, head: bytes) -> list[str]:
        """Return the fields that the start of the file shows, of those that a record may lack."""
        return []

    def chunks(self, stream: Any) -> Iterator[Chunk]:
        self.known = self.names_in(stream.peek(HEAD_BYTES))
        limit = self.reading.max_record_size
        rest, line, is_last = np.empty(0, np.uint8), 1, False
        while not is_last:
            if len(rest) > limit + FRAME_BYTES:
                raise self.too_long(line)
            growth = min(len(rest), limit + FRAME_BYTES - len(rest))  # the buffer doubles within one long record
            data = np.empty(len(rest) + lines.CHUNK_BYTES + growth, np.uint8)
            data[: len(rest)] = rest
            count = stream.readinto(data[len(rest) :].data)
            data, is_last = data[: len(rest) + count], not count
            found = self.split(data, line, is_last)
            is_long = found.chunk.records.sizes > limit + 1
            if is_long.any():
                raise self.too_long(found.chunk.lines[is_long.argmax()])
            if len(found.chunk):
                yield found.chunk
            rest, line = data[found.nbytes :], line + found.lines


def decoded(data: bytes, encoding: str) -> str:
    """Decode by `--encoding`, or raise `BadField`."""
    try:
        return data.decode(encoding)
    except UnicodeError:
        raise BadField(f"the record is not {encoding}; give the right --encoding") from None


def recoded(chunk: Chunk, texts: Strings, encoding: str | None) -> Strings:
    """Return the texts of a chunk in UTF-8. Without an `encoding` they already are."""
    if not encoding:
        return texts
    found = []
    for row, text in enumerate(texts):
        try:
            found.append(encode(decoded(text[:-1], encoding)) + b"\n")
        except BadField as problem:
            chunk.reject(row, str(problem))
            found.append(b"\n")
    return Strings.from_bytes(found)
