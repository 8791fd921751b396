"""Score the same records for several targets. Each gets exactly the scores that it would get alone."""

import functools
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selector.methods.best_passage import BestPassage, Columns
from selector.methods.fitting import Routed
from selector.methods.linear import LinearScorer
from selector.methods.ranker import Ranker, Ranking
from selector.storage import storable
from selector.text.features import joint_record_weights, side_by_side
from selector.text.text import Text
from selector.text.tokens import Rules

# What a ranking may give. Here each is followed by its target's number.
OWN_COLUMNS = ("score", "scored_tokens", "part")
_MAKING_MATRICES = threading.Lock()  # or every thread would make its own, at 2 MB a target


@storable
@dataclass(frozen=True)
class Joint(Ranking):
    """All rankings share the tokens. Linear ones also share the features, and one look-up of their weights."""

    rankings: list[Ranking]

    def __reduce__(self) -> tuple[Any, ...]:
        """The matrices are quicker to make again than to send."""
        return Joint, (self.rankings,)

    @property
    def rules(self) -> Rules:
        return self.rankings[0].rules

    @property
    def languages(self) -> int:
        return min(ranking.languages for ranking in self.rankings)

    def score(self, sides: list[Text]) -> np.ndarray:
        return self.columns(sides)["score"]

    def columns(self, sides: list[Text]) -> Columns:
        return self.columns_above(sides, [-np.inf] * len(self.rankings))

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

    @functools.cached_property
    def _linear(self) -> list["_Linear"]:
        """One for each language, if all the scorers are linear."""
        routed = [[each for each in ranker.scorers if _is_linear(each)] for ranker in self._rankers]
        are_alike = all((each.languages, each.rules) == (self.languages, self.rules) for each in self.rankings)
        if len(routed) < 2 or not are_alike or sum(map(len, routed)) < len(self.rankings) * self.languages:
            return []
        return [_Linear(language) for language in zip(*routed)]


def _is_linear(scorer: object) -> bool:
    return isinstance(scorer, Routed) and isinstance(scorer.main, LinearScorer)


@dataclass(frozen=True)
class _Known:
    """Stands in for a scorer on the one text that has been scored already."""

    scores: np.ndarray

    def score(self, text: Text) -> np.ndarray:
        return self.scores


class _Linear:
    """Every target's scorer for one language."""

    def __init__(self, scorers: Sequence[Any]) -> None:
        self._scorers: Sequence[Routed] = scorers
        self._mains: list[LinearScorer] = [each.main for each in scorers]
        self._matrix = side_by_side([main.weights for main in self._mains])

    def scorers_for(self, text: Text) -> Iterator[Routed]:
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
            yield Routed(_Known(scores), guard=scorer.guard)
