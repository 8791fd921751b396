"""What selector writes inside a pool's folder does not become pool."""

import fsspec
import pytest
from samples import POOL, snapshot, write_lines
from test_output_folders import store  # noqa: F401

from selector import Corpus, Selector, UsageError

FIT = "--method ce-diff --target target.txt"


@pytest.fixture(autouse=True)
def data(folder):
    write_lines("data/a.txt", POOL[:200])
    write_lines("data/more/b.txt", POOL[200:])


def texts(path):
    return [text for batch in Corpus(path).batches(None) for text in batch.texts()[0].texts()]


@pytest.mark.parametrize(
    "command",
    [
        "select --pool data -k 9 -o data/best/ --weights data/best/w.txt",
        "select --pool data -k 9 -o data/more/deep/best/ --work-dir data/work",
        "select --pool data -k 9 --each -o data/each --scores data/each/scores",
        "schedule --pool data --epochs 2 -o data/epochs",
        "mix --source data/a.txt data/more --tokens 200 -o data/mixture",
        "fit --pool data -o model --arpa data/lms",
    ],
)
def test_an_output_folder_inside_the_pool_is_passed_over(cli, caplog, command):
    for _ in range(2):
        cli(f"{command} {FIT}")
    for pool in ("data", "data/*", "data/**/*.txt", "./data/"):
        assert texts(pool) == POOL
    assert "passed over as selector's own output" in caplog.text


def test_so_it_is_in_a_store(cli, store):  # noqa: F811
    fsspec.filesystem("memory").put("data", "/data", recursive=True)
    for _ in range(2):
        cli(f"select {FIT} --pool memory://data -k 9 -o memory://data/best/")
    assert texts("memory://data") == texts("memory://data/**/*.txt") == POOL
    assert len(texts("memory://data/best")) == 9
    assert "part of the pool" in cli(f"score {FIT} --pool memory://data -o memory://data/s.txt", status=2).err


def test_outputs_that_are_asked_for_are_read(cli):
    cli(f"select {FIT} --pool data -k 9 -o runs/a/ --weights runs/a/w.txt")
    cli(f"select {FIT} --pool data -k 5 -o runs/b/")
    assert [len(texts(pool)) for pool in ("runs/a", "runs/a/*", "runs", "runs/*/*.txt")] == [9, 9, 14, 14]
    assert "part of the pool" in cli(f"select {FIT} --pool runs -k 3 -o runs/c/", status=2).err
    cli(f"select {FIT} --pool runs/a -k 3 -o runs/a/finer/")
    assert len(texts("runs/a")) == 9


def test_a_file_that_someone_put_beside_an_output_is_pool(cli):
    cli(f"select {FIT} --pool data -k 9 -o data/z/")
    write_lines("data/z/theirs.txt", ["theirs"])
    write_lines("data/more/_manifest.json", ['{"files": ["b.txt"], "shards": [{"name": "b.txt"}]}'])
    assert texts("data") == [*POOL, "theirs"]


@pytest.mark.parametrize(
    ("rest", "status"),
    [
        ("select -k 9 --pool data -o data/best.txt", 2),
        ("select -k 9 --pool data --weights ./data/more/w.npy", 2),
        ("score --pool data/*.txt -o data/scores.txt", 2),
        ("fit --pool data/* -o data/more/model", 2),
        ("score --pool data/*.txt -o data/scores.npy", 0),
        ("score --pool data -o data/_scores.txt", 0),
        ("score --pool data/a.txt -o data/scores.txt", 0),
        ("score --pool data/more -o data/more.txt", 0),
    ],
)
def test_a_lone_file_is_refused_where_it_would_become_pool(cli, rest, status):
    before = snapshot()
    outcome = cli(f"{rest} {FIT}", status=status)
    assert (snapshot() == before) == ("part of the pool next time" in outcome.err) == bool(status)


def test_so_it_is_from_python():
    with pytest.raises(UsageError, match="part of the pool"):
        Selector("ce-diff").fit("target.txt", "data").select("data", k=5).write("data/best.txt")
