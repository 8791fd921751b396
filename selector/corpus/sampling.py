"""A uniform sample of a corpus, which depends only on its records and the seed."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from selector.corpus.batch import Batch
from selector.formats.strings import CR, LF, Strings
from selector.native import random_keys

ALL = 2**62
IS_BREAK = np.isin(np.arange(256), (CR, LF))


@dataclass(frozen=True)
class _Drawn:
    keys: np.ndarray
    sides: list[Strings]
    sizes: np.ndarray  # of the texts without their line ends, which differ between copies of one corpus

    @classmethod
    def of(cls, keys: np.ndarray, sides: list[Strings]) -> "_Drawn":
        return cls(keys, sides, sum((side.sizes - side.ends_in_crlf() for side in sides), np.zeros(len(keys), int)))


@dataclass
class Reservoir:
    """Gives each record a random key, and keeps the lowest keys until either limit is reached.

    Only records that may still get in are decoded. Texts are cut to `excerpt` bytes.
    """

    seed: int
    records: int
    nbytes: int
    excerpt: int = ALL
    ceiling: int = 2**64 - 1
    population: int = field(default=0, init=False)
    skipped: int = field(default=0, init=False)  # bad records among those that were decoded

    def __post_init__(self) -> None:
        self.parts: list[_Drawn] = []
        self._held = np.zeros(2, np.int64)  # records and bytes

    def expect(self, population: int) -> None:
        """Rule out at once the keys that are all but certain to be too high."""
        self.ceiling = min(self.ceiling, 2**64 * (self.records * 5 // 4 + 200) // max(population, 1))

    @property
    def is_full(self) -> bool:
        return bool(self._held[0] >= self.records or self._held[1] >= self.nbytes)

    def draw(self, batches: Iterable[Batch], start: int = 0) -> "Reservoir":
        """`start` is added to the records' numbers."""
        for batch in batches:
            self.population += len(batch)
            keys = random_keys(batch.indices + start, self.seed, b"sample")
            if len(rows := np.flatnonzero(keys <= np.uint64(self.ceiling))):
                drawn = batch if len(rows) == len(batch) else batch.take(rows)
                self._hold(_Drawn.of(keys[rows], list(map(self._cut, drawn.texts()))))
                self.skipped += int(np.count_nonzero(drawn.skipped()))
        return self

    def merge(self, later: "Reservoir") -> None:
        self.population, self.skipped = self.population + later.population, self.skipped + later.skipped
        for part in later.parts:
            self._hold(part)

    def sides(self) -> list[Strings]:
        """The sample in corpus order; nothing if there were no records."""
        return self._lowest().sides if self.parts else []

    def numbers(self, count: int) -> np.ndarray:
        """After one `draw` from the start, return which records the `count` of its sample are."""
        return np.sort(np.argsort(random_keys(np.arange(self.population), self.seed, b"sample"))[:count])

    def _cut(self, texts: Strings) -> Strings:
        return texts if self.excerpt == ALL else without_last_breaks(texts).shorten(self.excerpt)

    def _hold(self, part: _Drawn) -> None:
        self.parts.append(part)
        self._held += len(part.keys), part.sizes.sum()
        if self._held[0] > 1.5 * self.records or self._held[1] > 1.5 * self.nbytes:
            kept = self._lowest()
            self.parts, self.ceiling = [kept], int(kept.keys.max())
            self._held[:] = len(kept.keys), kept.sizes.sum()

    def _lowest(self) -> _Drawn:
        keys = np.concatenate([part.keys for part in self.parts])
        order = np.argsort(keys)[: self.records]
        sizes = np.concatenate([part.sizes for part in self.parts])
        rows = np.sort(order[: np.searchsorted(np.cumsum(sizes[order]), self.nbytes) + 1])
        sides = zip(*(part.sides for part in self.parts))
        return _Drawn(keys[rows], [Strings.concat(side).take(rows) for side in sides], sizes[rows])


def without_last_breaks(texts: Strings) -> Strings:
    """Line breaks at a text's end differ between a file and a list of the same texts, and must not sway a fit."""
    starts, ends, rows = texts.offsets[:-1], texts.offsets[1:] - 1, np.arange(len(texts))
    while len(rows := rows[(ends[rows] > starts[rows]) & IS_BREAK[texts.data[ends[rows] - 1]]]):
        ends[rows] -= 1
    return texts if np.array_equal(ends + 1, texts.offsets[1:]) else Strings.from_spans(texts.data, starts, ends)
