"""Records that span several lines, and whose fields are metadata about a text.

The plainest are blocks of lines: paragraphs, CoNLL-U sentences and WikiExtractor's documents.
"""

import functools
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from selector.errors import DataError, UsageError
from selector.formats.chunk import NOTHING, Added, Chunk, Contents, Format
from selector.formats.fields import BadField, match_name, missing, plain_name, text_of
from selector.formats.json_lines import JsonLines
from selector.formats.lines import Lines, Split, are_solid
from selector.formats.strings import CR, LF, Strings
from selector.formats.unicode import decode

HEAD_BYTES = 1 << 20
FRAME_BYTES = 1 << 16
WHITE_SPACE = b" \t\n\v\f\r"
COMMENT_NAME = re.compile(rb"[\r\n]#([^=\r\n]{1,80})=")
TAG_LINE = re.compile(rb"<doc[ \t]+[\w:.-]+ ?=|(?P<closing></doc>\s*\Z)")
DOCUMENT = re.compile(r"(?s)<doc(?P<attributes>[ \t][^\n]*)>[ \t]*\n(?P<text>.*)(?<=\n)</doc>\s*")
# WikiExtractor may leave the quotes in a title as they are, so a value ends only before the next attribute.
ATTRIBUTE = re.compile(r"""([\w:.-]+) ?= ?(["']?)(.*?)\2(?=\s+[\w:.-]+ ?=|\s*$)""")

COLUMNS = 10
WORD_ID = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})|(\.[0-9]+))?")  # a word, a range of words, or an empty node


class Described(Lines):
    """A format whose fields are read through `parse`, a record at a time."""

    frame_bytes = FRAME_BYTES
    known: Sequence[str] = ()  # fields met at the start of the file; a record that lacks one has it empty

    @abstractmethod
    def parse(self, record: bytes) -> dict[str, Any]:
        """Return the fields of a stored record, or raise `BadField`."""

    def names_in(self, head: bytes) -> list[str]:
        """Return the fields that the start of the file shows, of those that a record may lack."""
        return []

    def read_size(self, waiting: int) -> int:
        return super().read_size(0) + min(waiting, self.reading.max_record_size + FRAME_BYTES - waiting)

    def chunks(self, stream: Any) -> Iterator[Chunk]:
        self.known = self.names_in(stream.peek(HEAD_BYTES))
        yield from super().chunks(stream)

    def objects(self, chunk: Chunk) -> list[dict[str, Any]]:
        return chunk.read_each(self.parse, chunk.records, {})

    def contents(self, chunk: Chunk) -> Contents:
        return Contents.of_values(self.objects(chunk))

    def column(self, chunk: Chunk, name: str) -> Strings:
        return Strings.from_texts(chunk.read_each(lambda fields: self._field(fields, name), self.objects(chunk), ""))

    def _field(self, fields: dict[str, Any], name: str) -> str:
        if name in fields:
            return text_of(fields[name])
        names = list(dict.fromkeys([*fields, *self.known]))
        found = match_name(name, names)
        if found is None:
            raise missing(name, names)
        return text_of(fields.get(names[found]))

    @functools.cached_property
    def for_passages(self) -> Format:
        return JsonLines(self.name, self.reading)

    def with_passages(self, chunk: Chunk, owners: np.ndarray, passages: list[str]) -> Strings:
        return Format.with_passages(self, chunk, owners, passages)

    def annotate(self, records: Strings, values: dict[str, np.ndarray]) -> Strings:
        raise UsageError(
            f"--annotate and --origin cannot add fields to {self.name}, which is {self.kind}; name the output .jsonl"
        )


class Blocks(Described):
    """A stored record is its lines, each with its line end. Blank lines between records are not stored."""

    @abstractmethod
    def edges(self, lines: Strings, solid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the line on which each block starts, and the line after each block that has ended.

        `solid` marks the lines that are not blank.
        """

    def split(self, data: np.ndarray, first_line: int, is_last: bool) -> Split:
        lines = super().split(data, first_line, is_last).chunk.records
        data, offsets = lines.data, lines.offsets
        starts, ends = self.edges(lines, are_solid(lines, WHITE_SPACE))
        done = len(lines)
        if len(starts) > len(ends):
            if is_last:
                ends = np.append(ends, len(lines))
            else:
                starts, done = starts[:-1], int(starts[-1])
        records = Strings.from_spans(data, offsets[starts], offsets[ends] - 1)
        records.data[records.offsets[1:] - 1] = self.newline
        return Split(Chunk(self, records, starts + first_line), offsets[done], done)

    def as_text(self, record: bytes) -> str:
        """Decode a stored record, with LF between its lines and none after the last."""
        return self.decoded(record).replace("\r" if self.newline == CR else "\r\n", "\n")[:-1]


class SetApart(Blocks):
    """Blocks that blank lines set apart."""

    def edges(self, lines: Strings, solid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        changes = np.flatnonzero(np.diff(solid, prepend=False))
        return changes[::2], changes[1::2]

    def write(self, blocks: Iterable[Strings], file: IO[bytes], added: Added = NOTHING) -> None:
        """A blank line follows the last record too, so that outputs can be joined with `cat`."""
        for records in blocks:
            for record in records:
                blank_line = b"\r\n" if record.endswith(b"\r\n") else record[-1:]
                file.write(record + blank_line)
            file.flush()


class Paragraphs(SetApart):
    """Plain documents, as cc_net and CC-100 store them."""

    kind = "paragraphs"

    def parse(self, record: bytes) -> dict[str, Any]:
        return {"text": self.as_text(record)}

    def column(self, chunk: Chunk, name: str) -> Strings:
        if plain_name(name) != "text":
            raise DataError(
                f"{self.name} is read as paragraphs, which have no field '{name}'; "
                "leave the option out, or give another --format"
            )
        texts = self.as_utf8(chunk)
        if self.newline == CR:
            return Strings(np.where(texts.data == CR, np.uint8(LF), texts.data), texts.offsets)
        returns = np.flatnonzero(texts.data == CR)
        spare = returns[texts.data[returns + 1] == LF]
        if not len(spare):
            return texts
        return Strings(np.delete(texts.data, spare), texts.offsets - np.searchsorted(spare, texts.offsets))


class Conllu(SetApart):
    """The sentences of a treebank."""

    kind = "conllu"

    def names_in(self, head: bytes) -> list[str]:
        return [decode(name).strip() for name in dict.fromkeys(COMMENT_NAME.findall(b"\n" + head))]

    def parse(self, record: bytes) -> dict[str, Any]:
        """Return `text` and each `# name = value` comment. Without a `# text`, the text is made from the forms."""
        comments, rows = {}, []
        for line in self.as_text(record).split("\n"):
            if not line.startswith("#"):
                rows.append(line.split("\t"))
            elif "=" in line:
                name, value = line[1:].split("=", 1)
                comments[name.strip()] = value.strip()
        forms = _surface(rows)  # which also checks the rows
        return {"text": comments.pop("text", "") or forms, **comments}


class WikiDocuments(Blocks):
    """Articles, each between a `<doc>` line and a `</doc>` line."""

    kind = "wiki"

    def edges(self, lines: Strings, solid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Text outside the tags makes a block too, so that `parse` reports it."""
        opens, closes = np.zeros((2, len(lines)), bool)
        candidates = np.flatnonzero(lines.data[lines.offsets[:-1]] == ord("<"))
        for row, line in zip(candidates, lines.take(candidates)):
            tag = TAG_LINE.match(line)
            if tag:
                (closes if tag["closing"] else opens)[row] = True
        rows = np.flatnonzero(solid)
        is_first = opens[rows] | np.append(True, closes[rows[:-1]])
        is_final = closes[rows] | np.append(opens[rows[1:]], False)
        return rows[is_first], rows[is_final] + 1

    def parse(self, record: bytes) -> dict[str, Any]:
        block = self.as_text(record)
        if not block.startswith(("<doc ", "<doc\t")):
            raise BadField("the text is outside WikiExtractor's <doc> blocks; remove it")
        document = DOCUMENT.fullmatch(block)
        if not document:
            raise BadField("the <doc> block is cut short or its tags are damaged; get a new copy")
        attributes = {name: value for name, _, value in ATTRIBUTE.findall(document["attributes"])}
        if "text" in attributes:
            attributes["doc:text"] = attributes.pop("text")
        return {"text": document["text"].strip("\n"), **attributes}


def _surface(rows: list[list[str]]) -> str:
    """Join the tokens as they were written: a contraction stands for its words, and empty nodes are left out."""
    pieces, words, contracted_until = [], 0, 0
    for cells in rows:
        word_id = WORD_ID.fullmatch(cells[0])
        if not word_id or len(cells) != COLUMNS:
            raise BadField(f"a line of the CoNLL-U sentence is not an ID and {COLUMNS - 1} more cells; mend its tabs")
        number, last, is_empty_node = word_id.groups()
        if is_empty_node:
            continue
        if int(number) != words + 1:
            raise BadField(f"CoNLL-U word {number} comes where word {words + 1} is due; check the blank lines")
        if int(number) > contracted_until:
            pieces += [cells[1], "" if "SpaceAfter=No" in cells[-1].split("|") else " "]
        if last:
            contracted_until = int(last)
        else:
            words += 1
    if not words:
        raise BadField("the CoNLL-U sentence has no words; remove the blank line after its comments")
    return "".join(pieces[:-1])
