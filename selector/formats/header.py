"""Find a table's header, separator and quoting from its first rows."""

import csv
import io
import itertools
import re
from dataclasses import dataclass

from selector.errors import DataError
from selector.formats.fields import BadField, find_column, plain_name
from selector.formats.reading import Reading
from selector.formats.strings import CR, LF
from selector.formats.unicode import decode

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 30
LOOK_BYTES = 1 << 16
END_OF_CELL = r'[\s_"]*([,;\t|\r\n]|$)'
NAME = re.compile(r"[^\W\d][\w./-]{0,30}( \w{1,15}){0,2}(?<!\.)")
QUOTED_CELL = rb'(?<![^,;\t|\r\n])"(?:[^"]|"")*+"(?=[,;\t|\r\n])'  # which may hold line breaks
_CELL = r'(?:"(?:[^"]|"")*+"|[^"\t\r\n]*+)'
SPREADSHEET_TSV = re.compile(rf'(?:{_CELL}[\t\r\n])*+(?:{_CELL}|"(?:[^"]|"")*+)')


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
    if not (is_table or _may_name(_decoded(b"\n".join(line[:LOOK_BYTES] for line in lines), encoding), wanted)):
        return None
    texts = [_decoded(line[:LOOK_BYTES], encoding) for line in lines]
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


def _decoded(data: bytes, encoding: str | None) -> str:
    return data.decode(encoding, "replace") if encoding else decode(data)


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
