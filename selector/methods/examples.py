"""Target and pool as rows of hashed features, made fit for linear models to learn from.

The frame that a target's records share, such as a prompt template, chat markers or bullets, is blanked first.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from numba import float32, uint64

from selector.formats.strings import LF, Strings, as_array
from selector.methods.base import Split
from selector.native import chain_arrays, inline, kernel, prefetch
from selector.text.counting import LINE, Distinct, distinct, is_among, spread
from selector.text.features import (
    AMOUNTS,
    BASES,
    RARITY_STEPS,
    SIZE,
    TEMPLATES,
    WORD,
    WORD_SLOTS,
    Features,
    norms_of,
    repeats_of,
)
from selector.text.text import Text
from selector.text.tokens import ALONE, DIGIT, Tokens, hash_words

RARE = 0  # the number of all the features that are too rare to learn; it weighs nothing
MIN_HELD_RECORDS, FEW_ROWS = 10, 50
HELD_ROWS = 15_000
AHEAD, ROWS_AHEAD = 64, 2  # features, and rows

MIN_RECORDS = 3  # that share a frame
MOST = 0.8  # of the target's records; whatever so many start or end with is a frame
SOME = 0.1  # enough for a long start or end, since a target may mix several templates
LONG = 4  # tokens
USUAL = 0.5  # a frame that so much of the pool has too tells nothing apart, and may stay
SAMPLE_BYTES = 1 << 18
SPACE = 32

# What may stand between the parts of a record: a tag and the role after it, a tag alone, or a label.
_TAG = rb"(?:<[^<>\s]{1,30}>|\[[^\[\]\s]{1,30}\])"
MARKERS = (_TAG + rb"\w+", _TAG, rb"(?:#+ ?|\*\*)?\b[A-Za-z]\w* ?:(?:\*\*)?(?=\s)")
_MAY_HAVE_MARKER = re.compile(rb"[<\[:]")  # far quicker to search for


@dataclass(frozen=True)
class SplitRows:
    """The rows of a split."""

    target: np.ndarray
    pool: np.ndarray
    held_target: np.ndarray
    held_pool: np.ndarray


@dataclass(frozen=True)
class Layout:
    """The target's rows, then the pool's, then gibberish, which the pool may lack now and hold later."""

    text: Text
    owners: np.ndarray  # the identity of the record that each row of target and pool is from
    target_rows: np.ndarray
    pool_rows: np.ndarray
    gibberish_rows: np.ndarray

    @classmethod
    def of(cls, target: Text, pool: Text, extra: str = "", cuts: bool = False) -> "Layout":
        """`extra` is a last row, which only gets its words a place among the features."""
        whole = without_frames(target, pool)
        pieces, records = _cut_alike(whole, len(target)) if cuts else (whole, np.arange(len(whole)))
        gibberish = _gibberish(int(np.clip(len(pool) // 20, 5, 100)))
        targets = int(np.searchsorted(records, len(target)))
        return cls(
            text=Text(Strings.concat([pieces, gibberish, Text.of([extra]).strings])),
            owners=np.append(target.identities, pool.identities)[records],
            target_rows=np.arange(targets),
            pool_rows=np.arange(targets, len(pieces)),
            gibberish_rows=len(pieces) + np.arange(len(gibberish)),
        )


@dataclass(frozen=True)
class Examples:
    """The rows of a layout, with their features in place of their text.

    Features are numbered afresh as they appear, which packs the frequent ones into the cache; `used` has each one's
    place among a scorer's weights.
    """

    features: Features
    used: np.ndarray
    owners: np.ndarray
    target_rows: np.ndarray
    pool_rows: np.ndarray
    gibberish_rows: np.ndarray
    lengths: np.ndarray
    longest: float
    repeats: np.ndarray  # of each token, as `repeats_of` has them; all 0 unless the examples are `damped`
    norms: np.ndarray  # what each row's sum is divided by

    @classmethod
    def of(cls, layout: Layout) -> "Examples":
        features = Features.of(layout.text)
        return cls(
            features=features,
            used=_renumber(features.indices.ravel(), BASES[WORD + 1]),
            owners=layout.owners,
            target_rows=layout.target_rows,
            pool_rows=layout.pool_rows,
            gibberish_rows=layout.gibberish_rows,
            lengths=features.lengths,
            longest=float(np.quantile(features.lengths[:-1], 0.99)),
            repeats=np.zeros(len(features.indices), np.uint8),
            norms=np.sqrt(features.lengths),
        )

    def damped(self, words: Tokens) -> tuple["Examples", np.ndarray, np.ndarray]:
        """Return them as tf-idf vectors of length 1 would be, each feature's idf, and the words' as a scorer has it.

        The idf is left for the weights to hold.
        """
        examples, rows = replace(self, repeats=repeats_of(words)), self.pool_rows
        records = np.minimum(examples.totals(rows, np.ones(len(rows))), len(rows))
        idf = 1 + np.log((len(rows) + 1) / (records + 1), dtype=np.float32)
        rarities = np.full(WORD_SLOTS, min(RARITY_STEPS * (1 + np.log(len(rows) + 1)), 255), np.uint8)
        is_word = np.append(False, self.used[1:] < WORD_SLOTS)
        rarities[self.used[is_word]] = np.minimum(RARITY_STEPS * idf[is_word], 255)
        idf[RARE] = 0
        return replace(examples, norms=norms_of(words, examples.repeats, rarities)), idf, rarities

    def sums(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each of these rows, the sum of its features' weights."""
        return _sums(self.features.indices, self.features.offsets, self.repeats, rows, weights)

    def scores(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.sums(rows, weights) / self.norms[rows]

    def totals(self, rows: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """For each feature, the sum of a row's amount over all its occurrences in these rows."""
        return _totals(self.features.indices, self.features.offsets, self.repeats, rows, amounts, len(self.used))

    def features_of(self, words: Distinct) -> tuple[np.ndarray, np.ndarray]:
        """Return each word's own feature, and its share of that feature's occurrences, since words may collide."""
        own = self.features.indices[words.firsts, WORD]
        return own, words.counts / np.bincount(own, words.counts)[own]

    def part(self, split: Split) -> SplitRows:
        def rows_of(text: Text, among: np.ndarray) -> np.ndarray:
            return among[is_among(self.owners[among], text.identities)]

        held_pool = rows_of(split.held_pool, self.pool_rows)
        if len(held_pool) < FEW_ROWS:  # two small halves would set two scales; and `--general` leaves none
            held_pool = self.pool_rows
        if len(distinct(self.owners[held_pool]).keys) < MIN_HELD_RECORDS:  # too few to set a scale by
            held_pool = np.concatenate([self.target_rows, self.pool_rows, self.gibberish_rows])
        return SplitRows(
            target=rows_of(split.target, self.target_rows),
            pool=np.append(rows_of(split.pool, self.pool_rows), self.gibberish_rows),
            held_target=rows_of(split.held_target, self.target_rows),
            held_pool=held_pool[spread(len(held_pool), HELD_ROWS)],
        )


def _cut_alike(strings: Strings, targets: int) -> tuple[Strings, np.ndarray]:
    """If one side is documents and the other sentences, cut the documents, so that length teaches nothing.

    Returns the pieces, and the record that each is from.
    """
    data, offsets = strings.data, strings.offsets
    boundary = offsets[targets]
    sizes = max(boundary // targets, 40), max((len(data) - boundary) // (len(strings) - targets), 40)
    if max(sizes) < max(4 * min(sizes), 400):
        return strings, np.arange(len(strings))
    stops = np.flatnonzero((data[1:] == LF) | (data[1:] == 32) & np.isin(data[:-1], list(b".!?"))) + 2
    stops = stops[(stops < boundary) == (sizes[0] > sizes[1])]
    stops = stops[np.diff(stops // min(sizes), prepend=0) > 0]
    pieces = Text(Strings(data, np.union1d(offsets, stops)))
    rows = np.flatnonzero(pieces.words.counts)
    return pieces.strings.take(rows), np.searchsorted(offsets, pieces.strings.offsets[rows], "right") - 1


def _gibberish(lines: int) -> Strings:
    letters = np.random.default_rng(0).choice(list("bcdfghjklmnpqrstvwxz     "), (lines, 60))
    return Strings.from_texts(map("".join, letters))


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
    least = max(share * len(records), MIN_RECORDS)
    records = list(filter(_MAY_HAVE_MARKER.search, records))
    if len(records) < least:
        return set()
    counts = Counter(match for record in records for match in set(re.findall(pattern, record)))
    return {match for match, count in counts.items() if count >= least}


@kernel
def _renumber(indices: np.ndarray, kept_below: int) -> np.ndarray:
    """In place; returns what each new number was. From `kept_below` up, features that occur once become RARE."""
    counts = np.zeros(SIZE, np.uint8)
    for index in indices:
        counts[index] += counts[index] < 2
    numbers, used, count = np.zeros(SIZE, np.uint32), np.zeros(SIZE + 1, np.uint32), RARE + 1
    for i, index in enumerate(indices):
        prefetch(numbers, indices[min(i + AHEAD, len(indices) - 1)])
        if numbers[index] == RARE and (counts[index] > 1 or index < kept_below):
            numbers[index], used[count] = count, index
            count += 1
        indices[i] = numbers[index]
    return used[:count].copy()


@inline
def prefetch_row(indices: np.ndarray, offsets: np.ndarray, repeats: np.ndarray, row: int) -> None:
    """A row is too short for the processor to see it coming."""
    first, end = offsets[row], offsets[row + 1]
    for i in range(TEMPLATES * first, TEMPLATES * end, LINE):
        prefetch(indices, i)
    prefetch(indices, TEMPLATES * end - 1)
    prefetch(repeats, first)
    prefetch(repeats, end - 1)


@kernel
def _sums(
    indices: np.ndarray, offsets: np.ndarray, repeats: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    sums = np.empty(len(rows))
    for n in range(len(rows)):
        prefetch_row(indices, offsets, repeats, rows[min(n + ROWS_AHEAD, len(rows) - 1)])
        total = 0.0
        for i in range(offsets[rows[n]], offsets[rows[n] + 1]):
            token = float32(0)
            for template in range(TEMPLATES):
                token += weights[indices[uint64(i), template]]
            total += token * AMOUNTS[repeats[uint64(i)]]
        sums[n] = total
    return sums


@kernel
def _totals(
    indices: np.ndarray, offsets: np.ndarray, repeats: np.ndarray, rows: np.ndarray, amounts: np.ndarray, size: int
) -> np.ndarray:
    totals = np.zeros(size, np.float32)
    for n in range(len(rows)):
        prefetch_row(indices, offsets, repeats, rows[min(n + ROWS_AHEAD, len(rows) - 1)])
        for i in range(offsets[rows[n]], offsets[rows[n] + 1]):
            amount = float32(amounts[n]) * AMOUNTS[repeats[uint64(i)]]
            for template in range(TEMPLATES):
                totals[indices[uint64(i), template]] += amount
    return totals
