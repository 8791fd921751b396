"""Hold out parts of a target that have little in common with the rest.

Sentences of one document, or prompts from one template, give each other away. The pool's wanted records come from
other documents, so held-out ones should too. Which records belong together is read from their words, since their order
and their files may say nothing.
"""

import numpy as np

from selector.encoders.word_space import add_rows
from selector.native import random_keys
from selector.text.counting import distinct
from selector.text.damping import repeats_of
from selector.text.text import Text

FOLDS = 4
GROUPS = (8, 64)  # the fewest and the most
ROUNDS = 3


def folds_of(target: Text, count: int, seed: int) -> list[np.ndarray]:
    """Return masks of so many folds, each a quarter of the target or less. Repeats go with their first copy."""
    keys, firsts, copies = np.unique(
        random_keys(target.identities, seed, b"fold"), return_index=True, return_inverse=True
    )
    folds = min(max(count, FOLDS), len(keys))
    if folds < 2:
        return []
    places = np.argsort(np.argsort(_groups(target.take(firsts)), kind="stable"))
    return [places[copies] * folds // len(keys) == fold for fold in range(folds)][:count]


def _groups(text: Text) -> np.ndarray:
    """Number the records by k-means on their rarer words, starting from the first records."""
    words, size = distinct(text.words.hashes), len(text)
    count = min(int(np.clip(1.5 * np.sqrt(size), *GROUPS)), size)
    is_first = repeats_of(text.words) == 0
    records = np.bincount(words.ids[is_first], minlength=len(words.keys))
    tokens = np.flatnonzero(is_first & (records[words.ids] > 1))
    shared, columns = np.unique(words.ids[tokens], return_inverse=True)
    starts = np.searchsorted(tokens, text.words.offsets)
    rows, idf = np.repeat(np.arange(size), np.diff(starts)), np.log(size / records[words.ids[tokens]])
    values = idf / (np.sqrt(np.bincount(rows, idf**2, size))[rows] + 1e-9)
    matrix = starts.astype(np.int32), columns.astype(np.int32), values.astype(np.float32)

    groups = np.arange(size) % count
    weights = values * (rows < count)
    for _ in range(ROUNDS):
        centres = np.bincount(columns * count + groups[rows], weights, len(shared) * count).reshape(-1, count)
        cosines = np.zeros((size, count), np.float32)
        add_rows(*matrix, (centres / (np.linalg.norm(centres, axis=0) + 1e-9)).astype(np.float32), cosines, 0)
        groups, weights = np.where(cosines.any(axis=1), cosines.argmax(axis=1), groups), values
    return groups
