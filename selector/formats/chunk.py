"""Records on their way from a file to the scan. Splitting happens in order; decoding can happen on any thread."""

import contextlib
import copy
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

import numpy as np

from selector.errors import DataError, UsageError
from selector.files.signatures import KINDS
from selector.files.sources import Source
from selector.formats.chats import CHAT_START, is_list, rows_that_may_be_packed, unpacked
from selector.formats.fields import TEXT_OPTIONS, BadField, as_json, field_of, text_of, with_text
from selector.formats.reading import Reading
from selector.formats.strings import LF, Strings
from selector.formats.unicode import decode, normalize
from selector.native import kernel

Records = Any  # as stored, for output: Strings, or an Arrow table. Either has take, nbytes and a length.
Added = Mapping[str, type]  # fields that records have gained, and the types of their values
NOTHING: Added = {}


@dataclass(frozen=True)
class Contents:
    """Every string that records hold, whatever its field."""

    texts: Strings  # which may not be UTF-8
    owners: np.ndarray  # the row of each
    names: Strings  # of the fields at any depth, perhaps many times

    def besides(self, text: Strings) -> "Contents":
        """Return the strings as UTF-8 in NFC, less those that are the same as their row of this text."""
        texts = normalize(self.texts)[0]
        kept = np.flatnonzero(~_are_same(texts.data, texts.offsets, self.owners, text.data, text.offsets))
        return Contents(texts.take(kept), self.owners[kept], self.names)

    @classmethod
    def of_columns(cls, columns: Sequence[tuple[Strings, np.ndarray]], names: Iterable[str]) -> "Contents":
        """Each column comes with the row of each of its strings."""
        owners = np.concatenate([np.empty(0, np.int64), *(rows for _, rows in columns)])
        return cls(Strings.concat([texts for texts, _ in columns]), owners, Strings.from_texts(names))

    @classmethod
    def of_values(cls, records: Sequence[Any]) -> "Contents":
        names: set[str] = set()

        def strings(value: Any) -> Iterator[str]:
            if isinstance(value, str):
                yield value
            elif isinstance(value, dict):
                names.update(map(str, value))
                yield from strings(list(value.values()))
            elif is_list(value):
                for item in value:
                    yield from strings(item)

        found = [list(strings(record)) for record in records]
        owners = np.repeat(np.arange(len(found)), np.fromiter(map(len, found), np.int64))
        return cls(Strings.from_texts(text for own in found for text in own), owners, Strings.from_texts(names))


@kernel
def _are_same(
    data: np.ndarray, offsets: np.ndarray, rows: np.ndarray, others: np.ndarray, other_offsets: np.ndarray
) -> np.ndarray:
    same = np.empty(len(rows), np.bool_)
    for i, row in enumerate(rows):
        mine, theirs = data[offsets[i] : offsets[i + 1]], others[other_offsets[row] : other_offsets[row + 1]]
        has_more_ends = len(mine) == len(theirs) + 1 and mine[-2] == LF  # a text from Python loses its last line end
        differences = np.uint8(len(mine) != len(theirs) and not has_more_ends)
        for at in range(0 if differences else len(theirs)):
            differences |= mine[at] ^ theirs[at]
        same[i] = not differences
    return same


class Format(ABC):
    """How the records of one file are laid out."""

    kind: str
    unit = "line"
    first_byte = 0  # from which the lines are numbered
    openings: float = 1  # about how many places of the file reading can start at
    source: Source | None = None  # in which the lines before that can be counted
    other_outputs: Sequence[str] = ()  # the kinds that it can write beside its own and JSON Lines
    implied_languages: Sequence[str] = ()  # the sides of a file that chose them itself, as no option named any

    def __init__(self, name: str, reading: Reading) -> None:
        self.name, self.reading = name, reading

    @property
    def sides(self) -> list[list[str]]:
        """The fields that make up the text, and then its pair if there is one."""
        return self.reading.sides

    @property
    def suffix(self) -> str:
        return next(iter(KINDS[self.kind].suffixes), ".txt")

    @property
    def layout(self) -> object:
        """Equal for files whose records can share an output."""
        return self.kind

    @abstractmethod
    def column(self, chunk: "Chunk", name: str) -> Strings:
        """One field of each record, as text. Records that cannot be read go to `chunk.reject`."""

    def columns(self, chunk: "Chunk", names: list[str]) -> list[Strings]:
        return [self.column(chunk, name) for name in names]

    @abstractmethod
    def write(self, blocks: Iterable[Records], file: IO[bytes], added: Added = NOTHING) -> None:
        """`added` are the fields that `annotate` has added."""

    def objects(self, chunk: "Chunk") -> list[dict[str, Any]]:
        """Every field of each record; none of one that is bad or has no fields."""
        return [{} for _ in range(len(chunk))]

    def parsed(self, chunk: "Chunk") -> list[Any]:
        """The same, but a record that is a bare string or list is that."""
        return self.objects(chunk)

    def contents(self, chunk: "Chunk") -> Contents:
        """Every string in the records' fields."""
        return Contents.of_columns([], [])

    def values(self, chunk: "Chunk", name: str) -> list[Any]:
        """One field of each record, as it is stored. A bad record's is None."""
        return chunk.read_each(lambda record: field_of(record, name), self.objects(chunk), None)

    def annotate(self, records: Records, values: dict[str, np.ndarray]) -> Records:
        raise UsageError(
            f"--annotate and --origin need records with fields, but {self.name} is plain text; "
            "name the output .jsonl, or use --scores and --weights"
        )

    @property
    def for_passages(self) -> "Format":
        """The format of what `with_passages` returns. Those that cannot hold a passage give JSON Lines."""
        return self

    def with_passages(self, chunk: "Chunk", owners: np.ndarray, passages: list[str]) -> Records:
        """Return a record for each passage: row `owners[i]` of the chunk, with `passages[i]` as its text."""
        objects, field = self.objects(chunk), self.sides[0][0]
        edited = chunk.with_field(objects, owners, field, passages)
        return Strings.from_texts(map(as_json, edited))

    def place(self, line: int) -> str:
        """Return how to name a line in a message."""
        return f"{self.name}, {self.unit} {line}"

    def too_long(self, line: int) -> DataError:
        return DataError(
            f"{self.place(line)}: the record is longer than {self.reading.max_record_size:,} bytes; "
            "split it, or raise --max-record-size"
        )

    def taken(self, name: str) -> DataError:
        if name.startswith("origin_"):
            return DataError(f"{self.name} already has a field '{name}', which would be overwritten; rename it")
        return DataError(
            f"{self.name} already has a field '{name}', which --annotate would overwrite; "
            "give other names with --score-field and --weight-field"
        )


def check_same_languages(formats: Sequence[Format]) -> None:
    """Refuse to match a pair whose sides were implied with any that are not known to be the same."""
    for pair, other in itertools.permutations(formats, 2):
        if len(pair.implied_languages) == 2 and pair.implied_languages != other.implied_languages:
            raise DataError(
                f"{pair.name} is read as {' and '.join(pair.implied_languages)}, in that order, but {other.name} "
                "may differ; name the languages with --field and --pair-field"
            )


class Stretches(NamedTuple):
    """Passage i is texts.data[starts[i] : ends[i]], within the text of document owners[i]."""

    texts: Strings
    owners: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


@dataclass(frozen=True)
class Chunk:
    """Some records of one file, and the line on which each starts."""

    format: Format
    records: Records
    lines: np.ndarray
    skipped: set[int] = field(default_factory=set)  # rows found bad so far
    stretches: Stretches | None = None  # if the records are passages
    given: np.ndarray | None = None  # the Python objects that the records were made from, unless all are strings
    unmet: np.ndarray | None = None  # marks the records that fail --where, which need not be readable
    field_option: str = TEXT_OPTIONS  # that names the field which is being read

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def nbytes(self) -> int:
        return self.records.nbytes

    def take(self, rows: np.ndarray) -> "Chunk":
        given, unmet = (None if each is None else each[rows] for each in (self.given, self.unmet))
        return Chunk(self.format, self.records.take(rows), self.lines[rows], given=given, unmet=unmet)

    def documents(self) -> tuple["Chunk", np.ndarray]:
        """Return the records as they are stored, and each row's among them. Those differ where rows are passages."""
        return self, np.arange(len(self))

    def parsed(self) -> list[Any]:
        return self.format.parsed(self)

    def contents(self) -> Contents:
        return self.format.contents(self)

    def places(self) -> dict[str, np.ndarray]:
        """Return the columns from which `Origins` tells where the records are in their file."""
        return {"line": self.lines.astype(np.int64), "first_byte": np.full(len(self), self.format.first_byte)}

    def where(self, row: int | np.integer) -> str:
        return self.format.place(self.lines[row])

    def warn_once(self, kind: str, row: int | np.integer, before: str, after: str) -> None:
        """Name the row between two texts. Finding its line may take a while, so that is done only for the first."""
        if kind not in self.format.reading.warned:
            self.format.reading.warn_once(kind, before + self.where(row) + after)

    @contextlib.contextmanager
    def reading_for(self, option: str) -> Iterator["Chunk"]:
        """Yield the chunk for reading another field than the text, whose options would be the wrong remedy."""
        own = copy.copy(self)  # it shares the skipped rows
        vars(own).update(field_option=option)
        try:
            yield own
        except DataError as error:
            raise DataError(str(error).replace(TEXT_OPTIONS, option)) from None

    def reject(self, row: int | np.integer, problem: str) -> None:
        if self.unmet is not None and self.unmet[row]:
            return
        problem = problem.replace(TEXT_OPTIONS, self.field_option)
        if self.format.reading.on_error == "stop":
            raise DataError(f"{self.where(row)}: {problem}, or pass --on-error skip")
        self.warn_once("skip", row, "skipping bad records, such as ", f": {problem}")
        self.skipped.add(int(row))

    def read_each(self, read: Callable[[Any], Any], items: Iterable[Any], blank: Any) -> list[Any]:
        """Return what `read` makes of each row's item. A row that is bad, or raises `BadField`, gets the blank."""
        found = []
        for row, item in enumerate(items):
            try:
                found.append(copy.copy(blank) if row in self.skipped else read(item))
            except BadField as problem:
                self.reject(row, str(problem))
                found.append(copy.copy(blank))
        return found

    def with_field(self, values: list[Any], owners: np.ndarray, path: str, texts: list[str]) -> list[Any]:
        """Return a copy of `values[owners[i]]`, which is of that row, with `texts[i]` at the path."""
        edited = []
        for row, text in zip(owners.tolist(), texts):
            try:
                edited.append(with_text(values[row], path, text))
            except BadField as problem:
                raise DataError(f"{self.where(row)}: {problem}") from None
        return edited

    def stored_text(self, fields: list[str]) -> Strings:
        """The fields, one line after another. They may be neither valid UTF-8 nor in NFC."""
        columns = self.format.columns(self, fields)
        if self.format.kind != "text":
            columns = list(map(self._with_chats_unpacked, columns))
        strings = columns[0]
        if len(columns) > 1:
            woven = Strings.concat(columns).take(
                np.arange(len(columns) * len(self)).reshape(len(columns), -1).T.ravel()
            )
            strings = Strings(woven.data, woven.offsets[:: len(columns)].copy())
        if self.skipped:
            strings = strings.replace(np.array(list(self.skipped)), Strings.from_texts([""] * len(self.skipped)))
        return strings

    def scored_text(self, fields: list[str]) -> Strings:
        """The same, but blank for the records that fail --where, so that they cost little and score -inf."""
        texts = self.stored_text(fields)
        if self.unmet is None:
            return texts
        starts = texts.offsets[:-1]
        return Strings.from_spans(texts.data, starts, np.where(self.unmet, starts, texts.offsets[1:] - 1))

    def text(self, fields: list[str]) -> Strings:
        """The same as UTF-8 in NFC."""
        strings, not_utf8 = normalize(self.stored_text(fields))
        self.warn_of_encoding(not_utf8)
        return strings

    def warn_of_encoding(self, not_utf8: np.ndarray) -> None:
        if len(not_utf8):
            self.warn_once(
                "encoding",
                not_utf8[0],
                "",
                " is not UTF-8; such bytes are scored as Windows-1252 and written back "
                "unchanged (--encoding names another encoding)",
            )

    def _with_chats_unpacked(self, cells: Strings) -> Strings:
        rows = rows_that_may_be_packed(cells)
        if not len(rows):
            return cells
        chats = {}
        for row, cell in zip(rows.tolist(), cells.take(rows)):
            messages = unpacked(decode(cell[:-1]))
            try:
                if not isinstance(messages, str):
                    chats[row] = text_of(messages)
                elif CHAT_START.match(messages):
                    self.warn_once(
                        "chat", row, "", " starts as a chat in JSON but is not one, and is scored as it stands"
                    )
            except BadField as problem:
                self.reject(row, str(problem))
        return cells.replace(np.array(list(chats)), Strings.from_texts(chats.values())) if chats else cells
