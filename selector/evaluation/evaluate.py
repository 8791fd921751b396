"""Did a subset help: its measures against held-out text, beside those of a random subset and of the pool."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Unpack

import numpy as np

from selector.corpus.corpus import Corpus, Data
from selector.corpus.excerpt import WHOLE_BYTES, Excerpt, Limits
from selector.corpus.sampling import ALL
from selector.corpus.side import as_paths
from selector.errors import UsageError
from selector.evaluation.leaks import find_leak
from selector.evaluation.measures import Yardstick
from selector.files.signatures import kind_named
from selector.keywords import Options, checked
from selector.native import random_keys
from selector.options import EvaluateCommand
from selector.pipeline.records import CONVERTED
from selector.progress import log
from selector.text.tokens import Tokens

REFERENCE = Limits(50_000, 8 << 20)  # the pool sample behind the vocabulary
BASELINE = Limits(ALL, WHOLE_BYTES, ALL)
LEAK_SHARE = 0.01  # less is what texts of one kind have in common anyway


@checked
def evaluate(
    heldout: Data | Corpus, pool: Data | Corpus, subsets: Sequence[Data | Corpus], **options: Unpack[EvaluateCommand]
) -> list[dict[str, Any]]:
    """Measure each subset against held-out target text, beside a random one of equal tokens and the whole pool."""
    if isinstance(subsets, str | os.PathLike | Corpus) or not subsets:
        raise UsageError('subsets must be a list with one subset or more, as in ["subset.txt"]')
    seed = options.get("seed") or 0
    held = Excerpt.read(Corpus.of_target(heldout, options), "held-out text", seed)
    source = Corpus.of(pool, options)
    corpora = [_open_subset(subset, options) for subset in subsets]
    excerpts = [Excerpt.read(corpus, "subset", seed) for corpus in corpora]
    yardstick = yardstick_of(held, source, seed)
    baseline = _whole_pool(yardstick, source, seed)
    control = Limits(ALL, 3 * max(each.nbytes for each in excerpts), ALL)
    chance = shuffled(Excerpt.read(source, "pool", seed + 1, control).sides[0].words, seed)
    results = []
    for corpus, excerpt in zip(corpora, excerpts):
        words = excerpt.sides[0].words
        own = measured(yardstick, words) | {"heldout_found": check_leak(yardstick.heldout, words, corpus.name)}
        random = measured(yardstick, chance.head(words.counts.sum()))
        results.append({"subset": corpus.name, **own, "random": random, "pool": baseline})
    return results


def _whole_pool(yardstick: Yardstick, pool: Corpus, seed: int) -> dict[str, Any]:
    """Measure the pool as a subset would be. One that is too large for that is sampled."""
    excerpt = Excerpt.read(pool, "pool", seed, BASELINE)
    is_sampled = len(excerpt) + excerpt.blank < excerpt.population
    sampled_from, words = excerpt.population if is_sampled else None, excerpt.sides[0].words
    del excerpt  # its text takes more memory than the measures do
    leak = check_leak(yardstick.heldout, words, "the pool's sample" if is_sampled else "the whole pool")
    return measured(yardstick, words) | {"heldout_found": leak, "sampled_from": sampled_from}


def check_leak(heldout: Tokens, words: Tokens, name: str) -> dict[str, Any]:
    leak = find_leak(heldout, words)
    if leak.share >= LEAK_SHARE:
        log.warning(
            f"{name} holds {leak.share:.0%} of the held-out text ({leak.records:,} of its {len(heldout):,} "
            "records, whole or in part), which flatters its measures; hold out other text, or select with --exclude"
        )
    return asdict(leak)


def _open_subset(subset: Data | Corpus, options: Options) -> Corpus:
    """A subset is in the pool's format, unless it was written as JSON Lines."""
    is_jsonl = any(kind_named(os.fspath(path)) == "jsonl" for path in as_paths(subset))
    return Corpus.of(
        subset, {**options, "format": None} if is_jsonl and options.get("format") in CONVERTED else options
    )


def read_reference(pool: Corpus, seed: int) -> Excerpt:
    return Excerpt.read(pool, "pool", seed, REFERENCE)


def yardstick_of(held: Excerpt, pool: Corpus, seed: int) -> Yardstick:
    return Yardstick(held.sides[0].words, read_reference(pool, seed).sides[0].words)


def measured(yardstick: Yardstick, words: Tokens) -> dict[str, Any]:
    measures = {name: asdict(estimate) for name, estimate in yardstick.measure(words).items()}
    return {"records": len(words), "tokens": int(words.counts.sum()), "measures": measures}


def shuffled(words: Tokens, seed: int) -> Tokens:
    return words.take(np.argsort(random_keys(np.arange(len(words)), seed, b"control")))
