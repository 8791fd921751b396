"""Numba's cache, made quick to load and safe to share. This is what ties selector to the Numba versions tested."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from selector.progress import log

NOTICE = "Compiling for this machine, which takes some seconds; later runs will not need to."
PATIENCE_SECONDS = 15  # with another process that compiles the same kernel, and may have been stopped
POLL_SECONDS = 0.02


def adopt(kernel: Any) -> None:
    """Replace the kernel's cache, if Numba's is as expected."""
    cache: Any = getattr(kernel, "_cache", None)
    if type(cache) is not FunctionCache or not hasattr(cache, "_load_overload"):
        return
    cache.__class__, cache.kernel_name = _SharedCache, f"{kernel.__module__}.{kernel.__name__}"
    load_or_compile = kernel.compile

    def compile(signature: Any) -> Any:
        # Numba's lock comes first, or a thread could hold a claim while it waits for one that needs the claim.
        with global_compiler_lock, contextlib.ExitStack() as cache.while_compiling:
            return load_or_compile(signature)

    kernel.compile = compile


class _SharedCache(FunctionCache):
    kernel_name: str
    while_compiling: contextlib.ExitStack

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the code, or else None with the kernel claimed until it is compiled and saved."""
        if found := self._load(signature, context):
            return found
        _announce()
        self._is_claimed = self.while_compiling.enter_context(claim(self.kernel_name, PATIENCE_SECONDS))
        return self._load(signature, context)

    def _load(self, signature: Any, context: Any) -> Any:
        """Numba's own sets up the whole compiler before it loads machine code, which nearly doubles start-up."""
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except OSError:
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # Two processes that saved different signatures at once could leave one's code under the other's name.
        if self._is_claimed:
            with contextlib.suppress(OSError):  # a full disk costs only the next run's time
                super().save_overload(signature, compiled)


@functools.cache
def _announce() -> None:
    log.info(NOTICE)


@functools.cache
def _folder() -> str:
    """Ask Numba where it would keep the code of this file."""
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
