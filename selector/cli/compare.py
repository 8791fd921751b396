from typing import Any

import click

from selector.cli import options as shared
from selector.cli.parsing import COUNT, Command, option, section
from selector.cli.tables import HEADER, as_json, as_table, command_line, measured, show

OWN = section(
    "Method",
    option("--method", f"May repeat: {shared.METHOD_NAMES}. [default: blend, ce-diff and dsir]", "NAME", multiple=True),
    option("--tokens", "Compare at this size. [default: the first method's best]", "N", type=COUNT),
)
OPTIONS = [*shared.INPUT, *shared.JSON, *shared.REPORT, *OWN, *shared.TUNING, *shared.READING, *shared.RUNNING]


@click.command("compare", cls=Command, params=OPTIONS)
def command(
    method: tuple[str, ...] = ("blend", "ce-diff", "dsir"),
    tokens: int | None = None,
    json: bool = False,
    report: str | None = None,
    **options: Any,
) -> None:
    """Find the method and size that suit a target best.

    The last fifth of the target is held out to judge by.

    \b
    Example:
      selector compare --target tweets.txt --pool cc.txt --method blend --method dsir --report compare.html
    """
    from selector.api.evidence import run_comparison
    from selector.api.reporting import describe_selection
    from selector.cli.job import Inputs
    from selector.evaluation.report import Page

    with Inputs(options) as inputs:
        page, file = (Page("Comparison of methods"), inputs.open(report)) if report else (None, None)
        results, winner = run_comparison(inputs.only_target, inputs.pool, method, tokens, options)
        header = ["method", *HEADER, "seconds"]
        rows = [[each["method"], *measured(each), f"{each['seconds']:.1f}"] for each in results["methods"]]
        best, curves = results["best"], {each["method"]: each["curve"] for each in results["methods"]}
        verdict = (
            f"Best: {best['method']} at {best['tokens']:,} tokens ({best['records']:,} records), perplexity "
            f"{best['perplexity']['value']:.1f}" + ("; that is the largest size tried." if best["is_largest"] else ".")
        )
        if page and file:
            page.text("", [verdict, "The charts and records below are of that subset."], wide=True)
            page.table(f"At {results['tokens']:,} tokens", header, rows, wide=True)
            describe_selection(page, winner, winner.select(inputs.pool, tokens=best["tokens"]), curves)
            page.code("Command", command_line())
            file.write(page.html())
        steps = range(-min(map(len, curves.values())), 0)
        sizes = (
            [f"{curves['random'][n]['tokens']:,}", *(f"{c[n]['perplexity']['value']:.1f}" for c in curves.values())]
            for n in steps
        )
        tables = [
            as_table(header, rows),
            "Perplexity by size:\n" + as_table(["about, tokens", *curves], sizes),
            verdict,
        ]
        show(as_json(results) if json else "\n\n".join(tables))
