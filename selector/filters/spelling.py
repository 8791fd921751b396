"""The one spelling in which texts are compared: without case, Unicode form, escapes, look-alikes and optional marks."""

import functools
import html
import itertools
import json
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import int64, uint8, uint64

from selector.formats.strings import Strings
from selector.formats.unicode import character_table, read_character
from selector.native import (
    BLOCK,
    ONE,
    copy_bytes,
    count_bits,
    inline,
    kernel,
    load_word,
    lowest_bit,
    match,
    match_block,
    store_word,
)
from selector.text.counting import distinct_strings
from selector.text.text import Text
from selector.text.tokens import SCRIPTS, WORDS

CODES = 0x20000  # later planes hold only ideographs, which stay as they are, and invisible marks
INVISIBLE_CODES = 0xE0000
GROWTH = 11  # the most that a character is lengthened: U+FDFA is a whole phrase
FILLER = 0x7F  # follows a character that was escaped, so that the rest of the text stays in place
RAISED = 0  # starts the spelling of a power or a fraction, which must not run on from a digit before it
AMPERSAND, BACKSLASH, SEMICOLON, HASH, LETTER_U, LETTER_D = b"&\\;#ud"
LONGEST_ENTITY = 32
USUAL = {"Lo", "Cn", "Co"}  # categories: letters without case, and characters without a meaning

LEFT_OUT = {
    FILLER,
    0x34F,
    *range(0xFE00, 0xFE10),  # variation selectors
    *range(0x591, 0x5BE), 0x5BF, 0x5C1, 0x5C2, 0x5C4, 0x5C5, 0x5C7,  # Hebrew points
    *range(0x610, 0x61B), 0x640, *range(0x64B, 0x660), 0x670, *range(0x6D6, 0x6DD), *range(0x6DF, 0x6E9),  # Arabic
    *range(0x6EA, 0x6EE),
}  # fmt: skip
# Capitals, which small letters become first. No two of one script become the same, but for Arabic's own variants.
LOOK_ALIKES = {
    **str.maketrans("АВЕКМНОРСТУХЅІЈ", "ABEKMHOPCTYXSIJ"),  # Cyrillic
    **str.maketrans("ΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "ABEZHIKMNOPTYX"),  # Greek
    **str.maketrans("یىکہھەٱ", "ييكههها"),  # Persian and Urdu
}

ACCENTS = range(0x300, 0x370)
ZERO_WIDTH_SPACE = 0x200B
LOWER_CASE = np.uint64(0x2020202020202020)  # which digits have already
PADDING = 32  # zeros after the last word, so that hashes may read past it

# What a word is worth, by its first letter. In scripts without spaces each letter is a word, and says less.
WORD, IDEOGRAPH, UNSPACED = 4, 2, 1
# The worth of other characters: those that part words, and those that leave them as they are.
GAP, UNSEEN = 0, -1


def _plain(character: str) -> str:
    """Return a character in the spelling. Its accents stay, as characters of their own."""
    if character == "İ":
        return "i"
    capitals = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold().upper())
    kept = itertools.filterfalse(_is_left_out, capitals)
    return "".join(str(unicodedata.decimal(each, each)) for each in kept).translate(LOOK_ALIKES).lower()


def _is_left_out(character: str) -> bool:
    return ord(character) in LEFT_OUT or unicodedata.category(character) == "Cf"


def _table_of(spelt: Callable[[str], str]) -> Strings:
    """Return the bytes that each character becomes, without line ends. Most are letters without case or other forms."""
    characters = np.arange(CODES, dtype="<u4").tobytes().decode("utf-32-le", "replace")
    spellings = [
        unicodedata.normalize("NFD", each) if category in USUAL and not other_form else spelt(each)
        for each, category, other_form in zip(
            characters, map(unicodedata.category, characters), map(unicodedata.decomposition, characters)
        )
    ]
    for code in LOOK_ALIKES:
        spellings[code] = spelt(characters[code])
    return Strings.from_bytes(list(map(str.encode, spellings)))


@functools.cache
def _plain_table() -> Strings:
    def spelt(character: str) -> str:
        is_raised = unicodedata.decomposition(character).startswith(("<super>", "<sub>", "<fraction>"))
        return chr(RAISED) * (is_raised and character.isnumeric()) + _plain(character)

    return _table_of(spelt)


def respelt(strings: Strings) -> tuple[Strings, np.ndarray]:
    """Return the strings in the spelling, but for the case of ASCII, and a mask of those that this changes."""
    table, source = _plain_table(), _unescaped(strings)
    data, offsets, is_changed = _translated(source.data, source.offsets, table.data, table.offsets)
    return Strings(data, offsets), is_changed


def fingerprints(text: Text) -> np.ndarray:
    """Return a hash of each record's tokens in the spelling."""
    strings, is_changed = respelt(text.strings)
    hashes, rows = text.under(WORDS).fingerprints.copy(), np.flatnonzero(is_changed)
    hashes[rows] = Text(strings.take(rows)).fingerprints
    return hashes


def _unescaped(strings: Strings) -> Strings:
    """Put characters in place of their HTML entities and their `\\u` escapes."""
    starts, ends = _find_escapes(strings.data)
    if not len(starts):
        return strings
    escapes = Strings.from_spans(strings.data, starts, ends)
    found = distinct_strings(escapes)
    meanings = Strings.from_bytes([_meaning(escape[:-1]) for escape in escapes.take(found.firsts)]).take(found.ids)
    data = strings.data.copy()
    data[np.repeat(starts - meanings.offsets[:-1], meanings.sizes) + np.arange(len(meanings.data))] = meanings.data
    return Strings(data, strings.offsets)


@functools.lru_cache(1 << 16)
def _meaning(escape: bytes) -> bytes:
    text = escape.decode()
    if text.startswith("&"):
        while text != (text := html.unescape(text)):  # pages are often escaped twice
            pass
    else:
        text = json.loads(f'"{text}"')
    meaning = text.encode(errors="replace")
    return meaning.ljust(len(escape), bytes([FILLER])) if len(meaning) < len(escape) else escape


@inline
def _is_hex(byte: int) -> bool:
    return 48 <= byte <= 57 or 97 <= byte | 32 <= 102


@inline
def _code_end(data: np.ndarray, at: int) -> int:
    """The end of the `\\u` escape at `at`; `at` if there is none."""
    if data[at] != BACKSLASH or data[at + 1] != LETTER_U:
        return at
    for digit in range(at + 2, at + 6):
        if not _is_hex(data[digit]):
            return at
    return at + 6


@inline
def _entity_end(data: np.ndarray, at: int) -> int:
    """The end of the entity at `at`, as `&lt;` or `&amp;lt;`; `at` if there is none."""
    end = at
    for here in range(at + 1, at + LONGEST_ENTITY):
        byte = data[here]
        if byte == SEMICOLON:
            end = here + 1
            if not (here - at >= 4 and data[here - 3] == 97 and data[here - 2] == 109 and data[here - 1] == 112):  # amp
                break
        elif not (48 <= byte <= 57 or 97 <= byte | 32 <= 122 or byte == HASH):
            break
    return end


@kernel
def _find_escapes(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts, ends = np.empty(len(data) // 2 + 1, np.int32), np.empty(len(data) // 2 + 1, np.int32)
    count = at = 0
    while at < len(data):
        found = match(data, at, uint8(0xFF), uint8(AMPERSAND)) | match(data, at, uint8(0xFF), uint8(BACKSLASH))
        if not found:
            at += BLOCK
        else:
            at += lowest_bit(found)
            end = _entity_end(data, at) if data[at] == AMPERSAND else _code_end(data, at)
            if end > at and data[at] == BACKSLASH and data[at + 2] | 32 == LETTER_D:
                end = _code_end(data, end)  # the other half of a pair
            starts[count], ends[count] = at, end
            count += end > at
            at = max(end, at + 1)
    return starts[:count].astype(np.int64), ends[:count].astype(np.int64)


@inline
def _count_beyond_ascii(data: np.ndarray) -> int:
    count = 0
    for at in range(0, len(data), BLOCK):
        count += count_bits(match(data, at, uint8(0x80), uint8(0x80)))
    return count


@kernel
def _translated(
    data: np.ndarray, offsets: np.ndarray, table: np.ndarray, entries: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    out = np.empty(len(data) + GROWTH * _count_beyond_ascii(data) + BLOCK, np.uint8)
    out_offsets, is_changed = np.zeros(len(offsets), np.int64), np.zeros(len(offsets) - 1, np.bool_)
    size = 0
    for row in range(len(is_changed)):
        at, end = offsets[row], offsets[row + 1]
        while at < end:
            if data[uint64(at)] < FILLER:
                unusual = match(data, at, uint8(0x80), uint8(0x80)) | match(data, at, uint8(0xFF), uint8(FILLER))
                stop = min(at + lowest_bit(unusual), end)
                size, at = copy_bytes(data, at, stop, out, size), stop
                continue
            code, width = (FILLER, 1) if data[uint64(at)] == FILLER else read_character(data, at)
            before = size
            if 0 <= code < CODES:
                for i in range(entries[code], entries[code + 1]):
                    out[uint64(size)] = table[uint64(i)]
                    size += table[uint64(i)] != RAISED or (size > 0 and 48 <= out[size - 1] <= 57)
            elif code < INVISIBLE_CODES:
                size = copy_bytes(data, at, at + width, out, size)
            is_changed[row] |= size - before != width
            for i in range(min(width, size - before)):
                is_changed[row] |= out[uint64(before + i)] != data[uint64(at + i)]
            at += width
        out_offsets[row + 1] = size
    return out[:size], out_offsets, is_changed


@dataclass(frozen=True)
class Letters:
    """Text as nothing but its letters and digits: "Don't", "dont" and "DON T" all have the letters `dont`.

    Word i is data[starts[i] : starts[i + 1]], and record r has the words from offsets[r] to offsets[r + 1].
    """

    data: np.ndarray
    starts: np.ndarray
    offsets: np.ndarray
    places: np.ndarray  # where each word starts in the text's own bytes

    @classmethod
    def of(cls, strings: Strings) -> "Letters":
        spellings, worths = _alphabet()
        text = _unescaped(strings).data
        return cls(*_letters(text, strings.offsets, spellings.data, spellings.offsets, worths))

    def records_of(self, words: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.offsets, words, "right") - 1

    def worths(self) -> np.ndarray:
        return _worths(self.data, self.starts, _alphabet()[1])


def letters_of(character: str) -> str:
    return "".join(filter(_is_letter, _plain(character))) if _is_letter(character) else ""


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN" and ord(character) not in ACCENTS and character != "ʼ"


@functools.cache
def _alphabet() -> tuple[Strings, np.ndarray]:
    """Return each character's letters, and its worth."""
    spellings = _table_of(letters_of)
    worth_of = {"ideograph": IDEOGRAPH, "space": GAP, "symbol": GAP, "upper": WORD, "lower": WORD, "digit": WORD}
    worths = character_table("category", np.int8, worth_of)[:CODES].copy()
    for script in SCRIPTS:
        own = worths[script.start : script.stop]
        own[own == WORD] = UNSPACED
    for code in np.flatnonzero(spellings.sizes == 0).tolist():
        is_unseen = code in ACCENTS or _is_left_out(chr(code))
        worths[code] = UNSEEN if is_unseen and code != ZERO_WIDTH_SPACE else GAP
    return spellings, worths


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
    data = np.empty(len(text) + GROWTH * _count_beyond_ascii(text) + BLOCK, np.uint8)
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
