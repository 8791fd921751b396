"""The output of `score` and `weights`: a row for every record, with any of its fields to join by."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from selector.errors import UsageError
from selector.files.outputs import Destination
from selector.files.signatures import format_named, name_of
from selector.files.spool import Spool
from selector.formats import score_files
from selector.formats.detect import COLUMNAR
from selector.formats.reading import field_names
from selector.formats.strings import format_numbers
from selector.model.weights import Scale
from selector.pipeline.invocation import Invocation
from selector.pipeline.run import PoolRun
from selector.scan.rows import Rows
from selector.scan.stages import Records


class NumberTable:
    """Checks and opens its file when it is made, before the long work. `columns` names the numbers."""

    def __init__(self, output: Destination, call: Invocation, columns: str | Sequence[str]) -> None:
        self.pool, self._columns, self._ids = call.pool, columns, field_names(call.options.get("id_field"))
        self._file = score_files.open_numbers(output, call)
        self._kind = format_named(name_of(self._file))
        self._names = [*self._ids, *score_files.column_names(columns)]
        if len(set(self._names)) < len(self._names):
            raise UsageError(f"--id-field would give two columns the name '{max(self._names, key=self._names.count)}'")
        if self._ids and self._kind == "npy":
            raise UsageError("an array cannot hold an --id-field; name the output .parquet, .jsonl or .csv")
        if self._ids:
            self.pool = self.pool.also_reading(self._ids, "--id-field")

    def write_scores(self, run: PoolRun) -> None:
        if not self._ids and (spell := score_files.speller_for(self._file, self._columns)):
            score_files.write_spelled(run.spelled_scores(spell), self._file)
        else:
            rows = self._rows(run)
            self._write(rows, map(run.scores_in, rows))

    def write_weights(self, run: PoolRun, scale_on: str) -> list[Scale]:
        rows = self._rows(run)
        weighed = run.weigh(rows, scale_on)
        self._write(rows, weighed.weights)
        return weighed.scales

    def _rows(self, run: PoolRun) -> Iterable[Rows]:
        """With ids they are kept, since the type of a JSON field is known only once all its values are."""
        return Spool(run.every_record(ids=functools.partial(_ids_of, self._ids))) if self._ids else run.every_record()

    def _write(self, rows: Iterable[Rows], numbers: Iterable[np.ndarray]) -> None:
        if not self._ids:
            return score_files.write_numbers(numbers, self._file, self._columns)
        blocks = ((block["ids"], own.reshape(len(block), -1).T) for block, own in zip(rows, numbers, strict=True))
        if self._kind in COLUMNAR:
            return self._write_columns(blocks, rows)
        objects = (dict(zip(self._names, row)) for block in blocks for row in zip(*_as_python(*block)))
        score_files.write_rows(
            objects, self._names, self._file, self._kind if self._kind in ("jsonl", "csv") else "tsv"
        )

    def _write_columns(self, blocks: Iterable[tuple[Any, np.ndarray]], rows: Iterable[Rows]) -> None:
        from selector.formats.columnar import conformed, joined, pa

        nothing = pa.table({name: pa.nulls(0) for name in self._ids})
        types = joined([nothing, *(block["ids"].schema.empty_table() for block in rows)]).schema
        schema = pa.schema([*types, *(pa.field(name, pa.float32()) for name in self._names[len(types) :])])
        tables = (pa.table([*conformed(ids, types).columns, *numbers], schema=schema) for ids, numbers in blocks)
        score_files.write_tables(tables, schema, self._file)


def _ids_of(fields: list[str], records: Records) -> Any:
    from selector.formats.cells import table_of

    documents, owners = records.batch.chunks[0].documents()
    return table_of([documents], fields, "--id-field").take(owners)


def _as_python(ids: Any, numbers: np.ndarray) -> list[list[Any]]:
    """The numbers get the digits that they have in a file without ids."""
    shortest = (format_numbers(np.ascontiguousarray(column, np.float32)) for column in numbers)
    return [column.to_pylist() for column in ids.columns] + [list(map(float, column)) for column in shortest]
