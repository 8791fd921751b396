"""Text in one language, against a pool of pairs. It is matched with the pool's first language, and must be in that."""

import re
from dataclasses import replace

import numpy as np

from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import Excerpt
from selector.errors import DataError, SelectorError, UsageError
from selector.files.signatures import kind_named
from selector.model.model import Model
from selector.progress import log
from selector.text.counting import distinct
from selector.text.table import Table
from selector.text.text import Text
from selector.text.tokens import END, Tokens

FIRST_LANGUAGE_ONLY = "first language only"  # the kind of notice that a pool gets once its sides have been checked
TELLING = 3  # a word belongs to a side in which it is so many times as frequent as in the other
DOUBTFUL, EVIDENT = 0.05, 0.25  # by how much of a text the second side's words may outnumber the first's
LANGUAGE_FIELD = re.compile(r"(?:.*\.)?([a-z]{2})(?:[-_].*)?")  # en, en-US, translation.en
PROBED_RECORDS = 100
SWAP = "swap --pool and --pool-pair, or name that language with --field and the other with --pair-field"


def has_pairs(corpus: Corpus) -> bool:
    return len(corpus.sides) == 2 or (_may_have_pairs(corpus) and any(len(each.sides) == 2 for each in corpus.formats))


def has_pair_field(corpus: Corpus) -> bool:
    """Whether any of the first records has both fields."""
    return has_readable_start(corpus) and (sides := corpus.quiet().formats[0].sides)[0] != sides[-1]


def has_readable_start(corpus: Corpus) -> bool:
    try:
        batch = next(corpus.quiet().batches(None, again=True), None)
    except SelectorError:
        return False
    if not batch:
        return False
    return any(_is_readable(batch.take(np.array([row]))) for row in range(min(len(batch), PROBED_RECORDS)))


def _is_readable(record: Batch) -> bool:
    try:
        record.texts()
    except SelectorError:
        return False
    return not record.skipped().any()


def in_first_language(excerpt: Excerpt) -> Excerpt:
    return replace(excerpt, sides=excerpt.sides[:1])


def check_language(words: Tokens, role: str, pairs: list[Text], corpus: Corpus | None) -> None:
    """Refuse words that are evidently in the second language of these pairs, and warn of those that may be."""
    lead = _lead_of_second(words, pairs)
    name = corpus.name if corpus else "the general text"
    if lead >= EVIDENT:
        raise DataError(f"the {role} is in the second language of {name}, but is matched with the first; {SWAP}")
    if lead >= DOUBTFUL:
        warn = (lambda message: corpus.reading.warn_once(f"side of {role}", message)) if corpus else log.warning
        warn(f"the {role} is more like the second side of {name} than the first, with which it is matched; {SWAP}")


def check_one_language(targets: list[Excerpt], general: Excerpt | None, pairs: Excerpt, pool: Corpus | None) -> None:
    """Before targets in one language are fitted to a sample of pairs, check them, and say what is scored."""
    for target in targets:
        check_language(target.sides[0].words, "target", pairs.sides, pool)
    if general:
        check_language(general.sides[0].words, "general text", pairs.sides, pool)
    if pool:
        _say_which_is_scored(pool)


def check_model_on(pool: Corpus, model: Model) -> None:
    """Before a model of one language scores pairs, check its target against their start, and say what is scored."""
    _check_order(pool, model)
    if not model.ranker or model.ranker.languages == 2 or not has_pairs(pool):
        return
    batch = next(pool.batches(None, again=True), None)
    pairs = [Text(strings, model.rules) for strings in batch.texts()] if batch else []
    if len(pairs) < 2:
        return
    for part in model.parts:
        check_language(part.target_words, "target", pairs, pool)
    _say_which_is_scored(pool)


def _check_order(pool: Corpus, model: Model) -> None:
    """Fields such as src and tgt may hold other languages in another pool, but en and de do not."""
    fitted = [_language_named(model.settings.get(name)) for name in ("field", "pair_field")]
    given = [_language_named(*side) if len(side) == 1 else None for side in pool.reading.sides]
    if all(fitted) and fitted != given == fitted[::-1]:
        raise UsageError(
            f"the model was fitted on {' and '.join(map(str, fitted))}, in that order; swap --field and --pair-field"
        )


def _language_named(field: object) -> str | None:
    found = LANGUAGE_FIELD.fullmatch(str(field).lower())
    return found[1] if found else None


def _say_which_is_scored(pool: Corpus) -> None:
    if FIRST_LANGUAGE_ONLY not in pool.reading.warned:
        message = "The target has one language, so pairs are scored by the pool's first language only."
        pool.reading.warned[FIRST_LANGUAGE_ONLY] = message
        log.info(message)


def _may_have_pairs(corpus: Corpus) -> bool:
    """Judge without reading, since a look at a pipe means copying it to disk. Only TMX has pairs unasked."""
    reading = corpus.reading
    if len(corpus.sides) == 2 or reading.pair_field is not None or reading.format == "tmx":
        return True
    kinds = [kind_named(source.name) for source in corpus.sources[:1] if corpus.is_files or source.size is not None]
    if reading.format:
        return reading.for_target and kinds == ["tmx"]
    return kinds in (["tmx"], [None])


def _lead_of_second(words: Tokens, pairs: list[Text]) -> float:
    """Return the share of the words that belong to the second side, less the share that belong to the first."""
    kinds = distinct(words.hashes[words.hashes != END])
    if not len(kinds.keys):
        return 0.0
    table = Table.of_rows(kinds.keys)

    def frequencies(side: Text) -> np.ndarray:
        rows = table.rows(side.words.hashes)
        return np.bincount(rows[rows >= 0], minlength=len(kinds.keys)) / max(len(rows), 1)

    first, second = map(frequencies, pairs)
    votes = (second > TELLING * first).astype(int) - (first > TELLING * second)
    return float(kinds.counts @ votes / kinds.counts.sum())
