"""The commands that hold corpus against corpus: divergence, mix, predict-drop and cluster."""

import math
import os
import shlex
from collections.abc import Iterator
from itertools import starmap
from typing import Any

import selector
from selector.cli.parsing import JSON, MEASURE_NAMES, Option, Words, command, corpus, each_path, output
from selector.cli.printing import SHOWN_CHARACTERS, show
from selector.errors import UsageError
from selector.options import ClusterCommand, DivergenceTableCommand, MixCommand, PredictDropCommand
from selector.progress import log
from selector.result_tables import as_csv, as_table, divergence_column, divergence_matrix, printable, with_margin
from selector.summary import as_json

ARROWS = {"lower": "↓", "higher": "↑"}
PARTS = 10_000  # in which shares are printed, so that they sum to 1 as they stand
WRITTEN = {"records": ",", "tokens": ",", "epochs": ".2f", "file": ""}  # columns of a mixture, and their formats
KNOWN_HELP = "Another corpus and the score on it; three or more."


@command(
    DivergenceTableCommand,
    corpus("--target", "The text that you care about."),
    corpus("--source", "Each path, folder or quoted glob is one corpus.", required=True),
    Option(["--matrix"], "Compare all pairs of corpora.", None, "Input"),
    Words(["--measure"], f"{MEASURE_NAMES}. [default: all over words but wvv]", "NAME", "Measures"),
    Option(["--csv"], "Print CSV.", None, "Output"),
    JSON,
)
def divergence(source: Any, matrix: bool = False, json: bool = False, csv: bool = False, **options: Any) -> None:
    """Rank corpora by closeness, or compare all pairs.

    \b
    Examples:
      selector divergence --target tweets.txt --source news.txt forums/ books.jsonl.gz
      selector divergence --matrix --source corpora/* --measure js mmd-gaussian --heatmap pairs.png
    """
    import selector.divergence

    target, sources, measures = options.pop("target", None), each_path(source), each_path(options.pop("measure", ()))
    if not target and not matrix or json and csv:
        raise UsageError("give a --target or --matrix, and at most one of --json and --csv")
    if matrix and "each" in options:
        raise UsageError("--matrix compares all pairs already; leave out --each, and give the targets as --source")
    if matrix:
        results = selector.divergence.matrix(sources, measures, target=target, **options)
    else:
        results = selector.divergence.table(target, sources, measures, **options)
    if json or csv:
        show(as_json(results) if json else _long_form(results))
    elif "each" in options:
        show(_by_target(results, [each["source"] for each in results[: len(sources)]]))
    else:
        show(_pairs(results) if matrix else _ranked(results))
    log.info(_describe_sizes([each["settings"] for each in results]))


def _cell(value: float, margin: float = float("nan")) -> str:
    size = max(abs(value), margin if margin > 0 else 0)
    digits = ".0f" if size >= 100 else ".2f" if size >= 1 else ".3f" if size >= 0.01 or not size else ".2e"
    return f"{value:{digits}}" + (f" ±{margin:{digits.replace('2e', '0e')}}" if margin >= 0 else "")


def _ranked(results: list[dict[str, Any]]) -> str:
    closer = results[0]["closer"]
    rows = [
        [each["source"], *(_cell(*with_margin(each, name)) for name in closer)]
        for each in sorted(results, key=lambda each: each["rank"])
    ]
    header = ["source", *(f"{name} {ARROWS[way]}" for name, way in closer.items())]
    return as_table(header, [*rows, ["(floor)", *map(_cell, results[0]["floor"].values())]])


def _pairs(results: list[dict[str, Any]]) -> str:
    """A table for each measure, with a row for each source."""
    sources = [f"{n} {each['source']}" for n, each in enumerate(results[:: math.isqrt(len(results))], 1)]
    return "\n\n".join(
        as_table(
            [f"{name} {ARROWS[way]}  source \\ target", *map(str, range(1, len(sources) + 1))],
            ([source, *starmap(_cell, row)] for source, row in zip(sources, divergence_matrix(results, name))),
        )
        for name, way in results[0]["closer"].items()
    )


def _by_target(results: list[dict[str, Any]], sources: list[str]) -> str:
    """A table for each measure, with a row for each target."""
    tables = [results[start : start + len(sources)] for start in range(0, len(results), len(sources))]
    return "\n\n".join(
        as_table(
            [f"{name} {ARROWS[way]}  target \\ source", *sources, "(floor)"],
            ([own[0]["target"], *starmap(_cell, divergence_column(own, name))] for own in tables),
        )
        for name, way in results[0]["closer"].items()
    )


def _long_form(results: list[dict[str, Any]]) -> str:
    rows = []
    for each in results:
        for name, value in each["measures"].items():
            numbers = [value, *each["intervals"][name], each["floor"][name]]
            rows.append([each["source"], each["target"], name, *numbers, each["closer"][name]])
    return as_csv(["source", "target", "measure", "value", "low", "high", "floor", "closer"], rows)


def _describe_sizes(of_results: list[dict[str, Any]]) -> str:
    settings = of_results[0]
    sizes = []
    if "tokens" in settings:
        sizes.append("{tokens:,} tokens ({vocabulary:,} words counted, smoothing {smoothing:g})".format(**settings))
    if "vectors" in settings:
        sizes.append("{vectors:,} vectors (bandwidth {bandwidth:.3g})".format(**settings))
    compared = f"Compared {' and '.join(sizes)} of each."
    if any(other != settings for other in of_results):
        compared = "The sizes compared differ between the targets (--json gives them), so compare within a row."
    return (
        f"{compared} Arrows point to closer, ± is a 95% interval, and the floor (in a matrix, the diagonal) is what "
        "two halves of the target give."
    )


@command(
    MixCommand,
    corpus("--target", "A sample of the text you want.", required=True),
    corpus("--source", "Each path, folder or quoted glob is one corpus.", required=True),
    output("With --tokens: a folder, which gets a file for each source.", "DIR"),
    JSON,
)
def mix(target: Any, source: Any, json: bool = False, **options: Any) -> None:
    """Find how much of each corpus to train on.

    \b
    Examples:
      selector mix --target tweets.txt --source news.txt forums/ books.jsonl.gz
      selector mix --target tweets.txt --source corpora/* --tokens 10M --max-epochs 2 -o mixture
    """
    entries = selector.mix(target, each_path(source), **options)
    show(as_json(entries) if json else f"{_shares(entries)}\n\n{_for_trainers(entries)}")


def _shares(entries: list[dict[str, Any]]) -> str:
    header = ["source", "share of tokens", "95% interval"]
    rows = [[each["source"], f"{each['weight']:.3f}", f"{each['low']:.3f} to {each['high']:.3f}"] for each in entries]
    if "written" in entries[0]:
        header += WRITTEN
        for row, each in zip(rows, entries):
            own = each["written"]
            row += [f"{own[key]:{form}}" if own else "" for key, form in WRITTEN.items()]
    return as_table(header, rows)


def _for_trainers(entries: list[dict[str, Any]]) -> str:
    """Megatron draws sequences of one length, and takes no weight of 0. `interleave_datasets` draws records."""
    weights, probabilities = (_rounded([each[name] for each in entries]) for name in ("weight", "probability"))
    paths = [each["source"].rstrip("/") for each in entries]
    stems = [os.path.splitext(path)[0] for path in paths]
    prefixes = stems if len(set(stems)) == len(stems) else paths  # as for corpus.de and corpus.en
    blend = " ".join(f"{weight} {shlex.quote(prefix)}" for weight, prefix in zip(weights, prefixes) if weight)
    return f"Megatron: --data-path {printable(blend)}\ndatasets.interleave_datasets: probabilities={probabilities}"


def _rounded(shares: list[float]) -> list[float]:
    import numpy as np

    from selector.strategies.strata import apportion

    return (apportion(PARTS, np.array(shares)) / PARTS).tolist()


@command(
    PredictDropCommand,
    Option(
        ["--source"], "What the model was trained on: a file, folder or quoted glob.", "PATH", "Input", required=True
    ),
    Option(["--known"], KNOWN_HELP, "PATH SCORE", "Input", type=(str, float), multiple=True, required=True),
    corpus("--target", "The corpus to predict for. It needs no labels.", required=True),
    JSON,
)
def predict_drop(json: bool = False, **options: Any) -> None:
    """Predict how far a model's score will fall on a new corpus.

    \b
    Example:
      selector predict-drop --source news.txt --source-score 95.1 --target tweets.txt \\
          --known blogs.txt 93.0 --known email.txt 91.2 --known chat.txt 84.5
    """
    import selector.divergence

    result = selector.divergence.predict_drop(**options)
    show(as_json(result) if json else _describe_prediction(result))


def _describe_prediction(result: dict[str, Any]) -> str:
    rows = [
        [each["corpus"], *(f"{each[key]:.4g}" for key in ("divergence", "score", "fitted"))] for each in result["known"]
    ]
    rows.append([result["target"], f"{result['divergence']:.4g}", "?", f"{result['score']:.4g}"])
    lines = [as_table(["corpus", result["measure"], "score", "fitted"], rows), ""]
    for key in ("score", "drop"):
        if result[key] is not None:
            low, high = result[f"{key}_interval"]
            lines.append(f"Predicted {key}: {result[key]:.4g} (95% interval {low:.4g} to {high:.4g}).")
    lines.append(
        f"With a domain left out, the fit errs by {result['held_out_error']:.3g} on average, and the mean score by "
        f"{result['held_out_error_of_mean']:.3g}." + " That is too weak to use." * result["weak"]
    )
    return "\n".join(lines)


@command(
    ClusterCommand,
    corpus("--pool", "A corpus to find clusters in."),
    corpus("--source", "Or else corpora, one per path, to see how well they separate."),
    corpus("--target", "Give each group's distance to this text."),
    JSON,
)
def cluster(source: Any = (), json: bool = False, **options: Any) -> None:
    """Find a pool's domains, or see how corpora separate.

    \b
    Examples:
      selector cluster --pool cc.txt --target tweets.txt --picture map.png
      selector cluster --pool cc.txt --pick 3 -o third.txt
      selector cluster --source news.txt forums.txt books.txt
    """
    import selector.divergence

    if json and options.get("output") == "-":
        raise UsageError("--json and the records cannot share standard output; give --output a file")
    result = selector.divergence.cluster(sources=each_path(source), **options)
    text = as_json(result) if json else "\n".join(_describe_groups(result, "target" in options))
    if options.get("output") == "-":
        log.info(text)
    else:
        show(text)


def _describe_groups(result: dict[str, Any], with_target: bool) -> Iterator[str]:
    groups = sorted(result["groups"], key=lambda each: each["distance_to_target"] or 0)
    rows = (
        [each["name"], f"{each['records']:,}", f"{each['share']:.1%}", f"{each['silhouette']:.3f}"]
        + [f"{each['distance_to_target'] or 0:.3f}"] * with_target
        + [" ".join(each["words"])]
        for each in groups
    )
    yield as_table(["", "records", "of sample", "silhouette", *["to target ↓"] * with_target, "typical words"], rows)
    for each in groups:
        yield f"\n{printable(each['name'])}"
        yield from ("  " + printable(" ".join(text.split())[:SHOWN_CHARACTERS]) for text in each["examples"])
    yield f"\nMean silhouette {result['silhouette']:.3f} over {result['sampled']:,} records: 1 is apart, 0 is mixed."
    if "picked" in result:
        numbers = " and ".join(map(str, result["picked"]["clusters"]))
        yield f"Wrote the {result['picked']['records']:,} records of cluster {numbers}."
