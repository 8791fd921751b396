"""Write chosen records, with any fields that are added: in their own format, or as JSON Lines if named so."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from selector.corpus.corpus import Corpus, FormatsSeen
from selector.corpus.side import is_columnar
from selector.errors import UsageError
from selector.files.outputs import Destination
from selector.files.signatures import KINDS, check_name, format_named, kind_named, name_of, names_a_language
from selector.formats.chunk import NOTHING, Added, Chunk, Format, Records
from selector.formats.fields import as_json, plain_name
from selector.formats.json_lines import JsonLines
from selector.formats.lines import Lines
from selector.formats.reading import Reading
from selector.formats.strings import Strings
from selector.formats.unicode import decode
from selector.scan.rows import RECORD_COLUMNS, Rows, with_places

# Those that cannot take more fields, and those that are converted if the output is named as JSON Lines.
WITHOUT_FIELDS = [name for name, kind in KINDS.items() if kind.reader and kind.takes != "file"]
CONVERTED = [name for name in KINDS if name not in ("text", "jsonl")]
TYPES: dict[str, type] = {
    "score": np.float32,
    "weight": np.float32,
    "file": str,
    "line": np.int64,
    "target": str,
    "start": np.int64,
    "end": np.int64,
}


class Origins:
    """The file and the line that a record came from.

    A piece that starts within a file numbers its lines from there, so the lines before it are counted on demand.
    """

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._parts = {part.file: part for part in corpus.sides[0].parts}
        self._counted: dict[int, dict[int, int]] = {}  # for each file, the lines before some of its bytes

    def names(self, files: np.ndarray) -> np.ndarray:
        names = [self._parts[file].source.name if self._parts else self._corpus.name for file in files.tolist()]
        return np.array(names, object)

    def lines(self, files: np.ndarray, first_bytes: np.ndarray, lines: np.ndarray) -> np.ndarray:
        """Return the numbers within their files of lines that were numbered from these bytes on."""
        places = zip(files.tolist(), first_bytes.tolist())
        return lines + np.array([self._lines_before(file, byte) if byte else 0 for file, byte in places], np.int64)

    def _lines_before(self, file: int, byte: int) -> int:
        counted = self._counted.setdefault(file, {0: 0})
        if byte not in counted:
            nearest = max(known for known in counted if known < byte)
            counted[byte] = counted[nearest] + self._count(file, nearest, byte)
        return counted[byte]

    def _count(self, file: int, start: int, end: int) -> int:
        format = self._parts[file].format(self._corpus.reading)
        assert isinstance(format, Lines)  # no other is read in pieces of lines
        return format.count_lines(self._parts[file].source, start, end)


@dataclass(frozen=True)
class Annotations:
    names: dict[str, str]  # of the fields, by what they hold
    targets: list[str] = field(default_factory=list)  # the names of several
    are_optional: bool = False  # nobody asked for them, so plain text may go without

    def with_targets(self, targets: list[str]) -> "Annotations":
        if not targets or "file" not in self.names:
            return self
        return Annotations(self.names | {"target": "origin_target"}, targets, self.are_optional)

    def need_json(self, kind: str) -> bool:
        """Whether records of this format must become JSON Lines to take them."""
        return kind in WITHOUT_FIELDS or (kind == "text" and not self.are_optional)

    @property
    def types(self) -> dict[str, type]:
        return {name: TYPES[role] for role, name in self.names.items()}

    def values(self, block: Rows, origins: Origins) -> dict[str, np.ndarray]:
        """Return each field's values for these rows, which have their records."""
        columns = block.columns | (origins_of(block, origins, self.targets) if "file" in self.names else {})
        return {name: columns[role] for role, name in self.names.items()}


@dataclass(frozen=True)
class WriteChoices:
    """The options for what is written beside a subset's records, or added to them."""

    output_pair: Destination | None = None
    weights: Destination | None = None
    scores: Destination | None = None
    dropped: Destination | None = None
    annotate: bool = False
    origin: bool = False
    score_field: str | None = None
    weight_field: str | None = None

    def annotations(self, pool: Corpus) -> Annotations | None:
        names = {}
        if self.annotate:
            given = {"score": self.score_field, "weight": self.weight_field}
            names = {role: role if name is None else name for role, name in given.items()}
            checked_names(*names.values())
        elif self.score_field is not None or self.weight_field is not None:
            raise UsageError("--score-field and --weight-field need --annotate")
        if self.origin or pool.is_of_passages:
            roles = ["file", "line", *(["start", "end"] if pool.is_of_passages else [])]
            names |= {role: f"origin_{role}" for role in roles}
        return Annotations(names, are_optional=not (self.annotate or self.origin)) if names else None


def origins_of(block: Rows, origins: Origins, targets: list[str]) -> dict[str, np.ndarray]:
    """Return the `file` and `line` of rows that have their records and, if there are several targets, the `target`."""
    lines = origins.lines(block["file"], block["first_byte"], block["line"])
    found = {"file": origins.names(block["file"]), "line": lines}
    return found | {"target": np.array(targets, object)[block["target"]]} if targets else found


def checked_names(score: str, weight: str) -> list[str]:
    if not all(re.fullmatch(r"(?!origin_)[A-Za-z_][\w-]*", name, re.ASCII) for name in (score, weight)):
        raise UsageError("--score-field and --weight-field take names of ASCII letters, digits, _ and -, not origin_*")
    if plain_name(score) == plain_name(weight):
        raise UsageError("--score-field and --weight-field must differ")
    return [score, weight]


def as_table(blocks: Iterable[Rows], seen: FormatsSeen, annotations: Annotations | None) -> Any:
    """Return the records of these rows as a pyarrow Table."""
    from selector.formats.columnar import conformed, joined, pa, refusing_mixed_types

    tables, formats, origins = [], seen.to_write(), Origins(seen.corpus)
    for block in blocks:
        table = block["record"]
        if not is_columnar(formats[0]):
            with refusing_mixed_types():
                table = pa.Table.from_struct_array(pa.array(_objects(Chunk(formats[0], table, block["line"]))))
        for name, values in annotations.values(block, origins).items() if annotations else ():
            if name in table.column_names:
                raise formats[0].taken(name)
            table = table.append_column(name, pa.array(values))
        tables.append(table)
    if not (formats and is_columnar(formats[0])):
        return joined(tables) if tables else pa.table({})
    schema = formats[0].schema_with(annotations.types if annotations else NOTHING)
    return conformed(joined(tables), schema).cast(schema) if tables else pa.Table.from_batches([], schema)


class RecordWriter:
    """Turns stored records into those of the output with this name."""

    def __init__(self, stored: Format, name: str, annotations: Annotations | None, origins: Origins) -> None:
        converts = kind_named(name) == "jsonl" and _needs_converting(stored, annotations)
        encoding = stored.encoding if isinstance(stored, JsonLines) else None
        self.format = JsonLines(stored.name, Reading(), encoding=encoding) if converts else stored
        if not (_is_named_like(stored, name) or names_a_language(name)):
            check_name(name, f"a subset of {stored.name}", *_formats_for(stored))
        self._stored, self._origins = stored, origins
        is_bare = self.format.kind == "text" and annotations and annotations.are_optional
        self._annotations = None if is_bare else annotations

    @property
    def added(self) -> Added:
        return self._annotations.types if self._annotations else NOTHING

    def convert(self, records: Records, block: Rows) -> Records:
        if self.format is not self._stored and not isinstance(self._stored, JsonLines):
            records = Strings.from_texts(map(as_json, _objects(Chunk(self._stored, records, block["line"]))))
        if not self._annotations:
            return records
        return self.format.annotate(records, self._annotations.values(block, self._origins))


def _formats_for(stored: Format) -> list[str]:
    own = kind_named("x" + stored.suffix) or stored.kind
    return list(dict.fromkeys([own, "xml" if own == "tmx" else own, "jsonl", *stored.other_outputs]))


def _needs_converting(stored: Format, annotations: Annotations | None) -> bool:
    """Lines that `--format text` took from a file of JSON Lines are that already."""
    if stored.kind == "text":
        return bool(annotations) or kind_named(stored.name) != "jsonl"
    return stored.kind in CONVERTED


def _is_named_like(stored: Format, name: str) -> bool:
    """An output may be named as its source is, as C4's JSON Lines are .json, unless its records were made anew."""
    are_passages = stored.kind == "jsonl" != stored.reading.format and kind_named(name) not in (None, "json")
    return format_named(name) == format_named(stored.name) and not are_passages


def _objects(chunk: Chunk) -> list[dict[str, Any]]:
    if chunk.format.kind != "text":
        return chunk.format.objects(chunk)
    lines = chunk.stored_text(chunk.format.sides[0][:1])
    bare = ({"text": decode(line[:-1].removesuffix(b"\r"))} for line in lines)
    return [fields or text for fields, text in zip(chunk.format.objects(chunk), bare)]  # which Python may have given


def write_records(
    blocks: Iterable[Rows], seen: FormatsSeen, side: int, file: IO[bytes], annotate: Annotations | None = None
) -> None:
    """`seen` is of the pass that gives the records. To `annotate` them with it, the rows need a `weight`."""
    rest = iter(blocks)
    first = list(itertools.islice(rest, 1))  # a pipe's format is known once it has been read from
    formats = seen.to_write()
    if not formats:
        return
    writer = RecordWriter(formats[side], name_of(file), annotate, Origins(seen.corpus))
    converted = (writer.convert(block[RECORD_COLUMNS[side]], block) for block in itertools.chain(first, rest))
    writer.format.write(converted, file, writer.added)


def try_writing(pool: Corpus, names: list[str], annotations: Annotations | None) -> None:
    """Try the first records, to refuse before the scan what would be refused after it.

    `names` are the outputs': one for each language, or for each file of the pool.
    """
    as_the_pool = {None, *(format_named(source.name) for source in pool.sources)}
    if not annotations and as_the_pool.issuperset(map(format_named, names)):
        return
    for batch in itertools.islice(pool.batches("checking", again=True, whole_records=True), 1):
        batch.texts()
        good = batch.take(np.flatnonzero(~batch.skipped())[:10])
        zeros = np.zeros(len(good), np.float32)
        rows = Rows(index=good.indices, file=np.full(len(good), batch.file), score=zeros, weight=zeros)
        for chunk, name in zip(good.chunks, names[batch.file :] if len(names) > len(good.chunks) else names):
            RecordWriter(chunk.format, name, annotations, Origins(pool)).convert(chunk.records, with_places(rows, good))
