"""Data selection with importance resampling (Xie et al. 2023): the log weight of hashed unigrams and bigrams."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numba import uint64

from selector.errors import check_range
from selector.methods.base import Method, Scorer, Split
from selector.native import chain, inline, kernel
from selector.storage import require_array, storable
from selector.text.table import HALF, sum_runs
from selector.text.text import Text
from selector.text.tokens import END, Tokens

BUCKETS = 10_000


@storable
@dataclass(frozen=True)
class BucketSum:
    weights: np.ndarray  # one per bucket, and a last 0 for n-grams that hold a line's end

    def check_stored(self) -> None:
        require_array(self.weights, "the buckets' weights", np.float32, BUCKETS + 1)

    def token_weights(self, text: Text) -> np.ndarray:
        return _add_buckets(*_buckets(text.words.hashes), self.weights)

    def score(self, text: Text) -> np.ndarray:
        return sum_runs(self.token_weights(text), text.words.offsets)


@dataclass(frozen=True)
class Dsir(Method):
    pseudo_count: float = 0.0

    sample_size: ClassVar[int] = 100_000

    def __post_init__(self) -> None:
        check_range("pseudo_count", self.pseudo_count, 0, 1e6)

    def train(self, split: Split) -> Scorer:
        target, pool = (bucket_shares(text.words, self.pseudo_count) for text in (split.target, split.pool))
        return BucketSum(np.append(np.log(target + 1e-8) - np.log(pool + 1e-8), 0).astype(np.float32))


def bucket_shares(tokens: Tokens, pseudo_count: float = 0.0) -> np.ndarray:
    counts = np.bincount(np.concatenate(_buckets(tokens.hashes)), minlength=BUCKETS + 1)[:BUCKETS] + pseudo_count
    return counts / max(counts.sum(), 1e-9)


@inline
def _bucket(key: np.uint64, void: bool) -> np.uint64:
    return uint64(BUCKETS) if void else (key >> HALF) * uint64(BUCKETS) >> HALF


@kernel
def _buckets(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the unigram and the bigram that end at each token."""
    unigrams, bigrams = np.empty(len(hashes), np.uint16), np.full(len(hashes), BUCKETS, np.uint16)
    for i in range(len(hashes)):
        unigrams[i] = _bucket(hashes[i], hashes[i] == END)
    later, out = hashes[1:], bigrams[1:]
    for i in range(len(later)):
        out[i] = _bucket(chain(hashes[i], later[i]), (hashes[i] == END) | (later[i] == END))
    return unigrams, bigrams


@kernel
def _add_buckets(unigrams: np.ndarray, bigrams: np.ndarray, weights: np.ndarray) -> np.ndarray:
    out = np.empty(len(unigrams), np.float32)
    for i in range(len(out)):
        out[i] = weights[unigrams[i]] + weights[bigrams[i]]
    return out
