"""Records as Python dictionaries, for data sets that fit in memory."""

import base64
import csv
import io
import json
from typing import IO, Any

from selector.errors import DataError, import_extra
from selector.files.output_names import check_name, format_named, name_of
from selector.summary import finite

Object = dict[str, Any]


def kind_for_objects(file: IO[bytes]) -> str:
    """By the file's name; JSON Lines if that does not tell."""
    check_name(name_of(file), "records with fields", "jsonl", "json", "csv", "tsv", "parquet", "arrow")
    return format_named(name_of(file)) or "jsonl"


def write_objects(objects: list[Object], file: IO[bytes]) -> None:
    kind, names = kind_for_objects(file), list(dict.fromkeys(name for each in objects for name in each))
    if kind in ("parquet", "arrow"):
        return _write_columns(kind, {name: [each.get(name) for each in objects] for name in names}, file)
    text = io.StringIO()
    if kind == "jsonl":
        text.writelines(as_json(each) + "\n" for each in objects)
    elif kind == "json":
        text.write("[\n" + ",\n".join(map(as_json, objects)) + "\n]\n")
    else:
        cells = ([as_json(v) if isinstance(v, list | dict) else v for v in map(each.get, names)] for each in objects)
        csv.writer(text, "excel-tab" if kind == "tsv" else "excel").writerows([names, *cells])
    file.write(text.getvalue().encode(errors="backslashreplace"))


def as_json(value: Any) -> str:
    return json.dumps(finite(value), ensure_ascii=False, default=_as_string)


def _as_string(value: Any) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _write_columns(kind: str, columns: dict[str, list[Any]], file: IO[bytes]) -> None:
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    try:
        table = arrow.table(columns)
        if kind == "parquet":
            parquet.write_table(table, file, compression="zstd")
        else:
            is_feather = name_of(file).lower().endswith(".feather")
            with (arrow.ipc.new_file if is_feather else arrow.ipc.new_stream)(file, table.schema) as writer:
                writer.write_table(table)
    except (arrow.ArrowException, UnicodeError, OverflowError) as error:
        raise DataError(f"the fields do not fit {kind.title()}'s types ({error}); write .jsonl instead") from error
