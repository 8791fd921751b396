"""Whether one side translates the other. A classifier learns to tell the pool's pairs from the same ones, shuffled.

Its features come from a bilingual word list, which is counted from the pool's word alignments. Those are by IBM Model 1
in both directions, with a preference for words at like places (as in Model 2). A word is compared only with those near
its place in the other side, so the cost is linear in a pair's length.
"""

from dataclasses import dataclass

import numpy as np
from numba import float32, int64, uint32, uint64

from selector.filters.pairs.surface_checks import Lengths
from selector.formats.strings import offsets_of
from selector.methods.wanted import separation
from selector.native import GOLDEN, chain, chain_arrays, inline, kernel, load_word
from selector.text.counting import distinct
from selector.text.table import Table, look_up
from selector.text.text import Text
from selector.text.tokens import Tokens, take_runs

OPENING_TOKENS = 80  # further on, a translation strays too far from the diagonal
LEARNED_TOKENS = 600_000  # of the longer sides; learning takes some 500 bytes for each

# Each word is counted in one cell of a grid: by how well the word is known, and by how well it is matched.
COUNT_EDGES = (1.0, 4.0, 30.0, 300.0, 3000.0)
MATCH_EDGES = (0.02, 0.08, 0.25, 1.0)
UNMATCHED = MATCH_EDGES[1]
COLUMNS = len(MATCH_EDGES) + 2  # the last adds up the link rates of the words that are unmatched
CELLS = (len(COUNT_EDGES) + 1) * COLUMNS

TOPICAL_SHARE = 0.01  # a word in fewer pairs than this says what a pair is about
LOW_QUANTILE = 0.6  # hardly any translation scores lower than this share of the shuffled pairs do
COST_OF_LOSS = 0.5  # of dropping a translation, where keeping a misaligned pair costs 1

RUN = 64  # tokens whose candidates are looked up together

STEM_CHARACTERS = 5
REACH = 10  # words to either side of the diagonal
PULL = 0.15  # a link's prior weight is 1 / (1 + PULL * its distance from the diagonal)
UNALIGNED = 2e-4  # the weight of a word's having no counterpart
SMOOTHING = 20.0  # added to each word's count, or rare words would claim every word that they meet
ROUNDS = 5
SURE = 0.1  # a link needs this product of the two directions' probabilities


@dataclass(frozen=True)
class Translations:
    lexicon: "Lexicon"
    weights: np.ndarray
    threshold: float  # pairs that score lower are dropped
    lead: float  # how often a pair of the pool has more of its words matched than a shuffled one has

    @classmethod
    def learn(cls, texts: list[Text], lengths: Lengths) -> "Translations":
        """`texts` have passed the other checks, and are distinct. Some of them may be misaligned."""
        texts = _affordable(texts)
        first, second = _openings(texts)
        lexicon = Lexicon.learn(first, second)
        real = lexicon.features(texts)
        shuffled = _shuffled(texts, first, lengths)
        false = lexicon.features(shuffled, recombined=True)
        trusted = np.ones(len(real), bool)
        for _ in range(2):  # the second time without the pairs that the first found misaligned
            weights = _fit(real[trusted], false)
            scores = _scores(real, weights)
            threshold = _best_threshold(scores, _scores(false, weights))
            trusted = scores >= min(threshold, np.median(scores))
        return cls(lexicon, weights, threshold, separation(_matched_shares(real), _matched_shares(false)))

    def scores(self, texts: list[Text]) -> np.ndarray:
        """Return the log odds of each pair's being a translation, had it been as likely to be shuffled."""
        return _scores(self.lexicon.features(texts), self.weights)


def _best_threshold(real: np.ndarray, shuffled: np.ndarray) -> float:
    """Find the score with the least costly mistakes, if the misaligned among `real` score as `shuffled` do."""
    real, shuffled = np.sort(real), np.sort(shuffled)
    misaligned = min(float(np.mean(real <= np.quantile(shuffled, LOW_QUANTILE))) / LOW_QUANTILE, 1.0)
    dropped = np.searchsorted(real, real) / len(real)
    rightly = np.minimum(misaligned * np.searchsorted(shuffled, real) / len(shuffled), dropped)
    gains = rightly - COST_OF_LOSS * (dropped - rightly)
    return float(real[gains.argmax()])


def _matched_shares(features: np.ndarray) -> np.ndarray:
    """Return the share of each pair's words that are well matched. Unlike a classifier, this cannot learn a quirk."""
    by_match = features[:, :CELLS].reshape(len(features), -1, COLUMNS)[:, :, :-1].sum(axis=1)
    return by_match[:, -2:].sum(axis=1) / np.maximum(by_match.sum(axis=1), 1e-9)


def _affordable(texts: list[Text]) -> list[Text]:
    """Return as many of the pairs as can be learned from, chosen by their hashes and in their order."""
    order = np.argsort(texts[0].fingerprints)
    sizes = np.minimum(np.maximum(texts[0].words.counts, texts[1].words.counts), OPENING_TOKENS)
    rows = np.sort(order[np.cumsum(sizes[order]) <= LEARNED_TOKENS])
    return [text.take(rows) for text in texts]


def _openings(texts: list[Text]) -> list[Tokens]:
    """Return the stems of each side, with long pairs cut to the same share of both."""
    sides = [text.derive(stems) for text in texts]
    longer = np.maximum(sides[0].counts, sides[1].counts).clip(min=OPENING_TOKENS)
    offsets = [offsets_of(side.counts * OPENING_TOKENS // longer + 1) for side in sides]
    return [Tokens(take_runs(side.hashes, side.offsets[:-1], kept), kept) for side, kept in zip(sides, offsets)]


def _shuffled(texts: list[Text], first: Tokens, lengths: Lengths) -> list[Text]:
    """Give each first side the second side of a pair like it, since that is how real pairs are misaligned.

    Half get the next pair's. The pool may be in no order, so the others get that of a pair with a word in common.
    """
    words = distinct(first.hashes)
    counts = words.counts[words.ids]
    is_topical = (counts > 1) & (counts < TOPICAL_SHARE * len(first))
    topics = np.minimum.reduceat(np.where(is_topical, first.hashes, np.uint64(2**64 - 1)), first.offsets[:-1])
    orders = np.arange(len(first)), np.lexsort((texts[1].fingerprints, topics))
    rows = [np.concatenate([np.roll(order, step)[::2] for order in orders]) for step in (0, 1)]
    shuffled = [text.take(each) for text, each in zip(texts, rows)]
    are_unequal, _ = lengths.check(shuffled)
    return [text.take(np.flatnonzero(~are_unequal)) for text in shuffled]


def _fit(real: np.ndarray, false: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    classifier = LogisticRegression(solver="newton-cholesky", class_weight="balanced", fit_intercept=False)
    is_real = np.arange(len(real) + len(false)) < len(real)
    with threadpool_limits(1):  # or the last digits would depend on the number of cores
        classifier.fit(np.concatenate([real, false], dtype=np.float64), is_real)
    return classifier.coef_[0].astype(np.float32)


def _scores(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (features * weights).sum(axis=1)  # a matrix product would round differently in batches of other sizes


@kernel
def _count_words(
    counts: np.ndarray, link_rates: np.ndarray, matches: np.ndarray, offsets: np.ndarray, grid: np.ndarray
) -> None:
    for row in range(len(grid)):
        for i in range(offsets[row], offsets[row + 1] - 1):
            line = column = 0
            for edge in COUNT_EDGES:
                line += COLUMNS * (counts[i] >= edge)
            for edge in MATCH_EDGES:
                column += matches[i] >= edge
            grid[row, line + column] += 1
            grid[row, line + COLUMNS - 1] += link_rates[i] * (matches[i] < UNMATCHED)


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
    """A bilingual word list, and how well it accounts for the words of any pair.

    Counts are of pairs, so that a pair that was learned from can be left out by taking 1 from each. Without that, the
    rare words of a misaligned pair would have been learned as translations of each other.
    """

    links: Table  # for two words, the number of pairs in which they were linked
    first: Vocabulary
    second: Vocabulary
    learned_from: Table

    @classmethod
    def learn(cls, first: Tokens, second: Tokens) -> "Lexicon":
        """The pairs must be distinct."""
        at_first, at_second = _align(first, second)
        keys = chain_arrays(first.hashes[at_first], second.hashes[at_second])
        entries = distinct(keys[distinct(_in_pair(first, at_first, keys)).firsts])
        return cls(
            Table.of_weights(entries.keys, entries.counts),
            Vocabulary.of(first, at_first),
            Vocabulary.of(second, at_second),
            Table.of_rows(distinct(_pair_keys(first, second)).keys),
        )

    def features(self, texts: list[Text], recombined: bool = False) -> np.ndarray:
        """Describe each pair by what the others taught. `recombined` sides were learned from with other partners.

        The ratio of lengths is left out: aligners match lengths, so their mistakes look right by it.
        """
        first, second = _openings(texts)
        own = self.learned_from.contains(_pair_keys(first, second)).astype(np.float32)
        counts, rates = [], []  # for each token: the other pairs that have it, and the share of those that link it
        for side, vocabulary in ((first, self.first), (second, self.second)):
            rows = vocabulary.rows.rows(side.hashes)
            own_share = np.float32(1) if recombined else np.repeat(own, side.counts + 1)
            count = np.maximum(vocabulary.counts[rows] - own_share, 0)
            counts.append(count)
            rates.append(np.maximum(vocabulary.linked[rows] - own_share, 0) / (count + 2))
        scaled = [(side.hashes, side.offsets, 1 / np.sqrt(count + 1)) for side, count in zip((first, second), counts)]
        matches = _matches(self.links.pilots, self.links.cells, own, *scaled)
        grid = np.zeros((len(first), CELLS), np.float32)
        for side, count, rate, match in zip((first, second), counts, rates, matches):
            _count_words(count, rate, match, side.offsets, grid)
        tokens = first.counts + second.counts + 1
        grid /= np.sqrt(tokens, dtype=np.float32)[:, None]  # a sentence's words are far from independent
        return np.column_stack([grid, np.log(tokens, dtype=np.float32), np.ones(len(tokens), np.float32)])


def _pair_keys(first: Tokens, second: Tokens) -> np.ndarray:
    return chain_arrays(first.fingerprints(), second.fingerprints())


def _in_pair(side: Tokens, places: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return keys that are equal only for equal keys of one pair."""
    rows = np.repeat(np.arange(len(side), dtype=np.uint64), side.counts + 1)
    return chain_arrays(keys, rows[places])


@kernel
def _matches(
    pilots: np.ndarray, cells: np.ndarray, own: np.ndarray, first_side: tuple, second_side: tuple
) -> tuple[np.ndarray, np.ndarray]:
    """For each token, the best match within reach: 1 for the same word, or else links / sqrt(count * other count)."""
    first, first_offsets, first_scales = first_side
    second, second_offsets, second_scales = second_side
    first_best, second_best = np.zeros(len(first), np.float32), np.zeros(len(second), np.float32)
    keys, found = np.empty(RUN * (2 * REACH + 1), np.uint64), np.empty(RUN * (2 * REACH + 1), np.uint32)
    links = found.view(np.float32)
    for row in range(len(own)):
        start, other_start = first_offsets[row], second_offsets[row]
        length, other_length = first_offsets[row + 1] - start - 1, second_offsets[row + 1] - other_start - 1
        for run in range(0, length, RUN):
            count = 0
            for place in range(run, min(run + RUN, length)):
                low, high = _band(place, length, other_length)
                for j in range(other_start + low, other_start + high):
                    keys[count] = chain(first[start + place], second[j])
                    count += 1
            look_up(pilots, cells, keys[:count], uint32(0), found)
            count = 0
            for place in range(run, min(run + RUN, length)):
                low, high = _band(place, length, other_length)
                i, best = start + place, float32(0)
                for j in range(other_start + low, other_start + high):
                    match = float32((links[count] - own[row]) * first_scales[i] * second_scales[j])
                    match = float32(1) if first[i] == second[j] else match
                    best, second_best[j] = max(best, match), max(second_best[j], match)
                    count += 1
                first_best[i] = best
    return first_best, second_best


def stems(text: Text) -> Tokens:
    """Return the first few characters of each token, which most of a word's forms share, as do many loan words."""
    spans = text.spans
    return Tokens(_stems(spans.folded, spans.starts, spans.ends), spans.offsets)


def _align(first: Tokens, second: Tokens) -> tuple[np.ndarray, np.ndarray]:
    """Learn word translations by EM. Return the links on which both directions agree, as places in each side."""
    at_first, at_second, keys = possible_links(first.hashes, first.offsets, second.hashes, second.offsets)
    entries = distinct(keys)
    del keys
    priors = _priors(at_first, at_second, first.offsets, second.offsets)
    agreed = np.ones(len(priors), np.float32)
    for given, at_given, at_produced in ((first, at_first, at_second), (second, at_second, at_first)):
        words = distinct(given.hashes).ids[at_given[entries.firsts]]
        agreed *= link_probabilities(entries.ids, words, at_produced, priors)
    sure = agreed > SURE
    return at_first[sure], at_second[sure]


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
def _band(place: int, length: int, other_length: int) -> tuple[int, int]:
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
def possible_links(
    first: np.ndarray, first_offsets: np.ndarray, second: np.ndarray, second_offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every two tokens that are near enough to be linked: their places in each side, and a key of the two words."""
    most = len(first) * (2 * REACH + 1)
    at_first, at_second, keys = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most, np.uint64)
    count = 0
    for row in range(len(first_offsets) - 1):
        start, other_start = first_offsets[row], second_offsets[row]
        length, other_length = first_offsets[row + 1] - start - 1, second_offsets[row + 1] - other_start - 1
        for place in range(length):
            low, high = _band(place, length, other_length)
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
        start, other_start = first_offsets[row], second_offsets[row]
        stretch = (second_offsets[row + 1] - other_start - 1) / (first_offsets[row + 1] - start - 1)
        distance = abs((at_first[c] - start + 0.5) * stretch - (at_second[c] - other_start + 0.5))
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
