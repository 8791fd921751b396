"""Whole runs of the command line, start-up and fitting included, beside peers in the same run."""

import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
import peers
from common import SELECTOR, Haystack, arguments, grow, measure, read_lines, table

from selector import Selector
from selector.encoders.encoder import DEFAULT_ENCODER, Encoder

EXAMPLES = Path(__file__).parent.parent / "examples"


def whole_run(options: Namespace) -> None:
    haystack = Haystack(options.corpora / "haystack")
    baseline = peers.kenlm_pipeline(options.corpora)

    def rows(folder: str) -> Iterator[list[object]]:
        yield ["KenLM pipeline", "", "", f"{baseline:.0f}", "1.0", ""]
        for megabytes in map(int, options.sizes):
            pool = grow(haystack.pool, megabytes, Path(folder, "pool.txt"))
            select = [*SELECTOR, "select", "-q", "--target", haystack.target("tweets"), "--pool", pool, "-k", "100k"]
            for name, command in {method: [*select, "--method", method] for method in options.methods}.items():
                usage = measure(command, repeats=3)
                speed = pool.stat().st_size / 1e6 / usage.seconds
                yield [
                    name,
                    megabytes,
                    f"{usage.seconds:.1f}",
                    f"{speed:.0f}",
                    f"{speed / baseline:.1f}",
                    f"{usage.megabytes:.0f}",
                ]

    with tempfile.TemporaryDirectory() as folder:
        table(["", "pool, MB", "seconds", "MB/s", "× KenLM", "peak MB"], rows(folder))


def methods(options: Namespace) -> None:
    """In one process that has compiled its kernels; the best of three rounds."""
    haystack = Haystack(options.corpora / "haystack")
    fits: dict[str, float] = {}
    scans: dict[str, float] = {}
    selectors = {
        name: Selector(name) for name in ("ce-diff", "blend", "classifier", "tvo", "wvv", "dsir", "js", "tfidf-cosine")
    }
    for name, selector in selectors.items():
        selector.fit(EXAMPLES / "target.txt", EXAMPLES / "pool.txt")
        fits[name] = timeit(partial(selector.fit, haystack.target("tweets"), haystack.pool), number=1)
    with tempfile.TemporaryDirectory() as folder:
        pool = grow(haystack.pool, 400, Path(folder, "pool.txt"))
        for name in 3 * list(selectors):
            scans[name] = max(
                scans.get(name, 0), pool.stat().st_size / 1e6 / timeit(partial(selectors[name].score, pool), number=1)
            )
    rows = ([name, f"{fits[name]:.1f}", f"{scans[name]:.0f}", f"{scans[name] / scans['ce-diff']:.2f}"] for name in fits)
    table(["method", "fit, seconds", "scan, MB/s", "× ce-diff"], rows)


def embedding(options: Namespace) -> None:
    from sentence_transformers import SentenceTransformer

    peer, ours = SentenceTransformer(DEFAULT_ENCODER, device="cpu"), Encoder.named(DEFAULT_ENCODER, "cpu", None)
    lines = read_lines(options.corpora / "haystack/pool.txt")[:2000]
    # The peer cuts off what we embed in further windows, so only lines of one window compare.
    lines = [line for line, count in zip(lines, np.bincount(ours.network.windows(lines)[1])) if count == 1]
    seconds, vectors = {}, {}
    for name, embed in 2 * [("sentence-transformers", peer.encode), ("selector", ours._embed)]:
        start = time.perf_counter()
        vectors[name] = embed(lines)
        seconds[name] = min(seconds.get(name, 1e9), time.perf_counter() - start)
    cosines = {name: (each * vectors["selector"]).sum(axis=1).min() for name, each in vectors.items()}
    table(
        ["", "lines/s", "lowest cosine to ours"],
        ([n, f"{len(lines) / s:.0f}", f"{cosines[n]:.5f}"] for n, s in seconds.items()),
    )


def start_up(options: Namespace) -> None:
    example = ["select", "-q", "--target", EXAMPLES / "target.txt", "--pool", EXAMPLES / "pool.txt"]
    commands = {"--help": ["select", "--help"], "the example": example}
    table(
        ["", "seconds"], ([name, measure([*SELECTOR, *words], repeats=3).seconds] for name, words in commands.items())
    )


if __name__ == "__main__":
    arguments(__doc__, whole_run, methods, embedding, start_up, sizes=["200", "1000"], methods=["ce-diff", "blend"])
