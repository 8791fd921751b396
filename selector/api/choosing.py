"""From a scan to the chosen rows: filters, the pick, the records and their order."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from selector.api.choice import Choice
from selector.api.model import Mixture, Model
from selector.api.picking import Picker
from selector.corpus.corpus import Corpus
from selector.corpus.score_files import read_numbers
from selector.corpus.spool import Spool
from selector.errors import DataError, UsageError
from selector.methods.ranker import Reranker
from selector.ngrams.text import texts_of
from selector.progress import log
from selector.runners.runner import Runner
from selector.runners.scan import Scan
from selector.runners.scan import with_records as joined
from selector.runners.tally import Tally
from selector.selection.budget import Budget, eligible
from selector.selection.cutoff import Cutoff
from selector.selection.duplicates import without_repeats
from selector.selection.likeness import FEW_RECORDS, FEW_SHARE
from selector.selection.overlap import Overlap
from selector.selection.rows import Rows, best_first, regroup


class Chooser:
    """One pass, or more, over a pool. `facts` fills as the rows are read."""

    def __init__(self, model: Model, pool: Corpus, choice: Choice, runner: Runner, shortlist: int | None) -> None:
        self.model, self.pool, self.choice, self.runner = model, pool, choice, runner
        self.budget = choice.budget()
        self.tally = Tally.of([part.target_words for part in model.parts], choice.min_tokens, choice.max_tokens)
        self._facts: dict[str, Any] = {}
        excluded = None if choice.exclude is None else texts_of(Corpus.of(choice.exclude), "reading the test set")
        overlap = None if excluded is None else Overlap.with_texts(excluded, choice.exclude_ngram)
        self._scan = Scan(None, overlap=overlap, label=None if choice.stratify is None else str(choice.stratify))
        if isinstance(model.ranker, Reranker) and not choice.has("use_scores"):
            self._fit_shortlist(model.ranker, Budget(k=shortlist) if shortlist else self.budget.times(2))

    def facts(self) -> dict[str, Any]:
        return {"settings": self.model.settings, "pool": dict(self.tally.counts)} | self._facts

    def _fit_shortlist(self, reranker: Reranker, shortlist: Budget) -> None:
        """A pass with the first method alone finds the score at which the shortlist ends."""
        if shortlist.given:
            tally = replace(self.tally)
            candidates = self._candidates(replace(self._scan, ranker=reranker.first), tally, shortlist, again=True)
            listed = shortlist.cut(candidates, lambda: tally.counts["records"])
            floor = min((float(block["score"].min()) for block in listed if len(block)), default=reranker.floor)
            self.model = self.model.with_reranker(replace(reranker, floor=floor))

    def scan(self) -> Iterator[Rows]:
        """Every record of the pool."""
        blocks = self.runner.scan(replace(self._scan, ranker=self.model.ranker), self.pool, again=False)
        return self.tally.reported(map(self.tally.count, blocks), self.pool)

    def chosen(self, picker: Picker, with_records: bool = True) -> Iterator[Rows]:
        """Without records, the rows are for a folder, and so in pool order."""
        if isinstance(self.model.ranker, Mixture) and (
            not self.budget.is_size or self.choice.replace or self.choice.has("use_scores")
        ):
            raise UsageError("--share needs -k, --fraction or --tokens, and takes neither --replace nor --use-scores")
        cutoff = None if self.budget.given else self.model.cutoff()
        if cutoff:
            self._facts["cutoff"], self.budget = asdict(cutoff), Budget(threshold=cutoff.threshold)
        # Where most records can be ruled out as they come, the rest ride along, and the pool is not read again.
        carried = picker.is_plain and self.budget.fraction is None and not self.choice.dedup
        carried &= with_records and self.runner.carries_records
        scan = replace(self._scan, ranker=self.model.ranker, with_records=carried)
        candidates = self._candidates(scan, self.tally, self.budget if picker.is_plain else Budget(), again=not carried)
        chosen = picker.pick(candidates, self.budget, lambda: self.tally.counts["records"])
        chosen = _with_verdict(chosen, cutoff, self.tally) if cutoff else chosen
        if with_records and not carried:
            chosen = (joined(*both) for both in self.runner.revisit(Spool(regroup(chosen)), self.pool))
        order = self.choice.order or ("rank" if self.choice.threshold is None else "pool")
        yield from self._check_size(best_first(chosen) if with_records and order == "rank" else chosen)

    def _candidates(self, scan: Scan, tally: Tally, budget: Budget, again: bool) -> Iterator[Rows]:
        """At least the rows within the `budget`. Those that may not be chosen have a `key` of -inf."""
        blocks: Iterator[Rows]
        if (saved := self.choice.use_scores) is None:
            blocks = self.runner.candidates(scan, self.pool, again, tally, Budget() if self.choice.dedup else budget)
        else:
            unscored = self.runner.scan(replace(scan, ranker=None), self.pool, again)
            blocks = map(tally.sift, _with_saved_scores(unscored, saved))
        blocks = tally.reported(blocks, self.pool)
        return _without_repeats(blocks, tally) if self.choice.dedup else blocks

    def _check_size(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        kept = 0
        for block in blocks:
            kept += len(block)
            yield block
        if not kept and self.pool.whole is self.pool:
            log.warning("no record was selected; loosen the budget or the filters")
        elif self.budget.k and kept < self.budget.k:
            log.warning(f"only {kept:,} records could be selected, not the {self.budget.k:,} asked for")


def _with_verdict(chosen: Iterable[Rows], cutoff: Cutoff, tally: Tally) -> Iterator[Rows]:
    """A huge pool may have enough like the target although its sample had none, so the scan settles that."""
    if cutoff.finding == "nothing":
        chosen = Spool(regroup(chosen))
        if chosen.length < min(FEW_RECORDS, FEW_SHARE * tally.counts["records"]):
            raise DataError(cutoff.complaint)
    if cutoff.warning:
        log.warning(cutoff.warning)
    yield from chosen


def _without_repeats(blocks: Iterable[Rows], tally: Tally) -> Iterator[Rows]:
    rows = Spool(regroup(map(eligible, blocks)))
    tally.counts["repeats"] = rows.length
    for block in without_repeats(rows):
        tally.counts["repeats"] -= len(block)
        yield block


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
