"""Refusals of, and warnings about, input that would give a plausible but wrong answer."""

import re

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.signatures import kind_named
from selector.errors import UsageError
from selector.fitting.inputs import Inputs
from selector.methods.base import spread
from selector.ngrams.bags import sum_distinct, word_counts
from selector.ngrams.counting import distinct, is_among
from selector.ngrams.markup import warn_of_markup
from selector.ngrams.table import Table, sum_runs
from selector.ngrams.text import Text
from selector.ngrams.tokens import ALONE, DIGIT, Tokens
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

SAME_SHARE = 0.95  # of the different records of the pool's sample, which the target has too
SWAPPED_RATIO = 5  # of the target's size to the pool's
COMPARED_TOKENS = 50_000
MIN_COMPARED_TOKENS = 2000
BROADER = 0.15  # nats
ROLES = "--target is a sample of what you want, and --pool the text to choose from"


def check_field_is_read(inputs: Inputs) -> None:
    """Refuse a --field that no input has any use for: a table may have been taken for plain text."""
    if not inputs.pool or inputs.pool.reading.field is None or inputs.pool.reading.sides[0] == ["text"]:
        return
    others = [corpus for corpus in (*inputs.targets, inputs.general, inputs.avoid, inputs.labelled) if corpus]
    if all(map(_is_plain_text, [inputs.pool, *others])):
        raise UsageError(
            f"--field names '{inputs.pool.reading.sides[0][0]}', but {inputs.pool.name} is read as plain text, which "
            "has no fields; leave that out, or give a --format"
        )


def _is_plain_text(corpus: Corpus) -> bool:
    is_named_so = all(kind_named(source.name) in (None, "text") for source in corpus.sources)
    return corpus.is_files and is_named_so and corpus.first_formats()[0].kind == "text"


def warn_of_mistakes(targets: list[Excerpt], sample: Excerpt, pool: Corpus | None, is_lexical: bool = True) -> None:
    """Only a method that `is_lexical` needs the same words in target and pool."""
    if pool and pool.sources and pool.reading.field is not None and pool.formats[0].kind == "text":
        log.warning(f"--field has no effect on {pool.name}, which is read as plain text; --format overrides that")
    if pool and warn_of_markup(pool, [side.strings for side in sample.sides]):
        return  # the other signs would only follow from that
    roles = [_same_text(target, sample) or _swapped(target, sample) for target in targets if pool]
    for warning in dict.fromkeys(filter(None, roles)):
        log.warning(warning)
    remedy = "translate the target" if is_lexical else "give a multilingual --encoder and --layers last"
    pairs = (both for target in targets for both in zip(target.sides, sample.sides))
    for warning in dict.fromkeys(warning for both in pairs for warning in _language(*both, remedy) or _habits(*both)):
        log.warning(warning)


def _same_text(target: Excerpt, sample: Excerpt) -> str | None:
    """Texts are compared and not names, since one file may well give both, from different fields."""
    own, pooled = (distinct(each.identities).keys for each in (target, sample))
    if is_among(pooled, own).mean() < SAME_SHARE:
        return None
    if min(target.population, sample.population) >= SAME_SHARE * max(target.population, sample.population):
        return f"target and pool are the same text; {ROLES}"
    if target.population > sample.population and len(pooled) >= MIN_CASES:
        return f"target and pool look swapped: the pool is a part of the target; {ROLES}"
    return None


def _swapped(target: Excerpt, sample: Excerpt) -> str | None:
    """Size alone proves nothing, as a large target may go with a shard of a pool. But a pool is the more varied."""
    wanted, pooled = (each.nbytes / (len(each) + each.blank) * each.population for each in (target, sample))
    if wanted < SWAPPED_RATIO * pooled or target.population < sample.population:
        return None
    if _broader_by(target.sides[0].words, sample.sides[0].words) < BROADER:
        return None
    return (
        f"target and pool look swapped: the target is {wanted / pooled:,.0f} times as large as the pool, and more "
        f"varied; {ROLES}"
    )


def _broader_by(one: Tokens, other: Tokens) -> float:
    """Return how much better the first text's common words predict the other's than the reverse, in nats.

    A mixture has the words of each of its parts, while a part lacks those of the others.
    """
    size = min(int(one.counts.sum()), int(other.counts.sum()), COMPARED_TOKENS)
    if size < MIN_COMPARED_TOKENS:
        return 0.0
    drawn = [each.hashes[spread(len(each.hashes), size)] for each in (one, other)]
    words = distinct(np.concatenate(drawn))
    counts = [np.bincount(ids, minlength=len(words.keys))[words.counts > 2] + 0.1 for ids in np.split(words.ids, 2)]
    p, q = (each / each.sum() for each in counts)
    return float(p @ np.log(p / q) - q @ np.log(q / p))


def _language(target: Text, pool: Text, remedy: str) -> list[str]:
    words = distinct(target.words.hashes)
    kinds = target.spans.kinds[target.spans.starts[words.firsts]]
    counts = words.counts * ((kinds != ALONE) & (kinds & DIGIT == 0))
    common = np.argsort(-counts, kind="stable")[:COMMON_WORDS]
    if min(counts.sum(), len(pool.words.hashes)) < MIN_WORDS or counts[common].min() < 2:
        return []

    in_target = counts[common] / len(words.ids)
    found = Table.of_rows(words.keys[common]).rows(pool.words.hashes)
    in_pool = np.bincount(found[found >= 0], minlength=len(common)) / len(found)
    if (
        np.median(in_pool / in_target) > FOREIGN_RATE
        or _native_share(pool.words, found, in_target.sum()) > NATIVE_SHARE
    ):
        return []
    examples = ", ".join(target.spans.spell(words.firsts[common[in_pool < FOREIGN_RATE * in_target][:3]]))
    return [
        f"target and pool seem to be in different languages: the pool hardly has the target's commonest words "
        f"({examples}); check the files and --field, or {remedy}"
    ]


def _native_share(pool: Tokens, found: np.ndarray, target_rate: float) -> float:
    """The share of records that have several of the common words, and at least half as often as the target has."""
    is_common = (found >= 0).astype(np.float32)
    kinds, _ = sum_distinct(is_common, word_counts(pool), pool.offsets)
    rates = sum_runs(is_common, pool.offsets) / pool.counts
    return float(np.mean((kinds >= 4) & (rates >= target_rate / 2)))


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
