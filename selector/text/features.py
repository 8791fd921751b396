"""Hashed features for linear models. They come from a token's bytes, so unseen words have them too.

A token's shape is the kind of its first character, the kinds of the rest, and whether a space comes before it.
A punctuation mark is its own shape. In damped sums, a word counts less each time that it recurs: n times weigh
1 + log n.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import float32, int64, uint64

from selector.native import GOLDEN, LANES, SCRAMBLE, STAGE, add_lanes, empty, inline, kernel, load_word, prefetch, zeros
from selector.text.sweeping import AHEAD, Sweeper, next_block
from selector.text.text import Text
from selector.text.tokens import ALL_BITS, ALONE, END, Spans, Tokens

# Each template has its own region of the weights: word, word with shape, word pair, prefix, suffix, shape pair.
BITS = np.array([18, 18, 20, 16, 16, 15])
BASES = np.concatenate([[0], np.cumsum(1 << BITS)])
WORD, SHAPED_WORD, PAIR, PREFIX, SUFFIX, SHAPE_PAIR = range(len(BITS))
TEMPLATES, SIZE = len(BITS), int(BASES[-1])
BYTE = np.uint64(0xFF)

WORD_SLOTS = 1 << int(BITS[WORD])
RARITY_STEPS = 16  # to a unit of idf, so that it fits in a byte
PADDING = 12.0  # every record is as if it had one more rare word, since a few words prove little
_TOTALS = np.append(0, 1 + np.log(np.arange(1, 256)))
# By how often a word came before in its record: what it adds to its total, and to that total's square.
AMOUNTS, SQUARES = (np.append(np.diff(each), 0).astype(np.float32) for each in (_TOTALS, _TOTALS**2))


@dataclass(frozen=True)
class Features:
    """Record i has the rows indices[offsets[i] : offsets[i + 1]], one per token and one for its end."""

    indices: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, text: Text) -> "Features":
        return cls(_features(text.spans, text.words.hashes), text.spans.offsets)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)


def record_weights(text: Text, weights: np.ndarray) -> np.ndarray:
    """For each record, the sum of its features' weights, which are integers."""
    sums = text.swept_sums(weights)
    return _sum_features(text.spans, text.words.hashes, weights) if sums is None else sums


def feature_sweeper(weights: np.ndarray) -> Sweeper:
    return Sweeper(_sweep_features, [weights], lambda: (weights,))


def joint_matrix(weights: list[np.ndarray]) -> np.ndarray:
    """A row for each feature and a column for each model, with spare columns that fill the last vector."""
    matrix = np.zeros((SIZE, -(-len(weights) // LANES) * LANES), np.int8)
    for start in range(0, SIZE, 4096):  # in steps that stay in the cache
        matrix[start : start + 4096, : len(weights)] = np.transpose([each[start : start + 4096] for each in weights])
    return matrix


def joint_record_weights(text: Text, matrix: np.ndarray, models: int) -> np.ndarray:
    """A row of `record_weights` for each of the models of a `joint_matrix`, from one look-up of each feature."""
    totals = np.zeros((models, len(text)), np.int64)
    _add_joint_weights(text.spans, text.words.hashes, matrix, totals)
    return totals


def slots_of(hashes: np.ndarray) -> np.ndarray:
    """Where these words' rarities are, as are their own features."""
    return hashes * SCRAMBLE >> np.uint64(64 - BITS[WORD])


def repeats_of(tokens: Tokens) -> np.ndarray:
    """For each token, how often its word came before in its record, up to 255."""
    return _repeats(tokens.hashes, tokens.offsets)


def norms_of(tokens: Tokens, repeats: np.ndarray, rarities: np.ndarray) -> np.ndarray:
    """Each record's length as a vector of its words, which have these `rarities` by their slots."""
    return np.hypot(_norms(tokens.hashes, tokens.offsets, repeats, rarities) / RARITY_STEPS, PADDING)


def damped_sums(text: Text, repeats: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`weights` has a row for each feature. The result has one for each record, and the same columns."""
    sums = np.zeros((len(text), weights.shape[1]))
    _add_damped(text.spans, text.words.hashes, repeats, weights, sums)
    return sums


@inline
def feature_index(template: int, key: np.uint64) -> np.uint64:
    return (key * SCRAMBLE >> uint64(64 - BITS[template])) + uint64(BASES[template])


@kernel
def _fill_stage(spans: Spans, hashes: np.ndarray, first: int, work: np.ndarray, out: np.ndarray) -> int:
    """out[template, i] for up to STAGE tokens from `first`; returns how many. `work` carries over between stages."""
    folded, kinds, starts, ends, _ = spans
    starts, ends, words = starts[first : first + STAGE], ends[first : first + STAGE], hashes[first : first + STAGE]
    size = len(words)
    heads, tails, shapes, before = work[0], work[1], work[2], work[3]
    shapes[0], before[0] = (shapes[STAGE], before[STAGE]) if first else (uint64(0), END)
    shapes, before_next = shapes[1:], before[1:]
    for i in range(size):  # the loads are kept apart from the arithmetic, which then vectorises
        heads[i], shapes[i] = load_word(folded, starts[i]), load_word(kinds, starts[i])
    for i in range(size):
        tails[i] = max(int64(ends[i]) - 8, int64(starts[i]))
    for i in range(size):
        tails[i] = load_word(folded, tails[i])
    for i in range(size):
        spare = uint64(64 - 8 * min(int64(ends[i]) - int64(starts[i]), 8))
        heads[i] &= ALL_BITS >> spare
        shapes[i] &= ALL_BITS >> spare
        tails[i] <<= spare
    before_next[0] = kinds[max(int64(starts[0]) - 1, 0)]  # for now, whether anything but space comes before a token
    later_starts, touches = starts[1:], before_next[1:]
    for i in range(size - 1):
        touches[i] = ends[i] == later_starts[i]
    for i in range(size):
        head, wide = heads[i], heads[i] & uint64(0x80) != 0  # affixes are three ASCII bytes, or six others
        rest = shapes[i] >> uint64(8)
        rest |= rest >> uint64(32)
        rest |= rest >> uint64(16)
        kind = shapes[i] & BYTE
        spaced = before_next[i] == 0
        shape = kind | ((rest | rest >> uint64(8)) & BYTE) << uint64(8) | uint64(wide) << uint64(16)
        shape |= uint64(spaced) << uint64(17) | (head & BYTE if (kind == ALONE) & ~wide else uint64(0)) << uint64(18)
        shapes[i] = shape
        heads[i] = head & (uint64(2**48 - 1) if wide else uint64(2**24 - 1))
        tails[i] = tails[i] >> (uint64(16) if wide else uint64(40))
    for i in range(size):
        before_next[i] = words[i]
    earlier_shapes = work[2]
    for i in range(size):  # a line's first token counts as spaced wherever the line is in its buffer
        shapes[i] |= uint64(before[i] == END) << uint64(17)
        shapes[i] = uint64(0) if words[i] == END else shapes[i]
    for i in range(size):
        out[0, i] = feature_index(0, words[i])
    for i in range(size):
        out[1, i] = feature_index(1, words[i] ^ shapes[i])
    for i in range(size):
        out[2, i] = feature_index(2, words[i] + before[i] * GOLDEN)
    for i in range(size):
        out[3, i] = feature_index(3, heads[i])
    for i in range(size):
        out[4, i] = feature_index(4, tails[i])
    for i in range(size):
        out[5, i] = feature_index(5, shapes[i] + earlier_shapes[i] * GOLDEN)
    return size


@kernel
def _features(spans: Spans, hashes: np.ndarray) -> np.ndarray:
    indices = np.empty((len(hashes), TEMPLATES), np.uint32)
    work, stage = np.empty((4, STAGE + 1), np.uint64), np.empty((TEMPLATES, STAGE), np.uint32)
    for first in range(0, len(hashes), STAGE):
        for i in range(_fill_stage(spans, hashes, first, work, stage)):
            for template in range(TEMPLATES):
                indices[first + i, template] = stage[template, i]
    return indices


@kernel
def _sum_features(spans: Spans, hashes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """By differences of a running total, so that no branch depends on a record's length."""
    offsets = spans.offsets
    totals, running = np.zeros(len(offsets), np.int64), np.empty(STAGE, np.int64)
    work, stage = np.empty((4, STAGE + 1), np.uint64), np.empty((TEMPLATES, STAGE), np.uint32)
    total, row = 0, 1
    for first in range(0, len(hashes), STAGE):
        size = _fill_stage(spans, hashes, first, work, stage)
        for i in range(size):
            for template in range(TEMPLATES):
                total += weights[stage[template, i]]
            running[i] = total
        while row < len(offsets) and offsets[row] <= first + size:
            totals[row] = running[offsets[row] - first - 1]
            row += 1
    return totals[1:] - totals[:-1]


@kernel
def _sweep_features(data: np.ndarray, offsets: np.ndarray, cutting: Any, swept: Any, weights: np.ndarray) -> None:
    first, sums = int64(0), swept[-1][0]
    while first < len(sums):
        end, spans, hashes = next_block(data, offsets, first, cutting, swept)
        own = _sum_features(spans, hashes, weights)
        for row in range(len(own)):
            sums[first + row] = own[row]
        first = end


@kernel
def _add_joint_weights(spans: Spans, hashes: np.ndarray, matrix: np.ndarray, totals: np.ndarray) -> None:
    """By differences of running totals too. They start again at each stage, and so fit in 32 bits."""
    offsets, width, flat = spans.offsets, matrix.shape[1], matrix.ravel()
    running, before = np.empty(STAGE * LANES, np.int32), np.empty(LANES, np.int32)
    work, stage = np.empty((4, STAGE + 1), np.uint64), np.empty((TEMPLATES, STAGE), np.uint32)
    first_row = row = 0
    for first in range(0, len(hashes), STAGE):
        size = _fill_stage(spans, hashes, first, work, stage)
        for lane in range(0, width, LANES):
            running[:] = 0
            for i in range(-AHEAD, size):
                if i + AHEAD < size:
                    for template in range(TEMPLATES):
                        prefetch(flat, stage[template, uint64(i + AHEAD)] * width + lane)
                if i < 0:
                    continue
                rows = (
                    stage[0, i] * width + lane,
                    stage[1, i] * width + lane,
                    stage[2, i] * width + lane,
                    stage[3, i] * width + lane,
                    stage[4, i] * width + lane,
                    stage[5, i] * width + lane,
                )
                add_lanes(flat, rows, running, i * LANES)
            for at in range(LANES, size * LANES):
                running[uint64(at)] += running[uint64(at - LANES)]
            before[:], row = 0, first_row
            while row < len(offsets) - 1 and offsets[row] < first + size:
                last = (min(offsets[row + 1] - first, size) - 1) * LANES
                for model in range(min(LANES, len(totals) - lane)):
                    totals[uint64(lane + model), uint64(row)] += running[uint64(last + model)] - before[model]
                    before[model] = running[uint64(last + model)]
                row += 1
        first_row = row - (offsets[row] > first + size)


@kernel
def _repeats(hashes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    repeats, seen = empty(len(hashes), np.uint8), zeros(WORD_SLOTS, np.uint8)
    for row in range(len(offsets) - 1):
        for i in range(offsets[row], offsets[row + 1]):
            slot = feature_index(0, hashes[uint64(i)])
            repeats[uint64(i)] = seen[slot]
            seen[slot] += seen[slot] < 255
        for i in range(offsets[row], offsets[row + 1]):
            seen[feature_index(0, hashes[uint64(i)])] = 0
    return repeats


@kernel
def _norms(hashes: np.ndarray, offsets: np.ndarray, repeats: np.ndarray, rarities: np.ndarray) -> np.ndarray:
    norms = empty(len(offsets) - 1, np.float64)
    for row in range(len(norms)):
        total = 0.0
        for i in range(offsets[row], offsets[row + 1]):
            rarity = float32(rarities[feature_index(0, hashes[uint64(i)])])
            total += rarity * rarity * SQUARES[repeats[uint64(i)]]
        norms[row] = np.sqrt(total)
    return norms


@kernel
def token_steps(spans: Spans, hashes: np.ndarray, weights: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each token, the sum of its features' weights in that one of their columns."""
    work, stage = np.empty((4, STAGE + 1), np.uint64), np.empty((TEMPLATES, STAGE), np.uint32)
    steps = zeros(len(hashes), np.int16)
    for first in range(0, len(hashes), STAGE):
        for i in range(_fill_stage(spans, hashes, first, work, stage)):
            for template in range(TEMPLATES):
                steps[uint64(first + i)] += weights[stage[template, i], columns[uint64(first + i)]]
    return steps


@kernel
def _add_damped(spans: Spans, hashes: np.ndarray, repeats: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    work, stage = np.empty((4, STAGE + 1), np.uint64), np.empty((TEMPLATES, STAGE), np.uint32)
    offsets, own, first_row = spans.offsets, empty(STAGE, np.float32), 0
    for first in range(0, len(hashes), STAGE):
        size = _fill_stage(spans, hashes, first, work, stage)
        for column in range(weights.shape[1]):
            for i in range(size):  # apart from the adding up, so that the cache misses overlap
                steps = 0
                for template in range(TEMPLATES):
                    steps += weights[stage[template, i], column]
                own[i] = float32(steps) * AMOUNTS[repeats[uint64(first + i)]]
            row = first_row
            while row < len(sums) and offsets[row] < first + size:
                total = sums[row, column]
                for i in range(max(offsets[row] - first, 0), min(offsets[row + 1] - first, size)):
                    total += own[uint64(i)]
                sums[row, column] = total
                row += 1
        while first_row < len(sums) and offsets[first_row + 1] <= first + size:
            first_row += 1
