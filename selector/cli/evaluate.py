from typing import Any

import click

from selector.cli import options as shared
from selector.cli.parsing import Command, as_paths, paths, section
from selector.cli.tables import HEADER, as_json, as_table, measured, show

INPUT = section(
    "Input",
    paths("--heldout", "Target text that the selection has not seen.", required=True),
    paths("--pool", "What the subsets were chosen from.", required=True),
    paths("--subset", "Each path is one subset.", required=True),
)


@click.command("evaluate", cls=Command, params=[*INPUT, *shared.JSON, *shared.READING, *shared.SEED, *shared.QUIET])
def command(
    heldout: list[list[str]], pool: list[list[str]], subset: list[list[str]], json: bool = False, **options: Any
) -> None:
    """Measure subsets against held-out text.

    Each stands beside a random one of equal tokens.
    Lower perplexity and JS are better, and higher coverage and KL reduction. ± is a 95% interval.

    \b
    Example:
      selector evaluate --heldout test.txt --pool cc.txt --subset a.txt b.txt
    """
    from selector.api.evidence import evaluate

    results = evaluate(as_paths(heldout), as_paths(pool), [path for group in subset for path in group], **options)
    rows = (
        row for each in results for row in ([each["subset"], *measured(each)], ["  random", *measured(each["random"])])
    )
    show(as_json(results) if json else as_table(["subset", *HEADER], rows))
