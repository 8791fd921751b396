"""The tokeniser: text to arrays of token hashes.

It makes three passes over a whole batch, none of which branches per byte or per record: give each byte a kind and
lower-case it; turn the kinds into token spans, 64 bytes at a time; hash each span, eight bytes at a time.

Thai, Lao, Khmer and Burmese put no spaces between words, and are cut into clusters: a letter with the vowels and marks
that cannot stand without it. No word ends inside one, so n-grams of clusters find words without a dictionary.
"""

import functools
import unicodedata
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint8, uint64

from selector.formats.strings import LF, Strings, offsets_of
from selector.formats.unicode import MAY_CHANGE, character_table, mend, nfc_table, read_character
from selector.native import (
    BLOCK,
    GOLDEN,
    ONE,
    chain,
    count_bits,
    empty,
    inline,
    kernel,
    load_word,
    lowest_bit,
    match,
    match_block,
    write_positions,
    zeros,
)
from selector.storage import require, require_array, storable

# The bits of a byte's kind. White space has none. The first three place the byte in a token.
JOINS, ALONE, TRAILS, UPPER, LOWER, DIGIT, IDEOGRAPH, UNSPACED = 1, 2, 4, 8, 16, 32, 64, 128
FEW_ROWS = 200  # up to which mended rows are patched in, and the rest not classified again
IDENTITY_TOKENS = 2048  # at the start of a record, by which it is known again
ALL_BITS = np.uint64(2**64 - 1)
KEPT = np.array([2 ** (8 * min(size, 8)) - 1 for size in range(17)], np.uint64)  # of eight bytes, by a token's size

SCRIPTS = (range(0x0E00, 0x0F00), range(0x1000, 0x10A0), range(0x1780, 0x1800))  # Thai and Lao, Burmese, Khmer
ZERO_WIDTH_SPACE = 0x200B  # some writers put it between words

# The bits of a character's role in a cluster.
FOLLOWS, LEADS, CLOSES = 1, 2, 4
FOLLOWING_VOWELS = "ะาำๅະາຳຽ"
LEADERS = "เแโใไເແໂໃໄ\u0e31\u0eb1\u0ebb\u1039\u17d2"  # vowels that need a letter after them; stacking signs
CLOSERS = "\u0e4c\u0ecc\u103a\u17cb"  # they make their letter the end of the syllable before


@storable
@dataclass(frozen=True)
class Tokens:
    """Record i has hashes[offsets[i] : offsets[i + 1]], the last of which is always END.

    END stands for both </s> and the next record's <s>, so kernels run over a batch as over one sequence.
    """

    hashes: np.ndarray
    offsets: np.ndarray

    def check_stored(self) -> None:
        require_array(self.hashes, "the tokens", np.uint64, None)
        require_array(self.offsets, "the tokens' offsets", np.int64, None)
        ends = np.flatnonzero(self.hashes == END) + 1
        require(np.array_equal(self.offsets, np.append(0, ends)), "an offset of the tokens")
        require(self.offsets[-1] == len(self.hashes), "the number of tokens")

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def counts(self) -> np.ndarray:
        """Tokens per record, without END."""
        return self.offsets[1:] - self.offsets[:-1] - 1

    @property
    def nbytes(self) -> int:
        return self.hashes.nbytes + self.offsets.nbytes

    @classmethod
    def concat(cls, parts: list["Tokens"]) -> "Tokens":
        sizes = np.concatenate([np.empty(0, np.int64), *(part.counts + 1 for part in parts)])
        return cls(np.concatenate([np.empty(0, np.uint64), *(part.hashes for part in parts)]), offsets_of(sizes))

    def head(self, tokens: float) -> "Tokens":
        """The longest start that has at most this many tokens."""
        count = np.searchsorted(np.cumsum(self.counts), tokens, "right")
        return Tokens(self.hashes[: self.offsets[count]], self.offsets[: count + 1])

    def take(self, rows: np.ndarray) -> "Tokens":
        offsets = offsets_of(self.offsets[rows + 1] - self.offsets[rows])
        return Tokens(take_runs(self.hashes, self.offsets[rows], offsets), offsets)

    def fingerprints(self, limit: int = 2**62) -> np.ndarray:
        """A hash of each record's first `limit` tokens."""
        return fingerprint_runs(self.hashes, self.offsets, limit)


class Spans(NamedTuple):
    """Where the tokens are: token i is folded[starts[i] : ends[i]], and `kinds` describes each byte."""

    folded: np.ndarray
    kinds: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    offsets: np.ndarray

    def tokens(self) -> Tokens:
        return Tokens(hash_spans(self.folded, self.starts, self.ends), self.offsets)

    @property
    def is_symbol(self) -> np.ndarray:
        """Whether each token is a punctuation mark, an emoji or the like, or a record's end."""
        return self.kinds[self.starts] == ALONE

    @property
    def is_word(self) -> np.ndarray:
        """Whether each token is neither a symbol nor a number."""
        kinds = self.kinds[self.starts]
        return (kinds != ALONE) & (kinds & DIGIT == 0)

    def spell(self, positions: np.ndarray) -> list[str]:
        data = self.folded.tobytes()
        return [data[start:end].decode() for start, end in zip(self.starts[positions], self.ends[positions])]


@dataclass(frozen=True)
class Rules:
    """Whether letters, and other characters, join into runs or stand alone."""

    letters: int = JOINS
    symbols: int = ALONE
    lower_case: bool = True
    clusters: bool = False  # whether runs of Thai, Lao, Khmer and Burmese letters are cut up

    def split(self, strings: Strings) -> Spans:
        """`strings` must be valid UTF-8."""
        return self._spans(strings, self._classified(strings))

    def split_stored(self, stored: Strings) -> tuple[Strings, Spans, np.ndarray]:
        """Return what `normalize` and then `split` would: the strings, their spans, and the rows that were not UTF-8.

        Classifying decodes every character anyway, so only the rows that it has doubts about are looked at again.
        """
        classes = self._classified(stored)
        rows, mended, not_utf8 = mend(stored, np.flatnonzero(classes.is_doubtful))
        if not len(rows):
            return stored, self._spans(stored, classes), not_utf8
        if len(rows) > FEW_ROWS:
            strings = mended if len(rows) == len(stored) else stored.replace(rows, mended)
            return strings, self.split(strings), not_utf8

        def patched(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            return Strings(old, stored.offsets).replace(rows, Strings(new, mended.offsets)).data

        own, strings = self._classified(mended), stored.replace(rows, mended)
        folded, kinds = patched(classes.folded, own.folded), patched(classes.kinds, own.kinds)
        classes = _Classes(folded, kinds, classes.seen | own.seen, classes.is_doubtful)
        return strings, self._spans(strings, classes), not_utf8

    def _classified(self, strings: Strings) -> "_Classes":
        return _Classes(*classify(strings.data, strings.offsets, kernel_rules(self)))

    def _spans(self, strings: Strings, classes: "_Classes") -> Spans:
        if classes.seen & UNSPACED:
            mark_clusters(strings.data, classes.kinds, roles(), UNSPACED, ALONE)
        return Spans(classes.folded, classes.kinds, *find_spans(classes.kinds, strings.offsets))


class _Classes(NamedTuple):
    folded: np.ndarray  # the bytes in lower case
    kinds: np.ndarray  # of each byte
    seen: int  # the bits that any character beyond ASCII had
    is_doubtful: np.ndarray  # for each row, whether it may be other than UTF-8 in NFC


WORDS = Rules(clusters=True)
CHARACTERS = Rules(letters=ALONE)
WHITESPACE = Rules(symbols=JOINS, lower_case=False)


def hash_words(words: list[str]) -> np.ndarray:
    """The hashes that these non-empty strings have as tokens."""
    strings = Strings.from_texts(words)
    starts, ends = strings.offsets[:-1].astype(np.uint32), strings.offsets[1:].astype(np.uint32) - np.uint32(1)
    return hash_spans(np.pad(strings.data, (0, 8)), starts, ends)


@functools.cache
def kernel_rules(rules: Rules) -> tuple[Any, ...]:
    """Return them as `classify` takes them, with the tables of characters."""
    letter, symbol = rules.letters, rules.symbols
    kinds = {"upper": letter | UPPER, "lower": letter | LOWER, "digit": letter | DIGIT}
    kinds |= {"space": 0, "symbol": symbol, "ideograph": symbol | IDEOGRAPH}
    kind_of = character_table("category", np.uint8, kinds)
    for script in SCRIPTS if rules.clusters else ():
        own = kind_of[script.start : script.stop]
        own[own == kinds["lower"]] |= UNSPACED
    return letter, symbol, rules.lower_case, kind_of, character_table("lower", np.int32), nfc_table()


@functools.cache
def roles() -> np.ndarray:
    """Each character's role, up to the last of these scripts."""
    table = np.zeros(SCRIPTS[-1].stop, np.uint8)
    for code in (code for script in SCRIPTS for code in script):
        character = chr(code)
        follows = unicodedata.category(character).startswith("M") or character in FOLLOWING_VOWELS
        table[code] = FOLLOWS * follows | LEADS * (character in LEADERS) | CLOSES * (character in CLOSERS)
    return table


@kernel
def classify(data: np.ndarray, offsets: np.ndarray, rules: Any) -> tuple[np.ndarray, np.ndarray, int, np.ndarray]:
    """Return the fields of `_Classes`."""
    letter, symbol, lower_case, kind_of, shift_of, nfc = rules
    size, seen = len(data), 0
    padded = (size // BLOCK + 2) * BLOCK
    folded, kinds = empty(padded, np.uint8), empty(padded, np.uint8)
    for i in range(size, padded):
        folded[i] = kinds[i] = 0
    fold, other = uint8(32 * lower_case), uint8(symbol)
    upper, lower, digit = uint8(letter | UPPER), uint8(letter | LOWER), uint8(letter | DIGIT)
    for i in range(size):  # comparisons rather than a table, so that it vectorises
        byte = data[i]
        is_upper = uint8(byte - 65) < uint8(26)
        kind = upper if is_upper else other
        kind = lower if (uint8(byte - 97) < uint8(26)) | (byte == uint8(95)) else kind
        kind = digit if uint8(byte - 48) < uint8(10) else kind
        kinds[i] = uint8(0) if (uint8(byte - 9) < uint8(5)) | (uint8(byte - 28) < uint8(5)) else kind
        folded[i] = byte | (fold if is_upper else uint8(0))

    is_doubtful = zeros(len(offsets) - 1, np.bool_)
    row = marks_end = last_combining = 0
    strays = 0  # bytes that continue no character
    for block in range(0, size, BLOCK):
        leads = match(data, block, uint8(0xC0), uint8(0xC0))
        strays += count_bits(match(data, block, uint8(0xC0), uint8(0x80)))
        while leads:
            at = block + lowest_bit(leads)
            leads &= leads - ONE
            code, width = read_character(data, at)
            strays -= width - 1
            if code < 0 or nfc[uint64(code)]:  # as in `_find_faults`
                combining = MAY_CHANGE if code < 0 else int64(nfc[uint64(code)])
                if combining == MAY_CHANGE or (at == marks_end and combining < last_combining):
                    while offsets[row + 1] <= at:
                        row += 1
                    is_doubtful[row] = True
                code, marks_end, last_combining = max(code, 0), at + width, combining
            kind = kind_of[uint64(code)]
            seen |= kind
            trail = uint8(kind ^ (ALONE | TRAILS)) if kind & ALONE else kind
            kinds[uint64(at + 1)] = kinds[uint64(at + width // 2)] = kinds[uint64(at + width - 1)] = trail
            kinds[uint64(at)] = kind
            if lower_case and kind & (UPPER | DIGIT) | (0x24B6 <= code <= 0x24CF):  # circled letters are symbols
                code += shift_of[code]
                for i in range(width - 1, 0, -1):
                    folded[at + i] = 0x80 | code & 63
                    code >>= 6
                folded[at] = 0xF00 >> width & 0xFF | code

    for row in range(len(is_doubtful)):
        folded[offsets[row + 1] - 1], kinds[offsets[row + 1] - 1] = LF, ALONE
        is_doubtful[row] |= strays != 0
    return folded, kinds, seen, is_doubtful


@kernel
def mark_clusters(data: np.ndarray, kinds: np.ndarray, roles: np.ndarray, unspaced: int, opens: int) -> None:
    """In runs of bytes whose kind has the bit `unspaced`, give the bit `opens` to each cluster's first byte.

    All the letters of these scripts take three bytes.
    """
    at = 0
    while at < len(data):
        if not kinds[at] & unspaced:
            at += 1
            continue
        before = -1
        while kinds[at] & unspaced:
            role = roles[read_character(data, at)[0]]
            after = roles[read_character(data, at + 3)[0]] if kinds[at + 3] & unspaced else 0
            if before < 0 or not (role & FOLLOWS or before & LEADS or after & CLOSES):
                kinds[at] |= opens
            before = role
            at += 3
        if data[at] >= 0x80 and read_character(data, at)[0] == ZERO_WIDTH_SPACE:
            kinds[at] = kinds[at + 1] = kinds[at + 2] = 0
        elif kinds[at]:
            kinds[at] |= opens


@kernel
def find_spans(kinds: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    blocks = len(kinds) // BLOCK
    opening, closing = empty(blocks, np.uint64), empty(blocks, np.uint64)
    before = empty(blocks, np.int64)
    total, last_joins, last_solid = 0, uint64(0), uint64(0)
    for block in range(blocks):
        joins = match_block(kinds, block * BLOCK, JOINS, JOINS)
        solid = ~match_block(kinds, block * BLOCK, 0xFF, 0)
        opens = match_block(kinds, block * BLOCK, ALONE, ALONE) | joins & ~(joins << ONE | last_joins)
        opening[block], closing[block] = opens, (solid << ONE | last_solid) & (opens | ~solid)
        last_joins, last_solid = joins >> uint64(63), solid >> uint64(63)
        before[block] = total
        total += count_bits(opens)

    starts, ends = empty(total + 20, np.uint32), empty(total + 20, np.uint32)
    closed = int64(0)
    for block in range(blocks):
        write_positions(opening[block], block * BLOCK, starts, before[block], 20)
        closed = write_positions(closing[block], block * BLOCK, ends, closed, 20)

    first_tokens = empty(len(offsets), np.int64)
    for row in range(len(offsets)):
        block, bit = offsets[row] >> 6, uint64(offsets[row] & 63)
        first_tokens[row] = before[block] + count_bits(opening[block] & ((ONE << bit) - ONE))
    return starts[:total], ends[:total], first_tokens


@inline
def first_bytes(data: np.ndarray, at: int, size: int) -> np.uint64:
    """The first min(size, 8) bytes at `at`; size is at least 1."""
    return load_word(data, at) & ALL_BITS >> uint64(64 - 8 * min(size, 8))


@inline
def _mixed(head: np.uint64, tail: np.uint64, size: int) -> np.uint64:
    return chain((head ^ head >> uint64(32)) + uint64(size), tail)


@inline
def hash_span(data: np.ndarray, start: int, end: int) -> np.uint64:
    low = uint64(start)  # unsigned, so that Numba does not test for a negative index
    size = uint64(end) - low
    last = low + max(size, uint64(8)) - uint64(8)
    if size <= uint64(16):
        return _mixed((load_word(data, low) & KEPT[size]) * GOLDEN, load_word(data, last) & KEPT[size], size)
    head = load_word(data, low) * GOLDEN
    for at in range(int64(low) + 8, int64(last), 8):
        head = chain(head, load_word(data, at))
    return _mixed(head, load_word(data, last), size)


@kernel
def hash_spans(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    hashes = empty(len(starts), np.uint64)
    for i in range(len(starts)):
        hashes[i] = hash_span(data, starts[i], ends[i])
    return hashes


@inline
def rolled(total: np.uint64, token: np.uint64) -> np.uint64:
    """A step toward a record's fingerprint."""
    return (total << uint64(7) | total >> uint64(57)) + token


@kernel
def fingerprint_runs(hashes: np.ndarray, offsets: np.ndarray, limit: int) -> np.ndarray:
    out = empty(len(offsets) - 1, np.uint64)
    for row in range(len(out)):
        total = uint64(0)
        for i in range(offsets[row], min(offsets[row + 1], offsets[row] + limit)):
            total = rolled(total, hashes[uint64(i)])
        out[row] = chain(total, GOLDEN)
    return out


@kernel
def take_runs(values: np.ndarray, starts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Run i of the result, which `offsets` delimits, is copied from values[starts[i]:]."""
    out = empty(offsets[-1], values.dtype)
    for row in range(len(starts)):
        for i in range(offsets[row + 1] - offsets[row]):
            out[uint64(offsets[row] + i)] = values[uint64(starts[row] + i)]
    return out


def _end_marker() -> np.uint64:
    """The hash of LF, worked out here so that importing the module compiles nothing."""
    with np.errstate(over="ignore"):
        head = np.uint64(LF) * GOLDEN
        return chain.py_func((head ^ head >> np.uint64(32)) + ONE, np.uint64(LF))  # type: ignore[attr-defined]


END = _end_marker()
