"""Results on standard output, and standard streams that are closed or that stop working during a run."""

import errno
import io
import os
import sys
from typing import Any, NoReturn

import click

SHOWN_CHARACTERS = 116  # of an example


def show(text: str, output: str | None = None) -> None:
    """Print to standard output or, if the command's own `output` goes there, to standard error."""
    from selector.files.outputs import STDOUT, Outputs

    if output == STDOUT:
        click.echo(text, err=True)
        return
    with Outputs() as outputs:
        outputs.open(STDOUT).write(text.encode(errors="backslashreplace") + b"\n")


def guard_standard_streams() -> None:
    """Make the use of a closed input or output an error, and the loss of standard error harmless.

    A closed descriptor gets a stand-in. Otherwise the next file to be opened would take its number, and be written to
    by any library that prints.
    """
    if sys.stdin is None:
        sys.stdin = _Closed("standard input", "name a file instead")
    if sys.stdout is None:
        sys.stdout = _Closed("standard output", "leave it open, or redirect it to a file")
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w", errors="backslashreplace")
    else:
        lossy = _Lossy(sys.stderr.fileno(), "w", closefd=False)
        sys.stderr = io.TextIOWrapper(lossy, sys.stderr.encoding, "backslashreplace", write_through=True)


class _Closed(io.TextIOBase):
    """Takes the lowest free descriptor. It is false, like the None that Python has for a closed stream."""

    def __init__(self, name: str, remedy: str) -> None:
        import socket

        self._name, self._remedy = name, remedy
        # The null device would swallow what is sent to /dev/stdout. An unconnected socket cannot be opened that way.
        socket.socket().detach()

    def __bool__(self) -> bool:
        return False

    def fileno(self) -> NoReturn:
        raise OSError(errno.EBADF, f"it is closed; {self._remedy}", self._name)

    def write(self, text: str) -> NoReturn:
        self.fileno()


class _Lossy(io.FileIO):
    """Drops the messages that it cannot deliver."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)
