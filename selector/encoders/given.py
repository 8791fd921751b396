"""Vectors that records already hold in a field."""

import contextlib
import json
import statistics
from dataclasses import dataclass
from typing import Any

import numpy as np

from selector.encoders.encoder import VectorSource, unit
from selector.errors import UsageError
from selector.formats.chunk import Chunk
from selector.formats.in_memory import InMemory
from selector.storage import storable
from selector.text.text import Text


@storable
@dataclass(eq=False)
class GivenVectors(VectorSource):
    """Stands in for an encoder that selector does not have."""

    field: str
    width: int

    @property
    def name(self) -> str:
        return f"the field '{self.field}'"

    def identity(self) -> str:
        return f"{self.width} numbers in {self.name}"

    def _vectors(self, text: Text) -> np.ndarray:
        raise UsageError(
            f"the model's vectors came from {self.name}, so it cannot score other text; use it with its --index, and "
            "without --report or explanations, or name the --encoder that made them to `selector index`"
        )


def read_vectors(chunk: Chunk, field: str, width: int | None) -> np.ndarray:
    """Return unit vectors, as wide as most are unless `width` is given. Records without one are rejected."""
    if chunk.format.kind == "text" and not isinstance(chunk.format, InMemory):
        raise UsageError(f"{chunk.format.name} is plain text, so it has no vectors in a field '{field}'; give records")
    with chunk.reading_for("--vector-field") as chunk:
        cells = list(map(_as_vector, chunk.format.values(chunk, field)))
    width = width or statistics.mode([len(cell) for cell in cells if len(cell)] or [0])
    vectors = np.zeros((len(chunk), width))
    for row, cell in enumerate(cells):
        if len(cell) == width:
            vectors[row] = cell
    norms = np.linalg.norm(vectors, axis=1)
    for row in np.flatnonzero(~(np.isfinite(norms) & (norms > 0))).tolist():
        vectors[row] = 0
        if row not in chunk.skipped:
            size = f"{width} " if width else ""
            chunk.reject(row, f"'{field}' must hold a list of {size}finite numbers, not all 0; mend the record")
    return unit(vectors).astype(np.float32)


def _as_vector(cell: Any) -> np.ndarray:
    """A table's cell spells it as JSON does. What is no vector gives an empty one."""
    with contextlib.suppress(ValueError, TypeError):
        vector = np.asarray(json.loads(cell) if isinstance(cell, str) else cell)
        if vector.ndim == 1 and vector.dtype.kind in "fiu":
            return vector
    return np.empty(0)
