"""Arrow's IPC streams and files, which are also Feather's second version, through pyarrow.

pyarrow decodes every message, and holds a record batch whole. But its readers cannot pass over a batch, and take a
stream that is cut between two for a whole one. So the messages are framed here, and it is given those that are wanted.
"""

import contextlib
import itertools
import math
import os
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import IO, Any, NamedTuple

import numpy as np

from selector.errors import DataError
from selector.files.signatures import name_of
from selector.files.sources import Extent, Peekable
from selector.files.spool import seekable
from selector.formats import lines
from selector.formats.chunk import Chunk, Format
from selector.formats.columnar import CHUNK_ROWS, Columnar, pa, reason_of, rows_per_chunk
from selector.formats.reading import Reading

FILE_MAGIC = b"ARROW1"
CONTINUATION = b"\xff\xff\xff\xff"
MAX_METADATA_BYTES = 64 << 20
MAX_PADDING_BYTES = 4096
DICTIONARIES, RECORD_BATCHES = 2, 3  # the numbers of the footer's fields, in Arrow's File.fbs


class Arrow(Columnar):
    kind = "arrow"
    has_footer = False

    @classmethod
    def read(
        cls,
        name: str,
        stream: Any,
        reading: Reading,
        whole_records: bool,
        extent: Extent | None,
        on_format: Callable[[Format], None],
    ) -> Iterator[Chunk]:
        can_seek = stream.seekable()
        if can_seek:
            stream.seek(0)
        ahead = Peekable(stream)
        start = ahead.peek(len(FILE_MAGIC))
        if start.startswith(b"FEA1"):
            raise DataError(f"{name} is Feather of version 1; save it again with pyarrow.feather.write_feather")
        if not can_seek:
            stream, extent = ahead, _unpacked(extent)
        has_footer = start == FILE_MAGIC
        with _blaming(name), seekable(stream) if has_footer else contextlib.nullcontext(stream) as file:
            reader = (_FileReader if has_footer else _StreamReader)(_Exact(file))
            format = cls(name, reading, reader.schema)
            format.has_footer = has_footer
            on_format(format)
            columns = [] if whole_records else list(map(reader.schema.names.index, format.needed_columns()))
            wanted = _wanted(reader.messages(), format, extent, can_seek)
            batches = reader.batches(wanted, pa.ipc.IpcReadOptions(use_threads=False, included_fields=columns))
            runs = itertools.chain.from_iterable(itertools.starmap(_slices, batches))
            for run in _joined(runs):
                yield format.chunk(run.rows, run.first)

    def write_groups(self, groups: Iterable[Any], schema: Any, file: IO[bytes]) -> None:
        has_footer = self.has_footer or ".feather" in PurePath(name_of(file).lower()).suffixes[-2:]
        new = pa.ipc.new_file if has_footer else pa.ipc.new_stream
        writer = new(file, schema, options=pa.ipc.IpcWriteOptions(emit_dictionary_deltas=has_footer))
        for group in _with_growing_dictionaries(groups) if has_footer else groups:
            writer.write_table(group)
        writer.close()  # not after an error, since the end would make the rows so far look whole


def _with_growing_dictionaries(tables: Iterable[Any]) -> Iterator[Any]:
    """Yield the tables with dictionaries that each start with the one before. A file cannot replace a dictionary."""
    last = None
    for table in tables:
        last = pa.concat_tables([last.take([0]), table]).unify_dictionaries()[1:] if last else table
        yield last


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise DataError(
            f"{name} is corrupt, or has a record batch that does not fit in memory; write it in smaller batches"
        ) from error
    except (pa.ArrowException, ValueError, struct.error, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's, such as a full disk; pyarrow's have no number
            raise
        raise DataError(f"{name} is truncated, corrupt or not Arrow ({reason_of(error)}); get a new copy") from error


class Message(NamedTuple):
    kind: str  # as pyarrow names it
    framing: bytes  # what comes before the body
    start: int
    end: int
    body_size: int
    rows: int


class Wanted(NamedTuple):
    """So many of a message's first rows."""

    message: Message
    first: int  # the number of the first in its file
    rows: int


class Run(NamedTuple):
    """Consecutive rows."""

    first: int
    rows: Any


class _Exact:
    """A stream for pyarrow to read, whose end is an error. One that cannot seek can still go forward."""

    closed = False

    def __init__(self, stream: Any) -> None:
        self.stream, self._position = stream, stream.seek(0) if stream.seekable() else 0

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        if self.stream.seekable():
            self._position = self.stream.seek(max(offset, 0), whence)
        else:
            self.read(offset - self._position)

    def read(self, size: int) -> memoryview:
        data = rest = np.empty(size, np.uint8).data
        while rest:
            count = self.stream.readinto(rest)
            if not count:
                raise ValueError("it ends early")
            rest = rest[count:]
        self._position += size
        return data


class _Feed:
    """A stream for pyarrow to read: some parts, and then zeros, which pass for a body or for the mark of the end."""

    closed, mode = False, "r"

    def __init__(self, parts: Iterable[bytes | memoryview]) -> None:
        self._parts, self._part = filter(len, parts), memoryview(b"")

    def read(self, size: int) -> memoryview:
        if size and not self._part:
            self._part = memoryview(next(self._parts, None) or np.zeros(size, np.uint8).data)
        data, self._part = self._part[:size], self._part[size:]
        return data


def _message_at(file: _Exact, start: int) -> Message | None:
    """Read a message up to its body. Return None at the mark that ends a stream."""
    file.seek(start)
    framing = bytes(file.read(4))
    if framing == CONTINUATION:  # absent before Arrow 0.15
        framing += file.read(4)
    size = int.from_bytes(framing[-4:], "little")
    if not size:
        return None
    if size > MAX_METADATA_BYTES:
        raise ValueError(f"a message claims {size:,} bytes of metadata")
    framing += file.read(size)
    blank = pa.ipc.read_message(_Feed([framing]))
    body_size = blank.body.size if blank.body else 0
    rows = len(pa.ipc.read_record_batch(blank, pa.schema([]))) if blank.type == "record batch" else 0
    if rows < 0:
        raise ValueError("a length is negative")
    return Message(blank.type, framing, start, file.tell() + body_size, body_size, rows)


class _StreamReader:
    def __init__(self, file: _Exact) -> None:
        head = _message_at(file, 0)
        if not head or head.kind != "schema":
            raise ValueError("it does not start with a schema")
        self._file, self._head, self.schema = file, head, pa.ipc.open_stream(head.framing).schema

    def messages(self) -> Iterator[Message]:
        message: Message | None = self._head
        while message:
            yield message
            message = _message_at(self._file, message.end)
        while rest := self._file.stream.read(1 << 20):
            if rest.strip(b"\0"):
                raise ValueError("more follows its end, as if files had been joined")

    def batches(self, wanted: Iterator[Wanted], options: Any) -> Iterator[tuple[Wanted, Any]]:
        """pyarrow reads no further than the batch that it returns, so that is always the last one that was fed."""
        last: Any = None

        def parts() -> Iterator[bytes | memoryview]:
            nonlocal last
            for last in wanted:
                yield last.message.framing
                yield self._file.read(last.message.body_size)

        for batch in pa.ipc.open_stream(_Feed(parts()), options=options):
            yield last, batch


class _FileReader:
    def __init__(self, file: _Exact) -> None:
        self._file, self.schema = file, pa.ipc.open_file(file).schema
        file.seek(0, os.SEEK_END)
        footer_end = file.tell() - struct.calcsize("<i6s")
        file.seek(footer_end)
        footer_start = footer_end - int.from_bytes(file.read(4), "little")
        file.seek(footer_start)
        footer = file.read(footer_end - footer_start)
        batches = _blocks_in(footer, RECORD_BATCHES)
        blocks = batches + _blocks_in(footer, DICTIONARIES)
        if blocks and footer_start - max(map(sum, blocks)) > MAX_PADDING_BYTES:
            raise ValueError("it has more than its footer lists, as if files had been joined")
        self._numbers = {start: number for number, (start, _, _) in enumerate(batches)}

    def messages(self) -> Iterator[Message]:
        for start in self._numbers:
            message = _message_at(self._file, start)
            if not message:
                raise ValueError("its footer lists a message that is not there")
            yield message

    def batches(self, wanted: Iterator[Wanted], options: Any) -> Iterator[tuple[Wanted, Any]]:
        reader = pa.ipc.open_file(self._file, options=options)
        return ((each, reader.get_batch(self._numbers[each.message.start])) for each in wanted)


def _blocks_in(footer: memoryview, field: int) -> list[tuple[int, ...]]:
    """Return the start, metadata size and body size of each message. pyarrow checks the footer, but hides these."""

    def number(code: str, at: int) -> int:
        return struct.unpack_from(code, footer, at)[0]

    table = number("<I", 0)
    layout, entry = table - number("<i", table), 4 + 2 * field
    if entry >= number("<H", layout) or not number("<H", layout + entry):
        return []
    pointer = table + number("<H", layout + entry)
    vector = pointer + number("<I", pointer)
    return [struct.unpack_from("<qi4xq", footer, vector + 4 + 24 * item) for item in range(number("<I", vector))]


def _unpacked(extent: Extent | None) -> Extent | None:
    """Return the extent for a stream that can be read only from its start, and may be longer than its file."""
    if not extent or extent.size == extent.file_size:
        return None
    if extent.rough:
        return replace(extent, spans=((0, extent.size),))
    return replace(extent, spans=((0, 0),)) if extent.spans[0][0] else None


def _wanted(messages: Iterator[Message], format: Arrow, extent: Extent | None, can_seek: bool) -> Iterator[Wanted]:
    """Leave out the record batches that the extent does not want, and tell the format what the first one shows."""
    end = extent.spans[-1][1] if extent and not format.has_footer else math.inf
    first = 1
    for message in messages:
        if message.start and message.start >= end:
            return
        if message.rows and first == 1:
            format.row_bytes = message.body_size // message.rows + 1
            format.openings = extent.file_size / (message.end - message.start) if extent and can_seek else 0
        rows = _rows_wanted(message, extent)
        if rows or message.kind != "record batch":
            yield Wanted(message, first, rows)
        first += message.rows


def _rows_wanted(message: Message, extent: Extent | None) -> int:
    """A batch belongs to the span in which it starts. A rough extent takes the share that its spans cover."""
    if not extent:
        return message.rows
    if not extent.rough:
        return message.rows if any(low <= message.start < high for low, high in extent.spans) else 0
    covered = sum(max(min(high, message.end) - max(low, message.start), 0) for low, high in extent.spans)
    return math.ceil(message.rows * (covered / (message.end - message.start)))


def _slices(wanted: Wanted, batch: Any) -> Iterator[Run]:
    """Yield checked copies of the wanted rows of a batch."""
    batch.validate()
    step = rows_per_chunk(len(batch), max(wanted.message.body_size, batch.get_total_buffer_size()))
    for start in range(0, wanted.rows, step):
        rows = _copied([batch.slice(start, min(step, wanted.rows - start))])
        rows.validate(full=True)  # kernels trust the offsets
        yield Run(wanted.first + start, rows)


def _joined(runs: Iterable[Run]) -> Iterator[Run]:
    """Join small runs into chunks of the usual size. `datasets` writes only a thousand rows to a batch."""
    waiting: list[Any] = []
    first = count = nbytes = 0
    for run in runs:
        if "dictionary<" in str(run.rows.schema.types):  # joined, they could outgrow their index type
            yield run
            continue
        size = run.rows.get_total_buffer_size()
        is_full = nbytes + size > lines.CHUNK_BYTES or count + len(run.rows) > CHUNK_ROWS
        if waiting and (is_full or run.first != first + count):
            yield Run(first, _as_one(waiting))
            waiting = []
        if not waiting:
            first, count, nbytes = run.first, 0, 0
        waiting.append(run.rows)
        count += len(run.rows)
        nbytes += size
    if waiting:
        yield Run(first, _as_one(waiting))


def _as_one(batches: list[Any]) -> Any:
    return batches[0] if len(batches) == 1 else _copied(batches)


def _copied(batches: list[Any]) -> Any:
    columns = zip(*(batch.columns for batch in batches))
    return pa.RecordBatch.from_arrays([pa.concat_arrays(each) for each in columns], schema=batches[0].schema)
