"""Any bytes to valid UTF-8 in NFC, and the character tables that this and the tokeniser use."""

import codecs
import functools
import io
import json
import operator
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint8, uint64

from selector.errors import DataError
from selector.formats.strings import LF, Strings
from selector.native import BLOCK, empty, inline, kernel, lowest_bit, match, zeros

MAY_CHANGE = 255  # in the "nfc" table; other values are combining classes
NOT_NFC, NOT_UTF8 = 1, 2
MENDED_BYTES = 256  # about so much is decoded around a fault, which spares the rest of a long text
SPACE = 32

# As in browsers, the five bytes that Windows-1252 leaves out stand for themselves.
_WINDOWS_1252 = [bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256)]


def _as_windows_1252(error: Any) -> tuple[str, int]:
    return _WINDOWS_1252[error.object[error.start]], error.start + 1


codecs.register_error("selector-1252", _as_windows_1252)


@functools.cache
def _runs() -> dict[str, Any]:
    return json.loads(Path(__file__).with_name("unicode.json").read_bytes())


def character_table(name: str, dtype: type, codes: dict[str, int] | None = None) -> np.ndarray:
    """One value per code point; see scripts/make_unicode_table.py. `codes` turns names into numbers."""
    values, lengths = zip(*_runs()[name])
    return np.repeat(np.array([codes[value] for value in values] if codes else values, dtype), lengths)


@functools.cache
def nfc_table() -> np.ndarray:
    """0 for a character that cannot keep a text from being in NFC."""
    return character_table("nfc", np.uint8)


def decode(data: bytes, encoding: str | None = None, errors: str = "strict") -> str:
    """By the encoding that the user gave; or else as UTF-8, with Windows-1252 for the bytes that are not."""
    return data.decode(encoding or "utf-8", errors if encoding else "selector-1252")


def unless_utf8(encoding: str | None) -> str | None:
    return None if (encoding or "utf-8").startswith("utf-8") else encoding


def normalize(strings: Strings) -> tuple[Strings, np.ndarray]:
    """The strings as valid UTF-8 in NFC, and the rows that were not UTF-8."""
    return _rewritten(strings, NOT_NFC, lambda data: unicodedata.normalize("NFC", decode(data)))


def repaired(strings: Strings) -> tuple[Strings, np.ndarray]:
    """Do as `normalize` does, but leave the characters as they are."""
    return _rewritten(strings, NOT_UTF8, decode)


class Mended(NamedTuple):
    rows: np.ndarray  # those that have changed, in order
    strings: Strings  # one for each
    not_utf8: np.ndarray


def mend(strings: Strings, doubtful: np.ndarray) -> Mended:
    """Normalise the doubtful rows. In some scripts most rows are, and few of them change."""
    before = strings.take(doubtful)
    after, not_utf8 = normalize(before) if len(doubtful) else (before, doubtful)
    changed = np.flatnonzero([] if after is before else list(map(operator.ne, before, after)))
    return Mended(doubtful[changed], after.take(changed), doubtful[not_utf8])


def _rewritten(strings: Strings, least_fault: int, rewrite: Callable[[bytes], str]) -> tuple[Strings, np.ndarray]:
    pieces = Strings(strings.data, _cut_up(strings.data, strings.offsets, MENDED_BYTES))
    faults = _find_faults(pieces.data, pieces.offsets, nfc_table())
    rows = np.flatnonzero(faults >= least_fault)
    if not len(rows):
        return strings, rows
    not_utf8 = np.unique(np.searchsorted(strings.offsets, pieces.offsets[:-1][faults >= NOT_UTF8], "right") - 1)
    written = {row: new for row, old in zip(rows, pieces.take(rows)) if (new := rewrite(old).encode()) != old}
    if not written:
        return strings, not_utf8
    whole = pieces.replace(np.array(list(written)), Strings.from_bytes(list(written.values())))
    return Strings(whole.data, whole.offsets[np.searchsorted(pieces.offsets, strings.offsets)]), not_utf8


@kernel
def _cut_up(data: np.ndarray, offsets: np.ndarray, size: int) -> np.ndarray:
    """Add offsets, at least `size` apart, after spaces and line ends. No character combines with those."""
    cuts, count = empty(len(offsets) + offsets[-1] // size, np.int64), 1
    cuts[0] = 0
    for row in range(1, len(offsets)):
        at = offsets[row - 1] + size
        while at < offsets[row]:
            if data[at - 1] == SPACE or data[at - 1] == LF:
                cuts[count], count = at, count + 1
                at += size
            else:
                at += 1
        cuts[count], count = offsets[row], count + 1
    return cuts[:count]


@inline
def read_character(data: np.ndarray, at: int) -> tuple[int, int]:
    """The code point and size of the multi-byte character at `at`; (-1, 1) if it is not UTF-8.

    The data must end with an ASCII byte, as Strings do.
    """
    lead, second = int64(data[uint64(at)]), int64(data[uint64(at + 1)]) ^ 0x80
    if lead >= 0xC2 and second < 64:
        if lead < 0xE0:
            return (lead & 31) << 6 | second, 2
        third = int64(data[uint64(at + 2)]) ^ 0x80
        if third < 64:
            code = (lead & 15) << 12 | second << 6 | third
            if lead < 0xF0:
                if code >= 0x800 and code >> 11 != 0x1B:  # neither overlong nor a surrogate
                    return code, 3
            else:
                fourth = int64(data[uint64(at + 3)]) ^ 0x80
                code = code << 6 | fourth
                if fourth < 64 and 0x10000 <= code <= 0x10FFFF:
                    return code, 4
    return -1, 1


@kernel
def _find_faults(data: np.ndarray, offsets: np.ndarray, nfc: np.ndarray) -> np.ndarray:
    """Unicode's NFC quick check, and UTF-8 validation, skipping ASCII a block at a time."""
    faults = zeros(len(offsets) - 1, np.uint8)
    row = at = int64(0)
    while at < len(data):
        high = match(data, at, uint8(0x80), uint8(0x80))
        if not high:
            at += BLOCK
            continue
        at += lowest_bit(high)
        previous = 0
        while data[uint64(at)] >= 0x80:
            code, size = read_character(data, at)
            combining = MAY_CHANGE if code < 0 else int64(nfc[uint64(code)])
            if combining and (combining == MAY_CHANGE or combining < previous):
                while offsets[row + 1] <= at:
                    row += 1
                faults[row] |= NOT_UTF8 if code < 0 else NOT_NFC
            previous = combining
            at += size
    return faults


BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# Without a mark, mostly Latin text gives itself away by which of each four bytes are zero.
ZEROS: dict[tuple[int, ...], str] = {
    (0, 1, 1, 1): "utf-32-le",
    (1, 1, 1, 0): "utf-32-be",
    (0, 1, 0, 1): "utf-16-le",
    (1, 0, 1, 0): "utf-16-be",
}


def wide_encoding(head: bytes, given: str | None) -> str | None:
    """Which of UTF-16 and UTF-32 the text is in, if either."""
    marked = next((name for mark, name in BYTE_ORDER_MARKS.items() if head.startswith(mark)), None)
    if marked or (given and not given.startswith(("utf-16", "utf-32"))):
        return marked
    if given and given.endswith("e"):
        return given
    if not given and 0 not in head:
        return None
    zeros = tuple(int(2 * head[n::4].count(0) > len(head[n::4])) for n in range(4))
    guessed = ZEROS.get(zeros) if len(head) >= 12 else None
    return guessed or (given and f"{given}-le")


class Transcoded(io.RawIOBase):
    def __init__(self, stream: Any, encoding: str, name: str) -> None:
        self._stream, self._encoding, self._name = stream, encoding, name
        self._decoder = codecs.getincrementaldecoder(encoding)()
        self._ready, self._line = b"", 1

    def readinto(self, buffer: Any) -> int:
        while not self._ready:
            data = self._stream.read(2 * len(buffer) + 4)
            try:
                self._ready = self._decoder.decode(data, final=not data).encode()
            except UnicodeDecodeError as error:
                line = self._line + error.object[: error.start].decode(self._encoding, "replace").count("\n")
                raise DataError(f"{self._name}, line {line}: broken {self._encoding}; save the file as UTF-8") from None
            self._line += self._ready.count(b"\n")
            if not data:
                break
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        return size
