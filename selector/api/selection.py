"""A chosen subset, which lives on disk until it is written."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import numpy as np

from selector.corpus.batch import Records
from selector.corpus.corpus import Corpus
from selector.corpus.detect import kind_named
from selector.corpus.numbers import write_numbers
from selector.corpus.outputs import Destination, Outputs
from selector.corpus.spool import Spool
from selector.errors import UsageError
from selector.progress import log
from selector.runners.scan import RECORD_COLUMNS
from selector.selection.rows import Rows, column, regroup
from selector.weighting.flattening import Scale

ANNOTATIONS = ("score", "weight")


class Selection:
    """What `Selector.select` returns. Its arrays, and the records that `write` writes, are in the same order."""

    def __init__(
        self,
        blocks: Iterable[Rows],
        pool: Corpus,
        scale: Callable[[Callable[[], Iterable[np.ndarray]] | None], Scale],
        fixed_scale: bool,
        facts: Callable[[], dict[str, Any]],
        inputs: list[os.stat_result],
    ) -> None:
        self._streams = fixed_scale  # weights are then known before the last record is
        self._pending = filter(len, blocks)
        self._pool, self._fix_scale, self._facts, self._inputs = pool, scale, facts, inputs
        self._numbers: Spool[Rows] = Spool()
        self._records: Spool[Rows] = Spool()
        self._scale: Scale | None = None

    def _stream(self, keep: bool) -> Iterator[Rows]:
        """The rows not yet taken from the scan, remembering their numbers and, if asked, their records."""
        for block in self._pending:
            self._numbers.append(Rows(**{name: v for name, v in block.columns.items() if name not in RECORD_COLUMNS}))
            if keep:
                self._records.append(block)
            yield block

    def _finish(self) -> "Selection":
        for _ in self._stream(keep=True):
            pass
        return self

    def _scaled(self) -> Scale:
        def scores() -> Iterator[np.ndarray]:
            return (block["score"] for block in regroup(self._numbers))

        self._scale = self._scale or self._fix_scale(None if self._streams else scores)
        return self._scale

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
        return self._scaled().weights(self.scores)

    @property
    def summary(self) -> dict[str, Any]:
        """Counts and settings, as `--summary` writes them."""
        tokens = sum(int(block["tokens"].sum()) for block in self._numbers)
        lowest = min((float(block["score"].min()) for block in self._numbers), default=None)
        summary = self._facts() | {"selected": {"records": len(self), "tokens": tokens, "lowest_score": lowest}}
        return summary | ({"weights": self._scale.describe()} if self._scale else {})

    def write(
        self,
        output: Destination,
        *,
        output_pair: Destination | None = None,
        weights: Destination | None = None,
        scores: Destination | None = None,
        annotate: bool = False,
    ) -> None:
        """Write the records in the pool's format. The files appear together and whole, or not at all."""
        check_pair_output(self._pool, output_pair)
        with Outputs(self._inputs) as outputs:
            first, second, weights_file, scores_file = (
                None if path is None else outputs.open(path) for path in (output, output_pair, weights, scores)
            )
            if second or annotate and not self._streams:
                self._finish()
            for side, file in enumerate(filter(None, (first, second))):
                blocks = self._records if self._records.length else self._stream(keep=False)
                self._write_side(side, iter(blocks), file, annotate)
            if weights_file:
                write_numbers((self._scaled().weights(block["score"]) for block in self._numbers), weights_file)
            if scores_file:
                write_numbers((block["score"] for block in self._numbers), scores_file)

    def _write_side(self, side: int, blocks: Iterator[Rows], file: IO[bytes], annotate: bool) -> None:
        first = list(itertools.islice(blocks, 1))  # the format is known once the pool has been read from
        if not self._pool.formats:
            return
        format = self._pool.formats[side]
        if (named := kind_named(str(getattr(file, "name", "")))) not in (None, format.kind):
            log.warning(f"{file.name} is written as {format.kind}, the pool's format, and not as {named}")

        def records(block: Rows) -> Records:
            stored = block[RECORD_COLUMNS[side]]
            if not annotate:
                return stored
            return format.annotate(
                stored, dict(zip(ANNOTATIONS, (block["score"], self._scaled().weights(block["score"]))))
            )

        format.write(map(records, itertools.chain(first, blocks)), file, ANNOTATIONS if annotate else ())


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
