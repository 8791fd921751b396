"""Compress a stream on several threads, as members that a reader joins again. gzip, xz and bzip2 all allow that."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import IO, Any


class MemberWriter:
    """Cuts the stream every `size` bytes, so that neither the workers nor the sizes of the writes change the result."""

    def __init__(self, file: IO[bytes], workers: int, compress: Callable[[Any], bytes], size: int) -> None:
        self._file, self._workers, self._compress, self._size = file, workers, compress, size
        self._filling = bytearray()
        self._waiting: list[bytes | bytearray] = []  # whole members, until they are enough for a thread
        self._waiting_bytes = 0
        self._running: deque[Future[bytes]] = deque()
        self._is_empty = True

    def write(self, data: Any) -> None:
        rest = memoryview(data).cast("B")
        while rest:
            room = self._size - len(self._filling)
            self._filling += rest[:room]
            rest = rest[room:]
            if len(self._filling) == self._size:
                self._cut()

    def write_member(self, data: bytes) -> None:
        """Give the data a member of its own, whatever its size."""
        self._cut()
        self._add(data)

    def finish(self) -> None:
        self._cut()
        if self._is_empty:  # a file without a member is no archive
            self._add(b"")
        if self._waiting:
            self._start()
        while self._running:
            self._file.write(self._running.popleft().result())

    def _cut(self) -> None:
        if self._filling:
            member, self._filling = self._filling, bytearray()
            self._add(member)

    def _add(self, member: bytes | bytearray) -> None:
        self._is_empty = False
        self._waiting.append(member)
        self._waiting_bytes += len(member)
        if self._waiting_bytes >= self._size:
            self._start()

    def _start(self) -> None:
        members, self._waiting, self._waiting_bytes = self._waiting, [], 0
        future: Future[bytes] = Future()

        def work() -> None:
            try:
                future.set_result(b"".join(map(self._compress, members)))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=work, daemon=True).start()  # Ctrl-C would have to wait for a pool's threads
        self._running.append(future)
        while len(self._running) >= self._workers:
            self._file.write(self._running.popleft().result())
