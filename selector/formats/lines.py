"""Cut a stream into chunks of whole records. Plain text is the simplest case: one record per line."""

from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numba import int64, uint8

from selector.files.sources import File, Source
from selector.formats.chunk import NOTHING, Added, Chunk, Format
from selector.formats.fields import BadField
from selector.formats.reading import Reading
from selector.formats.strings import LF, Strings, encode
from selector.formats.unicode import decode
from selector.native import BLOCK, count_bits, empty, kernel, match, write_positions, zeros

CHUNK_BYTES = 4 << 20
COUNTED_BYTES = 8_000_000_000  # a message gives a line further on as one after a byte, since counting would take long


class Split(NamedTuple):
    """The whole records at the start of a buffer, and how many bytes and lines are done with."""

    chunk: Chunk
    nbytes: int
    lines: int


class Lines(Format):
    kind = "text"
    first_line = 1
    frame_bytes = 1  # room for what is not part of a record, such as what ends it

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

    def split(self, data: np.ndarray, first_line: int, is_last: bool) -> Split:
        """Find the whole records of `data`. If it `is_last`, nothing may be left over."""
        if is_last and data[-1] != self.newline:
            data = np.append(data, np.uint8(self.newline))
        offsets = find_lines(data, self.newline)
        count = len(offsets) - 1
        lines = np.arange(first_line, first_line + count)
        return Split(Chunk(self, Strings(data[: offsets[-1]], offsets), lines), offsets[-1], count)

    def column(self, chunk: Chunk, name: str) -> Strings:
        return self.as_utf8(chunk)

    def decoded(self, data: bytes) -> str:
        try:
            return decode(data, self.encoding)
        except UnicodeError:
            raise BadField(f"the record is not {self.encoding}; give the right --encoding") from None

    def as_utf8(self, chunk: Chunk, texts: Strings | None = None) -> Strings:
        """Return the chunk's records, or a text for each, in UTF-8. Without an encoding they already are."""
        texts = chunk.records if texts is None else texts
        if not self.encoding:
            return texts
        lines = []
        for row, line in enumerate(texts):
            try:
                lines.append(encode(self.decoded(line[:-1])) + line[-1:])
            except BadField as problem:
                chunk.reject(row, str(problem))
                lines.append(line[-1:])
        return Strings.from_bytes(lines)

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

    def read_size(self, waiting: int) -> int:
        """Return how much to read after so many bytes of an unfinished record. The buffer doubles within a long one."""
        return max(CHUNK_BYTES * self.reading.stride, waiting)

    def chunks(self, stream: Any) -> Iterator[Chunk]:
        rest, line, is_last = np.empty(0, np.uint8), self.first_line, False
        while not is_last:
            data = np.empty(len(rest) + self.read_size(len(rest)), np.uint8)
            data[: len(rest)] = rest
            count = stream.readinto(data[len(rest) :].data)
            data, is_last = data[: len(rest) + count], not count
            if not len(data):
                return
            data = data.copy() if len(data) < self.read_size(0) // 16 else data  # or small files would hold buffers
            chunk, used, lines = self.split(data, line, is_last)
            rest, line = data[used:], line + lines
            is_too_long = chunk.records.sizes > self.reading.max_record_size + 1
            if is_too_long.any():
                raise self.too_long(chunk.lines[is_too_long.argmax()])
            if len(rest) > self.reading.max_record_size + self.frame_bytes:
                raise self.too_long(line)
            if len(chunk):
                yield chunk


def are_solid(strings: Strings, blank: bytes) -> np.ndarray:
    """Mark the strings that hold more than these bytes."""
    is_blank = np.zeros(256, bool)
    is_blank[list(blank)] = True
    return _any_other(strings.data, strings.offsets, is_blank)


def without_blanks(chunk: Chunk, blank: bytes) -> Chunk:
    solid = are_solid(chunk.records, blank)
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
