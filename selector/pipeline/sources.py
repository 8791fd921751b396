"""Where each record's score comes from."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selector.corpus.corpus import Corpus
from selector.errors import DataError
from selector.files.urls import without_secrets
from selector.formats.score_files import read_numbers
from selector.scan.budget import Budget
from selector.scan.candidates import Supply
from selector.scan.counts import Tally
from selector.scan.piece import Scan
from selector.scan.rows import Rows
from selector.scan.runner import Runner


class ScoreSource(ABC):
    uses_model: bool  # and so gives β, a cut-off, and scores for a shard alone
    reads_pool = True  # and so can bring the records along

    def every_record(self, scan: Scan, pool: Corpus, runner: Runner) -> Iterator[Rows]:
        return runner.scan(scan, pool, again=False)

    @abstractmethod
    def candidates(self, scan: Scan, pool: Corpus, runner: Runner, tally: Tally, budget: Budget) -> Iterator[Rows]:
        """Yield the rows that could still fit the budget, sifted by the tally. Others may come too."""

    def supply(self, scan: Scan, pool: Corpus, runner: Runner, tally: Tally) -> Supply:
        """Return all the rows that pass the tally."""
        return Supply.of(self.candidates(scan, pool, runner, tally, Budget()))


class ModelScores(ScoreSource):
    uses_model = True

    def candidates(self, scan: Scan, pool: Corpus, runner: Runner, tally: Tally, budget: Budget) -> Iterator[Rows]:
        return runner.candidates(scan, pool, not scan.with_records, tally, budget)

    def supply(self, scan: Scan, pool: Corpus, runner: Runner, tally: Tally) -> Supply:
        return runner.supply(scan, pool, tally)


@dataclass(frozen=True)
class SavedScores(ScoreSource):
    saved: Any  # a file or an array

    uses_model = False

    def candidates(self, scan: Scan, pool: Corpus, runner: Runner, tally: Tally, budget: Budget) -> Iterator[Rows]:
        unscored = runner.scan(replace(scan, ranker=None), pool, not scan.with_records)
        return map(tally.sift, self._scored(unscored))

    def _scored(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        is_file = isinstance(self.saved, str | os.PathLike)
        name = without_secrets(os.fspath(self.saved)) if is_file else "use_scores"
        numbers = read_numbers(self.saved) if is_file else iter([np.array(self.saved, np.float32)])
        waiting = np.empty(0, np.float32)
        records = scores = 0
        for block in blocks:
            records += len(block)
            while scores < records and (more := next(numbers, None)) is not None:
                if more.ndim != 1 or np.isnan(more).any():
                    raise DataError(f"{name} must hold one number per record, and no NaN; -inf leaves a record out")
                waiting = np.append(waiting, more)
                scores += len(more)
            if records <= scores:
                yield block.plus(score=np.where(block["score"] == -np.inf, block["score"], waiting[: len(block)]))
            waiting = waiting[len(block) :]
        scores += sum(map(len, numbers))
        if scores != records:
            raise DataError(
                f"{name} has {scores} scores but the pool has {records} records; give one for each, in order"
            )
