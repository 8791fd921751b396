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
from selector.errors import DataError, UsageError, import_extra
from selector.formats import lines
from selector.formats.chunk import Chunk
from selector.formats.delimited import Delimited

duckdb = import_extra("duckdb", "where")
pa = import_extra("pyarrow", "where")

from selector.formats.cells import as_numbers, table_of  # noqa: E402 - or its error would name another extra
from selector.formats.columnar import Columnar  # noqa: E402

SEALED = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,  # the scan has its own
}
ROW = "selector's row"
BEYOND_THE_RECORD = ("SUBQUERY", "WINDOW", "STAR", "POSITIONAL_REFERENCE", "PARAMETER")
# DuckDB marks these as it does `year`, which depends on no more than the time zone.
CLOCKS = ("now", "today", "ago", "age", "transaction_timestamp", "getvariable", "pg_sleep")
CLOCK_STARTS = ("current_", "get_current_")
Path = tuple[str, ...]


@functools.cache
def _database() -> Any:
    database = duckdb.connect(config=SEALED)
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET lock_configuration = true").fetchall()
    return database


@dataclass(frozen=True)
class Condition:
    sql: str
    paths: tuple[Path, ...]  # of the fields that it names

    @classmethod
    def read(cls, sql: str) -> "Condition":
        with _database().cursor() as cursor:
            try:
                duckdb.SQLExpression(sql)  # one expression, and nothing after it
                tree = cursor.execute("SELECT json_serialize_sql(?)", [f"SELECT 1 WHERE {sql}"]).fetchall()[0][0]
            except (duckdb.Error, UnicodeError, TypeError) as error:
                raise UsageError(f"--where is not an SQL condition ({_reason(error)}); mend it") from None
            volatile = cursor.sql(
                "SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'"
            ).fetchall()
        (statement,) = json.loads(tree).get("statements") or [{"node": {}}]
        nodes = list(_nodes(statement["node"].get("where_clause")))
        for node in nodes:
            name = node.get("function_name", "").lower()
            is_unsteady = (name,) in volatile or name in CLOCKS or name.startswith(CLOCK_STARTS)
            if is_unsteady or node["class"] in BEYOND_THE_RECORD:
                what = f"{name}()" if name else f"a {node['class'].lower().replace('_', ' ')}"
                raise UsageError(f"--where may read only the record's own fields, so it cannot have {what}")
        arguments = {path[0] for node in nodes if node["class"] == "LAMBDA" for path in _paths(node["lhs"])}
        paths = {path for path in _paths(nodes[:1]) if path[0] not in arguments}
        if not paths:
            raise UsageError("--where names no field; give one condition, such as \"language = 'en'\"")
        outermost = (path for path in paths if not any(path[:size] in paths for size in range(len(path))))
        return cls(sql, tuple(sorted(outermost)))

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
        problems = []
        # CSV has no types. Cells that look like numbers are such, unless the condition takes them for text.
        for guess in _with_numbers(columns) if isinstance(format, Delimited) else [columns]:
            try:
                return self._evaluated(pa.table(_nested(guess) | {ROW: np.arange(len(table))}))
            except duckdb.Error as error:
                problems.append(_reason(error))
        raise DataError(f"--where fails on {chunks[0].where(0)} and on ({problems[0]}); mend it, or use TRY_CAST")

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


def _with_numbers(columns: dict[Path, Any]) -> Iterator[dict[Path, Any]]:
    """Yield the columns with as many as possible as numbers, and then with ever fewer."""
    numbers = {path: as_numbers(texts) for path, texts in columns.items()}
    doubtful = [path for path in columns if numbers[path] is not columns[path]]
    for size in range(min(len(doubtful), 3) + 1):
        for texts in itertools.combinations(doubtful, size):
            yield numbers | {path: columns[path] for path in texts}


def _nested(columns: dict[Path, Any]) -> dict[str, Any]:
    """Put the columns of paths such as meta.language into structs."""
    found = {}
    for name in {path[0] for path in columns}:
        inner = _nested({path[1:]: each for path, each in columns.items() if path[0] == name and path[1:]})
        found[name] = pa.StructArray.from_arrays(list(inner.values()), list(inner)) if inner else columns[name,]
    return found


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict) and "class" in tree:
        yield tree
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(branch)


def _paths(tree: Any) -> list[Path]:
    return [tuple(node["column_names"]) for node in _nodes(tree) if node["class"] == "COLUMN_REF"]


def _reason(error: Exception) -> str:
    return str(error).partition("\n")[0][:200]
