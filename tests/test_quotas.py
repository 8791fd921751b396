"""Histograms of parts find all the rows that the quotas reach."""

import numpy as np
import pytest

from selector.scan.budget import Quotas
from selector.scan.rows import Rows, column


@pytest.mark.parametrize("by_tokens", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_each_label_gets_its_rows_up_to_the_first_key_that_does_not_fit(seed, by_tokens):
    rng = np.random.default_rng(seed)
    labels = np.array([3, 2**40, 2**63, 2**64 - 1], np.uint64)
    keys = rng.choice([-np.inf, -0.0, *range(-20, 20)], 300).astype(np.float32)  # each number has a bin of its own
    rows = Rows(index=np.arange(300), key=keys, tokens=rng.integers(1, 5, 300), group=rng.choice(labels[1:], 300))
    parts = [rows.take(own) for own in np.split(np.arange(300), np.sort(rng.integers(0, 300, 40)))]
    quotas = Quotas(rng.choice([0, 1, 7, 60, 1000], 4), by_tokens, labels)

    last_cells = quotas.last_cells(quotas.merged(quotas.histogram([part]) for part in parts))

    costs = rows["tokens"] if by_tokens else np.ones(300)
    spent_before = [costs[(rows["group"] == label) & (keys > key)].sum() for label, key in zip(rows["group"], keys)]
    expected = np.flatnonzero(spent_before <= quotas.amounts[np.searchsorted(labels, rows["group"])])
    assert column(quotas.up_to(last_cells, parts), "index", int).tolist() == expected.tolist()
