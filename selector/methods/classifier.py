"""A linear classifier of target against pool (the idea of Chen & Huang 2016)."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from selector.methods.base import MOST_BYTES, Method, Scorer, Split
from selector.methods.examples import Examples, Layout
from selector.methods.linear import learn, linear_scorer
from selector.text.text import Text


@dataclass(frozen=True)
class Classifier(Method):
    _examples: Any = field(default=None, repr=False)

    sample_size: ClassVar[int] = 80_000
    bytes_per_record: ClassVar[int] = 120

    @property
    def guards_against_junk(self) -> bool:
        return True

    @property
    def most_bytes(self) -> int:
        return MOST_BYTES

    def prepare(self, target: Text, sample: Text) -> Method:
        return replace(self, _examples=Examples.of(Layout.of(target, sample, cuts=True)))

    def train(self, split: Split) -> Scorer:
        part = self._examples.part(split)
        weights = learn(self._examples, part.target, part.pool, split.seed).regression
        return linear_scorer(self._examples, weights, part.held_pool)
