"""Where bytes come from: files, pipes and standard input."""

import functools
import io
import os
import re
import select
import shutil
import sys
import zlib
from abc import ABC, abstractmethod
from typing import IO, Any

from selector.errors import DataError
from selector.files.temporary import temporary_file

STDIN = "-"
PIPE_PATIENCE = 0.25  # seconds without data after which what a pipe has given so far is passed on
SIDE_FILE = re.compile(
    r"""(?ix) dataset_infos?\.json
    | (md5|sha\d+|b2|check)sums?
    | .*\.(md5|sha\d+|crc|sig|png|jpe?g|gif|webp|svg|bmp|tiff?|ico|wav|flac|mp3|ogg|mp4)"""
)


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
            raise DataError(f"{self.name} changed while it was being read; run again once it is complete")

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

    def _connect(self) -> IO[bytes]:
        if self._spent:
            raise DataError(f"{self.name} can be read only once; save it to a file first")
        self._spent = True
        return open(os.dup(sys.stdin.fileno()) if self.path == STDIN else self.path, "rb", buffering=0)

    def open(self, again: bool) -> IO[bytes]:
        if again and not self._copy:
            copy = temporary_file()
            with self._connect() as stream:
                shutil.copyfileobj(stream, copy, 1 << 20)
            copy.flush()
            self._copy, self.size = copy, copy.tell()
        if not self._copy:
            return _Gathering(self._connect())  # type: ignore[return-value]
        reader = open(os.dup(self._copy.fileno()), "rb", buffering=0)
        reader.seek(0)
        return reader

    def __del__(self) -> None:
        if copy := getattr(self, "_copy", None):
            copy.close()


class _Gathering(io.RawIOBase):
    """Joins a pipe's small reads into large ones, without sitting on data when the writer pauses."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._position, self.paused = stream, 0, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer), 0
        while filled < len(view):
            self.paused = not self._ready(PIPE_PATIENCE if filled else None)
            if self.paused or not (count := self._stream.readinto(view[filled:])):
                break
            filled += count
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
