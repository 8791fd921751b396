"""The corpora that a fit reads and, with --each, what its targets are called."""

import contextlib
import itertools
import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from selector.corpus.corpus import Corpus, Data, input_files
from selector.corpus.excerpt import Excerpt
from selector.corpus.pairing import partner_files, partners
from selector.corpus.side import Part, Side, as_paths, name_of_paths
from selector.errors import SelectorError, UsageError, flag
from selector.files.compression import without_codec
from selector.files.paths import find_sources, input_status, partitions_of
from selector.files.sources import STDIN, Source
from selector.files.urls import is_remote, without_secrets
from selector.keywords import Options, pick, read_fraction
from selector.model.answers import as_answer_file, check_apart_from, has_own_scale
from selector.model.languages import has_pair_field, has_readable_start
from selector.model.query import checked_queries
from selector.progress import log

NOT_WITH_GUIDANCE = ("target_pair", "general_pair", "share", "each", "model", "use_scores", "index")
NOT_WITH_LABELS_ALONE = ("general", "avoid")


@dataclass(frozen=True)
class InputChoices:
    """The options that say what a fit reads, or what takes its place."""

    target: Any = None
    target_pair: Any = None
    general: Any = None
    general_pair: Any = None
    avoid: Any = None
    share: Sequence[float | str] | None = None
    each: bool | None = None
    model: Any = None
    use_scores: Any = None
    labelled: Any = None
    label_field: str | int | None = None
    passages: Any = None
    query: Any = None
    judge: str | None = None
    index: Any = None

    def __post_init__(self) -> None:
        for role in ("target", "general"):
            if self.first_of(f"{role}_pair") and not self.first_of(role):
                raise UsageError(f"each {flag(role)}-pair needs {flag(role)}")
        if (guide := self.first_of("query", "labelled", "judge")) and (other := self.first_of(*NOT_WITH_GUIDANCE)):
            raise UsageError(f"{flag(guide)} cannot be combined with {flag(other)}")
        if self.is_of_labels_alone and (other := self.first_of("judge", *NOT_WITH_LABELS_ALONE)):
            raise UsageError(f"{flag(other)} needs a --target or a --query")
        if self.labelled is None and self.label_field is not None:
            raise UsageError("--label-field needs --labelled")
        if self.avoid is not None and (self.first_of("model", "use_scores") or not self.first_of("target", "query")):
            raise UsageError("--avoid is an option of the fit: it needs a --target, and no --model or --use-scores")
        if self.each and self.model is None and (other := self.first_of("share", "use_scores")):
            raise UsageError(f"--each and {flag(other)} cannot be combined")

    @property
    def is_of_labels_alone(self) -> bool:
        return self.labelled is not None and not self.first_of("target", "query")

    def first_of(self, *names: str) -> str | None:
        """Return the first of these options that is given."""
        return next((name for name in names if getattr(self, name) is not None), None)


@dataclass(frozen=True)
class Inputs:
    targets: list[Corpus]
    shares: Sequence[float] | None  # one for each target, if they stay separate
    general: Corpus | None
    pool: Corpus | None
    avoid: Corpus | None = None
    names: list[str] = field(default_factory=list)  # one for each target, with --each
    labelled: Corpus | None = None
    label_field: str = "label"
    queries: list[str] = field(default_factory=list)
    answers: Path | None = None  # the file of --labelled, if a judge adds to it or has done so
    candidates: Excerpt | None = None  # of the pool, if a review has drawn them already

    @classmethod
    def open(cls, options: Options, pool: Corpus | None) -> "Inputs":
        given = InputChoices(**pick(options, InputChoices))
        if given.is_of_labels_alone:
            return cls._of_labels(given, options, pool)
        general = None if given.general is None else _general(given, options).as_for_fitting(options)
        shares = None if given.share is None else list(map(read_fraction, given.share))
        avoid = None if given.avoid is None else _like_target(given.avoid, options, alone=False).as_for_fitting(options)
        each = _each(given, options) if given.each and given.model is None else {}
        targets = [target.as_for_fitting(options) for target in each.values() or _targets(given, options, shares)]
        return cls(targets, shares, general, pool, avoid, list(each)).with_guidance(given, options)

    def with_guidance(self, given: InputChoices, options: Options) -> "Inputs":
        path = as_answer_file(given.labelled)
        answers = path if path and (given.judge is not None or (path.is_file() and has_own_scale(path))) else None
        if answers and given.judge is not None:
            check_apart_from(answers, self.files())
            answers.open("a").close()  # so that no output can take its place
        labelled = None if answers or given.labelled is None else _corrections(given.labelled, options)
        queries = [] if given.query is None else checked_queries(given.query)
        return replace(self, labelled=labelled, label_field=_label_field(given), queries=queries, answers=answers)

    @classmethod
    def _of_labels(cls, given: InputChoices, options: Options, pool: Corpus | None) -> "Inputs":
        if given.passages is not None and not pool:
            raise UsageError(
                "--passages cuts the pool's records, and not labelled ones; give a --pool, or leave it out"
            )
        labelled = Corpus.of_target(given.labelled, {**options, "pair_field": None})
        return cls([], None, None, pool, labelled=labelled, label_field=_label_field(given))

    @property
    def by_option(self) -> dict[str, list[Corpus]]:
        others = {"general": self.general, "avoid": self.avoid, "labelled": self.labelled, "pool": self.pool}
        return {"target": self.targets} | {name: [corpus] for name, corpus in others.items() if corpus}

    def files(self, *others: Corpus) -> list[os.stat_result]:
        corpora = [*itertools.chain(*self.by_option.values()), *others]
        return input_files(corpora) + (input_status(self.answers) if self.answers else [])


def _label_field(given: InputChoices) -> str:
    return "label" if given.label_field is None else str(given.label_field)


def _corrections(data: Data | Corpus, options: Options) -> Corpus:
    """Open them by their `text`, as `review` saves them, or else by the field of the target."""
    of_others = ["field", "target_field", "target_format", "pair_field"]
    of_others += ["encoding", "target_encoding"] if as_answer_file(data) else []
    corpus = Corpus.of_target(data, {**options, **dict.fromkeys(of_others)})
    named = options.get("target_field", options.get("field"))
    return corpus if named is None or has_readable_start(corpus) else corpus.changed({"field": named})


def _targets(given: InputChoices, options: Options, shares: list[float] | None) -> list[Corpus]:
    target, pair = given.target, given.target_pair
    if shares is None:
        return [] if target is None else [_like_target(target, options, pair)]
    pairs = pair or [None] * len(shares)
    if not isinstance(target, list | tuple) or not len(target) == len(shares) == len(pairs):
        raise UsageError("give one --share, and one --target-pair if any, for each --target")
    if not all(0 < share < float("inf") for share in shares):
        raise UsageError("each --share must be above 0")
    if pair and all(isinstance(each, str | os.PathLike) for each in (*target, *pair)):
        names, others = ([without_secrets(os.fspath(each)) for each in side] for side in (target, pair))
        pairs = [pair[own] for own in partner_files(names, others, are_listed=True) or range(len(pair))]
    return [_like_target(each, options, its_pair, alone=False) for each, its_pair in zip(target, pairs)]


def _each(given: InputChoices, options: Options) -> dict[str, Corpus]:
    targets = each_target(given.target)
    if given.target_pair is None:
        return {name: _like_target(data, options) for name, data in targets.items()}
    pairs = each_target(given.target_pair)
    if len(pairs) != len(targets):
        raise UsageError("with --each, give one --target-pair for each --target")
    listed = list(pairs.values())
    sides = given.target, given.target_pair
    are_listed = all(isinstance(side, list | tuple) and len(side) == len(pairs) for side in sides)
    order = partners(list(targets), list(pairs), are_listed) or range(len(listed))
    return {name: _like_target(data, options, listed[own]) for (name, data), own in zip(targets.items(), order)}


def _like_target(data: Data | Corpus, options: Options, pair: Data | None = None, alone: bool = True) -> Corpus:
    return _in_its_languages(lambda reading: Corpus.of_target(data, reading, pair, alone), options)


def _general(given: InputChoices, options: Options) -> Corpus:
    return _in_its_languages(lambda reading: Corpus.of(given.general, reading, given.general_pair), options)


def _in_its_languages(open_with: Callable[[Options], Corpus], options: Options) -> Corpus:
    """Open a corpus with --pair-field if it has that field, which may be meant for the pool alone."""
    if options.get("pair_field") is None:
        return open_with(options)
    single = open_with({name: value for name, value in options.items() if name != "pair_field"})
    if len(single.sides) == 2:
        return open_with(options)
    if not (single.sources or single.is_frame):  # texts in memory have one field
        return single
    # A pipe cannot be opened anew.
    paired = single.changed({"pair_field": options["pair_field"]}) if single.is_one_shot else open_with(options)
    return paired if paired is not single and has_pair_field(paired) else single


def each_target(data: Any) -> dict[str, Any]:
    """Return the targets by name. A folder or glob gives one for each file, but a dictionary's entries stay whole."""
    if isinstance(data, Mapping):
        targets = {str(name): each for name, each in data.items()}
    else:
        listed = [data] if isinstance(data, str | os.PathLike) else data
        if not isinstance(listed, list | tuple):
            raise UsageError("--each needs a --target: a folder, a list of targets, or a dictionary of them by name")
        entries = [each for entry in listed for each in _files_of(entry)]
        targets = dict(zip(_names([_path_of(each, number) for number, each in enumerate(entries, 1)]), entries))
    if not targets:
        raise UsageError("--each needs at least one target")
    return targets


def _files_of(entry: Any) -> list[Any]:
    if not isinstance(entry, str | os.PathLike) or os.fspath(entry) == STDIN:
        return [entry]
    sources = find_sources([entry])  # their names may lack a host or a password, so they are not opened anew
    return [Side(name_of_paths([source.name]), [_whole(source)]) for source in sources]


def _whole(source: Source) -> Part:
    return Part(0, source, partitions=partitions_of([source.name])[0])


def _path_of(entry: Any, number: int) -> str:
    paths = [source.name for source in entry.sources] if isinstance(entry, Corpus | Side) else as_paths(entry)
    if len(paths) != 1 or os.fspath(paths[0]) == STDIN:
        return f"target-{number}"
    path = without_secrets(os.fspath(paths[0]))
    return path.partition("?")[0] if is_remote(path) else os.path.abspath(path)


def _names(paths: list[str]) -> list[str]:
    """The files' names without suffixes. Where those clash their folders are added, and failing that their numbers."""
    stems = [os.path.splitext(without_codec(path))[0] for path in paths]
    short = [os.path.basename(stem) for stem in stems]
    shared = os.path.commonprefix(stems).rfind("/") + 1
    for names in (short, [stem[shared:].strip("/").replace("/", "-") for stem in stems]):
        if len(set(names)) == len(names):
            return names
    return [f"{number}-{name}" for number, name in enumerate(short, 1)]


@contextlib.contextmanager
def about(name: str | None) -> Iterator[None]:
    """Say which target this thread's warnings and errors are about, if it has a name."""
    if name is None:
        yield
        return
    thread = threading.get_ident()

    def named(record: logging.LogRecord) -> bool:
        if threading.get_ident() == thread and record.levelno >= logging.WARNING:
            record.msg, record.args = f"for {name}: {record.getMessage()}", ()
        return True

    log.addFilter(named)
    try:
        yield
    except SelectorError as error:
        error.args = (f"for {name}: {error}",)
        raise
    finally:
        log.removeFilter(named)
