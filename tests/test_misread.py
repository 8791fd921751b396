"""Files that would be misread are refused by name: copies, lake tables, other formats, lists of files."""

import csv
import gzip
import lzma
import pickle
import sqlite3
from pathlib import Path

import fsspec
import numpy as np
import pandas
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from published import read, texts_of
from samples import POOL, TARGET, write_lines
from test_arrow import texts

from selector import Corpus, DataError, Selector, UsageError

UNFINISHED = [
    *("a.txt.part a.txt.crdownload a.txt.tmp a.txt._COPYING_ a.txt_.gstmp a.txt.incomplete a.txt.!qB".split()),
    *("a.txt.0f3a99c1.partial a.txt.6eF5b5da a.txt.gz.part .a.txt.Xk3P9z".split()),
]


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_copy_is_passed_over_if_the_file_is_whole_and_else_refused(folder, caplog, name):
    write_lines("data/b.txt", POOL[200:])
    write_lines(f"data/{name}", POOL[:70])
    for _ in ("missing", "empty"):
        with pytest.raises(DataError, match=f"{name} is an unfinished copy"):
            Corpus("data")
        write_lines("data/a.txt", [])
    write_lines("data/a.txt", POOL[:200])
    assert texts(Corpus("data")) == texts(Corpus("data/*")) == POOL and name in caplog.text
    assert texts(Corpus(f"data/{name}")) == POOL[:70]


def test_a_download_that_has_its_final_name_already_is_refused(folder):
    write_lines("data/a.txt", POOL[:70])
    Path("data/a.txt.aria2").write_bytes(b"\0\1")
    with pytest.raises(DataError, match="a.txt is unfinished"):
        Corpus("data")


def test_a_glob_may_ask_for_such_names(folder):
    write_lines("data/0.part", POOL[:70])
    write_lines("data/1.part", POOL[70:])
    assert texts(Corpus("data/*.part")) == POOL


@pytest.mark.parametrize(
    "names",
    ["a.txt|a.txt.gz", "a.txt.gz|a.txt.xz", "a|a.GZ", "a.txt|a.txt.1", "a.txt|a (1).txt", "a.txt|a - Copy.txt"],
)
def test_a_shard_beside_its_copy_is_refused_unless_both_are_named(folder, caplog, names):
    data, paths = Path("pool.txt").read_bytes(), [Path("data", name) for name in names.split("|")]
    Path("data").mkdir()
    for path in paths:
        path.write_bytes({".gz": gzip.compress, ".xz": lzma.compress}.get(path.suffix.lower(), bytes)(data))
    for pool in ("data", "data/*"):
        with pytest.raises(DataError) as error:
            Corpus(pool)
        assert all(str(path) in str(error.value) for path in paths)
    assert texts(Corpus(paths)) == POOL * 2 and all(str(path) in caplog.text for path in paths)


def test_shards_with_such_names_but_other_records_are_read(folder, caplog):
    for number, name in enumerate(["a (1).txt", "a.txt", "a.txt.1", "a.txt.20240101", "b/a.txt"]):
        write_lines(f"data/{name}", POOL[100 * number :][:100])
    assert texts(Corpus("data")) == POOL and not caplog.text


LOGS = {"Delta": "_delta_log/00.json", "Hudi": ".hoodie/hoodie.properties", "Iceberg": "metadata/v1.metadata.json"}


@pytest.mark.parametrize("kind", LOGS)
def test_a_table_with_a_log_is_refused_unless_its_files_are_named(folder, caplog, kind):
    Path("lake/t[1]/data/y=1").mkdir(parents=True)
    pq.write_table(pa.table({"text": POOL}), "lake/t[1]/data/y=1/a.parquet")
    write_lines(f"lake/t[1]/{LOGS[kind]}", ["{}"])
    for pool in ("lake", "lake/t[1]", "lake/t[1]/data/y=1", "lake/**/*.parquet"):
        with pytest.raises(DataError, match=rf"t\[1\] is an? {kind} table"):
            Corpus(pool)
    assert texts(Corpus("lake/t[1]/data/y=1/a.parquet")) == POOL and kind in caplog.text


@pytest.mark.parametrize("kind", LOGS)
def test_the_same_holds_in_a_store(folder, kind):
    store, root = fsspec.filesystem("memory"), f"memory://{folder.name}"
    pq.write_table(pa.table({"text": POOL}), "a.parquet")
    for table in ("t", "plain"):
        store.put("a.parquet", f"{root}/{table}/y=1/m=2/a.parquet")
    store.pipe(f"{root}/t/{LOGS[kind]}", b"{}")
    for pool in ("", "/t", "/t/y=1/m=2", "/t/**/*.parquet", "/t/y=1/*/*.parquet"):
        with pytest.raises(DataError, match=f"/t is an? {kind} table"):
            Corpus(root + pool)
    assert texts(Corpus(f"{root}/plain/y=1")) == texts(Corpus(f"{root}/t/y=1/m=2/a.parquet")) == POOL
    store.put("a.parquet", f"{root}/plain/y=1/m=2/b.parquet._COPYING_")
    with pytest.raises(DataError, match="unfinished copy"):
        Corpus(f"{root}/plain")


def orc(compression):
    pyarrow.orc.write_table(pa.table({"text": POOL}), "made", compression=compression)
    return Path("made").read_bytes()


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table texts (text)")
    return connection.serialize()


OTHER_FORMATS = {
    **{f"ORC {codec}": lambda codec=codec: orc(codec) for codec in ("uncompressed", "zlib", "snappy", "zstd")},
    **{f"pickle {n}": lambda n=n: pickle.dumps([text + "\n" for text in POOL], n) for n in range(6)},
    "pickle of objects": lambda: pickle.dumps({"text": POOL}, 0),
    "Avro": lambda: b'Obj\x01\x02\x16avro.schema\x10"string"\0' + "\n".join(POOL).encode(),
    "SQLite": database,
    "packed otherwise": lambda: pa.compress("\n".join(POOL).encode(), "lz4", asbytes=True),
    "list of files": lambda: b"".join(b"crawl-data/CC-MAIN-2024-10/wet/%05d.warc.wet.gz\n" % n for n in range(900)),
    "list of two": lambda: b"https://example.org/a.parquet\r\ns3://bucket/b.jsonl.zst",
}


@pytest.mark.parametrize("what", OTHER_FORMATS)
@pytest.mark.parametrize("name", ["part-0", "a.txt", "a.jsonl"])
def test_another_format_is_named_whatever_the_file_is_called(folder, what, name):
    data = OTHER_FORMATS[what]()
    for stored in (data, gzip.compress(data)):
        with pytest.raises(DataError, match=f"{name} is .*{what.split()[0]}"):
            read(name, stored, on_error="skip")


@pytest.mark.parametrize("first", ["ORCHESTRA", "ORC", "Object", "(dp) a", "a.txt", "see a.txt", "X"])
def test_text_that_starts_like_them_is_text(first):
    assert texts_of(read("a", "\n".join([first, "word", *POOL]).encode())) == [first, "word", *POOL]


def test_a_name_tells_where_the_start_does_not_and_format_text_outranks_both():
    with pytest.raises(DataError, match="list of files"):
        read("wat.paths.gz", gzip.compress(b"one/two\n"))
    assert texts_of(read("wet.paths", b"a/b.warc.wet.gz\n", format="text")) == ["a/b.warc.wet.gz"]


QUOTING = ['say "hi" now', 'a "b", "c"', '"all"', 'five inch"', 'a ", b', 'one "\ntwo" three', 'C:\\ and "d"']


@pytest.mark.parametrize("text", QUOTING)
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("before", [1, 300_000])
def test_quotes_escaped_with_backslashes_are_named(folder, text, separator, before):
    name = "a.tsv" if separator == "\t" else "a.csv"
    with open(name, "w", newline="") as file:
        file.write(f"id{separator}text\n" + f"1{separator}ab\n" * before)
        writer = csv.writer(file, delimiter=separator, doublequote=False, escapechar="\\", quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([[2, text], [3, "last"]])
    with pytest.raises(DataError, match=f"line ({before + 2}|{before + 3}): .*backslash"):
        texts(Corpus(name))


@pytest.mark.parametrize("separator", ",\t")
def test_backslashes_are_text_where_quotes_are_doubled(folder, separator):
    cells = [*QUOTING, "ends, in \\", '{"a": "b \\"c\\" d"}', '\\"o']
    pandas.DataFrame({"text": cells, "again": cells}).to_csv("a.csv", sep=separator, index=False)
    assert texts(Corpus("a.csv")) == cells


@pytest.mark.parametrize("kind", [list, tuple, iter, np.array, pandas.Series])
def test_names_of_files_are_not_taken_for_texts(folder, kind):
    fitted = Selector("ce-diff").fit(TARGET, POOL)
    write_lines("data/a", POOL)
    for names in (["pool.txt"], ["pool.txt", "typo.txt"], ["data/"], ["data/a"] * 30, ["*.txt"], ["s3://b/a.jsonl"]):
        with pytest.raises(UsageError, match="list of Path"):
            fitted.score(kind(names))
    with pytest.raises(UsageError, match="list of Path"):
        Selector("ce-diff").fit(kind(["target.txt"]), POOL)
    for words in (["data"], ["notes.txt"], ["pool.txt", "stir it"], ["https://example.org/a.txt"], ["a\0", "a" * 9999]):
        assert len(fitted.score(kind(words))) == len(words)
    assert len(fitted.score([{"text": "pool.txt"}])) == 1


def test_a_folder_named_metadata_does_not_make_a_table(folder):
    write_lines("set/metadata/train.metadata.json", ["{}"])
    Path("set/data").mkdir()
    pq.write_table(pa.table({"text": POOL}), "set/data/a.parquet")
    assert texts(Corpus("set/data")) == POOL


def test_a_partition_is_not_read_while_its_parent_fails_to_be_listed(folder, monkeypatch):
    monkeypatch.setattr("selector.files.remote.FIRST_WAIT", 0)
    store, root = fsspec.filesystem("memory"), f"memory://{folder.name}"
    pq.write_table(pa.table({"text": POOL}), "a.parquet")
    store.put("a.parquet", f"{root}/t/y=1/a.parquet")
    ls, errors = type(store).ls, [ConnectionError, PermissionError]

    def failing(self, path, **options):
        if path.endswith("/t"):
            raise errors[0]("no listing")
        return ls(self, path, **options)

    monkeypatch.setattr(type(store), "ls", failing)
    with pytest.raises(DataError, match="no listing"):
        Corpus(f"{root}/t/y=1")
    del errors[0]  # a user may have the right to one partition alone
    assert texts(Corpus(f"{root}/t/y=1")) == POOL
