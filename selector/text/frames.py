"""Find the frame that a target's records share, such as a prompt template, chat markers or bullets, and blank it."""

import re
from collections import Counter

import numpy as np

from selector.formats.strings import Strings, as_array
from selector.native import chain_arrays
from selector.text.counting import distinct
from selector.text.text import Text
from selector.text.tokens import ALONE, DIGIT, hash_words

MIN_RECORDS = 3
MOST = 0.8  # of the target's records; whatever so many start or end with is a frame
SOME = 0.1  # enough for a long start or end, since a target may mix several templates
LONG = 4  # tokens
USUAL = 0.5  # a frame that so much of the pool has too tells nothing apart, and may stay
SAMPLE_BYTES = 1 << 18
SPACE = 32

# What may stand between the parts of a record: a tag and the role after it, a tag alone, or a label.
_TAG = rb"(?:<[^<>\s]{1,30}>|\[[^\[\]\s]{1,30}\])"
MARKERS = (_TAG + rb"\w+", _TAG, rb"(?:#+ ?|\*\*)?\b[A-Za-z]\w* ?:(?:\*\*)?(?=\s)")


def without_frames(target: Text, pool: Text) -> Strings:
    """The target's records and then the pool's, both without the target's frame."""
    both = Strings.concat([target.strings, pool.strings])
    if _blanked(target, len(target)) is target:  # as is usual, and then the pool need not be looked at
        return both
    return _blanked(Text(both), len(target)).strings


def _blanked(text: Text, targets: int) -> Text:
    """With a space for the frame of the first `targets` records, in them and in those that follow."""
    data = text.strings.data.copy()
    for from_end in (False, True):
        for start, end in _shared_edges(text, targets, from_end):
            data[start:end] = SPACE
    for pattern in MARKERS:
        data = _without_markers(Strings(data, text.strings.offsets), targets, pattern)
    if np.array_equal(data, text.strings.data):
        return text
    return Text(_squeezed(Strings(data, text.strings.offsets))).or_else(text)


def _squeezed(strings: Strings) -> Strings:
    """With one space for each run of them."""
    is_space = strings.data == SPACE
    extra = np.flatnonzero(is_space[:-1] & is_space[1:])
    extra = extra[~np.isin(extra + 1, strings.offsets)]  # a string's last byte stays
    return Strings(np.delete(strings.data, extra), strings.offsets - np.searchsorted(extra, strings.offsets))


def _shared_edges(text: Text, targets: int, from_end: bool) -> list[tuple[int, int]]:
    """The byte ranges of the starts, or ends, that many target records have in common."""
    spans, words = text.spans, text.words
    outermost, step = (words.offsets[1:] - 2, -1) if from_end else (words.offsets[:-1], 1)
    stops, counts = hash_words(list(".?!。？！")), words.counts
    sizes = np.zeros(len(text), np.int64)  # of each record's frame, in tokens
    rows, edges, depth = np.arange(len(text)), np.zeros(len(text), np.uint64), 0
    while len(rows):
        at = outermost[rows] + step * depth
        kinds = spans.kinds[spans.starts[at]]
        edges = chain_arrays(edges, np.where(kinds & DIGIT, np.uint64(0), words.hashes[at]))  # numbers are all alike
        depth += 1

        groups = distinct(edges)
        in_target = np.bincount(groups.ids, rows < targets)[groups.ids]
        in_pool = groups.counts[groups.ids] - in_target
        is_shared = in_target >= max(SOME * targets, MIN_RECORDS)
        is_frame = is_shared & (in_pool <= USUAL * (len(text) - targets))
        if depth < LONG:
            is_frame &= in_target >= MOST * targets
        if depth == 1:  # one word alone may well be the subject
            is_frame &= kinds == ALONE
        if from_end:  # a sentence's last stop belongs to the sentence
            is_frame &= ~np.isin(words.hashes[at], stops)
        sizes[rows[is_frame]] = depth
        goes_on = is_shared & (counts[rows] > depth)
        rows, edges = rows[goes_on], edges[goes_on]

    framed = np.flatnonzero(sizes)
    first = outermost[framed] - (sizes[framed] - 1) * from_end
    return list(zip(spans.starts[first].tolist(), spans.ends[first + sizes[framed] - 1].tolist()))


def _without_markers(strings: Strings, targets: int, pattern: bytes) -> np.ndarray:
    """The strings' bytes, with spaces over the matches of `pattern` that most target records have."""
    in_target = _common_matches(strings.take(np.arange(targets)), pattern, MOST)
    if not in_target:
        return strings.data
    markers = in_target - _common_matches(strings.take(np.arange(targets, len(strings))), pattern, USUAL)
    data = strings.data.tobytes()
    for marker in sorted(markers, key=lambda marker: (-len(marker), marker)):
        data = data.replace(marker, b" " * len(marker))
    return as_array(data)


def _common_matches(strings: Strings, pattern: bytes, share: float) -> set[bytes]:
    records = list(strings.thinned(SAMPLE_BYTES))
    counts = Counter(match for record in records for match in set(re.findall(pattern, record)))
    return {match for match, count in counts.items() if count >= max(share * len(records), MIN_RECORDS)}
