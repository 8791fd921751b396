"""Refusals of, and warnings about, input that would give a plausible but wrong answer."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import Excerpt
from selector.encoders.encoder import DEFAULT_ENCODER
from selector.errors import UsageError
from selector.files.signatures import kind_named
from selector.formats.detect import COLUMNAR
from selector.formats.strings import Strings
from selector.methods.base import Method
from selector.methods.bert_cosine import EmbeddingMethod
from selector.methods.own import Learner
from selector.model.inputs import Inputs
from selector.model.teaching import Taught
from selector.progress import log
from selector.text.counting import distinct, highest_first, is_among, spread
from selector.text.markup import warn_of_markup
from selector.text.text import Text
from selector.text.tokens import Spans, Tokens, hash_words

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

# Telling languages apart.
POOL_BYTES, TARGET_BYTES, RECORD_BYTES = 250_000, 80_000, 600
VOCABULARY, GROUPS, ROUNDS, SMOOTHING = 2000, 16, 6, 100
MARKERS, MARKER_LETTERS = 12, 4
RARE = 0.1  # a language's markers are less frequent than this in another, against their rate in their own
DISTINCTIVE = 0.2  # the share of its markers that must be so, since close languages have the others in common
PROSE = 0.7  # the least share of markers that lead on to a word; in code, formulas and tables most meet a symbol
SENTENCES = 0.12  # the least share of the words that are markers; lists of keywords have fewer


@dataclass(frozen=True)
class Usage:
    """How some records use the vocabulary."""

    counts: np.ndarray
    leading: np.ndarray  # how often each is followed by another word
    is_short: np.ndarray  # for each word of the vocabulary
    words: int  # all tokens but symbols
    records: int

    def __add__(self, other: "Usage") -> "Usage":
        sizes = self.words + other.words, self.records + other.records
        return Usage(self.counts + other.counts, self.leading + other.leading, self.is_short, *sizes)

    @cached_property
    def markers(self) -> np.ndarray:
        """Empty if too few short words recur."""
        recurring = self.counts * (self.is_short & (self.counts > 1))
        count = int(np.count_nonzero(recurring))
        return highest_first(recurring, min(count, MARKERS) if count >= MARKERS / 2 else 0)

    @property
    def is_prose(self) -> bool:
        return self.leading[self.markers].sum() > PROSE * self.counts[self.markers].sum()

    @property
    def has_sentences(self) -> bool:
        return self.is_prose and self.rate_of(self.markers) >= SENTENCES

    def rate_of(self, words: np.ndarray) -> float:
        return float(self.counts[words].sum() / max(self.words, 1))

    def ratios_in(self, other: "Usage", doubt: int = 0) -> np.ndarray:
        """How frequent each marker is there, against here, if it had occurred `doubt` more times."""
        return (other.counts[self.markers] + doubt) / self.counts[self.markers] * self.words / max(other.words, 1)

    def markers_not_in(self, other: "Usage") -> np.ndarray:
        return self.markers[self.ratios_in(other) < RARE]

    def is_found_in(self, other: "Usage") -> bool:
        return len(self.markers) > 0 and bool(np.quantile(self.ratios_in(other), DISTINCTIVE) > RARE / 2)

    def is_missing_from(self, other: "Usage") -> bool:
        """Whether the distinctive markers are rare there, and not just because that text is short."""
        return len(self.markers) > 0 and bool(np.quantile(self.ratios_in(other, doubt=2), DISTINCTIVE) < RARE)

    def has_language_of(self, other: "Usage") -> bool:
        return self.is_found_in(other) or other.is_found_in(self)


@dataclass(frozen=True)
class Languages:
    """Samples of the targets and of the pool, and the pool's groups, of which each is mostly in one language.

    No list of languages is needed. Records are grouped by their words, and a group's language is known by its markers:
    its commonest short words, which recur whatever the subject, and differ even between languages that are close.
    """

    targets: list[Usage]
    pool: Usage
    groups: list[Usage]
    spellings: list[str]  # of the vocabulary

    @classmethod
    def of(cls, targets: list[Text], pool: Text) -> "Languages":
        samples = [_sample(target, TARGET_BYTES // len(targets)) for target in targets] + [_sample(pool, POOL_BYTES)]
        text = Text(Strings.concat(samples))
        spans, kinds = text.spans, distinct(text.words.hashes)
        rows = np.repeat(np.arange(len(text)), text.counts + 1)
        is_word = spans.is_word[kinds.firsts]
        words = np.bincount(rows, ~spans.is_symbol)
        goes_on = is_word | np.isin(kinds.keys, hash_words(["'", "’"]))
        leads = np.roll(goes_on[kinds.ids], -1) & ~_ends_cell(spans)

        vocabulary = highest_first(kinds.counts * is_word, min(VOCABULARY, is_word.sum()))
        spellings = spans.spell(kinds.firsts[vocabulary])
        is_short = np.array([len(word) <= MARKER_LETTERS for word in spellings], bool)
        numbers = np.full(len(kinds.keys), -1)
        numbers[vocabulary] = np.arange(len(vocabulary))
        ids = numbers[kinds.ids]
        ids, rows, leads = ids[ids >= 0], rows[ids >= 0], leads[ids >= 0]

        def usage(has: np.ndarray) -> Usage:
            own = np.flatnonzero(has[rows])
            counts, leading = (np.bincount(ids[own], each, len(vocabulary)) for each in (None, leads[own]))
            return Usage(counts, leading, is_short, int(words[has].sum()), int(has.sum()))

        sources = np.repeat(np.arange(len(samples)), list(map(len, samples)))
        groups = _groups(rows, ids, sources == len(targets))
        *wanted, pooled = (usage(sources == source) for source in range(len(samples)))
        return cls(wanted, pooled, [usage(groups == group) for group in range(GROUPS)], spellings)

    def unmatched(self) -> list[Usage]:
        """The targets in a language that no part of the pool has."""
        telling = (target for target in self.targets if target.has_sentences or self._is_unknown(target))
        alone = (target for target in telling if not any(map(target.has_language_of, self.groups)))
        missing = (target for target in alone if target.is_missing_from(self.pool))
        # Nearly all of the markers, since text of another kind lacks some too.
        return [target for target in missing if np.mean(target.ratios_in(self.pool) < RARE) > 1 - DISTINCTIVE]

    def foreign(self) -> list[Usage]:
        """The pool's prose in each language that no target has, the largest first."""
        native = self.native
        if not native:
            return []
        languages: list[Usage] = []
        for group in sorted(self.groups, key=lambda group: -group.records):
            if not group.is_prose or self._is_native(group):
                continue
            same = [number for number, language in enumerate(languages) if language.has_language_of(group)]
            if same:
                languages[same[0]] += group
            else:
                languages.append(group)
        foreign = (language for language in languages if self._is_foreign(language, native))
        return sorted(foreign, key=lambda language: -language.records)

    def examples(self, language: Usage, other: Usage) -> str:
        """The first few of the language's markers that are rare in the other text."""
        return ", ".join(self.spellings[word] for word in language.markers_not_in(other)[:3])

    @cached_property
    def native(self) -> Usage | None:
        """All the text in the targets' languages. A target that is short or of one kind lacks many of their words."""
        parts = [target for target in self.targets if target.has_sentences]
        parts += [group for group in self.groups if group.is_prose and self._is_native(group)]
        return sum(parts[1:], parts[0]) if parts else None

    def _is_foreign(self, language: Usage, native: Usage) -> bool:
        # A subject has words that the rest lacks, but only a language also lacks the words of the rest.
        if not (language.is_missing_from(native) and native.is_missing_from(language)):
            return False
        words = language.markers_not_in(native)  # together they show even a few of a target's records
        return all(target.rate_of(words) < RARE / 2 * language.rate_of(words) for target in self.targets)

    def _is_native(self, group: Usage) -> bool:
        return any(target.has_language_of(group) for target in self.targets)

    def _is_unknown(self, target: Usage) -> bool:
        """Korean and Turkish have as few short words as a list of keywords, but a foreign pool lacks the others too."""
        return target.is_prose and target.counts @ (self.pool.counts > 0) < RARE * target.counts.sum()


def _sample(text: Text, nbytes: int) -> Strings:
    """At random, since evenly spaced records of a file in which languages take turns may all be in one."""
    order = np.random.default_rng(0).permutation(len(text))
    count = np.searchsorted(np.cumsum(np.minimum(text.strings.sizes[order], RECORD_BYTES)), nbytes) + 1
    return text.strings.take(order[:count]).shorten(max(RECORD_BYTES, nbytes // len(text)))


def _ends_cell(spans: Spans) -> np.ndarray:
    """Whether a tab or several spaces follow each token."""
    following = spans.folded[spans.ends], spans.folded[spans.ends + 1]
    return (following[0] == ord("\t")) | (following[0] == ord(" ")) & (following[1] == ord(" "))


def _groups(rows: np.ndarray, ids: np.ndarray, is_pool: np.ndarray) -> np.ndarray:
    """Return a group for each of the pool's rows that has any of these words, and -1 for the other rows.

    The groups are a mixture of unigram models. The targets count towards the first, so that even a few records in
    their language get one.
    """
    size = ids.max(initial=0) + 1
    rows, ids = np.divmod(np.unique(rows * size + ids), size)
    prior = SMOOTHING * (np.bincount(ids, minlength=size)[:, None] + 1) / (len(ids) + size)
    own = np.bincount(ids[~is_pool[rows]], minlength=size)
    rows, ids = rows[is_pool[rows]], ids[is_pool[rows]]
    grouped, starts = np.unique(rows, return_index=True)

    groups = np.full(len(is_pool), -1)
    groups[grouped] = 0
    for group in range(1, GROUPS):  # each starts as the records that are left with the word most unlike the targets
        is_left = groups[rows] == 0
        surplus = np.bincount(ids[is_left], minlength=size) / (own + 1)
        groups[rows[is_left & (ids == surplus.argmax())]] = group

    for _ in range(ROUNDS):
        counts = np.bincount(ids * GROUPS + groups[rows], minlength=size * GROUPS).reshape(size, GROUPS) + prior
        counts[:, 0] += own
        likelihoods = np.log(counts / counts.sum(axis=0), dtype=np.float32)
        groups[grouped] = np.add.reduceat(likelihoods[ids], starts).argmax(axis=1)
    return groups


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
    return corpus.is_files and is_named_so and corpus.formats[0].kind == "text"


def warn_of_mistakes(targets: list[Excerpt], sample: Excerpt, pool: Corpus | None, method: Method) -> None:
    has_field = pool and pool.sources and pool.reading.field is not None
    if pool and has_field and kind_named(pool.sources[0].name) not in COLUMNAR and pool.formats[0].kind == "text":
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
