"""Whether a method finds the target's subject: however it was typed, from another source, or from few examples.

Six 1,000-line targets are from the wanted lines' own source, from that source but typed otherwise, or from another
source on the subject. With 10 or 100 examples the pool is one source, such as exam questions. The defaults were chosen
on other topics, targets and pool lines.
"""

import json
import random
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from common import Haystack, arguments, ranking, read_lines, table
from peers import WORD
from quality import Task, precision

from selector import DataError, Selector

POOL_LINES = 80_000
DOMAINS = ("biomed_abstracts", "fiction", "law_statutes", "news_reuters", "reviews", "tweets")
TOP = 500

STYLES: list[Callable[[str], str]] = [
    lambda line: " ".join(WORD.findall(line)).replace("'", "&apos;").replace('"', "&quot;"),
    lambda line: f"<|user|> Please go on from here: {line} <|assistant|>",
    lambda line: re.sub(r"[.,;:!?\"()]", "", line).lower(),
    lambda line: f"* {line.upper()}",
]
JUNK: list[Callable[[random.Random, list[str]], str]] = [
    lambda rng, words: ", ".join(rng.sample(words, rng.randint(8, 25))),
    lambda rng, words: " > ".join(word.title() for word in rng.sample(words, rng.randint(5, 8))),
    lambda rng, words: " ".join(rng.sample(words, rng.randint(1, 3)) * rng.randint(4, 12)),
    lambda rng, words: " ".join(rng.sample(words, 2)).upper().center(60, rng.choice("*=~#")),
    lambda rng, words: " ".join(f"{number}. {word}" for number, word in enumerate(rng.sample(words, 10), 1)),
]


def in_haystack(corpora: Path, target: list[str], domain: str) -> Task:
    haystack = Haystack(corpora / "haystack")
    return Task(target, read_lines(haystack.pool)[:POOL_LINES], haystack.labels()[:POOL_LINES] == domain)


def same_source(corpora: Path) -> Iterator[Task]:
    for domain in DOMAINS:
        yield in_haystack(corpora, read_lines(Haystack(corpora / "haystack").target(domain))[:1000], domain)


def typed_otherwise(corpora: Path) -> Iterator[Task]:
    """Each domain in two of the styles."""
    for number, task in enumerate(same_source(corpora)):
        for style in STYLES[number % 2 :: 2]:
            yield Task(list(map(style, task.target)), task.pool, task.wanted)


def other_source(corpora: Path) -> Iterator[Task]:
    for path in sorted((corpora / "cross").glob("*.txt")):
        yield in_haystack(corpora, read_lines(path), path.name.partition(".")[0])


def few_examples(corpora: Path, count: int) -> Iterator[Task]:
    """Four topics of each set; the defaults were chosen on others. A topic's first 100 lines are kept from the pool."""
    for path in sorted((corpora / "topics").glob("*.tsv")):
        labels, _, texts = np.array([line.partition("\t") for line in read_lines(path)], object).T
        large = sorted(label for label, size in Counter(labels).items() if size >= 250)
        for topic in random.Random(0).sample(large, 4):
            is_topic = labels == topic
            in_pool = ~is_topic | (np.cumsum(is_topic) > 100)
            yield Task(list(texts[is_topic][:count]), list(texts[in_pool]), is_topic[in_pool])


def junk_at_the_top(task: Task, method: str) -> float:
    """1,000 lines made of the target's commonest words are added to the pool."""
    rng, counts = random.Random(0), Counter(re.findall(r"[^\W\d]{5,}", " ".join(task.target).lower()))
    words = [word for word, _ in counts.most_common(80)]
    pool = task.pool + [make(rng, words) for make in JUNK for _ in range(200)]
    scores = Selector(method).fit(task.target, pool).score(pool)
    return float(np.mean(ranking(scores)[:TOP] >= len(task.pool)))


def families(options: Namespace) -> None:
    corpora = options.corpora

    def row(method: str) -> list[object]:
        groups = [make(corpora) for make in (same_source, typed_otherwise, other_source)]
        groups += [few_examples(corpora, count) for count in (10, 100)]
        precisions = [float(np.mean([precision(task, method) for task in tasks])) for tasks in groups]
        return [method, *precisions, float(np.mean([junk_at_the_top(task, method) for task in same_source(corpora)]))]

    header = ["", "same source", "typed otherwise", "another source", "10 examples", "100 examples", "junk"]
    table(header, map(row, options.methods))


def related_or_absent(options: Namespace) -> None:
    """The target is 300 abstracts on infections and cancer, and the automatic cut-off decides."""

    def documents(*names: str) -> list[str]:
        lines = (line for name in names for line in read_lines(options.corpora / f"docs/{name}.jsonl"))
        return [json.loads(line)["text"] for line in lines]

    def abstracts(on: str, not_on: str) -> list[str]:
        texts = documents("biomed_abstracts")
        return [text for text in texts if len(re.findall(on, text.lower())) > 1 and not re.search(not_on, text.lower())]

    disease, heart = "infect|cancer|tumou?r|carcinoma|virus", "heart|cardi|coronary|ventric|arter"
    target, related = abstracts(disease, heart)[:300], abstracts(heart, disease)[:500]
    web = documents("web_c4", "web_dclm", "web_openwebtext")

    def outcome(method: str, wanted: list[str], others: list[str]) -> str:
        selector = Selector(method).fit(target, wanted + others)
        try:
            kept = selector.select(wanted + others).indices
        except DataError:
            return "refused"
        if not wanted:
            return f"{len(kept)} records"
        found, beta = np.sum(kept < len(wanted)), selector.weights(wanted + others)[: len(wanted)].mean()
        return f"{found} of {len(wanted)}, with mean β {beta:.1f}, and {len(kept) - found} others"

    table(
        ["kept by", "abstracts on the heart among web pages", "Stack Exchange alone"],
        ([m, outcome(m, related, web), outcome(m, [], documents("stackexchange"))] for m in options.methods),
    )


if __name__ == "__main__":
    arguments(__doc__, families, related_or_absent, methods=["blend", "ce-diff"])
