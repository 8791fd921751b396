"""JSON that is not a record to a line: an array, an array under a key, or objects that each take many lines."""

import codecs
import contextlib
import io
import json
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from selector.errors import DataError
from selector.formats import lines
from selector.formats.chats import CHAT_START, is_chat, is_message
from selector.formats.chunk import NOTHING, Added, Chunk
from selector.formats.fields import field_or_none, plain_name
from selector.formats.json_lines import DECODER, NESTING, JsonLines
from selector.formats.reading import Reading
from selector.formats.strings import LF, Strings

SPACE = re.compile(r"[ \t\r\n]*")
LONGEST_TOKEN = 16  # so near the end of what has been read, an error may be no more than a token cut short

OBJECT = re.compile(rb'\s*\{\s*"(?:[^"\\\n]|\\.)*"\s*:')
ARRAY = re.compile(rb"\s*\[(?:" + OBJECT.pattern + rb'|\s*"(?:[^"\\\n]|\\.)*"\s*,\s*")')
USUAL_KEYS = ("data", "documents", "examples", "items", "lines", "records", "rows", "sentences", "texts")
SPREAD = re.compile(rb'\s*\{[ \t]*[\r\n]\s*"')
LINE_BREAK = re.compile(r"[\r\n][ \t\r\n]*")


class Value(NamedTuple):
    parsed: Any
    text: str
    line: int


class Cursor:
    """Reads JSON from a stream value by value, holding no more than one in memory."""

    def __init__(self, stream: Any, format: lines.Lines) -> None:
        self._stream, self._format = stream, format
        self.encoding = format.encoding or "utf-8"
        self._decoder = codecs.getincrementaldecoder(self.encoding)("surrogateescape")  # which keeps every byte
        self._text, self._at, self._line = "", 0, 1

    def _read_more(self) -> bool:
        data = self._stream.read(max(lines.CHUNK_BYTES, len(self._text) - self._at))
        self._text = self._text[self._at :] + self._decoder.decode(data, final=not data)
        self._at = 0
        return bool(data)

    def _move_to(self, end: int) -> None:
        self._line += self._text.count("\n", self._at, end)
        self._at = end

    def broken(self, reason: str, lines_on: int = 0) -> DataError:
        return DataError(f"{self._format.name}, line {self._line + lines_on}: broken JSON ({reason}); mend it")

    def peek(self) -> str:
        """Return the next character that is not a space, or nothing at the end."""
        while True:
            self._move_to(SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, *allowed: str) -> str:
        found = self.peek()
        if found not in allowed:
            raise self.broken(f"Expecting {' or '.join(map(repr, allowed))}" if found else "The file ends early")
        self._at += 1
        return found

    def value(self) -> Value:
        self.peek()
        has_more = True
        while True:
            try:
                parsed, end = DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = error.msg.startswith("Unterminated") or error.pos + LONGEST_TOKEN > len(self._text)
                if not (may_be_cut and has_more):
                    raise self.broken(error.msg, self._text.count("\n", self._at, error.pos)) from None
                end = len(self._text)
            except RecursionError:
                raise DataError(f"{self._format.name}, line {self._line}: {NESTING}") from None
            if end - self._at > self._format.reading.max_record_size:
                raise self._format.too_long(self._line)
            if end + LONGEST_TOKEN <= len(self._text) or not has_more:  # a number may go on
                value = Value(parsed, self._text[self._at : end], self._line)
                self._move_to(end)
                return value
            has_more = self._read_more()

    def items(self) -> Iterator[Value]:
        """Yield the items of the array that comes next."""
        for _ in self._entries("[", "]"):
            yield self.value()

    def keys(self) -> Iterator[str]:
        """Yield the keys of the object that comes next. The caller reads each key's value."""
        for _ in self._entries("{", "}"):
            if self.peek() != '"':
                raise self.broken("Expecting a key in double quotes")
            key = self.value().parsed
            self.take(":")
            yield key

    def _entries(self, opener: str, closer: str) -> Iterator[None]:
        self.take(opener)
        if self.peek() == closer:
            self.take(closer)
            return
        yield
        while self.take(",", closer) == ",":
            yield


class JsonDocument(JsonLines):
    """Each record becomes a line of JSON, so its values are kept as they were spelled."""

    @abstractmethod
    def records(self, cursor: Cursor) -> Iterator[Value]: ...

    def chunks(self, stream: Any) -> Iterator[Chunk]:
        cursor = Cursor(stream, self)
        waiting, starts, size = [], [], 0
        for record in self.records(cursor):
            text = LINE_BREAK.sub(" ", record.text) if "\n" in record.text or "\r" in record.text else record.text
            waiting.append(text.encode(cursor.encoding, "surrogateescape") + b"\n")
            starts.append(record.line)
            size += len(waiting[-1])
            if len(waiting[-1]) > self.reading.max_record_size + 1:
                raise self.too_long(record.line)
            if size >= lines.CHUNK_BYTES:
                yield Chunk(self, Strings.from_bytes(waiting), np.array(starts))
                waiting, starts, size = [], [], 0
        if cursor.peek():
            raise cursor.broken("Expecting one array, with commas between its items")
        if waiting:
            yield Chunk(self, Strings.from_bytes(waiting), np.array(starts))


class JsonObjects(JsonDocument):
    """Objects one after another, as `jq` prints them. They are written as JSON Lines."""

    def records(self, cursor: Cursor) -> Iterator[Value]:
        first = cursor.value()
        columns = [] if cursor.peek() else _columns(first.parsed, self.reading)
        if columns and _is_a_table(first.parsed, columns[0]):
            raise DataError(
                f"{self.name} is one JSON object of columns, not of records; save it as JSON Lines, "
                "as pandas does with to_json(orient='records', lines=True)"
            )
        if columns:
            self.reading.warn_once("list", f"{self.name} is read as one record, whose text is a list of many parts")
        yield first
        while cursor.peek():
            yield cursor.value()


class JsonArray(JsonDocument):
    kind = "json"

    def records(self, cursor: Cursor) -> Iterator[Value]:
        return cursor.items()

    def write(self, blocks: Iterable[Strings], file: IO[bytes], added: Added = NOTHING) -> None:
        file.write(b"[")
        for number, line in enumerate(line for records in blocks for line in records):
            file.write((b",\n" if number else b"\n") + line[:-1])
        file.write(b"\n]\n")


class JsonUnderKey(JsonArray):
    """One object, of which one member is the array of records. It is written without its other members."""

    def __init__(self, name: str, reading: Reading, encoding: str | None, key: str) -> None:
        super().__init__(name, reading, LF, encoding)
        self.key = key

    def records(self, cursor: Cursor) -> Iterator[Value]:
        are_objects = None  # until the array has been read
        for key in cursor.keys():  # noqa: SIM118 - not a dictionary
            if _is_wanted(key, self.reading):
                raise self._ambiguous(key)
            if cursor.peek() != "[":
                cursor.value()
                continue
            is_ours = key == self.key and are_objects is None
            for item in cursor.items():
                if is_ours:
                    are_objects = isinstance(item.parsed, dict)
                    yield item
                elif are_objects is False or _has_text(item.parsed, self.reading):
                    raise self._ambiguous(key)

    def _ambiguous(self, key: str) -> DataError:
        return DataError(
            f"{self.name} could have its records under '{self.key}' or under '{key}'; "
            "save the array that you mean as a file of its own, as jq does"
        )

    def write(self, blocks: Iterable[Strings], file: IO[bytes], added: Added = NOTHING) -> None:
        file.write(b"{%b: " % json.dumps(self.key).encode())
        super().write(blocks, file)
        file.write(b"}\n")


def json_format(
    name: str, head: bytes, is_jsonl: bool, reading: Reading, newline: int, encoding: str | None
) -> JsonLines:
    """Tell the layout from the file's start. One that `is_jsonl` by name needs more proof to be anything else."""
    by_line = JsonLines(name, reading, newline, encoding)
    cursor = Cursor(io.BytesIO(head), by_line)
    opener, first, has_more = cursor.peek(), None, False
    with contextlib.suppress(DataError):  # the first value is broken, or longer than the start
        first = cursor.value()
        has_more = bool(cursor.peek())
    is_one_line = first is not None and chr(newline) not in first.text
    if opener not in ("[", "{") or (is_one_line and has_more):
        return by_line
    if opener == "[":
        is_one_chat = is_chat(first.parsed) if first else CHAT_START.match(head[:1000].decode("latin-1"))
        is_by_line = is_jsonl and ((is_one_chat and reading.field is None) or not ARRAY.match(head))
        return by_line if is_by_line else JsonArray(name, reading, LF, encoding)

    is_spread = not is_one_line and (first is not None or bool(SPREAD.match(head)))
    if is_jsonl and not is_spread:
        return by_line
    key = None if has_more else _key_of_records(Cursor(io.BytesIO(head), by_line), reading)
    if key is not None:
        return JsonUnderKey(name, reading, encoding, key)
    may_be_columns = _columns(first.parsed, reading) if first else bytes([newline]) not in head.strip()
    return JsonObjects(name, reading, LF, encoding) if is_spread or may_be_columns else by_line


def _key_of_records(cursor: Cursor, reading: Reading) -> str | None:
    """Return the key of the array that holds the records, unless the object is a record itself."""
    first_items: dict[str, Any] = {}
    with contextlib.suppress(DataError):  # the start of the file ends anywhere
        for key in cursor.keys():  # noqa: SIM118 - not a dictionary
            if _is_wanted(key, reading):
                return None
            if cursor.peek() == "[":
                for item in cursor.items():
                    first_items.setdefault(key, item.parsed)
            else:
                cursor.value()
    for key, item in first_items.items():
        if _has_text(item, reading) or (isinstance(item, list) and is_chat(item)):
            return key
    only = next(iter(first_items)) if len(first_items) == 1 else ""
    # Under such a key, strings are texts; and objects without the field get an error that lists theirs.
    return only if plain_name(only) in USUAL_KEYS else None


def _is_wanted(key: str, reading: Reading) -> bool:
    return any(plain_name(key) in (plain_name(name), plain_name(name.split(".")[0])) for name in reading.sides[0])


def _has_text(item: Any, reading: Reading) -> bool:
    return isinstance(item, dict) and any(_is_wanted(key, reading) for key in item)


def _columns(record: Any, reading: Reading) -> list[Any]:
    """Return those of the text's fields that could be a column."""
    return [value for value in (field_or_none(record, name) for name in reading.sides[0]) if _is_column(value)]


def _is_a_table(record: dict[str, Any], column: Any) -> bool:
    """Whether the column is all that the object holds, or it has another of that length."""
    others = [value for value in record.values() if value is not column]
    return not others or any(isinstance(value, list | dict) and len(value) == len(column) for value in others)


def _is_column(value: Any) -> bool:
    """Whether it is several texts: in a list, or by their rows' labels as pandas saves them."""
    cells = list(value.values()) if isinstance(value, dict) and not is_message(value) else value
    return isinstance(cells, list) and len(cells) > 1 and not any(map(is_message, cells))
