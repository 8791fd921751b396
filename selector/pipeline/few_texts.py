"""Score a handful of strings at once, as a server does for each request."""

from typing import Any

import numpy as np

from selector.formats.in_memory import refuse_names
from selector.formats.strings import Strings
from selector.pipeline.engine import Engine
from selector.text.text import Text

FEW = 8  # too few to warn of anything about a pool, which is most of what a run would cost


def score_few(engine: Engine, texts: Any) -> np.ndarray | None:
    """Return what a run would, or None if it takes one."""
    is_few = type(texts) is list and 0 < len(texts) <= FEW and all(type(text) is str for text in texts)
    ranker = engine.fit.model.ranker if engine.fit else None
    if not (is_few and ranker) or engine.running.shard or engine.recipe.shortlist:
        return None
    refuse_names(texts)
    stored = Strings.from_texts(text.removesuffix("\n") for text in texts)
    return ranker.score([Text.of_stored(stored, ranker.rules)[0]])
