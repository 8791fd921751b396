"""Kashyap et al.'s study with light models: which divergences track a model's drop on another domain.

It takes ordered pairs of domains. The errors of `predict-drop` are mean absolute ones, with a domain left out.
"""

import functools
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from itertools import compress
from pathlib import Path

import numpy as np
import published
import tasks
from common import SELECTOR, Haystack, arguments, grow, mean_and_error, measure, read_lines, table
from scipy.stats import spearmanr
from sklearn.metrics import f1_score

from selector import divergence
from selector.divergence import cluster, matrix, predict_drop
from selector.divergence.study import MEASURES

TASKS = ("pos", "sentiment", "ner")
VECTORS = 250


@functools.cache
def domains(corpora: Path, name: str) -> tuple[dict[str, list[str]], np.ndarray]:
    """Each domain's texts, and the score of the row's model on the column's test set."""
    chosen = [list(published.SCORES[name])] if name in published.SCORES else []
    task = getattr(tasks, name)(corpora, *chosen)

    def score(model: object, test: tasks.Data) -> float:
        counted = sorted(set(test.labels.tolist()) - {"O"})  # without that label, micro F1 is accuracy
        return 100 * f1_score(test.labels, model.predict(test.features), labels=counted, average="micro")

    models = [task.model(0).fit(train.features, train.labels) for train in task.train.values()]
    texts = {domain: train.texts + task.test[domain].texts for domain, train in task.train.items()}
    return texts, np.array([[score(model, test) for test in task.test.values()] for model in models])


def correlation(values: np.ndarray, scores: np.ndarray) -> str:
    """Pearson's, with its standard error from leaving out each domain in turn, and Spearman's."""
    drops, size = np.diag(scores)[:, None] - scores, len(scores)
    usable = ~np.eye(size, dtype=bool) & np.isfinite(drops)
    masks = [usable & (np.arange(size) != n) & (np.arange(size) != n)[:, None] for n in range(-1, size)]
    whole, *others = (np.corrcoef(values[mask], drops[mask])[0, 1] for mask in masks)
    error = np.sqrt((size - 1) * np.var(others))
    return f"{whole:.2f} ± {error:.2f} / {spearmanr(values[usable], drops[usable])[0]:.2f}"


def correlations(options: Namespace) -> None:
    columns = {}
    for number, name in enumerate(TASKS):
        texts, scores = domains(options.corpora, name)
        results, grids = matrix(texts, options.measures, vectors=VECTORS, cache=options.cache), []
        for each in options.measures:
            grids.append(np.zeros(scores.shape))
            grids[-1][~np.eye(len(scores), dtype=bool)] = [result["measures"][each] for result in results]
        columns[name] = [correlation(grid, scores) for grid in grids]
        if name in published.SCORES:
            printed = np.array(list(published.SCORES[name].values()))
            columns[f"{name}, their drops"] = [correlation(grid, printed) for grid in grids]
        theirs = (published.CORRELATIONS.get(each) for each in options.measures)
        columns[f"{name}, their figure"] = [f"{each[number]:.2f}" if each else "" for each in theirs]
    table(["Pearson / Spearman", *columns], zip(options.measures, *columns.values()))


def prediction(options: Namespace) -> None:
    """For each model, every other domain is predicted from the rest."""

    def rows() -> Iterator[list[object]]:
        for name in TASKS:
            texts, scores = domains(options.corpora, name)
            errors = []
            for number, own in enumerate(texts.values()):
                known = list(compress(zip(texts.values(), scores[number]), np.arange(len(texts)) != number))
                found = predict_drop(own, known, own, source_score=scores[number, number])
                errors.append([found["held_out_error"], found["held_out_error_of_mean"], found["weak"]])
            ours, mean, weak = np.transpose(errors)
            yield [name, mean_and_error(ours, 2), mean_and_error(mean, 2), f"{weak.sum():.0f} of {len(weak)}"]

    table(["mean absolute error, points", "`predict-drop`", "the mean drop", "fits called weak"], rows())


def silhouettes(options: Namespace) -> None:
    def silhouette(name: str, lexical: bool) -> float:
        texts = domains(options.corpora, name)[0]
        return cluster(sources=texts, lexical=lexical, vectors=2 * VECTORS, cache=options.cache)["silhouette"]

    table(
        ["", "embeddings", "`--lexical`"], ([name, silhouette(name, False), silhouette(name, True)] for name in TASKS)
    )


def mixtures(options: Namespace) -> None:
    """Whether sources with less and less of the target's domain, and then one in German, are ever farther."""
    haystack = Haystack(options.corpora / "haystack")
    pool, labels = np.array(read_lines(haystack.pool), object), haystack.labels()

    def row(domain: str, lines: int) -> list[str]:
        own, others = pool[labels == domain], pool[labels != domain]
        counts = (round(share * 2 * lines) for share in (1, 0.33, 0.05, 0))
        sources = [[*own[:count], *others[: 2 * lines - count]] for count in counts]
        sources.append(list(pool[labels == "de_fiction"][: 2 * lines]))
        results = divergence.table(read_lines(haystack.target(domain))[:lines], sources, ["wvv", "js"])
        wvv, js = ([each["measures"][name] for each in results] for name in ("wvv", "js"))
        verdicts = ("yes" if values == sorted(values) else "no" for values in (wvv, js))
        return [domain, str(lines), *(f"{1000 * value:.2f}" for value in wvv), *verdicts]

    # WVV's form was chosen on three other domains.
    domains = ["biomed_abstracts", "law_statutes", "news_reuters", "reviews", "tweets"]
    header = ["1000 × `wvv`", "target lines", "100%", "33%", "5%", "0%", "German", "in order", "`js` in order"]
    table(header, (row(domain, lines) for lines in (2000, 300) for domain in domains))


def speed(options: Namespace) -> None:
    haystack = Haystack(options.corpora / "haystack")
    pool, labels = read_lines(haystack.pool), haystack.labels()
    with tempfile.TemporaryDirectory() as folder:
        own = Path(folder, "own")
        for domain in haystack.domains:
            own.write_bytes("".join(line + "\n" for line in compress(pool, labels == domain)).encode())
            grow(own, 100, Path(folder, f"{domain}.txt"))
        command = [*SELECTOR, "divergence", "-q", "--target", haystack.target("tweets"), "--source"]
        command += Path(folder).glob("*.txt")
        every = ["--measure", *(name for name, each in MEASURES.items() if not each.on_vectors)]
        runs = {"the default measures": command, "all eight word measures": command + every}
        table(["ten sources of 100 MB", "seconds"], ([n, f"{measure(c, 2).seconds:.1f}"] for n, c in runs.items()))


if __name__ == "__main__":
    cache = str(Path(tempfile.gettempdir(), "selector-benchmark-vectors"))
    arguments(__doc__, correlations, prediction, silhouettes, mixtures, speed, measures=list(MEASURES), cache=cache)
