"""The keywords that the functions of this package share, and the reading and embedding that they govern."""

import dataclasses
import os
from typing import Any

import numpy as np

from selector.amounts import read_count
from selector.corpus.corpus import Corpus
from selector.corpus.reading import READING_OPTIONS, Fields, for_target
from selector.divergence.counts import SMOOTHING
from selector.divergence.samples import MIN_PIECES, Sample, is_numbers
from selector.encoders.encoder import DEFAULT_ENCODER, Encoder
from selector.errors import UsageError, check_range
from selector.ngrams.text import Text
from selector.threads import ordered_map, usable_cores


@dataclasses.dataclass
class Options:
    tokens: int = 50_000
    vocabulary: int = 10_000
    keep_stop_words: bool = False
    smoothing: float = SMOOTHING
    vectors: int = 500
    encoder: str | os.PathLike[str] = DEFAULT_ENCODER
    device: str | None = None
    cache: str | os.PathLike[str] | None = None
    seed: int = 0
    workers: int = dataclasses.field(default_factory=usable_cores)
    target_field: Fields = None
    reading: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Options":
        own = {name: value for name, value in given.items() if name not in READING_OPTIONS and value is not None}
        for name in own.keys() - ({field.name for field in dataclasses.fields(cls)} - {"reading"}):
            raise UsageError(f"there is no option '{name}' here; check its spelling")
        return cls(**own, reading={name: given[name] for name in READING_OPTIONS & given.keys()})

    def __post_init__(self) -> None:
        self.tokens, self.vocabulary, self.vectors = map(read_count, (self.tokens, self.vocabulary, self.vectors))
        check_range("tokens", self.tokens, 500, 10_000_000)
        check_range("vocabulary", self.vocabulary, 1)
        check_range("smoothing", self.smoothing, 1e-12, 1e6)
        check_range("vectors", self.vectors, MIN_PIECES, 5000)
        check_range("seed", self.seed, 0, 2**32 - 1)
        check_range("workers", self.workers, 1, 1024)

    def read(self, corpora: list[tuple[str, Any]], targets: int, tokens: int) -> list[Sample]:
        """The first `targets` are read as targets are."""
        if any(is_numbers(data) for _, data in corpora):
            raise UsageError("this takes corpora of text, not arrays of numbers")
        like_target = for_target(self.reading, self.target_field)
        opened = [Corpus.of(d, **like_target if n < targets else self.reading) for n, (_, d) in enumerate(corpora)]

        def sample(number: int) -> Sample:
            found = Sample.read(opened[number], "target" if number < targets else "source", tokens, self.seed)
            return dataclasses.replace(found, name=corpora[number][0])

        return list(ordered_map(sample, range(len(opened)), self.workers))

    def embed(self, texts: list[Text]) -> list[np.ndarray]:
        encoder = Encoder.named(self.encoder, self.device, self.cache)
        return [encoder.vectors(text).astype(float) for text in texts]
