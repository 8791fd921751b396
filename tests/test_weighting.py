import numpy as np
import pytest
from samples import COURT, KITCHEN, POOL, TARGET, WANTED, sentences, write_lines

from selector import Selector
from selector.weighting.calibration import calibrate
from selector.weighting.flattening import Flattening, fix_scale, reach
from selector.weighting.lengths import Scored, fit_length_rule

RNG = np.random.default_rng(0)
NEAR, FAR = RNG.normal(1.5, 1, 5000), RNG.normal(0, 1, 30_000)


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
    scale = fix_scale(calibrate(NEAR, FAR), lambda: np.array_split(scores, 7), Flattening(min_ess))
    weights = scale.weights(scores).astype(float)
    share = weights.sum() ** 2 / (weights**2).sum() / len(FAR)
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
    free, capped = (fix_scale(calibrate(NEAR, FAR), lambda: [FAR], Flattening(0, top)) for top in (None, cap))
    weights, ratios = capped.weights(FAR), capped.weights(FAR) / free.weights(FAR)
    assert weights.mean() == pytest.approx(1) and weights.max() <= cap
    assert weights.max() == pytest.approx(min(cap, free.weights(FAR).max()), rel=0.005)
    assert np.count_nonzero(ratios < 0.999 * ratios.max()) == pytest.approx(capped.clipped, rel=0.01)


def test_a_few_records_with_most_of_the_weight_get_a_warning(cli):
    write_lines("rare.txt", WANTED[:10] + sentences(COURT, 1000, 5))
    command = "weights --target target.txt --pool rare.txt"
    assert "half of all the weight is on" in cli(command, "--min-ess", 0).err
    clipped = cli(command, "--min-ess", 0, "--max-weight", 4)
    assert max(clipped.numbers) <= 4 and "clipped" in clipped.err and "half of" not in clipped.err + cli(command).err


def test_weights_stay_even_where_the_pool_cannot_reach_the_target():
    assert reach(NEAR + 20, FAR) == 0 and reach(np.append(NEAR + 20, NEAR - 20), FAR) == 0.5
    curve = calibrate(NEAR, FAR)
    whole, half = (fix_scale(curve, lambda: [FAR], Flattening(), reached).exponent for reached in (1, 0.5))
    assert half == whole / 4 and fix_scale(curve, lambda: [FAR], Flattening(0), 0).exponent == 1
    assert Selector().fit(TARGET, sentences(COURT, 400, 1)).weights(POOL) == pytest.approx(1, abs=0.1)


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
