"""Numbers as text."""

import math
from collections.abc import Callable

import numpy as np
from numba import uint32

from selector.formats.strings import LF, Strings, as_array
from selector.native import inline, kernel

DIGITS = 9  # enough to give back the same float32
POWERS = 10.0 ** np.arange(-64, 64)
INFINITY, NAN = as_array(b"inf"), as_array(b"nan")
MINUS, POINT, ZERO, EXPONENT = b"-.0e"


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
