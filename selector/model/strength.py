"""How strong the weights should be: what a bigram model of the weighted pool gains on held-out target text."""

from dataclasses import dataclass

import numpy as np

from selector.text.counting import bigrams, distinct, is_among, spread
from selector.text.text import Text

EXPONENTS = np.linspace(0, 1, 11)  # at which the gain is measured
AS_GOOD, NOISE = 0.95, 0.005  # a gain of this share of the best, less so much, is about as good
LEVELS = 32  # of log β, to which the records' are rounded
HELD_TOKENS, POOL_TOKENS = 8000, 300_000
PRIORS = np.geomspace(3, 1e5, 10, dtype=np.float32)  # tokens' worth of a simpler model, of which the best is added
KNOWN = 0.6  # of the target's tokens must be in the pool; in another language, counts can tell nothing


@dataclass(frozen=True)
class Trial:
    """Folds of the target, and how the scorer that lacks each one scores records of the pool that are new to it."""

    held: list[Text]
    pool: Text
    scores: list[np.ndarray]

    def gains(self, log_ratios: list[np.ndarray]) -> np.ndarray | None:
        """Return the fall in log perplexity for each exponent. `log_ratios` are those of the `scores`."""
        if not (self.held and len(self.pool)):
            return None
        is_new = ~is_among(self.pool.identities, np.concatenate([each.identities for each in self.held]))
        rows = _some_rows(self.pool, POOL_TOKENS)
        rows = rows[is_new[rows]]
        held = [each.words.take(_some_rows(each, HELD_TOKENS // len(self.held))) for each in self.held]
        pool, target = self.pool.words.take(rows), np.concatenate([each.hashes for each in held])
        hashes = np.append(target, pool.hashes)
        words, pairs = distinct(hashes).ids, distinct(bigrams(hashes)).ids
        is_known = is_among(target, pool.hashes)  # no weights can help with the others
        if is_known.mean() < KNOWN:
            return None

        folds = np.repeat(np.arange(len(held)), [len(each.hashes) for each in held])
        losses = np.zeros(len(EXPONENTS))
        for fold, own in enumerate(log_ratios):
            steps = np.linspace(own.min(), own.max(), LEVELS)
            levels = np.repeat(np.searchsorted(steps, own[rows]).clip(max=LEVELS - 1), pool.counts + 1)
            asked = np.flatnonzero(is_known & (folds == fold))
            counts = [_counts(ids, asked, levels) for ids in (np.zeros_like(words), words, np.roll(words, 1), pairs)]
            losses += _losses(counts, np.exp(np.outer(steps - steps[-1], EXPONENTS)), int(words.max()) + 1)
        return (losses[0] - losses) / len(target)


def mildest(gains: np.ndarray) -> float:
    """Return the least exponent that is about as good as the best."""
    exponents = np.linspace(0, 1, 101)
    return float(exponents[np.argmax(np.interp(exponents, EXPONENTS, gains) >= AS_GOOD * gains.max() - NOISE)])


def _some_rows(text: Text, tokens: int) -> np.ndarray:
    """From all over the text, with about so many tokens."""
    return spread(len(text), len(text) * tokens // len(text.words.hashes) + 1)


def _counts(ids: np.ndarray, asked: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """How often the pool has the asked ids at each level. Its own come last, and a new id is always the highest."""
    size = int(ids[asked].max(initial=0)) + 1
    cells = np.minimum(ids[-len(levels) :], size) * LEVELS + levels
    return np.bincount(cells, minlength=(size + 1) * LEVELS).reshape(-1, LEVELS)[ids[asked]]


def _losses(counts: list[np.ndarray], weights: np.ndarray, vocabulary: int) -> np.ndarray:
    """Each frequency is trusted by its effective number of tokens, which is what uneven weights cost."""
    chances = np.float32(1 / vocabulary)
    for among, seen in counts[:2], counts[2:]:  # words among all tokens, and then pairs among their first words
        totals = among @ weights + 1e-100
        sizes = totals**2 / (among @ weights**2 + 1e-100)
        hits, sizes = (each.astype(np.float32) for each in (sizes * (seen @ weights) / totals, sizes))
        tried = np.array([(hits + prior * chances) / (sizes + prior) for prior in PRIORS])
        losses = -np.log(tried).sum(axis=1, dtype=float)
        chances = np.take_along_axis(tried, losses.argmin(axis=0)[None, None], 0)[0]
    return losses.min(axis=0)
