"""What a method is: a way to turn target and pool text into a scorer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from selector.text.text import Text
from selector.threads import ordered_map

MOST_BYTES = 8 << 20  # of a target, with which a linear model is fitted in a gigabyte


class Scorer(Protocol):
    """A storable dataclass. A record's score must not depend on the others in its batch."""

    def score(self, text: Text) -> np.ndarray:
        """One number per record; higher is closer to the target."""


@dataclass(frozen=True)
class Split:
    """Text to train on, and text that the resulting scorer will not have seen. Every record has tokens."""

    target: Text
    pool: Text
    held_target: Text
    held_pool: Text
    seed: int


class Method(ABC):
    """A frozen dataclass whose fields are the method's options."""

    sample_size: ClassVar[int] = 30_000  # pool records, of which half are trained on
    bytes_per_record: ClassVar[int] = 300  # bounds the sample where records are documents
    folds: ClassVar[int] = 4
    needs_target: ClassVar[bool] = True
    learns_pool: ClassVar[bool] = True  # if so, a record that it was trained on needs another scorer
    has_two_steps: ClassVar[bool] = False  # if so, its scorers are slow but can say what each token adds

    @property
    def guards_against_junk(self) -> bool:
        """A method that is there as its authors published it does not."""
        return False

    @property
    def most_bytes(self) -> int | None:
        """Of the target, if the fit's memory is bounded. Target and sample together get twice as much."""
        return None

    def dictionary(self) -> str:
        """Words that the method knows, although target and pool may lack them."""
        return ""

    def prepare(self, target: Text, sample: Text) -> "Method":
        """Do the work that all splits share."""
        return self

    def seconds_per_byte(self) -> float:
        """What scoring costs, as seen while fitting, if that is enough to warn of."""
        return 0.0

    @abstractmethod
    def train(self, split: Split) -> Scorer: ...

    def train_all(self, splits: list[Split], workers: int) -> list[Scorer]:
        """The first split is the one with the whole target."""
        return list(ordered_map(self.train, splits, workers))


def shrunk_mean(sums: np.ndarray, counts: np.ndarray, prior: float, strength: float) -> np.ndarray:
    """sums / counts, as if each record had `strength` more tokens worth `prior`. Short records stop being extreme."""
    return (sums + strength * prior) / np.maximum(counts + strength, 1e-9)
