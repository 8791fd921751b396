"""A pool's vectors on disk, with all else that a selection needs to know of each record.

index.json      the format's version, the pool and how it is read, each piece's records, and checksums
encoder.model   what makes a target's vectors
records.npy     a row of RECORD for each record, in the pool's order
vectors.npy     its unit vector, in half precision; 0 for a record without one
search.model    what finds the vectors near a query; see `Finder`
search.faiss
"""

import contextlib
import functools
import json
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from selector import storage
from selector.corpus.corpus import Corpus
from selector.corpus.side import as_paths
from selector.encoders.encoder import VectorSource, check_whitening, directions, whitening_of
from selector.errors import DataError, UsageError, flag, import_extra
from selector.files.urls import local_folder
from selector.formats.reading import Reading
from selector.keywords import Options
from selector.storage import storable
from selector.text.counting import highest_first
from selector.text.table import Table
from selector.threads import one_blas_thread, ordered_map

EXACT_UP_TO = 100_000
MOST_CODES = 192  # for each vector at most, of four bits each
TRAINING_RECORDS = 20_000
VECTORS_AT_ONCE, QUERIES_AT_ONCE = 16_384, 16
FORMAT_VERSION = 1
MANIFEST, ENCODER, RECORDS, VECTORS = "index.json", "encoder.model", "records.npy", "vectors.npy"
SEARCH, CODES = "search.model", "search.faiss"
RECORD = np.dtype([("file", "<i4"), ("skipped", "?"), ("tokens", "<i4"), ("hash", "<u8"), ("identity", "<u8")])
VECTOR = np.dtype("<f2")
BLOCK_RECORDS = 1 << 16
RESULTS_AT_ONCE = 1 << 21
NOT_WITH_INDEX = ("pool_pair", "pair_field", "passages", "keep", "use_scores")


@contextlib.contextmanager
def faiss_on_one_thread() -> Iterator[Any]:
    """We have our own threads, and OpenMP's would hang in a process forked after their first use.

    The limit holds for the calling thread alone. It is lifted afterwards, since PyTorch may share it.
    """
    faiss = import_extra("faiss", "embed")
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield faiss
    finally:
        faiss.omp_set_num_threads(threads)


@storable
@dataclass(eq=False)
class Finder:
    """FAISS holds the whitened direction of each record that has one, in the pool's order. It is saved apart."""

    centre: np.ndarray
    whitening: np.ndarray
    is_exact: bool

    def __post_init__(self) -> None:
        self.codes: Any = None

    def check_stored(self) -> None:
        check_whitening(self.centre, self.whitening)

    @classmethod
    @one_blas_thread
    def of(cls, vectors_at: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, workers: int) -> "Finder":
        sample = vectors_at(rows[:: len(rows) // TRAINING_RECORDS + 1])
        finder, width = cls(*whitening_of(sample), is_exact=len(rows) <= EXACT_UP_TO), sample.shape[1]
        numbers_per_code = -(-width // MOST_CODES)
        count = -(-width // numbers_per_code)
        # A random rotation gives every code an equal part of the variance.
        kind = "Flat" if finder.is_exact else f"RR{count * numbers_per_code},PQ{count}x4fs"
        blocks = np.split(rows, range(VECTORS_AT_ONCE, len(rows), VECTORS_AT_ONCE))
        with faiss_on_one_thread() as faiss:
            finder.codes = faiss.index_factory(width, kind, faiss.METRIC_INNER_PRODUCT)
            finder.codes.train(finder._directions(sample))
            for block in ordered_map(lambda own: finder._directions(vectors_at(own)), blocks, workers):
                finder.codes.add(block)
        return finder

    def _directions(self, vectors: np.ndarray) -> np.ndarray:
        return directions(vectors, self.centre, self.whitening)

    def search(self, queries: np.ndarray, count: int, workers: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each query's `count` best products, and the places of those vectors among the ones that FAISS holds.

        A query is a linear function of a vector as it is stored, less the pool's mean.
        """
        own = np.linalg.solve(self.whitening, queries.T).T.astype(np.float32, order="C")

        def search(some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            with faiss_on_one_thread():
                return self.codes.search(some, min(count, self.codes.ntotal))

        blocks = np.split(own, range(QUERIES_AT_ONCE, len(own), QUERIES_AT_ONCE))
        products, places = map(np.vstack, zip(*ordered_map(search, blocks, workers)))
        return products, places


@dataclass(eq=False)
class Index:
    name: str
    path: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Index":
        """It may be unfinished."""
        name = local_folder(folder, "--index")
        index = cls(os.fspath(name), Path(name).absolute(), {})
        if not (index.path / MANIFEST).is_file():
            raise DataError(f"{index.name} is not an index; make one with `selector index`")
        with index._reading(MANIFEST) as path:
            index.manifest = json.loads(path.read_bytes())
            if index.manifest["version"] > FORMAT_VERSION:
                raise DataError(f"{index.name} was made by a newer selector; upgrade it")
            storage.require(index.manifest.pop("checksum") == checksum_of(index.manifest), "the checksum")
        return index

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self.name, self.path, self.manifest)

    def __len__(self) -> int:
        return sum(self.manifest["pieces"])

    @property
    def is_complete(self) -> bool:
        return "pieces" in self.manifest

    @property
    def files(self) -> list[os.stat_result]:
        return [path.stat() for path in self.path.iterdir()]

    def check_pool(self, versions: dict[str, Any]) -> None:
        old, new = self.manifest["pool"], json.loads(json.dumps(versions, default=str))
        changed = next((name for name in new | old if old.get(name) != new.get(name)), None)
        if changed:
            raise DataError(
                f"{changed} has changed since {self.name} was made; give the pool as it was, or make a new index"
            )

    def encoder(self, local: Options) -> VectorSource:
        """`local` may give its device, cache and batch size."""
        with self._reading(ENCODER) as path, path.open("rb") as file:
            return storage.load(file, str(path), local)

    def check_encoder(self, encoder: VectorSource) -> None:
        own = self.encoder({})
        if own.identity() != encoder.identity():
            raise DataError(
                f"{self.name} has the vectors of {own.name} as it was then, and {encoder.name} differs in its "
                "weights, prompt or layers; use that encoder, or make a new index"
            )

    @functools.cached_property
    def records(self) -> np.ndarray:
        with self._reading(RECORDS) as path:
            return np.load(path, mmap_mode="r")

    @functools.cached_property
    def finder(self) -> Finder:
        with self._reading(SEARCH) as path, path.open("rb") as file:
            finder = storage.load(file, str(path), {})
        with self._reading(CODES) as path, faiss_on_one_thread() as faiss:
            finder.codes = faiss.read_index(str(path))
        return finder

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        """Of records with tokens. The file is too large for a checksum, so their lengths are checked."""
        unique, places = np.unique(rows, return_inverse=True)
        vectors = np.empty((len(unique), self.manifest["dimensions"]), VECTOR)
        size = VECTOR.itemsize * vectors.shape[1]
        runs = np.flatnonzero(np.diff(unique, prepend=-2) > 1).tolist()
        # Read and not mapped, or the pages around each vector would count as the process's memory too.
        with self._reading(VECTORS) as path, path.open("rb", buffering=0) as file:
            stored = np.load(path, mmap_mode="r")
            storage.require_array(stored, "the vectors", VECTOR.type, len(self), vectors.shape[1])
            for start, end, first in zip(runs, [*runs[1:], len(unique)], unique[runs].tolist()):
                file.seek(stored.offset + first * size)
                file.readinto(vectors[start:end].data)
            whole = vectors.astype(np.float32)
            storage.require(np.allclose(np.einsum("ij,ij->i", whole, whole), 1, atol=0.01), "a vector's length")
        return whole[places]

    def nearest(self, queries: np.ndarray, count: int, workers: int) -> np.ndarray:
        """Return, for each of `Finder`'s queries, about its best records."""
        places = self.finder.search(queries, count, workers)[1]
        return self.live[places[places >= 0]]

    def best(self, queries: np.ndarray, count: int, workers: int) -> np.ndarray:
        """Return, in order, about the records for which the highest of `Finder`'s queries is highest."""
        highest = np.full(len(self.live), -np.inf, np.float32)
        for some in np.array_split(queries, min(len(queries) * count // RESULTS_AT_ONCE + 1, len(queries))):
            products, places = self.finder.search(some, count, workers)
            np.maximum.at(highest, places[places >= 0], products[places >= 0])
        return self.live[np.sort(highest_first(highest, count))]

    @functools.cached_property
    def live(self) -> np.ndarray:
        """The records that have tokens, and so vectors."""
        return np.flatnonzero(self.records["tokens"])

    def rows_of(self, identities: np.ndarray) -> np.ndarray:
        """Return a record for each of these texts, or -1. A text that comes again gets the next record that has it."""
        waiting = defaultdict[int, list[int]](list)
        for place, identity in reversed(list(enumerate(identities.tolist()))):
            waiting[identity].append(place)
        table, found = Table.of_rows(np.unique(identities)), np.full(len(identities), -1)
        for start in range(0, len(self), BLOCK_RECORDS):
            block = self.records[start : start + BLOCK_RECORDS]
            own = np.array(block["identity"])
            rows = np.flatnonzero(table.contains(own) & (block["tokens"] > 0))
            for row, identity in zip(rows.tolist(), own[rows].tolist()):
                if waiting[identity]:
                    found[waiting[identity].pop()] = start + row
        return found

    def check_files(self) -> None:
        """Notice what a selection would, but for damage to single vectors."""
        self.vectors(self.live[-1:])
        self.finder  # noqa: B018 - it is checked as it is read

    @contextlib.contextmanager
    def _reading(self, file: str) -> Iterator[Path]:
        try:
            if (checksum := self.manifest.get("checksums", {}).get(file)) is not None:
                storage.require(file_checksum(self.path / file) == checksum, "the checksum")
            yield self.path / file
        except (storage.Damaged, FileNotFoundError, *storage.MALFORMED) as error:
            raise DataError(
                f"{os.path.join(self.name, file)} is damaged or missing; copy it again, or index into a new folder"
            ) from error


def checksum_of(manifest: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(manifest, default=str).encode())


def file_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while data := file.read(1 << 20):
            checksum = zlib.crc32(data, checksum)
    return checksum


@dataclass(frozen=True, eq=False, init=False, repr=False)
class IndexedPool(Corpus):
    """Its records are scored from their stored vectors, and read only when they are sampled or chosen."""

    index: Index = field(kw_only=True)

    def __init__(self, corpus: Corpus, index: Index) -> None:
        vars(self).update(vars(corpus), index=index)

    @classmethod
    def open(cls, data: Any, options: Options) -> "IndexedPool":
        """Open the pool that `data` names, or else the one that the index was made from, and read it as it was then."""
        for other in NOT_WITH_INDEX:
            if other in options:
                raise UsageError(f"--index and {flag(other)} cannot be combined")
        index = Index.open(options["index"])
        if not index.is_complete:
            raise DataError(f"{index.name} is unfinished; run `selector index` again")
        reading = index.manifest["reading"] | dict(options)
        try:
            corpus = Corpus.of(Corpus(index.manifest["paths"]) if data is None else data, reading)
        except (DataError, FileNotFoundError) as error:
            if data is not None:
                raise
            raise DataError(f"the pool of {index.name} cannot be opened ({error}); give its place as --pool") from error
        if not corpus.is_files:
            raise UsageError(f"--index is for the files that it was made from, not for {corpus.name}")
        if corpus.reading.sides != Reading(**index.manifest["reading"]).sides:
            raise UsageError(f"{index.name} was made from another --field; for the target's, give --target-field")
        index.check_pool(corpus.versions())
        return cls(corpus, index)

    def is_named_by(self, data: Any) -> bool:
        """Whether these are paths to its files, however they are spelt."""
        if not (isinstance(data, Corpus) or as_paths(data)):
            return False
        theirs = Corpus.of(data).files
        return len(theirs) == len(self.files) > 0 and all(map(os.path.samestat, theirs, self.files))
