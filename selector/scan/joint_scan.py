"""A scan for several targets, which drops the rows that are too poor for every one of them."""

import functools
from dataclasses import dataclass, field

import numpy as np

from selector.model.ranker import Joint
from selector.scan.budget import Budget, Floor, at_least
from selector.scan.counts import Tally
from selector.scan.piece import Scan
from selector.scan.rows import Rows, dropping
from selector.text.table import Table
from selector.text.text import Text

COPIES = "copies_of_target"


@dataclass(frozen=True)
class JointScan(Scan):
    floors: list[float] = field(default_factory=list)  # of each target's budget; whoever takes the rows raises them

    def _scores(self, sides: list[Text], least_exact: float) -> dict[str, np.ndarray]:
        assert isinstance(self.ranker, Joint)
        return self.ranker.columns_above(sides, list(self.floors))


@dataclass
class JointTally(Tally):
    """The filters judge a record once for all targets. Only their copies are counted apart, under their numbers."""

    targets: list[Table] = field(default_factory=list)
    floors: list[float] = field(default_factory=list)  # the scan's
    budgets: list[Budget] = field(default_factory=list)  # for a cluster, where each piece must find its own floors

    def sift(self, block: Rows) -> Rows:
        copies = self.counts[COPIES]
        rows = super().sift(block)
        if self.counts[COPIES] > copies:
            hashes = block["first_hash"][rows["key"] > -np.inf]
            hashes = hashes[self.target.contains(hashes)]
            for number, target in enumerate(self.targets):
                self.counts[f"{COPIES}{number}"] += int(np.count_nonzero(target.contains(hashes)))
        is_poor = np.ones(len(rows), bool)
        for number, floor in enumerate(self._raised_by(rows) or self.floors):
            is_poor &= rows[f"score{number}"] < np.float32(floor)
        return dropping(rows, is_poor)

    @functools.cached_property
    def _own_floors(self) -> list[Floor]:
        return list(map(Floor, self.budgets))

    def _raised_by(self, rows: Rows) -> list[float]:
        for number, floor in enumerate(self._own_floors):
            own = rows.only("index", "tokens").plus(key=rows[f"score{number}"])
            floor.see(at_least(dropping(own, rows["key"] == -np.inf), floor.key))
        return [floor.key for floor in self._own_floors]

    def take_copies(self) -> list[int]:
        """Remove each target's count of copies, and return them."""
        return [self.counts.pop(f"{COPIES}{number}", 0) for number in range(len(self.targets))]
