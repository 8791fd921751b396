"""What each way of storing a pool costs the scan: `score --model`, less its start-up, against plain lines.

The pool has 830 MB of text.
"""

import gzip
import json
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from common import SELECTOR, Haystack, arguments, measure, read_lines, table

from selector import Selector
from selector.files.compression import zstd

COPIES = 20


def scoring(options: Namespace, folder: str) -> list[object]:
    haystack = Haystack(options.corpora / "haystack")
    Selector("ce-diff").fit(haystack.target("tweets"), haystack.pool).save(f"{folder}/model")
    return [*SELECTOR, "score", "-q", "--model", f"{folder}/model", "--pool"]


def stored(lines: list[str]) -> dict[str, bytes]:
    objects = "".join(json.dumps({"id": n, "text": line}, ensure_ascii=False) + "\n" for n, line in enumerate(lines))
    rows = "id,text\n" + "".join(f'{n},"{line.replace(chr(34), 2 * chr(34))}"\n' for n, line in enumerate(lines))
    parquet = pa.BufferOutputStream()
    pq.write_table(pa.table({"id": range(len(lines)), "text": lines}), parquet)
    return {
        "txt": "".join(line + "\n" for line in lines).encode(),
        "jsonl": objects.encode(),
        "csv": rows.encode(),
        "parquet": parquet.getvalue().to_pybytes(),
        "jsonl.zst": zstd.compress(objects.encode()),
        "jsonl.gz": gzip.compress(objects.encode(), 6),
    }


def rates(options: Namespace) -> None:
    lines = read_lines(options.corpora / "haystack/pool.txt")
    with tempfile.TemporaryDirectory() as folder:
        command, seconds = scoring(options, folder), {}
        for size, part in (("tiny", lines[:50]), ("whole", lines)):
            for suffix, data in stored(part).items():
                Path(folder, f"{size}.{suffix}").write_bytes(data)
                seconds[size, suffix] = float("inf")
        for _ in range(3):  # in rounds, so that a slow minute does not fall on one format
            for size, suffix in seconds:
                taken = measure([*command, *[f"{folder}/{size}.{suffix}"] * COPIES]).seconds
                seconds[size, suffix] = min(seconds[size, suffix], taken)
        megabytes = COPIES * Path(folder, "whole.txt").stat().st_size / 1e6
    speeds = {suffix: megabytes / (seconds["whole", suffix] - seconds["tiny", suffix]) for _, suffix in seconds}
    table(
        ["format", "MB of text/s", "× plain"],
        ([name, f"{v:.0f}", f"{v / speeds['txt']:.2f}"] for name, v in speeds.items()),
    )


def memory(options: Namespace) -> None:
    lines = read_lines(options.corpora / "haystack/pool.txt")
    shard, document = stored(lines[:2000])["jsonl.gz"], json.dumps({"text": "\n".join(lines[:9400])}) + "\n"

    def rows(folder: str) -> Iterator[list[object]]:
        select = [*SELECTOR, "select", "-q", "-k", 100, "--target", options.corpora / "haystack/target/tweets.txt"]
        for count in (200, 2000):
            Path(folder, "shards").mkdir(exist_ok=True)
            for number in range(count):
                Path(folder, f"shards/{number:04}.jsonl.gz").write_bytes(shard)
            yield [f"{count:,} shards", f"{measure([*select, '--pool', f'{folder}/shards']).megabytes:.0f}"]
        for count in (1000, 3000):  # both fill the sample, on which fitting depends
            with open(f"{folder}/documents.jsonl", "w") as file:
                file.writelines([document] * count)
            yield [f"{count:,} documents of 1 MB", f"{measure([*select, '--pool', file.name]).megabytes:.0f}"]

    with tempfile.TemporaryDirectory() as folder:
        table(["`select -k 100` from", "peak MB"], rows(folder))


if __name__ == "__main__":
    arguments(__doc__, rates, memory)
