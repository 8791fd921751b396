"""`selector index`. Until an index is complete, it is the saved rows of the pieces, with a column of vectors."""

import collections
import contextlib
import functools
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from selector import storage
from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import EXCERPT_BYTES
from selector.corpus.side import as_paths
from selector.encoders.encoder import Encoder, GivenVectors, VectorSource, read_vectors
from selector.errors import DataError, UsageError, flag
from selector.files.folders import WORK_LOCK
from selector.files.outputs import STDOUT, Outputs, remove_partial_files
from selector.files.places import locked
from selector.files.urls import is_remote, local_folder, local_path, without_secrets
from selector.indexes import store as layout
from selector.indexes.store import RECORD, VECTOR, Finder, Index, faiss_on_one_thread
from selector.keywords import Options, pick
from selector.options import EncoderOptions
from selector.progress import log
from selector.scan.piece import News, PieceReader, telling
from selector.scan.resources import Resources
from selector.scan.rows import Rows
from selector.scan.saved_rows import Checkpoint, RowStore
from selector.summary import Summary, as_json
from selector.text.markup import warn_of_markup
from selector.text.text import Text
from selector.threads import Executor, Map

STEP_RECORDS, STEP_RECORDS_ON_CPU = 1 << 16, 1 << 12  # some seconds of work
COMPARED_RECORDS = 16
SAME_ENCODER = 0.95  # a median cosine; other makers cut long texts short, and may round
PARTS = "parts"


@dataclass(frozen=True)
class Embedding:
    """Where the vectors come from."""

    encoder: VectorSource
    field: str | None  # that holds them, if the encoder need not make them
    width: int
    step_records: int

    def rows(self, batch: Batch) -> Rows:
        given = read_vectors(batch.chunks[0], self.field, self.width) if self.field else None
        text = text_of(batch)
        live, vectors = np.flatnonzero(text.counts), np.zeros((len(batch), self.width), VECTOR)
        vectors[live] = self.encoder.vectors(text.take(live)) if given is None else given[live]
        return Rows(
            index=batch.indices,
            file=np.full(len(batch), batch.file, np.int32),
            skipped=batch.skipped(),
            tokens=text.counts.astype(np.int32),
            hash=text.fingerprints,
            identity=_as_sampled(text).identities,
            vector=vectors,
        )


def embed_piece(embedding: Embedding, store: RowStore, piece: Corpus, map: Map) -> Iterator[tuple[int, News]]:
    """Save the rows that are not there yet, and yield how many the piece has so far."""
    reader = PieceReader(piece)
    checkpoint = Checkpoint(store, reader.piece, patience=0)  # since each step takes seconds

    def steps() -> Iterator[Batch]:
        collections.deque(checkpoint.restore(), maxlen=0)
        for batch in checkpoint.unsaved(reader.batches(whole_records=bool(embedding.field))):
            cuts = range(embedding.step_records, len(batch), embedding.step_records)
            yield from (batch.take(rows) for rows in np.split(np.arange(len(batch)), cuts))

    def saving(blocks: Iterator[Rows]) -> Iterator[tuple[int, News]]:
        for block in blocks:
            checkpoint.add(block)
            yield checkpoint.saved_rows, reader.news()
        checkpoint.finish()
        yield checkpoint.saved_rows, reader.news(is_done=True)

    return saving(map(embedding.rows, steps()))


def _as_sampled(text: Text) -> Text:
    """A sample holds only the start of a long record, which may have fewer tokens than an identity takes."""
    starts = text.strings.shorten(EXCERPT_BYTES)
    return text if starts is text.strings else Text(starts)


def text_of(batch: Batch) -> Text:
    sides = batch.texts()
    if len(sides) > 1:
        raise UsageError(f"an index is of one language, but {batch.chunks[0].format.name} has pairs; name one --field")
    return Text(sides[0])


def _adopt_earlier_parts(store: RowStore, piece: Corpus) -> None:
    """An index that 0.1.0 left unfinished has its rows in files of another shape."""
    (number, start), done = piece.start, 0
    with contextlib.suppress(FileNotFoundError, *storage.MALFORMED):
        while True:
            path = store.folder / f"{number}-{start}-{done}.npz"
            with path.open("rb") as file, np.load(file) as arrays:
                records, vectors = arrays["records"], arrays["vectors"]
            columns = {name: records[name] for name in RECORD.names or ()}
            store.save(piece, done, [Rows(index=np.arange(len(records)), **columns, vector=vectors)], is_last=False)
            done += len(records)
            path.unlink()


def build(folder: str, pool: Corpus, paths: list[str], embedding: Embedding, executor: Executor) -> Index:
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
            index = Index.open(folder)
            index.check_pool(pool.versions())
            if index.manifest["vector_field"] != embedding.field:
                raise DataError(f"--vector-field has changed since {folder} was made; give the same, or a new folder")
            index.check_encoder(embedding.encoder)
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
        store = RowStore(path / PARTS)
        sizes = _embed(pool, embedding, store, executor)
        pool.check_unchanged()
        _join_parts(path, store, pool.pieces(), (sum(sizes), embedding.width))
        _add_search(Index(folder, path, manifest | {"pieces": sizes}), executor.workers)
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


def _write_manifest(path: Path, manifest: dict[str, Any]) -> None:
    with Outputs() as outputs:
        sealed = manifest | {"checksum": layout.checksum_of(manifest)}
        outputs.open(path / layout.MANIFEST).write(json.dumps(sealed, default=str, indent=1).encode())


def _embed(pool: Corpus, embedding: Embedding, store: RowStore, executor: Executor) -> list[int]:
    """Return the number of each piece's records."""
    pieces = pool.pieces()
    for piece in pieces:
        _adopt_earlier_parts(store, piece)
    sizes = [0] * len(pieces)
    with telling(pool, "embedding", pool.size) as tell:
        for number, (size, news) in executor.run(functools.partial(embed_piece, embedding, store), zip(pieces)):
            sizes[number] = size
            tell(number, news)
    return sizes


def _join_parts(path: Path, store: RowStore, pieces: list[Corpus], shape: tuple[int, int]) -> None:
    """`shape` is that of all the vectors."""
    with Outputs() as outputs:
        records, vectors = outputs.open(path / layout.RECORDS), outputs.open(path / layout.VECTORS)
        for file, dtype, own_shape in ((records, RECORD, shape[:1]), (vectors, VECTOR, shape)):
            header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": own_shape}
            np.lib.format.write_array_header_1_0(file, header)
        written = 0
        for rows in (run.rows for piece in pieces for run in store.saved(piece) if run.rows):
            written += len(rows)
            records.write(np.rec.fromarrays([rows[name] for name in RECORD.names or ()], RECORD).tobytes())
            vectors.write(rows["vector"].tobytes())
        if written != shape[0]:
            raise DataError(f"some files in {store.folder} are missing; check that all nodes share it, and run again")


def _add_search(index: Index, workers: int) -> None:
    if not len(index.live):
        raise DataError("the pool is empty: none of its records has text")
    finder = Finder.of(index.vectors, index.live, workers)
    with Outputs() as outputs, faiss_on_one_thread() as faiss:
        outputs.open(index.path / layout.SEARCH).write(storage.dumps(finder))
        faiss.write_index(finder.codes, faiss.PyCallbackIOWriter(outputs.open(index.path / layout.CODES).write))


def make_index(output: str | os.PathLike[str], options: Options, provenance_of: Callable[[Corpus], Any]) -> Summary:
    started, folder = time.perf_counter(), local_folder(output, "an index")
    if "pair_field" in options:
        raise UsageError("an index is of one language; leave out --pair-field")
    if "pool" not in options:
        raise UsageError("give a --pool")
    pool = Corpus.of(options["pool"], options)
    if not pool.is_files:
        raise UsageError(f"an index is of files that can be read again, not of {pool.name}; save it first")
    paths = _paths(options["pool"], pool)
    _check_places(folder, paths, options.get("summary"))
    resources = Resources(**pick(options, Resources))
    with Outputs(pool.files) as outputs, contextlib.closing(resources):
        file = outputs.open_summary(options["summary"]) if "summary" in options else None
        embedding = _embedding(pool, options)
        executor = resources.executor(pool, wants_gpu=not embedding.field and str(options.get("device")) != "cpu")
        index = build(folder, pool, paths, embedding, executor)
        settings = {"encoder": embedding.encoder.name, "vector_field": embedding.field}
        summary = Summary(settings=settings, index=_facts(index), seconds=round(time.perf_counter() - started, 3))
        summary["provenance"] = provenance_of(pool)
        if file:
            file.write(as_json(summary).encode() + b"\n")
        return summary


def _facts(index: Index) -> dict[str, Any]:
    skipped = int(index.records["skipped"].sum())
    return {
        "records": len(index),
        "without_tokens": len(index) - int(np.count_nonzero(index.records["tokens"])) - skipped,
        "skipped": skipped,
        "dimensions": index.manifest["dimensions"],
        "exact": index.finder.is_exact,
        "bytes": sum(status.st_size for status in index.files),
    }


def _paths(given: Any, pool: Corpus) -> list[str]:
    """Folders and globs stay as they are, so that a new file in one is noticed."""
    paths = [os.fspath(path) for path in as_paths(given)] or [source.name for source in pool.sources]
    return [without_secrets(path) if is_remote(path) else os.path.abspath(local_path(path)) for path in paths]


def _check_places(folder: str, paths: list[str], summary: object) -> None:
    place = Path(folder).resolve()
    if folder == STDOUT:
        raise UsageError("an index is a folder, and cannot go to standard output")
    if any(place.is_relative_to(Path(path).resolve()) for path in paths if not is_remote(path)):
        raise UsageError(f"{folder} would become part of the pool; put the index outside the pool's folder")
    if isinstance(summary, str | os.PathLike) and Path(summary).resolve().is_relative_to(place):
        raise UsageError("an index's folder holds no other files; give --summary another place")


def _embedding(pool: Corpus, options: Options) -> Embedding:
    """Look at the pool's first records, so that mistakes show before hours of work."""
    field = options.get("vector_field")
    batch = next(pool.batches(None, whole_records=bool(field)), None)
    if not batch:
        raise DataError(f"the pool is empty: {pool.name} has no records")
    if not field:
        warn_of_markup(pool.reading, [text_of(batch).strings])
        encoder = Encoder.asked(options, all_layers=True)
        is_slow = encoder.network.model.device.type == "cpu"
        return Embedding(encoder, None, encoder.width(), STEP_RECORDS_ON_CPU if is_slow else STEP_RECORDS)

    vectors = read_vectors(batch.chunks[0], field, None)
    if not vectors.size:
        raise DataError(f"the first records of {pool.name} have no vectors in '{field}'; check --vector-field")
    source: VectorSource = GivenVectors(field, vectors.shape[1])
    if "encoder" in options:
        source, text = Encoder.asked(options), text_of(batch)
        rows = np.flatnonzero(text.counts)[:COMPARED_RECORDS]
        made, given = source.vectors(text.take(rows)), vectors[rows]
        if made.shape != given.shape or np.median((made * given).sum(axis=1)) < SAME_ENCODER:
            raise DataError(
                f"{source.name} does not give the vectors in '{field}'; check --encoder, --prompt and --field, or "
                "leave out --encoder and give targets that have the field too"
            )
    elif unused := list(pick(options, EncoderOptions)):
        raise UsageError(f"with --vector-field, {flag(unused[0])} needs the --encoder that made the vectors")
    return Embedding(source, field, vectors.shape[1], STEP_RECORDS)
