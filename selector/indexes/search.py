"""Find, through FAISS, the stored vectors that point furthest along some queries."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from selector.encoders.encoder import check_whitening, directions, whitening_of
from selector.errors import import_extra
from selector.storage import storable
from selector.threads import one_blas_thread, ordered_map

EXACT_UP_TO = 100_000
CODES = 192  # for each vector at most, of four bits each
TRAINING_RECORDS = 20_000
VECTORS_AT_ONCE, QUERIES_AT_ONCE = 16_384, 16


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
        numbers_per_code = -(-width // CODES)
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

    def write_codes(self, file: IO[bytes]) -> None:
        with faiss_on_one_thread() as faiss:
            faiss.write_index(self.codes, faiss.PyCallbackIOWriter(file.write))

    def with_codes(self, path: Path) -> "Finder":
        with faiss_on_one_thread() as faiss:
            self.codes = faiss.read_index(str(path))
        return self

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
