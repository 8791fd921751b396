"""A subset for each epoch."""

from collections.abc import Iterator

from selector.corpus.passages import Passages
from selector.files.outputs import Outputs
from selector.files.places import OutputFolder
from selector.files.spool import Spool
from selector.pipeline.annotations import Annotations
from selector.pipeline.records import write_records
from selector.pipeline.run import Run
from selector.pipeline.select import select
from selector.pipeline.subset import Subset
from selector.scan.rows import Rows, regroup
from selector.strategies.schedule import Schedule


def select_epochs(run: Run, schedule: Schedule) -> Iterator[Iterator[Rows]]:
    """Cut or draw each epoch's subset from the run's own, whose budget is the schedule's `start`."""
    best = Spool(regroup(select(run)))
    population, seed = run.tally.population(), run.engine.recipe.seed
    return (schedule.subset(best, epoch, population, seed) for epoch in range(schedule.epochs))


def write_epochs(run: Run, schedule: Schedule, folder: OutputFolder, outputs: Outputs) -> list[int]:
    """Write epoch-01 and so on, with the suffix of the pool's format, and return their numbers of records.

    Only one epoch is held at a time, since each needs open files.
    """
    digits = max(len(str(schedule.epochs)), 2)
    origins = Annotations.asked({}, of_passages=isinstance(run.pool, Passages))
    sizes = []
    for number, rows in enumerate(select_epochs(run, schedule), 1):
        subset = Subset(run, rows, run.engine.flattening).finish()
        sizes.append(len(subset))
        for side, format in enumerate(run.pool.formats):
            name = f"epoch-{number:0{digits}}{'-pair' if side else ''}{format.suffix}"
            with outputs.open_briefly(folder.path_of(name)) as file:
                write_records(subset.records, run.pool, side, file, origins)
    return sizes
