"""Outputs that appear together and whole, or not at all."""

import contextlib
import hashlib
import io
import itertools
import os
import posixpath
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import IO, TYPE_CHECKING, Any, Self

from selector.errors import UsageError
from selector.files.compression import codec_named
from selector.files.folders import LISTING, MANIFESTS, PARTIAL, UNFINISHED, listing_of
from selector.files.paths import status_of
from selector.files.places import OutputFolder, Reach, Step, address_of, is_folder_now, remove
from selector.files.signatures import check_name, name_of
from selector.files.sources import Source
from selector.files.stores import Place
from selector.files.urls import is_remote, local_path, without_secrets

if TYPE_CHECKING:
    from selector.files.hub import Commit

Destination = str | os.PathLike[str] | IO[bytes]
STDOUT = "-"

BUCKETS = ("s3", "gs", "gcs", "abfs")  # they have no real folders, and show an object only once it is whole


class Outputs:
    """Files are written under hidden names, and renamed when the `with` block ends without an error.

    Those that go to a URL are written to temporary files, and uploaded then.
    """

    def __init__(self, inputs: Iterable[os.stat_result] = (), run: str | None = None, workers: int = 1) -> None:
        """A `run` has the same hidden names each time, and so replaces those that it left when it was killed.

        Each file is compressed on up to `workers` threads.
        """
        self._workers = workers
        self._run = run or secrets.token_hex()
        self._inputs = {_identity(status) for status in inputs if stat.S_ISREG(status.st_mode)}
        self._claimed: set[object] = set()
        self._open = contextlib.ExitStack()
        self._held = contextlib.ExitStack()
        self._folders: dict[str, OutputFolder] = {}  # by their addresses
        self._pools: list[Reach] = []
        self._paths: list[str] = []  # of the outputs that wait for their names
        self._renames: dict[str, tuple[str, str]] = {}  # for those on disk, the hidden name and the real one
        self._uploads: Uploads | None = None

    def open(self, destination: Destination) -> IO[bytes]:
        """The suffix chooses the compression. A file that is already open is used as it is."""
        if isinstance(destination, io.TextIOBase):
            raise UsageError("an output must be open for bytes, not text; use the mode 'wb', or sys.stdout.buffer")
        if not isinstance(destination, str | os.PathLike):
            return destination
        return self._open.enter_context(self.open_briefly(os.fspath(destination)))

    def open_as(self, destination: Destination, what: str, *formats: str) -> IO[bytes]:
        """Open an output that can be in these formats, unless its name says another."""
        file = self.open(destination)
        check_name(name_of(file), what, *formats)
        return file

    def open_summary(self, destination: Destination) -> IO[bytes]:
        return self.open_as(destination, "a summary", "json", "text")

    def open_model(self, destination: Destination) -> IO[bytes]:
        return self.open_as(destination, "a model", "model", "zip")

    def open_briefly(self, path: str) -> contextlib.AbstractContextManager[IO[bytes]]:
        """Open an output that is closed after a `with` block of its own. It still appears with the others."""
        name = "standard output" if path == STDOUT else without_secrets(path)
        if path.endswith("/"):
            raise _not_a_file(name)
        if is_remote(path):
            return open_reserved(self._stage(path), name, self._workers)
        path = local_path(path)
        with _naming(name):
            return _writer(self._create(path, name), name, self._workers)

    def reserve(self, path: str) -> str:
        """The hidden name of an output that `open_reserved` will write, perhaps in another process."""
        if is_remote(path):
            return self._stage(path)
        path = local_path(path)
        with _naming(path):
            os.close(self._create(path, path))
        if path not in self._renames:
            raise UsageError(f"{path} is not a regular file; remove it")
        return self._renames[path][0]

    def claim_folder(self, path: str | os.PathLike[str]) -> OutputFolder:
        """Take a folder, before any output in it is opened. What an earlier run wrote there goes when those appear."""
        path = os.fspath(path)
        if path == STDOUT:
            raise UsageError("this output is a folder, and cannot go to standard output")
        address = address_of(path)
        if address not in self._folders:
            held = OutputFolder(path).held(lambda file: self._is_input(status_of(file)))
            self._folders[address] = self._held.enter_context(held)
        return self._folders[address]

    def keep_out_of(self, searched: Sequence[str], sources: list[Source]) -> None:
        """Refuse the outputs that would join these sources, which a search of these folders and globs has found.

        Those in a folder of their own are passed over by such a search.
        """
        if searched:
            self._pools.append(Reach(searched, sources))

    def _note(self, path: str) -> None:
        folder = self._folders.get(address_of(os.path.dirname(path))) if self._folders else None
        if folder:
            folder.add(path)
        for pool in self._pools:
            if pool.takes_in(path) and (not folder or pool.has_only_outputs):
                raise UsageError(
                    f"{without_secrets(path)} would be read as part of the pool next time; write it elsewhere"
                )
        self._paths.append(path)

    def _hidden_name(self, path: str) -> str:
        return PARTIAL.format(hashlib.sha256(os.fsencode(self._run + path)).hexdigest()[:16])

    def _is_input(self, status: os.stat_result | None) -> bool:
        return status is not None and _identity(status) in self._inputs

    def _claim(self, key: object, status: os.stat_result | None, name: str) -> None:
        if self._is_input(status):
            raise UsageError(f"{name} is an input, so it cannot be an output; choose another name")
        if key in self._claimed and key != os.devnull:
            raise UsageError(f"two outputs go to {name}; give each its own file")
        self._claimed.add(key)

    def _stage(self, url: str) -> str:
        """Return the local file that will be uploaded to the URL."""
        place = Place(url)
        status = place.status(place.path)
        self._claim(status, status, place.name)
        self._note(url)
        self._uploads = self._uploads or Uploads()
        return self._uploads.add(place, self._hidden_name(url))

    def _create(self, path: str, name: str) -> int:
        status = os.fstat(sys.stdout.fileno()) if path == STDOUT else status_of(path)
        real = path if path == STDOUT else os.path.realpath(path)
        self._claim(real, status, name)
        if path == STDOUT:
            sys.stdout.flush()
            return os.dup(sys.stdout.fileno())
        if status and (not stat.S_ISREG(status.st_mode) or path.startswith(("/dev/std", "/dev/fd/", "/proc/"))):
            return os.open(path, os.O_WRONLY | os.O_APPEND)
        partial = os.path.join(os.path.dirname(real), self._hidden_name(real))
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial)
        self._note(path)
        self._renames[path] = partial, real
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o666)
        if status:
            shutil.copymode(real, partial)
        return descriptor

    def commit(self) -> None:
        for folder in self._folders.values():
            if not folder.written.keys() & MANIFESTS:
                self._write(folder.path_of(LISTING), listing_of(folder.written))
            self._write(folder.path_of(UNFINISHED), listing_of(folder.all_names()))
        self._open.close()
        steps = self._steps()
        if self._uploads:  # first, as the likelier to fail
            self._uploads.commit([step for step in steps if is_remote(step.path)], self._folders.values())
        for path, removes in (step for step in steps if not is_remote(step.path)):
            if removes:
                remove(path)
            else:
                os.replace(*self._renames[path])
                del self._renames[path]

    def _write(self, path: str, data: bytes) -> None:
        with self.open_briefly(path) as file:
            file.write(data)

    def _steps(self) -> list[Step]:
        first = [step for folder in self._folders.values() for step in folder.first_steps()]
        last = [step for folder in self._folders.values() for step in folder.last_steps()]
        placed = {*first, *last}
        return [*first, *(step for step in map(Step, self._paths) if step not in placed), *last]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        with self._held:
            try:
                if not error:
                    self.commit()
            finally:
                self._remove_partials()  # before closing, which may wait for a pipe
                with contextlib.suppress(OSError):  # the first error is the one to report
                    self._open.__exit__(kind, error, traceback)
                self._remove_partials()  # Windows could not while they were open
                if self._uploads:
                    self._uploads.close()

    def _remove_partials(self) -> None:
        for partial, _ in self._renames.values():
            with contextlib.suppress(OSError):
                os.unlink(partial)


def remove_partial_files(folder: Path) -> None:
    """Remove what a killed run was writing, at any depth. No other run may be using the folder."""
    for litter in folder.rglob(PARTIAL.format("*")):
        litter.unlink()


def open_reserved(partial: str, name: str, workers: int = 1) -> contextlib.AbstractContextManager[IO[bytes]]:
    return _writer(os.open(partial, os.O_WRONLY | os.O_TRUNC), name, workers)


@contextlib.contextmanager
def _writer(descriptor: int, name: str, workers: int) -> Iterator[IO[bytes]]:
    with io.BufferedWriter(_Named(descriptor, name), 1 << 16) as file:
        if codec := codec_named(name):
            compressed = codec.writer(file, workers)
            yield compressed
            compressed.finish()  # but not after an error, which should not wait for that
        else:
            yield file


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from None


class _Named(io.FileIO):
    """Says which file a failed write was for."""

    def __init__(self, descriptor: int, name: str) -> None:
        super().__init__(descriptor, "w")
        self.name = self._shown = name
        if is_remote(name):
            self._shown = f"the temporary copy of {name} in {tempfile.gettempdir()} (TMPDIR moves it)"

    def write(self, data: Any) -> int:
        with _naming(self._shown):
            return super().write(data)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


@dataclass(frozen=True)
class Upload:
    local: str
    place: Place
    hidden: str  # a path beside the place

    def send(self, path: str) -> None:
        self.place.call(self.place.filesystem.put_file, self.local, path)

    def publish(self) -> None:
        self.place.call(self.place.filesystem.mv, self.hidden, self.place.path)


class Uploads:
    """Files go up under hidden names and are then renamed, unless their store can show them all at once."""

    def __init__(self) -> None:
        self._staging = tempfile.TemporaryDirectory(prefix="selector-")
        self._numbers = itertools.count()
        self._uploads: dict[str, Upload] = {}  # by URL
        self._checked_folders: set[str] = set()
        self._unpublished: dict[str, Upload] = {}
        self._commits: dict[tuple[str, str, str], Commit] = {}

    def add(self, place: Place, hidden_name: str) -> str:
        """Check what can be checked before the long work, and return the empty local file to write."""
        local = os.path.join(self._staging.name, f"{next(self._numbers)}-{posixpath.basename(place.path)[-50:]}")
        open(local, "xb").close()
        if place.is_repository:
            commit, path = self._commit_for(place)
            if commit.is_folder(path):
                raise _not_a_file(place.name)
            commit.add(path, local)
            return local
        if is_folder_now(place.url):
            raise _not_a_file(place.name)
        upload = Upload(local, place, posixpath.join(posixpath.dirname(place.path), hidden_name))
        folder = posixpath.dirname(place.url)
        if folder not in self._checked_folders:
            place.call(_check_writable, upload)
            self._checked_folders.add(folder)
        self._uploads[place.url] = upload
        return local

    def _commit_for(self, place: Place) -> tuple["Commit", str]:
        """Return it with the place's path in the repository."""
        from selector.files.hub import Commit

        found = place.call(place.filesystem.resolve_path, place.path)
        branch = found.repo_type, found.repo_id, found.revision
        if branch not in self._commits:
            self._commits[branch] = Commit(place)
        return self._commits[branch], found.path_in_repo

    def commit(self, steps: list[Step], folders: Iterable[OutputFolder]) -> None:
        """Upload all, and then take the steps in order. A repository takes only the last for each file, all at once."""
        uploads = list(self._uploads.values())
        if len(steps) == len(uploads) == 1 and uploads[0].place.scheme in BUCKETS:
            uploads[0].send(uploads[0].place.path)
            return
        for url, removes in dict(steps).items():
            if removes and Place(url).is_repository:
                commit, path = self._commit_for(Place(url))
                commit.remove(path)
        for commit in self._commits.values():
            commit.upload()
        for url, upload in self._uploads.items():
            self._unpublished[url] = upload
            upload.send(upload.hidden)
        for folder in folders:
            folder.check_unchanged()
        for commit in self._commits.values():
            commit.publish()
        for url, removes in steps:
            if removes and not Place(url).is_repository:
                remove(url)
            elif not removes and url in self._uploads:
                self._uploads[url].publish()
                del self._unpublished[url]

    def close(self) -> None:
        try:
            for upload in self._unpublished.values():
                with contextlib.suppress(Exception):  # the first error is the one to report
                    upload.place.filesystem.rm_file(upload.hidden)
        finally:
            self._staging.cleanup()


def _check_writable(upload: Upload) -> None:
    """Buckets get no trial file, which would need the right to delete."""
    place, filesystem = upload.place, upload.place.filesystem
    if place.scheme == "hf":
        filesystem.resolve_path(place.path)
    elif place.scheme in BUCKETS:
        with contextlib.suppress(PermissionError):  # one may be allowed only a part of a bucket
            filesystem.info(place.path.partition("/")[0])
    else:
        filesystem.makedirs(posixpath.dirname(place.path), exist_ok=True)
        filesystem.put_file(upload.local, upload.hidden)
        filesystem.rm_file(upload.hidden)


def _not_a_file(name: str) -> UsageError:
    return UsageError(f"{name} names a folder, but this output is one file")
