"""Spend a budget on a judge: in rounds where its answers teach most, and then on a sample of the subset."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from selector.errors import DataError
from selector.model.answers import Answer, AnswerFile, grades_of, labelled_by, read_answers
from selector.model.judges import CommandJudge, OutOfStep, ServerJudge
from selector.model.labels import WANTED, Labelled
from selector.model.tutor import Tutor
from selector.progress import log, progress
from selector.text.counting import is_among
from selector.text.text import Text

DEFAULT_BUDGET = 1000
ROUNDS = 5
CHECKED_SHARE, MOST_CHECKED = 0.2, 200  # of the budget
CHOICE = 5  # times the budget is how many of the best candidates may be asked about
FAILURES = 8  # more than this, beyond the number of answers, stop it
PIECES_PER_TOKEN = 1.15  # for the tokenisers of language models
CONFIDENCE = 0.95


def cache_folder() -> Path:
    """Where answers go if no file is named."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "selector", "answers")


def cache_name(judge: CommandJudge | ServerJudge) -> str:
    return hashlib.sha256(json.dumps(judge.identity).encode()).hexdigest()[:16]


class Judging:
    """One run's use of a judge. Answers that are saved count against the budget, and are never asked for again."""

    def __init__(
        self,
        judge: CommandJudge | ServerJudge,
        path: Path | None,
        label_field: str,
        budget: int | None,
        checks_subset: bool,
    ) -> None:
        self._judge, self._label_field, self.budget = judge, label_field, budget or DEFAULT_BUDGET
        self._path, self._is_named = path or cache_folder() / f"{cache_name(judge)}.jsonl", bool(path)
        if not path:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)  # they hold the pool's text
        self._path.open("a").close()
        self._spoilt = self._path.with_name(
            f".{self._path.name}.skipped"
        )  # the records that got an answer but no grade
        self.checked = min(int(CHECKED_SHARE * self.budget), MOST_CHECKED) if checks_subset else 0
        self._asked = self._failed = 0

    def versions(self) -> dict[str, Any]:
        """Return what a work directory checks. The judge's own answers are left out, as they grow."""
        _, others = grades_of(read_answers(self._path, self._label_field))
        return {"--judge": [cache_name(self._judge), self.budget, others.digest()]}

    def teach(
        self, tutor_of: Callable[[int, Text], Tutor], candidates: Text, labelled: list[Labelled]
    ) -> tuple[Tutor, np.ndarray]:
        """Return a tutor, and the grades of its records. The `labelled` ones outrank the judge's."""
        with AnswerFile.opened(self._path, self._label_field) as file:
            labelled = [*labelled, grades_of(file.answers)[1]]
            saved = self._grades([each for each in file.answers if not each.is_check])
            is_of_pool = is_among(saved.text.identities, candidates.identities)
            saved = saved if self._is_named else saved.take(np.flatnonzero(is_of_pool))  # the others are other runs'
            tutor = tutor_of(CHOICE * self.budget, Labelled.concat([saved, *labelled]).text)

            spoilt = is_among(candidates.identities, self._spoilt_records()).sum()
            left = self.budget - self.checked - max(int(is_of_pool.sum() + spoilt), self._asked)
            known = np.append(labelled_by(file.answers).text.identities, self._spoilt_records())
            grades = tutor.grades_in(saved, *labelled)
            is_asked = is_among(tutor.records.identities, known) | ~np.isnan(grades)
            for rounds in range(ROUNDS, 0, -1) if left > 0 else ():
                lesson = tutor.lesson(grades)
                rows = np.array([row for row, _ in tutor.questions(lesson, is_asked, -(-left // rounds))], int)
                texts = tutor.records.strings.take(rows).texts()
                if texts and rounds == ROUNDS:
                    self._announce(texts, min(left + self.checked, len(candidates)), len(saved))
                self._ask(texts, file)
                is_asked[rows], left = True, left - len(rows)
                grades = tutor.grades_in(self._grades([each for each in file.answers if not each.is_check]), *labelled)

        if not self._asked:
            log.info(
                f"The judge's {len(saved):,} answers in {self._path} are used again. Delete it if the judge changed."
            )
        if np.isnan(grades).all():
            self._spoilt.unlink(missing_ok=True)
            raise DataError("the judge gave no grade; have it answer each record with a number")
        return tutor, grades

    def precision(self, texts: list[str]) -> dict[str, Any] | None:
        """Return how many of a subset's records the judge wants. These are a random sample of them."""
        from scipy.stats import binomtest

        sample = Text.of(texts).identities
        with AnswerFile.opened(self._path, self._label_field) as file:
            known = labelled_by([each for each in file.answers if each.by_judge]).text.identities
            is_known = is_among(sample, np.append(known, self._spoilt_records()))
            new = {key: text for key, text, skip in zip(sample.tolist(), texts, is_known) if not skip}
            try:
                self._ask(list(new.values()), file, is_check=True)
            except DataError as error:  # the subset is worth more than its figure
                log.warning(f"the subset's precision is unknown, as {error}")
                return None
            graded = self._grades(file.answers)
        grades = dict(zip(graded.text.identities.tolist(), graded.labels))
        verdicts = [bool(grades[key] >= WANTED) for key in sample.tolist() if key in grades]
        if not verdicts:
            return None
        interval = binomtest(sum(verdicts), len(verdicts)).proportion_ci(CONFIDENCE, "exact")
        return {"records": len(verdicts), "wanted": sum(verdicts), "interval": list(map(float, interval))}

    def facts(self) -> dict[str, Any]:
        return {"name": self._judge.name, "asked": self._asked, "failed": self._failed, "answers": str(self._path)}

    def _grades(self, answers: list[Answer]) -> Labelled:
        return grades_of(answers, self._judge.scale)[0]

    def _spoilt_records(self) -> np.ndarray:
        is_kept = self._spoilt.exists() and self._path.stat().st_size
        return np.array(self._spoilt.read_text().split() if is_kept else [], np.uint64)

    def _announce(self, texts: list[str], records: int, saved: int) -> None:
        tokens = Text.of(map(self._judge.sent, texts)).counts.mean() * PIECES_PER_TOKEN * records
        earlier = f", which has {saved:,} already" if saved else ""
        log.info(
            f"Asking the judge about up to {records:,} records, of about {float(f'{tokens:.2g}'):,.0f} tokens in all."
        )
        log.info(f"Its answers go to {self._path}{earlier}.")

    def _ask(self, texts: list[str], file: AnswerFile, is_check: bool = False) -> None:
        if not texts:
            return
        before, replies = len(file.answers), self._judge.replies(texts)
        try:
            with contextlib.closing(replies), progress("asking the judge", len(texts), "") as advance:
                for number, label, trouble, is_paid in replies:
                    self._asked += 1
                    advance(1)
                    if np.isnan(label):
                        self._skip(texts[number], trouble, is_paid, len(file.answers))
                    else:
                        file.add(texts[number], label, self._judge.name, is_check)
        except OutOfStep:
            file.take_back(len(file.answers) - before)
            raise
        except DataError as error:
            saved = f". Its answers so far are in {self._path}, and a rerun goes on from them" if file.answers else ""
            raise DataError(f"{error}{saved}") from None

    def _skip(self, text: str, trouble: str, is_paid: bool, answers: int) -> None:
        self._failed += 1
        if self._failed > answers + FAILURES:
            self._spoilt.unlink(missing_ok=True)  # they are worth asking again once the judge is mended
            raise DataError(f"the judge gave no grade for {self._failed:,} of {self._asked:,} records; last, {trouble}")
        if self._failed == 1:
            log.warning(f"records that get no grade from the judge are skipped; for the first, {trouble}")
        if is_paid:
            with self._spoilt.open("a") as file:
                print(Text.of([text]).identities[0], file=file)
