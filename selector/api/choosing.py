"""From a scan to the chosen rows: filters, the pick, the records and their order."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from selector.api.choice import Choice
from selector.api.model import Mixture, Model
from selector.api.picking import Picker
from selector.api.tally import Tally
from selector.corpus.corpus import Corpus
from selector.corpus.score_files import read_numbers
from selector.corpus.spool import Spool
from selector.errors import DataError, UsageError
from selector.methods.ranker import Reranker
from selector.ngrams.text import texts_of
from selector.progress import log
from selector.runners.scan import Scan, revisit, with_records
from selector.selection.budget import Budget
from selector.selection.cutoff import find_cutoff
from selector.selection.duplicates import without_repeats
from selector.selection.overlap import Overlap
from selector.selection.rows import Rows, best_first, regroup


class Chooser:
    """One pass, or more, over a pool. `facts` fills as the rows are read."""

    def __init__(self, model: Model, pool: Corpus, choice: Choice, workers: int, shortlist: int | None) -> None:
        self.model, self.pool, self.choice, self.workers = model, pool, choice, workers
        self.budget = choice.budget()
        self.tally = Tally(pool, [part.target_words for part in model.parts])
        self._facts: dict[str, Any] = {}
        excluded = None if choice.exclude is None else texts_of(Corpus.of(choice.exclude), "reading the test set")
        overlap = None if excluded is None else Overlap.with_texts(excluded, choice.exclude_ngram)
        self._scan = Scan(None, overlap=overlap, label=None if choice.stratify is None else str(choice.stratify))
        if isinstance(model.ranker, Mixture) and (
            not self.budget.is_size or choice.replace or choice.has("use_scores")
        ):
            raise UsageError("--share needs -k, --fraction or --tokens, and takes neither --replace nor --use-scores")
        if isinstance(model.ranker, Reranker) and not choice.has("use_scores"):
            self._fit_shortlist(model.ranker, Budget(k=shortlist) if shortlist else self.budget.times(2))

    def facts(self) -> dict[str, Any]:
        return {"settings": self.model.settings, "pool": dict(self.tally.counts)} | self._facts

    def _fit_shortlist(self, reranker: Reranker, shortlist: Budget) -> None:
        """A pass with the first method alone finds the score at which the shortlist ends."""
        if shortlist.given:
            tally = Tally(self.pool, [])
            scanned = replace(self._scan, ranker=reranker.first).over(self.pool, self.workers, again=True)
            listed = shortlist.cut(self._eligible(tally.count(scanned), tally), lambda: tally.counts["records"])
            floor = min((float(block["score"].min()) for block in listed if len(block)), default=reranker.floor)
            self.model = self.model.with_reranker(replace(reranker, floor=floor))

    def scan(self, with_records: bool = False, again: bool = False) -> Iterator[Rows]:
        """Every record of the pool."""
        saved = self.choice.use_scores
        scan = replace(self._scan, ranker=self.model.ranker if saved is None else None, with_records=with_records)
        blocks = scan.over(self.pool, self.workers, again)
        return self.tally.count(blocks if saved is None else _with_saved_scores(blocks, saved))

    def candidates(self, with_records: bool, again: bool) -> Iterator[Rows]:
        if not self.budget.given:
            cutoff = find_cutoff(self.model.target_scores, self.model.live_sample_scores)
            self._facts["cutoff"], self.budget = asdict(cutoff), Budget(threshold=cutoff.threshold)
        return self.tally.count_copies(self._eligible(self.scan(with_records, again), self.tally))

    def chosen(self, picker: Picker) -> Iterator[Rows]:
        # Where most records can be ruled out as they come, the rest ride along, and the pool is not read again.
        carried = picker.is_plain and self.budget.fraction is None and not self.choice.dedup
        candidates = self.candidates(with_records=carried, again=not carried)
        chosen = picker.pick(candidates, self.budget, lambda: self.tally.counts["records"])
        if not carried:
            chosen = self.collect(chosen)
        order = self.choice.order or ("rank" if self.choice.threshold is None else "pool")
        yield from self._check_size(best_first(chosen) if order == "rank" else chosen)

    def collect(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        return (with_records(*both) for both in revisit(Spool(regroup(blocks)), self.pool))

    def _eligible(self, blocks: Iterable[Rows], tally: Tally) -> Iterator[Rows]:
        def filtered(block: Rows) -> Rows:
            block = block.where(block["score"] > -np.inf)
            outside = (block["tokens"] < self.choice.min_tokens) | (
                block["tokens"] > (self.choice.max_tokens or 2**31 - 1)
            )
            block = tally.drop(block.plus(key=block["score"]), outside, "outside_length_limits")
            return tally.drop(block, block["overlaps"], "excluded") if self._scan.overlap else block

        if not self.choice.dedup:
            yield from map(filtered, blocks)
            return
        rows = Spool(regroup(map(filtered, blocks)))
        tally.counts["repeats"] = rows.length
        for block in without_repeats(rows):
            tally.counts["repeats"] -= len(block)
            yield block

    def _check_size(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        kept = 0
        for block in blocks:
            kept += len(block)
            yield block
        if not kept:
            log.warning("no record was selected; loosen the budget or the filters")
        elif self.budget.k and kept < self.budget.k:
            log.warning(f"only {kept:,} records could be selected, not the {self.budget.k:,} asked for")


def _with_saved_scores(blocks: Iterable[Rows], saved: Any) -> Iterator[Rows]:
    is_file = isinstance(saved, str | os.PathLike)
    name, numbers = (saved, read_numbers(saved)) if is_file else ("use_scores", iter([np.array(saved, np.float32)]))
    waiting, records, scores = np.empty(0, np.float32), 0, 0
    for block in blocks:
        while len(waiting) < len(block) and (more := next(numbers, None)) is not None:
            if more.ndim != 1 or np.isnan(more).any():
                raise DataError(f"{name} must hold one number per record, and no NaN; -inf leaves a record out")
            waiting, scores = np.append(waiting, more), scores + len(more)
        if (records := records + len(block)) <= scores:
            yield block.plus(score=np.where(block["score"] == -np.inf, block["score"], waiting[: len(block)]))
        waiting = waiting[len(block) :]
    if (scores := scores + sum(map(len, numbers))) != records:
        raise DataError(f"{name} has {scores} scores but the pool has {records} records; give one for each, in order")
