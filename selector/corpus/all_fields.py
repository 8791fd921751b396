"""A corpus whose text is all that its records hold, for a sample of what is common in any field."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.formats.strings import Strings


class AllFields(Corpus):
    def batches(self, label: str | None, **how: Any) -> Iterator[Batch]:
        how["whole_records"] = True
        for batch in super().batches(label, **how):
            yield _Joined(batch.chunks, batch.file, batch.indices)


class _Joined(Batch):
    def texts(self) -> list[Strings]:
        sides = super().texts()
        others = [chunk.contents() for chunk in self.chunks]
        if len(sides) == 1 and not len(others[0].texts):
            return sides
        others = [each.besides(side) for each, side in zip(others, sides)]
        owners = np.concatenate([np.arange(len(self))] * len(sides) + [each.owners for each in others])
        order = np.argsort(owners, kind="stable")
        woven = Strings.concat(sides + [each.texts for each in others]).take(order)
        return [Strings(woven.data, woven.offsets[np.searchsorted(owners[order], np.arange(len(self) + 1))])]
