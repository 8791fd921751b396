"""The fast model, taught by a slow method or by labels.

The first set of targets is the six of subject.py from another source. The second is four others, of exam questions and
programming titles.
"""

import json
import random
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
import peers
from common import Haystack, arguments, grow, r_precision, read_lines, table
from quality import Task, precision
from subject import in_haystack, other_source
from targets import shortened

from selector import Selector

Examples = list[tuple[str, int]]
FASTTEXT_SETTINGS = [
    {"epoch": epoch, "lr": rate, "wordNgrams": order} for epoch, rate in ((5, 0.1), (25, 0.5)) for order in (1, 2)
]


def teacher(options: Namespace) -> None:
    """With the default budget of 10,000 records."""
    neural = {"cache": options.cache, "encoder": options.encoder}

    def figures(task: Task) -> list[float]:
        taught = Selector(teacher="bert-classifier", **neural).fit(task.target, task.pool)
        agreement = taught.select(task.pool, k=1).summary["agreement"]["rank_correlation"]
        alone = precision(task, "blend"), precision(task, "bert-classifier", **neural)
        return [*alone, r_precision(taught.score(task.pool), task.wanted), agreement]

    def row(name: str, tasks: Iterator[Task]) -> list[object]:
        found = np.array(list(map(figures, tasks)))
        return [name, *found.mean(axis=0).tolist(), float((found[:, 2] - found[:, 0]).min())]

    makers = {"another source": other_source, "other sources still": _new_sources}
    families = {name: shortened(make(options.corpora)) for name, make in makers.items()}
    header = ["target", "`blend`", "the teacher alone", "taught", "rank correlation", "worst change from `blend`"]
    table(header, (row(*family) for family in families.items()))


def _new_sources(corpora: Path) -> Iterator[Task]:
    """No setting was chosen on these."""
    for file, labels, domain in (
        ("exams", "anatomy virology medical_genetics", "biomed_abstracts"),
        ("exams", "jurisprudence", "law_statutes"),
        ("exams", "high_school_macroeconomics professional_accounting", "news_reuters"),
        ("programming", "bash apache svn", "chat_irc"),
    ):
        rows = (line.split("\t", 1) for line in read_lines(corpora / f"topics/{file}.tsv"))
        yield in_haystack(corpora, [text for label, text in rows if label in labels.split()][:200], domain)


def scan_speed(options: Namespace) -> None:
    """`score`, in one process that has compiled its kernels; the best of three rounds."""
    haystack = Haystack(options.corpora / "haystack")
    both = haystack.target("tweets"), haystack.pool
    train, _ = _reviews(options.corpora)
    selectors = {
        "`blend`": Selector().fit(*both),
        "taught": Selector(teacher="bert-classifier", cache=options.cache).fit(*both),
        "`--labelled`": _fitted(train),
    }
    rates = dict.fromkeys(["fastText", *selectors], 0.0)
    with tempfile.TemporaryDirectory() as folder:
        pool = grow(haystack.pool, 400, Path(folder, "pool.txt"))
        for _ in range(3):
            rates["fastText"] = max(rates["fastText"], peers.fasttext(options.corpora))
            for name, selector in selectors.items():
                rates[name] = max(
                    rates[name], pool.stat().st_size / 1e6 / timeit(partial(selector.score, pool), number=1)
                )
    table(["", "MB/s", "× fastText"], ([n, round(rate), round(rate / rates["fastText"])] for n, rate in rates.items()))


def _records(paths: Iterator[Path]) -> Examples:
    records = (json.loads(line) for path in sorted(paths) for line in read_lines(path))
    return [(record["text"], int(record["label"])) for record in records]


def _split(examples: Examples) -> tuple[Examples, Examples]:
    different = list(dict(examples).items())
    random.Random(0).shuffle(different)
    return different[len(different) // 5 :], different[: len(different) // 5]


def _reviews(corpora: Path) -> tuple[Examples, Examples]:
    train, test = (_records(corpora.glob(f"sentiment/*/{part}.jsonl")) for part in ("train", "test"))
    tested = dict(test)
    return random.Random(0).sample(kept := [each for each in train if each[0] not in tested], len(kept)), test


def _titles(corpora: Path) -> Examples:
    """Every other tag, in the order of the alphabet, is wanted."""
    rows = [line.split("\t", 1) for line in read_lines(corpora / "topics/programming.tsv")]
    wanted = sorted({tag for tag, _ in rows})[::2]
    return [(text, int(tag in wanted)) for tag, text in rows]


def _fitted(train: Examples) -> Selector:
    return Selector().fit(labelled=[{"text": text, "label": label} for text, label in train])


def _fasttext_accuracies(train: Examples, test: Examples) -> list[float]:
    """On text that is lower-cased and tokenised, as its authors advise."""
    import fasttext

    def prepared(text: str) -> str:
        return " ".join(peers.WORD.findall(text.lower()))

    accuracies = []
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(f"__label__{label} {prepared(text)}\n" for text, label in train)
        file.flush()
        for settings in FASTTEXT_SETTINGS:
            model = fasttext.train_supervised(file.name, thread=1, verbose=0, **settings)
            predicted, _ = model.predict([prepared(text) for text, _ in test])
            accuracies.append(float(np.mean([int(each[0][-1]) == label for each, (_, label) in zip(predicted, test)])))
    return accuracies


def labels(options: Namespace) -> None:
    """Accuracy on records that were held out, a score above 0.5 counting as 1."""

    def row(name: str, train: Examples, test: Examples) -> list[object]:
        texts, truth = zip(*test)
        theirs, ours = _fasttext_accuracies(train, test), np.mean((_fitted(train).score(list(texts)) > 0.5) == truth)
        return [name, f"{len(train):,}", theirs[0], max(theirs), float(ours)]

    tasks = {
        "sentiment of reviews": _reviews(options.corpora),
        "spam": _split(_records(options.corpora.glob("spam/*.jsonl"))),
        "tags of programming titles": _split(_titles(options.corpora)),
    }
    header = ["task", "labels", "fastText's defaults", "its best of four settings", "`--labelled`"]
    table(header, (row(name, *parts) for name, parts in tasks.items()))


if __name__ == "__main__":
    cache = Path(tempfile.gettempdir(), "selector-benchmark-vectors")
    arguments(__doc__, teacher, labels, scan_speed, cache=cache, encoder="sentence-transformers/all-MiniLM-L6-v2")
