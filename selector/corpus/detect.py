"""Work out how a file is stored, and read it."""

from collections.abc import Iterator
from typing import IO

from selector.corpus.batch import Chunk, Reading
from selector.corpus.lines import Lines


def read_chunks(name: str, stream: IO[bytes], reading: Reading) -> Iterator[Chunk]:
    return Lines(name, reading).chunks(stream)
