"""The one spelling in which texts are compared: without case, Unicode form, escapes, look-alikes and optional marks."""

import functools
import html
import itertools
import json
import unicodedata
from collections.abc import Callable

import numpy as np
from numba import uint8, uint64

from selector.formats.strings import Strings
from selector.formats.unicode import read_character
from selector.native import BLOCK, copy_bytes, count_bits, inline, kernel, lowest_bit, match
from selector.text.counting import distinct_strings
from selector.text.text import Text
from selector.text.tokens import WORDS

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


def plain(character: str) -> str:
    """Return a character in the spelling. Its accents stay, as characters of their own."""
    if character == "İ":
        return "i"
    capitals = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold().upper())
    kept = itertools.filterfalse(is_left_out, capitals)
    return "".join(str(unicodedata.decimal(each, each)) for each in kept).translate(LOOK_ALIKES).lower()


def is_left_out(character: str) -> bool:
    return ord(character) in LEFT_OUT or unicodedata.category(character) == "Cf"


def table_of(spelt: Callable[[str], str]) -> Strings:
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
        return chr(RAISED) * (is_raised and character.isnumeric()) + plain(character)

    return table_of(spelt)


def respelt(strings: Strings) -> tuple[Strings, np.ndarray]:
    """Return the strings in the spelling, but for the case of ASCII, and a mask of those that this changes."""
    table, source = _plain_table(), unescaped(strings)
    data, offsets, is_changed = _translated(source.data, source.offsets, table.data, table.offsets)
    return Strings(data, offsets), is_changed


def fingerprints(text: Text) -> np.ndarray:
    """Return a hash of each record's tokens in the spelling."""
    strings, is_changed = respelt(text.strings)
    hashes, rows = text.under(WORDS).fingerprints.copy(), np.flatnonzero(is_changed)
    hashes[rows] = Text(strings.take(rows)).fingerprints
    return hashes


def unescaped(strings: Strings) -> Strings:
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
def count_beyond_ascii(data: np.ndarray) -> int:
    count = 0
    for at in range(0, len(data), BLOCK):
        count += count_bits(match(data, at, uint8(0x80), uint8(0x80)))
    return count


@kernel
def _translated(
    data: np.ndarray, offsets: np.ndarray, table: np.ndarray, entries: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    out = np.empty(len(data) + GROWTH * count_beyond_ascii(data) + BLOCK, np.uint8)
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
