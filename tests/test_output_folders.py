"""Folders that commands fill: whose they are, and what a rerun, a killed run and a second run do to them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import fsspec
import pytest
from samples import POOL, SELECTOR, TARGET, snapshot, write_lines

from selector import DataError
from selector.files.outputs import Outputs
from selector.scan.counts import Entry

FIT = "--method ce-diff --target target.txt"
COMMANDS = {
    "shards": (f"select {FIT} --pool in -k 20 -o {{}}/", "a.txt"),
    "each": (f"select {FIT} b.txt --each --pool in -k 20 -o {{}}", "target.txt"),
    "each's weights": (f"select {FIT} b.txt --each --pool in -k 20 -o other --weights {{}}", "b.weights.txt"),
    "schedule": (f"schedule {FIT} --pool in --epochs 3 -o {{}}", "epoch-03.txt"),
    "mix": (f"mix {FIT} --source in/a.txt in/b.txt --tokens 300 -o {{}}", "1-a.txt"),
    "arpa": (f"fit {FIT} --pool in -o /dev/null --arpa {{}}", "pool.arpa"),
}
SHORTEST = f"schedule {FIT} --pool in --epochs 1 -o out"


@pytest.fixture(autouse=True)
def inputs(folder):
    write_lines("in/a.txt", POOL[:200])
    write_lines("in/b.txt", POOL[200:])
    write_lines("b.txt", TARGET[::2])


def visible(folder):
    return sorted(name for name in os.listdir(folder) if not name.startswith("."))


@pytest.mark.parametrize("kind", COMMANDS)
def test_a_folder_with_anothers_files_is_refused_whatever_their_names(cli, kind):
    command, own_name = COMMANDS[kind]
    for number, name in enumerate([own_name, "_manifest.json", "_mix.json", "photo.png", "deep/a.txt"]):
        write_lines(f"de{number}/{name}", ['{"version": 1, "shards": [{"name": "a.txt"}], "files": ["a.txt"]}'])
        before = snapshot()
        assert f"de{number} holds other" in cli(command.format(f"de{number}"), status=2).err.replace("/ ", " ")
        assert snapshot() == before


@pytest.mark.parametrize("kind", COMMANDS)
def test_a_rerun_leaves_only_its_own_files(cli, kind):
    command, own_name = COMMANDS[kind]
    write_lines("out/README.md", ["mine"])
    for _ in range(2):
        cli(command.format("out"))
        assert own_name in visible("out")
    cli(SHORTEST)
    assert sorted(os.listdir("out")) == [".selector-files.json", "README.md", "epoch-01.txt"]


def test_fewer_targets_or_files_leave_none_of_the_others(cli):
    cli(f"select {FIT} b.txt --each --pool in -k 5 -o out --weights out/ --scores out/scores --summary out/s.json")
    cli(f"select {FIT} --each --pool in -k 5 -o out --scores out/scores")
    assert visible("out") == ["scores", "target.txt"] and visible("out/scores") == ["target.scores.txt"]
    cli(f"select {FIT} --pool in -k 5 -o best/ --weights best/w.npy")
    cli(f"select {FIT} --pool in/b.txt -k 5 -o best/")
    assert visible("best") == ["_manifest.json", "b.txt"]


def test_what_others_put_in_our_folder_is_never_lost(cli):
    cli(f"select {FIT} --pool in -k 5 -o out/")
    write_lines("out/notes.txt", ["mine"])
    before = snapshot()
    assert "such as notes.txt" in cli(SHORTEST, status=2).err
    assert snapshot() == before
    os.rename("out/notes.txt", "out/_notes.txt")
    assert "such as _notes.txt" in cli(SHORTEST, "--summary", "out/_notes.txt", status=2).err
    assert "is an input" in cli(SHORTEST.replace("--pool in", "--pool out"), status=2).err
    cli(SHORTEST)
    assert visible("out") == ["_notes.txt", "epoch-01.txt"]


@pytest.mark.parametrize(
    ("name", "manifest"),
    [
        ("_manifest.json", {"version": 1, "shards": [{"name": "old.txt", "source": "old.txt", "source_records": 1}]}),
        ("_mix.json", [{"source": "a", "written": {"file": "old.txt"}}, {"source": "b", "written": None}]),
    ],
)
def test_a_folder_of_the_last_release_is_ours(cli, name, manifest):
    write_lines("out/old.txt", ["old"])
    Path("out", name).write_text(json.dumps(manifest))
    cli(SHORTEST)
    assert visible("out") == ["epoch-01.txt"]


def fill(folder, names, content=b"new"):
    with Outputs() as outputs:
        claimed = outputs.claim_folder(folder)
        for name in names:
            outputs.open(claimed.path_of(name)).write(content)


@pytest.mark.parametrize("renames", range(4))
def test_a_run_that_is_killed_at_any_step_can_be_run_again(renames):
    fill("out", ["a.txt", "b.txt"], b"old")
    code = f"""
import itertools, os
from selector.files.outputs import Outputs
rename, count = os.replace, itertools.count()
os.replace = lambda *names: os._exit(9) if next(count) == {renames} else rename(*names)
with Outputs() as outputs:
    outputs.claim_folder("out")
    outputs.open("out/b.txt"), outputs.open("out/c.txt")
"""
    assert subprocess.run([SELECTOR[0], "-c", code]).returncode == 9
    is_whole = visible("out") == ["a.txt", "b.txt"] and Path("out/b.txt").read_bytes() == b"old"
    assert os.path.exists("out/.selector-files.json") == is_whole
    fill("out", ["d.txt"])
    assert sorted(os.listdir("out")) == [".selector-files.json", "d.txt"]


@pytest.fixture
def store():
    filesystem = fsspec.filesystem("memory")
    yield filesystem
    filesystem.store.clear()
    filesystem.pseudo_dirs[:] = [""]


@pytest.mark.parametrize("kind", COMMANDS)
@pytest.mark.parametrize("out", ["out", "memory://bucket/out"])
def test_a_second_run_at_once_is_refused(cli, store, kind, out):
    with Outputs() as outputs:
        outputs.open(outputs.claim_folder(out).path_of("first.txt")).write(b"first")
        assert "another run is writing to" in cli(COMMANDS[kind][0].format(out), status=1).err
    with fsspec.open(f"{out}/first.txt") as file:
        assert file.read() == b"first"


def test_a_remote_folder_is_guarded_and_renewed_too(cli, store):
    store.pipe("/bucket/de/a.txt", b"theirs")
    assert "holds other files" in cli(COMMANDS["shards"][0].format("memory://bucket/de"), status=2).err
    cli(COMMANDS["shards"][0].format("memory://bucket/out"))
    cli(SHORTEST.replace("out", "memory://bucket/out"))
    assert store.find("/bucket") == ["/bucket/de/a.txt", "/bucket/out/.selector-files.json", "/bucket/out/epoch-01.txt"]


def test_a_run_gives_way_to_one_that_finished_first_on_another_machine(store):
    fill("memory://elsewhere", ["a.txt"], b"theirs")
    with pytest.raises(DataError, match="another run has written"), Outputs() as outputs:
        outputs.open(outputs.claim_folder("memory://out").path_of("a.txt")).write(b"ours")
        store.copy("/elsewhere/", "/out", recursive=True)
    assert store.cat("/out/a.txt") == b"theirs" and len(store.find("/out")) == 2


def test_anothers_index_json_does_not_make_a_folder_an_index(cli):
    write_lines("vectors.jsonl", [json.dumps({"text": text, "v": [n, 1, n % 3]}) for n, text in enumerate(POOL)])
    write_lines("theirs/index.json", ['{"version": 2, "shards": []}'])
    assert "holds other files" in cli("index --pool vectors.jsonl --vector-field v -o theirs", status=2).err
    assert os.listdir("theirs") == ["index.json"]


def test_the_work_for_a_folder_is_linear_in_its_shards(cli, monkeypatch):
    """It is counted in look-ups of a file's counts."""
    lookups = []
    monkeypatch.setattr("selector.pipeline.folder.Entry", lambda *key: lookups.append(key) or Entry(*key))
    shutil.rmtree("in")
    for number in range(50):
        write_lines(f"in/{number:02}.txt", POOL[number::50])
    cli(COMMANDS["shards"][0].format("out"))
    assert len(visible("out")) == 51 and 50 <= len(lookups) <= 100


def test_a_new_volume_is_empty(cli):
    os.makedirs("out/lost+found")
    cli(SHORTEST)
    assert visible("out") == ["epoch-01.txt", "lost+found"]
