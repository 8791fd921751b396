"""The automatic cut-off and β, where the pool has only related records or nothing like the target."""

import numpy as np
import pytest
from samples import COURT, KITCHEN, TARGET, sentences, write_lines

from selector import Selector
from selector.selection.likeness import judge_likeness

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
    likeness = judge_likeness(HELD, np.append(BACKGROUND, added))
    assert likeness.finding == finding
    if finding == "related":
        kept, strays = (np.sum(scores >= likeness.related_from) for scores in (added, BACKGROUND))
        assert kept >= 0.9 * len(added) and strays <= 0.25 * kept


def test_a_wider_group_is_kept_only_for_a_target_from_another_source():
    pool = np.append(BACKGROUND, np.random.default_rng(1).normal(6.5, 1.5, 2000))
    assert [judge_likeness(HELD, pool, same).finding for same in (1, 0)] == ["alike", "related"]


def test_a_few_records_that_are_merely_least_unlike_the_target_are_not_related():
    assert (
        judge_likeness(HELD, np.append(BACKGROUND, np.random.default_rng(1).normal(4, 0.7, 300))).finding == "nothing"
    )


def test_a_long_tail_that_dies_out_below_the_targets_best_is_distant():
    assert judge_likeness(RNG.normal(2.5, 2, 300), BACKGROUND).finding == "distant"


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
    assert selection.summary["cutoff"]["finding"] == "related" and "related records" in caplog.text
    assert np.sum(selection.indices < 150) >= 120 and np.sum(selection.indices >= 150) <= 30
    weights = selector.weights(pool)
    assert weights[:150].mean() > 2.5 * weights[150:].mean()
