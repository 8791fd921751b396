"""Interpolated modified Kneser-Ney, as KenLM's lmplz estimates it with --discount_fallback."""

from collections.abc import Sequence

import numpy as np

from selector.native import chain_arrays
from selector.text.backoff import BackoffModel, Level
from selector.text.counting import distinct, previous
from selector.text.table import Table
from selector.text.tokens import Tokens

MAX_ORDER = 6
FALLBACK_DISCOUNTS = np.array([0.0, 0.5, 1.0, 1.5])
BLOCK_TOKENS = 1 << 18


def estimate(texts: Sequence[Tokens], vocabulary: np.ndarray, order: int, context: float = 1.0) -> list[BackoffModel]:
    """One model per text. All list the n-grams of every text, so that they can be subtracted or mixed row by row.

    `vocabulary` starts with END and UNKNOWN, which other words count as. With a `context` below 1, what the words
    before say counts only so much, and plain word frequencies get the rest.
    """
    numbers = Table.of_rows(vocabulary)
    words = np.concatenate([numbers.rows(text.hashes) for text in texts])
    words[words < 0] = 1
    bounds = np.cumsum([0, *(len(text.hashes) for text in texts)])

    root = np.zeros(len(vocabulary), np.int32)
    levels, opens_line = [Level(vocabulary, root, root)], [np.zeros(len(vocabulary), bool)]
    counts = [_count_by_text(words, bounds, len(vocabulary))]
    rows = words  # at each position, the row of the n-gram that ends there; -1 if the line is too short
    for n in range(2, order + 1):
        # A bigram may start with END, as <s>. A longer n-gram may not have one in its middle.
        prefixes = previous(rows, 0) if n == 2 else np.where(previous(words, 0) == 0, -1, previous(rows, -1))
        level, rows = _next_level(levels[-1].keys, vocabulary, prefixes, words, rows)
        levels.append(level)
        opens_line.append(level.prefix == 0 if n == 2 else opens_line[-1][level.prefix])
        counts.append(_count_by_text(rows, bounds, len(level.keys)))
        del prefixes
    del words, rows
    return [_smooth(levels, _adjust(levels, list(raw), opens_line), raw[0], context) for raw in zip(*counts)]


def _next_level(
    shorter: np.ndarray, vocabulary: np.ndarray, prefixes: np.ndarray, words: np.ndarray, suffixes: np.ndarray
) -> tuple[Level, np.ndarray]:
    """The n-grams that are one word longer, and the row of the one at each position that has a prefix."""
    has_prefix = prefixes >= 0
    if not has_prefix.all():
        level, some = _next_level(shorter, vocabulary, prefixes[has_prefix], words[has_prefix], suffixes[has_prefix])
        rows = np.full(len(words), -1, np.int32)
        rows[has_prefix] = some
        return level, rows
    keys = np.empty(len(words), np.uint64)
    for start in range(0, len(keys), BLOCK_TOKENS):  # or the steps between would take three times the memory
        block = slice(start, start + BLOCK_TOKENS)
        keys[block] = chain_arrays(shorter[prefixes[block]], vocabulary[words[block]])
    grams = distinct(keys)
    return Level(grams.keys, prefixes[grams.firsts], suffixes[grams.firsts]), grams.ids


def _count_by_text(rows: np.ndarray, bounds: np.ndarray, size: int) -> list[np.ndarray]:
    return [np.bincount(part[part >= 0], minlength=size) for part in np.split(rows, bounds[1:-1])]


def _adjust(levels: list[Level], counts: list[np.ndarray], opens_line: list[np.ndarray]) -> list[np.ndarray]:
    """Below the top order, an n-gram counts the distinct words seen before it, unless none can be."""
    adjusted = [
        np.where(opens, raw, np.bincount(longer.suffix[longer_raw > 0], minlength=len(raw)))
        for raw, opens, longer, longer_raw in zip(counts, opens_line, levels[1:], counts[1:])
    ]
    return [*adjusted, counts[-1]]


def _discounts(counts: np.ndarray) -> np.ndarray:
    """What is taken from a count of 0, 1, 2, and 3 or more."""
    return discounts_for(np.bincount(np.minimum(counts, 5), minlength=6))


def discounts_for(t: np.ndarray) -> np.ndarray:
    """The same, from how many n-grams have each count."""
    if not t[1:4].all():
        return FALLBACK_DISCOUNTS
    k = np.arange(1, 4)
    discounts = k - (k + 1) * t[1] / (t[1] + 2 * t[2]) * t[2:5] / t[1:4]
    # lmplz accepts a discount of 0, which can leave unseen words no probability at all.
    return np.concatenate([[0.0], discounts]) if (discounts > 0).all() else FALLBACK_DISCOUNTS


def _smooth(levels: list[Level], counts: list[np.ndarray], frequencies: np.ndarray, context: float) -> BackoffModel:
    uniform = np.array([1 / len(levels[0].keys)])
    continuing, plain = (_interpolate(levels[0], each, uniform, 1.0)[0] for each in (counts[0], frequencies))
    probability, backoff = [context * continuing + (1 - context) * plain], []
    for level, count in zip(levels[1:], counts[1:]):
        own, spare = _interpolate(level, count, probability[-1], context)
        probability.append(own)
        backoff.append(spare)
    return BackoffModel(levels, probability, [*backoff, np.ones(len(probability[-1]))])


def _interpolate(level: Level, count: np.ndarray, lower: np.ndarray, trust: float) -> tuple[np.ndarray, np.ndarray]:
    """Each n-gram's probability, and the share that each context leaves to the order below."""
    kept = trust * (count - _discounts(count)[np.minimum(count, 3)])
    total = np.maximum(np.bincount(level.prefix, count, len(lower)), 1)
    spare = 1 - np.bincount(level.prefix, kept, len(lower)) / total
    return kept / total[level.prefix] + spare[level.prefix] * lower[level.suffix], spare
