"""The settings that the functions of this package share, and the reading and embedding that they govern."""

import dataclasses
import os
from typing import Any

import numpy as np

from selector.amounts import read_count
from selector.corpus.corpus import Corpus, input_files
from selector.divergence.counts import SMOOTHING
from selector.divergence.samples import MIN_PIECES, Sample, is_numbers
from selector.encoders.encoder import DEFAULT_ENCODER, Encoder
from selector.errors import UsageError, check_range
from selector.keywords import Options, pick
from selector.options import TargetReadingOptions
from selector.text.text import Text
from selector.threads import ordered_map, usable_cores


@dataclasses.dataclass
class Settings:
    tokens: int = 50_000
    vocabulary: int = 10_000
    keep_stop_words: bool = False
    smoothing: float = SMOOTHING
    vectors: int = 500
    encoder: str | os.PathLike[str] = DEFAULT_ENCODER
    device: str | None = None
    cache: str | os.PathLike[str] | None = None
    batch_size: int | None = None
    prompt: str | None = None
    layers: str | None = None
    seed: int = 0
    workers: int = dataclasses.field(default_factory=usable_cores)
    reading: Options = dataclasses.field(default_factory=dict)

    @classmethod
    def asked(cls, options: Options) -> "Settings":
        own = {field.name: options[field.name] for field in dataclasses.fields(cls) if field.name in options}
        return cls(**own, reading=pick(options, TargetReadingOptions))

    def __post_init__(self) -> None:
        self._sources: dict[tuple[Corpus, int], Sample] = {}  # read once, for any number of targets
        self.tokens, self.vocabulary, self.vectors = map(read_count, (self.tokens, self.vocabulary, self.vectors))
        check_range("tokens", self.tokens, 500, 10_000_000)
        check_range("vocabulary", self.vocabulary, 1)
        check_range("smoothing", self.smoothing, 1e-12, 1e6)
        check_range("vectors", self.vectors, MIN_PIECES, 5000)
        check_range("seed", self.seed, 0, 2**32 - 1)
        check_range("workers", self.workers, 1, 1024)

    def open(self, corpora: list[tuple[str, Any]], targets: int) -> list[tuple[str, Any]]:
        """Make a `Corpus` of each that is not an array. The first `targets` are read as targets are."""
        openers = [Corpus.of_target] * targets + [Corpus.of] * (len(corpora) - targets)
        return [
            (name, data if is_numbers(data) else opener(data, self.reading))
            for (name, data), opener in zip(corpora, openers)
        ]

    def read(self, corpora: list[tuple[str, Any]], targets: int, tokens: int) -> list[Sample]:
        """Sample the corpora, which `open` has made."""
        if any(is_numbers(data) for _, data in corpora):
            raise UsageError("this takes corpora of text, not arrays of numbers")

        def sample(number: int) -> Sample:
            name, corpus = corpora[number]
            if number < targets:
                return dataclasses.replace(Sample.read(corpus, "target", tokens, self.seed), name=name)
            if (corpus, tokens) not in self._sources:
                self._sources[corpus, tokens] = Sample.read(corpus, "source", tokens, self.seed)
            return dataclasses.replace(self._sources[corpus, tokens], name=name)

        return list(ordered_map(sample, range(len(corpora)), self.workers))

    def load_encoder(self) -> Encoder:
        return Encoder.asked(vars(self))

    def embed(self, texts: list[Text]) -> list[np.ndarray]:
        encoder = self.load_encoder()
        return [encoder.vectors(text).astype(float) for text in texts]


def files_of(corpora: list[tuple[str, Any]]) -> list[os.stat_result]:
    return input_files(data for _, data in corpora if isinstance(data, Corpus))
