"""A fitted model: what `fit` makes from a target and a pool, and what a model file holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.sampling import draw_sample
from selector.errors import DataError, UsageError
from selector.methods.base import Method, Scorer
from selector.methods.fitting import Fitted, fit
from selector.ngrams.text import Text
from selector.progress import log
from selector.runners.scan import has_tokens
from selector.selection.cutoff import separation
from selector.storage import storable
from selector.weighting.calibration import Calibration, calibrate

WHOLE_BYTES = 64 << 20  # of a target or general text
SAMPLE_BYTES_PER_RECORD = 300  # bounds the sample where records are documents
EXCERPT_BYTES = 32 << 10


@storable
@dataclass(frozen=True)
class Model:
    settings: dict[str, Any]
    scorers: list[Scorer]  # one per language
    target_scores: np.ndarray  # out of fold
    sample_scores: np.ndarray  # -inf for sampled records without tokens
    calibration: Calibration

    @property
    def live_sample_scores(self) -> np.ndarray:
        return self.sample_scores[self.sample_scores > -np.inf]

    def describe(self) -> dict[str, Any]:
        auc = separation(self.target_scores, self.live_sample_scores) if len(self.target_scores) else None
        return {"sampled_records": len(self.sample_scores), "auc": auc}


@dataclass(frozen=True)
class Excerpt:
    """The sampled records of a corpus that have tokens, one Text per language."""

    sides: list[Text]
    blank: int = 0

    @classmethod
    def read(cls, corpus: Corpus, role: str, seed: int, *limits: int) -> "Excerpt":
        """Without `limits` (those of draw_sample), all of a corpus that is not very large."""
        batches = corpus.batches(f"sampling the {role}", again=True)
        sample = draw_sample(batches, seed, *(limits or (2**62, WHOLE_BYTES)))
        sides = [Text(strings) for strings in sample.sides]
        if not sides:
            raise DataError(f"the {role} is empty: {corpus.name} has no records")
        if not limits and len(sides[0]) < sample.population:
            log.warning(f"the {role} is large; {len(sides[0]):,} of its {sample.population:,} records are used")
        if not limits and sample.skipped:
            log.warning(f"skipped {sample.skipped:,} bad records of the {role}")
        live = has_tokens(sides)
        if not live.any():
            raise DataError(f"the {role} is empty: the records of {corpus.name} have no text")
        return cls([side.take(np.flatnonzero(live)) for side in sides], int((~live).sum()))


def read_pool(pool: Corpus, method: Method, target: Excerpt | None, sample_size: int | None, seed: int) -> Excerpt:
    """By default each half of the sample is at least as large as the target."""
    records = sample_size or max(method.sample_size, 2 * len(target.sides[0]) if target else 0)
    nbytes = max(records * SAMPLE_BYTES_PER_RECORD, 2 * len(target.sides[0].strings.data) if target else 0, 4 << 20)
    return Excerpt.read(pool, "pool", seed, records, nbytes, EXCERPT_BYTES)


def fit_model(
    method: Method,
    settings: dict[str, Any],
    target: Excerpt | None,
    sample: Excerpt,
    general: Excerpt | None,
    workers: int,
) -> tuple[Model, list[Fitted]]:
    """Each language is fitted alone, and a pair's score is the sum (Axelrod et al. 2011)."""
    if any(other and len(other.sides) != len(sample.sides) for other in (target, general)):
        raise UsageError("either all of target, pool and general text have pairs, or none; check the -pair options")
    fits = [
        fit(
            method,
            target.sides[n] if target else Text.of([]),
            side,
            general.sides[n] if general else None,
            settings["seed"],
            workers,
        )
        for n, side in enumerate(sample.sides)
    ]
    target_scores = np.sum([side.target_scores for side in fits], axis=0).astype(np.float32)
    target_scores = target_scores[np.isfinite(target_scores)]
    sample_scores = np.sum([side.sample_scores for side in fits], axis=0).astype(np.float32)
    calibration = calibrate(target_scores.astype(float), sample_scores.astype(float))
    sample_scores = np.append(np.sort(sample_scores), np.full(sample.blank, -np.inf, np.float32))
    return Model(settings, [side.scorer for side in fits], target_scores, sample_scores, calibration), fits
