"""All that is known of how stored formats differ from today's classes.

`upgraded` brings an object up to date as it is loaded. `as_stored` is its inverse: work directories name their scores
by a digest of the stored form, so an old model must have the form that it had, however its classes have changed.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Fields = dict[str, Any]

STORED_NAMES = {"CrossFitted": "Routed", "Mix": "WithImitation"}
CLASS_NAMES = {stored: name for name, stored in STORED_NAMES.items()}

# By stored name, the fields that a class gained after its first release, in their stored order. Each has the value that
# its absence means, and with that value it is left out.
LATER_FIELDS: dict[str, Fields] = {
    "Encoder": {"all_layers": False},
    "Evidence": {"reached": 1.0, "same_source": 1.0, "gains": None, "sample_parts": None},
    "Guard": {"least": -np.inf},
    "LinearHead": {"whitening": None},
    "LinearScorer": {"offset": 0.0, "same_source": 1.0, "bias": 0.0, "agreement": None},
    "Model": {"stored_evidence": None},
    "NeighbourCosine": {"whitening": None, "toward": None, "neighbour_weight": 1.0},
    "Network": {"as_defined": False, "prompt": "", "batch_size": None},
    "Ranker": {"clusters": False, "avoider": None},
    "Reranker": {"target_tokens": None, "sample_tokens": None, "sample_parts": None},
    "Routed": {"guard": None, "verdicts": None},
    "WithImitation": {"own_factor": 1.0},
}
ALWAYS_STORED = {"Evidence": ("reached", "same_source")}
RETIRED = ("reached", "same_source")  # no class has these now; a loaded object holds them only to be stored again
FORMAT_1_QUANTILES = 400


def upgraded(name: str, stored: Fields, build: Callable[[str, Fields], Any]) -> Any:
    """Return the object that a file has under this name. `build` makes one of today's classes."""
    fields = LATER_FIELDS.get(name, {}) | stored
    retired = {key: fields.pop(key) for key in RETIRED if key in fields}
    if name == "JunkGuard":  # format 2's has no screen, and so looks at nothing below `checked`
        return build("Guard", fields | {"least": fields["checked"]})
    if name == "WithImitation":
        fields["other"] = fields.pop("imitation")
    if name == "Model":
        fields["evidence"] = fields.pop("stored_evidence")
        if not fields["evidence"]:  # format 1 calibrates the scores as they are
            scores = {"target": fields["target_scores"], "sample": fields["sample_scores"]}
            fields["evidence"] = build("Evidence", {"rule": build("LengthRule", {}), **scores})
    built = build(CLASS_NAMES.get(name, name), fields)
    vars(built).update(retired)
    return built


def as_stored(item: Any, fields: Fields) -> tuple[str, Fields]:
    """Return the name and the fields that a file has for an object with these."""
    name, fields = STORED_NAMES.get(type(item).__name__, type(item).__name__), dict(fields)
    if name == "Guard" and type(item.detector).__name__ == "JunkDetector":
        return "JunkGuard", {key: value for key, value in fields.items() if key != "least"}
    if name == "WithImitation":
        fields = {"imitation" if key == "other" else key: value for key, value in fields.items()}
    if name == "Model":
        evidence = fields.pop("evidence")
        fields["stored_evidence"] = None if _has_only_scores(item) else evidence
    for key, absent in LATER_FIELDS.get(name, {}).items():
        value: Any = getattr(item, key, absent) if key in RETIRED else fields.pop(key)
        if key in ALWAYS_STORED.get(name, ()) or not np.array_equal(value, absent):
            fields[key] = value
    return name, fields


def flaw_of(name: str, item: Any) -> str | None:
    """Return what is wrong with an object of format 1, whose arrays have no checksums but must agree."""
    if name == "Model" and _has_only_scores(item) and len(item.calibration.scores) > 2:
        for scores in (item.target_scores, item.live_sample_scores):
            if not len(scores):
                return "the number of scores"
            if not _has_quantiles(item.calibration.scores, scores):
                return "the number of scores, or one of them,"
    is_unwhitened = name == "NeighbourCosine" and item.pool and item.whitening is None
    if is_unwhitened and not _is_mean(item.centre, item.pool.vectors):
        return "the number of the pool's vectors"
    return None


def _has_only_scores(model: Any) -> bool:
    return model.evidence.sample is model.sample_scores


def _has_quantiles(points: np.ndarray, scores: np.ndarray) -> bool:
    """A curve that was fitted has a point at each quantile of either side's scores."""
    quantiles = np.quantile(scores.astype(float), np.linspace(0, 1, FORMAT_1_QUANTILES))
    nearest = points.take(np.searchsorted(points, quantiles - 1e-9), mode="clip")
    return np.allclose(nearest, quantiles, rtol=0, atol=2e-9)


def _is_mean(centre: np.ndarray, directions: np.ndarray) -> bool:
    """Return whether `centre` is the mean of the unit vectors that lie in these directions from it."""
    if not len(directions):
        return not centre.any()
    room = 1 - centre @ centre
    if room < 0.01:  # the vectors are nearly equal, so their directions are mostly rounding
        return True
    along = directions @ centre
    distances = np.sqrt(along**2 + room) - along
    return bool(np.linalg.norm(distances @ directions) < 0.02 + 1e-4 * len(directions))
