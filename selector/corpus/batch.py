"""Some records of a corpus, in each of its languages."""

from dataclasses import dataclass, replace

import numpy as np

from selector.errors import UsageError
from selector.formats.chunk import Chunk
from selector.formats.strings import Strings


@dataclass(frozen=True)
class Batch:
    """Records of a corpus: one chunk, or two aligned ones for a pair of files."""

    chunks: tuple[Chunk, ...]
    file: int
    indices: np.ndarray  # each record's number in the whole corpus, from 0

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def nbytes(self) -> int:
        return sum(chunk.nbytes for chunk in self.chunks)

    def is_laid_out_as(self, other: "Batch") -> bool:
        formats = ((own.format, theirs.format) for own, theirs in zip(self.chunks, other.chunks))
        return all(own.layout == theirs.layout and own.sides == theirs.sides for own, theirs in formats)

    def take(self, rows: np.ndarray) -> "Batch":
        return replace(self, chunks=tuple(chunk.take(rows) for chunk in self.chunks), indices=self.indices[rows])

    def texts(self) -> list[Strings]:
        """One entry per language."""
        return [chunk.text(fields) for chunk, fields in self.languages()]

    def languages(self) -> list[tuple[Chunk, list[str]]]:
        """Where the text of each language is: in which chunk, and in which of its fields."""
        sides = self.chunks[0].format.sides
        if len(self.chunks) == 2:
            return [(self.chunks[0], sides[0]), (self.chunks[1], sides[-1])]
        if len(sides) == 2 and self.chunks[0].format.kind == "text":
            raise UsageError(f"--pair-field needs records with fields, but {self.chunks[0].format.name} is plain text")
        return [(self.chunks[0], fields) for fields in sides]

    def skipped(self) -> np.ndarray:
        """A mask of the records that `texts` found bad."""
        mask = np.zeros(len(self), bool)
        for chunk in self.chunks:
            if chunk.skipped:
                mask[list(chunk.skipped)] = True
        return mask
