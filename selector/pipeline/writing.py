"""The files that a subset is written to."""

from collections.abc import Iterable

from selector.corpus.corpus import Corpus
from selector.corpus.passages import Passages
from selector.errors import UsageError
from selector.files.outputs import Destination, Outputs
from selector.files.signatures import name_of
from selector.files.spool import Spool
from selector.formats.score_files import open_numbers, write_numbers
from selector.keywords import Options
from selector.pipeline.annotations import Annotations
from selector.pipeline.dropped import write_dropped
from selector.pipeline.folder import Folder, is_folder
from selector.pipeline.plan import Plan
from selector.pipeline.records import try_writing, write_records
from selector.pipeline.subset import NO_BETA, Subset
from selector.scan.rows import Rows, sort
from selector.strategies.order import Order


class SubsetWriter:
    """Checks and opens its files when it is made, which can be before the long work."""

    def __init__(self, output: Destination, options: Options, pool: Corpus, plan: Plan, outputs: Outputs) -> None:
        self._annotate = Annotations.asked(options, of_passages=isinstance(pool, Passages))
        self._adds_weights = "annotate" in options
        self.writes_weights = self._adds_weights or "weights" in options
        if self.writes_weights and not plan.source.uses_model:
            raise UsageError(NO_BETA)
        if len(pool.sides) == 2 and "output_pair" not in options:
            raise UsageError("the pool is a pair of files, so the subset is too; give --output-pair")
        if len(pool.sides) == 1 and "output_pair" in options:
            raise UsageError("--output-pair needs --pool-pair")
        self.folder = Folder(output, pool, outputs, self._annotate) if is_folder(output) else None
        sides = [] if self.folder else [output, options.get("output_pair")]
        self._sides = [outputs.open(side) for side in sides if side is not None]
        names = self.folder.names if self.folder else list(map(name_of, self._sides))
        if pool.is_files:
            try_writing(pool, names, self._annotate)
        self._weights = open_numbers(options["weights"], outputs) if "weights" in options else None
        self._scores = open_numbers(options["scores"], outputs) if "scores" in options else None
        dropped = options.get("dropped")
        self._dropped = None if dropped is None else outputs.open_as(dropped, "the dropped records", "jsonl", "text")

    def write(self, subset: Subset) -> None:
        annotate = self._annotate and self._annotate.with_targets(subset.run.target_names)
        written = (
            self._write_folder(self.folder, subset, annotate) if self.folder else self._write_files(subset, annotate)
        )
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
            write_records(self._weighed(blocks, subset), subset.run.pool, side, file, annotate)
        return subset.numbers

    def _write_folder(self, folder: Folder, subset: Subset, annotate: Annotations | None) -> Spool[Rows]:
        numbers = subset.finish(keep_records=False).numbers
        order = Order(subset.run.plan.order == "rank", subset.run.plan.strategy.repeats_records)
        by_file = Spool(sort(order.applied(subset.run.plan.output_order.undone(numbers)), lambda block: block["file"]))
        counts = subset.run.tally.by_file
        sizes = [counts[file] for file in range(len(subset.run.pool.sources))]
        summary = subset.summary(with_weights=False)
        summary.pop("parts", None)  # the folder may be published, and those have words of the target
        folder.write(self._weighed(by_file, subset), sizes, subset.run.runner, order, annotate, summary)
        return by_file

    def _weighed(self, blocks: Iterable[Rows], subset: Subset) -> Iterable[Rows]:
        return (block.plus(weight=subset.weights_of(block)) for block in blocks) if self._adds_weights else blocks
