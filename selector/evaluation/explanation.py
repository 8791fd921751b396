"""Which words and pairs of words move a score."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selector.errors import UsageError, check_range
from selector.formats.strings import Strings
from selector.methods.base import Scorer
from selector.model.cross_fit import CrossFitted
from selector.pipeline.provenance import of_loaded
from selector.pipeline.state import SelectorState
from selector.text.counting import bigrams, distinct, previous
from selector.text.text import Text
from selector.text.tokenizers import RuleTokenizer
from selector.text.tokens import END

TOP = 20
MIN_COUNT = 3
MAX_OMISSIONS = 500


@dataclass(frozen=True)
class Pull:
    ngram: str
    weight: float
    count: int


@dataclass(frozen=True)
class Explanation:
    toward: list[Pull]
    away: list[Pull]
    score: float | None = None  # of the text, if one was given
    lowered_as_junk: float = 0.0  # by how much that score is less than its words would make it
    lowered_as_unwanted: float = 0.0  # likewise, for being like the text to avoid
    model: dict[str, Any] | None = None  # what a model file says of itself


def describe_model(state: SelectorState) -> dict[str, Any]:
    model = state.model
    fit = {} if state.each else {"fit": model.describe()}
    return model.facts() | fit | {"provenance": state.fit and of_loaded(state.fit)}


def explain_model(state: SelectorState, text: str | None, top: int) -> Explanation:
    """Explain the score of a text or, without one, the scores of the target and the sample."""
    check_range("top", top, 1)
    scorer = state.model.first_scorer()
    if text is not None:
        record = Text.of([text]).under(state.model.rules)
        found, cost = explain(scorer, record, top, single=True), state.model.first_ranker().cost_of_avoiding(record)
        return replace(found, score=(found.score or 0.0) - cost, lowered_as_unwanted=cost)
    if not (state.fit and state.fit.trained):
        raise UsageError("this model holds no spellings; give a --text, or --target in place of --model or --labelled")
    split = state.fit.trained.sides[0].split
    return explain(scorer, Text(Strings.concat([split.target.strings, split.held_pool.strings])), top, single=False)


def explain(scorer: Scorer, text: Text, top: int, single: bool) -> Explanation:
    """An n-gram's weight is the mean of what its last token adds where it occurs, and for a pair its first too."""
    main = getattr(scorer, "main", scorer)
    tokenizer = getattr(main, "tokenizer", RuleTokenizer()) if hasattr(main, "token_weights") else RuleTokenizer()
    tokens = tokenizer.tokenize(text)
    if hasattr(main, "token_weights"):
        weights = main.token_weights(text).astype(float)
    elif single:
        weights = _by_omission(main, text)
    else:  # each token shares its record's score
        scores = main.score(text)
        weights = np.repeat(scores - scores.mean(), tokens.counts + 1)
    if not single:
        weights -= weights.mean()

    inner = tokens.hashes != END
    found: list[tuple[float, int, int, float, int]] = []
    for size, keys, values, usable in (
        (1, tokens.hashes, weights, inner),
        (2, bigrams(tokens.hashes), (weights + previous(weights, 0)) / 2, inner & previous(inner, False)),
    ):
        grams = distinct(keys[usable])
        means = np.bincount(grams.ids, values[usable], len(grams.keys)) / grams.counts
        # Overall, what is both strong and common says most.
        ranks = means if single else means * np.log(grams.counts) * (grams.counts >= MIN_COUNT)
        order, ends = np.argsort(ranks), np.flatnonzero(usable)[grams.firsts]
        found += [(ranks[n], size, ends[n], means[n], grams.counts[n]) for n in np.union1d(order[:top], order[-top:])]

    found.sort(key=lambda entry: -abs(entry[0]))
    spelled = iter(
        tokenizer.spell(text, np.array([end - n for _, size, end, *_ in found for n in range(size)[::-1]], int))
    )
    pulls = [
        (rank, Pull(" ".join(next(spelled) for _ in range(size)), float(w), int(n))) for rank, size, _, w, n in found
    ]
    toward, away = ([pull for rank, pull in pulls if rank * sign > 0][:top] for sign in (1, -1))
    score = (float(scorer.score(text)[0]) if inner.any() else -np.inf) if single else None
    lowered = 0.0
    if isinstance(scorer, CrossFitted) and score is not None and inner.any():
        lowered = float(replace(scorer, guard=None).score(text)[0]) - score
    return Explanation(toward, away, score, lowered)


def _by_omission(scorer: Scorer, text: Text) -> np.ndarray:
    """For methods that have no weight per token: how far the score falls without it."""
    data, spans = text.strings.data.tobytes()[:-1], text.spans
    cuts = list(zip(spans.starts, spans.ends))[:-1][:MAX_OMISSIONS]
    scores = scorer.score(
        Text.of([data.decode(), *((data[:start] + b" " + data[end:]).decode() for start, end in cuts)]).under(
            text.rules
        )
    )
    return np.pad(scores[0] - scores[1:], (0, len(spans.starts) - len(cuts))).astype(float)
