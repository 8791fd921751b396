"""Repositories on the Hugging Face Hub.

The Hub allows few calls of its API, and its fsspec plug-in lists a folder to learn about one file. So the plug-in only
parses URLs here. A folder is listed once, at one commit, and its files are downloaded from that commit.
"""

import functools
import posixpath
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, hf_hub_url
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.hf_api import RepoFile, RepoFolder
from huggingface_hub.utils import build_hf_headers

from selector.errors import DataError
from selector.files.listings import Listing, split_glob
from selector.files.sources import Source
from selector.files.stores import MARKS, Place, Store
from selector.files.web import WebFile


class Repository:
    """The repository and revision that a store's URL is in. Its paths are from the repository's root."""

    def __init__(self, store: Store, heads: dict[tuple[str, ...], str]) -> None:
        self._store = store
        self._api = HfApi(store.filesystem.endpoint, store.filesystem.token)
        self._store.call(store.filesystem.invalidate_cache, store.path)  # it may remember that it had no access
        found = self._store.call(store.filesystem.resolve_path, store.path)
        self._path = found.path_in_repo
        self._root = found.unresolve().removesuffix(self._path).rstrip("/")
        self._branch = {"repo_id": found.repo_id, "repo_type": found.repo_type, "revision": found.revision}
        branch = tuple(self._branch.values())
        if branch not in heads:
            heads[branch] = self._store.call(self._api.repo_info, expand=["sha"], **self._branch).sha
        self._snapshot = self._branch | {"revision": heads[branch]}

    def sources(self) -> list[Source]:
        """Return the URL's file, or the data in its folder or the matches of its glob, in name order."""
        path, (top, wildcards) = self._path, split_glob(self._path)
        if path and not wildcards:
            entry = self._listed(posixpath.dirname(path)).get(path)
            if not isinstance(entry, RepoFolder):
                return [self._source(entry)] if entry else []
        entries = self._listed(top, recursive=True)
        if isinstance(entries.get(path), RepoFile):  # its name only looks like a glob
            return [self._source(entries[path])]
        files = [_as_info(entry) for entry in entries.values() if isinstance(entry, RepoFile)]
        listing = Listing(lambda folder: map(_as_info, self._listed(folder).values()), lambda _: files)
        listing.read_tree(top)
        names = listing.matching(path) if wildcards and path not in entries else listing.data_in(path)
        return [self._source(entries[name]) for name in listing.with_marks(names)]

    def _listed(self, folder: str, recursive: bool = False) -> dict[str, Any]:
        filesystem = self._store.filesystem
        return self._store.call(_tree, filesystem.endpoint, filesystem.token, folder, recursive, **self._snapshot)

    def _source(self, file: RepoFile) -> "HubFile":
        url = hf_hub_url(filename=file.path, endpoint=self._api.endpoint, **self._snapshot)
        return HubFile(self._store, f"{self._root}/{file.path}", url, file)


class Commit(Repository):
    """The outputs that go to one branch."""

    def __init__(self, place: Place) -> None:
        super().__init__(place, {})
        self._files: dict[str, str] = {}  # the local files, by their paths in the repository
        self._checked: set[tuple[str, str]] = set()
        self._additions: list[CommitOperationAdd] = []
        self._deletions: list[CommitOperationDelete] = []

    def is_folder(self, path: str) -> bool:
        """This goes down from the root, so that a new folder costs no listing."""
        parent = posixpath.dirname(path)
        return not path or (self.is_folder(parent) and isinstance(self._listed(parent).get(path), RepoFolder))

    def add(self, path: str, local: str) -> None:
        """`local` is still empty. One file of each folder and suffix is tried now, since each costs a call."""
        kind = posixpath.dirname(path), posixpath.splitext(path)[1]
        if kind not in self._checked:
            self._checked.add(kind)
            self._offer({path: local})
        self._files[path] = local

    def remove(self, path: str) -> None:
        self._files.pop(path, None)
        if self.is_folder(parent := posixpath.dirname(path)) and path in self._listed(parent):
            self._deletions.append(CommitOperationDelete(path))

    def upload(self) -> None:
        self._additions = self._offer(self._files)

    def publish(self) -> None:
        message, operations = "Add the output of selector", [*self._deletions, *self._additions]
        self._store.call(self._api.create_commit, operations=operations, commit_message=message, **self._branch)

    def _offer(self, files: dict[str, str]) -> list[CommitOperationAdd]:
        """Upload the large files, and refuse those that a commit would drop in silence."""
        additions = [CommitOperationAdd(path, local) for path, local in files.items()]
        self._store.call(self._api.preupload_lfs_files, additions=additions, free_memory=False, **self._branch)
        for addition in additions:
            if addition._should_ignore:  # noqa: SLF001 (the client has no public way to tell)
                raise DataError(
                    f"cannot write hf://{self._root}/{addition.path_in_repo}: the repository's .gitignore excludes it, "
                    "so nothing was committed; change that file, or choose another name"
                )
        return additions


@functools.lru_cache(maxsize=64)  # what is at a commit never changes
def _tree(endpoint: str, token: str | None, folder: str, recursive: bool, **snapshot: Any) -> dict[str, Any]:
    entries = HfApi(endpoint, token).list_repo_tree(path_in_repo=folder, recursive=recursive, **snapshot)
    try:
        return {entry.path: entry for entry in entries}
    except EntryNotFoundError:
        return {}


def _as_info(entry: RepoFile | RepoFolder) -> dict[str, Any]:
    size, kind = (entry.size, "file") if isinstance(entry, RepoFile) else (0, "directory")
    return {"name": entry.path, "size": size, "type": kind}


class HubFile(WebFile):
    """A file at a commit, which cannot change."""

    def __init__(self, store: Store, path: str, url: str, listed: RepoFile) -> None:
        self._url, self._store = url, store  # whose pickle has no token
        self.name, self.size, self.status = f"hf://{path}", listed.size, store.status(path)
        self.version = listed.size, *[None] * (len(MARKS) - 1), listed.blob_id

    def current_version(self) -> tuple[Any, ...]:
        return self.version

    def _authorization(self) -> str | None:
        return build_hf_headers(token=self._store.filesystem.token).get("authorization")
