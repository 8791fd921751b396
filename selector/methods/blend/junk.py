"""Keep down text that only looks like the target word by word: repeats, keyword lists, word salad, gibberish.

There are five signs of it, all on one scale:

- repetition: the share of its tokens that repeat a run of three from a little earlier;
- stuffing: the share of its words that are keywords, the target's commonest but for glue, outside the target's phrases;
- strangeness: the share of its words that are unknown, less the share that are known;
- brevity: one over the number of its words;
- disorder: how surely it has more odd pairs of words than sound text does. A pair is odd if its words are common
  enough to have met in the pool, and seldom or never did.

Glue is the pool's commonest words, which prose cannot do without. A sign counts only beyond what the target's own
held-out records show, so a target of lists still finds lists.
"""

import threading
from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numba import uint64

from selector.native import chain, empty, kernel, zeros
from selector.storage import require, require_array, storable
from selector.text.counting import bigrams, distinct, is_among, most_frequent_first
from selector.text.sweeping import ECHO_BITS, SCREEN_CELLS, cells_of
from selector.text.table import Table
from selector.text.text import Text
from selector.text.tokens import ALONE, DIGIT, LOWER, Spans

SIGNS = ("repetition", "stuffing", "strangeness", "brevity", "disorder")
LIMIT, WIDTH = 0.5, 0.15  # where a sign starts to count, and how much further it takes to count in full
TAIL = 0.02  # of the target may be junk itself; and junk sinks to where this much of the pool is below it
GLUE_WORDS, KEYWORDS = 20, 200
MINOR_GLUE_SHARE = 2e-4  # of the pool's tokens, that a word must make up in records that lack the main glue
GLUE_MARK, KEYWORD_MARK = -30, 7  # other words have 1, and a record is suspect unless its marks sum to less than 0
SHRINK = 2  # words that are added to a record's length, since a few keywords prove little
LEAST_EXPECTED = 0.004  # times that chance would put a pair in the pool; of a rarer pair, its absence says nothing
SPREAD = 0.155  # of the share of odd pairs between long sound pages, relative to its mean
DISORDER_UNIT = 6  # standard deviations
REPETITION_UNIT = 0.8  # of the tokens, so that saying everything twice is past the limit
PROSE_WORDS = 20  # a record that says so much is no banner, and its rules and borders are not counted as repeats
CHECKED_SHARES = (0.03, 0.5)  # the least and the most of the pool that is checked without being suspect


class SignCounts(NamedTuple):
    """Record i has the pairs from offsets[i] to offsets[i + 1]: those that can be judged, without its repeats."""

    words: np.ndarray  # how many each record has
    keywords: np.ndarray  # that end no phrase
    unknown: np.ndarray
    pairs: np.ndarray
    expected: np.ndarray  # how often chance would put each pair in the pool
    offsets: np.ndarray

    @classmethod
    def of(cls, text: Text, known: Table, chances: np.ndarray, keywords: int, phrases: np.ndarray) -> "SignCounts":
        hashes = text.words.hashes
        return cls(*_count_signs(text.spans, hashes, known.rows(hashes), chances, keywords, phrases))

    def groups(self, text: Text) -> np.ndarray:
        """For each pair, one of eight bits that its record's text picks."""
        return np.repeat((1 << text.identities % 8).astype(np.uint8), np.diff(self.offsets))

    def odd_pairs(self, text: Text, met: np.ndarray) -> np.ndarray:
        """A record's own group does not count, or one that was sampled would vouch for itself."""
        is_odd = met.take(self.pairs.view(np.int64) & len(met) - 1) & ~self.groups(text) == 0
        return np.diff(np.searchsorted(np.flatnonzero(is_odd), self.offsets))

    def odd_share(self, text: Text, met: np.ndarray) -> float:
        return float(self.odd_pairs(text, met).sum() / max(len(self.pairs), 1))


@dataclass(frozen=True)
class PoolWords:
    """What a detector learns from the pool alone."""

    glue: np.ndarray
    screen: np.ndarray  # without keywords
    repeated: np.ndarray  # the words that it has more than once
    chances: Table  # scaled so that the product of two words' is how often chance would put them together
    met: np.ndarray
    odd_share: float

    @classmethod
    def of(cls, pool: Text) -> "PoolWords":
        """Worked out once for all the targets that are fitted to this text."""
        with _LEARNING:
            if pool not in _POOL_WORDS:
                _POOL_WORDS[pool] = cls._learned(pool)
            return _POOL_WORDS[pool]

    @classmethod
    def _learned(cls, pool: Text) -> "PoolWords":
        tokens = distinct(pool.words.hashes)
        order = np.lexsort((tokens.keys, -tokens.counts))[: np.count_nonzero(tokens.counts > 1)]
        keys, counts, is_word = tokens.keys[order], tokens.counts[order], pool.spans.is_word[tokens.firsts[order]]
        words, chances = keys[is_word], counts[is_word] / np.sqrt(counts[is_word].sum())

        found = SignCounts.of(pool, Table.of_rows(words), np.append(chances, 0).astype(np.float32), 0, _cells(0))
        pairs = distinct(found.pairs)
        is_usual = 2 * pairs.counts[pairs.ids] > found.expected
        met = _cells(len(pairs.keys))
        np.bitwise_or.at(met, found.pairs[is_usual].view(np.int64) & len(met) - 1, found.groups(pool)[is_usual])

        # Other languages and code have glue of their own. Without it they would all be suspect, and slow the scan.
        glue, symbols = words[:GLUE_WORDS], keys[~is_word][:KEYWORDS]
        screen = _marked(np.ones(SCREEN_CELLS, np.int8), (symbols, 0), (glue, GLUE_MARK))
        in_suspects = tokens.ids[np.repeat(pool.screened(screen)[1] >= 0, pool.counts + 1)]
        theirs = np.bincount(in_suspects, minlength=len(tokens.keys))[order]
        is_minor = (theirs > MINOR_GLUE_SHARE * len(tokens.ids)) & (theirs > counts - theirs)
        screen = _marked(screen, (keys[is_minor & is_word], GLUE_MARK))
        return cls(glue, screen, words, Table.of_weights(words, chances), met, found.odd_share(pool, met))


_POOL_WORDS: WeakKeyDictionary[Text, PoolWords] = WeakKeyDictionary()
_LEARNING = threading.Lock()


@storable
@dataclass(frozen=True)
class Detector:
    known: Table  # the rows of the words of target, pool and dictionary
    keywords: int  # how many of the first rows are keywords
    phrases: np.ndarray  # by the hash of two words, whether the target has them together more often than by chance
    chances: np.ndarray  # of each row, and last of an unknown word
    met: np.ndarray  # by the hash of a usual pair, the groups of pool records that have it
    screen: np.ndarray
    odd_share: float  # of the pairs of sound text
    limits: np.ndarray

    @classmethod
    def of(cls, target: Text, pool: Text, dictionary: str = "") -> "Detector":
        """`dictionary` has more words that are not strange."""
        in_pool = PoolWords.of(pool)
        others = np.append(in_pool.repeated, Text.of([dictionary]).words.hashes)
        owners = np.repeat(np.arange(len(target)), target.counts + 1)

        def learned(is_used: np.ndarray) -> "Detector":
            words = target.words.hashes[is_used]
            own = most_frequent_first(words)
            keywords = own[~is_among(own, in_pool.glue)][:KEYWORDS]
            known = distinct(np.concatenate([keywords, others, own])).keys
            chances = np.append(in_pool.chances.weights(known), np.float32(0))
            screen = _marked(in_pool.screen, (keywords, KEYWORD_MARK), (in_pool.glue, GLUE_MARK))
            phrases, limits = _phrases(words, owners[is_used]), np.full(len(SIGNS), LIMIT)
            return cls(Table.of_rows(known), len(keywords), phrases, chances, in_pool.met, screen, 0, limits)

        is_word = target.spans.is_word
        whole = learned(is_word)
        found = SignCounts.of(target, whole.known, whole.chances, whole.keywords, whole.phrases)
        whole = replace(whole, odd_share=max(found.odd_share(target, whole.met), in_pool.odd_share))
        held = np.unique(target.identities)[3::4]  # by their text, so that the target's order plays no part
        if not len(held):
            return whole
        is_held = is_among(target.identities, held)
        rest = replace(learned(is_word & ~is_held[owners]), odd_share=whole.odd_share)
        signs = rest.signs(target.take(np.flatnonzero(is_held)))
        typical, extreme = np.quantile(signs, [0.5, 1 - TAIL], axis=0, method="lower")
        return replace(whole, limits=np.max([whole.limits, typical + 2 * WIDTH, extreme], axis=0))

    def check_stored(self) -> None:
        self.known.check_rows()
        require_array(self.chances, "the words' chances", np.float32, int(np.count_nonzero(self.known.cells)) + 1)
        for cells in (self.phrases, self.met):
            require_array(cells, "the pairs of words", np.uint8, None)
            require(len(cells).bit_count() == 1, "the number of pairs of words")
        require_array(self.screen, "the screen for junk", np.int8, SCREEN_CELLS)
        require_array(self.limits, "the limits on junk", np.float64, len(SIGNS))

    def suspects(self, text: Text) -> np.ndarray:
        """Whether each record repeats itself, or is short of glue. This needs no tokens of a swept text."""
        echoes, marks = text.screened(self.screen)
        return (marks >= 0) | (text.counts == 1) | (_repetition(text.counts, echoes) > self.limits[0])

    def signs(self, text: Text) -> np.ndarray:
        """A column for each sign."""
        found = SignCounts.of(text, self.known, self.chances, self.keywords, self.phrases)
        usual = self.odd_share * np.diff(found.offsets)
        # In a sentence the count varies by chance, and in a page mostly with its subject and style.
        deviation = np.sqrt(np.maximum(usual * (1 - self.odd_share) + (SPREAD * usual) ** 2, 1))
        echoes = text.screened(self.screen)[0]
        symbols = (text.counts - found.words) * (np.minimum(found.words, text.counts - echoes) >= PROSE_WORDS)
        return np.column_stack(
            [
                _repetition(text.counts - symbols, np.maximum(echoes - symbols, 0)),
                found.keywords / (found.words + SHRINK),
                (2 * found.unknown - found.words) / (found.words + SHRINK + 1),
                1 / np.maximum(found.words, 1),
                (found.odd_pairs(text, self.met) - usual) / deviation / DISORDER_UNIT,
            ]
        )

    def junkiness(self, text: Text) -> np.ndarray:
        """From 0 for a sound record to 1."""
        return np.clip((self.signs(text) - self.limits).max(axis=1) / WIDTH, 0, 1)

    def without_junk(self, text: Text) -> Text:
        """All of the text if nothing else would be left."""
        sound = np.flatnonzero(self.junkiness(text) < 1)
        return text.take(sound) if 0 < len(sound) < len(text) else text


@storable
@dataclass(frozen=True)
class Guard:
    """Moves junk down to `sunk`. Signs are slow, so only suspects and records above `checked` are searched for them."""

    detector: Detector
    checked: float
    sunk: float
    least: float = -np.inf  # lower scores are left as they are

    @classmethod
    def of(cls, detector: Detector, target_scores: np.ndarray, pool_scores: np.ndarray) -> "Guard":
        """All records are checked that score as well as the target's usually do."""
        matching = np.mean(pool_scores >= np.median(target_scores)) if len(target_scores) else 1.0
        checked, sunk = np.quantile(pool_scores, [1 - np.clip(matching, *CHECKED_SHARES), TAIL])
        return cls(detector, float(checked), float(sunk))

    @property
    def screen(self) -> np.ndarray | None:
        """What finds the suspects, if any could matter."""
        return self.detector.screen if self.least < self.checked else None

    def above(self, least: float) -> "Guard":
        return replace(self, least=max(self.least, least))

    def lowered(self, text: Text, scores: np.ndarray) -> np.ndarray:
        is_searched = scores > max(self.least, self.sunk)
        if self.screen is not None:
            is_searched &= (scores > self.checked) | self.detector.suspects(text)
        rows = np.flatnonzero(is_searched)
        if not len(rows):
            return scores
        scores = scores.copy()
        scores[rows] -= self.detector.junkiness(text.take(rows)) * (scores[rows] - self.sunk)
        return scores


def _repetition(tokens: np.ndarray, echoes: np.ndarray) -> np.ndarray:
    """The first run that echoes has two more tokens than its last."""
    return (echoes + 2 * (echoes > 0)) / np.maximum(tokens, 1) / REPETITION_UNIT


def _cells(pairs: int) -> np.ndarray:
    """Room to note pairs by the low bits of their hashes, where few others will be taken for them."""
    return np.zeros(1 << (4 * pairs).bit_length(), np.uint8)


def _phrases(words: np.ndarray, owners: np.ndarray) -> np.ndarray:
    follows = np.flatnonzero(owners[1:] == owners[:-1]) + 1
    singles, pairs = distinct(words), distinct(bigrams(words)[follows])
    counts, ends = singles.counts[singles.ids], follows[pairs.firsts]
    cells = _cells(len(pairs.keys))
    cells[pairs.keys[(pairs.counts - 1) * len(words) > 2 * counts[ends - 1] * counts[ends]] % len(cells)] = 1
    return cells


def _marked(screen: np.ndarray, *marks: tuple[np.ndarray, int]) -> np.ndarray:
    screen = screen.copy()
    for tokens, mark in marks:
        screen[cells_of(tokens)] = mark
    return screen


@kernel
def _count_signs(
    spans: Spans, hashes: np.ndarray, rows: np.ndarray, chances: np.ndarray, keywords: int, phrases: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A pair is two words in lower case, since names and headings are often new, or two items of a list."""
    _, kinds, starts, _, offsets = spans
    records = len(offsets) - 1
    words, listed, unknown = empty(records, np.int64), empty(records, np.int64), empty(records, np.int64)
    pairs, expected, ends = empty(len(hashes), np.uint64), empty(len(hashes), np.float32), zeros(records + 1, np.int64)
    recent, count = zeros(1 << ECHO_BITS, np.uint64), 0
    for record in range(records):
        own_words = own_listed = own_unknown = 0
        last = second = third = last_word = uint64(0)  # the tokens before this one
        last_kind, last_chance, second_chance = np.uint8(0), np.float32(0), np.float32(0)
        for i in range(offsets[record], offsets[record + 1] - 1):
            token, kind, row = hashes[uint64(i)], kinds[starts[uint64(i)]], rows[uint64(i)]
            is_word, chance = (kind != ALONE) & (kind & DIGIT == 0), chances[row]
            own_words += is_word
            in_phrase = phrases[chain(last_word, token) & uint64(len(phrases) - 1)] != 0
            own_listed += (uint64(row) < uint64(keywords)) & ~in_phrase
            own_unknown += is_word & (row < 0)

            is_item = (last_kind == ALONE) & (last == third)
            pair = chain(second if is_item else last, token)
            pairs[uint64(count)] = pair
            expected[uint64(count)] = times = (second_chance if is_item else last_chance) * chance
            slot, own = pair >> uint64(64 - ECHO_BITS), pair + uint64(record)
            count += (is_item | (kind & last_kind & LOWER != 0)) & (times > LEAST_EXPECTED) & (recent[slot] != own)
            recent[slot] = own
            last, second, third, last_word = token, last, second, token if is_word else last_word
            last_kind, last_chance, second_chance = kind, chance, last_chance
        words[record], listed[record], unknown[record], ends[record + 1] = own_words, own_listed, own_unknown, count
    return words, listed, unknown, pairs[:count], expected[:count], ends
