"""Results on standard output, as aligned text, CSV or JSON."""

import csv
import io
import shlex
import unicodedata
from collections.abc import Iterable, Sequence

import click


def printable(text: str) -> str:
    """Control characters in users' text must not reach a terminal as such."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def as_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*cells)]
    return "\n".join(
        "  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths)).rstrip() for row in cells
    )


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def inert(cell: object) -> object:
        return "'" * (cell.lstrip()[:1] in tuple("=+-@")) + printable(cell) if isinstance(cell, str) else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in (header, *rows))
    return text.getvalue()[:-1]


def show(text: str) -> None:
    from selector.files.outputs import STDOUT, Outputs

    with Outputs() as outputs:
        outputs.open(STDOUT).write(text.encode(errors="backslashreplace") + b"\n")


def command_line() -> str:
    """This run's command, quoted for a shell and without the secrets of its URLs."""
    from selector.files.urls import without_secrets

    return shlex.join(["selector", *map(without_secrets, click.get_current_context().find_root().obj)])
