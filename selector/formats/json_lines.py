"""JSON Lines.

The kernels validate lines and unescape one string field of each, without making Python objects. Whatever is unusual is
only flagged, and left to the json module, which also words the errors.
"""

import functools
import json
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from selector.errors import DataError
from selector.formats.chats import is_message
from selector.formats.chunk import Chunk, Contents
from selector.formats.fields import ALL_LACK, BadField, MissingField, field_of, text_of
from selector.formats.lines import Lines, Split, without_blanks
from selector.formats.strings import LF, Strings, as_array, as_cells, encode
from selector.formats.unicode import decode
from selector.native import BLOCK, copy_bytes, inline, kernel, lowest_bit, match

# Numbers stay as they were spelled: they are only ever wanted as text, and Python refuses very long ones.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda name: None)

MAX_DEPTH = 200
NESTING = f"the JSON is nested more than {MAX_DEPTH} deep; flatten it"
FOUND, SCALAR, ABSENT, UNUSUAL, INVALID, TOO_DEEP = range(6)  # a SCALAR is a number, true, false or null

QUOTE, BACKSLASH, COMMA, COLON, MINUS, PLUS, POINT, ZERO = b'"\\,:-+.0'
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, LETTER_E, LETTER_U = b"{}[eu"
WORDS = as_array(b"true false null NaN Infinity -Infinity ")
IS_SPACE = np.isin(np.arange(256), list(b" \t\r\n"))
ESCAPED = np.zeros(256, np.uint8)
ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
HEX = np.full(256, -(1 << 20), np.int32)  # one bad digit makes the whole number negative
HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@functools.lru_cache
def _keys(path: str) -> Strings:
    return Strings.from_texts(path.split("."))


def scan(records: Strings, path: str) -> tuple[Strings, np.ndarray]:
    keys = _keys(path)
    data, offsets, statuses = extract(records.data, records.offsets, keys.data, keys.offsets)
    return Strings(data, offsets), statuses


class Field(NamedTuple):
    texts: Strings
    missing: dict[int, str]  # what to say of each row that lacks it


class JsonLines(Lines):
    kind = "jsonl"

    def split(self, data: np.ndarray, first_line: int, is_last: bool) -> Split:
        chunk, used, lines = super().split(data, first_line, is_last)
        return Split(without_blanks(chunk, b" \t\r\n"), used, lines)

    def column(self, chunk: Chunk, name: str) -> Strings:
        return self.columns(chunk, [name])[0]

    def columns(self, chunk: Chunk, names: list[str]) -> list[Strings]:
        """A record may lack some of the fields, but not all."""
        records = self.as_utf8(chunk)
        found = [self._field(chunk, records, name, len(names) > 1) for name in names]
        for row, problem in found[0].missing.items():
            if all(row in field.missing for field in found):
                chunk.reject(row, problem)
        for name, field in zip(names, found):
            if len(field.missing) == len(chunk):
                chunk.warn_once(f"field {name}", 0, "", f" and on: {ALL_LACK.format(name)}")
        return [field.texts for field in found]

    def _field(self, chunk: Chunk, records: Strings, name: str, may_lack: bool) -> Field:
        strings, statuses = scan(records, name)
        rows = np.flatnonzero(statuses != FOUND)
        if not len(rows):
            return Field(strings, {})
        texts, missing = [], {}
        for row, line in zip(rows.tolist(), records.take(rows)):
            text = b"\n"
            try:
                text = _parse(line, name, statuses[row], is_main=name == self.sides[0][0])
            except BadField as problem:
                if may_lack and isinstance(problem, MissingField):
                    missing[row] = str(problem)
                else:
                    chunk.reject(row, str(problem))
            texts.append(text)
        return Field(strings.replace(rows, Strings.from_bytes(texts)), missing)

    def objects(self, chunk: Chunk) -> list[dict[str, Any]]:
        return [value if isinstance(value, dict) else {} for value in self.parsed(chunk)]

    def contents(self, chunk: Chunk) -> Contents:
        records = self.as_utf8(chunk)
        data, offsets, rows, is_key = all_strings(records.data, records.offsets)
        strings, values = Strings(data, offsets), np.flatnonzero(~is_key)
        return Contents(strings.take(values), rows[values], strings.take(np.flatnonzero(is_key)))

    def parsed(self, chunk: Chunk) -> list[Any]:
        return chunk.read_each(_loaded, self.as_utf8(chunk), {})

    def with_passages(self, chunk: Chunk, owners: np.ndarray, passages: list[str]) -> Strings:
        values = self.parsed(chunk)
        edited = chunk.with_field(values, owners, self.sides[0][0], passages)
        lines = (json.dumps(each, ensure_ascii=bool(self.encoding)) for each in edited)
        return self.as_records(chunk, owners, (line.encode(errors="backslashreplace") for line in lines))

    def annotate(self, records: Strings, values: dict[str, np.ndarray]) -> Strings:
        utf8 = self.as_utf8(Chunk(self, records, np.zeros(len(records))))
        for name in values:
            if (scan(utf8, name)[1] != ABSENT).any():
                raise self.taken(name)
        template = b"".join(b', "%b": %%b' % name.encode() for name in values)
        lines = []
        columns = (as_cells(each, lambda text: json.dumps(text).encode()) for each in values.values())
        for line, *cells in zip(records, *columns):
            if not line.rstrip().endswith(b"}"):
                raise DataError(
                    f"fields can be added only to JSON objects, but {self.name} has other values; use --scores"
                )
            end = line.rindex(b"}")
            lines.append(line[:end] + template % tuple(cells) + line[end:])
        return Strings.from_bytes(lines)


def _loaded(line: bytes) -> Any:
    try:
        return json.loads(decode(line))
    except ValueError as error:
        raise BadField(f"broken JSON ({error}); mend it") from None


def _parse(line: bytes, path: str, status: int, is_main: bool) -> bytes:
    if status == TOO_DEEP:
        raise BadField(NESTING)
    try:
        record = DECODER.decode(decode(line[:-1]))
    except json.JSONDecodeError as error:
        reason = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise BadField(f"broken JSON ({reason}); each line must be one whole value, so mend it") from None
    is_list_of_messages = isinstance(record, list) and (not record or any(map(is_message, record)))
    is_bare = line.lstrip().startswith(b'"') or (is_list_of_messages and not path.split(".")[0].isdecimal())
    if is_bare and not is_main:
        raise MissingField(f"expected an object with the field '{path}'; mend the record")
    return encode(text_of(record if is_bare else field_of(record, path))) + b"\n"


# Every loop below stops at the record's last byte, a line end, which can be part of no token.


@inline
def _skip_space(data: np.ndarray, at: int, last: int) -> int:
    while at < last and IS_SPACE[data[uint64(at)]]:
        at += 1
    return at


@inline
def _hex(data: np.ndarray, at: int, last: int) -> int:
    """The code of the \\u escape at `at`; negative if there is none."""
    if at + 6 > last or data[uint64(at)] != BACKSLASH or data[uint64(at + 1)] != LETTER_U:
        return -1
    high = int64(HEX[data[uint64(at + 2)]]) * 16 + HEX[data[uint64(at + 3)]]
    return high * 256 + HEX[data[uint64(at + 4)]] * 16 + HEX[data[uint64(at + 5)]]


@inline
def _write_character(code: int, out: np.ndarray, at: int) -> int:
    size = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    for i in range(size - 1, 0, -1):
        out[uint64(at + i)] = 0x80 | code & 63
        code >>= 6
    out[uint64(at)] = code if size == 1 else 0xF00 >> size & 0xFF | code
    return at + size


@inline
def _find_special(data: np.ndarray, at: int) -> int:
    """The next quote, backslash or control character."""
    while True:
        found = match(data, at, 0xFF, QUOTE) | match(data, at, 0xFF, BACKSLASH) | match(data, at, 0xE0, 0)
        if found:
            return at + lowest_bit(found)
        at += BLOCK


@inline
def _read_string(data: np.ndarray, at: int, last: int, out: np.ndarray, written: int) -> tuple[int, int]:
    """Unescape from just inside the quote to out[written:]. Gives the ends of both; -1 if the string is invalid."""
    while True:
        if data[uint64(at)] != BACKSLASH:
            end = _find_special(data, at)
            written, at = copy_bytes(data, at, end, out, written), end
            if data[uint64(at)] != BACKSLASH:
                return at + 1 if data[uint64(at)] == QUOTE else -1, written
        escaped = ESCAPED[data[uint64(at + 1)]]
        if escaped:
            out[uint64(written)] = escaped
            at, written = at + 2, written + 1
            continue
        code = _hex(data, at, last)
        if code < 0:
            return -1, written
        at += 6
        if code >> 11 == 0x1B:  # half of a surrogate pair
            second = _hex(data, at, last)
            paired = code < 0xDC00 and second >> 10 == 0x37
            code = 0x10000 + ((code & 1023) << 10 | second & 1023) if paired else 0xFFFD
            at += 6 * paired
        written = _write_character(code, out, written)


@inline
def _skip_digits(data: np.ndarray, at: int) -> int:
    while ZERO <= data[uint64(at)] <= ZERO + 9:
        at += 1
    return at


@inline
def _skip_scalar(data: np.ndarray, start: int) -> int:
    """The end of the number or word at `start`; -1 if there is none."""
    first = start + (data[start] == MINUS)
    at = first + 1 if data[first] == ZERO else _skip_digits(data, first)
    if at > first:
        if data[at] == POINT and _skip_digits(data, at + 1) > at + 1:
            at = _skip_digits(data, at + 1)
        if data[at] | 32 == LETTER_E:
            digits = at + 1 + (data[at + 1] == PLUS or data[at + 1] == MINUS)
            if _skip_digits(data, digits) > digits:
                at = _skip_digits(data, digits)
        return at
    word = 0
    while word < len(WORDS):
        size = 0
        while WORDS[word + size] != 32 and WORDS[word + size] == data[start + size]:
            size += 1
        if WORDS[word + size] == 32:
            return start + size
        while WORDS[word] != 32:
            word += 1
        word += 1
    return -1


@kernel
def extract(
    data: np.ndarray, offsets: np.ndarray, keys: np.ndarray, key_offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The string or scalar that the keys lead to in each record, as Strings' arrays, and each record's status."""
    out, out_offsets = np.empty(len(data) + 2 * BLOCK, np.uint8), np.zeros(len(offsets), np.int64)
    statuses = np.empty(len(offsets) - 1, np.uint8)
    closers = np.empty(MAX_DEPTH + 1, np.uint8)
    for row in range(len(statuses)):
        at, last = offsets[row], offsets[row + 1] - 1
        begin = kept = out_offsets[row]  # other strings are unescaped after `kept`, and then overwritten
        status, depth, doubtful = ABSENT, 0, False
        matched = 0  # keys of the path that lead to the value at hand
        while True:
            if depth and closers[depth] == CLOSE_OBJECT:
                at = _skip_space(data, at, last)
                at, end = _read_string(data, at + 1, last, out, kept) if data[uint64(at)] == QUOTE else (-1, 0)
                at = _skip_space(data, at, last) if at >= 0 else last
                if data[uint64(at)] != COLON:
                    status = INVALID
                    break
                at += 1
                if matched == depth - 1 and depth < len(key_offsets):
                    key = key_offsets[matched]
                    same = end - kept == key_offsets[depth] - key - 1
                    for i in range(end - kept if same else 0):
                        same &= out[uint64(kept + i)] == keys[uint64(key + i)]
                    if same:
                        matched = depth
                        doubtful |= status != ABSENT  # the key is repeated

            at = _skip_space(data, at, last)
            byte, wanted = data[uint64(at)], matched == depth == len(key_offsets) - 1
            if wanted:
                status = FOUND if byte == QUOTE else UNUSUAL if byte in (OPEN_OBJECT, OPEN_ARRAY) else SCALAR
            if byte in (OPEN_OBJECT, OPEN_ARRAY):
                if depth == MAX_DEPTH:
                    status = TOO_DEEP
                    break
                depth += 1
                closers[depth] = byte + 2
                at = _skip_space(data, at + 1, last)
                if data[uint64(at)] != closers[depth]:
                    continue
            elif byte == QUOTE:
                at, end = _read_string(data, at + 1, last, out, kept)
                kept = end if wanted else kept
            else:
                start, at = at, _skip_scalar(data, at)
                kept = copy_bytes(data, start, at, out, kept) if wanted and at > 0 else kept
            if at < 0:
                status = INVALID
                break

            at = _skip_space(data, at, last)
            while depth and data[uint64(at)] == closers[depth]:
                at, depth = _skip_space(data, at + 1, last), depth - 1
            if not depth or data[uint64(at)] != COMMA:
                status = status if not depth and at == last else INVALID
                break
            at, matched = at + 1, min(matched, depth - 1)

        statuses[row] = UNUSUAL if doubtful and status < UNUSUAL else status
        kept = kept if statuses[row] <= SCALAR else begin
        out[uint64(kept)] = LF
        out_offsets[row + 1] = kept + 1
    return out[: out_offsets[-1]], out_offsets, statuses


@kernel
def all_strings(data: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Every string in the records, as Strings' arrays; the row of each; and whether it is a key."""
    most = len(data) // 2 + 1
    out, out_offsets = np.empty(len(data) + 2 * BLOCK, np.uint8), np.empty(most + 1, np.int64)
    rows, is_key = np.empty(most, np.int64), np.empty(most, np.bool_)
    count = out_offsets[0] = 0
    for row in range(len(offsets) - 1):
        at, last = offsets[row], offsets[row + 1] - 1
        while 0 <= at < last:
            if data[uint64(at)] != QUOTE:
                at += 1
                continue
            at, end = _read_string(data, at + 1, last, out, out_offsets[count])
            if at >= 0:
                out[end], out_offsets[count + 1] = LF, end + 1
                rows[count], is_key[count] = row, data[_skip_space(data, at, last)] == COLON
                count += 1
    return out[: out_offsets[count]], out_offsets[: count + 1], rows[:count], is_key[:count]
