"""The probabilities that a Kneser-Ney trigram model gives one text, without building the model.

They are those of `ngrams.kneser_ney`, in far less memory. A trigram and the bigram that ends it share a middle word, so
the training text is counted a few middle words at a time, and only what the held-out text needs is kept.
"""

import numpy as np

from selector.text.language_models import discounts_for

PART_TOKENS = 500_000
CLASSES = 6  # counts from 0 to 4, which set the discounts, and higher ones


class _Order:
    """What the n-grams of one order say of each held-out token."""

    def __init__(self, tokens: int, bits: int) -> None:
        self._bits = bits
        self._counts, self._totals = np.zeros((2, tokens), np.int32)  # of the token's n-gram, and of its context
        self._followers = np.zeros((3, tokens), np.int32)  # the words that follow that context once, twice, more often
        self._classes = np.zeros(CLASSES, np.int64)

    def add(self, keys: np.ndarray, counts: np.ndarray, places: np.ndarray, wanted: np.ndarray) -> None:
        """Take all the n-grams of some contexts, as sorted keys. The held-out tokens at `places` have `wanted`."""
        if not len(keys):
            return
        self._classes += np.bincount(np.minimum(counts, CLASSES - 1), minlength=CLASSES)
        nearest = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        self._counts[places] = counts[nearest] * (keys[nearest] == wanted)
        contexts = keys >> self._bits
        starts, ends = (np.searchsorted(contexts, wanted >> self._bits, side) for side in ("left", "right"))
        running = np.zeros(len(keys) + 1, np.int32)
        for sums, values in zip([self._totals, *self._followers], [counts, counts == 1, counts == 2, counts > 2]):
            np.cumsum(values, dtype=np.int32, out=running[1:])
            sums[places] = running[ends] - running[starts]

    def interpolated(self, lower: np.ndarray | float) -> np.ndarray:
        discounts = discounts_for(self._classes)
        kept = self._counts - discounts[np.minimum(self._counts, 3)]
        spare = sum(discount * words for discount, words in zip(discounts[1:], self._followers))
        return np.where(self._totals > 0, (kept + spare * lower) / np.maximum(self._totals, 1), lower)


class _Trigrams:
    """A text's trigrams in 2**`shift` parts. A key holds the rest of the middle word, the first word and the last."""

    def __init__(self, words: np.ndarray, bits: int, shift: int) -> None:
        self._words, self._bits, self._shift = words, bits, shift
        self._parts = np.roll(words.astype(np.uint16), 1)  # a text ends in END, which so comes before its start too
        self._parts &= (1 << shift) - 1

    def places(self, part: int) -> np.ndarray:
        return np.flatnonzero(self._parts == part)

    def keys(self, places: np.ndarray) -> np.ndarray:
        middle = self._words[places - 1].astype(np.int64)
        first = self._words.take(places - 2, mode="wrap") * (middle != 0)  # no context reaches into another record
        return ((middle >> self._shift << self._bits | first) << self._bits) | self._words[places]


def probabilities(training: np.ndarray, heldout: np.ndarray, vocabulary: int) -> np.ndarray:
    """Return one for each held-out token. Texts are words' numbers below `vocabulary`, and 0 ends each record."""
    bits = vocabulary.bit_length()
    shift = max((len(training) // PART_TOKENS).bit_length(), 3 * bits - 63)
    last_word = (1 << bits) - 1

    def without_first(keys: np.ndarray) -> np.ndarray:
        return keys >> 2 * bits << bits | keys & last_word

    seen, held = _Trigrams(training, bits, shift), _Trigrams(heldout, bits, shift)
    unigrams, bigrams, trigrams = (_Order(len(heldout), bits) for _ in range(3))
    preceders = np.zeros(vocabulary, np.int64)
    for part in range(1 << shift):
        keys, counts = np.unique(seen.keys(seen.places(part)), return_counts=True)
        places = held.places(part)
        wanted = held.keys(places)
        # A record's first word has no trigram. Its bigram counts each time, where others count the words before them.
        openers = np.searchsorted(keys, last_word, "right") if part == 0 else 0
        trigrams.add(keys[openers:], counts[openers:], places, wanted)
        pairs, pair_counts = np.unique(without_first(keys), return_counts=True)
        pair_counts[:openers] = counts[:openers]
        bigrams.add(pairs, pair_counts, places, without_first(wanted))
        preceders += np.bincount(pairs & last_word, minlength=vocabulary)
    unigrams.add(np.arange(vocabulary), preceders, np.arange(len(heldout)), heldout)
    return trigrams.interpolated(bigrams.interpolated(unigrams.interpolated(1 / vocabulary)))
