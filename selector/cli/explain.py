import dataclasses
import itertools
from typing import Any

import click

from selector.cli import options as shared
from selector.cli.parsing import Command, option, section
from selector.cli.tables import as_json, as_table, show

OWN = section(
    "Output",
    option("--text", "Explain this text's score instead.", "TEXT"),
    option("--top", "How many n-grams to list on each side. [default: 20]", "N", type=int),
)


@click.command("explain", cls=Command, params=[*shared.INPUT, *shared.MODEL, *OWN, *shared.JSON, *shared.SCORING])
def command(text: str | None = None, top: int = 20, json: bool = False, **options: Any) -> None:
    """List the words that pull toward and away from the target.

    \b
    Examples:
      selector explain --target tweets.txt --pool cc.txt
      selector explain --model tweets.model --text 'good morning everyone!!'
    """
    from selector.cli.job import Job

    with Job(options) as job:
        selector = job.selector()
        found = selector.explain(text, top)
        sides = ([(pull.ngram, f"{pull.weight:+.3f}") for pull in side] for side in (found.toward, found.away))
        rows = ([*toward, *away] for toward, away in itertools.zip_longest(*sides, fillvalue=("", "")))
        heading = "" if found.score is None else f"Score: {found.score:.4g}\n\n"
        if found.lowered_as_junk:
            heading += f"It looks like junk, such as a list or a repeat, which cost it {found.lowered_as_junk:.4g}.\n\n"
        show(
            as_json(dataclasses.asdict(found))
            if json
            else heading + as_table(["toward", "weight", "away", "weight"], rows)
        )
        job.report({"settings": selector._model.settings})
