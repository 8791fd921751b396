"""Streams of bytes: looking ahead in one, and turning UTF-16 and UTF-32 into UTF-8."""

import codecs
import io
from typing import Any

from selector.errors import DataError

MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# Without a mark, mostly Latin text gives itself away by which of each four bytes are zero.
ZEROS: dict[tuple[int, ...], str] = {
    (0, 1, 1, 1): "utf-32-le",
    (1, 1, 1, 0): "utf-32-be",
    (0, 1, 0, 1): "utf-16-le",
    (1, 0, 1, 0): "utf-16-be",
}


class Peekable(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream, self._ahead = stream, b""
        self._is_spent = False

    def peek(self, size: int) -> bytes:
        """The next `size` bytes; fewer at the end, or if a pipe pauses after a whole line."""
        while len(self._ahead) < size and not self._is_spent and not self._pauses_after_a_line():
            more = self._stream.read(size - len(self._ahead))
            self._ahead, self._is_spent = self._ahead + more, not more
        return self._ahead[:size]

    def _pauses_after_a_line(self) -> bool:
        return getattr(self._stream, "paused", False) and b"\n" in self._ahead

    def skip(self, size: int) -> None:
        """Pass over bytes that have been peeked at."""
        self._ahead = self._ahead[size:]

    def readinto(self, buffer: Any) -> int:
        if not self._ahead:
            return 0 if self._is_spent else self._stream.readinto(buffer)
        size = min(len(buffer), len(self._ahead))
        buffer[:size] = self._ahead[:size]
        self.skip(size)
        return size


def wide_encoding(head: bytes, given: str | None) -> str | None:
    """Which of UTF-16 and UTF-32 the text is in, if either."""
    marked = next((name for mark, name in MARKS.items() if head.startswith(mark)), None)
    if marked or (given and not given.startswith(("utf-16", "utf-32"))):
        return marked
    if given and given.endswith("e"):
        return given
    if not given and 0 not in head:
        return None
    zeros = tuple(int(2 * head[n::4].count(0) > len(head[n::4])) for n in range(4))
    guessed = ZEROS.get(zeros) if len(head) >= 12 else None
    return guessed or (given and f"{given}-le")


class Transcoded(io.RawIOBase):
    def __init__(self, stream: Any, encoding: str, name: str) -> None:
        self._stream, self._encoding, self._name = stream, encoding, name
        self._decoder = codecs.getincrementaldecoder(encoding)()
        self._ready, self._line = b"", 1

    def readinto(self, buffer: Any) -> int:
        while not self._ready:
            data = self._stream.read(2 * len(buffer) + 4)
            try:
                self._ready = self._decoder.decode(data, final=not data).encode()
            except UnicodeDecodeError as error:
                line = self._line + error.object[: error.start].decode(self._encoding, "replace").count("\n")
                raise DataError(f"{self._name}, line {line}: broken {self._encoding}; save the file as UTF-8") from None
            self._line += self._ready.count(b"\n")
            if not data:
                break
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        return size
