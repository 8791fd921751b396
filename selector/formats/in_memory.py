"""Texts that come from Python rather than from a file."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from importlib.util import find_spec
from typing import IO, Any

import numpy as np

from selector.errors import DataError, UsageError
from selector.files.signatures import kind_named
from selector.files.spool import Spool
from selector.files.urls import WEB, is_remote
from selector.formats.chats import unpacked
from selector.formats.chunk import NOTHING, Added, Chunk, Contents, Format
from selector.formats.fields import ALL_LACK, BadField, MissingField, field_of, text_of
from selector.formats.json_lines import JsonLines
from selector.formats.lines import CHUNK_BYTES
from selector.formats.reading import Reading
from selector.formats.strings import LF, Strings, encode

CHECKED_NAMES = 20
FRAME_METHODS = ("__arrow_c_stream__", "__arrow_c_array__", "collect_batches", "scanner")
MOST_OBJECTS = 1000  # in a chunk, since they may hold pictures and the like
Block = tuple[Strings, np.ndarray | None]  # the texts, and the objects that they came from


def refuse_names(texts: Sequence[Any]) -> None:
    """Refuse strings that name files. Reading those instead would let a text that a server is sent open any file."""
    if all(map(_is_like_a_path, texts)) and any(map(_leads_to_files, texts)):
        raise UsageError(
            f"strings in a list are texts, but these name files, such as {os.path.basename(texts[0]) or texts[0]!r}; "
            "give Corpus(names) or a list of Path, or to score the names themselves, [{'text': name}, ...]"
        )


def _is_like_a_path(text: Any) -> bool:
    return isinstance(text, str) and (_leads_to_files(text) or (" " not in text and bool(kind_named(text))))


def _leads_to_files(text: str) -> bool:
    """A word that happens to be a folder's name is a text, and so is a web address."""
    if os.path.isfile(text) or ("/" in text[1:] and os.path.isdir(text)):
        return True
    return " " not in text and ("*" in text or (is_remote(text) and not WEB.match(text))) and bool(kind_named(text))


def _block(lines: list[bytes], items: list[Any]) -> Block:
    are_strings = all(isinstance(item, str) for item in items)
    return Strings.from_bytes(lines), None if are_strings else np.fromiter(items, object, len(items))


def library_of(data: Any) -> str:
    return type(data).__module__.partition(".")[0]


def is_frame(data: Any) -> bool:
    """Whether it can give its records as Arrow's, and they are those that iterating over it would give."""
    if library_of(data) == "datasets":
        whole = getattr(data, "source", data)
        if whole is not data and isinstance(data.features, dict):  # a column of objects
            return False
        return hasattr(whole, "with_transform") and not isinstance(whole, dict) and whole.format["type"] != "custom"
    if (library_of(data) == "pandas" or hasattr(type(data), "dtype")) and not find_spec("pyarrow"):
        return False
    return any(hasattr(type(data), name) for name in FRAME_METHODS)


def write_as_lines(blocks: Iterable[Strings], file: IO[bytes]) -> None:
    for texts in blocks:
        if np.count_nonzero(texts.data == LF) != len(texts):
            raise DataError(
                "a selected text has a line break, so it cannot be one line of a file; name it .jsonl, or use .indices"
            )
        file.write(texts.data.data)


class InMemory(Format):
    kind = "text"
    unit = "item"

    def __init__(self, texts: Iterable[Any], reading: Reading) -> None:
        super().__init__("the texts", reading)
        if isinstance(texts, bytes | Mapping) or not isinstance(texts, Iterable) and not hasattr(texts, "__getitem__"):
            raise UsageError(f"cannot read texts from a {type(texts).__name__}; pass a path, or strings")
        if hasattr(texts, "itertuples"):  # a DataFrame would give its column names
            texts = texts.to_dict("records")  # type: ignore[attr-defined]
        self._texts, self.is_one_shot = texts, isinstance(texts, Iterator)
        self._found: set[str] = set()  # the fields that some record has
        self._copy: Spool[Block] | None = None

    def given(self) -> Iterator[Any]:
        rest = iter(self._texts)
        first = list(itertools.islice(rest, CHECKED_NAMES))
        refuse_names(first)
        return itertools.chain(first, rest)

    @property
    def is_at_hand(self) -> bool:
        """Whether another pass costs no more than a look at memory or the disk."""
        return self._copy is not None or isinstance(self._texts, Sized)

    def chunks(self, reading: Reading, again: bool, whole_records: bool) -> Iterator[Chunk]:
        """They are read as was said when it was made."""
        first = 0
        for strings, given in self._spooled() if self.is_one_shot else self._encoded():
            yield Chunk(self, strings, np.arange(first, first + len(strings)), given=given)
            first += len(strings)

    def _spooled(self) -> Spool[Block]:
        if self._copy is None:
            self._copy = Spool(self._encoded())
        if not self._copy.length:
            raise UsageError("the iterator gave no texts; one that was read before is empty, so pass a list instead")
        return self._copy

    def _encoded(self) -> Iterator[Block]:
        lines, items, size = [], [], 0
        for number, item in enumerate(self.given()):
            lines.append(self._line(item, number, self.sides[0]))
            items.append(item)
            size += len(lines[-1])
            if size >= CHUNK_BYTES or (len(items) >= MOST_OBJECTS and not isinstance(item, str)):
                yield _block(lines, items)
                lines, items, size = [], [], 0
        if lines:
            yield _block(lines, items)
        for name in self.reading.sides[0]:
            if self._found and name not in self._found:
                self.reading.warn_once(f"field {name}", ALL_LACK.format(name))

    def _line(self, item: Any, number: int, names: list[str]) -> bytes:
        try:
            values = self._values(item, names) if isinstance(item, dict) else [item]
            return encode("\n".join(map(text_of, values)).removesuffix("\n")) + b"\n"
        except BadField as problem:
            raise DataError(f"item {number} of the texts: {problem}") from None

    def _values(self, record: dict[str, Any], names: list[str]) -> list[Any]:
        """A record may lack some of the fields, but not all."""
        values, problems = [], []
        for name in names:
            try:
                value = field_of(record, name)
                self._found.add(name)
            except MissingField as problem:
                value = None
                problems.append(problem)
            values.append(unpacked(value) if isinstance(value, str) else value)
        if len(problems) == len(self.sides[0]):
            raise problems[0]
        return values

    def column(self, chunk: Chunk, name: str) -> Strings:
        return self.columns(chunk, [name])[0]

    def columns(self, chunk: Chunk, names: list[str]) -> list[Strings]:
        """The text's fields were joined as they were read."""
        if names == self.sides[0] or chunk.given is None:
            return [chunk.records]
        return [Strings.from_bytes([self._line(*each, names) for each in zip(chunk.given, chunk.lines)])]

    def parsed(self, chunk: Chunk) -> list[Any]:
        """Return the texts as they were given. Of a stream, strings are not kept so."""
        if chunk.given is not None:
            return list(chunk.given)
        if not hasattr(self._texts, "__getitem__"):
            return [None] * len(chunk)
        items = self._texts = self._texts if isinstance(self._texts, list) else list(self._texts)
        return list(map(items.__getitem__, chunk.lines))

    def objects(self, chunk: Chunk) -> list[dict[str, Any]]:
        return [item if isinstance(item, dict) else {} for item in self.parsed(chunk)]

    def contents(self, chunk: Chunk) -> Contents:
        """A string has no fields."""
        given = () if chunk.given is None else chunk.given
        return Contents.of_values([None if isinstance(item, str) else item for item in given])

    @functools.cached_property
    def for_passages(self) -> Format:
        return JsonLines(self.name, self.reading)

    def write(self, blocks: Iterable[Strings], file: IO[bytes], added: Added = NOTHING) -> None:
        write_as_lines(blocks, file)
