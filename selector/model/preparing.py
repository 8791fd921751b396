"""Make a target fit to learn from: as plain text, and with each record once."""

import re
from dataclasses import replace

import numpy as np

from selector.corpus.excerpt import Excerpt
from selector.corpus.sampling import without_last_breaks
from selector.formats.strings import Strings
from selector.model.settings import FitSettings
from selector.native import chain_arrays
from selector.progress import log
from selector.text.counting import distinct
from selector.text.cutting import cut
from selector.text.markup import MARKUPS
from selector.text.text import Text

LONGER = 4  # times the pool's records, at which the target's are cut
SENTENCE_TOKENS = 20
RETWEET = re.compile(rb"^\s*(?:RT @ ?\w+ ?:? )+")


def as_plain_as(excerpt: Excerpt, sample: Excerpt, role: str) -> Excerpt:
    """The excerpt without any markup that the pool's sample lacks, nor line breaks at its records' ends."""
    sides = list(map(_trimmed, excerpt.sides))
    for number, pool in enumerate(sample.sides[: len(sides)]):
        for markup in MARKUPS:
            if markup.is_in(sides[number].strings) and not markup.is_in(pool.strings):
                log.warning(f"the {role} has {markup.name} but the pool does not, so it is read as the plain text")
                sides[number] = markup.undone(sides[number])
    return replace(excerpt, sides=sides)


def _trimmed(text: Text) -> Text:
    strings = without_last_breaks(text.strings)
    return text if strings is text.strings else Text(strings)


def as_short_as(target: Excerpt, sample: Excerpt) -> Excerpt:
    """Cut a target of documents into pieces like the pool's records, since only those show how such records score."""
    own, usual = (int(np.mean(each.sides[0].counts)) + 1 for each in (target, sample))
    if len(target.sides) > 1 or own < LONGER * max(usual, SENTENCE_TOKENS):
        return target
    texts = target.sides[0].strings
    pieces = Text(cut(texts, max(usual, SENTENCE_TOKENS)).passages(texts))
    return without_repeats(replace(target, sides=[pieces]))


def without_repeats(target: Excerpt) -> Excerpt:
    rows = _different_rows(target)
    return target.take(rows) if len(rows) < len(target) else target


def _different_rows(target: Excerpt) -> np.ndarray:
    """Records are the same if their tokens are. A retweet is the same as its original, which is the one kept."""
    keys, is_retweet = np.zeros(len(target), np.uint64), np.zeros(len(target), bool)
    for side in target.sides:
        rows, bare = _without_retweet_marks(side)
        prints = side.fingerprints.copy()
        prints[rows] = bare.fingerprints
        keys = chain_arrays(keys, prints)
        is_retweet[rows] |= bare.strings.sizes < side.strings.sizes[rows]
    originals_first = np.argsort(is_retweet, kind="stable")
    return np.sort(originals_first[distinct(keys[originals_first]).firsts])


def within_bounds(target: Excerpt, settings: FitSettings) -> Excerpt:
    """A uniform part of the different records of a target that is too large for the first method."""
    most = settings.methods()[0].most_bytes
    if not most or settings.sample_size or target.nbytes <= most:
        return target
    different = _different_rows(target)
    part = target.thinned(different, most, settings.seed)
    if len(part) < len(different):
        log.warning(
            f"the target is large, so {len(part):,} of its {len(different):,} different records are used, drawn at "
            f"random; --sample-size {2 * len(different)} uses them all, in more time and memory"
        )
    return part


def _without_retweet_marks(text: Text) -> tuple[np.ndarray, Text]:
    """The rows that may have such marks, and their text without."""
    places = np.array([found.start() for found in re.finditer(b"RT @", text.strings.data.tobytes())], int)
    rows = np.unique(np.searchsorted(text.strings.offsets, places, "right") - 1)
    return rows, Text(Strings.from_bytes([RETWEET.sub(b"", record) for record in text.strings.take(rows)]))
