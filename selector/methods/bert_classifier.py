"""A classifier on a transformer's vectors, after Aharoni & Goldberg's Domain-Finetune."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selector.encoders.encoder import Encoder, VectorSource, check_whitening, directions, whitening_of
from selector.encoders.network import finetune
from selector.errors import check_range
from selector.methods.base import Scorer, Split
from selector.methods.bert_cosine import EmbeddingMethod, mean_vector
from selector.storage import require_array, storable
from selector.text.text import Text


@storable
@dataclass(frozen=True)
class LinearHead:
    encoder: VectorSource
    centre: np.ndarray
    weights: np.ndarray
    bias: float
    whitening: np.ndarray | None = None

    def check_stored(self) -> None:
        check_whitening(self.centre, self.whitening)
        require_array(self.weights, "the classifier's weights", np.float32, len(self.centre))

    def score(self, text: Text) -> np.ndarray:
        return self.of_vectors(self.encoder.vectors(text))

    def of_vectors(self, vectors: np.ndarray) -> np.ndarray:
        return (directions(vectors, self.centre, self.whitening) * self.weights).sum(axis=1, dtype=float) + self.bias

    def queries(self) -> np.ndarray:
        """Return the score as a linear function of a vector, in a list of one."""
        return (self.weights if self.whitening is None else self.weights @ self.whitening)[None]


@dataclass(frozen=True)
class BertClassifier(EmbeddingMethod):
    """Negatives are the share of the pool sample that is farthest from the target, as the rest may be its own kind."""

    negatives: float = 0.95
    finetune: bool = False
    finetune_epochs: int = 1

    def __post_init__(self) -> None:
        check_range("negatives", self.negatives, 0.01, 1)
        check_range("finetune_epochs", self.finetune_epochs, 1, 1000)

    @property
    def folds(self) -> int:  # type: ignore[override]
        return 1 if self.finetune else 4

    def train(self, split: Split) -> Scorer:
        from sklearn.linear_model import LogisticRegression

        vectors = self._encoder.vectors(split.target), self._encoder.vectors(split.pool)
        centre, whitening = whitening_of(vectors[1])
        target, pool = (directions(each, centre, whitening) for each in vectors)
        if not len(pool):
            return LinearHead(self._encoder, centre, mean_vector(target), 0.0)
        far = np.argsort(pool @ mean_vector(target), kind="stable")[: max(round(self.negatives * len(pool)), 1)]
        labels = np.arange(len(target) + len(far)) < len(target)
        fitted = LogisticRegression(C=2, class_weight="balanced", max_iter=500)
        fitted.fit(np.vstack([target, pool[far]]), labels)
        head = LinearHead(
            self._encoder, centre, fitted.coef_[0].astype(np.float32), float(fitted.intercept_[0]), whitening
        )
        texts = split.target.strings.texts() + split.pool.strings.take(far).texts()
        return self._tune(head, texts, labels, split.seed) if self.finetune else head

    def _tune(self, head: LinearHead, texts: list[str], labels: np.ndarray, seed: int) -> LinearHead:
        """Starts from the linear head, which disturbs the encoder less than a random one."""
        import torch
        from torch.nn.functional import binary_cross_entropy_with_logits, normalize

        network = self._encoder.network
        windows, owners = network.windows(texts)
        centre, whitening, weights, bias, truth = (
            torch.tensor(values, dtype=torch.float32, device=network.model.device)
            for values in (head.centre, head.whitening, head.weights, head.bias, labels[owners])
        )
        balance = (1 - truth).sum() / truth.sum()

        def loss(model: Any, batch: dict[str, Any], rows: np.ndarray) -> Any:
            logits = normalize((normalize(self._encoder.measure(model, batch)) - centre) @ whitening) @ weights + bias
            return binary_cross_entropy_with_logits(logits, truth[rows], pos_weight=balance)

        tuned = finetune(
            network, windows, loss, self.finetune_epochs, seed, [weights.requires_grad_(), bias.requires_grad_()]
        )
        encoder = Encoder(tuned, all_layers=self._encoder.all_layers)
        return replace(head, encoder=encoder, weights=weights.detach().cpu().numpy(), bias=bias.item())
