"""What the benchmarks share: the corpora, yardsticks that owe nothing to selector, and Markdown tables."""

import argparse
import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

SELECTOR = [sys.executable, "-m", "selector"]


def arguments(doc: str | None, *parts: Callable[..., None], **extra: object) -> argparse.Namespace:
    """Parse --corpora and any `extra` options (name=default), then run the chosen parts with the result."""
    by_name = {part.__name__.replace("_", "-"): part for part in parts}
    parser = argparse.ArgumentParser(description=doc)
    parser.add_argument("--corpora", type=Path, required=True, help="see docs/reference/benchmarks.md for the layout")
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name), help="parts to run")
    for name, default in extra.items():
        many = isinstance(default, list)
        parser.add_argument(
            f"--{name}", default=default, nargs="+" if many else None, type=str if many else type(default)
        )
    options = parser.parse_args()
    logging.getLogger("selector").setLevel(logging.ERROR)
    for name in options.only:
        print(f"\n## {name}\n")
        by_name[name](options)
    return options


def read_lines(path: Path) -> list[str]:
    return path.read_bytes().decode().split("\n")[:-1]


@dataclass(frozen=True)
class Haystack:
    folder: Path

    @property
    def pool(self) -> Path:
        return self.folder / "pool.txt"

    @property
    def domains(self) -> list[str]:
        return sorted(path.stem for path in (self.folder / "target").glob("*.txt"))

    def labels(self) -> np.ndarray:
        return np.array(read_lines(self.folder / "labels.txt"))

    def target(self, domain: str) -> Path:
        return self.folder / "target" / f"{domain}.txt"

    def heldout(self, domain: str) -> Path:
        return self.folder / "heldout" / f"{domain}.txt"


def ranking(scores: np.ndarray) -> np.ndarray:
    """Best first, ties in random order."""
    return np.lexsort((np.random.default_rng(0).random(len(scores)), -scores))


def r_precision(scores: np.ndarray, wanted: np.ndarray) -> float:
    return float(wanted[ranking(scores)[: wanted.sum()]].mean())


def mean_and_error(values: Sequence[float], digits: int = 1) -> str:
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.{digits}f}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print(
            "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row) + " |",
            flush=True,
        )


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float  # peak resident memory
    cpu_seconds: float


def measure(command: Sequence[object], repeats: int = 1) -> Usage:
    """The fastest of `repeats` runs of a command, whose output is dropped."""
    # A child's peak memory starts at its parent's, so a small interpreter in between does the measuring.
    probe = (
        "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:], stdout=subprocess.DEVNULL);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_maxrss, used.ru_utime + used.ru_stime)"
    )
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        peak, cpu_seconds = subprocess.check_output(
            [sys.executable, "-S", "-c", probe, *map(str, command)], stdin=subprocess.DEVNULL
        ).split()
        runs.append(Usage(time.perf_counter() - start, int(peak) * 1024 / 1e6, float(cpu_seconds)))
    return min(runs, key=lambda usage: usage.seconds)


def warm(path: Path) -> None:
    """Read a file or a folder's files, so that the disk's speed plays no part."""
    subprocess.run(["cat", *(path.iterdir() if path.is_dir() else [path])], stdout=subprocess.DEVNULL, check=True)


def grow(pool: Path, megabytes: int, out: Path) -> Path:
    """Copies of the pool, made distinct by the copy's number at the end of each line."""
    lines = pool.read_bytes().split(b"\n")
    with out.open("wb") as file:
        for copy in range(round(megabytes * 1e6 / pool.stat().st_size)):
            file.write(f" {copy}\n".encode().join(lines))
        file.flush()
        os.fsync(file.fileno())  # or writing back would compete with the first timing
    return out
