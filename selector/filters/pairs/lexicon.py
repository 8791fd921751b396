"""A bilingual word list, counted from aligned pairs, and how well it accounts for the words of any pair."""

from dataclasses import dataclass

import numpy as np
from numba import float32, uint32

from selector.filters.pairs.alignment import REACH, align, band
from selector.native import chain, chain_arrays, kernel
from selector.text.counting import distinct
from selector.text.table import Table, look_up
from selector.text.tokens import Tokens

RUN = 64  # tokens whose candidates are looked up together


@dataclass(frozen=True)
class Words:
    """What is known of each token of one side. Records' ends count as tokens."""

    count: np.ndarray  # the number of other pairs that have the word
    link_rate: np.ndarray  # the share of those in which it had a counterpart
    match: np.ndarray  # from 0 to 1: how surely a word near its place in the other side translates it


@dataclass(frozen=True)
class Vocabulary:
    rows: Table
    counts: np.ndarray  # of pairs. Both arrays end with a 0, for absent words
    linked: np.ndarray

    @classmethod
    def of(cls, side: Tokens, linked_places: np.ndarray) -> "Vocabulary":
        words = distinct(side.hashes)
        in_pair = _in_pair(side, np.arange(len(side.hashes)), side.hashes)
        everywhere = distinct(in_pair).firsts
        linked = linked_places[distinct(in_pair[linked_places]).firsts]
        counts = (np.bincount(words.ids[places], minlength=len(words.keys) + 1) for places in (everywhere, linked))
        return cls(Table.of_rows(words.keys), *(each.astype(np.float32) for each in counts))


@dataclass(frozen=True)
class Lexicon:
    """Counts are of pairs, so that a pair that was learned from can be left out by taking 1 from each.

    Without that, the rare words of a misaligned pair would have been learned as translations of each other.
    """

    links: Table  # for two words, the number of pairs in which they were linked
    first: Vocabulary
    second: Vocabulary
    learned_from: Table

    @classmethod
    def learn(cls, first: Tokens, second: Tokens) -> "Lexicon":
        """The pairs must be distinct."""
        links = align(first, second)
        keys = chain_arrays(first.hashes[links.first], second.hashes[links.second])
        entries = distinct(keys[distinct(_in_pair(first, links.first, keys)).firsts])
        return cls(
            Table.of_weights(entries.keys, entries.counts),
            Vocabulary.of(first, links.first),
            Vocabulary.of(second, links.second),
            Table.of_rows(distinct(_pair_keys(first, second)).keys),
        )

    def account_for(self, first: Tokens, second: Tokens, recombined: bool = False) -> list[Words]:
        """Describe the tokens of each side, by what the other pairs taught.

        `recombined` says that each side was learned from, but with another partner.
        """
        own = self.learned_from.contains(_pair_keys(first, second)).astype(np.float32)
        counts, rates = [], []
        for side, vocabulary in ((first, self.first), (second, self.second)):
            rows = vocabulary.rows.rows(side.hashes)
            own_share = np.float32(1) if recombined else np.repeat(own, side.counts + 1)
            count = np.maximum(vocabulary.counts[rows] - own_share, 0)
            counts.append(count)
            rates.append(np.maximum(vocabulary.linked[rows] - own_share, 0) / (count + 2))
        table = self.links.pilots, self.links.cells
        matches = _matches(
            *table, own, first.hashes, first.offsets, counts[0], second.hashes, second.offsets, counts[1]
        )
        return [Words(*each) for each in zip(counts, rates, matches)]


def _pair_keys(first: Tokens, second: Tokens) -> np.ndarray:
    return chain_arrays(first.fingerprints(), second.fingerprints())


def _in_pair(side: Tokens, places: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return keys that are equal only for equal keys of one pair."""
    rows = np.repeat(np.arange(len(side), dtype=np.uint64), side.counts + 1)
    return chain_arrays(keys, rows[places])


@kernel
def _matches(
    pilots: np.ndarray,
    cells: np.ndarray,
    own: np.ndarray,
    first: np.ndarray,
    first_offsets: np.ndarray,
    first_counts: np.ndarray,
    second: np.ndarray,
    second_offsets: np.ndarray,
    second_counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each token, the best match within reach: 1 for the same word, or else links / sqrt(count * other count)."""
    first_best, second_best = np.zeros(len(first), np.float32), np.zeros(len(second), np.float32)
    first_scales, second_scales = (
        float32(1) / np.sqrt(first_counts + float32(1)),
        float32(1) / np.sqrt(second_counts + float32(1)),
    )
    keys, found = np.empty(RUN * (2 * REACH + 1), np.uint64), np.empty(RUN * (2 * REACH + 1), np.uint32)
    links = found.view(np.float32)
    for row in range(len(own)):
        start, other_start = first_offsets[row], second_offsets[row]
        length, other_length = first_offsets[row + 1] - start - 1, second_offsets[row + 1] - other_start - 1
        for run in range(0, length, RUN):
            count = 0
            for place in range(run, min(run + RUN, length)):
                low, high = band(place, length, other_length)
                for j in range(other_start + low, other_start + high):
                    keys[count] = chain(first[start + place], second[j])
                    count += 1
            look_up(pilots, cells, keys[:count], uint32(0), found)
            count = 0
            for place in range(run, min(run + RUN, length)):
                low, high = band(place, length, other_length)
                i, best = start + place, float32(0)
                for j in range(other_start + low, other_start + high):
                    match = float32((links[count] - own[row]) * first_scales[i] * second_scales[j])
                    match = float32(1) if first[i] == second[j] else match
                    best, second_best[j] = max(best, match), max(second_best[j], match)
                    count += 1
                first_best[i] = best
    return first_best, second_best
