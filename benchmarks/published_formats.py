"""The formats that corpora are published in: their scan rate against JSON Lines, and their memory as the pool grows.

The rate is of `select -k 100 --model` over 620 MB of text, against the same compression. A page is 50 lines. Gzipped
WET has a member per page, and the Arrow stream 1,000 rows to a batch. In Arrow, TMX and CoNLL-U, a record is a line.
"""

import gzip
import json
import tempfile
import uuid
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

import pyarrow as pa
from common import SELECTOR, Haystack, arguments, measure, read_lines, table

from selector import Selector

LINES_PER_PAGE = 50  # about 5 kB, as in Common Crawl
COPIES = 15


class Layout(NamedTuple):
    """A file is its head, any number of bodies, and its tail."""

    body: bytes
    head: bytes = b""
    tail: bytes = b""
    options: tuple[str, ...] = ()

    def write(self, path: Path, copies: int) -> Path:
        with path.open("wb") as file:
            file.writelines([self.head, *[self.body] * copies, self.tail])
        return path


def wet_record(number: int, page: str) -> bytes:
    headers = {
        "WARC-Type": "conversion",
        "WARC-Target-URI": f"https://example.org/{number}",
        "WARC-Date": "2024-03-01T09:00:00Z",
        "WARC-Record-ID": f"<urn:uuid:{uuid.UUID(int=number)}>",
        "WARC-Refers-To": f"<urn:uuid:{uuid.UUID(int=number + 1)}>",
        "WARC-Identified-Content-Language": "eng",
        "Content-Type": "text/plain",
        "Content-Length": len(page.encode()),
    }
    lines = ["WARC/1.0", *(f"{name}: {value}" for name, value in headers.items()), "", page, "", ""]
    return "\r\n".join(lines).encode()


def objects(texts: list[str]) -> list[bytes]:
    return [json.dumps({"id": n, "text": text}, ensure_ascii=False).encode() + b"\n" for n, text in enumerate(texts)]


def arrow(texts: list[str]) -> Layout:
    rows = pa.table({"id": range(len(texts)), "text": texts})
    batches = b"".join(batch.serialize().to_pybytes() for batch in rows.to_batches(1000))
    return Layout(batches, rows.schema.serialize().to_pybytes(), b"\xff\xff\xff\xff\0\0\0\0")


def tmx(lines: list[str]) -> Layout:
    unit = '<tu><tuv xml:lang="en"><seg>{0}</seg></tuv><tuv xml:lang="de"><seg>{0}</seg></tuv></tu>\n'
    units = "".join(unit.format(escape(line)) for line in lines if line.isprintable())
    head = b'<?xml version="1.0"?>\n<tmx version="1.4"><header srclang="en"/><body>\n'
    return Layout(units.encode(), head, b"</body></tmx>\n", ("--field", "en"))


def conllu(line: str) -> str:
    words = (f"{n}\t{word}" + "\t_" * 8 + "\n" for n, word in enumerate(line.split(), 1))
    return f"# text = {line}\n{''.join(words)}\n"


def layouts(lines: list[str]) -> dict[str, Callable[[], Layout]]:
    pages = ["\n".join(lines[n : n + LINES_PER_PAGE]) for n in range(0, len(lines), LINES_PER_PAGE)]
    wet = [wet_record(*numbered) for numbered in enumerate(pages)]
    document = '<doc id="1" url="https://example.org" title="Page">\n{}\n</doc>\n'
    return {
        "pages.jsonl": lambda: Layout(b"".join(objects(pages))),
        "pages.wet": lambda: Layout(b"".join(wet)),
        "pages.jsonl.gz": lambda: Layout(gzip.compress(b"".join(objects(pages)), 6)),
        "pages.wet.gz": lambda: Layout(b"".join(gzip.compress(record, 6) for record in wet)),
        "pages.txt": lambda: Layout(
            "".join(page + "\n\n" for page in pages).encode(), options=("--format", "paragraphs")
        ),
        "pages.wiki": lambda: Layout("".join(document.format(escape(page)) for page in pages).encode()),
        "pages.json": lambda: Layout(b",".join(objects(pages)) + b",", b"[", b'{"text": "end"}]'),
        "lines.jsonl": lambda: Layout(b"".join(objects(lines))),
        "lines.arrow": lambda: arrow(lines),
        "lines.tmx": lambda: tmx(lines),
        "lines.conllu": lambda: Layout("".join(map(conllu, filter(str.split, lines))).encode()),
    }


def peer_of(name: str) -> str:
    return name.split(".")[0] + ".jsonl" + ".gz" * name.endswith(".gz")


def prepared(options: Namespace, folder: str) -> tuple[list[object], list[str]]:
    """Return the start of the command that is measured, and the pool's lines."""
    haystack = Haystack(options.corpora / "haystack")
    Selector("ce-diff").fit(haystack.target("tweets"), haystack.pool).save(f"{folder}/model")
    return [*SELECTOR, "select", "-q", "-k", 100, "--model", f"{folder}/model", "--pool"], read_lines(haystack.pool)


def rates(options: Namespace) -> None:
    """A whole run, less that over a tiny file, in rounds so that a slow minute does not fall on one format."""
    with tempfile.TemporaryDirectory() as folder:
        command, lines = prepared(options, folder)
        runs = {}
        for size, part, copies in (("tiny", lines[:50], 1), ("whole", lines, COPIES)):
            for name, make in layouts(part).items():
                if name in options.rated:
                    layout = make()
                    runs[size, name] = [*command, layout.write(Path(folder, f"{size}-{name}"), copies), *layout.options]
        rounds = [{key: measure(run).seconds for key, run in runs.items()} for _ in range(3)]
    best = {key: min(each[key] for each in rounds) for key in runs}
    seconds = {name: best["whole", name] - best["tiny", name] for name in options.rated}
    table(["format", "× JSON Lines"], ([name, f"{seconds[peer_of(name)] / own:.2f}"] for name, own in seconds.items()))


def memory(options: Namespace) -> None:
    def rows(folder: str) -> Iterator[list[object]]:
        command, lines = prepared(options, folder)
        for name, make in layouts(lines).items():
            if name != peer_of(name):
                layout, peaks = make(), []
                nbytes = len(gzip.decompress(layout.body) if name.endswith(".gz") else layout.body)
                for megabytes in (200, 2000):
                    path = layout.write(Path(folder, name), max(round(megabytes * 1e6 / nbytes), 1))
                    usage = measure([*command, path, *layout.options])
                    peaks.append(f"{usage.megabytes:.0f}")
                    path.unlink()
                yield [name, *peaks, f"{usage.seconds:.0f}"]

    with tempfile.TemporaryDirectory() as folder:
        table(["format", "peak MB at 200 MB", "at 2 GB", "seconds for 2 GB"], rows(folder))


if __name__ == "__main__":
    rated = "pages.jsonl pages.wet pages.jsonl.gz pages.wet.gz pages.txt pages.wiki pages.json".split()
    rated += ["lines.jsonl", "lines.arrow"]
    arguments(__doc__, rates, memory, rated=rated)
