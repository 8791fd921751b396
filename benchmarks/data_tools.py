"""What Arrow columns and `--where` cost, each against a plain run beside it. A time is the best of some rounds."""

import json
import random
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from common import SELECTOR, Haystack, arguments, measure, read_lines, table

from selector import Selector
from selector.integrations import score_function

COPIES, PAGE_LINES, ENGINE_ROWS = 10, 30, 2048  # DuckDB calls a function with so many rows
CONDITIONS = {"a tenth": "language = 'en' AND int_score >= 4", "all": "language <> 'xx' AND int_score >= 0"}


def best_times(runs: dict[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    best = dict.fromkeys(runs, float("inf"))
    for _ in range(rounds):
        for name, run in runs.items():
            start = time.perf_counter()
            run()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def columns(options: Namespace) -> None:
    """Score 416 MB of lines with the default method. The engines' function has one thread, and so has its file."""
    haystack = Haystack(options.corpora / "haystack")
    column = pa.chunked_array([read_lines(haystack.pool)] * COPIES)
    with tempfile.TemporaryDirectory() as folder:
        file, model = Path(folder, "pool.txt"), Path(folder, "model")
        file.write_bytes(haystack.pool.read_bytes() * COPIES)
        fitted = Selector().fit(haystack.target("tweets"), haystack.pool)
        fitted.save(model)
        series, function = pl.Series(column), score_function(model)
        seconds = best_times(
            {
                "file": partial(fitted.score, file),
                "pyarrow": partial(fitted.score, column),
                "Polars": partial(fitted.score, series),
                "a stream": lambda: fitted.score(pa.table({"text": column}).to_reader(10_000)),
                "file, one thread": partial(Selector.load(model, workers=1).score, file),
                "function": lambda: [
                    function(column.slice(at, ENGINE_ROWS)) for at in range(0, len(column), ENGINE_ROWS)
                ],
            }
        )
    against = {name: seconds["file, one thread" if name == "function" else "file"] for name in seconds}
    table(["scored", "seconds", "× the file's rate"], ([n, s, against[n] / s] for n, s in seconds.items()))


def write_shard(texts: list[str], stem: str) -> None:
    records = [{"text": text, "language": "en" if n % 2 else "de", "int_score": n % 5} for n, text in enumerate(texts)]
    pq.write_table(pa.Table.from_pylist(records), f"{stem}.parquet", row_group_size=len(records) // 8 + 1)
    Path(f"{stem}.jsonl").write_text("".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records))


def where(options: Namespace) -> None:
    """Time a whole `select -k 10k` over 830 MB of text, as pages and as lines, with two fields in the condition."""
    haystack = Haystack(options.corpora / "haystack")
    lines = read_lines(haystack.pool)
    select = [*SELECTOR, "select", "-q", "-k", "10k", "--target", haystack.target("tweets"), "--pool"]
    rows = []
    for kind, size in (("pages", PAGE_LINES), ("lines", 1)):
        with tempfile.TemporaryDirectory() as folder:
            for shard in range(2 * COPIES):
                random.Random(shard).shuffle(lines)
                write_shard(
                    ["\n".join(lines[at : at + size]) for at in range(0, len(lines), size)], f"{folder}/{shard}"
                )
            for suffix in ("parquet", "jsonl"):
                plain = [*select, f"{folder}/*.{suffix}"]
                runs = {name: partial(measure, [*plain, "--where", sql]) for name, sql in CONDITIONS.items()}
                seconds = best_times({"plain": partial(measure, plain)} | runs, rounds=4)
                rows.append(
                    [kind, suffix, seconds["plain"], *(seconds[name] / seconds["plain"] for name in CONDITIONS)]
                )
    table(["records", "format", "seconds without", *(f"× that, keeping {name}" for name in CONDITIONS)], rows)


if __name__ == "__main__":
    arguments(__doc__, columns, where)
