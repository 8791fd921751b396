"""Did a subset help, and which method and size help most."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from selector.amounts import read_count
from selector.api.choice import Choice
from selector.api.selection import Selection
from selector.api.selector import Selector, pop_options
from selector.corpus.corpus import Corpus, Data
from selector.corpus.reading import READING_OPTIONS, Fields, for_target
from selector.corpus.sampling import ALL
from selector.errors import DataError, UsageError
from selector.evaluation.measures import Yardstick
from selector.methods import make_methods, options_of
from selector.native import random_keys
from selector.ngrams.text import Text
from selector.ngrams.tokens import Tokens
from selector.progress import log
from selector.runners.excerpt import Excerpt

REFERENCE = (50_000, 8 << 20)  # records and bytes of the pool sample behind the vocabulary
CURVE_TOKENS = 10_000_000
CURVE_POINTS = 11
HELD_OUT_SHARE = 0.2


def evaluate(
    heldout: Data | Corpus,
    pool: Data | Corpus,
    subsets: Sequence[Data | Corpus],
    *,
    seed: int = 0,
    target_field: Fields = None,
    **reading: Any,
) -> list[dict[str, Any]]:
    """Measure each subset, and a random one of equal tokens, against held-out target text."""
    held = Excerpt.read(Corpus.of(heldout, **for_target(reading, target_field)), "held-out text", seed)
    source = Corpus.of(pool, **reading)
    corpora = [Corpus.of(subset, **reading) for subset in subsets]
    excerpts = [Excerpt.read(corpus, "subset", seed) for corpus in corpora]
    yardstick = _yardstick(held, source, seed)
    chance = _shuffled(source, 3 * max(each.nbytes for each in excerpts), seed)
    results = []
    for corpus, excerpt in zip(corpora, excerpts):
        words = excerpt.sides[0].words
        control = _measured(yardstick, chance.head(words.counts.sum()))
        results.append({"subset": corpus.name, **_measured(yardstick, words), "random": control})
    return results


def _yardstick(held: Excerpt, pool: Corpus, seed: int) -> Yardstick:
    return Yardstick(held.sides[0].words, Excerpt.read(pool, "pool", seed, *REFERENCE).sides[0].words)


def _shuffled(pool: Corpus, nbytes: int, seed: int) -> Tokens:
    words = Excerpt.read(pool, "pool", seed + 1, ALL, nbytes, ALL).sides[0].words
    return words.take(np.argsort(random_keys(np.arange(len(words)), seed, b"control")))


def _measured(yardstick: Yardstick, words: Tokens) -> dict[str, Any]:
    measures = {name: asdict(estimate) for name, estimate in yardstick.measure(words).items()}
    return {"records": len(words), "tokens": int(words.counts.sum()), "measures": measures}


@dataclass(frozen=True)
class Trial:
    """The start of the target to fit on, and its end to judge by."""

    target: Excerpt
    pool: Corpus
    yardstick: Yardstick

    @classmethod
    def of(cls, target: Excerpt, pool: Corpus, seed: int) -> "Trial":
        kept = round(len(target) * (1 - HELD_OUT_SHARE))
        hashes = target.sides[0].fingerprints
        fresh = kept + np.flatnonzero(~np.isin(hashes[kept:], hashes[:kept]))
        if not len(fresh):
            raise DataError("the target is too small or repetitive to hold a part out; give more of it")
        return cls(target.take(np.arange(kept)), pool, _yardstick(target.take(fresh), pool, seed))

    def rank(self, selector: Selector, tokens: int) -> tuple[Selection, Tokens]:
        selection = selector._fit([self.target], self.pool)._select(self.pool, Choice(tokens=tokens), False)._finish()
        return selection, Tokens.concat([Text(selection._texts(block)).words for block in selection._records])

    def curve(self, ranked: Tokens) -> list[dict[str, Any]]:
        """Perplexity as the size halves."""
        heads = {len(head): head for n in range(CURVE_POINTS) if len(head := ranked.head(ranked.counts.sum() / 2**n))}
        return [
            {
                "records": len(head),
                "tokens": int(head.counts.sum()),
                "perplexity": asdict(self.yardstick.perplexity(head)),
            }
            for head in reversed(heads.values())
        ]


def best_point(curve: list[dict[str, Any]]) -> dict[str, Any]:
    return min(curve, key=lambda point: point["perplexity"]["value"])


def compare(
    target: Data | Corpus,
    pool: Data | Corpus,
    methods: Sequence[str] = ("blend", "ce-diff", "dsir"),
    *,
    tokens: int | str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Fit each method on four fifths of the target, and judge its subsets by the last fifth.

    All are measured at `tokens`, by default the size at which the first method's perplexity is lowest.
    """
    return run_comparison(target, pool, methods, tokens, options)[0]


def run_comparison(
    target: Data | Corpus,
    pool: Data | Corpus,
    methods: Sequence[str],
    tokens: int | str | None,
    options: dict[str, Any],
) -> tuple[dict[str, Any], Selector]:
    """Also returns the selector that did best."""
    names = list(dict.fromkeys([*([methods] if isinstance(methods, str) else methods), "random"]))
    reading, common = pop_options(options, READING_OPTIONS), pop_options(options, {"seed", "workers", "sample_size"})
    own = for_target(reading, options.pop("target_field", None))
    source = Corpus.of(pool, pair=options.pop("pool_pair", None), **reading)
    wanted = Corpus.of(target, pair=options.pop("target_pair", None), **own)
    make_methods(names, options)
    selectors = {
        name: Selector(name, **common, **{k: v for k, v in options.items() if k in options_of(name)}) for name in names
    }
    size, seed = None if tokens is None else read_count(tokens), common.get("seed", 0)
    if size is not None and size < 1:
        raise UsageError("--tokens must be at least 1")

    trial, results = Trial.of(Excerpt.read(wanted, "target", seed), source, seed), []
    for name, selector in selectors.items():
        log.info(f"Trying {name}.")
        started = time.perf_counter()
        _, ranked = trial.rank(selector, max(CURVE_TOKENS, size or 0))
        seconds, curve = time.perf_counter() - started, trial.curve(ranked)
        size = size or best_point(curve)["tokens"]
        results.append({"method": name, "seconds": round(seconds, 2), **_measured(trial.yardstick, ranked.head(size))})
        results[-1] |= {"curve": curve, "best": best_point(curve)}
    winner = min(results, key=lambda result: result["best"]["perplexity"]["value"])
    best = {"method": winner["method"], **winner["best"], "is_largest": winner["best"] is winner["curve"][-1]}
    return {
        "heldout_records": len(trial.yardstick.heldout),
        "tokens": size,
        "methods": results,
        "best": best,
    }, selectors[winner["method"]]
