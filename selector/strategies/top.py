"""The plain strategy: the best records."""

from collections.abc import Callable, Iterable, Iterator

from selector.keywords import Options
from selector.scan.budget import Budget, Limit
from selector.scan.candidates import Supply, cut
from selector.scan.rows import Rows
from selector.scan.stages import Needs
from selector.strategies.base import Context, Strategy


class Top(Strategy):
    needs = Needs()

    @classmethod
    def asked(cls, options: Options) -> "Top":
        return cls()

    def pick(
        self, candidates: Iterable[Rows], budget: Budget, population: Callable[[], int], context: Context
    ) -> Iterator[Rows]:
        return cut(candidates, budget, population)

    def spend(self, rows: Supply, limit: Limit, context: Context) -> Iterator[Rows]:
        return rows.best(limit)
