from typing import Any

import click

from selector.cli import options as shared
from selector.cli.parsing import Command, option, section

OUTPUT = section(
    "Output",
    option("-o --output", "The subset, in the pool's format. [default: standard output]", "FILE"),
    option("--output-pair", "The subset's other language.", "FILE"),
    option("--weights", "One weight per selected record, in the subset's order.", "FILE"),
    option("--scores", "One score per selected record, likewise.", "FILE"),
    option("--annotate", "Add score and weight fields to the records written."),
    option("--order", "[default: rank, best first; with --threshold, pool]", type=click.Choice(["rank", "pool"])),
)
OPTIONS = [*shared.INPUT, *shared.MODEL, *shared.BUDGET, *OUTPUT, *shared.FILTERS, *shared.WEIGHTING, *shared.SCORING]


@click.command("select", cls=Command, params=OPTIONS)
def command(output: str = "-", annotate: bool = False, **options: Any) -> None:
    """Write the pool records that are closest to the target.

    \b
    Examples:
      selector select --target tweets.txt --pool cc.txt --method ce-diff
      cat cc.txt | selector select --target tweets.txt -k 100k --weights w.txt > subset.txt
      selector select --target in.de --target-pair in.en --pool all.de --pool-pair all.en \\
          --fraction 5% -o best.de --output-pair best.en
    """
    from selector.api.choosing import Choice
    from selector.api.selection import check_annotations, check_pair_output
    from selector.api.selector import CHOICE_OPTIONS, pop_options
    from selector.cli.job import Job

    choice = Choice(**pop_options(options, CHOICE_OPTIONS))
    others = pop_options(options, {"output_pair", "weights", "scores"})
    with Job(options) as job:
        check_pair_output(job.pool, others.get("output_pair"))
        if annotate:
            check_annotations(job.pool)
        subset, files = job.open(output), {name: job.open(path) for name, path in others.items()}
        selection = job.selector()._select(job.pool, choice, fixed_scale=job.has_model)
        selection.write(subset, annotate=annotate, **files)
        job.report(selection.summary)
