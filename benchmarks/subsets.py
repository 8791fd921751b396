"""Whether subsets train better models: n-gram models, a tagger and a small GPT.

Trigram perplexity is the geometric mean over the haystack's ten targets. The tagger is for Tweebank, and learns from
other treebanks. It and distilgpt2 have three seeds.
"""

import math
import tempfile
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import SELECTOR, Haystack, arguments, grow, mean_and_error, measure, read_lines, table
from peers import WORD
from tasks import Tagger, read_split

from selector import Selector

BUDGET = 200_000


def trigram_perplexity(training: list[str], heldout: list[str], floor: float = 1e-6) -> float:
    """Interpolated Kneser-Ney with a discount of 0.75, over a `floor` that is the same for every model."""

    def events(line: str) -> Iterator[tuple[str, ...]]:
        words = ["", "", *WORD.findall(line.lower()), ""]
        return (tuple(words[i : i + 3]) for i in range(len(words) - 2))

    counts = [Counter(gram for line in training for gram in events(line))]
    counts += [Counter(gram[1:] for gram in counts[0])]
    counts += [Counter(gram[1:] for gram in counts[1])]
    mass: Counter[tuple[str, ...]] = Counter()
    for gram, count in (item for level in counts for item in level.items()):
        mass[gram[:-1]] += count
    kinds = Counter(gram[:-1] for level in counts for gram in level)

    def probability(gram: tuple[str, ...]) -> float:
        lower = probability(gram[1:]) if len(gram) > 1 else floor
        seen = max(counts[3 - len(gram)][gram] - 0.75, 0)
        return (seen + 0.75 * kinds[gram[:-1]] * lower) / mass[gram[:-1]] if gram[:-1] in mass else lower

    return math.exp(-np.mean([math.log(probability(gram)) for line in heldout for gram in events(line)]))


def perplexity(options: Namespace) -> None:
    haystack = Haystack(options.corpora / "haystack")
    pool, results = read_lines(haystack.pool), {}
    for domain in haystack.domains:
        for method, ways in {"random": [False], "ce-diff": [False], "blend": [False, True]}.items():
            selector = Selector(method).fit(haystack.target(domain), haystack.pool)
            for cover in ways:
                subset = [pool[n] for n in selector.select(haystack.pool, tokens=BUDGET, cover=cover).indices]
                value = trigram_perplexity(subset, read_lines(haystack.heldout(domain)))
                results.setdefault(method + " --cover" * cover, []).append(value)
    table(["200k tokens", "perplexity"], ([name, f"{np.exp(np.log(row).mean()):.1f}"] for name, row in results.items()))


def tagger(options: Namespace) -> None:
    """A tagger for tweebank, from 50,000 tokens of the other treebanks."""
    folder = options.corpora / "pos"
    pool = [row for path in sorted(folder.iterdir()) if path.name != "tweebank" for row in read_split(path, "train")]
    texts, target = [row["text"] for row in pool], [row["text"] for row in read_split(folder / "tweebank", "train")]
    test = read_split(folder / "tweebank", "test")

    def accuracy(method: str, cover: bool, seed: int) -> float:
        chosen = Selector(method, seed=seed).fit(target, texts).select(texts, tokens=50_000, cover=cover).indices
        return Tagger("upos").fit([pool[n] for n in chosen]).accuracy(test)

    ways = [("random", False), ("blend", False), ("blend", True)]
    table(
        ["50k tokens", "accuracy, %"],
        ([m + " --cover" * c, mean_and_error([accuracy(m, c, s) for s in range(3)])] for m, c in ways),
    )


def gpt(options: Namespace) -> None:
    """distilgpt2 after one pass over 10,000 of its tokens, judged on 200 held-out lines."""
    from selector.encoders.network import Network, finetune
    from selector.methods.neural_ce_diff import surprisal

    haystack, base = Haystack(options.corpora / "haystack"), Network("distilbert/distilgpt2", causal=True).load()
    pool = read_lines(haystack.pool)

    def loss_after(domain: str, method: str, seed: int) -> float:
        selector = Selector(method, seed=seed).fit(haystack.target(domain), haystack.pool)
        chosen = selector.select(haystack.pool, tokens=10_000, cover=method == "blend").indices
        windows = base.windows([pool[n] for n in chosen])[0]
        windows = windows[: np.searchsorted(np.cumsum([len(window) for window in windows]), 10_000)]
        tuned = finetune(base, windows, lambda model, batch, _: surprisal(model, batch).sum() / 512, 1, seed)
        nats, tokens = tuned.sum_over(read_lines(haystack.heldout(domain))[::10], surprisal)
        return nats.sum() / (tokens - 1).sum()

    names = {"random": "random", "dsir": "dsir", "blend": "blend --cover"}
    rows = (
        [d, *(mean_and_error([loss_after(d, m, s) for s in range(3)], 3) for m in names)]
        for d in ("tweets", "chat_irc")
    )
    table(["held-out loss", *names.values()], rows)


def cover_time(options: Namespace) -> None:
    haystack = Haystack(options.corpora / "haystack")
    with tempfile.TemporaryDirectory() as folder:
        pool = grow(haystack.pool, 500, Path(folder, "pool.txt"))
        select = [*SELECTOR, "select", "-q", "--target", haystack.target("tweets"), "--pool", pool, "-k"]
        runs = ((k, measure([*select, k]), measure([*select, k, "--cover"])) for k in ("100k", "1M"))
        rows = ([k, f"{cover.seconds - plain.seconds:.0f}", f"{cover.megabytes:.0f}"] for k, plain, cover in runs)
        table(["records", "seconds beyond the scan", "peak MB"], rows)


if __name__ == "__main__":
    arguments(__doc__, perplexity, tagger, gpt, cover_time)
