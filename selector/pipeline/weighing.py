"""A weight for every record of a pool."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from selector.files.spool import Spool
from selector.model.weights import Scale, Standing
from selector.pipeline.run import Run
from selector.scan.rows import Rows


class Weighed(NamedTuple):
    scale: Scale
    weights: Iterator[np.ndarray]


def weigh(run: Run, rows: Iterable[Rows], scale_on: str) -> Weighed:
    """On the scale of the "sample", weights come as the rows do. On that of the "records", all are read first."""
    standings: Iterable[Standing] = (run.model.standing_in(block.columns) for block in rows)
    if scale_on == "sample":
        scale = run.model.scale(run.engine.flattening)
    else:
        standings = Spool(standings)
        scale = run.model.scale(run.engine.flattening, standings)
    return Weighed(scale, map(scale.weights, standings))
