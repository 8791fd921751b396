"""The automatic cut-off and β, where the pool has only related records or nothing like the target."""

import numpy as np
import pytest
from samples import COURT, KITCHEN, TARGET, sentences, write_lines

from selector import DataError, Selector
from selector.methods.blend.expert_mix import HeldOut, best_mix
from selector.methods.blend.experts import Experts
from selector.methods.wanted import estimate_wanted
from selector.model.evidence import find_cutoff

RNG = np.random.default_rng(0)
HELD, BACKGROUND = RNG.normal(8, 1, 300), RNG.normal(0, 1, 20_000)


@pytest.mark.parametrize(
    ("added", "finding"),
    [
        ([], "nothing"),
        ([9, 8.5], "nothing"),
        (RNG.normal(8, 1, 2000), "alike"),
        (RNG.normal(8, 1, 40), "alike"),
        (RNG.normal(4.5, 1, 2000), "related"),
    ],
)
def test_the_finding_follows_from_the_scores(added, finding):
    wanted = estimate_wanted(HELD, np.append(BACKGROUND, added))
    assert wanted.finding == finding
    if finding != "nothing":
        kept, strays = (np.sum(scores >= wanted.threshold) for scores in (added, BACKGROUND))
        assert kept >= 0.75 * len(added) and strays <= 0.25 * kept
        assert wanted.least <= len(added) / (len(added) + len(BACKGROUND)) <= wanted.most


@pytest.mark.parametrize("share", [0.01, 0.05, 0.3])
@pytest.mark.parametrize(("own", "theirs"), [(3.5, 3.5), (4.5, 3.5), (6, 4)])
def test_the_cut_is_near_the_best_even_if_the_target_outscores_its_wanted_records(share, own, theirs):
    rng = np.random.default_rng(1)
    is_wanted = rng.random(20_000) < share
    pool = rng.normal(theirs * is_wanted)
    kept = pool >= estimate_wanted(rng.normal(own, 1, 300), pool).threshold
    each = 2 * np.cumsum(is_wanted[np.argsort(-pool)]) / (np.arange(1, len(pool) + 1) + is_wanted.sum())
    assert (
        2 * (kept & is_wanted).sum() / (kept.sum() + is_wanted.sum()) >= (0.95 if own == theirs else 0.75) * each.max()
    )


def test_the_count_is_steady_between_draws_of_a_small_target():
    rng = np.random.default_rng(1)
    pool = np.append(BACKGROUND, rng.normal(3.5, 1, 1000))
    shares = [estimate_wanted(rng.normal(3.5, 1, 30), pool).share for _ in range(10)]
    assert max(shares) <= 1.3 * min(shares)


def test_a_target_that_was_steadied_by_unrelated_records_is_not_taken_for_their_like():
    rng = np.random.default_rng(1)
    pool = rng.normal(size=(5000, 1)) * 0.9 + rng.normal(0, 0.44, (5000, 7))
    heights = Experts(subject=2.5, meaning=5, pool_style=1, wording=9, bayes=4, as_typed=9, words=9)
    target = rng.normal(heights, 0.7, (300, 7))
    assert estimate_wanted(target[:, 0], pool[:, 0]).finding == "alike"
    mix = best_mix([HeldOut(target, pool)])
    assert estimate_wanted(target @ mix, pool @ mix).finding == "nothing"


def test_a_rare_kind_of_text_is_trusted_though_chance_gives_its_words_more_matches():
    rng = np.random.default_rng(1)
    heights = Experts(subject=1, meaning=1, pool_style=0, wording=1, bayes=1, as_typed=5, words=2.2)
    kind = rng.normal(heights, 1.2, (550, 7))
    *_, in_words, as_typed = HeldOut(kind[:500], np.vstack([kind[500:], rng.normal(size=(15_000, 7))])).trusts()
    assert (in_words, as_typed) == (0, 1)


def test_scores_near_the_limit_of_32_bits_are_cut_as_small_ones_are():
    pool = np.append(BACKGROUND, HELD)
    huge = estimate_wanted(*((scores * 1e30).astype(np.float32) for scores in (HELD, pool)))
    assert huge.share == pytest.approx(estimate_wanted(HELD, pool).share, rel=0.01)


def test_a_tail_that_dies_out_far_below_the_target_is_distant():
    target = np.append(RNG.normal(9, 3, 250), RNG.normal(2, 1, 50))
    assert estimate_wanted(target, BACKGROUND).finding == "distant"


@pytest.mark.parametrize("method", ["blend", "ce-diff"])
def test_a_pool_with_nothing_like_the_target_is_an_error_that_leaves_no_file(cli, folder, method):
    write_lines("pool.txt", sentences(COURT, 1000, 3))
    command = f"select --target target.txt --pool pool.txt --method {method} -o subset.txt"
    said = cli(command, status=1).err
    assert "nothing like the target: 0 of 1,000 sampled records" in said and "give a budget" in said
    assert not (folder / "subset.txt").exists()
    cli(command, "-k", 5)


def test_a_model_whose_sample_had_nothing_still_cuts_a_pool_that_has(caplog):
    selector = Selector("ce-diff").fit(TARGET, sentences(COURT, 1000, 3))
    kept = selector.select(sentences(KITCHEN, 200, 4) + sentences(COURT, 200, 5)).indices
    assert len(kept) > 150 and kept.max() < 200 and "nothing like" in caplog.text


@pytest.mark.parametrize("method", ["blend", "ce-diff"])
def test_a_narrow_target_finds_and_weighs_its_wider_domain(method, caplog):
    field, narrow, wider = KITCHEN[:8], [f"x{letter}" for letter in "abcdefgh"], [f"y{letter}" for letter in "abcdefgh"]

    def documents(words, count, seed):
        return [" ".join(sentences(words, 8, seed + number)) for number in range(count)]

    pool = documents(field * 2 + wider, 150, 1000) + documents(COURT, 1000, 2000)
    selector = Selector(method).fit(documents(field * 2 + narrow, 100, 0), pool)
    selection = selector.select(pool)
    assert selection.summary["cutoff"]["finding"] in ("related", "distant") and "read some" in caplog.text.lower()
    assert np.sum(selection.indices < 150) >= 120 and np.sum(selection.indices >= 150) <= 30
    weights = selector.weights(pool)
    assert weights[:150].mean() > 2.5 * weights[150:].mean()


def test_a_target_that_barely_stands_out_gets_a_cut_with_a_warning_and_one_that_does_not_is_refused():
    target = np.quantile(BACKGROUND, (np.arange(30) + 0.5) / 30)
    assert "is a guess" in find_cutoff(target + 0.35, BACKGROUND, []).warning
    assert find_cutoff(target + 1.5, np.append(BACKGROUND, RNG.normal(1.5, 1, 2000)), []).warning is None
    with pytest.raises(DataError, match="cannot be told"):
        find_cutoff(target + 0.1, BACKGROUND, [])


@pytest.mark.parametrize("target", [HELD, HELD - 7.6])
def test_a_warning_about_the_cut_has_no_jargon(target):
    warning = find_cutoff(target, BACKGROUND, []).warning
    assert warning and not any(word in warning for word in ("held", "AUC", "β"))
