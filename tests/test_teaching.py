"""`--teacher`: a slow method's judgement in a fast model."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import COURT, KITCHEN, POOL, TARGET, WANTED, read_lines, sentences, write_lines
from scipy.stats import spearmanr

import selector
from selector import Selector

EXAMPLES = Path(__file__).parent.parent / "examples"
LARGE = np.random.default_rng(0).permutation(sentences(COURT, 5900, 7) + sentences(KITCHEN, 100, 8)).tolist()


def cooking(texts):
    return [np.mean([word in KITCHEN for word in text.split()]) for text in texts]


def test_a_function_is_imitated_within_its_budget_which_goes_mostly_to_the_top():
    asked = []

    def teacher(texts):
        asked.extend(texts)
        return cooking(texts)

    student = Selector(teacher=teacher, teacher_budget=500).fit(None, LARGE)
    assert len(asked) == len(set(asked)) == 500
    assert np.count_nonzero(cooking(asked)) > 60  # a random 500 would have 8
    assert np.abs(student.score(POOL).clip(0) - cooking(POOL)).mean() < 0.02
    assert len(asked) == 500


def test_the_agreement_is_that_on_fresh_records():
    def rough(texts):
        """Half of it is noise, which nothing can learn."""
        noise = [np.random.default_rng(list(text.encode())).normal() for text in texts]
        return np.array([text.split().count("the") for text in texts]) + noise

    student = Selector(teacher=rough, teacher_budget=2000).fit(None, LARGE)
    summary, fresh = student.select(LARGE, k=5).summary, sentences(COURT, 2000, 9)
    expected = spearmanr(student.score(fresh), rough(fresh)).statistic
    assert 0.4 < expected < 0.8
    assert summary["agreement"]["rank_correlation"] == pytest.approx(expected, abs=0.07)
    assert "The teacher scored 2,000 records" in str(summary)


def test_a_teacher_that_learns_is_mixed_in_and_changes_the_ranking():
    class Picky:
        def fit(self, target, pool):
            return lambda texts: np.array(cooking(texts)) * ["garlic" in text for text in texts]

    def with_garlic(model):
        return np.mean(["garlic" in POOL[row] for row in model.fit(TARGET, LARGE).select(POOL, k=25).indices])

    assert with_garlic(Selector(teacher=Picky(), teacher_budget=1000)) > with_garlic(Selector()) + 0.3


@pytest.mark.parametrize("more", ["", "--method classifier", "--avoid court.txt", "--rerank js", "--each"])
@pytest.mark.slow
def test_the_model_is_an_ordinary_one_whatever_the_workers(cli, more):
    write_lines("court.txt", sentences(COURT, 30, 9))
    for workers in (1, 3):
        cli(f"fit --target target.txt --pool pool.txt --teacher tvo -o {workers}.model --workers {workers} {more}")
    assert Path("1.model").read_bytes() == Path("3.model").read_bytes()
    if more != "--each":
        assert np.isin(cli("select --model 1.model --pool pool.txt").lines, WANTED).mean() > 0.95


@pytest.mark.slow
def test_the_model_needs_no_pytorch(folder):
    files = {name: EXAMPLES / f"{name}.txt" for name in ("target", "pool")}
    selector.fit(**files, teacher="bert-classifier", output="model")
    program = (
        "import sys; sys.modules.update(torch=None, transformers=None, faiss=None); import selector, pathlib;"
        "print(selector.Selector.load('model').select(pathlib.Path(sys.argv[1]), k=15).indices.tolist())"
    )
    chosen = json.loads(subprocess.check_output([sys.executable, "-c", program, files["pool"]]))
    by_teacher = Selector("bert-classifier").fit(*files.values()).select(files["pool"], k=15).indices
    assert len(set(chosen) & set(by_teacher)) >= 14 and len(read_lines(files["pool"])) > 60


def test_a_work_directory_notices_another_budget(cli):
    command = "select --target target.txt --pool pool.txt --teacher tvo -k 9 --work-dir work"
    assert cli(command).out == cli(command).out
    assert "--teacher-budget has changed" in cli(f"{command} --teacher-budget 100", status=1).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--teacher-budget 100", "needs --teacher"),
        ("--teacher tvo --teacher-budget 5", "must be from 50"),
        ("--teacher tvo --method ce-diff", "teaches blend or classifier"),
        ("--teacher tvo --neighbours 3", "not an option"),
        ("--teacher tvo --general pool.txt", "cannot be combined with --general"),
        ("--teacher bert", "there is no method"),
    ],
)
def test_refusals(cli, options, message):
    assert message in cli(f"select --target target.txt --pool pool.txt {options}", status=2).err
