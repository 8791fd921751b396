"""Cut a stream into chunks of whole records. Plain text is the simplest case: one record per line."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numba import int64, uint8

from selector.errors import DataError, UsageError
from selector.files.sources import File, Source
from selector.formats.chunk import NOTHING, Added, Chunk, Contents, Format
from selector.formats.fields import BadField, match_name, missing, text_of
from selector.formats.reading import Reading
from selector.formats.strings import LF, Strings, encode
from selector.native import BLOCK, count_bits, empty, kernel, match, write_positions, zeros

CHUNK_BYTES = 4 << 20
COUNTED_BYTES = 8_000_000_000  # a message gives a line further on as one after a byte, since counting would take long

HEAD_BYTES = 1 << 20
FRAME_BYTES = 1 << 16  # room for what is not part of a record, such as the blank line that ends it


class Lines(Format):
    kind = "text"

    def __init__(self, name: str, reading: Reading, newline: int = LF, encoding: str | None = None) -> None:
        """`encoding` is for one other than UTF-8 in which line ends and separators are the bytes that ASCII has."""
        super().__init__(name, reading)
        self.newline, self.encoding = newline, encoding

    @property
    def layout(self) -> object:
        return self.kind, self.newline, self.encoding

    def place(self, line: int) -> str:
        if not self.first_byte:
            return super().place(line)
        if isinstance(self.source, File) and self.first_byte <= COUNTED_BYTES:
            return super().place(line + self.count_lines(self.source, 0, self.first_byte))
        return f"{self.name} after byte {self.first_byte}, line {line}"

    def count_lines(self, source: Source, start: int, end: int) -> int:
        """Count the line ends between two bytes of the file."""
        count = 0
        with source.open(again=True) as stream:
            stream.seek(start)
            while data := stream.read(min(CHUNK_BYTES, end - start)):
                count += data.count(self.newline)
                start += len(data)
        return count

    def split(self, data: np.ndarray, first_line: int) -> tuple[Chunk, int, int]:
        """The whole records at the start of `data`, and how many bytes and lines they take."""
        offsets = find_lines(data, self.newline)
        count = len(offsets) - 1
        lines = np.arange(first_line, first_line + count)
        return Chunk(self, Strings(data[: offsets[-1]], offsets), lines), offsets[-1], count

    def column(self, chunk: Chunk, name: str) -> Strings:
        return self.as_utf8(chunk)

    def contents(self, chunk: Chunk) -> Contents:
        """A line has no fields."""
        return Contents.of_columns([], [])

    def as_utf8(self, chunk: Chunk) -> Strings:
        if not self.encoding:
            return chunk.records
        lines = []
        for row, line in enumerate(chunk.records):
            try:
                lines.append(encode(line[:-1].decode(self.encoding)) + line[-1:])
            except UnicodeError:
                chunk.reject(row, f"the record is not {self.encoding}; give the right --encoding")
                lines.append(line[-1:])
        return Strings.from_bytes(lines)

    @property
    def for_passages(self) -> Format:
        return self

    def with_passages(self, chunk: Chunk, owners: np.ndarray, passages: list[str]) -> Strings:
        return self.as_records(chunk, owners, (text.encode(self.encoding or "utf-8") for text in passages))

    def as_records(self, chunk: Chunk, owners: np.ndarray, lines: Iterable[bytes]) -> Strings:
        """End each line as its row of the chunk ends."""
        ends = np.where(chunk.records.ends_in_crlf(), b"\r\n", bytes([self.newline]))
        return Strings.from_bytes([line + end for line, end in zip(lines, ends[owners].tolist())])

    def write(self, blocks: Iterable[Strings], file: IO[bytes], added: Added = NOTHING) -> None:
        for records in blocks:
            file.write(records.data.data)
            file.flush()

    def chunks(self, stream: Any, line: int = 1) -> Iterator[Chunk]:
        rest = np.empty(0, np.uint8)
        while True:
            data = np.empty(len(rest) + max(CHUNK_BYTES, len(rest)), np.uint8)  # doubles within one long record
            data[: len(rest)] = rest
            count = stream.readinto(data[len(rest) :].data)
            if not count and not len(rest):
                return
            data = data[: len(rest) + count] if count else np.append(rest, np.uint8(self.newline))
            data = data.copy() if len(data) < CHUNK_BYTES // 16 else data  # or a small file would hold a whole buffer
            chunk, used, lines = self.split(data, line)
            rest, line = data[used:], line + lines
            for row in np.flatnonzero(chunk.records.sizes > self.reading.max_record_size + 1)[:1]:
                raise self.too_long(chunk.lines[row])
            if len(rest) > self.reading.max_record_size + 1:
                raise self.too_long(line)
            if len(chunk):
                yield chunk
            if not count and len(rest):
                remedy = (
                    'write \\" as "", since a backslash escapes nothing'
                    if b'\\"' in rest.tobytes()
                    else 'add the missing "'
                )
                raise DataError(f"{self.name}, line {line}: a quoted cell is never closed; {remedy}")


def without_blanks(chunk: Chunk, blank: bytes) -> Chunk:
    """Drop the records that hold nothing but these bytes."""
    is_blank = np.zeros(256, bool)
    is_blank[list(blank)] = True
    solid = _any_other(chunk.records.data, chunk.records.offsets, is_blank)
    return chunk if solid.all() else chunk.take(np.flatnonzero(solid))


@kernel
def _any_other(data: np.ndarray, offsets: np.ndarray, is_blank: np.ndarray) -> np.ndarray:
    found = zeros(len(offsets) - 1, np.bool_)
    for row in range(len(found)):
        at = offsets[row]
        while at < offsets[row + 1] and is_blank[data[at]]:
            at += 1
        found[row] = at < offsets[row + 1]
    return found


@kernel
def find_lines(data: np.ndarray, newline: int) -> np.ndarray:
    """0, and then the position after each line end."""
    masks, count = empty((len(data) + BLOCK - 1) // BLOCK, np.uint64), 0
    for block in range(len(masks)):
        masks[block] = mask = match(data, block * BLOCK, uint8(0xFF), uint8(newline))
        count += count_bits(mask)
    offsets, at = empty(count + 4, np.int64), int64(1)
    offsets[0] = 0
    for block in range(len(masks)):
        at = write_positions(masks[block], block * BLOCK + 1, offsets, at, 3)
    return offsets[: count + 1]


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
            data = np.empty(len(rest) + CHUNK_BYTES + growth, np.uint8)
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
