"""From paths, folders, globs and URLs to sources."""

import glob
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from selector.corpus.remote import find_remote
from selector.corpus.sources import STDIN, File, Pipe, Source, is_data
from selector.errors import DataError


def find_sources(paths: Iterable[str | os.PathLike[str]]) -> list[Source]:
    sources: list[Source] = []
    for path in (os.fspath(path).removeprefix("file://") for path in paths):
        if re.match(r"[a-zA-Z][\w+.:-]*://", path):
            sources += find_remote(path)
        else:
            sources += map(_source, _expand(path))
    return sources


def _source(name: str) -> Source:
    return File(name) if name != STDIN and stat.S_ISREG(os.stat(name).st_mode) else Pipe(name)


def _expand(path: str) -> list[str]:
    if path == STDIN:
        return [path]
    if os.path.isdir(path):
        if not (names := _walk(path)):
            raise DataError(f"the folder {path} holds no files to read")
        return names
    if os.path.exists(path):
        return [path]
    if not (matches := sorted(glob.glob(os.path.expanduser(path), recursive=True))):
        raise DataError(f"{path}: no such file or folder; check the path")
    return list(
        dict.fromkeys(name for match in matches for name in (_walk(match) if os.path.isdir(match) else [match]))
    )


def _walk(folder: str) -> list[str]:
    names = []
    for entry in sorted(Path(folder).iterdir()):
        if is_data(entry.name):
            names += _walk(str(entry)) if entry.is_dir() else [str(entry)]
    return names
