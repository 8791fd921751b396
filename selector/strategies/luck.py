"""The random numbers of strategies. They have a file of their own since a change to it recompiles every kernel."""

import numpy as np

from selector.native import random_uniform
from selector.scan.rows import Rows


def luck(block: Rows, seed: int, purpose: bytes) -> np.ndarray:
    """Return a number between 0 and 1 for each record. It depends on its index, and so not on blocks or shards."""
    return random_uniform(block["index"], seed, purpose)
