"""Each command that takes a target and a pool, as a function of the same name and keywords.

They stream from files to files, and hold no array as long as the pool. The command line only calls them.
"""

import os
import shutil
from typing import Any, Unpack

from selector import storage
from selector.errors import UsageError, flag
from selector.evaluation.explanation import TOP, Explanation, describe_model, explain_model
from selector.evaluation.report import open_report
from selector.evaluation.sizes import sizes_asked, wants_sizes
from selector.files.spool import temporary_file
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
from selector.pipeline.invocation import Invocation
from selector.pipeline.numbers import NumberTable
from selector.pipeline.plan import SelectionPlan
from selector.pipeline.precision import SubsetCheck
from selector.pipeline.provenance import Provenance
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
    with Invocation(SelectCommand, options, output=output) as call:
        plan, asked = SelectionPlan.asked(call.options, call.only_cleans), WriteChoices(**pick(options, WriteChoices))
        if call.each:
            refuse_what_needs_one_target(options)
            return call.finish(_select_each(call, plan, EachFiles(output, call.each, asked, call.pool, plan, call)))
        writer = SubsetWriter(output, asked, call.pool, plan, call)
        report = open_report(options, call)
        state = call.state(checks_subset=True)
        if wants_sizes(options) or plan.lists_dropped:
            call.pool.copy_pipes()
        run = PoolRun(state, call.pool, plan)
        fetch = bool(report or call.judging) or not writer.folder
        (rows,) = select_rows(run, fetch)
        if not fetch and run.plan.strategy.repeats_records:  # so that the summary counts every copy
            rows = run.plan.output_order.applied(rows)
        check = call.judging and SubsetCheck(call.judging, run)
        subset = Subset(run.target, check.watching(rows) if check else rows, fixed_scale=call.scale == "sample")
        writer.write(subset.finish() if report else subset, lambda: call.provenance.as_dict())
        sizes = sizes_asked(subset, options)
        facts = subset.summary(writer.writes_weights or bool(report)) | ({"sizes": sizes.rows} if sizes else {})
        facts |= check.facts() if check else {}
        if report:
            report.write(subset, call.summary(facts), sizes)
        summary = call.finish(facts)
        summary.examples = subset.glance.examples()
        return summary


def _select_each(call: Invocation, plan: SelectionPlan, files: EachFiles) -> dict[str, Any]:
    run = PoolRun(call.state(), call.pool, plan)
    chosen, summaries = select_rows(run), []
    for target, writer in zip(run.targets, files.writers(run.scan.formats)):
        subset = Subset(target, chosen.pop(0), fixed_scale=call.scale == "sample")
        with about(target.name):
            writer.write(subset)
            summaries.append(subset.summary(writer.writes_weights))
    return run.facts(summaries)


@checked
def score(*, output: Output, **options: Unpack[ScoreCommand]) -> Summary:
    """Write one score per pool record, in order."""
    with Invocation(ScoreCommand, options, output=output) as call:
        table = NumberTable(output, call, call.each or "score")
        run = PoolRun(call.state(), table.pool, SelectionPlan())
        table.write_scores(run)
        return call.finish(run.facts([{}] * len(run.targets)))


@checked
def weights(*, output: Output, **options: Unpack[WeightsCommand]) -> Summary:
    """Write one training weight per pool record, in order."""
    with Invocation(WeightsCommand, options, output=output) as call:
        table = NumberTable(output, call, call.each or "weight")
        run = PoolRun(call.state(), table.pool, SelectionPlan())
        scales = table.write_weights(run, call.scale)
        return call.finish(run.facts([{"weights": scale.describe()} for scale in scales]))


@checked
def fit(*, output: Output, **options: Unpack[FitCommand]) -> Summary:
    """Save a model, to score many pools or shards alike."""
    with Invocation(FitCommand, options, output=output) as call:
        arpa = options.get("arpa")
        if arpa and call.each:
            raise UsageError("--arpa is for one target; leave out --each, or --arpa")
        if arpa:
            call.claim_folder(arpa)
        file, state = call.open_model(output), call.state()
        model = state.model
        if call.each:
            with temporary_file() as copy:  # in memory it would double the size of many targets' models
                storage.dump(model, copy, call.provenance.for_model())
                copy.seek(0)
                shutil.copyfileobj(copy, file)
            each = [{"target": name, "fit": part.describe()} for name, part in zip(call.each, model.parts)]
            return call.finish(model.facts() | {"each": each})
        file.write(storage.dumps(model, call.provenance.for_model()))
        if arpa:
            export_language_models(model, state.fit.trained if state.fit else None, arpa, call)
        return call.finish(model.facts() | {"fit": model.describe()})


@checked
def index(*, output: str | os.PathLike[str], **options: Unpack[IndexCommand]) -> Summary:
    """Embed a pool once, into a folder from which any target is then answered by search."""
    asked = Provenance(IndexCommand).given(options, output=output)
    return make_index(output, options, lambda pool: asked.reading({"pool": [pool]}, options).as_dict())


@checked
def schedule(*, epochs: Epochs, output: str | os.PathLike[str], **options: Unpack[ScheduleCommand]) -> Summary:
    """Write one subset per epoch into a folder."""
    timetable = Schedule(epochs, **pick(options, EpochOptions))
    with Invocation(ScheduleCommand, options, epochs=epochs, output=output) as call:
        pool, plan = call.pool, SelectionPlan.asked(call.options | {"fraction": timetable.start})
        folder = call.claim_folder(output)
        run = PoolRun(call.state(), pool, plan)
        sizes = write_epochs(run, timetable, folder, call)
        return call.finish(run.facts([{"epochs": sizes}]))


@checked
def explain(**options: Unpack[ExplainCommand]) -> Explanation:
    """List the words and pairs that pull toward and away from the target: in a `text`, or overall.

    A `model` without a text is described instead.
    """
    with Invocation(ExplainCommand, options) as call:
        state = call.state()
        if "model" in options and not options.keys() & {"text", "top"}:
            for name in options.keys() - {"model", "pool", "summary"}:
                raise UsageError(f"{flag(name)} has no effect on what a model says of itself; leave it out")
            explanation = Explanation([], [], model=describe_model(state))
        else:
            explanation = explain_model(state, call.options.get("text"), call.options.get("top", TOP))
        call.finish({"settings": state.model.settings})
        return explanation
