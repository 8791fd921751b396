"""Object stores and other file systems, through their fsspec plug-ins."""

import functools
import glob
import hashlib
import os
import posixpath
import stat
import threading
from collections.abc import Callable
from typing import IO, Any

from selector.errors import SelectorError, UsageError
from selector.files.listings import Listing
from selector.files.remote import Body, Failure, Remote, with_retries
from selector.files.urls import WEB, can_be_written, check_password, is_remote, local_path, without_secrets

BLOCK_BYTES = 4 << 20  # the most that one request asks for, and so the most that a broken connection loses
FLAT_STORES = ("s3", "gs", "gcs")  # their `find` is one listing of keys, which fails or is whole
MARKS = ("size", "ETag", "etag", "mtime", "Last-Modified")  # work directories hold these, in this order
FURTHER_MARKS = ("blob_id", "created", "modify")  # of the Hub, memory and FTP


class Store:
    """The file system of a URL. Each thread has its own, since their caches of listings are not safe to share."""

    verb = "read"  # what a failure says that we cannot do

    def __init__(self, url: str) -> None:
        self.url, self.name = url, without_secrets(url)
        self._local = threading.local()
        check_password(url)
        for link in filter(is_remote, url.split("::")):
            _check_scheme(link.partition("://")[0], self.name)
        self.path: str = with_retries(self._connect, "open", self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.url,)

    def _connect(self) -> str:
        import fsspec

        self._local.filesystem, path = fsspec.core.url_to_fs(self.url)
        return path

    @property
    def filesystem(self) -> Any:
        if not hasattr(self._local, "filesystem"):
            self._connect()
        return self._local.filesystem

    @property
    def scheme(self) -> str:
        """The same for all the spellings of one scheme, such as s3 and s3a."""
        protocol = self.filesystem.protocol
        return protocol if isinstance(protocol, str) else protocol[0]

    @property
    def is_repository(self) -> bool:
        return self.scheme == "hf" and not self.path.startswith("buckets/")

    def kind(self) -> str | None:
        """Return "file" or "directory", or None if nothing is at the URL."""
        self.filesystem.invalidate_cache(self.path)
        try:
            if self.scheme == "ftp":  # whose `info` looks in this listing
                self.entries(posixpath.dirname(self.path))
            info = self.filesystem.info(self.path)
        except FileNotFoundError as error:
            if Failure(error).may_pass():  # some plug-ins say so of a server that is only busy
                raise
            return None
        is_marker = info["size"] == 0 and self.filesystem.isdir(self.path)
        return "directory" if is_marker else info["type"]

    def entries(self, folder: str) -> list[dict[str, Any]]:
        """Make one attempt to list a folder. The FTP plug-in gives an empty list if it fails, but does not cache it."""
        entries = self.filesystem.ls(folder, detail=True)
        if self.scheme == "ftp" and not entries and folder not in self.filesystem.dircache:
            raise ConnectionError(f"the server did not list {folder}")
        return [entry for entry in entries if entry["name"].strip("/") != folder.strip("/")]

    def data_files(self) -> list[str]:
        """Return the paths of the file, or of the data in the folder or the matches of the glob, in name order."""
        self.filesystem.invalidate_cache()
        kind = self.call(self.kind)
        list_folder = functools.partial(self.call, self.entries)
        listing = Listing(list_folder, self._files_below if self.scheme in FLAT_STORES else None)
        if kind == "directory":
            return listing.with_marks(listing.data_in(self.path))
        if kind:
            return [self.path]
        return listing.with_marks(listing.matching(self.path)) if glob.has_magic(self.path) else []

    def _files_below(self, folder: str) -> list[dict[str, Any]]:
        return list(self.call(self.filesystem.find, folder, detail=True).values())

    def call(self, action: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        return with_retries(functools.partial(action, *arguments, **keywords), self.verb, self.name)

    def status(self, path: str) -> os.stat_result | None:
        """Return a stand-in for a local file's status, by which `Outputs` knows a remote input when it meets one."""
        inner = self.url.rpartition("::")[2]
        if WEB.match(inner):  # which no output can go to
            return None
        if not is_remote(inner):
            local = path if inner == self.url else local_path(inner)
            return os.stat(local) if os.path.isfile(local) else None
        if inner != self.url:  # an archive or a cache, over the file that the last link names
            store = Store(inner)
            return store.status(store.path)
        place: object = path
        if self.is_repository:  # where the revision may be left out
            found = with_retries(lambda: self.filesystem.resolve_path(path), "reach", self.name)
            place = found.repo_type, found.repo_id, found.revision, found.path_in_repo
        address = repr((self.scheme, self.filesystem.storage_options.get("host"), place))
        inode = int.from_bytes(hashlib.sha256(address.encode()).digest()[:7])
        return os.stat_result((stat.S_IFREG, inode, -1, *[0] * 7))


class StoredFile(Remote):
    def __init__(self, store: Store, path: str) -> None:
        self._store, self._path = store, path
        self.name = without_secrets(store.filesystem.unstrip_protocol(path))
        self.has_secret = store.name != store.url
        self.version = with_retries(self._listed_version, "read", self.name)
        self.size = self.version[0]
        self.has_ranges = self.size is not None
        self.status = store.status(path)

    def _listed_version(self) -> tuple[Any, ...]:
        info = self._store.filesystem.info(self._path)
        return *map(info.get, MARKS), *(info[key] for key in FURTHER_MARKS if key in info)

    def current_version(self) -> tuple[Any, ...]:
        def fresh_version() -> tuple[Any, ...]:
            self._store.filesystem.invalidate_cache(self._path)
            return self._listed_version()

        return with_retries(fresh_version, "read", self.name)

    def open(self, again: bool) -> IO[bytes]:
        self.check_unchanged()
        return super().open(again)

    def fetch(self, start: int, end: int | None) -> Body:
        end = end if self.has_ranges else None
        with self._store.filesystem.open(self._path, "rb", cache_type="none") as file:
            while start != end:
                if file.tell() != start:
                    file.seek(start)
                wanted = BLOCK_BYTES if end is None else min(end - start, BLOCK_BYTES)
                if not (block := file.read(wanted)):
                    return
                if len(block) > wanted:
                    raise ValueError("the server does not send the ranges that it is asked for")
                yield block
                start += len(block)


def _check_scheme(scheme: str, name: str) -> None:
    import fsspec

    try:
        fsspec.get_filesystem_class(scheme)
    except ValueError:
        raise UsageError(
            f"{name}: the scheme {scheme}:// is unknown; check it, or install its fsspec plug-in"
        ) from None
    except ImportError as error:
        raise SelectorError(f"{name} needs an fsspec plug-in: {error}") from None


class Place(Store):
    """A URL that an output may go to."""

    verb = "write"

    def __init__(self, url: str) -> None:
        if not can_be_written(url):
            raise UsageError(
                f"cannot write {without_secrets(url)}: an output cannot go to HTTP, or to a URL with :: or ?; "
                "give a path, or a store's plain URL such as s3://bucket/name"
            )
        super().__init__(url)
        self.path = self.path.rstrip("/") or self.path
