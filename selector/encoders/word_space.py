"""Vectors for the words of a text, half pretrained and half learned from the pool, and records as their sums."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from selector.encoders.static import StaticModel
from selector.ngrams.counting import Distinct
from selector.ngrams.text import Text
from selector.threads import ordered_map

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_WORDS = 50_000  # the commonest get pretrained vectors
MAX_WORD_LENGTH = 40
DIMENSIONS, MORE_DIMENSIONS = 256, 448  # of the vectors learned from the pool; a small one leaves time for more
LEARNED_WORDS = 25_000
LEARNING_TOKENS = 800_000
LEARNED_SHARE = 1.6  # the size of that half of a record's vector, against the pretrained half


@dataclass(frozen=True)
class Half:
    """Word i has the vector (parts @ table)[i]. The product would take several times the memory."""

    parts: "csr_array"
    table: np.ndarray

    def sums(self, counts: "csr_array | np.ndarray") -> np.ndarray:
        return counts @ self.parts @ self.table

    def scaled(self, counts: "csr_array", size: float) -> "Half":
        """So that the vectors of these records are of this size on average."""
        mean = np.linalg.norm(self.sums(counts), axis=1).mean()
        return Half(self.parts * np.float32(size / mean if mean else 0), self.table)


@dataclass(frozen=True)
class WordSpace:
    counts: "csr_array"  # records by words: the root of how often each has each, so that no word drowns the rest
    halves: tuple[Half, Half]

    @classmethod
    def of(
        cls,
        text: Text,
        words: Distinct,
        usable: np.ndarray,
        pool_rows: np.ndarray,
        pretrained: StaticModel,
        seed: int,
        workers: int,
    ) -> "WordSpace":
        """`words` are those of `text`. Only the `usable` ones are counted."""
        from scipy.sparse import csr_array

        offsets = text.words.offsets.astype(np.int32)
        counts = csr_array((usable.astype(np.float32)[words.ids], words.ids.copy(), offsets))
        counts.sum_duplicates()
        counts.eliminate_zeros()
        np.sqrt(counts.data, out=counts.data)

        step = int(text.words.counts[pool_rows].sum()) // LEARNING_TOKENS + 1
        dimensions = MORE_DIMENSIONS if step == 1 else DIMENSIONS
        jobs = [
            partial(_pretrained_half, pretrained, text, words),
            partial(_learned_half, counts[pool_rows[::step]], dimensions, seed),
        ]
        first, second = ordered_map(lambda job: job(), jobs, workers)
        some = counts[pool_rows[:: len(pool_rows) // 1000 + 1]]
        return cls(counts, (first.scaled(some, 1), second.scaled(some, LEARNED_SHARE)))

    def __len__(self) -> int:
        return self.counts.shape[0]

    def sum(self, amounts: np.ndarray) -> np.ndarray:
        """The sum of all the words' vectors, in these amounts."""
        return np.concatenate([half.sums(amounts) for half in self.halves])

    def records(self, rows: slice, centre: np.ndarray) -> np.ndarray:
        """For each record, the sum of its words' vectors, each less `centre`."""
        counts = self.counts[rows]
        vectors = np.hstack([half.sums(counts) for half in self.halves])
        vectors -= counts.sum(axis=1)[:, None] * centre
        return vectors

    def masses(self) -> np.ndarray:
        """The squared length of each word's vector, or nearly: pieces are taken to be at right angles."""
        return np.sum([half.parts.power(2) @ np.square(half.table).sum(axis=1) for half in self.halves], axis=0)

    def along(self, direction: np.ndarray) -> np.ndarray:
        """Each word's vector times `direction`."""
        own = np.split(direction.astype(np.float32), [self.halves[0].table.shape[1]])
        return np.sum([half.parts @ (half.table @ part) for half, part in zip(self.halves, own)], axis=0)


def _pretrained_half(model: StaticModel, text: Text, words: Distinct) -> Half:
    from scipy.sparse import csr_array

    sizes = text.spans.ends[words.firsts] - text.spans.starts[words.firsts]
    commonest_first = np.argsort(-words.counts, kind="stable")
    is_last_row = words.firsts >= text.words.offsets[-2]  # the model's own vocabulary, which is not to be crowded out
    known = np.union1d(commonest_first[:MAX_WORDS], np.flatnonzero(is_last_row))
    known = known[sizes[known] <= MAX_WORD_LENGTH].astype(np.int32)
    owners, pieces = model.pieces(text.spans.spell(words.firsts[known]))
    shares = 1 / np.sqrt(np.bincount(owners)[owners])  # or one long, rare word would outweigh a sentence
    parts = csr_array((shares.astype(np.float32), (known[owners], pieces)), (len(words.keys), len(model.table)))
    return Half(parts, model.table)


def _learned_half(counts: "csr_array", dimensions: int, seed: int) -> Half:
    """Latent semantic analysis: words that turn up in like records get like vectors, whose length is their idf."""
    from scipy.sparse import csr_array

    records = np.bincount(counts.indices, minlength=counts.shape[1])
    kept = np.argsort(-records, kind="stable")[: min(np.count_nonzero(records > 1), LEARNED_WORDS)]
    idf = np.log((counts.shape[0] + 1) / (records[kept] + 1)).astype(np.float32)
    tfidf = (counts[:, kept] * idf).tocsr()
    tfidf = (tfidf / np.sqrt(tfidf.power(2).sum(axis=1) + np.float32(1e-6))[:, None]).tocsr()

    # Subspace iteration. Only angles between words matter, so the singular vectors themselves are not needed.
    basis = np.random.default_rng(seed).standard_normal((len(kept), min(dimensions, len(kept))), np.float32)
    for power in (0, 0, 1):  # the last step keeps each direction in proportion to its singular value
        basis = _orthogonal(tfidf.T @ (tfidf @ basis), power)
    basis /= np.linalg.norm(basis, axis=1, keepdims=True) + np.float32(1e-9)
    places = kept.astype(np.int32), np.arange(len(kept), dtype=np.int32)
    return Half(csr_array((idf, places), (counts.shape[1], len(kept))), basis)


def _orthogonal(columns: np.ndarray, power: int) -> np.ndarray:
    """Orthogonal columns that span the same space, of length 1 if `power` is 0. It is several times as fast as QR."""
    values, vectors = np.linalg.eigh((columns.T @ columns).astype(float))
    kept = values > 1e-7 * values.max(initial=0)
    return columns @ (vectors[:, kept] / values[kept] ** (0.5 - power / 4)).astype(np.float32)
