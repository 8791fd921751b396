"""Warnings about input that would give a plausible but wrong answer."""

import re

import numpy as np

from selector.api.preparing import MARKUPS
from selector.corpus.corpus import Corpus
from selector.ngrams.bags import sum_distinct, word_counts
from selector.ngrams.counting import distinct
from selector.ngrams.table import Table
from selector.ngrams.text import Text
from selector.ngrams.tokens import ALONE, DIGIT
from selector.progress import log
from selector.runners.excerpt import Excerpt

# For each habit: where it could show, and where it does not.
HABITS = {
    "lower-cased": (rb"(?m)^[^A-Za-z\n]*[A-Za-z].*", rb"[A-Z]"),
    "tokenised (it has spaces before punctuation)": (rb"[\w)] ?[,.?!](?=\s)", rb"^.[^ ]"),
}
SAMPLE_BYTES = 1 << 16
MIN_CASES = 20

COMMON_WORDS = 12  # so many of a text's commonest words mark its language
MIN_WORDS = 60
FOREIGN_RATE = 0.02  # those of a foreign target are at most this frequent in the pool, against the target
NATIVE_SHARE = 0.002  # of the pool's records: fewer in the target's language are strays


def warn_of_mistakes(targets: list[Excerpt], sample: Excerpt, pool: Corpus | None) -> None:
    if pool and pool.sources and pool.reading.field is not None and pool.formats[0].kind == "text":
        log.warning(f"--field has no effect on {pool.name}, which is read as plain text; --format overrides that")
    warnings = (
        warning
        for target in targets
        for target_side, pool_side in zip(target.sides, sample.sides)
        for warning in _markup(target_side, pool_side)
        or _language(target_side, pool_side)
        or _habits(target_side, pool_side)
    )
    for warning in dict.fromkeys(warnings):
        log.warning(warning)


def _markup(target: Text, pool: Text) -> list[str]:
    return [
        f"the pool has {markup.name}{'' if markup.is_in(target) else ' but the target does not'}, and may rank badly; "
        f"score its plain text, which `{markup.command}` gives line for line, and cut the pool with --use-scores"
        for markup in MARKUPS
        if markup.is_in(pool)
    ]


def _language(target: Text, pool: Text) -> list[str]:
    words, kinds = distinct(target.words.hashes), target.spans.kinds[target.spans.starts]
    counts = words.counts * ((kinds != ALONE) & (kinds & DIGIT == 0))[words.firsts]
    common = np.argsort(-counts, kind="stable")[:COMMON_WORDS]
    if min(counts.sum(), len(pool.words.hashes)) < MIN_WORDS or counts[common].min() < 2:
        return []

    found = Table.of_rows(words.keys[common]).rows(pool.words.hashes)
    in_pool = np.bincount(found[found >= 0], minlength=len(common)) / len(found)
    if np.median(in_pool / (counts[common] / len(words.ids))) > FOREIGN_RATE:
        return []
    known, _ = sum_distinct((found >= 0).astype(np.float32), word_counts(pool.words), pool.words.offsets)
    is_dense = (
        np.add.reduceat(found >= 0, pool.words.offsets[:-1]) / pool.words.counts
        > counts[common].sum() / len(words.ids) / 2
    )
    if np.mean((known >= 4) & is_dense) > NATIVE_SHARE:
        return []
    examples = ", ".join(target.spans.spell(words.firsts[common[np.argsort(in_pool, kind="stable")[:3]]]))
    return [
        f"target and pool seem to be in different languages: the pool hardly has the target's commonest words "
        f"({examples}); check the files and --field, or translate the target"
    ]


def _habits(target: Text, pool: Text) -> list[str]:
    warnings = []
    for habit, patterns in HABITS.items():
        shares = {"target": _share(target, *patterns), "pool": _share(pool, *patterns)}
        for one, other in (("target", "pool"), ("pool", "target")):
            if shares[one] > 0.95 and shares[other] < 0.5:
                warnings.append(
                    f"the {one} is {habit} but the {other} is not, which may cost precision; give both as written"
                )
    return warnings


def _share(text: Text, occasion: bytes, exception: bytes) -> float:
    """NaN where there are too few occasions to tell."""
    cases = re.findall(occasion, b"\n".join(text.strings.thinned(SAMPLE_BYTES)))
    if len(cases) < MIN_CASES:
        return float("nan")
    return 1 - sum(map(bool, map(re.compile(exception).search, cases))) / len(cases)
