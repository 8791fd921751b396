"""Whether one side translates the other. A classifier learns to tell the pool's pairs from the same ones, shuffled."""

from dataclasses import dataclass

import numpy as np

from selector.filters.pairs.alignment import stems
from selector.filters.pairs.lengths import Lengths
from selector.filters.pairs.lexicon import Lexicon
from selector.formats.strings import offsets_of
from selector.methods.mixing import separation
from selector.native import kernel
from selector.text.counting import distinct
from selector.text.text import Text
from selector.text.tokens import Tokens, take_runs

OPENING_TOKENS = 80  # further on, a translation strays too far from the diagonal
LEARNED_TOKENS = 600_000  # of the longer sides; learning takes some 500 bytes for each

# Each word is counted in one cell of a grid: by how well the word is known, and by how well it is matched.
COUNT_EDGES = (1.0, 4.0, 30.0, 300.0, 3000.0)
MATCH_EDGES = (0.02, 0.08, 0.25, 1.0)
UNMATCHED = MATCH_EDGES[1]
COLUMNS = len(MATCH_EDGES) + 2  # the last adds up the link rates of the words that are unmatched
CELLS = (len(COUNT_EDGES) + 1) * COLUMNS

TOPICAL_SHARE = 0.01  # a word in fewer pairs than this says what a pair is about
LOW_QUANTILE = 0.6  # hardly any translation scores lower than this share of the shuffled pairs do
COST_OF_LOSS = 0.5  # of dropping a translation, where keeping a misaligned pair costs 1


@dataclass(frozen=True)
class Translations:
    lexicon: Lexicon
    weights: np.ndarray
    threshold: float  # pairs that score lower are dropped
    lead: float  # how often a pair of the pool has more of its words matched than a shuffled one has

    @classmethod
    def learn(cls, texts: list[Text], lengths: Lengths) -> "Translations":
        """`texts` have passed the other checks, and are distinct. Some of them may be misaligned."""
        texts = _affordable(texts)
        first, second = _openings(texts)
        lexicon = Lexicon.learn(first, second)
        real = _features(lexicon, texts)
        shuffled = _shuffled(texts, first, lengths)
        false = _features(lexicon, shuffled, recombined=True)
        trusted = np.ones(len(real), bool)
        for _ in range(2):  # the second time without the pairs that the first found misaligned
            weights = _fit(real[trusted], false)
            scores = _scores(real, weights)
            threshold = _best_threshold(scores, _scores(false, weights))
            trusted = scores >= min(threshold, np.median(scores))
        return cls(lexicon, weights, threshold, separation(_matched_shares(real), _matched_shares(false)))

    def scores(self, texts: list[Text]) -> np.ndarray:
        """Return the log odds of each pair's being a translation, had it been as likely to be shuffled."""
        return _scores(_features(self.lexicon, texts), self.weights)


def _best_threshold(real: np.ndarray, shuffled: np.ndarray) -> float:
    """Find the score with the least costly mistakes, if the misaligned among `real` score as `shuffled` do."""
    real, shuffled = np.sort(real), np.sort(shuffled)
    misaligned = min(float(np.mean(real <= np.quantile(shuffled, LOW_QUANTILE))) / LOW_QUANTILE, 1.0)
    dropped = np.searchsorted(real, real) / len(real)
    rightly = np.minimum(misaligned * np.searchsorted(shuffled, real) / len(shuffled), dropped)
    gains = rightly - COST_OF_LOSS * (dropped - rightly)
    return float(real[gains.argmax()])


def _matched_shares(features: np.ndarray) -> np.ndarray:
    """Return the share of each pair's words that are well matched. Unlike a classifier, this cannot learn a quirk."""
    by_match = features[:, :CELLS].reshape(len(features), -1, COLUMNS)[:, :, :-1].sum(axis=1)
    return by_match[:, -2:].sum(axis=1) / np.maximum(by_match.sum(axis=1), 1e-9)


def _affordable(texts: list[Text]) -> list[Text]:
    """Return as many of the pairs as can be learned from, chosen by their hashes and in their order."""
    order = np.argsort(texts[0].fingerprints)
    sizes = np.minimum(np.maximum(texts[0].words.counts, texts[1].words.counts), OPENING_TOKENS)
    rows = np.sort(order[np.cumsum(sizes[order]) <= LEARNED_TOKENS])
    return [text.take(rows) for text in texts]


def _openings(texts: list[Text]) -> list[Tokens]:
    """Return the stems of each side, with long pairs cut to the same share of both."""
    sides = [text.derive(stems) for text in texts]
    longer = np.maximum(sides[0].counts, sides[1].counts).clip(min=OPENING_TOKENS)
    offsets = [offsets_of(side.counts * OPENING_TOKENS // longer + 1) for side in sides]
    return [Tokens(take_runs(side.hashes, side.offsets[:-1], kept), kept) for side, kept in zip(sides, offsets)]


def _shuffled(texts: list[Text], first: Tokens, lengths: Lengths) -> list[Text]:
    """Give each first side the second side of a pair like it, since that is how real pairs are misaligned.

    Half get the next pair's. The pool may be in no order, so the others get that of a pair with a word in common.
    """
    words = distinct(first.hashes)
    counts = words.counts[words.ids]
    is_topical = (counts > 1) & (counts < TOPICAL_SHARE * len(first))
    topics = np.minimum.reduceat(np.where(is_topical, first.hashes, np.uint64(2**64 - 1)), first.offsets[:-1])
    orders = np.arange(len(first)), np.lexsort((texts[1].fingerprints, topics))
    rows = [np.concatenate([np.roll(order, step)[::2] for order in orders]) for step in (0, 1)]
    shuffled = [text.take(each) for text, each in zip(texts, rows)]
    plausible = np.flatnonzero(~lengths.gaps(shuffled).are_wide)
    return [text.take(plausible) for text in shuffled]


def _features(lexicon: Lexicon, texts: list[Text], recombined: bool = False) -> np.ndarray:
    """The ratio of lengths is left out: aligners match lengths, so their mistakes look right by it."""
    first, second = _openings(texts)
    grid = np.zeros((len(first), CELLS), np.float32)
    for side, words in zip((first, second), lexicon.account_for(first, second, recombined)):
        _count_words(words.count, words.link_rate, words.match, side.offsets, grid)
    tokens = first.counts + second.counts + 1
    grid /= np.sqrt(tokens, dtype=np.float32)[:, None]  # a sentence's words are far from independent
    return np.column_stack([grid, np.log(tokens, dtype=np.float32), np.ones(len(tokens), np.float32)])


def _fit(real: np.ndarray, false: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    classifier = LogisticRegression(solver="newton-cholesky", class_weight="balanced", fit_intercept=False)
    is_real = np.arange(len(real) + len(false)) < len(real)
    with threadpool_limits(1):  # or the last digits would depend on the number of cores
        classifier.fit(np.concatenate([real, false], dtype=np.float64), is_real)
    return classifier.coef_[0].astype(np.float32)


def _scores(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (features * weights).sum(axis=1)  # a matrix product would round differently in batches of other sizes


@kernel
def _count_words(
    counts: np.ndarray, link_rates: np.ndarray, matches: np.ndarray, offsets: np.ndarray, grid: np.ndarray
) -> None:
    for row in range(len(grid)):
        for i in range(offsets[row], offsets[row + 1] - 1):
            line = column = 0
            for edge in COUNT_EDGES:
                line += COLUMNS * (counts[i] >= edge)
            for edge in MATCH_EDGES:
                column += matches[i] >= edge
            grid[row, line + column] += 1
            grid[row, line + COLUMNS - 1] += link_rates[i] * (matches[i] < UNMATCHED)
