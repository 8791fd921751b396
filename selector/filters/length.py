"""The filter for records that are too short or too long."""

import math
from dataclasses import dataclass

import numpy as np

from selector.errors import check_range
from selector.keywords import Options, pick
from selector.scan.rows import Rows
from selector.scan.stages import RecordFilter


@dataclass(frozen=True)
class LengthLimits(RecordFilter):
    min_tokens: float = 1
    max_tokens: float = math.inf

    reason = "outside_length_limits"

    @classmethod
    def asked(cls, options: Options) -> "LengthLimits":
        """With --count-with, the limits are in that tokeniser's tokens, and `CountWith` applies them."""
        return cls.given({} if "count_with" in options else options)

    @classmethod
    def given(cls, options: Options) -> "LengthLimits":
        limits = cls(**pick(options, cls))
        check_range("min_tokens", limits.min_tokens, 0)
        check_range("max_tokens", limits.max_tokens, max(limits.min_tokens, 1))
        return limits

    def rejects(self, block: Rows) -> np.ndarray:
        return self.outside(block["tokens"])

    def outside(self, lengths: np.ndarray) -> np.ndarray:
        return (lengths < self.min_tokens) | (lengths > self.max_tokens)
