"""--query, and --labelled beside a target or a query, on made-up subjects with real English words."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from samples import GARDEN, IS_OF, KITCHEN, SUBJECTS, TARGET, sentences, write_lines, write_objects

from selector import DataError, Selector, UsageError
from selector.encoders.static import load_static_model
from selector.model.labels import NO, YES, Labelled
from selector.model.probe import Probe
from selector.text.text import Text

COOKING, LAW = "Web pages about cooking and baking.", "courts and legal disputes"
BOTH = TARGET[:15] + sentences(GARDEN, 15, seed=30)  # a target of which half is a mistake
CHOSEN = np.flatnonzero(IS_OF["kitchen"] | IS_OF["garden"])[:20]
LABELS = [{"text": SUBJECTS[row], "label": bool(IS_OF["kitchen"][row])} for row in CHOSEN]
IS_FRESH = ~np.isin(np.arange(len(SUBJECTS)), CHOSEN)
INPUTS = "--target both.txt --pool subjects.txt"


@pytest.fixture
def files(folder):
    write_lines("subjects.txt", SUBJECTS)
    write_lines("both.txt", BOTH)
    write_objects("labels.jsonl", LABELS)


@pytest.fixture(scope="module")
def described():
    return Selector().fit(None, SUBJECTS, query=COOKING)


@pytest.fixture(scope="module")
def corrected():
    return Selector().fit(BOTH, SUBJECTS, labelled=LABELS)


def precision(scores, is_wanted, among=True):
    is_wanted = is_wanted & among
    return is_wanted[np.argsort(-np.where(among, scores, -np.inf))[: is_wanted.sum()]].mean()


def test_a_query_finds_records_that_have_none_of_its_words(described, caplog):
    assert not any("cooking" in text or "baking" in text for text in SUBJECTS)
    assert precision(described.score(SUBJECTS), IS_OF["kitchen"]) > 0.9
    weights = described.weights(SUBJECTS)
    assert weights[IS_OF["kitchen"]].mean() > 3 * weights[~IS_OF["kitchen"]].mean()
    assert "copies" not in caplog.text + str(described.select(SUBJECTS, k=10).summary)
    with pytest.raises(DataError, match="does not show how much of the pool is wanted; give a budget"):
        described.select(SUBJECTS)


def test_a_target_of_one_short_record_is_a_query(described):
    assert np.array_equal(Selector().fit([COOKING], SUBJECTS).score(SUBJECTS), described.score(SUBJECTS))


@pytest.mark.parametrize("inputs", [["--query", COOKING], ["--target", "target.txt"]])
def test_a_query_adds_its_subject(cli, files, inputs):
    chosen = np.isin(SUBJECTS, cli("select --pool subjects.txt -k 120 --query", LAW, *inputs).lines)
    assert min(chosen[IS_OF["kitchen"]].sum(), chosen[IS_OF["court"]].sum()) > 20
    assert chosen[IS_OF["kitchen"] | IS_OF["court"]].sum() > 114


def test_each_query_is_one_part_however_mixed_its_nearest_records_are():
    for queries in (["cooking and football"], ["cooking and football", LAW]):
        summary = Selector().fit(None, SUBJECTS, query=queries).select(SUBJECTS, k=50).summary
        assert len(summary.get("parts", [None])) == len(queries)


def test_twenty_labels_correct_records_that_have_none(corrected):
    before = precision(Selector().fit(BOTH, SUBJECTS).score(SUBJECTS), IS_OF["kitchen"], IS_FRESH)
    assert before < 0.6 and precision(corrected.score(SUBJECTS), IS_OF["kitchen"], IS_FRESH) > 0.75
    kept = corrected.select(SUBJECTS).indices
    assert IS_OF["kitchen"][kept].mean() > 0.75 and IS_OF["kitchen"][kept].sum() > 0.75 * IS_OF["kitchen"].sum()
    assert corrected.weights(SUBJECTS).mean() == pytest.approx(1, rel=1e-3)  # so the fit saw the scan's scores


def test_a_saved_model_is_an_ordinary_one_and_workers_change_nothing(cli, files, corrected):
    cli(f"fit {INPUTS} --labelled labels.jsonl --workers 1 -o m")
    assert np.array_equal(Selector.load("m").score(SUBJECTS), corrected.score(SUBJECTS))
    assert Selector.load("m")._state.model.ranker.sweeper(0).is_of_cells
    assert Selector.load("m").explain(SUBJECTS[-1]).score == pytest.approx(corrected.score(SUBJECTS[-1:])[0], abs=1e-5)


def test_a_labelled_record_gets_its_verdict_whatever_it_is_like():
    odd, typical = (SUBJECTS[np.flatnonzero(IS_OF[name])[0]] for name in ("court", "kitchen"))
    labels = [{"text": odd, "label": "yes"}, {"text": typical, "label": "no"}]
    kept = {SUBJECTS[row] for row in Selector().fit(TARGET, SUBJECTS, labelled=labels).select(SUBJECTS).indices}
    assert odd in kept and typical not in kept and len(kept) > 70


@pytest.mark.slow
def test_many_labels_overrule_the_target():
    texts = sentences(GARDEN, 500, seed=40) + sentences(KITCHEN, 500, seed=41)
    labels = [{"text": text, "label": 5 if row < 500 else 1} for row, text in enumerate(texts)]
    selector = Selector().fit(TARGET, SUBJECTS, labelled=labels)
    assert precision(selector.score(SUBJECTS), IS_OF["garden"]) > 0.95
    assert IS_OF["garden"][selector.select(SUBJECTS).indices].mean() > 0.9


@pytest.mark.slow
def test_many_labels_that_all_say_no_leave_the_target_in_charge():
    labels = [{"text": text, "label": False} for text in sentences(GARDEN, 1000, seed=40)]
    mix = Selector().fit(TARGET, SUBJECTS, labelled=labels)._state.model.first_scorer().main.full
    own, other = (scorer.score(Text.of(SUBJECTS)).std() for scorer in (mix.own, mix.other))
    assert mix.own_factor * own > mix.factor * other


@pytest.mark.slow
def test_labels_mean_the_same_in_every_form(cli, files, corrected):
    with open("marks.csv", "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([["Text", "Stars"], *([each["text"], 5 if each["label"] else 1] for each in LABELS)])
    for name, words in {"plain.txt": ("no", "yes"), "named.txt": ("cc", "hq")}.items():
        write_lines(name, [f"__label__{words[each['label']]} {each['text']}" for each in LABELS], end="\r\n")
    write_objects("body.jsonl", [{"body": each["text"], "label": int(each["label"])} for each in LABELS])
    write_objects("pool.jsonl", [{"body": text} for text in SUBJECTS])
    expected = pytest.approx(corrected.score(SUBJECTS), abs=1e-4)
    for labels in ("marks.csv --label-field stars", "plain.txt", "named.txt --label-field hq"):
        assert cli(f"score {INPUTS} --labelled {labels}").numbers == expected
    for labels in ("labels.jsonl", "body.jsonl"):
        assert cli(f"score --target both.txt --pool pool.jsonl --field body --labelled {labels}").numbers == expected
    assert "as in --label-field " in cli(f"score {INPUTS} --labelled named.txt", status=1).err
    assert "has __label__HQ" in cli(f"score {INPUTS} --labelled named.txt --label-field HQ", status=1).err


@pytest.mark.parametrize(
    ("labels", "grades"),
    [
        ([YES, YES], [1, 1]),
        ([0, 0], [0, 0]),
        ([4, 5], [0.75, 1]),
        ([0, 3, 5, YES, NO], [0, 0.6, 1, 1, 0]),
        ([-1, 1], [0, 1]),
        ([0.2, 0.7], [0.2, 0.7]),
        ([60, 70, 100], [0, 0.25, 1]),
    ],
)
def test_labels_become_grades_by_the_scale_that_they_suggest(labels, grades):
    assert Labelled(Text.of(["a"] * len(labels)), np.array(labels, float)).as_grades().labels == pytest.approx(grades)


def test_the_correction_is_a_ridge_regression(monkeypatch):
    """At its optimum, an added record that has the grade that was predicted for it changes nothing."""
    monkeypatch.setattr("selector.model.probe.TOLERANCE", 1e-7)
    monkeypatch.setattr("selector.model.probe.COMMON_LEVEL", 0)
    probe = Probe.of(Text.of(TARGET[:5]), Text.of(SUBJECTS), len(SUBJECTS), load_static_model("wordllama"), 0, 1)
    rows, everything = np.arange(5, 45), np.arange(5, 5 + len(SUBJECTS))

    def scores(rows, grades, trust):
        return probe.scores(everything, probe.fitted(rows, probe.vectors(rows), grades, np.full(len(rows), trust)))

    grades = IS_OF["kitchen"][:40] * 1.0
    first = scores(rows, grades, 1)
    assert scores(np.append(rows, 100), np.append(grades, first[95]), 1) == pytest.approx(first, abs=0.01)
    assert scores(rows, grades, 1e4)[:40] == pytest.approx(grades, abs=0.02)
    assert first.mean() == pytest.approx(0, abs=1e-4)


@pytest.mark.slow
def test_the_summary_and_a_work_directory_know_the_guidance(cli, files):
    job = "select --pool subjects.txt --work-dir work --summary s.json --report r.html --labelled labels.jsonl --query"
    first, again = cli(job, COOKING), cli(job, COOKING)
    assert first.out == again.out and "Corrected by 20 graded records" in first.err
    assert json.loads(Path("s.json").read_text())["settings"]["query"] == [COOKING]
    assert "--query has changed" in cli(job, LAW, status=1).err
    write_objects("labels.jsonl", LABELS[1:])
    assert "--labelled has changed" in cli(job, COOKING, status=1).err


@pytest.mark.slow
def test_a_query_works_with_avoid_and_pairs_and_warns_of_unknown_words(cli, files):
    write_lines("garden.txt", [text for text, is_garden in zip(SUBJECTS, IS_OF["garden"]) if is_garden][:30])
    job = "score --pool subjects.txt --pool-pair subjects.txt --query cooking"
    plain, scores = (np.array(cli(f"{job} {more}").numbers) for more in ("", "--avoid garden.txt"))
    assert precision(scores, IS_OF["kitchen"]) > 0.9 and scores[IS_OF["garden"]].mean() < plain[IS_OF["garden"]].mean()
    assert len(cli(f"{job} --query football --avoid garden.txt").numbers) == len(SUBJECTS)
    assert "none of the words of 'xqzzy'" in cli("score --pool subjects.txt --query xqzzy").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--query ?", "must be words"),
        ("--query food --method ce-diff", "leave out --method"),
        ("--query food --target target.txt --each", "cannot be combined with --each"),
        ("--query food --teacher bert-classifier", "leave out --method and --teacher"),
        ("--target both.txt --labelled labels.jsonl --rerank tfidf-cosine", "--rerank would undo"),
        ("--labelled labels.jsonl --avoid both.txt", "--avoid needs a --target or a --query"),
        (" ".join(f"--query q{number}" for number in range(11)), "up to 10 times"),
    ],
)
def test_refusals(cli, files, arguments, message):
    assert message in cli(f"score --pool subjects.txt {arguments}", status=2).err


def test_a_saved_model_takes_no_guidance(cli, files, corrected):
    corrected.save("m")
    for more in ("--query food", "--labelled labels.jsonl", "--judge cat"):
        assert "cannot be combined with --model" in cli(f"score --model m --pool subjects.txt {more}", status=2).err
    with pytest.raises(UsageError, match="must be words"):
        Selector().fit(None, SUBJECTS, query=[])
