import csv
import io
import json
import math
import random
from collections import Counter
from pathlib import Path

import numpy as np
import ot
import pytest
import torch
from geomloss import SamplesLoss
from samples import COMMON, COURT, KITCHEN, TARGET, sentences, write_lines, write_objects
from scipy import stats
from scipy.spatial import distance
from sklearn.gaussian_process.kernels import RationalQuadratic
from test_language_models import plain_kneser_ney

from selector import UsageError, divergence
from selector.divergence import formulas
from selector.divergence.drop import Line
from selector.divergence.study import MEASURES
from selector.text.counting import vocabulary_of
from selector.text.text import Text

RNG = np.random.default_rng(0)
X, Y = RNG.normal(0, 1, (60, 5)), RNG.normal(0.5, 1.5, (45, 5))
WORD_MEASURES = [name for name, measure in MEASURES.items() if not measure.on_vectors]
VECTOR_MEASURES = [name for name, measure in MEASURES.items() if measure.on_vectors]
ONE_WAY = {"kl", "renyi", "tvo", "wvv", "perplexity", "pad", "pad-vectors"}


def mixture(share, seed, count=400):
    far = round(share * count)
    return random.Random(seed).sample(sentences(COURT, far, seed) + sentences(KITCHEN, count - far, seed + 100), count)


@pytest.mark.parametrize("seed", range(5))
def test_measures_on_counts_agree_with_scipy(seed):
    source, target = np.random.default_rng(seed).poisson(1.5, (2, 50))
    p, q, smooth = target / target.sum(), source / source.sum(), (source + 0.1) / (source.sum() + 5)
    assert divergence.kl(source, target) == pytest.approx(stats.entropy(p, smooth))
    assert divergence.js(source, target) == pytest.approx(distance.jensenshannon(p, q) ** 2)
    assert divergence.bhattacharyya(source, target) == pytest.approx(
        -np.log(1 - distance.sqeuclidean(p**0.5, q**0.5) / 2)
    )
    assert divergence.tvo(source, target) == len({*source.nonzero()[0]} & {*target.nonzero()[0]}) / (target > 0).sum()


def test_renyi_agrees_with_the_closed_form_for_gaussians():
    source, target = (stats.norm(mean).pdf(np.linspace(-12, 12, 4000)) for mean in (0, 1.5))
    for alpha in (0.5, 0.99, 1):
        assert divergence.renyi(source, target, alpha=alpha, smoothing=0) == pytest.approx(alpha * 1.5**2 / 2)


def test_perplexity_agrees_with_the_definition():
    source, target = TARGET[:150], TARGET[150:155]
    p, lines = plain_kneser_ney(source, 5), [("<s>", *line.split(), "</s>") for line in target]
    expected = stats.gmean([p(line[i], line[max(i - 4, 0) : i]) for line in lines for i in range(1, len(line))]) ** -1
    model = formulas.language_model(Text.of(source).words, vocabulary_of(Text.of(source).words.hashes))
    assert formulas.perplexity(model, Text.of(target).words) == pytest.approx(expected, rel=1e-4)


def test_wvv_agrees_with_gensim_on_the_words_themselves():
    from gensim.models import Word2Vec

    source, target = ([line.split() for line in lines] for lines in (mixture(0.5, 1), TARGET))
    ours, theirs = [], []
    for seed in range(4):  # the two number their words differently, so only means over seeds agree
        model = Word2Vec(vector_size=50, sg=1, min_count=2, seed=seed, workers=1)
        model.build_vocab(source + target)
        model.train(source, total_examples=len(source), epochs=100_000 // sum(len(line) + 1 for line in source))
        before = model.wv.vectors.copy()
        model.train(target, total_examples=len(target), epochs=1)
        tokens = [model.wv.key_to_index[word] for line in target for word in line]
        theirs.append(np.square(model.wv.vectors - before)[tokens].mean())
        ours.append(formulas.wvv(Text.of(mixture(0.5, 1)).words, Text.of(TARGET).words, seed))
    assert np.mean(ours) == pytest.approx(np.mean(theirs), rel=0.1)


def test_distances_between_means_agree_with_scipy():
    for ours, theirs in {"cosine": "cosine", "euclidean": "euclidean", "manhattan": "cityblock"}.items():
        assert getattr(divergence, ours)(X, Y) == pytest.approx(getattr(distance, theirs)(X.mean(0), Y.mean(0)))


@pytest.mark.parametrize("rows", [45, 60])
def test_wasserstein_agrees_with_pot(rows):
    assert divergence.wasserstein(X[:rows], Y) == pytest.approx(ot.emd2([], [], distance.cdist(X[:rows], Y)))


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian", "energy"])
def test_mmd_agrees_with_geomloss(kernel):
    """GeomLoss gives half the biased estimate, from which each set's own diagonal is taken out here."""
    width, itself = np.median(distance.pdist(np.vstack([X, Y]))), float(kernel != "energy")
    profile = {
        "gaussian": lambda r: np.exp(-(r**2) / 2),
        "laplacian": lambda r: np.exp(-r),
        "energy": lambda r: -r * width,
    }
    biased = 2 * float(SamplesLoss(kernel, blur=width)(torch.tensor(X), torch.tensor(Y)))
    bias = sum((itself - profile[kernel](distance.pdist(each) / width).mean()) / len(each) for each in (X, Y))
    assert getattr(divergence, f"mmd_{kernel}")(X, Y) == pytest.approx(biased - bias, abs=1e-5)


def test_the_rational_quadratic_kernel_agrees_with_scikit_learn():
    k = RationalQuadratic(length_scale=2, alpha=1)
    within = sum(k(each)[~np.eye(len(each), dtype=bool)].mean() for each in (X, Y))
    assert divergence.mmd_rq(X + 1e6, Y + 1e6, bandwidth=2) == pytest.approx(within - 2 * k(X, Y).mean())


def test_coral_cmd_and_pad_agree_with_closed_forms_for_gaussians():
    x, y = RNG.normal(0, 1, (100_000, 2)), RNG.normal([1, 0], 2, (100_000, 2))
    assert divergence.coral(x, y) == pytest.approx(2 * 3**2 / (4 * 2**2), rel=0.03)
    assert divergence.cmd(x, y, span=4) == pytest.approx(1 / 4 + 2**0.5 * (3 / 4**2 + 45 / 4**4), rel=0.03)
    assert divergence.pad(x[:9000], x[-3000:] + [2, 0]) == pytest.approx(1 - 2 * stats.norm.cdf(-1), abs=0.03)
    assert divergence.pad(X, X) == 0  # copies share a fold, so they are not learned


def check_properties(results, again, names):
    """Corpus 0 is the target, and the others move away from it."""
    for name in names:
        value = {(each["source"], each["target"]): each["measures"][name] for each in results}
        sign = -1 if MEASURES[name].closer == "higher" else 1
        assert sign * value[1, 0] <= sign * value[2, 0] <= sign * value[3, 0] != sign * value[1, 0], name
        assert name in ONE_WAY or value[2, 0] == pytest.approx(value[0, 2]), name
        chance = again["floor"][name] / 5 if name == "wvv" else 1e-9  # vectors go on moving on their own text too
        assert sign * again["measures"][name] <= sign * again["floor"][name] + chance, name
        assert all(
            each["intervals"][name][0] <= each["measures"][name] <= each["intervals"][name][1] for each in results
        )


def test_word_measures_start_at_the_floor_and_grow_with_the_mixture():
    corpora = dict(enumerate(mixture(share, seed) for seed, share in enumerate((0, 0, 0.6, 1))))
    names = WORD_MEASURES
    check_properties(divergence.matrix(corpora, names), divergence.table(corpora[0], [corpora[0]], names)[0], names)


def test_vector_measures_start_at_the_floor_and_grow_with_the_mixture():
    def mixed(share):
        rows = RNG.normal(1, 1, (300, 4))
        return np.where(np.arange(300)[:, None] < 300 * share, 2 * rows * [1, 1, -1, -1] + 2, rows)

    sets = dict(enumerate(map(mixed, (0, 0, 0.3, 0.7))))
    results = divergence.matrix(sets, VECTOR_MEASURES)
    check_properties(results, divergence.table(sets[0], [sets[0]], VECTOR_MEASURES)[0], VECTOR_MEASURES)
    assert {round(each["settings"]["bandwidth"], 6) for each in results} == {
        round(np.median(distance.pdist(np.vstack([*sets.values()]))), 6)
    }


def test_intervals_cover_the_expected_value():
    def result(seed):
        rng = np.random.default_rng(seed)
        return divergence.table(rng.normal(0, 1, (100, 3)), [rng.normal(1, 1, (100, 3))], ["euclidean"])[0]

    results = list(map(result, range(100)))
    expected = np.mean([each["measures"]["euclidean"] for each in results])
    assert (
        88
        <= sum(each["intervals"]["euclidean"][0] < expected < each["intervals"]["euclidean"][1] for each in results)
        < 100
    )


def test_size_and_record_length_do_not_move_a_value():
    lines = mixture(0.5, 1, 6000)
    sources = [lines[:400], lines, [" ".join(lines)]]
    results = divergence.table(mixture(0, 2), sources, ["js"], keep_stop_words=True)
    p, q = (Counter(" ".join(each).split()) for each in (lines, mixture(0, 2, 6000)))
    expected = distance.jensenshannon([p[w] for w in p], [q[w] for w in p]) ** 2
    assert [each["measures"]["js"] for each in results] == pytest.approx([expected] * 3, rel=0.15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: divergence.coral(X, Y[:, :2]), "equal width"),
        (lambda: divergence.cosine(X * np.nan, Y), "NaN"),
        (lambda: divergence.cluster(X), "not arrays"),
        (lambda: divergence.js([1, 2], [0, 0]), "not all 0"),
        (lambda: divergence.table(X, [Y], ["js"]), "by vector measures"),
        (lambda: divergence.table(TARGET, "pool.txt"), "as a list"),
        (lambda: divergence.wasserstein(np.ones((9000, 2)), np.ones((9000, 2))), "up to 5,000"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(UsageError, match=message):
        call()


@pytest.fixture
def sources(folder):
    write_objects("far/a.jsonl", [{"text": text} for text in mixture(1, 1)])
    return ["far", write_lines("=near$x$.txt", mixture(0, 2)), write_lines("half.txt", mixture(0.5, 3))]


def test_the_command_gives_one_result_in_every_form(cli, sources):
    command = ["divergence --target target.txt --measure tvo js --source", *sources]
    results = json.loads(cli(*command, "--json").out)
    assert [(each["source"], each["rank"]) for each in results] == list(zip(sources, [3, 1, 2]))
    assert [line.split()[0] for line in cli(*command).lines] == ["source", *sources[1:], "far", "(floor)"]
    rows = list(csv.DictReader(io.StringIO(cli(*command, "--csv").out.decode())))
    assert [float(row["value"]) for row in rows] == [value for each in results for value in each["measures"].values()]
    assert rows[2]["source"] == "'=near$x$.txt"
    assert len(cli(*command, "--matrix", "--heatmap", "map.svg").lines) == 11
    assert "<!-- 3 =near" in Path("map.svg").read_text() and "Oblique" not in Path("map.svg").read_text()
    assert "is too small" in cli(*command, write_lines("one.txt", ["a b"]), status=1).err
    assert "too few words" in cli(*command, write_lines("stop.txt", [" ".join(COMMON)] * 50), status=1).err


def test_each_corpus_is_embedded_once(cli, sources, monkeypatch):
    from selector.encoders.encoder import Encoder

    seen, embed = [], Encoder._embed
    monkeypatch.setattr(Encoder, "_embed", lambda self, texts: seen.extend(texts) or embed(self, texts))
    results = json.loads(
        cli("divergence --target target.txt --vectors 20 --json --measure mmd-rq coral --source", *sources).out
    )
    assert [each["rank"] for each in results] == [3, 1, 2] and len(seen) == 4 * 40


def test_repeats_do_not_lower_the_floor_and_shared_text_gets_a_warning(caplog):
    rare = [" ".join(f"w{n}" for n in RNG.zipf(1.3, 12)) for _ in range(400)]
    once, twice = (divergence.table(each, [rare[200:]], ["perplexity"])[0] for each in (rare[:200], rare[:100] * 2))
    assert twice["floor"]["perplexity"] > 0.8 * once["floor"]["perplexity"] and "in common" not in caplog.text
    divergence.js(rare, rare[::-1])
    assert "100% of their text in common" in caplog.text


def test_the_line_agrees_with_scipy():
    x, y = np.arange(7.0), np.array([9, 8.5, 6, 6.2, 4, 3.9, 1])
    fit = stats.linregress(x - 10, y)
    noise = np.square(y - fit.intercept - fit.slope * (x - 10)).sum() / 5
    assert Line(x, y).at(10) == pytest.approx(fit.intercept)
    assert Line(x, y).margin(10) == pytest.approx(stats.t(5).ppf(0.975) * math.sqrt(fit.intercept_stderr**2 + noise))
    errors = [np.polyval(np.polyfit(np.delete(x, n), np.delete(y, n), 1), n) - y[n] for n in range(7)]
    means = [np.delete(y, n).mean() - y[n] for n in range(7)]
    assert Line(x, y).held_out_errors(7) == pytest.approx(np.abs([errors, means]).mean(axis=1))


def test_a_drop_is_predicted_unless_scores_have_nothing_to_do_with_divergence(cli):
    def predict(scores):
        files = [write_lines(f"{n}.txt", mixture(share, n)) for n, share in enumerate((0.2, 0.4, 0.6, 0.8))]
        known = [word for both in zip(files, scores) for word in ("--known", *both)]
        return cli("predict-drop --source target.txt --source-score 95 --target new.txt --json", *known)

    write_lines("new.txt", mixture(0.5, 9))
    good = predict([92, 88, 82, 75])
    result = json.loads(good.out)
    assert result["drop_interval"][0] < 10 < result["drop_interval"][1] < 14 and not result["weak"] and not good.err
    assert "too weak to use" in predict([80, 95, 80, 95]).err
    assert "the score rises" in predict([98, 102, 108, 115]).err


def test_clusters_recover_planted_domains(cli):
    sea = "wave tide sail anchor harbour gull mast reef crew storm deck buoy".split()
    write_lines("three.txt", sentences(COURT, 250, 1) + sentences(KITCHEN, 150, 2) + sentences(sea, 100, 3))
    result = json.loads(cli("cluster --pool three.txt --target target.txt --lexical --json --picture map.png").out)
    assert [each["records"] for each in result["groups"]] == pytest.approx([250, 150, 100], abs=8)
    assert all(set(each["words"]) <= set(words) for each, words in zip(result["groups"], (COURT, KITCHEN, sea)))
    assert np.argmin([each["distance_to_target"] for each in result["groups"]]) == 1
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")


def test_silhouettes_tell_separate_corpora_from_mixed_ones():
    apart, mixed = (divergence.cluster(sources=[mixture(s, 1), mixture(1 - s, 2)], lexical=True) for s in (0, 0.5))
    assert apart["silhouette"] > 0.1 > 0.01 > abs(mixed["silhouette"])
