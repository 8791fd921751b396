"""PyTorch: losses that make a model's features alike across domains.

The functions say how far apart two batches of features are, and each equals the divergence of the same name. The
classes are small networks that learn beside a task's model, from its features and each row's domain.
"""

import functools
import math
from typing import Any

import numpy as np

from selector.divergence.formulas import BANDWIDTH_ROWS, KERNELS, MOMENTS, best_coupling, check_transport
from selector.errors import UsageError, check_range
from selector.integrations.for_torch import torch

HIDDEN = 128
RECONSTRUCTION_WEIGHT, DIFFERENCE_WEIGHT = 0.1, 0.1


def reverse_gradient(features: Any, strength: float = 1.0) -> Any:
    """Return the features as they are, but multiply their gradient by -strength on the way back."""
    constant = features.detach()
    return constant - strength * (features - constant)


def reversal_schedule(progress: float) -> float:
    """Return DANN's strength, which rises from 0 to nearly 1 as the share of training that is done does."""
    check_range("progress", progress, 0, 1)
    return 2 / (1 + math.exp(-10 * progress)) - 1


def mmd_loss(source: Any, target: Any, kernel: str = "gaussian", bandwidth: float | None = None) -> Any:
    """Return the unbiased estimate of MMD², which can be negative. By default the bandwidth is the median distance."""
    if kernel not in KERNELS:
        raise UsageError(f"there is no kernel '{kernel}'; choose from {', '.join(KERNELS)}")
    if kernel == "energy" and bandwidth is not None:
        raise UsageError("the energy kernel has no bandwidth; leave it out")
    check_range("bandwidth", bandwidth, 1e-30)
    source, target = _as_batches(source, target)
    unit = 1.0 if kernel == "energy" else bandwidth or _median_distance(source, target)

    def mean_within(rows: Any) -> Any:
        return KERNELS[kernel](_distances_within(rows) / unit, torch).mean()

    between = KERNELS[kernel](_distances(source, target) / unit, torch).mean()
    return mean_within(source) + mean_within(target) - 2 * between


def cmd_loss(source: Any, target: Any, span: float | None = None) -> Any:
    """Return the central moment discrepancy, to the fifth. `span` is the features' range, by default the batches'."""
    check_range("span", span, 1e-30)
    source, target = _as_batches(source, target)
    both = torch.cat([source, target])
    unit = span or (both.max() - both.min()) or 1.0

    def moments(rows: Any) -> Any:
        centred = (rows - rows.mean(0)) / unit
        return torch.stack([rows.mean(0) / unit, *(centred.pow(k).mean(0) for k in range(2, MOMENTS + 1))])

    return (moments(source) - moments(target)).norm(dim=1).sum()


def coral_loss(source: Any, target: Any) -> Any:
    """Return ‖C_source - C_target‖² / 4d², for sample covariances. It ignores the means."""
    source, target = _as_batches(source, target)
    with torch.autocast(source.device.type, enabled=False):
        return (torch.cov(source.T) - torch.cov(target.T)).square().mean() / 4


def wasserstein_loss(source: Any, target: Any) -> Any:
    """Return W₁, exactly. Small changes leave the best coupling as it is, so it needs no gradient of its own."""
    source, target = _as_batches(source, target)
    check_transport(len(source), len(target))
    costs = _distances(source, target)
    if not costs.isfinite().all():  # half precision overflowed, and the trainer will skip this step
        return costs.mean()
    return (costs * costs.new_tensor(best_coupling(costs.detach().cpu().numpy()))).sum()


def difference_loss(shared: Any, private: Any) -> Any:
    """Return DSN's ‖sharedᵀ private‖², for one domain's rows, which are first centred and made of unit length."""
    shared, private = (torch.nn.functional.normalize(rows - rows.mean(0), dim=1) for rows in (shared, private))
    return (shared.T @ private).square().sum()


def _as_batches(source: Any, target: Any) -> tuple[Any, Any]:
    """Check the shapes, and leave half precision, in which these small differences would be lost."""
    if any(rows.ndim != 2 or len(rows) < 2 for rows in (source, target)) or source.shape[1] != target.shape[1]:
        raise UsageError(
            "features are tensors of two or more rows and of equal width, "
            f"not {tuple(source.shape)} and {tuple(target.shape)}"
        )
    dtype = functools.reduce(torch.promote_types, [source.dtype, target.dtype, torch.float32])
    return source.to(dtype), target.to(dtype)


def _distances(x: Any, y: Any) -> Any:
    """By differences. The quicker way by products gives equal rows a distance, and a huge gradient."""
    return torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist")


def _distances_within(rows: Any) -> Any:
    first, second = torch.triu_indices(len(rows), len(rows), 1, device=rows.device)
    return _distances(rows, rows)[first, second]


def _median_distance(source: Any, target: Any) -> Any:
    """Between distinct rows. It keeps its gradient, so shrinking all the features does not lower the loss."""
    step = -(-(len(source) + len(target)) // BANDWIDTH_ROWS)
    pooled = torch.cat([source[::step], target[::step]])
    distinct = np.unique(pooled.detach().cpu().numpy(), axis=0, return_index=True)[1]
    return _distances_within(pooled[distinct]).quantile(0.5) if len(distinct) > 1 else 1.0


def _two_layers(inputs: int, outputs: int) -> Any:
    return torch.nn.Sequential(torch.nn.Linear(inputs, HIDDEN), torch.nn.ReLU(), torch.nn.Linear(HIDDEN, outputs))


class DomainAdversary(torch.nn.Module):
    """DANN (Ganin et al. 2015): it learns to tell the domains apart, and teaches the features to hide them."""

    def __init__(self, width: int, domains: int = 2) -> None:
        super().__init__()
        check_range("domains", domains, 2)
        self.classifier = _two_layers(width, domains)

    def forward(self, features: Any, domains: Any, strength: float = 1.0) -> Any:
        """Return the loss to add. `domains` has each row's number, from 0; `strength` is that of the reversal."""
        return torch.nn.functional.cross_entropy(self.classifier(reverse_gradient(features, strength)), domains)


class DomainSeparation(torch.nn.Module):
    """DSN (Bousmalis et al. 2016) around a shared encoder: a private encoder per domain, a decoder and an adversary."""

    def __init__(self, width: int, input_width: int, domains: int = 2) -> None:
        super().__init__()
        self.adversary = DomainAdversary(width, domains)
        self.private = torch.nn.ModuleList(_two_layers(input_width, width) for _ in range(domains))
        self.decoder = _two_layers(width, input_width)

    def forward(self, shared: Any, inputs: Any, domains: Any, strength: float = 1.0) -> Any:
        """Return the loss to add. `inputs` has a fixed vector for each row, which the two encodings must restore."""
        inputs = inputs.detach()
        # Every encoder runs on every row, since processes that train together must use the same parameters.
        private = torch.stack([encoder(inputs) for encoder in self.private])[domains, torch.arange(len(inputs))]
        reconstruction = torch.nn.functional.mse_loss(self.decoder(shared + private), inputs)
        members = [domains == domain for domain in domains.unique()]
        difference = sum(difference_loss(shared[rows], private[rows]) / rows.sum() ** 2 for rows in members)
        similarity = self.adversary(shared, domains, strength)
        return RECONSTRUCTION_WEIGHT * reconstruction + DIFFERENCE_WEIGHT * difference + similarity
