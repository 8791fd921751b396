"""Parquet, through pyarrow."""

import base64
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import numpy as np

from selector.errors import DataError, import_extra
from selector.files.sources import Extent
from selector.files.spool import seekable
from selector.formats.chunk import Chunk, Format
from selector.formats.columnar import CHUNK_ROWS, Columnar, conformed, movable, pa, reason_of, rows_per_chunk
from selector.formats.reading import Reading

parquet = import_extra("pyarrow.parquet", "parquet")

WRAP_MICROSECONDS = 2**64 // 1000


class Parquet(Columnar):
    kind = "parquet"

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
        with seekable(stream) as stream:
            try:
                file = _open(stream, "us")
                if whole_records and _needs_nanoseconds(file, stream, name, reading):
                    file = _open(stream, "ns", file.metadata)
                format = cls(name, reading, file.schema_arrow)
                groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
                starts = np.cumsum([0, *(group.num_rows for group in groups)])
                format.row_bytes = sum(group.total_byte_size for group in groups) // max(starts[-1], 1) + 1
                format.openings = len(groups)
                on_format(format)
                columns = None if whole_records else format.needed_columns()
                for number, count in enumerate(_rows_wanted(starts, extent)):
                    first = starts[number] + 1
                    for batch in _first_rows(file, number, count, columns):
                        yield format.chunk(batch, first)
                        first += len(batch)
            except (pa.ArrowException, OSError, UnicodeError) as error:
                raise DataError(
                    f"{name} is truncated, corrupt or not Parquet ({reason_of(error)}); get a new copy"
                ) from error

    def write_groups(self, groups: Iterable[Any], schema: Any, file: IO[bytes]) -> None:
        # pyarrow fails to write nested views. Their stand-ins are stored alike, and the note of types restores them.
        fields = [moved if pa.types.is_nested(own.type) else own for own, moved in zip(schema, movable(schema))]
        written = pa.schema(fields, schema.metadata)
        with parquet.ParquetWriter(file, written, compression="zstd", store_schema=written == schema) as writer:
            for group in groups:
                writer.write_table(conformed(group, written))
            if written != schema:
                types = {b"ARROW:schema": base64.b64encode(schema.serialize())}
                writer.add_key_value_metadata((schema.metadata or {}) | types)


def _open(stream: Any, int96_unit: str, metadata: Any = None) -> Any:
    return parquet.ParquetFile(
        stream,
        metadata=metadata,
        buffer_size=1 << 20,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=int96_unit,
    )


def _first_rows(file: Any, number: int, count: int, columns: list[str] | None) -> Iterator[Any]:
    """Yield the first `count` rows of a row group, in batches."""
    if not count:
        return
    group = file.metadata.row_group(number)
    rows = min(rows_per_chunk(group.num_rows, group.total_byte_size), count)
    for batch in filter(len, file.iter_batches(rows, [number], columns, use_threads=False)):
        yield batch[:count]
        count -= len(batch)
        if count <= 0:
            return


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


def _needs_nanoseconds(file: Any, stream: Any, name: str, reading: Reading) -> bool:
    """Say whether the file's INT96 times are better read in nanoseconds than in microseconds, as `file` reads them.

    INT96 has nanoseconds in any year, which no Arrow type does: pyarrow's wrap round outside 1677 to 2262. Older
    pyarrow wrote a negative time of day before 1970, which is read rightly only in nanoseconds.
    """
    columns = [number for number, column in enumerate(file.schema) if column.physical_type == "INT96"]
    if not columns:
        return False
    is_fine = is_far = is_negative = False
    for micro, nano in zip(_times(file, columns), _times(_open(stream, "ns", file.metadata), columns)):
        fine = nano != micro * 1000  # both sides wrap round alike
        negative = fine & (nano < 0) & (abs(micro - nano // 1000 - WRAP_MICROSECONDS) <= 1)
        is_fine |= fine.any()
        is_negative |= negative.any()
        is_far |= ((nano // 1000 != micro) & ~negative).any()
    if is_negative and is_far:
        raise DataError(f"{name} has INT96 times that pyarrow cannot read rightly; write it again without INT96")
    if is_fine and is_far:
        reading.warn_once("int96", f"{name} has times outside 1677 to 2262, so its times are cut to microseconds")
    return is_fine and not is_far


def _times(file: Any, columns: list[int]) -> Iterator[np.ndarray]:
    for group in range(file.num_row_groups):
        for batch in file.reader.iter_batches(CHUNK_ROWS, [group], columns, use_threads=False):
            for column in batch.columns:
                yield from _leaves(column)


def _leaves(values: Any) -> Iterator[np.ndarray]:
    """Yield the times within a column, however deep, as integers."""
    if pa.types.is_timestamp(values.type):
        yield values.drop_null().cast(pa.int64()).to_numpy()
    elif pa.types.is_struct(values.type):
        for child in values.flatten():
            yield from _leaves(child)
    elif pa.types.is_nested(values.type):
        yield from _leaves(values.values)
