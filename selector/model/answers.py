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


class Answer(NamedTuple):
    text: str
    label: float  # as `read_label` has it
    by_judge: bool = False
    is_check: bool = False  # of a finished subset, so that a rerun must not learn from it


def as_answer_file(labelled: Any) -> Path | None:
    """Return the file that `--labelled` names, if answers can be added to it."""
    paths = as_paths(labelled)
    is_one = len(paths) == 1 and os.fspath(paths[0]).endswith(SUFFIX) and not is_remote(paths[0])
    return Path(paths[0]) if is_one and not set("*?") & set(os.fspath(paths[0])) else None


def check_apart_from(path: Path, inputs: list[os.stat_result]) -> None:
    if any(os.path.samestat(own, other) for own in input_status(path) for other in inputs):
        raise UsageError(f"answers would be added to {path}, which is an input too; give another file as --labelled")


def read_answers(path: Path, label_field: str) -> list[Answer]:
    answers = []
    for number, line in enumerate(path.read_bytes().split(b"\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            answer = Answer(row["text"], read_label(str(row[label_field])), "judge" in row, bool(row.get("check")))
        except (ValueError, LookupError, TypeError):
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


def grades_of(answers: list[Answer], scale: tuple[float, float] | None = None) -> list[Labelled]:
    """Return a judge's, which have this scale, and then the others. One that is far off, such as 999, is no grade."""
    judged, others = (
        labelled_by([each for each in answers if each.by_judge == by_judge]) for by_judge in (True, False)
    )
    return [judged.without_strays().as_grades(scale), others.without_strays().as_grades()]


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

    def add(self, text: str, label: float, judge: str | None = None, is_check: bool = False) -> None:
        spelled = bool(label > 0) if np.isinf(label) else int(label) if label == int(label) else label
        notes = {name: value for name, value in {"judge": judge, "check": is_check}.items() if value}
        self._starts.append(self._file.seek(0, os.SEEK_END))
        self._file.write(json.dumps({"text": text, self._label_field: spelled, **notes}).encode() + b"\n")
        self._file.flush()
        self.answers.append(Answer(text, label, bool(judge), is_check))

    def take_back(self, count: int = 1) -> None:
        """Remove the last answers that were added."""
        for _ in range(count):
            self._file.truncate(self._starts.pop())
            self.answers.pop()
