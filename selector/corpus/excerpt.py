"""The part of a corpus that is held in memory for fitting."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from selector import storage
from selector.corpus.corpus import Corpus
from selector.corpus.passages import NO_PAIRS, Documents
from selector.corpus.sampling import ALL, Reservoir
from selector.errors import DataError, UsageError
from selector.methods.base import Method
from selector.native import random_keys
from selector.progress import log
from selector.scan.runner import Runner
from selector.text.counting import spread
from selector.text.cutting import cut
from selector.text.text import Text, has_tokens

WHOLE_BYTES = 64 << 20  # of a target or general text
MIN_SAMPLE_BYTES = 1 << 20
EXCERPT_BYTES = 32 << 10
FEWEST_DOCUMENTS = 32  # in a sample that is cut into passages
FEWEST_THINNED = 200  # records; fewer would not show what kinds there are


class Limits(NamedTuple):
    """How much of a corpus to sample."""

    records: int
    nbytes: int
    bytes_of_each: int = EXCERPT_BYTES


WHOLE = Limits(ALL, WHOLE_BYTES, ALL)


@dataclass(frozen=True)
class Excerpt:
    """The sampled records of a corpus that have tokens, one Text per language."""

    sides: list[Text]
    blank: int  # sampled records without tokens
    population: int
    left_out: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))  # the identities of thinned records

    def __len__(self) -> int:
        return len(self.sides[0])

    @property
    def nbytes(self) -> int:
        return sum(len(side.strings.data) for side in self.sides)

    def digest(self) -> str:
        return storage.digest([side.strings.data for side in self.sides])

    def take(self, rows: np.ndarray) -> "Excerpt":
        return replace(self, sides=[side.take(rows) for side in self.sides], blank=self.blank * len(rows) // len(self))

    @property
    def identities(self) -> np.ndarray:
        """In the first language, of the records that were thinned out too."""
        return np.append(self.sides[0].identities, self.left_out)

    def thinned(self, rows: np.ndarray, nbytes: int, seed: int) -> "Excerpt":
        """A uniform part of these rows, of about this size and in the same order."""
        order = rows[np.argsort(random_keys(np.arange(len(rows)), seed, b"thinned"))]
        sizes = np.sum([side.strings.sizes - side.strings.ends_in_crlf() for side in self.sides], axis=0)
        count = max(int(np.searchsorted(np.cumsum(sizes[order]), nbytes, "right")), FEWEST_THINNED)
        left_out = np.append(self.left_out, self.sides[0].identities[order[count:]])
        return replace(self.take(np.sort(order[:count])), left_out=left_out)

    @classmethod
    def read(
        cls, corpus: Corpus, role: str, seed: int, limits: Limits = WHOLE, runner: Runner | None = None
    ) -> "Excerpt":
        """Sample the corpus. By default that takes all of one that is not very large."""
        if isinstance(corpus, Documents):
            return cls._read_passages(corpus, role, seed, limits, runner)
        reservoir = Reservoir(seed, limits.records, limits.nbytes, limits.bytes_of_each)
        sample = (runner or Runner()).sample(corpus, reservoir, f"sampling the {role}")
        sides = [Text(strings) for strings in sample.sides()]
        if not sides:
            raise DataError(f"the {role} is empty: {corpus.name} has no records")
        if limits is WHOLE and len(sides[0]) < sample.population:
            log.warning(f"the {role} is large; {len(sides[0]):,} of its {sample.population:,} records are used")
        if limits is WHOLE and sample.skipped:
            log.warning(f"skipped {sample.skipped:,} bad records of the {role}")
        population = sample.population
        del sample, reservoir  # they hold the text once more
        live = has_tokens(sides)
        if not live.any():
            raise DataError(f"the {role} is empty: the records of {corpus.name} have no text")
        for side in sides:
            side.forget_spans()
        if not live.all():
            sides = [side.take(np.flatnonzero(live)) for side in sides]
        return cls(sides, int((~live).sum()), population)

    @classmethod
    def _read_passages(
        cls, corpus: Documents, role: str, seed: int, limits: Limits, runner: Runner | None
    ) -> "Excerpt":
        """Sample documents and cut those, which spares cutting them all."""
        uncut = corpus.uncut()
        wide = limits if limits is WHOLE else limits._replace(bytes_of_each=limits.nbytes // FEWEST_DOCUMENTS)
        documents = cls.read(uncut, role, seed, wide, runner)
        corpus.meet(uncut.formats, to_write=False)
        if len(documents.sides) > 1:
            raise UsageError(NO_PAIRS)
        texts = documents.sides[0].strings
        passages = Text(cut(texts, corpus.passage_tokens).passages(texts))
        population = documents.population * (len(passages) + documents.blank) // (len(documents) + documents.blank)
        return cls([passages], documents.blank, population).take(spread(len(passages), limits.records))


def sample_limits(method: Method, target: Excerpt | None, sample_size: int | None) -> Limits:
    """Size the pool's sample. By default each half is at least as large as the target, within the method's bound."""
    records = sample_size or max(method.sample_size, 2 * len(target or ()))
    nbytes = max(records * method.bytes_per_record, 2 * target.nbytes if target else 0, MIN_SAMPLE_BYTES)
    if method.most_bytes and target and not sample_size:
        usual, left = method.sample_size * method.bytes_per_record, 2 * method.most_bytes - target.nbytes
        nbytes = min(nbytes, max(usual, method.most_bytes, left))
    return Limits(records, nbytes)
