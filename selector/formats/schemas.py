"""Arrow types: those that rows have on their way through selector, and those that hold the rows of several files."""

from collections.abc import Sequence
from typing import Any

from selector.errors import DataError, import_extra

pa = import_extra("pyarrow", "parquet")

STRINGS = (pa.string(), pa.large_string(), pa.string_view())
BINARIES = (pa.binary(), pa.large_binary(), pa.binary_view())
TIME_UNITS = ("s", "ms", "us", "ns")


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
    """Return the rows of tables whose files were found fit to share an output."""
    schema = tables[0].schema
    for table in tables:
        schema = widest(schema, table.schema)
    return pa.concat_tables([conformed(table, schema) for table in tables])


def reason_of(error: Exception) -> str:
    return " ".join(str(error).split())[:120]
