from typing import Any

import click

from selector.cli import options as shared
from selector.cli.parsing import Command

OPTIONS = [*shared.INPUT, *shared.MODEL, *shared.NUMBERS_OUTPUT, *shared.WEIGHTING, *shared.SCORING]


@click.command("weights", cls=Command, params=OPTIONS)
def command(output: str = "-", **options: Any) -> None:
    """Write one training weight per pool record, in order.

    The weight is p_target / p_pool, flattened to --min-ess and scaled to mean 1: over the pool or, with --model,
    over the sample that the model was fitted on.

    \b
    Examples:
      selector weights --target tweets.txt --pool cc.txt -o weights.txt
      selector weights --model tweets.model --pool shard-07.txt --min-ess 0.2
    """
    from selector.cli.job import Job
    from selector.corpus.numbers import write_numbers
    from selector.corpus.spool import Spool

    with Job(options) as job:
        pool, file = job.pool, job.open(output)
        selector = job.selector()
        chooser = selector._chooser(pool)
        scanned = (chooser.model.evidence_of(block["score"], block["tokens"]) for block in chooser.scan())
        evidence = scanned if job.has_model else Spool(scanned)
        scale = chooser.model.scale(selector._flattening, None if job.has_model else lambda: evidence)
        write_numbers(map(scale.weights, evidence), file)
        job.report(chooser.facts() | {"weights": scale.describe()})
