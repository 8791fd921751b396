"""What the commands that score a pool share: inputs, outputs, the selector and the summary."""

import json
import logging
import os
import stat
import sys
import time
from typing import IO, Any

from selector.api.selector import Selector, pop_options
from selector.cli.summary import describe
from selector.corpus.corpus import Corpus
from selector.corpus.outputs import Outputs
from selector.corpus.reading import READING_OPTIONS, for_target
from selector.corpus.sources import STDIN
from selector.errors import UsageError, flag
from selector.progress import log

FILE_OPTIONS = ("model", "target_lm", "pool_lm", "tokenizer")


class Job(Outputs):
    """Takes the options that it knows out of `options`, and hands the rest to the selector.

    Everything that can be checked is checked here, before the long work starts.
    """

    def __init__(self, options: dict[str, Any]) -> None:
        self._started = time.perf_counter()
        if options.pop("quiet", False):
            log.setLevel(logging.WARNING)
        self._summary_path = options.pop("summary", None)
        self._reading = pop_reading(options)
        self._target_reading = for_target(self._reading, options.pop("target_field", None))
        taken = any(STDIN in group for name in ("target", "general") for group in options.get(name, ()))
        if "pool" not in options and not taken and _stdin_has_data():
            options["pool"] = [[STDIN]]
        self.target, self.general, self._pool = (self._corpus(options, role) for role in ("target", "general", "pool"))
        sources = [source for corpus in (self.target, self.general, self._pool) if corpus for source in corpus.sources]
        if sum(getattr(source, "path", None) == STDIN for source in sources) > 1:
            raise UsageError("standard input can feed only one input; give the others as files")
        files = [options[name] for name in FILE_OPTIONS if os.path.isfile(options.get(name, ""))]
        super().__init__([source.status for source in sources if source.status] + [os.stat(path) for path in files])

        self.has_model = "model" in options
        if self.has_model and (self.target or self.general):
            raise UsageError("--model takes the place of --target and --general; give one or the other")
        self._selector = Selector.load(options.pop("model"), **options) if self.has_model else Selector(**options)

    def _corpus(self, options: dict[str, Any], role: str) -> Corpus | None:
        own, pair = ([path for group in options.pop(name, ()) for path in group] for name in (role, f"{role}_pair"))
        if pair and not own:
            raise UsageError(f"{flag(role)}-pair needs {flag(role)}")
        return (
            Corpus(own, pair=pair or None, **self._target_reading if role == "target" else self._reading)
            if own
            else None
        )

    @property
    def pool(self) -> Corpus:
        if not self._pool:
            raise UsageError("give a --pool, or pipe one in")
        return self._pool

    def selector(self) -> Selector:
        """Fitted or loaded. Open the outputs first."""
        self._summary_file: IO[bytes] | None = self.open(self._summary_path) if self._summary_path else None
        return self._selector if self.has_model else self._selector.fit(self.target, self._pool, general=self.general)

    def report(self, summary: dict[str, Any]) -> None:
        summary = summary | {"from_model": self.has_model, "seconds": round(time.perf_counter() - self._started, 3)}
        if self._summary_file:
            self._summary_file.write(json.dumps(summary, indent=2).encode() + b"\n")
        self.commit()
        for line in describe(summary):
            log.info(line)


def pop_reading(options: dict[str, Any]) -> dict[str, Any]:
    reading = pop_options(options, READING_OPTIONS)
    return reading | {"header": False} if options.pop("no_header", False) else reading


def _stdin_has_data() -> bool:
    return bool(sys.stdin) and not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)  # a terminal, or /dev/null
