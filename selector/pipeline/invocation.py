"""What the commands that read a target and a pool share: inputs, outputs, the model and the summary."""

import os
import time
from itertools import chain
from pathlib import Path
from typing import Any, Self

from selector.corpus.corpus import Corpus
from selector.errors import UsageError
from selector.files.outputs import Outputs
from selector.files.paths import input_status
from selector.files.signatures import kind_named
from selector.indexes.store import IndexedPool
from selector.keywords import Options
from selector.model.inputs import Inputs
from selector.model.model import Model
from selector.model.settings import FILE_OPTIONS
from selector.pipeline.plan import open_corpora
from selector.pipeline.state import Engine
from selector.progress import log
from selector.summary import Summary, as_json


class Job(Outputs):
    """A command opens its outputs on the job and only then asks for the model, so that mistakes show at once."""

    def __init__(self, options: Options) -> None:
        self._started = time.perf_counter()
        self._has_model = "model" in options
        if "shard" in options and not self._has_model:
            raise UsageError("--shard needs a --model, so that all jobs share it; make one with `selector fit`")
        if self._has_model and options.keys() & {"target", "general", "share"}:
            raise UsageError("--model takes the place of --target and --general; give one or the other")
        self._engine = Engine.load(options["model"], options) if self._has_model else Engine.asked(options)
        self._inputs_of_fit = Inputs.open(options, open_pool(options, self._engine.model if self._has_model else None))
        corpora = open_corpora(options, options)
        self.options = {**options, **corpora}
        self.scale = options.get("scale", "sample" if self._has_model else "records")
        same_run = os.fspath(options["work_dir"]) + options.get("shard", "") if "work_dir" in options else None
        files = self._inputs_of_fit.files(*corpora.values()) + named_files(options)
        super().__init__(files, same_run, self._engine.running.workers)
        if self._inputs_of_fit.pool:
            for side in self._inputs_of_fit.pool.whole.sides:
                self.keep_out_of(side.searched, side.sources)

    def __enter__(self) -> Self:
        """Lock the work directory before any output is opened, since another run would share their hidden names."""
        try:
            self._engine.executor(self._inputs_of_fit.pool)
        except BaseException:
            self._engine.running.close()
            raise
        return self

    def __exit__(self, *error: Any) -> None:
        try:
            super().__exit__(*error)
        finally:
            self._engine.running.close()

    @property
    def pool(self) -> Corpus:
        if not self._inputs_of_fit.pool:
            raise UsageError("give a --pool, or pipe one in")
        return self._inputs_of_fit.pool

    @property
    def each(self) -> list[str]:
        """The targets' names, if each is a target of its own. They are known before the fit."""
        return self._inputs_of_fit.names or self._engine.each

    def engine(self) -> Engine:
        """Fit the model, unless it was loaded or saved scores take its place."""
        self._summary_file = self.open_summary(self.options["summary"]) if "summary" in self.options else None
        if self._has_model or ("use_scores" in self.options and not self._inputs_of_fit.targets):
            return self._engine
        return self._engine.fitted_to(self._inputs_of_fit)

    def summary(self, facts: dict[str, Any]) -> Summary:
        timing = {"from_model": self._has_model, "seconds": round(time.perf_counter() - self._started, 3)}
        return Summary.of(facts | timing, fixed_scale=self.scale == "sample")

    def finish(self, facts: dict[str, Any]) -> Summary:
        """Write the summary, if that was asked for, and return it."""
        summary = self.summary(facts)
        if self._summary_file:
            self._summary_file.write(as_json(summary).encode() + b"\n")
        return summary


def open_pool(options: Options, model: Model | None) -> Corpus | None:
    if "pool_pair" in options and "pool" not in options:
        raise UsageError("each --pool-pair needs --pool")
    if "index" in options:
        return IndexedPool.open(options.get("pool"), options)
    if "pool" not in options:
        return None
    fields_of_model = model.fields_unless(options) if model else {}
    pool = Corpus.of(options["pool"], {**fields_of_model, **options}, options.get("pool_pair"))
    if fields_of_model and any(kind_named(source.name) != "text" for source in pool.sources):
        log.info(f"Reading the fields that the model was fitted on: {', '.join(chain(*pool.reading.sides))}.")
    if not options.keys() & {"target", "labelled"}:  # with a target, the options may be meant for that
        pool = pool.changed(options)
    pool = pool.with_passages(options, model.passages if model and "use_scores" not in options else None)
    if pool.passages and "passages" not in options:
        log.info(f"Scoring passages of about {pool.passages.tokens:,} tokens, as in the model's fit.")
    return pool


def named_files(options: Options) -> list[os.stat_result]:
    """Return the inputs that are not corpora."""
    paths = [options.get(name) for name in ("model", "use_scores", "count_with", *FILE_OPTIONS)]
    if "index" in options:
        paths += Path(options["index"]).glob("*.*")
    return [status for path in paths if isinstance(path, str | os.PathLike) for status in input_status(path)]
