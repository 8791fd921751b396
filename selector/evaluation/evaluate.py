"""`evaluate` and `compare`: did a subset help, and which method and size suit a target best."""

import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Unpack

from selector.corpus.corpus import Corpus, Data, input_files
from selector.corpus.excerpt import WHOLE_BYTES, Excerpt, Limits
from selector.corpus.sampling import ALL
from selector.corpus.side import as_paths
from selector.errors import UsageError, check_range
from selector.evaluation.heldout import (
    CURVE_TOKENS,
    HeldOut,
    best_point,
    check_leak,
    read_reference,
    shuffled,
    split_target,
)
from selector.evaluation.report import open_report
from selector.files.outputs import Outputs
from selector.files.signatures import kind_named
from selector.keywords import Options, checked, pick, read_count
from selector.methods.registry import make_methods, name_of, options_of
from selector.options import AnyMethod, CompareCommand, EvaluateCommand, MethodOptions
from selector.pipeline.invocation import named_files
from selector.pipeline.plan import SelectionPlan
from selector.pipeline.provenance import Provenance, paths_of
from selector.pipeline.records import CONVERTED
from selector.pipeline.state import SelectorState
from selector.pipeline.subset import Subset
from selector.progress import log
from selector.text.text import Text
from selector.text.tokens import Tokens

BASELINE = Limits(ALL, WHOLE_BYTES, ALL)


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
    judge = HeldOut(held.sides[0].words, read_reference(source, seed).sides[0].words)
    baseline = _whole_pool(judge, source, seed)
    control = Limits(ALL, 3 * max(each.nbytes for each in excerpts), ALL)
    chance = shuffled(Excerpt.read(source, "pool", seed + 1, control).sides[0].words, seed)
    results = []
    for corpus, excerpt in zip(corpora, excerpts):
        words = excerpt.sides[0].words
        own = judge.measure(words) | {"heldout_found": check_leak(judge.words, words, corpus.name)}
        random = judge.measure(chance.head(words.counts.sum()))
        results.append({"subset": corpus.name, **own, "random": random, "pool": baseline})
    return results


def _whole_pool(heldout: HeldOut, pool: Corpus, seed: int) -> dict[str, Any]:
    """Measure the pool as a subset would be. One that is too large for that is sampled."""
    excerpt = Excerpt.read(pool, "pool", seed, BASELINE)
    is_sampled = len(excerpt) + excerpt.blank < excerpt.population
    sampled_from, words = excerpt.population if is_sampled else None, excerpt.sides[0].words
    del excerpt  # its text takes more memory than the measures do
    leak = check_leak(heldout.words, words, "the pool's sample" if is_sampled else "the whole pool")
    return heldout.measure(words) | {"heldout_found": leak, "sampled_from": sampled_from}


def _open_subset(subset: Data | Corpus, options: Options) -> Corpus:
    """A subset is in the pool's format, unless it was written as JSON Lines."""
    is_jsonl = any(kind_named(os.fspath(path)) == "jsonl" for path in as_paths(subset))
    return Corpus.of(
        subset, {**options, "format": None} if is_jsonl and options.get("format") in CONVERTED else options
    )


@checked
def compare(
    target: Data | Corpus,
    pool: Data | Corpus,
    methods: Sequence[AnyMethod] = ("blend", "ce-diff", "dsir"),
    **options: Unpack[CompareCommand],
) -> dict[str, Any]:
    """Fit each method on four fifths of the target, and judge its subsets by the last fifth.

    All are measured at `tokens`, by default the size at which the first method's perplexity is lowest.
    """
    given: Options = options
    is_one = isinstance(methods, str) or not isinstance(methods, Iterable)
    states = _states([methods] if is_one else list(methods), given)
    size = read_count(given["tokens"]) if "tokens" in given else None
    check_range("tokens", size, 1)
    wanted = Corpus.of_target(target, given, given.get("target_pair")).as_for_fitting(given)
    source = Corpus.of(pool, given, given.get("pool_pair")).with_passages(given)
    with Outputs(input_files([wanted, source]) + named_files(given)) as outputs:
        report = open_report(given, outputs)
        seed = given.get("seed", 0)
        kept, held = split_target(Excerpt.read(wanted, "target", seed))
        heldout = HeldOut(held.sides[0].words, read_reference(source, seed).sides[0].words)
        results = []
        for name in states:
            log.info(f"Trying {name}.")
            started = time.perf_counter()
            states[name] = replace(states[name], fit=states[name].fit_to_text(kept, source))
            ranked = _words_of(_best(states[name], source, max(CURVE_TOKENS, size or 0)))
            seconds = round(time.perf_counter() - started, 2)
            curve = heldout.curve(ranked)
            size = size or best_point(curve)["tokens"]
            at_size = heldout.measure(ranked.head(size))
            results.append({"method": name, "seconds": seconds, **at_size, "curve": curve, "best": best_point(curve)})

        winner = min(results, key=lambda result: result["best"]["perplexity"]["value"])
        best = {"method": winner["method"], **winner["best"], "is_largest": winner["best"] is winner["curve"][-1]}
        comparison = {"heldout_records": len(held), "tokens": size, "methods": results, "best": best}
        if report:
            named = [name for name in states if name != "random"]
            asked = Provenance(CompareCommand).given(given, target=paths_of(target), pool=paths_of(pool), method=named)
            provenance = asked.reading({"target": [wanted], "pool": [source]}, given).as_dict()
            report.write_comparison(comparison, _best(states[best["method"]], source, best["tokens"]), provenance)
        return comparison


def _best(state: SelectorState, pool: Corpus, tokens: int) -> Subset:
    return Subset.chosen(state, pool, SelectionPlan.asked({"tokens": tokens}))


def _words_of(subset: Subset) -> Tokens:
    return Tokens.concat([Text(subset.texts(block)).words for block in subset.records])


def _states(methods: list[Any], options: Options) -> dict[str, SelectorState]:
    """Give each method, and the random control, those of the methods' options that it has."""
    by_name = {name_of(method): method for method in [*methods, "random"]}
    if any(by_name[name_of(method)] != method for method in methods):
        raise UsageError("two of the methods have the same name; give each its own function or class")
    own = pick(options, MethodOptions)
    make_methods(list(by_name.values()), own)  # to refuse an option that none has
    common = {name: value for name, value in options.items() if name not in own}
    return {
        name: SelectorState.asked(
            common | {"method": method} | {key: own[key] for key in own if key in options_of(method)}
        )
        for name, method in by_name.items()
    }
