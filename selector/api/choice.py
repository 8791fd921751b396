"""The keywords of `Selector.select`."""

import dataclasses
import os
from typing import Any

import numpy as np

from selector.amounts import read_count, read_fraction
from selector.corpus.corpus import Corpus, Data
from selector.errors import UsageError, check_choice, check_range, flag
from selector.selection.budget import Budget

CONFLICTS = [("cover", "sample"), ("cover", "stratify"), ("replace", "stratify"), ("use_scores", "sample")]
NEEDS = {"have": "cover", "replace": "sample", "equal_strata": "stratify"}


@dataclasses.dataclass(frozen=True)
class Choice:
    k: int | str | None = None
    top_k: int | str | None = None
    fraction: float | str | None = None
    tokens: int | str | None = None
    threshold: float | None = None
    min_tokens: int = 1
    max_tokens: int | None = None
    order: str | None = None
    dedup: bool = False
    exclude: Data | Corpus | None = None
    exclude_ngram: int = 13
    stratify: str | int | None = None
    equal_strata: bool = False
    sample: bool = False
    replace: bool = False
    cover: bool = False
    have: Data | Corpus | None = None
    use_scores: str | os.PathLike[str] | np.ndarray | None = None

    def __post_init__(self) -> None:
        check_range("min_tokens", self.min_tokens, 0)
        check_range("max_tokens", self.max_tokens, max(self.min_tokens, 1))
        check_range("exclude_ngram", self.exclude_ngram, 1, 1000)
        check_choice("order", self.order or "rank", "rank", "pool")
        if not self.budget().given and self.has("use_scores"):
            raise UsageError("--use-scores needs a budget: -k, --fraction, --tokens or --threshold")
        for one, other in CONFLICTS:
            if self.has(one) and self.has(other):
                raise UsageError(f"{flag(one)} and {flag(other)} cannot be combined")
        for name, needed in NEEDS.items():
            if self.has(name) and not self.has(needed):
                raise UsageError(f"{flag(name)} needs {flag(needed)}")

    def has(self, name: str) -> bool:
        value: Any = getattr(self, name)
        return value is not None and value is not False

    @property
    def needs_whole_pool(self) -> bool:
        """Whether a record's fate or place depends on the others."""
        picks = any(map(self.has, ("dedup", "stratify", "sample", "cover", "use_scores")))
        return picks or self.threshold is None or self.order == "rank"

    def budget(self) -> Budget:
        k, fraction = self.top_k if self.k is None else self.k, self.fraction
        if self.k is not None and self.top_k is not None:
            raise UsageError("k and top_k are the same option; give one")
        if str(k).endswith("%") and fraction is None:
            k, fraction = None, k
        return Budget(
            k=None if k is None else read_count(k),
            fraction=None if fraction is None else read_fraction(fraction),
            tokens=None if self.tokens is None else read_count(self.tokens),
            threshold=self.threshold,
        )


CHOICE_OPTIONS = {field.name for field in dataclasses.fields(Choice)}
