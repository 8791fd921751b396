"""The part of a corpus that is held in memory for fitting, drawn from as little of it as can stand for it."""

import functools
import itertools
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from selector import storage
from selector.corpus.corpus import Corpus
from selector.corpus.depth import Draw, Survey, draw_file
from selector.corpus.passages import NO_PAIRS
from selector.corpus.sampling import ALL, Reservoir
from selector.errors import DataError, UsageError, import_extra
from selector.files.signatures import kind_named
from selector.files.sources import Extent
from selector.files.urls import is_remote
from selector.native import random_keys
from selector.progress import log, progress
from selector.text.counting import spread
from selector.text.cutting import cut
from selector.text.text import Text, has_tokens
from selector.threads import Executor, Threads

WHOLE_BYTES = 64 << 20  # of a target or general text
EXCERPT_BYTES = 32 << 10
FEWEST_DOCUMENTS = 32  # in a sample that is cut into passages
FEWEST_THINNED = 200  # records; fewer would not show what kinds there are
# A larger corpus is sampled through windows. The second limit is on files that windows cannot stand for.
WHOLE_PASS_BYTES, WHOLE_PASS_OF_FEW_BYTES = 256_000_000, 4_000_000_000
FEWEST_STARTS = 16
WINDOWS_BYTES, MOST_WINDOWS_BYTES = 32 << 20, 256 << 20  # of all windows together
OVERSAMPLING = 3


class Limits(NamedTuple):
    """How much of a corpus to sample."""

    records: int
    nbytes: int
    bytes_of_each: int = EXCERPT_BYTES


WHOLE = Limits(ALL, WHOLE_BYTES, ALL)


@dataclass(frozen=True)
class Excerpt:
    """The sampled records of a corpus that have tokens, one Text per language."""

    sides: list[Text]
    blank: int  # sampled records without tokens
    population: int
    left_out: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))  # the identities of thinned records

    def __len__(self) -> int:
        return len(self.sides[0])

    @property
    def nbytes(self) -> int:
        return sum(len(side.strings.data) for side in self.sides)

    def digest(self) -> str:
        return storage.digest([side.strings.data for side in self.sides])

    def take(self, rows: np.ndarray) -> "Excerpt":
        return replace(self, sides=[side.take(rows) for side in self.sides], blank=self.blank * len(rows) // len(self))

    @property
    def identities(self) -> np.ndarray:
        """In the first language, of the records that were thinned out too."""
        return np.append(self.sides[0].identities, self.left_out)

    def thinned(self, rows: np.ndarray, nbytes: int, seed: int) -> "Excerpt":
        """A uniform part of these rows, of about this size and in the same order."""
        order = rows[np.argsort(random_keys(np.arange(len(rows)), seed, b"thinned"))]
        sizes = np.sum([side.strings.sizes - side.strings.ends_in_crlf() for side in self.sides], axis=0)
        count = max(int(np.searchsorted(np.cumsum(sizes[order]), nbytes, "right")), FEWEST_THINNED)
        left_out = np.append(self.left_out, self.sides[0].identities[order[count:]])
        return replace(self.take(np.sort(order[:count])), left_out=left_out)

    @classmethod
    def read(
        cls, corpus: Corpus, role: str, seed: int, limits: Limits = WHOLE, executor: Executor | None = None
    ) -> "Excerpt":
        """Sample the corpus. By default that takes all of one that is not very large."""
        if corpus.passages:
            wide = limits if limits is WHOLE else limits._replace(bytes_of_each=limits.nbytes // FEWEST_DOCUMENTS)
            documents = cls.read(corpus.replaced(passages=None), role, seed, wide, executor)
            return documents.in_passages(corpus.passages.tokens, limits.records)
        reservoir = Reservoir(seed, limits.records, limits.nbytes, limits.bytes_of_each)
        sample = draw_sample(
            corpus.replaced(is_narrowed=True), reservoir, f"sampling the {role}", executor or Threads()
        )
        sides = [Text(strings) for strings in sample.sides()]
        if not sides and corpus.condition:
            raise DataError(f"no record of {corpus.name} meets --where; check its spelling and values")
        if not sides:
            raise DataError(f"the {role} is empty: {corpus.name} has no records")
        if limits is WHOLE and len(sides[0]) < sample.population:
            log.warning(f"the {role} is large; {len(sides[0]):,} of its {sample.population:,} records are used")
        if limits is WHOLE and sample.skipped:
            log.warning(f"skipped {sample.skipped:,} bad records of the {role}")
        population = sample.population
        del sample, reservoir  # they hold the text once more
        live = has_tokens(sides)
        if not live.any():
            raise DataError(f"the {role} is empty: the records of {corpus.name} have no text")
        for side in sides:
            side.forget_spans()
        if not live.all():
            sides = [side.take(np.flatnonzero(live)) for side in sides]
        return cls(sides, int((~live).sum()), population)

    def in_passages(self, tokens: int, most: int) -> "Excerpt":
        """To cut a sample of documents spares cutting them all."""
        if len(self.sides) > 1:
            raise UsageError(NO_PAIRS)
        texts = self.sides[0].strings
        passages = Text(cut(texts, tokens).passages(texts))
        population = self.population * (len(passages) + self.blank) // (len(self) + self.blank)
        return Excerpt([passages], self.blank, population).take(spread(len(passages), most))


def draw_sample(corpus: Corpus, reservoir: Reservoir, label: str, executor: Executor) -> Reservoir:
    """The sample depends on neither the executor nor its number of workers."""
    drawn = _from_windows(corpus, reservoir, label, executor) if _suits_windows(corpus) else None
    if not drawn and _is_remote_parquet(corpus) and not corpus.condition:
        drawn = _from_row_groups(corpus, reservoir, executor)
    if not drawn and executor.is_cluster:
        drawn = _from_pieces(corpus, reservoir, executor)
    return drawn or reservoir.draw(corpus.batches(label, again=True))


def _suits_windows(corpus: Corpus) -> bool:
    size = corpus.size or 0
    if size <= WHOLE_PASS_BYTES or not corpus.is_files or len(corpus.sides) > 1:
        return False
    stretch = size // FEWEST_STARTS
    large = [part for part in corpus.sides[0].parts if (part.size or 0) > stretch]
    return size > WHOLE_PASS_OF_FEW_BYTES or all(part.opens_midway(stretch, corpus.reading) for part in large)


def _from_windows(corpus: Corpus, reservoir: Reservoir, label: str, executor: Executor) -> Reservoir | None:
    """Widen the windows until they fill the sample, as they may not at first where records are long."""
    if executor.shares_memory and len(corpus.sources) == 1:  # another thread would only keep the memory that it frees
        executor = Threads()
    size, on_workers = corpus.size or 0, functools.partial(corpus.map, executor)

    def draw(parts: list[Corpus], rates: dict[int, float]) -> tuple[Reservoir, dict[int, np.ndarray]]:
        drawn, starts = replace(reservoir), {}
        files = [file for file in range(len(parts)) if rates.get(file) != 0]
        jobs = ((parts[file], Draw(replace(drawn), file << 40, rates.get(file))) for file in files)
        with progress(label, len(files), "file") as advance:
            for file, (own, profile) in zip(files, on_workers(draw_file, jobs), strict=True):
                drawn.merge(own)
                if profile is not None:
                    starts[file] = profile
                advance(1)
        return drawn, starts

    nbytes = max(WINDOWS_BYTES, OVERSAMPLING * reservoir.nbytes)
    while nbytes < size:
        parts = corpus.windows(reservoir.seed, nbytes)
        drawn, starts = draw(parts, {})
        if drawn.is_full or (drawn.population and nbytes >= MOST_WINDOWS_BYTES):
            survey = Survey(parts, starts, on_workers, min(size, WHOLE_PASS_OF_FEW_BYTES) // FEWEST_STARTS)
            if rates := survey.rates(reservoir.seed, WHOLE_PASS_OF_FEW_BYTES):
                log.info(f"{corpus.name} is not shuffled, so its files are read further for a fair sample.")
                drawn, _ = draw(parts, rates)
            drawn.population = drawn.population * size // sum(part.size or 0 for part in parts)
            return drawn
        nbytes *= 4
    return None


def _from_pieces(corpus: Corpus, reservoir: Reservoir, executor: Executor) -> Reservoir:
    """A record's key comes from its number in the whole corpus, so the pieces are counted first."""
    pieces = corpus.pieces()
    starts = [0, *itertools.accumulate(corpus.map(executor, _count, zip(pieces)))]
    reservoir.expect(starts[-1])
    jobs = ((piece, replace(reservoir), start) for piece, start in zip(pieces, starts))
    for drawn in corpus.map(executor, _draw_piece, jobs):
        reservoir.merge(drawn)
    return reservoir


def _count(piece: Corpus) -> int:
    return sum(map(len, piece.batches(None)))


def _draw_piece(piece: Corpus, reservoir: Reservoir, start: int) -> Reservoir:
    return reservoir.draw(piece.batches(None), start)


def _from_row_groups(corpus: Corpus, reservoir: Reservoir, executor: Executor) -> Reservoir | None:
    """Sample remote Parquet without downloading the row groups that have no sampled record.

    A record's key depends only on its number, and the footers give the numbers. So the sample is the very one that
    reading everything would give.
    """
    footers = list(corpus.map(executor, _group_sizes, zip(corpus.by_file())))
    sizes = [file for file in footers if file is not None]
    population = sum(map(sum, sizes))
    if len(sizes) < len(footers) or population <= reservoir.records:
        return None
    reservoir.expect(population)
    files = zip(corpus.by_file(), _wanted_groups(sizes, reservoir))
    jobs = ((file, replace(reservoir), wanted) for file, wanted in files if wanted.extent.spans)
    for drawn in corpus.map(executor, _draw_groups, jobs):
        reservoir.merge(drawn)
    reservoir.population = population
    return reservoir


@dataclass(frozen=True)
class _Wanted:
    """The row groups to read from one file."""

    first_record: int  # the file's, in the corpus
    extent: Extent  # in rows, which the reader takes to be spread evenly over a file's size


def _is_remote_parquet(corpus: Corpus) -> bool:
    names = [source.name for source in corpus.sources]
    is_one_side = corpus.is_files and len(corpus.sides) == 1
    return is_one_side and bool(names) and all(is_remote(name) and kind_named(name) == "parquet" for name in names)


def _group_sizes(file: Corpus) -> list[int] | None:
    """Return the number of rows in each group, or None if the file has to be read from its start."""
    pa, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    with file.sources[0].open(again=True) as stream:
        if not stream.seekable():
            return None
        try:
            metadata = parquet.read_metadata(stream)
        except (pa.ArrowException, OSError):  # the reader will say what it is
            return None
    return [metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)]


def _wanted_groups(sizes: list[list[int]], reservoir: Reservoir) -> list[_Wanted]:
    """Return, for each file, the groups that hold one of the corpus's lowest keys."""
    bounds = np.cumsum([0, *(size for file in sizes for size in file)]).tolist()
    likely = replace(reservoir)
    likely.expect(bounds[-1])
    low_keys = []
    for start, end in zip(bounds, bounds[1:]):
        keys = random_keys(np.arange(start, end), reservoir.seed, b"sample")
        low_keys.append(keys[keys <= np.uint64(likely.ceiling)])
    ceiling = np.sort(np.concatenate(low_keys))[: reservoir.records].max(initial=0)
    is_needed = (bool((keys <= ceiling).any()) for keys in low_keys)

    wanted, first_record = [], 0
    for file in sizes:
        starts = np.cumsum([0, *file]).tolist()
        spans = tuple(span for span in zip(starts, starts[1:]) if next(is_needed))
        wanted.append(_Wanted(first_record, Extent(spans, starts[-1])))
        first_record += starts[-1]
    return wanted


def _draw_groups(file: Corpus, reservoir: Reservoir, wanted: _Wanted) -> Reservoir:
    groups = file.of_parts([replace(file.sides[0].parts[0], extent=wanted.extent)])
    batches = (replace(batch, indices=batch.chunks[0].lines - 1) for batch in groups.batches(None))
    return reservoir.draw(batches, wanted.first_record)
