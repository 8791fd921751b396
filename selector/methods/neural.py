"""What the methods that run a transformer share."""

import os
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from selector.encoders.encoder import DEFAULT_ENCODER, Encoder
from selector.methods.base import Method
from selector.text.text import Text


@dataclass(frozen=True)
class EmbeddingMethod(Method):
    encoder: str | os.PathLike[str] = DEFAULT_ENCODER
    device: str | None = None
    cache: str | os.PathLike[str] | None = None
    batch_size: int | None = None
    prompt: str | None = None
    layers: str | None = None
    _encoder: Any = field(default=None, repr=False)

    sample_size: ClassVar[int] = 6000

    @property
    def prefers_all_layers(self) -> bool:
        return True

    def prepare(self, target: Text, sample: Text) -> Method:
        encoder = self._encoder or Encoder.asked(vars(self), self.prefers_all_layers)
        encoder.vectors(target)
        encoder.vectors(sample)
        return replace(self, _encoder=encoder)

    def seconds_per_byte(self) -> float:
        return self._encoder.network.pace()


def mean_vector(vectors: np.ndarray) -> np.ndarray:
    """Zero if there are none."""
    return vectors.sum(axis=0) / max(len(vectors), 1)
