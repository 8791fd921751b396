"""From a description of what is wanted to a target: the pool's records that are nearest to it stand in for one."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selector.corpus.excerpt import EXCERPT_BYTES, Excerpt
from selector.corpus.sampling import without_last_breaks
from selector.errors import UsageError
from selector.formats.strings import Strings
from selector.methods import DEFAULT_METHOD
from selector.methods.blend import DampedScorer
from selector.model.preparing import without_repeats
from selector.model.probe import Probe
from selector.model.settings import FitSettings
from selector.model.training import Trained
from selector.progress import log
from selector.text.counting import highest_first, is_among, spread
from selector.text.text import Text, in_blocks

MOST_QUERIES = 10
MOST_RECORDS, MOST_TOKENS = 2, 50  # of a target that is taken for a description
SAMPLE_BYTES = 5 << 20
SHARE = 0.015  # of the candidates stand in for each query,
FEWEST, MOST = 20, 60  # but no fewer than this or a tenth of them, and no more than this or the target's records
OWN_SHARE = 0.5  # of a score is the query's own, as some stand-ins are mistakes
# "Web pages about cats" asks for cats, and not for the web.
RECORDS_THAT = re.compile(
    r"\b(?:(?:i|we) (?:want|need) )?(?:web ?)?"
    r"(?:page|site|text|document|article|post|record|message|question|content|anything)s? "
    r"(?:about|on|that|which|with|discussing|covering|related to)\b",
    re.IGNORECASE,
)


def checked_queries(given: str | list[str]) -> list[str]:
    queries = [given] if isinstance(given, str) else list(given)
    if not all(isinstance(query, str) and re.search(r"[^\W_]", query) for query in queries) or not queries:
        raise UsageError("each --query must be words that describe what you want")
    if len(queries) > MOST_QUERIES:
        raise UsageError(f"--query may be given up to {MOST_QUERIES} times; for more subjects, give a --target")
    return list(dict.fromkeys(queries))


def is_description(target: Excerpt, settings: FitSettings) -> bool:
    """Whether the default method should take it for queries, since it is too little to learn more from."""
    is_short = len(target) <= MOST_RECORDS and len(target.sides) == 1 and target.sides[0].counts.max() <= MOST_TOKENS
    return is_short and settings.method == DEFAULT_METHOD and not settings.teacher


@dataclass(frozen=True)
class Description:
    scorer: DampedScorer  # by the query that a record is nearest to
    stand_ins: Excerpt

    @classmethod
    def of(
        cls, queries: list[str], pool: Excerpt, drawn: Excerpt, beside: int, settings: FitSettings, workers: int
    ) -> "Description":
        """The stand-ins are among the `drawn` records. `beside` is the size of the target, if there is one too."""
        sample, candidates = pool.sides[0], drawn.sides[0].each_once()
        subjects = Text.of(RECORDS_THAT.sub(" ", query) for query in queries).or_else(Text.of(queries))
        _warn_if_unknown(queries, subjects, candidates)
        sample = sample.take(spread(len(sample), max(len(sample) * SAMPLE_BYTES // len(sample.strings.data), 1)))
        probe = Probe.of(subjects, sample, len(sample), settings.static_model(), settings.seed, workers)
        scorer = probe.scorer(probe.described())

        fewest = np.clip(len(candidates) // 10, 2, FEWEST)
        count = int(np.clip(SHARE * len(candidates), fewest, max(MOST, beside)))
        scores = in_blocks(scorer.by_subject, candidates)
        rows = np.unique([highest_first(own, count) for own in scores.T])
        nearest = candidates.take(rows)
        texts = Text(without_last_breaks(nearest.strings).shorten(EXCERPT_BYTES)).or_else(nearest)
        return cls(scorer, without_repeats(Excerpt([texts], 0, len(rows))))

    def trained(
        self, blend: Any, target: Excerpt | None, sample: Excerpt, general: Excerpt | None, seed: int, workers: int
    ) -> Trained:
        """Fit the stand-ins, with the target if there is one."""
        if target:
            return Trained.of(blend, self.before(target), sample, general, seed, workers)
        # Left to find the parts, `blend` would give a query's mistakes one of their own, and so a share of any budget.
        _, parts = np.unique(self.scorer.by_subject(self.stand_ins.sides[0]).argmax(axis=1), return_inverse=True)
        trained = Trained.of(replace(blend, _parts=parts), self.stand_ins, sample, general, seed, workers)
        (fitted,) = trained.sides
        unit = float(fitted.sample_scores.std() / (self.scorer.score(fitted.split.held_pool).std() or 1))
        return replace(trained, sides=[fitted.mixed(lambda split: self.scorer, (1 - OWN_SHARE, OWN_SHARE * unit))])

    def before(self, target: Excerpt | None) -> Excerpt:
        """Return the stand-ins, and then this target."""
        if not target:
            return self.stand_ins
        return replace(target, sides=[Text(Strings.concat([self.stand_ins.sides[0].strings, target.sides[0].strings]))])


def _warn_if_unknown(queries: list[str], subjects: Text, candidates: Text) -> None:
    is_known = is_among(subjects.words.hashes, candidates.words.hashes) & ~subjects.spans.is_symbol
    for query, start, count in zip(queries, subjects.words.offsets, subjects.counts):
        if not is_known[start : start + count].any():
            log.warning(
                f"the pool's sample has none of the words of '{query}'; if the subset is off, check its language"
            )
