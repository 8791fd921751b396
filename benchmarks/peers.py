"""Other tools' speed on the same text, in MB/s on two processes. Training and loading are not counted."""

import multiprocessing
import re
import time
from collections.abc import Callable
from pathlib import Path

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
    from selector.ngrams.arpa import KenLM

    models = [KenLM.open(corpora / f"kenlm/{name}.4.arpa").model for name in ("tweets", "general")]
    known = frozenset(read_lines(corpora / "kenlm/vocabulary.txt"))
    in_domain, general = (model.score for model in models)

    def work(lines: list[str]) -> None:
        for line in lines:
            mapped = " ".join([token if token in known else "UNK" for token in WORD.findall(line.lower())])
            _ = in_domain(mapped) - general(mapped)

    lines = read_lines(corpora / "haystack/pool.txt")
    return max(rate(work, lines) for _ in range(2))
