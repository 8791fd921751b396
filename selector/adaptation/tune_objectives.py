"""What a subset is judged by. Each objective has data for the search, and other data for the result."""

import math
import os
import re
import shlex
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selector.adaptation.labelled import Labelled, class_name, classes_of, label_of
from selector.adaptation.text_classifier import classifier
from selector.corpus.corpus import Corpus, FormatsSeen
from selector.errors import DataError
from selector.evaluation.heldout import HeldOut, check_leak, jackknife_views
from selector.formats.chunk import Chunk
from selector.formats.fields import BadField
from selector.methods.tfidf import Featurizer
from selector.pipeline.records import write_records
from selector.scan.rows import Rows, best_first
from selector.text.counting import distinct
from selector.text.text import Text
from selector.text.tokens import Tokens

MIN_LABELLED = 40
SOFTNESS = 0.15  # of the typical margin
NUMBER = re.compile(r"(?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.]*\w)")
COLOUR = re.compile(r"\x1b\[[\d;]*m")
Command = str | Callable[[str], float]


class Objective(ABC):
    name: str
    better = "higher"

    def with_columns(self, rows: Rows) -> Rows:
        """Add what is needed of each record, beside its `words`."""
        return rows

    def check(self, candidates: Rows) -> None:  # noqa: B027 - a command is its user's to check
        """Warn of candidates that would flatter a subset, and refuse those that cannot be judged."""

    @abstractmethod
    def for_search(self, subset: Rows) -> float: ...

    @abstractmethod
    def on_unseen(self, subset: Rows) -> list[float]:
        """Return the value on all the unseen data, if there is any, and then without each of its blocks."""


@dataclass(frozen=True)
class Perplexity(Objective):
    """Of held-out target text, under a trigram model of the subset."""

    seen: HeldOut
    unseen: HeldOut

    name, better = "perplexity", "lower"

    def check(self, candidates: Rows) -> None:
        check_leak(Tokens.concat([self.seen.words, self.unseen.words]), candidates["words"], "the pool")

    def for_search(self, subset: Rows) -> float:
        return 2 ** self.seen.cross_entropies(self.seen.numbered(subset["words"]))[0]

    def on_unseen(self, subset: Rows) -> list[float]:
        return [2**bits for bits in self.unseen.cross_entropies(self.unseen.numbered(subset["words"]))]


@dataclass(frozen=True)
class Accuracy(Objective):
    """On labelled target records, of logistic regression on the subset's words and pairs of words."""

    text: Text
    labels: np.ndarray
    is_unseen: np.ndarray
    pool: Corpus
    label_field: str
    seed: int

    name = "accuracy"

    @classmethod
    def of(cls, labelled: Labelled, pool: Corpus, label_field: str, seed: int) -> "Accuracy":
        """The later half of each label's texts is unseen. Repeats go with their first copy."""
        text, labels = Text.of(labelled.texts), np.array(list(map(class_name, labelled.labels)))
        texts = distinct(text.fingerprints)
        if len(texts.keys) < MIN_LABELLED or len(set(labels)) < 2:
            raise DataError(f"--target-labelled needs {MIN_LABELLED} different texts or more, and two labels or more")
        is_unseen = np.zeros(len(texts.keys), bool)
        for label in set(labels):
            own = np.flatnonzero(labels[texts.firsts] == label)
            is_unseen[own[(len(own) + 1) // 2 :]] = True
        if not is_unseen.any():
            raise DataError(f"each record of --target-labelled has another '{label_field}'; check --label-field")
        return cls(text, labels, is_unseen[texts.ids], pool, label_field, seed)

    def seen_texts(self) -> list[str]:
        return self.text.strings.take(np.flatnonzero(~self.is_unseen)).texts()

    def with_columns(self, rows: Rows) -> Rows:
        chunk = Chunk(self.pool.formats[0], rows["record"], rows["line"])
        labels = [self._label(record, index) for record, index in zip(chunk.format.objects(chunk), rows["index"])]
        return rows.plus(label=np.array(labels))

    def check(self, candidates: Rows) -> None:
        check_leak(self.text.words, candidates["words"], "the pool")
        classes_of(list(filter(None, candidates["label"].tolist())), self.labels.tolist())

    def _label(self, record: dict[str, Any], index: int) -> str:
        """A record that may be skipped has an empty label."""
        try:
            return class_name(label_of(record, self.label_field))
        except BadField as problem:
            if self.pool.reading.on_error == "skip":
                return ""
            raise DataError(f"record {index + 1:,} of the pool: {problem}") from None

    def for_search(self, subset: Rows) -> float:
        """A near miss counts in part. Plain accuracy moves in steps, and the search would chase a few lucky records."""
        margins = self._margins(subset, ~self.is_unseen)
        return float(np.mean(1 + np.tanh(margins / (2 * SOFTNESS * np.abs(margins).mean() or 1))) / 2)

    def on_unseen(self, subset: Rows) -> list[float]:
        is_right = self._margins(subset, self.is_unseen) > 0
        return [float(is_right[rows].mean()) for rows in jackknife_views(len(is_right))]

    def _margins(self, subset: Rows, is_judged: np.ndarray) -> np.ndarray:
        """Return by how much each record's true label leads the likeliest other one."""
        subset = subset.only("index", "words", "label").where(subset["label"] != "")
        truth, classes = self.labels[is_judged], np.unique(subset["label"])
        if len(classes) < 2:
            return np.where(np.isin(truth, classes), 1.0, -1.0)
        featurize = Featurizer(subset["words"])
        model = classifier(len(classes), self.seed).fit(featurize(subset["words"]), subset["label"])
        chances = model.predict_proba(featurize(self.text.words.take(np.flatnonzero(is_judged))))
        is_true = truth[:, None] == classes
        return (chances * is_true).max(axis=1) - (chances * ~is_true).max(axis=1)


@dataclass(frozen=True)
class OwnCommand(Objective):
    """A user's shell command or function, which is given the path of a subset."""

    command: Command
    test_command: Command | None
    pool: Corpus
    better: str = "higher"

    name = "command"

    def for_search(self, subset: Rows) -> float:
        with tempfile.TemporaryDirectory(prefix="selector-") as folder:
            path = os.path.join(folder, "subset" + self.pool.formats[0].suffix)
            with open(path, "wb") as file:
                write_records(best_first([subset.without("words")]), FormatsSeen(self.pool), 0, file)
            value = self.command(path) if callable(self.command) else _run(self.command, path)
        if not (hasattr(value, "__float__") and math.isfinite(value)):
            raise DataError(f"the command gave {value!r:.60}; it must give a finite number")
        return float(value)

    def on_unseen(self, subset: Rows) -> list[float]:
        return [replace(self, command=self.test_command).for_search(subset)] if self.test_command else []


def _run(command: str, path: str) -> float:
    """The path takes the place of {}, or else goes at the end. The number is on the last line of the output."""
    line = command.replace("{}", shlex.quote(path)) if "{}" in command else f"{command} {shlex.quote(path)}"
    done = subprocess.run(line, shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise DataError(f"`{command}` failed with status {done.returncode}: {_last_line(done.stderr) or 'no message'}")
    printed = _last_line(done.stdout.replace(path, ""))
    number = number_in(printed)
    if number is None:
        raise DataError(f"`{command}` ended by printing {printed!r}; make its last line end in its only number")
    return number


def number_in(line: str) -> float | None:
    """Return the number that ends the line, if it has no other. So "epoch 3: loss nan" has none."""
    line = line.replace("\N{MINUS SIGN}", "-").rstrip("%. ")
    numbers = NUMBER.findall(line)
    return float(numbers[0]) if len(numbers) == 1 and line.endswith(numbers[0]) else None


def _last_line(output: str) -> str:
    return COLOUR.sub("", output).strip().rpartition("\n")[2][-300:]
