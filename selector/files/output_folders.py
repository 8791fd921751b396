"""A folder that a run fills. It must be new, empty or an earlier run's, whose files are then all replaced."""

import contextlib
import fnmatch
import hashlib
import os
import posixpath
import tempfile
from collections.abc import Callable, Iterator
from typing import Self

from selector.errors import DataError, UsageError
from selector.files.locks import locked
from selector.files.manifests import MANIFESTS, MARKS, OUTPUT_LOCK, PARTIAL, UNFINISHED, files_listed
from selector.files.places import Step, address_of, is_folder_now, names_in, place_of, read, remove
from selector.files.sources import is_data
from selector.files.urls import is_remote, local_path, without_secrets

IN_AN_EMPTY_FOLDER = (".", "README", "LICENSE", "lost+found")  # how names start in a new repository or volume


class OutputFolder:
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
        if is_remote(self.path):
            place_of(self.path).check_can_be_folder()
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
        found = {name: read(self.path_of(name)) for name in MANIFESTS if name in names}
        return {name: data for name, data in found.items() if files_listed(name, data)}

    def _is_foreign(self, name: str) -> bool:
        """Beside our files may lie whatever is not taken for data, and anywhere another folder of ours."""
        if name.startswith(IN_AN_EMPTY_FOLDER) or (self._earlier and not is_data(name)):
            return False
        path = self.path_of(name)
        return not (is_folder_now(path) and set(names_in(path)) & set(MARKS))

    def _not_ours(self, name: str, why: str = "which no manifest of selector's lists") -> UsageError:
        return UsageError(f"{self.name} holds other files, such as {name}, {why}; give a new or empty folder")
