"""--avoid, with a made-up neighbour of the kitchen: a bar, which shares most of its words."""

from pathlib import Path

import numpy as np
import pytest
from samples import COURT, KITCHEN, POOL, TARGET, WANTED, read_lines, sentences, write_lines, write_objects

from selector import Selector, UsageError

BAR = KITCHEN + "gin tonic ice shaker lime rum".split() * 2


def of_the_bar(count, seed):
    return [f"{line} {('gin', 'rum', 'lime')[len(line) % 3]}" for line in sentences(BAR, count, seed)]


UNWANTED, NEIGHBOURS = of_the_bar(40, seed=5), of_the_bar(100, seed=6)
MIXED = POOL + NEIGHBOURS
IS_WANTED, IS_NEIGHBOUR = np.isin(MIXED, WANTED), np.isin(MIXED, NEIGHBOURS)
BOTH = "--method ce-diff --target target.txt --pool mixed.txt"


@pytest.fixture
def files(folder):
    write_lines("mixed.txt", MIXED)
    write_lines("bar.txt", UNWANTED)


@pytest.fixture(scope="module")
def avoiding():
    return Selector("ce-diff").fit(TARGET, MIXED, avoid=UNWANTED)


def neighbours_among_best(scores, count=200):
    """Ties are broken by lot. The neighbours come last, and NumPy's own order differs between processors."""
    lots = np.random.default_rng(0).random(len(scores))
    return IS_NEIGHBOUR[np.lexsort((lots, -scores))[:count]].sum()


def by_kitchen_words(texts):
    return [sum(word in KITCHEN for word in text.split()) / len(text.split()) for text in texts]


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "classifier"}, {"method": by_kitchen_words}, {"method": "ce-diff", "rerank": "tfidf-cosine"}],
)
def test_the_neighbour_leaves_the_subset_and_the_wanted_stay(options):
    plain, scores = (Selector(**options).fit(TARGET, MIXED, avoid=each).score(MIXED) for each in (None, UNWANTED))
    assert neighbours_among_best(scores) <= neighbours_among_best(plain) / 2 and neighbours_among_best(plain) > 40
    assert IS_WANTED[np.argsort(-scores)[:100]].sum() >= IS_WANTED[np.argsort(-plain)[:100]].sum()


def test_no_score_rises_and_those_of_the_targets_kind_stay(avoiding):
    plain, scores = Selector("ce-diff").fit(TARGET, MIXED).score(MIXED), avoiding.score(MIXED)
    assert (scores <= plain).all()
    assert (scores == plain)[IS_WANTED].mean() > 0.9
    assert scores[scores < plain].min() >= np.quantile(plain, 0.25) - 1e-5


def test_weights_and_the_cut_off_pass_over_the_neighbour(avoiding):
    weights = avoiding.weights(MIXED)
    assert weights.mean() == pytest.approx(1, rel=1e-3)  # so the fit saw the sample's scores as the scan gives them
    assert weights[IS_NEIGHBOUR].mean() < weights[IS_WANTED].mean() / 3
    kept = avoiding.select(MIXED).indices
    assert IS_WANTED[kept].sum() > 80 and IS_NEIGHBOUR[kept].sum() < 5


def test_held_out_scores_foretell_those_of_fresh_target_text():
    """Some of this target is of the bar's kind, and so is lowered."""
    target, fresh = (
        np.random.default_rng(0).permutation(sentences(KITCHEN, 150, seed) + of_the_bar(50, seed + 1)).tolist()
        for seed in (10, 20)
    )
    selector = Selector("ce-diff").fit(target, MIXED, avoid=UNWANTED)
    held, real = selector._state.model.target_scores, selector.score(fresh)
    middle = np.median(selector.score(MIXED)) / 2 + np.median(real) / 2
    assert np.mean(held < middle) == pytest.approx(np.mean(real < middle), abs=0.06)
    assert np.mean(held < middle) > 0.15


def test_a_single_example_sinks_its_copy_however_like_the_target():
    plain, scores = (Selector("ce-diff").fit(TARGET, POOL, avoid=each).score(WANTED) for each in (None, WANTED[:1]))
    assert scores[0] == scores.min() < np.quantile(plain, 0.02) - 1 and np.mean(scores == plain) > 0.8


def test_explain_gives_the_real_score_and_the_cost(avoiding):
    found = avoiding.explain(NEIGHBOURS[0])
    plain = Selector("ce-diff").fit(TARGET, MIXED).score(NEIGHBOURS[:1])[0]
    assert found.score == pytest.approx(avoiding.score(NEIGHBOURS[:1])[0], abs=1e-4)
    assert found.lowered_as_unwanted == pytest.approx(plain - found.score, abs=1e-4)
    assert found.lowered_as_unwanted > 0


def test_a_saved_model_and_a_work_directory_keep_it(cli, files, avoiding):
    expected = pytest.approx(avoiding.score(MIXED), abs=1e-4)
    avoiding.save("m")
    assert cli("score --model m --pool mixed.txt --workers 1").numbers == expected
    for _ in range(2):
        run = cli(f"score {BOTH} --avoid bar.txt --work-dir work")
        assert run.numbers == expected
    assert "Going on" in run.err
    cli(f"score {BOTH} --work-dir plain")
    write_lines("other.txt", UNWANTED[1:])
    for changed in ("--work-dir work", "--work-dir work --avoid other.txt", "--work-dir plain --avoid bar.txt"):
        assert "the text to avoid has changed" in cli(f"score {BOTH} {changed}", status=1).err


def test_each_of_several_targets_avoids_it(cli, files):
    write_lines("court.txt", sentences(COURT, 100, seed=7))
    command = f"select {BOTH} --target court.txt --share 3 --share 1 -k 200"
    plain, lines = (cli(f"{command} {more}").lines for more in ("", "--avoid bar.txt"))
    assert np.isin(lines, NEIGHBOURS).sum() < np.isin(plain, NEIGHBOURS).sum() / 2


@pytest.mark.parametrize("examples", ["bar.txt", "bar.jsonl"])
def test_pairs_sink_whole(cli, files, examples):
    for name, lines in (("target", TARGET), ("mixed", MIXED), ("bar", UNWANTED)):
        write_objects(f"{name}.jsonl", [{"a": line, "b": line[::-1]} for line in lines])
    inputs = "--target target.jsonl --pool mixed.jsonl --field a --pair-field b"
    assert neighbours_among_best(np.array(cli(f"score --method ce-diff {inputs} --avoid {examples}").numbers)) < 30


def test_the_second_fit_for_the_table_of_sizes_avoids_it_too(avoiding):
    fit = avoiding._state.fit
    assert fit.again(fit.targets).model.ranker.avoider


def test_examples_that_are_in_the_target_or_just_like_it_get_a_warning(cli, files):
    write_lines("overlap.txt", UNWANTED + TARGET[:3])
    run = cli(f"score {BOTH} --avoid overlap.txt")
    assert "the target has 3 of the 43 examples" in run.err and "hardly be told" not in run.err
    write_lines("alike.txt", sentences(KITCHEN, 60, seed=8))
    assert "hardly be told from the target" in cli(f"score {BOTH} --avoid alike.txt").err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (f"{BOTH} --avoid empty.txt", 1, "the text to avoid is empty"),
        (f"{BOTH} --avoid target.txt", 1, "every example of --avoid is in the target"),
        (f"{BOTH} --avoid bar.txt -o bar.txt", 2, "bar.txt"),
        ("--model m --pool mixed.txt --avoid bar.txt", 2, "--avoid is an option of the fit"),
        (f"{BOTH} --avoid bar.txt --use-scores empty.txt -k 5", 2, "--avoid is an option of the fit"),
    ],
)
def test_refusals(cli, files, arguments, status, message):
    Path("empty.txt").touch()
    cli(f"fit {BOTH} --method ce -o m")
    assert message in cli(f"select {arguments}", status=status).err
    assert read_lines("bar.txt") == UNWANTED


def test_a_selector_does_not_save_over_the_examples(files):
    with pytest.raises(UsageError, match="bar.txt"):
        Selector("ce-diff").fit("target.txt", "mixed.txt", avoid="bar.txt").save("bar.txt")
