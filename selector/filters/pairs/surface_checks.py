"""The checks of a pair that need no bilingual word list: is it a copy, in other languages, or of unequal lengths?"""

from dataclasses import dataclass

import numpy as np
from numba import uint64

from selector.native import kernel
from selector.text.counting import Distinct, distinct
from selector.text.table import Table, sum_runs
from selector.text.text import Text
from selector.text.tokens import IDEOGRAPH, LOWER, UPPER

COPY_SHARE = 0.9
SLOTS = 1 << 16

NATIVE, FOREIGN = 1.0, -1.0
TIMES_AS_OFTEN = 3  # a word belongs to the side that uses it so much more than the other does
COMMON_WORDS = (10, 100)  # how many count as a side's common words: first a safe few, and then more
LITTLE_COMPANY = 0.25

# A pair is too unequal if it is beyond both figures of either kind. A long pair can be many deviations out, and yet no
# worse than a free translation. A short one can be far out by its factor, and yet by no more than a word or two.
DEVIATIONS_AND_FACTORS = ((4.0, 1.6), (2.0, 2.5))
DEVIATIONS_PER_MEDIAN = 1.4826  # of a normal distribution
LEAST_SPREAD = 0.2  # for a pool so regular that most pairs have just the usual ratio


@dataclass(frozen=True)
class PairSide:
    """One language of some pairs, with masks of its tokens."""

    text: Text
    is_word: np.ndarray  # and not a number, a symbol or a record's end
    is_own_word: np.ndarray  # a word that the other side lacks, unlike a name or a quotation

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Add up each record's values, of which there is one per token."""
        return sum_runs(values.astype(np.float32, copy=False), self.text.words.offsets)


def compared(texts: list[Text]) -> list[PairSide]:
    sides = []
    for text, other in (texts, texts[::-1]):
        is_word = text.spans.kinds[text.spans.starts] & (UPPER | LOWER | IDEOGRAPH) > 0
        is_shared = _found_in(text.words.hashes, text.words.offsets, other.words.hashes, other.words.offsets)
        sides.append(PairSide(text, is_word, is_word & ~is_shared))
    return sides


def shared_words(sides: list[PairSide]) -> np.ndarray:
    """Return the share of each pair's words that are on both sides. It is 1 if all their tokens are the same."""
    words = sum(side.sums(side.is_word) for side in sides)
    own_words = sum(side.sums(side.is_own_word) for side in sides)
    are_equal = sides[0].text.fingerprints == sides[1].text.fingerprints
    return np.where(are_equal, 1.0, (words - own_words) / np.maximum(words, 1))


@kernel
def _found_in(hashes: np.ndarray, offsets: np.ndarray, others: np.ndarray, other_offsets: np.ndarray) -> np.ndarray:
    """Whether each token is in the other side's record. Of two that want one slot, one is missed, which is rare."""
    found, slots, mask = np.empty(len(hashes), np.bool_), np.zeros(SLOTS, np.uint64), uint64(SLOTS - 1)
    for row in range(len(offsets) - 1):
        for j in range(other_offsets[row], other_offsets[row + 1]):
            slots[others[j] & mask] = others[j]
        for i in range(offsets[row], offsets[row + 1]):
            found[i] = slots[hashes[i] & mask] == hashes[i]
        for j in range(other_offsets[row], other_offsets[row + 1]):
            slots[others[j] & mask] = 0
    return found


@dataclass(frozen=True)
class Languages:
    """Which words belong to each side's language, which is whichever most of its records are in."""

    words: list[Table]  # for each side, NATIVE or FOREIGN for the words that tell

    @classmethod
    def learn(cls, sides: list[PairSide]) -> "Languages":
        vocabulary = distinct(np.concatenate([side.text.words.hashes for side in sides]))
        ids = np.split(vocabulary.ids, [len(sides[0].is_word)])
        usages = [_Usage.of(side, own_ids, vocabulary) for side, own_ids in zip(sides, ids)]
        tables = []
        for usage, other, is_third in zip(usages, usages[::-1], _of_third_languages(usages)):
            votes = np.where(usage.outdoes(other), NATIVE, 0)
            votes[other.outdoes(usage) | is_third] = FOREIGN
            tables.append(Table.of_weights(vocabulary.keys[votes != 0], votes[votes != 0]))
        return cls(tables)

    def check(self, sides: list[PairSide]) -> tuple[np.ndarray, np.ndarray]:
        """Mark the pairs with a side that is clearly foreign, or two that seem so. Give each side's foreign share."""
        votes = [words.weights(side.text.words.hashes) * side.is_own_word for words, side in zip(self.words, sides)]
        native = np.array([side.sums(own == NATIVE) for side, own in zip(sides, votes)])
        foreign = np.array([side.sums(own == FOREIGN) for side, own in zip(sides, votes)])
        are_wrong = (foreign >= 2 * native + 2).any(axis=0) | (foreign > native).all(axis=0)
        return are_wrong, (foreign / np.maximum(foreign + native, 1)).T


@dataclass(frozen=True)
class _Usage:
    """How one side uses the vocabulary of both."""

    ids: np.ndarray  # of its own words, in order
    rows: np.ndarray  # the record of each
    lengths: np.ndarray  # of the records, in such words
    records: np.ndarray  # for each word of the vocabulary, how many have it

    @classmethod
    def of(cls, side: PairSide, ids: np.ndarray, vocabulary: Distinct) -> "_Usage":
        size, width = len(side.text), len(vocabulary.keys)
        rows = np.repeat(np.arange(size), side.text.words.counts + 1)[side.is_own_word]
        ids = ids[side.is_own_word]
        once_each = np.unique(rows * width + ids) % width
        return cls(ids, rows, np.bincount(rows, minlength=size), np.bincount(once_each, minlength=width))

    def outdoes(self, other: "_Usage") -> np.ndarray:
        return self.records >= TIMES_AS_OFTEN * other.records + 2

    def commonest(self, count: int, among: np.ndarray) -> np.ndarray:
        """Return a mask of the vocabulary."""
        mask = np.zeros(len(self.records), bool)
        mask[np.argsort(-self.records * among, kind="stable")[:count]] = True
        return mask & among

    def per_record(self, mask: np.ndarray) -> np.ndarray:
        return np.bincount(self.rows, mask[self.ids], len(self.lengths))

    def per_word(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.ids, values, len(self.records))


def _of_third_languages(usages: list[_Usage]) -> list[np.ndarray]:
    """Return for each side a mask of the words that are seldom in the company of its common words.

    Titles and lists lack common words too, but on both sides. So the other side says how many are to be expected.
    """
    both = list(zip(usages, usages[::-1]))
    is_third = [np.zeros(len(usage.records), bool) for usage in usages]
    for count in COMMON_WORDS:
        common = [usage.commonest(count, usage.outdoes(other) & ~out) for (usage, other), out in zip(both, is_third)]
        found = [usage.per_record(mask) for usage, mask in zip(usages, common)]
        for number, (usage, other) in enumerate(both):
            others_share = found[1 - number] / np.maximum(other.lengths, 1)
            expected = others_share * np.maximum(usage.lengths - 1, 0)
            expected *= found[number].sum() / max(others_share @ usage.lengths, 1)
            company = usage.per_word(found[number][usage.rows] - common[number][usage.ids])
            is_third[number] = company + 1 < LITTLE_COMPANY * usage.per_word(expected[usage.rows])
    return is_third


@dataclass(frozen=True)
class Lengths:
    """How long a translation usually is. As in Gale and Church (1993), the spread grows with the root of the length."""

    ratio: float
    spread: float

    @classmethod
    def learn(cls, texts: list[Text]) -> "Lengths":
        """Use medians, which the noise among the pairs hardly moves."""
        first, second = (text.derive(_sizes) for text in texts)
        ratio = float(np.median(second / first))
        spread = DEVIATIONS_PER_MEDIAN * float(np.median(_gaps(second, first * ratio)))
        return cls(ratio, max(spread, LEAST_SPREAD))

    def check(self, texts: list[Text]) -> tuple[np.ndarray, np.ndarray]:
        """Mark the pairs that are too unequal. Give each second side's length, over what the first would suggest."""
        first, second = (text.derive(_sizes) for text in texts)
        expected = first * self.ratio
        factor, deviations = second / expected, _gaps(second, expected) / self.spread
        either_way = np.maximum(factor, 1 / factor)
        beyond = [(deviations > far) & (either_way > wide) for far, wide in DEVIATIONS_AND_FACTORS]
        return np.any(beyond, axis=0), factor


def _gaps(lengths: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.abs(lengths - expected) / np.sqrt(lengths + expected)


def _sizes(text: Text) -> np.ndarray:
    """Return the bytes in each record's tokens, its end included. Spacing thus counts for nothing."""
    spans = text.spans
    return sum_runs((spans.ends - spans.starts).astype(np.float32), spans.offsets)
