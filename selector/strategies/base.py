"""What a strategy is, and what it may know."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from selector.errors import UsageError, flag
from selector.keywords import Options
from selector.scan.budget import Budget, Limit
from selector.scan.candidates import Candidates, cut
from selector.scan.rows import Rows
from selector.scan.stages import Needs
from selector.text.tokens import Rules, Tokens


@dataclass(frozen=True)
class Context:
    """What a strategy may know of the model and the pool."""

    seed: int
    target_words: Tokens
    rules: Rules  # by which those words were found
    log_ratios: Callable[[Rows], np.ndarray]  # log p_target / p_pool
    # Gives the weights to draw by, as a function that can be pickled. It takes the budget's share of what all the
    # candidates cost, which is above 1 if the budget exceeds the pool.
    weigher: Callable[[float], Callable[[Rows], np.ndarray]]
    weights: Callable[[Rows], np.ndarray]  # β, on the fitted sample's scale
    least_wanted: Callable[[], float]  # the score at which the wanted records end; -inf if the model cannot tell
    with_words: Callable[[Iterable[Rows]], Iterator[Rows]]  # reads the pool again, to add a column of `words`
    parts: list["Context"]  # one for each of several targets


class Strategy(ABC):
    """Spends the budget. Rows come and go in pool order, with a `key` that gives their order of rank.

    Random numbers are made from a row's `index`, so that they depend on neither blocks nor shards.
    """

    repeats_records = False  # it gives its rows the columns from which an `Order` makes copies
    weighs = False  # it gives its rows a `weight`, which takes the place of β

    @classmethod
    def asked(cls, options: Options) -> "Strategy | None":
        """Check those of the options that concern the strategy, and return it if they ask for it."""
        return None

    @property
    def needs(self) -> Needs:
        return Needs(every_record=True)

    @property
    def contenders(self) -> "Strategy":
        """A strategy that picks every row that this one could, and picks more of them for a larger budget."""
        return self

    def check(self, context: Context) -> None:  # noqa: B027 - most need nothing
        """Refuse, before the scan, a model that cannot serve."""

    def check_budget(self, budget: Budget) -> None:  # noqa: B027
        """Refuse, before the scan, a budget that cannot be spent."""

    def pick(
        self, candidates: Iterable[Rows], budget: Budget, population: Callable[[], int], context: Context
    ) -> Iterator[Rows]:
        """Yield the chosen rows. A threshold says how many to take, and the strategy says which."""
        rows = Candidates.of(candidates)
        amount = budget.limit(population()) if budget.is_size else rows.passing(budget).total()
        return self.spend(rows, Limit(amount, bool(budget.tokens)), context)

    @abstractmethod
    def spend(self, rows: Candidates, limit: Limit, context: Context) -> Iterator[Rows]:
        """Yield rows that cost no more than the limit."""


def check_apart(options: Options, name: str, *others: str) -> None:
    """Refuse an option beside any of the others."""
    for other in others:
        if name in options and other in options:
            raise UsageError(f"{flag(name)} and {flag(other)} cannot be combined")


def check_needs(options: Options, name: str, needed: str) -> None:
    if name in options and needed not in options:
        raise UsageError(f"{flag(name)} needs {flag(needed)}")


class Top(Strategy):
    """The plain strategy: the best records."""

    needs = Needs()

    @classmethod
    def asked(cls, options: Options) -> "Top":
        return cls()

    def pick(
        self, candidates: Iterable[Rows], budget: Budget, population: Callable[[], int], context: Context
    ) -> Iterator[Rows]:
        return cut(candidates, budget, population)

    def spend(self, rows: Candidates, limit: Limit, context: Context) -> Iterator[Rows]:
        return rows.best(limit)
