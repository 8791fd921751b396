"""Tables and columns from Python are pools and targets, and a selection goes back as a table."""

import json
import sys
import warnings

import datasets
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from samples import POOL, TARGET, read_lines, read_objects, write_objects

import selector
from selector import DataError, Selector, UsageError
from selector.formats.in_memory import InMemory

ROWS = [{"id": n, "text": text, "tags": ["a"] * (n % 3), "meta": {"year": 2000 + n % 9}} for n, text in enumerate(POOL)]
TABLE = pa.Table.from_pylist(ROWS)


class OnlyAStream:
    def __init__(self, data):
        self.data = data

    def __arrow_c_stream__(self, requested_schema=None):
        return self.data.__arrow_c_stream__()


TABLES = {
    "pyarrow": lambda table: table,
    "record batch": lambda table: table.to_batches()[0],
    "slices": lambda table: pa.Table.from_batches(table.to_batches(7)),
    "reader": lambda table: table.to_reader(64),
    "pyarrow data set": pyarrow.dataset.dataset,
    "Polars": pl.DataFrame,
    "lazy Polars": pl.LazyFrame,
    "pandas": lambda table: table.to_pandas(),
    "DuckDB": lambda table: duckdb.connect().from_arrow(table),
    "datasets": datasets.Dataset,
    "reordered datasets": lambda table: datasets.Dataset(table[::-1]).select(range(len(table))[::-1]),
    "bare stream": OnlyAStream,
}
COLUMNS = {
    "array": pa.array,
    "chunks": lambda texts: pa.chunked_array([texts[:9], texts[9:]], pa.large_string()),
    "dictionary": lambda texts: pa.array(texts).dictionary_encode(),
    "Polars": pl.Series,
    "pandas": pd.Series,
    "datasets": lambda texts: datasets.Dataset.from_dict({"body": texts})["body"],
    "bare stream": lambda texts: OnlyAStream(pa.chunked_array([texts])),
}


@pytest.fixture(scope="module")
def fitted():
    return Selector("ce-diff").fit(TARGET, POOL)


@pytest.fixture
def no_objects(monkeypatch):
    monkeypatch.setattr(InMemory, "_line", lambda *_: pytest.fail("a record became a Python object"))


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_gives_what_a_list_does_and_comes_back_whole(kind, fitted, request, tiny_blocks):
    expected = fitted.select(POOL, 30)
    request.getfixturevalue("no_objects")
    pool = TABLES[kind](TABLE)
    found = Selector("ce-diff").fit(TABLES[kind](pa.table({"text": TARGET})), pool).select(pool, 30)
    assert np.array_equal(found.scores, expected.scores)
    assert found.to_arrow().to_pylist() == [ROWS[index] for index in expected.indices]


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_gives_what_a_list_does(kind, fitted, request):
    texts = [*POOL, None, ""]
    expected = fitted.score(texts)
    request.getfixturevalue("no_objects")
    assert np.array_equal(fitted.score(COLUMNS[kind](texts)), expected)
    assert np.array_equal(fitted.score(COLUMNS[kind](texts), field="whatever a fit had"), expected)


def test_a_stream_is_scored_as_it_comes_without_a_copy(fitted, monkeypatch):
    monkeypatch.setattr("selector.formats.frames.Spool", lambda *_: pytest.fail("it was copied"))
    reader = TABLE.to_reader(50)
    assert len(fitted.score(reader)) == len(POOL)
    with pytest.raises(UsageError, match="only once"):
        fitted.score(reader)


def test_a_query_is_run_anew_for_each_call_but_once_within_it(fitted, folder):
    database = duckdb.connect()
    database.from_arrow(TABLE).create("pages")
    shuffled = database.sql("SELECT * FROM pages ORDER BY random()")
    best = fitted.select(shuffled, fraction=0.1).to_arrow()
    assert sorted(best["id"].to_pylist()) == sorted(fitted.select(POOL, fraction=0.1).indices)
    database.execute("DELETE FROM pages WHERE id >= 100").fetchall()
    assert len(fitted.score(shuffled)) == 100


def test_a_stream_that_fails_gives_no_result(fitted):
    def batches():
        yield TABLE.to_batches()[0]
        raise OSError("the link is down")

    with pytest.raises(DataError, match="link is down"):
        fitted.score(pa.RecordBatchReader.from_batches(TABLE.schema, batches()))


def test_other_libraries_take_a_selection(fitted):
    best = fitted.select(pl.DataFrame(TABLE), 5)
    ids = best.indices.tolist()
    assert pl.DataFrame(best).schema == pl.DataFrame(TABLE).schema
    assert pl.DataFrame(best)["id"].to_list() == [id for (id,) in duckdb.sql("SELECT id FROM best").fetchall()] == ids
    table = best.to_arrow(annotate=True, score_field="closeness")
    assert np.array_equal(table["closeness"], best.scores) and np.array_equal(table["weight"], best.weights)


def test_pandas_gets_its_index_and_types_back(fitted):
    frame = pd.DataFrame({"text": POOL, "kind": pd.Categorical(["a", "b"] * 250)}, index=np.arange(500) * 7)
    best = fitted.select(frame, 20)
    pd.testing.assert_frame_equal(best.to_arrow().to_pandas(), frame.iloc[best.indices])


@pytest.mark.parametrize("pool", [TABLE, TABLE[:0], pl.LazyFrame(TABLE[:0])])
def test_an_empty_selection_has_the_columns(pool, fitted, folder):
    nothing = fitted.select(pool, threshold=1e9)
    nothing.write("none.parquet")
    assert nothing.to_arrow().schema.names == pq.read_schema("none.parquet").names == TABLE.schema.names


@pytest.mark.parametrize("pool", ["pool.jsonl", "pool.parquet", ROWS])
def test_a_selection_from_a_file_or_a_list_is_a_table_too(pool, fitted, folder):
    write_objects("pool.jsonl", ROWS), pq.write_table(TABLE, "pool.parquet")
    best = fitted.select(pool, 9)
    assert best.to_arrow().to_pylist() == [ROWS[index] for index in best.indices]


READERS = {
    "parquet": pl.read_parquet,
    "arrow": pl.read_ipc_stream,
    "feather": pl.read_ipc,
    "jsonl": pl.read_ndjson,
    "json": pl.read_json,
    "csv": pl.read_csv,
    "tsv": lambda name: pl.read_csv(name, separator="\t"),
}


@pytest.mark.parametrize("suffix", READERS)
def test_a_selection_from_a_frame_is_written_in_the_format_of_the_name(suffix, fitted, folder):
    best = fitted.select(pl.DataFrame(TABLE), 12)
    best.write(f"best.{suffix}", annotate=True)
    written = READERS[suffix](f"best.{suffix}")
    assert written.columns == [*TABLE.column_names, "score", "weight"]
    assert written["text"].to_list() == [POOL[index] for index in best.indices]
    assert np.allclose(written["score"], best.scores)
    tags = [json.loads(each) if isinstance(each, str) else each for each in written["tags"].to_list()]
    assert tags == [ROWS[index]["tags"] for index in best.indices]


def test_under_another_name_it_is_the_texts(fitted, folder):
    selector.select(target=TARGET, pool=TABLE, method="ce-diff", k=4, output="best.txt")
    assert read_lines("best.txt") == [POOL[index] for index in fitted.select(POOL, 4).indices]
    with pytest.raises(DataError, match="line break"):
        fitted.select(pa.array([f"{POOL[0]}\n{POOL[1]}"]), 1).write("best.txt")
    with pytest.raises(UsageError, match="cannot take more fields"):
        fitted.select(TABLE, 1).write("best.txt", annotate=True)


def test_fields_serve_as_they_do_in_a_file(fitted, folder):
    write_objects("pool.jsonl", ROWS)
    options = {"k": 40, "stratify": "meta.year", "where": "len(tags) > 0", "exclude": pl.Series(POOL[:200])}
    assert np.array_equal(fitted.select(TABLE, **options).indices, fitted.select("pool.jsonl", **options).indices)
    fitted.select(TABLE, 40, passages=4).write("passages.jsonl")
    assert all(each["text"] in POOL[each["id"]] for each in read_objects("passages.jsonl"))
    with pytest.raises(DataError, match="no field 'body'.*id, text"):
        fitted.score(TABLE, field="body")


def test_pandas_columns_that_arrow_cannot_hold_are_still_read(fitted):
    frame = pd.DataFrame({"text": POOL, "other": [1, "one", object(), None] * 125})
    sparse = pd.DataFrame({"text": POOL, "other": pd.arrays.SparseArray([0] * 500)})
    twice = pd.concat([frame["text"], sparse["other"].sparse.to_dense(), frame["other"]], axis=1)
    with warnings.catch_warnings(action="ignore"):
        for each in (frame, sparse, twice):
            assert np.array_equal(fitted.score(each), fitted.score(POOL))
    assert fitted.select(sparse, 3).to_arrow().column_names == ["text", "other"]


def test_categories_are_written(fitted, folder):
    frame = pl.DataFrame({"text": POOL, "kind": pl.Series(["a", "b"] * 250, dtype=pl.Categorical)})
    best = fitted.select(frame, 9)
    best.write("best.parquet")
    assert pl.read_parquet("best.parquet").rows() == pl.DataFrame(best).rows() == frame[best.indices].rows()


def test_a_data_sets_column_of_objects_has_fields(fitted):
    column = datasets.Dataset.from_dict({"page": [{"body": text} for text in POOL]})["page"]
    assert np.array_equal(fitted.score(column, field="body"), fitted.score(POOL))


def test_pandas_needs_no_pyarrow(fitted, monkeypatch):
    frame = pd.DataFrame({"text": POOL}, dtype=object)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert np.array_equal(fitted.score(frame), fitted.score(frame["text"]))


def test_a_data_sets_transform_is_applied(fitted):
    changed = datasets.Dataset(TABLE).with_transform(lambda rows: {"text": [POOL[0]] * len(rows["text"])})
    assert set(fitted.score(changed)) == {fitted.score(POOL)[0]}


def test_a_column_of_file_names_is_refused(fitted, folder):
    with pytest.raises(UsageError, match="name files"):
        fitted.score(pl.Series(["pool.txt", "target.txt"]))
