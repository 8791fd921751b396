"""Rank whole documents by their best passages."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from selector.errors import UsageError
from selector.formats.strings import Strings
from selector.methods.ranker import Ranking
from selector.storage import storable
from selector.text.cutting import Cuts, cut
from selector.text.text import Text
from selector.text.tokens import Rules

Columns = dict[str, np.ndarray]
BYTES_AT_ONCE = 4 << 20


@storable
@dataclass(frozen=True)
class BestPassage(Ranking):
    ranking: Ranking
    passage_tokens: int

    @property
    def rules(self) -> Rules:
        return self.ranking.rules

    @property
    def languages(self) -> int:
        return 1

    def score(self, sides: list[Text]) -> np.ndarray:
        return self.columns(sides)["score"]

    def columns(self, sides: list[Text]) -> Columns:
        return self.best_by(lambda passages: [self.ranking.columns([passages])], sides)[0]

    def best_by(self, score: Callable[[Text], list[Columns]], sides: list[Text]) -> list[Columns]:
        """Return the documents' columns for each of the rankings by which `score` scores passages."""
        if len(sides) > 1:
            raise UsageError("--passages cannot cut pairs; name one language with --field")
        cuts = cut(sides[0].strings, self.passage_tokens)
        scored, counts = [], []
        for run in cuts.runs(BYTES_AT_ONCE):
            passages = Text(Strings.from_spans(sides[0].strings.data, cuts.starts[run], cuts.ends[run]), self.rules)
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
