"""Whole runs of the command line, start-up and fitting included, beside peers in the same run.

Figures are medians of three. The lines are the haystack's, in one file, and the pages those of docs/ and third/. Of the
pages, 100,000 are a tenth of the pool, so much of the time goes to keeping and sorting them on disk.
"""

import itertools
import json
import random
import tempfile
import time
from argparse import Namespace
from collections import defaultdict
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
import peers
from common import SELECTOR, Haystack, arguments, grow, measure, read_lines, table, warm

from selector import Selector
from selector.encoders.encoder import DEFAULT_ENCODER, Encoder
from selector.files.compression import zstd

EXAMPLES = Path(__file__).parent.parent / "examples"
PEERS = {"DSIR": peers.dsir, "fastText": peers.fasttext, "fasttext-new": peers.fasttext_new}
PAGE_SETS = ("web_topics", "web_formats", "core_en", "ftd_en", "algorithms_python", "planetmath", "ar_news", "tr_news")
SHARDS = 64


def selecting(options: Namespace, pool: Path, *more: object) -> list[object]:
    return [
        *SELECTOR,
        "select",
        "-q",
        "--target",
        options.corpora.absolute() / "haystack/target/tweets.txt",
        "--pool",
        pool,
        *more,
    ]


def write_pages(corpora: Path, megabytes: int, folder: Path) -> Path:
    """Shards of real pages, with other fields as a crawl has. A page ends in its number, to make it distinct."""
    files = [*sorted(corpora.glob("docs/*.jsonl")), *(corpora / f"third/{name}.jsonl" for name in PAGE_SETS)]
    texts = [json.loads(line)["text"] for file in files for line in read_lines(file)]
    random.Random(0).shuffle(texts)
    numbered = enumerate(itertools.cycle(texts))
    count = round(megabytes * 1e6 / SHARDS / np.mean([len(text.encode()) for text in texts]))
    folder.mkdir()
    for shard in range(SHARDS):
        pages = (
            {"id": number, "text": f"{text} {number}", "url": f"https://example.org/{number}", "meta": {"shard": shard}}
            for number, text in itertools.islice(numbered, count)
        )
        lines = "".join(json.dumps(page, ensure_ascii=False) + "\n" for page in pages)
        (folder / f"{shard:02}.jsonl.zst").write_bytes(zstd.compress(lines.encode()))
    return folder


def whole_run(options: Namespace) -> None:
    """`select -k 100k` over 2 GB. A shared machine's speed drifts, so KenLM runs again beside each measurement.

    With `--baseline`, the checkout in that folder takes turns with this one.
    """

    def speed_of(pool: Path, *command: object) -> float:
        warm(pool)
        return options.megabytes / measure(command).seconds

    with tempfile.TemporaryDirectory() as folder:
        lines = grow(options.corpora / "haystack/pool.txt", options.megabytes, Path(folder, "pool.txt"))
        pages = write_pages(options.corpora, options.megabytes, Path(folder, "pages"))
        runs = {name: partial(PEERS[name], options.corpora) for name in options.peers}
        runs |= {f"`wc {flag}`": partial(speed_of, lines, "wc", flag, lines) for flag in ("-w", "-l")}
        unpacking = f"find {pages} -type f | xargs -P 2 -n 8 zstd -dc"
        runs["`zstd -d`, pages"] = partial(speed_of, pages, "sh", "-c", unpacking)
        once = list(runs)
        for method, kind, pool in [("ce-diff", "lines", lines), ("blend", "lines", lines), ("blend", "pages", pages)]:
            select, name = selecting(options, pool, "-k", "100k", "--method", method), f"`{method}`, {kind}"
            runs[name] = partial(speed_of, pool, *select)
            if options.baseline:  # `python -m` looks in the working folder first
                runs[f"{name}, baseline"] = partial(speed_of, pool, "env", "-C", options.baseline, *select)
        kenlm, results = [peers.kenlm_pipeline(options.corpora)], defaultdict(list)
        for name in once + 3 * [name for name in runs if name not in once]:
            speed = runs[name]()
            kenlm.append(peers.kenlm_pipeline(options.corpora))
            results[name].append((speed, speed / np.mean(kenlm[-2:])))
    medians = {"KenLM pipeline": (np.median(kenlm), 1)} | {
        name: np.median(each, axis=0) for name, each in results.items()
    }
    table(
        ["median", "MB/s", "× KenLM"],
        ([name, f"{speed:.1f}", f"{ratio:.1f}"] for name, (speed, ratio) in medians.items()),
    )


def methods(options: Namespace) -> None:
    """In one process that has compiled its kernels; the best of three rounds."""
    haystack = Haystack(options.corpora / "haystack")
    fits: dict[str, float] = {}
    scans: dict[str, float] = {}
    selectors = {
        name: Selector(name) for name in ("ce-diff", "blend", "classifier", "tvo", "wvv", "dsir", "js", "tfidf-cosine")
    }
    selectors["ce-diff, sentencepiece"] = Selector("ce-diff", tokenizer="sentencepiece")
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

    peer, ours = SentenceTransformer(DEFAULT_ENCODER, device="cpu"), Encoder.asked({"device": "cpu"})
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
    arguments(__doc__, whole_run, methods, embedding, start_up, peers=list(PEERS), megabytes=2000, baseline="")
