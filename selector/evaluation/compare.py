"""Which method, and which size, suit a target best."""

import time
from collections.abc import Iterable, Sequence
from typing import Any, Unpack

from selector.amounts import read_count
from selector.corpus.corpus import Corpus, Data, input_files
from selector.corpus.excerpt import Excerpt
from selector.corpus.passages import as_for_fitting, with_passages
from selector.errors import UsageError, check_range
from selector.evaluation.evaluate import measured
from selector.evaluation.report import open_report
from selector.evaluation.trial import CURVE_TOKENS, Trial, best_point, curve_of
from selector.files.outputs import Outputs
from selector.keywords import Options, checked, pick
from selector.methods.registry import make_methods, name_of, options_of
from selector.options import AnyMethod, CompareCommand, MethodOptions
from selector.pipeline.engine import Engine
from selector.pipeline.job import named_files
from selector.progress import log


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
    engines = _engines([methods] if is_one else list(methods), given)
    size = read_count(given["tokens"]) if "tokens" in given else None
    check_range("tokens", size, 1)
    wanted = as_for_fitting(Corpus.of_target(target, given, given.get("target_pair")), given)
    source = with_passages(Corpus.of(pool, given, given.get("pool_pair")), given)
    with Outputs(input_files([wanted, source]) + named_files(given)) as outputs:
        report = open_report(given, outputs)
        seed = given.get("seed", 0)
        trial = Trial.of(Excerpt.read(wanted, "target", seed), source, seed)
        results = []
        for name in engines:
            log.info(f"Trying {name}.")
            started = time.perf_counter()
            engines[name] = trial.fitted(engines[name])
            ranked = trial.ranked_words(engines[name], max(CURVE_TOKENS, size or 0))
            seconds = round(time.perf_counter() - started, 2)
            curve = curve_of(trial.yardstick, ranked)
            size = size or best_point(curve)["tokens"]
            at_size = measured(trial.yardstick, ranked.head(size))
            results.append({"method": name, "seconds": seconds, **at_size, "curve": curve, "best": best_point(curve)})

        winner = min(results, key=lambda result: result["best"]["perplexity"]["value"])
        best = {"method": winner["method"], **winner["best"], "is_largest": winner["best"] is winner["curve"][-1]}
        comparison = {"heldout_records": len(trial.yardstick.heldout), "tokens": size, "methods": results, "best": best}
        if report:
            report.write_comparison(comparison, trial.best(engines[best["method"]], best["tokens"]))
        return comparison


def _engines(methods: list[Any], options: Options) -> dict[str, Engine]:
    """Give each method, and the random control, those of the methods' options that it has."""
    by_name = {name_of(method): method for method in [*methods, "random"]}
    if any(by_name[name_of(method)] != method for method in methods):
        raise UsageError("two of the methods have the same name; give each its own function or class")
    own = pick(options, MethodOptions)
    make_methods(list(by_name.values()), own)  # to refuse an option that none has
    common = {name: value for name, value in options.items() if name not in own}
    return {
        name: Engine.asked(common | {"method": method} | {key: own[key] for key in own if key in options_of(method)})
        for name, method in by_name.items()
    }
