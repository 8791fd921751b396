"""Target and pool as rows of hashed features, made fit for linear models to learn from."""

from dataclasses import dataclass, replace

import numpy as np
from numba import float32, uint64

from selector.formats.strings import LF, Strings
from selector.methods.base import Split
from selector.native import kernel, prefetch
from selector.text.counting import Distinct, distinct, is_among, spread
from selector.text.damping import AMOUNTS, RARITY_STEPS, WORD_SLOTS, norms_of, repeats_of
from selector.text.features import BASES, SIZE, TEMPLATES, WORD, Features
from selector.text.frames import without_frames
from selector.text.text import Text
from selector.text.tokens import Tokens

RARE = 0  # the number of all the features that are too rare to learn; it weighs nothing
MIN_HELD_RECORDS, FEW_ROWS = 10, 50
HELD_ROWS = 15_000
AHEAD = 64  # features


@dataclass(frozen=True)
class Part:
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

    def part(self, split: Split) -> Part:
        def rows_of(text: Text, among: np.ndarray) -> np.ndarray:
            return among[is_among(self.owners[among], text.identities)]

        held_pool = rows_of(split.held_pool, self.pool_rows)
        if len(held_pool) < FEW_ROWS:  # two small halves would set two scales; and `--general` leaves none
            held_pool = self.pool_rows
        if len(distinct(self.owners[held_pool]).keys) < MIN_HELD_RECORDS:  # too few to set a scale by
            held_pool = np.concatenate([self.target_rows, self.pool_rows, self.gibberish_rows])
        return Part(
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


@kernel
def _sums(
    indices: np.ndarray, offsets: np.ndarray, repeats: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    sums = np.empty(len(rows))
    for n in range(len(rows)):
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
        for i in range(offsets[rows[n]], offsets[rows[n] + 1]):
            amount = float32(amounts[n]) * AMOUNTS[repeats[uint64(i)]]
            for template in range(TEMPLATES):
                totals[indices[uint64(i), template]] += amount
    return totals
