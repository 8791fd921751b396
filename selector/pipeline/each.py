"""The commands with --each. They return their summary's facts, with those of every target under `each`."""

import shutil
from typing import IO, Any

from selector import storage
from selector.errors import UsageError
from selector.files.outputs import Destination
from selector.files.spool import temporary_file
from selector.formats.score_files import write_numbers
from selector.model.targets import about
from selector.pipeline.each_files import EachFiles
from selector.pipeline.job import Job
from selector.pipeline.joint_run import JointRun
from selector.pipeline.plan import Plan
from selector.pipeline.select_each import select_each
from selector.pipeline.subset import Subset

Facts = dict[str, Any]


def write_subsets(job: Job, output: Destination) -> Facts:
    plan = Plan.asked(job.options)
    files = EachFiles(output, job.each, job.options, job.pool, plan, job)
    run = JointRun(job.engine(), job.pool, plan)
    chosen, each = select_each(run), []
    for name, part in run.parts.items():
        subset = Subset(part, chosen.pop(name), run.engine.flattening, fixed_scale=job.scale == "sample")
        with about(name):
            files.writers[name].write(subset)
            each.append({"target": name, **subset.summary(files.writers[name].writes_weights)})
    return run.facts() | {"each": each}


def write_scores(job: Job, file: IO[bytes]) -> Facts:
    run = JointRun(job.engine(), job.pool, Plan())
    write_numbers(map(run.scores_in, run.every_record()), file, list(run.parts))
    return run.facts() | {"each": [{"target": name} for name in run.parts]}


def write_weights(job: Job, file: IO[bytes]) -> Facts:
    run = JointRun(job.engine(), job.pool, Plan())
    scales, weights = run.weigh(run.every_record(), job.scale)
    write_numbers(weights, file, list(run.parts))
    return run.facts() | {"each": [{"target": name, "weights": scale.describe()} for name, scale in scales.items()]}


def write_model(job: Job, file: IO[bytes]) -> Facts:
    if "arpa" in job.options:
        raise UsageError("--arpa is for one target; leave out --each, or --arpa")
    model = job.engine().model
    with temporary_file() as copy:  # in memory it would double the size of many targets' models
        storage.dump(model, copy)
        copy.seek(0)
        shutil.copyfileobj(copy, file)
    each = [{"target": name, "fit": part.describe()} for name, part in zip(job.each, model.parts)]
    return model.facts() | {"each": each}
