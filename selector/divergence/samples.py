"""Samples of the corpora to compare, in pieces short enough to be dealt into equal halves, and their settings."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from selector.corpus.corpus import Corpus, input_files
from selector.corpus.excerpt import Excerpt, Limits
from selector.corpus.sampling import ALL
from selector.corpus.side import as_paths, name_of_paths
from selector.divergence.formulas import SMOOTHING
from selector.encoders.encoder import Encoder
from selector.errors import DataError, UsageError, check_range
from selector.formats.strings import Strings
from selector.keywords import Options, pick, read_count
from selector.options import EncoderOptions, TargetReadingOptions
from selector.scan.counts import MIN_COPY_TOKENS
from selector.text.counting import distinct
from selector.text.text import Text
from selector.text.tokens import END, Tokens
from selector.threads import ordered_map, usable_cores

PIECE_TOKENS = 200
BYTES_PER_TOKEN = 8
RECORD_BYTES = 4000  # of each long record, so that a sample has many of them
MIN_PIECES = 4
MANY_RECORDS = 40
TOKENS_PER_VECTOR = 100
Named = tuple[str, Any]  # a corpus as it was given, after its name


@dataclass(frozen=True)
class Sample:
    """Pieces in random order, so that any start of them is a sample too."""

    name: str
    text: Text
    records: np.ndarray  # the one that each piece is from
    groups: np.ndarray  # the same for pieces of one record, or of its repeats
    population: int
    record_bytes: int = RECORD_BYTES  # how much of each record was read

    @classmethod
    def read(cls, corpus: Corpus, role: str, tokens: int, seed: int) -> "Sample":
        nbytes, record_bytes = tokens * BYTES_PER_TOKEN, RECORD_BYTES
        excerpt = Excerpt.read(corpus, role, seed, Limits(ALL, nbytes, RECORD_BYTES))
        if excerpt.nbytes < nbytes / 2 and excerpt.sides[0].strings.sizes.max() > RECORD_BYTES - 4:
            record_bytes += nbytes // excerpt.population
            excerpt = Excerpt.read(corpus, role, seed, Limits(ALL, nbytes, record_bytes))
        text, records = _pieces(excerpt.sides[0])
        if len(text) < MIN_PIECES:
            raise DataError(
                f"{corpus.name} is too small; give {MIN_PIECES} records, or {MIN_PIECES * PIECE_TOKENS} tokens"
            )
        whole = excerpt.sides[0]
        found = distinct(whole.identities)
        groups = np.where(whole.words.counts >= MIN_COPY_TOKENS, found.firsts[found.ids], np.arange(len(whole)))
        groups = groups[records]
        order = shuffled(records, np.random.default_rng(seed))
        return cls(corpus.name, text.take(order), records[order], groups[order], excerpt.population, record_bytes)

    def share_in(self, other: "Sample") -> float:
        """Of the pieces that are too long to be equal by chance."""
        own = self.text.identities[self.text.words.counts >= MIN_COPY_TOKENS]
        return float(np.isin(own, other.text.identities).mean()) if len(own) else 0.0

    @property
    def tokens(self) -> int:
        return int(self.text.words.counts.sum())

    def head(self, pieces: int) -> Text:
        return self.text.take(np.arange(min(pieces, len(self.text))))

    def covering(self, tokens: int) -> int:
        """How many pieces it takes to have this many tokens."""
        return int(np.searchsorted(np.cumsum(self.text.words.counts), tokens)) + 1


def shuffled(records: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An order of the pieces. Where there are many records, each stays together, as its pieces are alike."""
    kinds, numbers = np.unique(records, return_inverse=True)
    if len(kinds) < MANY_RECORDS:
        return rng.permutation(len(records))
    return np.argsort(rng.permutation(len(kinds))[numbers], kind="stable")


def exactly(words: Tokens, tokens: int) -> Tokens:
    """The first so many tokens, the last record being cut."""
    whole = words.head(tokens)
    rest = words.hashes[len(whole.hashes) :][: tokens - int(whole.counts.sum())]
    return Tokens.concat([whole, Tokens(np.append(rest, END), np.array([0, len(rest) + 1]))]) if len(rest) else whole


def _pieces(text: Text) -> tuple[Text, np.ndarray]:
    counts = text.words.counts
    parts = -(-counts // PIECE_TOKENS)
    records = np.repeat(np.arange(len(text)), parts)
    places = np.arange(len(records)) - np.repeat(np.cumsum(parts) - parts, parts)
    first, after = (text.words.offsets[records] + (places + n) * counts[records] // parts[records] for n in (0, 1))
    starts, ends = text.spans.starts[first].astype(np.int64), text.spans.ends[after - 1].astype(np.int64)
    return Text(Strings.from_spans(text.strings.data, starts, ends)), records


def first_pieces(text: Text) -> tuple[Text, np.ndarray]:
    """Return the first piece of each record that has tokens, and those records' rows."""
    pieces, records = _pieces(text)
    rows, firsts = np.unique(records, return_index=True)
    return pieces.take(firsts), rows


def is_numbers(data: Any) -> bool:
    if isinstance(data, list | tuple) and len(data):
        return isinstance(data[0], int | float | np.number) or is_numbers(data[0])
    return hasattr(data, "__array__") and np.asarray(data).dtype.kind in "biuf"


def named(corpora: Any, role: str) -> list[Named]:
    """A list of corpora or a dictionary of them, as names and data."""
    if isinstance(corpora, dict):
        return list(corpora.items())
    if isinstance(corpora, str | os.PathLike | Corpus) or not isinstance(corpora, Sequence):
        raise UsageError(f"give the {role}s as a list, or as a dictionary by name")
    return [with_name(data, f"{role} {number}") for number, data in enumerate(corpora, 1)]


def with_name(data: Any, default: str) -> Named:
    """Files name themselves."""
    if isinstance(data, Corpus):
        return data.name or default, data
    paths = as_paths(data)
    return name_of_paths(paths) if paths else default, data


@dataclass(frozen=True)
class Input:
    """A `Corpus` or an array of vectors, under the name that the results give it."""

    name: str
    data: Any
    role: str
    _samples: dict[int, Sample] = field(default_factory=dict)  # a source is read once, for any number of targets

    def sample(self, tokens: int, seed: int) -> Sample:
        sample = self._samples.get(tokens) or replace(Sample.read(self.data, self.role, tokens, seed), name=self.name)
        if self.role == "source":
            self._samples[tokens] = sample
        return sample


def files_of(inputs: list[Input]) -> list[os.stat_result]:
    return input_files(each.data for each in inputs if isinstance(each.data, Corpus))


@dataclass(frozen=True)
class Settings:
    """The options that the functions of this package share."""

    reading: Options
    embedding: Options
    tokens: int = 50_000
    vocabulary: int = 10_000
    keep_stop_words: bool = False
    smoothing: float = SMOOTHING
    vectors: int = 500
    seed: int = 0
    workers: int = field(default_factory=usable_cores)

    @classmethod
    def asked(cls, options: Options) -> "Settings":
        own = pick(options, cls)
        own |= {name: read_count(own[name]) for name in ("tokens", "vocabulary", "vectors") if name in own}
        return cls(pick(options, TargetReadingOptions), pick(options, EncoderOptions), **own)

    def __post_init__(self) -> None:
        check_range("tokens", self.tokens, 500, 10_000_000)
        check_range("vocabulary", self.vocabulary, 1)
        check_range("smoothing", self.smoothing, 1e-12, 1e6)
        check_range("vectors", self.vectors, MIN_PIECES, 5000)
        check_range("seed", self.seed, 0, 2**32 - 1)
        check_range("workers", self.workers, 1, 1024)

    def open(self, corpora: list[Named], role: str) -> list[Input]:
        opener = Corpus.of_target if role == "target" else Corpus.of
        return [Input(name, data if is_numbers(data) else opener(data, self.reading), role) for name, data in corpora]

    def read(self, inputs: list[Input], tokens: int) -> list[Sample]:
        if any(is_numbers(each.data) for each in inputs):
            raise UsageError("this takes corpora of text, not arrays of numbers")
        return list(ordered_map(lambda each: each.sample(tokens, self.seed), inputs, self.workers))

    def embedder(self) -> Callable[[Text], np.ndarray]:
        encoder = Encoder.asked(self.embedding)
        return lambda text: encoder.vectors(text).astype(float)
