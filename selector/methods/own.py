"""Users' own methods, which take lists of `str`: a function that scores, or an object that learns one."""

import copy
import threading
from collections import deque
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from selector.errors import UsageError
from selector.methods.base import Method, Scorer, Split
from selector.options import OwnMethod, ScoringFunction
from selector.storage import storable
from selector.text.text import Text

WITNESSES = 128


def own_method(given: Any, name: str) -> Method:
    """Wrap a function, an object with `fit`, or a class of either that needs no arguments."""
    try:
        own = given() if isinstance(given, type) else given
    except TypeError as error:
        raise UsageError(f"{name} needs arguments ({error}); pass an object of that class") from error
    if hasattr(own, "fit"):
        return Learner(name, own)
    if callable(own):
        return Fixed(OwnScorer(name, own))
    raise UsageError(f"a method is a name, a function that scores texts or an object with `fit`, not {given!r:.60}")


@storable
@dataclass(eq=False)
class OwnScorer:
    """Calls a user's function from one thread at a time, on records that have tokens, and checks what it returns."""

    name: str
    function: ScoringFunction

    def __post_init__(self) -> None:
        self._turn = threading.Lock()
        self.witnesses: deque[tuple[str, float]] = deque(maxlen=WITNESSES)  # recent texts, across their scores' range

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnScorer, (self.name, self.function)

    def score(self, text: Text) -> np.ndarray:
        return text.derive(self._score).copy()

    def _score(self, text: Text) -> np.ndarray:
        scores = np.zeros(len(text))
        live = np.flatnonzero(text.words.counts)
        if len(live):
            texts = text.strings.take(live).texts()
            with self._turn:
                returned = self.function(texts)
            scores[live] = own = self._checked(returned, texts)
            ranks = np.unique(np.linspace(0, len(own) - 1, WITNESSES // 4, dtype=int))
            self.witnesses.extend((texts[row], own[row]) for row in np.argsort(own)[ranks])
        return scores

    def check_agrees(self, witnesses: list[tuple[str, float]]) -> None:
        """In another process, a function may lack what its module was given at run time, and `hash` differs."""
        texts = [text for text, _ in witnesses]
        if texts and not np.array_equal(self._checked(self.function(texts), texts), [each for _, each in witnesses]):
            raise UsageError(f"{self.name} gives other scores there")

    def _checked(self, returned: Any, texts: list[str]) -> np.ndarray:
        try:
            scores = np.asarray(returned, float)
        except (TypeError, ValueError) as error:
            raise UsageError(f"{self.name} must return a list or array of numbers ({error})") from error
        if scores.shape != (len(texts),):
            raise UsageError(
                f"{self.name} returned the shape {scores.shape} for {len(texts)} texts; it must take a list of texts, "
                "and return one number for each"
            )
        wrong = np.flatnonzero(~(np.abs(scores) <= np.finfo(np.float32).max))
        if len(wrong):
            raise UsageError(
                f"{self.name} gave {texts[wrong[0]]!r:.60} the score {scores[wrong[0]]}; give a finite one"
            )
        return scores


@dataclass(frozen=True)
class Fixed(Method):
    """A function has nothing to learn. Its scores of the target and the sample set β and the cut-off."""

    scorer: OwnScorer

    sample_size: ClassVar[int] = 10_000
    learns_pool: ClassVar[bool] = False
    needs_target: ClassVar[bool] = False

    def prepare(self, target: Text, sample: Text) -> Method:
        self.scorer.score(target)  # once, for all the splits
        self.scorer.score(sample)
        return self

    def train(self, split: Split) -> Scorer:
        return self.scorer


@dataclass(frozen=True)
class Learner(Method):
    name: str
    own: OwnMethod

    def train(self, split: Split) -> Scorer:
        """Each split gets a copy, so that `fit` may change its object, and return it or one of its methods."""
        function = copy.deepcopy(self.own).fit(split.target.strings.texts(), split.pool.strings.texts())
        if not callable(function):
            raise UsageError(f"the `fit` of {self.name} must return a function that scores texts, not {function!r:.60}")
        return OwnScorer(self.name, function)

    def train_all(self, splits: list[Split], workers: int) -> list[Scorer]:
        return super().train_all(splits, workers=1)
