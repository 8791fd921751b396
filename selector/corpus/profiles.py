"""Tell whether some stretches of a corpus could have been dealt from one shuffled pile, by the words of their records.

A profile counts the records that have each bucket of words. Its last entry counts all the records.
"""

from collections.abc import Sequence

import numpy as np

from selector.corpus.batch import Batch
from selector.text.text import Text

BUCKETS = 4096
RECORDS, BYTES_OF_EACH = 1024, 256  # that are looked at in a batch
FALSE_ALARMS = 0.001  # at most so large a share of shuffled corpora seem to differ


def profile_of(batch: Batch) -> np.ndarray:
    rows = np.random.default_rng(0).choice(len(batch), min(RECORDS, len(batch)), replace=False)
    texts = batch.take(np.sort(rows)).texts()[0]
    words, records = Text(texts.shorten(BYTES_OF_EACH)).words, np.arange(len(texts))
    has = np.zeros((len(texts), BUCKETS), bool)
    has[np.repeat(records, words.counts + 1), words.hashes % BUCKETS] = True
    has[records, np.frexp(texts.sizes)[1]] = True  # the order of its length counts as a word
    return np.append(has.sum(axis=0, dtype=np.int32), np.int32(len(texts)))


def differ(profiles: Sequence[np.ndarray]) -> bool:
    """Whether a bucket's count in one profile is further from its share of them all than chance allows.

    Chernoff's bound holds for rare words and for few records, and the union bound however words go together.
    """
    total = np.sum(profiles, axis=0)
    shares = total[:-1] / total[-1]
    limit = np.log(2 * len(profiles) * BUCKETS / FALSE_ALARMS)
    for profile in profiles:
        counts, records = profile[:-1], profile[-1]
        if (_surprise(counts, records * shares) + _surprise(records - counts, records * (1 - shares))).max() > limit:
            return True
    return False


def _surprise(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """SciPy's `rel_entr`, which takes longer to import than all this takes to run."""
    return counts * np.log(np.divide(counts, expected, out=np.ones(len(counts)), where=counts > 0))
