"""How deep a sample must read into files that open only at their start, or in a few places.

Windows get only the start of such a file. That will do if the pool is shuffled, which a look into a file or two shows:
the words of their records tell whether they could have been dealt from one shuffled pile.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.corpus.sampling import Reservoir
from selector.text.text import Text

FEWEST_OPENINGS = 64  # of a file whose windows are taken on trust
LOOK_SHARE = 0.25  # of the windows' bytes, that is spent on a look into more files than one
MOST_KINDS = 16
BUCKETS = 4096
RECORDS, BYTES_OF_EACH = 1024, 256  # that are looked at in a batch
FALSE_ALARMS = 0.001  # at most so large a share of shuffled corpora seem to differ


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
    map: Callable[..., Iterator[Any]]  # as `Executor.map`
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
        return self.map(_profiles, ((self.windows[file].up_to(self.deepest_look),) for file in files))

    def _first(self, files: list[int], nbytes: float) -> list[int]:
        """As many as have `nbytes` in all, but at least one."""
        ends = np.cumsum([self._size([file]) for file in files])
        return files[: max(int(np.searchsorted(ends, nbytes, "right")), 1)]

    def _weight(self, files: list[int]) -> int:
        return sum(self.windows[file].size or 0 for file in files)

    def _size(self, files: list[int]) -> int:
        return sum(_file_size(self.windows[file]) for file in files)


def _profiles(file: Corpus) -> list[np.ndarray]:
    return list(map(profile_of, file.batches(None)))


def _file_size(windows: Corpus) -> int:
    return windows.sources[0].size or 0


def profile_of(batch: Batch) -> np.ndarray:
    """Count the records that have each bucket of words. The last entry counts all the records."""
    rows = np.random.default_rng(0).choice(len(batch), min(RECORDS, len(batch)), replace=False)
    texts = batch.take(np.sort(rows)).texts()[0]
    words, records = Text(texts.shorten(BYTES_OF_EACH)).words, np.arange(len(texts))
    has = np.zeros((len(texts), BUCKETS), bool)
    has[np.repeat(records, words.counts + 1), words.hashes % BUCKETS] = True
    has[records, np.frexp(texts.sizes)[1]] = True  # the order of its length counts as a word
    return np.append(has.sum(axis=0, dtype=np.int32), np.int32(len(texts)))


def differ(profiles: Sequence[np.ndarray]) -> bool:
    """Whether a bucket's count in one profile is further from its share of them all than chance allows.

    Chernoff's bound holds for rare words and for few records, and the union bound however words go together.
    """
    total = np.sum(profiles, axis=0)
    shares = total[:-1] / total[-1]
    limit = np.log(2 * len(profiles) * BUCKETS / FALSE_ALARMS)
    for profile in profiles:
        counts, records = profile[:-1], profile[-1]
        if (_surprise(counts, records * shares) + _surprise(records - counts, records * (1 - shares))).max() > limit:
            return True
    return False


def _surprise(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """SciPy's `rel_entr`, which takes longer to import than all this takes to run."""
    return counts * np.log(np.divide(counts, expected, out=np.ones(len(counts)), where=counts > 0))
