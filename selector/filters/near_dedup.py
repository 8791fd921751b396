"""Near-repeats: records that have most of their word 5-grams in common.

A record's sketch is the keys of its MinHash bands, and then the lowest hashes of its 5-grams, ascending. The bands find
records that may be alike, and the hashes say how alike they are.
"""

import functools
import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numba import int64, uint32, uint64

from selector.errors import check_range
from selector.files.spool import Spool
from selector.filters import spelling
from selector.filters.dedup import PromptsAndMedia
from selector.formats.chats import PROMPT_KEYS, RENDERED_PROMPT
from selector.formats.chunk import Chunk
from selector.formats.strings import Strings
from selector.keywords import Options
from selector.native import GOLDEN, chain, inline, kernel, random_keys
from selector.scan.budget import eligible
from selector.scan.rows import Rows, best_first, dropping, in_pool_order, regroup, sort, with_those_of
from selector.scan.stages import CandidateFilter, Column, Records
from selector.text.counting import is_among
from selector.text.table import HALF
from selector.text.text import Text
from selector.text.tokens import DIGIT, hash_words

LEAST_SIMILARITY = 0.1  # the number of bands grows without limit toward 0
FEW_ROUNDS = 4
PROMPT_SHARE = 1 / 4  # of its dialogue's length, from which a system prompt has weight

GRAM_WORDS = 5
KEPT_GRAMS = 256  # the similarity of records with fewer is exact
VALUE_BYTES = 4
MISSED_SHARE = 0.01  # of the pairs that are just similar enough
USUAL_BANDS = 16
WIDEST_BAND = 8
LANES = 32  # so many hash functions fill the processor's vectors

MOST_SLOTS = 1 << 23
MOST_VALUES = 1 << 24
LOAD = 0.6
PER_KEY = 8  # a band that many kept records share comes from their template, and near-copies agree in others too
UNMATCHED, HELD = -1, -2
LOW_HALF = np.uint64(2**32 - 1)


@dataclass(frozen=True)
class NearDedup(CandidateFilter):
    """Goes through the records best first, and drops each that is similar enough to one that it has kept."""

    least: float

    reason = "near_repeats"

    @classmethod
    def asked(cls, options: Options) -> "NearDedup | None":
        check_range("dedup_near", options.get("dedup_near"), LEAST_SIMILARITY, 1)
        return cls(float(options["dedup_near"])) if "dedup_near" in options else None

    @property
    def columns(self) -> Mapping[str, Column]:  # type: ignore[override]
        return {"sketch": self._sketches}

    @property
    def _bands(self) -> "Bands":
        return Bands.finding(self.least)

    def _sketches(self, records: Records) -> Strings:
        """Only the dialogue is compared. Other media make another record, and so does another prompt of some weight."""
        sides, prompts = zip(*(_dialogue(chunk, fields) for chunk, fields in records.batch.languages()))
        extras = PromptsAndMedia.of(records.batch)
        has_own = np.flatnonzero(extras.prompts.sizes > 1)
        prompt = prompts[0].replace(extras.rows[has_own], extras.prompts.take(has_own))
        salts = spelling.fingerprints(Text(prompt)) * (prompt.sizes - 1 > PROMPT_SHARE * sides[0].sizes)
        salts[extras.rows] ^= extras.media
        return self._bands.sketches([Text(spelling.respelt(side)[0]) for side in sides], salts)

    def judge(self, rows: Spool[Rows]) -> Iterator[Rows]:
        ranked = best_first(eligible(block.only("index", "key", "sketch")) for block in rows)
        for block, found in with_those_of(rows, in_pool_order(self._matches(ranked, rows.length))):
            matched, similarity = np.full(len(block), -1, np.int64), np.zeros(len(block), np.float32)
            if found:
                places = np.searchsorted(block["index"], found["index"])
                matched[places], similarity[places] = found["matched"], found["similarity"]
            yield dropping(block, matched >= 0).plus(matched=matched, similarity=similarity)

    def _matches(self, ranked: Iterable[Rows], count: int) -> Iterator[Rows]:
        """Yield the rows to drop. Those that match nothing once the index is full wait on disk for another round."""
        has_loners = True
        while count:
            waiting: Spool[Rows] = Spool()
            yield from self._round(ranked, count, waiting)
            has_far_to_go = waiting.length > FEW_ROUNDS * (count - waiting.length)
            if has_loners and has_far_to_go:
                waiting, has_loners = Spool(regroup(self._without_loners(waiting))), False
            ranked, count = regroup(waiting), waiting.length

    def _round(self, ranked: Iterable[Rows], count: int, waiting: Spool[Rows]) -> Iterator[Rows]:
        for block in _compared(ranked, count, self._bands.count, self.least):
            yield block.only("index", "matched", "similarity").where(block["matched"] >= 0)
            is_waiting = block["matched"] == UNMATCHED
            if is_waiting.any():
                waiting.append(block.only("index", "key", "sketch").where(is_waiting))

    def _without_loners(self, ranked: Spool[Rows]) -> Iterator[Rows]:
        """Leave out the rows that share no band with another. They are kept whatever else is, and need no round."""
        bands = (
            Rows(index=block["index"].repeat(self._bands.count), band=self._bands.keys_in(block["sketch"]).ravel())
            for block in _numbered(ranked)
        )
        sharing = in_pool_order(_sharing_a_band(sort(bands, lambda block: block["band"])))
        for block, some in with_those_of(_numbered(ranked), sharing):
            if some:
                yield block.plus(index=block["in_pool"]).where(np.isin(block["index"], some["index"]))


def _dialogue(chunk: Chunk, fields: list[str]) -> tuple[Strings, Strings]:
    """Return the text without the fields that are prompts, and apart from it a prompt that a chat template wrote."""
    text = chunk.text([name for name in fields if name.lower() not in PROMPT_KEYS] or fields)
    rows = np.flatnonzero(np.isin(text.data[text.offsets[:-1]], list(b"<[#Ss\n")))
    marked = text.take(rows).texts()
    dialogues = Strings.from_texts(RENDERED_PROMPT.sub(" ", each) for each in marked)
    prompts = Strings.from_texts("".join(RENDERED_PROMPT.findall(each)) for each in marked)
    return text.replace(rows, dialogues), Strings.from_texts([""] * len(text)).replace(rows, prompts)


def _sharing_a_band(by_band: Iterable[Rows]) -> Iterator[Rows]:
    last: list[Rows] = []
    for block in filter(len, by_band):
        joined = Rows.concat([*last, block])
        is_repeat = joined["band"][1:] == joined["band"][:-1]
        yield joined.only("index").where(np.append(is_repeat, False) | np.append(False, is_repeat))
        last = [block.take(np.array([len(block) - 1]))]


def _numbered(blocks: Iterable[Rows]) -> Iterator[Rows]:
    """Give each row its place among these as its `index`, and keep the pool's as `in_pool`."""
    start = 0
    for block in blocks:
        yield block.plus(index=np.arange(start, start + len(block)), in_pool=block["index"])
        start += len(block)


@dataclass(frozen=True)
class Bands:
    """Two records are compared if they agree in all `width` MinHash values of any of `count` bands."""

    count: int
    width: int

    @classmethod
    def finding(cls, similarity: float) -> "Bands":
        """Return the widest bands of which a few find nearly all pairs that are this similar."""
        for width in range(WIDEST_BAND, 0, -1):
            agreeing = similarity**width
            count = math.ceil(math.log(MISSED_SHARE) / math.log1p(-agreeing)) if agreeing < 1 else 1
            if count <= USUAL_BANDS:
                break
        return cls(count, width)

    def sketches(self, sides: list[Text], salts: np.ndarray) -> Strings:
        """Return each record's sketch. A pair has the 5-grams of both its languages. Unlike salts leave none alike."""
        grams = np.concatenate([_grams_of(text, salts + np.uint64(side)) for side, text in enumerate(sides)])
        grams.sort()
        functions = math.ceil(self.count * self.width / LANES) * LANES
        multipliers = random_keys(np.arange(functions), 0, b"minhash").astype(np.uint32) | np.uint32(1)
        values, offsets = _sketch(grams, len(sides[0]), multipliers, self.count, self.width)
        return Strings(values.view(np.uint8), offsets * VALUE_BYTES)

    def keys_in(self, sketches: Strings) -> np.ndarray:
        """Return the keys of the bands, with a row for each record."""
        starts = sketches.offsets[:-1, None] // VALUE_BYTES
        return sketches.data.view(np.uint32)[starts + np.arange(self.count)]


def _grams_of(text: Text, salts: np.ndarray) -> np.ndarray:
    return _grams(text.words.hashes, text.words.offsets, _are_punctuation(text), salts)


def _are_punctuation(text: Text) -> np.ndarray:
    """Return a mask of the symbols that are not operators."""
    spans, hashes = text.spans, text.words.hashes
    is_symbol = spans.is_symbol
    is_operand = ~is_symbol & ((spans.kinds[spans.starts] & DIGIT > 0) | (spans.ends - spans.starts == 1))
    symbols = np.flatnonzero(is_symbol)
    is_in_formula = is_operand[symbols - 1] | is_operand.take(symbols + 1, mode="clip")
    always, in_formulas = _operators()
    is_symbol[symbols] = ~(is_among(hashes[symbols], always) | is_in_formula & is_among(hashes[symbols], in_formulas))
    return is_symbol


@functools.cache
def _operators() -> tuple[np.ndarray, np.ndarray]:
    """Return the symbols that always count, and those that count beside a number or a single letter."""
    mathematical = [character for character in map(chr, range(0x2C00)) if unicodedata.category(character) == "Sm"]
    return hash_words([*mathematical, *"*/%&^·"]), hash_words([*"-!()[]"])


@kernel
def _grams(hashes: np.ndarray, offsets: np.ndarray, is_symbol: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """Each 5-gram's hash, below its record's number. A shorter record is a single gram."""
    grams, words = np.empty(len(hashes), np.uint64), np.empty(len(hashes), np.uint64)
    done = 0
    for row in range(len(offsets) - 1):
        count = 0
        for i in range(offsets[row], offsets[row + 1]):
            words[uint64(count)] = hashes[uint64(i)]
            count += not is_symbol[uint64(i)]
        if not count:  # then its symbols are all that tells it from others
            count = offsets[row + 1] - offsets[row]
            for i in range(count):
                words[i] = hashes[offsets[row] + i]
        length = min(count, GRAM_WORDS)
        for first in range(count - length + 1):
            gram = salts[row]
            for i in range(length):
                gram = (gram << uint64(7) | gram >> uint64(57)) + words[uint64(first + i)]
            grams[uint64(done)] = uint64(row) << uint64(32) | chain(gram, GOLDEN) >> uint64(32)
            done += 1
    return grams[:done]


@kernel
def _sketch(
    grams: np.ndarray, records: int, multipliers: np.ndarray, bands: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The grams are sorted. They are random already, so an odd multiplier is enough to shuffle them."""
    values, offsets = np.empty(len(grams) + records * bands, np.uint32), np.zeros(records + 1, np.int64)
    lowest = np.empty(len(multipliers), np.uint32)
    at = 0
    for row in range(records):
        first = end = offsets[row] + bands
        lowest[:] = 0xFFFFFFFF
        while at < len(grams) and grams[at] >> uint64(32) == uint64(row):
            gram = uint32(grams[at])
            at += 1
            for i in range(len(lowest)):
                lowest[i] = min(lowest[i], uint32(gram * multipliers[i]))
            if end == first or (end - first < KEPT_GRAMS and values[end - 1] != gram):
                values[end] = gram
                end += 1
        for band in range(bands):
            key = uint64(band + 1)
            for i in range(band * width, (band + 1) * width):
                key = key * GOLDEN + uint64(lowest[uint64(i)])
            values[offsets[row] + band] = uint32(chain(key, GOLDEN))
        offsets[row + 1] = end
    return values[: offsets[records]].copy(), offsets


@inline
def _jaccard(one: np.ndarray, other: np.ndarray) -> float:
    """The similarity of two sketches' hashes. Beyond the end of one that was cut short, nothing is known."""
    i = j = common = 0
    while i < len(one) and j < len(other):
        mine, theirs = one[uint64(i)], other[uint64(j)]
        common += mine == theirs
        i += mine <= theirs
        j += theirs <= mine
    seen = i + j if max(i, j) == KEPT_GRAMS else len(one) + len(other)
    return common / (seen - common)


def _compared(ranked: Iterable[Rows], count: int, bands: int, least: float) -> Iterator[Rows]:
    """Compare each row with those held, and hold it too if it matches none and a fixed amount of memory has room.

    `matched` is a held record's index, or else HELD or UNMATCHED. Held records are found by their bands, in a hash
    table whose slots have a band's key above a record's number. Numbers start at 1, so 0 is a free slot.
    """
    room, held = max(1, min(count, int(MOST_SLOTS * LOAD / bands))), 0
    slots = np.zeros(int(room * bands / LOAD) + 1, np.uint64)
    values = np.empty(min(MOST_VALUES, room * KEPT_GRAMS), np.uint32)
    ends = np.zeros(room + 1, np.int64)  # of each record's values
    indices, compared_with = np.empty(room + 1, np.int64), np.full(room + 1, -1, np.int64)
    table = slots, values, ends, indices, compared_with
    for block in ranked:
        rows = block["sketch"].data.view(np.uint32), block["sketch"].offsets // VALUE_BYTES, block["index"]
        matched, similarity = np.empty(len(block), np.int64), np.empty(len(block), np.float32)
        held = _offer(rows, table, held, bands, least, matched, similarity)
        yield block.plus(matched=matched, similarity=similarity)


@inline
def _home(key: np.uint64, slots: np.ndarray) -> int:
    return int64(key * uint64(len(slots)) >> HALF)


@inline
def _after(slot: int, slots: np.ndarray) -> int:
    return slot + 1 if slot + 1 < len(slots) else 0


@inline
def _find(keys: np.ndarray, grams: np.ndarray, index: int, table: tuple, least: float) -> tuple[int, float]:
    """The index and similarity of a held record that is similar enough."""
    slots, values, ends, indices, compared_with = table
    for band in range(len(keys)):
        key = uint64(keys[band])
        slot = _home(key, slots)
        while slots[slot]:
            number = int64(slots[slot] & LOW_HALF)
            if slots[slot] >> HALF == key and compared_with[number] != index:
                compared_with[number] = index
                similarity = _jaccard(grams, values[ends[number - 1] : ends[number]])
                if similarity >= least:
                    return indices[number], similarity
            slot = _after(slot, slots)
    return UNMATCHED, 0.0


@inline
def _hold(keys: np.ndarray, grams: np.ndarray, index: int, table: tuple, number: int) -> None:
    slots, values, ends, indices, _ = table
    for i in range(len(grams)):
        values[ends[number - 1] + i] = grams[i]
    ends[number], indices[number] = ends[number - 1] + len(grams), index
    for band in range(len(keys)):
        key = uint64(keys[band])
        slot, sharing = _home(key, slots), 0
        while slots[slot]:
            sharing += slots[slot] >> HALF == key
            slot = _after(slot, slots)
        if sharing < PER_KEY:
            slots[slot] = key << HALF | uint64(number)


@kernel
def _offer(
    block: tuple, table: tuple, held: int, bands: int, least: float, matched: np.ndarray, similarity: np.ndarray
) -> int:
    sketches, offsets, indices = block
    values, ends = table[1], table[2]
    for row in range(len(indices)):
        keys, grams = sketches[offsets[row] : offsets[row] + bands], sketches[offsets[row] + bands : offsets[row + 1]]
        matched[row], similarity[row] = _find(keys, grams, indices[row], table, least)
        # Room for the longest sketch, so that no row is held after a better one was turned away.
        has_room = held + 1 < len(ends) and ends[held] + KEPT_GRAMS <= len(values)
        if matched[row] == UNMATCHED and has_room:
            held += 1
            _hold(keys, grams, indices[row], table, held)
            matched[row] = HELD
    return held
