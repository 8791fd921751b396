"""Some records of a corpus, in each of its languages."""

from dataclasses import dataclass, replace

import numpy as np

from selector.errors import UsageError
from selector.formats.chunk import Chunk, Format
from selector.formats.strings import Strings


@dataclass(frozen=True)
class Batch:
    """Records of a corpus: one chunk, or two aligned ones for a pair of files."""

    chunks: tuple[Chunk, ...]
    file: int
    indices: np.ndarray  # each record's number in the whole corpus, from 0
    all_fields: bool = False  # see `Corpus`

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def nbytes(self) -> int:
        return sum(chunk.nbytes for chunk in self.chunks)

    @property
    def formats(self) -> list[Format]:
        return [chunk.format for chunk in self.chunks]

    def is_laid_out_as(self, other: "Batch") -> bool:
        both = zip(self.formats, other.formats)
        return all(own.layout == theirs.layout and own.sides == theirs.sides for own, theirs in both)

    def take(self, rows: np.ndarray) -> "Batch":
        return replace(self, chunks=tuple(chunk.take(rows) for chunk in self.chunks), indices=self.indices[rows])

    def texts(self) -> list[Strings]:
        """One entry per language."""
        sides = [chunk.text(fields) for chunk, fields in self.languages()]
        return self._with_other_fields(sides) if self.all_fields else sides

    def _with_other_fields(self, sides: list[Strings]) -> list[Strings]:
        others = [chunk.contents() for chunk in self.chunks]
        if len(sides) == 1 and not len(others[0].texts):
            return sides
        others = [each.besides(side) for each, side in zip(others, sides)]
        owners = np.concatenate([np.arange(len(self))] * len(sides) + [each.owners for each in others])
        order = np.argsort(owners, kind="stable")
        woven = Strings.concat(sides + [each.texts for each in others]).take(order)
        return [Strings(woven.data, woven.offsets[np.searchsorted(owners[order], np.arange(len(self) + 1))])]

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
