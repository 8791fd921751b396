"""An SQL condition on a record's fields. DuckDB parses and evaluates it, with no access to files or the network."""

import functools
import itertools
import json
import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selector.corpus.pairing import Chunks
from selector.corpus.sql_tree import ISO_DATE, Path, check_reads_only_the_record, dates_in, fields_in, numbers_in
from selector.errors import DataError, UsageError, import_extra
from selector.formats import lines
from selector.formats.chunk import Chunk
from selector.formats.delimited import Delimited

duckdb = import_extra("duckdb", "where")
pa = import_extra("pyarrow", "where")

from selector.formats.cells import as_numbers, compute, table_of  # noqa: E402 - or its error would name another extra
from selector.formats.columnar import Columnar  # noqa: E402

SEALED = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,  # the scan has its own
}
VOLATILE = "SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'"
ROW = "selector's row"


@functools.cache
def _database() -> Any:
    database = duckdb.connect(config=SEALED)
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET lock_configuration = true").fetchall()
    return database


@dataclass(frozen=True)
class Condition:
    sql: str
    paths: tuple[Path, ...]  # of the fields that it names
    numbers: frozenset[Path]  # those of them that are read as numbers from CSV, which has no types
    dates: frozenset[Path]  # those whose text must sort as dates do

    @classmethod
    def read(cls, sql: str) -> "Condition":
        with _database().cursor() as cursor:
            try:
                duckdb.SQLExpression(sql)
                parsed = cursor.execute("SELECT json_serialize_sql(?)", [f"SELECT 1 WHERE {sql}"]).fetchall()[0][0]
            except (duckdb.Error, UnicodeError, TypeError) as error:
                raise UsageError(f"--where is not an SQL condition ({_reason(error)}); mend it") from None
            volatile = {name for (name,) in cursor.sql(VOLATILE).fetchall()}
        trees = [each["node"].get("where_clause") for each in json.loads(parsed).get("statements", ())]
        if len(trees) != 1 or not trees[0] or not (paths := fields_in(trees[0])):
            raise UsageError("--where must be one condition that names a field, such as \"language = 'en'\"")
        check_reads_only_the_record(trees[0], volatile)
        return cls(sql, tuple(paths), numbers_in(trees[0]), dates_in(trees[0]))

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(map(".".join, self.paths))

    def applied(self, stream: Chunks, leaves_out: bool, gathers: bool) -> Chunks:
        """Mark the records that fail it, or leave them out. Each query is slow, so it `gathers` small chunks."""
        for group in _gathered(stream, lines.CHUNK_BYTES // 2 if gathers else 0):
            verdicts = self._unmet([chunks[0] for _, chunks in group])
            ends = np.cumsum([len(chunks[0]) for _, chunks in group])
            for (file, chunks), unmet in zip(group, np.split(verdicts, ends[:-1])):
                if not leaves_out:
                    yield file, tuple(replace(chunk, unmet=unmet) for chunk in chunks)
                elif not unmet.all():
                    yield file, tuple(chunk.take(np.flatnonzero(~unmet)) for chunk in chunks)

    def _unmet(self, chunks: list[Chunk]) -> np.ndarray:
        """Mark the records for which it is false or null."""
        format = chunks[0].format
        paths = sorted({path[:1] for path in self.paths}) if isinstance(format, Columnar) else self.paths
        fields = list(map(".".join, paths))
        table = table_of(chunks, fields, "--where")
        columns = {path: column.combine_chunks() for path, column in zip(paths, table.columns)}
        for path in self.dates & columns.keys():
            _check_dates(columns[path], f"'{'.'.join(path)}' in {format.name}")
        try:
            if isinstance(format, Delimited):
                columns |= {path: as_numbers(columns[path]) for path in self.numbers & columns.keys()}
            return self._evaluated(pa.table(_nested(columns) | {ROW: np.arange(len(table))}))
        except (duckdb.Error, pa.ArrowException) as error:
            raise DataError(
                f"--where fails on {chunks[0].where(0)} or later ({_reason(error)}); mend it, or use TRY_CAST"
            ) from None

    def _evaluated(self, table: Any) -> np.ndarray:
        with _database().cursor() as cursor:
            met = cursor.from_arrow(table).filter(duckdb.SQLExpression(self.sql)).project(f'"{ROW}"').fetchnumpy()
        unmet = np.ones(len(table), bool)
        unmet[met[ROW]] = False
        return unmet


def _gathered(stream: Chunks, nbytes: int) -> Iterator[list[tuple[int, tuple[Chunk, ...]]]]:
    """Group the chunks of one file, up to this size."""
    for _, own in itertools.groupby(stream, key=operator.itemgetter(0)):
        group, size = [], 0
        for file, chunks in own:
            group.append((file, chunks))
            size += chunks[0].nbytes
            if size >= nbytes:
                yield group
                group, size = [], 0
        if group:
            yield group


def _check_dates(values: Any, place: str) -> None:
    if values.type in (pa.string(), pa.large_string()):
        others = values.filter(compute.invert(compute.match_substring_regex(values, f"{ISO_DATE}|^$")))
        if len(others):
            raise DataError(
                f"--where compares {place} with a date, but {others[0].as_py()!r:.40} is not written as 2024-12-31 is; "
                "read it with strptime, or TRY_CAST it to DATE"
            )


def _nested(columns: dict[Path, Any]) -> dict[str, Any]:
    """Put the columns of paths such as meta.language into structs."""
    found = {}
    for name in {path[0] for path in columns}:
        inner = _nested({path[1:]: each for path, each in columns.items() if path[0] == name and path[1:]})
        found[name] = pa.StructArray.from_arrays(list(inner.values()), list(inner)) if inner else columns[name,]
    return found


def _reason(error: Exception) -> str:
    return str(error).partition("\n")[0][:200]
