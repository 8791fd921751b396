"""Where bytes come from: files, folders, globs, pipes and standard input."""

import glob
import io
import os
import select
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from selector.errors import DataError

STDIN = "-"
PIPE_PATIENCE = 0.25  # seconds without data after which what a pipe has given so far is passed on


class Source:
    """A regular file, which can be read any number of times as long as it does not change."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.status = self._stat()
        self.size: int | None = self.status.st_size

    def _stat(self) -> os.stat_result:
        return os.stat(self.name)

    def open(self, again: bool) -> IO[bytes]:
        """`again` says that the source will be opened once more."""
        self.check_unchanged()
        return open(self.name, "rb", buffering=0)

    def check_unchanged(self) -> None:
        now = self._stat()
        if (now.st_size, now.st_mtime_ns) != (self.status.st_size, self.status.st_mtime_ns):
            raise DataError(f"{self.name} changed while it was being read; run again once it is complete")


class Pipe(Source):
    """Standard input, a FIFO or a device. It is copied to disk only if it has to be read twice."""

    def __init__(self, path: str) -> None:
        self.path, self.name = path, "standard input" if path == STDIN else path
        self.status = os.fstat(sys.stdin.fileno()) if path == STDIN else os.stat(path)
        self.size = None
        self._copy: IO[bytes] | None = None
        self._spent = False

    def _connect(self) -> IO[bytes]:
        if self._spent:
            raise DataError(f"{self.name} can be read only once; save it to a file first")
        self._spent = True
        return open(os.dup(sys.stdin.fileno()) if self.path == STDIN else self.path, "rb", buffering=0)

    def open(self, again: bool) -> IO[bytes]:
        if again and not self._copy:
            copy = tempfile.TemporaryFile(buffering=1 << 16)
            with self._connect() as stream:
                shutil.copyfileobj(stream, copy, 1 << 20)
            copy.flush()
            self._copy, self.size = copy, copy.tell()
        if not self._copy:
            return _Gathering(self._connect())  # type: ignore[return-value]
        reader = open(os.dup(self._copy.fileno()), "rb", buffering=0)
        reader.seek(0)
        return reader

    def check_unchanged(self) -> None:
        pass

    def __del__(self) -> None:
        if copy := getattr(self, "_copy", None):
            copy.close()


class _Gathering(io.RawIOBase):
    """Joins a pipe's small reads into large ones, without sitting on data when the writer pauses."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._position = stream, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer), 0
        while filled < len(view) and self._ready(PIPE_PATIENCE if filled else None):
            if not (count := self._stream.readinto(view[filled:])):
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


def find_sources(paths: Iterable[str | os.PathLike[str]]) -> list[Source]:
    return [_source(name) for path in paths for name in _expand(os.fspath(path))]


def _source(name: str) -> Source:
    return Source(name) if name != STDIN and stat.S_ISREG(os.stat(name).st_mode) else Pipe(name)


def _expand(path: str) -> list[str]:
    if path == STDIN:
        return [path]
    if os.path.isdir(path):
        if not (names := _walk(path)):
            raise DataError(f"the folder {path} holds no files to read")
        return names
    if os.path.exists(path):
        return [path]
    if not (matches := sorted(glob.glob(os.path.expanduser(path), recursive=True))):
        raise DataError(f"{path}: no such file or folder; check the path")
    return list(
        dict.fromkeys(name for match in matches for name in (_walk(match) if os.path.isdir(match) else [match]))
    )


def _walk(folder: str) -> list[str]:
    """In name order. As in Spark and Arrow, names that start with `.` or `_` are not data."""
    names = []
    for entry in sorted(Path(folder).iterdir()):
        if not entry.name.startswith((".", "_")):
            names += _walk(str(entry)) if entry.is_dir() else [str(entry)]
    return names
