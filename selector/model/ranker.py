"""From one score per language to one per record: for one target or several, and by its whole text or best passage."""

import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selector.errors import UsageError
from selector.formats.strings import Strings
from selector.methods.base import Scorer
from selector.methods.blend import DampedScorer
from selector.methods.classifier import LinearScorer
from selector.model.cross_fit import CrossFitted
from selector.storage import require, require_array, storable, within
from selector.text.cutting import Cuts, cut
from selector.text.features import joint_matrix, joint_record_weights
from selector.text.sweeping import JointCells, Sweeper
from selector.text.table import Table
from selector.text.text import Text, has_tokens
from selector.text.tokens import Rules

Columns = dict[str, np.ndarray]
BYTES_AT_ONCE = 4 << 20

# What a ranking may give. Here each is followed by its target's number.
OWN_COLUMNS = ("score", "scored_tokens", "part")
_MAKING_MATRICES = threading.Lock()  # or every thread would make its own, at 2 MB a target

LOG_ODDS = (-1.0, 2.5)  # of being unwanted, at which a record starts to sink, and at which it has sunk all the way
SUNK_TO = 0.25  # the quantile of the pool's scores


class Ranking(ABC):
    @property
    @abstractmethod
    def rules(self) -> Rules:
        """The default tokeniser as it was at the fit."""

    @property
    @abstractmethod
    def languages(self) -> int:
        """How many of a record's sides are scored."""

    @abstractmethod
    def score(self, sides: list[Text]) -> np.ndarray:
        """float32; -inf for records without tokens."""

    def sweeper(self, language: int, least_exact: float = -np.inf) -> Sweeper | None:
        """Return what sums all that `columns_from` needs of most records' tokens, if anything does."""
        return None

    def columns(self, sides: list[Text]) -> dict[str, np.ndarray]:
        """What the scan keeps."""
        return {"score": self.score(sides)}

    def columns_from(self, sides: list[Text], least_exact: float) -> dict[str, np.ndarray]:
        """The same, but a finite score below `least_exact` may come out as any other that is."""
        return self.columns(sides)


@storable
@dataclass(frozen=True)
class Contrast:
    """Tells the unwanted kind of text from the target's, in one language."""

    like_target: Scorer | None  # None if the ranker's own scores are these
    like_unwanted: Scorer
    coefficients: np.ndarray  # of the log odds: an intercept, and one for each of those scores
    examples: Table  # their identities

    def check_stored(self) -> None:
        require_array(self.coefficients, "the coefficients of the text to avoid", np.float64, 3)
        self.examples.check_rows()

    def log_odds(self, like_target: np.ndarray, like_unwanted: np.ndarray) -> np.ndarray:
        intercept, for_target, for_unwanted = self.coefficients
        return intercept - for_target * like_target + for_unwanted * like_unwanted

    def unwantedness(self, text: Text, own_scores: np.ndarray) -> np.ndarray:
        """Return a number from 0 to 1 for each record. A copy of an example gets 1."""
        like_target = self.like_target.score(text) if self.like_target else own_scores
        shares = unwanted_by(self.log_odds(like_target, self.like_unwanted.score(text)))
        return np.where(self.examples.contains(text.identities), 1.0, shares)


@storable
@dataclass(frozen=True)
class Avoider:
    """A record's score moves toward `sunk` as far as either of its languages is unwanted.

    The method that ranks the pool never sees the examples to avoid, so this serves any method.
    """

    contrasts: list[Contrast]  # for the first language, or for both
    sunk: float

    def check_stored(self) -> None:
        require(len(self.contrasts) in (1, 2), "the number of languages to avoid")

    def lowered(self, sides: list[Text], own_scores: list[np.ndarray]) -> np.ndarray:
        """Return the sum of the languages' `own_scores`, less what it costs to be unwanted."""
        shares = [each.unwantedness(side, own) for each, side, own in zip(self.contrasts, sides, own_scores)]
        return sink(np.sum(own_scores, axis=0), np.max(shares, axis=0), self.sunk)


def sink(scores: np.ndarray, unwantedness: np.ndarray, sunk: float) -> np.ndarray:
    """Scores that are below `sunk` stay."""
    return (scores - unwantedness * np.maximum(scores - sunk, 0)).astype(np.float32)


def unwanted_by(log_odds: np.ndarray) -> np.ndarray:
    """From 0 for a record that keeps its score, to 1 for one that sinks all the way."""
    return np.interp(log_odds, LOG_ODDS, [0, 1])


@storable
@dataclass(frozen=True)
class Ranker(Ranking):
    """A pair's score is the sum of its languages' (Axelrod et al. 2011). A single scorer sees only the first."""

    scorers: list[Scorer]
    clusters: bool = True  # as in `Rules`
    avoider: Avoider | None = None

    def check_stored(self) -> None:
        require(len(self.scorers) in (1, 2), "the number of languages")
        require(
            not self.avoider or len(self.avoider.contrasts) <= len(self.scorers), "the number of languages to avoid"
        )

    @property
    def rules(self) -> Rules:
        return Rules(clusters=self.clusters)

    @property
    def languages(self) -> int:
        return len(self.scorers)

    def score(self, sides: list[Text]) -> np.ndarray:
        if len(sides) < self.languages:
            raise UsageError("the model is for sentence pairs; give --pool-pair or --pair-field")
        sides = [side.under(self.rules) for side in sides]
        own = [scorer.score(side) for scorer, side in zip(self.scorers, sides)]
        scores = self.avoider.lowered(sides, own) if self.avoider else sum(own[1:], own[0]).astype(np.float32)
        scores[~has_tokens(sides)] = -np.inf
        return scores

    def sweeper(self, language: int, least_exact: float = -np.inf) -> Sweeper | None:
        if language >= self.languages or self.avoider:
            return None
        scorer = self._exact_from(least_exact).scorers[language]
        return scorer.sweeper if isinstance(scorer, CrossFitted) else None

    def columns(self, sides: list[Text]) -> dict[str, np.ndarray]:
        return self.columns_from(sides, -np.inf)

    def columns_from(self, sides: list[Text], least_exact: float) -> dict[str, np.ndarray]:
        scores = self._exact_from(least_exact).score(sides)
        return {"score": scores} | self.part_column(sides[0], np.where(scores >= least_exact, scores, -np.inf))

    def part_column(self, text: Text, scores: np.ndarray) -> dict[str, np.ndarray]:
        """If the target has several parts, return the one that wants each record, from 1; 0 if none does."""
        if not (scorer := self.subject_scorer) or self.languages > 1:
            return {}
        rows = np.flatnonzero(scores >= min(each.least_wanted for each in scorer.subjects))
        parts = np.zeros(len(scores), np.int8)
        parts[rows] = scorer.by_subject(text.take(rows).under(self.rules)).argmax(axis=1) + 1
        return {"part": parts}

    @functools.cached_property
    def subject_scorer(self) -> DampedScorer | None:
        """What tells the target's parts apart, if it has several."""
        inner = within(self.scorers[0])
        return next((each for each in inner if isinstance(each, DampedScorer) and each.subjects), None)

    def _exact_from(self, least: float) -> "Ranker":
        """The guard against junk only lowers scores, so it can pass over those that are too low already."""
        scorer = self.scorers[0]
        if self.languages > 1 or self.avoider or not (isinstance(scorer, CrossFitted) and scorer.guard):
            return self
        with np.errstate(over="ignore"):  # below the least float is -inf
            rounded_down = float(np.nextafter(np.float32(least), np.float32(-np.inf)))
        return replace(self, scorers=[replace(scorer, guard=scorer.guard.above(rounded_down))])

    def cost_of_avoiding(self, text: Text) -> float:
        """Return how far the text to avoid lowers the score of one record of the first language."""
        if not self.avoider or not has_tokens([text]).all():
            return 0.0
        own = self.scorers[0].score(text).astype(np.float32)
        first = replace(self.avoider, sunk=self.avoider.sunk / self.languages)
        return float(own[0] - first.lowered([text], [own])[0])


class Composite(Ranking):
    """A ranking that is made of others. Its scores are one of its `columns`."""

    @abstractmethod
    def inner(self) -> list[Ranking]: ...

    @property
    def rules(self) -> Rules:
        return self.inner()[0].rules

    @property
    def languages(self) -> int:
        return min(ranking.languages for ranking in self.inner())

    def score(self, sides: list[Text]) -> np.ndarray:
        return self.columns(sides)["score"]


@storable
@dataclass(frozen=True)
class BestPassage(Composite):
    """Ranks whole documents by their best passages."""

    ranking: Ranking
    passage_tokens: int

    def inner(self) -> list[Ranking]:
        return [self.ranking]

    @property
    def languages(self) -> int:
        return 1

    def columns(self, sides: list[Text]) -> Columns:
        return self.best_by(lambda passages: [self.ranking.columns([passages])], sides)[0]

    def best_by(self, score: Callable[[Text], list[Columns]], sides: list[Text]) -> list[Columns]:
        """Return the documents' columns for each of the rankings by which `score` scores passages."""
        if len(sides) > 1:
            raise UsageError("--passages cannot cut pairs; name one language with --field")
        cuts = cut(sides[0].strings, self.passage_tokens)
        scored, counts = [], []
        for run in cuts.runs(BYTES_AT_ONCE):
            stored = Strings.from_spans(sides[0].strings.data, cuts.starts[run], cuts.ends[run])
            passages, _ = Text.of_stored(stored, self.rules, self.ranking.sweeper(0))
            scored.append(score(passages))
            counts.append(passages.counts)
        return [_best(runs, np.concatenate(counts), cuts) for runs in zip(*scored)]


def _best(runs: tuple[Columns, ...], counts: np.ndarray, cuts: Cuts) -> Columns:
    """Add `scored_tokens`, the best passage's length, on which the evidence of its score depends."""
    own = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
    best = np.lexsort((-own["score"], cuts.owners))[cuts.firsts]
    highest = {name: np.maximum.reduceat(scores, cuts.firsts) for name, scores in own.items()}
    highest |= {"part": own["part"][best]} if "part" in own else {}
    return highest | {"scored_tokens": counts[best].astype(np.int32)}


@storable
@dataclass(frozen=True)
class Joint(Composite):
    """Scores the same records for several targets. Each gets exactly the scores that it would get alone.

    All rankings share the tokens. Those with two steps share one look-up for the first, and linear ones their only one.
    """

    rankings: list[Ranking]

    def __reduce__(self) -> tuple[Any, ...]:
        """The matrices are quicker to make again than to send."""
        return Joint, (self.rankings,)

    def inner(self) -> list[Ranking]:
        return self.rankings

    def columns(self, sides: list[Text]) -> Columns:
        return self.columns_above(sides, [-np.inf] * len(self.rankings))

    def sweeper(self, language: int, least_exact: float = -np.inf) -> Sweeper | None:
        return self.sweeper_above(language, [least_exact] * len(self.rankings))

    def sweeper_above(self, language: int, least_exact: Sequence[float]) -> Sweeper | None:
        with _MAKING_MATRICES:
            cells = self._cells
        if language >= len(cells):
            return None
        each = (ranking.sweeper(language, least) for ranking, least in zip(self.rankings, least_exact))
        return cells[language].sweeper(with_screens=any(own and own.screen is not None for own in each))

    def columns_above(self, sides: list[Text], least_exact: Sequence[float]) -> Columns:
        """`score0`, `score1` and so on, and the highest of them as `score`."""
        each = self.of_each(sides, least_exact)
        numbered = {f"{name}{number}": column for number, own in enumerate(each) for name, column in own.items()}
        return numbered | {"score": functools.reduce(np.maximum, (own["score"] for own in each))}

    def of_each(self, sides: list[Text], least_exact: Sequence[float]) -> list[Columns]:
        """Return what each ranking's `columns_from` does."""
        first = self.rankings[0]
        if isinstance(first, BestPassage):
            return first.best_by(lambda text: self._of_passages.of_each([text], [-np.inf] * len(least_exact)), sides)
        sides = [side.under(self.rules) for side in sides]
        rankings: Iterator[Ranking] = iter(self.rankings)
        with _MAKING_MATRICES:
            linear = self._linear
        if linear and len(sides) >= len(linear):
            scorers = zip(*(language.scorers_for(side) for language, side in zip(linear, sides)))
            rankings = (replace(ranker, scorers=list(own)) for ranker, own in zip(self._rankers, scorers))
        return [ranking.columns_from(sides, least) for ranking, least in zip(rankings, least_exact)]

    @functools.cached_property
    def _of_passages(self) -> "Joint":
        return Joint([each.ranking for each in self.rankings if isinstance(each, BestPassage)])

    @property
    def _rankers(self) -> list[Ranker]:
        return [each for each in self.rankings if isinstance(each, Ranker)]

    @property
    def _are_alike(self) -> bool:
        return all((each.languages, each.rules) == (self.languages, self.rules) for each in self.rankings)

    @functools.cached_property
    def _cells(self) -> list[JointCells]:
        """One for each language, if all the scorers have two steps."""
        sweepers = [[each.sweeper(language) for each in self._rankers] for language in range(self.languages)]
        of_cells = [[each for each in own if each and each.is_of_cells] for own in sweepers]
        is_all = self._are_alike and all(len(own) == len(self.rankings) for own in of_cells)
        return list(map(JointCells, of_cells)) if is_all else []

    @functools.cached_property
    def _linear(self) -> list["_Linear"]:
        """One for each language, if all the scorers are linear."""
        cross_fitted = [[each for each in ranker.scorers if _is_linear(each)] for ranker in self._rankers]
        are_linear = sum(map(len, cross_fitted)) == len(self.rankings) * self.languages
        if len(cross_fitted) < 2 or not (self._are_alike and are_linear):
            return []
        return [_Linear(language) for language in zip(*cross_fitted)]


def _is_linear(scorer: object) -> bool:
    return isinstance(scorer, CrossFitted) and isinstance(scorer.main, LinearScorer)


@dataclass(frozen=True)
class _Known:
    """Stands in for a scorer on the one text that has been scored already."""

    scores: np.ndarray

    def score(self, text: Text) -> np.ndarray:
        return self.scores


class _Linear:
    """Every target's scorer for one language."""

    def __init__(self, scorers: Sequence[Any]) -> None:
        self._scorers: Sequence[CrossFitted] = scorers
        self._mains: list[LinearScorer] = [each.main for each in scorers]
        self._matrix = joint_matrix([main.weights for main in self._mains])

    def scorers_for(self, text: Text) -> Iterator[CrossFitted]:
        """Yield scorers for this text alone, to which only the guard against junk is left."""
        lengths = np.diff(text.words.offsets)
        totals = joint_record_weights(text, self._matrix, len(self._mains))
        seen = [
            each.seen.contains(text.identities) if each.seen else np.zeros(len(text), bool) for each in self._scorers
        ]
        rows = np.flatnonzero(functools.reduce(np.logical_or, seen))
        sampled = text.take(rows)  # much the same for all, as they were fitted against one sample
        for scorer, main, sums, is_seen in zip(self._scorers, self._mains, totals, seen):
            scores = main.from_steps(sums, lengths)
            if scorer.spare and len(rows):
                scores[rows] = np.where(is_seen[rows], scorer.spare.score(sampled), scores[rows])
            yield CrossFitted(_Known(scores), guard=scorer.guard)
