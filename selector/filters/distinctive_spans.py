"""Which spans of a test set give an item away, and which are boilerplate that clean records have too."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numba import uint64

from selector.filters.span_search import HashBuffer, Ranges, SearchBuilder, SpanSearch
from selector.filters.spelling import WORD, Letters
from selector.filters.test_sets import Items, Part
from selector.formats.strings import Strings
from selector.native import GOLDEN, chain, chain_arrays, kernel, release_freed
from selector.text.counting import distinct
from selector.text.table import Table
from selector.text.text import Text

QUESTION_MARKS, FULL_STOPS, COLONS = "?？؟", ".!。！", ":："
PHRASE_WORDS = 5  # the unit of boilerplate
OWN_SHARE = 2 / 3  # of a run must not be boilerplate
LEAKED_SHARE = 3 / 4  # a field with this much of it common in the pool has leaked, and is not stock
OWN, SHARED = 0, 1
SAMPLE_PART_BYTES = 1 << 20

# What a whole item or field must be worth, in words.
FEWEST_WORDS = 3  # with fewer, only its copies are dropped
TINY_WORDS = 5  # with fewer, it may well be a stock phrase
ANSWER_WORDS = 6  # with fewer, the pool may mention an answer freely
SURE_WORDS = 8  # with so many, it counts however common it is
PASSAGE_WORDS = 13  # with fewer, sentences that many items share are a template
INSTRUCTION_WORDS = 25  # with fewer they may well be one, or with twice as many if they ask something
FEWEST_BYTES = 10

SENTENCE_ENDS = ".?!:\n。？！：؟"
IS_ALPHANUMERIC = np.array([chr(byte).isalnum() and byte < 128 for byte in range(256)])
IS_JOINING = np.isin(np.arange(256), list(b".:!"))
ANY_NUMBER = np.uint64(1)


@dataclass(frozen=True)
class DistinctiveSpans:
    """All are labelled with their item's number."""

    search: SpanSearch  # for the spans that a record must not contain
    copies: Table  # the keys of shorter ones, which its text must not equal
    question_copies: Table  # those of them that its other fields, which may be labels or answers, must not equal
    longest_copy: int  # in bytes of letters
    symbols: Table | None  # the fingerprints of the questions that have no letters

    @classmethod
    def of(cls, items: Items, length: int, sample: Strings) -> "DistinctiveSpans":
        """`length` is that of a run. The test set is gone through a part at a time, which bounds the memory."""
        phrase = min(length, PHRASE_WORDS)
        shared = _Shared.among(map(_TestWords, items.parts), phrase, items.files)
        pool = _Common.in_sample(sample, _search_for_wholes(map(_TestWords, items.parts), shared), phrase)
        release_freed()
        sought, unsought = SearchBuilder(len(items.lines)), []
        for part in map(_TestWords, items.parts):
            unsought.append(part.add_distinctive(sought, length, shared, pool))
        keys, labels, sizes, asks = map(np.concatenate, zip(*unsought))
        copies, question_copies = _labelled(keys, labels), _labelled(keys[asks], labels[asks])
        return cls(sought.build(), copies, question_copies, int(sizes.max(initial=0)), _symbols(items.parts))


def _symbols(parts: Iterable[Part]) -> Table | None:
    keys, labels = [], []
    for part in parts:
        rows = np.flatnonzero((np.diff(Letters.of(part.fields).offsets) == 0) & ~part.is_answer)
        keys.append(Text(part.fields.take(rows)).fingerprints)
        labels.append(part.items[rows])
    return _labelled(np.concatenate(keys), np.concatenate(labels)) if any(map(len, keys)) else None


def _labelled(keys: np.ndarray, labels: np.ndarray) -> Table:
    """Return a table whose `rows` gives a key's label, or -1. Of equal keys, the first gives it."""
    found = distinct(keys)
    return Table.build(found.keys, labels[found.firsts].astype(np.int32))


@dataclass(frozen=True)
class _Shared:
    """What several items have, labelled with their number."""

    texts: Table  # whole fields and sentences, that two or more have
    phrases: Table  # that many have
    many: int
    phrase_words: int
    peers: np.ndarray  # for each item, how many its file has

    @classmethod
    def among(cls, parts: Iterable["_TestWords"], phrase_words: int, files: np.ndarray) -> "_Shared":
        texts, phrases = _OwnerCounts(), _OwnerCounts()
        for part in parts:
            wholes, runs = part.fields.plus(part.sentences), part.runs(phrase_words)
            texts.add(wholes.keys, part.owners[wholes.firsts])
            phrases.add(part.phrase_keys(runs), part.owners[runs.firsts])
        many = int(np.clip(len(files) // 20, 3, 12))
        return cls(texts.at_least(2), phrases.at_least(many), many, phrase_words, np.bincount(files)[files])


@dataclass(frozen=True)
class _Common:
    """What is common in a sample of the pool. A record that holds a whole test item has no say in what is stock."""

    wholes: Table  # that many different records hold
    phrases: Table  # likewise
    pairs: Table  # of words, that any has

    @classmethod
    def in_sample(cls, sample: Strings, search: SpanSearch, phrase_words: int) -> "_Common":
        many = max(8, len(sample) // 5000)
        sample = sample.take(distinct(Ranges.of_records(Letters.of(sample)).keys).firsts)
        wholes, phrases, pairs = _OwnerCounts(), _OwnerCounts(), [np.empty(0, np.uint64)]
        for rows in np.array_split(np.arange(len(sample)), len(sample.data) // SAMPLE_PART_BYTES + 1):
            part = sample.take(rows)
            hits, labels = search.hits(Letters.of(part))
            records = hits.letters.records_of(hits.firsts)
            wholes.add(hits.keys, records)
            words = _Words(part.take(np.setdiff1d(np.arange(len(part)), records[labels == OWN])))
            runs = words.runs(phrase_words)
            phrases.add(words.phrase_keys(runs), words.records[runs.firsts])
            pairs.append(words.phrase_keys(words.runs(2)))
        return cls(wholes.at_least(many), phrases.at_least(many), Table.of_rows(distinct(np.concatenate(pairs)).keys))


def _search_for_wholes(parts: Iterable["_TestWords"], shared: _Shared) -> SpanSearch:
    sought = SearchBuilder(SHARED)
    for part in parts:
        wholes = part.own_wholes(shared)
        sought.add(wholes[part.are_long_enough(wholes)], OWN)
        sought.add(part.shared_wholes(shared)[0], SHARED)
    return sought.build()


class _OwnerCounts:
    """Counts how many different texts have each key."""

    def __init__(self) -> None:
        self._keys = HashBuffer()

    def add(self, keys: np.ndarray, owners: np.ndarray) -> None:
        """All the keys of one owner come in one call."""
        self._keys.add(keys[distinct(chain_arrays(keys, owners.astype(np.uint64))).firsts])

    def at_least(self, many: int) -> Table:
        """Return the keys that so many have, labelled with their number."""
        keys = self._keys.in_order()
        later = keys[many - 1 :]
        common, further = np.unique(later[later == keys[: len(later)]], return_counts=True)
        return _labelled(common, further + many - 1)


class _Words:
    """The words of a text. Numbers in a row, such as `1,000` or `3 * 4 = 12`, are one word here."""

    def __init__(self, strings: Strings) -> None:
        self._places_of = functools.cache(functools.partial(_places_of, strings.data))
        split = Letters.of(strings)
        data = split.data[: split.starts[-1]]
        is_number = np.logical_and.reduceat((data >= ord("0")) & (data <= ord("9")), split.starts[:-1])
        goes_on = is_number & np.roll(is_number, 1) & ~self._follow(SENTENCE_ENDS, split)
        words = Ranges.opened_by(split, ~goes_on)
        self.letters = Letters(
            split.data,
            np.append(split.starts[words.firsts], split.starts[-1]),
            np.searchsorted(words.firsts, split.offsets),
            split.places[words.firsts],
        )
        self.is_number = is_number[words.firsts]
        self.quarters = self.letters.worths()  # of an ordinary word, that each is worth
        self._further_numbers = words.lengths - 1
        self.records = np.repeat(np.arange(len(strings)), np.diff(self.letters.offsets))

    def __len__(self) -> int:
        return len(self.records)

    def worth(self, ranges: Ranges) -> np.ndarray:
        """Return how much each range says, in ordinary words. A further number in a row adds a quarter."""
        return ranges.sums(self.quarters + self._further_numbers) / WORD

    def after(self, marks: str) -> np.ndarray:
        """Return a mask of the words that come first after a mark, or in their record."""
        return self._follow(marks, self.letters)

    def before(self, marks: str) -> np.ndarray:
        """Return a mask of the words that come last before a mark."""
        next_words = np.searchsorted(self.letters.places, self._places_of(marks))
        return np.bincount(next_words, minlength=len(self) + 1)[1:] > 0

    def _follow(self, marks: str, letters: Letters) -> np.ndarray:
        follows = np.zeros(len(letters.places) + 1, bool)
        follows[np.searchsorted(letters.places, self._places_of(marks))] = True
        follows[letters.offsets] = True
        return follows[:-1]

    def runs(self, length: int, owners: np.ndarray | None = None) -> Ranges:
        """Return from each word the shortest range that is worth so many, if it has one owner: by default, a record."""
        return Ranges(self.letters, *_runs(self.quarters, self.records if owners is None else owners, length * WORD))

    def phrase_keys(self, runs: Ranges) -> np.ndarray:
        """Return a hash of each range's words, in which all numbers are alike."""
        return _phrase_keys(self._word_keys, runs.firsts, runs.ends)

    @functools.cached_property
    def _word_keys(self) -> np.ndarray:
        words = np.arange(len(self))
        return np.where(self.is_number, ANY_NUMBER, Ranges(self.letters, words, words + 1).keys)


class _TestWords(_Words):
    def __init__(self, part: Part) -> None:
        super().__init__(part.fields)
        self._items, self._in_answer = part.items[self.records], part.is_answer[self.records]  # by word
        self._in_passage = part.is_passage[self.records]
        self._opens_field = np.diff(self.records, prepend=-1) > 0
        self.fields = Ranges.opened_by(self.letters, self._opens_field)
        self._whole_items = Ranges.opened_by(self.letters, np.diff(self._items, prepend=-1) > 0)
        self.owners = np.repeat(self._whole_items.keys, self._whole_items.lengths)
        is_label = self.before(COLONS)  # as in `Answer:`, which may follow an unfinished sentence
        self.sentences = Ranges.opened_by(self.letters, self.after(SENTENCE_ENDS) | is_label)

    def add_distinctive(
        self, sought: SearchBuilder, length: int, shared: _Shared, pool: _Common
    ) -> tuple[np.ndarray, ...]:
        """Return the wholes that count only as copies: their keys, items and sizes, and whether they ask something."""
        phrases = self.runs(shared.phrase_words)
        keys = self.phrase_keys(phrases)

        is_stock = phrases[pool.phrases.contains(keys)].covered()
        passages = self._passages(shared, pool, is_stock)
        in_template = phrases[shared.phrases.contains(keys)].covered() & ~passages.covered()
        has_leaked = np.repeat(self.fields.sums(is_stock) >= LEAKED_SHARE * self.fields.lengths, self.fields.lengths)
        runs = self._own_runs(length, is_own=~in_template & (has_leaked | ~is_stock))

        wholes = self.own_wholes(shared)
        is_sought = self.are_long_enough(wholes) & ~self._are_stock(wholes, pool)
        for ranges in (wholes[is_sought], passages, runs):
            sought.add(ranges, self._items[ranges.firsts])
        rest = wholes[~is_sought]
        sizes = rest.sizes
        asks = ~self._in_answer[rest.firsts] & (self.worth(rest) >= 2) & (sizes >= FEWEST_BYTES)
        return rest.keys, self._items[rest.firsts], sizes, asks

    def own_wholes(self, shared: _Shared) -> Ranges:
        """Return each item and field, also without the instructions around it, and each question's first own line."""
        counts = self._counts(shared)
        fields = self.fields[shared.texts.rows(self.fields.keys) < shared.many]
        leads = self._leads(counts < shared.many)
        trimmed = fields.trimmed_to(counts < shared.many)
        wholes = self._whole_items.plus(fields, trimmed, leads[leads.sums(counts < 0) > 0])
        return wholes[np.unique(wholes.firsts << 32 | wholes.ends, return_index=True)[1]]

    def shared_wholes(self, shared: _Shared) -> tuple[Ranges, np.ndarray]:
        """Return the fields and passages that many items have, and first lines that a few have; and how many do."""
        counts = self._counts(shared)
        rows = Ranges.opened_by(self.letters, self._opens_field | (np.diff(counts, prepend=0) != 0))
        rows = rows[(counts[rows.firsts] >= shared.many) & (self.worth(rows) >= PASSAGE_WORDS)]
        leads = self._leads(counts < shared.many)
        wholes = rows.plus(leads[leads.sums(counts < 0) == 0])
        field_counts = shared.texts.rows(self.fields.keys)
        counts = np.append(counts[wholes.firsts], field_counts[field_counts >= shared.many])
        wholes = wholes.plus(self.fields[field_counts >= shared.many])
        is_wanted = self.are_long_enough(wholes)
        return wholes[is_wanted], counts[is_wanted]

    def _counts(self, shared: _Shared) -> np.ndarray:
        """Return for each word how many items have its sentence, or -1 if only one does."""
        return np.repeat(shared.texts.rows(self.sentences.keys), self.sentences.lengths)

    def _leads(self, is_own: np.ndarray) -> Ranges:
        """A short line that is no sentence, such as an import, says nothing of what follows it."""
        lines = Ranges.opened_by(self.letters, self.after(QUESTION_MARKS + "\n")).trimmed_to(is_own & ~self._in_answer)
        leads = lines[np.diff(self.records[lines.firsts], prepend=-1) > 0]
        is_sentence = self.before(QUESTION_MARKS + FULL_STOPS)[leads.ends - 1]
        return leads[is_sentence | (self.worth(leads) >= ANSWER_WORDS)]

    def are_long_enough(self, wholes: Ranges) -> np.ndarray:
        """Return a mask of those to look for inside records."""
        asks = self.before(QUESTION_MARKS)[wholes.ends - 1]
        least = np.where(self._in_answer[wholes.firsts] & ~asks, ANSWER_WORDS, FEWEST_WORDS)
        return (self.worth(wholes) >= least) & (wholes.sizes >= FEWEST_BYTES)

    def _passages(self, shared: _Shared, pool: _Common, is_stock: np.ndarray) -> Ranges:
        """Return what items share that is test text. An instruction shows two of three signs, and a passage one."""
        wholes, counts = self.shared_wholes(shared)
        asks = self.before(QUESTION_MARKS + COLONS)[wholes.ends - 1]
        is_short = self.worth(wholes) < INSTRUCTION_WORDS * (1 + asks)
        is_in_most = counts > shared.peers[self._items[wholes.firsts]] / 2
        is_common = pool.wholes.contains(wholes.keys) | (wholes.sums(is_stock) >= wholes.lengths / 2)
        return wholes[(np.sum([is_short, is_in_most, is_common], axis=0) < 2) | self._in_passage[wholes.firsts]]

    def _are_stock(self, wholes: Ranges, pool: _Common) -> np.ndarray:
        """Tell stock phrases by two of three signs, since a leaked item may show any one of them."""
        pairs = self.runs(2)
        new_pairs = pairs[~pool.pairs.contains(self.phrase_keys(pairs))]
        first_new = np.searchsorted(new_pairs.firsts, wholes.firsts)
        is_ordinary = np.append(new_pairs.ends, len(self) + 1)[first_new] > wholes.ends
        worth = self.worth(wholes)
        signs = np.sum([worth < TINY_WORDS, is_ordinary, pool.wholes.contains(wholes.keys)], axis=0)
        return (signs >= 2) & (worth < SURE_WORDS)

    def _own_runs(self, length: int, is_own: np.ndarray) -> Ranges:
        """Return the runs of so many words that are mostly neither boilerplate nor formulas."""
        runs, quarters = self.runs(length, self._items), self.quarters
        is_mostly_own = runs.sums(quarters * is_own) >= OWN_SHARE * runs.sums(quarters)
        is_symbolic = self.is_number | (np.diff(self.letters.starts) == 1)
        return runs[is_mostly_own & (runs.sums(is_symbolic) <= length / 2)]


def _places_of(data: np.ndarray, marks: str) -> np.ndarray:
    """Return where the marks end. One that joins, as in `3.5` or `a:b`, does not count."""
    lengths = np.array([len(mark.encode()) for mark in marks])
    values = np.array([int.from_bytes(mark.encode()) for mark in marks])
    return _marks(data, np.isin(np.arange(256), values & 255), values, (1 << 8 * lengths) - 1)


@kernel
def _marks(data: np.ndarray, is_last_byte: np.ndarray, values: np.ndarray, masks: np.ndarray) -> np.ndarray:
    places, count, latest = np.empty(len(data) + 1, np.uint32), 0, 0
    for at in range(len(data)):
        latest = (latest & 0xFFFF) << 8 | data[at]
        if is_last_byte[data[at]] and not (IS_JOINING[data[at]] and IS_ALPHANUMERIC[data[at + 1]]):
            for mark in range(len(values)):
                places[count] = at
                count += latest & masks[mark] == values[mark]
    return places[:count].copy()


@kernel
def _runs(worths: np.ndarray, owners: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    firsts, ends = np.empty(len(worths), np.int64), np.empty(len(worths), np.int64)
    count = end = total = 0
    for first in range(len(worths)):
        while total < least and end < len(worths):
            total += worths[end]
            end += 1
        firsts[count], ends[count] = first, end
        count += total >= least and owners[first] == owners[end - 1]
        total -= worths[first]
    return firsts[:count], ends[:count]


@kernel
def _phrase_keys(words: np.ndarray, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    keys = np.empty(len(firsts), np.uint64)
    for i in range(len(keys)):
        key = GOLDEN
        for word in range(firsts[i], ends[i]):
            key = chain(key, words[uint64(word)])
        keys[i] = key
    return keys
