"""The places that outputs go to, on disk or in a store: what is there, whose it is, and who would read it."""

import contextlib
import fnmatch
import functools
import glob
import hashlib
import os
import posixpath
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

from selector.errors import DataError, UsageError
from selector.files.folders import DOUBTFUL, MANIFESTS, OUTPUT_LOCK, OWN_MARKS, PARTIAL, PROSE, UNFINISHED, files_listed
from selector.files.listings import Listing, split_glob
from selector.files.paths import open_file
from selector.files.sources import Source, is_data
from selector.files.stores import Place
from selector.files.urls import can_be_written, is_remote, local_path, without_secrets

IN_AN_EMPTY_FOLDER = (".", "README", "LICENSE", "lost+found")  # how names start in a new repository or volume
TOP = "top"  # stands for the folder, whose own name might look like a glob


class Step(NamedTuple):
    """One change to what others can see: an output takes its name, or a file goes."""

    path: str
    removes: bool = False


def address_of(folder: str) -> str:
    """Return the same for all the spellings of a folder."""
    if not is_remote(folder):
        return os.path.realpath(local_path(folder)).replace(os.sep, "/")
    place = Place(folder)
    return f"{place.scheme}://{place.filesystem.storage_options.get('host', '')}/{place.path}"


def _kind_at(url: str) -> str | None:
    place = Place(url)
    return place.call(place.kind)


def is_folder_now(path: str | os.PathLike[str]) -> bool:
    return _kind_at(os.fspath(path)) == "directory" if is_remote(path) else os.path.isdir(local_path(path))


def names_in(folder: str) -> list[str]:
    """A remote folder that is not there has none, and the markers that stand for folders are left out."""
    if not is_remote(folder):
        return os.listdir(local_path(folder))
    place = Place(folder)
    entries = place.call(place.entries, place.path) if is_folder_now(folder) else []
    return [posixpath.basename(entry["name"].rstrip("/")) for entry in entries]


def _read(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


def remove(path: str) -> None:
    if not is_remote(path):
        Path(path).unlink(missing_ok=True)
    elif _kind_at(path):
        place = Place(path)
        place.call(place.filesystem.rm_file, place.path)


@contextlib.contextmanager
def locked(path: str | os.PathLike[str], complaint: str, patience: float = 0, stays: bool = True) -> Iterator[None]:
    """Hold a lock on this file, or fail with the complaint after `patience` seconds. The lock ends with its process.

    Unless it `stays`, the file is removed afterwards.
    """
    import filelock

    lock = filelock.FileLock(path, thread_local=False, preserve_lock_file=stays)
    try:
        lock.acquire(timeout=patience)
    except filelock.Timeout:
        raise DataError(complaint) from None
    try:
        yield
    finally:
        if not stays:
            with contextlib.suppress(OSError):  # Windows cannot remove an open file, but filelock does on release
                os.unlink(path)
        lock.release()


class OutputFolder:
    """A folder that a run fills. It must be new, empty or an earlier run's, whose files are then all replaced."""

    def __init__(self, path: str) -> None:
        self.path, self.name = path if is_remote(path) else local_path(path), without_secrets(path)
        self.written: dict[str, str] = {}  # the paths of this run's files, by their names
        self._manifests: dict[str, bytes] = {}
        self._earlier: set[str] = set()  # the names of an earlier run's files
        self._others: set[str] = set()

    def path_of(self, name: str) -> str:
        return (posixpath if is_remote(self.path) else os.path).join(self.path, name)

    @contextlib.contextmanager
    def held(self, is_input: Callable[[str], bool]) -> Iterator[Self]:
        """Make the folder, keep other runs out of it, and refuse it if it is not ours."""
        complaint = f"another run is writing to {self.name}; wait for it, or give another folder"
        with self._made(), locked(self._lock_file(), complaint, stays=False):
            names = set(names_in(self.path))
            self._manifests = self._read_manifests(names)
            self._earlier = names & set().union(*(files_listed(*each) for each in self._manifests.items()))
            self._others = names - self._earlier
            foreign = next(filter(self._is_foreign, sorted(self._others)), None)
            for name in sorted(names if foreign else self._earlier):
                if is_input(self.path_of(name)):
                    raise self._not_ours(name, "which is an input")
            if foreign:
                raise self._not_ours(foreign)
            for name in fnmatch.filter(names, PARTIAL.format("*")):  # left by a run that was killed
                remove(self.path_of(name))
            yield self

    def add(self, path: str) -> None:
        """Note that an output goes into this folder."""
        name = os.path.basename(path)
        if name in self._others:
            raise self._not_ours(name)
        self.written[name] = path

    def all_names(self) -> set[str]:
        return self._earlier | set(self.written)

    def check_unchanged(self) -> None:
        """A store has no locks, so a run on another machine shows only in what it has written."""
        if self._read_manifests(set(names_in(self.path))) != self._manifests:
            raise DataError(f"another run has written to {self.name} meanwhile; run again, or give another folder")

    def first_steps(self) -> list[Step]:
        """Wherever a run is killed, each file is in some list, and no manifest vouches for a mix of old and new."""
        manifests = [name for name in self._manifests if name != UNFINISHED]
        stale = sorted(self._earlier - {*self.written, *MANIFESTS})
        return [Step(self.written[UNFINISHED]), *(Step(self.path_of(name), removes=True) for name in manifests + stale)]

    def last_steps(self) -> list[Step]:
        manifests = [Step(self.written[name]) for name in MANIFESTS if name in self.written and name != UNFINISHED]
        return [*manifests, Step(self.written[UNFINISHED], removes=True)]

    @contextlib.contextmanager
    def _made(self) -> Iterator[None]:
        """A remote folder comes into being with its files."""
        if is_remote(self.path) and _kind_at(self.path) == "file":
            raise UsageError(f"{self.name} is a file, but this output is a folder; choose another name")
        is_new = not is_remote(self.path) and not os.path.isdir(self.path)
        if is_new:
            os.makedirs(self.path, exist_ok=True)
        try:
            yield
        finally:
            if is_new:
                with contextlib.suppress(OSError):  # it is empty only if the run has failed
                    os.rmdir(self.path)

    def _lock_file(self) -> str:
        """That of a remote folder keeps out the runs on this machine."""
        if not is_remote(self.path):
            return os.path.abspath(self.path_of(OUTPUT_LOCK))
        digest = hashlib.sha256(os.fsencode(address_of(self.path))).hexdigest()[:16]
        return os.path.join(tempfile.gettempdir(), f"selector-{digest}.lock")

    def _read_manifests(self, names: set[str]) -> dict[str, bytes]:
        found = {name: _read(self.path_of(name)) for name in MANIFESTS if name in names}
        return {name: data for name, data in found.items() if files_listed(name, data)}

    def _is_foreign(self, name: str) -> bool:
        """Beside our files may lie whatever is not taken for data, and anywhere another folder of ours."""
        if name.startswith(IN_AN_EMPTY_FOLDER) or (self._earlier and not is_data(name)):
            return False
        path = self.path_of(name)
        return not (is_folder_now(path) and set(names_in(path)) & set(OWN_MARKS))

    def _not_ours(self, name: str, why: str = "which no manifest of selector's lists") -> UsageError:
        return UsageError(f"{self.name} holds other files, such as {name}, {why}; give a new or empty folder")


class Reach:
    """Tells whether the next run would find an output, by the folders and globs given for a corpus and its files."""

    def __init__(self, paths: Iterable[str], sources: list[Source]) -> None:
        self._sources = sources
        self._wildcards: dict[str, list[list[str]]] = defaultdict(list)  # by the address of the folder that they are in
        for path in paths:
            if not is_remote(path):
                path = os.path.expanduser(local_path(path)).replace(os.sep, "/")
            top, wildcards = split_glob(path) if glob.has_magic(path) and not os.path.isdir(path) else (path, [])
            if can_be_written(top):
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
            can_be_written(folder)
            and address_of(folder) not in self._wildcards
            and not set(names_in(folder)).isdisjoint(MANIFESTS)
            for folder in {os.path.dirname(source.name) or "." for source in self._sources}
        )


def _is_found(parts: list[str], wildcards: list[str]) -> bool:
    """Search a folder that holds only this file."""
    listing = Listing(lambda _: [], lambda _: [{"name": "/".join([TOP, *parts]), "size": 1}])
    listing.read_tree(TOP)
    if wildcards:
        return bool(listing.matching("/".join([TOP, *wildcards])))
    return bool(listing.data_in(TOP)) and not (DOUBTFUL.fullmatch(parts[-1]) or PROSE.fullmatch(parts[-1]))
