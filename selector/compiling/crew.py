"""Processes that compile a method's kernels into the cache, while the run that will need them goes on.

Numba compiles one function at a time in a process, so threads would not help. The run never depends on the crew: it
compiles whatever it finds neither cached nor claimed.
"""

import contextlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from selector.compiling.claims import claim

KERNELS = Path(__file__).with_name("kernels.json")  # written by scripts/list_kernels.py
MOST_PROCESSES = 4  # with the run's own; each more costs 200 MB, and a second before it starts to help

_waiting: list["_Crew"] = []  # for a kernel of theirs to be missing
_changing = threading.Lock()


def name_of(kernel: Any) -> str:
    return f"{kernel.__module__}.{kernel.__name__}"


def kernels_of(method: str) -> list[tuple[str, str]]:
    """List the names and signatures of the kernels that a method uses, about in the order of their first use."""
    listed = json.loads(KERNELS.read_bytes())
    return [tuple(kernel.split(" ", 1)) for kernel, methods in listed.items() if method in methods.split()]


@contextlib.contextmanager
def compiling_ahead(method: str, workers: int) -> Iterator[None]:
    """Start a crew as soon as one of the method's kernels proves to be missing. It ends with the block."""
    crew = _Crew(method, workers)
    with crew.running:
        try:
            _waiting.append(crew)
            yield
        finally:
            with _changing, contextlib.suppress(ValueError):
                _waiting.remove(crew)


def missed(kernel: str) -> None:
    """Take note that a kernel is not in the cache."""
    with _changing, contextlib.suppress(OSError):  # such as a limit on processes, which costs only time
        for crew in list(_waiting):
            if kernel in dict(kernels_of(crew.method)):
                _waiting.remove(crew)
                crew.start()


class _Crew:
    def __init__(self, method: str, workers: int) -> None:
        self.method, self._workers = method, workers
        self.running = contextlib.ExitStack()

    def start(self) -> None:
        import loky
        import numba

        size = min(self._workers, loky.cpu_count(), MOST_PROCESSES) - 1
        # Where Python is embedded or frozen, the executable is the user's program.
        is_python = Path(sys.executable or "").name.lower().startswith("python") and not hasattr(sys, "frozen")
        if not (size and is_python and os.name == "posix" and self.running.enter_context(claim("crew"))):
            return
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        settings = {"PYTHONPATH": path, "NUMBA_CACHE_DIR": numba.config.CACHE_DIR, "OPENBLAS_NUM_THREADS": "1"}
        for _ in range(size):
            # Not multiprocessing, which would fork this process's threads or run the user's script again.
            member = subprocess.Popen(
                [sys.executable, "-P", "-m", "selector.compiling.member", self.method],
                env=os.environ | settings,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            self.running.enter_context(member)
            self.running.callback(member.kill)
