"""Arrow's IPC streams and files, which are also Feather's second version, through pyarrow."""

import math
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import IO, Any, NamedTuple

from selector.errors import DataError
from selector.files.signatures import name_of
from selector.files.sources import Extent, Peekable
from selector.formats import lines
from selector.formats.arrow_messages import FILE_MAGIC, Body, Message, file_messages, stream_messages
from selector.formats.chunk import Chunk, Format
from selector.formats.columnar import CHUNK_ROWS, Columnar, pa, reason_of, rows_per_chunk
from selector.formats.reading import Reading


class Arrow(Columnar):
    kind = "arrow"

    def __init__(self, name: str, reading: Reading, schema: Any, has_footer: bool = False) -> None:
        super().__init__(name, reading, schema)
        self.has_footer = has_footer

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


def read_arrow(
    name: str,
    stream: Any,
    reading: Reading,
    whole_records: bool,
    extent: Extent | None,
    on_format: Callable[[Format], None],
) -> Iterator[Chunk]:
    if stream.seekable():
        stream.seek(0)
        start = Peekable(stream).peek(len(FILE_MAGIC))
        stream.seek(0)
    else:
        stream, extent = Peekable(stream), _unpacked(extent)
        start = stream.peek(len(FILE_MAGIC))
    if start.startswith(b"FEA1"):
        raise DataError(f"{name} is Feather of version 1; save it again with pyarrow.feather.write_feather")
    has_footer = start == FILE_MAGIC
    messages = file_messages(stream) if has_footer else stream_messages(stream)
    try:
        head = next(messages).framing
        schema = pa.ipc.open_stream(head).schema
        format = Arrow(name, reading, schema, has_footer)
        on_format(format)
        columns = [] if whole_records else [schema.names.index(column) for column in format.text_columns()]
        feed = _Feed(format, head, messages, extent, stream.seekable())
        batches = pa.ipc.open_stream(feed, options=pa.ipc.IpcReadOptions(use_threads=False, included_fields=columns))
        runs = (run for batch in batches for run in feed.slices(batch))
        has_dictionaries = "dictionary<" in str(batches.schema.types)  # joined, they could outgrow their index type
        for run in runs if has_dictionaries else _joined(runs):
            yield format.chunk(run.rows, run.first)
    except (pa.ArrowException, ValueError, struct.error, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's, such as a full disk; pyarrow's have no number
            raise
        raise DataError(f"{name} is truncated, corrupt or not Arrow ({reason_of(error)}); get a new copy") from error


class Run(NamedTuple):
    """Consecutive rows."""

    first: int  # the number of the first in its file
    rows: Any


def _joined(runs: Iterable[Run]) -> Iterator[Run]:
    """Join small runs into chunks of the usual size. `datasets` writes only a thousand rows to a batch."""
    waiting: list[Any] = []
    first = count = nbytes = 0
    for run in runs:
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


class _Feed:
    """A stream for pyarrow to read, which has only the record batches that an extent wants.

    pyarrow reads no further than the batch that it returns, so that batch is always the last one that was fed.
    """

    closed = False

    def __init__(
        self, format: Arrow, head: bytes, messages: Iterator[Message], extent: Extent | None, can_seek: bool
    ) -> None:
        self._format, self._extent = format, extent
        self._seekable_bytes = extent.file_size if extent and can_seek else 0
        self._parts = self._wanted_parts(messages)
        self._part = memoryview(head)
        self._body = Body(memoryview(b""))
        self._first = 1  # the number of the last batch's first row
        self._count = 0  # how many of its rows are wanted

    def read(self, size: int) -> memoryview:
        if size and not self._part:
            self._part = memoryview(next(self._parts, b""))
        data, self._part = self._part[:size], self._part[size:]
        return data

    def _wanted_parts(self, messages: Iterator[Message]) -> Iterator[bytes | memoryview]:
        end = self._extent.spans[-1][1] if self._extent and not self._format.has_footer else math.inf
        for message in messages:
            if message.start >= end:
                return
            if message.rows and self._first == 1:
                self._format.row_bytes = message.body_size // message.rows + 1
                self._format.openings = self._seekable_bytes / (message.end - message.start)
            self._count = _rows_wanted(message, self._extent)
            if self._count or not message.is_batch:
                framing, self._body = message.load(self._format.name)
                yield from filter(len, (framing, self._body.data))
            self._first += message.rows

    def slices(self, batch: Any) -> Iterator[Run]:
        """Yield checked copies of the wanted rows of the last batch."""
        batch.validate()
        step = rows_per_chunk(len(batch), max(len(self._body.data), batch.get_total_buffer_size()))
        for start in range(0, self._count, step):
            rows = _copied([batch.slice(start, min(step, self._count - start))])
            rows.validate(full=True)  # kernels trust the offsets
            yield Run(self._first + start, rows)
            self._body.release()


def _unpacked(extent: Extent | None) -> Extent | None:
    """Return the extent for a stream that can be read only from its start, and may be longer than its file."""
    if not extent or extent.size == extent.file_size:
        return None
    if extent.rough:
        return replace(extent, spans=((0, extent.size),))
    return replace(extent, spans=((0, 0),)) if extent.spans[0][0] else None


def _rows_wanted(message: Message, extent: Extent | None) -> int:
    """A batch belongs to the span in which it starts. A rough extent takes the share that its spans cover."""
    if not extent:
        return message.rows
    if not extent.rough:
        return message.rows if any(low <= message.start < high for low, high in extent.spans) else 0
    covered = sum(max(min(high, message.end) - max(low, message.start), 0) for low, high in extent.spans)
    return math.ceil(message.rows * (covered / (message.end - message.start)))
