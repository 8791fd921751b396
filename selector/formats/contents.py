"""Every string that records hold, whatever its field."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from selector.formats.strings import LF, Strings
from selector.formats.unicode import normalize
from selector.native import kernel


@dataclass(frozen=True)
class Contents:
    texts: Strings  # which may not be UTF-8
    owners: np.ndarray  # the row of each
    names: Strings  # of the fields at any depth, perhaps many times

    def besides(self, text: Strings) -> "Contents":
        """Return the strings as UTF-8 in NFC, less those that are the same as their row of this text."""
        texts = normalize(self.texts)[0]
        kept = np.flatnonzero(~_are_same(texts.data, texts.offsets, self.owners, text.data, text.offsets))
        return Contents(texts.take(kept), self.owners[kept], self.names)

    @classmethod
    def of_columns(cls, columns: Sequence[tuple[Strings, np.ndarray]], names: Iterable[str]) -> "Contents":
        """Each column comes with the row of each of its strings."""
        owners = np.concatenate([np.empty(0, np.int64), *(rows for _, rows in columns)])
        return cls(Strings.concat([texts for texts, _ in columns]), owners, Strings.from_texts(names))

    @classmethod
    def of_values(cls, records: Sequence[Any]) -> "Contents":
        names: set[str] = set()

        def strings(value: Any) -> Iterator[str]:
            if isinstance(value, str):
                yield value
            elif isinstance(value, dict):
                names.update(map(str, value))
                yield from strings(list(value.values()))
            elif is_list(value):
                for item in value:
                    yield from strings(item)

        found = [list(strings(record)) for record in records]
        owners = np.repeat(np.arange(len(found)), np.fromiter(map(len, found), np.int64))
        return cls(Strings.from_texts(text for own in found for text in own), owners, Strings.from_texts(names))


def is_list(value: Any) -> bool:
    """Data frames keep lists as arrays."""
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1


@kernel
def _are_same(
    data: np.ndarray, offsets: np.ndarray, rows: np.ndarray, others: np.ndarray, other_offsets: np.ndarray
) -> np.ndarray:
    same = np.empty(len(rows), np.bool_)
    for i, row in enumerate(rows):
        mine, theirs = data[offsets[i] : offsets[i + 1]], others[other_offsets[row] : other_offsets[row + 1]]
        has_more_ends = len(mine) == len(theirs) + 1 and mine[-2] == LF  # a text from Python loses its last line end
        differences = np.uint8(len(mine) != len(theirs) and not has_more_ends)
        for at in range(0 if differences else len(theirs)):
            differences |= mine[at] ^ theirs[at]
        same[i] = not differences
    return same
