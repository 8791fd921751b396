"""Write chosen rows' records: in their corpus's own format, or as JSON Lines if the output is named so."""

import itertools
from collections.abc import Iterable
from typing import IO, Any

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.origins import Origins
from selector.files.signatures import KINDS, check_name, format_named, kind_named, name_of, names_a_language
from selector.formats.chunk import NOTHING, Added, Chunk, Format, Records
from selector.formats.fields import as_json
from selector.formats.json_lines import JsonLines
from selector.formats.reading import Reading
from selector.formats.strings import Strings
from selector.formats.unicode import decode
from selector.pipeline.annotations import Annotations
from selector.scan.piece import RECORD_COLUMNS, with_places
from selector.scan.rows import Rows

# Those that cannot take more fields, and those that are converted if the output is named as JSON Lines.
WITHOUT_FIELDS = [name for name, kind in KINDS.items() if kind.reader and kind.takes != "file"]
CONVERTED = [name for name in KINDS if name not in ("text", "jsonl")]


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
    return list(dict.fromkeys([own, "xml" if own == "tmx" else own, "jsonl"]))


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
    return [{"text": decode(line[:-1].removesuffix(b"\r"))} for line in chunk.stored_text(chunk.format.sides[0][:1])]


def write_records(
    blocks: Iterable[Rows], corpus: Corpus, side: int, file: IO[bytes], annotate: Annotations | None
) -> None:
    """To `annotate` them with it, the rows need a `weight`."""
    rest = iter(blocks)
    first = list(itertools.islice(rest, 1))  # a pipe's format is known once it has been read from
    formats = corpus.first_formats()
    if not formats:
        return
    writer = RecordWriter(formats[side], name_of(file), annotate, Origins(corpus))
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
