"""Outputs that appear together and whole, or not at all."""

import contextlib
import io
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterable
from types import TracebackType
from typing import IO, Any, Self

from selector.corpus.compression import codec_named
from selector.errors import UsageError

Destination = str | os.PathLike[str] | IO[bytes]
STDOUT = "-"


class Outputs:
    """Files are written under hidden names, and renamed when the `with` block ends without an error."""

    def __init__(self, inputs: Iterable[os.stat_result] = ()) -> None:
        self._inputs = {_identity(status) for status in inputs if stat.S_ISREG(status.st_mode)}
        self._claimed: set[str] = set()
        self._open = contextlib.ExitStack()
        self._folders: list[str | os.PathLike[str]] = []
        self._renames: list[tuple[str, str]] = []

    def open(self, destination: Destination) -> IO[bytes]:
        """The suffix chooses the compression. A file that is already open is used as it is."""
        if not isinstance(destination, str | os.PathLike):
            return destination
        path = os.fspath(destination)
        name = "standard output" if path == STDOUT else path
        try:
            descriptor = self._create(path, name)
        except OSError as error:
            raise OSError(error.errno, error.strerror, name) from None
        file = self._open.enter_context(io.BufferedWriter(_Named(descriptor, name), 1 << 16))
        if codec := codec_named(path):
            return self._open.enter_context(io.BufferedWriter(_Compressing(codec.writer(file), name), 1 << 16))
        return file

    def make_folder(self, path: str | os.PathLike[str]) -> None:
        if not os.path.isdir(path):
            os.makedirs(path)
            self._folders.append(path)

    def _create(self, path: str, name: str) -> int:
        status = os.fstat(sys.stdout.fileno()) if path == STDOUT else os.stat(path) if os.path.exists(path) else None
        if status and _identity(status) in self._inputs:
            raise UsageError(f"{name} is an input, so it cannot be an output; choose another name")
        real = path if path == STDOUT else os.path.realpath(path)
        if real in self._claimed and real != os.devnull:
            raise UsageError(f"two outputs go to {name}; give each its own file")
        self._claimed.add(real)
        if path == STDOUT:
            sys.stdout.flush()
            return os.dup(sys.stdout.fileno())
        if status and (not stat.S_ISREG(status.st_mode) or path.startswith(("/dev/std", "/dev/fd/", "/proc/"))):
            return os.open(path, os.O_WRONLY | os.O_APPEND)
        partial = os.path.join(os.path.dirname(real), f".selector-{secrets.token_hex(6)}.partial")
        self._renames.append((partial, real))
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o666)
        if status:
            shutil.copymode(real, partial)
        return descriptor

    def commit(self) -> None:
        self._open.close()
        while self._renames:
            os.replace(*self._renames[-1])
            self._renames.pop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            if not error:
                self.commit()
        finally:
            for partial, _ in self._renames:
                with contextlib.suppress(OSError):
                    os.unlink(partial)
            for folder in self._folders if error else ():
                with contextlib.suppress(OSError):
                    os.rmdir(folder)
            with contextlib.suppress(OSError):  # the first error is the one to report
                self._open.close()


class _Named(io.FileIO):
    """Says which file a failed write was for."""

    def __init__(self, descriptor: int, name: str) -> None:
        super().__init__(descriptor, "w")
        self.name = name

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.name) from None


class _Compressing(io.RawIOBase):
    """Keeps flushes from the compressor, whose output would otherwise depend on the size of the batches."""

    def __init__(self, compressor: Any, name: str) -> None:
        self._compressor, self.name = compressor, name

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self._compressor.write(data)

    def close(self) -> None:
        super().close()
        self._compressor.close()


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
