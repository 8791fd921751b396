"""How well each method finds a domain that is planted in a mixed pool."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
from common import Haystack, arguments, r_precision, ranking, read_lines, table

from selector import Selector

TEXTBOOK = {"ngram_order": 4, "general_ratio": 1, "shrink": 0}
CE_DIFF_SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "textbook": TEXTBOOK,
    "--ngram-order 1": {"ngram_order": 1},
    "--ngram-order 3": {"ngram_order": 3},
    "--min-count 1": {"min_count": 1},
    "--min-count 3": {"min_count": 3},
    "--sample-size 4k": {"sample_size": 4000},
    "--sample-size 200k": {"sample_size": 200_000},
    "--shrink 0": {"shrink": 0},
    "--tokenizer whitespace": {"tokenizer": "whitespace"},
    "--tokenizer char --ngram-order 4": {"tokenizer": "char", "ngram_order": 4},
    "--tokenizer sentencepiece": {"tokenizer": "sentencepiece"},
}


def precisions(haystack: Haystack, method: str, **options: Any) -> list[float]:
    labels = haystack.labels()
    return [
        r_precision(
            Selector(method, **options).fit(haystack.target(d), haystack.pool).score(haystack.pool), labels == d
        )
        for d in haystack.domains
    ]


def by_target(options: Namespace) -> None:
    haystack = Haystack(options.corpora / "haystack")
    results = ((method, precisions(haystack, method)) for method in options.methods)
    table(["R-precision", "mean", *haystack.domains], ([name, float(np.mean(row)), *row] for name, row in results))


def ce_diff_settings(options: Namespace) -> None:
    haystack = Haystack(options.corpora / "haystack")
    rows = (
        [name, float(np.mean(precisions(haystack, "ce-diff", **given)))] for name, given in CE_DIFF_SETTINGS.items()
    )
    table(["ce-diff", "R-precision"], rows)


def cutoff_and_weights(options: Namespace) -> None:
    haystack = Haystack(options.corpora / "haystack")
    labels = haystack.labels()

    def judge(method: str, domain: str) -> list[float]:
        selector = Selector(method, min_ess=0).fit(haystack.target(domain), haystack.pool)
        wanted, kept = labels == domain, selector.select(haystack.pool).indices
        found = np.cumsum(wanted[ranking(selector.score(haystack.pool))])
        best_f1 = (2 * found / (np.arange(1, len(found) + 1) + wanted.sum())).max()
        weights = selector.weights(haystack.pool)
        return [2 * wanted[kept].sum() / (len(kept) + wanted.sum()), best_f1, weights[wanted].sum() / weights.sum()]

    def rows() -> Iterator[list[object]]:
        for method in options.methods[:2]:
            f1, best_f1, mass = np.mean([judge(method, domain) for domain in haystack.domains], axis=0)
            yield [method, f1, best_f1, f1 / best_f1, mass]

    table(["method", "automatic F1", "best F1", "ratio", "unflattened β on the domain"], rows())


def bilingual(options: Namespace) -> None:
    """Each domain's first fifth, up to 1,000 pairs, is its target; what follows the next fifth is in the pool."""
    folder = options.corpora / "parallel"
    domains = sorted(path.stem for path in folder.glob("*.de"))
    texts = {(d, side): read_lines(folder / f"{d}.{side}") for d in domains for side in ("de", "en")}
    sizes = {d: min(len(texts[d, "de"]) // 5, 1000) for d in domains}
    pool = {side: [line for d in domains for line in texts[d, side][2 * sizes[d] :]] for side in ("de", "en")}
    labels = np.array([d for d in domains for _ in texts[d, "de"][2 * sizes[d] :]])

    def precision(domain: str, first: str, second: str | None = None) -> float:
        target = {side: texts[domain, side][: sizes[domain]] for side in pool}
        pair = {"target_pair": target[second], "pool_pair": pool[second]} if second else {}
        selector = Selector("ce-diff").fit(target[first], pool[first], **pair)
        return r_precision(selector.score(pool[first], pool_pair=pair.get("pool_pair")), labels == domain)

    sides = [("de",), ("en",), ("de", "en")]
    table(["sides", "R-precision"], (["+".join(s), float(np.mean([precision(d, *s) for d in domains]))] for s in sides))


if __name__ == "__main__":
    arguments(__doc__, by_target, cutoff_and_weights, bilingual, ce_diff_settings, methods=["ce-diff", "ce"])
