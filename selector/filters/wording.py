"""Text as words, phrases and sentences, from which to tell what is its own and what many texts share."""

import functools
from dataclasses import dataclass

import numpy as np
from numba import uint64

from selector.filters.finder import Lookup, Pile
from selector.filters.letters import WORD, Letters
from selector.formats.strings import Strings
from selector.native import GOLDEN, chain, chain_arrays, kernel
from selector.text.counting import distinct

SENTENCE_ENDS = ".?!:\n。？！：؟"
IS_ALPHANUMERIC = np.array([chr(byte).isalnum() and byte < 128 for byte in range(256)])
IS_JOINING = np.isin(np.arange(256), list(b".:!"))
ANY_NUMBER = np.uint64(1)


@dataclass(frozen=True)
class Ranges:
    """Ranges of words, each from its first up to its end."""

    firsts: np.ndarray
    ends: np.ndarray

    @classmethod
    def opened_by(cls, opens: np.ndarray) -> "Ranges":
        """Cut all the words into ranges, before each word of a mask."""
        edges = np.flatnonzero(np.append(opens, True))
        return cls(edges[:-1], edges[1:])

    @classmethod
    def concat(cls, *parts: "Ranges") -> "Ranges":
        return cls(np.concatenate([part.firsts for part in parts]), np.concatenate([part.ends for part in parts]))

    def __len__(self) -> int:
        return len(self.firsts)

    def __getitem__(self, which: np.ndarray) -> "Ranges":
        return Ranges(self.firsts[which], self.ends[which])

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.firsts

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Return the sum in each range of a value per word."""
        totals = np.append(0, np.cumsum(values))
        return totals[self.ends] - totals[self.firsts]

    def covered(self, words: int) -> np.ndarray:
        """Return a mask of the words that are in any range."""
        steps = np.bincount(self.firsts, minlength=words + 1) - np.bincount(self.ends, minlength=words + 1)
        return np.cumsum(steps)[:-1] > 0

    def trimmed_to(self, mask: np.ndarray) -> "Ranges":
        """Return each range from its first word of the mask to its last. Those without any are left out."""
        words = np.flatnonzero(mask)
        lows, highs = np.searchsorted(words, self.firsts), np.searchsorted(words, self.ends)
        return Ranges(words[lows[lows < highs]], words[highs[lows < highs] - 1] + 1)


class Wording:
    """The words of a text. Numbers in a row, such as `1,000` or `3 * 4 = 12`, are one word here."""

    def __init__(self, strings: Strings) -> None:
        self._places_of = functools.cache(functools.partial(_places_of, strings.data))
        split = Letters.of(strings)
        is_number = _are_numbers(split.data, split.starts)
        goes_on = is_number & np.roll(is_number, 1) & ~self._follow(SENTENCE_ENDS, split)
        words = Ranges.opened_by(~goes_on)
        self.letters = Letters(
            split.data,
            np.append(split.starts[words.firsts], split.starts[-1]),
            np.searchsorted(words.firsts, split.offsets),
            split.places[words.firsts],
        )
        self.is_number = is_number[words.firsts]
        self.quarters = self.letters.worths()  # of an ordinary word, that each is worth
        self._further_numbers = words.lengths - 1
        self.records = np.repeat(np.arange(len(strings)), np.diff(self.letters.offsets))

    def __len__(self) -> int:
        return len(self.records)

    def keys(self, ranges: Ranges) -> np.ndarray:
        return self.letters.keys(ranges.firsts, ranges.ends)

    def sizes(self, ranges: Ranges) -> np.ndarray:
        return self.letters.sizes(ranges.firsts, ranges.ends)

    def worth(self, ranges: Ranges) -> np.ndarray:
        """Return how much each range says, in ordinary words. A further number in a row adds a quarter."""
        return ranges.sums(self.quarters + self._further_numbers) / WORD

    def after(self, marks: str) -> np.ndarray:
        """Return a mask of the words that come first after a mark, or in their record."""
        return self._follow(marks, self.letters)

    def before(self, marks: str) -> np.ndarray:
        """Return a mask of the words that come last before a mark."""
        next_words = np.searchsorted(self.letters.places, self._places_of(marks))
        return np.bincount(next_words, minlength=len(self) + 1)[1:] > 0

    def _follow(self, marks: str, letters: Letters) -> np.ndarray:
        follows = np.zeros(len(letters.places) + 1, bool)
        follows[np.searchsorted(letters.places, self._places_of(marks))] = True
        follows[letters.offsets] = True
        return follows[:-1]

    def runs(self, length: int, owners: np.ndarray | None = None) -> Ranges:
        """Return from each word the shortest range that is worth so many, if it has one owner: by default, a record."""
        return Ranges(*_runs(self.quarters, self.records if owners is None else owners, length * WORD))

    def phrase_keys(self, runs: Ranges) -> np.ndarray:
        """Return a hash of each range's words, in which all numbers are alike."""
        return _phrase_keys(self._word_keys, runs.firsts, runs.ends)

    @functools.cached_property
    def _word_keys(self) -> np.ndarray:
        words = np.arange(len(self))
        return np.where(self.is_number, ANY_NUMBER, self.letters.keys(words, words + 1))


class Owners:
    """Counts how many different texts have each key."""

    def __init__(self) -> None:
        self._keys = Pile()

    def add(self, keys: np.ndarray, owners: np.ndarray) -> None:
        """All the keys of one owner come in one call."""
        self._keys.add(keys[distinct(chain_arrays(keys, owners.astype(np.uint64))).firsts])

    def at_least(self, many: int) -> Lookup:
        """Return the keys that so many have, labelled with their number."""
        keys = self._keys.in_order()
        later = keys[many - 1 :]
        common, further = np.unique(later[later == keys[: len(later)]], return_counts=True)
        return Lookup(common, further + many - 1)


def _places_of(data: np.ndarray, marks: str) -> np.ndarray:
    """Return where the marks end. One that joins, as in `3.5` or `a:b`, does not count."""
    lengths = np.array([len(mark.encode()) for mark in marks])
    values = np.array([int.from_bytes(mark.encode()) for mark in marks])
    return _marks(data, np.isin(np.arange(256), values & 255), values, (1 << 8 * lengths) - 1)


@kernel
def _marks(data: np.ndarray, is_last_byte: np.ndarray, values: np.ndarray, masks: np.ndarray) -> np.ndarray:
    places, count, latest = np.empty(len(data) + 1, np.uint32), 0, 0
    for at in range(len(data)):
        latest = (latest & 0xFFFF) << 8 | data[at]
        if is_last_byte[data[at]] and not (IS_JOINING[data[at]] and IS_ALPHANUMERIC[data[at + 1]]):
            for mark in range(len(values)):
                places[count] = at
                count += latest & masks[mark] == values[mark]
    return places[:count].copy()


@kernel
def _are_numbers(data: np.ndarray, starts: np.ndarray) -> np.ndarray:
    found = np.empty(len(starts) - 1, np.bool_)
    for word in range(len(found)):
        at = np.int64(starts[word])
        while at < starts[word + 1] and 48 <= data[at] <= 57:
            at += 1
        found[word] = at == starts[word + 1]
    return found


@kernel
def _runs(worths: np.ndarray, owners: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    firsts, ends = np.empty(len(worths), np.int64), np.empty(len(worths), np.int64)
    count = end = total = 0
    for first in range(len(worths)):
        while total < least and end < len(worths):
            total += worths[end]
            end += 1
        firsts[count], ends[count] = first, end
        count += total >= least and owners[first] == owners[end - 1]
        total -= worths[first]
    return firsts[:count], ends[:count]


@kernel
def _phrase_keys(words: np.ndarray, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    keys = np.empty(len(firsts), np.uint64)
    for i in range(len(keys)):
        key = GOLDEN
        for word in range(firsts[i], ends[i]):
            key = chain(key, words[uint64(word)])
        keys[i] = key
    return keys
