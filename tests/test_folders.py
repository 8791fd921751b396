"""Data sets that are folders: what is data in them, and what their names say."""

import json
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import POOL, write_lines, write_objects
from test_arrow import ALL, FAST, by_n, load, save, texts

from selector import Corpus, DataError
from selector.files.paths import partitions_of

OBJECTS = [{"text": text} for text in POOL]


def names(path):
    return [source.name.removeprefix(f"{path}/") for source in Corpus(path).sources]


def test_a_saved_data_set_is_its_listed_shards(cli, caplog):
    import datasets

    datasets.Dataset.from_list(OBJECTS).save_to_disk("saved", num_shards=3)
    datasets.Dataset.from_list(OBJECTS).save_to_disk("saved", num_shards=2)
    datasets.load_from_disk("saved").map(lambda row: {"text": "stale"})
    assert list(Path("saved").glob("cache-*.arrow")) and texts(Corpus("saved")) == POOL
    assert "data-00000-of-00003.arrow" in caplog.text and "cache-" not in caplog.text
    fsspec.filesystem("memory").put("saved", "/saved", recursive=True)
    assert texts(Corpus("memory://saved")) == POOL
    assert cli(f"select {FAST} --pool saved -k 20 --annotate -o best.arrow").err.count("passed over") == 1
    assert datasets.Dataset.from_file("best.arrow").column_names == ["text", "score", "weight"]
    Path("saved/data-00001-of-00002.arrow").unlink()
    with pytest.raises(DataError, match="lists data-00001-of-00002.arrow, which is missing"):
        Corpus("saved")


def test_a_saved_dictionary_is_its_listed_splits(folder, caplog, monkeypatch):
    import datasets

    first, second = datasets.Dataset.from_list(OBJECTS[:100]), datasets.Dataset.from_list(OBJECTS[100:])
    datasets.DatasetDict(old=first).save_to_disk("saved")
    datasets.DatasetDict(train=second, test=first).save_to_disk("saved")
    assert texts(Corpus("saved/train")) == POOL[100:] and not caplog.text
    assert texts(Corpus("saved")) == POOL
    assert "mixes train and test" in caplog.text and "saved/old/data" in caplog.text
    monkeypatch.chdir("saved")
    assert texts(Corpus(".")) == POOL


def test_side_files_are_passed_over_and_doubtful_ones_are_named(folder, caplog):
    certain = [".gitattributes", "README.md", "LICENSE", "dataset_infos.json", "SHA256SUMS", "a.md5", "img/a.PNG"]
    doubtful = ["load.py", "datasheet.md", "SHA256SUMS.txt", "config.json", "CITATION.cff", "_old.jsonl"]
    data = ["data/a.jsonl", "licenses.txt", "metadata.jsonl", "state.json", "vue.js/part-0", "x.png/_y=1/a.txt"]
    for name in certain + doubtful + data:
        write_objects(f"repo/{name}", OBJECTS[:2])
    assert names("repo") == data
    assert all(name in caplog.text for name in doubtful) and not any(f"/{name}," in caplog.text for name in certain)
    assert names("repo/*.py") == ["repo/load.py"]


def test_a_folder_of_markdown_is_data_but_a_loading_script_is_not(folder):
    write_lines("notes/a.md", POOL)
    assert texts(Corpus("notes")) == POOL
    write_lines("notes/load.py", ["import datasets"])
    with pytest.raises(DataError, match="holds no files to read; to read files such as notes/a.md"):
        Corpus("notes")


@pytest.mark.parametrize(
    ("files", "mixed"),
    [
        ("train-00000-of-00001.txt test-00000-of-00001.txt", True),
        ("en/c4-train.01.txt en/c4-validation.01.txt", True),
        ("split=train/0.txt split=test/0.txt", True),
        ("train/0.txt train/1.txt other.txt", False),
        ("trains.txt contest.txt", False),
        ("dev/train.txt news/train.txt", False),
    ],
)
def test_mixed_splits_get_a_warning(folder, caplog, files, mixed):
    for name in files.split():
        write_lines(f"test/{name}", POOL[:2])
    for path in ("test", "test/**/*.txt"):
        caplog.clear()
        Corpus(path)
        assert ("mixes train and test" in caplog.text) == mixed


@pytest.fixture(params=["parquet", "arrow"])
def lake(folder, request):
    folders = ["source=__HIVE_DEFAULT_PARTITION__/year=2023", "source=a%2Fb%20%C3%A9/year=2024", "source=web/year=2024"]
    spans = [range(100), range(100, 200), range(200, 500)]
    rows = []
    for name, span, source in zip(folders, spans, [None, "a/b é", "web"]):
        save(f"lake/{name}/part-0.{request.param}", pa.table({"n": span, "text": [POOL[n] for n in span]}))
        rows += [{"n": n, "text": POOL[n], "source": source, "year": int(name[-4:])} for n in span]
    return request.param, rows


def test_partitions_are_columns_of_a_file_or_a_folder(cli, lake, tiny_blocks):
    suffix, rows = lake
    cli(f"{ALL} --pool lake --work-dir work -o best.{suffix}")
    cli(f"{ALL} --pool lake/*/*/*.{suffix} -o best/")
    shards = [load(f"best/{shard['name']}") for shard in json.loads(Path("best/_manifest.json").read_text())["shards"]]
    assert by_n(load(f"best.{suffix}")) == by_n(pa.concat_tables(shards)) == rows


def test_partitions_are_fields(cli, lake):
    suffix, rows = lake
    assert texts(Corpus("lake", field="year")) == [str(row["year"]) for row in rows]
    cli(f"select {FAST} --pool lake -k 50 --stratify source -o best.{suffix}")
    sources = load(f"best.{suffix}")["source"].to_pylist()
    assert [sources.count(source) for source in (None, "a/b é", "web")] == [10, 10, 30]


@pytest.mark.parametrize(
    ("paths", "values"),
    [
        (["lr=1/lake/id=7/a", "s3://b/id=-8/a", "lake/id=1.parquet"], [[7], [-8], [None]]),
        (["id=007/a", "id=8/a", "id=/a", "id=a+b=c/a"], [["007"], ["8"], [""], ["a+b=c"]]),
        (["lr=1/lake/a"], [[]]),
    ],
)
def test_a_partition_is_a_number_only_if_all_its_values_are(paths, values):
    assert [[partition.value for partition in each] for each in partitions_of(paths)] == values


def test_a_stored_column_outranks_a_partition(cli):
    save("lake/id=1/a.parquet", pa.table({"text": POOL, "id": ["own"] * len(POOL)}))
    cli(f"select {FAST} --pool lake -k 1 -o best.parquet")
    assert pq.read_table("best.parquet").drop("text").to_pylist() == [{"id": "own"}]


def test_partitions_that_cannot_be_kept_get_a_warning(cli):
    write_objects("lake/source=web/a.jsonl", OBJECTS)
    assert "partitions (source)" in cli(f"select {FAST} --pool lake -k 1").err
