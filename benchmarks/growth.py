"""How costs grow: each case runs at one size and at ten times that. A ratio of times up to 10 is linear or better."""

import json
import random
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path

from common import SELECTOR, Haystack, arguments, measure, read_lines, table

Command = list[object]


def compare(unit: str, size: int, cases: dict[str, Callable[[Path, int], Command]]) -> None:
    """Each case writes its input of some size into a folder, and returns selector's arguments."""

    def row(name: str) -> list[str]:
        usages = []
        for each in (size, size, 10 * size):  # the first run compiles the kernels
            with tempfile.TemporaryDirectory() as folder:
                usages.append(measure([*SELECTOR, *cases[name](Path(folder), each), "--quiet"]))
        _, small, large = usages
        times = [small.cpu_seconds, large.cpu_seconds, large.cpu_seconds / small.cpu_seconds]
        return [name, *(f"{time:.1f}" for time in times), f"{small.megabytes:.0f}", f"{large.megabytes:.0f}"]

    sizes = [f"{each:,} {unit}" for each in (size, 10 * size)]
    header = ["", *(f"CPU s, {each}" for each in sizes), "ratio", *(f"peak MB, {each}" for each in sizes)]
    table(header, map(row, cases))


def write_rows(path: Path, rows: Iterable[object]) -> Path:
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    return path


def passages(options: Namespace) -> None:
    """The pool is one document and a few short ones."""
    haystack = Haystack(options.corpora / "haystack")
    lines = read_lines(haystack.pool)

    def select(*flags: object) -> Callable[[Path, int], Command]:
        def command(folder: Path, megabytes: int) -> Command:
            text = "\n".join(lines * 2).encode()[: megabytes * 10**6].decode(errors="ignore")
            pool = write_rows(folder / "pool.jsonl", ({"text": each} for each in [text, *lines[:100]]))
            inputs = ["--target", haystack.target("tweets"), "--pool", pool]
            return ["select", *inputs, "--passages", 100, *flags, "-o", folder / "out.jsonl"]

        return command

    cases = {"passages": select("-k", 1000), "--keep documents": select("--keep", "documents", "-k", 10)}
    compare("MB", 5, cases)


def adapt(options: Namespace) -> None:
    """4,200 posts to twenty newsgroups, which are merged to make fewer classes."""
    lines = random.Random(0).sample(read_lines(options.corpora / "topics" / "newsgroups.tsv"), 4200)
    posts = [line.split("\t", 1) for line in lines]
    groups = sorted({group for group, _ in posts})

    def command(folder: Path, classes: int) -> Command:
        rows = [{"text": text, "label": groups.index(group) * classes // len(groups)} for group, text in posts]
        parts = {"source": rows[:3000], "target-labelled": rows[3000:3200], "target": rows[3200:]}
        inputs = [f"--{name}={write_rows(folder / f'{name}.jsonl', part)}" for name, part in parts.items()]
        return ["adapt", *inputs, "-o", folder / "train.jsonl"]

    compare("classes", 2, {"adapt": command})


def folder(options: Namespace) -> None:
    """The pool is files of five lines each."""
    haystack = Haystack(options.corpora / "haystack")
    lines = read_lines(haystack.pool)

    def select(output: str) -> Callable[[Path, int], Command]:
        def command(folder: Path, files: int) -> Command:
            (folder / "pool").mkdir()
            for number in range(files):
                write_rows(
                    folder / "pool" / f"{number:05}.jsonl", ({"text": each} for each in lines[number::files][:5])
                )
            inputs = ["--target", haystack.target("tweets"), "--pool", folder / "pool"]
            return ["select", *inputs, "--fraction", "10%", "-o", f"{folder}/{output}"]

        return command

    compare("files", 2000, {"to a folder": select("out/"), "to one file": select("out.jsonl")})


def exclude(options: Namespace) -> None:
    """The test set's questions and answers are words drawn at random, so no run repeats. The pool is small."""
    haystack = Haystack(options.corpora / "haystack")
    words = haystack.pool.read_text(encoding="utf-8").split()

    def command(folder: Path, megabytes: int) -> Command:
        rng, items, size = random.Random(0), [], 0
        while size < megabytes * 10**6:
            question, answer = (" ".join(rng.choices(words, k=length)) for length in (30, 60))
            items.append({"question": question, "answer": answer})
            size += len((question + answer).encode())
        pool = write_rows(folder / "pool.jsonl", ({"text": line} for line in read_lines(haystack.pool)[:4000]))
        inputs = ["--target", haystack.target("tweets"), "--pool", pool]
        return ["select", *inputs, "--exclude", write_rows(folder / "test.jsonl", items), "-k", 1000]

    compare("MB", 3, {"--exclude": command})


if __name__ == "__main__":
    arguments(
        __doc__,
        exclude,
        passages,
        adapt,
        folder,
    )
