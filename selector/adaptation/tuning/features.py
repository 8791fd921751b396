"""The features that are mixed: methods' scores against a target, and measures of diversity."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from selector.corpus.excerpt import Excerpt
from selector.errors import UsageError, nearest
from selector.methods import DEFAULT_METHOD, METHODS
from selector.methods.base import Scorer
from selector.methods.registry import make_methods
from selector.model.cross_fit import Routed, fit
from selector.model.evidence import Scored
from selector.model.model import Model
from selector.model.ranker import Ranker
from selector.model.reranking import MEASURES, Diversity, Tuned
from selector.model.training import Trained, sample_rows_for

DEFAULT_FEATURES = ("ce-diff", "ce", "tvo", "js", "tfidf-cosine", *MEASURES)


def feature_names(asked: Sequence[str] | str) -> list[str]:
    """Return the default method's name, and then the others: methods before measures."""
    names, known = [asked] if isinstance(asked, str) else list(asked), [*METHODS, *MEASURES]
    for name in names:
        if name not in known:
            raise UsageError(f"there is no feature '{name}'{nearest(name, known)}; choose from {', '.join(known)}")
    others = [name for name in known if name in names and name != DEFAULT_METHOD]
    if not others:
        raise UsageError(f"--features needs one or more to mix with {DEFAULT_METHOD}")
    return [DEFAULT_METHOD, *others]


@dataclass(frozen=True)
class Features:
    names: list[str]
    first: Trained  # the default method
    default: Model  # which has that alone
    others: list[Scorer]
    of_target: np.ndarray  # a row per feature, out of fold

    @classmethod
    def fit(cls, names: list[str], first: Trained, default: Model, target: Excerpt, workers: int) -> "Features":
        """Fit the other features to the target and the sample that the first had."""
        text, sample, seed = first.sides[0].split.target, first.sample, default.settings["seed"]
        fitted = [
            fit(method, text, sample.sides[0].take(sample_rows_for(method, target, sample)), None, seed, workers)
            for method in make_methods([name for name in names[1:] if name in METHODS], {})
        ]
        measures = Diversity.of([name for name in names if name in MEASURES], sample.sides[0])
        scores = [first.target_scores, *(each.target_scores for each in fitted)]
        scores += [each.score(text) for each in measures]
        return cls(names, first, default, [*(each.scorer for each in fitted), *measures], np.array(scores, float))

    def model(self, scorer: Tuned) -> Model:
        """Return an ordinary model, whose β and cut-off are calibrated on the mixed scores."""
        weights = dict(zip(self.names, scorer.weights.tolist()))
        settings = self.default.settings | {"method": "tuned", "features": weights}
        ranker, sample = Ranker([Routed(scorer)], clusters=True), self.first.sample
        is_held = np.isfinite(self.of_target).all(axis=0)
        held = Scored(scorer.mixed(self.of_target[:, is_held]), self.first.target_tokens[is_held])
        sampled = Scored(ranker.score(sample.sides), self.first.sample_tokens)
        model = Model.blank(settings, ranker, self.default.target_words)
        return model.calibrated(held, sampled, sample.blank / len(sample))
