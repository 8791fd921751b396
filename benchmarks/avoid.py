"""Whether --avoid keeps a neighbouring topic out, and what a target in one language finds among pairs.

None of the examples to avoid is in the pool.
"""

import random
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import Haystack, arguments, r_precision, ranking, read_lines, table
from scipy.stats import spearmanr

from selector import Selector

FEW, MANY = 20, 500
POOL_LINES = 20_000  # of the haystack
DOMAINS = ("subtitles", "talks", "reviews", "news_reuters")  # the settings were chosen on chat_irc and fiction
TARGET_PAIRS, POOL_PAIRS = 500, 2500  # of each parallel domain


@dataclass(frozen=True)
class Case:
    """A target, and a pool with labels. Examples to avoid come from `spare`, or else are taken out of the pool."""

    topic: str
    target: list[str]
    pool: np.ndarray
    labels: np.ndarray
    spare: dict[str, np.ndarray] | None = None


@dataclass(frozen=True)
class Outcome:
    precision: float
    neighbours: float  # their share of the subset
    order_kept: float  # the rank correlation of all other records' scores with those without --avoid


def topic_cases(corpora: Path, count: int) -> Iterator[Case]:
    """The topics are those of subject.py, and the settings were chosen on others."""
    for path in sorted((corpora / "topics").glob("*.tsv")):
        labels, _, texts = np.array([line.partition("\t") for line in read_lines(path)], object).T
        large = sorted(label for label, size in Counter(labels).items() if size >= 250)
        for topic in random.Random(0).sample(large, 4)[:count]:
            is_topic = labels == topic
            in_pool = ~is_topic | (np.cumsum(is_topic) > 100)
            yield Case(topic, list(texts[is_topic][:100]), texts[in_pool], labels[in_pool])


def haystack_cases(corpora: Path, count: int) -> Iterator[Case]:
    haystack = Haystack(corpora / "haystack")
    texts, labels = np.array(read_lines(haystack.pool), object), haystack.labels()
    spare = {label: texts[POOL_LINES:][labels[POOL_LINES:] == label] for label in np.unique(labels)}
    for domain in DOMAINS[:count]:
        yield Case(domain, read_lines(haystack.target(domain))[:500], texts[:POOL_LINES], labels[:POOL_LINES], spare)


def scores_of(method: str, target: list[str], pool: np.ndarray, avoid: list[str] | None = None) -> np.ndarray:
    return Selector(method).fit(target, list(pool), avoid=avoid).score(list(pool))


def outcomes(case: Case, method: str) -> list[Outcome]:
    """Return those without examples, with few and with many, of the topic that intrudes most under this method."""
    pool, labels = case.pool, case.labels
    plain = scores_of(method, case.target, pool)
    subset = labels[ranking(plain)[: np.sum(labels == case.topic)]]
    neighbour = Counter(subset[subset != case.topic]).most_common(1)[0][0]
    if case.spare:
        examples = case.spare[neighbour][:MANY]
    else:
        rows = np.flatnonzero(labels == neighbour)
        rows = rows[: min(len(rows) // 2, MANY)]
        examples, pool, labels = pool[rows], np.delete(pool, rows), np.delete(labels, rows)
        plain = scores_of(method, case.target, pool)

    wanted, unwanted = labels == case.topic, labels == neighbour
    others = ~wanted & ~unwanted

    def outcome(scores: np.ndarray) -> Outcome:
        share = float(unwanted[ranking(scores)[: wanted.sum()]].mean())
        return Outcome(r_precision(scores, wanted), share, float(spearmanr(plain[others], scores[others])[0]))

    avoiding = (scores_of(method, case.target, pool, list(examples[:count])) for count in (FEW, MANY))
    return [outcome(scores) for scores in (plain, *avoiding)]


def neighbours(options: Namespace) -> None:
    """The subset has as many records as the pool has wanted ones."""
    cases = [*topic_cases(options.corpora, options.topics), *haystack_cases(options.corpora, options.topics)]

    def rows() -> Iterator[list[object]]:
        for method in options.methods:
            plain, *others = zip(*(outcomes(case, method) for case in cases))
            for name, found in zip(("none", "few", "many"), (plain, *others)):
                halved = sum(now.neighbours <= before.neighbours / 2 for before, now in zip(plain, found))
                changes = [now.precision - before.precision for before, now in zip(plain, found)]
                means = np.mean([[each.neighbours, each.precision, each.order_kept] for each in found], axis=0)
                yield [method, name, means[0], f"{halved} of {len(cases)}", means[1], min(changes), means[2]]

    table(["", "examples", "neighbour's share", "halved in", "R-precision", "worst change", "others' order"], rows())


def one_language(options: Namespace) -> None:
    """R-precision for each domain in a pool of all, with both languages of the target or one."""
    domains = sorted(path.stem for path in (options.corpora / "parallel").glob("*.de"))
    targets, pool = {}, list[tuple[str, str]]()
    for domain in domains:
        sides = (read_lines(options.corpora / f"parallel/{domain}.{language}") for language in ("de", "en"))
        pairs = random.Random(0).sample(list(dict.fromkeys(zip(*sides))), TARGET_PAIRS + POOL_PAIRS)
        targets[domain] = pairs[:TARGET_PAIRS]
        pool += pairs[TARGET_PAIRS:]
    german, english = map(list, zip(*pool))
    labels = np.repeat(domains, POOL_PAIRS)

    def precisions(method: str, domain: str) -> list[float]:
        de, en = map(list, zip(*targets[domain]))
        runs = ((de, en, german, english), (de, None, german, english), (en, None, english, german))
        scores = (
            Selector(method).fit(target, first, target_pair=pair, pool_pair=second).score(first, pool_pair=second)
            for target, pair, first, second in runs
        )
        return [r_precision(each, labels == domain) for each in scores]

    means = ([method, *np.mean([precisions(method, each) for each in domains], axis=0)] for method in options.methods)
    table(["", "both languages", "German only", "English only"], means)


if __name__ == "__main__":
    arguments(__doc__, neighbours, one_language, methods=["blend", "classifier", "ce-diff"], topics=3)
