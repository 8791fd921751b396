"""A chosen subset, which lives on disk until it is written."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.origins import Origins
from selector.errors import UsageError
from selector.files.spool import Spool
from selector.filters.dedup import repeated_share
from selector.formats.chunk import Chunk
from selector.formats.strings import Strings
from selector.model.weights import Flattening, Scale
from selector.pipeline.accounts import accounts
from selector.pipeline.annotations import origins_of
from selector.pipeline.glance import Glance
from selector.pipeline.run import Run
from selector.scan.budget import tokens_of
from selector.scan.piece import RECORD_COLUMNS
from selector.scan.rows import Rows, regroup

MANY_REPEATS = 0.1
NO_BETA = "--use-scores gives no β, which is calibrated on a method's own scores; leave out --weights and --annotate"


def texts_of(block: Rows, pool: Corpus) -> Strings:
    """Return the text of rows that have their records, in the first language."""
    return Chunk(pool.formats[0], block["record"], block["index"] + 1).text(pool.formats[0].sides[0])


class Subset:
    """Takes a run's chosen rows as they come. Their numbers are always kept, and their records on request."""

    def __init__(self, run: Run, rows: Iterable[Rows], flattening: Flattening, fixed_scale: bool = False) -> None:
        """With `fixed_scale`, weights have mean 1 over the fitted sample and not over these rows."""
        self.run = run
        self.numbers: Spool[Rows] = Spool()
        self.records: Spool[Rows] = Spool()
        self._origins = Origins(run.pool)
        self.glance = Glance(run, functools.partial(texts_of, pool=run.pool))
        self._pending = filter(len, rows)
        self._flattening, self.fixed_scale = flattening, fixed_scale

    def __len__(self) -> int:
        return self.numbers.length

    def stream(self, keep_records: bool) -> Iterator[Rows]:
        """Yield the rows that have not been taken yet."""
        before = len(self)
        for block in self._pending:
            self.numbers.append(block.without(*RECORD_COLUMNS, "line", "first_byte"))
            if "record" in block.columns:
                self.glance.see(block)
            if keep_records:
                self.records.append(block)
            yield block
        is_deduplicated = any(each.reason in ("repeats", "near_repeats") for each in self.run.plan.filters)
        if len(self) > before and not (is_deduplicated or self.run.plan.strategy.repeats_records):
            share = repeated_share(self.numbers)
            if share > MANY_REPEATS:
                message = f"{share:.0%} of the subset repeats itself; --dedup drops repeats"
                self.run.pool.reading.warn_once("repeats", message)

    def finish(self, keep_records: bool = True) -> "Subset":
        for _ in self.stream(keep_records):
            pass
        return self

    def texts(self, block: Rows) -> Strings:
        return texts_of(block, self.run.pool)

    def origins(self, block: Rows) -> dict[str, np.ndarray]:
        """Return the `file` and `line` of some of `records` and, if there are several targets, the `target`."""
        return origins_of(block, self._origins, self.run.target_names)

    @property
    def weighs_as_it_reads(self) -> bool:
        return self.fixed_scale and not self.run.plan.strategy.weighs

    def weights_of(self, block: Rows) -> np.ndarray:
        if not self.run.plan.source.uses_model:
            raise UsageError(NO_BETA)
        if self.run.plan.strategy.weighs:
            return (block["weight"] / self._mean_weight).astype(np.float32)
        return self._scale.weights(self.run.model.standing_in(block.columns))

    @functools.cached_property
    def _mean_weight(self) -> float:
        return sum(block["weight"].sum(dtype=float) for block in self.numbers) / len(self)

    @functools.cached_property
    def _scale(self) -> Scale:
        model = self.run.model
        if self.fixed_scale:
            return model.scale(self._flattening)
        return model.scale(self._flattening, Spool(model.standing_in(block.columns) for block in regroup(self.numbers)))

    def summary(self, with_weights: bool) -> dict[str, Any]:
        tokens = sum(int(tokens_of(block).sum()) for block in self.numbers)
        lowest = min((float(block["score"].min()) for block in self.numbers), default=None)
        summary = self.glance.with_counts(self.run.facts())
        summary |= {"selected": {"records": len(self), "tokens": tokens, "lowest_score": lowest}}
        summary["accounts"] = accounts(self.run, self.numbers)
        has_scale = len(self) and self.run.plan.source.uses_model and not self.run.plan.strategy.weighs
        if with_weights and has_scale:  # the gain is that of weighing the whole pool
            summary["weights"] = replace(self._scale, gain=None).describe()
        return summary
