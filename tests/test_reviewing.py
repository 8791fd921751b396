"""`selector review`, in a real pseudo-terminal."""

import os
import re
import shlex
import signal
import subprocess

import numpy as np
import pexpect
import pytest
from samples import IS_OF, SELECTOR, SUBJECTS, read_objects, write_lines, write_objects
from test_guiding import BOTH, INPUTS

from selector.evaluation.review import Review

STYLES = re.compile(r"\x1b\[[\d;?]*[mhlK]")
JOB = f"review {INPUTS} --labelled labels.jsonl"
TRUTH = dict(zip(SUBJECTS, IS_OF["kitchen"].tolist()))


@pytest.fixture(autouse=True)
def files(folder):
    write_lines("subjects.txt", SUBJECTS)
    write_lines("both.txt", BOTH)


class Terminal(pexpect.spawn):
    def __init__(self, job):
        program, *arguments = *SELECTOR, *shlex.split(job)
        environment = os.environ | {"TERM": "xterm"}
        super().__init__(program, arguments, 300, env=environment, encoding="utf-8", dimensions=(24, 200))

    def shown(self):
        """Wait for the question, and return the record's first line."""
        self.expect(r"\[q\]uit")
        self.screen = STYLES.sub("", self.before).replace("\r", "")
        return re.search(r" (?:likely|doubtful|from afield) \n(.*)", self.screen)[1]

    def leave(self, key="q"):
        """Return the last line that it prints."""
        self.send(key)
        self.expect(pexpect.EOF)
        self.close()
        assert self.exitstatus == 0, self.before
        return STYLES.sub("", self.before).splitlines()[-1]


def labels():
    return {each["text"]: each["label"] for each in read_objects("labels.jsonl")}


@pytest.mark.slow
def test_keys_save_undo_and_skip_and_it_resumes_after_a_kill():
    terminal = Terminal(JOB)
    first = terminal.shown()
    assert set(re.search("For: (.*)", terminal.screen)[1].split(", ")) <= set(first.split())
    terminal.send("xy")
    second = terminal.shown()
    assert labels() == {first: True}
    terminal.send("u")
    assert terminal.shown() == first and labels() == {}
    terminal.send("N")
    assert terminal.shown() == second
    terminal.send("s")
    assert terminal.shown() not in (first, second) and labels() == {first: False}
    terminal.kill(signal.SIGKILL)
    terminal.close()

    terminal = Terminal(JOB)
    assert terminal.shown() != first and "1 labels, 0 yes" in terminal.screen
    assert terminal.leave("\x03") == f"selector select {INPUTS} --labelled labels.jsonl"


@pytest.mark.slow
def test_a_querys_command_has_a_budget_and_text_cannot_send_codes():
    codes = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e"
    write_objects("odd.jsonl", [{"text": f"{text} {codes}" + "\nline" * 30} for text in SUBJECTS[:200]])
    terminal = Terminal("review --query 'cooking; $(food)' --pool odd.jsonl --labelled labels.jsonl")
    assert terminal.shown().endswith(ascii(codes)[1:-1]) and not re.search("[\x1b\x07\x9b\u202e]", terminal.screen)
    terminal.expect(r"\[m\]ore \(16 lines\)")
    terminal.send("m")
    terminal.expect(r"\[m\]ore \(1 lines\)")
    _, *arguments = shlex.split(terminal.leave())
    assert arguments[1:3] == ["--query", "cooking; $(food)"] and arguments[-2:] == ["--fraction", "4%"]
    assert len(subprocess.run([*SELECTOR, *arguments], capture_output=True, check=True).stdout.splitlines()) == 8


def test_it_learns_as_it_goes_and_says_when_labels_stop_helping(monkeypatch):
    monkeypatch.setattr("selector.evaluation.review.PATIENCE_SECONDS", 60)
    with Review.opened({"target": "both.txt", "pool": "subjects.txt", "labelled": "labels.jsonl"}) as review:
        review._learning.result()
        questions, settled = [], []
        for _ in range(70):
            questions.append(review.question())
            review.answer(questions[-1], TRUTH[questions[-1].text])
            settled.append(review.progress().is_settled)
        assert not any(settled[:22]) and settled[-1]
        assert np.mean(review.progress().likely) > 0.75 and review.budget_needed() is None
    assert {each.kind for each in questions} == {"likely", "doubtful", "from afield"}
    assert labels() == {each.text: TRUTH[each.text] for each in questions} and len(labels()) == 70


def test_refusals(cli, monkeypatch):
    assert "needs a terminal" in cli(JOB, status=2).err
    monkeypatch.setattr("selector.cli.reviewing._has_terminal", lambda: True)
    for job, message in {
        f"review {INPUTS}": "give one local .jsonl file as --labelled",
        f"review {INPUTS} --labelled labels.csv": "give one local .jsonl file as --labelled",
        "review --pool subjects.txt --labelled labels.jsonl": "give a --target or a --query",
    }.items():
        assert message in cli(job, status=2).err
