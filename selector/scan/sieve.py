"""What the threads do with scored rows, so that only candidates reach the one thread that makes the cut."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from selector.files.spool import Spool
from selector.scan.budget import BINS, Budget, Floor, at_least, histogram
from selector.scan.counts import Findings, Tally
from selector.scan.rows import Rows
from selector.threads import ordered_map


class Sifted(NamedTuple):
    rows: Rows
    findings: Findings
    held_at: int | None = None  # where the rows wait, if they do


class Sieve:
    """Counts and filters rows, and drops those that the budget has already ruled out."""

    def __init__(self, tally: Tally, budget: Budget) -> None:
        self._tally, self._floor = tally, Floor(budget)

    @property
    def least_exact(self) -> float:
        """Nobody looks at a score below the floor, unless it is listed as that of a dropped record."""
        return -np.inf if self._tally.lists_dropped and self._tally.filters else self._floor.key

    def sift(self, block: Rows) -> Sifted:
        """Any thread may call this."""
        tally = replace(self._tally)
        rows = at_least(tally.sift(block), self._floor.key)
        self._floor.see(rows)
        return Sifted(rows, tally.findings)

    def accept(self, sifted: Sifted, start: int) -> None:
        """Take a result in its turn. `start` is the index of its piece's first record."""
        self._tally.merge(sifted.findings, start)

    def held_back(self, workers: int) -> Iterator[Rows]:
        """Yield the candidates that could be told only once the scan was complete."""
        return iter(())


class FractionSieve(Sieve):
    """A fraction's size is known only at the end, so all rows wait on disk, and the threads then go through them."""

    def __init__(self, tally: Tally, budget: Budget) -> None:
        super().__init__(tally, budget)
        self._budget = budget
        self._held: Spool[Rows] = Spool()
        self._places: list[tuple[int, int]] = []  # in pool order: where rows wait, and their piece's start
        self._totals, self._adding = np.zeros(BINS), threading.Lock()

    def sift(self, block: Rows) -> Sifted:
        rows, findings, _ = super().sift(block)
        amounts = histogram(rows, by_tokens=False)
        with self._adding:
            self._totals += amounts
        return Sifted(rows.take(np.arange(0)), findings, self._held.append(rows))

    def accept(self, sifted: Sifted, start: int) -> None:
        super().accept(sifted, start)
        assert sifted.held_at is not None
        self._places.append((sifted.held_at, start))

    def held_back(self, workers: int) -> Iterator[Rows]:
        lowest = self._budget.lowest(self._totals, self._tally.population())

        def candidates(place: tuple[int, int]) -> Rows:
            rows = at_least(self._held.at(place[0]), lowest)
            return rows.plus(index=rows["index"] + place[1])

        return ordered_map(candidates, self._places, workers)


def sieve_for(tally: Tally, budget: Budget) -> Sieve:
    return (FractionSieve if budget.fraction else Sieve)(tally, budget)
