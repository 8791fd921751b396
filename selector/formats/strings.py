"""Many byte strings in one buffer, so that no Python object is made per record; and numbers spelled as such."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numba import uint32

from selector.native import copy_bytes, empty, inline, kernel

LF, CR = 10, 13

DIGITS = 9  # enough to give back the same float32
POWERS = 10.0 ** np.arange(-64, 64)

MINUS, POINT, ZERO, EXPONENT = b"-.0e"


@dataclass(frozen=True)
class Strings:
    """String i is data[offsets[i] : offsets[i + 1]]. Its last byte is a line end, and not part of its text."""

    data: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_bytes(cls, lines: Sequence[bytes]) -> "Strings":
        """`lines` carry their line ends."""
        return cls(as_array(b"".join(lines)), offsets_of(np.fromiter(map(len, lines), np.int64, len(lines))))

    @classmethod
    def from_texts(cls, texts: Iterable[str]) -> "Strings":
        return cls.from_bytes([encode(text) + b"\n" for text in texts])

    @classmethod
    def from_spans(cls, data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> "Strings":
        """Each data[start:end], with a line end added."""
        offsets = offsets_of(ends - starts + 1)
        out = _gather(data, starts, ends, offsets)
        out[offsets[1:] - 1] = LF
        return cls(out, offsets)

    @classmethod
    def concat(cls, parts: Sequence["Strings"]) -> "Strings":
        if len(parts) == 1:
            return parts[0]
        data = np.concatenate([np.empty(0, np.uint8), *(part.data for part in parts)])
        return cls(data, offsets_of(np.concatenate([np.empty(0, np.int64), *(part.sizes for part in parts)])))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[bytes]:
        data, offsets = self.data.tobytes(), self.offsets.tolist()
        return (data[start:end] for start, end in zip(offsets, offsets[1:]))

    @property
    def sizes(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def nbytes(self) -> int:
        return self.data.nbytes + self.offsets.nbytes

    def ends_in_crlf(self) -> np.ndarray:
        return (self.sizes > 1) & (self.data[self.offsets[1:] - 2] == CR)

    def texts(self) -> list[str]:
        return [line[:-1].removesuffix(b"\r").decode(errors="replace") for line in self]

    def take(self, rows: np.ndarray) -> "Strings":
        starts, ends = self.offsets[rows], self.offsets[rows + 1]
        offsets = offsets_of(ends - starts)
        return Strings(_gather(self.data, starts, ends, offsets), offsets)

    def joined(self, rows: np.ndarray) -> "Strings":
        """For each row of this matrix, the strings that it lists run together, without their line ends."""
        starts, ends = self.offsets[rows.ravel()], self.offsets[rows.ravel() + 1] - 1
        offsets = offsets_of(ends - starts)
        return Strings(_gather(self.data, starts, ends, offsets), offsets[:: rows.shape[1]].copy())

    def replace(self, rows: np.ndarray, others: "Strings") -> "Strings":
        """Put the others in place of these distinct rows. Any bytes after the last string stay there."""
        order = np.argsort(rows)
        starts, ends = self.offsets[rows[order]].tolist(), self.offsets[rows[order] + 1].tolist()
        new_starts, new_ends = others.offsets[order].tolist(), others.offsets[order + 1].tolist()
        runs: list[np.ndarray] = []
        done = 0
        for start, end, new_start, new_end in zip(starts, ends, new_starts, new_ends):
            runs += self.data[done:start], others.data[new_start:new_end]
            done = end
        sizes = self.sizes
        sizes[rows] = others.sizes
        return Strings(np.concatenate([*runs, self.data[done:]]), offsets_of(sizes))

    def thinned(self, nbytes: int) -> "Strings":
        """Evenly spaced strings, of about this size in all. One that is longer is cut short."""
        short = self.shorten(nbytes)
        return short.take(np.arange(0, len(short), len(short.data) // nbytes + 1))

    def shorten(self, limit: int) -> "Strings":
        """UTF-8 texts cut to at most `limit` bytes, between characters."""
        if self.sizes.max(initial=0) <= limit:
            return self
        starts = self.offsets[:-1]
        ends = np.minimum(self.offsets[1:] - 1, starts + limit)
        for _ in range(3):
            ends -= self.data[ends] & 0xC0 == 0x80
        return Strings.from_spans(self.data, starts, ends)


def encode(text: str) -> bytes:
    """UTF-8, with U+FFFD for half of a surrogate pair."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def as_array(data: bytes) -> np.ndarray:
    # Writable, because Numba would compile every kernel again for read-only arrays.
    return np.frombuffer(bytearray(data), np.uint8)


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


@kernel
def _gather(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    out = empty(offsets[-1], np.uint8)
    for i in range(len(starts)):
        copy_bytes(data, starts[i], ends[i], out, offsets[i])
    return out


INFINITY, NAN = as_array(b"inf"), as_array(b"nan")


def as_cells(values: np.ndarray, quote: Callable[[str], bytes]) -> list[bytes]:
    """Spell scores, whole numbers or strings as a file of text holds them."""
    if values.dtype == object:
        return list(map(quote, values))
    if values.dtype.kind == "i":
        return [b"%d" % value for value in values.tolist()]
    return [line[:-1] for line in format_numbers(values)]


def format_numbers(values: np.ndarray) -> Strings:
    return Strings(*_format(values.astype(np.float32)))


@inline
def _write_digits(number: int, count: int, out: np.ndarray, at: int) -> int:
    for i in range(count - 1, -1, -1):
        out[at + i] = ZERO + uint32(number) % uint32(10)
        number = uint32(number) // uint32(10)
    return at + count


@kernel
def _format(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Like "%.9g", at ten times the speed, which matters beside a scan of millions of lines a second."""
    out, offsets = np.empty(20 * len(values), np.uint8), np.zeros(len(values) + 1, np.int64)
    at = 0
    for row in range(len(values)):
        value = np.float64(values[row])
        out[at] = MINUS
        at += int(value < 0)
        value = abs(value)
        if not math.isfinite(value):
            for i in range(3):
                out[at + i] = INFINITY[i] if value > 0 else NAN[i]
            at += 3
        elif value == 0:
            at = _write_digits(0, 1, out, at)
        else:
            exponent = math.floor(math.log10(value))
            digits = round(value * POWERS[64 + DIGITS - 1 - exponent])
            if digits >= 10**DIGITS:
                digits, exponent = digits // 10, exponent + 1
            plain = -4 <= exponent < DIGITS
            decimals = DIGITS - 1 - (exponent if plain else 0)
            while decimals and digits % 10 == 0:
                digits, decimals = digits // 10, decimals - 1
            whole = max(exponent, 0) + 1 if plain else 1
            end = _write_digits(digits, whole + decimals, out, at + 1)
            for i in range(whole):
                out[at + i] = out[at + i + 1]
            out[at + whole] = POINT
            at = end if decimals else at + whole
            if not plain:
                out[at], out[at + 1] = EXPONENT, MINUS if exponent < 0 else ord("+")
                at = _write_digits(abs(exponent), 2, out, at + 2)
        out[at] = LF
        at += 1
        offsets[row + 1] = at
    return out[:at], offsets
