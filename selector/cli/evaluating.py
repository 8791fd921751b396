"""The commands that judge a selection: evaluate, compare and explain."""

import dataclasses
import itertools
from typing import Any

import selector
from selector.cli.parsing import JSON, METHOD_NAMES, Option, command, corpus, each_path, with_piped_pool
from selector.cli.printing import show
from selector.errors import UsageError
from selector.options import CompareCommand, EvaluateCommand, ExplainCommand
from selector.result_tables import MEASURE_HEADER, as_table, comparison_table, measure_cells, printable, verdict
from selector.summary import as_json, model_lines

METHOD_HELP = f"May repeat: {METHOD_NAMES}. [default: blend, ce-diff and dsir]"


@command(
    EvaluateCommand,
    corpus("--heldout", "Target text that the selection has not seen.", required=True),
    corpus("--pool", "What the subsets were chosen from.", required=True),
    corpus("--subset", "Each path is one subset.", required=True),
    JSON,
)
def evaluate(subset: Any, json: bool = False, **options: Any) -> None:
    """Measure subsets against held-out text.

    Each stands beside a random one of equal tokens, and the whole pool comes last.
    Lower perplexity and JS are better, and higher coverage and KL reduction. ± is a 95% interval.

    \b
    Example:
      selector evaluate --heldout test.txt --pool cc.txt --subset a.txt b.txt
    """
    results = selector.evaluate(subsets=each_path(subset), **options)
    rows = []
    for each in results:
        rows += [[each["subset"], *measure_cells(each)], ["  random", *measure_cells(each["random"])]]
    pool = results[0]["pool"]
    rows.append(["pool, sampled" if pool["sampled_from"] else "whole pool", *measure_cells(pool)])
    table = as_table(["subset", *MEASURE_HEADER], rows)
    if pool["sampled_from"]:
        table += (
            f"\n\nThe pool's row is of {pool['records']:,} of its {pool['sampled_from']:,} records. "
            "All of them would cover more words, and may give a lower perplexity."
        )
    show(as_json(results) if json else table)


@command(
    CompareCommand,
    corpus("--target", "A sample of the text you want: files, folders, globs or URLs.", required=True),
    corpus("--pool", "The text to choose from. '-' is standard input, the default when that is a pipe."),
    Option(["--method", "methods"], METHOD_HELP, "NAME", "Method", multiple=True),
    JSON,
)
def compare(json: bool = False, **options: Any) -> None:
    """Find the method and size that suit a target best.

    The last fifth of the target is held out to judge by.

    \b
    Example:
      selector compare --target tweets.txt --pool cc.txt --method blend --method dsir --report compare.html
    """
    options = with_piped_pool(options)
    if "pool" not in options:
        raise UsageError("give a --pool, or pipe one in")
    comparison = selector.compare(**options)
    show(as_json(comparison) if json else _describe_comparison(comparison))


def _describe_comparison(comparison: dict[str, Any]) -> str:
    curves = {each["method"]: each["curve"] for each in comparison["methods"]}
    sizes = (
        [f"{curves['random'][n]['tokens']:,}", *(f"{curve[n]['perplexity']['value']:.1f}" for curve in curves.values())]
        for n in range(-min(map(len, curves.values())), 0)
    )
    by_size = as_table(["about, tokens", *curves], sizes)
    return f"{as_table(*comparison_table(comparison))}\n\nPerplexity by size:\n{by_size}\n\n{verdict(comparison)}"


@command(ExplainCommand, JSON)
def explain(json: bool = False, **options: Any) -> None:
    """List the words that pull toward and away from the target.

    Given only a --model, say what it is and how it was made.

    \b
    Examples:
      selector explain --target tweets.txt --pool cc.txt
      selector explain --model tweets.model --text 'good morning everyone!!'
    """
    found = selector.explain(**with_piped_pool(options))
    if found.model:
        return show(as_json(found.model) if json else "\n".join(map(printable, model_lines(found.model))))
    sides = ([(pull.ngram, f"{pull.weight:+.3f}") for pull in side] for side in (found.toward, found.away))
    rows = ([*toward, *away] for toward, away in itertools.zip_longest(*sides, fillvalue=("", "")))
    heading = "" if found.score is None else f"Score: {found.score:.4g}\n\n"
    if found.lowered_as_junk:
        heading += f"It looks like junk, such as a list or a repeat, which cost it {found.lowered_as_junk:.4g}.\n\n"
    if found.lowered_as_unwanted:
        heading += f"It is like the text to avoid, which cost it {found.lowered_as_unwanted:.4g}.\n\n"
    table = as_table(["toward", "weight", "away", "weight"], rows)
    show(as_json(dataclasses.asdict(found)) if json else heading + table)
