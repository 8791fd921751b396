"""What every method promises."""

import numpy as np
import pytest
from samples import COMMON, COURT, KITCHEN, POOL, TARGET, WANTED, sentences

from selector import Selector, UsageError
from selector.methods import METHODS

LEXICAL = list(METHODS)
IS_WANTED = np.isin(POOL, WANTED)


def precision(scores):
    return IS_WANTED[np.argsort(-scores)[: len(WANTED)]].mean()


@pytest.mark.parametrize("method", LEXICAL)
def test_finds_the_domain_and_survives_saving(method, tmp_path):
    selector = Selector(method).fit(TARGET, POOL)
    scores = selector.score(POOL)
    assert precision(scores) >= 0.9 or method == "random"
    selector.save(tmp_path / "model")
    assert (Selector.load(tmp_path / "model").score(POOL[::-1]) == scores[::-1]).all()
    assert (Selector(method, workers=1).fit(TARGET, POOL).score(POOL) == scores).all()
    assert selector.score(["", POOL[7], " \t"]).tolist() == [-np.inf, scores[7], -np.inf]


@pytest.mark.parametrize("method", LEXICAL)
@pytest.mark.parametrize(
    ("target", "pool"),
    [
        (["salt"], POOL),
        (["salt"] * 50, POOL),
        (TARGET[:2], POOL[:1]),
        (["<s> </s>", "<unk>", "\0"], ["."] * 9),
        (POOL, POOL),
    ],
    ids=["one word", "one repeated word", "one pool line", "odd", "the pool itself"],
)
def test_any_target_gives_finite_scores_and_weights(method, target, pool):
    selector = Selector(method).fit(target, pool)
    assert np.isfinite(selector.score(POOL)).all()
    assert selector.weights(pool).mean() == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize("method", LEXICAL)
def test_a_pair_scores_the_sum_of_its_sides(method):
    target, pool = ([line[::-1] for line in lines] for lines in (TARGET, POOL))
    both = Selector(method).fit(TARGET, POOL, target_pair=target, pool_pair=pool).score(POOL, pool_pair=pool)
    sides = Selector(method).fit(TARGET, POOL).score(POOL) + Selector(method).fit(target, pool).score(pool)
    assert both == pytest.approx(sides, abs=1e-4)


@pytest.mark.parametrize("tokenizer", ["whitespace", "char", "sentencepiece"])
def test_other_tokenisers_find_the_domain(tokenizer):
    assert precision(Selector("ce-diff", tokenizer=tokenizer, ngram_order=3).fit(TARGET, POOL).score(POOL)) >= 0.9


def test_sentencepiece_trains_on_almost_nothing_and_takes_a_model_file(tmp_path):
    selector = Selector("ce-diff", tokenizer="sentencepiece").fit(["\0"], ["b"])
    selector._model.scorers[0].main.tokenizer.model.tofile(tmp_path / "own.model")
    assert precision(Selector("ce-diff", tokenizer=tmp_path / "own.model").fit(TARGET, POOL).score(POOL)) >= 0.9


@pytest.mark.parametrize("general", [False, True])
def test_lines_that_the_pool_model_saw_are_not_penalised(general):
    seen, fresh = (sentences(KITCHEN + COURT, 2000, seed) for seed in (5, 6))
    selector = Selector("ce-diff", ngram_order=4).fit(TARGET, seen, general=seen if general else None)
    assert abs(selector.score(seen).mean() - selector.score(fresh).mean()) < 0.1


def test_gibberish_and_single_words_stay_off_the_top():
    rich_in_rare_words = [f"{line} x{n} y{n} z{n}" for n, line in enumerate(TARGET)]
    junk = ["qzx vvk jjq wwx kkz", "qq " * 40, "salt", "whisk", COMMON[0]]
    for method in ("ce-diff", "ce"):
        chosen = Selector(method).fit(rich_in_rare_words, junk + POOL).select(junk + POOL, k=20).indices
        assert not {0, 1} & set(chosen)
        assert method == "ce" or chosen.min() >= len(junk)


def test_a_wrong_option_or_method_is_named():
    with pytest.raises(UsageError, match="--min-count is not an option of ce; it belongs to ce-diff"):
        Selector("ce", min_count=3)
    with pytest.raises(UsageError, match="did you mean ce-diff"):
        Selector("cediff")
