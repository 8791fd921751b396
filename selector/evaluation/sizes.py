"""The table of sizes: what each threshold would select, and how good a language model that would make.

Records, tokens, thresholds and examples are those of the run's own model and filters. That model has seen all of the
target, so perplexity is of as many tokens as ranked by a second model, which has not seen the target's last fifth.
"""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selector.corpus.batch import Batch
from selector.errors import DataError, UsageError
from selector.evaluation.heldout import (
    CURVE_POINTS,
    CURVE_TOKENS,
    Curve,
    HeldOut,
    best_point,
    read_reference,
    shuffled,
    split_target,
)
from selector.files.spool import Spool
from selector.formats.strings import offsets_of
from selector.keywords import Options
from selector.model.model import Model
from selector.model.preparing import as_plain_as, without_repeats
from selector.native import release_freed
from selector.pipeline.run import PoolRun
from selector.pipeline.select import select
from selector.pipeline.subset import Subset
from selector.progress import log
from selector.result_tables import BEST, CUTOFF, OWN
from selector.scan.budget import Budget, tokens_of
from selector.scan.rows import Rows, column, regroup
from selector.scan.scan import Scan
from selector.strategies.base import Top
from selector.text.text import Text
from selector.text.tokens import take_runs
from selector.threads import ordered_map

ONE_RANKING = "--sizes is for one target, a method and the whole pool: no --share, --shard or --use-scores"
EXAMPLE_CHARACTERS = 300
NEAR = 1.15  # a row is left out if a marked one is within this factor of its size


@dataclass(frozen=True)
class Sizes:
    rows: list[dict[str, Any]]  # as in the summary, the smallest first
    chance: Curve  # of random subsets


@dataclass(frozen=True)
class _SecondFit:
    """A model that has not seen some of the target, and that part."""

    model: Model
    heldout: HeldOut
    chance: Curve

    @classmethod
    def of(cls, run: PoolRun) -> "_SecondFit | None":
        """Return nothing if the target is not at hand, or is too small to hold a part out."""
        fit, seed = run.state.fit, run.state.settings.seed
        if not (fit and fit.targets and fit.again):
            return None
        try:
            reference = read_reference(run.pool, seed)
            kept, held = split_target(as_plain_as(without_repeats(fit.targets[0]), reference, "target"))
            words = reference.sides[0].words
            del reference  # the fit is when memory is scarcest
            release_freed()
            model = fit.again([kept]).model
        except DataError:
            return None
        heldout = HeldOut(held.sides[0].words, words)
        return cls(model, heldout, heldout.curve(shuffled(words, seed)))


class _Ranking:
    """The best of the records that pass the run's filters, up to `CURVE_TOKENS`."""

    def __init__(self, run: PoolRun, second: _SecondFit | None) -> None:
        scan, rows, is_whole = _best_rows(run)
        scores = column(rows, "score", np.float32)
        self._order = np.argsort(-scores, kind="stable")
        self._indices = column(rows, "index", np.int64)[self._order]
        self._scores = scores[self._order]
        self._tokens = np.cumsum(_budget_tokens(rows)[self._order])
        # A threshold cannot part equal scores, and the last of these may have equals that did not fit.
        self._ends = np.flatnonzero(np.append(self._scores[1:] < self._scores[:-1], is_whole and len(scores) > 0)) + 1
        self._lengths = column(rows, "tokens", np.int64)
        self._texts: Spool[Rows] = Spool()
        self._second, self._workers = second, run.state.resources.workers
        self._read(scan, rows)

    def _read(self, scan: Scan, rows: Spool[Rows]) -> None:
        """Keep the texts on disk, and their words in memory in the second fit's order."""
        second = self._second

        def describe(both: tuple[Rows, Batch]) -> tuple[Rows, np.ndarray]:
            block, sides = both[0], [Text(strings) for strings in both[1].texts()]
            block = block.only("index").plus(text=sides[0].strings.shorten(4 * EXAMPLE_CHARACTERS))
            if not second:
                return block, np.empty(0, np.int32)
            block = block.plus(score=second.model.score(sides), hash=sides[0].fingerprints)
            return block, second.heldout.numbered(sides[0].words)

        offsets = offsets_of(self._lengths + 1)
        words, filled = np.empty(offsets[-1] if second else 0, np.int32), 0
        for block, own in ordered_map(describe, scan.with_batches(rows), self._workers):
            self._texts.append(block)
            words[filled : filled + len(own)] = own
            filled += len(own)
        if second:
            order = np.argsort(-column(self._texts, "score", np.float32), kind="stable")
            self._offsets = offsets_of(self._lengths[order] + 1)
            self._words = take_runs(words, offsets[order], self._offsets)
            # Held-out records that the pool has would favour whichever size first takes them in.
            self._heldout = second.heldout.without(column(self._texts, "hash", np.uint64))

    def halvings(self) -> list[int]:
        """Return numbers of records whose tokens about halve, from the most that there are."""
        totals = self._tokens[self._ends - 1]
        fitting = np.searchsorted(totals, totals[-1] / 2 ** np.arange(CURVE_POINTS), "right") if len(totals) else []
        return sorted({int(self._ends[count - 1]) for count in fitting if count})

    def reaching(self, threshold: float) -> int | None:
        """Return how many records reach the threshold, if some do and all of them are here."""
        count = int(np.count_nonzero(self._scores >= np.float32(threshold)))
        return count if count in self._ends else None

    def starts_with(self, subset: Subset) -> bool:
        if not 0 < len(subset) <= len(self._indices):
            return False
        return np.array_equal(np.sort(column(subset.numbers, "index", np.int64)), np.sort(self._indices[: len(subset)]))

    def tokens(self, records: int) -> int:
        return int(self._tokens[records - 1])

    def rows(self, counts: list[int]) -> list[dict[str, Any]]:
        examples = _texts_at(self._texts, self._indices[np.array(counts, int) - 1])
        tokens = [int(self._lengths[self._order[:records]].sum()) for records in counts]
        # Sizes halve, so with the largest first two threads finish together. More would only take memory.
        perplexities = list(ordered_map(self._perplexity, reversed(tokens), min(self._workers, 2)))
        return [
            {
                "records": records,
                "tokens": self.tokens(records),
                "threshold": self._threshold(records),
                "perplexity": perplexity,
                "example": examples[self._indices[records - 1]][:EXAMPLE_CHARACTERS],
                "marks": [],
            }
            for records, perplexity in zip(counts, reversed(perplexities))
        ]

    def _threshold(self, records: int) -> float | None:
        """Return a number of few digits that just so many records reach, if there is one."""
        if records not in self._ends:
            return None
        lowest = self._scores[records - 1]
        below = self._scores[records] if records < len(self._scores) else -np.inf
        rounded = (float(f"{np.floor(float(lowest) * 10**digits) / 10**digits:.{digits}f}") for digits in range(3, 12))
        return next((each for each in rounded if below < np.float32(each) <= lowest), float(lowest))

    def _perplexity(self, tokens: int) -> dict[str, float] | None:
        if not (self._second and self._heldout):
            return None
        totals = self._offsets - np.arange(len(self._offsets))
        records = max(int(np.searchsorted(totals, tokens, "right")) - 1, 1)
        return self._heldout.perplexity(self._words[: self._offsets[records]])


def wants_sizes(options: Options) -> bool:
    """Say whether the pool will be read again, and refuse at once a table that cannot be made."""
    if "sizes" in options and options.keys() & {"share", "shard", "use_scores"}:
        raise UsageError(ONE_RANKING)
    return "sizes" in options or "report" in options


def sizes_asked(subset: Subset, options: Options) -> Sizes | None:
    """Return the table of a finished subset. A report does without one where there is no one ranking."""
    run = subset.run
    has_one_ranking = run.plan.uses_model and not subset.target.part_names and not run.state.resources.shard
    if "sizes" in options and not has_one_ranking:
        raise UsageError(ONE_RANKING)
    return _measure(subset) if wants_sizes(options) and has_one_ranking else None


def _measure(subset: Subset) -> Sizes:
    with _without_warnings():
        second = _SecondFit.of(subset.run)
        ranking = _Ranking(subset.run, second)
        cutoff = subset.run.state.model.usable_cutoff()
    marked = {
        CUTOFF: ranking.reaching(cutoff.threshold) if cutoff else None,
        OWN: len(subset) if ranking.starts_with(subset) else None,
    }
    counts = set(filter(None, marked.values()))
    halvings = ranking.halvings()
    apart = [each for each in halvings if all(_ratio(ranking.tokens(each), ranking.tokens(n)) > NEAR for n in counts)]
    rows = ranking.rows(sorted({*counts, *apart, *halvings[-1:]}))

    measured = [row for row in rows if row["perplexity"]]
    marked[BEST] = best_point(measured)["records"] if measured else None
    for row in rows:
        row["marks"] = [mark for mark in (CUTOFF, BEST, OWN) if marked[mark] == row["records"]]
    if len(subset) and not marked[OWN]:
        rows.append(_unranked_row(subset))
    return Sizes(sorted(rows, key=lambda row: row["tokens"]), second.chance if second else [])


def _best_rows(run: PoolRun) -> tuple[Scan, Spool[Rows], bool]:
    """Return a scan, its best rows in pool order, and whether they are all that pass the filters."""
    # The scores are those that a run with --threshold gives, since a --rerank shortlist depends on the budget.
    plan = replace(run.plan, strategy=Top(), budget=Budget(threshold=-np.inf), order="pool", lists_dropped=False)
    again = PoolRun(run.state, run.pool, plan)
    again.plan = replace(again.plan, budget=Budget(tokens=CURVE_TOKENS))
    rows = Spool(regroup(select(again, fetch=False)[0]))
    tokens = _budget_tokens(rows)
    is_whole = again.counts.totals["tokens"] <= CURVE_TOKENS and tokens.sum() + tokens.max(initial=0) <= CURVE_TOKENS
    return again.scan, rows, is_whole


def _budget_tokens(rows: Iterable[Rows]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int64), *map(tokens_of, rows)])


def _unranked_row(subset: Subset) -> dict[str, Any]:
    """Describe a subset that is not the top of the ranking, or that reaches beyond the part measured."""
    selected = subset.summary(with_weights=False)["selected"]
    cutoff = subset.target.cutoff
    is_cut = isinstance(subset.run.plan.strategy, Top)
    return {
        "records": selected["records"],
        "tokens": selected["tokens"],
        "threshold": (cutoff.threshold if cutoff else subset.run.plan.budget.threshold) if is_cut else None,
        "perplexity": None,
        "example": None,
        "marks": [CUTOFF, OWN] if cutoff and is_cut else [OWN],
    }


def _texts_at(blocks: Iterable[Rows], indices: np.ndarray) -> dict[int, str]:
    found = (block.where(np.isin(block["index"], indices)) for block in blocks)
    return {index: text for block in found for index, text in zip(block["index"].tolist(), block["text"].texts())}


def _ratio(one: int, other: int) -> float:
    return max(one, other) / min(one, other)


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    """The run has given its warnings, and the second fit and scan would only repeat them with other figures."""

    def is_kept(record: logging.LogRecord) -> bool:
        return record.levelno != logging.WARNING

    log.addFilter(is_kept)
    try:
        yield
    finally:
        log.removeFilter(is_kept)
