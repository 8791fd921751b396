"""The files, or the texts, of one language of a corpus."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from selector.corpus.batch import Chunk, Format
from selector.corpus.compression import codec_named
from selector.corpus.detect import read_chunks
from selector.corpus.extents import Extent, cut
from selector.corpus.formats.memory import InMemory
from selector.corpus.paths import find_sources
from selector.corpus.reading import Reading
from selector.corpus.remote import without_secrets
from selector.corpus.sources import STDIN, File, Source

Data = str | os.PathLike[str] | Iterable[Any]


@dataclass(frozen=True)
class Part:
    """A file, or an extent of one."""

    file: int
    source: Source
    extent: Extent | None = None

    @property
    def size(self) -> int | None:
        return self.extent.size if self.extent else self.source.size

    def split(self, total: int) -> list["Part"]:
        """`total` is the size of the whole corpus."""
        if self.extent or not isinstance(self.source, File) or codec_named(self.source.name):
            return [self]
        return [Part(self.file, self.source, extent) for extent in cut(self.source.size or 0, total)]


@dataclass(frozen=True)
class Side:
    name: str
    parts: list[Part]
    texts: InMemory | None = None

    @classmethod
    def of(cls, data: Data, reading: Reading) -> "Side":
        if isinstance(data, str | os.PathLike):
            data = [data]
        elif not (isinstance(data, Sequence) and len(data) and isinstance(data[0], os.PathLike)):
            texts = InMemory(data, reading)
            return cls(texts.name, [], texts)
        first, *more = map(os.fspath, data)
        name = "standard input" if first == STDIN else without_secrets(first)
        parts = [Part(*numbered) for numbered in enumerate(find_sources(data))]
        return cls(name + (f" and {len(more)} more" if more else ""), parts)

    @property
    def sources(self) -> list[Source]:
        return list({part.file: part.source for part in self.parts}.values())

    def first_format(self, reading: Reading) -> Format:
        source, found = self.parts[0].source, list[Format]()
        with source.open(again=True) as stream:
            next(read_chunks(source.name, stream, reading, on_format=found.append), None)
        return found[0]

    def chunks(
        self, reading: Reading, again: bool, whole_records: bool, advance: Callable[[int], object]
    ) -> Iterator[tuple[int, Chunk]]:
        """Each chunk, after the number of its file."""
        if self.texts:
            yield from ((0, chunk) for chunk in self.texts.chunks())
        for part in self.parts:
            with part.source.open(again) as stream:
                position = part.extent.spans[0][0] if part.extent else 0
                for chunk in read_chunks(part.source.name, stream, reading, whole_records, part.extent):
                    advance(max(stream.tell() - position, 0))
                    position = max(stream.tell(), position)
                    yield part.file, chunk
            part.source.check_unchanged()
