"""Warnings about input that would give a plausible but wrong answer."""

import re

from selector.corpus.corpus import Corpus
from selector.progress import log
from selector.runners.excerpt import Excerpt

# For each habit: where it could show, and where it does not.
HABITS = {
    "lower-cased": (rb"(?m)^[^A-Za-z\n]*[A-Za-z].*", rb"[A-Z]"),
    "tokenised (it has spaces before punctuation)": (rb"[\w)] ?[,.?!](?=\s)", rb"^.[^ ]"),
}
SAMPLE_BYTES = 1 << 16
MIN_CASES = 20


def warn_of_mistakes(target: Excerpt | None, sample: Excerpt, pool: Corpus | None) -> None:
    if pool and pool.sources and pool.reading.field is not None and pool.formats[0].kind == "text":
        log.warning(f"--field has no effect on {pool.name}, which is read as plain text; --format overrides that")
    if not target:
        return
    for habit, patterns in HABITS.items():
        shares = {"target": _share(target, *patterns), "pool": _share(sample, *patterns)}
        for one, other in (("target", "pool"), ("pool", "target")):
            if shares[one] > 0.95 and shares[other] < 0.5:
                log.warning(
                    f"the {one} is {habit} but the {other} is not, and scores may reward that; prepare both alike"
                )


def _share(excerpt: Excerpt, occasion: bytes, exception: bytes) -> float:
    """NaN where there are too few occasions to tell."""
    cases = re.findall(occasion, b"\n".join(excerpt.sides[0].strings.thinned(SAMPLE_BYTES)))
    if len(cases) < MIN_CASES:
        return float("nan")
    return 1 - sum(map(bool, map(re.compile(exception).search, cases))) / len(cases)
