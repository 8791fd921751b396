"""The files in a store's folder, or that match a glob.

fsspec's `find` and `glob` pass in silence over a folder that they failed to list, so this walks the folders itself.
"""

import fnmatch
import glob
import itertools
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from selector.errors import DataError
from selector.files.folders import MANIFESTS
from selector.files.remote import Refused
from selector.files.signatures import kind_named
from selector.files.sources import is_data

MARKERS = ("/", "_$folder$")  # how the empty objects end that stand for folders on S3
Lister = Callable[[str], Iterable[dict[str, Any]]]  # from a folder to entries like those of fsspec's `ls`

# Tables whose log says which of their Parquet files and rows are live.
LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/[v0-9]*.metadata.json": "an Iceberg"}
Finder = Callable[[str, str], bool]  # whether a folder has something that matches a glob


@dataclass
class Entries:
    folders: set[str] = field(default_factory=set)
    files: dict[str, int | None] = field(default_factory=dict)  # with their sizes

    def paths(self) -> Iterator[tuple[str, bool]]:
        """Yield each path, and whether it is a folder's."""
        yield from ((path, True) for path in self.folders)
        for path, size in self.files.items():
            is_marker = path.endswith(MARKERS) or (path in self.folders and not size)
            if not is_marker:
                yield path, False


class Listing:
    """Lists no folder twice. With `list_tree`, which gives all the files below a folder, `**` takes one listing."""

    def __init__(self, list_folder: Lister, list_tree: Lister | None = None) -> None:
        self._list_folder, self._list_tree = list_folder, list_tree
        self._known: dict[str, Entries] = {}
        self._whole: set[str] = set()  # the folders below which all is known

    def read_tree(self, top: str) -> None:
        if top in self._whole or not self._list_tree:
            return
        tree = {top: Entries()}
        for entry in self._list_tree(top):
            if entry["name"].startswith(posixpath.join(top, "")):
                _folder_in(tree, posixpath.dirname(entry["name"])).files[entry["name"]] = entry["size"]
        self._known |= tree
        self._whole.update(tree)

    def data_in(self, folder: str) -> list[str]:
        return self._outside_tables(self._data_in(folder))

    def _data_in(self, folder: str) -> Iterator[str]:
        for path, is_folder in self._entries(folder).paths():
            if is_data(posixpath.basename(path)):
                yield from self._data_in(path) if is_folder else [path]

    def matching(self, pattern: str) -> list[str]:
        """Return the files that match, and the data in the folders that do."""
        return self._outside_tables(self._matching(*split_glob(pattern)))

    def _matching(self, folder: str, parts: list[str]) -> Iterator[str]:
        part, *rest = parts
        if part == "**":
            self.read_tree(folder)
            yield from self._matching(folder, rest or ["*"])
            rest = parts
        for path, is_folder in self._entries(folder).paths():
            name = posixpath.basename(path)
            is_hidden = name.startswith(".") and not part.startswith(".")  # from a wildcard, as on disk
            if is_hidden or not fnmatch.fnmatchcase(name, part):
                continue
            if not rest:
                yield from self._data_in(path) if is_folder else [path]
            elif is_folder:
                yield from self._matching(path, rest)

    def _outside_tables(self, paths: Iterable[str]) -> list[str]:
        found = list(dict.fromkeys(paths))
        if fault := next(table_faults(found, self._has), None):
            raise DataError(f"{fault}, or give the files to read by name")
        return found

    def with_marks(self, found: list[str]) -> list[str]:
        """Add the manifests that lie beside the files, which may tell that some are selector's own."""
        folders = set(map(posixpath.dirname, found))
        marks = (posixpath.join(folder, name) for folder in folders for name in MANIFESTS)
        return sorted({*found, *(mark for mark in marks if mark in self._entries(posixpath.dirname(mark)).files)})

    def _has(self, folder: str, pattern: str) -> bool:
        """Above what was asked for, look only into a partition's parents, which may not be open to the user."""
        if folder not in self._known and not self._is_partitioned(folder):
            return False
        name, _, inner = pattern.partition("/")
        path = posixpath.join(folder, name)
        try:
            if path not in self._entries(folder).folders:
                return False
            return not inner or bool(fnmatch.filter(map(posixpath.basename, self._entries(path).files), inner))
        except Refused:
            return False

    def _is_partitioned(self, folder: str) -> bool:
        return any(posixpath.dirname(known) == folder and "=" in posixpath.basename(known) for known in self._known)

    def _entries(self, folder: str) -> Entries:
        if folder not in self._known:
            entries = list(self._list_folder(folder))
            self._known[folder] = Entries(
                {entry["name"].rstrip("/") for entry in entries if entry["type"] == "directory"},
                {entry["name"]: entry["size"] for entry in entries if entry["type"] != "directory"},
            )
        return self._known[folder]


def split_glob(pattern: str) -> tuple[str, list[str]]:
    """Return the folder that comes before the first wildcard, and the parts of the path from there on."""
    parts = pattern.split("/")
    plain = list(itertools.takewhile(lambda part: not glob.has_magic(part), parts))
    root = "/" if pattern.startswith("/") else ""
    return "/".join(plain) or root, list(filter(None, parts[len(plain) :]))


def _folder_in(tree: dict[str, Entries], folder: str) -> Entries:
    if folder not in tree:
        tree[folder] = Entries()
        _folder_in(tree, posixpath.dirname(folder)).folders.add(folder)
    return tree[folder]


def has_locally(folder: str, pattern: str) -> bool:
    return any(glob.iglob(os.path.join(glob.escape(folder), pattern)))


def table_faults(paths: Iterable[str], has: Finder = has_locally) -> Iterator[str]:
    """Say which tables these files are part of. The paths start at the root of their file system."""
    seen = set[str]()
    for path in paths:
        if kind_named(path) != "parquet":
            continue
        while (path := os.path.dirname(path)) not in seen:
            seen.add(path)
            for log, kind in LOGS.items():
                if has(path, log):
                    yield (
                        f"{path} is {kind} table, whose files also hold deleted and outdated rows; "
                        "export it as plain Parquet"
                    )
