"""What `--exclude` and `--dedup-near` drop of planted and of clean records, and what they cost.

Each test set has up to 4,000 other records. Near-duplicates are of six kinds of text, and their exact similarity is in
words alone. Each time is the best of three runs, made in turns.
"""

import html
import json
import random
import re
import tempfile
import unicodedata
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import SELECTOR, Haystack, arguments, grow, measure, read_lines, table
from word_problems import word_problems

import selector

TEST_ITEMS = 500
CLEAN_RECORDS = 4000
INSTRUCTION = "Read the following question with care, think it through step by step, and then give your final answer."
WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")


def dropped(texts: list[str], **filters: object) -> np.ndarray:
    """Return a mask of the texts that the filters drop, where the earlier score higher."""
    scores = -np.arange(len(texts), dtype=np.float32)
    kept = selector.Selector().select(texts, use_scores=scores, fraction=1.0, **filters).indices
    return ~np.isin(np.arange(len(texts)), kept)


def words_of(text: str) -> list[str]:
    return WORD.findall(text.lower())


def distinct_texts(texts: list[str], rng: random.Random) -> list[str]:
    """Return one text for each sequence of words, shuffled."""
    by_words = {"".join(words): text for text in texts if (words := words_of(text))}
    return rng.sample(list(by_words.values()), len(by_words))


def documents(options: Namespace, name: str, folder: str = "docs") -> list[str]:
    return [json.loads(line)["text"] for line in read_lines(options.corpora / f"{folder}/{name}.jsonl")]


def topic(options: Namespace, name: str) -> list[str]:
    return [line.split("\t", 1)[1] for line in read_lines(options.corpora / f"topics/{name}.tsv")]


def haystack_lines(options: Namespace, domain: str) -> list[str]:
    haystack = Haystack(options.corpora / "haystack")
    return [line for line, label in zip(read_lines(haystack.pool), haystack.labels()) if label == domain]


@dataclass(frozen=True)
class Item:
    fields: dict[str, str]
    question: str  # what leaks


def kinds_of_items(options: Namespace, rng: random.Random) -> dict[str, list[Item]]:
    def plain(texts: list[str], template: str = "{}") -> list[Item]:
        return [Item({"q": template.format(text)}, text) for text in distinct_texts(texts, rng)]

    def answered(name: str) -> list[Item]:
        both = (text.rpartition("\n\n") if name == "p3" else text.partition("\n\n") for text in published(name))
        return [Item({"question": question, "answer": answer}, question) for question, _, answer in both]

    def published(name: str) -> list[str]:
        return distinct_texts(documents(options, name, "third"), rng)

    problems = word_problems(TEST_ITEMS + CLEAN_RECORDS, options.seed)
    return {
        "exam questions": plain(topic(options, "exams")),
        "the same, in an instruction": plain(topic(options, "exams"), INSTRUCTION + " Question: {} Answer:"),
        "programming titles": plain(topic(options, "programming")),
        "generated word problems": [Item({"q": p.question, "a": p.answer}, p.question) for p in problems],
        "GSM8K": answered("gsm8k"),
        "MATH": answered("math_competition"),
        "Dolly": answered("dolly"),
        "P3": answered("p3"),
        "Python files": plain(published("algorithms_python")),
        "Arabic news": plain(published("ar_news")),
        "Thai sentences": plain(published("th_sentences")),
        "product reviews": plain(topic(options, "products")),
        "Chinese reviews": plain(haystack_lines(options, "zh_reviews")),
        "Tatoeba sentences": plain(read_lines(options.corpora / "parallel/tatoeba.en")),
    }


def without_punctuation(text: str, gap: str) -> str:
    return "".join(gap if unicodedata.category(each)[0] in "PS" else each for each in text)


def exclude(options: Namespace) -> None:
    """The share dropped of each form of leak, and of clean records of the same kind. Each form has its own pool."""
    rng = random.Random(options.seed)
    web = haystack_lines(options, "web")
    forms: dict[str, Callable[[str], str]] = {
        "punctuation deleted": lambda text: without_punctuation(text, ""),
        "punctuation to spaces": lambda text: without_punctuation(text, " "),
        "escaped": lambda text: json.dumps(html.escape(text)),
        "upper case": str.upper,
        "embedded": lambda text: f"{rng.choice(web)} {text} {rng.choice(web)}",
        "all three": lambda text: " ".join([rng.choice(web), without_punctuation(text, "").upper(), rng.choice(web)]),
    }

    def rows(folder: str) -> Iterator[list[object]]:
        for kind, items in kinds_of_items(options, rng).items():
            tests, others = items[:TEST_ITEMS], items[TEST_ITEMS:][:CLEAN_RECORDS]
            path = Path(folder, "test.jsonl")
            path.write_text("".join(json.dumps(item.fields) + "\n" for item in tests))
            clean = ["\n".join(item.fields.values()) for item in others]
            pools = [[form(item.question) for item in tests] + clean for form in forms.values()]
            masks = [dropped(pool, exclude=path) for pool in pools]
            yield [kind, *(mask[:TEST_ITEMS].mean() for mask in masks), max(mask[TEST_ITEMS:].mean() for mask in masks)]

    with tempfile.TemporaryDirectory() as folder:
        table(["test set", *forms, "clean"], rows(folder))


def grams_of(text: str) -> set[tuple[str, ...]]:
    words = words_of(text)
    return {tuple(words[i : i + 5]) for i in range(max(len(words) - 4, 1))}


def edited(text: str, rng: random.Random) -> str:
    """Return the text with a word added at its end, and up to one in 25 of its words replaced."""
    spans = [word.span() for word in WORD.finditer(text)]
    for start, end in sorted(rng.sample(spans, rng.randint(0, len(spans) // 25)), reverse=True):
        text = f"{text[:start]} edit{rng.randrange(1000)} {text[end:]}"
    return f"{text} copy"


def closest_earlier(texts: list[str]) -> np.ndarray:
    """Return each text's highest exact Jaccard similarity to an earlier one."""
    holders, sizes, closest = defaultdict(list), [], []
    for number, grams in enumerate(map(grams_of, texts)):
        shared = Counter(other for gram in grams for other in holders[gram])
        closest.append(max((n / (len(grams) + sizes[other] - n) for other, n in shared.items()), default=0))
        sizes.append(len(grams))
        for gram in grams:
            holders[gram].append(number)
    return np.array(closest)


def dedup_near(options: Namespace) -> None:
    """The share dropped at J = 0.8, by a record's exact similarity to the closest one that scores higher."""
    rng = random.Random(options.seed)
    kinds = {name: documents(options, name) for name in ("web_c4", "stackexchange", "biomed_abstracts")}
    kinds |= {name: haystack_lines(options, name) for name in ("tweets", "law_statutes", "zh_web")}
    ranges = {"≥ 0.9": (0.9, 2), "0.8 to 0.9": (0.8, 0.9), "0.7 to 0.8": (0.7, 0.8), "below 0.7": (0, 0.7)}

    def rows() -> Iterator[list[object]]:
        for kind, texts in kinds.items():
            originals = distinct_texts(texts, rng)[:CLEAN_RECORDS]
            pool = originals + [edited(text, rng) for text in originals]
            similarity, gone = closest_earlier(pool), dropped(pool, dedup_near=0.8)
            groups = [gone[(low <= similarity) & (similarity < high)] for low, high in ranges.values()]
            yield [kind, *(f"{group.mean():.3f} of {len(group):,}" for group in groups)]

    table(["records", *ranges], rows())


def spliced(pool: Path, megabytes: int, out: Path) -> Path:
    """Write a pool with few near-copies: each line joins the start of one real line to the end of another."""
    lines = [line.split(b" ") for line in pool.read_bytes().split(b"\n")[:-1]]
    starts = [b" ".join(words[: (len(words) + 1) // 2]) for words in lines]
    ends = [b" ".join(words[(len(words) + 1) // 2 :]) for words in lines]
    with out.open("wb") as file:
        for shift in range(round(megabytes * 1e6 / pool.stat().st_size)):
            file.writelines(b"%s %s\n" % both for both in zip(starts, ends[shift:] + ends[:shift]))
    return out


def speed(options: Namespace) -> None:
    """Whole runs that select 50 records per megabyte, which is 100k of 2 GB."""
    haystack = Haystack(options.corpora / "haystack")

    def rows(folder: str) -> Iterator[list[object]]:
        exams = Path(folder, "exams.txt")
        exams.write_text("\n".join(topic(options, "exams")))
        filters = {"none": [], "`--dedup-near 0.8`": ["--dedup-near", 0.8], "`--exclude`": ["--exclude", exams]}
        for name, make in {"each line repeated": grow, "few near-copies": spliced}.items():
            pool = make(haystack.pool, options.megabytes, Path(folder, "pool.txt"))
            select = [*SELECTOR, "select", "-q", "--target", haystack.target("tweets"), "--pool", pool]
            select += ["-k", 50 * options.megabytes]
            # They take turns, so that a slow spell of the machine falls on all alike.
            rounds = [
                {label: measure([*select, *more]) for label, more in filters.items()} for _ in range(options.repeats)
            ]
            runs = {label: min((each[label] for each in rounds), key=lambda run: run.seconds) for label in filters}
            for label, run in runs.items():
                ratio = run.seconds / runs["none"].seconds
                yield [name, label, f"{run.seconds:.1f}", f"{ratio:.2f}", f"{run.megabytes:.0f}"]

    with tempfile.TemporaryDirectory() as folder:
        table(["pool", "filter", "seconds", "× none", "peak MB"], rows(folder))


if __name__ == "__main__":
    arguments(__doc__, exclude, dedup_near, speed, seed=1, megabytes=2000, repeats=3)
