"""PyTorch: a weighted loss, and a sampler that draws by weight."""

import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from selector.adaptation.heuristics import checked_weights
from selector.errors import UsageError, import_extra
from selector.formats.score_files import read_numbers

torch: Any = import_extra("torch", "train")

DRAWS_AT_ONCE = 1 << 16


def weighted_loss(losses: Any, weights: Any, mask: Any = None, *, mean_weight: float = 1.0) -> Any:
    """The mean of weight · loss, over the whole data set's `mean_weight`. A batch's own would cancel its weights.

    `losses` has a value per row, or per token, as `reduction="none"` gives them; `weights` has one per row. Where
    `mask` is 0, a token does not count.
    """
    check_mean_weight(mean_weight)
    spread = per_token(torch.as_tensor(weights, device=losses.device), losses.shape)
    counted = torch.ones_like(spread) * (1 if mask is None else mask)
    return weighted_sum(losses, spread * counted) / (float(mean_weight) * counted.sum()).clamp(min=1e-30)


def check_mean_weight(mean_weight: float | None) -> None:
    if mean_weight is not None and not 0 < mean_weight < math.inf:
        raise UsageError(f"mean_weight must be finite and above 0, not {mean_weight}")


def column_weights(column: str, values: Any) -> Any:
    """Return them checked and in float32, whatever precision they came in."""
    plain = [each.tolist() if torch.is_tensor(each) else each for each in values]  # NumPy has no bfloat16
    return torch.tensor(checked_weights(f"the column '{column}'", plain), dtype=torch.float32)


def per_token(weights: Any, shape: Any) -> Any:
    if weights.shape != shape[:1]:
        raise UsageError(f"there are weights of shape {tuple(weights.shape)} for {tuple(shape)}; give one per row")
    return weights.float().reshape(-1, *[1] * (len(shape) - 1)).expand(shape)


def weighted_sum(losses: Any, weights: Any) -> Any:
    return (torch.where(weights != 0, losses, 0) * weights).sum()  # an infinite loss that weighs 0 counts as 0


class WeightedSampler(torch.utils.data.Sampler):
    """Row numbers, drawn with replacement in proportion to `weights`: an array, or a file that selector wrote.

    Under `torch.distributed` each process draws its own equal part of `num_samples`. Call `set_epoch` before each
    epoch, as with `DistributedSampler`; without that, each pass moves on to the next epoch's draws.
    """

    def __init__(
        self,
        weights: Any,
        num_samples: int | None = None,
        *,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        if isinstance(weights, str | os.PathLike):
            weights = np.concatenate([np.empty(0, np.float32), *read_numbers(weights, "weight")])
        # Float32 sums would stop growing at 2^24, and later rows would never be drawn.
        self._ends = np.cumsum(checked_weights("weights", weights), dtype=np.float64)
        if np.ndim(weights) != 1 or not self._ends.any():
            raise UsageError("a sampler needs one weight per row, and some of them above 0")
        joined = torch.distributed.is_available() and torch.distributed.is_initialized()
        if world_size is None:
            world_size = torch.distributed.get_world_size() if joined else 1
        if rank is None:
            rank = torch.distributed.get_rank() if joined and world_size > 1 else 0
        if not 0 <= rank < world_size or (num_samples is not None and num_samples < 1):
            raise UsageError("num_samples must be at least 1, and rank from 0 to world_size - 1")
        self._count = -(-(num_samples or len(self._ends)) // world_size)
        self._seed, self._rank, self._epoch = seed, rank, 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[int]:
        rng = np.random.default_rng([self._seed, self._epoch, self._rank])
        self._epoch += 1
        for done in range(0, self._count, DRAWS_AT_ONCE):
            points = (1 - rng.random(min(DRAWS_AT_ONCE, self._count - done))) * self._ends[-1]
            yield from np.searchsorted(self._ends, points).tolist()
