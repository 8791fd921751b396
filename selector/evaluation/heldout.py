"""Held-out target text, and how well a subset stands in for it: its measures, and how much of that text it holds."""

import copy
from typing import Any

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import Excerpt, Limits
from selector.errors import DataError
from selector.methods.dsir import bucket_shares
from selector.native import chain_arrays, random_keys
from selector.progress import log
from selector.text.counting import distinct, frequencies, vocabulary_of
from selector.text.language_models import discounts_for
from selector.text.table import Table
from selector.text.tokens import END, Tokens

REFERENCE = Limits(50_000, 8 << 20)  # the pool sample behind the vocabulary
BLOCKS = 10
PSEUDO_COUNT = 0.1
MEASURES = ("perplexity", "coverage", "js", "kl_reduction")
PART_TOKENS = 500_000
CLASSES = 6  # counts from 0 to 4, which set the discounts, and higher ones
RUN = 8  # tokens; a power of two
LONG_STRETCH = 50  # tokens; a shorter part of a record may well be a stock phrase
SHORT_BY_CHANCE = 0.5  # of the different records that are shorter than a run
LEAK_SHARE = 0.01  # less is what texts of one kind have in common anyway
SLICE_TOKENS = 1 << 20
CURVE_TOKENS = 10_000_000
CURVE_POINTS = 11
HELD_OUT_SHARE = 0.2
Curve = list[dict[str, Any]]
Estimate = dict[str, float]  # a `value`, and the `low` and `high` ends of its 95% interval


class HeldOut:
    """Text to measure subsets by. Intervals are by a jackknife over its blocks, since neighbours share documents."""

    def __init__(self, words: Tokens, pool: Tokens) -> None:
        self.words = words
        # Fixed for all subsets, or the smallest would gain by calling more words unknown.
        self.vocabulary = vocabulary_of(words.hashes, pool.hashes)
        self._numbers = Table.of_rows(self.vocabulary)
        self._pool_buckets = bucket_shares(pool, PSEUDO_COUNT)

    def without(self, fingerprints: np.ndarray) -> "HeldOut | None":
        """Return the other held-out records, if there are any."""
        other = copy.copy(self)
        other.words = self.words.take(np.flatnonzero(~np.isin(self.words.fingerprints(), fingerprints)))
        return other if len(other.words) else None

    def numbered(self, words: Tokens) -> np.ndarray:
        """Return each token's place in the vocabulary, where END is 0 and all unknown words are 1."""
        numbers = self._numbers.rows(words.hashes)
        numbers[numbers < 0] = 1
        return numbers

    def perplexity(self, numbered: np.ndarray) -> Estimate:
        return {name: 2**bits for name, bits in jackknife(self.cross_entropies(numbered)).items()}

    def cross_entropies(self, numbered: np.ndarray) -> list[float]:
        """Return the bits per token under a trigram model of this text, for each of `jackknife_views`."""
        chances = _trigram_probabilities(numbered, self.numbered(self.words), len(self.vocabulary))
        bits, events = -np.add.reduceat(np.log2(chances), self.words.offsets[:-1]), self.words.counts + 1
        return [float(bits[rows].sum() / events[rows].sum()) for rows in jackknife_views(len(self.words))]

    def measure(self, subset: Tokens) -> dict[str, Any]:
        from selector.divergence.formulas import js  # that package is slow to import

        shares = Table.of_weights(*frequencies(subset))
        gains = np.log(bucket_shares(subset, PSEUDO_COUNT) / self._pool_buckets)
        values = []
        for view in map(self.words.take, jackknife_views(len(self.words))):
            words, p = frequencies(view)
            q = shares.weights(words).astype(float)
            elsewhere = max(1 - q.sum(), 0)  # the subset's words that this text lacks count as one
            values.append(((q > 0).mean(), js(np.append(q, elsewhere), np.append(p, 0)), bucket_shares(view) @ gains))
        estimates = [self.perplexity(self.numbered(subset)), *(jackknife(list(each)) for each in zip(*values))]
        return _size_of(subset) | {"measures": dict(zip(MEASURES, estimates))}

    def curve(self, ranked: Tokens) -> Curve:
        """Measure perplexity as the size halves. The smallest size comes first."""
        halves = (ranked.head(ranked.counts.sum() / 2**n) for n in range(CURVE_POINTS))
        heads = {len(head): head for head in halves if len(head)}.values()
        return [_size_of(head) | {"perplexity": self.perplexity(self.numbered(head))} for head in reversed(heads)]


def split_target(target: Excerpt) -> tuple[Excerpt, Excerpt]:
    """Return the part to fit on, and the part to hold out."""
    kept = round(len(target) * (1 - HELD_OUT_SHARE))
    hashes = target.sides[0].fingerprints
    fresh = kept + np.flatnonzero(~np.isin(hashes[kept:], hashes[:kept]))
    if not len(fresh):
        raise DataError("the target is too small or repetitive to hold a part out; give more of it")
    return target.take(np.arange(kept)), target.take(fresh)


def read_reference(pool: Corpus, seed: int) -> Excerpt:
    return Excerpt.read(pool, "pool", seed, REFERENCE)


def shuffled(words: Tokens, seed: int) -> Tokens:
    return words.take(np.argsort(random_keys(np.arange(len(words)), seed, b"control")))


def best_point(curve: Curve) -> dict[str, Any]:
    return min(curve, key=lambda point: point["perplexity"]["value"])


def _size_of(words: Tokens) -> dict[str, Any]:
    return {"records": len(words), "tokens": int(words.counts.sum())}


def jackknife_views(size: int) -> list[np.ndarray]:
    """Return all the rows, and then those without each block."""
    rows, count = np.arange(size), min(BLOCKS, size)
    return [rows, *(rows[rows * count // size != block] for block in range(count) if count > 1)]


def jackknife(values: list[float]) -> Estimate:
    """The value on the whole, and then without each block."""
    from scipy.special import stdtrit

    whole, *others = map(float, values)
    margin = float(stdtrit(len(others) - 1, 0.975) * np.sqrt((len(others) - 1) * np.var(others))) if others else 0.0
    return {"value": whole, "low": whole - margin, "high": whole + margin}


class _Order:
    """What the n-grams of one order say of each held-out token."""

    def __init__(self, tokens: int, bits: int) -> None:
        self._bits = bits
        self._counts, self._totals = np.zeros((2, tokens), np.int32)  # of the token's n-gram, and of its context
        self._followers = np.zeros((3, tokens), np.int32)  # the words that follow that context once, twice, more often
        self._classes = np.zeros(CLASSES, np.int64)

    def add(self, keys: np.ndarray, counts: np.ndarray, places: np.ndarray, wanted: np.ndarray) -> None:
        """Take all the n-grams of some contexts, as sorted keys. The held-out tokens at `places` have `wanted`."""
        if not len(keys):
            return
        self._classes += np.bincount(np.minimum(counts, CLASSES - 1), minlength=CLASSES)
        nearest = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        self._counts[places] = counts[nearest] * (keys[nearest] == wanted)
        contexts = keys >> self._bits
        starts, ends = (np.searchsorted(contexts, wanted >> self._bits, side) for side in ("left", "right"))
        running = np.zeros(len(keys) + 1, np.int32)
        for sums, values in zip([self._totals, *self._followers], [counts, counts == 1, counts == 2, counts > 2]):
            np.cumsum(values, dtype=np.int32, out=running[1:])
            sums[places] = running[ends] - running[starts]

    def interpolated(self, lower: np.ndarray | float) -> np.ndarray:
        discounts = discounts_for(self._classes)
        kept = self._counts - discounts[np.minimum(self._counts, 3)]
        spare = sum(discount * words for discount, words in zip(discounts[1:], self._followers))
        return np.where(self._totals > 0, (kept + spare * lower) / np.maximum(self._totals, 1), lower)


class _Trigrams:
    """A text's trigrams in 2**`shift` parts. A key holds the rest of the middle word, the first word and the last."""

    def __init__(self, words: np.ndarray, bits: int, shift: int) -> None:
        self._words, self._bits, self._shift = words, bits, shift
        self._parts = np.roll(words.astype(np.uint16), 1)  # a text ends in END, which so comes before its start too
        self._parts &= (1 << shift) - 1

    def places(self, part: int) -> np.ndarray:
        return np.flatnonzero(self._parts == part)

    def keys(self, places: np.ndarray) -> np.ndarray:
        middle = self._words[places - 1].astype(np.int64)
        first = self._words.take(places - 2, mode="wrap") * (middle != 0)  # no context reaches into another record
        return ((middle >> self._shift << self._bits | first) << self._bits) | self._words[places]


def _trigram_probabilities(training: np.ndarray, heldout: np.ndarray, vocabulary: int) -> np.ndarray:
    """Return each held-out token's probability under a trigram model, without building the model.

    They are those of `language_models.estimate`, in far less memory. A trigram and its last bigram share a middle
    word, so the training text is counted a few middle words at a time, and only what the held-out text needs is kept.
    Texts are words' numbers below `vocabulary`, and 0 ends each record.
    """
    bits = vocabulary.bit_length()
    shift = max((len(training) // PART_TOKENS).bit_length(), 3 * bits - 63)
    last_word = (1 << bits) - 1

    def without_first(keys: np.ndarray) -> np.ndarray:
        return keys >> 2 * bits << bits | keys & last_word

    seen, held = _Trigrams(training, bits, shift), _Trigrams(heldout, bits, shift)
    unigrams, bigrams, trigrams = (_Order(len(heldout), bits) for _ in range(3))
    preceders = np.zeros(vocabulary, np.int64)
    for part in range(1 << shift):
        keys, counts = np.unique(seen.keys(seen.places(part)), return_counts=True)
        places = held.places(part)
        wanted = held.keys(places)
        # A record's first word has no trigram. Its bigram counts each time, where others count the words before them.
        openers = np.searchsorted(keys, last_word, "right") if part == 0 else 0
        trigrams.add(keys[openers:], counts[openers:], places, wanted)
        pairs, pair_counts = np.unique(without_first(keys), return_counts=True)
        pair_counts[:openers] = counts[:openers]
        bigrams.add(pairs, pair_counts, places, without_first(wanted))
        preceders += np.bincount(pairs & last_word, minlength=vocabulary)
    unigrams.add(np.arange(vocabulary), preceders, np.arange(len(heldout)), heldout)
    return trigrams.interpolated(bigrams.interpolated(unigrams.interpolated(1 / vocabulary)))


def check_leak(heldout: Tokens, subset: Tokens, name: str) -> dict[str, Any]:
    """Return how many held-out records the subset has, whole or in a long stretch, and their share of the tokens."""
    owners = np.repeat(np.arange(len(heldout)), heldout.counts + 1)
    is_word = heldout.hashes != END
    is_covered = _covered(heldout, subset)
    stretches = np.cumsum(~is_covered)
    lengths = np.bincount(stretches, is_covered)[stretches]
    is_leaked = is_covered & (lengths >= np.minimum(heldout.counts[owners], LONG_STRETCH))
    is_leaked |= _short_copies(heldout, subset)[owners] & is_word
    records, share = len(np.unique(owners[is_leaked])), float(is_leaked.sum() / is_word.sum())
    if share >= LEAK_SHARE:
        log.warning(
            f"{name} holds {share:.0%} of the held-out text ({records:,} of its {len(heldout):,} "
            "records, whole or in part), which flatters its measures; hold out other text, or select with --exclude"
        )
    return {"records": records, "share": share}


def _covered(heldout: Tokens, subset: Tokens) -> np.ndarray:
    """Return a mask of the held-out tokens that lie in a run which the subset has too."""
    to_end = np.repeat(heldout.offsets[1:] - 1, heldout.counts + 1) - np.arange(len(heldout.hashes))
    starts = np.flatnonzero(to_end >= RUN)
    runs = distinct(_runs(heldout.hashes)[starts])
    table, is_shared = Table.of_rows(runs.keys), np.zeros(len(runs.keys), bool)
    for start in range(0, len(subset.hashes), SLICE_TOKENS):
        rows = table.rows(_runs(subset.hashes[start : start + SLICE_TOKENS + RUN - 1]))
        is_shared[rows[rows >= 0]] = True
    shared, is_covered = starts[is_shared[runs.ids]], np.zeros(len(heldout.hashes), bool)
    for offset in range(RUN):
        is_covered[shared + offset] = True
    return is_covered


def _runs(hashes: np.ndarray) -> np.ndarray:
    """Return a hash of the run that starts at each place, as far as one fits."""
    length = 1
    while length < RUN:
        hashes = chain_arrays(hashes[:-length], hashes[length:])
        length *= 2
    return hashes


def _short_copies(heldout: Tokens, subset: Tokens) -> np.ndarray:
    """Return a mask of the short records that the subset has. A few, such as "Thank you.", would prove nothing."""
    prints, is_short = heldout.fingerprints(), heldout.counts < RUN
    is_copy = is_short & np.isin(prints, subset.fingerprints()[subset.counts < RUN])
    found, different = (len(np.unique(prints[mask])) for mask in (is_copy, is_short))
    return is_copy & (found > max(SHORT_BY_CHANCE * different, 2))
