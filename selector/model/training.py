"""From excerpts of target and pool to a model."""

import datetime
import os
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from selector.corpus.excerpt import Excerpt
from selector.errors import UsageError
from selector.files.outputs import Outputs
from selector.methods.base import Method, Scorer
from selector.methods.ce_diff import CrossEntropy
from selector.model.cross_fit import Fitted, fit
from selector.model.evidence import Calibration, Scored
from selector.model.model import MIXTURE_RANGE, MIXTURE_SAMPLE, Mixture, Model
from selector.model.ranker import SUNK_TO, Avoider, Ranker, sink, unwanted_by
from selector.model.reranking import Reranker, best_share
from selector.model.settings import sample_limits
from selector.model.teaching import Taught
from selector.model.unwanted import FittedContrast
from selector.model.weights import Trial
from selector.progress import log
from selector.text.counting import spread
from selector.text.language_models import write_arpa
from selector.text.text import Text

DEFAULT_SHORTLIST = 0.1  # of the pool, where there is no automatic cut-off to double
LONG_SECONDS = 120
TARGET_TOKENS_KEPT = 2_000_000


@dataclass(frozen=True)
class Trained:
    """One method, fitted to each language alone."""

    sides: list[Fitted]
    sample: Excerpt
    contrasts: list[FittedContrast] = field(default_factory=list)  # with the text to avoid
    also_wanted: Scored | None = None  # records with such labels, held out

    @classmethod
    def of(
        cls,
        method: Method,
        target: Excerpt | None,
        sample: Excerpt,
        general: Excerpt | None,
        seed: int,
        workers: int,
        candidates: Excerpt | None = None,
    ) -> "Trained":
        """`candidates` are the pool's records among which a teacher's are chosen."""
        if any(other and len(other.sides) != len(sample.sides) for other in (target, general)):
            raise UsageError(
                "if a target has pairs, so must the pool, the general text and any other target, and general text has "
                "pairs only if the pool does; check the -pair options, or name one language of a TMX file with --field"
            )
        targets = target.sides if target else [Text.of([])] * 2
        generals = general.sides if general else [None] * 2
        methods = [method] * 2
        if candidates and isinstance(method, Taught):
            methods = [replace(method, candidates=side) for side in candidates.sides]
        return cls([fit(*own, seed, workers) for own in zip(methods, targets, sample.sides, generals)], sample)

    def finished(self) -> "Trained":
        """Let go of what it takes to mix more into its scorers."""
        return replace(self, sides=[replace(side, assembly=None) for side in self.sides])

    @property
    def ranker(self) -> Ranker:
        scorers: list[Scorer] = [side.scorer for side in self.sides]
        contrasts = [each.beside(scorer) for each, scorer in zip(self.contrasts, scorers)]
        return Ranker(scorers, avoider=Avoider(contrasts, self._sunk) if contrasts else None)

    @property
    def target_scores(self) -> np.ndarray:
        scores = np.sum([side.target_scores for side in self.sides], axis=0)
        return self._lowered(scores, [unwanted_by(each.target_odds) for each in self.contrasts])

    @property
    def sample_scores(self) -> np.ndarray:
        return self._lowered(self._own_sample_scores, [each.sample_unwantedness for each in self.contrasts])

    @property
    def _own_sample_scores(self) -> np.ndarray:
        return np.sum([side.sample_scores for side in self.sides], axis=0)

    @property
    def _sunk(self) -> float:
        return float(np.quantile(self._own_sample_scores, SUNK_TO))

    def _lowered(self, scores: np.ndarray, unwantedness: list[np.ndarray]) -> np.ndarray:
        return sink(scores, np.max(unwantedness, axis=0), self._sunk) if unwantedness else scores.astype(np.float32)

    @property
    def target_tokens(self) -> np.ndarray:
        return self.sides[0].split.target.words.counts

    @property
    def sample_tokens(self) -> np.ndarray:
        return self.sample.sides[0].words.counts

    def model(self, settings: dict[str, Any], whole: Text | None = None) -> Model:
        """`whole` is the target, where it was cut up to be trained on."""
        words = (whole or self.sides[0].split.target).words.head(TARGET_TOKENS_KEPT)
        held = Scored(self.target_scores, self.target_tokens).take(np.flatnonzero(np.isfinite(self.target_scores)))
        if also := self.also_wanted:
            held = Scored(np.append(held.scores, also.scores), np.append(held.tokens, also.tokens))
        sample = Scored(self.sample_scores, self.sample_tokens)
        model = Model.blank(settings, self.ranker, words)
        parts = self.ranker.part_column(self.sample.sides[0], sample.scores).get("part")
        first = self.sides[0]
        trial = Trial([fold.held_target for fold in first.folds], first.split.held_pool, first.fold_scores)
        return model.calibrated(held, sample, self.sample.blank / len(self.sample), parts).tried(trial)

    def warn_if_slow(self, share: float, advice: str) -> None:
        """`share` of the pool is about to be scored."""
        nbytes = self.sample.nbytes / (len(self.sample) + self.sample.blank) * self.sample.population * share
        if (seconds := self.sides[0].method.seconds_per_byte() * nbytes) > LONG_SECONDS:
            log.warning(f"scoring will take about {datetime.timedelta(seconds=round(seconds))}; {advice}")


def sample_rows_for(method: Method, target: Excerpt | None, sample: Excerpt) -> np.ndarray:
    """Return as much of another method's sample as this one would have drawn."""
    limits = sample_limits(method, target, None)
    return spread(len(sample), max(min(limits.records, len(sample) * limits.nbytes // sample.nbytes), 1))


def add_reranker(
    model: Model, first: Trained, method: Method, target: Excerpt | None, workers: int
) -> tuple[Model, Trained]:
    """The second method is slow, so it gets part of the first one's sample."""
    rows = sample_rows_for(method, target, first.sample)
    second = Trained.of(method, target, first.sample.take(rows), None, model.settings["seed"], workers)
    contrasts = [replace(each, sample_unwantedness=each.sample_unwantedness[rows]) for each in first.contrasts]
    second = replace(second, contrasts=contrasts)
    held = np.array([first.target_scores, second.target_scores])
    sampled = np.array([first.sample_scores[rows], second.sample_scores])
    is_held = np.isfinite(held).all(axis=0)
    shortlist = min(2 * cutoff.pool_share, 1) if (cutoff := model.usable_cutoff()) else DEFAULT_SHORTLIST
    reranker = Reranker(
        first=first.ranker,
        second=second.ranker,
        target_scores=held[:, is_held],
        sample_scores=sampled,
        share=best_share(held[:, is_held], sampled),
        floor=float(np.quantile(model.live_sample_scores, 1 - shortlist, method="lower")),
        target_tokens=first.target_tokens[is_held],
        sample_tokens=second.sample_tokens,
        sample_parts=first.ranker.part_column(second.sample.sides[0], sampled[0]).get("part"),
    )
    return model.with_reranker(reranker), second


def mix_targets(models: list[Model], shares: list[float], sample: Excerpt) -> Model:
    mixture, sample = Mixture(models, np.array(shares) / sum(shares)), sample.take(spread(len(sample), MIXTURE_SAMPLE))
    held = np.concatenate([mixture.log_share(number, model.evidence.target) for number, model in enumerate(models)])
    model = Model.blank(models[0].settings | {"share": shares}, mixture)
    columns = mixture.columns(sample.sides)
    # These scores have taken length into account, so all records pass for equally long.
    target, pool = (Scored(each, np.ones(len(each))) for each in (held.astype(np.float32), columns["score"]))
    model = model.calibrated(target, pool, sample.blank / len(sample), mixture.wanting(columns, sample.sides[0].counts))
    gains = [each.evidence.gains for each in models if each.evidence.gains is not None]
    if len(gains) == len(models):  # a mixture gains less than its targets alone, but at much the same exponent
        model = model.gaining(mixture.shares @ gains)
    already_log_ratios = np.array(MIXTURE_RANGE)
    return replace(model, calibration=Calibration(already_log_ratios, already_log_ratios))


def export_language_models(
    model: Model | None, trained: Trained | None, folder: str | os.PathLike[str], outputs: Outputs
) -> None:
    """Write ARPA files of the language models behind `ce-diff` and `ce`."""
    if model and model.settings.get("method") == "labelled":
        raise UsageError("a fit to --labelled has no language models; leave out --arpa")
    if not trained:
        raise UsageError("language models can be exported only right after fitting")
    for fitted, suffix in zip(trained.sides, (".arpa", "-pair.arpa")):
        method, split = fitted.method, fitted.split
        if not isinstance(method, CrossEntropy) or any(method.own_models().values()):
            raise UsageError("--arpa needs --method ce-diff or ce, with language models that selector estimates")
        spelling = method.spellings(split)
        texts, vocabulary = method.training_data(split)
        for role, tokens in texts.items():
            (estimated,) = method.language_models([tokens], vocabulary)
            file = outputs.open(outputs.claim_folder(folder).path_of(role + suffix))
            write_arpa(estimated, [spelling[key] for key in vocabulary[2:].tolist()], file)
