"""`selector index`: from its options to the index."""

import contextlib
import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.side import as_paths
from selector.encoders.encoder import Encoder, GivenVectors, VectorSource, read_vectors
from selector.errors import DataError, UsageError, flag
from selector.files.outputs import STDOUT, Outputs
from selector.files.urls import is_remote, local_folder, local_path, without_secrets
from selector.indexes.build import Embedding, build, text_of
from selector.indexes.store import Index
from selector.keywords import Options, pick
from selector.options import EncoderOptions
from selector.scan.running import Running
from selector.summary import Summary, as_json
from selector.text.markup import warn_of_markup

PART_RECORDS, PART_RECORDS_ON_CPU = 1 << 16, 1 << 12  # some seconds of work
COMPARED_RECORDS = 16
SAME_ENCODER = 0.95  # a median cosine; other makers cut long texts short, and may round


def make_index(output: str | os.PathLike[str], options: Options) -> Summary:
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
    running = Running(**{name: options[name] for name in ("workers", "ray") if name in options})
    with Outputs(pool.files) as outputs, contextlib.closing(running):
        file = outputs.open_summary(options["summary"]) if "summary" in options else None
        embedding = _embedding(pool, options)
        runner = running.runner(pool, wants_gpu=not embedding.field and str(options.get("device")) != "cpu")
        index = build(folder, pool, paths, embedding, runner)
        settings = {"encoder": embedding.encoder.name, "vector_field": embedding.field}
        summary = Summary(settings=settings, index=_facts(index), seconds=round(time.perf_counter() - started, 3))
        if file:
            file.write(as_json(summary).encode() + b"\n")
        return summary


def _facts(index: Index) -> dict[str, Any]:
    records = index.records
    skipped = int(records["skipped"].sum())
    return {
        "records": len(index),
        "without_tokens": len(index) - int(np.count_nonzero(records["tokens"])) - skipped,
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
        return Embedding(encoder, None, encoder.width(), PART_RECORDS_ON_CPU if is_slow else PART_RECORDS)

    vectors = read_vectors(batch.chunks[0], field, None)
    if not vectors.size:
        raise DataError(f"the first records of {pool.name} have no vectors in '{field}'; check --vector-field")
    source: VectorSource = GivenVectors(field, vectors.shape[1])
    if "encoder" in options:
        source, text = Encoder.asked(options), text_of(batch)
        rows = np.flatnonzero(text.counts)[:COMPARED_RECORDS]
        _check_maker(source.vectors(text.take(rows)), vectors[rows], source.name, field)
    elif unused := list(pick(options, EncoderOptions)):
        raise UsageError(f"with --vector-field, {flag(unused[0])} needs the --encoder that made the vectors")
    return Embedding(source, field, vectors.shape[1], PART_RECORDS)


def _check_maker(made: np.ndarray, given: np.ndarray, name: str, field: str) -> None:
    if made.shape != given.shape or np.median((made * given).sum(axis=1)) < SAME_ENCODER:
        raise DataError(
            f"{name} does not give the vectors in '{field}'; check --encoder, --prompt and --field, or leave out "
            "--encoder and give targets that have the field too"
        )
