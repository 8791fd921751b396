import os
import shlex
from typing import Any

import click

import selector
from selector.cli.flags import JSON, corpus, flags, output
from selector.cli.parsing import Command, each_path
from selector.cli.tables import as_table, printable, show
from selector.options import MixCommand
from selector.summary import as_json

OWN = [
    corpus("--target", "A sample of the text you want.", required=True),
    corpus("--source", "Each path, folder or quoted glob is one corpus.", required=True),
    output("With --tokens: a folder, which gets a file for each source.", "DIR"),
]
PARTS = 10_000  # in which shares are printed, so that they sum to 1 as they stand


@click.command("mix", cls=Command, params=flags(MixCommand, *OWN, JSON))
def command(target: Any, source: Any, json: bool = False, **options: Any) -> None:
    """Find how much of each corpus to train on.

    \b
    Examples:
      selector mix --target tweets.txt --source news.txt forums/ books.jsonl.gz
      selector mix --target tweets.txt --source corpora/* --tokens 10M --max-epochs 2 -o mixture
    """
    entries = selector.mix(target, each_path(source), **options)
    show(as_json(entries) if json else f"{_table(entries)}\n\n{_for_trainers(entries)}")


def _table(entries: list[dict[str, Any]]) -> str:
    header = ["source", "share of tokens", "95% interval"]
    rows = [[each["source"], f"{each['weight']:.3f}", f"{each['low']:.3f} to {each['high']:.3f}"] for each in entries]
    if "written" in entries[0]:
        header += ["records", "tokens", "epochs", "file"]
        for row, written in zip(rows, (each["written"] for each in entries)):
            row += (
                "{records:,}\t{tokens:,}\t{epochs:.2f}\t{file}".format(**written).split("\t") if written else [""] * 4
            )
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
