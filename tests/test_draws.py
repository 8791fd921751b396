"""--sample, with and without --replace."""

import itertools
import json
from collections import Counter
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from samples import COURT, POOL, TARGET, read_lines, sentences, write_lines
from scipy.optimize import brentq

from selector import Selector
from selector.scan.budget import Limit
from selector.scan.candidates import Candidates
from selector.scan.rows import Rows, column
from selector.strategies import order
from selector.strategies.base import Context, Top
from selector.strategies.sample import Resample, Sample

DRAW = "select --method ce-diff --target target.txt --pool pool.txt --sample"
SKEWED = np.geomspace(1e3, 1e-12, 200)
TOKENS = np.random.default_rng(0).integers(1, 50, 200)


def drawn_by(strategy, weights, amount, seed=0, tokens=None, beta=None, blocks=1):
    """Spend a budget on rows with these weights."""
    known = {
        "seed": seed,
        "weigher": lambda share: lambda block: weights[block["index"]],
        "weights": lambda block: (weights if beta is None else beta)[block["index"]],
    }
    context = Context(**{each.name: known.get(each.name) for each in fields(Context)})
    index, ones = np.arange(len(weights)), np.ones(len(weights), np.float32)
    rows = Rows(index=index, score=ones, key=ones, tokens=ones.astype(int) if tokens is None else tokens)
    supply = Candidates([rows.take(part) for part in np.array_split(index, blocks)])
    return Rows.concat(list(strategy.spend(supply, Limit(amount, tokens is not None), context)))


def counts_of(cap, weights, amount, **more):
    drawn = drawn_by(Resample(cap), weights, amount, **more)
    return np.bincount(drawn["index"], drawn["copies"], len(weights))


def expected(cap, weights, amount, costs=1):
    log_rate = brentq(lambda rate: (np.minimum(np.exp(rate) * weights, cap) * costs).sum() - amount, -60, 60)
    return np.minimum(np.exp(log_rate) * weights, cap)


@pytest.mark.parametrize(("cap", "amount"), [(4, 3), (4, 50), (4, 790), (1, 100), (20, 1000), (1000, 300)])
@pytest.mark.parametrize("tokens", [None, TOKENS])
def test_counts_are_the_expected_ones_rounded_up_or_down(cap, amount, tokens):
    costs = np.ones(200) if tokens is None else tokens
    amount = int(amount * costs.mean())
    counts = counts_of(cap, SKEWED, amount, tokens=tokens)
    wanted = expected(cap, SKEWED, amount, costs)
    assert (np.floor(wanted * 0.99) <= counts).all() and (counts <= np.minimum(np.ceil(wanted * 1.01), cap)).all()
    assert amount - costs.max() < counts @ costs <= amount
    assert (counts_of(cap, SKEWED, amount, tokens=tokens, blocks=7) == counts).all()


def test_fractions_are_drawn_as_often_as_they_say():
    weights = np.tile([50, 2.3, 1, 0.6, 0.1], 4000)
    means = counts_of(4, weights, 8 * 4000).reshape(-1, 5).mean(axis=0)
    assert means == pytest.approx([4, 2.3, 1, 0.6, 0.1], abs=0.025)


def test_the_default_cap_is_four_or_what_the_budget_needs():
    assert [counts_of(None, SKEWED, amount).max() for amount in (100, 800, 801, 2000)] == [4, 4, 5, 10]
    assert counts_of(None, np.array([1.0, 0, 0]), 10).tolist() == [4, 3, 3]


def test_a_draw_without_replacement_is_in_proportion_and_its_weights_restore_the_rest():
    weights = np.tile([8.0, 4, 2, 1, 1], 10_000)
    drawn = drawn_by(Sample(Top()), weights, 30_000)
    assert np.bincount(drawn["index"] % 5) / 10_000 == pytest.approx([1, 1, 0.5, 0.25, 0.25], abs=0.02)
    masses = np.bincount(drawn["index"] % 5, drawn["weight"])
    assert masses / masses.sum() == pytest.approx(weights[:5] / 16, rel=0.05)


def test_the_weights_of_a_sharp_draw_neither_undo_it_nor_sharpen_it_further():
    beta = np.geomspace(30, 0.03, 5000)
    assert np.ptp(drawn_by(Sample(Top()), beta**5, 20, beta=beta)["weight"]) == 0
    half = drawn_by(Sample(Top()), beta**5, 2500, beta=beta)
    assert (np.diff(half["weight"]) <= 0).all()
    assert 5 < half["weight"][0] / half["weight"][-1] < beta[0] / beta[2500]
    assert drawn_by(Sample(Top()), beta**5, 5000, beta=beta)["weight"] == pytest.approx(beta / beta.mean())


def test_the_weights_keep_the_shares_of_several_targets(cli):
    write_lines("law.txt", sentences(COURT, 200, 11))
    cli(f"{DRAW} --target law.txt --share 1 --share 3 -k 80 --annotate --origin -o out.jsonl")
    records = map(json.loads, read_lines("out.jsonl"))
    own = sum(record["weight"] for record in records if record["origin_target"] == "target.txt")
    assert own == pytest.approx(20, rel=0.01)


@pytest.mark.parametrize("options", [{}, {"replace": True}])
def test_draws_are_seeded_and_ignore_block_sizes(request, options):
    selector = Selector("ce-diff").fit(TARGET, POOL)
    drawn = selector.select(POOL, k=200, sample=True, **options)
    assert len(drawn) == 200 and (len(set(drawn.indices)) < 200) == bool(options)
    assert drawn.weights.mean() == pytest.approx(1) and (not options or drawn.weights.std() == 0)
    request.getfixturevalue("tiny_blocks")
    assert (selector.select(POOL, k=200, sample=True, **options).indices == drawn.indices).all()
    other = Selector("ce-diff", seed=1).fit(TARGET, POOL).select(POOL, k=200, sample=True, **options)
    assert set(other.indices) != set(drawn.indices)


def test_python_takes_the_cap_and_a_budget_above_the_pool():
    drawn = Selector("ce-diff").fit(TARGET, POOL).select(POOL, fraction=1.5, sample=True, replace=True, max_epochs=2)
    assert len(drawn) == 750 and np.bincount(drawn.indices).max() == 2


@pytest.mark.parametrize("budget", ["-k 1500", "--fraction 300%", "-k 300%", "--tokens 1M"])
def test_a_cap_that_cannot_fill_the_budget_is_obeyed_and_said(cli, budget):
    run = cli(f"{DRAW} --replace {budget} --max-epochs 2")
    assert Counter(run.lines) == Counter(POOL * 2) and run.err.count("asked for") == 1
    assert "with --max-epochs 2, the pool gives only" in run.err


def test_a_budget_that_leaves_no_room_to_lean_is_filled_and_said(cli):
    run = cli(f"{DRAW} --replace --fraction 600%")
    assert Counter(run.lines) == Counter(POOL * 6) and "most records come 6 times" in run.err
    assert "--max-epochs" not in cli(f"{DRAW} --replace --fraction 600% --max-epochs 20").err


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("-k 5 --max-epochs 2", "--max-epochs needs --replace"),
        ("-k 5 --replace --max-epochs 0", "--max-epochs must be"),
        ("--fraction 101%", "only --sample --replace can give more"),
        ("--replace --fraction inf", "--fraction must be"),
    ],
)
def test_options_that_cannot_be_obeyed_are_refused(cli, more, message):
    assert message in cli(f"{DRAW} {more}", status=2).err


def closest_copies(lines):
    places = sorted((line, place) for place, line in enumerate(lines))
    return min(two[1] - one[1] for one, two in itertools.pairwise(places) if one[0] == two[0])


@pytest.mark.parametrize("how", ["", "--order pool", "--order rank"])
@pytest.mark.parametrize("output", ["out.txt", "out/"])
@pytest.mark.slow
def test_copies_are_spread_and_weights_and_scores_follow(cli, tiny_blocks, how, output):
    cli(f"{DRAW} --replace --fraction 200% {how} --scores s.txt --weights w.txt -o {output}")
    lines = read_lines("out/pool.txt" if Path("out").exists() else output)
    assert len(lines) == 1000 and closest_copies(lines) > 1000 / 4 / 2
    scores = dict(zip(POOL, cli("score --method ce-diff --target target.txt --pool pool.txt").lines))
    assert read_lines("s.txt") == [scores[line] for line in lines] and set(map(float, read_lines("w.txt"))) == {1}
    is_by_pool = how == "--order pool" or (not how and output == "out/")
    places = [POOL.index(line) if is_by_pool else -float(scores[line]) for line in lines]
    assert np.count_nonzero(np.diff(places) < 0) < 4


def test_a_folders_manifest_counts_every_copy(cli):
    assert "Selected 1,000 records" in cli(f"{DRAW} --replace -k 1000 -o drawn/").err
    assert json.loads(Path("drawn/_manifest.json").read_text())["selected"]["records"] == 1000


def test_copies_are_made_in_small_blocks(monkeypatch):
    monkeypatch.setattr(order, "BLOCK_BYTES", 10_000)
    rows = order.with_laps(Rows(index=np.arange(3), tokens=np.ones(3), copies=np.array([1, 9000, 30])), 9000, 0)
    blocks = list(order._copied([rows]))
    assert max(block.nbytes for block in blocks) < 15_000
    assert np.bincount(column(blocks, "index", int)).tolist() == [1, 9000, 30]


@pytest.mark.parametrize("more", ["", "--replace"])
def test_a_draw_is_filled_after_a_costly_filter(cli, more):
    write_lines("pool.txt", POOL + [f"{line} again" for line in POOL])
    lines = cli(f"{DRAW} {more} -k 150 --dedup-near 0.6").lines
    assert len(lines) == 150 and not any(f"{line} again" in lines for line in lines if len(line.split()) > 12)
