"""Read a file's bytes into chunks, without a command."""

import io
from unittest import mock

import numpy as np

from selector.formats.chunk import Chunk
from selector.formats.detect import read_chunks
from selector.formats.reading import Reading


def read(name, data, chunk_bytes=1 << 20, **options):
    with mock.patch("selector.formats.lines.CHUNK_BYTES", chunk_bytes):
        return list(read_chunks(name, io.BytesIO(data), Reading(**options)))


def texts_of(chunks, field="text"):
    return [text[:-1].decode() for chunk in chunks for text in chunk.text([field])]


def objects_of(chunks):
    """Use the stored records alone, as a writer does."""
    bare = [Chunk(chunk.format, chunk.records, np.zeros(len(chunk), int)) for chunk in chunks]
    return [each for chunk in bare for each in chunk.format.objects(chunk)]


def written(chunks):
    file = io.BytesIO()
    chunks[0].format.write([chunk.records for chunk in chunks], file)
    return file.getvalue()
