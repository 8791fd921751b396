"""The rows that may be chosen, wherever they are held."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from selector.files.spool import Spool
from selector.scan.budget import Budget, Limit, Quotas, at_least, costs, eligible, keep_best
from selector.scan.rows import Rows, regroup

Summary = TypeVar("Summary")
Change = Callable[[Iterable[Rows]], Iterable[Rows]]
Join = Callable[[Iterable[Rows], Iterable[Rows]], Iterable[Rows]]
Judge = Callable[[Spool[Rows]], Iterable[Rows]]


class Candidates:
    """Rows in pool order. This class holds them on this machine, and a cluster in parts on its workers.

    To iterate is to fetch them all, so a stage asks for summaries and then for the best. The functions that it
    passes are pickled, and are given one part at a time.
    """

    def __init__(self, blocks: Iterable[Rows]) -> None:
        """The blocks must bear being read again."""
        self._blocks = blocks

    @staticmethod
    def of(blocks: Iterable[Rows]) -> "Candidates":
        return blocks if isinstance(blocks, Candidates) else Candidates(Spool(regroup(map(eligible, blocks))))

    def __iter__(self) -> Iterator[Rows]:
        return iter(self._blocks)

    def summaries(self, summarise: Callable[[Iterable[Rows]], Summary]) -> Iterator[Summary]:
        """Yield a summary of each part."""
        yield summarise(self)

    def changed(self, change: Change) -> "Candidates":
        """The change is made whenever the rows are read."""
        return Candidates(_Changed(change, self))

    def mapped(self, change: Callable[[Rows], Rows]) -> "Candidates":
        return self.changed(functools.partial(map, change))

    def joined(self, join: Join, others: Iterable[Rows]) -> "Candidates":
        """Apply `join` to each part and those of the other rows, also in pool order, that lie within it."""
        return Candidates(Spool(regroup(join(self, others))))

    def judged(self, judge: Judge, by: str | None) -> "Candidates":
        """Apply a `PoolFilter`'s judge. It may be shown the rows in groups, within which it finds all equal `by`."""
        rows = self._blocks if isinstance(self._blocks, Spool) else Spool(regroup(self))
        return Candidates(Spool(regroup(judge(rows))))

    def within(self, quotas: Quotas) -> Iterable[Rows]:
        """Return the rows that fit their quota, best first, and the first that does not. Others may come too."""
        return self

    def total(self, by_tokens: bool = False) -> int:
        return sum(self.summaries(functools.partial(_total, by_tokens)))

    def best(self, limit: Limit) -> Iterator[Rows]:
        """Yield the longest start of the ranking that fits the limit, in pool order."""
        return keep_best(self.within(Quotas.of(limit)), limit)

    def passing(self, budget: Budget) -> "Candidates":
        """Return the rows that reach the budget's threshold."""
        return self.mapped(functools.partial(at_least, lowest=budget.lowest_key))


def cut(blocks: Iterable[Rows], budget: Budget, population: Callable[[], int]) -> Iterator[Rows]:
    """Yield the rows to keep, in the order given. `population` is asked once all have been read."""
    if budget.threshold is None:
        rows = Candidates.of(blocks)
        return rows.best(Limit(budget.limit(population()), bool(budget.tokens)))
    if isinstance(blocks, Candidates):
        return iter(blocks.passing(budget))
    return (at_least(block, budget.lowest_key) for block in blocks)


@dataclass(frozen=True)
class _Changed:
    change: Change
    blocks: Iterable[Rows]

    def __iter__(self) -> Iterator[Rows]:
        return iter(self.change(self.blocks))


def _total(by_tokens: bool, blocks: Iterable[Rows]) -> int:
    return sum(int(costs(block, by_tokens).sum()) for block in blocks)
