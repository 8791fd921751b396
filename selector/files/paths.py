"""From paths, folders, globs and URLs to sources."""

import glob
import itertools
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from selector.errors import DataError
from selector.files import copies, lakes
from selector.files.folders import Warn, data_files, passed_over, warn_of_splits, without
from selector.files.manifests import MANIFESTS
from selector.files.own_outputs import marks_around, without_own_outputs
from selector.files.remote import Heads, find_remote
from selector.files.signatures import kind_named
from selector.files.sources import STDIN, File, Pipe, Source, is_data, is_hidden
from selector.files.urls import is_remote, local_path, without_secrets
from selector.progress import log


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
    for fault in itertools.islice(_faults(named), 1):  # they may be meant, or a shell may have expanded a glob
        warn(f"{fault} (files that are given by name are read all the same)")
    return sources


def _is_one_file(path: str, found: list[Source]) -> bool:
    name = without_secrets(path) if is_remote(path) else local_path(path)
    is_named = len(found) == 1 and os.path.basename(found[0].name) == os.path.basename(name)
    return is_named and not os.path.isdir(name)


def _checked(path: str, found: list[Source], warn: Warn) -> list[Source]:
    """Keep what a folder or glob gives from holding a record twice, or one that is cut short or was deleted."""
    if glob.has_magic(path) and copies.final_name(path):  # it asks for such names
        return found
    if leftovers := copies.leftovers(found):
        warn(passed_over([source.name for source in leftovers], "unfinished copies"))
        found = without(found, leftovers)
    for fault in _faults(found):
        raise DataError(f"{fault}, or give the files to read by name")
    warn_of_splits(path, found, warn)
    return found


def _faults(sources: list[Source]) -> Iterator[str]:
    yield from lakes.faults(os.path.abspath(source.name) for source in sources if isinstance(source, File))
    yield from copies.faults(sources)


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
    return [_source(str(file)) for file in files if is_data(file.name) or copies.RSYNC.fullmatch(file.name)]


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
