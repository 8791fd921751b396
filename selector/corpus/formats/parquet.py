"""Parquet, through pyarrow. Records stay Arrow tables, so every column keeps its type."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import numpy as np

from selector.corpus.batch import Chunk, Format
from selector.corpus.extents import Extent
from selector.corpus.formats import lines
from selector.corpus.formats.fields import BadField, field_of, find_column, text_of
from selector.corpus.reading import Reading
from selector.corpus.strings import Strings
from selector.errors import DataError, import_extra

ROW_GROUP_BYTES = 16 << 20


class Parquet(Format):
    kind = "parquet"
    unit = "row"

    def __init__(self, name: str, reading: Reading, schema: Any, row_bytes: int) -> None:
        super().__init__(name, reading)
        self.schema, self.row_bytes = schema, row_bytes

    @property
    def layout(self) -> object:
        return self.schema

    def locate(self, field: str) -> tuple[str, str]:
        """The column, and the path inside it."""
        column, _, path = (field, "", "") if field in self.schema.names else field.partition(".")
        try:
            return self.schema.names[find_column(column, self.schema.names)], path
        except BadField as problem:
            raise DataError(f"{self.name}: {problem}") from None

    def column(self, chunk: Chunk, name: str) -> Strings:
        import pyarrow as pa

        column, path = self.locate(name)
        values = chunk.records[column]
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        offset_types = {"string": np.int32, "binary": np.int32, "large_string": np.int64, "large_binary": np.int64}
        if not path and str(values.type) in offset_types:
            strings = _from_arrow(values, offset_types[str(values.type)])
        else:
            strings = Strings.from_texts(_text(chunk, row, value, path) for row, value in enumerate(values.to_pylist()))
        for row in np.flatnonzero(strings.sizes > self.reading.max_record_size + 1)[:1]:
            raise self.too_long(chunk.lines[row])
        return strings

    def objects(self, chunk: Chunk) -> list[dict[str, Any]]:
        return chunk.records.to_pylist()

    def annotate(self, records: Any, values: dict[str, np.ndarray]) -> Any:
        for name, numbers in values.items():
            if name in self.schema.names:
                raise self.taken(name)
            records = records.append_column(name, [numbers])
        return records

    def write(self, blocks: Iterable[Any], file: IO[bytes], added: tuple[str, ...] = ()) -> None:
        import pyarrow as pa
        import pyarrow.parquet

        schema = pa.schema([*self.schema, *(pa.field(name, pa.float32()) for name in added)], self.schema.metadata)
        with pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer:
            # Groups have a fixed number of rows, so that the bytes do not depend on how the rows came.
            rows, waiting = int(np.clip(ROW_GROUP_BYTES // self.row_bytes, 1, 1 << 16)), schema.empty_table()
            for table in blocks:
                waiting = pa.concat_tables([waiting, table])
                while len(waiting) >= rows:
                    writer.write_table(waiting[:rows].combine_chunks())
                    waiting = waiting[rows:]
            if len(waiting):
                writer.write_table(waiting.combine_chunks())


def _from_arrow(values: Any, offset_type: type) -> Strings:
    _, offsets, data = values.buffers()
    offsets = np.frombuffer(offsets, offset_type)[values.offset :][: len(values) + 1].astype(np.int64)
    starts, ends = offsets[:-1], offsets[1:]
    if values.null_count:
        ends = np.where(values.is_null().to_numpy(zero_copy_only=False), starts, ends)
    return Strings.from_spans(np.frombuffer(data or b"", np.uint8), starts, ends)


def _text(chunk: Chunk, row: int, value: Any, path: str) -> str:
    try:
        return text_of(field_of(value, path) if path else value)
    except BadField as problem:
        chunk.reject(row, str(problem))
        return ""


def read_parquet(
    name: str,
    stream: Any,
    reading: Reading,
    whole_records: bool,
    extent: Extent | None,
    on_format: Callable[[Format], None],
) -> Iterator[Chunk]:
    pa, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    with contextlib.ExitStack() as stack:
        if not stream.seekable():  # the index is at the end of the file
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy, 1 << 20)
            stream = copy
        try:
            file = parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
            groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
            starts = np.cumsum([0, *(group.num_rows for group in groups)])
            row_bytes = sum(group.total_byte_size for group in groups) // max(starts[-1], 1) + 1
            format = Parquet(name, reading, file.schema_arrow, row_bytes)
            on_format(format)
            needed = None if whole_records else list({format.locate(f)[0] for side in reading.sides for f in side})
            for number, count in enumerate(_rows_wanted(starts, extent)):
                group, first, end = groups[number], starts[number] + 1, starts[number] + 1 + count
                rows = min(lines.CHUNK_BYTES * group.num_rows // max(group.total_byte_size, 1) + 1, 1 << 14, count)
                for batch in file.iter_batches(rows, [number], needed, use_threads=False) if count else ():
                    if len(batch := batch[: end - first]):
                        yield Chunk(format, pa.Table.from_batches([batch]), np.arange(first, first + len(batch)))
                    if (first := first + len(batch)) == end:
                        break
        except (pa.ArrowException, OSError, UnicodeError) as error:
            reason = " ".join(str(error).split())[:120]
            raise DataError(f"{name} is truncated, corrupt or not Parquet ({reason}); get a new copy") from error


def _rows_wanted(starts: np.ndarray, extent: Extent | None) -> list[int]:
    """From the start of each row group. Rows count as spread evenly over the file's bytes."""
    total, counts = int(starts[-1]), np.diff(starts)
    if not extent:
        return counts.tolist()
    wanted = np.zeros(len(counts), int)
    for span in extent.spans:
        low, high = (at * total // max(extent.file_size, 1) for at in span)
        wanted += np.diff(starts.clip(low, high)) if extent.rough else counts * ((low <= starts) & (starts < high))[:-1]
    return wanted.tolist()
