"""Parts of files that can be read apart from the rest."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

# A corpus is cut into about so many pieces, within these sizes. Work directories name their files by the cuts.
PIECES, MIN_PIECE_BYTES, MAX_PIECE_BYTES = 64, 64 << 10, 128 << 20
WINDOWS = 1024


@dataclass(frozen=True)
class Extent:
    """The records that start within some spans of a file's bytes.

    A file that can be read only from its start belongs whole to the extent that has byte 0. If the extent is `rough`,
    it gives as much as the spans hold, from its start.
    """

    spans: tuple[tuple[int, int], ...]
    file_size: int
    rough: bool = False

    @property
    def size(self) -> int:
        return sum(end - start for start, end in self.spans)


def piece_bytes(total: int) -> int:
    """Return the size of the pieces of a corpus of `total` bytes."""
    return int(np.clip(total // PIECES, MIN_PIECE_BYTES, MAX_PIECE_BYTES))


def cut(size: int, piece_bytes: int) -> list[Extent]:
    count = max(size // piece_bytes, 1)
    return [Extent(((size * n // count, size * (n + 1) // count),), size) for n in range(count)]


def windows(sizes: list[int], seed: int, nbytes: int) -> dict[int, Extent]:
    """By file, seeded windows of `nbytes` in all that are spread over the files, and give each byte the same chance."""
    bounds, spans = np.cumsum([0, *sizes]).tolist(), dict[int, list[tuple[int, int]]]()
    rng, strata = np.random.default_rng(seed), [bounds[-1] * n // WINDOWS for n in range(WINDOWS + 1)]
    for low, high in zip(strata, strata[1:]):
        width = min(-(-nbytes // WINDOWS), high - low)
        start = low + width * int(rng.integers((high - low) // max(width, 1) or 1))
        first, last = np.searchsorted(bounds, [start, start + width - 1], "right") - 1
        for file in range(first, last + 1):
            inside = max(start - bounds[file], 0), min(start + width - bounds[file], sizes[file])
            spans.setdefault(file, []).append(inside)
    return {file: Extent(tuple(own), sizes[file], rough=True) for file, own in spans.items()}


def whole_lines(file: IO[bytes], extent: Extent, newline: int, first: int) -> Iterator[tuple[int, Any]]:
    """For each span, where its lines start, and a stream of them. The file's first line starts at `first`."""
    for span in extent.spans:
        start, end = (_line_start(file, at, newline) if at > first else first for at in span)
        file.seek(start)
        yield start, _Limited(file, end - start)


def _line_start(file: IO[bytes], at: int, newline: int) -> int:
    """The first that is not before `at`."""
    file.seek(at - 1)
    while data := file.read(1 << 14):
        if (found := data.find(newline)) >= 0:
            return file.tell() - len(data) + found + 1
    return file.tell()


class _Limited(io.RawIOBase):
    def __init__(self, file: Any, size: int) -> None:
        self._file, self._left = file, size

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(memoryview(buffer)[: self._left])
        self._left -= count
        return count
