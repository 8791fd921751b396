"""Dynamic data selection (van der Wees et al. 2017): a different subset for each epoch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from selector.errors import UsageError, check_range
from selector.files.spool import Spool
from selector.scan.budget import Limit, keep_best
from selector.scan.rows import Rows
from selector.strategies.sample import by_priority


@dataclass(frozen=True)
class Schedule:
    """In the paper, `start` is α, `decay` β and `every` η."""

    epochs: int
    strategy: str = "gradual"
    start: float = 0.5
    decay: float = 0.7
    every: int = 2
    draw: float = 0.2

    def __post_init__(self) -> None:
        check_range("epochs", self.epochs, 1, 200)
        check_range("every", self.every, 1)
        for name in ("start", "decay", "draw"):
            check_range(name, getattr(self, name), 1e-9, 1)
        if self.strategy == "sample" and self.draw > self.start:
            raise UsageError("--draw cannot be more than --start, the share that is drawn from")

    def size(self, epoch: int, population: int) -> int:
        """Epochs count from 0."""
        share = self.draw if self.strategy == "sample" else self.start * self.decay ** (epoch // self.every)
        return max(int(share * population + 1e-9), 1)

    def subset(self, best: Spool[Rows], epoch: int, population: int, seed: int) -> Iterator[Rows]:
        """`best` is the best `start` of the pool; the result keeps its order."""
        blocks: Iterator[Rows] = (block.plus(key=block["score"]) for block in best)
        if self.strategy == "sample" and best.length:
            low, high = min(block["score"].min() for block in best), max(block["score"].max() for block in best)
            heights = (
                b.plus(weight=(b["score"] - low) / (high - low) if high > low else np.ones(len(b))) for b in best
            )
            blocks = (by_priority(block, seed + (epoch << 32)) for block in heights)
        kept = keep_best(blocks, Limit(self.size(epoch, population), by_tokens=False))
        return (block.without("weight") for block in kept)
