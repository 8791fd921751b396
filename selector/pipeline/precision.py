"""Have a judge grade a random sample of the selected records."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from selector.model.judging import Judging
from selector.native import random_keys
from selector.pipeline.run import PoolRun
from selector.pipeline.subset import texts_of
from selector.scan.rows import Rows


class SubsetCheck:
    """Keeps the texts with the lowest random keys, so that a rerun draws the same ones."""

    def __init__(self, judging: Judging, run: PoolRun) -> None:
        self._judging, self._run = judging, run
        self._texts: dict[int, str] = {}

    def watching(self, rows: Iterable[Rows]) -> Iterator[Rows]:
        """The rows have their records."""
        for block in filter(len, rows):
            keys = random_keys(block["index"], self._run.state.settings.seed, b"check")
            lowest = np.unique(keys, return_index=True)[1][: self._judging.checked]
            texts = texts_of(block.take(lowest), self._run.scan.formats.first).texts()
            known = self._texts | dict(zip(keys[lowest].tolist(), texts))
            self._texts = {key: known[key] for key in sorted(known)[: self._judging.checked]}
            yield block

    def facts(self) -> dict[str, Any]:
        found = self._judging.precision(list(self._texts.values())) if self._texts else None
        return {"precision": found} if found else {}
