"""The report of a selection or of a comparison: one self-contained HTML page."""

import html
from collections.abc import Container, Iterable, Sequence
from typing import IO, Any

import numpy as np

from selector.corpus.excerpt import Excerpt, Limits
from selector.errors import UsageError
from selector.evaluation.explanation import explain, explain_model
from selector.evaluation.heldout import Curve, best_point
from selector.evaluation.sizes import Sizes
from selector.files.outputs import Outputs
from selector.keywords import Options
from selector.pictures import CHOSEN, POOL, TARGET, histograms, new_figure, size_curves
from selector.pipeline.run import TargetRun
from selector.pipeline.subset import Subset
from selector.result_tables import SIZE_HEADER, comparison_table, size_advice, size_cells, verdict
from selector.scan.rows import Rows, column
from selector.summary import PASSED_OVER, Summary, provenance_lines

RECORD_CHARACTERS = 300
UNBROKEN_CHARACTERS = 24
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; max-width: 1080px; margin: 2em auto; padding: 0 1em }
main { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 440px), 1fr)); gap: .5em 2.5em }
section { min-width: 0; overflow-x: auto } section.wide { grid-column: 1 / -1 }
h1 { margin-bottom: .2em } h2 { font-size: 1.05em; margin-bottom: .3em } p { margin: .2em 0 }
svg { width: 100%; height: auto } table { border-collapse: collapse; width: 100%; font-size: .92em }
td, th { text-align: left; vertical-align: top; padding: .15em .7em .15em 0; border-bottom: 1px solid #e4e8ee }
td { min-width: 14em } td.short { min-width: 0; white-space: nowrap } tr.marked { background: #e8f1fa }
table + p { margin-top: .6em } td, pre { overflow-wrap: anywhere; unicode-bidi: plaintext }
pre { white-space: pre-wrap; background: #f3f5f8; padding: .7em }
"""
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
FILES = 25
UNITS = ("records", "tokens")
Amount = dict[str, int]  # in each of those


class Page:
    """Everything that comes from a corpus or a file name is escaped here."""

    def __init__(self) -> None:
        self._sections: list[str] = []

    def add(self, title: str, body: str, wide: bool = False) -> None:
        """The body is HTML already."""
        heading = f"<h2>{_escape(title)}</h2>" if title else ""
        self._sections.append(f'<section class="{"wide" * wide}">{heading}{body}</section>')

    def text(self, title: str, lines: Iterable[str], wide: bool = False) -> None:
        self.add(title, _paragraphs(lines), wide)

    def code(self, title: str, text: str) -> None:
        self.add(title, f"<pre>{_escape(text)}</pre>", wide=True)

    def table(
        self,
        title: str,
        header: Sequence[str],
        rows: Iterable[Sequence[object]],
        wide: bool = False,
        marked: Container[int] = (),
        notes: Iterable[str] = (),
    ) -> None:
        """The `marked` rows stand out, and the `notes` go underneath."""
        lines = ["<tr>" + "".join(f"<th>{_escape(cell)}</th>" for cell in header) + "</tr>"]
        for number, row in enumerate(rows):
            start = '<tr class="marked">' if number in marked else "<tr>"
            lines.append(start + "".join(_cell(str(cell)) for cell in row) + "</tr>")
        self.add(title, f"<table>{''.join(lines)}</table>{_paragraphs(notes)}", wide)

    def html(self, title: str) -> bytes:
        return (
            '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
            f"<title>{_escape(title)}</title><style>{STYLE}</style><h1>{_escape(title)}</h1>"
            f"<main>{''.join(self._sections)}</main></html>\n"
        ).encode(errors="replace")


def _paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{_escape(line)}</p>" for line in lines)


def _cell(text: str) -> str:
    """Beside a column of long texts, a short cell would be broken at every character."""
    start = '<td class="short">' if len(text) <= UNBROKEN_CHARACTERS else "<td>"
    shown = text if len(text) <= RECORD_CHARACTERS else text[:RECORD_CHARACTERS] + "…"
    return f"{start}{_escape(shown)}</td>"


def _escape(text: str) -> str:
    return html.escape(text).replace("\0", "␀")


class Report:
    """Made before the long work, so that a missing library is refused at once."""

    def __init__(self, file: IO[bytes], command_line: str | None) -> None:
        new_figure()
        self._page, self._file, self._command_line = Page(), file, command_line

    def write(self, subset: Subset, summary: Summary, sizes: Sizes | None) -> None:
        run = subset.run
        if run.state.resources.shard or not run.plan.uses_model:
            raise UsageError(WHOLE_RUN)
        facts = {name: value for name, value in summary.items() if name != "sizes"}
        self._page.text("", str(Summary.of(facts, summary.fixed_scale)).splitlines(), wide=True)
        curves = {}
        if sizes and sizes.rows:
            _add_sizes(self._page, sizes.rows)
            measured = [row for row in sizes.rows if row["perplexity"]]
            curves = {subset.target.model.settings["method"]: measured, "random": sizes.chance} if measured else {}
        self._finish("Selection report", subset, curves, summary["provenance"])

    def write_comparison(self, comparison: dict[str, Any], best: Subset, provenance: dict[str, Any]) -> None:
        self._page.text("", [verdict(comparison), "The charts and records below are of that subset."], wide=True)
        self._page.table(f"At {comparison['tokens']:,} tokens", *comparison_table(comparison), wide=True)
        curves = {each["method"]: each["curve"] for each in comparison["methods"]}
        self._finish("Comparison of methods", best, curves, provenance)

    def _finish(self, title: str, subset: Subset, curves: dict[str, Curve], provenance: dict[str, Any]) -> None:
        sample = Excerpt.read(subset.run.pool, "pool", subset.run.state.settings.seed, SAMPLE)
        summary = subset.summary(with_weights=False)
        _add_charts(self._page, subset, summary["selected"], sample, curves)
        _add_accounts(self._page, summary["accounts"])
        _add_pulls(self._page, subset.target, sample)
        _add_records(self._page, subset, sample)
        if self._command_line:
            self._page.code("Command", self._command_line)
        self._page.code("How it was made", "\n".join(provenance_lines(provenance)))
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
        SIZE_HEADER,
        map(size_cells, rows),
        wide=True,
        marked=[number for number, row in enumerate(rows) if row["marks"]],
        notes=[*size_advice(rows), *ABOUT_SIZES],
    )


def _add_charts(page: Page, subset: Subset, chosen: dict[str, Any], sample: Excerpt, curves: dict[str, Curve]) -> None:
    model = subset.target.model
    scores = [("pool sample", model.live_sample_scores, POOL), ("target, held out", model.target_scores, TARGET)]
    page.add("Scores", histograms("score", scores, cut=chosen["lowest_score"]))
    if curves:
        best = best_point(curves[model.settings["method"]])
        page.add(f"Size: perplexity is lowest at {best['tokens']:,} tokens", size_curves(curves, chosen["tokens"]))
    elif subset.target.part_names:
        page.text("Size", ["With --share no one threshold gives a subset. Run each target alone for its sizes."])
    else:
        page.text("Size", ["The curve needs a --target that is large enough to hold a part out."])
    step = len(subset) // PLOTTED + 1
    plotted = [block.take(np.arange(0, len(block), step)) for block in subset.numbers]
    weights = np.concatenate([np.empty(0), *map(subset.weights_of, plotted)])
    page.add("Weights", histograms("weight", [("selected", weights, CHOSEN)]))
    lengths = [
        ("pool sample", sample.sides[0].words.counts, POOL),
        ("target", np.concatenate([part.target_words.counts for part in model.parts]), TARGET),
        ("selected", column(plotted, "tokens", np.int32), CHOSEN),
    ]
    page.add("Lengths", histograms("tokens", lengths, scale="log"))


def _add_pulls(page: Page, target: TargetRun, sample: Excerpt) -> None:
    state = target.run.state
    for name, model in zip(target.part_names or ["the target"], target.model.parts):
        if state.fit and state.fit.trained and not target.part_names:
            pulls = explain_model(state, None, PULLS)
        else:
            pulls = explain(model.first_scorer(), sample.sides[0].under(model.rules), PULLS, single=False)
        for title, side in ((f"Pulls toward {name}", pulls.toward), (f"Pulls away from {name}", pulls.away)):
            rows = ([pull.ngram, f"{pull.weight:+.2f}", f"{pull.count:,}"] for pull in side)
            page.table(title, ["n-gram", "weight", "seen"], rows)


def _add_records(page: Page, subset: Subset, sample: Excerpt) -> None:
    columns = ["file", "line", *["target"] * bool(subset.target.part_names)]
    for title, sign in (("Top of the subset", -1), ("At the margin", 1)):
        rows = [row for shown in _ends(subset, sign) for row in _described(subset, shown, columns)]
        page.table(title, ["score", *columns, "text"], rows, wide=True)
    scores = subset.target.model.score(sample.sides)
    worst = np.argsort(scores, kind="stable")[:SHOWN]
    bottom = zip((f"{score:.3f}" for score in scores[worst]), sample.sides[0].strings.take(worst).texts())
    page.table("Bottom of the pool sample", ["score", "text"], bottom, wide=True)


def _ends(subset: Subset, sign: int) -> list[Rows]:
    """Return the records at one end of the subset or, if there are several targets, of each one's part."""
    targets = len(subset.target.part_names)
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


def _add_accounts(page: Page, accounts: dict[str, Any]) -> None:
    _add_amounts(page, "What became of the pool", "", _fates(accounts).items(), accounts["read"])
    if "targets" in accounts:
        chosen = [(each["target"], each["selected"]) for each in accounts["targets"]]
        total = {unit: sum(amount[unit] for _, amount in chosen) for unit in UNITS}
        _add_amounts(page, "What each target chose", "target", chosen, total)
    _add_files(page, accounts)


def _add_amounts(page: Page, title: str, heading: str, amounts: Iterable[tuple[str, Amount]], total: Amount) -> None:
    rows = []
    for name, amount in amounts:
        records, tokens = ([f"{amount[unit]:,}", f"{amount[unit] / max(total[unit], 1):.1%}"] for unit in UNITS)
        rows.append([name, *records, *tokens])
    page.table(title, [heading, "records", "share", "tokens", "share"], rows)


def _add_files(page: Page, accounts: dict[str, Any]) -> None:
    files = sorted(accounts["files"], key=lambda file: -file["selected"]["records"])
    title = "Records (and tokens) by file"
    if len(files) > FILES:
        title += f": the {FILES} of {len(files):,} that gave most"
    rows = (
        [file["file"], *(f"{each['records']:,} ({each['tokens']:,})" for each in _fates(file).values())]
        for file in files[:FILES]
    )
    page.table(title, ["file", *_fates(accounts)], rows, wide=True)


def _fates(balance: dict[str, Any]) -> dict[str, Amount]:
    dropped = {
        f"dropped: {PASSED_OVER.get(reason, reason.replace('_', ' '))}": amount
        for reason, amount in balance["dropped"].items()
    }
    rest = {"not selected": balance["not_selected"], "selected": balance["selected"]}
    return {"read": balance["read"]} | dropped | rest
