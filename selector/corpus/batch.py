"""Records on their way from a file to the scan. Splitting happens in order; decoding can happen on any thread."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import IO, Any

import numpy as np

from selector.corpus.strings import Strings
from selector.corpus.unicode import normalize
from selector.errors import check_range
from selector.progress import log

Records = Any  # as stored, for output: Strings, or an Arrow table. Either has take, nbytes and a length.


@dataclass(frozen=True)
class Reading:
    """How to read a corpus, and the warnings already given about it."""

    max_record_size: int = 64 << 20
    warned: set[str] = field(default_factory=set, compare=False)

    def __post_init__(self) -> None:
        check_range("max_record_size", self.max_record_size, 1, 1 << 30)

    def warn_once(self, kind: str, message: str) -> None:
        if kind not in self.warned:
            self.warned.add(kind)
            log.warning(message)


class Format(ABC):
    """How the records of one file are laid out."""

    kind: str
    header = b""
    unit = "line"

    def __init__(self, name: str, reading: Reading) -> None:
        self.name, self.reading = name, reading

    @abstractmethod
    def decode(self, chunk: "Chunk") -> list[Strings]:
        """The text of each record, and of its pair if the file holds both."""

    def write(self, blocks: Iterable[Records], file: IO[bytes]) -> None:
        file.write(self.header)
        for records in blocks:
            file.write(records.data.data)
            file.flush()


@dataclass(frozen=True)
class Chunk:
    """Some records of one file, and the line on which each starts."""

    format: Format
    records: Records
    lines: np.ndarray

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: np.ndarray) -> "Chunk":
        return Chunk(self.format, self.records.take(rows), self.lines[rows])

    def where(self, row: int) -> str:
        return f"{self.format.name}, {self.format.unit} {self.lines[row]}"

    def texts(self) -> Iterator[Strings]:
        for decoded in self.format.decode(self):
            strings, not_utf8 = normalize(decoded)
            if len(not_utf8):
                self.format.reading.warn_once(
                    "encoding",
                    f"{self.where(not_utf8[0])} is not UTF-8; such bytes are scored as Windows-1252 and written back "
                    "unchanged (--encoding names another encoding)",
                )
            yield strings


@dataclass(frozen=True)
class Batch:
    """Records of a corpus: one chunk, or two aligned ones for a pair of files."""

    chunks: tuple[Chunk, ...]
    file: int
    indices: np.ndarray  # each record's number in the whole corpus, from 0

    def __len__(self) -> int:
        return len(self.indices)

    def take(self, rows: np.ndarray) -> "Batch":
        return replace(self, chunks=tuple(chunk.take(rows) for chunk in self.chunks), indices=self.indices[rows])

    def texts(self) -> list[Strings]:
        """One entry per language, as UTF-8 in NFC."""
        return [strings for chunk in self.chunks for strings in chunk.texts()]
