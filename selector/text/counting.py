"""Count words and n-grams, in a text and within each record. Distinct ones are numbered, so that is a bincount."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import uint64

from selector.formats.strings import Strings
from selector.native import chain_arrays, kernel, prefetch
from selector.text.table import UNKNOWN
from selector.text.tokens import END, Tokens, hash_spans

AHEAD = 8  # rows of a table, which are fetched before they are needed
LINE = 16  # numbers in a line of the cache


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


def word_counts(tokens: Tokens) -> np.ndarray:
    """At a word's first place in its record, how often the record has it; 0 at other places and at END."""
    return _word_counts(tokens.hashes, tokens.offsets, 1 << max(int(4 * tokens.counts.max(initial=0)).bit_length(), 13))


def frequencies(tokens: Tokens) -> tuple[np.ndarray, np.ndarray]:
    """The distinct words of a text, and each one's share of its tokens."""
    keys, counts = np.unique(tokens.hashes[tokens.hashes != END], return_counts=True)
    return keys, counts / max(counts.sum(), 1)


@kernel
def _word_counts(hashes: np.ndarray, offsets: np.ndarray, size: int) -> np.ndarray:
    counts = np.zeros(len(hashes), np.float32)
    places = np.zeros(size, np.int32)  # 1 + where a word was first seen; places in earlier records count as free
    mask = uint64(size - 1)
    for row in range(len(offsets) - 1):
        start = offsets[row]
        for i in range(start, offsets[row + 1] - 1):
            word = hashes[uint64(i)]
            slot = word & mask
            # One test of a product, which is nearly always 0, where two tests would often be mispredicted.
            while uint64(places[slot] > start) * (hashes[uint64(max(places[slot] - 1, 0))] ^ word):
                slot = (slot + uint64(1)) & mask
            first = i + (places[slot] - 1 - i) * (places[slot] > start)
            places[slot] = first + 1
            counts[uint64(first)] += 1
    return counts


@kernel
def sum_distinct(values: np.ndarray, counts: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per record, the sum of the values of its distinct words, and their number."""
    sums, types = np.empty(len(offsets) - 1), np.empty(len(offsets) - 1)
    for row in range(len(sums)):
        total, found = 0.0, 0
        for i in range(offsets[row], offsets[row + 1]):
            total += values[uint64(i)] * min(counts[uint64(i)], np.float32(1))
            found += counts[uint64(i)] > 0
        sums[row], types[row] = total, found
    return sums, types


@kernel
def add_rows(
    starts: np.ndarray, rows: np.ndarray, amounts: np.ndarray, table: np.ndarray, out: np.ndarray, column: int
) -> None:
    """Add the product of a sparse matrix, in compressed rows, and a table to `out`, from that column on."""
    width = table.shape[1]
    for row in range(len(out)):
        for i in range(starts[row], starts[row + 1]):
            coming = rows[min(i + AHEAD, len(rows) - 1)] * width
            for n in range(0, width, LINE):
                prefetch(table, coming + n)
            own, amount = uint64(rows[i]), amounts[i]
            for n in range(width):
                out[row, uint64(column) + uint64(n)] += amount * table[own, uint64(n)]
