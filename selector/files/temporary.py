"""Temporary files whose failures say that temporary space is at fault."""

import contextlib
import errno
import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO, Any

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def temporary_file() -> IO[bytes]:
    """Open a file without a name, to write and read. It has no buffer, so closing it on a full disk cannot fail."""
    with naming_temporary_space(), tempfile.TemporaryFile(buffering=0) as file:
        return _Temporary(os.dup(file.fileno()), "r+")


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
