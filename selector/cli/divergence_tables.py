"""Divergences as text and CSV."""

import os
from typing import Any

import numpy as np

from selector.cli.tables import as_csv, as_table

ARROWS = {"lower": "↓", "higher": "↑"}


def grid_of(results: list[dict[str, Any]], name: str, size: int | None) -> Any:
    """Value and margin by source and target. Floors are on the diagonal of a matrix, and below a single column."""
    cells = [(each["measures"][name], _margin(each, name)) for each in results]
    if size is None:
        return np.array([*cells, (results[0]["floor"][name], np.nan)])[:, None]
    grid, apart = np.full((size, size, 2), np.nan), ~np.eye(size, dtype=bool)
    grid[apart] = cells
    for column, each in zip(np.nonzero(apart)[1], results):
        grid[column, column, 0] = each["floor"][name]
    return grid


def _margin(result: dict[str, Any], name: str) -> float:
    return max(abs(end - result["measures"][name]) for end in result["intervals"][name])


def _cell(value: float, margin: float = float("nan")) -> str:
    size = max(abs(value), margin if margin > 0 else 0)
    digits = ".0f" if size >= 100 else ".2f" if size >= 1 else ".3f" if size >= 0.01 or not size else ".2e"
    return f"{value:{digits}}" + (f" ±{margin:{digits.replace('2e', '0e')}}" if margin >= 0 else "")


def ranked(results: list[dict[str, Any]]) -> str:
    closer = results[0]["closer"]
    rows = [
        [each["source"], *(_cell(each["measures"][name], _margin(each, name)) for name in closer)]
        for each in sorted(results, key=lambda each: each["rank"])
    ]
    header = ["source", *(f"{name} {ARROWS[way]}" for name, way in closer.items())]
    return as_table(header, [*rows, ["(floor)", *map(_cell, results[0]["floor"].values())]])


def pairs(grids: dict[str, Any], closer: dict[str, str], names: list[str]) -> str:
    return "\n\n".join(
        as_table(
            [f"{name} {ARROWS[closer[name]]}  source \\ target", *map(str, range(1, len(names) + 1))],
            ([f"{n} {source}", *(_cell(*cell) for cell in row)] for n, (source, row) in enumerate(zip(names, grid), 1)),
        )
        for name, grid in grids.items()
    )


def long_form(results: list[dict[str, Any]]) -> str:
    rows = (
        [
            each["source"],
            each["target"],
            name,
            value,
            *each["intervals"][name],
            each["floor"][name],
            each["closer"][name],
        ]
        for each in results
        for name, value in each["measures"].items()
    )
    return as_csv(["source", "target", "measure", "value", "low", "high", "floor", "closer"], rows)


def short_names(names: list[str]) -> list[str]:
    """Without the folders that all share."""
    shared_part = os.path.commonprefix(names).rfind("/") + 1
    return [name[shared_part:] or name for name in names]


def describe(settings: dict[str, Any]) -> str:
    sizes = [
        template.format(**settings)
        for key, template in (
            ("tokens", "{tokens:,} tokens ({vocabulary:,} words counted, smoothing {smoothing:g})"),
            ("vectors", "{vectors:,} vectors (bandwidth {bandwidth:.3g})"),
        )
        if key in settings
    ]
    return (
        f"Compared {' and '.join(sizes)} of each. Arrows point to closer, ± is a 95% interval, and the floor (in a "
        "matrix, the diagonal) is what two halves of the target give."
    )
