"""Random halves of equal samples, and what all the corpora being compared share: vocabulary, features, bandwidth."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from selector.divergence import models, vectors
from selector.divergence.samples import Sample, exactly, shuffled
from selector.errors import DataError
from selector.text.counting import most_frequent_first, vocabulary_of
from selector.text.table import Table
from selector.text.tokens import END, Tokens, hash_words


class WordSpace:
    """Each half has `tokens` tokens."""

    def __init__(
        self, samples: list[Sample], tokens: int, vocabulary: int, keep_stop_words: bool, smoothing: float, seed: int
    ) -> None:
        self.samples, self.smoothing, self.seed = samples, smoothing, seed
        self.tokens = min(tokens, *(sample.tokens // 2 for sample in samples))
        self.texts = [sample.head(sample.covering(2 * self.tokens)) for sample in samples]
        self.all_words = Tokens.concat([text.words for text in self.texts])
        self.full_vocabulary = vocabulary_of(self.all_words.hashes)
        ranked = most_frequent_first(self.all_words.hashes)
        kept = ranked[~np.isin(ranked, [END] if keep_stop_words else _stop_words())][:vocabulary]
        self.columns, self.width = Table.of_rows(kept), len(kept)

    def describe(self) -> dict[str, Any]:
        return {"tokens": self.tokens, "vocabulary": self.width, "smoothing": self.smoothing}

    @functools.cached_property
    def features(self) -> list[Any]:
        from selector.methods.tfidf import Featurizer

        featurize = Featurizer(self.all_words)
        return [featurize(text.words) for text in self.texts]

    def half(self, corpus: int, draw: int, second: bool) -> "WordHalf":
        words = self.texts[corpus].words
        order = shuffled(self.samples[corpus].groups[: len(words)], np.random.default_rng([self.seed, draw]))
        order = order[::-1] if second else order
        taken = exactly(words.take(order), self.tokens)
        return WordHalf(self, corpus, order[: len(taken)], taken)


@dataclass
class WordHalf:
    space: WordSpace
    corpus: int
    pieces: np.ndarray
    words: Tokens
    _counts: np.ndarray | None = field(default=None, init=False)
    _model: Table | None = field(default=None, init=False)

    def counts(self) -> np.ndarray:
        if self._counts is None:
            columns = self.space.columns.rows(self.words.hashes)
            if not (columns >= 0).any():
                name = self.space.samples[self.corpus].name
                raise DataError(f"{name} has too few words to count; try --keep-stop-words, or a larger --vocabulary")
            self._counts = np.bincount(columns[columns >= 0], minlength=self.space.width)
        return self._counts

    def language_model(self) -> Table:
        self._model = self._model or models.language_model(self.words, self.space.full_vocabulary)
        return self._model

    def features(self) -> Any:
        return self.space.features[self.corpus][self.pieces]

    def identities(self) -> np.ndarray:
        return self.space.texts[self.corpus].identities[self.pieces]


class VectorSpace:
    def __init__(self, sets: list[np.ndarray], records: list[np.ndarray], seed: int) -> None:
        """The sets are of equal size. `records` has, for each vector, its group, which stays in one half."""
        self.sets, self.records, self.seed, self.size = sets, records, seed, len(sets[0]) // 2
        self.bandwidth, self.span = vectors.median_distance(*sets), vectors.span_of(*sets)

    def describe(self) -> dict[str, Any]:
        return {"vectors": self.size, "bandwidth": self.bandwidth}

    def half(self, corpus: int, draw: int, second: bool) -> "VectorHalf":
        order = shuffled(self.records[corpus], np.random.default_rng([self.seed, draw]))
        return VectorHalf(self, corpus, order[-self.size :] if second else order[: self.size])


@dataclass(frozen=True)
class VectorHalf:
    space: VectorSpace
    corpus: int
    places: np.ndarray

    def rows(self) -> np.ndarray:
        return self.space.sets[self.corpus][self.places]


def _stop_words() -> np.ndarray:
    """English ones, ASCII punctuation and the line's end."""
    from string import punctuation

    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return np.append(hash_words([*ENGLISH_STOP_WORDS, *punctuation]), END)
