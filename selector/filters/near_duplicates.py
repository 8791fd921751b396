"""Near-repeats: records that have most of their word 5-grams in common."""

from collections.abc import Iterable, Iterator

import numpy as np

from selector.errors import check_range
from selector.files.spool import Spool
from selector.filters import spelling
from selector.filters.settings import Settings
from selector.filters.sketch_index import UNMATCHED, SketchIndex
from selector.filters.sketches import Bands
from selector.formats.chats import PROMPT_KEYS, RENDERED_PROMPT
from selector.formats.chunk import Chunk
from selector.formats.strings import Strings
from selector.keywords import Options
from selector.scan.budget import eligible
from selector.scan.rows import Rows, best_first, dropping, in_pool_order, regroup, sort
from selector.scan.stages import CandidateFilter, Records
from selector.text.text import Text

LEAST_SIMILARITY = 0.1  # the number of bands grows without limit toward 0
FEW_ROUNDS = 4
PROMPT_SHARE = 1 / 4  # of its dialogue's length, from which a system prompt has weight


class NearDedup(CandidateFilter):
    """Goes through the records best first, and drops each that is similar enough to one that it has kept."""

    reason = "near_repeats"

    def __init__(self, least: float) -> None:
        self._least, self._bands = least, Bands.finding(least)
        self.columns = {"sketch": self._sketches}

    @classmethod
    def asked(cls, options: Options) -> "NearDedup | None":
        if "dedup_near" not in options:
            return None
        check_range("dedup_near", options["dedup_near"], LEAST_SIMILARITY, 1)
        return cls(float(options["dedup_near"]))

    def _sketches(self, records: Records) -> Strings:
        """Only the dialogue is compared. Other media make another record, and so does another prompt of some weight."""
        sides, prompts = zip(*(_dialogue(chunk, fields) for chunk, fields in records.batch.languages()))
        settings = Settings.of(records.batch)
        has_own = np.flatnonzero(settings.prompts.sizes > 1)
        prompt = prompts[0].replace(settings.rows[has_own], settings.prompts.take(has_own))
        salts = spelling.fingerprints(Text(prompt)) * (prompt.sizes - 1 > PROMPT_SHARE * sides[0].sizes)
        salts[settings.rows] ^= settings.media
        return self._bands.sketches([Text(spelling.respelt(side)[0]) for side in sides], salts)

    def judge(self, rows: Spool[Rows]) -> Iterator[Rows]:
        ranked = best_first(eligible(block.only("index", "key", "sketch")) for block in rows)
        matches = in_pool_order(self._matches(ranked, rows.length))
        return _with_matches(rows, matches)

    def _matches(self, ranked: Iterable[Rows], count: int) -> Iterator[Rows]:
        """Yield the rows to drop. Those that match nothing once the index is full wait on disk for another round."""
        has_loners = True
        while count:
            waiting: Spool[Rows] = Spool()
            yield from self._round(ranked, count, waiting)
            has_far_to_go = waiting.length > FEW_ROUNDS * (count - waiting.length)
            if has_loners and has_far_to_go:
                waiting, has_loners = self._without_loners(waiting), False
            ranked, count = regroup(waiting), waiting.length

    def _round(self, ranked: Iterable[Rows], count: int, waiting: Spool[Rows]) -> Iterator[Rows]:
        index = SketchIndex(self._bands.count, self._least, count)
        for block in map(index.offer, ranked):
            yield block.only("index", "matched", "similarity").where(block["matched"] >= 0)
            is_waiting = block["matched"] == UNMATCHED
            if is_waiting.any():
                waiting.append(block.only("index", "key", "sketch").where(is_waiting))

    def _without_loners(self, ranked: Spool[Rows]) -> Spool[Rows]:
        """Leave out the rows that share no band with another. They are kept whatever else is, and need no round."""
        by_band = sort(self._band_rows(ranked), lambda block: block["band"])
        places = in_pool_order(_sharing_a_band(by_band))
        return Spool(regroup(_at_places(ranked, places)))

    def _band_rows(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        """Yield a row for each band of each record, with the record's place among these as its `index`."""
        start = 0
        for block in blocks:
            places = np.arange(start, start + len(block))
            yield Rows(index=places.repeat(self._bands.count), band=self._bands.keys_in(block["sketch"]).ravel())
            start += len(block)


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


def _at_places(blocks: Iterable[Rows], places: Iterable[Rows]) -> Iterator[Rows]:
    cursor, start = _Cursor(places), 0
    for block in blocks:
        is_wanted = np.zeros(len(block), bool)
        for some in cursor.until(start + len(block)):
            is_wanted[some["index"] - start] = True
        yield block.where(is_wanted)
        start += len(block)


def _with_matches(blocks: Iterable[Rows], matches: Iterable[Rows]) -> Iterator[Rows]:
    cursor = _Cursor(matches)
    for block in filter(len, blocks):
        matched, similarity = np.full(len(block), -1, np.int64), np.zeros(len(block), np.float32)
        for some in cursor.until(block["index"][-1] + 1):
            rows = np.searchsorted(block["index"], some["index"])
            matched[rows], similarity[rows] = some["matched"], some["similarity"]
        yield dropping(block, matched >= 0).plus(matched=matched, similarity=similarity)


class _Cursor:
    """Hands out rows that rise in `index`, a range at a time."""

    def __init__(self, blocks: Iterable[Rows]) -> None:
        self._blocks = filter(len, blocks)
        self._block, self._at = next(self._blocks, None), 0

    def until(self, end: int) -> Iterator[Rows]:
        while self._block is not None:
            stop = int(np.searchsorted(self._block["index"], end))
            yield self._block.take(np.arange(self._at, stop))
            self._at = stop
            if stop < len(self._block):
                return
            self._block, self._at = next(self._blocks, None), 0
