"""JSON Lines, and small JSON arrays."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from selector.corpus.batch import Chunk
from selector.corpus.formats.fields import BadField, field_of, text_of
from selector.corpus.formats.json_scanner import ABSENT, FOUND, MAX_DEPTH, TOO_DEEP, extract
from selector.corpus.formats.lines import Lines, without_blanks
from selector.corpus.numbers import format_numbers
from selector.corpus.strings import Strings, encode
from selector.corpus.unicode import decode
from selector.errors import DataError

# Numbers stay as they were spelled: they are only ever wanted as text, and Python refuses very long ones.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda name: None)
_SPACE = re.compile(r"[ \t\r\n]*")
_NESTING = f"the JSON is nested more than {MAX_DEPTH} deep; flatten it"


def _scan(records: Strings, path: str) -> tuple[Strings, np.ndarray]:
    keys = Strings.from_texts(path.split("."))
    data, offsets, statuses = extract(records.data, records.offsets, keys.data, keys.offsets)
    return Strings(data, offsets), statuses


class JsonLines(Lines):
    kind = "jsonl"

    def split(self, data: np.ndarray, first_line: int) -> tuple[Chunk, int, int]:
        chunk, used, lines = super().split(data, first_line)
        return without_blanks(chunk, b" \t\r\n"), used, lines

    def column(self, chunk: Chunk, name: str) -> Strings:
        records = self.as_utf8(chunk)
        strings, statuses = _scan(records, name)
        if not len(rows := np.flatnonzero(statuses != FOUND)):
            return strings
        texts = []
        for row, line in zip(rows, records.take(rows)):
            try:
                texts.append(_parse(line, name, statuses[row]))
            except BadField as problem:
                chunk.reject(row, str(problem))
                texts.append(b"\n")
        return strings.replace(rows, Strings.from_bytes(texts))

    def objects(self, chunk: Chunk) -> list[dict[str, Any]]:
        values = []
        for row, line in enumerate(self.as_utf8(chunk)):
            try:
                values.append({} if row in chunk.skipped else json.loads(decode(line)))
            except ValueError as error:
                chunk.reject(row, f"broken JSON ({error}); mend it")
                values.append({})
        return [value if isinstance(value, dict) else {} for value in values]

    def annotate(self, records: Strings, values: dict[str, np.ndarray]) -> Strings:
        utf8 = self.as_utf8(Chunk(self, records, np.zeros(len(records))))
        for name in values:
            if (_scan(utf8, name)[1] != ABSENT).any():
                raise self.taken(name)
        template = b"".join(b', "%b": %%b' % name.encode() for name in values)
        lines = []
        for line, *numbers in zip(records, *map(format_numbers, values.values())):
            if not line.rstrip().endswith(b"}"):
                raise DataError(f"--annotate needs JSON objects, but {self.name} has other values; use --scores")
            end = line.rindex(b"}")
            lines.append(line[:end] + template % tuple(number[:-1] for number in numbers) + line[end:])
        return Strings.from_bytes(lines)


def _parse(line: bytes, path: str, status: int) -> bytes:
    if status == TOO_DEEP:
        raise BadField(_NESTING)
    try:
        record = _DECODER.decode(decode(line[:-1]))
    except json.JSONDecodeError as error:
        reason = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise BadField(f"broken JSON ({reason}); each line must be one whole value, so mend it") from None
    is_text = line.lstrip().startswith(b'"')
    return encode(text_of(record if is_text else field_of(record, path))) + b"\n"


class JsonArray(JsonLines):
    """Each item becomes a line of JSON, so its values are kept as they were spelled."""

    kind = "json"

    def chunks(self, stream: Any, line: int = 1) -> Iterator[Chunk]:
        data = b""
        while more := stream.read(1 << 22):
            if len(data := data + more) > self.reading.max_record_size:
                raise DataError(
                    f"{self.name} is a JSON array of over {self.reading.max_record_size:,} bytes; "
                    "convert it to JSON Lines (jq -c '.[]'), or raise --max-record-size"
                )
        encoding = self.encoding or "latin-1"  # any will do that keeps the bytes
        text, items, lines, counted = data.decode(encoding, "surrogateescape"), [], [], 0
        for start, end in self._find_items(text):
            line, counted = line + text.count("\n", counted, start), start
            items.append(re.sub(r"[\r\n][ \t\r\n]*", " ", text[start:end]).encode(encoding, "surrogateescape") + b"\n")
            lines.append(line)
        if items:
            yield Chunk(self, Strings.from_bytes(items), np.array(lines))

    def _find_items(self, text: str) -> Iterator[tuple[int, int]]:
        def skip(at: int) -> int:
            return _SPACE.match(text, at).end()  # type: ignore[union-attr]

        at = skip(skip(0) + 1)
        try:
            more = text[at : at + 1] != "]"
            while more:
                end = _DECODER.raw_decode(text, at)[1]
                yield at, end
                more = text.startswith(",", at := skip(end))
                at = skip(at + more)
            if text[at : at + 1] != "]" or (at := skip(at + 1)) < len(text):
                raise json.JSONDecodeError("Expecting one array, with commas between its items", text, at)
        except json.JSONDecodeError as error:
            raise DataError(f"{self.name}, line {error.lineno}: broken JSON ({error.msg}); mend it") from None
        except RecursionError:
            raise DataError(f"{self.name}, line {text.count(chr(10), 0, at) + 1}: {_NESTING}") from None

    def write(self, blocks: Iterable[Strings], file: IO[bytes], added: tuple[str, ...] = ()) -> None:
        file.write(b"[")
        for number, line in enumerate(line for records in blocks for line in records):
            file.write((b",\n" if number else b"\n") + line[:-1])
        file.write(b"\n]\n")
