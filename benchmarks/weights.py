"""Whether β is the density ratio, does no harm where shift is mild, and helps where it is real.

The bigram models have 1,000 words, and varied lengths are geometric. What remains of the error is mostly that of
estimating the two models, which a short line does not average away. The trigram model has one seed. The classifiers'
errors are over targets, each the mean of two seeds.
"""

import itertools
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tasks
from common import Haystack, arguments, mean_and_error, read_lines, table
from peers import WORD

from selector import Selector
from selector.model.weights import made_mild

MILD_SHARES = (0.5, 0.8)
WORDS = 1000


def bigram_models(rng: np.random.Generator) -> list[np.ndarray]:
    """Zipfian, with word 0 as the line's end. The second's log probabilities are moved by about 0.5."""
    logits = -np.log(np.arange(1, WORDS + 1)) + rng.normal(0, 1, (WORDS, WORDS))
    moved = logits + 0.5 * (rng.normal(0, 1, WORDS) + rng.normal(0, 0.3, (WORDS, WORDS)))
    models = [np.exp(each) for each in (logits, moved)]
    for model in models:
        model[:, 0] = model[:, 1:].sum(axis=1) / 14
        model[0, 0] = 0
    return [model / model.sum(axis=1, keepdims=True) for model in models]


def generate(model: np.ndarray, count: int, length: int | None, rng: np.random.Generator) -> list[list[int]]:
    """Both models end a line equally often, so fixing its `length` leaves their ratio as it is."""
    ends, words, steps = np.cumsum(model), np.zeros(count, int), []  # row n of the model spans n to n + 1
    for _ in range(length or 150):
        points = words + rng.uniform(model[words, 0] if length else 0, 1 - 1e-9, count)
        words = np.searchsorted(ends, points) % WORDS
        steps.append(words)
    return [line[: [*line, 0].index(0)] for line in np.transpose(steps).tolist()]


def known_ratio(options: Namespace) -> None:
    """Fresh lines of both models, between the target's 1st percentile of the true log ratio and the pool's 99th."""

    def fit_line(method: str, length: int | None, size: int, seed: int) -> tuple[float, float]:
        rng = np.random.default_rng(seed)
        general, wanted = bigram_models(rng)
        spelling = ["".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz"), 6)) for _ in range(WORDS)]
        sizes = [(wanted, size), (general, max(50_000, 2 * size)), (wanted, 3000), (general, 3000)]
        drawn = [generate(model, count, length, rng) for model, count in sizes]
        target, pool, *fresh = ([" ".join(spelling[n] for n in line) for line in lines] for lines in drawn)
        ratios = np.log((wanted + 1e-300) / (general + 1e-300))
        true = np.array([ratios[[0, *line], [*line, 0]].sum() for line in drawn[2] + drawn[3]])
        ours = np.log(Selector(method, seed=seed, min_ess=0).fit(target, pool).weights(fresh[0] + fresh[1]))
        shared = (true > np.quantile(true[:3000], 0.01)) & (true < np.quantile(true[3000:], 0.99))
        return np.polyfit(true[shared], ours[shared], 1)[0], np.corrcoef(true[shared], ours[shared])[0, 1]

    def rows() -> Iterator[list[object]]:
        for method in options.methods:
            for length, size in itertools.product((14, None), (60_000, 20_000, 2000)):
                results = zip(*(fit_line(method, length, size, seed) for seed in range(options.seeds)))
                yield [method, length or "geometric", f"{size:,}", *(mean_and_error(each, 2) for each in results)]

    table(["method", "words per line", "target lines", "slope", "correlation"], rows())


def second_sentiment(corpora: Path) -> tasks.Task:
    return tasks.sentiment(corpora / "second")


def mild(beta: np.ndarray, share: float) -> np.ndarray:
    weights = made_mild(beta, share)
    return weights / weights.mean()


def harm(options: Namespace) -> None:
    """Each domain in turn is the target, without its labels; the source is up to 6,000 texts of the others."""

    def rows() -> Iterator[list[object]]:
        loaders = {"sentiment": tasks.sentiment, "spam": tasks.spam, "POS": tasks.pos}
        for name, load in ({"sentiment, second set": second_sentiment} | loaders).items():
            task, results = load(options.corpora), []
            for whole, target, test in task.leave_one_out():
                for seed in range(options.seeds):
                    source = whole.draw(min(6000, len(whole.texts) * 4 // 5), seed)
                    beta = Selector(seed=seed).fit(target.texts, source.texts).weights(source.texts)
                    weights = [None, *(each[source.owners] for each in (beta, *(mild(beta, s) for s in MILD_SHARES)))]
                    models = (task.model(seed).fit(source.features, source.labels, sample_weight=w) for w in weights)
                    results.append([100 * model.score(test.features, test.labels) for model in models])
            uniform, *weighted = np.reshape(results, (-1, options.seeds, len(results[0]))).mean(axis=1).T
            gains = [each - uniform for each in weighted]
            yield [name, mean_and_error(uniform), *(f"{mean_and_error(g, 2)} ({g.min():+.1f})" for g in gains)]

    milder = (f"flattened to {share}" for share in MILD_SHARES)
    table(["accuracy, %", "uniform", "gain with the default β (worst target)", *milder], rows())


class WeightedTrigrams:
    """Interpolated Kneser-Ney in which each n-gram counts, and is discounted, at its mean weight.

    With equal weights it is the usual model, with a discount of 0.75 and a floor of one in a million.
    """

    def __init__(self, pool: list[str], heldout: list[str]) -> None:
        numbers = {"": 0}
        lines = [
            [numbers.setdefault(w, len(numbers)) for w in ["", "", *WORD.findall(t.lower())]] for t in pool + heldout
        ]
        words = np.array([n for line in lines for n in line] + [0])
        owners = np.repeat(np.arange(len(lines)), list(map(len, lines)))
        at = np.flatnonzero((words[2:] != 0) | (words[1:-1] != 0)) + 2
        self.owners = owners[at - 1]
        self.in_pool = self.owners < len(pool)

        def numbered(*back: int) -> np.ndarray:
            keys = sum((words[at - n] * len(numbers) ** place for place, n in enumerate(back)), 0 * at)
            return np.unique(keys, return_inverse=True)[1]

        self.levels = [(numbered(*back), numbered(*back[1:])) for back in ((0, 1, 2), (0, 1), (0,))]

    def perplexities(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each held-out event's log probability, and its line."""
        events, mass = np.flatnonzero(self.in_pool), weights[self.owners[self.in_pool]]
        terms = []
        for grams, contexts in self.levels:
            counts = np.bincount(grams[events], mass, grams.max() + 1)
            seen = np.bincount(grams[events], minlength=len(counts))
            example = np.zeros(len(counts), int)
            example[grams[events]] = events
            means = counts / np.maximum(seen, 1)
            events, mass = example[seen > 0], means[seen > 0]
            totals, spare = (np.bincount(contexts[events], v[seen > 0], contexts.max() + 1) for v in (counts, means))
            gram, context = grams[~self.in_pool], contexts[~self.in_pool]
            terms.append(((counts - 0.75 * means)[gram], 0.75 * spare[context], totals[context]))
        probability = 1e-6
        for own, spare, total in reversed(terms):
            probability = np.where(total > 0, (own + spare * probability) / np.maximum(total, 1e-300), probability)
        return np.log(probability), self.owners[~self.in_pool]


def language_model(options: Namespace) -> None:
    haystack = Haystack(options.corpora / "haystack")
    pool, held = read_lines(haystack.pool), [read_lines(haystack.heldout(domain)) for domain in haystack.domains]
    model = WeightedTrigrams(pool, [line for lines in held for line in lines])
    domains = np.repeat(np.arange(-1, len(held)), [len(pool), *map(len, held)])

    def perplexities(weights: np.ndarray) -> np.ndarray:
        logs, lines = model.perplexities(weights)
        return np.exp(-np.bincount(domains[lines], logs) / np.bincount(domains[lines]))

    def fall(method: str, number: int, seed: int) -> float:
        selector = Selector(method, seed=seed).fit(haystack.target(haystack.domains[number]), haystack.pool)
        return 100 * (1 - perplexities(selector.weights(haystack.pool))[number] / plain[number])

    plain = perplexities(np.ones(len(pool)))
    falls = {
        m: [np.mean([fall(m, n, seed) for seed in range(options.seeds)]) for n in range(len(held))]
        for m in options.methods
    }
    rows = ([m, mean_and_error(each), f"{min(each):.1f}", f"{max(each):.1f}"] for m, each in falls.items())
    table(["β from", "fall in perplexity, %", "least", "most"], rows)


if __name__ == "__main__":
    arguments(__doc__, known_ratio, harm, language_model, methods=["blend", "ce-diff"], seeds=3)
