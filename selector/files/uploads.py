"""Remote outputs. Each is written to a temporary file, and all are uploaded once the run has succeeded."""

import contextlib
import functools
import itertools
import os
import posixpath
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from selector.errors import UsageError
from selector.files.places import Step
from selector.files.retrying import with_retries
from selector.files.stores import Store
from selector.files.urls import WEB, without_secrets

if TYPE_CHECKING:
    from selector.files.hub import Commit

BUCKETS = ("s3", "gs", "gcs", "abfs")  # they have no real folders, and show an object only once it is whole


class Place(Store):
    """A URL that an output may go to."""

    def __init__(self, url: str) -> None:
        if WEB.match(url) or "::" in url or "?" in url:
            raise UsageError(
                f"cannot write {without_secrets(url)}: an output cannot go to HTTP, or to a URL with :: or ?; "
                "give a path, or a store's plain URL such as s3://bucket/name"
            )
        super().__init__(url)
        self.path = self.path.rstrip("/") or self.path

    def do(self, action: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        return with_retries(functools.partial(action, *arguments, **keywords), "write", self.name)

    def is_folder(self) -> bool:
        return self.do(self.kind) == "directory"

    def check_can_be_folder(self) -> None:
        if self.do(self.kind) == "file":
            raise UsageError(f"{self.name} is a file, but this output is a folder; choose another name")

    def names(self) -> list[str]:
        """Return the names in this folder, without the markers that stand for folders."""
        entries = self.do(self.entries, self.path) if self.is_folder() else []
        return [posixpath.basename(entry["name"].rstrip("/")) for entry in entries]

    def remove(self) -> None:
        if self.do(self.kind):
            self.do(self.filesystem.rm_file, self.path)


@dataclass(frozen=True)
class Upload:
    local: str
    place: Place
    hidden: str  # a path beside the place

    def send(self, path: str) -> None:
        self.place.do(self.place.filesystem.put_file, self.local, path)

    def publish(self) -> None:
        self.place.do(self.place.filesystem.mv, self.hidden, self.place.path)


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
            self._add_to_commit(place, local)
            return local
        if place.is_folder():
            raise _not_a_file(place)
        upload = Upload(local, place, posixpath.join(posixpath.dirname(place.path), hidden_name))
        folder = posixpath.dirname(place.url)
        if folder not in self._checked_folders:
            place.do(_check_writable, upload)
            self._checked_folders.add(folder)
        self._uploads[place.url] = upload
        return local

    def _add_to_commit(self, place: Place, local: str) -> None:
        commit, path = self._commit_for(place)
        if commit.is_folder(path):
            raise _not_a_file(place)
        commit.add(path, local)

    def _commit_for(self, place: Place) -> tuple["Commit", str]:
        """Return it with the place's path in the repository."""
        from selector.files.hub import Commit

        found = place.do(place.filesystem.resolve_path, place.path)
        branch = found.repo_type, found.repo_id, found.revision
        if branch not in self._commits:
            self._commits[branch] = Commit(place)
        return self._commits[branch], found.path_in_repo

    def commit(self, steps: list[Step], last_check: Callable[[], None]) -> None:
        """Upload all, and then take the steps in order. A repository takes only the last for each file, all at once."""
        uploads = list(self._uploads.values())
        if len(steps) == len(uploads) == 1 and uploads[0].place.scheme in BUCKETS:
            uploads[0].send(uploads[0].place.path)
            return
        removed = {step.path: Place(step.path) for step in steps if step.removes}
        for url, removes in dict(steps).items():
            if removes and removed[url].is_repository:
                commit, path = self._commit_for(removed[url])
                commit.remove(path)
        for commit in self._commits.values():
            commit.upload()
        for url, upload in self._uploads.items():
            self._unpublished[url] = upload
            upload.send(upload.hidden)
        last_check()
        for commit in self._commits.values():
            commit.publish()
        for url, removes in steps:
            if removes and not removed[url].is_repository:
                removed[url].remove()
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


def _not_a_file(place: Place) -> UsageError:
    return UsageError(f"{place.name} names a folder, but this output is one file")
