"""Whether 50 examples from another source choose better tuning text with selector than at random or with its peers.

The pool is the haystack's first 50,000 lines. There are two seeds, and each loss is of 50 held-out lines.
"""

import io
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from functools import partial

import numpy as np
from common import Haystack, arguments, mean_and_error, r_precision, ranking, read_lines, table
from peers import WORD

from selector import Selector
from selector.encoders.network import STEP_TOKENS, Network, finetune
from selector.methods.neural_ce_diff import surprisal

SOURCES = {"biomed_abstracts": "emea", "law_statutes": "jrc", "news_reuters": "bbc"}  # fixed before any result
EXAMPLES = 50
NEGATIVES = 5  # per example, for fastText
DSIR_SAMPLE = 20_000  # lines of the pool, which is shuffled

Way = Callable[[list[str], list[str], int], np.ndarray]  # scores the pool, given the target, the pool and a seed


def selector_scores(target: list[str], pool: list[str], seed: int, **options: str) -> np.ndarray:
    return Selector(seed=seed, workers=1, **options).fit(target, pool).score(pool)


def dsir_scores(target: list[str], pool: list[str], seed: int) -> np.ndarray:
    """The `data-selection` package's log importance weights, per n-gram, of lines with ten words or more.

    So few examples leave most of its buckets empty, and its plain sum would put the shortest lines first.
    The seed plays no part.
    """
    from data_selection import HashedNgramDSIR

    texts = {"pool": pool[:DSIR_SAMPLE], "target": target}
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):  # its progress bars
        model = HashedNgramDSIR(
            ["pool"],
            ["target"],
            cache_dir=folder,
            raw_load_dataset_fn=texts.get,
            raw_parse_example_fn=str,
            target_load_dataset_fn=texts.get,
            target_parse_example_fn=str,
            num_proc=1,
        )
        model.fit_importance_estimator("all")

    def weight(line: str) -> float:
        counts = model.featurizer(line)
        return model.importance_estimator(counts) / counts.sum() if len(line.split()) >= 10 else -np.inf

    return np.array([weight(line) for line in pool])


def fasttext_scores(target: list[str], pool: list[str], seed: int) -> np.ndarray:
    """A classifier of word bigrams. At its default epochs and rate, it learns nothing from so few examples."""
    import fasttext

    def words(line: str) -> str:
        return " ".join(WORD.findall(line.lower())) + "\n"

    def probability(line: str) -> float:
        # Under NumPy 2, `model.predict` on a list gives every label the top label's probability.
        return {label: value for value, label in model.f.predict(words(line), 2, 0.0, "strict")}["__label__target"]

    rng = np.random.default_rng(seed)
    negatives = rng.choice(len(pool), NEGATIVES * len(target), replace=False)
    rows = [f"__label__target {words(line)}" for line in target]
    rows += [f"__label__pool {words(pool[n])}" for n in negatives]
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(rows[n] for n in rng.permutation(len(rows)))
        file.flush()
        model = fasttext.train_supervised(file.name, wordNgrams=2, epoch=50, lr=1.0, seed=seed, thread=1, verbose=0)
    return np.array([probability(line) for line in pool])


WAYS: dict[str, Way] = {
    "default": selector_scores,
    "random": partial(selector_scores, method="random"),
    "DSIR": dsir_scores,
    "fastText": fasttext_scores,
}


def top(base: Network, pool: list[str], scores: np.ndarray, tokens: int) -> tuple[list[list[int]], np.ndarray]:
    """Windows of the best lines with exactly `tokens` tokens to predict, and the numbers of those lines."""
    best = ranking(scores)[:tokens]
    windows, owners = base.windows([pool[n] for n in best])
    ends = np.cumsum([len(window) - 1 for window in windows])
    last = np.searchsorted(ends, tokens)
    windows[last] = windows[last][: len(windows[last]) - (ends[last] - tokens)]
    return windows[: last + 1], best[: owners[last] + 1]


def loss(network: Network, lines: list[str]) -> float:
    """In nats per token."""
    nats, tokens = network.sum_over(lines, surprisal)
    return float(nats.sum() / (tokens - 1).sum())


def spread(lines: list[str], count: int) -> list[str]:
    return lines[:: max(len(lines) // count, 1)][:count]


def gpt(options: Namespace) -> None:
    """distilgpt2 after one pass over each way's subset, judged on the target's own source and on the pool's."""
    haystack, base = Haystack(options.corpora / "haystack"), Network("distilbert/distilgpt2", causal=True).load()
    pool, labels = read_lines(haystack.pool)[: options.lines], haystack.labels()[: options.lines]

    def trial(scores: np.ndarray, wanted: np.ndarray, tests: list[list[str]], seed: int) -> list[float]:
        windows, chosen = top(base, pool, scores, options.tokens)
        tuned = finetune(base, windows, lambda model, batch, _: surprisal(model, batch).sum() / STEP_TOKENS, 1, seed)
        losses = [loss(tuned, lines) for lines in tests]
        return [*losses, 100 * wanted[chosen].mean(), r_precision(scores, wanted), len(chosen)]

    def rows(domain: str) -> Iterator[list[object]]:
        own = read_lines(options.corpora / "cross" / f"{domain}.{SOURCES[domain]}.txt")
        target, later = own[:EXAMPLES], own[len(own) // 2 :]
        tests = [spread(lines, options.heldout) for lines in (later, read_lines(haystack.heldout(domain)))]
        yield ["untuned", *(loss(base, lines) for lines in tests), "", "", ""]
        for name, way in WAYS.items():
            trials = [trial(way(target, pool, seed), labels == domain, tests, seed) for seed in range(options.seeds)]
            *losses, share, precision, lines = np.transpose(trials)
            cells = [mean_and_error(values, 3) for values in losses]
            yield [name, *cells, f"{share.mean():.0f}", precision.mean(), f"{lines.mean():.0f}"]

    columns = ["loss, own source", "loss, pool's source", "lines from the domain, %", "R-precision", "lines"]
    for domain in options.domains:
        table([f"{domain} from {SOURCES[domain]}", *columns], rows(domain))
        print()


if __name__ == "__main__":
    arguments(__doc__, gpt, domains=list(SOURCES), lines=50_000, tokens=2000, heldout=50, seeds=2)
