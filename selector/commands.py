"""Each command that takes a target and a pool, as a function of the same name and keywords.

They stream from files to files, and hold no array as long as the pool. The command line only calls them.
"""

import os
from collections.abc import Iterable
from typing import Unpack

from selector import storage
from selector.evaluation.explanation import TOP, Explanation, explain_model
from selector.evaluation.report import open_report
from selector.evaluation.sizes import sizes_asked, wants_sizes
from selector.formats.score_files import open_numbers, write_numbers
from selector.keywords import checked, pick
from selector.model.training import export_language_models
from selector.options import (
    EpochOptions,
    Epochs,
    ExplainCommand,
    FitCommand,
    IndexCommand,
    Output,
    ScheduleCommand,
    ScoreCommand,
    SelectCommand,
    WeightsCommand,
)
from selector.pipeline import each
from selector.pipeline.epochs import write_epochs
from selector.pipeline.job import Job
from selector.pipeline.make_index import make_index
from selector.pipeline.plan import Plan
from selector.pipeline.run import Run
from selector.pipeline.select import select as select_rows
from selector.pipeline.subset import Subset
from selector.pipeline.weighing import weigh
from selector.pipeline.writing import SubsetWriter
from selector.scan.rows import Rows
from selector.strategies.schedule import Schedule
from selector.summary import Summary


@checked
def select(*, output: Output, **options: Unpack[SelectCommand]) -> Summary:
    """Write the pool records that are closest to the target."""
    with Job(options) as job:
        if job.each:
            return job.finish(each.write_subsets(job, output))
        plan = Plan.asked(job.options)
        writer = SubsetWriter(output, options, job.pool, plan, job)
        report = open_report(options, job)
        job.pool.keep = wants_sizes(options) or "dropped" in options
        run = Run(job.engine(), job.pool, plan)
        fetch = bool(report) or not writer.folder
        rows: Iterable[Rows] = select_rows(run, fetch)
        if not fetch and run.plan.strategy.repeats_records:  # so that the summary counts every copy
            rows = run.plan.output_order.applied(rows)
        subset = Subset(run, rows, run.engine.flattening, fixed_scale=job.scale == "sample")
        writer.write(subset.finish() if report else subset)
        sizes = sizes_asked(subset, options)
        facts = subset.summary(writer.writes_weights or bool(report)) | ({"sizes": sizes.rows} if sizes else {})
        if report:
            report.write(subset, job.summary(facts), sizes)
        summary = job.finish(facts)
        summary.examples = subset.glance.examples()
        return summary


@checked
def score(*, output: Output, **options: Unpack[ScoreCommand]) -> Summary:
    """Write one score per pool record, in order."""
    with Job(options) as job:
        pool, file = job.pool, open_numbers(output, job)
        if job.each:
            return job.finish(each.write_scores(job, file))
        run = Run(job.engine(), pool, Plan())
        write_numbers((block["score"] for block in run.every_record()), file, "score")
        return job.finish(run.facts())


@checked
def weights(*, output: Output, **options: Unpack[WeightsCommand]) -> Summary:
    """Write one training weight per pool record, in order."""
    with Job(options) as job:
        pool, file = job.pool, open_numbers(output, job)
        if job.each:
            return job.finish(each.write_weights(job, file))
        run = Run(job.engine(), pool, Plan())
        weighed = weigh(run, run.every_record(), job.scale)
        write_numbers(weighed.weights, file, "weight")
        return job.finish(run.facts() | {"weights": weighed.scale.describe()})


@checked
def fit(*, output: Output, **options: Unpack[FitCommand]) -> Summary:
    """Save a model, to score many pools or shards alike."""
    with Job(options) as job:
        if options.get("arpa"):
            job.claim_folder(job.options["arpa"])
        file = job.open_model(output)
        if job.each:
            return job.finish(each.write_model(job, file))
        engine = job.engine()
        file.write(storage.dumps(engine.model))
        if options.get("arpa"):
            export_language_models(engine.model, engine.fit.trained if engine.fit else None, job.options["arpa"], job)
        return job.finish(engine.model.facts() | {"fit": engine.model.describe()})


@checked
def index(*, output: str | os.PathLike[str], **options: Unpack[IndexCommand]) -> Summary:
    """Embed a pool once, into a folder from which any target is then answered by search."""
    return make_index(output, options)


@checked
def schedule(*, epochs: Epochs, output: str | os.PathLike[str], **options: Unpack[ScheduleCommand]) -> Summary:
    """Write one subset per epoch into a folder."""
    timetable = Schedule(epochs, **pick(options, EpochOptions))
    with Job(options) as job:
        pool, plan = job.pool, Plan.asked(job.options | {"fraction": timetable.start})
        folder = job.claim_folder(output)
        run = Run(job.engine(), pool, plan)
        sizes = write_epochs(run, timetable, folder, job)
        return job.finish(run.facts() | {"epochs": sizes})


@checked
def explain(**options: Unpack[ExplainCommand]) -> Explanation:
    """List the words and pairs that pull toward and away from the target: in a `text`, or overall."""
    with Job(options) as job:
        engine = job.engine()
        explanation = explain_model(engine, job.options.get("text"), job.options.get("top", TOP))
        job.finish({"settings": engine.model.settings})
        return explanation
