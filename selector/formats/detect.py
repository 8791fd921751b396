"""Work out from a file's name and first megabyte how it is stored, and read it."""

import codecs
import copy
from collections.abc import Callable, Iterator
from pkgutil import resolve_name
from typing import IO, Any

import numpy as np

from selector.errors import DataError, UsageError
from selector.files.compression import Decompressed, codec_named, codec_of
from selector.files.signatures import KINDS, Signature, kind_named, signature_named, signature_of
from selector.files.sources import Extent, Peekable, whole_lines
from selector.formats.chunk import Chunk, Format
from selector.formats.delimited import Delimited, find_header
from selector.formats.json_documents import ARRAY, OBJECT, json_format
from selector.formats.json_lines import JsonLines
from selector.formats.lines import Lines
from selector.formats.reading import Reading
from selector.formats.strings import CR, LF
from selector.formats.unicode import Transcoded, unless_utf8, wide_encoding

HEAD_BYTES = 1 << 20
SHORTEST_ARCHIVE = 9  # bytes, of an empty zstd frame
SIGNATURE_BYTES = 8192
COLUMNAR = [name for name, kind in KINDS.items() if kind.takes == "file"]
CONTROLS = bytes([*range(9), *range(14, 27), *range(28, 32)])


def read_chunks(
    name: str,
    raw: IO[bytes],
    reading: Reading,
    whole_records: bool = True,
    extent: Extent | None = None,
    on_format: Callable[[Format], None] = lambda format: None,
) -> Iterator[Chunk]:
    """Without `whole_records`, fields that hold no text may be left out."""
    stream, packed = Peekable(raw), False
    if codec_named(name) and len(stream.peek(10)) < SHORTEST_ARCHIVE:
        raise DataError(f"{name} is truncated: it is too short to be an archive; get a new copy")
    while codec := codec_of(stream.peek(10)):
        stream, packed = Peekable(Decompressed(stream, codec, name)), True
    head = stream.peek(SIGNATURE_BYTES)
    start = _start_as_utf8(head, reading.encoding)
    found = signature_of(head) or (None if start == head else signature_of(start))
    is_telling = kind_named(name) or (found and found.kind)
    forced = None if reading.for_target and is_telling else reading.format
    kind, direct = _kind(name, found, forced), raw.seekable() and not packed
    if kind and kind in COLUMNAR:
        return format_class(kind).read(name, raw if direct else stream, reading, whole_records, extent, on_format)
    if kind and KINDS[kind].takes == "bytes":
        format, mark = format_class(kind)(name, reading), 0
    else:
        encoding = wide_encoding(stream.peek(256), reading.encoding)
        if encoding:
            stream, direct = Peekable(Transcoded(stream, encoding, name)), False
        mark = len(codecs.BOM_UTF8) if stream.peek(3) == codecs.BOM_UTF8 else 0
        stream.skip(mark)
        own = None if mark or encoding else unless_utf8(reading.encoding)
        format = _text_format(name, stream.peek(HEAD_BYTES), kind, bool(forced), reading, own)
    on_format(format)
    if extent and direct and type(format) in (Lines, JsonLines):
        format.openings = extent.file_size
        return _lines_within(format, raw, extent, mark)
    if extent and extent.spans[0][0] and not extent.rough:
        return iter(())
    chunks = format.chunks(stream)
    return _up_to(chunks, raw, extent.size) if extent and extent.rough and extent.size < extent.file_size else chunks


def format_class(kind: str) -> Any:
    return resolve_name(KINDS[kind].reader)


def _start_as_utf8(head: bytes, given: str | None) -> bytes:
    wide = wide_encoding(head[:256], given)
    return (head.decode(wide, "replace").encode() if wide else head).removeprefix(codecs.BOM_UTF8)


def _kind(name: str, found: Signature | None, forced: str | None) -> str | None:
    """A signature outranks the name. `--format` outranks both, but cannot make a columnar file anything else."""
    found = found or (None if forced else signature_named(name))
    if found and (found.kind in COLUMNAR or (found.kind and not forced)):
        return found.kind
    if found and found.refusal and not (forced == "text" and found.may_be_text):
        raise DataError(f"{name} is {found.refusal}")
    return forced or kind_named(name)


def _text_format(name: str, head: bytes, kind: str | None, forced: bool, reading: Reading, own: str | None) -> Lines:
    if not forced:
        _refuse_binary(name, head[:8192])
    newline = CR if b"\r" in head and b"\n" not in head else LF
    if kind and KINDS[kind].reader:
        return format_class(kind)(name, reading, newline, own)
    if kind == "jsonl" and forced:
        return JsonLines(name, reading, newline, own)
    if kind in ("json", "jsonl") or (not kind and (OBJECT.match(head) or ARRAY.match(head))):
        return json_format(name, head, kind == "jsonl", reading, newline, own)
    if not (forced and kind == "text") and (header := find_header(name, head, kind, reading, own)):
        return Delimited(name, reading, header, own)
    if reading.needs_fields:
        raise UsageError(
            f"--target-field names '{reading.sides[0][0]}', but {name} is read as plain text, which has no fields; "
            "leave that out, or give a --target-format"
        )
    if not forced and _is_like_json(head):
        raise DataError(
            f"{name} looks like JSON, but is named as plain text; "
            "pass --format jsonl, json or text (for a target, --target-format)"
        )
    return Lines(name, reading, newline, own)


def _is_like_json(head: bytes) -> bool:
    """Prose may have a first line of JSON."""
    if not (OBJECT.match(head) or ARRAY.match(head)):
        return False
    lines = list(filter(None, map(bytes.strip, head[:SIGNATURE_BYTES].splitlines())))
    return 2 * sum(line[0] in b'{}[]"' for line in lines) > len(lines)


def _lines_within(format: Lines, file: IO[bytes], extent: Extent, first: int) -> Iterator[Chunk]:
    for start, stream in whole_lines(file, extent, format.newline, first):
        own = copy.copy(format)
        own.first_byte = start if start > first else 0
        yield from own.chunks(stream)


def _up_to(chunks: Iterator[Chunk], file: IO[bytes], nbytes: int) -> Iterator[Chunk]:
    before = 0
    for chunk in chunks:
        if (after := file.tell()) >= nbytes:
            yield chunk.take(np.arange(max(len(chunk) * (nbytes - before) // max(after - before, 1), 1)))
            return
        before = after
        yield chunk


def _refuse_binary(name: str, start: bytes) -> None:
    controls = len(start) - len(start.translate(None, CONTROLS))
    if controls > 8 and controls > len(start) / 20:
        raise DataError(f"{name} is a binary file, not text; if it is text, give its --encoding or --format")
