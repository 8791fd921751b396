"""The file in which a reviewer's or a judge's answers are saved as they come: JSON Lines that `--labelled` reads."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from selector.corpus.side import as_paths
from selector.errors import DataError, UsageError
from selector.files.paths import input_status
from selector.files.places import locked
from selector.files.urls import is_remote
from selector.model.labels import Labelled, read_label
from selector.text.text import Text

SUFFIX = ".jsonl"
NOTES = ("judge", "out_of", "check")  # the fields of an `Answer` after its label


class Answer(NamedTuple):
    text: str
    label: float  # as `read_label` has it
    judge: str | None = None
    out_of: int | None = None  # the highest grade, if the judge was told one
    is_check: bool = False  # of a finished subset, so that a rerun must not learn from it


def as_answer_file(labelled: Any) -> Path | None:
    """Return the file that `--labelled` names, if answers can be added to it."""
    paths = as_paths(labelled)
    is_one = len(paths) == 1 and os.fspath(paths[0]).endswith(SUFFIX) and not is_remote(paths[0])
    return Path(paths[0]) if is_one and not set("*?") & set(os.fspath(paths[0])) else None


def has_own_scale(path: Path) -> bool:
    """Whether a judge's answers in it say what they are out of, which the highest of them need not show."""
    with path.open("rb") as file:
        return any(b', "out_of": ' in line for line in file)


def check_apart_from(path: Path, inputs: list[os.stat_result]) -> None:
    if any(os.path.samestat(own, other) for own in input_status(path) for other in inputs):
        raise UsageError(f"answers would be added to {path}, which is an input too; give another file as --labelled")


def read_answers(path: Path, label_field: str) -> list[Answer]:
    if label_field in ("text", *NOTES):
        raise UsageError(f"saved answers have a field '{label_field}' of their own; give another --label-field")
    answers = []
    for number, line in enumerate(path.read_bytes().split(b"\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            judge, out_of, is_check = map(row.get, NOTES)
            label = read_label(str(row[label_field]))
            answer = Answer(row["text"], label, judge and str(judge), out_of and int(out_of), bool(is_check))
        except (AttributeError, LookupError, TypeError, ValueError):
            answer = Answer("", np.nan)
        if np.isnan(answer.label) or not isinstance(answer.text, str):
            raise DataError(
                f"{path}, line {number}: answers are added to this file, so each line must be JSON in UTF-8, with a "
                f"'text' and a number, true or false as its '{label_field}'; mend the line, or give another file"
            )
        answers.append(answer)
    return answers


def labelled_by(answers: list[Answer]) -> Labelled:
    text = Text.of(answer.text for answer in answers)
    return Labelled(text, np.array([answer.label for answer in answers])).take(np.flatnonzero(text.counts))


def grades_of(answers: list[Answer]) -> Labelled:
    """Each judge has its own scale, and people's labels come last. One that is far off, such as 999, is no grade."""
    grades = []
    for judge, out_of in [*dict.fromkeys((each.judge, each.out_of) for each in answers if each.judge), (None, None)]:
        own = labelled_by([each for each in answers if (each.judge or None) == judge])
        grades.append(own.as_grades((0, out_of)) if out_of else own.without_strays().as_grades())
    return Labelled.concat(grades)


class AnswerFile:
    def __init__(self, file: IO[bytes], saved: list[Answer], label_field: str) -> None:
        self.answers, self._file, self._label_field = saved, file, label_field
        self._starts: list[int] = []  # of the lines that were added

    @classmethod
    @contextlib.contextmanager
    def opened(cls, path: Path, label_field: str) -> Iterator["AnswerFile"]:
        complaint = f"another run is adding answers to {path}; wait for it, or give another file as --labelled"
        with path.open("a+b") as file, locked(path.with_name(f".{path.name}.lock"), complaint, stays=False):
            saved = read_answers(path, label_field)
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            if file.read() not in (b"", b"\n"):
                file.write(b"\n")
            yield cls(file, saved, label_field)

    def add(self, answer: Answer) -> None:
        text, label, *notes = answer._replace(label=_as_written(answer.label))
        row = {"text": text, self._label_field: label} | {name: note for name, note in zip(NOTES, notes) if note}
        self._starts.append(self._file.seek(0, os.SEEK_END))
        self._file.write(json.dumps(row).encode() + b"\n")
        self._file.flush()
        self.answers.append(answer)

    def take_back(self, count: int = 1) -> None:
        """Remove the last answers that were added."""
        for _ in range(count):
            self._file.truncate(self._starts.pop())
            self.answers.pop()


def _as_written(label: float) -> float:
    return bool(label > 0) if np.isinf(label) else int(label) if label == int(label) else label
