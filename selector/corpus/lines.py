"""Cut a stream into chunks of whole records. Plain text is the simplest case: one record per line."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from selector.corpus.batch import Chunk, Format, Reading
from selector.corpus.strings import LF, Strings
from selector.errors import DataError
from selector.native import BLOCK, ONE, count_bits, kernel, lowest_bit, match

CHUNK_BYTES = 1 << 20


class Lines(Format):
    kind = "text"

    def __init__(self, name: str, reading: Reading, newline: int = LF) -> None:
        super().__init__(name, reading)
        self.newline = newline

    def split(self, data: np.ndarray, first_line: int) -> tuple[Chunk, int, int]:
        """The whole records at the start of `data`, and how many bytes and lines they take."""
        offsets = find_lines(data, self.newline)
        count = len(offsets) - 1
        lines = np.arange(first_line, first_line + count)
        return Chunk(self, Strings(data[: offsets[-1]], offsets), lines), offsets[-1], count

    def decode(self, chunk: Chunk) -> list[Strings]:
        return [chunk.records]

    def chunks(self, stream: IO[bytes], line: int = 1) -> Iterator[Chunk]:
        reader: Any = stream
        rest = np.empty(0, np.uint8)
        while True:
            data = np.empty(len(rest) + max(CHUNK_BYTES, len(rest)), np.uint8)  # doubles while in one long record
            data[: len(rest)] = rest
            count = reader.readinto(data[len(rest) :].data)
            if not count and not len(rest):
                return
            data = data[: len(rest) + count] if count else np.append(rest, np.uint8(self.newline))
            chunk, used, lines = self.split(data, line)
            rest, line = data[used:], line + lines
            for row in np.flatnonzero(chunk.records.sizes > self.reading.max_record_size + 1)[:1]:
                raise self.too_long(chunk.lines[row])
            if len(rest) > self.reading.max_record_size + 1:
                raise self.too_long(line)
            if len(chunk):
                yield chunk
            if not count and len(rest):
                raise DataError(f'{self.name}, line {line}: a quoted cell is never closed; add the missing "')

    def too_long(self, line: int) -> DataError:
        return DataError(
            f"{self.name}, line {line}: the record is longer than {self.reading.max_record_size:,} bytes; "
            "split it, or raise --max-record-size"
        )


@kernel
def find_lines(data: np.ndarray, newline: int) -> np.ndarray:
    """0, and then the position after each line end."""
    masks = np.empty((len(data) + BLOCK - 1) // BLOCK, np.uint64)
    occupied = np.empty(len(masks) + 1, np.int32)
    blocks = count = 0
    for block in range(len(masks)):
        masks[block] = mask = match(data, block * BLOCK, 0xFF, newline)
        occupied[blocks] = block  # kept only if it holds a line end; this spares an unpredictable branch
        blocks += mask != 0
        count += count_bits(mask)
    offsets = np.zeros(count + 1, np.int64)
    count = 0
    for block in occupied[:blocks]:
        mask = masks[block]
        while mask:
            count += 1
            offsets[count] = block * BLOCK + lowest_bit(mask) + 1
            mask &= mask - ONE
    return offsets
