"""Random draws by the weights, without replacement or with it."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from selector.errors import UsageError, check_range
from selector.files.spool import Spool, free_temporary_bytes
from selector.keywords import Options, pick
from selector.native import random_uniform
from selector.progress import log
from selector.scan.budget import Budget, Limit, Quotas, bins_of, lowest_in
from selector.scan.candidates import Candidates
from selector.scan.rows import Rows, regroup, with_those_of
from selector.scan.stages import Needs
from selector.strategies.base import Context, Strategy, Top, check_apart, check_needs
from selector.strategies.order import with_laps
from selector.strategies.strata import Strata

LEAST_WEIGHT = 1e-37  # so that a budget can be filled when all the records that weigh anything are used up

EPOCHS, MOST_EPOCHS = 4, 10**9  # the default cap, and the highest that may be given
BYTES_PER_DRAW = 100  # of temporary space: a row of numbers, held twice while the draws are sorted


@dataclass(frozen=True)
class Sample(Strategy):
    """Draws without replacement, by priority sampling, as sharply as the budget allows.

    A record's priority is its weight over a uniform number, and the highest are taken. So its chance is in proportion
    to its weight, and it is certain once that weight reaches the lowest priority taken. The rows drawn get a `weight`:
    what is left of β for training to apply.
    """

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

    def spend(self, rows: Candidates, limit: Limit, context: Context) -> Iterator[Rows]:
        share = limit.share_of(rows.total(limit.by_tokens))
        ranked = _with_weights(rows, share, context).mapped(functools.partial(by_priority, seed=context.seed))
        drawn = Spool(regroup(self.take_first.spend(ranked, limit, context)))
        blocks = _with_residual_weights(drawn, context.weights, limit, takes_all=share >= 1)
        return (block.plus(key=block["score"]) for block in blocks)


def _with_weights(rows: Candidates, share: float, context: Context) -> Candidates:
    """Add the `weight` to draw by. The share is rounded, so that a filter's dropping a few rows leaves it as it was."""
    weights = context.weigher(float(f"{share:.2g}"))
    return rows.mapped(lambda block: block.plus(weight=np.maximum(weights(block), LEAST_WEIGHT).astype(np.float32)))


def by_priority(block: Rows, seed: int) -> Rows:
    weights = np.maximum(block["weight"], LEAST_WEIGHT, dtype=float)
    return block.plus(key=np.log(weights / random_uniform(block["index"], seed, b"draw")).astype(np.float32))


def _with_residual_weights(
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


@dataclass(frozen=True)
class Resample(Strategy):
    """Draws so that a record may come again, up to a cap. It yields each once, and an `Order` makes its `copies`.

    Each record has an expected count, in proportion to its weight as far as the cap allows. It gets the whole part of
    that for certain. The fractions then compete for the rest of the budget, by Pareto sampling.
    """

    max_epochs: int | None = None
    warns: bool = True

    weighs = repeats_records = True

    def __post_init__(self) -> None:
        check_range("max_epochs", self.max_epochs, 1, MOST_EPOCHS)

    @classmethod
    def asked(cls, options: Options) -> "Resample | None":
        check_apart(options, "replace", "stratify")
        check_needs(options, "replace", "sample")
        check_needs(options, "max_epochs", "replace")
        return cls(**pick(options, cls)) if "replace" in options else None

    @property
    def contenders(self) -> Strategy:
        return replace(self, max_epochs=1, warns=False)  # so that a budget counts the records to judge

    def check_budget(self, budget: Budget) -> None:
        if budget.k and not self.max_epochs:  # other budgets depend on what the scan finds
            _check_room(budget.k)

    def spend(self, rows: Candidates, limit: Limit, context: Context) -> Iterator[Rows]:
        if not (supply := rows.total(limit.by_tokens)):
            return
        share = limit.share_of(supply)
        cap = self.max_epochs or max(EPOCHS, math.ceil(share))
        drawn = Spool(regroup(_draw_copies(_with_weights(rows, share, context), limit, cap, context.seed)))
        _check_room(sum(block["copies"].sum() for block in drawn))
        if self.warns:
            self._warn_of_cap(cap, supply, limit)
        laps = int(max((block["copies"].max() for block in drawn), default=1))
        for block in drawn:
            yield with_laps(block, laps, context.seed).plus(key=block["score"], weight=np.ones(len(block), np.float32))

    def _warn_of_cap(self, cap: int, supply: int, limit: Limit) -> None:
        share = limit.share_of(supply)
        if share > cap:
            log.warning(
                f"with --max-epochs {cap}, the pool gives only {cap * supply:,} of the {limit.amount:,} "
                f"{'tokens' if limit.by_tokens else 'records'} asked for; a cap of {math.ceil(share):,} fills that"
            )
        elif share >= EPOCHS and not self.max_epochs:
            log.warning(
                f"the budget is {share:,.1f} times the pool, so most records come {cap:,} times whatever their "
                "weight; a higher --max-epochs lets the draw lean toward the target"
            )


def _draw_copies(rows: Candidates, limit: Limit, cap: int, seed: int) -> Iterable[Rows]:
    """Return the rows that are drawn by their `weight`, with their `copies`.

    Weights are taken in bins under 1% wide. The sums are then of whole numbers, and the same in any order.
    """
    by_weight = rows.mapped(lambda block: block.plus(key=block["weight"]))
    everything = Quotas(np.array([np.inf]), limit.by_tokens)
    bins, costs = everything.merged(by_weight.summaries(everything.histogram))
    counts = _expected_counts(lowest_in(bins).astype(float), costs, float(limit.amount), float(cap))
    contest = by_weight.mapped(functools.partial(_contesting, bins, counts, seed))
    winners = contest.best(replace(limit, amount=max(limit.amount - int(np.floor(counts) @ costs), 0)))
    return contest.joined(_with_extra_copies, (block.only("index") for block in winners))


def _expected_counts(weights: np.ndarray, costs: np.ndarray, budget: float, cap: float) -> np.ndarray:
    """The weights fall. What the cap cuts off the first goes to the others, in proportion."""
    # For each weight, the count for a unit of it if all before it are capped. Any wrong guess gives too low a rate.
    rates = (budget - cap * (np.cumsum(costs) - costs)) / np.cumsum((weights * costs)[::-1])[::-1]
    return np.minimum(weights * rates.max(), cap) if budget < cap * costs.sum() else np.full(len(weights), cap)


def _contesting(bins: np.ndarray, counts: np.ndarray, seed: int, block: Rows) -> Rows:
    fractions, copies = np.modf(counts[np.searchsorted(bins, bins_of(block))])
    chance = random_uniform(block["index"], seed, b"draw")
    with np.errstate(divide="ignore"):  # no budget takes a key of -inf
        keys = np.log(fractions / (1 - fractions) * (1 - chance) / chance)
    return block.plus(copies=copies, key=keys.astype(np.float32))


def _with_extra_copies(blocks: Iterable[Rows], winners: Iterable[Rows]) -> Iterator[Rows]:
    for block, won in with_those_of(blocks, winners):
        copies = block["copies"] + (np.isin(block["index"], won["index"]) if won else 0)
        yield block.plus(copies=copies).where(copies > 0)


def _check_room(draws: float) -> None:
    free = free_temporary_bytes()
    if draws * BYTES_PER_DRAW > free:
        raise UsageError(
            f"--replace would make {round(draws):,} draws, but the {free / 1e9:,.1f} GB of free temporary space hold "
            f"at most {free // BYTES_PER_DRAW:,}; give a smaller budget, or set TMPDIR to a folder with more room"
        )
