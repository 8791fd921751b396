"""Whether the next run would find an output among a pool's files."""

import functools
import glob
import os
from collections import defaultdict
from collections.abc import Iterable

from selector.files.folders import DOUBTFUL, PROSE
from selector.files.listings import Listing, split_glob
from selector.files.manifests import MANIFESTS
from selector.files.places import address_of, names_in
from selector.files.sources import Source
from selector.files.urls import WEB, is_remote, local_path

TOP = "top"  # stands for the folder, whose own name might look like a glob


class Reach:
    """The folders and globs that were given for a corpus, and the files that it has."""

    def __init__(self, paths: Iterable[str], sources: list[Source]) -> None:
        self._sources = sources
        self._wildcards: dict[str, list[list[str]]] = defaultdict(list)  # by the address of the folder that they are in
        for path in paths:
            if not is_remote(path):
                path = os.path.expanduser(local_path(path)).replace(os.sep, "/")
            top, wildcards = split_glob(path) if glob.has_magic(path) and not os.path.isdir(path) else (path, [])
            if _can_be_written(top):
                self._wildcards[address_of(top).rstrip("/")].append(wildcards)

    def takes_in(self, output: str) -> bool:
        folder, name = os.path.split(output)
        parts = [*address_of(folder).rstrip("/").split("/"), name]
        return any(
            _is_found(parts[depth:], wildcards)
            for depth in range(1, len(parts))
            for wildcards in self._wildcards.get("/".join(parts[:depth]), ())
        )

    @functools.cached_property
    def has_only_outputs(self) -> bool:
        """Then they are all read, and a manifest would not keep one more from being read too."""
        return all(
            _can_be_written(folder)
            and address_of(folder) not in self._wildcards
            and not set(names_in(folder)).isdisjoint(MANIFESTS)
            for folder in {os.path.dirname(source.name) or "." for source in self._sources}
        )


def _can_be_written(path: str) -> bool:
    return not (is_remote(path) and (WEB.match(path) or "::" in path or "?" in path))


def _is_found(parts: list[str], wildcards: list[str]) -> bool:
    """Search a folder that holds only this file."""
    listing = Listing(lambda _: [], lambda _: [{"name": "/".join([TOP, *parts]), "size": 1}])
    listing.read_tree(TOP)
    if wildcards:
        return bool(listing.matching("/".join([TOP, *wildcards])))
    return bool(listing.data_in(TOP)) and not (DOUBTFUL.fullmatch(parts[-1]) or PROSE.fullmatch(parts[-1]))
