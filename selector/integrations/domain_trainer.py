"""Transformers: a Trainer that also shows a classifier unlabelled text of the target domain."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from selector.errors import DataError, UsageError, check_range, nearest
from selector.integrations.domain_losses import (
    DomainAdversary,
    DomainSeparation,
    cmd_loss,
    coral_loss,
    mmd_loss,
    reversal_schedule,
    wasserstein_loss,
)
from selector.integrations.for_torch import torch, weighted_sum
from selector.integrations.for_transformers import IGNORED, WeightedTrainer, cross_entropies, without

# Of standardised features, and scaled so that one strength suits models of any width.
DISTANCES: dict[str, Callable[[Any, Any], Any]] = {
    "mmd": mmd_loss,
    "cmd": lambda source, target: cmd_loss(source.tanh(), target.tanh(), span=2) / source.shape[1] ** 0.5,
    # It ignores the means, so they must not set the scale: moving the domains apart would then lower it.
    "coral": lambda source, target: coral_loss(
        *_standardised(torch.cat([_centred(source), _centred(target)])).chunk(2)
    ),
    "wasserstein": lambda source, target: wasserstein_loss(source, target) / source.shape[1] ** 0.5,
}
STRENGTHS = {"dann": 0.3, "dsn": 0.3, "mmd": 0.5, "cmd": 0.5, "coral": 0.5, "wasserstein": 0.2, "cost": 1.0}
# A head's least rate, and its multiple of the model's. One that lags is fooled by features that still show the domain.
HEAD_RATE, HEAD_FACTOR = 1e-3, 10
LABELS = ("label", "labels")
DOMAINS = "domain_numbers"  # in a batch; the target's is 0
HEAD_FILE = "domain_head.pt"  # in a checkpoint of adapters, which would hold nothing else

Row = dict[str, Any]


@dataclass
class _WithTarget:
    """A collator that puts as many target rows, drawn at random, after the source's."""

    collator: Callable[[list[Row]], Any]
    target: Any
    weight_column: str
    domain_column: str | None
    domains: dict[Any, int]
    process: int

    def __call__(self, rows: list[Row]) -> Any:
        numbers = [self.domains[_plain(row[self.domain_column])] if self.domain_column else 1 for row in rows]
        source = [{self.weight_column: 1.0} | without(row, self.domain_column) for row in rows]
        # PyTorch's generator is seeded for each of a loader's workers, but alike in all processes.
        rng = np.random.default_rng([int(torch.randint(2**31, ())), self.process])
        drawn = rng.choice(len(self.target), len(rows), replace=len(self.target) < len(rows))
        batch = self.collator(source + [self._unlabelled(self.target[int(n)], source[0]) for n in drawn])
        batch[DOMAINS] = torch.tensor(numbers + [0] * len(rows))
        return batch

    def _unlabelled(self, row: Row, like: Row) -> Row:
        """Return a target row with the columns of a source row. Any label that it has is never read."""
        fixed = {name: like[name] * 0 + IGNORED for name in LABELS if name in like} | {self.weight_column: 0.0}
        missing = [name for name in like if name not in fixed and name not in row]
        if missing:
            raise UsageError(f"the target's rows have no '{missing[0]}'; tokenise them as the source's are")
        return {name: fixed[name] if name in fixed else row[name] for name in like}


class DomainTrainer(WeightedTrainer):
    """Trains a sequence classifier on the source's labels, with a loss or weights that come from the target's text.

    `method` is dann, dsn, mmd, cmd, coral, wasserstein or cost. It acts on the features that the model's last layer
    gets. If the source's rows have a `weight`, their task loss is weighed as `WeightedTrainer` does.
    """

    def __init__(
        self,
        *args: Any,
        target_dataset: Any,
        method: str,
        strength: float | None = None,
        domain_column: str | None = None,
        weight_column: str | None = None,
        **kwargs: Any,
    ) -> None:
        if method not in STRENGTHS:
            known = list(STRENGTHS)
            raise UsageError(f"there is no method '{method}'{nearest(method, known)}; choose from {', '.join(known)}")
        check_range("strength", strength, 0, 1e6)
        super().__init__(*args, weight_column=weight_column or "weight", **kwargs)
        self._method, self._strength = method, STRENGTHS[method] if strength is None else strength
        self._domain_column = domain_column
        self._check_data(target_dataset, list(filter(None, [weight_column, domain_column])))
        self._check_running()

        names = dict.fromkeys(_plain(row[domain_column]) for row in self.train_dataset) if domain_column else [None]
        domains = {name: number for number, name in enumerate(names, 1)}
        self._with_target = _WithTarget(
            self.data_collator, target_dataset, self.weight_column, domain_column, domains, self.args.process_index
        )
        plain = self.data_collator.collator  # evaluation's rows may have their domain too
        self.data_collator = replace(
            self.data_collator, collator=functools.partial(_collate_without, domain_column, plain)
        )
        self._head = self._new_head(len(domains) + 1).to(self.args.device)
        if method not in DISTANCES:
            self.create_optimizer()
            rate = max(HEAD_RATE, HEAD_FACTOR * self.args.learning_rate)
            self.optimizer.add_param_group({"params": list(self._head.parameters()), "lr": rate, "weight_decay": 0.0})

    def _check_data(self, target: Any, columns: list[str]) -> None:
        if not hasattr(target, "__len__") or hasattr(target, "keys") or len(target) < 2:
            raise UsageError(
                "target_dataset must be a list of two rows or more, or one split, and not a stream or a table"
            )
        if self.train_dataset is None:
            raise UsageError("DomainTrainer needs a train_dataset")
        first = next(iter(self.train_dataset))
        label = np.asarray(first.get("label", first.get("labels")))
        if label.ndim or label.dtype.kind not in "iu":
            raise UsageError(
                "DomainTrainer is for classifiers of whole texts; give each row a `label` that is a class's number"
            )
        for column in columns:
            if column not in first:
                raise UsageError(f"the training rows have no '{column}'; add it, or name another column")
        if self._domain_column and self._method not in ("dann", "dsn"):
            raise UsageError(f"{self._method} takes the source as one domain; leave out domain_column, or use dann")
        if self._method in DISTANCES and self.args.per_device_train_batch_size < 2:
            raise UsageError(f"{self._method} compares batches; raise per_device_train_batch_size to 16 or more")

    def _check_running(self) -> None:
        if self.args.n_gpu > 1 or self.is_deepspeed_enabled or self.is_fsdp_enabled:
            raise UsageError("DomainTrainer needs the whole model on one device in each process; start it by torchrun")
        if self.model_init or self.lr_scheduler:
            raise UsageError("DomainTrainer adds to the optimiser, so it takes no model_init or ready-made scheduler")

    def create_accelerator_and_postprocess(self) -> None:
        if self.args.ddp_find_unused_parameters:
            raise UsageError("ddp_find_unused_parameters would miss the head, which runs after the model; leave it out")
        self.args.ddp_find_unused_parameters = False
        super().create_accelerator_and_postprocess()

    def _last_layers(self) -> list[Any]:
        """Return the linear layers that could give the logits. Of those, the one that runs last does."""
        classes = self.model.config.num_labels
        own = (each for name, each in self.model.named_modules() if ".lora_" not in name)  # parts of a layer
        linear = (each for each in own if isinstance(each, torch.nn.Linear))
        layers = [each for each in linear if each.out_features == classes]
        if not layers or classes < 2:
            raise UsageError("DomainTrainer needs a classifier that ends in a linear layer, with one output per class")
        return layers

    def _new_head(self, domains: int) -> Any:
        width = self._last_layers()[-1].in_features
        if self._method == "dsn":
            return DomainSeparation(width, self.model.get_input_embeddings().weight.shape[1], domains)
        return torch.nn.Module() if self._method in DISTANCES else DomainAdversary(width, domains)

    def train(self, *args: Any, **kwargs: Any) -> Any:
        """The head is part of the model only meanwhile, so checkpoints have it and the saved model does not."""
        self.model.domain_head = self._head
        try:
            return super().train(*args, **kwargs)
        finally:
            del self.model.domain_head

    def _saves_head_apart(self) -> bool:
        return (
            hasattr(self.model, "peft_config") and hasattr(self.model, "domain_head") and self._method not in DISTANCES
        )

    def _save(self, output_dir: str | None = None, state_dict: Any = None) -> None:
        super()._save(output_dir, state_dict)
        if self._saves_head_apart() and self.args.should_save:
            torch.save(self._head.state_dict(), Path(output_dir or self.args.output_dir, HEAD_FILE))

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        super()._load_from_checkpoint(resume_from_checkpoint, model)
        if self._saves_head_apart():
            path = Path(resume_from_checkpoint, HEAD_FILE)
            if not path.is_file():
                raise DataError(
                    f"{resume_from_checkpoint} has no {HEAD_FILE}, so {self._method} cannot resume; "
                    "load its adapter into the model, and train without resume_from_checkpoint"
                )
            self._head.load_state_dict(torch.load(path, map_location="cpu", weights_only=True))

    def get_train_dataloader(self) -> Any:
        own, self.data_collator = self.data_collator, self._with_target
        try:
            return super().get_train_dataloader()
        finally:
            self.data_collator = own

    def _set_signature_columns_if_needed(self) -> None:
        super()._set_signature_columns_if_needed()
        if self._domain_column and self._domain_column not in self._signature_columns:
            self._signature_columns.append(self._domain_column)

    def _model_inputs(self, batch: Any) -> dict[str, Any]:
        return super()._model_inputs(without(batch, DOMAINS))

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        if DOMAINS not in inputs:  # in evaluation
            return super().compute_loss(model, inputs, return_outputs)
        own = self._model_inputs(inputs)
        labels, domains, weights = own.pop("labels"), inputs[DOMAINS], inputs[self.weight_column]
        with _calls_of(self._last_layers()) as calls:
            outputs = model(**own)
        features = _standardised(_per_row(*calls[-1], outputs.logits).float())
        if not features.requires_grad and self._method != "cost":
            raise UsageError(f"all but the model's last layer is frozen, so {self._method} has no features to change")
        loss = self._domain_loss(features, domains, own)
        if self._method == "cost":
            in_target = self._head.classifier(features).softmax(1)[:, 0].detach()
            weights = weights * (1 + self._strength * in_target)
        loss = loss + weighted_sum(cross_entropies(outputs.logits, labels, self.args.label_smoothing_factor), weights)
        return (loss, outputs) if return_outputs else loss

    def _domain_loss(self, features: Any, domains: Any, inputs: dict[str, Any]) -> Any:
        strength = self._strength * reversal_schedule(min(self.state.global_step / max(self.state.max_steps, 1), 1))
        if self._method == "cost":
            return self._head(features.detach(), domains)
        if self._method == "dann":
            return self._head(features, domains, strength)
        if self._method == "dsn":
            return self._head(features, self._mean_embeddings(inputs), domains, strength)
        source, target = features.chunk(2)
        return strength * DISTANCES[self._method](source, target) if len(source) > 1 else 0.0

    def _mean_embeddings(self, inputs: dict[str, Any]) -> Any:
        """Return what DSN reconstructs: the mean of each text's token vectors, before any layer has worked on them."""
        mask = inputs.get("attention_mask", torch.ones_like(inputs["input_ids"]))[..., None]
        with torch.no_grad():
            vectors = self.model.get_input_embeddings()(inputs["input_ids"]).float()
            return _standardised((vectors * mask).sum(1) / mask.sum(1).clamp(min=1))


@contextlib.contextmanager
def _calls_of(layers: list[Any]) -> Iterator[list[tuple[Any, Any]]]:
    """Yield a list that gets the input and output of each call."""
    calls: list[tuple[Any, Any]] = []
    with contextlib.ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(lambda _, args, output: calls.append((args[0], output))))
        yield calls


def _per_row(features: Any, by_token: Any, logits: Any) -> Any:
    """A decoder gives every token logits, and takes one's for the text. Which depends on padding and virtual tokens."""
    if features.ndim == 2:
        return features
    return features[torch.arange(len(features)), (by_token - logits[:, None]).abs().sum(2).argmin(1)]


def _standardised(features: Any) -> Any:
    """Centre and scale a batch as a whole, so that a model cannot hide the domain by making all features small."""
    centred = _centred(features)
    return centred / (centred.square().mean() + 1e-12).sqrt()


def _centred(features: Any) -> Any:
    return features - features.mean(0)


def _collate_without(column: str | None, collator: Callable[[list[Row]], Any], rows: list[Row]) -> Any:
    return collator([without(row, column) for row in rows])


def _plain(value: Any) -> Any:
    """Equal tensors are different keys."""
    return value.item() if hasattr(value, "item") else value
