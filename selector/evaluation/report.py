"""What goes on the report of a selection or of a comparison."""

from typing import IO, Any

import numpy as np

from selector import size_table
from selector.corpus.excerpt import Excerpt, Limits
from selector.errors import UsageError
from selector.evaluation.accounts import add_accounts
from selector.evaluation.explanation import explain, explain_model
from selector.evaluation.page import CHOSEN, POOL, TARGET, Page
from selector.evaluation.sizes import Sizes
from selector.evaluation.tables import comparison_rows, verdict
from selector.evaluation.trial import Curve, best_point
from selector.files.outputs import Outputs
from selector.keywords import Options
from selector.pipeline.run import Run
from selector.pipeline.subset import Subset
from selector.scan.rows import Rows, column
from selector.summary import Summary

SHOWN = 8
PULLS = 12
PLOTTED = 100_000
SAMPLE = Limits(3000, 1 << 20)
WHOLE_RUN = "--report needs a method and the whole pool: no --shard or --use-scores"
ABOUT_SIZES = [
    "Give a row's threshold as --threshold, with the same filters, to get its subset. The automatic cut-off keeps "
    "what is like the target and little else. The lowest perplexity is the size for training a language model, which "
    "gains from related text too.",
    "Perplexity is a trigram model's, on the target's last fifth. It is of as many tokens as ranked by a second fit, "
    "which has not seen that fifth.",
]


class Report:
    """Made before the long work, so that a missing library is refused at once."""

    def __init__(self, file: IO[bytes], command_line: str | None) -> None:
        self._page, self._file, self._command_line = Page(), file, command_line

    def write(self, subset: Subset, summary: Summary, sizes: Sizes | None) -> None:
        run = subset.run
        if run.engine.running.shard or not run.plan.source.uses_model:
            raise UsageError(WHOLE_RUN)
        facts = {name: value for name, value in summary.items() if name != "sizes"}
        self._page.text("", str(Summary.of(facts, summary.fixed_scale)).splitlines(), wide=True)
        curves = {}
        if sizes and sizes.rows:
            _add_sizes(self._page, sizes.rows)
            measured = [row for row in sizes.rows if row["perplexity"]]
            curves = {run.model.settings["method"]: measured, "random": sizes.chance} if measured else {}
        self._finish("Selection report", subset, curves)

    def write_comparison(self, comparison: dict[str, Any], best: Subset) -> None:
        header, *rows = comparison_rows(comparison)
        self._page.text("", [verdict(comparison), "The charts and records below are of that subset."], wide=True)
        self._page.table(f"At {comparison['tokens']:,} tokens", header, rows, wide=True)
        self._finish("Comparison of methods", best, {each["method"]: each["curve"] for each in comparison["methods"]})

    def _finish(self, title: str, subset: Subset, curves: dict[str, Curve]) -> None:
        sample = Excerpt.read(subset.run.pool, "pool", subset.run.engine.recipe.seed, SAMPLE)
        summary = subset.summary(with_weights=False)
        _add_charts(self._page, subset, summary["selected"], sample, curves)
        add_accounts(self._page, summary["accounts"])
        _add_pulls(self._page, subset.run, sample)
        _add_records(self._page, subset, sample)
        if self._command_line:
            self._page.code("Command", self._command_line)
        self._file.write(self._page.html(title))


def open_report(options: Options, outputs: Outputs) -> Report | None:
    if "report" not in options:
        return None
    if options.keys() & {"shard", "use_scores"}:
        raise UsageError(WHOLE_RUN)
    return Report(outputs.open_as(options["report"], "a report", "html", "htm"), options.get("command_line"))


def _add_sizes(page: Page, rows: list[dict[str, Any]]) -> None:
    page.table(
        "Sizes",
        size_table.HEADER,
        map(size_table.cells, rows),
        wide=True,
        marked=[number for number, row in enumerate(rows) if row["marks"]],
        notes=[*size_table.advice(rows), *ABOUT_SIZES],
    )


def _add_charts(page: Page, subset: Subset, chosen: dict[str, Any], sample: Excerpt, curves: dict[str, Curve]) -> None:
    model = subset.run.model
    scores = [("pool sample", model.live_sample_scores, POOL), ("target, held out", model.target_scores, TARGET)]
    page.histograms("Scores", "score", scores, cut=chosen["lowest_score"])
    if curves:
        best = best_point(curves[model.settings["method"]])
        page.curves(f"Size: perplexity is lowest at {best['tokens']:,} tokens", curves, chosen["tokens"])
    elif subset.run.target_names:
        page.text("Size", ["With --share no one threshold gives a subset. Run each target alone for its sizes."])
    else:
        page.text("Size", ["The curve needs a --target that is large enough to hold a part out."])
    step = len(subset) // PLOTTED + 1
    plotted = [block.take(np.arange(0, len(block), step)) for block in subset.numbers]
    weights = np.concatenate([np.empty(0), *map(subset.weights_of, plotted)])
    page.histograms("Weights", "β", [("selected", weights, CHOSEN)])
    lengths = [
        ("pool sample", sample.sides[0].words.counts, POOL),
        ("target", np.concatenate([part.target_words.counts for part in model.parts]), TARGET),
        ("selected", column(plotted, "tokens", np.int32), CHOSEN),
    ]
    page.histograms("Lengths", "tokens", lengths, log=True)


def _add_pulls(page: Page, run: Run, sample: Excerpt) -> None:
    for name, model in zip(run.target_names or ["the target"], run.model.parts):
        if run.engine.fit and run.engine.fit.trained and not run.target_names:
            pulls = explain_model(run.engine, None, PULLS)
        else:
            pulls = explain(model.first_scorer(), sample.sides[0].under(model.rules), PULLS, single=False)
        for title, side in ((f"Pulls toward {name}", pulls.toward), (f"Pulls away from {name}", pulls.away)):
            rows = ([pull.ngram, f"{pull.weight:+.2f}", f"{pull.count:,}"] for pull in side)
            page.table(title, ["n-gram", "weight", "seen"], rows)


def _add_records(page: Page, subset: Subset, sample: Excerpt) -> None:
    columns = ["file", "line", *["target"] * bool(subset.run.target_names)]
    for title, sign in (("Top of the subset", -1), ("At the margin", 1)):
        rows = [row for shown in _ends(subset, sign) for row in _described(subset, shown, columns)]
        page.table(title, ["score", *columns, "text"], rows, wide=True)
    scores = subset.run.model.score(sample.sides)
    worst = np.argsort(scores, kind="stable")[:SHOWN]
    bottom = zip((f"{score:.3f}" for score in scores[worst]), sample.sides[0].strings.take(worst).texts())
    page.table("Bottom of the pool sample", ["score", "text"], bottom, wide=True)


def _ends(subset: Subset, sign: int) -> list[Rows]:
    """Return the records at one end of the subset or, if there are several targets, of each one's part."""
    targets = len(subset.run.target_names)
    count = -(-SHOWN // max(targets, 1))

    def end(block: Rows, target: int) -> Rows:
        own = block.where(block["target"] == target) if targets else block
        return own.take(np.argsort(sign * own[f"score{target}" if targets else "score"], kind="stable")[:count])

    ends: list[Rows] = []
    for target in range(max(targets, 1)):
        kept: list[Rows] = []
        for block in subset.records:
            kept = [end(Rows.concat([*kept, end(block, target)]), target)]
        ends += filter(len, kept)
    return ends


def _described(subset: Subset, shown: Rows, columns: list[str]) -> list[tuple[Any, ...]]:
    origins = subset.origins(shown)
    scores = (f"{score:.3f}" for score in shown["score"])
    return list(zip(scores, *(origins[name] for name in columns), subset.texts(shown).texts()))
