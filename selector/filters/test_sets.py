"""Test sets as they are published: any number of files, each with fields of its own."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from selector import storage
from selector.corpus.corpus import Corpus
from selector.corpus.side import Side
from selector.errors import DataError
from selector.files.sources import Source
from selector.files.spool import Spool
from selector.filters.item_fields import Field, items_in
from selector.formats.chats import is_list
from selector.formats.chunk import Chunk
from selector.formats.delimited import Delimited
from selector.formats.fields import TEXT_OPTIONS, BadField, MissingField, field_of, plain_name
from selector.formats.reading import Reading
from selector.formats.strings import Strings
from selector.formats.unicode import normalize
from selector.keywords import Options

PART_CHARACTERS = 1 << 18  # that are worked on at a time
PIECE = re.compile(r"(?s:.{1,100000})(?:\s|$)|(?s:.{1,100000})")  # of a field as long as a book
DOCUMENT_KINDS = ("paragraphs", "conllu", "wiki", "wet")  # whose other fields only describe the text


class Part(NamedTuple):
    """The fields of some items."""

    fields: Strings
    items: np.ndarray  # the number of each field's item, ascending
    is_answer: np.ndarray
    is_passage: np.ndarray


class Places(NamedTuple):
    """Where each item is."""

    names: list[str]
    files: np.ndarray
    lines: np.ndarray


class Items(NamedTuple):
    parts: Iterable[Part]
    places: Places

    def digest(self) -> str:
        return storage.digest([part.fields.data for part in self.parts])


class _Item(NamedTuple):
    fields: list[Field]
    file: int
    line: int


@dataclass
class TestSets:
    corpora: list[tuple[Corpus, list[str]]]  # each with the fields that were named for it, if any

    @classmethod
    def open(cls, data: Any, reading: Options, fields: Any = None) -> "TestSets":
        """`reading` is the target's. Its fields only help to find a table's header, or a TMX file's languages."""
        is_several = isinstance(data, list | tuple) and any(isinstance(each, Corpus) for each in data)
        corpora = []
        for each in data if is_several else [data]:
            own = Reading(fields) if fields or not isinstance(each, Corpus) else each.reading
            named = [name for side in own.sides for name in side] if own.field is not None else []
            opened = each if isinstance(each, Corpus) else Corpus.of_target(each, reading, alone=False)
            corpora.append((opened, named))
        return cls(corpora)

    @property
    def sources(self) -> list[Source]:
        return [source for corpus, _ in self.corpora for source in corpus.sources]

    @functools.cached_property
    def items(self) -> Items:
        names, places, parts = list[str](), list[tuple[int, int]](), Spool[Part]()
        for some in _in_parts(_without_repeats(self._read(names))):
            fields = [field for item in some for field in item.fields]
            numbers = np.repeat(np.arange(len(some)) + len(places), [len(item.fields) for item in some])
            texts = normalize(Strings.from_texts(field.text for field in fields))[0]
            parts.append(Part(texts, numbers, *np.array([(field.is_answer, field.is_passage) for field in fields]).T))
            places += [(item.file, item.line) for item in some]
        return Items(parts, Places(names, *np.array(places).T))

    def _read(self, names: list[str]) -> Iterator[_Item]:
        for corpus, named in self.corpora:
            for name, records in _files(corpus, named):
                items = (_Item(fields, len(names), line) for line, fields in _items(records, name, named))
                if not (first := next(items, None)):
                    what = f"no text in {', '.join(named)}" if named else "no text"
                    raise DataError(f"the test set is empty: {name} has {what}, so nothing would be kept out")
                yield from itertools.chain([first], items)
                names.append(name)


def _files(corpus: Corpus, named: list[str]) -> Iterator[tuple[str, Iterable[tuple[int, Any]]]]:
    """Yield the name of each file, and its records after their lines."""
    for side in corpus.sides:
        if side.texts:
            yield "the list of texts", enumerate(side.texts.given())
        for part in side.parts:
            yield part.source.name, _records(_readable(replace(side, parts=[part]), corpus, named))


def _readable(file: Side, corpus: Corpus, named: list[str]) -> Corpus:
    """A table that lacks the target's columns is read by number, which tells a header from a record by its look."""

    def opened(**options: Any) -> Corpus:
        own = Corpus.of(file, corpus.options | options)
        own.reading.for_target, own.reading.warned["header"] = corpus.reading.for_target, ""
        file.first_format(own.reading)
        return own

    try:
        return opened(field=named, pair_field=None) if named else opened()
    except DataError as error:
        if named:
            raise DataError(str(error).replace(TEXT_OPTIONS, "--exclude-field")) from None
        return opened(field=1, pair_field=None)


def _records(file: Corpus) -> Iterator[tuple[int, Any]]:
    for batch in file.batches("reading the test set", again=True, whole_records=True):
        yield from zip(batch.chunks[0].lines.tolist(), _values(batch.chunks[0]))


def _values(chunk: Chunk) -> list[Any]:
    if chunk.format.kind == "text":
        return [line.split("\t") for line in chunk.text(["text"]).texts()]
    records = chunk.parsed()
    if chunk.format.kind in DOCUMENT_KINDS:
        return [{"text": record.get("text")} for record in records]
    if isinstance(table := chunk.format, Delimited) and chunk.skipped:  # a ragged row is test text all the same
        cells = [line.split(chr(table.header.separator)) for line in table.as_utf8(chunk).texts()]
        return [cells[row] if row in chunk.skipped else record for row, record in enumerate(records)]
    return [None if row in chunk.skipped else record for row, record in enumerate(records)]


def _items(records: Iterable[tuple[int, Any]], file: str, named: list[str]) -> Iterator[tuple[int, list[Field]]]:
    for line, record in records:
        try:
            is_named = bool(named) and isinstance(record, dict)
            for fields in items_in({name: _field(record, name) for name in named} if is_named else record, is_named):
                yield from ((line, piece) for piece in _pieces(fields))
        except (BadField, RecursionError) as problem:
            raise DataError(f"{file}, record {line}: {problem}") from None


def _field(record: dict[str, Any], name: str) -> Any:
    if name.isdecimal() and name not in record and 0 < int(name) <= len(record):
        return list(record.values())[int(name) - 1]
    try:
        return field_of(record, name)
    except MissingField:
        return list(_nested(record, plain_name(name)))


def _nested(value: Any, name: str) -> Iterator[Any]:
    """Yield the fields of this name at any depth, such as the questions on each passage."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if is_list(value) else ():
        yield from [item] if plain_name(str(key)) == name else _nested(item, name)


def _pieces(fields: list[Field]) -> list[list[Field]]:
    if sum(len(field.text) for field in fields) <= PART_CHARACTERS:
        return [fields]
    return [[field._replace(text=text)] for field in fields for text in PIECE.findall(field.text)]


def _without_repeats(items: Iterable[_Item]) -> Iterator[_Item]:
    """An item that is repeated must not pass for a template."""
    seen: set[int] = set()
    for item in items:
        if (key := hash(tuple(item.fields))) not in seen:
            seen.add(key)
            yield item


def _in_parts(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    part, size = list[_Item](), 0
    for item in items:
        part.append(item)
        size += sum(len(field.text) for field in item.fields)
        if size >= PART_CHARACTERS:
            yield part
            part, size = [], 0
    if part:
        yield part
