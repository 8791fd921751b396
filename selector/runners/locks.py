"""Keep two runs out of one folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from selector.corpus.outputs import PARTIAL
from selector.errors import DataError

LOCK = "selector.lock"


@contextlib.contextmanager
def locked(path: Path, complaint: str, shared: bool = False) -> Iterator[None]:
    """Hold a lock on this file, or fail at once with the complaint. The lock ends with its process."""
    import fcntl

    with open(path, "a+b") as file:
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DataError(complaint) from None
        yield


def remove_partial_files(folder: Path) -> None:
    """Remove what a killed run was writing. No other run may be using the folder."""
    for litter in folder.rglob(PARTIAL.format("*")):
        litter.unlink()
