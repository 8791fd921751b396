"""Whether `tune` selects better than the default, judged on test data that it is never given.

The search's settings were chosen on other domains. Sentiment is tuned by --target-labelled with 400 records, and the
tagger by --command.
"""

import json
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tasks
from common import Haystack, arguments, read_lines, table
from sklearn.feature_extraction.text import TfidfVectorizer
from subsets import trigram_perplexity

import selector

LABELLED = 400  # of the target's reviews; its others have no labels


def compare(target: list[str], pool: Path, judge: Callable[[Path], float], budget: dict, **objective: Any) -> list:
    """Return the values of the default's subset and the tuned one, the gain that `tune` reports, and its seconds."""
    with tempfile.TemporaryDirectory() as folder:
        model, subset = Path(folder, "model"), Path(folder, "subset" + pool.suffix)
        start = time.perf_counter()
        result = selector.tune(target=target, pool=pool, output=model, **budget, **objective)
        seconds, values = time.perf_counter() - start, []
        for source in ({"target": target}, {"model": model}):
            selector.select(pool=pool, output=subset, **source, **budget)
            values.append(judge(subset))
    strongest = sorted(result["weights"].items(), key=lambda each: -abs(each[1]))[:3]
    weights = ", ".join(f"{name} {weight:+.1f}" for name, weight in strongest)
    return [*values, result["unseen"]["gain"], f"{seconds:.0f}", weights]


def show(title: str, rows: Iterable[list]) -> None:
    table([title, "default", "tuned", "the gain that `tune` reports", "seconds", "strongest weights"], rows)


def write_rows(path: Path, rows: Iterable[tasks.Row]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def perplexity(options: Namespace) -> None:
    """Of the haystack's held-out text, under a trigram model of 100,000 tokens."""
    haystack = Haystack(options.corpora / "haystack")

    def row(domain: str) -> list:
        def judge(subset: Path) -> float:
            return trigram_perplexity(read_lines(subset), read_lines(haystack.heldout(domain)))

        return [domain, *compare(read_lines(haystack.target(domain)), haystack.pool, judge, {"tokens": "100k"})]

    show("perplexity", map(row, options.haystack))


def sentiment(options: Namespace) -> None:
    """1,600 reviews of the other domains, in equal classes. The judge has its own features."""
    folders = [*(options.corpora / "sentiment").iterdir(), *(options.corpora / "second/sentiment").iterdir()]
    folders = {folder.name: folder for folder in sorted(folders)}

    def row(domain: str) -> list:
        own = tasks.read_split(folders[domain], "train")
        labelled, test = own[:LABELLED], own[LABELLED:] + tasks.read_split(folders[domain], "test")
        unlabelled, test = test[:600], test[600:]
        known = {row["text"] for row in own + test}
        others = (
            row for name, folder in folders.items() if name != domain for row in tasks.read_split(folder, "train")
        )

        def judge(subset: Path) -> float:
            rows, vectorizer = tasks.read_rows(subset), TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
            features = vectorizer.fit_transform(row["text"] for row in rows)
            model = tasks.text_model().fit(features, [row["label"] for row in rows])
            return model.score(vectorizer.transform(row["text"] for row in test), [row["label"] for row in test])

        with tempfile.TemporaryDirectory() as folder:
            pool = write_rows(Path(folder, "pool.jsonl"), (row for row in others if row["text"] not in known))
            few = write_rows(Path(folder, "few.jsonl"), labelled)
            budget = {"k": 1600, "stratify": "label", "equal_strata": True}
            return [domain, *compare([row["text"] for row in unlabelled], pool, judge, budget, target_labelled=few)]

    show("accuracy", map(row, options.reviews))


def tagging(options: Namespace) -> None:
    """A tagger from 10,000 tokens of the other treebanks, as a user's own command. Half of `dev` guides the search."""
    folders = {folder.name: folder for folder in sorted((options.corpora / "pos").iterdir())}

    def accuracy_on(rows: list[tasks.Row]) -> Callable[[Any], float]:
        features, tags = tasks.token_features(rows), np.concatenate([row["upos"] for row in rows])
        return lambda subset: tasks.Tagger("upos").fit(tasks.read_rows(Path(subset))).model.score(features, tags)

    def row(domain: str) -> list:
        target, dev, test = (tasks.read_split(folders[domain], split) for split in ("train", "dev", "test"))
        others = (
            row for name, folder in folders.items() if name != domain for row in tasks.read_split(folder, "train")
        )
        commands = {"command": accuracy_on(dev[: len(dev) // 2]), "test_command": accuracy_on(dev[len(dev) // 2 :])}
        with tempfile.TemporaryDirectory() as folder:
            pool, texts = write_rows(Path(folder, "pool.jsonl"), others), [row["text"] for row in target]
            return [domain, *compare(texts, pool, accuracy_on(test), {"tokens": "10k"}, **commands)]

    show("tagger's accuracy", map(row, options.treebanks))


if __name__ == "__main__":
    # The search's settings were chosen on other domains than these.
    arguments(
        __doc__,
        perplexity,
        sentiment,
        tagging,
        haystack=["tweets", "law_statutes", "reviews", "biomed_abstracts"],
        reviews=["books", "electronics", "kitchen_housewares", "music", "baby", "apparel"],
        treebanks=["tweebank", "ewt_answers", "gum"],
    )
