"""Common Crawl's WET: a WARC file whose `conversion` records each hold the text of a page.

FastWARC finds the records. It takes a file that is cut short for a whole one, so their ends are checked here.
"""

import codecs
import contextlib
import io
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from fastwarc.warc import ArchiveIterator, WarcHeader, WarcRecord, WarcRecordType

from selector.errors import DataError
from selector.formats.blocks import Described
from selector.formats.chunk import NOTHING, Added, Chunk
from selector.formats.fields import plain_name
from selector.formats.lines import Split
from selector.formats.reading import Reading
from selector.formats.strings import CR, LF, Strings
from selector.formats.unicode import decode, unless_utf8, wide_encoding
from selector.native import BLOCK, kernel, lowest_bit, match

SHORT_NAMES = {
    "warc-target-uri": "url",
    "warc-date": "date",
    "warc-record-id": "id",
    "warc-identified-content-language": "language",
}
HEADER_NAME = re.compile(rb"\n(WARC-[\w-]+):")
RECORD_END = b"\r\n\r\n"
MAX_HEADER_BYTES = 32 << 10  # FastWARC's limit
BARE_LF = 0  # in place of a body's position, if a header ends in LF alone
MAX_BEFORE_FIRST_PAGE = 100  # downloads; after so many, the file is taken for a WARC without text
ABOUT_OTHER_RECORDS = (WarcRecordType.request, WarcRecordType.metadata, WarcRecordType.revisit)

# What a record is to us. A download is a page as it was served, or anything else that may hold unextracted text.
PAGE, INFO, NOTE, DOWNLOAD, BROKEN = range(5)


class Found(NamedTuple):
    """Columns about the records that FastWARC has found in a buffer. The last record may be unfinished."""

    starts: np.ndarray
    lengths: np.ndarray  # of the bodies, as the headers state them
    roles: np.ndarray


class Wet(Described):
    """A stored record is a page's headers and body, and an LF in place of the blank lines that close it."""

    kind = "wet"
    unit = "record"

    def __init__(self, name: str, reading: Reading) -> None:
        super().__init__(name, reading, encoding=unless_utf8(reading.encoding))
        self._info = b""  # the `warcinfo` record that opens the file
        self._counts = np.zeros(BROKEN, np.int64)  # of the records read, by role

    @property
    def suffix(self) -> str:
        return ".warc.wet"

    def names_in(self, head: bytes) -> list[str]:
        return [_short(decode(name)) for name in dict.fromkeys(HEADER_NAME.findall(head))]

    def chunks(self, stream: Any) -> Iterator[Chunk]:
        wide = wide_encoding(stream.peek(256), None)
        if wide:
            raise DataError(f"{self.name} was saved as {wide}, which a WET file cannot be; get a new copy")
        if stream.peek(3) == codecs.BOM_UTF8:
            stream.skip(3)
        yield from super().chunks(stream)
        if not self._counts[PAGE] and self._counts[[NOTE, DOWNLOAD]].any():
            raise self._without_text()
        if self._counts[DOWNLOAD]:
            self.reading.warn_once(
                "warc", f"{self.name} also has records that are not extracted text; they are left out"
            )

    def split(self, data: np.ndarray, first_line: int, is_last: bool) -> Split:
        found = _find_records(data)
        bodies = _bodies(data, found.starts)
        ends = bodies + found.lengths
        following = _after_line_ends(data, ends)
        is_whole = (bodies != BARE_LF) & (following - ends >= 2) & (found.roles != BROKEN)
        is_whole[:-1] &= following[:-1] == found.starts[1:]
        count = int(np.append(is_whole, False).argmin())
        done = int(_after_line_ends(data, np.append(0, ends)[count : count + 1])[0])
        self._note(data, found.starts[:count], ends[:count], found.roles[:count])

        number, rest = first_line + count, data[done:]
        if count < len(ends):
            is_damaged = bodies[count] == BARE_LF or ends[count] + 2 <= len(data)
            if not is_damaged and found.lengths[count] > self.reading.max_record_size:
                raise self.too_long(number)
        else:
            is_damaged = len(rest) > MAX_HEADER_BYTES
        if is_damaged or (is_last and len(rest)):
            raise DataError(f"{self.name}, record {number}: {_fault(rest[:MAX_HEADER_BYTES].tobytes(), is_damaged)}")

        pages = np.flatnonzero(found.roles[:count] == PAGE)
        records = Strings.from_spans(data, found.starts[pages], ends[pages])
        return Split(Chunk(self, records, pages + first_line), done, count)

    def _note(self, data: np.ndarray, starts: np.ndarray, ends: np.ndarray, roles: np.ndarray) -> None:
        """Count whole records, keep the opening `warcinfo`, and stop early in a WARC of web pages."""
        if len(roles) and roles[0] == INFO and not self._counts.any():
            self._info = data[starts[0] : ends[0]].tobytes()
        if not self._counts[PAGE]:
            before_first_page = roles[np.cumsum(roles == PAGE) == 0]
            if self._counts[DOWNLOAD] + np.sum(before_first_page == DOWNLOAD) > MAX_BEFORE_FIRST_PAGE:
                raise self._without_text()
        self._counts += np.bincount(roles, minlength=BROKEN)

    def _without_text(self) -> DataError:
        return DataError(
            f"{self.name} is a WARC of HTML or other records, without the plain text of a WET file; "
            "extract the text with trafilatura or resiliparse, or get the crawl's WET files"
        )

    def column(self, chunk: Chunk, name: str) -> Strings:
        if plain_name(name) != "text":
            return super().column(chunk, _short(name))
        data, offsets = chunk.records.data, chunk.records.offsets
        texts = Strings.from_spans(data, _bodies(data, offsets[:-1].copy()), offsets[1:] - 1)
        return self.as_utf8(chunk, texts)

    def parse(self, record: bytes) -> dict[str, Any]:
        body = record[:-1].partition(RECORD_END)[2]
        fields: dict[str, Any] = {"text": self.decoded(body)}
        for header, value in WarcRecord.from_bytes(record).headers.items_bytes():
            name = _short(decode(header))
            name = f"header:{name}" if name == "text" else name
            fields[name] = f"{fields[name]}, {decode(value)}" if name in fields else decode(value)
        return fields

    def write(self, blocks: Iterable[Strings], file: IO[bytes], added: Added = NOTHING) -> None:
        """Each record is a gzip member of its own, where the output has such: warcio reads no other `.gz`."""
        write = getattr(file, "write_member", file.write)
        if self._info:
            write(self._info + RECORD_END)
        for records in blocks:
            for record in records:
                write(record[:-1] + RECORD_END)
            file.flush()


def _short(header: str) -> str:
    return SHORT_NAMES.get(header.lower(), header)


def _find_records(data: np.ndarray) -> Found:
    """Return the records up to the first that FastWARC cannot read, which the caller finds left over."""
    records = ArchiveIterator(io.BytesIO(data.data), parse_http=False, stream_detect=False, inplace=True)
    rows = []
    with contextlib.suppress(OSError):
        for record in records:
            rows.append((record.stream_pos, min(record.content_length, 1 << 62), _role(record)))
    return Found(*np.array(rows, np.int64).reshape(-1, 3).T.copy())


def _role(record: WarcRecord) -> int:
    kind = record.record_type
    if kind == WarcRecordType.conversion:
        media = record.headers.get_bytes(WarcHeader.CONTENT_TYPE) or b"text/plain"
        return PAGE if media.lower().startswith(b"text/plain") else DOWNLOAD
    if kind == WarcRecordType.warcinfo:
        return INFO
    if kind == WarcRecordType.no_type:
        return BROKEN
    return NOTE if kind in ABOUT_OTHER_RECORDS else DOWNLOAD


def _fault(rest: bytes, is_damaged: bool) -> str:
    """Say what is wrong where the readable records end, and the remedy."""
    headers, ended, _ = rest.partition(RECORD_END)
    if not b"WARC/".startswith(rest[:5]):
        return "no WARC record starts here, so the file is damaged or is not WET; get a new copy, or check --format"
    if re.search(rb"[^\r]\n|\r[^\n]", headers):
        return "the WARC headers do not end in CRLF, so the file's line ends were changed; get a new copy"
    for name in ("WARC-Type", "Content-Length"):
        if ended and f"\n{name}:".encode() not in headers:
            return f"there is no header '{name}', in that letter case; mend the record, or get a new copy"
    if is_damaged:
        return "the record is damaged: it does not end where its Content-Length says; get a new copy"
    return "the file is truncated: it ends within this record; get a new copy"


@kernel
def _bodies(data: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return where the blank line after each record's headers ends, or `len(data)` if there is none."""
    found = np.full(len(starts), len(data), np.int64)
    for row in range(len(starts)):
        at = starts[row]
        while at < len(data):
            line_feeds = match(data, at, 0xFF, LF)
            if not line_feeds:
                at += BLOCK
                continue
            at += lowest_bit(line_feeds) + 1
            if data[at - 2] != CR:
                found[row] = BARE_LF
                break
            if at + 2 <= len(data) and data[at] == CR and data[at + 1] == LF:
                found[row] = at + 2
                break
    return found


@kernel
def _after_line_ends(data: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Move each position past any CR and LF."""
    found = positions.copy()
    for row in range(len(found)):
        while found[row] < len(data) and (data[found[row]] == CR or data[found[row]] == LF):
            found[row] += 1
    return found
