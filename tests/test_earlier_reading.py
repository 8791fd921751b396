"""Release 0.1.0 scored a chat's system prompt, and read one field of a test set. Its work directories go on."""

import json
import tarfile
from pathlib import Path

import pytest
from samples import read_objects, snapshot, write_objects

from selector.scan import piece

SCORE = "score --field messages --pool bare.jsonl prompted.jsonl --model"


@pytest.fixture
def again(cli):
    """Runs the command that made a work directory."""
    with tarfile.open(Path(__file__).parent / "stored/chats-1.tar.xz") as archive:
        archive.extractall(filter="data")
    return lambda name, *more, status=0: cli(Path(f"{name}.command").read_text(), *more, status=status)


@pytest.fixture
def scored(monkeypatch):
    """The number of the file of each batch that a model has scored."""
    files, real = [], piece._scored

    def call(batches, *more):
        files.extend(batch.file for batch in batches)
        return real(batches, *more)

    monkeypatch.setattr(piece, "_scored", call)
    return files


@pytest.mark.parametrize("name", ["plain", "each", "labelled"])
def test_a_finished_run_gives_what_it_gave(again, scored, name):
    before = snapshot()
    Path(f"{name}.txt").unlink()
    again(name)
    assert before.items() <= snapshot().items() and not scored


@pytest.mark.parametrize(("missing", "again_scored"), [(0, [0, 1]), (1, [1])])
def test_a_stopped_run_keeps_only_the_scores_of_records_that_are_read_alike(cli, again, scored, missing, again_scored):
    earlier = Path("plain.txt").read_bytes()
    next(Path("plain").glob(f"scores-*/{missing:06}-*")).unlink()
    assert ("scored again" in again("plain").err) == (missing == 0)
    assert scored == again_scored
    assert "scored again" not in again("plain").err and scored == again_scored
    assert Path("plain.txt").read_bytes() == cli(f"{SCORE} plain/model").out != earlier


@pytest.mark.parametrize(
    ("name", "file", "fact"),
    [
        ("plain", "target.jsonl", "the target"),
        ("plain", "avoid.jsonl", "the text to avoid"),
        ("tuned", "target.jsonl", "the target"),
        ("excluding", "test.jsonl", "--exclude"),
    ],
)
def test_a_text_that_did_change_is_refused(again, name, file, fact):
    chats = read_objects(file)
    chats[0]["messages"][-1]["content"] += " more"
    write_objects(file, chats)
    assert f"{fact} has changed" in again(name, status=1).err


def test_a_changed_option_is_not_put_down_to_the_reading(again):
    complaint = again("plain", "--seed", 1, status=1).err
    assert "--seed has changed" in complaint and "0.1.0" not in complaint


@pytest.mark.parametrize("name", ["tuned", "excluding"])
def test_a_search_goes_on_from_its_trials_as_they_measure_today(again, name):
    """A search's first proposals are random, so a fresh one tries the same weights."""
    path = Path(name, "trials.json")
    before = json.loads(path.read_text())
    assert "Going on from the 3 trials" in again(name, "--trials", 4).err
    again(name, "--trials", 4, "--work-dir", "fresh")
    after = json.loads(path.read_text())
    assert [trial["weights"] for trial in after[:3]] == [trial["weights"] for trial in before]
    assert after == json.loads(Path("fresh/trials.json").read_text())
