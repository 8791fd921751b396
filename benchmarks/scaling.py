"""Shards, threads and small inputs: what keeps a run from the rate of its kernels. Whole runs, fitting included.

Times are medians of three. Start-up and the fit are mostly serial, and a good second of each run. The share that cannot
overlap is an upper bound: on two busy cores, the profiler gets its turn more often when a thread waits.
"""

import contextlib
import itertools
import json
import subprocess
import sys
import tempfile
import time
import timeit
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow.json
import pyarrow.parquet as pq
from common import SELECTOR, Haystack, arguments, grow, measure, read_lines, table, warm
from isal import igzip

from selector import Selector
from selector.files.compression import zstd

SHARDS = 64
CODECS = {"zst": zstd, "gz": igzip}
SAMPLES_PER_SECOND = 200
# Runs the command line, and then prints the CPU seconds of its main thread, of all threads and of its children.
TIMED = """
import os, sys, time
from selector.cli.main import main
try:
    main()
finally:
    print("cpu", time.thread_time(), time.process_time(), sum(os.times()[2:4]))
"""


def selecting(options: Namespace, method: str, *more: object) -> list[object]:
    target = Haystack(options.corpora / "haystack").target("tweets")
    return ["select", "-q", "--target", target, "--method", method, "-o", "/dev/null", *more]


def seconds_for(options: Namespace, pool: Path, *more: object) -> float:
    warm(pool)
    return measure([*SELECTOR, *selecting(options, "ce-diff", "-k", "100k", "--pool", pool, *more)]).seconds


def medians(runs: dict[str, Callable[[], float]], repeats: int) -> dict[str, float]:
    """In rounds, so that a slow minute does not fall on one of them."""
    rounds = [[run() for run in runs.values()] for _ in range(repeats)]
    return dict(zip(runs, np.median(rounds, axis=0)))


def json_lines(options: Namespace) -> list[bytes]:
    lines = read_lines(Haystack(options.corpora / "haystack").pool)
    return [json.dumps({"text": line}, ensure_ascii=False).encode() + b"\n" for line in lines]


def write_shards(options: Namespace, folder: Path, kinds: Sequence[str] = ("jsonl", "parquet", *CODECS)) -> None:
    """Write the same shards in a folder for each format. A shard's texts end in its number, to make them distinct."""
    lines = json_lines(options)
    count = round(options.megabytes * 1e6 / SHARDS / np.mean([len(line) + 3 for line in lines]))
    endless = itertools.cycle(lines)
    for kind in kinds:
        (folder / kind).mkdir()
    for number in range(SHARDS):
        data = b"".join(itertools.islice(endless, count)).replace(b'"}\n', b' %d"}\n' % number)
        for kind in kinds:
            if kind == "parquet":
                rows = pyarrow.json.read_json(pyarrow.BufferReader(data))
                pq.write_table(rows, folder / f"parquet/{number:02}.parquet", row_group_size=50_000)
            elif kind == "jsonl":
                (folder / f"jsonl/{number:02}.jsonl").write_bytes(data)
            else:
                (folder / f"{kind}/{number:02}.jsonl.{kind}").write_bytes(CODECS[kind].compress(data))


def decompressing(folder: Path) -> float:
    def read(path: Path) -> None:
        with CODECS[folder.name].open(path) as file:
            while file.read(1 << 20):
                pass

    warm(folder)
    start = time.perf_counter()
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(read, folder.iterdir()))
    return time.perf_counter() - start


def shards(options: Namespace) -> None:
    """`ce-diff -k 100k`. The ideal for compressed shards is to decompress on two threads, and to scan plain ones."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_shards(options, folder)
        grow(Haystack(options.corpora / "haystack").pool, options.megabytes, folder / "text.txt")
        kinds = ["text.txt", "jsonl", *CODECS, "parquet"]
        runs = {kind: partial(seconds_for, options, folder / kind, "--workers", 2) for kind in kinds}
        runs |= {f"{kind} alone": partial(decompressing, folder / kind) for kind in CODECS}
        for kind in ("text.txt", "zst", "parquet"):
            runs[f"{kind} on one"] = partial(seconds_for, options, folder / kind, "--workers", 1)
        took = medians(runs, options.repeats)

    def row(kind: str) -> list[str]:
        ideal = f"{(took['jsonl'] + took[f'{kind} alone']) / took[kind]:.2f}" if kind in CODECS else ""
        gain = f"{took[f'{kind} on one'] / took[kind]:.2f}" if f"{kind} on one" in took else ""
        return [kind, f"{took[kind]:.1f}", ideal, gain]

    table(["pool", "seconds", "× the ideal rate", "× one thread"], map(row, kinds))


def serial(options: Namespace) -> None:
    """The CPU time that cannot overlap: all of the main thread's, and that for which py-spy sees others hold the GIL.

    The pool is one file given ten times. The estimates for more cores are by Amdahl's law.
    """

    def rows(folder: Path) -> Iterator[list[str]]:
        pool = grow(Haystack(options.corpora / "haystack").pool, options.megabytes, folder / "pool.txt")
        spy = ["py-spy", "record", "--gil", "--threads", "--nonblocking", "--format", "raw", "-o", folder / "samples"]
        for method in options.methods:
            warm(pool)
            command = selecting(options, method, "-k", "100k", "--workers", 2, "--pool", *[pool] * 10)
            spied = [*spy, "--rate", SAMPLES_PER_SECOND, "--", sys.executable, "-c", TIMED, *command]
            printed = subprocess.run(list(map(str, spied)), capture_output=True, text=True).stdout
            main, total = map(float, printed.partition("cpu ")[2].split()[:2])
            stacks = (line.rpartition(" ") for line in read_lines(folder / "samples"))
            held = sum(int(count) for stack, _, count in stacks if "_bootstrap (threading.py" in stack)
            share = (main + held / SAMPLES_PER_SECOND) / total
            gains = (f"{1 / (share + (1 - share) / cores):.0f}" for cores in (16, 64))
            yield [
                f"`{method}`",
                f"{total:.0f}",
                f"{main:.1f}",
                f"{held / SAMPLES_PER_SECOND:.1f}",
                f"{share:.1%}",
                *gains,
            ]

    with tempfile.TemporaryDirectory() as name:
        header = ["", "CPU seconds", "main thread", "others with the GIL", "share", "× on 16 cores", "× on 64"]
        table(header, rows(Path(name)))


def watched(command: Sequence[object]) -> tuple[float, float, float]:
    """Return the CPU seconds of the starting process and of all, and the most MB that a worker had of its own."""
    most = 0
    with psutil.Popen([sys.executable, "-c", TIMED, *map(str, command)], stdout=subprocess.PIPE, text=True) as run:
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):
                most = max(
                    [most, *(each.rss - each.shared for each in map(psutil.Process.memory_info, run.children()))]
                )
            time.sleep(0.2)
        _, own, children = map(float, run.stdout.read().partition("cpu ")[2].split())
    assert run.returncode == 0
    return own, own + children, most / 1e6


def processes(options: Namespace) -> None:
    """`select -k 100k --model --workers 16` over .jsonl.zst shards, given twice and six times over.

    The estimates are by Amdahl's law, as if the starting process never worked beside the others.
    """

    def row(method: str, folder: Path) -> list[str]:
        haystack, model = Haystack(options.corpora / "haystack"), folder / "model"
        Selector(method).fit(haystack.target("tweets"), haystack.pool).save(model)

        def select(copies: int, workers: int) -> list[object]:
            files = ["--model", model, "-o", folder / f"{workers}.jsonl", "--pool", *[folder / "zst"] * copies]
            return ["select", "-q", "-k", "100k", "--workers", workers, *files]

        for workers in (1, 2, 12):
            watched(select(1, workers))
        assert len({(folder / f"{workers}.jsonl").read_bytes() for workers in (1, 2, 12)}) == 1
        rounds = [[watched(select(copies, 16)) for copies in (2, 6)] for _ in range(options.repeats)]
        (own, total, megabytes), (more_own, more_total, _) = np.median(rounds, axis=0)
        further = (more_own - own) / (more_total - total)
        gains = (f"{1 / (further + (1 - further) / cores):.0f}" for cores in (16, 64))
        shares = (f"{share:.1%}" for share in (own / total, further))
        return [f"`{method}`", f"{total:.0f}", *shares, f"{megabytes:.0f}", *gains]

    with tempfile.TemporaryDirectory() as name:
        write_shards(options, Path(name), ["zst"])
        header = ["CPU seconds", "the starting process", "of each further GB", "a worker's MB", "× on 16", "× on 64"]
        table(["", *header], (row(method, Path(name)) for method in options.methods))


def small_files(options: Namespace) -> None:
    """The haystack as one file and as 2,000."""
    stored = {
        "txt": ([line.encode() + b"\n" for line in read_lines(Haystack(options.corpora / "haystack").pool)], bytes),
        "jsonl.gz": (json_lines(options), igzip.compress),
    }

    def rows(folder: Path) -> Iterator[list[str]]:
        for suffix, (lines, pack) in stored.items():
            for count in (1, 2000):
                (folder / f"{count}{suffix}").mkdir()
                for number in range(count):
                    own = lines[len(lines) * number // count : len(lines) * (number + 1) // count]
                    (folder / f"{count}{suffix}/{number:04}.{suffix}").write_bytes(pack(b"".join(own)))
            runs = {count: partial(seconds_for, options, folder / f"{count}{suffix}") for count in ("1", "2000")}
            one, many = medians(runs, options.repeats).values()
            yield [suffix, f"{one:.1f}", f"{many:.1f}", f"{many / one:.2f}"]

    with tempfile.TemporaryDirectory() as name:
        table(["`ce-diff`", "seconds as one", "as 2,000", "ratio"], rows(Path(name)))


def one_text(options: Namespace) -> None:
    """`score([text])`. Text like the target's takes longer, since it is checked for junk."""
    haystack = Haystack(options.corpora / "haystack")
    texts = [read_lines(path)[:500] for path in (haystack.pool, haystack.heldout("tweets"))]

    def rows() -> Iterator[list[object]]:
        for method in options.methods:
            score = Selector(method).fit(haystack.target("tweets"), haystack.pool).score
            times = ([timeit.timeit(partial(score, [text]), number=5) / 5 for text in own] for own in texts)
            yield [f"`{method}`", *(1000 * float(np.median(own)) for own in times)]

    table(["median, ms", "a line of the pool", "one like the target"], rows())


def memory(options: Namespace) -> None:
    """Peak MB of `select -k 100k`, over one file of 1 GB that is given several times."""
    with tempfile.TemporaryDirectory() as name:
        pool = grow(Haystack(options.corpora / "haystack").pool, 1000, Path(name, "pool.txt"))

        def peak(method: str, gigabytes: int, workers: int) -> str:
            command = selecting(options, method, "-k", "100k", "--workers", workers, "--pool", *[pool] * gigabytes)
            return f"{measure([*SELECTOR, *command]).megabytes:.0f}"

        sizes = (1, 2), (10, 2), (1, 8)
        rows = ([f"`{method}`", *(peak(method, *size) for size in sizes)] for method in options.methods)
        table(["peak MB", *(f"{gigabytes} GB, {workers} threads" for gigabytes, workers in sizes)], rows)


if __name__ == "__main__":
    parts = shards, serial, processes, small_files, one_text, memory
    arguments(__doc__, *parts, megabytes=2000, repeats=3, methods=["ce-diff", "blend"])
