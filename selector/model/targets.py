"""With --each: which targets there are, and what they are called."""

import contextlib
import logging
import os
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from selector.corpus.corpus import Corpus
from selector.corpus.side import Part, Side, as_paths, name_of_paths
from selector.errors import SelectorError, UsageError
from selector.files.compression import without_codec
from selector.files.paths import find_sources, partitions_of
from selector.files.sources import STDIN, Source
from selector.files.urls import is_remote, without_secrets
from selector.progress import log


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
def about(name: str) -> Iterator[None]:
    """Say which target this thread's warnings and errors are about."""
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
