"""From paths, folders, globs and URLs to sources, and to the columns that the folders name."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote

from selector.errors import DataError, UsageError
from selector.files.folders import (
    MANIFESTS,
    RSYNC,
    Warn,
    copy_faults,
    data_files,
    final_name,
    leftovers,
    marks_around,
    passed_over,
    warn_of_splits,
    without,
    without_own_outputs,
)
from selector.files.listings import table_faults
from selector.files.signatures import kind_named
from selector.files.sources import STDIN, File, Pipe, Source, is_data, is_hidden
from selector.files.stores import Store, StoredFile
from selector.files.urls import WEB, is_remote, local_path, without_secrets
from selector.progress import log

Heads = dict[tuple[str, ...], str]  # the commit that each of the Hub's branches was found at

NULL = "__HIVE_DEFAULT_PARTITION__"
NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # only what is written the same when it has been read as an integer


def find_sources(paths: Iterable[str | os.PathLike[str]], warn: Warn = log.warning) -> list[Source]:
    sources: list[Source] = []
    named: list[Source] = []
    heads: Heads = {}
    for path in (os.fspath(path) for path in paths):
        found = _remote(path, warn, heads) if is_remote(path) else _local(local_path(path), warn)
        if _is_one_file(path, found):
            named += found
        else:
            found = _checked(without_secrets(path), found, warn)
        sources += found
    if fault := next(_faults(named), None):  # they may be meant, or a shell may have expanded a glob
        warn(f"{fault} (files that are given by name are read all the same)")
    return sources


def _is_one_file(path: str, found: list[Source]) -> bool:
    name = without_secrets(path) if is_remote(path) else local_path(path)
    is_named = len(found) == 1 and os.path.basename(found[0].name) == os.path.basename(name)
    return is_named and not os.path.isdir(name)


def _checked(path: str, found: list[Source], warn: Warn) -> list[Source]:
    """Keep what a folder or glob gives from holding a record twice, or one that is cut short or was deleted."""
    if glob.has_magic(path) and final_name(path):  # it asks for such names
        return found
    if unfinished := leftovers(found):
        warn(passed_over([source.name for source in unfinished], "unfinished copies"))
        found = without(found, unfinished)
    if fault := next(_faults(found), None):
        raise DataError(f"{fault}, or give the files to read by name")
    warn_of_splits(path, found, warn)
    return found


def _faults(sources: list[Source]) -> Iterator[str]:
    yield from table_faults(os.path.abspath(source.name) for source in sources if isinstance(source, File))
    yield from copy_faults(sources)


def _remote(url: str, warn: Warn, heads: Heads) -> list[Source]:
    found = find_remote(url, warn, heads)
    is_folder = not (_is_one_file(url, found) or glob.has_magic(url) or "::" in url)
    return data_files(without_secrets(url), found, warn) if is_folder else found


def _local(path: str, warn: Warn) -> list[Source]:
    if path != STDIN and os.path.isdir(path):
        return data_files(path, _without_ours(_walk(path, warn), warn), warn)
    if path == STDIN or os.path.exists(path):
        return [_source(path)]
    matches = sorted(glob.glob(os.path.expanduser(path), recursive=True))
    if not matches:
        raise DataError(f"{path}: no such file or folder; check the path")
    found = (source for match in matches for source in _matched(match, warn))
    return _without_ours(list({source.name: source for source in found}.values()), warn)


def _without_ours(sources: list[Source], warn: Warn) -> list[Source]:
    return without_own_outputs(sources + marks_around(sources), warn) if sources else []


def _matched(match: str, warn: Warn) -> list[Source]:
    """Return a file that a glob has matched, whatever its name, or the data in such a folder, which may be none."""
    return data_files(match, _walk(match, warn), warn, may_be_empty=True) if os.path.isdir(match) else [_source(match)]


def _source(name: str) -> Source:
    return File(name) if name != STDIN and stat.S_ISREG(os.stat(name).st_mode) else Pipe(name)


def _walk(folder: str, warn: Warn) -> list[Source]:
    files = list(_files(Path(folder)))
    like_data = [str(file) for file in files if is_hidden(file.name) and _is_named_as_data(file.name)]
    if like_data:
        warn(passed_over(like_data))
    return [_source(str(file)) for file in files if is_data(file.name) or RSYNC.fullmatch(file.name)]


def _files(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if not entry.is_dir():
            yield entry
        elif not is_hidden(entry.name):
            yield from _files(entry)


def _is_named_as_data(name: str) -> bool:
    """Say whether a file that is passed over, such as _train.jsonl, may well be data."""
    is_usual = name.startswith((".", "README.", "LICENSE.", *MANIFESTS))
    return not is_usual and kind_named(name) is not None


def find_remote(url: str, warn: Warn = log.warning, heads: Heads | None = None) -> list[Source]:
    """URLs that share `heads` are read at the same commits."""
    from selector.files.web import WebFile

    if WEB.match(url):  # `?` and `*` are not wildcards here, and there are no folders
        return [WebFile(url)]
    store = Store(url)
    if store.is_repository:
        from selector.files.hub import Repository

        sources = Repository(store, {} if heads is None else heads).sources()
    else:
        sources = [StoredFile(store, path) for path in store.data_files()]
    if not sources:
        raise DataError(f"{store.name}: no such file, or folder with files to read; check the URL and credentials")
    return without_own_outputs(sources, warn)


def open_file(path: str | os.PathLike[str]) -> IO[bytes]:
    """Open one file, local or remote, that is not a corpus."""
    if not is_remote(path):
        return open(local_path(path), "rb", buffering=0)
    first, *others = find_remote(os.fspath(path))
    if others:
        raise UsageError(f"{without_secrets(os.fspath(path))} names {len(others) + 1} files; name one")
    return first.open(again=False)


def status_of(path: str | os.PathLike[str]) -> os.stat_result | None:
    """Return the status of one file, local or remote, by which `Outputs` tells it from others."""
    if not is_remote(path):
        return os.stat(local_path(path)) if os.path.exists(local_path(path)) else None
    if WEB.match(os.fspath(path)):  # which no output can go to
        return None
    store = Store(os.fspath(path))
    return store.status(store.path)


def input_status(path: str | os.PathLike[str]) -> list[os.stat_result]:
    """Return what `Outputs` needs to spare one file. There is nothing for a pipe."""
    status = status_of(path)
    return [status] if status and stat.S_ISREG(status.st_mode) else []


class Partition(NamedTuple):
    """A Hive partition: a column whose value is in a folder's name, as in source=news/year=2024/part-0.parquet."""

    name: str
    value: str | int | None
    is_number: bool


def partitions_of(paths: Sequence[str]) -> list[tuple[Partition, ...]]:
    """Return the partitions of each file. All get the same columns and types, with null where a path has no value."""
    found = [_values(path) for path in paths]
    columns = []
    for name in dict.fromkeys(name for values in found for name in values):
        cells = [values.get(name) for values in found]
        known = [cell for cell in cells if cell is not None]
        is_number = bool(known) and all(map(NUMBER.fullmatch, known))
        columns.append([Partition(name, int(cell) if cell and is_number else cell, is_number) for cell in cells])
    return list(zip(*columns)) or [()] * len(paths)


def _values(path: str) -> dict[str, str | None]:
    """Return the values in the unbroken run of `name=value` folders that ends at the file."""
    values: dict[str, str | None] = {}
    for folder in reversed(os.path.normpath(path).split(os.sep)[:-1]):
        name, equals, value = folder.partition("=")
        if not (name and equals):
            break
        values.setdefault(unquote(name), None if value == NULL else unquote(value))
    return dict(reversed(values.items()))
