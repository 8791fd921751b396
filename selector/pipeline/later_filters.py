"""The filters that come after the scan. The costly ones judge only the best records, until the budget is met."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from selector.corpus.batch import Batch
from selector.files.spool import Spool
from selector.pipeline.plan import SelectionPlan
from selector.scan.budget import Budget, costs, eligible
from selector.scan.candidates import Candidates
from selector.scan.counts import Counts
from selector.scan.rows import Rows, regroup, with_those_of, without_rows
from selector.scan.scan import Scan
from selector.scan.stages import CandidateFilter, PoolFilter, Records
from selector.strategies.base import Context
from selector.text.tokens import WORDS

MARGIN = 1.25  # how many more candidates are judged than seem to be needed
MIN_GROWTH, MAX_GROWTH = 2, 64  # from one round to the next


@dataclass(frozen=True)
class Round:
    """The verdicts on some candidates. All rows are in pool order."""

    judged: Spool[Rows]
    kept: Spool[Rows]
    dropped: dict[str, Spool[Rows]]  # by reason


def after_pool_filters(rows: Candidates, plan: SelectionPlan, counts: Counts) -> Candidates:
    for each in plan.filters:
        if isinstance(each, PoolFilter) and not isinstance(each, CandidateFilter):
            judged = rows.judged(each.judge, each.grouped_by)
            counts.drop_judged([], each.reason)
            for dropped in judged.summaries(functools.partial(_dropped, each.reason, counts.lists_dropped)):
                counts.merge(dropped)
            rows = judged.mapped(_without_dropped)
    return rows


def _dropped(reason: str, lists_dropped: bool, blocks: Iterable[Rows]) -> Counts:
    return Counts(lists_dropped).drop_judged(blocks, reason)


def _without_dropped(block: Rows) -> Rows:
    return eligible(block).without("matched")


def after_candidate_filters(
    rows: Candidates, plan: SelectionPlan, scan: Scan, counts: Counts, context: Context
) -> Iterable[Rows]:
    """Return rows of which the plan's strategy will choose only such as have passed its `CandidateFilter`s."""
    filters = [each for each in plan.filters if isinstance(each, CandidateFilter)]
    if not filters:
        return rows
    length = rows.total()
    supply = rows.total(by_tokens=True) if plan.budget.tokens else length

    def contenders(among: Iterable[Rows], budget: Budget, widening: float = 1) -> Spool[Rows]:
        picked = plan.strategy.contenders.pick(among, budget, counts.considered, _widened(context, widening))
        return Spool(regroup(map(_as_it_was, picked)))

    if plan.budget.is_size:
        needed = plan.budget.limit(counts.considered())
        amount = round(needed * MARGIN) + 1
    else:
        amount = needed = max(rows.passing(plan.budget).total(), 1)
    while True:
        wider = Budget(tokens=amount) if plan.budget.tokens else Budget(k=amount)
        verdicts = _judge(Spool(rows) if amount >= supply else contenders(rows, wider, amount / needed), filters, scan)
        is_all = verdicts.judged.length == length
        left = verdicts.kept if is_all or not plan.strategy.needs.every_record else _updated(rows, verdicts)
        if is_all or _is_enough(verdicts.kept, contenders(left, plan.budget), plan.budget):
            break
        got = sum(int(costs(block, bool(plan.budget.tokens)).sum()) for block in verdicts.kept)
        amount = round(amount * np.clip(MARGIN * needed / max(got, 1), MIN_GROWTH, MAX_GROWTH))

    for reason, dropped in verdicts.dropped.items():
        counts.drop_judged(dropped, reason)
    return left


def _widened(context: Context, factor: float) -> Context:
    """A wider draw holds the real one only if both are equally sharp."""
    parts = [_widened(part, factor) for part in context.parts]
    return replace(context, weigher=lambda share: context.weigher(share / factor), parts=parts)


def _as_it_was(picked: Rows) -> Rows:
    """Undo what a strategy does to its rows."""
    return picked.plus(key=picked["score"]).without("weight", "target", "mixed", "copies", "laps", "shift")


def _judge(candidates: Spool[Rows], filters: list[CandidateFilter], scan: Scan) -> Round:
    kept = Spool(regroup(scan.derive(candidates, functools.partial(_with_columns, filters))))
    dropped = {}
    for each in filters:
        judged, kept, dropped[each.reason] = each.judge(kept), Spool(), Spool[Rows]()
        for block in regroup(judged):
            block = block.without(*(name for name in each.columns if name != "counted"))
            kept.append(eligible(block).without("matched", "similarity"))
            dropped[each.reason].append(block.where(block["key"] == -np.inf))
    return Round(candidates, kept, dropped)


def _with_columns(filters: list[CandidateFilter], block: Rows, batch: Batch) -> Rows:
    records = Records(batch, WORDS)
    return block.plus(**{name: column(records) for each in filters for name, column in each.columns.items()})


def _updated(rows: Candidates, verdicts: Round) -> Candidates:
    """Return the rows without those dropped."""
    left = rows.joined(without_rows, without_rows((block.only("index") for block in verdicts.judged), verdicts.kept))
    if not any("counted" in block.columns for block in verdicts.kept):
        return left
    return left.joined(_with_counts, (block.only("index", "counted") for block in verdicts.kept))


def _with_counts(blocks: Iterable[Rows], counts: Iterable[Rows]) -> Iterator[Rows]:
    """Where a tokeniser has counted some rows, the others' own tokens stand in."""
    for block, kept in with_those_of(blocks, counts):
        counted = block["tokens"].copy()
        if kept:
            counted[np.searchsorted(block["index"], kept["index"])] = kept["counted"]
        yield block.plus(counted=counted)


def _is_enough(kept: Spool[Rows], chosen: Spool[Rows], budget: Budget) -> bool:
    """Whether all that is chosen has been judged, and it is the budget that ends the choice."""
    if any(map(len, without_rows(chosen, kept))):
        return False
    return not budget.is_size or chosen.length < kept.length
