"""Spend a budget on a judge: in rounds where its answers teach most, and then on a sample of the subset."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from selector.errors import DataError
from selector.model.answers import Answer, AnswerFile, grades_of, labelled_by, read_answers
from selector.model.judges import Judge, OutOfStep, Reply
from selector.model.labels import WANTED, Labelled
from selector.model.tutor import Tutor
from selector.progress import log, progress
from selector.text.counting import is_among
from selector.text.text import Text

DEFAULT_BUDGET = 1000
ROUNDS = 5
CHECKED_SHARE, MOST_CHECKED = 0.2, 200  # of the budget
CHOICE = 5  # times the budget is how many of the best candidates may be asked about
FAILURES = 8  # more than this, beyond the number of grades, stop it
PIECES_PER_TOKEN = 1.15  # for the tokenisers of language models
CONFIDENCE = 0.95


def cache_folder() -> Path:
    """Where answers go if no file is named."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "selector", "answers")


class Judging:
    """One run's use of a judge. Its saved answers count against the budget, and are never asked for again."""

    def __init__(self, judge: Judge, path: Path | None, label_field: str, budget: int | None, checks: bool) -> None:
        """If it `checks` a subset, part of the budget is kept for that."""
        self.judge, self._label_field, self.budget = judge, label_field, budget or DEFAULT_BUDGET
        self.checked = min(int(CHECKED_SHARE * self.budget), MOST_CHECKED) if checks else 0
        self._path, self._is_named = path or cache_folder() / f"{judge.identity}.jsonl", bool(path)
        if not path:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)  # they hold the pool's text
        self._path.open("a").close()
        self._skipped = self._path.with_name(f".{self._path.name}.skipped")  # records with a reply but no grade
        self._asked = self._failed = 0

    def versions(self) -> dict[str, Any]:
        """Return what a work directory checks. The judge's own answers are left out, as they grow."""
        others = grades_of(self._others(read_answers(self._path, self._label_field)))
        return {"--judge": [self.judge.identity, self.budget, others.digest()]}

    def facts(self) -> dict[str, Any]:
        return {"name": self.judge.name, "asked": self._asked, "failed": self._failed, "answers": str(self._path)}

    def teach(
        self, tutor_of: Callable[[int, Text], Tutor], candidates: Text, labelled: list[Labelled]
    ) -> tuple[Tutor, np.ndarray]:
        """Return a tutor, and the grades of its records. The `labelled` ones outrank the judge's."""
        with AnswerFile.opened(self._path, self._label_field) as file:
            if strangers := sum(bool(each.judge) for each in self._others(file.answers)):
                log.warning(f"{strangers:,} labels in {self._path} are of another judge or query, and count as yours")
            labelled = [*labelled, grades_of(self._others(file.answers))]
            saved = self._lessons_in(file, candidates)
            tutor = tutor_of(CHOICE * self.budget, Labelled.concat([saved, *labelled]).text)
            grades, left = tutor.grades_in(saved, *labelled), self._left(file, candidates)
            is_asked = is_among(tutor.records.identities, self._known(file)) | ~np.isnan(grades)
            for rounds in range(ROUNDS, 0, -1) if left > 0 else ():
                questions = tutor.questions(tutor.lesson(grades), is_asked, -(-left // rounds))
                rows = np.array([row for row, _ in questions], int)
                texts = tutor.records.strings.take(rows).texts()
                if texts and rounds == ROUNDS:
                    self._announce(texts, min(left + self.checked, len(candidates)))
                self._ask(texts, file)
                is_asked[rows], left = True, left - len(rows)
                grades = tutor.grades_in(self._lessons_in(file, candidates), *labelled)
            self._check_outcome(self._own(file.answers), len(saved), np.isnan(grades).all())
        return tutor, grades

    def precision(self, texts: list[str]) -> dict[str, Any] | None:
        """Return how many of a subset's records the judge wants. These are a random sample of them."""
        from scipy.stats import binomtest

        sample = Text.of(texts).identities
        try:
            with AnswerFile.opened(self._path, self._label_field) as file:
                is_new = ~is_among(sample, self._known(file))
                new = list({key: text for key, text, own in zip(sample.tolist(), texts, is_new) if own}.values())
                if new:
                    log.info(f"Asking the judge about {len(new):,} of the selected records, for their precision.")
                self._ask(new, file, is_check=True)
        except DataError as error:  # the subset is worth more than its figure
            log.warning(f"the subset's precision is unknown, as {error}")
            return None
        graded = grades_of(self._own(file.answers))
        grades = dict(zip(graded.text.identities.tolist(), graded.labels))
        verdicts = [bool(grades[key] >= WANTED) for key in sample.tolist() if key in grades]
        if not verdicts:
            return None
        interval = binomtest(sum(verdicts), len(verdicts)).proportion_ci(CONFIDENCE, "exact")
        return {"records": len(verdicts), "wanted": sum(verdicts), "interval": list(map(float, interval))}

    def _own(self, answers: list[Answer]) -> list[Answer]:
        return [each for each in answers if each.judge == self.judge.name]

    def _others(self, answers: list[Answer]) -> list[Answer]:
        return [each for each in answers if each.judge != self.judge.name]

    def _of_this_job(self, found: Labelled, candidates: Text) -> Labelled:
        """A file that nobody named has the judge's answers about other pools too."""
        is_of_pool = is_among(found.text.identities, candidates.identities)
        return found.take(np.flatnonzero(is_of_pool | self._is_named))

    def _lessons_in(self, file: AnswerFile, candidates: Text) -> Labelled:
        return self._of_this_job(grades_of([each for each in self._own(file.answers) if not each.is_check]), candidates)

    def _left(self, file: AnswerFile, candidates: Text) -> int:
        """Return how much of the budget is left for learning."""
        own = self._own(file.answers)
        replies, checks = (
            len(self._of_this_job(labelled_by(some), candidates))
            for some in (own, [each for each in own if each.is_check])
        )
        skipped = int(is_among(self._skipped_records(), candidates.identities).sum())
        return self.budget - max(self.checked, checks) - max(replies - checks + skipped, self._asked)

    def _known(self, file: AnswerFile) -> np.ndarray:
        """Return the identities of the records that the judge has replied about."""
        return np.append(labelled_by(self._own(file.answers)).text.identities, self._skipped_records())

    def _skipped_records(self) -> np.ndarray:
        is_kept = self._skipped.exists() and self._path.stat().st_size
        return np.array(self._skipped.read_text().split() if is_kept else [], np.uint64)

    def _announce(self, texts: list[str], records: int) -> None:
        tokens = Text.of(map(self.judge.sent, texts)).counts.mean() * PIECES_PER_TOKEN * records
        log.info(f"Asking the judge about up to {records:,} records, of about {float(f'{tokens:.2g}'):,.0f} tokens.")
        log.info(f"Its answers go to {self._path}.")

    def _check_outcome(self, answers: list[Answer], saved: int, has_no_grades: bool) -> None:
        if has_no_grades or (self._asked and not answers):
            self._skipped.unlink(missing_ok=True)
            raise DataError("the judge gave no grade; have it answer each record with a number")
        if saved:
            log.info(f"{saved:,} answers in {self._path} are used again; if the judge changed, remove its lines.")
        if len({each.label for each in answers}) == 1:
            log.warning("the judge gave every record the same grade; check it, and read what is selected")

    def _ask(self, texts: list[str], file: AnswerFile, is_check: bool = False) -> None:
        if not texts:
            return
        before, replies = len(file.answers), self.judge.replies(texts)
        try:
            with contextlib.closing(replies), progress("asking the judge", len(texts), "") as advance:
                for reply in replies:
                    self._asked += 1
                    advance(1)
                    if np.isnan(reply.label):
                        self._skip(texts[reply.number], reply)
                    else:
                        file.add(Answer(texts[reply.number], reply.label, self.judge.name, self.judge.out_of, is_check))
        except DataError as error:
            self._skipped.unlink(missing_ok=True)  # they are worth asking again once the judge is mended
            if isinstance(error, OutOfStep):
                file.take_back(len(file.answers) - before)
            saved = f". Its answers so far are in {self._path}, and a rerun goes on from them"
            raise DataError(f"{error}{saved if self._own(file.answers) else ''}") from None

    def _skip(self, text: str, reply: Reply) -> None:
        self._failed += 1
        if self._failed > self._asked - self._failed + FAILURES:
            raise DataError(
                f"the judge gave no grade for {self._failed} of {self._asked} records; last, {reply.trouble}"
            )
        if self._failed == 1:
            log.warning(f"records that get no grade from the judge are skipped; for the first, {reply.trouble}")
        if reply.is_final:
            with self._skipped.open("a") as file:
                print(Text.of([text]).identities[0], file=file)
