"""The record of a run: selector's version, the command that repeats it, and its inputs. It holds no secret."""

import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from selector import __version__
from selector.corpus.corpus import TARGETS_OWN, Corpus
from selector.corpus.side import Side
from selector.errors import DataError, flag
from selector.files.fingerprints import fingerprints, of_blocks
from selector.files.paths import find_sources
from selector.files.sources import Pipe, Source
from selector.files.urls import is_remote, local_path, without_secrets
from selector.keywords import CORPUS, Declaration, Options, declared, pick
from selector.model.fit import Fit
from selector.model.settings import FILE_OPTIONS
from selector.options import MethodChoice

Input = dict[str, Any]
OF_THE_MACHINE = ("workers", "ray", "work_dir", "cache", "device", "batch_size")  # they change no result
OUTPUTS_OF_FIT = {"output", "summary", "arpa"}
VERBATIM = ("where", "query", "text", "prompt")  # a URL in these is only text
COMMANDS = ("judge", "command", "test_command")  # they are left out, since they may set a key
PLACES = {"target": -3, "query": -3, "model": -2, "pool": -1, "output": 1}  # the others go by the alphabet
FROM_PYTHON = "<python>"  # stands for what no command can hold


@dataclass(frozen=True)
class Provenance:
    group: type  # of the command's options
    words: dict[str, list[str]] = field(default_factory=dict)  # by option
    inputs: list[Input] = field(default_factory=list)
    model: dict[str, Any] | None = None  # the record of the fit of the model that the run uses
    before: str = ""  # the command that makes that model, if it is in no file

    def given(self, options: Options, **arguments: Any) -> "Provenance":
        """Add those of the options that the command takes, and the `arguments` that its group does not declare."""
        options = {"top_k": options["k"], **options} if "k" in options else options
        flags = {name: each for name, each in declared(self.group).items() if name in options and name != "k"}
        words = {
            name: _words(name, options[name], each, options)
            for name, each in flags.items()
            if (each.flag or each.kind is CORPUS) and name not in OF_THE_MACHINE
        }
        words |= {name: _flags(name, _texts(name, value)) for name, value in arguments.items() if value is not None}
        return replace(self, words=self.words | words)

    def fitted_with(self, settings: Options) -> "Provenance":
        """Add the method's settings that were left to their defaults."""
        defaults = {name: value for name, value in pick(settings, MethodChoice).items() if name not in self.words}
        return self.given({name: value for name, value in defaults.items() if value != "labelled"})

    def reading(self, corpora: Mapping[str, list[Corpus]], options: Options) -> "Provenance":
        """Add the corpora of each option, once they have been read, and the other files that the options name."""
        inputs: list[Input] = []
        for name, corpus in ((name, corpus) for name, own in corpora.items() for corpus in own):
            for side, option in zip(corpus.sides, (flag(name), f"{flag(name)}-pair")):
                entries = _of_files(side.sources) if side.parts else [_of_texts(side, corpus)]
                inputs += ({"option": option, **entry} for entry in entries)
        for name, path in _other_files(options):
            inputs += ({"option": flag(name), **entry} for entry in _of_files(find_sources([path])))
        return replace(self, inputs=self.inputs + inputs)

    def using(self, fit: Fit) -> "Provenance":
        """Add the model of a file."""
        file = [{"option": "--model", **fit.file}] if fit.file else []
        return replace(self, inputs=file + self.inputs, model=of_loaded(fit))

    def as_opened(self, pool: Corpus | None, targets: list[Corpus]) -> "Provenance":
        """In Python, the options for reading come from several places, so they are taken from the corpora."""
        options: dict[str, Any] = dict(pool.options) if pool else {}
        if pool and pool.passages:
            keep = "documents" if pool.passages.keeps_documents else None
            options |= pick({"passages": pool.passages.tokens, "keep": keep}, self.group)
        if pool and pool.condition:
            options["where"] = pool.condition.sql
        for target in targets[:1]:
            own = {"field": "text"} | target.options if "field" in options else target.options
            options |= {
                f"target_{name}": own[name] for name in TARGETS_OWN if own.get(name) not in (None, options.get(name))
            }
        for name, corpus in (("pool", pool), ("target", targets[0] if len(targets) == 1 else None)):
            if corpus and len(corpus.sides) == 2:
                options[f"{name}_pair"] = corpus.sides[1]
        return self.given(options)

    @property
    def command(self) -> str:
        """The options are in one order, so a run of this command records the same."""
        name = self.group.__name__.removesuffix("Command").lower()
        order = sorted(self.words, key=lambda option: (PLACES.get(option, 0), option))
        own = shlex.join(["selector", name, *(word for option in order for word in self.words[option])])
        return f"{self.before} && {own}" if self.before else own

    def for_model(self) -> dict[str, Any]:
        """Leave out the outputs, so that equal models are equal files whatever their names."""
        return replace(self, words={name: self.words[name] for name in self.words.keys() - OUTPUTS_OF_FIT}).as_dict()

    def as_dict(self) -> dict[str, Any]:
        record = {"version": __version__, "command": self.command, "inputs": self.inputs}
        return record | {"model": self.model} if self.model else record


def of_loaded(fit: Fit) -> dict[str, Any] | None:
    """Return a model's record, with its file as the command's output. A file from selector 0.1.0 has none."""
    if not (fit.provenance and fit.file):
        return None
    return fit.provenance | {"command": f"{fit.provenance.get('command')} --output {shlex.quote(fit.file['name'])}"}


def _words(name: str, value: Any, declaration: Declaration, options: Options) -> list[str]:
    if declaration.kind is CORPUS:
        are_several = name.startswith("target") and bool(options.keys() & {"share", "each"})
        if isinstance(value, Corpus) and name in ("target", "pool"):  # `as_opened` gives their options
            value = value.sides[0]
        groups = list(map(paths_of, value if are_several and isinstance(value, list | tuple) else [value]))
        return [word for paths in groups for word in (flag(name), *paths)]
    if not declaration.kind.metavar:
        return [flag(name)] if value else ["--no-header"] if name == "header" else []
    return _flags(name, _texts(name, value, declaration.kind.repeats))


def _flags(name: str, texts: list[str]) -> list[str]:
    return [word for text in texts for word in (flag(name), text)]


def _texts(name: str, value: Any, repeats: bool = True) -> list[str]:
    if repeats and not isinstance(value, str) and hasattr(value, "__len__"):
        return [text for each in value for text in _texts(name, each)]
    if name in COMMANDS and not (isinstance(value, str) and is_remote(value)):
        return [f"<{name}>"]
    if isinstance(value, str | os.PathLike):
        return [str(value) if name in VERBATIM else without_secrets(os.fspath(value))]
    if value is None:  # which lifts a cap
        return ["inf"]
    return [str(value) if hasattr(value, "__float__") and not hasattr(value, "__len__") else FROM_PYTHON]


def paths_of(data: Any) -> list[str]:
    """Return what a command line would have for a corpus."""
    if isinstance(data, Corpus) and not data.options and len(data.sides) == 1:
        data = data.sides[0]
    if isinstance(data, Side):
        return [path for source in data.sources for path in paths_of(getattr(source, "path", source.name))] or [
            FROM_PYTHON
        ]
    if isinstance(data, str | os.PathLike):
        path = without_secrets(os.fspath(data))
        return [f"./{path}" if path.startswith("-") and path != "-" else path]
    if isinstance(data, list | tuple) and data and isinstance(data[0], os.PathLike | Corpus):
        return [path for each in data for path in paths_of(each)]
    return [FROM_PYTHON]


def _of_files(sources: list[Source]) -> list[Input]:
    sizes = (source.bytes_read if isinstance(source, Pipe) else source.size for source in sources)
    return [
        {"name": without_secrets(source.name), "bytes": size, "fingerprint": fingerprint}
        for source, size, fingerprint in zip(sources, sizes, fingerprints(sources))
    ]


def _of_texts(side: Side, corpus: Corpus) -> Input:
    """Of a corpus from Python, the texts count. A stream that was not copied cannot be read again for this."""
    if not (side.texts and side.texts.is_at_hand):
        return {"name": side.name, "bytes": None, "fingerprint": None}
    chunks = side.chunks(replace(corpus.reading.quiet(), on_error="skip"), True, False, int)
    try:
        size, fingerprint = of_blocks(chunk.stored_text(chunk.format.sides[0]).data for _, chunk in chunks)
    except DataError:  # a test set's records need have no field in common
        size, fingerprint = of_blocks(ascii(item).encode() for item in side.texts.given())
    return {"name": side.name, "bytes": size, "fingerprint": fingerprint}


def _other_files(options: Options) -> Iterator[tuple[str, str]]:
    paths = {name: options.get(name) for name in ("use_scores", "count_with", *FILE_OPTIONS)}
    paths["labelled"] = options.get("answers")
    paths["index"] = options.get("index") and os.path.join(options["index"], "index.json")
    for name, path in paths.items():
        if isinstance(path, str | os.PathLike) and (is_remote(path) or os.path.isfile(local_path(path))):
            yield name, os.fspath(path)
