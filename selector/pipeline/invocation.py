"""What the commands that read a target and a pool share: inputs, outputs, the model and the summary."""

import functools
import os
import time
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

from selector.corpus.corpus import Corpus
from selector.errors import UsageError
from selector.files.outputs import Destination, Outputs
from selector.files.paths import input_status
from selector.files.signatures import kind_named
from selector.keywords import Options, pick
from selector.model.checks import check_field_is_read
from selector.model.inputs import Inputs
from selector.model.judging import Judging
from selector.model.model import Model
from selector.model.settings import FILE_OPTIONS
from selector.options import SelectCommand
from selector.pipeline.plan import asks_only_cleaning, by_option, check_only_cleaning, open_corpora
from selector.pipeline.pools import open_indexed
from selector.pipeline.provenance import Provenance
from selector.pipeline.state import SelectorState
from selector.progress import log
from selector.strategies.base import check_needs
from selector.summary import Summary, as_json


@dataclass(frozen=True)
class _Choices:
    """The options that say where a command's pool and model come from, and where its summary goes."""

    pool: Any = None
    pool_pair: Any = None
    index: Any = None
    model: str | os.PathLike[str] | None = None
    use_scores: Any = None
    shard: str | None = None
    work_dir: str | os.PathLike[str] | None = None
    summary: Destination | None = None

    def __post_init__(self) -> None:
        if self.shard is not None and self.model is None:
            raise UsageError("--shard needs a --model, so that all jobs share it; make one with `selector fit`")
        if self.pool_pair is not None and self.pool is None:
            raise UsageError("each --pool-pair needs --pool")


class Invocation(Outputs):
    """A command opens its outputs here and only then asks for the model, so that mistakes show at once."""

    def __init__(self, group: type, options: Options, **arguments: Any) -> None:
        """`group` declares the command's options, and `arguments` are its others."""
        self._asked = Provenance(group).given(options, **arguments)
        self._has_corpus = any(isinstance(value, Corpus) for value in options.values())
        self.only_cleans = group is SelectCommand and asks_only_cleaning(options)
        if self.only_cleans:
            check_only_cleaning(options)
        self._started = time.perf_counter()
        self.judging: Judging | None = None
        self._given = given = _Choices(**pick(options, _Choices))
        self._has_model = given.model is not None
        if self._has_model and options.keys() & {"target", "general", "share"}:
            raise UsageError("--model takes the place of --target and --general; give one or the other")
        self._state = SelectorState.asked(options) if given.model is None else SelectorState.load(given.model, options)
        pool = _open_pool(given, options, self._state.model if self._has_model else None)
        self._inputs_of_fit = Inputs.open(options, pool)
        self._corpora = corpora = open_corpora(options, options)
        self.options = {**options, **corpora}
        self.scale = options.get("scale", "sample" if self._has_model else "records")
        same_run = None if given.work_dir is None else os.fspath(given.work_dir) + (given.shard or "")
        files = self._inputs_of_fit.files(*corpora.values()) + named_files(options)
        super().__init__(files, same_run, self._state.resources.workers)
        if self._inputs_of_fit.pool:
            for side in self._inputs_of_fit.pool.whole.sides:
                self.keep_out_of(side.searched, side.sources)

    def __enter__(self) -> Self:
        """Lock the work directory before any output is opened, since another run would share their hidden names."""
        try:
            self._state.executor(self._inputs_of_fit.pool)
        except BaseException:
            self._state.resources.close()
            raise
        return self

    def __exit__(self, *error: Any) -> None:
        try:
            super().__exit__(*error)
        finally:
            self._state.resources.close()

    @property
    def pool(self) -> Corpus:
        if not self._inputs_of_fit.pool:
            raise UsageError("give a --pool, or pipe one in")
        return self._inputs_of_fit.pool

    @property
    def each(self) -> list[str]:
        """The targets' names, if each is a target of its own. They are known before the fit."""
        return self._inputs_of_fit.names or self._state.each

    def state(self, checks_subset: bool = False) -> SelectorState:
        """Fit the model, unless it was loaded or saved scores take its place. A judge may be kept for a check."""
        self._summary_file = None if self._given.summary is None else self.open_summary(self._given.summary)
        if self.only_cleans:
            check_field_is_read(self._inputs_of_fit)
        if (
            self._has_model
            or self.only_cleans
            or (self._given.use_scores is not None and not self._inputs_of_fit.targets)
        ):
            return self._state
        settings = replace(self._state.settings, checks_subset=checks_subset)
        state = replace(self._state, settings=settings).fitted_to(self._inputs_of_fit)
        self.judging = state.fit.judging if state.fit else None
        self._asked = self._asked.fitted_with(state.model.settings)
        return state

    @functools.cached_property
    def provenance(self) -> Provenance:
        """Ask for it once the inputs have been read, since a pipe is known only then."""
        inputs, loaded = self._inputs_of_fit, self._state.fit
        found = self._asked.as_opened(inputs.pool, inputs.targets) if self._has_corpus else self._asked
        found = found.reading(inputs.by_option | by_option(self._corpora), self.options | {"answers": inputs.answers})
        return found.using(loaded) if loaded else found

    def summary(self, facts: dict[str, Any]) -> Summary:
        timing = {"from_model": self._has_model, "seconds": round(time.perf_counter() - self._started, 3)}
        judge = {"judge": self.judging.facts()} if self.judging else {}
        return Summary.of(facts | judge | timing | {"provenance": self.provenance.as_dict()}, self.scale == "sample")

    def finish(self, facts: dict[str, Any]) -> Summary:
        """Write the summary, if that was asked for, and return it."""
        summary = self.summary(facts)
        if self._summary_file:
            self._summary_file.write(as_json(summary).encode() + b"\n")
        return summary


def _open_pool(given: _Choices, options: Options, model: Model | None) -> Corpus | None:
    if given.index is not None:
        return open_indexed(given.pool, options)
    if given.pool is None:
        check_needs(options, "where", "pool")
        return None
    fields_of_model = model.fields_unless(options) if model else {}
    pool = Corpus.of(given.pool, {**fields_of_model, **options}, given.pool_pair)
    if fields_of_model and any(kind_named(source.name) != "text" for source in pool.sources):
        log.info(f"Reading the fields that the model was fitted on: {', '.join(chain(*pool.reading.sides))}.")
    if not options.keys() & {"target", "labelled"}:  # with a target, the options may be meant for that
        pool = pool.changed(options)
    pool = pool.where(options.get("where"))
    pool = pool.with_passages(options, model.passages if model and given.use_scores is None else None)
    if pool.passages and "passages" not in options:
        log.info(f"Scoring passages of about {pool.passages.tokens:,} tokens, as in the model's fit.")
    return pool


def named_files(options: Options) -> list[os.stat_result]:
    """Return the inputs that are not corpora."""
    paths = [options.get(name) for name in ("model", "use_scores", "count_with", *FILE_OPTIONS)]
    if "index" in options:
        paths += Path(options["index"]).glob("*.*")
    return [status for path in paths if isinstance(path, str | os.PathLike) for status in input_status(path)]
