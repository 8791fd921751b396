"""Tables and columns from Python, through Arrow's C stream, so that no object is made for a record."""

from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from selector.errors import DataError, UsageError
from selector.files.signatures import format_named, name_of
from selector.files.spool import Spool
from selector.formats.chunk import NOTHING, Added, Chunk
from selector.formats.columnar import STRINGS, Columnar, movable, pa, reason_of, rows_per_chunk
from selector.formats.detect import COLUMNAR, format_class
from selector.formats.in_memory import CHECKED_NAMES, library_of, refuse_names, write_as_lines
from selector.formats.reading import Reading
from selector.formats.score_files import write_rows

DATASET_ROWS = 4096  # that are asked of a Hugging Face data set at a time


class Frame:
    """A lazy one is copied to disk if it has to be read twice, since a query may not give its rows in one order."""

    name = "the table"

    def __init__(self, data: Any) -> None:
        self.is_column, self.is_one_shot = False, isinstance(data, Iterator)
        self._is_lazy, self._is_spent = False, False
        self._copy: tuple[Any, Spool[Any]] | None = None
        if library_of(data) == "datasets":
            self.is_column = hasattr(data, "column_name")
            data = data.source.select_columns([data.column_name]) if self.is_column else data
        elif hasattr(data, "__getitem__") and library_of(data) != "duckdb" and not hasattr(data, "collect_batches"):
            data = self._as_table(data)
        else:
            self._is_lazy = True
        self._data = data

    def _as_table(self, data: Any) -> Any:
        if hasattr(type(data), "columns"):
            return pa.table(data)
        columns = as_column(data)
        if pa.types.is_struct(columns.type):
            return pa.table(columns.flatten(), [field.name for field in columns.type])
        self.is_column = True
        if columns.type in STRINGS:
            refuse_names(columns[:CHECKED_NAMES].to_pylist())
        return pa.table({"text": columns})

    @property
    def is_at_hand(self) -> bool:
        """Whether another pass costs no more than a look at memory or the disk."""
        return not self._is_lazy or self._copy is not None

    def keep(self) -> None:
        """Make sure that it can be read more than once."""
        if not self.is_at_hand:
            schema, batches = self._open()
            format = InFrame(self, Reading(), schema)
            # A slice would be pickled with all the rows of its buffers.
            tables = (format.chunk(batch, 0).records.take(np.arange(len(batch))) for batch in batches)
            self._copy = schema, Spool(tables)

    def _open(self) -> tuple[Any, Iterable[Any]]:
        """Return the schema and the record batches."""
        data = self._data
        if self._copy:
            return self._copy[0], (batch for table in self._copy[1] for batch in table.to_batches())
        if library_of(data) == "datasets":
            tables = data.with_format("arrow").iter(DATASET_ROWS)
            return data.data.schema, (batch for table in tables for batch in table.combine_chunks().to_batches())
        if not self._is_lazy:
            return data.schema, data.to_batches()
        if self._is_spent:
            raise UsageError("the stream of rows can be read only once; make it anew, or give a table")
        self._is_spent = True
        if hasattr(data, "collect_batches"):
            data = data.collect_batches()
        try:
            reader = data.scanner().to_reader() if hasattr(data, "scanner") else pa.RecordBatchReader.from_stream(data)
        except pa.ArrowInvalid:  # it is a stream of one column's values
            reader = self._as_table(data).to_reader()
        return reader.schema, _blaming_the_stream(reader)

    def format(self, reading: Reading) -> "InFrame":
        self.keep()
        return InFrame(self, reading, self._open()[0])

    def chunks(self, reading: Reading, again: bool, whole_records: bool) -> Iterator[Chunk]:
        if again:
            self.keep()
        schema, batches = self._open()
        format, first = InFrame(self, reading, schema), 0
        for batch in filter(len, batches):
            format.row_bytes = batch.nbytes // len(batch) + 1 if not first else format.row_bytes
            batch = batch if whole_records else batch.select(format.needed_columns())
            step = rows_per_chunk(len(batch), batch.nbytes) * reading.stride
            for start in range(0, len(batch), step):
                yield format.chunk(batch.slice(start, step), first + start)
            first += len(batch)

    def given(self) -> Iterator[Any]:
        """Yield each row as Python's own objects."""
        self.keep()
        for batch in self._open()[1]:
            yield from (batch.column(0) if self.is_column else batch).to_pylist()


def as_column(data: Any) -> Any:
    return pa.chunked_array(data if hasattr(data, "__arrow_c_stream__") else [pa.array(data)])


def _blaming_the_stream(reader: Any) -> Iterator[Any]:
    try:
        yield from reader
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"the stream of rows failed ({reason_of(error)}); mend its query or its source") from error


class InFrame(Columnar):
    """Its rows have no format of their own, so they are written in that of the output's name, or else as texts."""

    kind = "arrow"
    other_outputs = ("parquet", "arrow", "csv", "tsv", "json", "text")

    def __init__(self, frame: Frame, reading: Reading, schema: Any) -> None:
        # pyarrow cannot make Polars' categories again from those that rows were taken from.
        fields = [moved if pa.types.is_dictionary(own.type) else own for own, moved in zip(schema, movable(schema))]
        super().__init__(frame.name, reading, pa.schema(fields, schema.metadata))
        self._is_column = frame.is_column

    @property
    def suffix(self) -> str:
        return ".txt" if self._is_column else ".parquet"

    @property
    def sides(self) -> list[list[str]]:
        """A column is the text, whatever field a model was fitted on."""
        return [self.schema.names[:1], *self.reading.sides[1:]] if self._is_column else self.reading.sides

    def write(self, blocks: Iterable[Any], file: IO[bytes], added: Added = NOTHING) -> None:
        kind = format_named(name_of(file))
        chunks = (Chunk(self, table, np.arange(len(table))) for table in blocks)
        if kind in COLUMNAR:
            super().write(blocks, file, added)
        elif kind in ("csv", "tsv", "json"):
            write_rows((row for chunk in chunks for row in self.objects(chunk)), [*self.schema.names, *added], file)
        elif added:
            raise UsageError("plain text cannot take more fields; name the output .parquet, .jsonl or .csv")
        else:
            write_as_lines((chunk.stored_text(self.sides[0]) for chunk in chunks), file)

    def write_groups(self, groups: Iterable[Any], schema: Any, file: IO[bytes]) -> None:
        writer = format_class(format_named(name_of(file)) or self.kind)(self.name, self.reading, schema)
        writer.write_groups(groups, schema, file)
