"""Write the corpus that has each source's best records, in given shares."""

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from selector.corpus.corpus import Corpus
from selector.files.outputs import Outputs
from selector.files.places import OutputFolder
from selector.model.inputs import Inputs
from selector.model.targets import about
from selector.pipeline.engine import Engine
from selector.pipeline.plan import Plan
from selector.pipeline.records import write_records
from selector.pipeline.run import Run
from selector.pipeline.select import select
from selector.pipeline.subset import Subset
from selector.progress import log
from selector.scan.rows import Rows
from selector.strategies.strata import apportion

MOST_OF = 0.8  # a quota; less is warned of


@dataclass(frozen=True)
class Part:
    """A source that has a share, and as many of its best records as the whole budget would take."""

    number: int  # among all the sources, from 1
    name: str
    weight: float
    best: Subset

    @classmethod
    def of(
        cls, number: int, name: str, weight: float, source: Corpus, target: Corpus, engine: Engine, tokens: int
    ) -> "Part":
        source.keep = True
        with about(name):
            run = Run(engine.fitted_to(Inputs([target], None, None, source)), source, Plan.asked({"tokens": tokens}))
            return cls(number, name, weight, Subset(run, select(run), engine.flattening).finish())

    @property
    def size(self) -> int:
        """The tokens of the whole source."""
        return self.best.run.tally.counts["tokens"]

    @property
    def mean_length(self) -> float:
        return self.size / self.best.run.tally.counts["records"]

    def rows(self, tokens: int) -> Iterator[Rows]:
        """Yield whole epochs, and then the best records, up to so many tokens."""
        epochs, left = divmod(tokens, self.size)
        yield from itertools.chain(*[self.best.records] * epochs)
        for block in self.best.records:
            totals = np.cumsum(block["tokens"], dtype=np.int64)
            yield from filter(len, [block.where(totals <= left)])
            left -= int(totals[-1])
            if left <= 0:
                return

    def write(self, tokens: int, folder: OutputFolder, outputs: Outputs) -> dict[str, Any] | None:
        """Return what was written, if any record fits."""
        counts = [(len(block), int(block["tokens"].sum())) for block in self.rows(tokens)]
        if not counts:
            return None
        pool, (records, written) = self.best.run.pool, map(sum, zip(*counts))
        file_name = f"{self.number}-{_stem(self.name)}{pool.first_formats()[0].suffix}"
        with outputs.open_briefly(folder.path_of(file_name)) as file:
            write_records(self.rows(tokens), pool, 0, file, None)
        return {"file": file_name, "records": records, "tokens": written, "epochs": written / self.size}


def write_parts(parts: list[Part], budget: int, epochs: int, folder: OutputFolder, outputs: Outputs) -> dict[int, Any]:
    """Return what was written of each part, by its number."""
    written, unspent = {}, 0
    # Records are not cut, so each source leaves some of its quota to the next. Short records can use that best.
    for part, quota in sorted(zip(parts, _quotas(parts, budget, epochs)), key=lambda each: -each[0].mean_length):
        written[part.number] = own = part.write(min(quota + unspent, part.size * epochs), folder, outputs)
        tokens = own["tokens"] if own else 0
        unspent += quota - tokens
        if tokens < MOST_OF * quota:
            log.warning(
                f"{part.name} has such long records that {tokens:,} of its {quota:,} tokens fit; raise --tokens"
            )
    return written


def _quotas(parts: list[Part], budget: int, epochs: int) -> list[int]:
    """What a source cannot give within its epochs goes to the others, in proportion."""
    weights = np.array([part.weight for part in parts])
    quotas = apportion(budget, weights, np.array([part.size * epochs for part in parts]))
    if (quotas < weights * budget - 1).any():
        outcome = "the others give more" if quotas.sum() == budget else f"the mixture has only {quotas.sum():,} tokens"
        short = parts[int(np.argmin(quotas / weights))].name
        log.warning(f"{short} is too small for its share, so {outcome}; a higher --max-epochs lets records repeat")
    return quotas.tolist()


def _stem(name: str) -> str:
    """Return a source's name as part of a file's."""
    return re.sub(r"\W+", "-", os.path.basename(name.rstrip("/")).partition(".")[0]).strip("-")[:60] or "source"
