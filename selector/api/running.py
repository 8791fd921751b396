"""Where a selector's passes run: its threads, cluster, work directory and shard."""

import os
import re
from dataclasses import dataclass

from selector.corpus.corpus import Corpus
from selector.errors import UsageError, check_range
from selector.runners.runner import Runner
from selector.runners.workdir import WorkDir


@dataclass
class Running:
    workers: int
    ray: str | None
    work_dir: str | os.PathLike[str] | None
    shard: str | None

    def __post_init__(self) -> None:
        check_range("workers", self.workers, 1, 1024)
        self._runner: Runner | None = None
        self._shard: tuple[int, int] | None = None
        if self.shard is not None:
            found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", str(self.shard))
            if not found or not 1 <= int(found[1]) <= int(found[2]):
                raise UsageError(f"--shard must be I/N with I from 1 to N, as in 1/8, not '{self.shard}'")
            self._shard = int(found[1]), int(found[2])

    def runner(self, pool: Corpus | None, is_neural: bool) -> Runner:
        """Started on first use, and kept until `close`."""
        if pool and pool.sources and not pool.is_files and (self.ray or self.work_dir or self.shard):
            raise UsageError(f"--ray, --work-dir and --shard need files, but {pool.name} is a pipe; save it first")
        if not self._runner:
            self._runner = Runner(self.workers, WorkDir(self.work_dir, self._shard) if self.work_dir else None)
        if self.ray and type(self._runner) is Runner:
            from selector.runners.cluster import Cluster

            self._runner = Cluster(self.ray, self.workers, self._runner.work_dir, is_neural)
        return self._runner

    def own_part(self, pool: Corpus) -> Corpus:
        if self._shard and not pool.sources:
            raise UsageError("--shard needs a pool of files")
        return pool.shard(*self._shard) if self._shard else pool

    def close(self) -> None:
        if self._runner:
            self._runner.close()
        self._runner = None
