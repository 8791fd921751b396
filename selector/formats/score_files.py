"""Files that hold no corpus's own records, in the format that their name says: scores, weights and dictionaries.

Those that are read may be another program's.
"""

import csv
import itertools
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from selector.errors import DataError, import_extra
from selector.files.compression import Decompressed, codec_named
from selector.files.outputs import Destination, Outputs
from selector.files.paths import open_file
from selector.files.signatures import check_name, format_named, name_of
from selector.files.spool import Spool, naming_temporary_space
from selector.files.urls import is_remote, local_path, without_secrets
from selector.formats.chunk import Chunk
from selector.formats.detect import COLUMNAR, format_class, read_chunks
from selector.formats.fields import as_json
from selector.formats.reading import Reading
from selector.formats.strings import Strings, format_numbers

BLOCK = 1 << 18
LARGEST = np.finfo(np.float32).max
FORMATS = ("text", "npy", "csv", "tsv", "jsonl", "parquet", "arrow")


Object = dict[str, Any]


def open_numbers(destination: Destination, outputs: Outputs) -> IO[bytes]:
    """Refuse before the long work what `write_numbers` could not write."""
    file = outputs.open_as(destination, "scores and weights", *FORMATS)
    if format_named(name_of(file)) in COLUMNAR:
        import_extra("pyarrow", "parquet")
    return file


def write_numbers(blocks: Iterable[np.ndarray], file: IO[bytes], columns: str | Sequence[str]) -> None:
    """`columns` names the numbers, for the formats that have fields. With a list, the blocks have two dimensions."""
    if spell := speller_for(file, columns):
        write_spelled(map(spell, blocks), file)
        return
    kind, names = format_named(name_of(file)), column_names(columns)
    tables = (block.astype("<f4", copy=False).reshape(-1, len(names)) for block in blocks)
    if kind and kind in COLUMNAR:
        _write_columns(tables, file, names)
    else:
        _write_npy(tables, file, () if isinstance(columns, str) else (len(names),))


def speller_for(file: IO[bytes], columns: str | Sequence[str]) -> Callable[[np.ndarray], Strings] | None:
    """Return what turns numbers into the lines of this file, unless it is binary."""
    kind, names = format_named(name_of(file)), column_names(columns)
    if kind == "npy" or kind in COLUMNAR:
        return None
    return partial(_as_objects, names) if kind == "jsonl" else partial(_as_lines, names, "," if kind == "csv" else "\t")


def write_spelled(blocks: Iterable[Strings], file: IO[bytes]) -> None:
    for lines in blocks:
        file.write(lines.data.data)
        file.flush()


def column_names(columns: str | Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


def _write_npy(tables: Iterable[np.ndarray], file: IO[bytes], width: tuple[int, ...]) -> None:
    spool = Spool(tables)  # the header holds the length
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f4", "fortran_order": False, "shape": (spool.length, *width)}
    )
    file.writelines(table.tobytes() for table in spool)


def _write_columns(tables: Iterable[np.ndarray], file: IO[bytes], names: list[str]) -> None:
    pa = import_extra("pyarrow", "parquet")
    schema = pa.schema([(name, pa.float32()) for name in names])
    write_tables((pa.table(list(table.T), schema=schema) for table in tables), schema, file)


def write_tables(tables: Iterable[Any], schema: Any, file: IO[bytes]) -> None:
    """Write pyarrow's tables in the columnar format of the file's name."""
    format_class(format_named(name_of(file)) or "arrow")(name_of(file), Reading(), schema).write(tables, file)


def _as_lines(names: list[str], separator: str, numbers: np.ndarray) -> Strings:
    cells = format_numbers(numbers.ravel())
    cells.data[cells.offsets[1:].reshape(-1, len(names))[:, :-1] - 1] = ord(separator)
    return Strings(cells.data, cells.offsets[:: len(names)].copy())


def _as_objects(names: list[str], numbers: np.ndarray) -> Strings:
    """JSON has no infinity, so that is null."""
    table = numbers.astype(np.float32).reshape(-1, len(names))
    keys = [as_json(name).encode(errors="backslashreplace") + b": " for name in names]
    fixed = [b"{" + keys[0], *(b", " + key for key in keys[1:]), b"}\n", b"null"]
    parts = Strings.concat([Strings.from_bytes([each + b"\n" for each in fixed]), format_numbers(table.ravel())])
    rows = np.empty((len(table), 2 * len(names) + 1), np.int64)
    rows[:, ::2] = np.arange(len(names) + 1)
    null = len(fixed) - 1
    rows[:, 1::2] = np.where(np.isfinite(table), null + 1 + np.arange(table.size).reshape(table.shape), null)
    return parts.joined(rows)


def read_numbers(path: str | os.PathLike[str], field: str = "score") -> Iterator[np.ndarray]:
    """As float32, in blocks. Of records with several fields, this one is taken. A null is -inf."""
    name, header = without_secrets(os.fspath(path)), list[str]()
    with open_file(path) as file:
        if format_named(name) != "npy":
            for chunk in read_chunks(name, file, Reading(format="text")):  # which a columnar file's start outranks
                is_columnar = chunk.format.kind in COLUMNAR
                yield _narrow(_in_columns(chunk, field) if is_columnar else _in_lines(chunk, field, header))
        elif (codec := codec_named(name)) or is_remote(path):
            yield from _read_copy(Decompressed(file, codec, name) if codec else file, name)
        else:
            yield from _read_npy(local_path(path), name)


def _field_among(names: Sequence[str], field: str, where: str) -> str:
    if len(names) != 1 and field not in names:
        raise DataError(f"{where} has no field '{field}'; give a file with that, or with only one field")
    return field if field in names else names[0]


def _in_columns(chunk: Chunk, field: str) -> np.ndarray:
    pa = import_extra("pyarrow", "parquet")
    name = _field_among(chunk.records.column_names, field, chunk.format.name)
    column = chunk.records[name]
    if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        raise DataError(f"{chunk.format.name}: the column '{name}' holds {column.type}; give a column of numbers")
    return column.cast(pa.float64(), safe=False).fill_null(-np.inf).to_numpy()


def _in_lines(chunk: Chunk, field: str, header: list[str]) -> np.ndarray:
    """The `header` is filled in from a table's first line. Its numbers come last, where no quotes can shift them."""
    values, texts = [], chunk.records.texts()
    if chunk.lines[0] == 1 and field in (names := re.split("[,\t]", texts[0])):
        header += names
    for row, text in enumerate(texts):
        if header and chunk.lines[row] == 1:
            continue
        text = "".join(re.split("[,\t]", text)[header.index(field) - len(header) :][:1]) if header else text
        try:
            values.append(float(_in_object(text, field, chunk.format.name) if text.startswith("{") else text))
        except (ValueError, TypeError, OverflowError, RecursionError):
            raise DataError(f"{chunk.where(row)}: '{text[:30]}' is not a number; give one per line") from None
    return np.array(values)


def _in_object(text: str, field: str, where: str) -> Any:
    record = json.loads(text)
    value = record[_field_among(list(record), field, where)]
    return -np.inf if value is None else value


def _read_copy(stream: Any, name: str) -> Iterator[np.ndarray]:
    with tempfile.TemporaryDirectory(prefix="selector-") as folder:  # Windows cannot open a temporary file twice
        path = os.path.join(folder, "copy.npy")
        with naming_temporary_space(), open(path, "wb") as copy:
            shutil.copyfileobj(stream, copy)
        yield from _read_npy(path, name)


def _read_npy(path: str, name: str) -> Iterator[np.ndarray]:
    try:
        for start in range(0, len(np.load(path, mmap_mode="r")), BLOCK):
            yield _narrow(np.load(path, mmap_mode="r")[start : start + BLOCK].astype(float))  # unmapped each time
    except (ValueError, EOFError, TypeError) as error:
        raise DataError(f"{name} is not an array of numbers; save it again with numpy.save") from error


def _narrow(values: np.ndarray) -> np.ndarray:
    return np.where(values == -np.inf, values, np.clip(values, -LARGEST, LARGEST)).astype(np.float32)


def kind_for_objects(file: IO[bytes]) -> str:
    """By the file's name; JSON Lines if that does not tell."""
    check_name(name_of(file), "records with fields", "jsonl", "json", "csv", "tsv", "parquet", "arrow")
    return format_named(name_of(file)) or "jsonl"


def write_objects(objects: list[Object], file: IO[bytes]) -> None:
    kind, names = kind_for_objects(file), list(dict.fromkeys(name for each in objects for name in each))
    if kind in COLUMNAR:
        return _write_table(kind, {name: [each.get(name) for each in objects] for name in names}, file)
    write_rows(objects, names, file)


def write_rows(objects: Iterable[Object], names: list[str], file: IO[bytes], kind: str | None = None) -> None:
    """Write them as they come, as text of this kind or else of that of the file's name."""

    def write(text: str) -> None:
        file.write(text.encode(errors="backslashreplace"))

    kind = kind or kind_for_objects(file)
    if kind == "jsonl":
        for each in objects:
            write(as_json(each) + "\n")
    elif kind == "json":
        write("[")
        for number, each in enumerate(objects):
            write(("," if number else "") + "\n" + as_json(each))
        write("\n]\n")
    else:
        cells = ([as_json(v) if isinstance(v, list | dict) else v for v in map(each.get, names)] for each in objects)
        table = csv.writer(SimpleNamespace(write=write), "excel-tab" if kind == "tsv" else "excel")
        table.writerows(itertools.chain([names], cells))


def _write_table(kind: str, columns: dict[str, list[Any]], file: IO[bytes]) -> None:
    pa = import_extra("pyarrow", "parquet")
    try:
        table = pa.table(columns)
        format_class(kind)(name_of(file), Reading(), table.schema).write_groups([table], table.schema, file)
    except (pa.ArrowException, UnicodeError, OverflowError) as error:
        raise DataError(f"the fields do not fit {kind.title()}'s types ({error}); write .jsonl instead") from error
