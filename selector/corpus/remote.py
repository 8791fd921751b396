"""URLs, through fsspec. Each pass over the pool downloads it again, so nothing has to fit on the local disk."""

import contextlib
import io
import re
from collections.abc import Iterator
from typing import IO, Any

from selector.corpus.sources import Source, is_data
from selector.errors import DataError, SelectorError


class Remote(Source):
    def __init__(self, filesystem: Any, path: str, name: str) -> None:
        self._filesystem, self._path, self.name = filesystem, path, name
        self.version = self.current_version()
        self.size = self.version[0]

    def current_version(self) -> tuple[Any, ...]:
        with _explained(self.name):
            info = self._filesystem.info(self._path)
        return tuple(info.get(key) for key in ("size", "ETag", "etag", "mtime", "Last-Modified"))

    def open(self, again: bool) -> IO[bytes]:
        streaming = {"block_size": 0} if "http" in self._filesystem.protocol else {}  # servers need not allow ranges
        with _explained(self.name):
            return _Download(self._filesystem.open(self._path, "rb", **streaming), self.name)  # type: ignore[return-value]


class _Download(io.RawIOBase):
    def __init__(self, file: Any, name: str) -> None:
        self._file, self._name, self._position = file, name, 0

    def readinto(self, buffer: Any) -> int:
        filled = 0
        with _explained(self._name):
            while filled < len(buffer) and (data := self._file.read(len(buffer) - filled)):
                buffer[filled : filled + len(data)] = data
                filled += len(data)
        self._position += filled
        return filled

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        super().close()
        self._file.close()


def find_remote(url: str) -> list[Source]:
    import fsspec

    name = without_secrets(url)
    with _explained(name):
        if url.startswith(("http://", "https://")):  # `?` and `*` are not wildcards here, and there are no folders
            import aiohttp

            patience = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=300)
            return [Remote(fsspec.filesystem("http", client_kwargs={"timeout": patience}), url, name)]
        filesystem, path = fsspec.core.url_to_fs(url)
        if filesystem.isdir(path):
            paths = [p for p in filesystem.find(path) if all(map(is_data, p.removeprefix(path).strip("/").split("/")))]
        else:
            paths = [path] if filesystem.exists(path) else list(filter(filesystem.isfile, filesystem.glob(path)))
    if not paths:
        raise DataError(f"{name}: no such file or folder; check the URL")
    return [Remote(filesystem, path, filesystem.unstrip_protocol(path)) for path in sorted(paths)]


def without_secrets(text: str) -> str:
    """Passwords and signed queries stay out of messages."""
    return re.sub(r"(https?://[^\s?#]*)[?#][^\s']*", r"\1", re.sub(r"(?<=://)[^/\s]*@", "", text))


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except SelectorError:
        raise
    except Exception as error:  # each plug-in has errors of its own
        reason = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
        raise DataError(f"cannot read {name}: {without_secrets(str(reason)) or type(reason).__name__}") from error
