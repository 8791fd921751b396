"""With --each: the folders that hold every target's subset, weights and scores."""

import functools
import os

from selector.corpus.corpus import Corpus
from selector.corpus.passages import Passages
from selector.errors import UsageError, flag
from selector.files.compression import codec_named
from selector.files.outputs import STDOUT, Destination, Outputs
from selector.files.places import is_folder_now
from selector.files.signatures import format_named
from selector.keywords import Options
from selector.pipeline.annotations import Annotations
from selector.pipeline.plan import Plan
from selector.pipeline.records import WITHOUT_FIELDS
from selector.pipeline.writing import SubsetWriter

FOLDERS = ("output", "output_pair", "weights", "scores")
FOR_ONE_TARGET = ("report", "sizes", "dropped")


class EachFiles:
    """Checks and opens the files when it is made, unless their suffix depends on what a pipe will hold."""

    def __init__(
        self, output: Destination, names: list[str], options: Options, pool: Corpus, plan: Plan, outputs: Outputs
    ) -> None:
        refuse_what_needs_one_target(options)
        for name in names:
            if not name or "/" in name or "\0" in name:
                raise UsageError(f"the target {name!r} cannot give its name to a file; call it something else")
        given = {**options, "output": output}
        paths = {role: _folder(role, given[role]) for role in FOLDERS if role in given}
        self._folders = {role: outputs.claim_folder(path) for role, path in paths.items()}
        self._names, self._options, self._pool, self._plan, self._outputs = names, options, pool, plan, outputs
        if pool.is_files:
            self.writers  # noqa: B018 - to refuse mistakes before the long work

    @functools.cached_property
    def writers(self) -> dict[str, SubsetWriter]:
        own, *pair = self._suffixes()
        endings = {"output": own, "output_pair": ".pair" + "".join(pair)}
        writers = {}
        for name in self._names:
            paths = {
                role: folder.path_of(name + endings.get(role, f".{role}.txt")) for role, folder in self._folders.items()
            }
            output = paths.pop("output")
            writers[name] = SubsetWriter(output, {**self._options, **paths}, self._pool, self._plan, self._outputs)
        return writers

    def _suffixes(self) -> list[str]:
        """For each side: its format's, or that of JSON Lines if annotations need it, and its first file's packing."""
        annotate = Annotations.asked(self._options, of_passages=isinstance(self._pool, Passages))
        suffixes = []
        for side, format in zip(self._pool.whole.sides, self._pool.first_formats()):
            converts = annotate and (
                format.kind in WITHOUT_FIELDS or (format.kind == "text" and not annotate.are_optional)
            )
            first = side.sources[0].name if side.sources else ""
            packing = os.path.splitext(first)[1] if codec_named(first) else ""
            suffixes.append((".jsonl" if converts else format.suffix) + packing)
        return suffixes or [".txt"]


def refuse_what_needs_one_target(options: Options) -> None:
    for name in FOR_ONE_TARGET:
        if name in options:
            raise UsageError(f"{flag(name)} is for one target; leave it out, or run for that target without --each")


def _folder(role: str, destination: Destination) -> str:
    """A name such as w.txt was hardly meant for a folder."""
    path = os.fspath(destination) if isinstance(destination, str | os.PathLike) else STDOUT
    is_like_a_file = not path.endswith("/") and bool(format_named(path) or codec_named(path))
    if path == STDOUT or (is_like_a_file and not is_folder_now(path)):
        raise UsageError(f"with --each, {flag(role)} names a folder, which gets a file for each target")
    return path
