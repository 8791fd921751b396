"""From URLs to sources. The network's libraries are imported only when a URL is met."""

import os
from typing import IO

from selector.errors import DataError, UsageError
from selector.files.folders import Warn
from selector.files.own_outputs import without_own_outputs
from selector.files.sources import Source
from selector.files.urls import WEB, is_remote, local_path, without_secrets
from selector.progress import log

Heads = dict[tuple[str, ...], str]  # the commit that each of the Hub's branches was found at


def find_remote(url: str, warn: Warn = log.warning, heads: Heads | None = None) -> list[Source]:
    """URLs that share `heads` are read at the same commits."""
    from selector.files.stores import Store, StoredFile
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


def input_status(path: str | os.PathLike[str]) -> list[os.stat_result]:
    """Return the status of one file, local or remote, for `Outputs` to spare it. There is none for a pipe."""
    if not is_remote(path):
        return [os.stat(local_path(path))] if os.path.isfile(local_path(path)) else []
    if WEB.match(os.fspath(path)):  # which no output can go to
        return []
    from selector.files.stores import Store

    store = Store(os.fspath(path))
    status = store.status(store.path)
    return [status] if status else []
