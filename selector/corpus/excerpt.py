"""The part of a corpus that is held in memory for fitting."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from selector import storage
from selector.corpus.corpus import Corpus
from selector.corpus.drawing import draw_sample
from selector.corpus.passages import NO_PAIRS
from selector.corpus.sampling import ALL, Reservoir
from selector.errors import DataError, UsageError
from selector.native import random_keys
from selector.progress import log
from selector.text.counting import spread
from selector.text.cutting import cut
from selector.text.text import Text, has_tokens
from selector.threads import Executor, Threads

WHOLE_BYTES = 64 << 20  # of a target or general text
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
        cls, corpus: Corpus, role: str, seed: int, limits: Limits = WHOLE, executor: Executor | None = None
    ) -> "Excerpt":
        """Sample the corpus. By default that takes all of one that is not very large."""
        if corpus.passages:
            wide = limits if limits is WHOLE else limits._replace(bytes_of_each=limits.nbytes // FEWEST_DOCUMENTS)
            documents = cls.read(corpus.replaced(passages=None), role, seed, wide, executor)
            return documents.in_passages(corpus.passages.tokens, limits.records)
        reservoir = Reservoir(seed, limits.records, limits.nbytes, limits.bytes_of_each)
        sample = draw_sample(corpus, reservoir, f"sampling the {role}", executor or Threads())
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

    def in_passages(self, tokens: int, most: int) -> "Excerpt":
        """To cut a sample of documents spares cutting them all."""
        if len(self.sides) > 1:
            raise UsageError(NO_PAIRS)
        texts = self.sides[0].strings
        passages = Text(cut(texts, tokens).passages(texts))
        population = self.population * (len(passages) + self.blank) // (len(self) + self.blank)
        return Excerpt([passages], self.blank, population).take(spread(len(passages), most))
