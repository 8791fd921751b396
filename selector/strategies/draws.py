"""Random draws without replacement, by priority sampling.

A record's priority is its weight over a uniform number, and the highest are taken. So its chance is in proportion to
its weight, and it is certain once that weight reaches the lowest priority taken.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from selector.files.spool import Spool
from selector.keywords import Options
from selector.scan.budget import Limit
from selector.scan.candidates import Supply
from selector.scan.rows import Rows, regroup
from selector.scan.stages import Needs
from selector.strategies.base import Context, Strategy, check_apart
from selector.strategies.luck import luck
from selector.strategies.strata import Strata
from selector.strategies.top import Top

LEAST_WEIGHT = 1e-37  # so that a budget can be filled when all the records that weigh anything are used up


@dataclass(frozen=True)
class Sample(Strategy):
    """Draws as sharply as the budget allows. The rows drawn get a `weight`: what is left of β for training to apply."""

    take_first: Strategy  # of the rows, once they are ranked by priority

    weighs = True

    @classmethod
    def asked(cls, options: Options) -> "Sample | None":
        check_apart(options, "use_scores", "sample")
        check_apart(options, "scale", "sample")
        return cls(Strata.asked(options) or Top()) if "sample" in options else None

    @property
    def needs(self) -> Needs:
        return replace(self.take_first.needs, every_record=True)

    def spend(self, rows: Supply, limit: Limit, context: Context) -> Iterator[Rows]:
        share = limit.share_of(rows.total(limit.by_tokens))
        ranked = weighed(rows, share, context).mapped(functools.partial(by_priority, seed=context.seed))
        drawn = Spool(regroup(self.take_first.spend(ranked, limit, context)))
        blocks = with_residual_weights(drawn, context.weights, limit, takes_all=share >= 1)
        return (block.plus(key=block["score"]) for block in blocks)


def weighed(rows: Supply, share: float, context: Context) -> Supply:
    """Add the `weight` to draw by. The share is rounded, so that a filter's dropping a few rows leaves it as it was."""
    return rows.mapped(functools.partial(_weighed, context.weigher(float(f"{share:.2g}"))))


def _weighed(weights: Callable[[Rows], np.ndarray], block: Rows) -> Rows:
    return block.plus(weight=np.maximum(weights(block), LEAST_WEIGHT).astype(np.float32))


def by_priority(block: Rows, seed: int) -> Rows:
    weights = np.maximum(block["weight"], LEAST_WEIGHT, dtype=float)
    return block.plus(key=np.log(weights / luck(block, seed, b"draw")).astype(np.float32))


def with_residual_weights(
    drawn: Spool[Rows], beta: Callable[[Rows], np.ndarray], limit: Limit, takes_all: bool
) -> Iterator[Rows]:
    """Records that came by chance weigh alike, since the draw has applied their weight. Certain ones keep a higher β.

    For a draw in proportion to β, that is β / P(drawn). For a sharper one, that ratio would undo the sharpening, and
    give the most weight to the worst records. The mean is 1, so that several targets keep their shares.
    """
    least = max(0 if takes_all else _weight_by_chance(drawn, beta), LEAST_WEIGHT)
    lifted = Spool(block.plus(weight=np.maximum(beta(block), least, dtype=float)) for block in drawn)
    mean = sum(block["weight"] @ limit.costs(block) for block in lifted) / max(limit.cost_of(lifted), 1)
    return (block.plus(weight=(block["weight"] / mean).astype(np.float32)) for block in lifted)


def _weight_by_chance(drawn: Spool[Rows], beta: Callable[[Rows], np.ndarray]) -> float:
    """Return β / P(drawn) for the best record that worse luck would have left out."""
    lowest: dict[int, float] = {}  # priority, of each label
    for block in drawn:
        groups = _groups_of(block)
        for group in np.unique(groups).tolist():
            lowest[group] = min(lowest.get(group, np.inf), float(block["key"][groups == group].min()))
    best = 0.0, 1.0
    for block in drawn:
        chances = block["weight"] / np.exp([lowest[group] for group in _groups_of(block).tolist()])
        best = max([best, *zip(beta(block)[chances < 1].tolist(), chances[chances < 1].tolist())])
    return best[0] / best[1]


def _groups_of(block: Rows) -> np.ndarray:
    return block.columns.get("group", np.zeros(len(block), int))
