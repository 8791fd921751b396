"""The fields of any format's records as typed Arrow columns, for conditions and for ids."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from selector.errors import import_extra
from selector.formats.chunk import Chunk
from selector.formats.columnar import Columnar, joined, pa, refusing_mixed_types
from selector.formats.delimited import Delimited
from selector.formats.fields import field_or_none
from selector.formats.json_lines import ABSENT, FOUND, SCALAR, JsonLines, scan
from selector.formats.strings import Strings
from selector.formats.unicode import repaired

compute = import_extra("pyarrow.compute", "parquet")


def table_of(chunks: Sequence[Chunk], fields: Sequence[str], option: str) -> Any:
    """Return these fields of chunks of one file as a pyarrow Table. Errors give the `option` that names them."""
    format, columns = chunks[0].format, {}
    if isinstance(format, JsonLines):
        records = Strings.concat(list(map(format.as_utf8, chunks)))
        columns = {field: _json_scalars(records, field) for field in fields}
    for field in fields:
        if columns.get(field) is None:
            parts = []
            for chunk in chunks:
                with chunk.reading_for(option) as own:
                    parts.append(pa.table({field: _cells(own, field)}))
            columns[field] = joined(parts).column(0)
    return pa.table(columns)


def _cells(chunk: Chunk, field: str) -> Any:
    """Return an array with a null for each record that lacks the field. Its type is null if all do."""
    format = chunk.format
    if isinstance(format, Columnar):
        column, path = format.locate(field)
        if not path:
            return chunk.records[column]
        records = [{column: value} for value in chunk.records[column].to_pylist()]
    elif isinstance(format, Delimited):
        texts = compute.utf8_trim_whitespace(as_arrow(format.column(chunk, field)))
        return compute.if_else(compute.equal(texts, ""), None, texts)
    else:
        records = format.objects(chunk)
        if field in format.sides[0][:1] and not any(records):  # bare texts
            return pa.array(chunk.text([field]).texts(), pa.large_string())
    with refusing_mixed_types(f"'{field}' in {format.name}"):
        return pa.array([field_or_none(record, field) for record in records], from_pandas=True)


def _json_scalars(records: Strings, field: str) -> Any:
    """Return None unless the values are all strings, all numbers or all truths, and so need no parser."""
    spelled, statuses = scan(records, field)
    texts = as_arrow(spelled)
    is_null = (statuses == ABSENT) | (statuses == SCALAR) & np.asarray(compute.equal(texts, "null"))
    kinds, texts = np.unique(statuses[~is_null]).tolist(), compute.if_else(is_null, None, texts)
    if kinds == [FOUND]:
        return texts
    if kinds != [SCALAR]:
        return None
    try:
        return texts.cast(pa.bool_()) if texts.drop_null()[0].as_py() in ("true", "false") else as_numbers(texts)
    except pa.ArrowInvalid:
        return None


def as_numbers(texts: Any) -> Any:
    """Whole numbers stay whole, since a float would round a long id. NaN is how Python writes a missing one."""
    if compute.all(compute.match_substring_regex(texts, r"^-?\d+$"), min_count=0).as_py():
        for kind in (pa.int64(), pa.uint64()):
            with contextlib.suppress(pa.ArrowInvalid):
                return texts.cast(kind)
        return texts.cast(pa.decimal128(38))
    numbers = texts.cast(pa.float64())
    return compute.if_else(compute.is_nan(numbers), None, numbers)


def as_arrow(strings: Strings) -> Any:
    strings = repaired(strings)[0]
    buffers = map(pa.py_buffer, (strings.offsets, strings.data))
    lines = pa.Array.from_buffers(pa.large_binary(), len(strings), [None, *buffers])
    return compute.binary_slice(lines, 0, -1).cast(pa.large_string())
