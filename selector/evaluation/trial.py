"""Fit on the start of the target, and judge subsets of every size by its end."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import Excerpt
from selector.errors import DataError
from selector.evaluation.evaluate import yardstick_of
from selector.evaluation.measures import Yardstick
from selector.model.fit import fit_excerpts
from selector.model.preparing import within_bounds
from selector.pipeline.engine import Engine
from selector.pipeline.plan import Plan
from selector.pipeline.run import Run
from selector.pipeline.select import select
from selector.pipeline.subset import Subset
from selector.text.text import Text
from selector.text.tokens import Tokens

CURVE_TOKENS = 10_000_000
CURVE_POINTS = 11
HELD_OUT_SHARE = 0.2
Curve = list[dict[str, Any]]


@dataclass(frozen=True)
class Trial:
    target: Excerpt
    pool: Corpus
    yardstick: Yardstick

    @classmethod
    def of(cls, target: Excerpt, pool: Corpus, seed: int) -> "Trial":
        kept, held = split_target(target)
        return cls(kept, pool, yardstick_of(held, pool, seed))

    def fitted(self, engine: Engine) -> Engine:
        fit = fit_excerpts(
            engine.recipe, [within_bounds(self.target, engine.recipe)], self.pool, engine.runner(self.pool)
        )
        return replace(engine, fit=fit)

    def best(self, engine: Engine, tokens: int) -> Subset:
        run = Run(engine, self.pool, Plan.asked({"tokens": tokens}))
        return Subset(run, select(run), engine.flattening).finish()

    def ranked_words(self, engine: Engine, tokens: int = CURVE_TOKENS) -> Tokens:
        subset = self.best(engine, tokens)
        return Tokens.concat([Text(subset.texts(block)).words for block in subset.records])


def split_target(target: Excerpt) -> tuple[Excerpt, Excerpt]:
    """Return the part to fit on, and the part to hold out."""
    kept = round(len(target) * (1 - HELD_OUT_SHARE))
    hashes = target.sides[0].fingerprints
    fresh = kept + np.flatnonzero(~np.isin(hashes[kept:], hashes[:kept]))
    if not len(fresh):
        raise DataError("the target is too small or repetitive to hold a part out; give more of it")
    return target.take(np.arange(kept)), target.take(fresh)


def curve_of(yardstick: Yardstick, ranked: Tokens) -> Curve:
    """Measure perplexity as the size halves. The smallest size comes first."""
    halves = (ranked.head(ranked.counts.sum() / 2**n) for n in range(CURVE_POINTS))
    distinct = {len(head): head for head in halves if len(head)}
    return [
        {"records": len(head), "tokens": int(head.counts.sum()), "perplexity": asdict(yardstick.perplexity(head))}
        for head in reversed(distinct.values())
    ]


def best_point(curve: Curve) -> dict[str, Any]:
    return min(curve, key=lambda point: point["perplexity"]["value"])
