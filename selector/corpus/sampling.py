"""A uniform sample of a corpus, which depends only on its records and the seed."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from selector.corpus.batch import Batch
from selector.corpus.strings import Strings
from selector.native import random_keys


@dataclass(frozen=True)
class Sample:
    sides: list[Strings]  # in corpus order
    population: int
    skipped: int  # bad records among those that were decoded


def draw_sample(batches: Iterable[Batch], seed: int, records: int, nbytes: int, excerpt: int = 2**62) -> Sample:
    """Give each record a random key, and keep the lowest keys until either limit is reached.

    Only records that may still get in are decoded. Texts are cut to `excerpt` bytes.
    """
    parts: list[_Drawn] = []
    ceiling = np.uint64(2**64 - 1)
    population = skipped = held_records = held_bytes = 0
    for batch in batches:
        population += len(batch)
        keys = random_keys(batch.indices, seed, b"sample")
        rows = np.flatnonzero(keys <= ceiling)
        if len(rows):
            drawn = batch if len(rows) == len(batch) else batch.take(rows)
            texts = drawn.texts()
            skipped += int(drawn.skipped().sum())
            parts.append(_Drawn(keys[rows], [strings.shorten(excerpt) for strings in texts]))
            held_records, held_bytes = held_records + len(rows), held_bytes + parts[-1].sizes.sum()
        if held_records > 1.5 * records or held_bytes > 1.5 * nbytes:
            parts = [_lowest(parts, records, nbytes)]
            ceiling, held_records, held_bytes = parts[0].keys.max(), len(parts[0].keys), parts[0].sizes.sum()
    return Sample(_lowest(parts, records, nbytes).sides if parts else [], population, skipped)


@dataclass(frozen=True)
class _Drawn:
    keys: np.ndarray
    sides: list[Strings]

    @property
    def sizes(self) -> np.ndarray:
        """Of the texts without their line ends, which differ between copies of one corpus."""
        return np.sum([side.sizes - side.ends_in_crlf() for side in self.sides], axis=0)


def _lowest(parts: list[_Drawn], records: int, nbytes: int) -> _Drawn:
    keys = np.concatenate([part.keys for part in parts])
    order = np.argsort(keys)[:records]
    fitting = np.searchsorted(np.cumsum(np.concatenate([part.sizes for part in parts])[order]), nbytes) + 1
    rows = np.sort(order[:fitting])
    return _Drawn(keys[rows], [Strings.concat(side).take(rows) for side in zip(*(part.sides for part in parts))])
