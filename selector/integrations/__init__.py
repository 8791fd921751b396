"""Scores and weights, as trainers and pipelines take them. Each name imports its library only when it is used."""

from typing import TYPE_CHECKING

from selector import _importer

if TYPE_CHECKING:
    from selector.adaptation.estimator import InstanceWeighting, target_folds
    from selector.integrations.domain_losses import (
        DomainAdversary,
        DomainSeparation,
        cmd_loss,
        coral_loss,
        difference_loss,
        mmd_loss,
        reversal_schedule,
        reverse_gradient,
        wasserstein_loss,
    )
    from selector.integrations.domain_trainer import DomainTrainer
    from selector.integrations.for_datasets import add_scores, filter_dataset
    from selector.integrations.for_datatrove import SelectorFilter
    from selector.integrations.for_engines import score_function, weight_function
    from selector.integrations.for_torch import WeightedSampler, weighted_loss
    from selector.integrations.for_transformers import WeightedCollator, WeightedTrainer
    from selector.integrations.for_trl import WeightedSFTTrainer

__all__ = [
    "DomainAdversary",
    "DomainSeparation",
    "DomainTrainer",
    "InstanceWeighting",
    "SelectorFilter",
    "WeightedCollator",
    "WeightedSFTTrainer",
    "WeightedSampler",
    "WeightedTrainer",
    "add_scores",
    "cmd_loss",
    "coral_loss",
    "difference_loss",
    "filter_dataset",
    "mmd_loss",
    "reversal_schedule",
    "reverse_gradient",
    "score_function",
    "target_folds",
    "wasserstein_loss",
    "weight_function",
    "weighted_loss",
]

__getattr__ = _importer(
    __name__,
    {
        "integrations.domain_losses": (
            "DomainAdversary DomainSeparation "
            "cmd_loss coral_loss difference_loss mmd_loss reversal_schedule reverse_gradient wasserstein_loss"
        ),
        "integrations.domain_trainer": "DomainTrainer",
        "integrations.for_datasets": "add_scores filter_dataset",
        "integrations.for_datatrove": "SelectorFilter",
        "integrations.for_engines": "score_function weight_function",
        "adaptation.estimator": "InstanceWeighting target_folds",
        "integrations.for_torch": "WeightedSampler weighted_loss",
        "integrations.for_transformers": "WeightedCollator WeightedTrainer",
        "integrations.for_trl": "WeightedSFTTrainer",
    },
)
