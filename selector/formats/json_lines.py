"""JSON Lines."""

import functools
import json
from typing import Any, NamedTuple

import numpy as np

from selector.errors import DataError
from selector.formats.chats import is_message
from selector.formats.chunk import Chunk
from selector.formats.contents import Contents
from selector.formats.fields import ALL_LACK, BadField, MissingField, field_of, text_of
from selector.formats.json_scanner import ABSENT, FOUND, MAX_DEPTH, TOO_DEEP, all_strings, extract
from selector.formats.lines import Lines, without_blanks
from selector.formats.numbers import as_cells
from selector.formats.strings import Strings, encode
from selector.formats.unicode import decode

# Numbers stay as they were spelled: they are only ever wanted as text, and Python refuses very long ones.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda name: None)
NESTING = f"the JSON is nested more than {MAX_DEPTH} deep; flatten it"


@functools.lru_cache
def _keys(path: str) -> Strings:
    return Strings.from_texts(path.split("."))


def _scan(records: Strings, path: str) -> tuple[Strings, np.ndarray]:
    keys = _keys(path)
    data, offsets, statuses = extract(records.data, records.offsets, keys.data, keys.offsets)
    return Strings(data, offsets), statuses


class Field(NamedTuple):
    texts: Strings
    missing: dict[int, str]  # what to say of each row that lacks it


class JsonLines(Lines):
    kind = "jsonl"

    def split(self, data: np.ndarray, first_line: int) -> tuple[Chunk, int, int]:
        chunk, used, lines = super().split(data, first_line)
        return without_blanks(chunk, b" \t\r\n"), used, lines

    def column(self, chunk: Chunk, name: str) -> Strings:
        return self.columns(chunk, [name])[0]

    def columns(self, chunk: Chunk, names: list[str]) -> list[Strings]:
        """A record may lack some of the fields, but not all."""
        records = self.as_utf8(chunk)
        found = [self._field(chunk, records, name, len(names) > 1) for name in names]
        for row, problem in found[0].missing.items():
            if all(row in field.missing for field in found):
                chunk.reject(row, problem)
        for name, field in zip(names, found):
            if len(field.missing) == len(chunk):
                chunk.warn_once(f"field {name}", 0, "", f" and on: {ALL_LACK.format(name)}")
        return [field.texts for field in found]

    def _field(self, chunk: Chunk, records: Strings, name: str, may_lack: bool) -> Field:
        strings, statuses = _scan(records, name)
        rows = np.flatnonzero(statuses != FOUND)
        if not len(rows):
            return Field(strings, {})
        texts, missing = [], {}
        for row, line in zip(rows.tolist(), records.take(rows)):
            text = b"\n"
            try:
                text = _parse(line, name, statuses[row], is_main=name == self.sides[0][0])
            except BadField as problem:
                if may_lack and isinstance(problem, MissingField):
                    missing[row] = str(problem)
                else:
                    chunk.reject(row, str(problem))
            texts.append(text)
        return Field(strings.replace(rows, Strings.from_bytes(texts)), missing)

    def objects(self, chunk: Chunk) -> list[dict[str, Any]]:
        return [value if isinstance(value, dict) else {} for value in self.parsed(chunk)]

    def contents(self, chunk: Chunk) -> Contents:
        records = self.as_utf8(chunk)
        data, offsets, rows, is_key = all_strings(records.data, records.offsets)
        strings, values = Strings(data, offsets), np.flatnonzero(~is_key)
        return Contents(strings.take(values), rows[values], strings.take(np.flatnonzero(is_key)))

    def parsed(self, chunk: Chunk) -> list[Any]:
        values = []
        for row, line in enumerate(self.as_utf8(chunk)):
            try:
                values.append({} if row in chunk.skipped else json.loads(decode(line)))
            except ValueError as error:
                chunk.reject(row, f"broken JSON ({error}); mend it")
                values.append({})
        return values

    def with_passages(self, chunk: Chunk, owners: np.ndarray, passages: list[str]) -> Strings:
        values = self.parsed(chunk)
        edited = chunk.with_field(values, owners, self.sides[0][0], passages)
        lines = (json.dumps(each, ensure_ascii=bool(self.encoding)) for each in edited)
        return self.as_records(chunk, owners, (line.encode(errors="backslashreplace") for line in lines))

    def annotate(self, records: Strings, values: dict[str, np.ndarray]) -> Strings:
        utf8 = self.as_utf8(Chunk(self, records, np.zeros(len(records))))
        for name in values:
            if (_scan(utf8, name)[1] != ABSENT).any():
                raise self.taken(name)
        template = b"".join(b', "%b": %%b' % name.encode() for name in values)
        lines = []
        columns = (as_cells(each, lambda text: json.dumps(text).encode()) for each in values.values())
        for line, *cells in zip(records, *columns):
            if not line.rstrip().endswith(b"}"):
                raise DataError(
                    f"fields can be added only to JSON objects, but {self.name} has other values; use --scores"
                )
            end = line.rindex(b"}")
            lines.append(line[:end] + template % tuple(cells) + line[end:])
        return Strings.from_bytes(lines)


def _parse(line: bytes, path: str, status: int, is_main: bool) -> bytes:
    if status == TOO_DEEP:
        raise BadField(NESTING)
    try:
        record = DECODER.decode(decode(line[:-1]))
    except json.JSONDecodeError as error:
        reason = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise BadField(f"broken JSON ({reason}); each line must be one whole value, so mend it") from None
    is_list_of_messages = isinstance(record, list) and (not record or any(map(is_message, record)))
    is_bare = line.lstrip().startswith(b'"') or (is_list_of_messages and not path.split(".")[0].isdecimal())
    if is_bare and not is_main:
        raise MissingField(f"expected an object with the field '{path}'; mend the record")
    return encode(text_of(record if is_bare else field_of(record, path))) + b"\n"
