"""A subset as a folder: one shard for each file of the pool, and a manifest last."""

import glob
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np

from selector.corpus.corpus import Corpus, FormatsSeen
from selector.corpus.side import Part
from selector.errors import UsageError
from selector.files.compression import codec_named
from selector.files.folders import CARD, SHARDS
from selector.files.outputs import Outputs, open_reserved
from selector.files.places import is_folder_now
from selector.files.signatures import kind_named
from selector.files.sources import is_data
from selector.files.spool import Spool
from selector.files.urls import is_remote
from selector.formats.chunk import Format
from selector.formats.json_documents import JsonUnderKey
from selector.pipeline.records import Annotations, write_records
from selector.scan.budget import tokens_of
from selector.scan.counts import READ, Entry
from selector.scan.rows import Rows, matched, split_at, with_records
from selector.scan.scan import Scan
from selector.strategies.order import Order
from selector.summary import as_json
from selector.threads import Threads


def is_folder(output: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(output, str | os.PathLike) and (os.fspath(output).endswith("/") or is_folder_now(output))


@dataclass(frozen=True)
class _Job:
    rows: Iterable[Rows]
    start: int  # the number of the file's first record
    reserved: str
    name: str
    order: Order
    annotate: Annotations | None


class Folder:
    """Checked and reserved before the long work. Its files appear when `outputs` are committed."""

    def __init__(
        self, path: str | os.PathLike[str], pool: Corpus, outputs: Outputs, annotate: Annotations | None
    ) -> None:
        if not pool.is_files or len(pool.sides) > 1 or pool.shard_of:
            raise UsageError("an output folder needs a pool of files, without --pool-pair or --shard; name a file")
        self._pool = pool
        self.names = _shard_names([_name_for(part, pool, annotate) for part in pool.sides[0].parts])
        self._folder = outputs.claim_folder(path)
        self._manifest = outputs.open(self._folder.path_of(SHARDS))
        self._card = outputs.open(self._folder.path_of(CARD))
        self._reserved = [outputs.reserve(self._folder.path_of(name)) for name in self.names]

    def write(self, rows: Iterable[Rows], scan: Scan, order: Order, annotate: Annotations | None, summary: Any) -> None:
        """`rows` come file by file."""
        files = self._pool.by_file()
        sizes = [scan.counts.records[Entry(file, READ)] for file in range(len(files))]
        starts, groups = np.cumsum([0, *sizes]).tolist(), split_at(rows, range(len(sizes)), "file")
        executor = scan.resources.for_reading(self._pool, files)
        if is_remote(self._folder.path):  # a cluster cannot see the temporary space in which the shards wait
            executor = Threads(scan.resources.workers)

        def jobs() -> Iterator[tuple[Corpus, _Job]]:
            group = next(groups, None)
            for file, part in enumerate(files):
                own: Spool[Rows] = Spool()
                if group and group[0] == file:
                    own, group = Spool(group[1]), next(groups, None)
                name = os.path.join(self._folder.name, self.names[file])
                yield part, _Job(own, starts[file], self._reserved[file], name, order, annotate)

        shards = [
            {"name": name, "source": source.name, "source_records": size, **written}
            for written, name, source, size in zip(
                self._pool.map(executor, _write_shard, jobs()), self.names, self._pool.sources, sizes
            )
        ]
        others = sorted(self._folder.written.keys() - {*self.names, SHARDS})
        self._manifest.write(as_json({"version": 1, **summary, "shards": shards, "files": others}).encode() + b"\n")
        self._card.write(
            _card(shards, scan.formats.first or self._pool.formats).encode(errors="backslashreplace") + b"\n"
        )


def _card(shards: list[dict[str, Any]], formats: list[Format]) -> str:
    """List the shards as one split, in JSON, which is YAML too. `load_dataset` fails on some empty files."""
    filled = [shard for shard in shards if shard["records"]] or shards
    split = {"split": "train", "path": [glob.escape(shard["name"]) for shard in filled]}
    config: dict[str, Any] = {"config_name": "default", "data_files": [split]}
    if formats and isinstance(formats[0], JsonUnderKey):
        config["field"] = formats[0].key
    return json.dumps({"configs": [config]}, indent=1, ensure_ascii=False)


def _name_for(part: Part, pool: Corpus, annotate: Annotations | None) -> str:
    """Return the file's own name or, if its format cannot take annotations, one for JSON Lines."""
    name = part.source.name
    if not annotate or kind_named(name) == "jsonl" or not annotate.need_json(part.format(pool.reading).kind):
        return name
    stem, packing = os.path.splitext(name) if codec_named(name) else (name, "")
    return f"{stem}.jsonl{packing}"


def _shard_names(sources: list[str]) -> list[str]:
    """The files' own, numbered if otherwise they would clash or be read in another order."""
    names = [os.path.basename(source.rstrip("/")) for source in sources]
    if names == sorted(set(names)) and all(map(is_data, names)):
        return names
    return [f"{number:0{len(str(len(names)))}}-{name}" for number, name in enumerate(names)]


def _write_shard(file: Corpus, job: _Job) -> dict[str, int]:
    seen = FormatsSeen(file)

    def blocks() -> Iterator[Rows]:
        batches = file.batches(None, whole_records=True)
        for rows, batch in matched(job.order.undone(job.rows), batches, file.name, job.start):
            seen.add(batch.formats, to_write=True)
            yield with_records(rows, batch)
        file.check_unchanged()

    with open_reserved(job.reserved, job.name) as output:
        write_records(job.order.applied(blocks()), seen, 0, output, job.annotate)
    tokens = sum(int(tokens_of(block).sum()) for block in job.rows)
    return {"records": sum(map(len, job.rows)), "tokens": tokens, "bytes": os.path.getsize(job.reserved)}
