"""Coverage, repeats, test sets, labels, several targets, saved scores and schedules."""

import json
import math
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import COURT, KITCHEN, POOL, TARGET, WANTED, read_lines, sentences, write_lines

from selector import Selector
from selector.strategies import cover
from selector.strategies.strata import apportion
from selector.text.text import Text

SELECT = "select --method ce-diff --target target.txt"


@pytest.fixture(scope="module")
def selector():
    return Selector("ce-diff").fit(TARGET, POOL)


def test_dedup_keeps_the_first_copy_and_still_meets_the_budget(cli, tiny_blocks):
    write_lines("pool.txt", POOL + [f"  {line.upper()}" for line in POOL])
    assert "--dedup drops repeats" in cli(f"{SELECT} --pool pool.txt -k 80").err
    run = cli(f"{SELECT} --pool pool.txt -k 80 --dedup")
    assert (
        len(set(run.lines) & set(WANTED)) == 80
        and "500 repeats" in run.err
        and "warning: " not in run.err.split("alike")[-1]
    )


def test_copies_of_the_target_are_reported_and_can_be_excluded(cli):
    write_lines("pool.txt", POOL + TARGET[:7] + ["as they say " + max(TARGET, key=len)])
    assert "7 pool records are copies of the target's" in cli(f"{SELECT} --pool pool.txt -k 999").err
    run = cli(f"{SELECT} --pool pool.txt -k 999 --exclude target.txt")
    assert sorted(run.lines) == sorted(POOL) and "8 that overlap the test set" in run.err


@given(st.integers(0, 300), st.lists(st.tuples(st.integers(1, 9), st.integers(0, 60)), min_size=1, max_size=6))
def test_apportioning_spends_all_that_it_can(total, parts):
    shares, available = np.array(parts).T
    got = apportion(total, shares.astype(float), available)
    assert got.sum() == min(total, available.sum()) and (got <= available).all()
    assert (abs(apportion(total, shares.astype(float)) - total * shares / shares.sum()) < 1).all()


def test_stratifying_keeps_label_shares_and_takes_each_labels_best(cli, tiny_blocks):
    labels = ["food" if line in WANTED else "law" for line in POOL]
    write_lines("pool.jsonl", [json.dumps({"text": text, "y": y}) for text, y in zip(POOL, labels)])
    ranked = [json.loads(line) for line in cli(f"{SELECT} --pool pool.jsonl -k 500").lines]
    for extra, quotas in (("", {"food": 10, "law": 40}), ("--equal-strata", {"food": 25, "law": 25})):
        got = [json.loads(line) for line in cli(f"{SELECT} --pool pool.jsonl -k 50 --stratify y {extra}").lines]
        for label, quota in quotas.items():
            assert [r for r in got if r["y"] == label] == [r for r in ranked if r["y"] == label][:quota]


def test_targets_split_the_budget_without_overlap(cli, tiny_blocks):
    write_lines("law.txt", sentences(COURT, 200, 11))
    both = "--method ce-diff --target target.txt --target law.txt --share 1 --share 3 --pool pool.txt"
    lines = cli(f"select {both} -k 80").lines
    assert len(set(lines)) == 80 and len(set(lines) & set(WANTED)) == 20
    cli(f"fit {both} -o model")
    assert cli("select --model model --pool pool.txt -k 80").lines == lines
    for more in ("--cover", "--sample"):
        assert (
            len(set(cli(f"{SELECT} --target target.txt --share 1 --share 1 --pool pool.txt -k 90 {more}").lines)) == 90
        )


def test_lazy_covering_equals_plain_greedy():
    lines = sentences(KITCHEN, 40, 4)
    words, wanted = (
        Text.of(lines).words,
        np.random.default_rng(0).random(cover.ORDERS << cover.BITS).astype(np.float32),
    )
    slots = np.split(cover.ngram_slots(words.hashes), words.offsets[1:-1])
    have, expected = Counter(), []

    def worth(row):
        counts = Counter(slots[row].ravel().tolist())
        epsilon = {slot: have[slot] + cover.SMOOTHING[slot >> cover.BITS] for slot in counts}
        return sum(wanted[slot] * math.log(1 + count / epsilon[slot]) for slot, count in counts.items()) / len(
            slots[row]
        )

    while len(expected) < 15:
        expected.append(max((row for row in range(40) if row not in expected), key=worth))
        have.update(slots[expected[-1]].ravel().tolist())
    got = cover.greedy(np.vstack(slots), words.offsets, np.ones(40, int), 15, wanted, np.zeros_like(wanted))
    assert got.tolist() == expected


def test_covering_avoids_repeats_and_what_is_owned(selector, monkeypatch):
    pool = POOL + WANTED
    first = [pool[n] for n in selector.select(pool, k=30, cover=True).indices]
    assert len(set(first)) == 30 and set(first) <= set(WANTED)
    assert len({pool[n] for n in selector.select(pool, k=30, cover=True, have=first).indices} & set(first)) < 10
    monkeypatch.setattr("selector.strategies.cover.ROUND_TOKENS", 300)
    assert len(selector.select(pool, k=30, cover=True)) == 30
    assert 290 < selector.select(pool, tokens=300, cover=True).summary["selected"]["tokens"] <= 300


GARDEN = "hoe weed prune sow mulch trellis bulb rake seedling compost hedge graft".split()


def strays(count):
    """Records on no subject, whose words the target has now and then: what coverage alone likes best."""
    return [f"stray{n} the rare{n % 100} of rare{(n + 1) % 100} odd{n} and rare{(n + 2) % 100}" for n in range(count)]


@pytest.fixture
def tempting(folder):
    write_lines("target.txt", [f"{line} rare{n}" if n < 100 else line for n, line in enumerate(TARGET)])
    write_lines("pool.txt", POOL + strays(300))


@pytest.mark.parametrize("more", ["", "--dedup", "--dedup-near 0.9"])
@pytest.mark.slow
def test_covering_stays_with_the_wanted_records_while_some_remain(cli, tempting, tiny_blocks, more):
    for budget in ("-k 40", "-k 90", "--tokens 800"):
        lines = cli(f"{SELECT} --pool pool.txt --cover {budget} {more}").lines
        assert len(lines) >= 40 and set(lines) <= set(WANTED)
    assert set(lines) != set(cli(f"{SELECT} --pool pool.txt {budget} {more}").lines)
    lines = cli(f"{SELECT} --pool pool.txt --cover -k 130 {more}").lines
    assert len(set(lines)) == 130 and set(lines[:105]) >= set(WANTED)
    assert sorted(cli(f"{SELECT} --pool pool.txt --cover -k 9999").lines) == sorted(read_lines("pool.txt"))


def test_covering_does_not_count_what_is_owned_among_the_wanted(cli, tempting):
    write_lines("owned.txt", WANTED[:60])
    assert set(cli(f"{SELECT} --pool pool.txt --cover --have owned.txt -k 35").lines) <= set(WANTED[60:])
    assert set(cli(f"{SELECT} --pool pool.txt --cover --have owned.txt -k 60").lines) & set(WANTED) == set(WANTED[60:])


def test_each_targets_coverage_ends_at_its_own_cutoff(cli, tempting):
    garden = sentences(GARDEN, 60, 12)
    write_lines("pool.txt", read_lines("pool.txt") + garden)
    write_lines("garden.txt", sentences(GARDEN, 200, 13))
    lines = set(cli(f"{SELECT} --target garden.txt --share 2 --share 1 --pool pool.txt --cover -k 135").lines)
    assert (len(lines & set(WANTED)), len(lines & set(garden))) == (90, 45)


def test_a_wanted_record_that_is_too_long_does_not_leave_the_budget_unspent(selector):
    pool = [*POOL, " ".join(TARGET)]
    assert 2400 < selector.select(pool, tokens=2500, cover=True).summary["selected"]["tokens"] <= 2500


def test_covering_needs_no_cutoff(cli):
    write_lines("target.txt", TARGET[:4])
    assert len(cli(f"{SELECT} --pool pool.txt --cover -k 30").lines) == 30


def test_saved_scores_give_the_same_subset(cli, tiny_blocks):
    expected = cli(f"{SELECT} --pool pool.txt --tokens 900").out
    for name in ("s.txt", "s.npy", "s.txt.gz"):
        cli(f"score --method ce-diff --target target.txt --pool pool.txt -o {name}")
        assert cli(f"select --use-scores {name} --pool pool.txt --tokens 900").out == expected


@pytest.mark.parametrize(
    ("scores", "more", "status", "message"),
    [
        (["1"] * 499, "-k 5", 1, "499 scores but the pool has 500"),
        (["1"] * 501, "-k 5", 1, "501 scores but the pool has 500"),
        (["rank", "1"], "-k 5", 1, "line 1: 'rank' is not a number"),
        (["nan"] * 500, "-k 5", 1, "no NaN"),
        (["1"] * 500, "", 2, "needs a budget"),
        (["1"] * 500, "-k 5 --weights w.txt", 2, "a model's own scores"),
        (["1"] * 500, "-k 5 --cover", 2, "needs a --target"),
    ],
)
def test_saved_scores_that_do_not_fit_are_refused(cli, scores, more, status, message):
    assert (
        message in cli(f"select --pool pool.txt {more} --use-scores", write_lines("s.txt", scores), status=status).err
    )


def test_gradual_fine_tuning_has_the_papers_sizes(cli):
    ranked = cli(f"{SELECT} --pool pool.txt -k 500").lines
    cli("schedule --method ce-diff --target target.txt --pool pool.txt --epochs 6 -o epochs")
    assert [read_lines(path) for path in sorted(Path("epochs").glob("epoch-*"))] == [
        ranked[:n] for n in (250, 250, 175, 175, 122, 122)
    ]


def test_sampled_epochs_differ_and_favour_the_best(selector):
    ranking = np.argsort(-selector.score(POOL), kind="stable")
    epochs = [set(each.indices) for each in selector.schedule(POOL, 12, strategy="sample")]
    assert {len(each) for each in epochs} == {100} and epochs[0] != epochs[1]
    uses = [sum(n in each for each in epochs) for n in ranking]
    assert np.mean(uses[:80]) > 2 * np.mean(uses[150:249]) > 0 and not any(uses[249:])
