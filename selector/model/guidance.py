"""What a fit takes beside a target, or in its place: queries, labels and a judge."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from selector.corpus.excerpt import Excerpt
from selector.errors import UsageError
from selector.methods import DEFAULT_METHOD
from selector.methods.wanted import FEW_SHARE
from selector.model.answers import grades_of, read_answers
from selector.model.cross_fit import Verdicts
from selector.model.evidence import Scored
from selector.model.inputs import Inputs
from selector.model.judges import judge_of
from selector.model.judging import Judging
from selector.model.labels import WANTED, Labelled
from selector.model.model import Model
from selector.model.query import is_description
from selector.model.ranker import SUNK_TO
from selector.model.settings import FitSettings
from selector.model.training import Trained
from selector.model.tutor import FEWEST_WANTED, Tutor
from selector.progress import log
from selector.text.table import Table
from selector.text.text import Text

GUESSED_SHARE = 0.04  # of the pool is wanted, until grades say otherwise, if the model has no cut-off


@dataclass(frozen=True)
class Guidance:
    queries: list[str] = field(default_factory=list)
    labelled: Labelled | None = None
    judging: Judging | None = None

    def __bool__(self) -> bool:
        return bool(self.queries or self.labelled or self.judging)

    @classmethod
    def read(cls, settings: FitSettings, inputs: Inputs) -> "Guidance":
        has_grades = inputs.labelled or inputs.answers or settings.judge is not None
        if (inputs.queries or has_grades) and (settings.method != DEFAULT_METHOD or settings.teacher):
            raise UsageError(
                f"--query, --labelled and --judge guide {DEFAULT_METHOD}; leave out --method and --teacher"
            )
        if has_grades and settings.rerank:
            raise UsageError("--rerank would undo what --labelled or --judge corrects; leave it out")
        corpus = inputs.labelled
        labelled = Labelled.read_corrections(corpus, inputs.label_field, settings.seed) if corpus else None
        if settings.judge is None:
            labelled = grades_of(read_answers(inputs.answers, inputs.label_field)) if inputs.answers else labelled
            return cls(inputs.queries, labelled)
        if not inputs.pool:
            raise UsageError("a --judge grades the pool's records; give a --pool")
        judge = judge_of(settings.judge, settings.judge_model, inputs.queries)
        field = inputs.label_field if inputs.answers else "label"
        judging = Judging(judge, inputs.answers, field, settings.teacher_budget, settings.checks_subset)
        return cls(inputs.queries, labelled, judging)

    def needs_candidates(self, targets: list[Excerpt], settings: FitSettings) -> bool:
        return bool(self.queries or self.judging) or any(is_description(target, settings) for target in targets)

    def remembered(self) -> dict[str, Any]:
        judge = self.judging and self.judging.judge.name
        return {name: value for name, value in {"query": self.queries, "judge": judge}.items() if value}

    def versions(self) -> dict[str, Any]:
        """Return what a work directory checks. Those of runs without guidance have none of it."""
        given = {"--query": self.queries, "--labelled": self.labelled and self.labelled.digest()}
        return {name: value for name, value in given.items() if value} | (
            self.judging.versions() if self.judging else {}
        )


def wanted_share(model: Model) -> float:
    return max(cutoff.pool_share, FEW_SHARE / 2) if (cutoff := model.usable_cutoff()) else GUESSED_SHARE


def corrected(
    trained: Trained, model: Model, guidance: Guidance, pool: Excerpt, settings: FitSettings, workers: int
) -> Trained:
    """`model` is what was `trained`. A judge is asked about records of the `pool`."""
    candidates = pool.sides[0].each_once()
    (fitted,) = trained.sides

    def tutor_of(best: int, known: Text) -> Tutor:
        return Tutor(fitted, wanted_share(model), candidates, best, known, settings.static_model(), workers)

    given = [guidance.labelled.as_grades()] if guidance.labelled else []
    if guidance.judging:
        tutor, grades = guidance.judging.teach(tutor_of, candidates, given)
    else:
        tutor = tutor_of(0, given[0].text)
        grades = tutor.grades_in(*given)
    lesson = tutor.lesson(grades)
    fitted = fitted.mixed(lambda split: tutor.correction_for(lesson, split), lesson.factors)

    graded, is_wanted = tutor.records.take(lesson.graded), grades[lesson.graded] >= WANTED
    agreement = {
        "with": "corrections",
        "records": len(graded),
        "wanted": int(is_wanted.sum()),
        **tutor.agreement(lesson),
    }
    if is_wanted.sum() >= FEWEST_WANTED:
        agreement["threshold"] = lesson.threshold
    elif guidance.judging:
        log.warning(
            f"the judge wants {is_wanted.sum()} of {len(graded):,} records; check it, and read what is selected"
        )
    held = Scored(lesson.held.astype(np.float32), graded.counts).take(np.flatnonzero(is_wanted))
    typical = np.nanmedian(np.append(np.append(fitted.target_scores, held.scores), lesson.threshold))
    lifted, sunk = float(max(typical, lesson.threshold)), float(np.quantile(fitted.sample_scores, SUNK_TO))
    wanted, unwanted = (Table.of_rows(graded.identities[rows]) for rows in (is_wanted, ~is_wanted))
    verdicts = Verdicts(wanted, unwanted, lifted, min(sunk, lesson.threshold - 1e-3), agreement)
    return replace(trained, sides=[fitted.with_verdicts(verdicts, trained.sample.sides[0])], also_wanted=held)
