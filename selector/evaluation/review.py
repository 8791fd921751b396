"""A person labels pool records one at a time, and the model learns from each answer."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from selector.corpus.corpus import Corpus
from selector.errors import UsageError
from selector.evaluation.explanation import explain
from selector.keywords import Options
from selector.model.answers import SUFFIX, Answer, AnswerFile, as_answer_file, check_apart_from, grades_of
from selector.model.cross_fit import Mix
from selector.model.fit import draw_candidates
from selector.model.guidance import GUESSED_SHARE, wanted_share
from selector.model.inputs import Inputs
from selector.model.labels import NO, WANTED, YES
from selector.model.tutor import FEWEST_WANTED, Lesson, Tutor
from selector.pipeline.state import SelectorState
from selector.text.text import Text

BEST = 1500  # candidates, of which the likely and the doubtful are most
PATIENCE_SECONDS = 0.15  # with learning; what takes longer counts for a later record
RECENT, FEWEST = 20, 5  # answers
SETTLED = 0.1  # of the top, if that is all that recent labels have changed
WORDS, EXPLAINED_CHARACTERS = 8, 20_000


@dataclass(frozen=True)
class Question:
    row: int
    kind: str
    text: str
    toward: list[str]
    away: list[str]


class Progress(NamedTuple):
    wanted: int
    labels: int
    likely: list[bool]  # the recent answers about records from the top, each drawn before it had one
    changed: float | None  # the share of the top that the recent labels have changed

    @property
    def is_settled(self) -> bool:
        return self.changed is not None and self.changed < SETTLED


class Review:
    def __init__(self, state: SelectorState, candidates: Text, file: AnswerFile, learner: ThreadPoolExecutor) -> None:
        assert state.fit and state.fit.trained
        self._model, self._file, self._learner = state.model, file, learner
        known, vectors = grades_of(file.answers), state.settings.static_model()
        fitted, share = state.fit.trained.sides[0], wanted_share(state.model)
        self._tutor = Tutor(fitted, share, candidates, BEST, known.text, vectors, state.resources.workers)

        self._grades = self._tutor.grades_in(known)
        self._history: list[tuple[Question, bool | None]] = []
        self._undone: list[Question] = []
        self._lesson, self._tops = self._tutor.untaught(), dict[int, np.ndarray]()
        self._learning: Future[Lesson] = learner.submit(self._learn)
        self._is_behind = False
        if len(known):
            self._learning.result()

    @classmethod
    @contextlib.contextmanager
    def opened(cls, options: Options) -> Iterator["Review"]:
        """The fit is of the target and the queries alone, as the labels are still to change."""
        path = as_answer_file(options.get("labelled"))
        if not path:
            raise UsageError(f"give one local {SUFFIX} file as --labelled, in which the answers are saved")
        if not options.keys() & {"target", "query"}:
            raise UsageError("give a --target or a --query to start from")
        if "pool" not in options:
            raise UsageError("give a --pool, or pipe one in")
        state, pool = SelectorState.asked(options), Corpus.of(options["pool"], options).with_passages(options)
        inputs = Inputs.open({**options, "labelled": None, "label_field": None}, pool)
        check_apart_from(path, inputs.files())
        with AnswerFile.opened(path, str(options.get("label_field", "label"))) as file:
            candidates = draw_candidates(pool, 0, state.settings, state.executor(pool))
            state = state.fitted_to(replace(inputs, candidates=candidates))
            with ThreadPoolExecutor(1) as learner:
                yield cls(state, candidates.sides[0].each_once(), file, learner)

    def question(self) -> Question | None:
        """Return None once no record is left."""
        self._catch_up()
        if self._undone:
            return self._undone.pop()
        is_asked = ~np.isnan(self._grades)
        is_asked[[question.row for question, _ in self._history]] = True
        return next((self._explained(*each) for each in self._tutor.questions(self._lesson, is_asked, 1)), None)

    def answer(self, question: Question, is_wanted: bool | None) -> None:
        """None skips the record, which is not saved."""
        self._history.append((question, is_wanted))
        if is_wanted is not None:
            self._file.add(Answer(question.text, YES if is_wanted else NO))
            self._grades[question.row], self._is_behind = is_wanted, True

    def undo(self, shown: Question) -> None:
        """Take back the last answer, if there is one. Its record comes next, and then the one that is `shown`."""
        self._undone.append(shown)
        if not self._history:
            return
        question, is_wanted = self._history.pop()
        self._undone.append(question)
        if is_wanted is not None:
            self._file.take_back()
            self._grades[question.row], self._is_behind = np.nan, True

    def progress(self) -> Progress:
        likely = [answer for question, answer in self._history if question.kind == "likely" and answer is not None]
        labels, top = len(self._lesson.graded), self._tutor.top(self._lesson)
        earlier = max((count for count in self._tops if count <= labels - RECENT), default=None)
        changed = None
        if earlier is not None and top.any():
            changed = 1 - np.minimum(top, self._tops[earlier]).sum() / max(top.sum(), self._tops[earlier].sum())
        wanted, given = int(np.sum(self._grades >= WANTED)), int(np.sum(~np.isnan(self._grades)))
        return Progress(wanted, given, likely[-RECENT:] if len(likely) >= FEWEST else [], changed)

    def budget_needed(self) -> float | None:
        """Return a share of the pool to select, if the labels and the target give no cut-off."""
        has_cutoff = self.progress().wanted >= FEWEST_WANTED or self._model.usable_cutoff()
        return None if has_cutoff else GUESSED_SHARE

    def _learn(self) -> Lesson:
        self._tutor.prepare()
        return self._tutor.lesson(self._grades.copy())

    def _catch_up(self) -> None:
        self._take_lesson()
        if self._is_behind and self._learning.done():
            self._learning, self._is_behind = self._learner.submit(self._learn), False
            wait([self._learning], PATIENCE_SECONDS)
            self._take_lesson()

    def _take_lesson(self) -> None:
        if self._learning.done():
            self._lesson = self._learning.result()
            self._tops[len(self._lesson.graded)] = self._tutor.top(self._lesson).astype(np.float32)

    def _explained(self, row: int, kind: str) -> Question:
        (text,) = self._tutor.records.strings.take(np.array([row])).texts()
        scorer, (own_factor, factor) = self._model.first_scorer(), self._lesson.factors
        if self._lesson.correction:
            scorer = replace(scorer, main=Mix(scorer.main, self._lesson.correction, factor, own_factor))  # type: ignore
        found = explain(scorer, Text.of([text[:EXPLAINED_CHARACTERS]]), 4 * WORDS, single=True)
        words = ([pull.ngram for pull in pulls if pull.ngram.isalnum()][:WORDS] for pulls in (found.toward, found.away))
        return Question(row, kind, text, *words)
