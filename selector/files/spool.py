"""Temporary space: files whose failures say that it is at fault, and a list of blocks that moves there as it grows."""

import contextlib
import errno
import io
import os
import pickle
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import IO, Any, Generic, TypeVar

Block = TypeVar("Block", bound=Any)
MEMORY_BYTES = 1 << 20

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Spool(Generic[Block]):
    """The file has no name, so nothing else can read it or leave it behind, and pickle is safe to use."""

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)
        weakref.finalize(self, _discard, self._file)
        self._lock = threading.Lock()  # threads share the file's position
        self.nbytes = 0
        self.length = 0  # of all blocks together
        for block in blocks:
            self.append(block)

    def append(self, block: Block) -> int:
        """Return the position `at` which the block can be found."""
        with self._lock, naming_temporary_space():
            if getattr(block, "nbytes", 0) > MEMORY_BYTES:
                self._file.rollover()  # or it would be copied in memory first
            position = self._file.seek(self.nbytes)
            pickle.dump(block, self._file, protocol=5)
            self._file.flush()
            self.nbytes = self._file.tell()
            self.length += len(block)
        return position

    def at(self, position: int) -> Block:
        return self._read(position)[0]

    def __reduce__(self) -> tuple[type, tuple[list[Block]]]:
        return Spool, (list(self),)

    def __iter__(self) -> Iterator[Block]:
        position = 0
        while position < self.nbytes:
            block, position = self._read(position)
            yield block

    def _read(self, position: int) -> tuple[Block, int]:
        with self._lock:
            self._file.seek(position)
            return pickle.load(self._file), self._file.tell()


def _discard(file: Any) -> None:
    with contextlib.suppress(OSError):  # on a full disk, closing tries the failed write again
        file.close()


def temporary_file() -> IO[bytes]:
    """Open a file without a name, to write and read. It has no buffer, so closing it on a full disk cannot fail."""
    with naming_temporary_space(), tempfile.TemporaryFile(buffering=0) as file:
        return _Temporary(os.dup(file.fileno()), "r+")


def temporary_copy(stream: Any) -> IO[bytes]:
    with contextlib.ExitStack() as on_failure:
        copy = on_failure.enter_context(temporary_file())
        shutil.copyfileobj(stream, copy, 1 << 20)
        on_failure.pop_all()
    return copy


def seekable(stream: Any) -> contextlib.AbstractContextManager[Any]:
    """Return the stream if it can seek, and otherwise a copy of it, for a format whose index is at its end."""
    return contextlib.nullcontext(stream) if stream.seekable() else temporary_copy(stream)


def free_temporary_bytes() -> int:
    with naming_temporary_space():
        return shutil.disk_usage(tempfile.gettempdir()).free


@contextlib.contextmanager
def naming_temporary_space() -> Iterator[None]:
    """Give the folder and the remedy in an error from a block that touches only temporary files."""
    try:
        yield
    except OSError as error:
        state = "is full" if error.errno in NO_ROOM else "cannot be used"
        message = f"temporary space {state} ({error.strerror}); set TMPDIR to a folder with more room"
        raise OSError(error.errno, message, tempfile.tempdir) from None


class _Temporary(io.FileIO):
    def write(self, data: Any) -> int:
        """Write all of the data. A filling disk takes a part without an error, which callers would not notice."""
        view = memoryview(data).cast("B")
        written = 0
        with naming_temporary_space():
            while written < len(view):
                written += super().write(view[written:])
        return written
