"""What each sign of junk catches that no other does, and how often it takes sound text for junk.

Nothing is trained but the detector. Its pool holds junk too, and the records that it is tried on are new to it.
"""

import argparse
import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from common import Haystack, arguments, read_lines, table

from selector.methods.blend.junk import SIGNS, WIDTH, Detector
from selector.text.text import Text

SOUND = {
    "pages": ["docs/web_c4", "docs/stackexchange", "docs/biomed_abstracts", "third/core_en", "third/ftd_en"],
    "code": ["third/algorithms_java", "third/algorithms_python", "third/humaneval"],
    "maths": ["third/gsm8k", "third/math_competition", "third/planetmath", "third/openstax"],
    "instructions": ["third/dolly", "third/p3"],
    "not English": [
        f"third/{name}" for name in ("ar_news", "tr_news", "yo_news", "zh_headlines", "th_sentences", "ko_sentences")
    ],
}
# Rows of third/web_formats, model-labelled from excerpts. The limits were chosen on that file's even rows.
SALAD = [121, 343, 365, 465, 549, 1651, 1831]
SPUN = [85, 109, 143, 411, 499, 753, 963, 1083, 1357, 1671, 1729, 1759, 1947]
LONGEST = 12_000  # characters of a record

Sets = dict[str, list[str]]


def records(corpora: Path, name: str) -> list[dict]:
    return [json.loads(line) for line in read_lines(corpora / f"{name}.jsonl")]


def texts(corpora: Path, name: str) -> list[str]:
    return [record["text"][:LONGEST] for record in records(corpora, name)]


def head(lines: list[str], characters: int) -> list[str]:
    return lines[: np.searchsorted(np.cumsum([len(line) for line in lines]), characters)]


def generated(target: list[str], pool: list[str], seed: int) -> Sets:
    rng = random.Random(seed)
    own = [word for word, _ in Counter(re.findall(r"\w{4,}", " ".join(target))).most_common(60)]
    common = [word for word, _ in Counter(re.findall(r"\b[a-z]+\b", " ".join(pool))).most_common(1500)[50:]]
    shapes: dict[str, Callable[[], str]] = {
        "repeats": lambda: " ".join(rng.choices(common, k=rng.randint(1, 8)) * rng.randint(3, 8)),
        "repeated prose": lambda: f"{rng.choice(target)[:150]} " * rng.randint(3, 8),
        "banners": lambda: f"{rng.choice(own)} {rng.choice('#-=*') * rng.randint(20, 70)}",
        "lists of the target's words": lambda: rng.choice([" ", ", ", " | "]).join(
            rng.sample(own, rng.randint(12, 40))
        ),
        "lists of other words": lambda: rng.choice([" ", ", ", " | "]).join(rng.sample(common, rng.randint(12, 40))),
        "shuffled": lambda: " ".join(sorted(rng.choice(target).split()[:300], key=lambda _: rng.random())),
        "gibberish": lambda: " ".join("".join(rng.choices("bcdfghjkqvwxz", k=5)) for _ in range(rng.randint(3, 12))),
        "one word": lambda: rng.choice(own + common),
    }
    return {shape: [make() for _ in range(100)] for shape, make in shapes.items()}


def cases(corpora: Path) -> Iterator[tuple[list[str], list[str], Sets, Sets]]:
    """Yield a target, a pool, sound records, and real junk."""
    haystack = Haystack(corpora / "haystack")
    lines = read_lines(haystack.pool)
    for domain in ("biomed_abstracts", "fiction", "reviews", "subtitles", "zh_reviews"):
        sound = {"sentences": lines[50_000:55_000], "wanted sentences": read_lines(haystack.heldout(domain))[:1000]}
        yield read_lines(haystack.target(domain))[:1000], lines[:30_000], sound, {}

    mixed, sound = [], defaultdict(list)
    for kind, names in SOUND.items():
        for name in names:
            own = texts(corpora, name)
            mixed += head(own[0::2], 900_000 if kind == "pages" else 250_000)
            sound[kind] += head(own[1::2], 400_000)[:400]
    explanations = [record["text"][:LONGEST] for record in records(corpora, "docs/web_dclm") if record["label"] == 1]
    for target in (explanations, read_lines(haystack.target("news_reuters"))[:1000]):
        yield target, mixed, sound, {}

    pages = records(corpora, "third/web_formats")
    junk = {"real word salad": SALAD, "real spun text": SPUN}
    junk["pages labelled as spam"] = [row for row in range(1, len(pages), 2) if pages[row]["label"] == "spam_ads"]
    others = sorted(set(range(1, len(pages), 2)).difference(*junk.values()))
    web = texts(corpora, "docs/web_c4") + texts(corpora, "third/web_topics")
    real = {name: [pages[row]["text"] for row in rows] for name, rows in junk.items()}
    yield explanations, web, {"crawled pages": [pages[row]["text"] for row in others]}, real


def signs(options: argparse.Namespace) -> None:
    """Junk is caught if it is moved at least half of the way. A sound record counts if it is moved at all."""
    found: dict[bool, dict[str, list[np.ndarray]]] = {True: defaultdict(list), False: defaultdict(list)}
    for target, pool, sound, real in cases(options.corpora):
        planted = [line for lines in generated(target, pool, 0).values() for line in lines]
        detector = Detector.of(Text.of(target), Text.of(pool + planted))
        for is_junk, sets in ((True, generated(target, pool, 1) | real), (False, sound)):
            for name, lines in sets.items():
                text = Text.of(lines)
                shows = detector.signs(text) > detector.limits + is_junk * WIDTH / 2
                alone = shows & (shows.sum(axis=1, keepdims=True) == 1)
                caught = shows.any(axis=1)
                found[is_junk][name].append(np.column_stack([caught, caught & detector.suspects(text), alone]))
    for is_junk, title in ((True, "junk caught"), (False, "sound text lowered")):
        rows = {name: np.vstack(parts) for name, parts in found[is_junk].items()}
        header = [title, "records", "at the top", "at any depth", *(f"only by {sign}" for sign in SIGNS)]
        table(header, ([name, len(own), *own.mean(axis=0).tolist()] for name, own in rows.items()))
        print()


if __name__ == "__main__":
    arguments(__doc__, signs)
