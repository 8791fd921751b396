"""Number the distinct words and n-grams of a text, so that counting them is a bincount."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import uint64

from selector.formats.strings import Strings
from selector.native import chain_arrays, kernel
from selector.text.table import UNKNOWN
from selector.text.tokens import END, hash_spans


@dataclass(frozen=True)
class Distinct:
    """The distinct values of an array in order of appearance: keys[ids] is the array, array[firsts] the keys."""

    keys: np.ndarray
    ids: np.ndarray
    firsts: np.ndarray

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.ids, minlength=len(self.keys))


def distinct(hashes: np.ndarray) -> Distinct:
    """Like np.unique, in linear time."""
    ids, firsts = _number(hashes)
    return Distinct(hashes[firsts], ids, firsts)


def distinct_strings(strings: Strings) -> Distinct:
    starts, ends = strings.offsets[:-1].astype(np.uint32), strings.offsets[1:].astype(np.uint32)
    return distinct(hash_spans(np.pad(strings.data, (0, 8)), starts, ends))


def is_among(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Like np.isin, in linear time."""
    ids, firsts = _number(np.concatenate([others, hashes]))
    return firsts[ids[len(others) :]] < len(others)


def highest_first(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the highest values, the earlier of equal ones first, without sorting the rest."""
    places = np.arange(len(values))
    if 0 < count < len(values):
        places = np.flatnonzero(~(-values > np.partition(-values, count - 1)[count - 1]))
    return places[np.argsort(-values[places], kind="stable")[:count]]


def spread(size: int, count: int) -> np.ndarray:
    """Up to `count` evenly spaced rows."""
    return np.arange(min(count, size)) * size // min(count, size)


def frequent(hashes: np.ndarray, min_count: int) -> np.ndarray:
    found = distinct(hashes)
    return found.keys[found.counts >= min_count]


def most_frequent_first(hashes: np.ndarray) -> np.ndarray:
    """The distinct values. Ties go by value, so that the text's order does not matter."""
    found = distinct(hashes)
    return found.keys[np.lexsort((found.keys, -found.counts))]


def vocabulary_of(*words: np.ndarray) -> np.ndarray:
    """The distinct words, after END and UNKNOWN."""
    return distinct(np.concatenate([[END, UNKNOWN], *words])).keys


def previous(values: np.ndarray, first: object) -> np.ndarray:
    """Each position's predecessor."""
    shifted = np.roll(values, 1)
    shifted[:1] = first
    return shifted


def bigrams(hashes: np.ndarray) -> np.ndarray:
    """The key of the bigram that ends at each token."""
    return chain_arrays(previous(hashes, END), hashes)


@kernel
def _number(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ids, firsts = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.int32)
    keys = np.empty(len(hashes), np.uint64)
    slots = np.full(1 << 12, -1, np.int32)
    count = at = 0
    while at < len(hashes):
        if 4 * count > len(slots):
            slots = np.full(4 * len(slots), -1, np.int32)
            for number in range(count):
                slot = keys[number] & uint64(len(slots) - 1)
                while slots[slot] >= 0:
                    slot = (slot + uint64(1)) & uint64(len(slots) - 1)
                slots[slot] = number
        mask = uint64(len(slots) - 1)
        stop = min(len(hashes), at + len(slots) // 4)  # the table cannot get more than half full before then
        for i in range(at, stop):
            key = hashes[uint64(i)]
            slot = key & mask
            while slots[slot] >= 0 and keys[uint64(slots[slot])] != key:
                slot = (slot + uint64(1)) & mask
            if slots[slot] < 0:
                slots[slot], keys[count], firsts[count] = count, key, i
                count += 1
            ids[uint64(i)] = slots[slot]
        at = stop
    return ids, firsts[:count].copy()
