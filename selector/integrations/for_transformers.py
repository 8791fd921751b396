"""Transformers: a Trainer that weighs each row's loss, and a collator that keeps the weights."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from selector.errors import UsageError, import_extra
from selector.integrations.for_torch import check_mean_weight, column_weights, per_token, torch, weighted_sum

transformers: Any = import_extra("transformers", "train")

IGNORED = -100
LOSS_TOLERANCE = 0.02  # a model in half precision rounds its own loss
MEAN_ROWS = 1000  # a larger data set has its labels counted in a sample, of up to twice as many rows
PREFIX_TUNING = ("PREFIX_TUNING", "CARTRIDGE")  # PEFT's kinds whose virtual tokens have no outputs


def without(row: Any, *names: str | None) -> dict[str, Any]:
    return {name: value for name, value in row.items() if name not in names}


@dataclass
class WeightedCollator:
    """Hands the rows to another collator without their weights, which it might drop or pad, and adds those after."""

    collator: Callable[[list[dict[str, Any]]], Any]
    weight_column: str = "weight"

    def __call__(self, rows: list[dict[str, Any]]) -> Any:
        column = self.weight_column
        batch = self.collator([without(row, column) for row in rows])
        if column in rows[0]:
            batch[column] = column_weights(column, [row[column] for row in rows])
        return batch


class WeightedSteps(transformers.Trainer):
    """What the weighted trainers share: a step's loss is Σ weight · loss / (its labels · the data set's mean weight).

    Dividing by the step's own Σ weight would make a full step of irrelevant rows, and cancel a single row's weight.
    """

    loss_is_scaled_for_ga = False  # so the Trainer averages micro-batches, whatever the model
    _evaluated: list[list[float]] | None = None  # during an evaluation, each row's weighted loss and its weight

    def __init__(
        self, *args: Any, weight_column: str = "weight", mean_weight: float | None = None, **kwargs: Any
    ) -> None:
        check_mean_weight(mean_weight)
        self.weight_column = weight_column  # first, since TRL prepares its data sets at once
        self._given_mean = self._mean = mean_weight
        self._step_weight = 1.0  # the mean of this step's weights, as a multiple of the data set's
        super().__init__(*args, **kwargs)

    def _counted(self, batch: Any) -> Any:
        """Return which of its labels the loss counts."""
        raise NotImplementedError

    def _label_weights(self, batch: Any) -> Any:
        """Return the weight of each label that the loss counts, and 0 for the others."""
        raise NotImplementedError

    def _prompt_tuning(self) -> Any:
        """Return PEFT's settings, if it learns virtual tokens that go before each row."""
        settings: Any = getattr(self.model, "active_peft_config", None)
        if not getattr(settings, "is_prompt_learning", False):
            return None
        if settings.peft_type == "CPT":
            raise UsageError(f"CPT has a loss of its own, which {type(self).__name__} cannot weigh; use prompt tuning")
        return settings

    def _set_signature_columns_if_needed(self) -> None:
        super()._set_signature_columns_if_needed()
        if self.weight_column not in self._signature_columns:
            self._signature_columns.append(self.weight_column)

    def train(self, *args: Any, **kwargs: Any) -> Any:
        self._mean = self._given_mean  # the data set may be another by now
        return super().train(*args, **kwargs)

    def get_batch_samples(self, epoch_iterator: Iterator[Any], num_batches: int, device: Any) -> tuple[list[Any], None]:
        """The batches of one step, their weights scaled so that the mean of their weighted sums is the loss."""
        batches, _ = super().get_batch_samples(epoch_iterator, num_batches, device)
        if not batches:
            return batches, None
        column = self.weight_column
        if column not in batches[0]:
            raise UsageError(f"the training rows have no '{column}'; add it, or name the weight_column")
        own: Any = sum(self._totals(batch).to(device) for batch in batches)
        weight, labels = (self.accelerator.reduce(own, "sum") / self.accelerator.num_processes).tolist()
        self._mean = float(self._mean or self._mean_weight(self.train_dataset))
        self._step_weight = weight / labels / self._mean if weight else 1e-30  # not 0: a limit may be infinite
        labels = labels if self.args.average_tokens_across_devices else float(own[1])
        divisor = self._mean * (labels or 1) / len(batches)
        return [{**batch, column: batch[column] / divisor} for batch in batches], None

    def _totals(self, batch: Any) -> Any:
        """Return the sum of its labels' weights, and their number."""
        return torch.stack([self._label_weights(batch).sum(), self._counted(batch).sum()])

    def _mean_weight(self, rows: Any) -> float:
        """Over the labels, which only the collator knows. Its draws are fixed, so resuming finds it again."""
        if not hasattr(rows, "__len__") or isinstance(rows, torch.utils.data.IterableDataset):
            return 1.0  # a stream cannot be read ahead, and selector's weights have this mean
        column = self.weight_column
        is_stored = column in getattr(rows, "column_names", ())
        values = rows[column] if is_stored else (rows[n].get(column, 1) for n in range(len(rows)))
        means = (each if isinstance(each, float) else column_weights(column, [each]).mean() for each in values)
        weights = column_weights(column, means).double().numpy()  # a packed row has the mean of its tokens'
        if not weights.any():
            raise UsageError(f"every '{column}' of the training rows is 0, so there is nothing to learn from")
        # Heavy rows get a higher chance, since a few of them may hold most of the weight.
        chances = np.minimum(MEAN_ROWS * (1 / len(rows) + weights / weights.sum()), 1)
        drawn = np.flatnonzero(np.random.default_rng(0).random(len(rows)) < chances).tolist()
        collate = self._get_collator_with_removed_columns(self.data_collator)
        with torch.random.fork_rng(devices=[]):  # a collator may mask at random
            torch.default_generator.manual_seed(0)
            totals: Any = sum(self._totals(collate([rows[n]])) / chances[n] for n in drawn)
        weight, labels = self.accelerator.reduce(totals.to(self.args.device), "sum").tolist()  # so processes agree
        return weight / labels if weight else weights.mean()

    def _prepare_inputs(self, inputs: Any) -> Any:
        """Under DeepSpeed the Trainer casts all floats to half precision, where small weights would become 0."""
        prepared = super()._prepare_inputs(inputs)
        if self.weight_column in inputs:
            prepared[self.weight_column] = inputs[self.weight_column].to(self.args.device)
        return prepared

    def create_accelerator_and_postprocess(self) -> None:
        """Clipping every step to one length would cancel its weight too, so the limit goes with that weight."""
        super().create_accelerator_and_postprocess()
        clip = self.accelerator.clip_grad_norm_
        self.accelerator.clip_grad_norm_ = lambda parameters, max_norm, norm_type=2: clip(
            parameters, max_norm * self._step_weight, norm_type
        )

    def evaluation_loop(
        self,
        dataloader: Any,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> Any:
        """The Trainer's loss is a mean of the batches' means, in which a row's weight depends on its batch."""
        rows: list[list[float]] = []
        self._evaluated = rows
        try:
            output = super().evaluation_loop(
                dataloader, description, prediction_loss_only, ignore_keys, metric_key_prefix
            )
        finally:
            self._evaluated = None
        if rows:
            loss, weight = map(math.fsum, zip(*rows))
            output.metrics[f"{metric_key_prefix}_loss"] = loss / weight if weight else math.nan
        return output

    def _evaluate_batch(self, losses: Any, weights: Any, owners: Any = None) -> Any:
        """Return its weighted mean loss. `owners` has the row of each label, if the rows were laid end to end."""
        both = torch.stack([torch.where(weights != 0, losses, 0) * weights, weights], dim=-1).detach()
        if self._evaluated is not None:
            if owners is None:
                rows = both.reshape(len(both), -1, 2).sum(1)
            else:
                rows = both.new_zeros(int(owners.max()) + 1, 2).index_add(0, owners[0], both[0])
            # By row, so that Accelerate can drop those that it repeats to give every process a last batch.
            self._evaluated += self.accelerator.gather_for_metrics(rows.tolist(), use_gather_object=True)
        return weighted_sum(losses, weights) / weights.sum().clamp(min=1e-30)


@dataclass(frozen=True)
class _Layout:
    """Which of a model's logits predict which label."""

    shifts: bool = False  # each position is held against the next one's label
    virtual: int = 0  # positions before the row's own, from prompt tuning

    def aligned(self, batch: Any) -> Any:
        labels = torch.nn.functional.pad(batch["labels"], (self.virtual, 0), value=IGNORED)
        if not self.shifts:
            return labels
        return batch.get("shift_labels", torch.nn.functional.pad(labels[..., 1:], (0, 1), value=IGNORED))


class WeightedTrainer(WeightedSteps):
    """Multiplies each label's cross-entropy by its row's weight, over `mean_weight`: by default the data set's."""

    data_collator: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.compute_loss_func:
            raise UsageError("WeightedTrainer computes the loss itself; leave out compute_loss_func")
        collator = self.data_collator
        self.data_collator = (
            collator if isinstance(collator, WeightedCollator) else WeightedCollator(collator, self.weight_column)
        )
        self.weight_column = self.data_collator.weight_column
        self.model_accepts_loss_kwargs = False  # what `loss_is_scaled_for_ga` says, to Transformers before 5.19
        self._layout: _Layout | None = None
        prompts = self._prompt_tuning()
        if prompts and prompts.task_type == "TOKEN_CLS" and prompts.peft_type not in PREFIX_TUNING:
            raise UsageError(
                "PEFT has no loss for a classifier of tokens with prompt tuning; use LoRA or prefix tuning"
            )

    def _labels(self, batch: Any) -> Any:
        """Aligned with the logits that predict them."""
        labels = batch.get("labels")
        if labels is None or labels.is_floating_point():
            raise UsageError("WeightedTrainer needs `labels` that are class or token numbers")
        if self._layout is None:
            layout = self._find_layout(batch)
            self._check_own_loss(batch, layout.aligned(batch).to(self.args.device))
            self._layout = layout
        return self._layout.aligned(batch)

    def _find_layout(self, batch: Any) -> _Layout:
        """Neither a model's class nor its configuration tells, so it is given labels in the first position alone.

        That leaves a model that shifts with nothing to average, unless a virtual token comes before.
        """
        labels = batch["labels"]
        if labels.ndim < 2:
            return _Layout()
        first_alone = torch.full_like(labels, IGNORED)
        # Two classes, since a model may be so sure of one that its loss is 0.
        for label in (0, 1):
            first_alone[..., 0] = label
            outputs = self._own_outputs({**batch, "labels": first_alone, "shift_labels": None})
            own = outputs.loss.mean() - self._router_loss(outputs)
            if virtual := outputs.logits.shape[1] - labels.shape[1]:
                before, at = -outputs.logits[:, virtual - 1 : virtual + 1].float().log_softmax(-1)[..., label].mean(0)
                return _Layout(bool(abs(own - before) < abs(own - at)), virtual)
            if own > 0:
                return _Layout()
        return _Layout(shifts=True)

    def _check_own_loss(self, batch: Any, labels: Any) -> None:
        outputs = self._own_outputs(batch)
        own = float(outputs.loss.mean() - self._router_loss(outputs))
        plain = float(cross_entropies(outputs.logits, labels).sum() / (labels != IGNORED).sum())
        # Several GPUs in one process each give a mean of their own, which cannot be compared.
        if outputs.loss.numel() == 1 and abs(own - plain) > LOSS_TOLERANCE * max(plain, 1):
            raise UsageError(
                f"the model's own loss ({own:.3g}) is not the cross-entropy of its logits ({plain:.3g}), which is all "
                "that WeightedTrainer can weigh; give Trainer rows that `selector select --sample` has drawn"
            )

    def _router_loss(self, outputs: Any) -> Any:
        """Return what a mixture of experts adds to its own loss, to spread the tokens over them."""
        balance: Any = getattr(outputs, "aux_loss", None)
        if not torch.is_tensor(balance):
            return 0.0
        return getattr(self.model.config.get_text_config(), "router_aux_loss_coef", 0.0) * balance.mean()

    def _model_inputs(self, batch: Any) -> dict[str, Any]:
        return {name: value for name, value in batch.items() if name != self.weight_column and value is not None}

    def _own_outputs(self, batch: Any) -> Any:
        """Run the model without dropout, so that training draws the random numbers that it would have."""
        model, was_training = self.model_wrapped, self.model.training
        model.eval()
        with torch.no_grad(), self.compute_loss_context_manager():
            outputs = model(**self._prepare_inputs(self._model_inputs(batch)))
        model.train(was_training)
        if getattr(outputs, "loss", None) is None:
            raise UsageError("WeightedTrainer needs a model that returns `loss` and `logits` when it is given `labels`")
        return outputs

    def _counted(self, batch: Any) -> Any:
        return self._labels(batch) != IGNORED

    def _label_weights(self, batch: Any) -> Any:
        counted = self._counted(batch)
        if self.weight_column not in batch:
            return counted.float()
        return per_token(batch[self.weight_column], counted.shape) * counted

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        labels, weights = self._labels(inputs), self._label_weights(inputs)
        inputs = self._model_inputs(inputs)
        if not self.model.config.is_encoder_decoder:  # which makes its decoder's input from them
            del inputs["labels"]
        outputs = model(**inputs)
        losses = cross_entropies(outputs.logits, labels, self.args.label_smoothing_factor)
        if model.training:
            loss = weighted_sum(losses, weights) + self._router_loss(outputs)
        else:
            loss = self._evaluate_batch(losses, weights)
        return (loss, outputs) if return_outputs else loss


def cross_entropies(logits: Any, labels: Any, smoothing: float = 0.0) -> Any:
    return torch.nn.functional.cross_entropy(
        logits.flatten(0, -2).float(), labels.flatten(), reduction="none", label_smoothing=smoothing
    ).view(labels.shape)
