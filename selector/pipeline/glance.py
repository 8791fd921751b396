"""What a look at the chosen records tells: which part of the target each serves, and what the cut-off lets in."""

from collections.abc import Callable
from typing import Any

import numpy as np

from selector.formats.strings import Strings
from selector.pipeline.run import Run
from selector.scan.rows import Rows
from selector.text.counting import highest_first
from selector.text.text import Text

EXAMPLES, EXAMPLE_BYTES = 3, 1000


class Glance:
    def __init__(self, run: Run, texts_of: Callable[[Rows], Strings]) -> None:
        self._run, self._texts_of = run, texts_of
        self._scorer = run.model.subject_scorer() if run.plan.source.uses_model else None
        self._counts: list[np.ndarray] = []
        self._ends: list[tuple[float, str]] = []  # the best and the last so far, in order

    def see(self, block: Rows) -> None:
        """The rows have their records."""
        if self._scorer:
            parts = self._scorer.by_subject(Text(self._texts_of(block))).argmax(axis=1)
            self._counts.append(np.bincount(parts, minlength=len(self._scorer.subjects)))
        if self._run.cutoff:
            ends = block.take(np.union1d(*(highest_first(sign * block["score"], EXAMPLES) for sign in (1, -1))))
            texts = (text[:EXAMPLE_BYTES].decode(errors="ignore") for text in self._texts_of(ends))
            known = sorted([*self._ends, *zip(ends["score"].tolist(), texts)], reverse=True)
            self._ends = known[:EXAMPLES] + known[EXAMPLES:][-EXAMPLES:]

    def with_counts(self, facts: dict[str, Any]) -> dict[str, Any]:
        if not self._counts:
            return facts
        counts = np.sum(self._counts, axis=0).tolist()
        return facts | {"parts": [part | {"selected": count} for part, count in zip(facts["parts"], counts)]}

    def examples(self) -> dict[str, list[str]]:
        """Return texts by their heading."""
        texts = [text for _, text in self._ends]
        found = {"The best": texts[:EXAMPLES], "The last that were kept": texts[EXAMPLES:]}
        return {heading: own for heading, own in found.items() if own}
