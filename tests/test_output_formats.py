"""A file is in the format that its name says, and what it says of itself is true."""

import csv
import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from samples import POOL, TARGET, read_objects, snapshot, write_lines, write_objects

from selector import DataError, Selector, UsageError
from selector.formats.score_files import read_numbers

FIT = "--method ce-diff --target target.txt"
SPARK = b"org.apache.spark.sql.parquet.row.metadata"
READERS = {
    "npy": np.load,
    "NPY.gz": lambda name: np.load(gzip.open(name)),
    "csv": lambda name: pd.read_csv(name, header=None),
    "tsv": lambda name: pd.read_csv(name, header=None, sep="\t"),
    "jsonl": lambda name: pd.DataFrame(read_objects(name)).fillna(-np.inf),
    "parquet": pd.read_parquet,
    "arrow": lambda name: pa.ipc.open_stream(name).read_pandas(),
    "feather": pd.read_feather,
}


@pytest.mark.parametrize("suffix", READERS)
def test_scores_are_in_the_format_named_and_can_be_read_back(cli, tiny_blocks, suffix):
    write_lines("pool.txt", ["", *POOL])
    write_lines("other.txt", TARGET[::2])
    name, given = f"s.{suffix}", f"{FIT} --pool pool.txt"
    expected = np.float32(cli(f"score {given}").numbers)
    cli(f"score {given} -o {name}")
    assert expected[0] == -np.inf and np.array_equal(np.float32(READERS[suffix](name)).ravel(), expected)
    assert cli(f"select --pool pool.txt --use-scores {name} -k 9").out == cli(f"select {given} -k 9").out

    cli(f"select {given} -k 9 --weights w.{suffix} --scores {name}")
    assert np.float32(READERS[suffix](name)).ravel().tolist() == sorted(expected, reverse=True)[:9]
    assert np.concatenate(list(read_numbers(f"w.{suffix}", "weight"))).mean() == pytest.approx(1)

    cli(f"score {FIT} other.txt --each --pool pool.txt -o {name}")
    both = np.float32(READERS[suffix](name))
    assert both.shape == (len(expected), 2) and np.array_equal(both[:, 0], expected)
    cli(f"select --pool pool.txt --use-scores {name} -k 9", status=1)


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_numbers_have_the_name_of_what_they_are(cli, suffix):
    write_lines("other.txt", TARGET[::2])
    for command, columns in {
        f"score {FIT}": ["score"],
        f"weights {FIT}": ["weight"],
        f"weights {FIT} other.txt --each": ["target", "other"],
    }.items():
        cli(f"{command} --pool pool.txt -o s.{suffix}")
        assert list(READERS[suffix](f"s.{suffix}")) == columns


def test_of_several_fields_the_one_with_the_name_is_read(folder):
    rows = [{"id": "a", "score": 2, "weight": 0.5}, {"id": "b", "score": None, "weight": 1.5}]
    write_objects("s.jsonl", rows)
    pq.write_table(pa.Table.from_pylist(rows), "s.parquet")
    for name in ("s.jsonl", "s.parquet"):
        assert next(read_numbers(name)).tolist() == [2, -np.inf]
        assert next(read_numbers(name, "weight")).tolist() == [0.5, 1.5]
        with pytest.raises(DataError, match="number"):
            next(read_numbers(name, "id"))


@pytest.mark.parametrize(
    "rest",
    [
        "select -k 5 -o best.parquet",
        "select -k 5 -o best.csv.gz",
        "select -k 5 -o best.json",
        "select -k 5 -o best.npy",
        "select -k 5 -o best.txt.zip",
        "select -k 5 --weights w.pkl",
        "select -k 5 --scores s.npz",
        "select -k 5 --dropped d.csv",
        "select -k 5 --summary s.jsonl",
        "select -k 5 --report r.pdf",
        "score -o s.json",
        "weights -o w.xlsx",
        "fit -o model.json",
    ],
)
def test_a_name_that_cannot_be_kept_is_refused_before_the_fit(cli, monkeypatch, rest):
    monkeypatch.delattr("selector.pipeline.state.SelectorState.fitted_to")
    before = snapshot()
    assert f"{rest.split()[-1]} is named as" in cli(f"{rest} {FIT} --pool pool.txt", status=2).err
    assert snapshot() == before


def test_a_subset_is_never_under_another_formats_name(cli):
    write_objects("pool.jsonl", [{"text": text} for text in POOL])
    pq.write_table(pa.table({"text": POOL}), "pool.parquet")
    for pool, output in [("jsonl", "txt"), ("jsonl", "parquet"), ("parquet", "arrow"), ("parquet", "csv")]:
        assert f"end its name in .{pool}" in cli(f"select {FIT} --pool pool.{pool} -k 5 -o a.{output}", status=2).err
    assert "is named as" in cli("cluster --pool pool.jsonl --clusters 2 --pick 1 -o a.csv", status=2).err
    with pytest.raises(UsageError, match="is named as parquet"):
        Selector("ce-diff").fit(TARGET, POOL).select(POOL, k=5).write("a.parquet")
    assert not list(Path().glob("a.*"))


def test_text_and_tables_become_json_lines_if_the_name_says_so(cli):
    best = cli(f"select {FIT} --pool pool.txt -k 5").lines
    cli(f"select {FIT} --pool pool.txt -k 5 -o a.jsonl")
    assert read_objects("a.jsonl") == [{"text": text} for text in best]
    with open("pool.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "note"), *((text, 'a, "b"') for text in POOL)])
    cli(f"select {FIT} --pool pool.csv -k 5 -o a.jsonl")
    assert read_objects("a.jsonl") == [{"text": text, "note": 'a, "b"'} for text in best]


@pytest.mark.parametrize(("name", "more"), [("json", ""), ("txt", "--format jsonl"), ("jsonl", "--format text")])
def test_a_subset_may_be_named_as_its_pool_is(cli, name, more):
    write_objects(f"in.{name}", [{"text": text} for text in POOL])
    cli(f"select {FIT} --pool in.{name} {more} --fraction 1 --order pool -o out.{name}")
    assert Path(f"out.{name}").read_bytes() == Path(f"in.{name}").read_bytes()


def test_map_gives_each_subset_its_own_rows(cli):
    import datasets

    labels = datasets.ClassLabel(names=["no", "yes"])
    whole = datasets.Dataset.from_dict({"text": POOL, "label": [1] * len(POOL)}).cast_column("label", labels)
    whole.map(dict, cache_file_name="./pool.arrow")  # which has a fingerprint
    for size in (5, 9):
        cli(f"select {FIT} --pool pool.arrow -k {size} --annotate -o {size}.arrow")
        subset = datasets.Dataset.from_file(f"{size}.arrow")
        assert len(subset.map(dict)) == size and subset.features["label"] == labels


def test_label_names_on_which_shards_differ_are_dropped(cli):
    import datasets

    for name, names in {"a": ["no", "yes"], "b": ["yes", "no"]}.items():
        shard = datasets.Dataset.from_dict({"text": POOL, "own": [0] * len(POOL), "same": [0] * len(POOL)})
        shard = shard.cast_column("own", datasets.ClassLabel(names=names))
        shard.cast_column("same", datasets.ClassLabel(names=["x"])).to_parquet(f"{name}.parquet")
    cli(f"select {FIT} --pool a.parquet b.parquet -k 8 -o out.parquet")
    features = datasets.Features.from_arrow_schema(pq.read_schema("out.parquet"))
    assert features["own"] == datasets.Value("int64") and features["same"].names == ["x"]


@pytest.mark.parametrize(
    ("rest", "holds"),
    [("p.parquet", True), ("p.parquet --annotate", False), ("p.parquet --origin", False), ("lake", False)],
)
def test_sparks_list_of_columns_is_kept_only_while_it_is_whole(cli, rest, holds):
    note = {"type": "struct", "fields": [{"name": "text", "type": "string", "nullable": True, "metadata": {}}]}
    table = pa.table({"text": POOL}, metadata={SPARK: json.dumps(note), "licence": "CC0"})
    Path("lake/year=2024").mkdir(parents=True)
    for name in ("p.parquet", "lake/year=2024/p.parquet"):
        pq.write_table(table, name)
    for output, written in {"out.parquet": "out.parquet", "out/": "out/p.parquet"}.items():
        cli(f"select {FIT} --pool {rest} -k 5 -o {output}")
        for notes in (pq.read_metadata(written).metadata, pq.read_schema(written).metadata):
            assert (SPARK in notes) == holds and notes[b"licence"] == b"CC0"


def test_pandas_keeps_its_types_but_gives_no_row_anothers_label(cli):
    numbers = pd.array(range(len(POOL)), "Int32")
    pd.DataFrame({"text": POOL, "n": numbers}, index=pd.RangeIndex(7, 7 + len(POOL), name="id")).to_parquet("p.parquet")
    cli(f"select {FIT} --pool p.parquet --fraction 1 -o out.parquet")
    frame = pd.read_parquet("out.parquet")
    assert frame["n"].dtype == "Int32" and frame.index.name is None and frame.index[0] == 0


def test_a_language_is_not_taken_for_a_format(cli):
    select = f"select {FIT} --pool pool.txt -k 5"
    cli(f"{select} -o best.txt")
    for name in ("best.pt", "best.en-br.br"):
        cli(f"{select} -o {name}")
        assert Path(name).read_bytes() == Path("best.txt").read_bytes()
    cli(f"{select} -o best.txt.br", status=2)
    cli(f"{select} --weights w.pt", status=2)
