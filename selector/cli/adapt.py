from collections.abc import Iterator
from typing import Any

import click

from selector.cli import options as shared
from selector.cli.parsing import FRACTION, Command, option, paths, section
from selector.cli.tables import as_json, as_table, show
from selector.progress import log


def _number_or_word(value: str) -> Any:
    try:
        return int(value) if value.isdecimal() else float(value)
    except ValueError:
        return value


INPUT = section(
    "Input",
    paths("--source", "Labelled records from other domains.", required=True),
    paths("--target-labelled", "Labelled records of the domain you want."),
    paths("--target", "Its records without labels."),
    paths("--test", "Held-out labelled target records, to table each heuristic's results on."),
    option("--label-field", "[default: label]", "NAME"),
)
OUTPUT = section(
    "Output", option("-o --output", "The training file; the suffix sets the format.", "FILE", required=True)
)
HEURISTICS = section(
    "Heuristics (by default chosen by cross-validation on --target-labelled)",
    option(
        "--use-beta",
        "Weigh the source by β, from --method; --min-ess and --max-weight shape β alone.",
        "yes|no",
        type=bool,
    ),
    option("--target-weight", "Count a labelled target record N times.", "N|balanced", type=_number_or_word),
    option("--prune", "Drop source records that the target contradicts.", "N|all", type=_number_or_word),
    option("--bootstrap", "Give the target pseudo-labels.", "none|standard|balanced"),
    option("--rounds", "Of bootstrapping. [default: 10]", "N", type=int),
    option("--bootstrap-share", "How much of the target to label. [default: 0.8]", "F", type=FRACTION),
    option("--quotas", "Keep pseudo-labels near the labelled class shares. [default: yes]", "yes|no", type=bool),
    option("--lambdas", "Set the three origins' shares of the weight yourself.", "S T U", type=float, nargs=3),
)
OPTIONS = [*INPUT, *OUTPUT, *shared.JSON, *HEURISTICS, *shared.WEIGHTING, *shared.METHOD, *shared.TUNING]


@click.command("adapt", cls=Command, params=[*OPTIONS, *shared.READING, *shared.RUNNING])
def command(output: str, json: bool = False, **options: Any) -> None:
    """Write a weighted training file from labelled data.

    It takes a labelled source and some of the target, and follows Jiang & Zhai (2007).

    \b
    Examples:
      selector adapt --source old.jsonl --target new.jsonl -o train.jsonl
      selector adapt --source old.csv --target-labelled few.csv --test test.csv -o train.csv
    """
    from selector.api.adapting import adapt
    from selector.cli.job import local_files, take_corpora
    from selector.corpus.objects import kind_for_objects
    from selector.corpus.outputs import STDOUT, Outputs

    corpora = take_corpora(options, ["source"], ["target_labelled", "target", "test"])
    with Outputs(local_files(corpora.values())) as outputs:
        kind_for_objects(file := outputs.open(output))
        result = adapt(**corpora, **options)
        result.write(file)
    for line in _describe(result.summary):
        log.info(line)
    if json or "test" in result.summary:
        text = as_json(result.summary) if json else _results(result.summary["test"])
        click.echo(text, err=True) if output == STDOUT else show(text)


def _describe(summary: dict[str, Any]) -> Iterator[str]:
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
