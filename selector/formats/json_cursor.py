"""Reads JSON from a stream value by value, holding no more than one in memory."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from selector.errors import DataError
from selector.formats import lines
from selector.formats.json_lines import DECODER, NESTING

SPACE = re.compile(r"[ \t\r\n]*")
LONGEST_TOKEN = 16  # so near the end of what has been read, an error may be no more than a token cut short


class Value(NamedTuple):
    parsed: Any
    text: str
    line: int


class Cursor:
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
