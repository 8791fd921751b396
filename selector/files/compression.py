"""gzip, zstd, xz and bzip2: known by their first bytes when read, and by the suffix when written."""

import bz2
import io
import lzma
import re
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import IO, Any

from isal import igzip, igzip_lib

from selector.errors import DataError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FIRST_INPUT_BYTES, INPUT_BYTES = 1 << 13, 1 << 18
# What one thread compresses at a time. For bzip2 it is just under a block.
MEMBER_BYTES = {"gzip": 1 << 20, "xz": 8 << 20, "bzip2": 890_000}
ZSTD_JOB_BYTES = 4 << 20
FAULTS: Any = (OSError, igzip_lib.IsalError, lzma.LZMAError, zstd.ZstdError)


@dataclass(frozen=True)
class Codec:
    name: str
    suffixes: tuple[str, ...]
    magic: bytes
    reader: Callable[[Any], Any]  # what it returns has `read`, which raises EOFError if the data ends early
    writer: Callable[[IO[bytes], int], Any]  # for a number of threads; it returns a `_Compressor`


class _Members:
    """Reads every member. The standard library's files would drop a damaged later one as trailing garbage."""

    def __init__(self, stream: Any, decompressor: Callable[[], Any]) -> None:
        self._stream, self._decompressor = stream, decompressor
        self._member = decompressor()

    def read(self, limit: int) -> bytes:
        while True:
            fresh, starved = b"", False
            if self._member.eof:
                fresh = self._next_start()
                if not fresh:
                    return b""
                self._member = self._decompressor()
            elif self._member.needs_input:
                fresh = self._stream.read(INPUT_BYTES)
                starved = not fresh
            data = self._member.decompress(fresh, limit)
            if data:
                return data
            if starved and not self._member.eof:
                raise EOFError

    def _next_start(self) -> bytes:
        """Return the first bytes of the next member, if there is one. Members may be padded."""
        start = self._member.unused_data.lstrip(b"\0")
        while not start and (more := self._stream.read(INPUT_BYTES)):
            start = more.lstrip(b"\0")
        return start


class _ShortReads(io.RawIOBase):
    """Keeps a reader from running far ahead, since sampling goes by its position in the file."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._position = stream, 0

    def readinto(self, buffer: Any) -> int:
        size = min(FIRST_INPUT_BYTES + self._position // 32, INPUT_BYTES)
        count = self._stream.readinto(memoryview(buffer)[:size])
        self._position += count
        return count


def _gzip_reader(stream: Any) -> Any:
    """Use ISA-L's file, which refuses trailing garbage. Its decompressor fails on a header that spans two reads."""
    return igzip.IGzipFile("", "rb", fileobj=stream)


def _zstd_decompressor() -> Any:
    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31})


class _Compressor(io.BufferedIOBase):
    """A file that must be finished. It ignores flushes, or its bytes would depend on the size of the batches."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.name = file, file.name

    def writable(self) -> bool:
        return True


class MemberWriter(_Compressor):
    """Compresses on several threads, as members that a reader joins again. gzip, xz and bzip2 all allow that.

    It cuts the stream every `size` bytes, so that neither the workers nor the sizes of the writes change the result.
    """

    def __init__(self, file: IO[bytes], workers: int, compress: Callable[[Any], bytes], size: int) -> None:
        super().__init__(file)
        self._workers, self._compress, self._size = workers, compress, size
        self._filling = bytearray()
        self._waiting: list[bytes | bytearray] = []  # whole members, until they are enough for a thread
        self._waiting_bytes = 0
        self._running: deque[Future[bytes]] = deque()
        self._is_empty = True

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        while rest:
            room = self._size - len(self._filling)
            self._filling += rest[:room]
            rest = rest[room:]
            if len(self._filling) == self._size:
                self._cut()
        return memoryview(data).nbytes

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


class _GzipWriter(MemberWriter):
    def write_member(self, data: bytes) -> None:
        """Give the data a member of its own, whatever its size."""
        self._cut()
        self._add(data)


class _ZstdWriter(_Compressor):
    """Writes one frame, since some readers stop after the first. It is the same for any number of threads from 1."""

    def __init__(self, file: IO[bytes], workers: int) -> None:
        settings = zstd.CompressionParameter
        options: dict[int, int] = {settings.checksum_flag: 1}
        if most := settings.nb_workers.bounds()[1]:  # 0 in a build without threads
            options |= {settings.nb_workers: min(workers, most), settings.job_size: ZSTD_JOB_BYTES}
        super().__init__(file)
        self._compressor = zstd.ZstdCompressor(options=options)

    def write(self, data: Any) -> int:
        self._file.write(self._compressor.compress(data))
        return memoryview(data).nbytes

    def finish(self) -> None:
        # Without the first, timing would decide whether a last job that is just full ends the frame.
        for mode in (self._compressor.FLUSH_BLOCK, self._compressor.FLUSH_FRAME):
            self._file.write(self._compressor.flush(mode))


def _gzip(data: bytes) -> bytes:
    return igzip.compress(data, 2, mtime=0)


def _xz(data: bytes) -> bytes:
    """Level 6 with half its dictionary, which halves a thread's memory to 50 MB."""
    return lzma.compress(data, filters=[{"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 4 << 20}])


CODECS = [
    Codec(
        "gzip",
        (".gz", ".gzip"),
        rb"\x1f\x8b",
        _gzip_reader,
        lambda file, workers: _GzipWriter(file, workers, _gzip, MEMBER_BYTES["gzip"]),
    ),
    Codec(
        "zstd",
        (".zst", ".zstd"),
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
        lambda stream: _Members(stream, _zstd_decompressor),
        _ZstdWriter,
    ),
    Codec(
        "xz",
        (".xz",),
        rb"\xfd7zXZ\x00",
        lambda stream: _Members(stream, lzma.LZMADecompressor),
        lambda file, workers: MemberWriter(file, workers, _xz, MEMBER_BYTES["xz"]),
    ),
    Codec(
        "bzip2",
        (".bz2",),
        rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
        lambda stream: _Members(stream, bz2.BZ2Decompressor),
        lambda file, workers: MemberWriter(file, workers, bz2.compress, MEMBER_BYTES["bzip2"]),
    ),
]


def codec_named(name: str) -> Codec | None:
    return next((codec for codec in CODECS if name.lower().endswith(codec.suffixes)), None)


def without_codec(name: str) -> str:
    return name.rpartition(".")[0] if codec_named(name) else name


def codec_of(start: bytes) -> Codec | None:
    return next((codec for codec in CODECS if re.match(codec.magic, start)), None)


class Decompressed(io.RawIOBase):
    """The bytes of all of a stream's members, with errors that name it."""

    def __init__(self, stream: Any, codec: Codec, name: str) -> None:
        self._reader, self._codec, self._name = codec.reader(_ShortReads(stream)), codec, name

    def readinto(self, buffer: Any) -> int:
        filled = 0
        try:
            while filled < len(buffer) and (data := self._reader.read(len(buffer) - filled)):
                buffer[filled : filled + len(data)] = data
                filled += len(data)
        except EOFError:
            raise DataError(
                f"{self._name} is truncated: its {self._codec.name} data ends early; get a new copy"
            ) from None
        except FAULTS as error:
            raise DataError(f"{self._name} is corrupt {self._codec.name} ({error}); get a new copy") from error
        return filled
