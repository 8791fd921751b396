"""A fitted model: what a model file holds."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from selector.corpus.corpus import Corpus
from selector.errors import DataError, UsageError
from selector.keywords import Options
from selector.methods.base import Scorer
from selector.methods.bert_cosine import NeighbourCosine
from selector.methods.blend import DampedScorer
from selector.methods.classifier import LinearScorer
from selector.methods.wanted import Wanted, separation, wanted_by_parts
from selector.model.cross_fit import Verdicts
from selector.model.evidence import (
    ASK,
    Calibration,
    Cutoff,
    LengthRule,
    Scored,
    calibrate,
    cutoff_at,
    find_cutoff,
    fit_length_rule,
)
from selector.model.ranker import Composite, Joint, Ranker, Ranking
from selector.model.reranking import Reranker, Tuned
from selector.model.weights import EXPONENTS, Basis, Evidence, Flattening, Scale, Standing, Trial
from selector.progress import log
from selector.storage import require, require_array, storable, within
from selector.text.sweeping import Sweeper
from selector.text.table import Table
from selector.text.text import Text
from selector.text.tokenizers import PieceTokenizer
from selector.text.tokens import WORDS, Rules, Tokens

MIXTURE_SAMPLE = 10_000
MIXTURE_RANGE = (-60.0, 60.0)  # of its scores, which are log ratios already
CHECKED_TOKENS = 2000  # of the target, which are looked up in each table of a model that is loaded
ONE_TARGET = "this takes one target, but the model was fitted with --each; fit one for the target that you mean"


@storable
@dataclass(frozen=True)
class Model:
    settings: dict[str, Any]
    ranker: Ranking | None
    target_words: Tokens  # for --cover, and to notice copies of the target
    target_scores: np.ndarray  # out of fold
    sample_scores: np.ndarray  # -inf for sampled records without tokens
    calibration: Calibration
    evidence: Evidence

    @classmethod
    def blank(cls, settings: dict[str, Any], ranker: Ranking | None = None, words: Tokens | None = None) -> "Model":
        nothing = np.empty(0, np.float32)
        evidence = Evidence(LengthRule(), nothing, nothing)
        return cls(
            settings, ranker, words or Tokens.concat([]), nothing, nothing, calibrate(nothing, nothing), evidence
        )

    def check_stored(self) -> None:
        """A file may have no checksums, so the arrays are held against each other."""
        require_array(self.target_scores, "the target's scores", np.float32, None)
        require_array(self.sample_scores, "the sample's scores", np.float32, None)
        require_array(self.evidence.target, "the target's evidence", np.float32, len(self.target_scores))
        require_array(self.evidence.sample, "the sample's evidence", np.float32, len(self.sample_scores))
        parts = self.evidence.of_sample.parts
        require(((parts >= 0) & (parts <= len(self._shares_to_serve()))).all(), "a part of the sample")

        if isinstance(self.ranker, Reranker):
            require(self.ranker.target_scores.shape[1] == len(self.target_scores), "the number of target scores")
            require(self.ranker.sample_scores.shape[1] == len(self.live_sample_scores), "the number of sample scores")
        if isinstance(self.ranker, Mixture):
            self._check_against_parts()
        elif not isinstance(self.ranker, Panel):
            self._check_scorers()

    def _check_against_parts(self) -> None:
        require(np.array_equal(self.calibration.scores, MIXTURE_RANGE), "the calibration")
        held = sum(len(part.target_scores) for part in self.parts)
        require(len(self.target_scores) == held, "the number of target scores")
        first = self.parts[0]
        extra = len(self.live_sample_scores) - min(len(first.live_sample_scores), MIXTURE_SAMPLE)
        require(extra >= 0 if isinstance(first.ranker, Reranker) else extra == 0, "the number of sample scores")

    def _check_scorers(self) -> None:
        """Look for the target in them."""
        inner = list(within(self.ranker))
        pieces = [each.hashes for each in inner if isinstance(each, PieceTokenizer)]
        keys = np.unique(np.concatenate([self.target_words.hashes[:CHECKED_TOKENS], *pieces]))
        for each in inner:
            if isinstance(each, Table):
                each.check_places(keys)
            if isinstance(each, NeighbourCosine) and each.pool:
                require(len(each.target.vectors) >= len(self.target_words), "the number of the target's vectors")

    def calibrated(self, target: Scored, sample: Scored, blank: float, parts: np.ndarray | None = None) -> "Model":
        """`blank` is the number of pool records without tokens for each one with. `parts` are the sample's."""
        rule = fit_length_rule(target, sample)
        held, sampled = (rule.evidence(side.scores, side.tokens) for side in (target, sample))
        estimate = wanted_by_parts(self._wanted_by_subject(), target.scores, sample.scores)
        wanted = rule.evidence(estimate.scores_like(target.scores), target.tokens)

        blanks, order = np.full(round(blank * len(sample)), -np.inf, np.float32), np.argsort(sampled, kind="stable")
        parts = None if parts is None else np.pad(parts[order], (0, len(blanks))).astype(np.int8)
        return replace(
            self,
            target_scores=target.scores,
            sample_scores=np.append(np.sort(sample.scores), blanks),
            calibration=calibrate(wanted.astype(float), sampled.astype(float)),
            evidence=Evidence(rule, held, np.append(sampled[order], blanks), self.evidence.gains, parts),
        )

    def tried(self, trial: Trial) -> "Model":
        """Note what weights gain. Only the order of the trial's scores counts, so they may be of one language."""
        rising = self.calibration.log_ratio(self.evidence.sample[self.evidence.sample > -np.inf])

        def log_ratios(scores: np.ndarray) -> np.ndarray:
            evidence = self.evidence.rule.evidence(scores, trial.pool.counts)
            return rising[np.searchsorted(np.sort(evidence), evidence) * len(rising) // len(scores)]

        gains = trial.gains(list(map(log_ratios, trial.scores)))
        if gains is None and len(self.target_scores):
            estimate = wanted_by_parts(self._wanted_by_subject(), self.target_scores, self.live_sample_scores)
            gains = np.zeros(len(EXPONENTS)) if estimate.finding == "nothing" else None
        return self.gaining(gains)

    def gaining(self, gains: np.ndarray | None) -> "Model":
        return replace(self, evidence=replace(self.evidence, gains=gains))

    def remembering(self, flattening: Flattening) -> "Model":
        return replace(self, settings=self.settings | asdict(flattening))

    def with_reading_of(self, corpus: Corpus | None) -> "Model":
        """Note the size of the passages that it was fitted on, and the fields, unless that is `text` alone."""
        if not corpus:
            return self
        names = ["field", "pair_field"][: self.ranker.languages if self.ranker else 1]
        sides = corpus.reading.sides
        if len(names) > max(len(sides), len(corpus.sides)):  # a TMX file implies them
            sides = next((format.sides for format in corpus.formats), sides)
        noted: dict[str, Any] = {name: side if len(side) > 1 else side[0] for name, side in zip(names, sides)}
        if noted == {"field": "text"}:
            noted = {}
        if corpus.passages:
            noted["passages"] = corpus.passages.tokens
        return replace(self, settings=self.settings | noted)

    def fields_unless(self, options: Options) -> dict[str, Any]:
        """Return those fields as the options for reading a pool, unless these name others."""
        names = [] if "field" in options else ["field"] if "pool_pair" in options else ["field", "pair_field"]
        return {name: self.settings[name] for name in names if name in self.settings and name not in options}

    @property
    def own_target_words(self) -> Tokens:
        """Without the pool's records that stand in for a query, which come first."""
        return self.target_words.take(np.arange(self.settings.get("stand_ins", 0), len(self.target_words)))

    @property
    def passages(self) -> int | None:
        return self.settings.get("passages")

    def with_reranker(self, reranker: Reranker) -> "Model":
        target, sample = (reranker.combine(*scores) for scores in (reranker.target_scores, reranker.sample_scores))
        blank = len(self.sample_scores) / len(self.live_sample_scores) - 1
        if reranker.target_tokens is not None and reranker.sample_tokens is not None:
            scored = Scored(target, reranker.target_tokens), Scored(sample, reranker.sample_tokens)
            return replace(self, ranker=reranker).calibrated(*scored, blank, reranker.sample_parts)
        curve = calibrate(target.astype(float), sample.astype(float))  # without lengths, of the scores as they are
        sample = np.append(np.sort(sample), np.full(round(blank * len(sample)), -np.inf, np.float32))
        evidence = Evidence(LengthRule(), target, sample)
        return Model(self.settings, reranker, self.target_words, target, sample, curve, evidence)

    def standing_in(self, columns: Mapping[str, np.ndarray]) -> Standing:
        """`columns` are the ranker's, and the records' `tokens`."""
        tokens = columns.get("scored_tokens", columns["tokens"])
        if isinstance(self.ranker, Mixture):
            parts = self.ranker.wanting(columns, tokens)
        else:
            parts = columns.get("part", np.zeros(len(tokens), np.int8))
        return Standing(self.evidence.rule.evidence(columns["score"], tokens), parts)

    @property
    def parts(self) -> list["Model"]:
        """One per target."""
        return self.ranker.models if isinstance(self.ranker, Mixture | Panel) else [self]

    @property
    def rules(self) -> Rules:
        return self.ranker.rules if self.ranker else WORDS

    @property
    def live_sample_scores(self) -> np.ndarray:
        return self.sample_scores[self.sample_scores > -np.inf]

    def score(self, sides: list[Text]) -> np.ndarray:
        assert self.ranker
        return self.ranker.score(sides)

    def first_scorer(self) -> Scorer:
        """Of the first method and language."""
        return self.first_ranker().scorers[0]

    def first_ranker(self) -> Ranker:
        ranker = self.ranker.first if isinstance(self.ranker, Reranker) else self.ranker
        if not isinstance(ranker, Ranker):
            why = "no --each" if isinstance(ranker, Panel) else "no --share or --use-scores"
            raise UsageError(f"explanations and reports are for one target and a method: {why}")
        return ranker

    def scale(
        self, flattening: Flattening, records: Iterable[Standing] | None = None, drawn: float | None = None
    ) -> Scale:
        """Over these records, which are read twice, or else over the sample. `drawn` is the share to draw by it."""
        if not len(self.target_scores):
            log.warning("all weights are equal, since the target has fewer than two different records")
        basis = Basis(self.calibration, self.evidence.gains, self._shares_to_serve())
        scale = basis.scale([self.evidence.of_sample] if records is None else records, flattening, drawn)
        return replace(scale, gain=None) if isinstance(self.ranker, Mixture) and scale.exponent else scale

    def _shares_to_serve(self) -> np.ndarray:
        """The shares of the target's parts; 0 for one of which the pool has nothing."""
        if isinstance(self.ranker, Mixture):
            return self.ranker.shares
        subjects = scorer.subjects if (scorer := self.subject_scorer()) else []
        return np.array([each.share * (each.wanted.finding in ("alike", "related")) for each in subjects])

    def agreement(self) -> dict[str, Any]:
        """Return how well the model follows its labels or teacher, if it has any; with several, the worst."""
        holders = [each for each in within(self.ranker) if isinstance(each, LinearScorer | Verdicts)]
        found = [each.agreement for each in holders if each.agreement]
        return min(found, key=lambda each: each.get("rank_correlation") or 0, default={})

    def subject_scorer(self) -> DampedScorer | None:
        """Return what tells the target's parts apart, if it is one target and has several."""
        first = self.ranker.first if isinstance(self.ranker, Reranker) else self.ranker
        return first.subject_scorer if isinstance(first, Ranker) else None

    def _wanted_by_subject(self) -> list[Wanted]:
        return [each.wanted for each in scorer.subjects] if (scorer := self.subject_scorer()) else []

    def facts(self) -> dict[str, Any]:
        """Return the model's part of a summary."""
        scorer = self.subject_scorer()
        parts = scorer and [{"words": each.words, "target_share": each.share} for each in scorer.subjects]
        optional = {"agreement": self.agreement(), "parts": parts}
        return {"settings": self.settings} | {name: value for name, value in optional.items() if value}

    def cutoff(self) -> Cutoff:
        tuned = next((each.cutoff for each in within(self.ranker) if isinstance(each, Tuned)), None)
        threshold = self.agreement().get("threshold", tuned)
        if threshold is not None:
            finding = "labelled" if tuned is None else "tuned"
            return cutoff_at(threshold, self.target_scores, self.live_sample_scores, finding)
        if self.settings.get("stand_ins", -1) >= len(self.target_words):
            raise DataError(f"a query, or so small a target, does not show how much of the pool is wanted; {ASK}")
        return find_cutoff(self.target_scores, self.live_sample_scores, self._wanted_by_subject())

    def usable_cutoff(self) -> Cutoff | None:
        """Return None where there is none to be had, or the pool has nothing like the target."""
        try:
            cutoff = self.cutoff()
        except DataError:
            return None
        return None if cutoff.finding == "nothing" else cutoff

    def describe(self) -> dict[str, Any]:
        auc = separation(self.target_scores, self.live_sample_scores) if len(self.target_scores) else None
        return {"sampled_records": len(self.sample_scores), "auc": auc}


@storable
@dataclass(frozen=True)
class Mixture(Composite):
    """Several targets. The score is the log of their β, mixed in their shares."""

    models: list[Model]
    shares: np.ndarray

    def check_stored(self) -> None:
        require_array(self.shares, "the targets' shares", np.float64, len(self.models))
        require(np.isclose(self.shares.sum(), 1), "the sum of the targets' shares")

    def inner(self) -> list[Ranking]:
        return [model.ranker for model in self.models if model.ranker]

    def sweeper(self, language: int, least_exact: float = -np.inf) -> Sweeper | None:
        return self._joint.sweeper(language)

    def columns(self, sides: list[Text]) -> dict[str, np.ndarray]:
        each = self._joint.of_each(sides, [-np.inf] * len(self.models))
        own = {f"score{number}": columns["score"] for number, columns in enumerate(each)}
        return own | {"score": np.logaddexp.reduce(self._log_shares(own, sides[0].counts)).astype(np.float32)}

    def wanting(self, columns: Mapping[str, np.ndarray], tokens: np.ndarray) -> np.ndarray:
        """Return the target that gives each record most of its β, from 1; 0 where none would weigh it up."""
        each = self._log_shares(columns, tokens)
        return (each.argmax(axis=0) + 1) * (each > np.log(self.shares)[:, None]).any(axis=0)

    def _log_shares(self, columns: Mapping[str, np.ndarray], tokens: np.ndarray) -> np.ndarray:
        evidence = (
            model.evidence.rule.evidence(columns[f"score{number}"], tokens) for number, model in enumerate(self.models)
        )
        return np.array([self.log_share(number, each) for number, each in enumerate(evidence)])

    @functools.cached_property
    def _joint(self) -> Joint:
        return Joint(self.inner())

    def log_share(self, number: int, evidence: np.ndarray) -> np.ndarray:
        return np.log(self.shares[number]) + self.models[number].calibration.log_ratio(evidence)


@storable
@dataclass(frozen=True)
class Panel(Composite):
    """With --each: the targets' own models. They have no common score, so only a `JointRun` can use them."""

    models: list[Model]
    names: list[str]

    def check_stored(self) -> None:
        require(self.models and all(model.ranker for model in self.models), "the list of the targets' models")
        require(all(isinstance(name, str) for name in self.names), "a target's name")
        require(len(self.models) == len(self.names) == len(set(self.names)), "the number of the targets' names")

    def inner(self) -> list[Ranking]:
        return [model.ranker for model in self.models if model.ranker]

    def score(self, sides: list[Text]) -> np.ndarray:
        raise UsageError(ONE_TARGET)
