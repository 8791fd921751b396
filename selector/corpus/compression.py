"""gzip, zstd, xz and bzip2: known by their first bytes when read, and by the suffix when written."""

import bz2
import io
import lzma
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

from isal import igzip, igzip_lib

from selector.errors import DataError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

INPUT_BYTES = 1 << 18
FAULTS: Any = (OSError, igzip_lib.IsalError, lzma.LZMAError, zstd.ZstdError)


@dataclass(frozen=True)
class Codec:
    name: str
    suffixes: tuple[str, ...]
    magic: bytes
    decompressor: Callable[[], Any]
    writer: Callable[[IO[bytes]], Any]


CODECS = [
    Codec(
        "gzip",
        (".gz", ".gzip"),
        rb"\x1f\x8b",
        lambda: igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP),
        lambda file: igzip.IGzipFile("", "wb", fileobj=file, mtime=0),
    ),
    Codec(
        "zstd",
        (".zst", ".zstd"),
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
        lambda: zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31}),
        lambda file: zstd.ZstdFile(file, "w", options={zstd.CompressionParameter.checksum_flag: 1}),
    ),
    Codec("xz", (".xz",), rb"\xfd7zXZ\x00", lzma.LZMADecompressor, lambda file: lzma.LZMAFile(file, "w")),
    Codec(
        "bzip2", (".bz2",), rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.BZ2Decompressor, lambda file: bz2.BZ2File(file, "w")
    ),
]


def codec_named(name: str) -> Codec | None:
    return next((codec for codec in CODECS if name.lower().endswith(codec.suffixes)), None)


def codec_of(start: bytes) -> Codec | None:
    return next((codec for codec in CODECS if re.match(codec.magic, start)), None)


class Decompressed(io.RawIOBase):
    """Reads every member. The standard library's files would drop a damaged later one as trailing garbage."""

    def __init__(self, stream: Any, codec: Codec, name: str) -> None:
        self._stream, self._codec, self._name = stream, codec, name
        self._member = codec.decompressor()

    def readinto(self, buffer: Any) -> int:
        filled = 0
        while filled < len(buffer) and (data := self._next(len(buffer) - filled)):
            buffer[filled : filled + len(data)] = data
            filled += len(data)
        return filled

    def _next(self, limit: int) -> bytes:
        while True:
            fresh, starved = b"", False
            if self._member.eof:
                fresh = self._member.unused_data.lstrip(b"\0")  # members may be padded
                while not fresh:
                    if not (fresh := self._stream.read(INPUT_BYTES)):
                        return b""
                    fresh = fresh.lstrip(b"\0")
                self._member = self._codec.decompressor()
            elif self._member.needs_input:
                fresh = self._stream.read(INPUT_BYTES)
                starved = not fresh
            try:
                if data := self._member.decompress(fresh, limit):
                    return data
            except FAULTS as error:
                raise DataError(f"{self._name} is corrupt {self._codec.name} ({error}); get a new copy") from error
            if starved and not self._member.eof:
                raise DataError(f"{self._name} is truncated: its {self._codec.name} data ends early; get a new copy")
