"""A fitted model: what a model file holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from selector.methods.ranker import Ranker, Reranker
from selector.selection.cutoff import separation
from selector.storage import storable
from selector.weighting.calibration import Calibration, calibrate


@storable
@dataclass(frozen=True)
class Model:
    settings: dict[str, Any]
    ranker: Ranker | Reranker
    target_scores: np.ndarray  # out of fold
    sample_scores: np.ndarray  # -inf for sampled records without tokens
    calibration: Calibration

    @classmethod
    def calibrated(
        cls, settings: dict[str, Any], ranker: Ranker | Reranker, target: np.ndarray, sample: np.ndarray, blank: float
    ) -> "Model":
        """`blank` is the number of pool records without tokens for each one with."""
        curve = calibrate(target.astype(float), sample.astype(float))
        blanks = np.full(round(blank * len(sample)), -np.inf, np.float32)
        return cls(settings, ranker, target, np.append(np.sort(sample), blanks), curve)

    def with_reranker(self, reranker: Reranker) -> "Model":
        target, sample = (reranker.combine(*scores) for scores in (reranker.target_scores, reranker.sample_scores))
        blank = len(self.sample_scores) / len(self.live_sample_scores) - 1
        return Model.calibrated(self.settings, reranker, target, sample, blank)

    @property
    def live_sample_scores(self) -> np.ndarray:
        return self.sample_scores[self.sample_scores > -np.inf]

    def describe(self) -> dict[str, Any]:
        auc = separation(self.target_scores, self.live_sample_scores) if len(self.target_scores) else None
        return {"sampled_records": len(self.sample_scores), "auc": auc}
