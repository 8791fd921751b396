"""The commands that learn from a task: tune and adapt."""

from collections.abc import Iterator
from typing import Any

import selector
from selector.cli.parsing import JSON, Option, Words, command, corpus, each_path, output
from selector.cli.printing import show
from selector.options import AdaptCommand, TuneCommand
from selector.progress import log
from selector.result_tables import as_table
from selector.summary import as_json

FEATURES = (
    "What to mix with blend: any methods, and length, types, type-token-ratio, entropy, simpson, renyi-entropy, "
    "rarity. [default: those seven, ce-diff, ce, tvo, js, tfidf-cosine]"
)


@command(
    TuneCommand,
    corpus("--pool", "The text to choose from.", required=True),
    Words(["--features"], FEATURES, "NAME", "Search"),
    output("The model.", required=True),
    # These come with the shared options, and are only refused.
    Option(["--pair-field"], "", "NAME", "Reading", hidden=True),
    Option(["--clean-pairs"], "", None, "Cleaning", hidden=True),
    JSON,
)
def tune(output: str, json: bool = False, **options: Any) -> None:
    """Learn how to select for a task, and save that as a model.

    It searches for the best mix of similarity and diversity (Ruder & Plank 2017). Subsets are judged by the
    perplexity of a part of the target that is set aside, unless you give --target-labelled or --command.

    \b
    Examples:
      selector tune --target tweets.txt --pool cc.txt --tokens 200k -o tuned.model
      selector tune --target-labelled few.csv --pool old.csv -k 2000 --stratify label -o tuned.model
      selector tune --target tweets.txt --pool cc.txt -k 10k -o tuned.model --work-dir work \\
          --command './train.sh {} dev' --test-command './train.sh {} test'
    """
    if "features" in options:
        options["features"] = each_path(options["features"])
    result = selector.tune(output=output, **options)
    show(as_json(result) if json else f"{_weights(result)}\n\n{_values(result)}", output)


def _weights(result: dict[str, Any]) -> str:
    strongest = sorted(result["weights"].items(), key=lambda each: -abs(each[1]))
    return as_table(["feature", "weight"], ([name, f"{weight:+.2f}"] for name, weight in strongest))


def _values(result: dict[str, Any]) -> str:
    search, unseen = result["search"], result["unseen"]
    rows = [[f"in the search ({result['trials']} trials)", f"{search['default']:.5g}", f"{search['tuned']:.5g}", ""]]
    if unseen:
        interval = " (95%: {:+.3g} to {:+.3g})".format(*unseen["interval"]) if unseen["interval"] else ""
        rows += [
            ["on unseen data", f"{unseen['default']:.5g}", f"{unseen['tuned']:.5g}", f"{unseen['gain']:+.3g}{interval}"]
        ]
    ((name, size),) = result["budget"].items()
    header = [f"{result['objective']} ({result['better']} is better)", "default", "tuned", "gain" if unseen else ""]
    return f"{as_table(header, rows)}\n\nThe weights were learned for {'-k' if name == 'k' else '--' + name} {size}."


@command(
    AdaptCommand,
    corpus("--source", "Labelled records from other domains.", required=True),
    corpus("--target-labelled", "Labelled records of the domain you want."),
    corpus("--target", "Its records without labels."),
    output("The training file; the suffix sets the format.", required=True),
    JSON,
)
def adapt(output: str, json: bool = False, **options: Any) -> None:
    """Write a weighted training file from labelled data.

    It takes a labelled source and some of the target, and follows Jiang & Zhai (2007).

    \b
    Examples:
      selector adapt --source old.jsonl --target new.jsonl -o train.jsonl
      selector adapt --source old.csv --target-labelled few.csv --test test.csv -o train.csv
    """
    summary = selector.adapt(output=output, **options).summary
    for line in _describe_choices(summary):
        log.info(line)
    if json or "test" in summary:
        show(as_json(summary) if json else _results(summary["test"]), output)


def _describe_choices(summary: dict[str, Any]) -> Iterator[str]:
    words = {True: "yes", False: "no"}
    chosen = summary["chosen"] | {"use_beta": words[summary["chosen"]["use_beta"]]}
    yield "Used " + " ".join(f"--{name.replace('_', '-')} {value}" for name, value in chosen.items()) + "."
    if trials := summary["trials"]:
        best = min(trials, key=lambda trial: trial["error"])
        yield (
            f"That was the best of {len(trials)} settings in cross-validation: Brier error {best['error']:.3f} and "
            f"accuracy {best['accuracy']:.1%}, against {trials[0]['error']:.3f} and {trials[0]['accuracy']:.1%} "
            "for the plainest."
        )
    for origin, own in summary["origins"].items():
        yield f"{origin.title()}: {own['used']:,} of {own['records']:,} records, {own['lambda']:.0%} of the weight."


def _results(results: list[dict[str, Any]]) -> str:
    names = {"accuracy": "accuracy, %", "macro_f1": "macro F1", "auc": "AUC"}
    shown = [name for name in names if name in results[0]]
    rows = ([each["training"], *(f"{100 * each[name]:.1f}" for name in shown)] for each in results)
    return as_table(["trained on", *(names[name] for name in shown)], rows)
