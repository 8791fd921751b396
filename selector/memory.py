"""Give freed memory back to the system."""

import ctypes
import sys


def release_freed() -> None:
    """Call this between steps that each need much. glibc keeps what a thread has freed for that thread alone."""
    if arrow := sys.modules.get("pyarrow"):  # which has an allocator of its own
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
