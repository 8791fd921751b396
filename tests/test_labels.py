"""`--labelled`: the fast model, learned from a user's own scores."""

import csv
import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import COURT, KITCHEN, POOL, WANTED, read_lines, sentences, write_objects
from scipy.stats import spearmanr

from selector import DataError, Selector
from selector.encoders.static import DEFAULT_VECTORS, load_static_model
from selector.model.teaching import Regression, Setting
from selector.text.text import Text


def graded(count, seed):
    """The grade is from 0 to 5, by the share of kitchen words."""
    rng = random.Random(seed)
    grades = [rng.randrange(6) for _ in range(count)]
    words = (rng.choices(KITCHEN, k=2 * grade) + rng.choices(COURT, k=10 - 2 * grade) for grade in grades)
    return [{"text": " ".join(rng.sample(own, 10)), "grade": grade} for own, grade in zip(words, grades)]


RATED, FRESH = graded(400, 0), graded(200, 1)
FIT = "fit --labelled rated.jsonl --label-field grade -o model"


@pytest.fixture
def rated(folder):
    write_objects("rated.jsonl", RATED)


def fresh_scores(model="model"):
    return Selector.load(model).score([record["text"] for record in FRESH])


def test_scores_are_on_the_scale_of_the_labels_and_the_correlation_is_reported(cli, rated):
    said = cli(f"{FIT} --summary summary.json").err
    grades = [record["grade"] for record in FRESH]
    assert fresh_scores().clip(0, 5) == pytest.approx(grades, abs=0.3)
    with open("summary.json") as file:
        reported = json.load(file)["agreement"]["rank_correlation"]
    assert reported == pytest.approx(spearmanr(fresh_scores(), grades).statistic, abs=0.01)
    assert f"Rank correlation on 400 held out: {reported:.2f}" in said


def test_random_labels_are_not_reported_as_learned_although_texts_repeat(cli, folder):
    rng = random.Random(0)
    write_objects("rated.jsonl", [{"text": text, "grade": rng.random()} for text in POOL[:200]] * 3)
    assert "hardly predicts" in cli(f"{FIT} --summary summary.json").err
    with open("summary.json") as file:
        assert json.load(file)["agreement"]["rank_correlation"] < 0.15


@pytest.mark.parametrize(
    "budget", ["-k 50", "--fraction 10%", "--tokens 500", "--threshold 3", "", "-k 50 --sample", "-k 50 --cover"]
)
@pytest.mark.parametrize("pool", ["", "--pool pool.txt"])
@pytest.mark.slow
def test_every_budget_works(cli, rated, budget, pool):
    cli(f"{FIT} {pool}")
    chosen = cli(f"select --model model --pool pool.txt --weights w.txt {budget}").lines
    assert len(chosen) >= 30 and len(read_lines("w.txt")) == len(chosen)
    assert np.isin(chosen, WANTED).mean() > {"--sample": 0.35, "--cover": 0.8}.get(budget.rpartition(" ")[2], 0.95)


def test_select_takes_labels_too_and_a_work_directory_notices_new_ones(cli, rated):
    command = "select --labelled rated.jsonl --label-field grade --pool pool.txt -k 20 --work-dir work"
    cli(f"{FIT} --pool pool.txt")
    assert cli(command).out == cli(command).out == cli("select --model model --pool pool.txt -k 20").out
    write_objects("rated.jsonl", [RATED[0] | {"grade": 9}, *RATED[1:]])
    assert "--labelled has changed" in cli(command, status=1).err


@pytest.mark.slow
def test_formats_workers_and_python_give_the_same_model(cli, rated):
    cli(f"{FIT} --workers 1")
    with open("rated.csv", "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([["Text", "Grade"], *([each["text"], f" {each['grade']}.0"] for each in RATED)])
    pq.write_table(pa.Table.from_pylist(RATED), "rated.parquet")
    for name in ("rated.csv", "rated.parquet"):
        cli(f"fit --labelled {name} --label-field grade -o other --workers 3")
        assert np.array_equal(fresh_scores("other"), fresh_scores())
    Selector().fit(labelled=RATED, label_field="grade").save("other")
    assert np.array_equal(fresh_scores("other"), fresh_scores())


@pytest.mark.parametrize("unit", [1e-25, 1e20])
def test_the_size_of_the_labels_does_not_matter(cli, folder, unit):
    write_objects("rated.jsonl", [each | {"grade": each["grade"] * unit} for each in RATED])
    cli(FIT)
    assert (fresh_scores() / unit).clip(0, 5) == pytest.approx([record["grade"] for record in FRESH], abs=0.3)


def test_true_and_false_are_labels(cli, folder):
    write_objects("rated.jsonl", [each | {"grade": each["grade"] > 2} for each in RATED])
    cli(FIT)
    assert np.mean((fresh_scores() > 0.5) == [each["grade"] > 2 for each in FRESH]) > 0.95


@pytest.mark.parametrize("label", ["good", None, "", "NaN", "1e999", [1, 2]])
@pytest.mark.slow
def test_a_bad_label_is_named_or_skipped_and_the_others_keep_their_texts(cli, rated, label, tiny_blocks):
    cli(FIT)
    expected = fresh_scores()
    write_objects(
        "rated.jsonl", [*RATED[:70], {"text": "stir", "grade": label}, {"text": " ", "grade": 1}, *RATED[70:]]
    )
    assert "line 71: 'grade' must be a number" in cli(FIT, status=1).err
    assert "left out 2 labelled records" in cli(f"{FIT} --on-error skip").err
    assert np.array_equal(fresh_scores(), expected)


def test_a_sample_of_a_large_file_keeps_labels_with_their_texts(cli, rated, monkeypatch, tiny_blocks):
    monkeypatch.setattr("selector.model.labels.WHOLE_BYTES", 12_000)
    assert "--sample-size 400 uses them all" in cli(FIT).err
    assert fresh_scores().clip(0, 5) == pytest.approx([record["grade"] for record in FRESH], abs=0.5)
    assert "Learned from 400 labels" in cli(f"{FIT} --sample-size 400").err


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("--labelled rated.jsonl", 1, "name one with --label-field"),
        ("--labelled pool.txt", 2, "plain text"),
        ("--labelled same.jsonl", 1, "is 3 in every record"),
        ("--labelled few.jsonl --label-field grade", 1, "give at least 10"),
        ("--labelled rated.jsonl --general pool.txt", 2, "--general needs a --target"),
        ("--labelled rated.jsonl --method ce-diff", 2, "leave out --method"),
        ("--labelled rated.jsonl --ngram-order 3", 2, "not an option"),
        ("--labelled rated.jsonl --passages 20", 2, "give a --pool"),
        ("--label-field grade --target target.txt --pool pool.txt", 2, "needs --labelled"),
    ],
)
def test_refusals(cli, rated, command, status, message):
    write_objects("same.jsonl", [{"text": text, "label": 3} for text in POOL])
    write_objects("few.jsonl", RATED[:9])
    assert message in cli(f"fit {command} -o model", status=status).err


@pytest.mark.parametrize("longest", [1.0, 30.0])
def test_the_regression_ends_at_the_least_squares_solution(longest):
    """With three kinds of text, that gives each the mean of its labels."""
    kinds, labels = np.arange(60) % 3, np.random.default_rng(0).normal(size=60)
    texts = Text.of(np.array(sentences(KITCHEN, 3, 0))[kinds])
    scorer = Regression.of(texts, load_static_model(DEFAULT_VECTORS)).scorer(labels, Setting(longest, 50))
    assert scorer.score(texts) == pytest.approx((np.bincount(kinds, labels) / 20)[kinds], abs=0.02)


def test_a_missing_field_is_blamed_on_the_option_that_names_it(cli, rated):
    write_objects("rated.jsonl", [*RATED, {"text": "stir the sauce"}])
    for command, option in [
        (FIT, "--label-field"),
        ("select --target target.txt --pool rated.jsonl --method js -k 5 --stratify grade", "--stratify"),
    ]:
        for printed in (cli(command, status=1).err, cli(f"{command} --on-error skip").err):
            assert f"name one with {option}" in printed
    assert "leave out --arpa" in cli(f"{FIT} --on-error skip --arpa lm", status=2).err


@pytest.mark.parametrize("strays", [[999] * 3, [-99], [sum(row["grade"] for row in RATED)], [99, 999, -999]])
def test_a_few_stray_labels_are_refused_by_their_value(strays):
    rows = RATED + [{"text": text, "grade": grade} for text, grade in zip(POOL, strays)]
    listed = ", ".join(map(str, sorted(set(strays))))
    with pytest.raises(DataError, match=f"from 0 to 5 .* {len(strays)} of its {len(rows)} .* is {listed}\\."):
        Selector().fit(labelled=rows, label_field="grade")


def test_a_stray_label_is_seen_beside_rare_ones():
    rows = [row | {"grade": grade} for row, grade in zip(RATED, [999] + [1] * 6 + [0] * 393)]
    with pytest.raises(DataError, match=r"from 0 to 1 .* is 999"):
        Selector().fit(labelled=rows, label_field="grade")


@pytest.mark.parametrize("kind", ["rare", "rare grades", "counts"])
def test_rare_and_long_tailed_labels_are_no_strays(kind):
    labels = {
        "rare": [1] * 4 + [0] * 396,
        "rare grades": [5] * 3 + [1] * 40 + [0] * 357,
        "counts": np.random.default_rng(0).lognormal(1, 1.5, 400).round().tolist(),
    }[kind]
    rows = [
        row | {"grade": label} for row, label in zip(sorted(RATED, key=lambda row: -row["grade"]), sorted(labels)[::-1])
    ]
    scores = Selector().fit(labelled=rows, label_field="grade").score([row["text"] for row in FRESH])
    assert spearmanr(scores, [row["grade"] for row in FRESH]).statistic > 0.5
