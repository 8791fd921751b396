"""The files, or the texts, of one language of a corpus."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeGuard

from selector.errors import DataError, UsageError
from selector.files.compression import codec_named
from selector.files.paths import Partition, find_sources, partitions_of
from selector.files.sources import STDIN, Extent, File, Pipe, Source, cut
from selector.files.urls import without_secrets
from selector.formats.chunk import Chunk, Format
from selector.formats.detect import COLUMNAR, read_chunks
from selector.formats.in_memory import InMemory, is_frame, library_of
from selector.formats.reading import Reading

if TYPE_CHECKING:
    from selector.formats.columnar import Columnar
    from selector.formats.frames import Frame

Data = str | os.PathLike[str] | Iterable[Any]


def as_paths(data: Any) -> Sequence[str | os.PathLike[str]]:
    """Return the paths that `data` is, or none if it is texts."""
    if isinstance(data, str | os.PathLike):
        return [data]
    return data if isinstance(data, Sequence) and len(data) and isinstance(data[0], os.PathLike) else []


def name_of_paths(paths: Sequence[str | os.PathLike[str]]) -> str:
    first, *more = (os.fspath(path) for path in paths)
    name = "standard input" if first == STDIN else without_secrets(first)
    return name + (f" and {len(more)} more" if more else "")


def is_columnar(format: Format) -> TypeGuard["Columnar"]:
    """Tell by the kind, since importing the class would import pyarrow."""
    return format.kind in COLUMNAR


def _from_python(data: Any, reading: Reading) -> "InMemory | Frame":
    if not is_frame(data):
        return InMemory(data, reading)
    from selector.formats.frames import Frame, pa

    try:
        return Frame(data)
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        if isinstance(error, UsageError):
            raise
        if library_of(data) == "pandas":  # its columns may hold any objects
            return InMemory(data, reading)
        raise DataError(f"pyarrow cannot take the table ({error}); cast or drop that column") from error


class _FormatFound(Exception):
    """Stops reading a file before its first record."""


@dataclass(frozen=True)
class Part:
    """A file, or an extent of one."""

    file: int
    source: Source
    extent: Extent | None = None
    partitions: tuple[Partition, ...] = ()

    @property
    def size(self) -> int | None:
        return self.extent.size if self.extent else self.source.size

    def split(self, piece_bytes: int) -> list["Part"]:
        if self.extent or not isinstance(self.source, File) or codec_named(self.source.name):
            return [self]
        return [replace(self, extent=extent) for extent in cut(self.source.size or 0, piece_bytes)]

    def opens_midway(self, nbytes: int, reading: Reading) -> bool:
        """Whether reading can start every so many bytes, to judge by the first of them."""
        span = Extent(((nbytes // 2 + 1, nbytes),), self.source.size or 0)
        with self.source.open(again=True) as stream:
            return bool(next(read_chunks(self.source.name, stream, reading, False, span, self.introduce), None))

    def introduce(self, format: Format) -> None:
        """Tell a format what its file's bytes do not."""
        format.source = self.source if self.extent else None
        if is_columnar(format):
            format.add_partitions(self.partitions)

    def format(self, reading: Reading) -> Format:
        found = list[Format]()

        def stop(format: Format) -> None:
            self.introduce(format)
            found.append(format)
            raise _FormatFound

        with self.source.open(again=True) as stream, contextlib.suppress(_FormatFound):
            next(read_chunks(self.source.name, stream, reading, on_format=stop), None)
        return found[0]


@dataclass(frozen=True)
class Side:
    name: str
    parts: list[Part]
    texts: "InMemory | Frame | None" = None
    searched: tuple[str, ...] = ()  # the folders and globs among the paths

    @classmethod
    def of(cls, data: Any, reading: Reading) -> "Side":
        if isinstance(data, Side):
            data.check_same_field(reading)
            return data
        paths = as_paths(data)
        if not paths:
            texts = _from_python(data, reading)
            return cls(texts.name, [], texts)
        sources = find_sources(paths, lambda message: reading.warn_once(message, message))
        partitions = partitions_of([source.name for source in sources])
        parts = [Part(file, source, partitions=partitions[file]) for file, source in enumerate(sources)]
        names = {STDIN, *(source.name for source in sources)}
        searched = tuple(os.fspath(path) for path in paths if os.fspath(path) not in names)
        return cls(name_of_paths(paths), parts, searched=searched)

    @property
    def sources(self) -> list[Source]:
        return list({part.file: part.source for part in self.parts}.values())

    @property
    def is_one_shot(self) -> bool:
        """Whether opening the same inputs anew would find them spent."""
        return bool(self.texts and self.texts.is_one_shot) or any(isinstance(part.source, Pipe) for part in self.parts)

    @property
    def frame(self) -> "Frame | None":
        return None if isinstance(self.texts, InMemory) else self.texts

    def check_same_field(self, reading: Reading) -> None:
        """The copy of an iterator holds the text of the fields that it was first read by."""
        if isinstance(self.texts, InMemory) and self.texts.reading.sides[0] != reading.sides[0]:
            raise UsageError("the iterator was already read with another field; pass a list instead")

    def first_format(self, reading: Reading) -> Format:
        return self.frame.format(reading) if self.frame else self.parts[0].format(reading)

    def format_for_all(self, first: Format, reading: Reading) -> Format:
        """Return the format of the first records, with columns wide enough for those of the other files."""
        files = {part.file: part for part in self.parts if not isinstance(part.source, Pipe)}
        if not is_columnar(first) or len(self.sources) == 1:
            return first
        formats = (part.format(reading) for part in files.values())
        # A file that does not fit is refused when its records are met, since it may have none.
        return functools.reduce(lambda wide, other: wide.widened(other) or wide, formats, first)

    def warn_of_lost_partitions(self, format: Format, reading: Reading) -> None:
        """Records that come out byte for byte cannot take more columns."""
        if self.parts and self.parts[0].partitions and not is_columnar(format):
            names = ", ".join(partition.name for partition in self.parts[0].partitions)
            reading.warn_once(
                "partitions",
                f"the folders of {format.name} name partitions ({names}), which are not added to {format.kind} "
                "records; only Parquet and Arrow get them as columns",
            )

    def chunks(
        self, reading: Reading, again: bool, whole_records: bool, advance: Callable[[int], object]
    ) -> Iterator[tuple[int, Chunk]]:
        """Each chunk, after the number of its file."""
        if self.texts:
            yield from ((0, chunk) for chunk in self.texts.chunks(reading, again, whole_records))
        for part in self.parts:
            with part.source.open(again) as stream:
                position = part.extent.spans[0][0] if part.extent else 0
                chunks = read_chunks(part.source.name, stream, reading, whole_records, part.extent, part.introduce)
                for chunk in chunks:
                    advance(max(stream.tell() - position, 0))
                    position = max(stream.tell(), position)
                    yield part.file, chunk
            part.source.check_unchanged()
