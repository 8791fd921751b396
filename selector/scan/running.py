"""Where a selector's passes run: its threads, cluster, work directory and shard."""

import os
import re
from dataclasses import astuple, dataclass, field
from typing import Any

from selector.corpus.corpus import Corpus
from selector.errors import UsageError, check_range
from selector.files.urls import local_folder
from selector.indexes.pool import IndexedPool
from selector.scan.runner import Runner
from selector.scan.work_dir import Shard, WorkDir
from selector.threads import usable_cores


@dataclass
class Running:
    workers: int = field(default_factory=usable_cores)
    ray: str | None = None
    work_dir: str | os.PathLike[str] | None = None
    shard: str | None = None

    def __post_init__(self) -> None:
        check_range("workers", self.workers, 1, 1024)
        if self.work_dir:
            self.work_dir = local_folder(self.work_dir, "--work-dir")
        self._shard = None if self.shard is None else _read_shard(self.shard)
        self._runner: Runner | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the same settings, but neither the lock nor the connection."""
        return Running, astuple(self)

    def runner(self, pool: Corpus | None, wants_gpu: bool) -> Runner:
        """Return the runner for this pool. The one for files is started on first use, and kept until `close`."""
        if not (pool and pool.is_files):
            if pool and pool.sources and (self.ray or self.work_dir or self.shard):
                raise UsageError(f"--ray, --work-dir and --shard need files, but {pool.name} is a pipe; save it first")
            return Runner(self.workers)
        if isinstance(pool, IndexedPool) and (self.work_dir or self.shard):
            raise UsageError("with --index there is no scan to keep or to split; leave out --work-dir and --shard")
        if not self._runner:
            self._runner = Runner(self.workers, WorkDir(self.work_dir, self._shard) if self.work_dir else None)
        if self.ray and type(self._runner) is Runner:
            from selector.scan.on_ray import RayRunner

            self._runner = RayRunner(self.ray, self.workers, self._runner.work_dir, wants_gpu)
        return self._runner

    def own_part(self, pool: Corpus) -> Corpus:
        if self._shard and not pool.sources:
            raise UsageError("--shard needs a pool of files")
        return pool.shard(self._shard.number, self._shard.total) if self._shard else pool

    def close(self) -> None:
        if self._runner:
            self._runner.close()
        self._runner = None


def _read_shard(text: str) -> Shard:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"--shard must be I/N with I from 1 to N, as in 1/8, not '{text}'")
    return Shard(int(found[1]), int(found[2]))
