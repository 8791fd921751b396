"""Word vector variance (Dai et al. 2019), turned round to rank records."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from selector.errors import SelectorError
from selector.methods.base import Method, Scorer, Split
from selector.methods.tvo import SHRINK, TypeMean
from selector.text.counting import frequent
from selector.text.table import Table
from selector.text.tokens import END, Tokens

DIMENSIONS = 50
MAX_SENTENCE = 10_000  # gensim ignores the rest


@dataclass(frozen=True)
class VectorVariance(Method):
    """Vectors trained on the target go on training on the pool. Words that the pool moves least are the target's."""

    sample_size: ClassVar[int] = 60_000
    folds: ClassVar[int] = 2

    def train(self, split: Split) -> Scorer:
        words, shifts = vector_shifts(split.target.words, split.pool.words, split.seed)
        outside = np.quantile(shifts, 0.99) + 1e-12
        scorer = TypeMean(Table.of_weights(words, -np.minimum(shifts / outside, 1)), -1.0, 0.0, SHRINK)
        sums, types = scorer.sums(split.held_pool)
        return replace(scorer, prior=float(sums.sum() / max(types.sum(), 1)))


def vector_shifts(
    first: Tokens, then: Tokens, seed: int, epochs: int = 5, words_of_both: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The words of `first`, and each one's mean squared change after an epoch on `then`.

    Skip-gram, on one thread so that it is repeatable. The output layer is carried over. With `words_of_both`, the
    words that only `then` has are there too, and start that epoch untrained.
    """
    try:
        from gensim.models import Word2Vec
    except ImportError as error:
        raise SelectorError(
            f"wvv needs gensim ({error}), which comes with selector on Python 3.11 to 3.13 only; "
            "use one of those, or try: pip install gensim"
        ) from error

    hashes = np.append(first.hashes, then.hashes) if words_of_both else first.hashes
    words = frequent(hashes[hashes != END], 2)
    words = words if len(words) >= 20 else frequent(hashes[hashes != END], 1)
    rows = Table.of_rows(words)

    def sentences(tokens: Tokens) -> list[list[Any]]:
        ids = rows.rows(tokens.hashes)
        offsets, known = np.append(0, np.cumsum(ids >= 0))[tokens.offsets].tolist(), ids[ids >= 0].tolist()
        spans = zip(offsets, offsets[1:])
        return [
            known[at : min(at + MAX_SENTENCE, end)] for start, end in spans for at in range(start, end, MAX_SENTENCE)
        ]

    start, more = sentences(first), sentences(then)
    model = Word2Vec(vector_size=DIMENSIONS, sg=1, min_count=1, seed=seed, workers=1)
    model.build_vocab(start + more if words_of_both else start)
    model.train(start, total_examples=len(start), epochs=epochs)
    before = model.wv.vectors.copy()
    if more:
        model.min_alpha_yet_reached = model.alpha  # starting at the first rate again is meant, and needs no warning
        model.train(more, total_examples=len(more), epochs=1)
    return words[model.wv.index_to_key], np.square(model.wv.vectors - before).mean(axis=1, dtype=np.float64)
