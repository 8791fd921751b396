"""A corpus: sources, and how to read them, as a stream of batches."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

import numpy as np

from selector.corpus import pairing
from selector.corpus.batch import Batch
from selector.corpus.known_fields import check_files, checking_fields
from selector.corpus.passages import Passages
from selector.corpus.side import Data as Data
from selector.corpus.side import Part, Side, is_columnar
from selector.errors import DataError, UsageError, flag
from selector.files.compression import codec_named
from selector.files.signatures import kind_named
from selector.files.sources import STDIN, Extent, Pipe, Source, piece_bytes, windows
from selector.files.urls import is_remote
from selector.formats.chunk import Format, check_same_languages
from selector.formats.reading import Reading
from selector.keywords import Options, checked, pick
from selector.options import ReadingOptions
from selector.progress import progress
from selector.threads import Executor

if TYPE_CHECKING:
    from selector.corpus.condition import Condition

Result = TypeVar("Result")
Job = tuple[Any, ...]  # a part of a corpus, and other arguments
TARGETS_OWN = ("field", "format", "encoding")


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Corpus:
    """Files with the options for reading them.

    `paths` is a file, folder or glob, or a list of them. `pair` is the other language of a line-aligned corpus.
    """

    options: dict[str, Any]
    reading: Reading
    sides: list[Side]
    passages: Passages | None = None
    all_fields: bool = False  # its text is all that its records hold, for a sample of what is common in any field
    shard_of: "Corpus | None" = None
    condition: "Condition | None" = None  # records that fail it are marked in their chunks, and keep their numbers
    is_narrowed: bool = False  # those records are left out instead, for a sample
    unchecked_fields: tuple[tuple[str, str], ...] = ()  # of a stream, each with the option that names it

    @checked
    def __init__(
        self, paths: "Data | _AsGiven", *, pair: "Data | _AsGiven | None" = None, **options: Unpack[ReadingOptions]
    ) -> None:
        reading = Reading(**pick(options, ReadingOptions))
        sides = [Side.of(_as_paths(paths), reading)]
        if pair is not None:
            sides = pairing.matched(sides[0], Side.of(_as_paths(pair), reading), reading)
        vars(self).update(options=pick(options, ReadingOptions), reading=reading, sides=sides)

    def replaced(self, **changes: Any) -> Self:
        """Do as `dataclasses.replace` would, if the constructor did not take paths."""
        other = object.__new__(type(self))
        vars(other).update({field.name: getattr(self, field.name) for field in fields(self)}, **changes)
        return other

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"Corpus({self.name!r}{options})"

    @classmethod
    def of(cls, data: "Data | Corpus | Side", options: Options | None = None, pair: Data | None = None) -> "Corpus":
        """Open paths, or texts if `data` is a list of `str`. A `Corpus` takes the options that it does not set."""
        reading = pick(options or {}, ReadingOptions)
        if isinstance(data, Corpus):
            return data.changed(reading | data.options, pair)
        return cls(_AsGiven(data), pair=None if pair is None else _AsGiven(pair), **reading)

    @classmethod
    def of_target(
        cls, data: "Data | Corpus", options: Options, pair: Data | None = None, alone: bool = True
    ) -> "Corpus":
        """Open a target. It is read with the `target_` options and, unless it is a `Corpus`, else with the pool's.

        If it is not `alone` in being read so, a `target_field` may be meant for the others.
        """
        own = {name: options[f"target_{name}"] for name in TARGETS_OWN if options.get(f"target_{name}") is not None}
        corpus = data.changed(own, pair) if isinstance(data, Corpus) else cls.of(data, {**options, **own}, pair)
        if corpus is data:
            return corpus
        has_tables = any(kind_named(source.name) not in (None, "text") for source in corpus.sources)
        is_named = "field" in own and corpus.reading.sides[0] != ["text"]
        reading = replace(
            corpus.reading,
            for_target="format" not in own and not isinstance(data, Corpus),
            needs_fields=alone and is_named and not has_tables,
        )
        return corpus.replaced(reading=reading)

    def changed(self, options: Options, pair: Data | None = None) -> "Corpus":
        """Return the same sources, to be read with these options in place of its own."""
        merged = self.options | pick(options, ReadingOptions)
        if merged == self.options and pair is None:
            return self
        reading, sides = Reading(**merged, for_target=self.reading.for_target), self.sides
        reading = replace(reading, other_fields=self.reading.other_fields)
        sides[0].check_same_field(reading)
        if pair is not None:
            sides = pairing.matched(sides[0], Side.of(pair, reading), reading)
        return self.replaced(options=merged, reading=reading, sides=sides)

    def with_passages(self, options: Options, fitted_on: int | None = None) -> "Corpus":
        """Return it as --passages and --keep ask, or else with the passages that a model was `fitted_on`."""
        has_pairs = len(self.sides) > 1 or len(self.reading.sides) > 1
        if fitted_on and "passages" not in options and not has_pairs:
            options = {"passages": fitted_on, "keep": "documents", **options}
        passages = Passages.asked(options, has_pairs, len(self.reading.sides[0]))
        return self.replaced(passages=passages) if passages else self

    def where(self, sql: str | None) -> "Corpus":
        """Return it with the condition of --where, if there is one."""
        if sql is None:
            return self
        from selector.corpus.condition import Condition

        condition = Condition.read(sql)
        return self.also_reading(condition.fields, "--where").replaced(condition=condition)

    def also_reading(self, fields: Sequence[str], option: str) -> "Corpus":
        """Return it to be read with more fields than the text's. Files are looked into for them now."""
        named = dict.fromkeys(fields, option)
        wider = self.replaced(reading=replace(self.reading, other_fields=(*self.reading.other_fields, *fields)))
        if not self.is_files:
            return wider.replaced(unchecked_fields=(*self.unchecked_fields, *named.items()))
        check_files(self.sides[0], self.reading.quiet(), named)
        return wider

    def as_for_fitting(self, options: Options) -> "Corpus":
        """Return a target, or the like, to be cut as the pool is. It is never written, so any fields will do."""
        return self.with_passages({**options, "keep": "documents"}) if "passages" in options else self

    @property
    def is_of_passages(self) -> bool:
        """Whether its records are passages, and not the documents."""
        return bool(self.passages and not self.passages.keeps_documents)

    @property
    def name(self) -> str:
        return self.sides[0].name

    @property
    def sources(self) -> list[Source]:
        return [source for side in self.sides for source in side.sources]

    @property
    def files(self) -> list[os.stat_result]:
        """What tells its files from others, so that no output replaces one."""
        return [source.status for source in self.sources if source.status]

    @property
    def size(self) -> int | None:
        """Bytes as stored, if known."""
        sizes = [part.size for side in self.sides for part in side.parts]
        return None if None in sizes or not sizes else sum(filter(None, sizes))

    @property
    def is_one_shot(self) -> bool:
        """Whether opening the same inputs anew would find them spent."""
        return any(side.is_one_shot for side in self.sides)

    @property
    def is_files(self) -> bool:
        """Whether any process can read it, at any time."""
        return not self.is_one_shot and not any(side.texts for side in self.sides)

    @property
    def is_frame(self) -> bool:
        return all(side.frame for side in self.sides)

    @property
    def can_read_ahead(self) -> bool:
        """Whether it may be looked into, or read in larger steps: it is neither a pipe nor Python's objects."""
        return self.is_files or self.is_frame

    @property
    def start(self) -> tuple[int, int]:
        """The number of its first file, and the byte of that at which it starts."""
        first = next(iter(self.sides[0].parts), None)
        return (first.file, first.extent.spans[0][0] if first.extent else 0) if first else (0, 0)

    @property
    def is_slow_to_read(self) -> bool:
        """Whether any of its files is compressed or remote, to judge by their names."""
        names = (source.name for source in self.sources)
        return any(codec_named(name) or is_remote(name) or kind_named(name) == "parquet" for name in names)

    @property
    def whole(self) -> "Corpus":
        """What this is a shard of, or else itself."""
        return self.shard_of or self

    def versions(self) -> dict[str, Any]:
        """What would differ if the records did, under names for the user."""
        options = {
            flag(name): getattr(self.reading, name) for name in ("field", "pair_field", "format", "encoding", "header")
        }
        files = {
            f"{os.path.basename(s.name)} (file {n} of the pool)": s.identity() for n, s in enumerate(self.sources, 1)
        }
        counts = {"the number of the pool's files": [len(side.sources) for side in self.sides]}
        options |= {"--where": self.condition.sql} if self.condition else {}
        return counts | options | files | (self.passages.versions() if self.passages else {})

    def of_parts(self, parts: list[Part]) -> "Corpus":
        sides = [replace(side, parts=parts) for side in self.sides[: 1 if parts else None]]
        return self.replaced(sides=sides, shard_of=None)

    def by_file(self) -> list["Corpus"]:
        return [self.of_parts([part]) for part in self.sides[0].parts]

    def pieces(self) -> list["Corpus"]:
        """Consecutive parts that can be read apart. A pair of files is one, since only counting aligns them."""
        if len(self.sides) > 1:
            return [self] if self.sources else []
        nbytes = piece_bytes(self.whole.size or 0)
        return [self.of_parts([piece]) for part in self.sides[0].parts for piece in part.split(nbytes)]

    def pieces_within(self, least: int, most: int) -> list["Corpus"]:
        """Like `pieces`, but small files are joined to the `least` bytes, and large ones cut to about the `most`.

        What cannot be read apart, such as a pipe, is one piece.
        """
        if len(self.sides) > 1 or not self.is_files:
            return [self]
        groups, filled = list[list[Part]](), least
        for part in (cut for whole in self.sides[0].parts for cut in whole.split(most)):
            if filled >= least:
                groups.append([])
                filled = 0
            groups[-1].append(part)
            filled += most if part.size is None else part.size
        return [self.of_parts(group) for group in groups]

    def windows(self, seed: int, nbytes: int) -> list["Corpus"]:
        """A bounded, seeded part of the files."""
        parts = self.sides[0].parts
        extents = windows([part.size or 0 for part in parts], seed, nbytes)
        return [self.of_parts([replace(parts[file], extent=own)]) for file, own in extents.items()]

    def up_to(self, nbytes: int) -> "Corpus":
        """So much of the start of its first file, whichever part of that it holds."""
        part = self.sides[0].parts[0]
        size = part.source.size or 0
        extent = Extent(((0, nbytes),), size, rough=True) if nbytes < size else None
        return self.of_parts([replace(part, extent=extent)])

    def shard(self, number: int, count: int) -> "Corpus":
        """One of `count` runs of pieces of about equal bytes, from 1."""
        pieces = self.pieces()
        starts = [0, *itertools.accumulate((piece.size or 0) + 1 for piece in pieces)]
        own = [piece for piece, start in zip(pieces, starts) if start * count // starts[-1] == number - 1]
        if own == [self]:
            return self
        return self.of_parts([piece.sides[0].parts[0] for piece in own]).replaced(shard_of=self)

    @functools.cached_property
    def formats(self) -> list[Format]:
        """Each side's, from a look at the first records. A file without any may still have a header."""
        if first := next(self.batches(None, again=True), None):
            return first.formats
        return [side.first_format(self.reading) for side in self.whole.sides] if self.can_read_ahead else []

    def copy_pipes(self) -> None:
        """Make sure that it can be read more than once."""
        for source in self.sources:
            if isinstance(source, Pipe):
                source.open(again=True).close()
        for side in self.sides:
            if side.frame:
                side.frame.keep()

    def check_unchanged(self) -> None:
        for source in self.sources:
            source.check_unchanged()

    def batches(
        self,
        label: str | None,
        *,
        again: bool = False,
        whole_records: bool = False,
        advance: Callable[[int], object] | None = None,
    ) -> Iterator[Batch]:
        """`label` is for a progress bar of its own, and `advance` is told of the bytes read in place of one.

        `again` says that the corpus will be read once more, and `whole_records` that all fields are wanted.
        """
        start, seen = 0, FormatsSeen(self)
        with progress(label, self.size) as own_bar:

            def read(side: Side) -> pairing.Stream:
                return side.chunks(self.reading, again, whole_records or self.all_fields, advance or own_bar)

            stream = pairing.in_step(self.sides, read)
            stream = checking_fields(stream, dict(self.unchecked_fields)) if self.unchecked_fields else stream
            if self.condition:  # what a pipe has given is passed on at once
                stream = self.condition.applied(stream, self.is_narrowed, gathers=self.can_read_ahead)
            for file, chunks in self.passages.applied(stream) if self.passages else stream:
                batch = Batch(chunks, file, np.arange(start, start + len(chunks[0])), self.all_fields)
                seen.add(batch.formats, to_write=False)
                yield batch
                start += len(batch)

    def map(self, executor: Executor, function: Callable[..., Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """Apply a function to parts of it on the executor's workers, and give their warnings here."""
        for result, warnings in executor.map(functools.partial(_quietly, function), jobs):
            self.reading.repeat(warnings)
            yield result

    def quiet(self) -> "Corpus":
        """Return it for a worker. See `Reading.quiet`."""
        return self.replaced(reading=self.reading.quiet())


def _quietly(function: Callable[..., Result], part: Corpus, *arguments: Any) -> tuple[Result, dict[str, str]]:
    part = part.quiet()
    return function(part, *arguments), part.reading.warnings


class FormatsSeen:
    """Keeps the formats of the first records of a pass over a corpus, and checks later ones against them."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self.first: list[Format] = []

    def add(self, formats: list[Format], to_write: bool) -> None:
        """`to_write` says that the records will share an output."""
        self.first = self.first or formats
        if to_write:
            self.first = list(map(_shared_format, self.first, formats))
        for side, first, other in zip(self.corpus.sides, self.first, formats):
            check_same_languages([first, other])
            if first.kind != other.kind:
                self.corpus.reading.warn_once("mixed", f"{_difference(first, other)}; both are read")
            if to_write:
                side.warn_of_lost_partitions(other, self.corpus.reading)

    def to_write(self) -> list[Format]:
        """Return the format in which to write each side. A pipe that gave no record has none."""
        corpus = self.corpus
        first = self.first or (corpus.formats if corpus.can_read_ahead or corpus.size is not None else [])
        return [side.format_for_all(format, corpus.reading) for side, format in zip(corpus.sides, first)]


def _shared_format(first: Format, other: Format) -> Format:
    """Return a format that can write the records of both."""
    if first is other or first.layout == other.layout:
        return first
    wider = first.widened(other) if is_columnar(first) else None
    if not wider:
        raise DataError(
            f"{_difference(first, other)}, so they cannot share an output; write to a folder, as in -o subset/"
        )
    return wider


def _difference(first: Format, other: Format) -> str:
    if first.kind != other.kind:
        return f"{first.name} is {first.kind} but {other.name} is {other.kind}"
    what = "columns or their types" if is_columnar(first) else "columns, separators or line ends"
    return f"{first.name} and {other.name} differ in their {what}"


def input_files(corpora: Iterable[Corpus | None]) -> list[os.stat_result]:
    """Return the files of a command's corpora, only one of which may be standard input."""
    sources = [source for corpus in corpora if corpus for source in corpus.sources]
    if len({source for source in sources if isinstance(source, Pipe) and source.path == STDIN}) > 1:
        raise UsageError("standard input can feed only one input; give the others as files")
    return [source.status for source in sources if source.status]


@dataclass(frozen=True)
class _AsGiven:
    """Keeps the constructor from taking a list of `str` for paths."""

    data: Data | Side


def _as_paths(paths: Any) -> Data | Side:
    if isinstance(paths, _AsGiven):
        return paths.data
    if isinstance(paths, str | os.PathLike):
        return paths
    paths = [Verbatim(os.fspath(path)) for path in paths]
    if not paths:
        raise DataError("the list of paths is empty")
    return paths


class Verbatim(os.PathLike[str]):
    """Marks a string as a path. pathlib would change `./-` and the slashes of a URL."""

    def __init__(self, path: str) -> None:
        self.path = path

    def __fspath__(self) -> str:
        return self.path
