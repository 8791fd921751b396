"""Other tools' speed on the same text, in MB/s on two processes. Training and loading are not counted."""

import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from common import read_lines

WORD = re.compile(r"[\u3040-\u9fff]|[^\w\s]|[^\W\u3040-\u9fff]+")


def rate(work: Callable[[list[str]], object], lines: list[str]) -> float:
    halves = [multiprocessing.get_context("fork").Process(target=work, args=(lines[n::2],)) for n in range(2)]
    start = time.perf_counter()
    for process in halves:
        process.start()
    for process in halves:
        process.join()
    seconds = time.perf_counter() - start
    if any(process.exitcode for process in halves):
        raise RuntimeError("a peer's process failed")
    return sum(len(line.encode()) + 1 for line in lines) / 1e6 / seconds


def kenlm_pipeline(corpora: Path) -> float:
    """Moore-Lewis as it is usually scripted: tokenise in Python, and score with two 4-gram models."""
    from selector.text.language_models import KenLM

    models = [KenLM.open(corpora / f"kenlm/{name}.4.arpa").model for name in ("tweets", "general")]
    known = frozenset(read_lines(corpora / "kenlm/vocabulary.txt"))
    in_domain, general = (model.score for model in models)

    def work(lines: list[str]) -> None:
        for line in lines:
            mapped = " ".join([token if token in known else "UNK" for token in WORD.findall(line.lower())])
            _ = in_domain(mapped) - general(mapped)

    lines = read_lines(corpora / "haystack/pool.txt")
    return rate(work, lines)


def _trained(package: ModuleType, corpora: Path) -> tuple[Any, list[str]]:
    """Return a classifier of word bigrams, and the lines to give it."""
    target, pool = (read_lines(corpora / "haystack" / name) for name in ("target/tweets.txt", "pool.txt"))
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(f"__label__{n} {line}\n" for n, lines in enumerate((pool[:10_000], target)) for line in lines)
        file.flush()
        return package.train_supervised(file.name, wordNgrams=2, thread=1, verbose=0), pool


def fasttext(corpora: Path) -> float:
    import fasttext

    model, pool = _trained(fasttext, corpora)
    return rate(model.predict, pool)


def fasttext_new(corpora: Path) -> float:
    """fastText rewritten in Rust."""
    import fasttext_new

    model, pool = _trained(fasttext_new, corpora)
    return rate(partial(model.predict_batch, threads=1), pool)


def dsir(corpora: Path) -> float:
    """The `data-selection` package's scoring alone, on a twentieth of the pool."""
    from data_selection import HashedNgramDSIR

    with tempfile.TemporaryDirectory() as folder:
        model = HashedNgramDSIR([], [], cache_dir=folder, num_proc=1)
        model.log_diff = np.ones(model.num_buckets)
        lines = read_lines(corpora / "haystack/pool.txt")[::20]
        return rate(lambda lines: [model.importance_estimator(model.featurizer(line)) for line in lines], lines)
