from typing import Any

import click

from selector.cli import options as shared
from selector.cli.parsing import Command, option, paths, section
from selector.cli.summary import describe
from selector.cli.tables import command_line
from selector.errors import UsageError

OUTPUT = section(
    "Output",
    option(
        "-o --output",
        "The subset, in the pool's format; DIR/ gets a shard per file. [default: standard output]",
        "FILE",
    ),
    option("--output-pair", "The subset's other language.", "FILE"),
    option("--weights", "One weight per selected record, in the subset's order.", "FILE"),
    option("--scores", "One score per selected record, likewise.", "FILE"),
    option("--annotate", "Add score and weight fields to the records written."),
)
PICKING = section(
    "Choosing",
    option("--cover", "Choose for coverage of the target, rather than by score alone."),
    paths("--have", "With --cover: data that you already own."),
    option("--sample", "Draw at random, in proportion to the weights."),
    option("--replace", "With --sample: a record may be drawn again."),
    option("--stratify", "Keep the pool's shares of the labels in this field.", "FIELD"),
    option("--equal-strata", "With --stratify: equal shares instead."),
    option("--use-scores", "Cut by these scores, one per pool record, without scoring.", "FILE"),
)
OPTIONS = [*shared.INPUT, *shared.MODEL, *shared.BUDGET, *OUTPUT, *shared.ORDER, *shared.REPORT, *PICKING]
OPTIONS += [*shared.FILTERS, *shared.WEIGHTING, *shared.SCORING]


@click.command("select", cls=Command, params=OPTIONS)
def command(output: str = "-", annotate: bool = False, report: str | None = None, **options: Any) -> None:
    """Write the pool records that are closest to the target.

    \b
    Examples:
      selector select --target tweets.txt --pool cc.txt --method ce-diff
      cat cc.txt | selector select --target tweets.txt -k 100k --weights w.txt > subset.txt
      selector select --target in.de --target-pair in.en --pool all.de --pool-pair all.en \\
          --fraction 5% -o best.de --output-pair best.en
    """
    from selector.api.choice import CHOICE_OPTIONS, Choice
    from selector.api.model import NO_BETA
    from selector.api.reporting import describe_selection, size_curves
    from selector.api.selection import check_annotations, check_pair_output, open_subset
    from selector.api.selector import pop_options
    from selector.api.shards import is_folder
    from selector.cli.job import Job
    from selector.evaluation.report import Page

    chosen, others = pop_options(options, CHOICE_OPTIONS), pop_options(options, {"output_pair", "weights", "scores"})
    if "use_scores" in chosen and (annotate or "weights" in others):
        raise UsageError(NO_BETA)
    if report and ("use_scores" in chosen or options.keys() & {"share", "shard"}):
        raise UsageError("--report is for one target and a method: no --share, --shard or --use-scores")
    with Job(options, chosen) as job:
        choice = Choice(**chosen)
        check_pair_output(job.pool, others.get("output_pair"))
        if annotate:
            check_annotations(job.pool)
        subset, files = open_subset(output, job.pool, job), {name: job.open(path) for name, path in others.items()}
        page, page_file = (Page("Selection report"), job.open(report)) if report else (None, None)
        job.pool.keep = bool(report)
        selector = job.selector()
        selection = selector._select(
            job.pool, choice, job.has_model, with_records=bool(report) or not is_folder(output)
        )
        (selection._finish() if report else selection)._write(subset, annotate=annotate, **files)
        if page and page_file:
            page.text("", describe(job.complete(selection.summary)), wide=True)
            describe_selection(page, selector, selection, size_curves(selector, selection))
            page.code("Command", command_line())
            page_file.write(page.html())
        job.report(selection.summary)
