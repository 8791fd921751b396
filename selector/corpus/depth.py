"""How deep a sample must read into files that open only at their start, or in a few places.

Windows get only the start of such a file. That will do if the pool is shuffled, which a look into a file or two shows.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.profiles import differ, profile_of
from selector.corpus.sampling import Reservoir

FEWEST_OPENINGS = 64  # of a file whose windows are taken on trust
LOOK_SHARE = 0.25  # of the windows' bytes, that is spent on a look into more files than one
MOST_KINDS = 16


class Draw(NamedTuple):
    """What to draw from one file."""

    reservoir: Reservoir
    start: int  # is added to the records' numbers
    rate: float | None = None  # at which to take records from all of the file, in place of those in its windows


def draw_file(windows: Corpus, draw: Draw) -> tuple[Reservoir, np.ndarray | None]:
    """Return also the profile of the windows, if they may have got only the file's start."""
    if draw.rate is not None:
        batches = windows.up_to(_file_size(windows)).batches(None)
        rng = np.random.default_rng([draw.reservoir.seed, draw.start])
        thinned = (batch.take(np.flatnonzero(rng.random(len(batch)) < draw.rate)) for batch in batches)
        return draw.reservoir.draw(thinned, draw.start), None
    profiles = []
    for batch in windows.batches(None):
        draw.reservoir.draw([batch], draw.start)
        if batch.chunks[0].format.openings < FEWEST_OPENINGS and windows.size != _file_size(windows):
            profiles.append(profile_of(batch))
    return draw.reservoir, np.sum(profiles, axis=0) if profiles else None


@dataclass(frozen=True)
class Survey:
    """Files are known by their places in `windows`."""

    windows: list[Corpus]
    starts: dict[int, np.ndarray]  # the profiles that `draw_file` gave
    map: Callable[..., Iterator[Any]]  # a runner's
    deepest_look: int  # bytes into one file

    def rates(self, seed: int, budget: int) -> dict[int, float]:
        """Return the `Draw.rate` of each file that has one. They are of about `budget` bytes, or fewer."""
        rng = np.random.default_rng(seed)
        files = sorted(self.starts, key=lambda file: rng.exponential() / self._weight([file]))
        if not files or self._is_shuffled(files):
            return {}
        if self._size(files) <= budget:
            return self._standing_for(files, budget)
        kinds = list(itertools.islice(self._kinds(files), MOST_KINDS))
        looks = self._looks([kind[0] for kind in kinds])
        in_order = [kind for kind, look in zip(kinds, looks) if differ([self.starts[kind[0]], *look])]
        weight = sum(map(self._weight, in_order))
        rates = (self._standing_for(kind, budget * self._weight(kind) / weight) for kind in in_order)
        return {file: rate for own in rates for file, rate in own.items()}

    def _is_shuffled(self, files: list[int]) -> bool:
        starts = [self.starts[file] for file in files]
        if differ(starts):
            return False
        deep = list(itertools.chain(*self._looks(self._first(files, LOOK_SHARE * self._weight(files)))))
        return not (differ(starts + deep) or differ([np.sum(starts, axis=0), np.sum(deep, axis=0)]))

    def _kinds(self, files: list[int]) -> Iterator[list[int]]:
        """Yield groups of files that start alike."""
        while files:
            is_other = [differ([self.starts[files[0]], self.starts[file]]) for file in files]
            yield [file for file, other in zip(files, is_other) if not other]
            files = list(itertools.compress(files, is_other))

    def _standing_for(self, files: list[int], budget: float) -> dict[int, float]:
        """The first files are read whole, and give as much as all would have. The others give nothing."""
        read = self._first(files, budget)
        scale = self._weight(files) / self._weight(read)
        return dict.fromkeys(files, 0.0) | {file: scale * self._weight([file]) / self._size([file]) for file in read}

    def _looks(self, files: list[int]) -> Iterator[list[np.ndarray]]:
        return self.map(_profiles, ((self.windows[file].up_to(self.deepest_look), None) for file in files))

    def _first(self, files: list[int], nbytes: float) -> list[int]:
        """As many as have `nbytes` in all, but at least one."""
        ends = np.cumsum([self._size([file]) for file in files])
        return files[: max(int(np.searchsorted(ends, nbytes, "right")), 1)]

    def _weight(self, files: list[int]) -> int:
        return sum(self.windows[file].size or 0 for file in files)

    def _size(self, files: list[int]) -> int:
        return sum(_file_size(self.windows[file]) for file in files)


def _profiles(file: Corpus, _: None) -> list[np.ndarray]:
    return list(map(profile_of, file.batches(None)))


def _file_size(windows: Corpus) -> int:
    return windows.sources[0].size or 0
