"""What Parquet and Arrow share. Records stay Arrow tables, so every column keeps its type.

A subset also keeps the notes that other programs leave in a schema, as far as they still hold.
"""

import contextlib
import copy
import functools
import json
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, Self

import numpy as np

from selector.errors import DataError, import_extra
from selector.files.paths import Partition
from selector.formats import lines
from selector.formats.chunk import NOTHING, Added, Chunk, Contents, Format
from selector.formats.fields import BadField, field_of, find_column, text_of
from selector.formats.reading import Reading
from selector.formats.strings import Strings

CHUNK_ROWS = 1 << 14
GROUP_BYTES, GROUP_ROWS = 16 << 20, 1 << 16  # of a row group or record batch that is written
OFFSET_TYPES = {"string": np.int32, "binary": np.int32, "large_string": np.int64, "large_binary": np.int64}

pa = import_extra("pyarrow", "parquet")

STRINGS = (pa.string(), pa.large_string(), pa.string_view())
BINARIES = (pa.binary(), pa.large_binary(), pa.binary_view())
TIME_UNITS = ("s", "ms", "us", "ns")

Notes = dict[bytes, bytes]

HUGGING_FACE = b"huggingface"
# How the keys start that describe one file's rows or bytes.
ABOUT_THE_FILE = (b"content_defined_chunking", b"hoodie_", b"org.apache.hudi.")
# These list the columns, and their readers see no others.
ABOUT_THE_COLUMNS = (
    b"org.apache.spark.sql.parquet.row.metadata",
    b"parquet.avro.schema",
    b"avro.schema",
    b"iceberg.schema",
    b"parquet.proto.",
    b"thrift.",
)
R = b"r"  # R's attributes, which may have an entry for each row


class Columnar(Format):
    """A subclass reads a file with its class method `read`, which takes the arguments of `read_chunks`."""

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

    def needed_columns(self) -> list[str]:
        """Return the stored columns that a scan needs. There is at least one, which tells how many rows there are."""
        needed = {self.locate(field)[0] for side in self.sides for field in side}
        for field in self.reading.other_fields:
            with contextlib.suppress(DataError):  # whoever reads it will say which option named it
                needed.add(self.locate(field)[0])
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
            texts = chunk.read_each(lambda cell: text_of(field_of(cell, path) if path else cell), cells, "")
            strings = Strings.from_texts(texts)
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

    def schema_with(self, added: Added) -> Any:
        more = (pa.field(name, pa.from_numpy_dtype(kind)) for name, kind in added.items())
        return for_other_columns(pa.schema([*self.schema, *more], self.schema.metadata)) if added else self.schema

    def write(self, blocks: Iterable[Any], file: IO[bytes], added: Added = NOTHING) -> None:
        schema = self.schema_with(added)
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


class Mismatch(Exception):
    """No one type holds the values of two columns unchanged."""


def movable(schema: Any) -> Any:
    """Return the schema with stand-ins for the types from which pyarrow cannot take rows."""
    return pa.schema(map(_movable_field, schema), schema.metadata)


def _movable_field(field: Any) -> Any:
    return field.with_type(_movable_type(field.type))


def _movable_type(kind: Any) -> Any:
    if kind == pa.string_view():
        return pa.large_string()
    if kind == pa.binary_view():
        return pa.large_binary()
    if isinstance(kind, pa.BaseExtensionType):
        storage = _movable_type(kind.storage_type)
        return kind if storage == kind.storage_type else storage
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _movable_type(kind.value_type), kind.ordered)
    if pa.types.is_run_end_encoded(kind):
        return _movable_type(kind.value_type)
    return _with_children(kind, list(map(_movable_field, _children(kind))))


def _children(kind: Any) -> list[Any]:
    """Return the fields of a struct, list or map. List views count as having none, since pyarrow casts them wrongly."""
    if pa.types.is_struct(kind):
        return list(kind)
    if pa.types.is_map(kind):
        return [kind.key_field, kind.item_field]
    return [kind.value_field] if _is_list(kind) or pa.types.is_fixed_size_list(kind) else []


def _with_children(kind: Any, fields: list[Any]) -> Any:
    if not fields:
        return kind
    if pa.types.is_struct(kind):
        return pa.struct(fields)
    if pa.types.is_map(kind):
        return pa.map_(*fields, keys_sorted=kind.keys_sorted)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(*fields, kind.list_size)
    return pa.large_list(*fields) if pa.types.is_large_list(kind) else pa.list_(*fields)


def _is_list(kind: Any) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def widest(first: Any, other: Any) -> Any:
    """Return a schema for the rows of both, with the order and metadata of the first, or raise `Mismatch`."""
    return first if first == other else pa.schema(_widest_fields(list(first), list(other)), first.metadata)


def _widest_fields(first: list[Any], other: list[Any]) -> list[Any]:
    by_name = {field.name: field for field in other}
    if len(by_name) < len(other) or sorted(by_name) != sorted(field.name for field in first):
        raise Mismatch
    return [_widest_field(field, by_name[field.name]) for field in first]


def _widest_field(first: Any, other: Any) -> Any:
    return first.with_type(_widest_type(first.type, other.type)).with_nullable(first.nullable or other.nullable)


def _widest_type(first: Any, other: Any) -> Any:
    both = first, other
    if first == other or pa.types.is_null(other):
        return first
    if pa.types.is_null(first):
        return other
    if any(map(pa.types.is_dictionary, both)):
        return _widest_type(*(kind.value_type if pa.types.is_dictionary(kind) else kind for kind in both))
    if first in STRINGS and other in STRINGS:
        return pa.large_string()
    if first in BINARIES and other in BINARIES:
        return pa.large_binary()
    if all(map(pa.types.is_timestamp, both)) and first.tz == other.tz:
        return max(both, key=lambda kind: TIME_UNITS.index(kind.unit))
    if all(map(pa.types.is_struct, both)):
        return pa.struct(_widest_fields(list(first), list(other)))
    if all(map(_is_list, both)):
        larger = other if pa.types.is_large_list(other) else first
        return _with_children(larger, [_widest_field(first.value_field, other.value_field)])
    if all(map(pa.types.is_map, both)):
        return _with_children(first, list(map(_widest_field, _children(first), _children(other))))
    raise Mismatch


def conformed(table: Any, schema: Any) -> Any:
    """Return the table with the schema's order of columns and its types."""
    if table.schema == schema:
        return table
    if table.schema.names != schema.names:
        table = table.select(schema.names)
    return pa.Table.from_arrays(list(map(_converted, table.columns, schema)), schema=schema)


def _converted(column: Any, field: Any) -> Any:
    import pyarrow.compute

    if column.type == field.type:
        return column
    try:
        if pa.types.is_run_end_encoded(field.type):
            return pyarrow.compute.run_end_encode(column, run_end_type=field.type.run_end_type)
        if pa.types.is_run_end_encoded(column.type):
            column = pyarrow.compute.run_end_decode(column)
        return column.cast(field.type)
    except pa.ArrowException as error:
        raise DataError(
            f"the column '{field.name}' cannot be held as {field.type} ({reason_of(error)}); "
            "write to a folder, as in -o subset/"
        ) from error


def joined(tables: Sequence[Any]) -> Any:
    """Return the rows of all, with types that hold the values of each."""
    try:
        schema = functools.reduce(widest, (table.schema for table in tables))
        return pa.concat_tables([conformed(table, schema) for table in tables])
    except Mismatch:  # the types were guessed from some values, since files that differ so have been refused
        with refusing_mixed_types():
            return pa.concat_tables(tables, promote_options="permissive")


@contextlib.contextmanager
def refusing_mixed_types(field: str = "a field") -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise DataError(f"the values of {field} do not fit one type ({reason_of(error)}); mend them") from error


def reason_of(error: Exception) -> str:
    return " ".join(str(error).split())[:120]


def for_other_rows(schema: Any) -> Any:
    """Return the schema without what is true only of its own file's rows."""
    notes = {key: note for key, note in _notes(schema).items() if key != R and not key.startswith(ABOUT_THE_FILE)}
    for key in notes.keys() & TRIMMERS:
        try:
            notes[key] = json.dumps(TRIMMERS[key](json.loads(notes[key]))).encode()
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            del notes[key]
    return _with(schema, notes)


def for_other_columns(schema: Any) -> Any:
    """Return a schema whose columns have changed without the notes that list the old ones."""
    return _with(schema, {key: note for key, note in _notes(schema).items() if not key.startswith(ABOUT_THE_COLUMNS)})


def shared(schema: Any, other: Any) -> Any:
    """Return the schema with the notes that the other has too, such as the same names for a column's labels."""
    own, theirs = _notes(schema), _notes(other)
    notes = _agreed(own, theirs)
    if HUGGING_FACE in own and HUGGING_FACE in theirs:
        features = (json.loads(each[HUGGING_FACE])["info"]["features"] for each in (own, theirs))
        notes[HUGGING_FACE] = json.dumps({"info": {"features": _agreed(*features)}}).encode()
    return _with(schema, notes)


def _only_features(note: Any) -> Any:
    """With the file's fingerprint, `datasets` would answer a `map` from what it has cached for other rows."""
    return {"info": {"features": dict(note["info"]["features"])}}


def _without_range_index(note: Any) -> Any:
    """pandas stores an index that counts the rows as its start and its end."""
    return note | {"index_columns": [each for each in note["index_columns"] if isinstance(each, str)]}


def _without_bounds(note: Any) -> Any:
    for column in note["columns"].values():
        column.pop("bbox", None)
    return note


TRIMMERS = {HUGGING_FACE: _only_features, b"pandas": _without_range_index, b"geo": _without_bounds}


def _agreed(first: dict[Any, Any], other: dict[Any, Any]) -> dict[Any, Any]:
    return {key: value for key, value in first.items() if other.get(key) == value}


def _notes(schema: Any) -> Notes:
    return schema.metadata or {}


def _with(schema: Any, notes: Notes) -> Any:
    return schema.with_metadata(notes) if notes else schema.remove_metadata()
