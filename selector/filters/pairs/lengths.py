"""How long a translation usually is. As in Gale and Church (1993), the spread grows with the root of the length."""

from dataclasses import dataclass

import numpy as np

from selector.text.table import sum_runs
from selector.text.text import Text

# A pair is too unequal if it is beyond both figures of either kind. A long pair can be many deviations out, and yet no
# worse than a free translation. A short one can be far out by its factor, and yet by no more than a word or two.
DEVIATIONS_AND_FACTORS = ((4.0, 1.6), (2.0, 2.5))
DEVIATIONS_PER_MEDIAN = 1.4826  # of a normal distribution
LEAST_SPREAD = 0.2  # for a pool so regular that most pairs have just the usual ratio


@dataclass(frozen=True)
class Gaps:
    """How far each pair is from the usual ratio of lengths."""

    factor: np.ndarray  # the second side's length, over what the first side's would suggest
    deviations: np.ndarray

    @property
    def are_wide(self) -> np.ndarray:
        factors = np.maximum(self.factor, 1 / self.factor)
        return np.any([(self.deviations > far) & (factors > wide) for far, wide in DEVIATIONS_AND_FACTORS], axis=0)


@dataclass(frozen=True)
class Lengths:
    ratio: float
    spread: float

    @classmethod
    def learn(cls, texts: list[Text]) -> "Lengths":
        """Use medians, which the noise among the pairs hardly moves."""
        first, second = (text.derive(_sizes) for text in texts)
        ratio = float(np.median(second / first))
        spread = DEVIATIONS_PER_MEDIAN * float(np.median(cls(ratio, 1.0).gaps(texts).deviations))
        return cls(ratio, max(spread, LEAST_SPREAD))

    def gaps(self, texts: list[Text]) -> Gaps:
        first, second = (text.derive(_sizes) for text in texts)
        expected = first * self.ratio
        return Gaps(second / expected, np.abs(second - expected) / np.sqrt(second + expected) / self.spread)


def _sizes(text: Text) -> np.ndarray:
    """Return the bytes in each record's tokens, its end included. Spacing thus counts for nothing."""
    spans = text.spans
    return sum_runs((spans.ends - spans.starts).astype(np.float32), spans.offsets)
