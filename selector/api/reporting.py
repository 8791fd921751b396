"""What goes on the report of a selection."""

from collections import Counter
from typing import Any

import numpy as np

from selector.api.evidence import CURVE_TOKENS, Trial, best_point
from selector.api.selection import Selection
from selector.api.selector import Selector
from selector.errors import DataError
from selector.evaluation.explanation import explain
from selector.evaluation.report import CHOSEN, POOL, TARGET, Page
from selector.runners.excerpt import Excerpt
from selector.selection.rows import Rows, column

SHOWN = 8
PULLS = 12
FILES = 25
PLOTTED = 100_000
SAMPLE = (3000, 1 << 20)


def size_curves(selector: Selector, selection: Selection) -> dict[str, list[dict[str, Any]]]:
    """From a second fit and scan, since the first has seen all of the target. Empty where that cannot be done."""
    try:
        trial = Trial.of(selector._targets[0], selection._pool, selector.seed) if selector._targets else None
    except DataError:
        trial = None
    if not trial:
        return {}
    again = {selector.method: Selector(**selector._recipe.keywords()), "random": Selector("random")}
    return {name: trial.curve(trial.rank(each, CURVE_TOKENS)[1]) for name, each in again.items()}


def describe_selection(
    page: Page, selector: Selector, selection: Selection, curves: dict[str, list[dict[str, Any]]]
) -> None:
    model, pool, chosen = selection._chooser.model, selection._pool, selection.summary["selected"]
    step = len(selection) // PLOTTED + 1
    plotted = [block.take(np.arange(0, len(block), step)) for block in selection._numbers]
    sample = Excerpt.read(pool, "pool", selector.seed, *SAMPLE)
    texts, scores = sample.sides[0].strings, model.score(sample.sides)

    series = [("pool sample", model.live_sample_scores, POOL), ("target, held out", model.target_scores, TARGET)]
    page.histograms("Scores", "score", series, cut=chosen["lowest_score"])
    if curves:
        best = best_point(curves[selector.method])
        page.curves(f"Size: perplexity is lowest at {best['tokens']:,} tokens", curves, chosen["tokens"])
    else:
        page.text("Size", ["The curve needs a --target that is large enough to hold a part out."])
    weights = np.concatenate([np.empty(0), *map(selection._weights_of, plotted)])
    page.histograms("Weights", "β", [("selected", weights, CHOSEN)])
    lengths = [("pool sample", sample.sides[0].words.counts, POOL), ("target", model.target_words.counts, TARGET)]
    page.histograms(
        "Lengths", "tokens", [*lengths, ("selected", column(plotted, "tokens", np.int32), CHOSEN)], log=True
    )

    pulls = (
        selector.explain(top=PULLS)
        if selector._trained
        else explain(model.first_scorer(), sample.sides[0].under(model.rules), PULLS, False)
    )
    for title, side in (("Pulls toward the target", pulls.toward), ("Pulls away", pulls.away)):
        page.table(
            title,
            ["n-gram", "weight", "seen"],
            ([pull.ngram, f"{pull.weight:+.2f}", f"{pull.count:,}"] for pull in side),
        )

    header = ["score", "text"]
    for title, sign in (("Top of the subset", -1), ("At the margin", 1)):
        ends = [block.take(np.argsort(sign * block["score"], kind="stable")[:SHOWN]) for block in selection._records]
        rows = Rows.concat(ends) if ends else None
        shown = (
            sorted(zip(rows["score"], selection._texts(rows).texts()), key=lambda both: sign * both[0]) if rows else []
        )
        page.table(title, header, ([f"{score:.3f}", text] for score, text in shown[:SHOWN]))
    worst = np.argsort(scores, kind="stable")[:SHOWN]
    page.table("Bottom of the pool sample", header, zip((f"{s:.3f}" for s in scores[worst]), texts.take(worst).texts()))

    gave = sum((Counter(block["file"].tolist()) for block in selection._numbers), Counter[int]())
    held, names = selection._chooser.tally.by_file, [source.name for source in pool.sides[0].sources] or [pool.name]
    files = sorted(held, key=lambda file: -gave[file])[:FILES]
    page.table(
        "What each file gave" + (f" (the first {FILES} of {len(held):,})" if len(held) > FILES else ""),
        ["file", "records", "selected", "share"],
        ([names[file], f"{held[file]:,}", f"{gave[file]:,}", f"{gave[file] / held[file]:.1%}"] for file in files),
    )
