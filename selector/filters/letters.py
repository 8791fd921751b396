"""Text as nothing but its letters and digits: "Don't", "dont" and "DON T" all have the letters `dont`."""

import functools
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from selector.filters import spelling
from selector.filters.spelling import BACKSLASH, CODES, FILLER, GROWTH, INVISIBLE_CODES, count_beyond_ascii
from selector.formats.strings import Strings
from selector.formats.unicode import character_table, read_character
from selector.native import (
    BLOCK,
    GOLDEN,
    ONE,
    chain,
    copy_bytes,
    inline,
    kernel,
    load_word,
    lowest_bit,
    match_block,
    store_word,
)
from selector.text import syllables
from selector.text.tokens import first_bytes

ACCENTS = range(0x300, 0x370)
ZERO_WIDTH_SPACE = 0x200B
LOWER_CASE = np.uint64(0x2020202020202020)  # which digits have already
PADDING = 32  # zeros after the last word, so that hashes may read past it

# What a word is worth, by its first letter. In scripts without spaces each letter is a word, and says less.
WORD, IDEOGRAPH, UNSPACED = 4, 2, 1
# The worth of other characters: those that part words, and those that leave them as they are.
GAP, UNSEEN = 0, -1


@dataclass(frozen=True)
class Letters:
    """Word i is data[starts[i] : starts[i + 1]], and record r has the words from offsets[r] to offsets[r + 1]."""

    data: np.ndarray
    starts: np.ndarray
    offsets: np.ndarray
    places: np.ndarray  # where each word starts in the text's own bytes

    @classmethod
    def of(cls, strings: Strings) -> "Letters":
        spellings, worths = _alphabet()
        text = spelling.unescaped(strings).data
        return cls(*_letters(text, strings.offsets, spellings.data, spellings.offsets, worths))

    def keys(self, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return a hash of the letters of each range of words."""
        return _keys(self.data, self.starts[firsts], self.starts[ends])

    def sizes(self, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return self.starts[ends] - self.starts[firsts]

    def record_keys(self) -> np.ndarray:
        return self.keys(self.offsets[:-1], self.offsets[1:])

    def records_of(self, words: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.offsets, words, "right") - 1

    def worths(self) -> np.ndarray:
        return _worths(self.data, self.starts, _alphabet().worths)


def letters_of(character: str) -> str:
    return "".join(filter(_is_letter, spelling.plain(character))) if _is_letter(character) else ""


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN" and ord(character) not in ACCENTS and character != "ʼ"


class _Alphabet(NamedTuple):
    spellings: Strings
    worths: np.ndarray


@functools.cache
def _alphabet() -> _Alphabet:
    spellings = spelling.table_of(letters_of)
    worth_of = {"ideograph": IDEOGRAPH, "space": GAP, "symbol": GAP, "upper": WORD, "lower": WORD, "digit": WORD}
    worths = character_table("category", np.int8, worth_of)[:CODES].copy()
    for script in syllables.SCRIPTS:
        own = worths[script.start : script.stop]
        own[own == WORD] = UNSPACED
    for code in np.flatnonzero(spellings.sizes == 0).tolist():
        is_unseen = code in ACCENTS or spelling.is_left_out(chr(code))
        worths[code] = UNSEEN if is_unseen and code != ZERO_WIDTH_SPACE else GAP
    return _Alphabet(spellings, worths)


@inline
def _letters_in_block(text: np.ndarray, at: int) -> np.uint64:
    """A mask of the ASCII letters and digits."""
    is_outside = match_block(text, at, 0x1F, 0) | match_block(text, at, 0x1F, 27) | match_block(text, at, 0x1C, 28)
    digits = match_block(text, at, 0xF8, 0x30) | match_block(text, at, 0xFE, 0x38)
    return match_block(text, at, 0xC0, 0x40) & ~is_outside | digits


@inline
def _copy_in_lower_case(text: np.ndarray, start: int, end: int, data: np.ndarray, at: int) -> None:
    """Copy ASCII letters and digits, and up to 15 bytes more."""
    while True:
        store_word(data, at, load_word(text, start) | LOWER_CASE)
        store_word(data, at + 8, load_word(text, start + 8) | LOWER_CASE)
        start, at = start + 16, at + 16
        if start >= end:
            return


@kernel
def _letters(
    text: np.ndarray, records: np.ndarray, spellings: np.ndarray, entries: np.ndarray, worths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    data = np.empty(len(text) + GROWTH * count_beyond_ascii(text) + BLOCK, np.uint8)
    most = len(text) // 2 + 2  # words, since each takes two bytes with the gap or the wide letter after it
    starts, places = np.empty(most, np.uint32), np.empty(most, np.uint32)
    at = size = words = 0
    joins = False  # whether a letter here would go on with the last word
    while at < len(text):
        byte = text[uint64(at)]
        if byte < FILLER and byte != BACKSLASH and at + 2 * BLOCK <= len(text):  # a stretch of plain ASCII at once
            unusual = match_block(text, at, 0x80, 0x80) | match_block(text, at, 0xFF, FILLER)
            stop = min(lowest_bit(unusual | match_block(text, at, 0xFF, BACKSLASH)), BLOCK - 1)
            mask = _letters_in_block(text, at) & (ONE << uint64(stop)) - ONE
            opens, closes = mask & ~(mask << ONE), ~mask & mask << ONE
            is_new = not (joins and mask & ONE)
            while opens:
                first, end = at + lowest_bit(opens), at + lowest_bit(closes)
                starts[uint64(words)], places[uint64(words)] = size, first
                _copy_in_lower_case(text, first, end, data, size)
                words, size, is_new = words + is_new, size + end - first, True
                opens, closes = opens & opens - ONE, closes & closes - ONE
            at, joins = at + stop, mask >> uint64(stop - 1) != 0
            continue
        code, width = (int64(byte), 1) if byte < 128 else read_character(text, at)
        if code == BACKSLASH and text[at + 1] | 32 in (110, 114, 116):  # \n, \r and \t are white space
            width = 2
        worth = worths[code] if 0 <= code < CODES else IDEOGRAPH if 0 <= code < INVISIBLE_CODES else UNSEEN
        if worth > GAP:
            starts[uint64(words)], places[uint64(words)] = size, at
            words += not joins or worth < WORD
            if code < CODES:
                size = copy_bytes(spellings, entries[uint64(code)], entries[uint64(code + 1)], data, size)
            else:
                size = copy_bytes(text, at, at + width, data, size)
        at, joins = at + width, joins if worth == UNSEEN else worth == WORD

    data[size : size + PADDING] = 0
    starts[words], places[words] = size, len(text)
    offsets, word = np.empty(len(records), np.int64), 0
    for row in range(len(records)):
        while word + 8 < words and places[uint64(word + 8)] < records[row]:
            word += 8
        while places[uint64(word)] < records[row]:
            word += 1
        offsets[row] = word
    return data[: size + PADDING], starts[: words + 1], offsets, places[:words]


@kernel
def _worths(data: np.ndarray, starts: np.ndarray, worths: np.ndarray) -> np.ndarray:
    out = np.empty(len(starts) - 1, np.int8)
    for word in range(len(out)):
        code = int64(data[starts[word]]) if data[starts[word]] < 128 else read_character(data, int64(starts[word]))[0]
        out[word] = worths[code] if code < CODES else IDEOGRAPH
    return out


@inline
def extended(state: np.uint64, data: np.ndarray, start: int, end: int) -> np.uint64:
    """The state of a hash after these bytes, which are a multiple of eight."""
    for at in range(start, end, 8):
        state = chain(state, load_word(data, at))
    return state


@inline
def finished(state: np.uint64, data: np.ndarray, start: int, end: int) -> np.uint64:
    """The hash, after at most seven more bytes."""
    tail = first_bytes(data, start, end - start) if end > start else uint64(0)
    return chain(chain(state, tail), GOLDEN)


@kernel
def _keys(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    keys = np.empty(len(starts), np.uint64)
    for i in range(len(keys)):
        start, end = int64(starts[i]), int64(ends[i])
        whole = start + (end - start & ~7)
        keys[i] = finished(extended(GOLDEN, data, start, whole), data, whole, end)
    return keys
