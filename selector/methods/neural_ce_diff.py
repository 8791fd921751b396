"""Cross-entropy difference between a causal language model and itself fine-tuned on the target (after Duh et al.)."""

import os
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from selector.encoders.encoder import locate
from selector.encoders.network import Network, finetune
from selector.errors import check_range
from selector.methods.base import Method, Scorer, Split, shrunk_mean
from selector.storage import storable
from selector.text.text import Text

MOST_LOGITS = {"cpu": 1 << 25, "cuda": 1 << 28}


@storable
@dataclass(frozen=True)
class CausalModel:
    network: Network

    def bits(self, text: Text) -> np.ndarray:
        """Each record's cost, and its number of tokens."""
        return text.derive(self._bits)

    def _bits(self, text: Text) -> np.ndarray:
        nats, tokens = self.network.sum_over(text.strings.texts() or [""], surprisal)
        return np.column_stack([nats / np.log(2), tokens])[: len(text)]


@storable
@dataclass(frozen=True)
class TunedDifference:
    base: CausalModel
    tuned: CausalModel
    prior: float = 0.0
    shrink: float = 0.0

    def sums(self, text: Text) -> tuple[np.ndarray, np.ndarray]:
        return self.base.bits(text)[:, 0] - self.tuned.bits(text)[:, 0], self.base.bits(text)[:, 1]

    def score(self, text: Text) -> np.ndarray:
        return shrunk_mean(*self.sums(text), self.prior, self.shrink)


@dataclass(frozen=True)
class NeuralCrossEntropyDifference(Method):
    encoder: str | os.PathLike[str] = "distilbert/distilgpt2"
    device: str | None = None
    batch_size: int | None = None
    finetune_epochs: int = 1
    shrink: float = 3.0
    _base: Any = field(default=None, repr=False)

    sample_size: ClassVar[int] = 1000
    folds: ClassVar[int] = 1
    learns_pool: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_range("finetune_epochs", self.finetune_epochs, 1, 1000)
        check_range("shrink", self.shrink, 0, 1e6)

    def prepare(self, target: Text, sample: Text) -> Method:
        network = Network(locate(self.encoder), causal=True, device=self.device, batch_size=self.batch_size)
        base = CausalModel(network.load())
        base.bits(sample)
        return replace(self, _base=base)

    def seconds_per_byte(self) -> float:
        return 2 * self._base.network.pace()

    def train(self, split: Split) -> Scorer:
        def loss(model: Any, batch: dict[str, Any], rows: np.ndarray) -> Any:
            return surprisal(model, batch).sum() / batch["attention_mask"].sum()

        windows, _ = self._base.network.windows(split.target.strings.texts())
        tuned = finetune(self._base.network, windows, loss, self.finetune_epochs, split.seed)
        scorer = TunedDifference(self._base, CausalModel(tuned))
        sums, tokens = scorer.sums(split.held_pool)
        return replace(scorer, prior=float(sums.sum() / max(tokens.sum(), 1)), shrink=self.shrink)


def surprisal(model: Any, batch: dict[str, Any]) -> Any:
    """Of each window after its first token, in nats. Only so many logits exist at a time, whatever the batch's size."""
    import torch

    ids, is_predicted = batch["input_ids"], batch["attention_mask"][:, 1:].bool()
    states = _input_of_head(model, batch)[:, :-1][is_predicted]
    step = max(MOST_LOGITS.get(ids.device.type, MOST_LOGITS["cpu"]) // len(model.get_output_embeddings().weight), 1)
    losses = [
        torch.nn.functional.cross_entropy(_logits(model, some, ids[:1, :1]), following, reduction="none")
        for some, following in zip(states.split(step), ids[:, 1:][is_predicted].split(step))
    ]
    by_token = torch.zeros(is_predicted.shape, device=ids.device)
    return by_token.masked_scatter(is_predicted, torch.cat(losses)).sum(dim=1)


# Some models scale or cap what goes into their last layer, or comes out of it. So these two run the whole model, and
# only swap that layer's input.


def _input_of_head(model: Any, batch: dict[str, Any]) -> Any:
    seen = []

    def keep(layer: Any, inputs: tuple[Any, ...]) -> Any:
        seen.append(inputs[0])
        return inputs[0][:, :0]

    with model.get_output_embeddings().register_forward_pre_hook(keep):
        model(**batch, use_cache=False)
    return seen[0]


def _logits(model: Any, states: Any, any_token: Any) -> Any:
    with model.get_output_embeddings().register_forward_pre_hook(lambda *_: states[None]):
        return model(input_ids=any_token, use_cache=False).logits[0].float()
