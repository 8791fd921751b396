"""What a run costs outside its scan: compiling on a first run, and compressing the output."""

import argparse
import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from common import SELECTOR, Haystack, arguments, table

from selector.files.outputs import Outputs
from selector.threads import usable_cores

EXAMPLES = Path(__file__).parents[1] / "examples"
BATCH_BYTES = 2 << 20


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def timed(work: Callable[[], object], repeats: int) -> tuple[float, float]:
    """The medians of the elapsed time, and of the CPU time of all threads and processes."""
    walls, cpus = [], []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), cpu_seconds()
        work()
        walls.append(time.perf_counter() - wall)
        cpus.append(cpu_seconds() - cpu)
    return statistics.median(walls), statistics.median(cpus)


def select_examples(method: str, workers: int, cache: str | None = None) -> None:
    files = ["--target", EXAMPLES / "target.txt", "--pool", EXAMPLES / "pool.txt"]
    with tempfile.TemporaryDirectory() as empty:
        subprocess.run(
            [*SELECTOR, "select", *files, "--method", method, "--workers", str(workers), "-q"],
            env=os.environ | {"NUMBA_CACHE_DIR": cache or empty},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            check=True,
        )


def first_run(options: argparse.Namespace) -> None:
    """A selection from the example files, with an empty cache and with a full one."""
    rows, cores = [], usable_cores()
    with tempfile.TemporaryDirectory() as full:
        for method in ("ce-diff", "blend"):
            select_examples(method, cores, full)
            for workers, cache in ((1, None), (cores, None), (cores, full)):
                seconds = timed(partial(select_examples, method, workers, cache), options.repeats)
                rows.append([method, "full" if cache else "empty", workers, *(f"{each:.1f}" for each in seconds)])
    table(["Method", "Cache", "Workers", "Seconds", "CPU seconds"], rows)


def write(data: bytes, path: Path, workers: int) -> None:
    with Outputs(workers=workers) as outputs:
        file = outputs.open(path)
        for start in range(0, len(data), BATCH_BYTES):
            file.write(memoryview(data)[start : start + BATCH_BYTES])


def compressing(options: argparse.Namespace) -> None:
    """The haystack's pool, written in each compression."""
    data, rows = Haystack(options.corpora / "haystack").pool.read_bytes(), []
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("gz", "zst", "bz2", "xz"):
            path = Path(folder, f"out.txt.{suffix}")
            for workers in (1, usable_cores()):
                wall, cpu = timed(partial(write, data, path, workers), options.repeats)
                share = f"{path.stat().st_size / len(data):.1%}"
                rows.append([suffix, workers, f"{len(data) / wall / 1e6:.1f}", f"{cpu / wall:.2f}", share])
    table(["Suffix", "Workers", "MB/s", "Cores busy", "Size"], rows)


if __name__ == "__main__":
    arguments(__doc__, first_run, compressing, repeats=3)
