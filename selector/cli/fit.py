from typing import Any

import click

from selector.cli import options as shared
from selector.cli.parsing import Command, option, section

OUTPUT = section(
    "Output",
    option("-o --output", "The model file.", "FILE", required=True),
    option("--arpa", "Also write the language models of ce-diff or ce to this folder.", "DIR"),
)


@click.command("fit", cls=Command, params=[*shared.INPUT, *OUTPUT, *shared.WEIGHTING, *shared.SCORING])
def command(output: str, arpa: str | None = None, **options: Any) -> None:
    """Save a model, to score many pools or shards alike.

    \b
    Examples:
      selector fit --target tweets.txt --pool cc.txt -o tweets.model
      cat more.txt | selector select --model tweets.model --threshold 0
    """
    from selector.cli.job import Job

    with Job(options) as job:
        file = job.open(output)
        selector = job.selector()
        selector.save(file)
        if arpa:
            selector.export_arpa(arpa)
        job.report({"settings": selector._model.settings, "fit": selector._model.describe()})
