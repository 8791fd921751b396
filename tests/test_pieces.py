"""Reading a corpus in pieces, windows and shards, and writing a folder."""

import codecs
import gzip
import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import POOL, read_lines, read_objects, snapshot, write_lines, write_objects

from selector import Corpus
from selector.corpus.excerpt import draw_sample
from selector.corpus.sampling import Reservoir
from selector.threads import Threads

FIT = "--method ce-diff --target target.txt --pool"


def texts(corpus):
    return [text for batch in corpus.batches(None) for text in batch.texts()[0].texts()]


def store(name, lines):
    if name.endswith(".parquet"):
        pq.write_table(pa.table({"text": lines}), name, row_group_size=len(lines) // 7)
    elif name.endswith(".csv"):
        write_lines(name, ["n,text", *(f'{n},"{line}"' for n, line in enumerate(lines))])
    elif ".jsonl" in name:
        write_objects(name, [{"text": line} for line in lines])
    else:
        write_lines(name, lines, encoding="utf-16" if "wide" in name else "utf-8")
    if name.endswith(".gz"):
        Path(name).write_bytes(gzip.compress(Path(name).read_bytes()))
    return name


NAMES = ["a.txt", "wide.txt", "a.jsonl", "a.jsonl.gz", "packed.jsonl", "a.csv", "a.parquet"]


@given(
    st.lists(st.sampled_from([b"a", b"bc d", b"\n", b"\r\n", b"\r", "é".encode(), codecs.BOM_UTF8])), st.integers(1, 30)
)
def test_pieces_cut_anywhere_give_the_files_records(tmp_path_factory, parts, size):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes(b"".join(parts))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("selector.files.sources.MIN_PIECE_BYTES", size)
        assert [text for piece in Corpus(path).pieces() for text in texts(piece)] == texts(Corpus(path))


@pytest.mark.parametrize("name", NAMES)
def test_every_format_is_read_once_through_pieces_and_shards(folder, tiny_blocks, name):
    store(name, POOL)
    if "packed" in name:
        Path(name).write_bytes(gzip.compress(Path(name).read_bytes()))
    corpus = Corpus([name, name])
    assert [text for piece in corpus.pieces() for text in texts(piece)] == POOL * 2
    shards = [texts(corpus.shard(number, 4)) for number in range(1, 5)]
    assert sum(shards, []) == POOL * 2
    assert name not in ("a.txt", "a.jsonl", "a.parquet") or all(150 < len(shard) < 350 for shard in shards)


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.parquet", "a.jsonl.gz"])
def test_a_huge_pool_is_sampled_from_a_bounded_part(folder, tiny_blocks, monkeypatch, name):
    """The pool is sorted, and its later records are longer."""
    monkeypatch.setattr("selector.corpus.excerpt.WHOLE_PASS_BYTES", 1000)
    monkeypatch.setattr("selector.formats.detect.HEAD_BYTES", 700)
    monkeypatch.setattr("selector.files.compression.INPUT_BYTES", 100)
    monkeypatch.setattr("selector.files.sources.WINDOWS", 100)
    monkeypatch.setattr("selector.corpus.excerpt.WHOLE_PASS_OF_FEW_BYTES", 1000)
    nbytes = 10_000 if name.endswith(("gz", "parquet")) else 50_000
    monkeypatch.setattr("selector.corpus.excerpt.WINDOWS_BYTES", nbytes)
    monkeypatch.setattr("selector.corpus.excerpt.OVERSAMPLING", 0)
    lines = [f"{n} " + "x" * (n // 1000) for n in range(40_000)]
    corpus = Corpus([store(f"{n}{name}", lines[n * 10_000 :][:10_000]) for n in range(4)])
    first, again = (draw_sample(corpus, Reservoir(0, 400, 10**9), "", Threads(workers)) for workers in (1, 2))
    numbers = [int(text.split()[0]) for text in first.sides()[0].texts()]
    assert first.sides()[0].texts() == again.sides()[0].texts() and len(set(numbers)) >= 300
    assert len({number // 10_000 for number in numbers}) == 4
    if not name.endswith(".gz"):  # which can be read only from its start
        assert sum(len(texts(part)) for part in corpus.windows(0, nbytes)) < 5000
        assert np.mean(numbers) == pytest.approx(20_000, rel=0.1) and first.population == pytest.approx(40_000, rel=0.1)


def test_a_bad_record_in_a_later_piece_can_be_found(cli, tiny_blocks, monkeypatch):
    lines = [json.dumps({"text": text}) for text in POOL]
    cli(f"fit {FIT} pool.txt -o model")
    write_lines("bad.jsonl", [*lines[:450], "{", *lines[450:]])
    for options in ("--shard 2/2", "--workers 1", "--workers 3", "--work-dir work"):
        assert "bad.jsonl, line 451: broken" in cli(f"score --model model --pool bad.jsonl {options}", status=1).err
    monkeypatch.setattr("selector.formats.lines.COUNTED_BYTES", 100)
    words = (
        cli("score --model model --pool bad.jsonl --shard 2/2", status=1).err.replace(",", "").replace(":", "").split()
    )
    start, line = (int(words[words.index(key) + 1]) for key in ("byte", "line"))
    assert Path("bad.jsonl").read_bytes()[start:].split(b"\n")[line - 1] == b"{"


@pytest.mark.parametrize("command", ["score", "weights", "select --threshold 0"])
def test_shards_outputs_join_into_the_whole(cli, tiny_blocks, command):
    cli(f"fit {FIT} pool.txt -o model")
    whole = f"{command} --model model --pool pool.txt"
    assert b"".join(cli(whole, "--shard", f"{n}/3").out for n in (1, 2, 3)) == cli(whole).out
    assert cli(whole, "--shard", "999/999").out == b""


def test_a_shard_refuses_what_needs_the_whole_pool(cli):
    cli(f"fit {FIT} pool.txt -o model")
    for options in ("1/2 -k 5", "1/2", "1/2 --threshold 0 --dedup", "0/2 --threshold 0", "3 --threshold 0"):
        assert "--shard" in cli(f"select --model model --pool pool.txt --shard {options}", status=2).err
    assert "needs a --model" in cli(f"weights {FIT} pool.txt --shard 1/2", status=2).err


def test_a_file_or_shard_without_records_gives_a_readable_output(cli):
    pq.write_table(pa.table({"text": pa.array([], pa.string())}), "0.parquet")
    cli(f"fit {FIT} pool.txt -o model")
    cli(
        "select --model model -k 9 -o out/ --pool 0.parquet", store("a.parquet", POOL), write_lines("b.csv", ["n,text"])
    )
    cli("select --model model --threshold 0 --shard 9/9 -o none.parquet --pool a.parquet")
    assert [len(pq.read_table(name)) for name in ("out/0.parquet", "out/a.parquet", "none.parquet")] == [0, 9, 0]
    assert read_lines("out/b.csv") == ["n,text"]


def test_windows_take_as_much_of_a_file_that_cannot_be_split(folder, monkeypatch):
    monkeypatch.setattr("selector.files.sources.WINDOWS", 10)
    lines, table = (
        len(texts(part)) for part in Corpus([store("a.txt", POOL), store("a.csv", POOL)]).windows(0, 10_000)
    )
    assert table == pytest.approx(lines, rel=0.4)


@pytest.mark.parametrize("order", ["pool", "rank"])
def test_a_folder_gets_each_files_share_of_the_global_choice(cli, tiny_blocks, order):
    os.mkdir("in")
    for name, lines in {"in/a.jsonl.gz": POOL[:200], "in/b.csv": ["zzz"], "in/c.jsonl": POOL[200:]}.items():
        store(name, lines)
    Path("in/bb.jsonl").touch()
    write_lines("flat.txt", [*POOL[:200], "zzz", *POOL[200:]])
    flat = cli(f"select {FIT} flat.txt -k 60 --order {order} --weights flat.w").lines
    expected = sorted(zip(flat, map(float, read_lines("flat.w"))), key=lambda both: both[0] not in POOL[:200])
    for _ in range(2):  # a second run replaces the first
        cli(f"select {FIT} in -k 60 --order {order} -o out/ --weights w.txt --annotate")
    assert list(zip(texts(Corpus("out")), map(float, read_lines("w.txt")))) == expected
    tail = read_objects("out/c.jsonl")
    assert [(row["text"], row["weight"]) for row in tail] == expected[-len(tail) :]
    assert read_lines("out/b.csv") == ["n,text,score,weight"]
    shards = json.loads(Path("out/_manifest.json").read_text())["shards"]
    assert [(each["records"], each["source_records"]) for each in shards] == [
        (60 - len(tail), 200),
        (0, 1),
        (0, 0),
        (len(tail), 300),
    ]
    assert {each["name"]: each["bytes"] for each in shards} == {
        p.name: p.stat().st_size for p in Path("out").glob("[!_.]*")
    }


def test_a_folder_is_never_mixed_with_other_files_or_left_half_written(cli):
    write_lines("other/old.txt", ["x"])
    write_lines("in/a.txt", POOL)
    write_lines("bad.jsonl", ["{"])
    cli(f"fit {FIT} in -o model")
    before = snapshot()
    assert "holds other files" in cli(f"select {FIT} in -k 5 -o other", status=2).err
    assert "is an input" in cli(f"select {FIT} in -k 5 -o in", status=2).err
    assert "broken JSON" in cli("select --model model --pool in bad.jsonl -k 5 -o out/", status=1).err
    assert snapshot() == before and not os.path.exists("out")
