"""TRL: an SFTTrainer that weighs each record's loss, also where records are packed together."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from selector.errors import UsageError, import_extra

# Before the other trainers' modules, whose advice would be to install less than this one needs.
trl: Any = import_extra("trl", "trl")

from selector.integrations.for_torch import column_weights, per_token, torch, weighted_sum  # noqa: E402
from selector.integrations.for_transformers import IGNORED, PREFIX_TUNING, WeightedSteps, without  # noqa: E402

LOSS_TYPES = ("nll", "dft")
OWNERS = "row_numbers"  # in a padding-free batch, of each token


@dataclass
class TokenWeightCollator:
    """Adds a weight for each label to another collator's batch. A packed row comes with one for each token."""

    collator: Callable[[list[dict[str, Any]]], Any]
    column: str

    def __call__(self, rows: list[dict[str, Any]]) -> Any:
        batch = self.collator([without(row, self.column) for row in rows])
        if getattr(self.collator, "padding_free", False):
            lengths = torch.tensor([len(row["input_ids"]) for row in rows])
            lengths[-1] += batch["labels"].shape[1] - lengths.sum()  # it may still pad to a multiple
            batch[OWNERS] = torch.repeat_interleave(lengths)[None]
        if self.column not in rows[0]:
            return batch
        weights = [column_weights(self.column, [row[self.column]]).flatten() for row in rows]
        shape = batch["labels"].shape
        if type(self.collator) is trl.trainer.sft_trainer.DataCollatorForLanguageModeling:
            batch[self.column] = self._laid_out(weights, rows, shape)
        elif len(rows) == shape[0] and all(len(each) == 1 for each in weights):
            batch[self.column] = per_token(torch.cat(weights), shape).contiguous()
        else:
            raise UsageError(
                "the weights cannot follow records that are packed for or by a data_collator; leave it out"
            )
        return batch

    def _laid_out(self, weights: list[Any], rows: list[dict[str, Any]], shape: Any) -> Any:
        """Place them as TRL's collator places tokens: end to end if it is padding-free, and padded on the right."""
        weights = [each.expand(len(row["input_ids"])) for each, row in zip(weights, rows)]
        if getattr(self.collator, "padding_free", False):
            weights = [torch.cat(weights)]
        return torch.stack([torch.nn.functional.pad(each, (0, shape[1] - len(each))) for each in weights])


class WeightedSFTTrainer(WeightedSteps, trl.SFTTrainer):
    """Multiplies each label's loss by its record's weight, over `mean_weight`: by default the data set's."""

    data_collator: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._refuse_other_losses()
        prompts = self._prompt_tuning()
        if prompts and (self.args.packing or self.padding_free):
            raise UsageError("only a row's first record would get the tuned prompt; leave out packing and padding_free")
        # Nothing predicts a row's first label, unless prompt tuning puts virtual tokens before it.
        self._first_label = 0 if prompts and prompts.peft_type not in PREFIX_TUNING else 1
        self.data_collator = TokenWeightCollator(self.data_collator, self.weight_column)

    def _refuse_other_losses(self) -> None:
        parallelism = self.accelerator.parallelism_config
        asked = {
            "compute_loss_func": self.compute_loss_func,
            "label_smoothing_factor": self.args.label_smoothing_factor,
            f"loss_type='{self.args.loss_type}'": self.args.loss_type not in LOSS_TYPES,
            "context or sequence parallelism": parallelism and (parallelism.cp_enabled or parallelism.sp_enabled),
        }
        refused = [name for name, is_asked in asked.items() if is_asked]
        if refused:
            raise UsageError(f"WeightedSFTTrainer cannot apply weights with {refused[0]}; leave it out")

    def _prepare_dataset(self, dataset: Any, processing_class: Any, args: Any, packing: bool, *more: Any) -> Any:
        """TRL drops all other columns before it packs. So it only tokenises, and the weights are packed here."""
        column = self.weight_column
        if not packing or args.max_length is None or column not in next(iter(dataset)):
            return super()._prepare_dataset(dataset, processing_class, args, packing, *more)

        whole_and_in_order = copy.copy(args)
        whole_and_in_order.max_length, whole_and_in_order.shuffle_dataset = None, False
        dataset = super()._prepare_dataset(dataset, processing_class, whole_and_in_order, False, *more)

        def spread(row: dict[str, Any]) -> dict[str, Any]:
            return {"token_weights": column_weights(column, [row[column]]).tolist() * len(row["input_ids"])}

        def shuffled(rows: Any) -> Any:
            return rows.shuffle(seed=args.seed) if args.shuffle_dataset else rows

        workers = {"num_proc": args.dataset_num_proc} if hasattr(dataset, "__len__") else {}
        with args.main_process_first():
            dataset = dataset.map(spread, **workers).select_columns(["input_ids", "labels", "token_weights"])
            dataset = dataset.rename_column("token_weights", column)
            return shuffled(trl.pack_dataset(shuffled(dataset), args.max_length, args.packing_strategy, workers))

    def _counted(self, batch: Any) -> Any:
        return batch["labels"][:, self._first_label :] != IGNORED

    def _label_weights(self, batch: Any) -> Any:
        if self.weight_column not in batch:
            return self._counted(batch).float()
        return batch[self.weight_column][:, self._first_label :] * self._counted(batch)

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """TRL runs the model and keeps its metrics. Its loss is replaced by one from the same log probabilities."""
        passes = []

        def recorded(**arguments: Any) -> Any:
            passes.append(model(**arguments))
            return passes[-1]

        stock = super().compute_loss(recorded, without(inputs, self.weight_column, OWNERS), return_outputs)
        outputs = passes[0]

        losses = -outputs.log_probs
        if self.args.loss_type == "dft":
            losses = losses * outputs.log_probs.exp().detach()
        weights = self._label_weights(inputs).to(losses.device)
        losses = losses[:, losses.shape[1] - weights.shape[1] :]  # without the virtual tokens'
        if model.training:  # the step has scaled the weights already
            loss = weighted_sum(losses, weights)
            if self.aux_loss_enabled:
                loss = loss + self.router_aux_loss_coef * outputs.aux_loss
        else:
            owners = inputs[OWNERS][:, 1:].to(losses.device) if OWNERS in inputs else None
            loss = self._evaluate_batch(losses, weights, owners)
        return (loss, stock[1]) if return_outputs else loss
