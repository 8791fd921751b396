"""A selection, from scores to the records in their order."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from selector.corpus.passages import Passages
from selector.errors import DataError
from selector.files.spool import Spool
from selector.methods.wanted import FEW_RECORDS, FEW_SHARE
from selector.model.model import Mixture
from selector.pipeline.candidates import with_candidates_judged
from selector.pipeline.plan import Plan
from selector.pipeline.run import Run
from selector.progress import log
from selector.scan.budget import Budget
from selector.scan.piece import Scan, with_records
from selector.scan.rows import Rows, regroup

# How many times the budget is put aside during the scan.
SPARE_FOR_FILTERS, SPARE_FOR_CHANCE = 3, 1.25


def select(run: Run, fetch: bool = True) -> Iterator[Rows]:
    """Yield the chosen rows with their records. Without `fetch`, the rows stay in pool order, each once."""
    plan, context = settled(run), run.context(run.model)
    plan.strategy.check(context)
    plan.strategy.check_budget(plan.budget)
    can_carry = carries_records(run)
    in_one_pass = fetch and plan.decides_as_it_reads and can_carry
    likely = _likely(plan, run) if fetch and can_carry and not in_one_pass else None
    scan = Scan(run.for_records(run.model.ranker), plan.needs, with_records=in_one_pass, likely=likely)

    rows: Iterable[Rows] = run.candidates(plan, scan, run.tally)
    rows = with_candidates_judged(rows, plan, run, context)
    rows = plan.strategy.pick(rows, plan.budget, run.tally.population, context)
    rows = _with_verdict(rows, run)
    if fetch and not in_one_pass:
        rows = _fetched(rows, run)
    if fetch:
        rows = run.plan.output_order.applied(rows)
    yield from _with_size_check(rows, run) if plan.warns_if_short else rows


def carries_records(run: Run) -> bool:
    are_slow_to_make = isinstance(run.pool, Passages)
    return run.runner.carries_records and run.plan.source.reads_pool and not are_slow_to_make


def settled(run: Run) -> Plan:
    """Return the plan with what only the model can say: how its targets share, and where its cut-off is."""
    if isinstance(run.model.ranker, Mixture):
        return run.plan.shared_among(run.model.ranker.shares)
    return replace(run.plan, budget=Budget(threshold=run.cutoff.threshold)) if run.cutoff else run.plan


def _likely(plan: Plan, run: Run) -> Budget | None:
    """Guess at a budget that takes in all that the plan will choose, though filters may drop some of the best."""
    if plan.strategy.needs.every_record or not plan.source.uses_model:
        return None
    if not plan.budget.fraction:
        return plan.budget.times(SPARE_FOR_FILTERS) if plan.budget.is_size else plan.budget
    sample = run.model.sample_scores
    share = plan.budget.fraction * (SPARE_FOR_FILTERS if plan.filters else SPARE_FOR_CHANCE)
    share += 3 * np.sqrt(share / len(sample))
    return Budget(threshold=float(np.quantile(sample, max(1 - share, 0), method="lower")))


def _with_verdict(rows: Iterable[Rows], run: Run) -> Iterator[Rows]:
    """A huge pool may have enough like the target although its sample had none, so the scan settles that."""
    if run.cutoff and run.cutoff.finding == "nothing":
        rows = Spool(regroup(rows))
        if rows.length < min(FEW_RECORDS, FEW_SHARE * run.tally.population()):
            raise DataError(run.cutoff.complaint)
    if run.cutoff and run.cutoff.warning:
        log.warning(run.cutoff.warning)
    yield from rows


def _fetched(rows: Iterable[Rows], run: Run) -> Iterator[Rows]:
    for block, batch in run.runner.revisit(Spool(regroup(rows)), run.pool):
        yield with_records(block, batch)


def _with_size_check(rows: Iterable[Rows], run: Run) -> Iterator[Rows]:
    kept, asked = 0, run.plan.budget.k
    for block in rows:
        kept += len(block)
        yield block
    if not kept and not run.pool.shard_of:
        log.warning("no record was selected; loosen the budget or the filters")
    elif asked and kept < asked and not run.plan.strategy.repeats_records:  # which says so itself
        log.warning(f"only {kept:,} records could be selected, not the {asked:,} asked for")
