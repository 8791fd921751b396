"""The one-call scan gives what tokenising a whole batch does, for any bytes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import POOL, TARGET

from selector import Selector
from selector.formats.strings import Strings
from selector.text import sweeping
from selector.text.text import Text
from selector.text.tokens import WORDS, Rules

PARTS = [b"\xe9", b"\x80", b"\xe2\x82", b"\r", b" ", *map(str.encode, ["e\u0301", "É", "กินข้าว", "中文", *POOL[:9]])]
RECORDS = st.lists(st.lists(st.sampled_from(PARTS), max_size=6).map(b"".join), min_size=1, max_size=8)
LONG = " ".join(POOL).encode()  # longer than a record's identity


@pytest.fixture(scope="module", params=["ce-diff", "classifier"])
def ranker(request):
    return Selector(request.param).fit(TARGET, POOL)._state.model.ranker


@given(RECORDS, st.sampled_from([WORDS, Rules(clusters=False)]), st.integers(0, 4))
def test_sums_counts_and_hashes_are_those_of_the_plain_way(ranker, records, rules, copies):
    stored = Strings.from_bytes([record + b"\n" for record in [*records, LONG] * copies + records])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweeping, "LEAST_BYTES", 0)
        swept, swept_bad = Text.of_stored(stored, rules, ranker.sweeper(0))
    plain, plain_bad = Text.of_stored(stored, rules)
    scorer = ranker.scorers[0]
    assert np.array_equal(scorer.score(swept), scorer.score(plain))
    assert np.array_equal(swept.screened(scorer.guard.screen), plain.screened(scorer.guard.screen))
    assert swept._spans is None
    assert list(swept.strings) == list(plain.strings) and np.array_equal(swept_bad, plain_bad)
    for name in ("counts", "identities", "fingerprints"):
        assert np.array_equal(getattr(swept, name), getattr(plain, name)), name


def test_the_long_record_crosses_both_limits():
    assert 4 * len(LONG) > sweeping.BLOCK_BYTES and Text.of([LONG.decode()]).counts[0] > sweeping.IDENTITY_TOKENS
