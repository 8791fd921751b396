"""Embed a pool into an index. Each block of records is saved as a part, so that a run can go on where it stopped."""

import contextlib
import itertools
import json
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from selector import storage
from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import EXCERPT_BYTES
from selector.encoders.encoder import VectorSource, read_vectors
from selector.errors import DataError, UsageError
from selector.files.folders import WORK_LOCK
from selector.files.outputs import Outputs, remove_partial_files
from selector.files.places import locked
from selector.indexes import store as layout
from selector.indexes.search import Finder
from selector.indexes.store import RECORD, VECTOR, Index
from selector.progress import log, progress
from selector.scan.on_ray import RayRunner
from selector.scan.runner import Runner
from selector.text.text import Text
from selector.threads import ordered_map

PARTS = "parts"


@dataclass(frozen=True)
class Embedding:
    """Where the vectors come from, and where they go."""

    encoder: VectorSource
    field: str | None  # that holds them, if the encoder need not make them
    width: int
    part_records: int
    folder: Path = Path()
    workers: int = 1

    def of_piece(self, piece: Corpus, advance: Callable[[int], object] | None = None) -> int:
        """Save the parts that are not there yet, and return the number of the piece's records."""
        saved = 0
        for part in _saved_parts(self.folder, piece):
            saved += len(part["records"])
        batches = piece.batches(None, whole_records=bool(self.field), advance=advance)
        return saved + sum(ordered_map(lambda batch: self._save(piece, batch), self._cut(batches, saved), self.workers))

    def _cut(self, batches: Iterator[Batch], first: int) -> Iterator[Batch]:
        for batch in batches:
            rows = np.flatnonzero(batch.indices >= first)
            yield from (batch.take(rows[at : at + self.part_records]) for at in range(0, len(rows), self.part_records))

    def _save(self, piece: Corpus, batch: Batch) -> int:
        given = read_vectors(batch.chunks[0], self.field, self.width) if self.field else None
        text = text_of(batch)
        records = np.zeros(len(batch), RECORD)
        records["file"], records["skipped"], records["tokens"] = batch.file, batch.skipped(), text.counts
        records["hash"], records["identity"] = text.fingerprints, _as_sampled(text).identities
        live, vectors = np.flatnonzero(text.counts), np.zeros((len(batch), self.width), VECTOR)
        vectors[live] = self.encoder.vectors(text.take(live)) if given is None else given[live]
        with Outputs() as outputs:
            np.savez(outputs.open(_part(self.folder, piece, batch.indices[0])), records=records, vectors=vectors)
        return len(batch)


def _as_sampled(text: Text) -> Text:
    """A sample holds only the start of a long record, which may have fewer tokens than an identity takes."""
    starts = text.strings.shorten(EXCERPT_BYTES)
    return text if starts is text.strings else Text(starts)


def text_of(batch: Batch) -> Text:
    sides = batch.texts()
    if len(sides) > 1:
        raise UsageError(f"an index is of one language, but {batch.chunks[0].format.name} has pairs; name one --field")
    return Text(sides[0])


def _part(folder: Path, piece: Corpus, first: int) -> Path:
    part = piece.sides[0].parts[0]
    return folder / f"{part.file}-{part.extent.spans[0][0] if part.extent else 0}-{first}.npz"


def _saved_parts(folder: Path, piece: Corpus) -> Iterator[dict[str, np.ndarray]]:
    """Yield a piece's parts from its start, up to one that is missing or damaged."""
    done = 0
    while True:
        try:
            with _part(folder, piece, done).open("rb") as file, np.load(file) as arrays:
                part = dict(arrays)
        except (FileNotFoundError, *storage.MALFORMED):
            return
        yield part
        done += len(part["records"])


def build(folder: str, pool: Corpus, paths: list[str], embedding: Embedding, runner: Runner) -> Index:
    """Make the index, or finish it. `paths` are those from which the pool can be opened again."""
    with _locked(folder) as path:
        manifest = {
            "version": layout.FORMAT_VERSION,
            "paths": paths,
            "reading": pool.options,
            "pool": pool.versions(),
            "vector_field": embedding.field,
            "dimensions": embedding.width,
        }
        if (path / layout.MANIFEST).exists():
            index = _checked(Index.open(folder), pool, embedding)
            if index.is_complete:
                index.check_files()
                log.info(f"{folder} is complete already.")
                return index
            log.info(f"Going on from the work in {folder}.")
        else:
            with Outputs() as outputs:
                outputs.open(path / layout.ENCODER).write(storage.dumps(embedding.encoder))
            _write_manifest(path, manifest)

        (path / PARTS).mkdir(exist_ok=True)
        sizes = _embed(pool, replace(embedding, folder=path / PARTS), runner)
        for source in pool.sources:
            source.check_unchanged()
        _join_parts(path, pool.pieces(), sizes, embedding.width)
        _add_search(Index(folder, path, manifest | {"pieces": sizes}), runner.workers)
        checksums = {name: layout.file_checksum(path / name) for name in (layout.RECORDS, layout.CODES)}
        _write_manifest(path, manifest | {"pieces": sizes, "checksums": checksums})
        shutil.rmtree(path / PARTS)
        return Index.open(folder)


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[Path]:
    path = Path(folder).absolute()
    path.mkdir(parents=True, exist_ok=True)
    names = os.listdir(path)
    if names and WORK_LOCK not in names:
        try:
            Index.open(folder)  # other programs write an index.json too
        except DataError:
            raise UsageError(f"{folder} holds other files; give a new or empty folder") from None
    with locked(path / WORK_LOCK, f"another run is making {folder}; wait for it"):
        remove_partial_files(path)
        yield path


def _checked(index: Index, pool: Corpus, embedding: Embedding) -> Index:
    index.check_pool(pool.versions())
    if index.manifest["vector_field"] != embedding.field:
        raise DataError(f"--vector-field has changed since {index.name} was made; give the same, or a new folder")
    index.check_encoder(embedding.encoder)
    return index


def _write_manifest(path: Path, manifest: dict[str, Any]) -> None:
    with Outputs() as outputs:
        sealed = manifest | {"checksum": layout.checksum_of(manifest)}
        outputs.open(path / layout.MANIFEST).write(json.dumps(sealed, default=str, indent=1).encode())


def _embed(pool: Corpus, embedding: Embedding, runner: Runner) -> list[int]:
    """Threads share a piece, so that all of them stop soon when asked to. A cluster's workers each take their own."""
    pieces = pool.pieces()
    with progress("embedding", pool.size) as advance:
        if not isinstance(runner, RayRunner):
            return [replace(embedding, workers=runner.workers).of_piece(piece, advance) for piece in pieces]
        sizes = []
        for piece, size in zip(pieces, runner.map_with(Embedding.of_piece, embedding, pieces)):
            sizes.append(size)
            advance(piece.size or 0)
        return sizes


def _join_parts(path: Path, pieces: list[Corpus], sizes: list[int], width: int) -> None:
    shapes: dict[str, Any] = {"records": (RECORD, sum(sizes)), "vectors": (VECTOR, sum(sizes), width)}
    parts = itertools.chain.from_iterable(_saved_parts(path / PARTS, piece) for piece in pieces)
    with Outputs() as outputs:
        files = {"records": outputs.open(path / layout.RECORDS), "vectors": outputs.open(path / layout.VECTORS)}
        for name, (dtype, *shape) in shapes.items():
            header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": tuple(shape)}
            np.lib.format.write_array_header_1_0(files[name], header)
        written = 0
        for part in parts:
            written += len(part["records"])
            for name, file in files.items():
                file.write(part[name].tobytes())
        if written != sum(sizes):
            raise DataError(f"some files in {path / PARTS} are missing; check that all nodes share it, and run again")


def _add_search(index: Index, workers: int) -> None:
    live = np.flatnonzero(np.load(index.path / layout.RECORDS, mmap_mode="r")["tokens"])
    if not len(live):
        raise DataError("the pool is empty: none of its records has text")
    finder = Finder.of(index.vectors, live, workers)
    with Outputs() as outputs:
        outputs.open(index.path / layout.SEARCH).write(storage.dumps(finder))
        finder.write_codes(outputs.open(index.path / layout.CODES))
