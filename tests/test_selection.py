import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import KITCHEN, POOL, TARGET, WANTED, sentences

from selector import Corpus, DataError, Selector, UsageError
from selector.corpus.sampling import Reservoir
from selector.formats.strings import format_numbers
from selector.keywords import read_count
from selector.scan.budget import Budget, Floor, Histogram, eligible
from selector.scan.candidates import cut
from selector.scan.rows import Rows, best_first, column
from selector.threads import ordered_map

scores = st.lists(st.floats(width=32, allow_nan=False) | st.sampled_from([0.0, -0.0, 1.0, 1.0000001]), max_size=300)


def blocks(values, size):
    rows = Rows(index=np.arange(len(values)), key=np.array(values, np.float32), tokens=np.arange(len(values)) % 7 + 1)
    return [rows.take(np.arange(start, min(start + size, len(rows)))) for start in range(0, len(rows), size)]


@given(scores, st.integers(1, 400), st.integers(1, 50), st.booleans())
def test_a_cut_is_the_start_of_a_stable_sort(tiny_blocks, values, limit, size, by_tokens):
    ranking = np.argsort(-np.array(values, np.float32), kind="stable")[: len(values) - values.count(-np.inf)]
    expected = ranking[np.cumsum(ranking % 7 + 1) <= limit] if by_tokens else ranking[:limit]
    budget = Budget(tokens=limit) if by_tokens else Budget(k=limit)
    kept, floor = cut(blocks(values, size), budget, lambda: len(values)), Floor(budget)
    assert column(best_first(kept), "index", np.int64).tolist() == expected.tolist()
    for block in blocks(values, size):
        floor.see(Histogram.of(eligible(block), by_tokens))
    assert all(values[row] >= floor.key for row in expected)


@pytest.mark.parametrize("values", [[1.0] * 3000, [1.0] * 30_000 + [2.0], [2.0] * 30_000 + [1.0], list(range(3000))])
def test_sorting_on_disk_copes_with_ties(tiny_blocks, values):
    got = column(best_first(blocks(values, 100)), "index", np.int64)
    assert (got == np.argsort(-np.array(values), kind="stable")).all()


@given(scores)
def test_written_numbers_read_back_exactly(values):
    values = np.array(values, np.float32)
    assert (np.array(format_numbers(values).texts(), np.float32) == values).all()


def test_budgets_and_filters():
    selector = Selector().fit(TARGET, POOL)
    scores, lengths = selector.score(POOL), np.array([len(line.split()) for line in POOL])
    ranking = np.argsort(-scores, kind="stable")

    def chosen(**options):
        return selector.select(POOL, **options).indices.tolist()

    assert chosen(k=50) == chosen(fraction=0.1) == chosen(top_k="10%") == ranking[:50].tolist()
    assert chosen(tokens="0.3k") == ranking[np.cumsum(lengths[ranking]) <= 300].tolist()
    assert chosen(threshold=float(scores[ranking[49]])) == chosen(k=50, order="pool") == sorted(ranking[:50])
    assert chosen(k=9, min_tokens=8, max_tokens=9) == [n for n in ranking if 8 <= lengths[n] <= 9][:9]
    with pytest.raises(UsageError, match="only one"):
        chosen(k=1, tokens=5)


def test_the_automatic_cutoff_keeps_the_domain():
    kept = {POOL[n] for n in Selector().fit(TARGET, POOL).select(POOL).indices}
    assert len(kept ^ set(WANTED)) <= 10


def test_the_automatic_cutoff_admits_when_it_cannot_tell():
    alike = sentences(KITCHEN, 500, seed=8)
    with pytest.raises(DataError, match="cannot be told from the pool.*give a budget"):
        Selector().fit(TARGET, alike).select(alike)


def test_the_sample_is_uniform_whatever_the_batches(monkeypatch):
    pool = ["same"] * 6000 + [f"line {n}" for n in range(14_000)]

    def sample(**limits):
        return Reservoir(0, **limits).draw(Corpus.of(pool).batches("")).sides()[0].texts()

    by_count, by_size = sample(records=2000, nbytes=10**9), sample(records=10**9, nbytes=5000)
    assert len(by_count) == 2000 and 520 < by_count.count("same") < 680
    assert np.mean([int(line[5:]) for line in by_count if line != "same"]) == pytest.approx(7000, abs=400)
    monkeypatch.setattr("selector.formats.in_memory.CHUNK_BYTES", 999)
    assert (sample(records=2000, nbytes=10**9), sample(records=10**9, nbytes=5000)) == (by_count, by_size)


def test_ordered_map_keeps_order_and_raises_in_turn():
    got = []
    with pytest.raises(ZeroDivisionError):
        got.extend(ordered_map(lambda n: 1 // (n - 500) * 0 + n, range(1000), 4))
    assert got == list(range(500))


def test_amounts():
    assert [read_count(v) for v in ("10k", "2.5M", "1B", "1,000", "1e3", "64MiB", 7, 1e3)] == [
        10_000, 2_500_000, 10**9, 1000, 1000, 64 << 20, 7, 1000,
    ]  # fmt: skip
    for wrong in ("1.5", "1,5", "-3", "ten", ""):
        with pytest.raises(UsageError):
            read_count(wrong)
