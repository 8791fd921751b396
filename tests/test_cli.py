import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import termios
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from samples import POOL, SELECTOR, TARGET, WANTED, messages, read_lines, snapshot, write_lines

from selector.cli.main import commands

BOTH = "--target target.txt --pool pool.txt"


def spawn(command, **popen):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*SELECTOR, *command.split()], **pipes | popen)


def test_subset_scores_and_weights_line_up(cli):
    scores = dict(zip(POOL, cli(f"score {BOTH}").numbers))
    run = cli(f"select {BOTH} -k 150 --scores s.txt --weights w.npy --summary run.json")
    assert [float(line) for line in read_lines("s.txt")] == [scores[line] for line in run.lines]
    assert run.lines == sorted(POOL, key=scores.get, reverse=True)[:150]
    weights = np.load("w.npy")
    assert weights.mean() == pytest.approx(1) and (np.diff(weights) <= 0).all()
    assert json.loads(Path("run.json").read_text())["selected"]["records"] == 150
    assert "exponent" in run.err and "effective sample size" in run.err


def test_the_automatic_cutoff_explains_itself_unless_quiet(cli):
    assert "of new text like the target" in cli(f"select {BOTH}").err
    assert cli(f"select {BOTH} --quiet").err == ""


@pytest.mark.parametrize("budget", ["-k 200", "--fraction 40%", "--tokens 2k", "--threshold -2"])
def test_workers_shards_and_block_sizes_change_nothing(cli, request, budget):
    command = f"select --target target.txt {budget} --sample-size 200 --weights w.txt"
    expected = cli(f"{command} --pool pool.txt --workers 1").out, read_lines("w.txt")
    request.getfixturevalue("tiny_blocks")
    shards = [write_lines(f"{n}.txt", POOL[n * 170 : n * 170 + 170]) for n in range(3)]
    assert (cli(f"{command} --workers 3 --pool", *shards).out, read_lines("w.txt")) == expected


def test_a_pipe_gives_what_the_file_gives(cli):
    process = spawn("select --target target.txt --fraction 0.2")
    assert process.communicate(Path("pool.txt").read_bytes())[0] == cli(f"select {BOTH} --fraction 0.2").out


def test_a_model_answers_a_pipe_before_it_closes(cli):
    cli(f"fit {BOTH} -o model")
    with spawn("select --model model --threshold -99") as process:
        process.stdin.write(b"whisk the butter\n")
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 120)[0]
        assert process.stdout.readline() == b"whisk the butter\n"


def test_weights_from_a_model_agree_across_shards(cli):
    cli(f"fit {BOTH} -o model")
    whole = cli("weights --model model --pool pool.txt").numbers
    assert cli("weights --model model --pool", write_lines("part.txt", POOL[:20])).numbers == whole[:20]
    assert np.mean(whole) == pytest.approx(1)


def test_odd_lines_come_out_byte_for_byte(cli):
    odd = [f"salt{mark}judge\n".encode() for mark in "\r\0\v\f\x85\u2028"] + [b"dos\r\n", b"caf\xe9\n"]
    Path("pool.txt").write_bytes(b"".join(odd) + b"\n \t\nlast")
    run = cli(f"select {BOTH} -k 99 --order pool")
    assert run.out == b"".join(odd) + b"last\n"
    assert run.err.count("Windows-1252") == 1 and "2 without tokens" in run.err
    assert [weight > 0 for weight in cli(f"weights {BOTH}").numbers] == [True] * 8 + [False, False, True]


def test_pairs_stay_together(cli, tiny_blocks):
    write_lines("target.b", [line.upper() * 2 for line in TARGET])
    write_lines("pool.b", [line.upper() * 2 for line in POOL])
    command = f"select {BOTH} --target-pair target.b --pool-pair pool.b -o a.txt --output-pair b.txt"
    for budget in ("-k 100", "--fraction 0.2"):
        cli(f"{command} {budget}")
        assert [line.upper() * 2 for line in read_lines("a.txt")] == read_lines("b.txt")
        assert len(set(read_lines("a.txt")) & set(WANTED)) > 95
    write_lines("pool.b", POOL[:-1])
    assert "pool.txt has 500 records but its pair pool.b has 499" in cli(command, status=1).err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--target target.txt --pool nowhere.txt", 1, "nowhere.txt: no such file"),
        ("--target empty.txt --pool pool.txt", 1, "the target is empty"),
        ("--target blank.txt --pool pool.txt", 1, "have no text"),
        ("--target target.txt --pool empty.txt", 1, "the pool is empty"),
        ("--model target.txt --pool pool.txt", 1, "target.txt is damaged or is not a selector model"),
        (f"{BOTH} --weights no/such/folder.txt", 1, "no/such/folder.txt: No such file"),
        (f"{BOTH} --weights /dev/full", 1, "/dev/full: No space"),
        (f"{BOTH} --max-record-size 20", 1, "line 1: the record is longer than 20 bytes"),
        (f"{BOTH} --weights ./pool.txt", 2, "pool.txt is an input"),
        (f"{BOTH} --weights old.txt", 2, "two outputs"),
        (f"{BOTH} -k 0", 2, "at least 1"),
        (f"{BOTH} -k many", 2, "not a whole number"),
        (f"{BOTH} --fraction 5", 2, "at most 1"),
        (f"{BOTH} --min-ess 2", 2, "from 0 to 1"),
        (f"{BOTH} --output-pair b.txt", 2, "needs --pool-pair"),
        ("--target target.txt", 2, "give a --pool"),
        ("--pool pool.txt", 2, "give a --target"),
        ("--target --pool pool.txt", 2, "--target needs a value"),
        ("--frobnicate", 2, "No such option"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(cli, arguments, status, message):
    for name, lines in {"empty.txt": [], "blank.txt": ["", " "], "old.txt": ["an earlier result"]}.items():
        write_lines(name, lines)
    before = snapshot()
    said = cli(f"select -o old.txt {arguments}", status=status).err
    assert message in said and said.count("\n") == 1
    assert snapshot() == before


def test_links_and_fifos_are_written_through(cli):
    expected = cli(f"select {BOTH} -k 5").out
    os.symlink(write_lines("real.txt", ["old"]), "link.txt")
    cli(f"select {BOTH} -k 5 -o link.txt")
    assert os.path.islink("link.txt") and Path("real.txt").read_bytes() == expected
    os.mkfifo("fifo")
    got = []
    reader = threading.Thread(target=lambda: got.append(Path("fifo").read_bytes()))
    reader.start()
    cli(f"select {BOTH} -k 5 -o fifo")
    reader.join()
    assert got == [expected] and Path("fifo").is_fifo()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129)])
def test_a_signal_leaves_nothing_behind(cli, folder, number, status):
    cli(f"fit {BOTH} -o model")
    before = snapshot()
    with spawn("score --model model -o out.txt", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        process.stdin.write(Path("pool.txt").read_bytes())
        process.stdin.flush()
        while process.poll() is None and not any(path.stat().st_size for path in folder.glob(".*.partial")):
            time.sleep(0.02)
        process.send_signal(number)
        assert (process.wait(), messages(process.stderr.read())) == (status, b"")
    assert snapshot() == before


def test_a_closed_pipe_ends_quietly(folder):
    with spawn(f"select {BOTH} -k 400") as process:
        process.stdout.close()
        assert (messages(process.stderr.read()), process.wait()) == (b"", 0)


def test_a_terminal_gets_a_progress_bar_with_a_rate(cli):
    cli(f"fit {BOTH} -o model")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    with spawn("score --model model -o out.txt", stderr=terminal) as process:
        shown = b""
        while b"B/s" not in shown and process.poll() is None:
            process.stdin.write(b"salt\n")
            process.stdin.flush()
            shown += os.read(screen, 1000) if select.select([screen], [], [], 0.4)[0] else b""
    assert b"scoring" in shown


def test_help_has_examples_and_imports_nothing_heavy():
    code = "import sys; from selector.cli.main import run; run(['select', '--help']); assert 'numpy' not in sys.modules"
    assert b"Examples:" in subprocess.check_output([sys.executable, "-c", code])


def test_ctrl_c_inside_a_kernel_is_still_ctrl_c(cli, monkeypatch):
    def interrupted(*arguments):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    monkeypatch.setattr("selector.formats.lines.find_lines", interrupted)
    assert not cli("score --target target.txt --pool pool.txt", status=130).err


def test_help_groups_selects_options_with_the_usual_ones_first(cli):
    text = cli("select --help").out.decode()
    titles = re.findall(r"(?m)^([A-Z]\w+).*:$", text)
    assert titles[:5] == ["Input", "Budget", "Output", "Method", "Guiding"]
    assert re.findall(r"(?m)^  (-[-\w]+)", text)[:5] == ["--target", "--query", "--pool", "--model", "-k"]
    assert "--pool-pair" in text.partition("Sentence pairs:")[2].partition("\n\n")[0]


@pytest.mark.parametrize("name", commands.commands)
def test_the_short_help_has_examples_and_the_usual_options(name, cli):
    brief, whole = (cli(f"{name} {flag}").out.decode() for flag in ("-h", "--help"))
    shown, everything = (re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", text) for text in (brief, whole))
    assert 3 <= len(shown) <= 18 and set(shown) < set(everything)
    assert 1 <= len(re.findall(r"(?m)^    (?!  ).*selector ", brief)) <= 2
    assert {option.opts[-1] for option in commands.commands[name].params if option.required} <= set(shown)


@pytest.mark.parametrize("command", ["select", "select -k 9", "score", "fit -o a.model", "schedule --epochs 2 -o e"])
@pytest.mark.parametrize("target", ["target.txt", "pool.txt", "two.txt"])
def test_messages_have_no_jargon_unless_weights_are_asked_for(command, target, cli):
    write_lines("two.txt", TARGET[:2])
    has_no_cutoff = command == "select" and target != "target.txt"
    said = cli(f"{command} --target {target} --pool pool.txt", status=int(has_no_cutoff)).err
    assert said and not re.search("β|[Ee]xponent|[Hh]eld.out|AUC", said)
