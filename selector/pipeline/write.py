"""The files that subsets are written to: those of one, of each target and of each epoch."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from selector.corpus.corpus import Corpus, FormatsSeen
from selector.errors import UsageError, flag
from selector.files.compression import codec_named
from selector.files.outputs import STDOUT, Destination, Outputs
from selector.files.places import OutputFolder, is_folder_now
from selector.files.signatures import format_named, name_of
from selector.files.spool import Spool
from selector.formats.chunk import Format
from selector.formats.score_files import open_numbers, write_numbers
from selector.keywords import Options
from selector.pipeline.dropped import write_dropped
from selector.pipeline.folder import Folder, is_folder
from selector.pipeline.plan import SelectionPlan
from selector.pipeline.records import Annotations, WriteChoices, try_writing, write_records
from selector.pipeline.run import PoolRun
from selector.pipeline.select import select
from selector.pipeline.subset import NO_WEIGHTS, Subset
from selector.scan.rows import Rows, regroup, sort
from selector.strategies.order import Order
from selector.strategies.schedule import Schedule

FOR_ONE_TARGET = ("report", "sizes", "dropped")


class SubsetWriter:
    """Checks and opens its files when it is made, which can be before the long work."""

    def __init__(
        self, output: Destination, asked: WriteChoices, pool: Corpus, plan: SelectionPlan, outputs: Outputs
    ) -> None:
        self._annotate, self._adds_weights = asked.annotations(pool), asked.annotate
        self.writes_weights = asked.annotate or asked.weights is not None
        if self.writes_weights and not plan.uses_model:
            raise UsageError(NO_WEIGHTS)
        if len(pool.sides) == 2 and asked.output_pair is None:
            raise UsageError("the pool is a pair of files, so the subset is too; give --output-pair")
        if len(pool.sides) == 1 and asked.output_pair is not None:
            raise UsageError("--output-pair needs --pool-pair")
        self.folder = Folder(output, pool, outputs, self._annotate) if is_folder(output) else None
        sides = [] if self.folder else [output, asked.output_pair]
        self._sides = [outputs.open(side) for side in sides if side is not None]
        names = self.folder.names if self.folder else list(map(name_of, self._sides))
        if pool.is_files:
            try_writing(pool, names, self._annotate)
        self._weights = None if asked.weights is None else open_numbers(asked.weights, outputs)
        self._scores = None if asked.scores is None else open_numbers(asked.scores, outputs)
        self._dropped = None
        if asked.dropped is not None:
            self._dropped = outputs.open_as(asked.dropped, "the dropped records", "jsonl", "text")

    def write(self, subset: Subset, provenance: Callable[[], dict[str, Any]] = dict) -> None:
        """The `provenance` is for a folder's manifest."""
        annotate = self._annotate and self._annotate.with_targets(subset.target.part_names)
        if self.folder:
            written = self._write_folder(self.folder, subset, annotate, provenance())
        else:
            written = self._write_files(subset, annotate)
        if self._weights:
            write_numbers(map(subset.weights_of, written), self._weights, "weight")
        if self._scores:
            write_numbers((block["score"] for block in written), self._scores, "score")
        if self._dropped:
            write_dropped(subset.run, self._dropped)

    def _write_files(self, subset: Subset, annotate: Annotations | None) -> Spool[Rows]:
        """Write the records as they come, unless all of them are needed first."""
        if len(self._sides) > 1 or (self._adds_weights and not subset.weighs_as_it_reads):
            subset.finish()
        for side, file in enumerate(self._sides):
            blocks = subset.records if subset.records.length else subset.stream(keep_records=False)
            write_records(self._weighed(blocks, subset), subset.run.scan.formats, side, file, annotate)
        return subset.numbers

    def _write_folder(
        self, folder: Folder, subset: Subset, annotate: Annotations | None, provenance: Any
    ) -> Spool[Rows]:
        numbers = subset.finish(keep_records=False).numbers
        order = Order(subset.run.plan.order == "rank", subset.run.plan.strategy.repeats_records)
        by_file = Spool(sort(order.applied(subset.run.plan.output_order.undone(numbers)), lambda block: block["file"]))
        summary = subset.summary(with_weights=False) | {"provenance": provenance}
        summary.pop("parts", None)  # the folder may be published, and those have words of the target
        folder.write(self._weighed(by_file, subset), subset.run.scan, order, annotate, summary)
        return by_file

    def _weighed(self, blocks: Iterable[Rows], subset: Subset) -> Iterable[Rows]:
        return subset.with_weights(blocks) if self._adds_weights else blocks


class EachFiles:
    """With --each: the folders that hold every target's subset, weights and scores.

    It checks and opens the files when it is made, unless their suffix depends on what a pipe will hold.
    """

    def __init__(
        self,
        output: Destination,
        names: list[str],
        asked: WriteChoices,
        pool: Corpus,
        plan: SelectionPlan,
        outputs: Outputs,
    ) -> None:
        for name in names:
            if not name or "/" in name or "\0" in name:
                raise UsageError(f"the target {name!r} cannot give its name to a file; call it something else")
        given = {"output": output, "output_pair": asked.output_pair, "weights": asked.weights, "scores": asked.scores}
        paths = {role: _folder(role, path) for role, path in given.items() if path is not None}
        self._folders = {role: outputs.claim_folder(path) for role, path in paths.items()}
        self._names, self._asked, self._pool, self._plan, self._outputs = names, asked, pool, plan, outputs
        self._writers = self._opened(FormatsSeen(pool)) if pool.is_files else None

    def writers(self, seen: FormatsSeen) -> list[SubsetWriter]:
        return self._writers or self._opened(seen)

    def _opened(self, seen: FormatsSeen) -> list[SubsetWriter]:
        own, *pair = self._suffixes(seen.to_write())
        endings = {"output": own, "output_pair": ".pair" + "".join(pair)}
        writers = []
        for name in self._names:
            paths: dict[str, Any] = {
                role: folder.path_of(name + endings.get(role, f".{role}.txt")) for role, folder in self._folders.items()
            }
            output = paths.pop("output")
            writers.append(SubsetWriter(output, replace(self._asked, **paths), self._pool, self._plan, self._outputs))
        return writers

    def _suffixes(self, formats: list[Format]) -> list[str]:
        """For each side: its format's, or that of JSON Lines if annotations need it, and its first file's packing."""
        annotate, suffixes = self._asked.annotations(self._pool), []
        for side, format in zip(self._pool.whole.sides, formats):
            first = side.sources[0].name if side.sources else ""
            packing = os.path.splitext(first)[1] if codec_named(first) else ""
            suffixes.append((".jsonl" if annotate and annotate.need_json(format.kind) else format.suffix) + packing)
        return suffixes or [".txt"]


def refuse_what_needs_one_target(options: Options) -> None:
    for name in FOR_ONE_TARGET:
        if name in options:
            raise UsageError(f"{flag(name)} is for one target; leave it out, or run for that target without --each")


def _folder(role: str, destination: Destination) -> str:
    """A name such as w.txt was hardly meant for a folder."""
    path = os.fspath(destination) if isinstance(destination, str | os.PathLike) else STDOUT
    is_like_a_file = not path.endswith("/") and bool(format_named(path) or codec_named(path))
    if path == STDOUT or (is_like_a_file and not is_folder_now(path)):
        raise UsageError(f"with --each, {flag(role)} names a folder, which gets a file for each target")
    return path


def select_epochs(run: PoolRun, schedule: Schedule) -> Iterator[Subset]:
    """Cut or draw each epoch's subset from the run's own, whose budget is the schedule's `start`."""
    target, best = run.target, Spool(regroup(select(run)[0]))
    population, seed = run.counts.considered(), run.state.settings.seed
    return (Subset(target, schedule.subset(best, epoch, population, seed)).finish() for epoch in range(schedule.epochs))


def write_epochs(run: PoolRun, schedule: Schedule, folder: OutputFolder, outputs: Outputs) -> list[int]:
    """Write epoch-01 and so on, with the suffix of the pool's format, and return their numbers of records.

    Only one epoch is held at a time, since each needs open files.
    """
    digits = max(len(str(schedule.epochs)), 2)
    origins = WriteChoices().annotations(run.pool)
    sizes = []
    for number, subset in enumerate(select_epochs(run, schedule), 1):
        sizes.append(len(subset))
        for side, format in enumerate(run.scan.formats.first):
            name = f"epoch-{number:0{digits}}{'-pair' if side else ''}{format.suffix}"
            with outputs.open_briefly(folder.path_of(name)) as file:
                write_records(subset.records, run.scan.formats, side, file, origins)
    return sizes
