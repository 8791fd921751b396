"""Move down the records that are more like some unwanted examples than like the target.

`blend` is fitted once to the target and once to the examples. Held-out records of both show how to weigh those two
scores against each other. The method that ranks the pool never sees the examples, so this serves any method.
"""

from dataclasses import dataclass, replace

import numpy as np

from selector.methods.base import Scorer
from selector.methods.fitting import Fitted
from selector.methods.logistic import rising_logistic
from selector.storage import require, require_array, storable
from selector.text.counting import distinct
from selector.text.table import Table
from selector.text.text import Text

LOG_ODDS = (-1.0, 2.5)  # of being unwanted, at which a record starts to sink, and at which it has sunk all the way
SUNK_TO = 0.25  # the quantile of the pool's scores
SPARED = 0.9  # of the target keeps its scores, at least, if there is a single example
RIDGE = 1.0


@storable
@dataclass(frozen=True)
class Contrast:
    """Tells the unwanted kind of text from the target's, in one language."""

    like_target: Scorer | None  # None if the ranker's own scores are these
    like_unwanted: Scorer
    coefficients: np.ndarray  # of the log odds: an intercept, and one for each of those scores
    examples: Table  # their identities

    def check_stored(self) -> None:
        require_array(self.coefficients, "the coefficients of the text to avoid", np.float64, 3)
        self.examples.check_rows()

    def log_odds(self, like_target: np.ndarray, like_unwanted: np.ndarray) -> np.ndarray:
        intercept, for_target, for_unwanted = self.coefficients
        return intercept - for_target * like_target + for_unwanted * like_unwanted

    def unwantedness(self, text: Text, own_scores: np.ndarray) -> np.ndarray:
        """Return a number from 0 to 1 for each record. A copy of an example gets 1."""
        like_target = self.like_target.score(text) if self.like_target else own_scores
        shares = _ramp(self.log_odds(like_target, self.like_unwanted.score(text)))
        return np.where(self.examples.contains(text.identities), 1.0, shares)


@storable
@dataclass(frozen=True)
class Avoider:
    """A record's score moves toward `sunk` as far as either of its languages is unwanted."""

    contrasts: list[Contrast]  # for the first language, or for both
    sunk: float

    def check_stored(self) -> None:
        require(len(self.contrasts) in (1, 2), "the number of languages to avoid")

    def lowered(self, sides: list[Text], own_scores: list[np.ndarray]) -> np.ndarray:
        """Return the sum of the languages' `own_scores`, less what it costs to be unwanted."""
        shares = [each.unwantedness(side, own) for each, side, own in zip(self.contrasts, sides, own_scores)]
        return sink(np.sum(own_scores, axis=0), np.max(shares, axis=0), self.sunk)


def sink(scores: np.ndarray, unwantedness: np.ndarray, sunk: float) -> np.ndarray:
    """Scores that are below `sunk` stay."""
    return (scores - unwantedness * np.maximum(scores - sunk, 0)).astype(np.float32)


@dataclass(frozen=True)
class FittedContrast:
    """A contrast, and what it says of records that it was not trained on."""

    contrast: Contrast
    target_odds: np.ndarray
    example_odds: np.ndarray
    sample_unwantedness: np.ndarray

    @classmethod
    def of(cls, to_target: Fitted, to_examples: Fitted, sample: Text) -> "FittedContrast":
        target, examples = to_target.split.target, to_examples.split.target
        like_unwanted = replace(to_examples.scorer, guard=None)  # or junk would escape by scoring low
        of_target = _held_out(to_target), like_unwanted.score(target)
        of_examples = to_target.scorer.score(examples), _held_out(to_examples)

        inputs = np.hstack([of_target, of_examples]).T * [-1, 1]
        is_example = np.arange(len(inputs)) >= len(target)
        # Both sides weigh the same, since their sizes say nothing of what the pool holds.
        weight = 2 / (1 / len(target) + 1 / len(examples))
        hits, misses = is_example * weight / len(examples), ~is_example * weight / len(target)
        coefficients = rising_logistic(inputs, hits, misses, RIDGE)
        if len(examples) == 1:  # its own score flatters it, so only the target's can show how far it reaches
            odds = coefficients[0] + inputs[~is_example] @ coefficients[1:]
            coefficients[0] -= max(np.quantile(odds, SPARED) - LOG_ODDS[0], 0)

        identities = Table.of_rows(distinct(examples.identities).keys)
        contrast = Contrast(to_target.scorer, like_unwanted, coefficients, identities)
        of_sample = replace(contrast, like_target=None).unwantedness(sample, to_target.sample_scores)
        return cls(contrast, contrast.log_odds(*of_target), contrast.log_odds(*of_examples), of_sample)

    @property
    def target_unwantedness(self) -> np.ndarray:
        return _ramp(self.target_odds)

    def for_sample_rows(self, rows: np.ndarray) -> "FittedContrast":
        return replace(self, sample_unwantedness=self.sample_unwantedness[rows])

    def beside(self, scorer: Scorer) -> Contrast:
        """Return the contrast for a ranker with this scorer, which the scan then need not run twice."""
        return replace(self.contrast, like_target=None) if scorer is self.contrast.like_target else self.contrast


def _held_out(fitted: Fitted) -> np.ndarray:
    """A single record cannot be held out, so it gets its score as it is."""
    is_held = np.isfinite(fitted.target_scores)
    return fitted.target_scores if is_held.all() else fitted.scorer.score(fitted.split.target)


def _ramp(log_odds: np.ndarray) -> np.ndarray:
    return np.interp(log_odds, LOG_ODDS, [0, 1])
