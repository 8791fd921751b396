"""A remote file as a stream that can seek, and that goes on from where a connection broke."""

import functools
import io
from abc import abstractmethod
from typing import IO, Any

from selector.errors import DataError
from selector.files.retrying import with_retries
from selector.files.sources import Source

HEAD_BYTES = 16 << 10  # enough to tell the format by
PIECE_BYTES = 1 << 18


class Remote(Source):
    """Each pass over the pool downloads it again, so nothing has to fit on the local disk."""

    has_ranges = True

    @abstractmethod
    def fetch(self, start: int, end: int | None) -> io.BufferedIOBase:
        """Make one attempt at a stream of the bytes from `start`. It may stop before `end`, or go beyond."""

    def open(self, again: bool) -> IO[bytes]:
        return Download(self)  # type: ignore[return-value]

    def check_before_resuming(self) -> None:
        self.check_unchanged()

    def changed(self) -> DataError:
        return DataError(f"{self.name} changed while it was being read; run again once it is complete")


class Download(io.RawIOBase):
    def __init__(self, source: Remote) -> None:
        self._source = source
        self._body: io.BufferedIOBase | None = None
        self._position = 0
        self._last_jump: int | None = None
        self._has_failed = False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._source.has_ranges

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if not self.seekable():
            raise io.UnsupportedOperation(f"the server of {self._source.name} does not send ranges")
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._source.size or 0}
        position = origins[whence] + offset
        if position < 0:
            raise OSError(f"cannot seek before the start of {self._source.name}")
        if position != self._position:
            self._hang_up()
            self._position = self._last_jump = position
        return position

    def readinto(self, buffer: Any) -> int:
        """Fill the buffer, unless the file ends. The count of attempts starts afresh whenever bytes arrive."""
        view = memoryview(buffer).cast("B")
        filled = 0
        while filled < len(view) and not self._is_at_end():
            data = with_retries(functools.partial(self._attempt, len(view) - filled), "read", self._source.name)
            if not data:
                break
            view[filled : filled + len(data)] = data
            filled += len(data)
            self._position += len(data)
        return filled

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _is_at_end(self) -> bool:
        return self._source.size is not None and self._position >= self._source.size

    def _attempt(self, wanted: int) -> bytes:
        try:
            if self._has_failed:
                self._source.check_before_resuming()
            self._has_failed = False
            return self._receive(wanted)
        except Exception:
            self._has_failed = True
            self._hang_up()
            raise

    def _receive(self, wanted: int) -> bytes:
        if self._body:
            data = self._body.read1(min(wanted, PIECE_BYTES))
            if data or self._source.size is None:
                return data
        self._hang_up()
        self._body = self._source.fetch(self._position, self._end_of_request(wanted))
        data = self._body.read1(min(wanted, PIECE_BYTES))
        if not data and self._source.size is not None:
            raise ConnectionError(f"the data stops at byte {self._position:,} of {self._source.size:,}")
        return data

    def _end_of_request(self, wanted: int) -> int | None:
        """A reader that goes straight on gets all the rest. One that jumps gets little more than it asks for."""
        if self._last_jump is not None:
            return self._position + max(wanted, (self._position - self._last_jump) // 4)
        return None if self._position else max(wanted, HEAD_BYTES)

    def _hang_up(self) -> None:
        if self._body:
            self._body.close()
        self._body = None
