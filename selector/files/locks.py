"""Keep two runs out of one folder."""

import contextlib
import os
from collections.abc import Iterator

from selector.errors import DataError


@contextlib.contextmanager
def locked(path: str | os.PathLike[str], complaint: str, patience: float = 0, stays: bool = True) -> Iterator[None]:
    """Hold a lock on this file, or fail with the complaint after `patience` seconds. The lock ends with its process.

    Unless it `stays`, the file is removed afterwards.
    """
    import filelock

    lock = filelock.FileLock(path, thread_local=False, preserve_lock_file=stays)
    try:
        lock.acquire(timeout=patience)
    except filelock.Timeout:
        raise DataError(complaint) from None
    try:
        yield
    finally:
        if not stays:
            with contextlib.suppress(OSError):  # Windows cannot remove an open file, but filelock does on release
                os.unlink(path)
        lock.release()
