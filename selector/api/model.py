"""A fitted model: what a model file holds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selector.errors import UsageError
from selector.methods.base import Scorer
from selector.methods.ranker import Ranker, Ranking, Reranker
from selector.ngrams.text import Text
from selector.ngrams.tokens import Tokens
from selector.progress import log
from selector.selection.cutoff import separation
from selector.storage import storable
from selector.weighting.calibration import Calibration, calibrate
from selector.weighting.flattening import Flattening, Scale, fix_scale, reach

NO_BETA = "--use-scores gives no β, which is calibrated on a method's own scores; leave out --weights and --annotate"


@storable
@dataclass(frozen=True)
class Model:
    settings: dict[str, Any]
    ranker: Ranking | None
    target_words: Tokens  # for --cover, and to notice copies of the target
    target_scores: np.ndarray  # out of fold
    sample_scores: np.ndarray  # -inf for sampled records without tokens
    calibration: Calibration

    @classmethod
    def blank(cls, settings: dict[str, Any], ranker: Ranking | None = None, words: Tokens | None = None) -> "Model":
        nothing = np.empty(0, np.float32)
        return cls(settings, ranker, words or Tokens.concat([]), nothing, nothing, calibrate(nothing, nothing))

    def calibrated(self, target: np.ndarray, sample: np.ndarray, blank: float) -> "Model":
        """`blank` is the number of pool records without tokens for each one with."""
        curve = calibrate(target.astype(float), sample.astype(float))
        sample = np.append(np.sort(sample), np.full(round(blank * len(sample)), -np.inf, np.float32))
        return replace(self, target_scores=target, sample_scores=sample, calibration=curve)

    def with_reranker(self, reranker: Reranker) -> "Model":
        target, sample = (reranker.combine(*scores) for scores in (reranker.target_scores, reranker.sample_scores))
        blank = len(self.sample_scores) / len(self.live_sample_scores) - 1
        return replace(self, ranker=reranker).calibrated(target, sample, blank)

    @property
    def parts(self) -> list["Model"]:
        """One per target."""
        return self.ranker.models if isinstance(self.ranker, Mixture) else [self]

    @property
    def live_sample_scores(self) -> np.ndarray:
        return self.sample_scores[self.sample_scores > -np.inf]

    def score(self, sides: list[Text]) -> np.ndarray:
        assert self.ranker
        return self.ranker.score(sides)

    def first_scorer(self) -> Scorer:
        """Of the first method and language."""
        ranker = self.ranker.first if isinstance(self.ranker, Reranker) else self.ranker
        if not isinstance(ranker, Ranker):
            raise UsageError("explanations and reports are for one target and a method: no --share or --use-scores")
        return ranker.scorers[0]

    def scale(self, flattening: Flattening, scores: Callable[[], Iterable[np.ndarray]] | None = None) -> Scale:
        """Over these scores, or else over the sample."""
        if not len(self.target_scores):
            log.warning("β needs at least two different target records to hold out; all weights are equal")
        reached = reach(self.target_scores, self.live_sample_scores)
        return fix_scale(self.calibration, scores or (lambda: [self.sample_scores]), flattening, reached)

    def describe(self) -> dict[str, Any]:
        auc = separation(self.target_scores, self.live_sample_scores) if len(self.target_scores) else None
        return {"sampled_records": len(self.sample_scores), "auc": auc}


@storable
@dataclass(frozen=True)
class Mixture(Ranking):
    """Several targets. The score is the log of their β, mixed in their shares."""

    models: list[Model]
    shares: np.ndarray

    def score(self, sides: list[Text]) -> np.ndarray:
        return self.columns(sides)["score"]

    def columns(self, sides: list[Text]) -> dict[str, np.ndarray]:
        own = {f"score{number}": model.score(sides) for number, model in enumerate(self.models)}
        parts = [self.log_share(number, scores) for number, scores in enumerate(own.values())]
        return own | {"score": np.logaddexp.reduce(parts).astype(np.float32)}

    def log_share(self, number: int, scores: np.ndarray) -> np.ndarray:
        return np.log(self.shares[number]) + self.models[number].calibration.log_ratio(scores)
