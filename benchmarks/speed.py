"""Whole runs of the command line, start-up and fitting included, beside peers in the same run."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import peers
from common import SELECTOR, Haystack, arguments, grow, measure, table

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


def start_up(options: Namespace) -> None:
    example = ["select", "-q", "--target", EXAMPLES / "target.txt", "--pool", EXAMPLES / "pool.txt"]
    commands = {"--help": ["select", "--help"], "the example": example}
    table(
        ["", "seconds"], ([name, measure([*SELECTOR, *words], repeats=3).seconds] for name, words in commands.items())
    )


if __name__ == "__main__":
    arguments(__doc__, whole_run, start_up, sizes=["200", "1000"], methods=["ce-diff"])
