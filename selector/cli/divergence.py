import os
from typing import Any

import click

from selector.cli import options as shared
from selector.cli.parsing import Command, Words, option, paths, section
from selector.cli.tables import as_json, show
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
    """Rank corpora by closeness, or compare all pairs.

    \b
    Examples:
      selector divergence --target tweets.txt --source news.txt forums/ books.jsonl.gz
      selector divergence --matrix --source corpora/* --measure js mmd-gaussian --heatmap pairs.png
    """
    from selector.cli import divergence_tables as tables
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
        grids = {name: tables.grid_of(results, name, len(names) if matrix else None) for name in results[0]["measures"]}
        if picture:
            rows = [f"{n} {name}" for n, name in enumerate(tables.short_names(names), 1)] + (
                [] if matrix else ["floor"]
            )
            columns = rows if matrix else [os.path.basename(results[0]["target"])]
            picture.heat_maps({name: grid[..., 0] for name, grid in grids.items()}, results[0]["closer"], rows, columns)
        if json or csv:
            show(as_json(results) if json else tables.long_form(results))
        else:
            show(tables.pairs(grids, results[0]["closer"], names) if matrix else tables.ranked(results))
    log.info(tables.describe(results[0]["settings"]))
