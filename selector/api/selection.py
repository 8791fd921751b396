"""A chosen subset, which lives on disk until it is written."""

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from selector.api.choosing import Chooser
from selector.api.model import NO_BETA
from selector.api.shards import Folder, is_folder
from selector.corpus.batch import Chunk
from selector.corpus.corpus import Corpus
from selector.corpus.numbers import write_numbers
from selector.corpus.outputs import Destination, Outputs
from selector.corpus.spool import Spool
from selector.corpus.strings import Strings
from selector.errors import UsageError
from selector.runners.scan import RECORD_COLUMNS
from selector.runners.writing import ANNOTATIONS, write_records
from selector.selection.duplicates import repeated_share
from selector.selection.rows import Rows, best_first, column, in_pool_order, regroup, sort
from selector.weighting.flattening import Flattening, Scale

MANY_REPEATS = 0.1


class Selection:
    """What `Selector.select` returns. Its arrays, and the records that `write` writes, are in the same order."""

    def __init__(
        self,
        blocks: Iterable[Rows],
        chooser: Chooser,
        flattening: Flattening,
        fixed_scale: bool,
        inputs: list[os.stat_result],
    ) -> None:
        self._pending, self._chooser, self._pool = filter(len, blocks), chooser, chooser.pool
        self._flattening, self._inputs = flattening, inputs + chooser.pool.files
        self._fixed_scale = fixed_scale and not chooser.choice.sample
        self._numbers: Spool[Rows] = Spool()
        self._records: Spool[Rows] = Spool()
        self._scale: Scale | None = None
        self._mean_residual = 0.0

    def _stream(self, keep: bool) -> Iterator[Rows]:
        """The rows not yet taken from the scan, remembering their numbers and, if asked, their records."""
        before = len(self)
        for block in self._pending:
            self._numbers.append(block.without(*RECORD_COLUMNS))
            if keep:
                self._records.append(block)
            yield block
        choice = self._chooser.choice
        if len(self) > before and not choice.replace and (share := repeated_share(self._numbers)) > MANY_REPEATS:
            self._pool.reading.warn_once("repeats", f"{share:.0%} of the subset repeats itself; --dedup drops repeats")

    def _finish(self, keep: bool = True) -> "Selection":
        for _ in self._stream(keep):
            pass
        return self

    def _weights_of(self, block: Rows) -> np.ndarray:
        if self._chooser.choice.has("use_scores"):
            raise UsageError(NO_BETA)
        if self._chooser.choice.sample:
            if not self._mean_residual:
                self._mean_residual = sum(each["weight"].sum(dtype=float) for each in self._numbers) / len(self)
            return (block["weight"] / self._mean_residual).astype(np.float32)

        model = self._chooser.model

        def evidence() -> Iterator[np.ndarray]:
            return (model.evidence_of(each["score"], each["tokens"]) for each in regroup(self._numbers))

        self._scale = self._scale or model.scale(self._flattening, None if self._fixed_scale else evidence)
        return self._scale.weights(model.evidence_of(block["score"], block["tokens"]))

    def __len__(self) -> int:
        return self._numbers.length

    @property
    def indices(self) -> np.ndarray:
        """Each record's position in the pool, from 0."""
        return column(self._numbers, "index", np.int64)

    @property
    def scores(self) -> np.ndarray:
        return column(self._numbers, "score", np.float32)

    @property
    def weights(self) -> np.ndarray:
        return np.concatenate([np.empty(0, np.float32), *map(self._weights_of, self._numbers)])

    @property
    def summary(self) -> dict[str, Any]:
        """Counts and settings, as `--summary` writes them."""
        tokens = sum(int(block["tokens"].sum()) for block in self._numbers)
        lowest = min((float(block["score"].min()) for block in self._numbers), default=None)
        summary = self._chooser.facts() | {"selected": {"records": len(self), "tokens": tokens, "lowest_score": lowest}}
        return summary | ({"weights": self._scale.describe()} if self._scale else {})

    def _texts(self, block: Rows) -> Strings:
        """Of the first language."""
        chunk = Chunk(self._pool.formats[0], block["record"], block["index"] + 1)
        return chunk.text(self._pool.reading.sides[0])

    def write(
        self,
        output: Destination,
        *,
        output_pair: Destination | None = None,
        weights: Destination | None = None,
        scores: Destination | None = None,
        annotate: bool = False,
    ) -> None:
        """Write the records in the pool's format. The files appear together and whole, or not at all.

        An `output` that is a folder, or ends in a slash, gets a shard for each file of the pool.
        """
        check_pair_output(self._pool, output_pair)
        with Outputs(self._inputs) as outputs:
            others = {"output_pair": output_pair, "weights": weights, "scores": scores}
            files = {name: outputs.open(path) for name, path in others.items() if path is not None}
            self._write(open_subset(output, self._pool, outputs), annotate=annotate, **files)

    def _write(
        self,
        output: IO[bytes] | Folder,
        output_pair: IO[bytes] | None = None,
        weights: IO[bytes] | None = None,
        scores: IO[bytes] | None = None,
        annotate: bool = False,
    ) -> None:
        def weighed(blocks: Iterable[Rows]) -> Iterable[Rows]:
            return (block.plus(weight=self._weights_of(block)) for block in blocks) if annotate else blocks

        numbers = self._numbers
        if isinstance(output, Folder):
            chooser, by_rank = self._finish(keep=False)._chooser, self._chooser.choice.order == "rank"
            numbers = Spool(
                sort(best_first(numbers), lambda block: block["file"]) if by_rank else in_pool_order(numbers)
            )
            sizes = [chooser.tally.by_file[file] for file in range(len(self._pool.sources))]
            output.write(weighed(numbers), sizes, chooser.runner, by_rank, annotate, self.summary)
        else:
            if output_pair or annotate and not self._fixed_scale:
                self._finish()
            for side, file in enumerate(filter(None, (output, output_pair))):
                blocks = self._records if self._records.length else self._stream(keep=False)
                write_records(weighed(blocks), self._pool, side, file, annotate)
        if weights:
            write_numbers(map(self._weights_of, numbers), weights)
        if scores:
            write_numbers((block["score"] for block in numbers), scores)


def open_subset(output: Any, pool: Corpus, outputs: Outputs) -> IO[bytes] | Folder:
    return Folder(output, pool, outputs) if is_folder(output) else outputs.open(output)


def check_annotations(pool: Corpus) -> None:
    """Try the first records, to refuse before the scan what would be refused after it."""
    if not pool.is_one_shot or pool.formats:
        for batch in itertools.islice(pool.batches("checking", again=True, whole_records=True), 1):
            batch.texts()
            good = batch.take(np.flatnonzero(~batch.skipped())[:10])
            for chunk in good.chunks:
                chunk.format.annotate(chunk.records, dict.fromkeys(ANNOTATIONS, np.zeros(len(good), np.float32)))


def check_pair_output(pool: Corpus, output_pair: object) -> None:
    if len(pool.sides) == 2 and output_pair is None:
        raise UsageError("the pool is a pair of files, so the subset is too; give --output-pair")
    if len(pool.sides) == 1 and output_pair is not None:
        raise UsageError("--output-pair needs --pool-pair")
