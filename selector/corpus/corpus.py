"""A corpus: sources, and how to read them, as a stream of batches."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from selector.corpus.batch import Batch, Chunk, Format
from selector.corpus.detect import read_chunks
from selector.corpus.formats.memory import InMemory
from selector.corpus.paths import find_sources
from selector.corpus.reading import Reading
from selector.corpus.remote import without_secrets
from selector.corpus.sources import STDIN, Pipe, Source
from selector.errors import DataError
from selector.progress import progress

Data = str | os.PathLike[str] | Iterable[Any]


class Side:
    """The files, or the texts, of one language."""

    def __init__(self, data: Data, reading: Reading) -> None:
        self.reading = reading
        if isinstance(data, str | os.PathLike):
            data = [data]
        elif not (isinstance(data, Sequence) and len(data) and isinstance(data[0], os.PathLike)):
            self.sources: list[Source] = []
            self.texts: InMemory | None = InMemory(data, reading)
            return
        self.sources, self.texts = find_sources(data), None
        self._typed = [without_secrets(os.fspath(path)) for path in data]

    @property
    def name(self) -> str:
        if self.texts:
            return self.texts.name
        first, *more = self._typed
        return ("standard input" if first == STDIN else first) + (f" and {len(more)} more" if more else "")

    def chunks(self, again: bool, whole_records: bool, advance: Callable[[int], object]) -> Iterator[tuple[int, Chunk]]:
        """Each chunk, after the number of its file."""
        if self.texts:
            yield from ((0, chunk) for chunk in self.texts.chunks())
        for number, source in enumerate(self.sources):
            with source.open(again) as stream:
                position = 0
                for chunk in read_chunks(source.name, stream, self.reading, whole_records):
                    advance(max(stream.tell() - position, 0))
                    position = max(stream.tell(), position)
                    yield number, chunk
            source.check_unchanged()


class Corpus:
    """Files with the options for reading them.

    `paths` is a file, folder or glob, or a list of them. `pair` is the other language of a line-aligned corpus.
    """

    def __init__(self, paths: Data, *, pair: Data | None = None, **reading: Any) -> None:
        self._open(_as_paths(paths), _as_paths(pair), reading)

    @classmethod
    def of(cls, data: "Data | Corpus", *, pair: Data | None = None, **reading: Any) -> "Corpus":
        """As the constructor, but here a list of `str` is texts."""
        if isinstance(data, Corpus):
            return data
        corpus = cls.__new__(cls)
        corpus._open(data, pair, reading)
        return corpus

    def _open(self, data: Data, pair: Data | None, reading: dict[str, Any]) -> None:
        self.reading = Reading(**reading)
        self.sides = [Side(side, self.reading) for side in (data, pair) if side is not None]
        self.keep = False  # copy pipes to disk even for a pass that would be the last
        self.formats: list[Format] = []  # of the first records read, per side

    @property
    def name(self) -> str:
        return self.sides[0].name

    @property
    def sources(self) -> list[Source]:
        return [source for side in self.sides for source in side.sources]

    @property
    def files(self) -> list[os.stat_result]:
        """The local ones, which no output may replace."""
        return [source.status for source in self.sources if source.status]

    @property
    def size(self) -> int | None:
        """Bytes as stored, if known."""
        sizes = [source.size for source in self.sources]
        return None if None in sizes or not sizes else sum(filter(None, sizes))

    @property
    def is_one_shot(self) -> bool:
        """Whether opening the same inputs anew would find them spent."""
        iterators = any(side.texts and side.texts.is_one_shot for side in self.sides)
        return iterators or any(isinstance(source, Pipe) for source in self.sources)

    def batches(self, label: str, *, again: bool = False, whole_records: bool = False) -> Iterator[Batch]:
        """`label` is for the progress bar.

        `again` says that the corpus will be read once more, and `whole_records` that its records will be written.
        """
        start = 0
        with progress(label, self.size) as advance:
            streams = [side.chunks(again or self.keep, whole_records, advance) for side in self.sides]
            parts = ((file, (chunk,)) for file, chunk in streams[0]) if len(streams) == 1 else self._align(*streams)
            for file, chunks in parts:
                if not start:
                    self.formats = [chunk.format for chunk in chunks]
                for first, chunk in zip(self.formats, chunks):
                    self._check_alike(first, chunk.format, whole_records)
                yield Batch(chunks, file, np.arange(start, start + len(chunks[0])))
                start += len(chunks[0])

    def _check_alike(self, first: Format, other: Format, to_write: bool) -> None:
        kinds = f"{first.name} is {first.kind} but {other.name} is {other.kind}" if first.kind != other.kind else None
        if to_write and first is not other and first.layout != other.layout:
            difference = kinds or f"{first.name} and {other.name} differ in their columns, separators or line ends"
            raise DataError(f"{difference}, so they cannot share an output; select from each, with one --model")
        if kinds:
            self.reading.warn_once("mixed", f"{kinds}; both are read")

    def _align(self, *streams: Iterator[tuple[int, Chunk]]) -> Iterator[tuple[int, tuple[Chunk, ...]]]:
        heads = [next(stream, None) for stream in streams]
        done = 0
        while heads[0] and heads[1]:
            file, chunks = heads[0][0], (heads[0][1], heads[1][1])
            count = min(map(len, chunks))
            yield file, tuple(chunk.take(np.arange(count)) for chunk in chunks)
            done += count
            heads = [
                (file, chunk.take(np.arange(count, len(chunk)))) if len(chunk) > count else next(stream, None)
                for chunk, stream in zip(chunks, streams)
            ]
        if any(heads):
            first, second = (
                done + (len(head[1]) if head else 0) + sum(len(chunk) for _, chunk in stream)
                for head, stream in zip(heads, streams)
            )
            raise DataError(
                f"{self.name} has {first} records but its pair {self.sides[1].name} has {second}; "
                "the two sides must be aligned line by line"
            )


def _as_paths(paths: Any) -> Any:
    if paths is None or isinstance(paths, str | os.PathLike):
        return paths
    if not (paths := [Verbatim(os.fspath(path)) for path in paths]):
        raise DataError("the list of paths is empty")
    return paths


class Verbatim(os.PathLike[str]):
    """Marks a string as a path. pathlib would change `./-` and the slashes of a URL."""

    def __init__(self, path: str) -> None:
        self.path = path

    def __fspath__(self) -> str:
        return self.path
