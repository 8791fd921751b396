"""Samples of corpora, in pieces short enough to be dealt into equal halves."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import Excerpt, Limits
from selector.corpus.sampling import ALL
from selector.corpus.side import as_paths, name_of_paths
from selector.errors import DataError, UsageError
from selector.formats.strings import Strings
from selector.scan.counts import MIN_COPY_TOKENS
from selector.text.counting import distinct
from selector.text.text import Text
from selector.text.tokens import END, Tokens

PIECE_TOKENS = 200
BYTES_PER_TOKEN = 8
RECORD_BYTES = 4000  # of each long record, so that a sample has many of them
MIN_PIECES = 4
MANY_RECORDS = 40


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
        groups = np.where(whole.words.counts >= MIN_COPY_TOKENS, found.firsts[found.ids], np.arange(len(whole)))[
            records
        ]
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


def named(corpora: Any, role: str) -> list[tuple[str, Any]]:
    """A list of corpora or a dictionary of them, as names and data. Files name themselves."""
    if isinstance(corpora, dict):
        return list(corpora.items())
    if isinstance(corpora, str | os.PathLike | Corpus) or not isinstance(corpora, Sequence):
        raise UsageError(f"give the {role}s as a list, or as a dictionary by name")
    return [(name_of(data) or f"{role} {number}", data) for number, data in enumerate(corpora, 1)]


def name_of(data: Any) -> str | None:
    if isinstance(data, Corpus):
        return data.name
    paths = as_paths(data)
    return name_of_paths(paths) if paths else None
