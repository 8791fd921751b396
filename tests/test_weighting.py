import math
from collections import Counter

import numpy as np
import pytest
from samples import COURT, KITCHEN, POOL, TARGET, WANTED, sentences, write_lines

from selector import Selector
from selector.model.evidence import Scored, calibrate, fit_length_rule
from selector.model.weights import EXPONENTS, PRIORS, Basis, Flattening, Standing, Trial, made_mild, mildest
from selector.text.text import Text

RNG = np.random.default_rng(0)
NEAR, FAR = RNG.normal(1.5, 1, 5000), RNG.normal(0, 1, 30_000)


def standing(scores, parts=None):
    return Standing(scores, np.zeros(len(scores), int) if parts is None else parts)


def effective_share(weights):
    return weights.sum(dtype=float) ** 2 / (weights.astype(float) ** 2).sum() / np.count_nonzero(weights)


BASIS = Basis(calibrate(NEAR, FAR), 0.3 - (EXPONENTS - 0.6) ** 2 / 1.2, np.empty(0))


def test_calibration_recovers_a_known_density_ratio():
    points = np.linspace(-1, 2.5, 30)
    assert calibrate(NEAR, FAR).log_ratio(points) == pytest.approx(1.5 * points - 1.125, abs=0.25)


@pytest.mark.parametrize("shift", [-3, 0, 100])
def test_the_curve_rises_and_is_bounded_even_without_overlap(shift):
    curve = calibrate(NEAR + shift, FAR).log_ratio(np.linspace(-200, 200, 999))
    assert (np.diff(curve) > 0).all() and abs(curve).max() < 20


@pytest.mark.parametrize("min_ess", [0, 0.3, 0.5, 0.9, 1])
def test_flattening_reaches_the_effective_size_and_no_more(min_ess):
    scores = np.append(FAR, [-np.inf] * 1000)
    scale = BASIS.scale(list(map(standing, np.array_split(scores, 7))), Flattening(min_ess), None)
    weights = scale.weights(standing(scores)).astype(float)
    share = effective_share(weights)
    assert weights.mean() == pytest.approx(1) and not weights[-1000:].any() and weights[:-1000].all()
    assert share == pytest.approx(min_ess, abs=0.002) if min_ess else scale.exponent == 1
    assert share >= min_ess - 1e-9
    assert scale.describe()["effective_share"] == pytest.approx(share)


def test_a_weight_does_not_depend_on_its_batch():
    selector = Selector().fit(TARGET, POOL)
    assert (selector.weights(POOL[:3]) == selector.weights(POOL)[:3]).all()
    assert selector.select(POOL, k=150).weights.mean() == pytest.approx(1)


@pytest.mark.parametrize("cap", [1, 1.5, 5, 1e6])
def test_clipping_keeps_the_mean_and_the_other_weights_proportions(cap):
    far = standing(FAR)
    free, capped = (BASIS.scale([far], Flattening(0, top), None) for top in (None, cap))
    weights, ratios = capped.weights(far), capped.weights(far) / free.weights(far)
    assert weights.mean() == pytest.approx(1) and weights.max() <= cap
    assert weights.max() == pytest.approx(min(cap, free.weights(far).max()), rel=0.005)
    assert np.count_nonzero(ratios < 0.999 * ratios.max()) == pytest.approx(capped.clipped, rel=0.01)


def test_a_few_records_with_most_of_the_weight_get_a_warning(cli):
    write_lines("rare.txt", WANTED[:10] + sentences(COURT, 1000, 5))
    command = "weights --target target.txt --pool rare.txt"
    assert "half of all the weight is on" in cli(command, "--min-ess", 0).err
    clipped = cli(command, "--min-ess", 0, "--max-weight", 4)
    assert max(clipped.numbers) <= 4 and "clipped" in clipped.err and "half of" not in clipped.err + cli(command).err


def test_the_gains_are_those_of_a_plain_weighted_bigram_model():
    held, pool = sentences(KITCHEN, 30, 1), sentences(KITCHEN, 40, 2) + sentences(COURT + KITCHEN[:3], 200, 3)
    log_ratios = np.where(np.arange(len(pool)) < 40, 3.0, 0.0)

    def pairs(line):
        return list(zip(["", *line.split()], [*line.split(), ""]))

    def loss(exponent):
        totals, squares = Counter(), Counter()
        for line, weight in zip(pool, np.exp(exponent * log_ratios)):
            for key in (key for one, next_one in pairs(line) for key in ((), next_one, (one,), (one, next_one))):
                totals[key] += weight
                squares[key] += weight**2

        def chance(key, among, prior, simpler):
            size = totals[among] ** 2 / squares[among]
            return (size * totals[key] / totals[among] + prior * simpler) / (size + prior)

        asked, uniform = [pair for line in held for pair in pairs(line)], 1 / sum(type(key) is str for key in totals)
        singles = max(([chance(pair[1], (), prior, uniform) for pair in asked] for prior in PRIORS), key=log_sum)
        both = ([chance(pair, pair[:1], prior, own) for pair, own in zip(asked, singles)] for prior in PRIORS)
        return -max(map(log_sum, both)) / len(asked)

    def log_sum(chances):
        return sum(map(math.log, chances))

    gains = Trial([Text.of(held)], Text.of(pool), [log_ratios]).gains([log_ratios])
    assert gains[-1] > 0.1 and gains == pytest.approx([loss(0) - loss(each) for each in EXPONENTS], abs=1e-4)


def test_copies_of_the_target_in_the_pool_show_no_gain():
    held = sentences(KITCHEN, 30, 1)
    pool, log_ratios = held + sentences(KITCHEN, 500, 2), np.where(np.arange(530) < 30, 9.0, 0.0)
    assert Trial([Text.of(held)], Text.of(pool), [log_ratios]).gains([log_ratios]) == pytest.approx(0, abs=1e-4)


def test_the_default_is_the_mildest_exponent_that_is_about_as_good_as_the_best():
    scale = BASIS.scale([standing(FAR)], Flattening(), None)
    assert scale.exponent == pytest.approx(0.6 - (0.02 * 1.2) ** 0.5, abs=0.015)
    assert scale.gain == pytest.approx(1 - np.exp(-0.28), abs=0.003)
    assert mildest(np.linspace(0, 0.004, len(EXPONENTS))) == 0


@pytest.mark.parametrize("method", ["blend", "ce-diff"])
def test_the_summary_gives_the_gain_or_says_why_there_is_none(cli, method):
    write_lines("rare.txt", WANTED[:40] + sentences(COURT, 1000, 5))
    run = cli(f"weights --method {method} --target target.txt --pool rare.txt")
    assert np.mean(run.numbers[:40]) > 10 * np.mean(run.numbers[40:]) and "% lower" in run.err

    write_lines("same.txt", sentences(KITCHEN, 1000, 6))
    write_lines("other.txt", sentences(COURT, 1000, 6))
    for pool in ("same.txt", "other.txt"):
        run = cli(f"weights --method {method} --target target.txt --pool {pool}")
        assert run.numbers == pytest.approx(np.ones(1000)) and "The weights are equal" in run.err


def test_no_gain_is_claimed_for_a_subset_or_denied_for_a_bound(cli):
    both = "--method ce-diff --target target.txt --pool pool.txt"
    assert (
        "language model" not in cli(f"select {both} -k 50 --weights w.txt").err + cli(f"weights {both} --min-ess 1").err
    )


def test_the_trial_sees_all_of_a_sorted_pool(monkeypatch):
    monkeypatch.setattr("selector.model.weights.POOL_TOKENS", 3000)
    pool, log_ratios = Text.of(sentences(COURT, 900, 2) + sentences(KITCHEN, 100, 3)), 3.0 * (np.arange(1000) >= 900)
    assert Trial([Text.of(TARGET)], pool, [log_ratios]).gains([log_ratios])[-1] > 0.1


def test_a_handful_of_records_never_get_all_the_weight():
    records = standing(np.append(np.full(3, 9.0), np.full(20_000, -9.0)))
    basis = Basis(calibrate(NEAR + 9, FAR), EXPONENTS, np.empty(0))
    assert basis.scale([records], Flattening(), None).effective_size == pytest.approx(100, rel=0.01)


def test_a_smaller_budget_draws_more_sharply_and_a_huge_one_by_the_default_weights():
    exponents = [BASIS.scale([standing(FAR)], Flattening(), share).exponent for share in (0.001, 0.5, 1.5, 9, None)]
    assert 2 == exponents[0] > exponents[1] > exponents[2] > exponents[3] == exponents[4]
    assert BASIS.scale([standing(FAR)], Flattening(0.5), 0.001).describe()["effective_share"] >= 0.5


@pytest.mark.parametrize("drawn", [None, 0.01])
def test_the_parts_get_their_shares_of_the_weight_as_far_as_the_bounds_allow(drawn):
    parts = np.where(FAR > 1.5, 1 + (np.arange(len(FAR)) % 10 == 0), 0)
    records, basis = standing(FAR, parts), Basis(BASIS.calibration, BASIS.gains, np.array([0.25, 0.75]))
    masses = np.bincount(parts, basis.scale([records], Flattening(), drawn).weights(records))
    assert masses[2] / masses[1] == pytest.approx(3, rel=0.01)
    assert effective_share(basis.scale([records], Flattening(0.6), drawn).weights(records)) >= 0.6
    assert basis.scale([records], Flattening(None, 3), drawn).weights(records).max() <= 3


def test_making_weights_mild_keeps_zeros_and_what_is_mild_already():
    strong, mild = np.append(np.exp(2 * FAR), 0), np.array([0, 0.5, 1, 2])
    assert effective_share(made_mild(strong, 0.5)) == pytest.approx(0.5, abs=0.002) and not made_mild(strong, 1)[-1]
    assert (made_mild(mild, 0.5) == mild).all() and (made_mild(strong, 0) == strong).all()


def summed_words(mean, count, rng):
    """Each word is normal with a spread of 1, so against a mean of 0 the true log ratio has a closed form."""
    tokens = rng.geometric(1 / 15, count)
    sums = rng.normal(mean * tokens, np.sqrt(tokens))
    return Scored(sums / (tokens + 4), tokens), 0.4 * sums - 0.4**2 / 2 * tokens


def test_length_turns_a_mean_back_into_the_true_log_ratio():
    rng = np.random.default_rng(0)
    (target, _), (pool, _), (fresh, true) = (summed_words(mean, 5000, rng) for mean in (0.4, 0, 0.2))
    rule = fit_length_rule(target, pool)
    curve = calibrate(*(rule.evidence(side.scores, side.tokens).astype(float) for side in (target, pool)))
    assert rule.power == 1
    assert np.corrcoef(curve.log_ratio(rule.evidence(fresh.scores, fresh.tokens)), true)[0, 1] > 0.97
    assert np.corrcoef(calibrate(target.scores, pool.scores).log_ratio(fresh.scores), true)[0, 1] < 0.93


def test_length_alone_never_decides():
    rng = np.random.default_rng(0)
    for longer in (2, 100):
        target, pool = Scored(NEAR, rng.geometric(0.1, len(NEAR))), Scored(FAR, longer * rng.geometric(0.1, len(FAR)))
        assert fit_length_rule(target, pool).power == 0


def test_every_way_to_get_weights_takes_length_into_account(cli):
    rng = np.random.default_rng(0)
    target, pool = (
        write_lines(name, [" ".join(rng.choice(words, rng.integers(3, 30))) for _ in range(3000)])
        for name, words in (("near.txt", KITCHEN * 2 + COURT), ("far.txt", KITCHEN + COURT))
    )
    selector = Selector("ce-diff").fit(target, pool)
    selector.save("model")
    weights = selector.weights(pool)
    assert (np.diff(weights[np.argsort(selector.score(pool))]) < -0.01).any()
    assert cli("weights --model model --pool", pool).numbers == pytest.approx(weights, rel=1e-5)
    assert cli("weights --method ce-diff --target", target, "--pool", pool).numbers == pytest.approx(weights, rel=1e-3)
    assert selector.select(pool, fraction=1, order="pool").weights == pytest.approx(weights, rel=1e-3)
