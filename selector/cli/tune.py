from typing import Any

import click

import selector
from selector.cli.flags import JSON, corpus, flags, output
from selector.cli.parsing import Command, Option, Words, each_path
from selector.cli.tables import as_table, show
from selector.options import TuneCommand
from selector.summary import as_json

FEATURES = (
    "What to mix with blend: any methods, and length, types, type-token-ratio, entropy, simpson, renyi-entropy, "
    "rarity. [default: those seven, ce-diff, ce, tvo, js, tfidf-cosine]"
)
OWN = [
    corpus("--pool", "The text to choose from.", required=True),
    Words(["--features"], FEATURES, "NAME", "Search"),
    output("The model.", required=True),
    # These come with the shared options, and are only refused.
    Option(["--pair-field"], "", "NAME", "Reading", hidden=True),
    Option(["--clean-pairs"], "", None, "Cleaning", hidden=True),
]


@click.command("tune", cls=Command, params=flags(TuneCommand, *OWN, JSON))
def command(output: str, json: bool = False, **options: Any) -> None:
    """Learn how to select for a task, and save that as a model.

    It searches for the best mix of similarity and diversity (Ruder & Plank 2017). Subsets are judged by the
    perplexity of held-out target text, unless you give --target-labelled or --command.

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
    text = as_json(result) if json else f"{_weights(result)}\n\n{_values(result)}"
    click.echo(text, err=True) if output == "-" else show(text)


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
