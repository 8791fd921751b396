"""Each command that takes a target and a pool, as a function of the same name and keywords.

They stream from files to files, and hold no array as long as the pool. The command line only calls them.
"""

import os
import shutil
from typing import Any, Unpack

from selector import storage
from selector.errors import UsageError
from selector.evaluation.explanation import TOP, Explanation, explain_model
from selector.evaluation.report import open_report
from selector.evaluation.sizes import sizes_asked, wants_sizes
from selector.files.spool import temporary_file
from selector.formats.score_files import open_numbers, write_numbers
from selector.indexes.build import make_index
from selector.keywords import checked, pick
from selector.model.inputs import about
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
from selector.pipeline.invocation import Job
from selector.pipeline.plan import Plan
from selector.pipeline.records import WriteChoices
from selector.pipeline.run import PoolRun
from selector.pipeline.select import select as select_rows
from selector.pipeline.subset import Subset
from selector.pipeline.write import EachFiles, SubsetWriter, refuse_what_needs_one_target, write_epochs
from selector.strategies.schedule import Schedule
from selector.summary import Summary


@checked
def select(*, output: Output, **options: Unpack[SelectCommand]) -> Summary:
    """Write the pool records that are closest to the target."""
    with Job(options) as job:
        plan, asked = Plan.asked(job.options), WriteChoices(**pick(options, WriteChoices))
        if job.each:
            refuse_what_needs_one_target(options)
            return job.finish(_select_each(job, plan, EachFiles(output, job.each, asked, job.pool, plan, job)))
        writer = SubsetWriter(output, asked, job.pool, plan, job)
        report = open_report(options, job)
        engine = job.engine()
        if wants_sizes(options) or plan.lists_dropped:
            job.pool.copy_pipes()
        run = PoolRun(engine, job.pool, plan)
        fetch = bool(report) or not writer.folder
        (rows,) = select_rows(run, fetch)
        if not fetch and run.plan.strategy.repeats_records:  # so that the summary counts every copy
            rows = run.plan.output_order.applied(rows)
        subset = Subset(run.target, rows, fixed_scale=job.scale == "sample")
        writer.write(subset.finish() if report else subset)
        sizes = sizes_asked(subset, options)
        facts = subset.summary(writer.writes_weights or bool(report)) | ({"sizes": sizes.rows} if sizes else {})
        if report:
            report.write(subset, job.summary(facts), sizes)
        summary = job.finish(facts)
        summary.examples = subset.glance.examples()
        return summary


def _select_each(job: Job, plan: Plan, files: EachFiles) -> dict[str, Any]:
    run = PoolRun(job.engine(), job.pool, plan)
    chosen, summaries = select_rows(run), []
    for target, writer in zip(run.targets, files.writers(run.scan.formats)):
        subset = Subset(target, chosen.pop(0), fixed_scale=job.scale == "sample")
        with about(target.name):
            writer.write(subset)
            summaries.append(subset.summary(writer.writes_weights))
    return run.facts(summaries)


@checked
def score(*, output: Output, **options: Unpack[ScoreCommand]) -> Summary:
    """Write one score per pool record, in order."""
    with Job(options) as job:
        pool, file = job.pool, open_numbers(output, job)
        run = PoolRun(job.engine(), pool, Plan())
        write_numbers(map(run.scores_in, run.every_record()), file, job.each or "score")
        return job.finish(run.facts([{}] * len(run.targets)))


@checked
def weights(*, output: Output, **options: Unpack[WeightsCommand]) -> Summary:
    """Write one training weight per pool record, in order."""
    with Job(options) as job:
        pool, file = job.pool, open_numbers(output, job)
        run = PoolRun(job.engine(), pool, Plan())
        weighed = run.weigh(run.every_record(), job.scale)
        write_numbers(weighed.weights, file, job.each or "weight")
        return job.finish(run.facts([{"weights": scale.describe()} for scale in weighed.scales]))


@checked
def fit(*, output: Output, **options: Unpack[FitCommand]) -> Summary:
    """Save a model, to score many pools or shards alike."""
    with Job(options) as job:
        arpa = options.get("arpa")
        if arpa and job.each:
            raise UsageError("--arpa is for one target; leave out --each, or --arpa")
        if arpa:
            job.claim_folder(arpa)
        file, engine = job.open_model(output), job.engine()
        model = engine.model
        if job.each:
            with temporary_file() as copy:  # in memory it would double the size of many targets' models
                storage.dump(model, copy)
                copy.seek(0)
                shutil.copyfileobj(copy, file)
            each = [{"target": name, "fit": part.describe()} for name, part in zip(job.each, model.parts)]
            return job.finish(model.facts() | {"each": each})
        file.write(storage.dumps(model))
        if arpa:
            export_language_models(model, engine.fit.trained if engine.fit else None, arpa, job)
        return job.finish(model.facts() | {"fit": model.describe()})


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
        run = PoolRun(job.engine(), pool, plan)
        sizes = write_epochs(run, timetable, folder, job)
        return job.finish(run.facts([{"epochs": sizes}]))


@checked
def explain(**options: Unpack[ExplainCommand]) -> Explanation:
    """List the words and pairs that pull toward and away from the target: in a `text`, or overall."""
    with Job(options) as job:
        engine = job.engine()
        explanation = explain_model(engine, job.options.get("text"), job.options.get("top", TOP))
        job.finish({"settings": engine.model.settings})
        return explanation
