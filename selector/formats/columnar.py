"""What Parquet and Arrow share. Records stay Arrow tables, so every column keeps its type."""

import contextlib
import copy
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import IO, Any, Self

import numpy as np

from selector.errors import DataError
from selector.files.partitions import Partition
from selector.formats import lines
from selector.formats.chunk import NOTHING, Added, Chunk, Format
from selector.formats.contents import Contents
from selector.formats.fields import BadField, field_of, find_column, text_of
from selector.formats.metadata import for_other_columns, for_other_rows, shared
from selector.formats.reading import Reading
from selector.formats.schemas import Mismatch, conformed, movable, pa, reason_of, widest
from selector.formats.strings import Strings

CHUNK_ROWS = 1 << 14
GROUP_BYTES, GROUP_ROWS = 16 << 20, 1 << 16  # of a row group or record batch that is written
OFFSET_TYPES = {"string": np.int32, "binary": np.int32, "large_string": np.int64, "large_binary": np.int64}


class Columnar(Format):
    unit = "row"

    def __init__(self, name: str, reading: Reading, schema: Any) -> None:
        super().__init__(name, reading)
        self.schema = for_other_rows(schema)
        self.row_bytes = 1  # on average
        self._partitions: dict[str, Any] = {}

    @property
    def layout(self) -> object:
        return self.kind, self.schema

    def add_partitions(self, partitions: Iterable[Partition]) -> None:
        """Give every row these columns too, unless the file has them itself."""
        for name, value, is_number in partitions:
            if name not in self.schema.names:
                self._partitions[name] = pa.scalar(value, pa.int64() if is_number else pa.string())
                self.schema = for_other_columns(self.schema.append(pa.field(name, self._partitions[name].type)))

    def widened(self, other: Format) -> Self | None:
        """Return a format that can write the other's records too, if there is one."""
        if not isinstance(other, type(self)):
            return None
        wider = copy.copy(self)
        try:
            schema = shared(widest(self.schema, other.schema), other.schema)
        except Mismatch:
            return None
        wider.schema = schema if self.schema == other.schema else for_other_columns(schema)
        return wider

    def locate(self, field: str) -> tuple[str, str]:
        """Return the column, and the path inside it."""
        column, _, path = (field, "", "") if field in self.schema.names else field.partition(".")
        try:
            return self.schema.names[find_column(column, self.schema.names)], path
        except BadField as problem:
            raise DataError(f"{self.name}: {problem}") from None

    def text_columns(self) -> list[str]:
        """Return the stored columns that scoring needs. There is at least one, which tells how many rows there are."""
        needed = {self.locate(field)[0] for side in self.sides for field in side}
        return sorted(needed - set(self._partitions)) or self.schema.names[:1]

    def chunk(self, batch: Any, first: int) -> Chunk:
        """Return a record batch, whose first row has this number in the file, as records."""
        table = conformed(pa.Table.from_batches([batch]), movable(batch.schema))
        for name, value in self._partitions.items():
            table = table.append_column(name, pa.repeat(value, len(table)))
        return Chunk(self, table, np.arange(first, first + len(table)))

    def column(self, chunk: Chunk, name: str) -> Strings:
        column, path = self.locate(name)
        values = _unwrapped(chunk.records[column])
        if not path and str(values.type) in OFFSET_TYPES:
            strings = _as_strings(values)
        else:
            cells = self._as_python(values, column)
            strings = Strings.from_texts(_text(chunk, row, cell, path) for row, cell in enumerate(cells))
        too_long = np.flatnonzero(strings.sizes > self.reading.max_record_size + 1)
        if len(too_long):
            raise self.too_long(chunk.lines[too_long[0]])
        return strings

    def objects(self, chunk: Chunk) -> list[dict[str, Any]]:
        names = chunk.records.column_names
        if len(set(names)) < len(names):
            raise DataError(f"{self.name}: several columns are named '{max(names, key=names.count)}'; rename them")
        columns = map(self._as_python, chunk.records.columns, names)
        return [dict(zip(names, row)) for row in zip(*columns)]

    def contents(self, chunk: Chunk) -> Contents:
        names = chunk.records.column_names
        found = (_strings_in(column, np.arange(len(chunk)), names) for column in chunk.records.columns)
        return Contents.of_columns([each for some in found for each in some], names)

    def values(self, chunk: Chunk, name: str) -> list[Any]:
        column, path = self.locate(name)
        if path:
            return super().values(chunk, name)
        return list(_unwrapped(chunk.records[column]).to_numpy(zero_copy_only=False))

    def _as_python(self, values: Any, column: str) -> list[Any]:
        try:
            return values.to_pylist()
        except (ValueError, OverflowError) as error:
            if pa.types.is_temporal(values.type):  # Python has no nanoseconds, and no years after 9999
                return values.cast(pa.string()).to_pylist()
            raise DataError(
                f"{self.name}: the column '{column}' cannot be converted ({reason_of(error)}); mend or drop it"
            ) from error

    @property
    def for_passages(self) -> Format:
        return self

    def with_passages(self, chunk: Chunk, owners: np.ndarray, passages: list[str]) -> Any:
        column, path = self.locate(self.sides[0][0])
        values, cells = chunk.records[column], passages
        if path or str(values.type) not in OFFSET_TYPES:
            cells = chunk.with_field(self._as_python(values, column), owners, path, passages)
        number = chunk.records.schema.get_field_index(column)
        field = chunk.records.field(number)
        # The documents' text would be copied for each passage, so a blank column stands in for it.
        others = chunk.records.set_column(number, column, pa.nulls(len(chunk))).take(owners)
        return others.set_column(number, field, pa.array(cells, field.type))

    def annotate(self, records: Any, values: dict[str, np.ndarray]) -> Any:
        for name, cells in values.items():
            if name in self.schema.names:
                raise self.taken(name)
            records = records.append_column(name, [pa.array(cells, pa.string() if cells.dtype == object else None)])
        return records

    def write(self, blocks: Iterable[Any], file: IO[bytes], added: Added = NOTHING) -> None:
        more = (pa.field(name, pa.from_numpy_dtype(kind)) for name, kind in added.items())
        schema = for_other_columns(pa.schema([*self.schema, *more], self.schema.metadata)) if added else self.schema
        groups = (conformed(group, schema) for group in self._groups(blocks, movable(schema)))
        try:
            self.write_groups(groups, schema, file)
        except pa.ArrowException as error:
            raise DataError(
                f"the rows of {self.name} cannot be written as one {self.kind} file ({reason_of(error)}); "
                "write to a folder, as in -o subset/"
            ) from error

    @abstractmethod
    def write_groups(self, groups: Iterable[Any], schema: Any, file: IO[bytes]) -> None:
        """Write each table as a row group or a record batch."""

    def _groups(self, blocks: Iterable[Any], schema: Any) -> Iterator[Any]:
        """Yield tables of a fixed number of rows, so that the bytes do not depend on how the rows came."""
        rows = int(np.clip(GROUP_BYTES // self.row_bytes, 1, GROUP_ROWS))
        waiting = None
        for block in blocks:
            if widest(schema, block.schema) != schema:  # the columns of a pipe are not known until its turn comes
                raise DataError(f"a later input has wider types than {self.name}; give the inputs as files")
            table = conformed(block, schema)
            waiting = pa.concat_tables([waiting, table]) if waiting else table
            while len(waiting) >= rows:
                yield waiting[:rows].combine_chunks()
                waiting = waiting[rows:]
        if waiting:
            yield waiting.combine_chunks()


def rows_per_chunk(rows: int, nbytes: int) -> int:
    """Return how many to read at a time, of so many rows that take so many bytes."""
    return min(lines.CHUNK_BYTES * rows // max(nbytes, 1) + 1, CHUNK_ROWS)


def _unwrapped(column: Any) -> Any:
    """Return a column as one array, without dictionaries or extension types around its values."""
    values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    while True:
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        elif isinstance(values.type, pa.BaseExtensionType):
            values = values.storage
        else:
            return values


def _strings_in(column: Any, rows: np.ndarray, names: list[str]) -> Iterator[tuple[Strings, np.ndarray]]:
    """Yield each array of text in a column, with the row of each value. Add the names of nested fields to `names`."""
    values = _unwrapped(pa.chunked_array(column if isinstance(column, pa.ChunkedArray) else [column]))
    if pa.types.is_map(values.type):
        values = values.cast(pa.list_(pa.struct([values.type.key_field, values.type.item_field])))
    if pa.types.is_struct(values.type):
        names += values.type.names
        for child in values.flatten():
            yield from _strings_in(child, rows, names)
    elif hasattr(values, "value_lengths"):
        yield from _strings_in(values.flatten(), rows.repeat(values.value_lengths().fill_null(0)), names)
    elif str(values.type) in OFFSET_TYPES and len(values):
        with contextlib.suppress(pa.ArrowInvalid):  # bytes that are not text
            yield _as_strings(values.cast(pa.large_string())), rows


def _as_strings(values: Any) -> Strings:
    _, offsets, data = values.buffers()
    offsets = np.frombuffer(offsets, OFFSET_TYPES[str(values.type)], values.offset + len(values) + 1)
    offsets = offsets[values.offset :].astype(np.int64)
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
