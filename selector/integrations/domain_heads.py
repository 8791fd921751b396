"""PyTorch: small networks that learn beside a task's model, from its features and each row's domain."""

from typing import Any

from selector.errors import check_range
from selector.integrations.domain_losses import difference_loss, reverse_gradient
from selector.integrations.for_torch import torch

HIDDEN = 128
RECONSTRUCTION_WEIGHT, DIFFERENCE_WEIGHT = 0.1, 0.1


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
