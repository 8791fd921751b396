"""A selection for each target, from one scan to the records in their order."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from selector.errors import DataError
from selector.files.spool import Spool
from selector.methods.wanted import FEW_RECORDS, FEW_SHARE
from selector.model.inputs import about
from selector.model.model import Model
from selector.model.ranker import OWN_COLUMNS
from selector.pipeline.later_filters import after_candidate_filters, after_pool_filters
from selector.pipeline.plan import SelectionPlan
from selector.pipeline.run import PoolRun, TargetRun
from selector.progress import log
from selector.scan.budget import Budget, at_least
from selector.scan.candidates import Candidates
from selector.scan.counts import COPIES
from selector.scan.piece import ScanPlan
from selector.scan.rows import Rows, in_pool_order, regroup, with_records
from selector.scan.scan import Scan

# How many times the budget is put aside during the scan.
SPARE_FOR_FILTERS, SPARE_FOR_CHANCE = 3, 1.25


def select(run: PoolRun, fetch: bool = True) -> list[Iterable[Rows]]:
    """Return each target's chosen rows with their records. Without `fetch`, they stay in pool order, each once."""
    plans = [_checked_plan(target) for target in run.targets]
    scan = run.start_scan(_scan_plan(run, plans, fetch))
    if run.state.each:
        chosen: list[Iterable[Rows]] = []
        for target, plan, rows in zip(run.targets, plans, _by_target(run, plans[0])):
            with about(target.name):
                chosen.append(Spool(regroup(_chosen(rows, plan, target))))
        chosen = _fetched_together(chosen, scan) if fetch else chosen
    else:
        is_streamed = plans[0].decides_as_it_reads and plans[0].budget.threshold is not None
        rows = _chosen(scan.rows() if is_streamed else scan.candidates(), plans[0], run.target)
        chosen = [itertools.starmap(with_records, scan.with_batches(rows)) if fetch else rows]
    return list(map(run.plan.output_order.applied, chosen)) if fetch else chosen


def _checked_plan(target: TargetRun) -> SelectionPlan:
    with about(target.name):
        plan = target.settled_plan()
        plan.strategy.check(target.context(target.model))
        plan.strategy.check_budget(plan.budget)
        return plan


def _scan_plan(run: PoolRun, plans: list[SelectionPlan], fetch: bool) -> ScanPlan:
    plan = run.scan_plan([each.budget_of_scan for each in plans])
    if not fetch or plans[0].strategy.needs.every_record:
        return plan
    if plans[0].decides_as_it_reads:
        return replace(plan, keeps_records=True)
    if not run.plan.uses_model:
        return plan
    guesses = [_likely(own, target.model) for own, target in zip(plans, run.targets)]
    return replace(plan, keeps_records=True, guesses=guesses)


def _likely(plan: SelectionPlan, model: Model) -> Budget:
    """Guess at a budget that takes in all that the plan will choose, though filters may drop some of the best."""
    if not plan.budget.fraction:
        return plan.budget.times(SPARE_FOR_FILTERS) if plan.budget.is_size else plan.budget
    sample = model.sample_scores
    share = plan.budget.fraction * (SPARE_FOR_FILTERS if plan.filters else SPARE_FOR_CHANCE)
    share += 3 * np.sqrt(share / len(sample))
    return Budget(threshold=float(np.quantile(sample, max(1 - share, 0), method="lower")))


def _chosen(rows: Iterable[Rows], plan: SelectionPlan, target: TargetRun) -> Iterator[Rows]:
    context, counts = target.context(target.model), target.counts
    if plan.needs.every_record:
        rows = after_pool_filters(Candidates.of(rows), plan, counts)
        rows = after_candidate_filters(rows, plan, target.run.scan, counts, context)
    rows = _with_verdict(plan.strategy.pick(rows, plan.budget, counts.considered, context), target)
    return _with_size_check(rows, target.run) if plan.warns_if_short else rows


def _with_verdict(rows: Iterable[Rows], target: TargetRun) -> Iterator[Rows]:
    """A huge pool may have enough like the target although its sample had none, so the scan settles that."""
    if target.cutoff and target.cutoff.finding == "nothing":
        rows = Spool(regroup(rows))
        if rows.length < min(FEW_RECORDS, FEW_SHARE * target.counts.considered()):
            raise DataError(target.cutoff.complaint)
    if target.cutoff and target.cutoff.warning:
        log.warning(target.cutoff.warning)
    yield from rows


def _with_size_check(rows: Iterable[Rows], run: PoolRun) -> Iterator[Rows]:
    kept, asked = 0, run.plan.budget.k
    for block in rows:
        kept += len(block)
        yield block
    if not kept and not run.pool.shard_of:
        log.warning("no record was selected; loosen the budget or the filters")
    elif asked and kept < asked and not run.plan.strategy.repeats_records:  # which says so itself
        log.warning(f"only {kept:,} records could be selected, not the {asked:,} asked for")


def _by_target(run: PoolRun, plan: SelectionPlan) -> list[Iterable[Rows]]:
    """Deal out the scan's rows and counts. If every row is a candidate, the columns that all share are kept once."""
    numbered = [f"{name}{number}" for name in OWN_COLUMNS for number in range(len(run.targets))]
    shared, spools = Spool[Rows](), [Spool[Any]() for _ in run.targets]
    for block in regroup(run.scan.rows()):
        common = block.without("score", "key", *numbered)
        if not plan.decides_as_it_reads:
            shared.append(common)
        for number, spool in enumerate(spools):
            own = run.own_columns(block, number)
            if plan.decides_as_it_reads:
                spool.append(at_least(_ranked(common, own), run.scan.floors.keys[number]))
            else:
                spool.append(own)
    for number, target in enumerate(run.targets):
        target.counts.merge(run.counts)
        target.counts.totals[COPIES] = run.counts.copies[number]
    return [spool if plan.decides_as_it_reads else map(_ranked, shared, spool) for spool in spools]


def _ranked(common: Rows, own: dict[str, np.ndarray]) -> Rows:
    return common.plus(**own, key=own["score"])


def _fetched_together(chosen: list[Iterable[Rows]], scan: Scan) -> list[Iterable[Rows]]:
    """Add the records to every target's rows, which are in pool order."""

    def owned(block: Rows, number: int) -> Rows:
        """All get the same columns, though only some targets have parts."""
        return block.plus(
            owner=np.full(len(block), number), part=block.columns.get("part", np.zeros(len(block), np.int8))
        )

    wanted = (owned(block, number) for number, rows in enumerate(chosen) for block in rows)
    found = scan.with_batches(in_pool_order(wanted))
    fetched = [Spool[Rows]() for _ in chosen]
    for block in regroup(with_records(*both) for both in found):
        for number in np.unique(block["owner"]):
            fetched[number].append(block.where(block["owner"] == number).without("owner"))
    return list(fetched)
