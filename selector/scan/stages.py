"""What filters and strategies are. Each states its own needs, and knows nothing of the other stages."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from selector.corpus.batch import Batch
from selector.files.spool import Spool
from selector.formats.chunk import Chunk
from selector.formats.strings import Strings
from selector.keywords import Options
from selector.scan.rows import Rows
from selector.text.text import Text
from selector.text.tokens import Rules


class Records:
    """A batch during the scan. Its text is decoded when it is first asked for."""

    def __init__(self, batch: Batch, rules: Rules, sides: Sequence[Text] = ()) -> None:
        self.batch, self._rules, self._sides = batch, rules, list(sides)

    @property
    def sides(self) -> list[Text]:
        """The text, once for each language."""
        self._sides = self._sides or [self._text(*language) for language in self.batch.languages()]
        return self._sides

    def other_fields(self) -> Iterator[tuple[Strings, np.ndarray, np.ndarray]]:
        """Yield, for each file, the strings that are not the text; the document of each; and that of each row."""
        for number, chunk in enumerate(self.batch.chunks):
            documents, owners = chunk.documents()
            if len((contents := documents.contents()).texts):
                text = self.sides[number].strings if documents is chunk else documents.text(documents.format.sides[0])
                others = contents.besides(text)
                yield others.texts, others.owners, owners

    def _text(self, chunk: Chunk, fields: list[str]) -> Text:
        text, not_utf8 = Text.of_stored(chunk.scored_text(fields), self._rules)
        chunk.warn_of_encoding(not_utf8)
        return text


Column = Callable[[Records], Any]  # an array, `Strings` or `Tokens`, with a row per record; pickled to reach a cluster


class PoolSample(Protocol):
    def __call__(self, records: int, nbytes: int, all_fields: bool = False) -> list[Text]:
        """Return at most so much of the pool: a Text for each language, or one that has all the fields."""


@dataclass(frozen=True)
class Needs:
    columns: Mapping[str, Column] = field(default_factory=dict)  # for the scan to add to the rows
    all_fields: bool = False  # a column reads other fields than the text's
    words: bool = False  # a column reads the text's tokens
    every_record: bool = False  # and not only those that score well enough for the budget


class Filter(ABC):
    """Drops records before the budget is spent."""

    reason: str  # under which the summary counts them
    needs = Needs()

    @classmethod
    @abstractmethod
    def asked(cls, options: Options) -> "Filter | None":
        """Return the filter that these options ask for, if they do."""

    def prepared(self, sample: PoolSample) -> "Filter":
        """Return the filter, once it has learned from the pool whatever it needs to."""
        return self


class RecordFilter(Filter):
    """Judges each record alone, and so runs wherever the scan does."""

    @abstractmethod
    def rejects(self, block: Rows) -> np.ndarray:
        """Return a mask of the rows to drop."""

    def verdicts(self, block: Rows) -> dict[str, np.ndarray]:
        """Return that mask under its reason. A filter with several reasons gives a mask for each."""
        return {self.reason: self.rejects(block)}

    def details(self, records: Records) -> list[dict[str, Any]]:
        """Return what the list of dropped records says of each of these, which this filter has dropped."""
        return [{}] * len(records.batch)


class PoolFilter(Filter):
    """Judges records by one another."""

    needs = Needs(every_record=True)
    # A column of hashes, if only rows that are equal in it bear on one another. A cluster can then share the work, and
    # shows `judge` that column, `index` and `key`.
    grouped_by: str | None = None

    @abstractmethod
    def judge(self, rows: Spool[Rows]) -> Iterator[Rows]:
        """Yield all the rows in pool order, as they came, but with a `key` of -inf for those to drop.

        Where a row is dropped for the sake of another, a column `matched` has that one's index, and else -1.
        """


class CandidateFilter(PoolFilter):
    """Costs too much for every record. It judges the best, and more of them if too few are left for the budget."""

    columns: Mapping[str, Column] = {}  # worked out for those records alone
