"""Test sets as they are published: any number of files, each with fields of its own.

An item is the texts in a record. Their fields' names say which of them ask something, and which may be a bare answer.
"""

import enum
import functools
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
from selector.formats.chats import (
    PROMPT_KEYS,
    RENDERED_PROMPT,
    dialogue,
    is_chat,
    is_list,
    is_media_name,
    speaker_of,
    unpacked,
    without_media,
)
from selector.formats.chunk import Chunk
from selector.formats.delimited import Delimited
from selector.formats.fields import TEXT_OPTIONS, BadField, MissingField, field_of, plain_name, text_of
from selector.formats.reading import Reading
from selector.formats.strings import Strings, encode
from selector.formats.unicode import decode, normalize
from selector.keywords import Options

PART_CHARACTERS = 1 << 18  # that are worked on at a time
PIECE = re.compile(r"(?s:.{1,100000})(?:\s|$)|(?s:.{1,100000})")  # of a field as long as a book
DOCUMENT_KINDS = ("paragraphs", "conllu", "wiki", "wet")  # whose other fields only describe the text

FASTTEXT_LABEL = re.compile(r"__label__\S+")
ESCAPE = re.compile(r"\\(?=[nrtNRT])")  # or the start of `\times`
TAG = re.compile(r"<\|?/?[A-Za-z][^<>\n]{0,200}>|\[/?INST\]")  # of markup or of a chat template, or else a part of code
ADDRESS = re.compile(r"\w+://\S+")
LONGEST_LABEL = 7  # words. Some test sets call a whole answer its label, or a motion its topic.
ANSWERING = ("assistant", "gpt", "model", "bot")
LANGUAGE = re.compile(r"[a-z]{2}([-_][A-Za-z]{2,4})?")


class Role(enum.Enum):
    """What a field's name says of it, by the last of its words that says anything."""

    LABEL = (
        "id ids idx index uid uuid guid key hash url link label labels class category categories subcategory subject "
        "topic tag tags type level difficulty split subset domain dataset lang language license licence author date "
        "concept"
    )
    ANSWER = (
        "a answer answers solution solutions output outputs response responses completion target targets reference "
        "references choice choices option options ending endings distractor distractors alias aliases title"
    )
    QUESTION = (
        "q question questions query prompt problem instruction input inputs sentence premise hypothesis text stem"
    )
    PASSAGE = "context contexts ctx passage passages paragraph paragraphs article story document documents"
    UNKNOWN = ""


ROLES = {word: role for role in Role for word in role.value.split()}
VAGUE = (Role.UNKNOWN, Role.PASSAGE)  # a single word under such a name is a label


class Field(NamedTuple):
    text: str
    is_answer: bool  # or another text that a clean record may well mention, if it is short
    is_passage: bool  # by its name, and so no instruction, however many items share it


class Part(NamedTuple):
    """The fields of some items."""

    fields: Strings
    items: np.ndarray  # the number of each field's item, ascending
    is_answer: np.ndarray
    is_passage: np.ndarray


class Items(NamedTuple):
    parts: Iterable[Part]
    names: list[str]  # of the files
    files: np.ndarray  # the number of each item's file
    lines: np.ndarray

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
        for some in _in_parts(self._read(names)):
            fields = [field for item in some for field in item.fields]
            numbers = np.repeat(np.arange(len(some)) + len(places), [len(item.fields) for item in some])
            texts = normalize(Strings.from_texts(field.text for field in fields))[0]
            parts.append(Part(texts, numbers, *np.array([(field.is_answer, field.is_passage) for field in fields]).T))
            places += [(item.file, item.line) for item in some]
        return Items(parts, names, *np.array(places).T)

    def _read(self, names: list[str]) -> Iterator[_Item]:
        seen: set[int] = set()  # an item that is repeated must not pass for a template
        for corpus, named in self.corpora:
            for name, records in _files(corpus, named):
                is_empty = True
                for line, fields in _items(records, name, named):
                    is_empty = False
                    if (key := hash(tuple(fields))) not in seen:
                        seen.add(key)
                        yield _Item(fields, len(names), line)
                if is_empty:
                    what = f"no text in {', '.join(named)}" if named else "no text"
                    raise DataError(f"the test set is empty: {name} has {what}, so nothing would be kept out")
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
        own = own.replaced(reading=replace(own.reading, for_target=corpus.reading.for_target))
        own.reading.warned["header"] = ""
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
            for fields in _items_in({name: _field(record, name) for name in named} if is_named else record, is_named):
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


def _items_in(record: Any, is_named: bool = False, is_asked: bool = False) -> Iterator[list[Field]]:
    """Yield a record's item, and those that it nests. If the user has named its fields, none is passed over.

    It `is_asked` if a record around it has the question, so that this one may be a mere source or setting.
    """
    nested: list[Any] = []
    if is_named:
        texts = [each for name, value in record.items() for each in _texts(value, _named_role(name), nested)]
    else:
        texts = _without_labels(list(_texts(record, Role.UNKNOWN, nested)))
    asking = [n for n, (_, role) in enumerate(texts) if role is Role.QUESTION]
    if texts:
        asking = asking if asking or is_asked or nested else _likely_question(texts)
        fields = [Field(text, n not in asking, role is Role.PASSAGE) for n, (text, role) in enumerate(texts)]
        yield fields + [each._replace(text=bare) for each in fields if (bare := _bare(each.text)) != each.text]
    for each in nested:
        yield from _items_in(each, is_asked=is_asked or bool(asking))


def _bare(text: str) -> str:
    """Escapes and tags may be a text's own, so it is looked for both with them and without."""
    return TAG.sub("\n", ESCAPE.sub(" ", text))


def _texts(value: Any, role: Role, nested: list[Any]) -> Iterator[tuple[str, Role]]:
    """Records inside a record, such as the questions on a passage, go to `nested`."""
    value = decode(value) if isinstance(value, bytes) and b"\0" not in value else value
    value = unpacked(value) if isinstance(value, str) else list(value) if is_list(value) else value
    may_nest = role not in (Role.ANSWER, Role.LABEL)
    if isinstance(value, str):
        if text := without_media(FASTTEXT_LABEL.sub("", RENDERED_PROMPT.sub("", value))).strip():
            yield text, Role.UNKNOWN if role is not Role.LABEL and ADDRESS.fullmatch(text) else role
    elif is_chat(value):
        for number, turn in enumerate(dialogue(value if isinstance(value, list) else [value])):
            is_opening = not number and speaker_of(turn) not in ANSWERING
            yield from _texts(text_of(turn), Role.QUESTION if is_opening else Role.ANSWER, nested)
    elif isinstance(value, list | dict):
        items = list(value.values()) if isinstance(value, dict) else value
        if may_nest and items and all(isinstance(item, dict) and not is_chat(item) for item in items):
            nested += items
        elif isinstance(value, list):
            yield from (each for item in value for each in _texts(item, role, nested))
        else:
            for name, item in value.items():
                if str(name).lower() not in PROMPT_KEYS and not is_media_name(name):
                    own = _role(str(name))
                    yield from _texts(item, own if may_nest or own is Role.LABEL else role, nested)


@functools.lru_cache(1 << 10)
def _role(name: str) -> Role:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)]
    known = [word for word in words if word in ROLES]
    roles = [ROLES[word] for word in [word for word in known if word != "text"] or known]  # as in `label_text`
    return roles[-1] if roles else Role.QUESTION if LANGUAGE.fullmatch(name) else Role.UNKNOWN


def _named_role(name: str) -> Role:
    return Role.UNKNOWN if _role(name) is Role.LABEL else _role(name)


def _without_labels(texts: list[tuple[str, Role]]) -> list[tuple[str, Role]]:
    texts = [(text, role) for text, role in texts if role is not Role.LABEL or _words(text) > LONGEST_LABEL]
    return [(text, role) for text, role in texts if role not in VAGUE or _words(text) > 1] or texts


def _likely_question(texts: list[tuple[str, Role]]) -> list[int]:
    """Return the first text that may be one, or else the first of all."""
    likely = [n for n, (text, role) in enumerate(texts) if role is Role.UNKNOWN and _words(text) > 2]
    return likely[:1] or [0]


def _words(text: str) -> int:
    """Count as far as a label goes, and roughly, since some scripts have no spaces."""
    spaced = len(text.split(maxsplit=LONGEST_LABEL))
    return spaced if text.isascii() else max(spaced, len(encode(text)) // 6)
