import os
from typing import Any

import click

from selector.cli import options as shared
from selector.cli.parsing import Command, Words, option, paths, section
from selector.cli.tables import as_csv, as_json, as_table, show
from selector.errors import UsageError
from selector.progress import log

INPUT = section(
    "Input",
    paths("--target", "The text that you care about."),
    paths("--source", "Each path, folder or quoted glob is one corpus.", required=True),
    option("--matrix", "Compare all pairs of corpora."),
)
MEASURE = section(
    "Measures", Words(["--measure"], f"{shared.MEASURE_NAMES}. [default: all over words but wvv]", "NAME")
)
OUTPUT = section("Output", option("--csv", "Print CSV."), option("--heatmap", "Draw a .png, .svg or .pdf.", "FILE"))
OPTIONS = [*INPUT, *shared.JSON, *OUTPUT, *MEASURE, *shared.COMPARING, *shared.READING, *shared.RUNNING]
ARROWS = {"lower": "↓", "higher": "↑"}


@click.command("divergence", cls=Command, params=OPTIONS)
def command(
    source: list[list[str]],
    target: list[list[str]] | None = None,
    measure: tuple[list[str], ...] = (),
    matrix: bool = False,
    json: bool = False,
    csv: bool = False,
    heatmap: str | None = None,
    **options: Any,
) -> None:
    """Rank corpora by their closeness to a target, or compare all pairs.

    \b
    Examples:
      selector divergence --target tweets.txt --source news.txt forums/ books.jsonl.gz
      selector divergence --matrix --source corpora/* --measure js mmd-gaussian --heatmap pairs.png
    """
    from selector.cli.job import Comparison
    from selector.divergence import matrix as all_pairs
    from selector.divergence import table
    from selector.evaluation.pictures import Picture

    if not target and not matrix or json and csv:
        raise UsageError("give a --target or --matrix, and at most one of --json and --csv")
    with Comparison(options, target, [path for group in source for path in group]) as job:
        picture = Picture(job.open(heatmap)) if heatmap else None
        measures = [name for group in measure for name in group]
        corpora = [job.target, *job.sources] if matrix and job.target else job.sources
        results = all_pairs(corpora, measures, **options) if matrix else table(job.target, corpora, measures, **options)
        names = [corpus.name for corpus in corpora]
        grids = {name: _grid(results, name, len(names) if matrix else None) for name in results[0]["measures"]}
        if picture:
            rows = _short(names) + ([] if matrix else ["floor"])
            columns = rows if matrix else [os.path.basename(results[0]["target"])]
            picture.heat_maps({name: grid[..., 0] for name, grid in grids.items()}, results[0]["closer"], rows, columns)
        if json or csv:
            show(as_json(results) if json else _long_form(results))
        else:
            show(_pairs(grids, results[0]["closer"], names) if matrix else _ranked(results))
    log.info(_describe(results[0]["settings"]))


def _grid(results: list[dict[str, Any]], name: str, size: int | None) -> Any:
    """Value and margin by source and target. Floors are on the diagonal of a matrix, and below a single column."""
    import numpy as np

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


def _ranked(results: list[dict[str, Any]]) -> str:
    closer = results[0]["closer"]
    rows = [
        [each["source"], *(_cell(each["measures"][name], _margin(each, name)) for name in closer)]
        for each in sorted(results, key=lambda each: each["rank"])
    ]
    header = ["source", *(f"{name} {ARROWS[way]}" for name, way in closer.items())]
    return as_table(header, [*rows, ["(floor)", *map(_cell, results[0]["floor"].values())]])


def _pairs(grids: dict[str, Any], closer: dict[str, str], names: list[str]) -> str:
    return "\n\n".join(
        as_table(
            [f"{name} {ARROWS[closer[name]]}  source \\ target", *map(str, range(1, len(names) + 1))],
            ([f"{n} {source}", *(_cell(*cell) for cell in row)] for n, (source, row) in enumerate(zip(names, grid), 1)),
        )
        for name, grid in grids.items()
    )


def _long_form(results: list[dict[str, Any]]) -> str:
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


def _short(names: list[str]) -> list[str]:
    """Without the folders that all share."""
    shared_part = os.path.commonprefix(names).rfind("/") + 1
    return [name[shared_part:] or name for name in names]


def _describe(settings: dict[str, Any]) -> str:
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
