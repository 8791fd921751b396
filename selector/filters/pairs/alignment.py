"""Word alignment: IBM Model 1 in both directions, with a preference for words at like places (as in Model 2).

A word is compared only with those near its place in the other side, so the cost is linear in a pair's length.
"""

from dataclasses import dataclass

import numpy as np
from numba import int64, uint64

from selector.native import GOLDEN, chain, inline, kernel, load_word
from selector.text.counting import distinct
from selector.text.text import Text
from selector.text.tokens import Tokens

STEM_CHARACTERS = 5
REACH = 10  # words to either side of the diagonal
PULL = 0.15  # a link's prior weight is 1 / (1 + PULL * its distance from the diagonal)
UNALIGNED = 2e-4  # the weight of a word's having no counterpart
SMOOTHING = 20.0  # added to each word's count, or rare words would claim every word that they meet
ROUNDS = 5
SURE = 0.1  # a link needs this product of the two directions' probabilities


def stems(text: Text) -> Tokens:
    """Return the first few characters of each token, which most of a word's forms share, as do many loan words."""
    spans = text.spans
    return Tokens(_stems(spans.folded, spans.starts, spans.ends), spans.offsets)


@dataclass(frozen=True)
class Links:
    """Tokens that translate each other, as their positions in the two sides' `hashes`."""

    first: np.ndarray
    second: np.ndarray


@dataclass(frozen=True)
class Candidates:
    """Every two tokens that are near enough to be linked."""

    first: np.ndarray  # positions in the sides' `hashes`
    second: np.ndarray
    keys: np.ndarray  # of the two words together

    @classmethod
    def of(cls, first: Tokens, second: Tokens) -> "Candidates":
        return cls(*_candidates(first.hashes, first.offsets, second.hashes, second.offsets))


def align(first: Tokens, second: Tokens) -> Links:
    """Learn word translations from these pairs by EM, and return the links on which the two directions agree."""
    near = Candidates.of(first, second)
    entries = distinct(near.keys)
    places = near.first, near.second
    del near
    priors = _priors(*places, first.offsets, second.offsets)
    agreed = np.ones(len(priors), np.float32)
    for given, at_given, at_produced in ((first, *places), (second, *places[::-1])):
        words = distinct(given.hashes).ids[at_given[entries.firsts]]
        agreed *= link_probabilities(entries.ids, words, at_produced, priors)
    sure = agreed > SURE
    return Links(places[0][sure], places[1][sure])


def link_probabilities(entries: np.ndarray, words: np.ndarray, produced: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Run EM in one direction, and return each candidate link's probability.

    Candidate c would explain the token `produced[c]` by row `entries[c]` of the table of translations. `words` has the
    word that each row translates.
    """
    table = np.full(len(words), 0.01, np.float32)
    shares = np.empty(len(entries), np.float32)
    for _ in range(ROUNDS):
        counts = _expect(entries, produced, priors, table, shares)
        totals = np.bincount(words, counts) + SMOOTHING
        table = counts / totals.astype(np.float32)[words]
    _expect(entries, produced, priors, table, shares)
    return shares


@inline
def band(place: int, length: int, other_length: int) -> tuple[int, int]:
    """The range of places in the other side that the token at `place` may be linked to."""
    centre = (2 * place + 1) * other_length // (2 * length)
    return max(centre - REACH, 0), min(centre + REACH + 1, other_length)


@kernel
def _stems(folded: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    out = np.empty(len(starts), np.uint64)
    for i in range(len(out)):
        start, size = int64(starts[i]), int64(ends[i]) - int64(starts[i])
        lead = folded[start]
        width = 1 if lead < 0xC4 else 2 if lead < 0xE0 else 3  # of the script's letters; Latin ones count as one byte
        size = min(size, STEM_CHARACTERS * width)
        kept = uint64(2**64 - 1) >> uint64(64 - 8 * min(size, 8))
        head, tail = load_word(folded, start) & kept, load_word(folded, start + max(size - 8, 0)) & kept
        out[i] = chain(chain(head, GOLDEN), tail)
    return out


@kernel
def _candidates(
    first: np.ndarray, first_offsets: np.ndarray, second: np.ndarray, second_offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    most = len(first) * (2 * REACH + 1)
    at_first, at_second, keys = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most, np.uint64)
    count = 0
    for row in range(len(first_offsets) - 1):
        start, other_start = first_offsets[row], second_offsets[row]
        length, other_length = first_offsets[row + 1] - start - 1, second_offsets[row + 1] - other_start - 1
        for place in range(length):
            low, high = band(place, length, other_length)
            for j in range(other_start + low, other_start + high):
                at_first[count], at_second[count] = start + place, j
                keys[count] = chain(first[start + place], second[j])
                count += 1
    return at_first[:count], at_second[:count], keys[:count]


@kernel
def _priors(
    at_first: np.ndarray, at_second: np.ndarray, first_offsets: np.ndarray, second_offsets: np.ndarray
) -> np.ndarray:
    out, row = np.empty(len(at_first), np.float32), 0
    for c in range(len(out)):
        while at_first[c] >= first_offsets[row + 1]:
            row += 1
        stretch = (second_offsets[row + 1] - second_offsets[row] - 1) / (
            first_offsets[row + 1] - first_offsets[row] - 1
        )
        distance = abs((at_first[c] - first_offsets[row] + 0.5) * stretch - (at_second[c] - second_offsets[row] + 0.5))
        out[c] = 1 / (1 + PULL * distance)
    return out


@kernel
def _expect(
    entries: np.ndarray, produced: np.ndarray, priors: np.ndarray, table: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """The E step. It fills `shares` with each link's probability, and returns their sums by row of the table."""
    totals = np.full(produced.max() + 1, UNALIGNED, np.float32)
    for c in range(len(entries)):
        shares[c] = priors[c] * table[entries[c]]
        totals[produced[c]] += shares[c]
    counts = np.zeros(len(table), np.float32)
    for c in range(len(entries)):
        shares[c] /= totals[produced[c]]
        counts[entries[c]] += shares[c]
    return counts
