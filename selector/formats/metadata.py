"""The notes that other programs leave in an Arrow or Parquet schema, and which of them hold for a subset."""

import json
from typing import Any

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
