"""Predict a model's score on new text from its scores on other domains, and their divergence from its training data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from scipy.special import stdtrit

from selector.divergence.samples import Settings, files_of, named, with_name
from selector.divergence.study import MEASURES, measure_pairs
from selector.errors import UsageError
from selector.keywords import checked
from selector.options import PredictDropCommand
from selector.progress import log

MIN_DOMAINS = 3
USEFUL = 0.9  # of the error of predicting the mean


@dataclass(frozen=True)
class Line:
    """Least squares of scores on divergences."""

    x: np.ndarray
    y: np.ndarray

    @property
    def slope(self) -> float:
        return float((self.x - self.x.mean()) @ self.y / self._spread)

    @property
    def _spread(self) -> float:
        return float(np.square(self.x - self.x.mean()).sum()) or np.inf

    def at(self, x: Any) -> Any:
        return self.y.mean() + self.slope * (x - self.x.mean())

    def margin(self, x: float) -> float:
        """Of the 95% interval for one more domain."""
        free = len(self.x) - 2
        variance = np.square(self.y - self.at(self.x)).sum() / free
        leverage = 1 / len(self.x) + (x - self.x.mean()) ** 2 / self._spread
        return float(stdtrit(free, 0.975) * np.sqrt(variance * (1 + leverage)))

    def held_out_errors(self, domains: int) -> tuple[float, float]:
        """Mean absolute errors as each of the first points is left out: the line's, and the other domains' mean's."""
        lines = [Line(np.delete(self.x, n), np.delete(self.y, n)).at(self.x[n]) for n in range(domains)]
        scores = self.y[:domains]
        means = (scores.sum() - scores) / (domains - 1)
        return float(np.abs(lines - scores).mean()), float(np.abs(means - scores).mean())


@checked
def predict_drop(
    source: Any,
    known: Sequence[tuple[Any, float]] | dict[Any, float],
    target: Any,
    **options: Unpack[PredictDropCommand],
) -> dict[str, Any]:
    """`source` is what the model was trained on, and `known` pairs other corpora with its scores on them.

    `source_score`, on held-out text of its own domain, is what drops are counted from, and one more point to fit.
    """
    source_score, measure = options.get("source_score"), options.get("measure") or "js"
    known = list(known.items() if isinstance(known, dict) else known)
    scores = np.array([score for _, score in known] + ([] if source_score is None else [source_score]), float)
    if len(known) < MIN_DOMAINS or not np.isfinite(scores).all():
        raise UsageError(f"give at least {MIN_DOMAINS} --known domains, each with a finite score")
    settings = Settings.asked(options)
    inputs = settings.open([with_name(target, "target")], "target")
    inputs += settings.open([*named([data for data, _ in known], "domain"), with_name(source, "source")], "source")
    files_of(inputs)  # to refuse two that are standard input
    pairs = [(len(inputs) - 1, other) for other in range(len(scores) + 1)]
    results = measure_pairs(inputs, pairs, [measure], settings)
    new, *divergences = (result["measures"][measure] for result in results)

    line = Line(np.array(divergences), scores)
    error, baseline = line.held_out_errors(len(known))
    weak, beyond = error >= USEFUL * baseline, not min(divergences) <= new <= max(divergences)
    if weak:
        log.warning(
            f"the fit is too weak to use: with a domain left out it errs by {error:.3g}, and the mean score by "
            f"{baseline:.3g}; add domains, or try another --measure"
        )
    if not weak and line.slope * (1 if MEASURES[measure].closer == "lower" else -1) > 0:
        log.warning("the score rises on more distant text; unless it is a loss or an error rate, distrust the fit")
    if beyond:
        log.warning("the target's divergence is outside the known domains' range, so the prediction extrapolates")

    score, margin = float(line.at(new)), line.margin(new)
    drop = None if source_score is None else source_score - score
    return {
        "target": inputs[0].name,
        "measure": measure,
        "divergence": new,
        "score": score,
        "score_interval": [score - margin, score + margin],
        "drop": drop,
        "drop_interval": None if drop is None else [drop - margin, drop + margin],
        "slope": line.slope,
        "held_out_error": error,
        "held_out_error_of_mean": baseline,
        "weak": bool(weak),
        "extrapolates": beyond,
        "known": [
            {"corpus": each.name, "divergence": x, "score": float(y), "fitted": float(line.at(x))}
            for each, x, y in zip(inputs[1:], divergences, scores)
        ],
    }
