"""A selection for each target, from one scan and at most one pass to fetch the records."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from selector.corpus.corpus import Corpus
from selector.files.spool import Spool
from selector.model.ranker import OWN_COLUMNS
from selector.model.targets import about
from selector.pipeline.joint_run import JointRun, own_columns
from selector.pipeline.run import Run
from selector.pipeline.select import carries_records, select, settled
from selector.pipeline.sources import ScoreSource
from selector.scan.budget import Budget, Floor, at_least, eligible
from selector.scan.counts import Tally
from selector.scan.joint_scan import COPIES, JointScan, JointTally
from selector.scan.piece import Scan, with_records
from selector.scan.rows import Rows, in_pool_order, regroup
from selector.scan.runner import Runner


def select_each(joint: JointRun) -> dict[str, Iterable[Rows]]:
    """Return what `select` would yield for each of the parts."""
    in_one_pass = joint.plan.decides_as_it_reads and carries_records(joint)
    chosen: dict[str, Iterable[Rows]] = {}
    sources = _scan(joint, in_one_pass)
    for name, part in joint.parts.items():
        part.plan = replace(joint.plan, source=sources.pop(0))
        with about(name):
            chosen[name] = Spool(regroup(select(part, fetch=in_one_pass)))
        part.plan = joint.plan
    if in_one_pass:
        return chosen
    fetched = _fetched(list(chosen.values()), joint)
    return {name: joint.plan.output_order.applied(rows) for name, rows in zip(chosen, fetched)}


class _Scanned(ScoreSource):
    """One target's candidates. If every record is one, the columns that all targets share are kept only once."""

    uses_model = True

    def __init__(self, number: int, within: Budget, shared: Spool[Rows] | None) -> None:
        self.floor = Floor(within)
        self._number, self._shared = number, shared
        self._rows, self._columns = Spool[Rows](), Spool[dict[str, np.ndarray]]()

    def add(self, block: Rows, common: Rows) -> None:
        own = own_columns(block, self._number)
        if self._shared is not None:
            self._columns.append(own)
            return
        rows = at_least(common.plus(**own, key=own["score"]), self.floor.key)
        self.floor.see(rows)
        self._rows.append(rows)

    def candidates(self, scan: Scan, pool: Corpus, runner: Runner, tally: Tally, budget: Budget) -> Iterator[Rows]:
        if self._shared is None:
            return (at_least(block, self.floor.key) for block in self._rows)
        return (common.plus(**own, key=own["score"]) for common, own in zip(self._shared, self._columns))


def _scan(joint: JointRun, in_one_pass: bool) -> list[_Scanned]:
    """Score and sift the pool, and give each part's tally the counts."""
    needs = joint.plan.needs
    shared = Spool[Rows]() if needs.every_record or joint.plan.budget.fraction else None
    budgets = []
    for name, part in joint.parts.items():
        with about(name):
            plan = settled(part)
            plan.strategy.check(part.context(part.model))
        budgets.append(Budget() if needs.every_record else plan.budget)

    sources = [_Scanned(number, budget, shared) for number, budget in enumerate(budgets)]
    floors = [source.floor.key for source in sources]
    tables = [part.tally.target for part in joint.parts.values()]
    tally = joint.tally = JointTally(joint.tally.target, joint.tally.filters, targets=tables, floors=floors)
    tally.budgets = budgets if joint.engine.running.ray else []
    scan = JointScan(joint.ranking, needs, in_one_pass, floors=floors)
    blocks = joint.runner.candidates(scan, joint.pool, not in_one_pass, tally, Budget())
    numbered = [f"{name}{number}" for name in OWN_COLUMNS for number in range(len(sources))]
    for block in regroup(map(eligible, tally.reported(blocks, joint.pool))):
        common = block.without("score", "key", *numbered)
        if shared is not None:
            shared.append(common)
        for number, source in enumerate(sources):
            source.add(block, common)
            floors[number] = source.floor.key

    for part, copies in zip(joint.parts.values(), tally.take_copies()):
        part.tally.merge(tally.findings, 0)
        part.tally.counts[COPIES] = copies
    return sources


def _fetched(chosen: list[Iterable[Rows]], run: Run) -> list[Spool[Rows]]:
    """Add the records to every target's rows, which are in pool order."""

    def owned(block: Rows, number: int) -> Rows:
        """All get the same columns, though only some targets have parts."""
        return block.plus(
            owner=np.full(len(block), number), part=block.columns.get("part", np.zeros(len(block), np.int8))
        )

    wanted = (owned(block, number) for number, rows in enumerate(chosen) for block in rows)
    found = run.runner.revisit(Spool(in_pool_order(wanted)), run.pool)
    fetched = [Spool[Rows]() for _ in chosen]
    for block in regroup(with_records(*both) for both in found):
        for number in np.unique(block["owner"]):
            fetched[number].append(block.where(block["owner"] == number).without("owner"))
    return fetched
