"""What the commands that read a target and a pool share: inputs, outputs, the selector and the summary."""

import os
import stat
import sys
import time
from collections.abc import Iterable
from typing import IO, Any, Self

from selector.api.recipe import FILE_OPTIONS
from selector.api.selector import Selector, pop_options
from selector.cli.summary import describe
from selector.cli.tables import as_json
from selector.corpus.corpus import Corpus
from selector.corpus.outputs import Outputs
from selector.corpus.reading import READING_OPTIONS, for_target
from selector.corpus.sources import STDIN
from selector.errors import UsageError, flag
from selector.progress import log


class Inputs(Outputs):
    """Takes the corpora out of `options`, and keeps outputs from overwriting them.

    In `choice`, the options of a selection, paths become corpora.
    """

    def __init__(self, options: dict[str, Any], choice: dict[str, Any] | None = None) -> None:
        choice = {} if choice is None else choice
        reading = pop_options(options, READING_OPTIONS)
        like_target = for_target(reading, options.pop("target_field", None))
        taken = any(STDIN in group for name in ("target", "general") for group in options.get(name, ()))
        if "pool" not in options and not taken and _stdin_has_data():
            options["pool"] = [[STDIN]]
        self.shares = options.pop("share", None)
        self.targets = _corpora(options, "target", like_target, separate=bool(self.shares))
        self.general, self._pool = (next(iter(_corpora(options, role, reading)), None) for role in ("general", "pool"))
        others = {role: _corpora(choice, role, like_target | {"pair_field": None}) for role in ("exclude", "have")}
        choice |= {role: found[0] for role, found in others.items() if found}

        corpora = [*self.targets, self.general, self._pool, *others["exclude"], *others["have"]]
        files = [
            path
            for name in ("model", "use_scores", *FILE_OPTIONS)
            if os.path.isfile(path := (options | choice).get(name, ""))
        ]
        super().__init__(
            local_files(corpora) + [os.stat(path) for path in files],
            options.get("work_dir") and options["work_dir"] + options.get("shard", ""),
        )

    @property
    def pool(self) -> Corpus:
        if not self._pool:
            raise UsageError("give a --pool, or pipe one in")
        return self._pool

    @property
    def only_target(self) -> Corpus:
        if not self.targets:
            raise UsageError("give a --target")
        return self.targets[0]


class Job(Inputs):
    """Hands the remaining options to a selector. All that can be checked is, before the long work starts."""

    def __init__(self, options: dict[str, Any], choice: dict[str, Any] | None = None) -> None:
        self._started = time.perf_counter()
        super().__init__(options, choice)
        self._summary_path = options.pop("summary", None)
        self.has_model = "model" in options
        self._needs_fit = not self.has_model and (bool(self.targets) or "use_scores" not in (choice or {}))
        if "shard" in options and not self.has_model:
            raise UsageError("--shard needs a --model, so that all jobs share it; make one with `selector fit`")
        if self.has_model and (self.targets or self.general):
            raise UsageError("--model takes the place of --target and --general; give one or the other")
        self._selector = Selector.load(options.pop("model"), **options) if self.has_model else Selector(**options)

    def __enter__(self) -> Self:
        """Locks the work directory before any output is opened, since another run would share their hidden names."""
        try:
            self._selector._runner(self._pool)
        except BaseException:
            self._selector.close()
            raise
        return self

    def __exit__(self, *error: Any) -> None:
        with self._selector:
            super().__exit__(*error)

    def selector(self) -> Selector:
        """Fitted or loaded. Open the outputs first."""
        self._summary_file: IO[bytes] | None = self.open(self._summary_path) if self._summary_path else None
        if self._needs_fit:
            target = self.targets if self.shares else next(iter(self.targets), None)
            self._selector.fit(target, self._pool, general=self.general, share=self.shares)
        return self._selector

    def complete(self, summary: dict[str, Any]) -> dict[str, Any]:
        return summary | {"from_model": self.has_model, "seconds": round(time.perf_counter() - self._started, 3)}

    def report(self, summary: dict[str, Any]) -> None:
        summary = self.complete(summary)
        if self._summary_file:
            self._summary_file.write(as_json(summary).encode() + b"\n")
        self.commit()
        for line in describe(summary):
            log.info(line)


class Comparison(Outputs):
    """The inputs of a command for which each source is a corpus of its own, named as it was typed."""

    def __init__(self, options: dict[str, Any], target: Any, sources: list[str], pool: Any = ()) -> None:
        reading = {name: options[name] for name in READING_OPTIONS & options.keys()}
        options |= {"target": target or (), "pool": pool}
        found = take_corpora(options, ["pool"], ["target"])
        self.target, self.pool = found.get("target"), found.get("pool")
        self.sources = [Corpus(path, **reading) for path in sources]
        super().__init__(local_files([self.target, self.pool, *self.sources]))


def local_files(corpora: Iterable[Corpus | None]) -> list[os.stat_result]:
    """Of all of a command's inputs, only one of which may be standard input."""
    sources = [source for corpus in corpora if corpus for source in corpus.sources]
    if sum(getattr(source, "path", None) == STDIN for source in sources) > 1:
        raise UsageError("standard input can feed only one input; give the others as files")
    return [source.status for source in sources if source.status]


def take_corpora(options: dict[str, Any], like_pool: list[str], like_target: list[str]) -> dict[str, Any]:
    """Takes these roles, and the options for reading them, out of `options`."""
    reading = pop_options(options, READING_OPTIONS)
    readings = dict.fromkeys(like_target, for_target(reading, options.pop("target_field", None)))
    readings |= dict.fromkeys(like_pool, reading)
    return {role: corpus for role, own in readings.items() for corpus in _corpora(options, role, own)}


def _corpora(options: dict[str, Any], role: str, reading: dict[str, Any], separate: bool = False) -> list[Corpus]:
    """One for all the paths, or one for each time that the option was given."""
    own, pairs = (options.pop(name, ()) for name in (role, f"{role}_pair"))
    if not separate:
        own, pairs = ([[path for group in groups for path in group]] if groups else [] for groups in (own, pairs))
    if pairs and len(pairs) != len(own):
        raise UsageError(f"each {flag(role)}-pair needs {flag(role)}")
    return [Corpus(paths, pair=pair, **reading) for paths, pair in zip(own, pairs or [None] * len(own))]


def _stdin_has_data() -> bool:
    return bool(sys.stdin) and not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)  # a terminal, or /dev/null
