"""The file and the line that a record came from."""

import numpy as np

from selector.corpus.corpus import Corpus
from selector.formats.lines import Lines


class Origins:
    """A piece that starts within a file numbers its lines from there, so the lines before it are counted on demand."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._parts = {part.file: part for part in corpus.sides[0].parts}
        self._counted: dict[int, dict[int, int]] = {}  # for each file, the lines before some of its bytes

    def names(self, files: np.ndarray) -> np.ndarray:
        names = [self._parts[file].source.name if self._parts else self._corpus.name for file in files.tolist()]
        return np.array(names, object)

    def lines(self, files: np.ndarray, first_bytes: np.ndarray, lines: np.ndarray) -> np.ndarray:
        """Return the numbers within their files of lines that were numbered from these bytes on."""
        places = zip(files.tolist(), first_bytes.tolist())
        return lines + np.array([self._lines_before(file, byte) if byte else 0 for file, byte in places], np.int64)

    def _lines_before(self, file: int, byte: int) -> int:
        counted = self._counted.setdefault(file, {0: 0})
        if byte not in counted:
            nearest = max(known for known in counted if known < byte)
            counted[byte] = counted[nearest] + self._count(file, nearest, byte)
        return counted[byte]

    def _count(self, file: int, start: int, end: int) -> int:
        format = self._parts[file].format(self._corpus.reading)
        assert isinstance(format, Lines)  # no other is read in pieces of lines
        return format.count_lines(self._parts[file].source, start, end)
