"""Results as tables, for the terminal and the report alike: sizes, subsets' measures and divergences.

This module must stay quick to import, since --help reads it.
"""

import csv
import io
import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

Row = dict[str, Any]
CUTOFF, BEST, OWN = "cutoff", "lowest_perplexity", "selected"  # the marks that a row may have
PURPOSES = {CUTOFF: "cut-off: for purity", BEST: "lowest perplexity: for a language model", OWN: "this subset"}
SIZE_HEADER = ["records", "tokens", "threshold", "perplexity", "which", "last record in"]
FAR_APART = 2  # the ratio of two sizes
PRINTED_CHARACTERS = 48
MEASURE_HEADER = ["records", "tokens", "perplexity", "coverage", "JS", "KL reduction"]


def printable(text: str) -> str:
    """Control characters in users' text must not reach a terminal as such."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def as_table(header: Sequence[str], rows: Iterable[Sequence[object]], right_aligned: int = 0) -> str:
    """Return aligned text. The first `right_aligned` columns are padded on the left."""
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*cells)]

    def padded(column: int, cell: str) -> str:
        spaces = " " * (widths[column] - _width(cell))
        return spaces + cell if column < right_aligned else cell + spaces

    return "\n".join("  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in cells)


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def inert(cell: object) -> object:
        return "'" * (cell.lstrip()[:1] in tuple("=+-@")) + printable(cell) if isinstance(cell, str) else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in (header, *rows))
    return text.getvalue()[:-1]


def size_cells(row: Row) -> list[str]:
    """Return a row's cells under SIZE_HEADER."""
    return [
        f"{row['records']:,}",
        f"{row['tokens']:,}",
        "-" if row["threshold"] is None else str(row["threshold"]),
        f"{row['perplexity']['value']:.1f}" if row["perplexity"] else "-",
        "; ".join(PURPOSES[mark] for mark in row["marks"]),
        row["example"] or "",
    ]


def size_advice(rows: list[Row]) -> Iterator[str]:
    """Say what the marks alone do not."""
    marked = {mark: row for row in reversed(rows) for mark in row["marks"]}
    cutoff, best = marked.get(CUTOFF), marked.get(BEST)
    if not best:
        yield "Perplexity needs a --target that is large enough to set a part aside, and is not in the pool."
        return
    if cutoff and max(cutoff["tokens"], best["tokens"]) >= FAR_APART * min(cutoff["tokens"], best["tokens"]):
        against = f" against {cutoff['perplexity']['value']:.1f}" if cutoff["perplexity"] else ""
        budget = f"--tokens {best['tokens']}" if best["threshold"] is None else f"--threshold {best['threshold']}"
        yield (
            f"The automatic cut-off keeps {cutoff['tokens']:,} tokens, but perplexity is lowest at {best['tokens']:,} "
            f"({best['perplexity']['value']:.1f}{against}). To train a language model, take {budget}."
        )
    if best is [row for row in rows if row["perplexity"]][-1]:
        yield "Perplexity is lowest at the largest size measured, so more text may be better still."


def size_lines(rows: list[Row]) -> list[str]:
    """Return the table for a terminal, with each row's purpose in place of its example, and then the advice."""
    *numbers, _, note = SIZE_HEADER
    cells = ([*size_cells(row)[: len(numbers)], _note(row)] for row in rows)
    return [as_table([*numbers, note], cells, right_aligned=len(numbers)), *size_advice(rows)]


def _note(row: Row) -> str:
    *_, purposes, example = size_cells(row)
    if purposes:
        return f"<- {purposes}"
    # Control characters in users' text must not reach a terminal.
    return "".join(each if each.isprintable() else " " for each in example[:PRINTED_CHARACTERS])


def measure_cells(result: dict[str, Any]) -> list[str]:
    """Return a subset's cells under MEASURE_HEADER."""
    measures = (_interval(estimate, 1 if name == "perplexity" else 3) for name, estimate in result["measures"].items())
    return [f"{result['records']:,}", f"{result['tokens']:,}", *measures]


def _interval(estimate: dict[str, float], digits: int) -> str:
    return f"{estimate['value']:.{digits}f} ±{(estimate['high'] - estimate['low']) / 2:.{digits}f}"


def comparison_table(comparison: Row) -> tuple[list[str], list[list[str]]]:
    """Return a header, and a row for each method."""
    rows = [[each["method"], *measure_cells(each), f"{each['seconds']:.1f}"] for each in comparison["methods"]]
    return ["method", *MEASURE_HEADER, "seconds"], rows


def verdict(comparison: dict[str, Any]) -> str:
    best = comparison["best"]
    return (
        f"Best: {best['method']} at {best['tokens']:,} tokens ({best['records']:,} records), perplexity "
        f"{best['perplexity']['value']:.1f}" + ("; that is the largest size tried." if best["is_largest"] else ".")
    )


def divergence_column(results: list[Row], measure: str) -> list[tuple[float, float]]:
    """Return the value and margin of each source against one target, and last the floor, which has no margin."""
    return [*(with_margin(each, measure) for each in results), (results[0]["floor"][measure], math.nan)]


def divergence_matrix(results: list[Row], measure: str) -> list[list[tuple[float, float]]]:
    """Return the values and margins of all pairs, with a row for each source. The floors are on the diagonal."""
    others = math.isqrt(len(results))
    rows = [[with_margin(each, measure) for each in results[n : n + others]] for n in range(0, len(results), others)]
    for number, as_target in enumerate([results[others], *results[:others]]):
        rows[number].insert(number, (as_target["floor"][measure], math.nan))
    return rows


def with_margin(result: Row, measure: str) -> tuple[float, float]:
    value = result["measures"][measure]
    return value, max(abs(end - value) for end in result["intervals"][measure])
