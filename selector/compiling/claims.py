"""Locks by which the processes that share a cache agree on who compiles what."""

import contextlib
import functools
import os
from collections.abc import Iterator

POLL_SECONDS = 0.02


@functools.cache
def _folder() -> str:
    """Ask Numba where it would keep the code of this file."""
    import numba

    return numba.njit(cache=True)(lambda: None).stats.cache_path


@contextlib.contextmanager
def claim(name: str, patience: float = 0) -> Iterator[bool]:
    """Hold a lock, or yield False if another process still has it after `patience` seconds.

    Where there are no locks, everyone's claim is granted.
    """
    import filelock

    granted = True
    with contextlib.ExitStack() as stack:
        try:
            lock = filelock.FileLock(
                os.path.join(_folder(), f"{name}.lock"), thread_local=False, fallback_to_soft=False
            )
            stack.enter_context(lock.acquire(patience, POLL_SECONDS))
        except filelock.Timeout:
            granted = False
        except (OSError, RuntimeError):  # a file system without locks; no folder to write
            pass
        yield granted
