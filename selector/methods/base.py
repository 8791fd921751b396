"""What a method is: a way to turn target and pool text into a scorer. It is trained on splits of that text."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from selector.native import random_keys
from selector.text.counting import add_rows, distinct
from selector.text.features import repeats_of
from selector.text.text import Text
from selector.threads import ordered_map

MOST_BYTES = 8 << 20  # of a target, with which a linear model is fitted in a gigabyte

FOLDS = 4
GROUPS = (8, 64)  # the fewest and the most
ROUNDS = 3


class Scorer(Protocol):
    """A storable dataclass. A record's score must not depend on the others in its batch.

    If its sums can be made while a batch is tokenised, it has a `sweeper` too.
    """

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


class Method:
    """A frozen dataclass whose fields are the method's options."""

    sample_size: ClassVar[int] = 30_000  # pool records, of which half are trained on
    bytes_per_record: ClassVar[int] = 300  # bounds the sample where records are documents
    folds: ClassVar[int] = 4
    needs_target: ClassVar[bool] = True
    learns_pool: ClassVar[bool] = True  # if so, a record that it was trained on needs another scorer
    has_two_steps: ClassVar[bool] = False  # if so, its scorers are slow but can say what each token adds
    guards_against_junk: ClassVar[bool] = False  # a method that is there as its authors published it does not
    # Of the target, if the fit's memory is bounded. Target and sample together get twice as much.
    most_bytes: ClassVar[int | None] = None

    def dictionary(self) -> str:
        """Words that the method knows, although target and pool may lack them."""
        return ""

    def prepare(self, target: Text, sample: Text) -> "Method":
        """Do the work that all splits share."""
        return self

    def seconds_per_byte(self) -> float:
        """What scoring costs, as seen while fitting, if that is enough to warn of."""
        return 0.0

    def train(self, split: Split) -> Scorer:
        """A method has this or, if its splits learn from each other, its own `train_all`."""
        raise NotImplementedError

    def train_all(self, splits: list[Split], workers: int) -> list[Scorer]:
        """The first split is the one with the whole target."""
        return list(ordered_map(self.train, splits, workers))


def shrunk_mean(sums: np.ndarray, counts: np.ndarray, prior: float, strength: float) -> np.ndarray:
    """sums / counts, as if each record had `strength` more tokens worth `prior`. Short records stop being extreme."""
    return (sums + strength * prior) / np.maximum(counts + strength, 1e-9)


def folds_of(target: Text, count: int, seed: int) -> list[np.ndarray]:
    """Return masks of so many folds, each a quarter of the target or less. Repeats go with their first copy.

    Sentences of one document, or prompts from one template, give each other away. The pool's wanted records come from
    other documents, so held-out ones should too. Which records belong together is read from their words, since their
    order and their files may say nothing.
    """
    keys, firsts, copies = np.unique(
        random_keys(target.identities, seed, b"fold"), return_index=True, return_inverse=True
    )
    folds = min(max(count, FOLDS), len(keys))
    if folds < 2:
        return []
    places = np.argsort(np.argsort(_groups(target.take(firsts)), kind="stable"))
    return [places[copies] * folds // len(keys) == fold for fold in range(folds)][:count]


def _groups(text: Text) -> np.ndarray:
    """Number the records by k-means on their rarer words, starting from the first records."""
    words, size = distinct(text.words.hashes), len(text)
    count = min(int(np.clip(1.5 * np.sqrt(size), *GROUPS)), size)
    is_first = repeats_of(text.words) == 0
    records = np.bincount(words.ids[is_first], minlength=len(words.keys))
    tokens = np.flatnonzero(is_first & (records[words.ids] > 1))
    shared, columns = np.flatnonzero(records > 1), (np.cumsum(records > 1) - 1)[words.ids[tokens]]
    starts = np.searchsorted(tokens, text.words.offsets)
    rows, idf = np.repeat(np.arange(size), np.diff(starts)), np.log(size / records[words.ids[tokens]])
    values = idf / (np.sqrt(np.bincount(rows, idf**2, size))[rows] + 1e-9)
    matrix = starts.astype(np.int32), columns.astype(np.int32), values.astype(np.float32)

    groups = np.arange(size) % count
    weights = values * (rows < count)
    for _ in range(ROUNDS):
        centres = np.bincount(columns * count + groups[rows], weights, len(shared) * count).reshape(-1, count)
        cosines = np.zeros((size, count), np.float32)
        add_rows(*matrix, (centres / (np.linalg.norm(centres, axis=0) + 1e-9)).astype(np.float32), cosines, 0)
        groups, weights = np.where(cosines.any(axis=1), cosines.argmax(axis=1), groups), values
    return groups
