"""Which words belong to each side's language, and which show that a side is in another."""

from dataclasses import dataclass

import numpy as np

from selector.filters.pairs.copies import Side
from selector.text.counting import Distinct, distinct
from selector.text.table import Table

NATIVE, FOREIGN = 1.0, -1.0
TIMES_AS_OFTEN = 3  # a word belongs to the side that uses it so much more than the other does
COMMON_WORDS = (10, 100)  # how many count as a side's common words: first a safe few, and then more
LITTLE_COMPANY = 0.25


@dataclass(frozen=True)
class Votes:
    """For each record of one side, the number of its words that are of the side's language, and of another."""

    native: np.ndarray
    foreign: np.ndarray


@dataclass(frozen=True)
class Languages:
    """A side's language is whichever most of its records are in."""

    words: list[Table]  # for each side, NATIVE or FOREIGN for the words that tell

    @classmethod
    def learn(cls, sides: list[Side]) -> "Languages":
        vocabulary = distinct(np.concatenate([side.text.words.hashes for side in sides]))
        ids = np.split(vocabulary.ids, [len(sides[0].is_word)])
        usages = [_Usage.of(side, own_ids, vocabulary) for side, own_ids in zip(sides, ids)]
        tables = []
        for usage, other, is_third in zip(usages, usages[::-1], _of_third_languages(usages)):
            votes = np.where(usage.outdoes(other), NATIVE, 0)
            votes[other.outdoes(usage) | is_third] = FOREIGN
            tables.append(Table.of_weights(vocabulary.keys[votes != 0], votes[votes != 0]))
        return cls(tables)

    def votes(self, sides: list[Side]) -> list[Votes]:
        found = [words.weights(side.text.words.hashes) * side.is_own_word for words, side in zip(self.words, sides)]
        return [Votes(side.sums(each == NATIVE), side.sums(each == FOREIGN)) for side, each in zip(sides, found)]


def are_wrong(votes: list[Votes]) -> np.ndarray:
    """Return a mask of the pairs with a side that is clearly foreign, or with two that seem so."""
    clearly = [each.foreign >= 2 * each.native + 2 for each in votes]
    seemingly = [each.foreign > each.native for each in votes]
    return np.any(clearly, axis=0) | np.all(seemingly, axis=0)


@dataclass(frozen=True)
class _Usage:
    """How one side uses the vocabulary of both."""

    ids: np.ndarray  # of its own words, in order
    rows: np.ndarray  # the record of each
    lengths: np.ndarray  # of the records, in such words
    records: np.ndarray  # for each word of the vocabulary, how many have it

    @classmethod
    def of(cls, side: Side, ids: np.ndarray, vocabulary: Distinct) -> "_Usage":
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
