"""A record's sketch: the keys of its MinHash bands, and then the lowest hashes of its word 5-grams, ascending.

The bands find records that may be alike, and the hashes say how alike they are. Each value takes four bytes.
"""

import functools
import math
import unicodedata
from dataclasses import dataclass

import numpy as np
from numba import uint32, uint64

from selector.formats.strings import Strings
from selector.native import GOLDEN, chain, inline, kernel, random_keys
from selector.text.counting import is_among
from selector.text.text import Text
from selector.text.tokens import DIGIT, hash_words

GRAM_WORDS = 5
KEPT_GRAMS = 256  # the similarity of records with fewer is exact
VALUE_BYTES = 4
MISSED_SHARE = 0.01  # of the pairs that are just similar enough
USUAL_BANDS = 16
WIDEST_BAND = 8
LANES = 32  # so many hash functions fill the processor's vectors


@dataclass(frozen=True)
class Bands:
    """Two records are compared if they agree in all `width` MinHash values of any of `count` bands."""

    count: int
    width: int

    @classmethod
    def finding(cls, similarity: float) -> "Bands":
        """Return the widest bands of which a few find nearly all pairs that are this similar."""
        for width in range(WIDEST_BAND, 0, -1):
            agreeing = similarity**width
            count = math.ceil(math.log(MISSED_SHARE) / math.log1p(-agreeing)) if agreeing < 1 else 1
            if count <= USUAL_BANDS:
                break
        return cls(count, width)

    def sketches(self, sides: list[Text], salts: np.ndarray) -> Strings:
        """Return each record's sketch. A pair has the 5-grams of both its languages. Unlike salts leave none alike."""
        grams = np.concatenate([_grams_of(text, salts + np.uint64(side)) for side, text in enumerate(sides)])
        grams.sort()
        functions = math.ceil(self.count * self.width / LANES) * LANES
        multipliers = random_keys(np.arange(functions), 0, b"minhash").astype(np.uint32) | np.uint32(1)
        values, offsets = _sketch(grams, len(sides[0]), multipliers, self.count, self.width)
        return Strings(values.view(np.uint8), offsets * VALUE_BYTES)

    def keys_in(self, sketches: Strings) -> np.ndarray:
        """Return the keys of the bands, with a row for each record."""
        starts = sketches.offsets[:-1, None] // VALUE_BYTES
        return sketches.data.view(np.uint32)[starts + np.arange(self.count)]


def _grams_of(text: Text, salts: np.ndarray) -> np.ndarray:
    return _grams(text.words.hashes, text.words.offsets, _are_punctuation(text), salts)


def _are_punctuation(text: Text) -> np.ndarray:
    """Return a mask of the symbols that are not operators."""
    spans, hashes = text.spans, text.words.hashes
    is_symbol = spans.is_symbol
    is_operand = ~is_symbol & ((spans.kinds[spans.starts] & DIGIT > 0) | (spans.ends - spans.starts == 1))
    symbols = np.flatnonzero(is_symbol)
    is_in_formula = is_operand[symbols - 1] | is_operand.take(symbols + 1, mode="clip")
    always, in_formulas = _operators()
    is_symbol[symbols] = ~(is_among(hashes[symbols], always) | is_in_formula & is_among(hashes[symbols], in_formulas))
    return is_symbol


@functools.cache
def _operators() -> tuple[np.ndarray, np.ndarray]:
    """Return the symbols that always count, and those that count beside a number or a single letter."""
    mathematical = [character for character in map(chr, range(0x2C00)) if unicodedata.category(character) == "Sm"]
    return hash_words([*mathematical, *"*/%&^·"]), hash_words([*"-!()[]"])


@kernel
def _grams(hashes: np.ndarray, offsets: np.ndarray, is_symbol: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """Each 5-gram's hash, below its record's number. A shorter record is a single gram."""
    grams, words = np.empty(len(hashes), np.uint64), np.empty(len(hashes), np.uint64)
    done = 0
    for row in range(len(offsets) - 1):
        count = 0
        for i in range(offsets[row], offsets[row + 1]):
            words[uint64(count)] = hashes[uint64(i)]
            count += not is_symbol[uint64(i)]
        if not count:  # then its symbols are all that tells it from others
            count = offsets[row + 1] - offsets[row]
            for i in range(count):
                words[i] = hashes[offsets[row] + i]
        length = min(count, GRAM_WORDS)
        for first in range(count - length + 1):
            gram = salts[row]
            for i in range(length):
                gram = (gram << uint64(7) | gram >> uint64(57)) + words[uint64(first + i)]
            grams[uint64(done)] = uint64(row) << uint64(32) | chain(gram, GOLDEN) >> uint64(32)
            done += 1
    return grams[:done]


@kernel
def _sketch(
    grams: np.ndarray, records: int, multipliers: np.ndarray, bands: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The grams are sorted. They are random already, so an odd multiplier is enough to shuffle them."""
    values, offsets = np.empty(len(grams) + records * bands, np.uint32), np.zeros(records + 1, np.int64)
    lowest = np.empty(len(multipliers), np.uint32)
    at = 0
    for row in range(records):
        first = end = offsets[row] + bands
        lowest[:] = 0xFFFFFFFF
        while at < len(grams) and grams[at] >> uint64(32) == uint64(row):
            gram = uint32(grams[at])
            at += 1
            for i in range(len(lowest)):
                lowest[i] = min(lowest[i], uint32(gram * multipliers[i]))
            if end == first or (end - first < KEPT_GRAMS and values[end - 1] != gram):
                values[end] = gram
                end += 1
        for band in range(bands):
            key = uint64(band + 1)
            for i in range(band * width, (band + 1) * width):
                key = key * GOLDEN + uint64(lowest[uint64(i)])
            values[offsets[row] + band] = uint32(chain(key, GOLDEN))
        offsets[row + 1] = end
    return values[: offsets[records]].copy(), offsets


@inline
def jaccard(one: np.ndarray, other: np.ndarray) -> float:
    """The similarity of two sketches' hashes. Beyond the end of one that was cut short, nothing is known."""
    i = j = common = 0
    while i < len(one) and j < len(other):
        mine, theirs = one[uint64(i)], other[uint64(j)]
        common += mine == theirs
        i += mine <= theirs
        j += theirs <= mine
    seen = i + j if max(i, j) == KEPT_GRAMS else len(one) + len(other)
    return common / (seen - common)
