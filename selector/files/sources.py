"""Where bytes come from: files, pipes and standard input, and the parts of a file that can be read apart."""

import functools
import hashlib
import io
import os
import re
import select
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from selector.errors import DataError
from selector.files.spool import temporary_copy

STDIN = "-"
PIPE_PATIENCE = 0.25  # seconds without data after which what a pipe has given so far is passed on
SIDE_FILE = re.compile(
    r"""(?ix) dataset_infos?\.json
    | (md5|sha\d+|b2|check)sums?
    | .*\.(md5|sha\d+|crc|sig|png|jpe?g|gif|webp|svg|bmp|tiff?|ico|wav|flac|mp3|ogg|mp4)"""
)

# A corpus is cut into about so many pieces, within these sizes. Work directories name their files by the cuts.
PIECES, MIN_PIECE_BYTES, MAX_PIECE_BYTES = 64, 64 << 10, 128 << 20
WINDOWS = 1024


class Source(ABC):
    name: str
    size: int | None = None
    status: os.stat_result | None = None
    version: tuple[Any, ...] = ()
    has_secret = False  # a password or a signature, without which it cannot be opened

    @abstractmethod
    def open(self, again: bool) -> IO[bytes]:
        """`again` says that the source will be opened once more."""

    def check_unchanged(self) -> None:
        if self.current_version() != self.version:
            raise self.changed()

    def changed(self) -> DataError:
        return DataError(f"{self.name} changed while it was being read; run again once it is complete")

    def current_version(self) -> tuple[Any, ...]:
        return ()

    def identity(self) -> tuple[Any, ...]:
        """What tells it from another source of the same name."""
        return self.version


class File(Source):
    def __init__(self, name: str) -> None:
        self.name, self.status = name, os.stat(name)
        self._path = os.path.join(os.getcwd(), name)  # a cluster's workers start in other folders
        self.size, self.version = self.status.st_size, self.current_version()

    def open(self, again: bool) -> IO[bytes]:
        self.check_unchanged()
        return open(self._path, "rb", buffering=0)

    def current_version(self) -> tuple[Any, ...]:
        now = os.stat(self._path)
        return now.st_size, now.st_mtime_ns

    def identity(self) -> tuple[Any, ...]:
        self.check_unchanged()
        return *self.version, self._checksum_of_ends

    @functools.cached_property
    def _checksum_of_ends(self) -> int:
        with self.open(again=True) as file:
            start = file.read(4096)
            file.seek(max(self.version[0] - 4096, 0))
            return zlib.crc32(start + file.read(4096))


class Pipe(Source):
    """Standard input, a FIFO or a device. It is copied to disk only if it has to be read twice."""

    def __init__(self, path: str) -> None:
        self.path, self.name = path, "standard input" if path == STDIN else path
        self.status = os.fstat(sys.stdin.fileno()) if path == STDIN else os.stat(path)
        self._copy: IO[bytes] | None = None
        self._spent = False
        self.digest, self.bytes_read = hashlib.sha256(), 0  # of what it has given

    def _connect(self) -> IO[bytes]:
        if self._spent:
            raise DataError(f"{self.name} can be read only once; save it to a file first")
        self._spent = True
        stream = open(os.dup(sys.stdin.fileno()) if self.path == STDIN else self.path, "rb", buffering=0)
        return _Gathering(stream, self._note)  # type: ignore[return-value]

    def _note(self, data: memoryview) -> None:
        self.digest.update(data)
        self.bytes_read += len(data)

    def open(self, again: bool) -> IO[bytes]:
        if again and not self._copy:
            with self._connect() as stream:
                self._copy = temporary_copy(stream)
            self.size = self._copy.tell()
        if not self._copy:
            return self._connect()
        reader = open(os.dup(self._copy.fileno()), "rb", buffering=0)
        reader.seek(0)
        return reader

    def __del__(self) -> None:
        if copy := getattr(self, "_copy", None):
            copy.close()


class _Gathering(io.RawIOBase):
    """Joins a pipe's small reads into large ones, without sitting on data when the writer pauses."""

    def __init__(self, stream: Any, on_read: Callable[[memoryview], None]) -> None:
        self._stream, self._on_read, self._position, self.paused = stream, on_read, 0, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer), 0
        while filled < len(view):
            self.paused = not self._ready(PIPE_PATIENCE if filled else None)
            if self.paused or not (count := self._stream.readinto(view[filled:])):
                break
            filled += count
        self._on_read(view[:filled])
        self._position += filled
        return filled

    def _ready(self, timeout: float | None) -> bool:
        try:
            return bool(select.select([self._stream], [], [], timeout)[0])
        except (OSError, ValueError):  # not every stream can be polled; then it blocks
            return True

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        self._stream.close()
        super().close()


def is_data(name: str) -> bool:
    """Say whether a name within a folder may be that of data. `folders.data_files` settles the doubtful ones."""
    return not is_hidden(name) and not SIDE_FILE.fullmatch(name)


def is_hidden(name: str) -> bool:
    """As in Spark, names that start with `.` or `_` are passed over, except for partitions such as `_year=2024`."""
    return name.startswith((".", "README", "LICENSE")) or (name.startswith("_") and "=" not in name)


class Peekable(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream, self._ahead = stream, b""
        self._is_spent = False

    def peek(self, size: int) -> bytes:
        """The next `size` bytes; fewer at the end, or if a pipe pauses after a whole line."""
        while len(self._ahead) < size and not self._is_spent and not self._pauses_after_a_line():
            more = self._stream.read(size - len(self._ahead))
            self._ahead, self._is_spent = self._ahead + more, not more
        return self._ahead[:size]

    def _pauses_after_a_line(self) -> bool:
        return getattr(self._stream, "paused", False) and b"\n" in self._ahead

    def skip(self, size: int) -> None:
        """Pass over bytes that have been peeked at."""
        self._ahead = self._ahead[size:]

    def readinto(self, buffer: Any) -> int:
        if not self._ahead:
            return 0 if self._is_spent else self._stream.readinto(buffer)
        size = min(len(buffer), len(self._ahead))
        buffer[:size] = self._ahead[:size]
        self.skip(size)
        return size


@dataclass(frozen=True)
class Extent:
    """The records that start within some spans of a file's bytes.

    A file that can be read only from its start belongs whole to the extent that has byte 0. If the extent is `rough`,
    it gives as much as the spans hold, from its start.
    """

    spans: tuple[tuple[int, int], ...]
    file_size: int
    rough: bool = False

    @property
    def size(self) -> int:
        return sum(end - start for start, end in self.spans)


def piece_bytes(total: int) -> int:
    """Return the size of the pieces of a corpus of `total` bytes."""
    return int(np.clip(total // PIECES, MIN_PIECE_BYTES, MAX_PIECE_BYTES))


def cut(size: int, piece_bytes: int) -> list[Extent]:
    count = max(size // piece_bytes, 1)
    return [Extent(((size * n // count, size * (n + 1) // count),), size) for n in range(count)]


def windows(sizes: list[int], seed: int, nbytes: int) -> dict[int, Extent]:
    """By file, seeded windows of `nbytes` in all that are spread over the files, and give each byte the same chance."""
    bounds, spans = np.cumsum([0, *sizes]).tolist(), dict[int, list[tuple[int, int]]]()
    rng, strata = np.random.default_rng(seed), [bounds[-1] * n // WINDOWS for n in range(WINDOWS + 1)]
    for low, high in zip(strata, strata[1:]):
        width = min(-(-nbytes // WINDOWS), high - low)
        start = low + width * int(rng.integers((high - low) // max(width, 1) or 1))
        first, last = np.searchsorted(bounds, [start, start + width - 1], "right") - 1
        for file in range(first, last + 1):
            inside = max(start - bounds[file], 0), min(start + width - bounds[file], sizes[file])
            spans.setdefault(file, []).append(inside)
    return {file: Extent(tuple(own), sizes[file], rough=True) for file, own in spans.items()}


def whole_lines(file: IO[bytes], extent: Extent, newline: int, first: int) -> Iterator[tuple[int, Any]]:
    """For each span, where its lines start, and a stream of them. The file's first line starts at `first`."""
    for span in extent.spans:
        start, end = (_line_start(file, at, newline) if at > first else first for at in span)
        file.seek(start)
        yield start, _Limited(file, end - start)


def _line_start(file: IO[bytes], at: int, newline: int) -> int:
    """The first that is not before `at`."""
    file.seek(at - 1)
    while data := file.read(1 << 14):
        if (found := data.find(newline)) >= 0:
            return file.tell() - len(data) + found + 1
    return file.tell()


class _Limited(io.RawIOBase):
    def __init__(self, file: Any, size: int) -> None:
        self._file, self._left = file, size

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(memoryview(buffer)[: self._left])
        self._left -= count
        return count
