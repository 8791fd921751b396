"""Cut a TMX file into its translation units, as UTF-8, without holding more than a few of them."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn
from xml.parsers import expat

from selector.errors import DataError
from selector.formats import lines
from selector.formats.blocks import FRAME_BYTES
from selector.formats.chunk import Format
from selector.formats.unicode import Transcoded, wide_encoding

MAX_DEPTH = 200
DECLARATION = re.compile(rb"\A<\?xml\s[^>]*>\s*")
DECLARED_ENCODING = re.compile(rb"""\s*<\?xml\s[^>]*?encoding\s*=\s*["']([\w.:-]+)["']""")
GAP = re.compile(rb"(?s)(\s+|<!--.*?-->)*+")
UNIT_END = re.compile(rb"</tu\s*>|(?=<tu[\s>/]|</body\s*>)")
RESUMED = b"<tmx><body>"
FIRST_FEED_BYTES = 4096
TRUNCATED = "the file is truncated: it ends before </tmx>; get a new copy"


class _Broken(Exception):
    """What is wrong with the XML at the parser's place, and the remedy."""


@dataclass
class Unit:
    """One `<tu>` element or, if bad records are skipped, the broken XML in the place of one."""

    line: int
    start: int  # in the stream
    xml: bytes = b""
    languages: set[str] = field(default_factory=set)


def language_of(attributes: dict[str, str]) -> str:
    """Return the language of a `<tuv>`, or nothing. Before TMX 1.3, the attribute was `lang`."""
    return plain_tag(attributes.get("xml:lang") or attributes.get("lang") or "")


def plain_tag(tag: str) -> str:
    return tag.strip().lower().replace("_", "-")


class UnitReader:
    """Follows the file's elements with expat, which loads no DTD unless it is given a handler for that."""

    def __init__(self, format: Format) -> None:
        self.opening = b""  # what comes before `<body>`, without the XML declaration
        self.root: dict[str, str] = {}  # the attributes of `<tmx>`
        self.header: dict[str, str] = {}
        self._format = format
        self._buffer = bytearray()
        self._buffer_start = 0  # in the stream
        self._needed_from = 0  # in the stream
        self._is_in_body = False
        self._finished: list[Unit] = []
        self._bad: Unit | None = None  # whose end has not been found yet
        self._begin(b"", 0, 1)

    def _begin(self, context: bytes, start: int, line: int) -> None:
        """Make a parser for the stream from this byte and line on, since expat cannot go on after an error."""
        self._origin, self._fed, self._lines_before = start - len(context), start, line - 1
        self._path = ["tmx", "body"] if context else []
        self._unit: Unit | None = None
        self._parser = expat.ParserCreate("utf-8")
        if hasattr(self._parser, "SetReparseDeferralEnabled"):
            self._parser.SetReparseDeferralEnabled(False)  # or a unit that has ended could seem to be too long
        self._parser.Parse(context)
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.EntityDeclHandler = self._refuse_entity
        self._parser.SkippedEntityHandler = self._refuse_entity

    def read(self, stream: Any) -> Iterator[list[Unit]]:
        """Yield the units that each block of the stream completes."""
        encoding = self._encoding(stream.peek(1024))
        is_utf8 = codecs.lookup(encoding).name == "utf-8"  # then expat checks it, and a bad byte spoils one unit only
        utf8 = stream if is_utf8 else Transcoded(stream, encoding, self._format.name)
        while data := utf8.read(lines.CHUNK_BYTES // 2 + 1):  # parsed, it takes many times the memory
            if not self._buffer_start and not self._buffer:
                data = self._without_lead(data)
            self._buffer += data
            yield self._parse(is_last=False)
            del self._buffer[: self._needed_from - self._buffer_start]
            self._buffer_start = self._needed_from
            if len(self._buffer) > self._format.reading.max_record_size + FRAME_BYTES:
                unit = self._bad or self._unit
                raise self._format.too_long(unit.line if unit else self._line)
        if self._buffer_start or self._buffer:
            yield self._parse(is_last=True)
            if not self.opening:
                self._refuse("the TMX has no <body>; export the file again")

    def _encoding(self, head: bytes) -> str:
        """A byte-order mark outranks `--encoding`, and that outranks the declaration."""
        if head.startswith(codecs.BOM_UTF8):
            return "utf-8"
        given = self._format.reading.encoding
        encoding = wide_encoding(head[:256], given) or given
        declared = DECLARED_ENCODING.match(head)
        if encoding or not declared:
            return encoding or "utf-8"
        name = declared[1].decode()
        try:
            is_credible = declared[0].decode(name, "replace") == declared[0].decode("latin-1")
        except (LookupError, UnicodeError):
            self._refuse(f"the declared encoding '{name}' is unknown; give its --encoding")
        return name if is_credible else "utf-8"  # an editor has saved it again, but left "UTF-16" standing

    def _without_lead(self, data: bytes) -> bytes:
        """Drop a byte-order mark and blank lines, which XML does not allow before its declaration."""
        rest = data.removeprefix(codecs.BOM_UTF8).lstrip()
        self._lines_before += data.count(b"\n", 0, len(data) - len(rest))
        return rest

    def _parse(self, is_last: bool) -> list[Unit]:
        """Return the units that the new part of the buffer completes."""
        while not self._bad or self._resume(self._bad, is_last):
            try:
                self._feed(is_last)
                break
            except _Broken as problem:
                self._bad = self._bad_unit(str(problem))
        finished, self._finished = self._finished, []
        return finished

    def _feed(self, is_last: bool) -> None:
        """Start with little, since expat copies all that it is given, and the next error may be near."""
        try:
            while (at := self._fed - self._buffer_start) < len(self._buffer):
                data = self._buffer[at : at + max(self._fed - self._origin, FIRST_FEED_BYTES)]
                self._fed += len(data)
                self._parser.Parse(data)
        except expat.ExpatError as error:
            if self._buffer[self._at : self._at + 4].decode(errors="replace").startswith("\ufffd"):
                raise _Broken("broken UTF-8; save the file as UTF-8") from None
            raise _Broken(f"broken XML ({expat.ErrorString(error.code)}); mend it, or export the file again") from None
        try:
            self._parser.Parse(b"", is_last)
        except expat.ExpatError:
            if self._buffer.rstrip().endswith(b"</tmx>"):
                raise _Broken("broken XML (a comment or CDATA section is never closed); mend it") from None
            self._refuse(TRUNCATED)

    def _bad_unit(self, problem: str) -> Unit:
        """Return the unit in which the parser has stopped, if it may be passed over."""
        if not self._is_in_body:
            self._refuse(problem)
        if self._format.reading.on_error == "stop":
            self._refuse(f"{problem}, or pass --on-error skip")
        if self._unit:
            return self._unit
        gap = GAP.match(self._buffer, self._needed_from - self._buffer_start, self._at)
        start = gap.end() if gap else self._at
        return Unit(self._line - self._buffer.count(b"\n", start, self._at), self._buffer_start + start)

    def _resume(self, bad: Unit, is_last: bool) -> bool:
        """Go on after a bad unit, if its end is in the buffer. It keeps its place, and is rejected when it is read."""
        start = bad.start - self._buffer_start
        end = UNIT_END.search(self._buffer, start + 1)
        if not end:
            if is_last:
                self._refuse(TRUNCATED)
            return False
        self._finish(bad, end.end())
        self._bad = None
        self._begin(RESUMED, self._needed_from, bad.line + bad.xml.count(b"\n"))
        return True

    @property
    def _line(self) -> int:
        return self._parser.CurrentLineNumber + self._lines_before

    @property
    def _at(self) -> int:
        """The current tag's place in the buffer. On Windows, expat counts bytes in 32 bits."""
        return (self._origin + self._parser.CurrentByteIndex - self._buffer_start) % 2**32

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self._path.append(name)
        if not self._unit:
            self._start_outside_unit(name, attributes)
        elif name == "tuv":
            self._unit.languages.add(language_of(attributes))
        elif name == "tu":
            raise _Broken("a <tu> starts within another; add the missing </tu>")
        if len(self._path) > MAX_DEPTH:
            self._refuse(f"the XML is nested more than {MAX_DEPTH} deep; flatten it")

    def _start_outside_unit(self, name: str, attributes: dict[str, str]) -> None:
        if self._path == ["tmx", "body", "tu"]:
            self._needed_from = self._buffer_start + self._at
            self._unit = Unit(self._line, self._needed_from)
        elif self._path == ["tmx"]:
            self.root = attributes
        elif self._path == ["tmx", "header"]:
            self.header = attributes
        elif self._path == ["tmx", "body"] and not self.opening:
            self.opening = DECLARATION.sub(b"", bytes(self._buffer[: self._at]))
            self._needed_from = self._buffer_start + self._buffer.index(b">", self._at) + 1
            self._is_in_body = True
        elif self._path[:2] != ["tmx", "header"] or name == "tu":
            raise _Broken(f"TMX has no <{name}> in this place; mend the file, or check --format")

    def _end(self, name: str) -> None:
        self._path.pop()
        self._is_in_body &= len(self._path) > 1
        if name != "tu" or not self._unit:
            return
        end = self._at
        if self._buffer.startswith(b"</tu", end):  # or else it is `<tu/>`, which expat has already passed
            end = self._buffer.index(b">", end) + 1
        self._finish(self._unit, end)
        self._unit = None

    def _finish(self, unit: Unit, end: int) -> None:
        start = unit.start - self._buffer_start
        if end - start > self._format.reading.max_record_size:
            raise self._format.too_long(unit.line)
        unit.xml = bytes(self._buffer[start:end])
        self._needed_from = self._buffer_start + end
        self._finished.append(unit)

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise _Broken(f"the XML entity '{name}' is not expanded; write its text in its place, and do not declare it")

    def _refuse(self, problem: str) -> NoReturn:
        raise DataError(f"{self._format.name}, line {self._line}: {problem}") from None
