"""Texts that come from Python rather than from a file."""

from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from selector.corpus.batch import Chunk, Format, Reading
from selector.corpus.lines import CHUNK_BYTES
from selector.corpus.spool import Spool
from selector.corpus.strings import LF, Strings, encode
from selector.errors import DataError, UsageError


class InMemory(Format):
    kind = "text"
    unit = "item"

    def __init__(self, texts: Iterable[Any], reading: Reading) -> None:
        super().__init__("the texts", reading)
        self._texts, self.is_one_shot = texts, isinstance(texts, Iterator)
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
        for number, text in enumerate(self._texts):
            lines.append(self._line(text, number))
            size += len(lines[-1])
            if size >= CHUNK_BYTES:
                yield Strings.from_bytes(lines)
                lines, size = [], 0
        if lines:
            yield Strings.from_bytes(lines)

    def _line(self, text: Any, number: int) -> bytes:
        if isinstance(text, str):
            return encode(text.removesuffix("\n")) + b"\n"
        # None, NaN and pandas.NA are how tables say that a text is missing.
        if text is None or type(text).__name__ == "NAType" or (isinstance(text, float) and text != text):
            return b"\n"
        raise DataError(f"item {number} of the texts is a {type(text).__name__}; pass strings, such as one column")

    def decode(self, chunk: Chunk) -> list[Strings]:
        return [chunk.records]

    def write(self, blocks: Iterable[Strings], file: IO[bytes]) -> None:
        for records in blocks:
            if np.count_nonzero(records.data == LF) != len(records):
                raise DataError("a selected text has a line break, so it cannot be one line of a file; use .indices")
            file.write(records.data.data)
