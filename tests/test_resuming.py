import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from samples import COURT, KITCHEN, POOL, SELECTOR, TARGET, sentences, write_lines, write_objects

from selector import DataError, Selector
from selector.scan import piece

SELECT = "select --method ce-diff --target target.txt --pool pool.txt"


@pytest.fixture
def scored(monkeypatch, tiny_blocks):
    """The sizes of the batches scored; and once they sum to `scored.limit`, Ctrl-C."""

    class Sizes(list):
        limit = float("inf")

    def counting(batches, *more, call=piece._scored):
        if sum(sizes) >= sizes.limit:
            raise KeyboardInterrupt
        sizes.extend(map(len, batches))
        return call(batches, *more)

    sizes = Sizes()
    monkeypatch.setattr(piece, "_scored", counting)
    monkeypatch.setattr("selector.scan.saved_rows.SAVE_BYTES", 700)
    return sizes


@pytest.mark.parametrize("pool", ["pool.txt", "pool.csv", "a.txt b.txt --pool-pair pool.txt --target-pair target.txt"])
def test_an_interrupted_run_goes_on_within_one_file(cli, scored, pool):
    write_lines("pool.csv", ["text", *(f'"{line}"' for line in POOL)])
    write_lines("a.txt", POOL[:77]), write_lines("b.txt", POOL[77:])
    command = f"score --method ce-diff --target target.txt --workers 1 --pool {pool}"
    expected = cli(command).out
    scored.clear()
    scored.limit = 300
    cli(command, "--work-dir", "work", status=130)
    scored.limit = float("inf")
    assert cli(command, "--work-dir", "work").out == expected and 500 <= sum(scored) < 540


@pytest.mark.parametrize(
    "choice",
    [
        "--fraction 0.5",
        "",
        "--tokens 900 --dedup",
        "-k 40 --sample",
        "-k 40 --stratify kind",
        "-k 40 --cover --exclude test.txt",
    ],
)
def test_shards_are_scored_once_and_any_cut_gives_what_one_run_gives(cli, scored, choice):
    write_objects("pool.jsonl", [{"text": text, "kind": n % 3} for n, text in enumerate(POOL)])
    write_lines("test.txt", POOL[:250])
    cli("fit --method ce-diff --target target.txt --pool pool.jsonl -o model")
    for number in (2, 1, 3):
        cli(f"score --model model --pool pool.jsonl --work-dir work --shard {number}/3")
    command = f"select --model model --pool pool.jsonl {choice} --weights"
    resumed = cli(command, "a.txt", "--work-dir", "work")
    assert sum(scored) == len(POOL)
    assert resumed.out == cli(command, "b.txt").out and Path("a.txt").read_bytes() == Path("b.txt").read_bytes()


def test_damaged_scores_are_made_again(cli, scored):
    expected = cli(f"{SELECT} -k 99 --work-dir work").out
    first, second, *_ = sorted(Path("work").rglob("*.npz"))
    first.write_bytes(first.read_bytes()[:-30])
    second.write_bytes(second.read_bytes().replace(b"<f4", b"<i4"))
    assert cli(f"{SELECT} -k 99 --work-dir work").out == expected and 500 < sum(scored) < 600


def test_a_change_is_noticed_and_named(cli):
    command = f"{SELECT} -k 5 --work-dir work"
    cli(command)
    cli(command, "--workers", 1, "--min-ess", 0.2)
    for option, value in {"--seed": 1, "--ngram-order": 3, "--format": "text"}.items():
        assert f"{option} has changed" in cli(command, option, value, status=1).err
    cli("fit --method tvo --target target.txt --pool pool.txt -o model")
    assert "the model has changed" in cli("score --model model --pool pool.txt --work-dir work", status=1).err
    write_lines("target.txt", TARGET[1:])
    assert "the target has changed" in cli(command, status=1).err
    write_lines("target.txt", TARGET)
    assert "--header has changed" in cli(command, "--no-header", status=1).err
    before = os.stat("pool.txt")
    write_lines("pool.txt", POOL[::-1])
    os.utime("pool.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "pool.txt (file 1 of the pool) has changed" in cli(command, status=1).err
    assert "holds other files" in cli(f"{SELECT} --work-dir .", status=2).err


def test_a_run_goes_on_once_its_error_is_remedied(cli, scored):
    write_lines("bad.jsonl", [*(json.dumps({"body": text}) for text in POOL), "{"])
    cli("fit --method ce-diff --target target.txt --pool pool.txt -o model")
    command = "score --model model --pool bad.jsonl --workers 1 --work-dir work"
    assert "no field 'text'" in cli(command, status=1).err
    assert "broken JSON" in cli(command, "--field", "body", status=1).err
    assert len(cli(command, "--field", "body", "--on-error", "skip").lines) == 501 and sum(scored) < 560
    assert "1 bad records" in cli(command, "--field", "body", status=1).err


def test_only_different_shards_share_a_directory(cli):
    with Selector("ce-diff", work_dir="work", shard="1/2").fit("target.txt", "pool.txt"):
        for shard in (None, "1/2"):
            with pytest.raises(DataError, match="another run is using work"):
                Selector("ce-diff", work_dir="work", shard=shard).fit("target.txt", "pool.txt")
        Selector("ce-diff", work_dir="work", shard="2/2").fit("target.txt", "pool.txt").close()
    cli(f"{SELECT} --work-dir work")


def test_kills_lose_nothing_and_leave_nothing(cli):
    write_lines("big.txt", (sentences(KITCHEN, 500, 1) + sentences(COURT, 1500, 2)) * 100)
    command = "select --method ce-diff --target target.txt --pool big.txt --fraction 0.4 -o".split()
    cli(" ".join(command), "expected.txt")
    for pieces in random.Random(0).sample(range(1, 60, 10), 3):
        run = subprocess.Popen([*SELECTOR, *command, "got.txt", "--work-dir", "work"], stdin=subprocess.DEVNULL)
        while run.poll() is None and len(list(Path("work").glob("*/*.npz"))) < pieces:
            time.sleep(0.002)
        run.kill()
        assert run.wait() == -signal.SIGKILL and not os.path.exists("got.txt")
    cli(" ".join(command), "got.txt", "--work-dir", "work")
    assert Path("got.txt").read_bytes() == Path("expected.txt").read_bytes() and not list(Path().rglob("*.partial"))
