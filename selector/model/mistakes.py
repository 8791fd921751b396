"""Refusals of, and warnings about, input that would give a plausible but wrong answer."""

import re

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import Excerpt
from selector.encoders.encoder import DEFAULT_ENCODER
from selector.errors import UsageError
from selector.files.signatures import kind_named
from selector.methods.base import Method
from selector.methods.neural import EmbeddingMethod
from selector.methods.own import Learner
from selector.methods.teaching import Taught
from selector.model.foreign import Languages
from selector.model.inputs import Inputs
from selector.progress import log
from selector.text.counting import distinct, is_among, spread
from selector.text.markup import warn_of_markup
from selector.text.text import Text
from selector.text.tokens import Tokens

# For each habit: where it could show, and where it does not.
HABITS = {
    "lower-cased": (rb"(?m)^[^A-Za-z\n]*[A-Za-z].*", rb"[A-Z]"),
    "tokenised (it has spaces before punctuation)": (rb"[\w)] ?[,.?!](?=\s)", rb"^.[^ ]"),
}
SAMPLE_BYTES = 1 << 16
MIN_CASES = 20

MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MUCH = 0.1  # of the pool's records
NAMED = 4  # languages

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


def warn_of_mistakes(targets: list[Excerpt], sample: Excerpt, pool: Corpus | None, method: Method) -> None:
    if pool and pool.sources and pool.reading.field is not None and pool.formats[0].kind == "text":
        log.warning(f"--field has no effect on {pool.name}, which is read as plain text; --format overrides that")
    if pool and warn_of_markup(pool.reading, [side.strings for side in sample.sides]):
        return  # the other signs would only follow from that
    roles = [_same_text(target, sample) or _swapped(target, sample) for target in targets if pool]
    for warning in dict.fromkeys(filter(None, roles)):
        log.warning(warning)
    habits = []
    for side, *own in zip(sample.sides, *(target.sides for target in targets)):
        if own and not _warn_of_languages(own, side, pool, method):
            habits += [warning for target in own for warning in _habits(target, side)]
    for warning in dict.fromkeys(habits):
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


def _warn_of_languages(targets: list[Text], sample: Text, pool: Corpus | None, method: Method) -> bool:
    """Return whether a target is in a language that the pool lacks."""
    judge = method.teacher if isinstance(method, Taught) else method
    if isinstance(judge, EmbeddingMethod) and judge.encoder != DEFAULT_ENCODER:
        return False  # it may know all the languages
    if isinstance(judge, Learner) or not judge.needs_target:
        return False
    goes_by_words = not isinstance(judge, EmbeddingMethod)
    remedy = f"`{'--method bert-cosine ' * goes_by_words}--encoder {MULTILINGUAL_ENCODER} --layers last`"

    languages = Languages.of(targets, sample)
    unmatched = languages.unmatched()
    for examples in dict.fromkeys(languages.examples(target, languages.pool) for target in unmatched):
        log.warning(
            "target and pool seem to be in different languages: the pool hardly has the target's commonest words "
            f"({examples}); check the files and --field, or find the subject across languages with {remedy}"
        )
    foreign = languages.foreign()
    share = sum(language.records for language in foreign) / languages.pool.records
    if pool and goes_by_words and not unmatched and languages.native and share >= MUCH:
        examples = "; ".join(languages.examples(language, languages.native) for language in foreign[:NAMED])
        notice = (
            f"about {min(round(share * 20) / 20, 0.95):.0%} of the pool's records are in other languages than the "
            f"target ({examples}), and are passed over, as this method goes by words. To find the subject in them "
            f"too, use {remedy}, which is much slower"
        )
        pool.reading.warn_once(notice, notice)
    return bool(unmatched)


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
