"""Sample remote Parquet without downloading the row groups that have no sampled record.

A record's key depends only on its number, and the footers give the numbers. So the sample is the very one that reading
everything would give.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.sampling import Reservoir
from selector.errors import import_extra
from selector.files.signatures import kind_named
from selector.files.sources import Extent
from selector.files.urls import is_remote
from selector.native import random_keys


@dataclass(frozen=True)
class Wanted:
    """The row groups to read from one file."""

    first_record: int  # the file's, in the corpus
    extent: Extent  # in rows, which the reader takes to be spread evenly over a file's size


def is_remote_parquet(corpus: Corpus) -> bool:
    names = [source.name for source in corpus.sources]
    is_one_side = corpus.is_files and len(corpus.sides) == 1
    return is_one_side and bool(names) and all(is_remote(name) and kind_named(name) == "parquet" for name in names)


def group_sizes(file: Corpus, _: None) -> list[int] | None:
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


def wanted_groups(sizes: list[list[int]], reservoir: Reservoir) -> list[Wanted]:
    """Return, for each file, the groups that hold one of the corpus's lowest keys."""
    bounds = np.cumsum([0, *(size for file in sizes for size in file)]).tolist()
    likely = dataclasses.replace(reservoir)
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
        wanted.append(Wanted(first_record, Extent(spans, starts[-1])))
        first_record += starts[-1]
    return wanted


def draw_groups(file: Corpus, job: tuple[Reservoir, Wanted]) -> Reservoir:
    reservoir, wanted = job
    side = file.sides[0]
    file.sides = [dataclasses.replace(side, parts=[dataclasses.replace(side.parts[0], extent=wanted.extent)])]
    batches = (dataclasses.replace(batch, indices=batch.chunks[0].lines - 1) for batch in file.batches(None))
    return reservoir.draw(batches, wanted.first_record)
