"""What makes a fit cheap must not change its result, and the part that is used of a large target."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import POOL, TARGET
from scipy.sparse import csr_array

from selector import Selector
from selector.corpus.excerpt import Excerpt
from selector.encoders.static import DEFAULT_VECTORS, StaticModel, load_static_model
from selector.methods import classifier
from selector.methods.blend import spaces, word_space
from selector.text.counting import highest_first, is_among, previous
from selector.text.features import PAIR, PREFIX, SUFFIX, TEMPLATES, WORD
from selector.text.text import Text
from selector.text.tokens import hash_words
from selector.threads import started

SMALL = st.lists(st.integers(0, 9), max_size=30)
LARGE = [f"{TARGET[n % len(TARGET)]} {n}" for n in range(1000)]


@settings(deadline=None)
@given(SMALL, SMALL, st.integers(0, 35))
def test_short_cuts_agree_with_numpy(values, others, count):
    values, others = np.array(values, np.uint64), np.array(others, np.uint64)
    assert is_among(values, others).tolist() == np.isin(values, others).tolist()
    assert highest_first(values * 1.0, count).tolist() == np.argsort(values * -1.0, kind="stable")[:count].tolist()


def test_two_regressions_at_once_are_each_plain_adagrad():
    rng = np.random.default_rng(0)
    offsets = np.append(0, np.cumsum(rng.integers(1, 5, 30)))
    indices = rng.integers(0, 40, offsets[-1] * TEMPLATES).astype(np.uint32)
    labels, importance, order = rng.integers(0, 2, 30) * 1.0, rng.uniform(0.01, 3, 30), rng.integers(0, 30, 200)
    rates = rng.uniform(0, 0.3, (40, 2)) * (rng.random((40, 2)) < 0.7)
    state = np.hstack([np.zeros((40, 2)), np.ones((40, 2)), rates]).astype(np.float32)
    repeats, scales = rng.integers(0, 3, offsets[-1]).astype(np.uint8), rng.uniform(0.1, 1, 30)
    classifier._descend(indices, offsets, repeats, scales, order, labels, importance, state.ravel())

    for lane in range(2):
        weights, squares, bias = np.zeros(40), np.ones(40), -2.0
        for row in order:
            own = indices[TEMPLATES * offsets[row] : TEMPLATES * offsets[row + 1]]
            before = repeats[offsets[row] : offsets[row + 1]] * 1.0
            values = scales[row] * np.repeat(np.log((before + 1) / np.maximum(before, 1)) + (before == 0), TEMPLATES)
            error = (1 / (1 + np.exp(-weights[own] @ values - bias)) - labels[row]) * importance[row]
            bias -= 0.01 * error
            for index, value in zip(own, values) if abs(error) > 0.01 else []:
                squares[index] += (error * value) ** 2
                weights[index] -= rates[index, lane] * error * value / np.sqrt(squares[index])
        np.testing.assert_allclose(state[:, lane], weights, atol=1e-4)


@pytest.mark.parametrize("width", [0, 1, 37])
def test_sparse_product_is_the_dense_one(width, monkeypatch):
    monkeypatch.setattr(word_space, "BLOCK_ROWS", 7)
    rng = np.random.default_rng(0)
    matrix, table = rng.random((50, 20)) * (rng.random((50, 20)) < 0.1), rng.random((20, width), np.float32)
    np.testing.assert_allclose(word_space.times(csr_array(matrix), table, 3), matrix @ table, atol=1e-5)


def test_votes_are_plain_counts():
    rng = np.random.default_rng(0)
    indices, is_symbol = rng.integers(0, 40, (200, TEMPLATES), np.uint32), rng.random(200) < 0.4
    votes = np.bincount(indices[:, PAIR], 1 - 2 * (is_symbol | previous(is_symbol, True)), 40)
    votes += sum(np.bincount(indices[:, own], 1 - 2 * is_symbol, 40) for own in (WORD, PREFIX, SUFFIX))
    assert spaces._votes(indices, is_symbol, 40).tolist() == votes.tolist()


@pytest.mark.parametrize("is_marked", [False, True])
def test_remembered_pieces_are_the_tokenisers(is_marked):
    shared = load_static_model(DEFAULT_VECTORS)
    model = StaticModel(shared.tokenizer, shared.table, shared.word_mark * is_marked)
    for words in (["the", "xylophones", "猫"], ["unheardof", "猫", "a", "xylophones"], [], ["the", "▁", "<", "🙂"]):
        owners, rows = model.pieces(hash_words(words), lambda some, words=words: [words[n] for n in some])
        alone = [model.tokenizer.encode(word, add_special_tokens=False).ids for word in words]
        assert list(zip(owners, rows)) == [(n, row) for n, own in enumerate(alone) for row in own]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_started_job_runs_once_and_its_error_reaches_the_caller(workers):
    result = started(object, workers)
    assert result() is result()
    with pytest.raises(ZeroDivisionError):
        started(lambda: 1 / 0, workers)()


def test_blend_is_the_same_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(word_space, "BLOCK_ROWS", 16)
    one, many = (Selector(workers=workers).fit(TARGET, POOL).score(POOL) for workers in (1, 5))
    assert (one == many).all()


@pytest.fixture
def small_bounds(monkeypatch):
    for bound in ("blend.Blend.most_bytes", "classifier.Classifier.most_bytes", "ce_diff.MOST_BYTES"):
        monkeypatch.setattr(f"selector.methods.{bound}", sum(map(len, LARGE)) // 4)


def used(selector):
    return len(selector._state.model.target_scores)


@pytest.mark.parametrize(("method", "records"), [("blend", 250), ("classifier", 250), ("ce-diff", 500)])
def test_a_large_target_is_thinned_after_its_repeats_are_gone(method, records, small_bounds, caplog):
    assert used(Selector(method).fit(LARGE + LARGE[:1] * 3000, POOL)) == pytest.approx(records, rel=0.1)
    assert "of its 1,000 different records are used" in caplog.text


@pytest.mark.parametrize("options", [{"sample_size": 2000}, {"shrink": 0}])
def test_a_large_target_is_whole_with_a_sample_size_or_as_published(options, small_bounds, caplog):
    assert used(Selector("ce-diff", **options).fit(LARGE, POOL)) == len(LARGE)
    assert "is large" not in caplog.text


def test_a_thinned_target_is_still_known_for_the_pool(small_bounds, caplog):
    Selector("ce-diff").fit(LARGE, LARGE)
    assert "target and pool are the same text" in caplog.text


def test_thinning_is_uniform_ordered_and_seeded():
    whole = Excerpt([Text.of(f"{n:04}" for n in range(4000))], 0, 4000)
    one, again, other = (
        list(map(int, whole.thinned(np.arange(4000), 5000, seed).sides[0].strings.texts())) for seed in (0, 0, 1)
    )
    assert one == again == sorted(one) != other
    assert np.histogram(one, 4, (0, 4000))[0] == pytest.approx(len(one) / 4, rel=0.2)
