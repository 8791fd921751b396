from typing import Any

import click

from selector.cli import options as shared
from selector.cli.parsing import Command


@click.command("score", cls=Command, params=[*shared.INPUT, *shared.MODEL, *shared.NUMBERS_OUTPUT, *shared.SCORING])
def command(output: str = "-", **options: Any) -> None:
    """Write one score per pool record, in order.

    Higher is closer to the target. A record without tokens scores -inf.

    \b
    Examples:
      selector score --target tweets.txt --pool cc.txt -o scores.npy
      cat cc.txt | selector score --model tweets.model > scores.txt
    """
    from selector.cli.job import Job
    from selector.corpus.numbers import write_numbers

    with Job(options) as job:
        pool, file = job.pool, job.open(output)
        chooser = job.selector()._chooser(pool)
        write_numbers((block["score"] for block in chooser.scan()), file)
        job.report(chooser.facts())
