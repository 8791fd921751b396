"""CSV and TSV: a table's header, separator and quoting, which its first rows show, and its cells."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from selector.errors import DataError
from selector.formats.chunk import NOTHING, Added, Chunk, Contents
from selector.formats.fields import BadField, find_column, plain_name
from selector.formats.lines import Lines, Split, without_blanks
from selector.formats.reading import Reading
from selector.formats.strings import CR, LF, Strings, as_cells
from selector.formats.unicode import decode
from selector.native import BLOCK, copy_bytes, inline, kernel, lowest_bit, match

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 30
LOOK_BYTES = 1 << 16
END_OF_CELL = r'[\s_"]*([,;\t|\r\n]|$)'
NAME = re.compile(r"[^\W\d][\w./-]{0,30}( \w{1,15}){0,2}(?<!\.)")
QUOTED_CELL = rb'(?<![^,;\t|\r\n])"(?:[^"]|"")*+"(?=[,;\t|\r\n])'  # which may hold line breaks
_CELL = r'(?:"(?:[^"]|"")*+"|[^"\t\r\n]*+)'
SPREADSHEET_TSV = re.compile(rf'(?:{_CELL}[\t\r\n])*+(?:{_CELL}|"(?:[^"]|"")*+)')

QUOTE, SPACE, TAB, BACKSLASH = b'" \t\\'
UNFINISHED, RUNAWAY = -1, -2
BACKSLASHED_CELL = re.compile(rb'"(?:[^"\\]|\\.)*+"\n')
BACKSLASHED = (
    'a quote is escaped with a backslash (\\"), where CSV doubles it; '
    "save the table with doubled quotes (in Spark, set the option escape to a quote) or as Parquet"
)


@dataclass(frozen=True)
class Header:
    line: bytes  # empty if the table has none
    names: tuple[str, ...]
    separator: int
    newline: int
    quoted: bool
    end: int  # where the records start, in bytes
    next_line: int


def find_header(name: str, head: bytes, kind: str | None, reading: Reading, encoding: str | None) -> Header | None:
    """None if the file is not a table. One that is not named as a table has to prove that it is."""
    is_table = kind in ("csv", "tsv")
    wanted = [field for side in reading.sides for field in side]
    by_number = all(field.isdecimal() for field in wanted)
    quoted_cell = QUOTED_CELL + b"|" if kind == "csv" or (kind == "tsv" and not by_number) else b""
    first_end = re.match(rb"(?:%b[^\r\n])*+(\r\n|\r|\n)" % quoted_cell, head)
    newline = CR if first_end and first_end[1] == b"\r" and (is_table or b"\n" not in head) else LF
    rows = re.finditer(rb"(?:%b[^%c])*+%c" % (quoted_cell, newline, newline), head + bytes([newline]))
    lines = [row[0] for row in itertools.islice(rows, MAX_TITLE_LINES)]
    starts = [line[:LOOK_BYTES] for line in lines]
    if not (is_table or _may_name(decode(b"\n".join(starts), encoding, "replace"), wanted)):
        return None
    texts = [decode(each, encoding, "replace") for each in starts]
    separators = "\t" + SEPARATORS.replace("\t", "") if kind == "tsv" or by_number and not is_table else SEPARATORS

    above: list[list[str]] = []
    for number, text in enumerate(texts):
        if not text.strip(separators + ' "\r\n'):
            continue
        start = sum(map(len, lines[:number]))
        line = head.count(newline, 0, start) + 1
        readings = sorted(((_cells(text, each), each) for each in separators), key=lambda both: -len(both[0]))
        if by_number:  # the text may hold other separators, so take the one that the next rows bear out
            readings.sort(key=lambda both: (not _is_regular(head[start:], both[1]), separators.index(both[1])))
        else:
            readings.sort(key=lambda both: not _has_names(both[0], wanted))
        cells, separator = readings[0]
        # Rows above a header must look like titles, or a cell that happens to say "text" would drop records.
        titled = all(sum(map(bool, row)) < max(sum(map(bool, cells)), 2) for row in above)
        if not (by_number or titled and _has_names(cells, wanted)):
            above.append(cells)
            continue
        if not is_table and not _is_regular(head[start:], separator):
            return None
        is_like_prose = separator != "\t" and (separator + " " in text or text.rstrip().endswith((".", "!")))
        if is_like_prose and not (is_table or by_number):
            _refuse_if_ambiguous(name, cells)
            return None
        if reading.header is False and not by_number:
            raise DataError(f"{name} has no header, so give its columns by number, as in --field 1")
        if above:
            reading.warn_once("title", f"{name}: the header is on line {line}; the lines above it are left out")
        quoted = separator != "\t" or kind == "csv" or _is_quoted_tsv(head[start:].decode("latin-1"), len(cells))
        if by_number and not _starts_with_header(name, cells, reading):
            width = len(_rows(head[start:], separator, True)[0]) if quoted else text.count("\t") + 1
            return Header(b"", tuple(map(str, range(1, width + 1))), ord(separator), newline, quoted, start, line)
        return Header(
            lines[number],
            tuple(cells),
            ord(separator),
            newline,
            quoted,
            start + len(lines[number]),
            line + lines[number].count(newline),
        )

    if is_table and above:
        try:
            for field in wanted:
                find_column(field, max(above[:5], key=len))
        except BadField as problem:
            raise DataError(f"{name}: {problem}, by name or number") from None
    return None


def _refuse_if_ambiguous(name: str, cells: list[str]) -> None:
    """A header has no space after a separator, and no full stop. So this row is prose, unless typed by hand."""
    if all(map(NAME.fullmatch, cells)):
        raise DataError(
            f"{name} may be prose, or a table with the columns {', '.join(cells)}; "
            "pass --format text or --format csv (for a target, --target-format)"
        )


def _cells(line: str, separator: str) -> list[str]:
    rows = csv.reader([re.sub("[\r\n]", " ", line)], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(rows)]


def _may_name(text: str, wanted: list[str]) -> bool:
    """Rule out most prose at once, since cutting its lines into cells would be the main cost of a small file."""
    text = text.casefold()
    names = [plain_name(field).split() for field in wanted if not field.isdecimal()]
    return all(words[-1] in text and re.search(re.escape(words[-1]) + END_OF_CELL, text) for words in names if words)


def _has_names(cells: list[str], wanted: list[str]) -> bool:
    return all(field.isdecimal() or plain_name(field) in map(plain_name, cells) for field in wanted)


def _rows(data: bytes, separator: str, quoted: bool) -> list[list[str]]:
    text = io.StringIO(data[:LOOK_BYTES].decode("latin-1"), newline="")
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    rows = csv.reader(text, delimiter=separator, quoting=quoting, skipinitialspace=True)  # type: ignore[arg-type]
    return list(itertools.islice(filter(any, rows), 20))


def _is_regular(data: bytes, separator: str) -> bool:
    """Whether the first rows have several cells, and nearly all as many as the first."""
    for quoted in (True, False):
        first, *others = map(len, _rows(data, separator, quoted) or [[]])
        others = others[:-1] if len(data) > LOOK_BYTES else others
        if first > 1 and others.count(first) >= 0.8 * len(others):
            return True
    return False


def _is_quoted_tsv(text: str, width: int) -> bool:
    """A quote in TSV is text, unless every quote is one that a spreadsheet would write and some need to be."""
    if '"' not in text or not SPREADSHEET_TSV.fullmatch(text):
        return False
    ragged = any(line.count("\t") != width - 1 for line in re.split("[\r\n]+", text)[:-1] if line.strip())
    return ragged or text.startswith('"') or '""' in text


def _starts_with_header(name: str, cells: list[str], reading: Reading) -> bool:
    if reading.header is not None:
        return reading.header
    names = cells[1:] if len(cells) > 1 and not cells[0] else cells  # pandas leaves the index unnamed
    if guess := len(set(names)) == len(names) and all(map(NAME.fullmatch, names)):
        reading.warn_once("header", f"{name}: the first row ({', '.join(cells)}) is taken as a header; see --no-header")
    return guess


class Delimited(Lines):
    def __init__(self, name: str, reading: Reading, header: Header, encoding: str | None = None) -> None:
        super().__init__(name, reading, header.newline, encoding)
        self.header, self.kind = header, "tsv" if header.separator == TAB else "csv"
        self.first_line = header.next_line
        # With one column there is no telling which separator the writer quoted, so none splits the row.
        self._dialect = header.separator if len(header.names) > 1 else header.newline, header.newline, header.quoted

    @property
    def layout(self) -> object:
        return super().layout, self.header.separator, bool(self.header.line), tuple(map(plain_name, self.header.names))

    def chunks(self, stream: Any) -> Iterator[Chunk]:
        stream.read(self.header.end)
        return super().chunks(stream)

    def split(self, data: np.ndarray, first_line: int, is_last: bool) -> Split:
        chunk, used, lines = super().split(data, first_line, is_last)
        if self.header.quoted:
            starts = _find_rows(chunk.records.data, chunk.records.offsets, *self._dialect)
            offsets = chunk.records.offsets[starts]
            used, lines = offsets[-1], starts[-1]
            chunk = Chunk(self, Strings(chunk.records.data[:used], offsets), first_line + starts[:-1])
        if is_last and used < len(data):
            is_backslashed = b'\\"' in data[used:].tobytes()
            remedy = 'write \\" as "", since a backslash escapes nothing' if is_backslashed else 'add the missing "'
            raise DataError(f"{self.name}, line {first_line + lines}: a quoted cell is never closed; {remedy}")
        blank = bytes([self.header.separator]) + b" \t\r\n" + b'"' * self.header.quoted
        return Split(without_blanks(chunk, blank), used, lines)

    def column(self, chunk: Chunk, name: str) -> Strings:
        try:
            column = find_column(name, self.header.names)
        except BadField as problem:
            raise DataError(f"{self.name}: {problem}") from None
        return self._cells(chunk, column)

    def objects(self, chunk: Chunk) -> list[dict[str, Any]]:
        names = self.header.names
        keys = [name if name and names.count(name) == 1 else str(number) for number, name in enumerate(names, 1)]
        columns = [[decode(cell[:-1]) for cell in self._cells(chunk, column)] for column in range(len(names))]
        return [dict(zip(keys, cells)) for cells in zip(*columns)]

    def contents(self, chunk: Chunk) -> Contents:
        columns = (self._cells(chunk, column) for column in range(len(self.header.names)))
        return Contents.of_columns([(cells, np.arange(len(chunk))) for cells in columns], self.header.names)

    def _cells(self, chunk: Chunk, column: int) -> Strings:
        records, width = self.as_utf8(chunk), len(self.header.names)
        data, offsets, cells, filled = _extract(records.data, records.offsets, column, *self._dialect)
        named = max((n for n, name in enumerate(self.header.names, 1) if name), default=0)
        found = Strings(data, offsets)
        is_broken = (cells < named) | (filled > width)
        is_backslashed = self._backslashed(records, found, is_broken)
        for row in np.flatnonzero(is_broken | is_backslashed):
            if is_backslashed[row]:
                chunk.reject(row, BACKSLASHED)
            elif cells[row] == RUNAWAY:
                chunk.reject(row, 'a cell opens a quote and does not close it; write the quote as "" in a quoted cell')
            else:
                remedy = "quote the cells that hold separators or line breaks"
                remedy += "" if self.header.quoted else " and pass --format csv"
                chunk.reject(row, f"the row has {cells[row]} cells where the first has {width}; {remedy}")
        return found

    def _backslashed(self, records: Strings, cells: Strings, is_broken: np.ndarray) -> np.ndarray:
        """Mark the rows that escape a quote so. They are not read, since writers differ in what else they escape."""
        marked = np.zeros(len(records), bool)
        after = np.flatnonzero(records.data[:-1] == BACKSLASH) + 1
        quotes = after[records.data[after] == QUOTE]
        rows = np.searchsorted(records.offsets, quotes, "right") - 1
        marked[rows[is_broken[rows]]] = True
        if self.header.quoted:  # then a backslash that is text comes before a doubled quote or a closing one
            marked[rows[~np.isin(records.data[quotes + 1], [QUOTE, self.header.separator, CR, LF])]] = True
        else:
            rows = np.unique(rows)
            for row, cell in zip(rows, cells.take(rows)):
                marked[row] |= b'\\"' in cell and bool(BACKSLASHED_CELL.fullmatch(cell))
        return marked

    def annotate(self, records: Strings, values: dict[str, np.ndarray]) -> Strings:
        for name in values:
            if plain_name(name) in map(plain_name, self.header.names):
                raise self.taken(name)
        cells = _extract(records.data, records.offsets, 0, self.header.separator, *self._dialect[1:])[2]
        if len(self.header.names) == 1 and (cells > 1).any():
            raise DataError(f"{self.name} has unquoted separators in its one column; quote them, or use --scores")
        rows = zip(records, cells, *(as_cells(each, self._as_cell) for each in values.values()))
        return Strings.from_bytes([self._extend(line, count, more) for line, count, *more in rows])

    def with_passages(self, chunk: Chunk, owners: np.ndarray, passages: list[str]) -> Strings:
        rows = [list(map(self._as_cell, each.values())) for each in self.objects(chunk)]
        column, separator = find_column(self.sides[0][0], self.header.names), bytes([self.header.separator])
        edited = (
            [*rows[row][:column], self._as_cell(text), *rows[row][column + 1 :]] for row, text in zip(owners, passages)
        )
        return self.as_records(chunk, owners, map(separator.join, edited))

    def _as_cell(self, text: str) -> bytes:
        cell = text.encode(self.encoding or "utf-8", "backslashreplace")
        needs_quotes = any(byte in cell for byte in (self.header.separator, CR, LF))
        if needs_quotes or (self.header.quoted and QUOTE in cell):
            return b'"%b"' % cell.replace(b'"', b'""')
        return cell

    def _extend(self, line: bytes, count: int, more: list[bytes]) -> bytes:
        """Add cells after the header's last, however many empty ones the row ends in."""
        separator, spare = bytes([self.header.separator]), count - len(self.header.names)
        end = len(line) - (2 if line.endswith(b"\r\n") else 1)
        body = line[:end].rsplit(separator, spare)[0] if spare > 0 else line[:end] + separator * -spare
        return separator.join([body, *more]) + line[end:]

    def write(self, blocks: Iterable[Strings], file: IO[bytes], added: Added = NOTHING) -> None:
        if self.header.line:
            file.write(self._extend(self.header.line, len(self.header.names), [name.encode() for name in added]))
        super().write(blocks, file)


@inline
def _find(data: np.ndarray, at: int, one: int, other: int) -> int:
    while at < len(data):
        found = match(data, at, 0xFF, one) | match(data, at, 0xFF, other)
        if found:
            return at + lowest_bit(found)
        at += BLOCK
    return len(data)


@inline
def _read_cell(data: np.ndarray, start: int, separator: int, newline: int, quoted: bool) -> tuple[int, int, int]:
    """Where the cell's text starts and stops, and where the separator or line end after it is.

    A quote counts only if it opens the cell, and its match closes it. Otherwise it is text; but if it would have
    taken in a line end, that is a RUNAWAY, since what was meant cannot be known.
    """
    first = start
    while quoted and data[first] == SPACE:
        first += 1
    if not quoted or data[first] != QUOTE:
        end = _find(data, start, separator, newline)
        return start, end - (end > start and data[end] == LF and data[end - 1] == CR), end
    stop = _find(data, first + 1, QUOTE, QUOTE)
    while stop < len(data) and data[stop + 1] == QUOTE:
        stop = _find(data, stop + 2, QUOTE, QUOTE)
    if stop == len(data):
        return start, start, UNFINISHED
    end = stop + 1
    while data[end] != newline and (data[end] == SPACE or data[end] == CR):
        end += 1
    if data[end] == separator or data[end] == newline:
        return first + 1, stop, end
    if _find(data, first, newline, newline) < stop:
        return start, start, RUNAWAY
    end = _find(data, stop, separator, newline)
    return start, end, end


@kernel
def _find_rows(data: np.ndarray, lines: np.ndarray, separator: int, newline: int, quoted: bool) -> np.ndarray:
    """The lines on which rows start, and then the first that belongs to no whole row."""
    starts = np.zeros(len(lines), np.int64)
    count = line = 0
    while line < len(lines) - 1:
        at = lines[line]
        end = _read_cell(data, at, separator, newline, quoted)[2]
        while end >= 0 and data[end] != newline:
            at = end + 1
            end = _read_cell(data, at, separator, newline, quoted)[2]
        if end == UNFINISHED:
            break
        while lines[line] <= (at if end == RUNAWAY else end):
            line += 1
        count += 1
        starts[count] = line
    return starts[: count + 1]


@kernel
def _extract(
    data: np.ndarray, offsets: np.ndarray, column: int, separator: int, newline: int, quoted: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The column as Strings' arrays; each row's number of cells; and that up to its last cell that is not empty."""
    out, out_offsets = np.empty(len(data) + BLOCK, np.uint8), np.zeros(len(offsets), np.int64)
    cells, filled = np.zeros(len(offsets) - 1, np.int64), np.zeros(len(offsets) - 1, np.int64)
    written = 0
    for row in range(len(cells)):
        at = offsets[row]
        while at < offsets[row + 1]:
            start, stop, end = _read_cell(data, at, separator, newline, quoted)
            if end < 0 or end >= offsets[row + 1]:
                cells[row] = RUNAWAY
                break
            if stop > start:
                filled[row] = cells[row] + 1
            if cells[row] == column:
                quote = _find(data, start, QUOTE, QUOTE) if start > at else stop
                while quote < stop:  # the first of two
                    written, start = copy_bytes(data, start, quote + 1, out, written), quote + 2
                    quote = _find(data, start, QUOTE, QUOTE)
                written = copy_bytes(data, start, stop, out, written)
            cells[row] += 1
            at = end + 1
        out[written] = LF
        out_offsets[row + 1] = written = written + 1
    return out[:written], out_offsets, cells, filled
