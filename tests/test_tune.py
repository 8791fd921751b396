import json
import math
import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from samples import (
    COMMON,
    HELD,
    KITCHEN,
    NEW,
    POOL,
    TARGET,
    WANTED,
    read_lines,
    read_objects,
    sentences,
    snapshot,
    write_lines,
    write_objects,
)

import selector
from selector import DataError, Selector
from selector.adaptation.tune_objectives import number_in
from selector.model.reranking import MEASURES, Diversity
from selector.text.text import Text

FILES = {"target": "target.txt", "pool": "pool.txt", "output": "tuned.model"}
TUNE = "tune --target target.txt --pool pool.txt -o tuned.model"
QUICK = {"features": ["length", "tvo"], "k": 20, "trials": 26}


def words_in(path):
    return len(Path(path).read_text().split())


def test_the_measures_of_diversity_follow_their_formulas():
    counts = Counter(word for line in POOL for word in line.split())
    texts = [*TARGET[:5], "unheard unheard of"]
    for measure, scorer in zip(MEASURES, Diversity.of(list(MEASURES), Text.of(POOL))):
        for text, found in zip(texts, scorer.score(Text.of(texts))):
            p = np.array([counts.get(word, 0.5) / counts.total() for word in set(text.split())])
            expected = {
                "length": math.log(len(text.split())),
                "types": math.log(len(p)),
                "type-token-ratio": len(p) / len(text.split()),
                "entropy": -(p * np.log(p)).sum(),
                "simpson": (p**2).sum(),
                "renyi-entropy": math.log((p**0.99).sum()) / 0.01,
                "rarity": -np.log(p).mean(),
            }
            assert found == pytest.approx(expected[measure], rel=1e-4), measure


@pytest.mark.parametrize("sign", [1, -1])
def test_it_learns_what_a_command_rewards_and_select_then_gives_that_subset(folder, sign):
    seen = []

    def test_command(path):
        seen.append(Path(path).read_bytes())
        return words_in(path)

    result = selector.tune(**FILES, **QUICK, command=words_in, test_command=test_command, minimize=sign < 0)
    assert sign * result["weights"]["length"] > 0.5
    assert result["unseen"]["gain"] == sign * (result["unseen"]["tuned"] - result["unseen"]["default"]) > 20
    assert len(seen) == 2  # the search never runs it
    for source, subset in zip(({"target": "target.txt"}, {"model": "tuned.model"}), seen):
        selector.select(pool="pool.txt", k=20, output="subset.txt", **source)
        assert Path("subset.txt").read_bytes() == subset
    selector.select(pool="pool.txt", model="tuned.model", output="subset.txt")  # its cut-off is that budget's
    assert Path("subset.txt").read_bytes() == subset


def test_the_model_is_an_ordinary_one(folder, cli, tiny_blocks):
    assert "on unseen data" in cli(f"{TUNE} --tokens 300 --trials 4").out.decode()
    write_lines("pool.txt", [*POOL, ""])
    scores, model = cli("score --model tuned.model --pool pool.txt").numbers, Selector.load("tuned.model")
    assert scores == pytest.approx([model.score([text])[0] for text in POOL] + [-np.inf], rel=1e-5)
    assert np.mean(cli("weights --model tuned.model --pool pool.txt --scale records").numbers) == pytest.approx(1)
    assert cli("select --model tuned.model --pool pool.txt -k 5 --report report.html").lines
    assert cli("explain --model tuned.model --text", TARGET[0]).lines
    default = Selector().fit(TARGET, POOL).score(POOL)
    assert np.argsort(scores[:-1])[:100].tolist() == np.argsort(default)[:100].tolist()  # below the shortlist


def test_perplexity_is_that_of_evaluate_on_the_targets_end_which_the_search_never_sees(folder):
    first = selector.tune(**FILES, **QUICK)
    default = Selector().fit(TARGET[:128], POOL).select(POOL, k=20).indices
    [judged] = selector.evaluate(TARGET[160:], POOL, [[POOL[n] for n in default]])
    assert first["unseen"]["default"] == pytest.approx(judged["measures"]["perplexity"]["value"])
    write_lines("target.txt", TARGET[:160] + sentences(KITCHEN[:9], 40, seed=7))
    second = selector.tune(**FILES, **QUICK)
    assert second["search"] == first["search"] and second["unseen"] != first["unseen"]


def test_a_classifiers_accuracy_teaches_it_to_leave_mislabelled_records(folder):
    rng = random.Random(0)
    long_and_wrong = [
        {"text": f"{each['text']} {' '.join(rng.choices(COMMON + KITCHEN, k=25))}", "label": 1 - each["label"]}
        for each in NEW[150:]
    ]
    write_objects("pool.jsonl", NEW[:150] + long_and_wrong)
    labelled = write_objects("labelled.jsonl", HELD)
    files = {"pool": "pool.jsonl", "k": 80, "stratify": "label"}
    target = [each["text"] for each in long_and_wrong[:1]] + sentences(KITCHEN, 50, 3)
    result = selector.tune(target=target, target_labelled=labelled, output="m", features="length", trials=8, **files)
    assert result["unseen"]["tuned"] > 0.9
    selector.select(model="m", output="subset.jsonl", **files)
    assert sum(each in long_and_wrong for each in read_objects("subset.jsonl")) < 10


def test_a_stopped_search_goes_on_to_the_same_model(folder):
    calls = []

    def command(path):
        calls.append(path)
        if len(calls) == 23:
            raise KeyboardInterrupt
        return words_in(path)

    with pytest.raises(KeyboardInterrupt):
        selector.tune(**FILES, **QUICK, command=command, work_dir="work")
    assert not Path("tuned.model").exists()
    resumed = selector.tune(**FILES, **QUICK, command=command, work_dir="work")
    assert len(calls) == 23 + 4 + 1 and resumed["unseen"] is None
    assert resumed == selector.tune(**FILES | {"output": "whole.model"}, **QUICK, command=words_in, workers=1)
    assert Path("tuned.model").read_bytes() == Path("whole.model").read_bytes()

    for change, named in [({"k": 21}, "the budget"), ({"seed": 1}, "--seed"), ({"command": "wc -w <"}, "--command")]:
        with pytest.raises(DataError, match=f"{named} has changed"):
            selector.tune(**FILES, **QUICK | {"command": command} | change, work_dir="work")
    Path("work/trials.json").write_text("[{")
    with pytest.raises(DataError, match="damaged"):
        selector.tune(**FILES, **QUICK, command=command, work_dir="work")


def test_a_shell_command_gets_the_path_as_one_word_and_the_subset_in_the_pools_format(cli, monkeypatch):
    Path("a dir; $x").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(Path("a dir; $x").absolute()))
    write_lines("pool.csv", ["text,n", *(f'"{text}",{n}' for n, text in enumerate(POOL))])
    given = "tune --target target.txt --pool pool.csv -o m -k 20 --trials 3 --features length --json --command"
    result = json.loads(cli(given, "cp {} last.csv; echo epoch 1; wc -w {}", "--test-command", "wc -l < {}").out)
    assert result["unseen"]["tuned"] == 21 and result["search"]["tuned"] == words_in("last.csv")
    assert read_lines("last.csv")[0] == "text,n"


def test_a_printed_number_is_found_only_where_it_is_the_result():
    found = {"0.5": 0.5, "F1: -1e-3": -0.001, "acc=83.5%": 83.5, "loss 2.": 2, "\N{MINUS SIGN}4": -4}
    assert {line: number_in(line) for line in found} == found
    assert not any(map(number_in, ["v1.2", "3k", "epoch 3: loss nan", "Done in 12 seconds", "1 of 2", "inf", "1,5"]))


def test_with_strata_a_trial_gets_the_subset_that_select_would(folder):
    """Label 0 is so rare and so far down that the shortlist has none of it."""
    is_kitchen = [line in WANTED for line in POOL]
    labels = [1 + n % 3 if wanted or n % 8 else 0 for n, wanted in enumerate(is_kitchen)]
    write_objects("pool.jsonl", [{"text": text, "label": label} for text, label in zip(POOL, labels)])
    given, tried = {"pool": "pool.jsonl", "k": 30, "stratify": "label"}, {}

    def command(path):
        tried[words_in(path)] = Path(path).read_bytes()
        return words_in(path)

    search = {"features": "length", "trials": 8, "shortlist": 80, "command": command, "work_dir": "work"}
    selector.tune(target=TARGET, output="m", **search, **given)
    values = [trial["value"] for trial in json.loads(Path("work/trials.json").read_text())]
    for source, value in [({"target": TARGET}, values[0]), ({"model": "m"}, max(values))]:
        selector.select(output="subset.jsonl", **source, **given)
        assert Path("subset.jsonl").read_bytes() == tried[value]
    assert max(values) > values[0] and sum(each["label"] == 0 for each in read_objects("subset.jsonl")) == 3


def test_records_in_memory_keep_their_labels_and_unseen_texts_stay_out_of_the_target(folder):
    given = {"target_labelled": HELD, "k": 60, "features": "length", "trials": 2, "output": "m"}
    from_file = selector.tune(pool=write_objects("pool.jsonl", NEW), **given)
    assert selector.tune(pool=NEW, target=HELD, **given) == from_file and from_file["unseen"]["default"] > 0.8


@pytest.mark.parametrize(
    ("more", "status", "message"),
    [
        (["--command", "echo broken >&2; exit 3;"], 1, "status 3: broken"),
        (["--command", "echo nan #"], 1, "its only number"),
        (["--command", "touch ran; wc -w", "--test-command", "false"], 1, "`false` failed"),
        (["--clean-pairs"], 2, "one language"),
        (["--minimize"], 2, "--minimize needs --command"),
        (["--command", "wc", "--test-command", "wc"], 2, "other data"),
        (["--features", "lenght"], 2, "did you mean length"),
        (["-k", "500"], 2, "nothing to choose"),
        (["-o", "pool.txt"], 2, "input"),
        (["--target-labelled", "few.jsonl"], 1, "40 different texts"),
        (["--target-labelled", "held.jsonl"], 1, "of the pool.*--label-field"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(cli, more, status, message):
    write_objects("few.jsonl", HELD[:20]), write_objects("held.jsonl", HELD)
    before = snapshot()
    assert re.search(message, cli(f"{TUNE} -k 20 --features length", *more, status=status).err)
    assert snapshot() == before
