"""The filter that counts candidates with the tokeniser of the model to be trained, and applies the length limits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from selector.files.spool import Spool
from selector.filters.chat_records import ChatRecord, chat_in, values_in
from selector.filters.length_limits import LengthLimits
from selector.formats.chunk import Chunk
from selector.formats.fields import BadField
from selector.formats.in_memory import InMemory
from selector.formats.json_lines import JsonLines
from selector.formats.unicode import decode
from selector.keywords import Options
from selector.scan.rows import Rows
from selector.scan.stages import CandidateFilter, Column, Records
from selector.text.counters import CounterSource, NoTemplate, RefusedChat

TEXTS_AT_ONCE = 256  # a tokeniser's output takes about a hundred bytes for each token


@dataclass(frozen=True)
class TokenCounts:
    """The column of each record's tokens, in the first language of a pair."""

    source: CounterSource

    def __call__(self, records: Records) -> np.ndarray:
        chunk = records.batch.chunks[0]
        starts = range(0, len(chunk), TEXTS_AT_ONCE)
        parts = (chunk.take(np.arange(start, min(start + TEXTS_AT_ONCE, len(chunk)))) for start in starts)
        return np.array([count for part in parts for count in self._counts(part)], np.int32)

    def _counts(self, chunk: Chunk) -> list[int]:
        fields = chunk.format.sides[0]
        objects, prints = _objects(chunk), self.source.load().prints
        counts = {}
        for row, record in enumerate(objects):
            try:
                found = chat_in(record, fields, prints)
                if found:
                    counts[row] = self._count_chat(found, chunk)
            except RefusedChat as reason:
                counts[row] = 0
                chunk.reject(row, f"the chat template of --count-with refuses this chat ({reason}); mend it")
            except BadField as problem:
                counts[row] = 0
                chunk.reject(row, str(problem))

        plain = [row for row in range(len(chunk)) if row not in counts]
        if plain:
            texts = _texts(chunk, objects, fields)
            counts.update(zip(plain, self.source.load().count([texts[row] for row in plain])))
        return [counts[row] for row in range(len(chunk))]

    def _count_chat(self, record: ChatRecord, chunk: Chunk) -> int:
        counter = self.source.load()
        others = counter.count([record.other_text], special_tokens=False) if record.other_text else []
        try:
            return counter.count_chat(record.chat) + sum(others)
        except NoTemplate as reason:
            chunk.format.reading.warn_once(
                "template", f"--count-with counts only the text of the chats, without their markup, since {reason}"
            )
            return counter.count([record.text])[0]


def _objects(chunk: Chunk) -> list[dict[str, Any]]:
    """Return each record whole. One that is a bare text or list of messages is put under the field's name."""
    format, name = chunk.format, chunk.format.sides[0][0]
    if type(chunk) is not Chunk:  # passages, which are plain text whatever they were cut from
        return [{}] * len(chunk)
    if isinstance(format, InMemory):
        return [item if isinstance(item, dict) else {name: item} for item in format.parsed(chunk)]
    objects = format.objects(chunk)
    if isinstance(format, JsonLines) and not all(objects):
        return [record or {name: decode(line)} for record, line in zip(objects, format.as_utf8(chunk))]
    return objects


def _texts(chunk: Chunk, objects: list[dict[str, Any]], fields: list[str]) -> list[str]:
    """Return each record's text as it is stored."""
    texts = [decode(line[:-1]) for line in chunk.stored_text(fields)]
    if isinstance(chunk.format, InMemory):
        # A string's last line break is text, which its place in the batch does not show.
        last_values = (values_in(record, fields[-1:]) for record in objects)
        has_break = [any(isinstance(value, str) and value.endswith("\n") for value in last) for last in last_values]
        return [text + "\n" * breaks for text, breaks in zip(texts, has_break)]
    return [text.removesuffix("\r") for text in texts] if chunk.format.kind == "text" else texts


@dataclass(frozen=True)
class CountWith(CandidateFilter):
    source: CounterSource
    limits: LengthLimits

    reason = LengthLimits.reason

    @classmethod
    def asked(cls, options: Options) -> "CountWith | None":
        if "count_with" not in options:
            return None
        limits, source = LengthLimits.given(options), CounterSource.find(options["count_with"])
        source.load()  # to refuse a wrong one before the scan
        return cls(source, limits)

    @property
    def columns(self) -> Mapping[str, Column]:  # type: ignore[override]
        return {"counted": TokenCounts(self.source)}

    def judge(self, rows: Spool[Rows]) -> Iterator[Rows]:
        for block in rows:
            # A record that the tokeniser makes nothing of, or that was skipped as bad, goes whatever the limits.
            dropped = self.limits.outside(block["counted"]) | (block["counted"] == 0)
            yield block.plus(key=np.where(dropped, np.float32(-np.inf), block["key"]))
