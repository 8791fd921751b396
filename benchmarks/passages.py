"""Whether --passages finds on-topic paragraphs in long web pages, and what cutting costs.

A quarter of some real web pages of 500 words or more get one to six paragraphs of a domain. Speed is over 500 MB.
"""

import json
import random
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import SELECTOR, Haystack, arguments, measure, read_lines, table

import selector

LONG_WORDS = 500
PLANTED_SHARE = 0.25  # of the pages
PLANTED_PER_PAGE = (1, 6)
LINES_PER_PARAGRAPH = (4, 10)
BREAKS = {"web_c4": "\n", "web_dclm": "\n\n", "web_openwebtext": "\n\n"}  # what ends a paragraph in each source
DOMAINS = ["biomed_abstracts", "law_statutes", "news_reuters", "reviews"]


@dataclass(frozen=True)
class Page:
    text: str
    planted: list[tuple[int, int]]  # ranges of characters

    def planted_words(self, start: int, end: int) -> int:
        return sum(len(self.text[max(start, low) : min(end, high)].split()) for low, high in self.planted)


def long_pages(corpora: Path, source: str) -> list[str]:
    texts = (json.loads(line)["text"] for line in read_lines(corpora / f"docs/{source}.jsonl"))
    return [text for text in texts if len(text.split()) >= LONG_WORDS]


def with_paragraphs(text: str, paragraphs: list[str], separator: str, rng: random.Random) -> Page:
    parts = [(part, False) for part in text.split(separator)]
    for paragraph in paragraphs:
        parts.insert(rng.randint(0, len(parts)), (paragraph, True))
    planted, start = [], 0
    for part, is_planted in parts:
        if is_planted:
            planted.append((start, start + len(part)))
        start += len(part) + len(separator)
    return Page(separator.join(part for part, _ in parts), planted)


def planted_pool(corpora: Path, domain: str, rng: random.Random) -> list[Page]:
    """A paragraph is a few held-out lines of the domain."""
    lines = read_lines(Haystack(corpora / "haystack").heldout(domain))

    def paragraph() -> str:
        return " ".join(rng.sample(lines, rng.randint(*LINES_PER_PARAGRAPH)))

    pages = []
    for source, separator in BREAKS.items():
        for text in long_pages(corpora, source):
            count = rng.randint(*PLANTED_PER_PAGE) if rng.random() < PLANTED_SHARE else 0
            pages.append(with_paragraphs(text, [paragraph() for _ in range(count)], separator, rng))
    return pages


def planted_share(pages: list[Page], subset: Path) -> float:
    planted = words = 0
    for record in map(json.loads, read_lines(subset)):
        page = pages[record["origin_line"] - 1]
        planted += page.planted_words(record.get("origin_start", 0), record.get("origin_end", len(page.text)))
        words += len(record["text"].split())
    return planted / words


def planted(options: Namespace) -> None:
    """The share of the selected words that were planted. The budget is half as many tokens as there are such words."""
    ways = {"whole pages": {}, "`--passages 100 --keep documents`": {"passages": 100, "keep": "documents"}}
    ways |= {f"`--passages {size}`": {"passages": size} for size in (50, 100, 200)}

    def shares(folder: str, domain: str) -> Iterator[float]:
        pages = planted_pool(options.corpora, domain, random.Random(0))
        pool, subset = Path(folder, "pool.jsonl"), Path(folder, "subset.jsonl")
        pool.write_text("".join(json.dumps({"text": page.text}) + "\n" for page in pages))
        budget = sum(page.planted_words(0, len(page.text)) for page in pages) // 2
        target = Haystack(options.corpora / "haystack").target(domain)
        for keywords in ways.values():
            selector.select(target=target, pool=pool, tokens=budget, origin=True, output=subset, **keywords)
            yield planted_share(pages, subset)

    with tempfile.TemporaryDirectory() as folder:
        columns = np.array([list(shares(folder, domain)) for domain in DOMAINS])
    table(["", *DOMAINS, "mean"], ([way, *row, row.mean()] for way, row in zip(ways, columns.T)))


def speed(options: Namespace) -> None:
    """`select -k 10k --model` over web pages, less its start-up, as a share of the rate for whole pages."""
    pages = [json.dumps({"text": text}) + "\n" for source in BREAKS for text in long_pages(options.corpora, source)]
    data = "".join(pages).encode()
    target = Haystack(options.corpora / "haystack").target("biomed_abstracts")
    ways = {"whole pages": [], "passages": ["--passages", 100], "documents": ["--passages", 100, "--keep", "documents"]}

    def rows(folder: str) -> Iterator[list[object]]:
        pool, tiny, model = (Path(folder, name) for name in ("pool.jsonl", "tiny.jsonl", "model"))
        pool.write_bytes(data * (options.megabytes * 10**6 // len(data)))
        tiny.write_text("".join(pages[:5]))
        for method in ("blend", "ce-diff"):
            selector.fit(target=target, pool=pool, method=method, output=model)
            select = [*SELECTOR, "select", "-q", "--model", model]
            seconds = [
                measure([*select, "-k", "10k", "--pool", pool, *more], options.repeats).seconds
                - measure([*select, "-k", "1", "--pool", tiny, *more], options.repeats).seconds
                for more in ways.values()
            ]
            yield [f"`{method}`", *(f"{seconds[0] / each:.2f}" for each in seconds[1:])]

    with tempfile.TemporaryDirectory() as folder:
        table(["", "`--passages 100`", "with `--keep documents`"], rows(folder))


if __name__ == "__main__":
    arguments(__doc__, planted, speed, megabytes=1000, repeats=3)
