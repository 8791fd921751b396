"""Cut Arrow data into its messages, for pyarrow to decode.

pyarrow's own readers hold a whole record batch in memory, however large, cannot pass over one, and take a stream that
is cut between two for whole. Here a large body is mapped from disk. The fields are those of Arrow's Message.fbs and
File.fbs, and data that breaks the format raises ValueError or struct.error.
"""

import contextlib
import mmap
import os
import shutil
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from selector.errors import DataError
from selector.files.spool import temporary_file
from selector.formats.columnar import pa
from selector.formats.flatbuffer import Table

MEMORY_BYTES = 8 << 20  # a larger body stays on disk
MAX_BODY_BYTES = 64 << 30
MAX_METADATA_BYTES = 64 << 20
MAX_PADDING_BYTES = 4096
COPY_BYTES = 1 << 20

FILE_MAGIC = b"ARROW1"
CONTINUATION = b"\xff\xff\xff\xff"
SCHEMA, DICTIONARY, RECORD_BATCH = 1, 2, 3
CODECS = {0: "lz4", 1: "zstd"}
NOT_COMPRESSED = -1  # in place of the length that starts each buffer of a compressed body
# The numbers of fields: of a message, of a dictionary batch, of a record batch, of its compression, and of the footer.
HEADER_TYPE, HEADER, BODY_LENGTH = 1, 2, 3
DATA = 1
LENGTH, BUFFERS, COMPRESSION = 0, 2, 3
CODEC = 0
VERSION, FOOTER_SCHEMA, DICTIONARIES, RECORD_BATCHES = 0, 1, 2, 3


@dataclass(frozen=True)
class Body:
    data: memoryview
    mapping: mmap.mmap | None = None

    @classmethod
    def mapped(cls, file: IO[bytes], start: int, size: int) -> "Body":
        lead = start % mmap.ALLOCATIONGRANULARITY
        mapping = mmap.mmap(file.fileno(), lead + size, offset=start - lead, access=mmap.ACCESS_READ)
        return cls(memoryview(mapping)[lead:], mapping)

    def release(self) -> None:
        """Give back the memory of the pages that have been read. They can still be read again."""
        if self.mapping and hasattr(mmap, "MADV_DONTNEED"):
            self.mapping.madvise(mmap.MADV_DONTNEED)


class Message:
    """The metadata of a schema, a dictionary or a record batch. Its body is next in the stream."""

    def __init__(self, metadata: bytes, stream: Any, start: int, body_start: int) -> None:
        self._metadata, self._stream = bytearray(metadata), stream
        self._root = Table.root(self._metadata)
        self.kind = self._root.number(HEADER_TYPE, "B")
        self.is_batch = self.kind == RECORD_BATCH
        self.rows = self._root.table(HEADER).number(LENGTH, "q") if self.is_batch else 0
        self.body_size = self._root.number(BODY_LENGTH, "q")
        self.start, self.end = start, body_start + self.body_size
        self.is_loaded = False
        if self.rows < 0 or self.body_size < 0:
            raise ValueError("a length is negative")

    @property
    def framing(self) -> bytes:
        """What comes before the body in a stream."""
        return CONTINUATION + struct.pack("<i", len(self._metadata)) + self._metadata

    def load(self, name: str) -> tuple[bytes, Body]:
        """Read the body, and return it with the framing that describes it."""
        if self.kind not in (DICTIONARY, RECORD_BATCH):
            raise ValueError("a message is neither a record batch nor a dictionary")
        _check_size(name, self.body_size)
        body = _read_body(self._stream, self.body_size)
        self.is_loaded = True
        batch = self._root.table(HEADER) if self.is_batch else self._root.table(HEADER).table(DATA)
        if batch.has(COMPRESSION):
            buffers = [body.data[start : start + size] for start, size in batch.structs(BUFFERS, "qq")]
            size = sum(max(_unpacked_size(buffer), 0) for buffer in buffers)
            _check_size(name, size)
            if size > MEMORY_BYTES:
                body = self._unpacked(batch, buffers, body)
        return self.framing, body

    def _unpacked(self, batch: Table, buffers: list[memoryview], packed: Body) -> Body:
        """Decompress a body to disk, and make the metadata describe that copy."""
        codec = CODECS.get(batch.table(COMPRESSION).number(CODEC, "b"))
        if not codec:
            raise ValueError("its compression is unknown")
        with temporary_file() as copy:
            spans = []
            for buffer in buffers:
                start = copy.tell()
                if buffer:
                    copy.write(struct.pack("<q", NOT_COMPRESSED))
                    for data in _decompressed(buffer, codec):
                        copy.write(data)
                        packed.release()
                spans.append((start, copy.tell() - start))
                copy.write(bytes(-copy.tell() % 8))
            copy.flush()
            batch.set_structs(BUFFERS, "qq", spans)
            self._root.set_number(BODY_LENGTH, "q", copy.tell())
            return Body.mapped(copy, 0, copy.tell())


def stream_messages(stream: Any) -> Iterator[Message]:
    """Yield the schema and then the other messages. A body that has not been loaded by the next is passed over."""
    message = _read_message(stream, 0)
    if not message or message.kind != SCHEMA:
        raise ValueError("it does not start with a schema")
    while message:
        yield message
        if stream.seekable():
            stream.seek(message.end)
        elif not message.is_loaded:
            for _ in _blocks(stream, message.body_size):
                pass
        message = _read_message(stream, message.end)
    while rest := stream.read(COPY_BYTES):
        if rest.strip(b"\0"):
            raise ValueError("more follows its end, as if files had been joined")


def file_messages(stream: Any) -> Iterator[Message]:
    """Yield the schema, the dictionaries and the record batches that the footer lists."""
    with contextlib.ExitStack() as stack:
        if not stream.seekable():
            copy = stack.enter_context(temporary_file())
            shutil.copyfileobj(stream, copy, COPY_BYTES)
            stream = copy
        metadata = _read_footer(stream)
        footer = Table.root(metadata)
        blocks = footer.structs(DICTIONARIES, "qi4xq") + footer.structs(RECORD_BATCHES, "qi4xq")
        footer_start = stream.tell() - len(metadata)
        if blocks and footer_start - max(map(sum, blocks)) > MAX_PADDING_BYTES:
            raise ValueError("it has more than its footer lists, as if files had been joined")
        yield Message(_schema_message(footer, metadata), stream, 0, 0)
        for start, _, _ in blocks:
            stream.seek(max(start, 0))
            message = _read_message(stream, start)
            if not message:
                raise ValueError("its footer lists a message that is not there")
            yield message


def _read_footer(stream: Any) -> bytearray:
    end = stream.seek(0, os.SEEK_END) - struct.calcsize("<i6s")
    stream.seek(max(end, 0))
    size, magic = struct.unpack("<i6s", _read(stream, struct.calcsize("<i6s")))
    if magic != FILE_MAGIC or not 0 < size <= min(end, MAX_METADATA_BYTES):
        raise ValueError("it has no footer")
    stream.seek(end - size)
    return bytearray(_read(stream, size))


def _schema_message(footer: Table, metadata: bytearray) -> bytes:
    """Return the footer behind a message that points to its schema. Not every writer starts a file with one."""
    root = struct.pack("<I", 16)
    layout = struct.pack("<5H2x", 10, 12, 8, 10, 4)  # its size, the table's, and where version, type and header are
    table = struct.pack("<iIhB5x", 12, 12 + footer.table(FOOTER_SCHEMA).start, footer.number(VERSION, "h"), SCHEMA)
    return root + layout + table + metadata


def _read_message(stream: Any, start: int) -> Message | None:
    """Return None at the mark that ends a stream."""
    prefix = _read(stream, 4)
    if prefix == CONTINUATION:  # absent before Arrow 0.15
        prefix += _read(stream, 4)
    size = int.from_bytes(prefix[-4:], "little")
    if size > MAX_METADATA_BYTES:
        raise ValueError(f"a message claims {size:,} bytes of metadata")
    return Message(_read(stream, size), stream, start, start + len(prefix) + size) if size else None


def _read_body(stream: Any, size: int) -> Body:
    if size <= MEMORY_BYTES:
        return Body(memoryview(_read(stream, size)))
    with contextlib.suppress(OSError, ValueError):  # only a whole, local file can be mapped
        return Body.mapped(stream, stream.tell(), size)
    with temporary_file() as copy:
        copy.writelines(_blocks(stream, size))
        copy.flush()
        return Body.mapped(copy, 0, size)


def _read(stream: Any, size: int) -> bytes:
    return b"".join(_blocks(stream, size, size))


def _blocks(stream: Any, size: int, most: int = COPY_BYTES) -> Iterator[bytes]:
    """Yield exactly `size` bytes."""
    while size:
        data = stream.read(min(size, most))
        if not data:
            raise ValueError("it ends early")
        size -= len(data)
        yield data


def _unpacked_size(buffer: memoryview) -> int:
    return struct.unpack_from("<q", buffer)[0] if buffer else 0


def _decompressed(buffer: memoryview, codec: str) -> Iterator[bytes]:
    size, stream = _unpacked_size(buffer), pa.BufferReader(buffer[8:])
    if size == NOT_COMPRESSED:
        return _blocks(stream, len(buffer) - 8)
    if size < 0:
        raise ValueError("a length is negative")
    return _blocks(pa.CompressedInputStream(stream, codec), size)


def _check_size(name: str, size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise DataError(
            f"{name} is corrupt, or has a record batch of over {MAX_BODY_BYTES >> 30} GiB; write it in smaller batches"
        )
