import os
from typing import Any

import click

from selector.cli import options as shared
from selector.cli.parsing import FRACTION, Command, option, section

OWN = section(
    "Schedule",
    option("--epochs", "How many subsets to write.", "N", type=int, required=True),
    option("-o --output", "The folder for epoch-01 and so on.", "DIR", required=True),
    option("--strategy", "gradual: an ever smaller top. sample: a draw per epoch. [default: gradual]", "NAME"),
    option("--start", "The best share of the pool, to start with or draw from. [default: 0.5]", "F", type=FRACTION),
    option("--decay", "gradual: what each step keeps. [default: 0.7]", "F", type=FRACTION),
    option("--every", "gradual: epochs per step. [default: 2]", "N", type=int),
    option("--draw", "sample: each epoch's share of the pool. [default: 0.2]", "F", type=FRACTION),
)
OPTIONS = [*shared.INPUT, *shared.MODEL, *OWN, *shared.ORDER, *shared.FILTERS, *shared.SCORING]


@click.command("schedule", cls=Command, params=OPTIONS)
def command(output: str, **options: Any) -> None:
    """Write one subset per epoch.

    The strategies are those of van der Wees et al. (2017).

    \b
    Example:
      selector schedule --target tweets.txt --pool cc.txt --epochs 16 -o epochs
    """
    from selector.api.selector import FILTER_OPTIONS, SCHEDULE_OPTIONS, pop_options
    from selector.cli.job import Job
    from selector.progress import log
    from selector.selection.schedule import Schedule

    plan, filters = pop_options(options, SCHEDULE_OPTIONS), pop_options(options, FILTER_OPTIONS)
    Schedule(**plan)
    with Job(options, filters) as job:
        epochs = job.selector().schedule(job.pool, **plan, **filters)
        job.make_folder(output)
        for number, subset in enumerate(epochs, 1):
            stem = os.path.join(output, f"epoch-{number:0{max(len(str(len(epochs))), 2)}}")
            files = [job.open(stem + side + format.suffix) for side, format in zip(("", "-pair"), job.pool.formats)]
            subset.write(files[0], output_pair=files[1] if len(files) > 1 else None)
        job.report(epochs[0]._chooser.facts() | {"epochs": [len(subset) for subset in epochs]})
    if sum(name.startswith("epoch-") for name in os.listdir(output)) > len(epochs) * len(files):
        log.warning(f"{output} also holds epochs from an earlier run")
