import os
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from samples import KITCHEN, POOL, SELECTOR, TARGET, WANTED, read_lines, read_objects, write_objects

import selector
from selector import DataError, Selector, UsageError


def kitchen_share(texts):
    return [np.mean([word in KITCHEN for word in text.split()]) for text in texts]


def test_a_functions_scores_are_kept_and_blank_records_never_reach_it(folder):
    s = Selector(kitchen_share).fit(None, POOL)
    assert (s.score([*POOL, "", " "]) == np.float32([*kitchen_share(POOL), -np.inf, -np.inf])).all()


def test_it_gets_the_cut_off_weights_filters_and_formats(folder):
    write_objects("pool.jsonl", [{"text": text, "odd": n % 2} for n, text in enumerate(POOL * 2)])
    s = Selector(kitchen_share).fit(TARGET, "pool.jsonl")
    s.select("pool.jsonl", dedup=True).write("o.jsonl", annotate=True)
    assert sorted(each["text"] for each in read_objects("o.jsonl")) == sorted(WANTED)
    weights, is_wanted = s.weights(POOL), np.isin(POOL, WANTED)
    assert weights[is_wanted].min() > weights[~is_wanted].max()
    for way in ({"cover": True}, {"sample": True}, {"stratify": "odd"}):
        assert len(s.select("pool.jsonl", k=30, **way)) == 30
    assert s.explain("whisk the clause").toward[0].ngram == "whisk"
    assert selector.compare(TARGET, POOL, [kitchen_share])["best"]["method"] == "test_own_methods.kitchen_share"


def test_a_fit_scores_each_text_once_and_a_reranker_sees_only_the_shortlist():
    seen = []

    def counting(texts):
        seen.extend(texts)
        return kitchen_share(texts)

    Selector(counting).fit(TARGET, POOL)
    assert sorted(seen) == sorted(TARGET + POOL)
    s = Selector("ce-diff", rerank=counting, shortlist=20).fit(TARGET, POOL)
    seen.clear()
    assert len(s.select(POOL, k=10)) == 10 and len(seen) == 20


def test_it_is_called_from_one_thread_at_a_time(tiny_blocks, folder):
    running = []

    def delicate(texts):
        running.append(1)
        time.sleep(0.002)
        together = len(running)
        running.pop()
        return [together] * len(texts)

    assert set(Selector(delicate, workers=4).fit(None, "pool.txt").score("pool.txt")) == {1}


def test_a_learner_never_scores_what_it_was_fitted_on_even_if_it_changes_itself():
    class Memory:
        def __init__(self):
            self.seen = set()

        def fit(self, target, pool):
            self.seen.update(target + pool)
            return self

        def __call__(self, texts):
            return [-99 if text in self.seen else share for text, share in zip(texts, kitchen_share(texts))]

    s = Selector(Memory()).fit(TARGET, POOL)
    assert (s.score(POOL) == np.float32(kitchen_share(POOL))).all()
    assert sorted(POOL[n] for n in s.select(POOL).indices) == sorted(WANTED)


class Forgetful:
    def fit(self, target, pool):
        pass


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (len, "must take a list of texts"),
        (lambda texts: kitchen_share(texts)[1:], "one number for each"),
        (lambda texts: np.ones((len(texts), 2)), "one number for each"),
        (lambda texts: texts, "array of numbers"),
        (lambda texts: [np.nan] * len(texts), "give a finite one"),
        (lambda texts: [1e39] * len(texts), "give a finite one"),
        (Forgetful, "must return a function"),
    ],
)
def test_what_is_not_one_score_for_each_text_is_refused(method, message):
    with pytest.raises(UsageError, match=message):
        Selector(method).fit(TARGET, POOL)


@selector.storable
@dataclass
class Model:
    """Its name, and a field's, are ones that selector uses."""

    cache: object

    def __call__(self, texts):
        return [sum(self.cache.get(word, 0) for word in text.split()) for text in texts]


def test_a_storable_class_is_saved_beside_ours_of_the_same_name(folder):
    own = Model(dict.fromkeys(KITCHEN, 1.5))
    Selector(own).fit(TARGET, POOL).save("m")
    assert (Selector.load("m").score(POOL) == own(POOL)).all()


def test_a_work_directory_notices_other_settings(folder):
    for _ in range(2):
        selector.score(method=Model({"stir": 1}), pool="pool.txt", work_dir="work", output="s.txt")
    with pytest.raises(DataError, match="--method has changed"):
        selector.score(method=Model({"stir": 2}), pool="pool.txt", work_dir="work", output="s.txt")


@pytest.mark.parametrize(
    "method", [kitchen_share, Model({1: 2}), Model(Counter(a=1)), Model({"$array": 0}), Model({"pair": (1, 2)})]
)
def test_what_would_not_come_back_the_same_is_not_saved(folder, method):
    with pytest.raises(UsageError, match="cannot"):
        Selector(method).fit(None, POOL).save("m")
    assert not Path("m").exists()


def test_what_a_method_keeps_outside_its_fields_is_not_lost_in_silence(folder):
    own = Model({})
    own.learnt = 3
    with pytest.raises(UsageError, match="`learnt` would be lost"):
        Selector(own).fit(None, POOL).save("m")


PLUGIN = """
from dataclasses import dataclass
import selector

@selector.storable
@dataclass
class Characters:
    def __call__(self, texts):
        return list(map(len, texts))
"""


@pytest.mark.slow
def test_a_package_adds_a_method_to_the_command_line(folder):
    os.makedirs("site/plugin-1.dist-info")
    Path("site/plugin.py").write_text(PLUGIN)
    Path("site/plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 1\n")
    Path("site/plugin-1.dist-info/entry_points.txt").write_text("[selector.methods]\ncharacters = plugin:Characters\n")

    def run(command):
        environment = os.environ | {"PYTHONPATH": "site"}
        return subprocess.run([*SELECTOR, *command.split()], env=environment, capture_output=True, text=True).stderr

    assert "did you mean characters" in run("fit --method character --pool pool.txt -o m")
    assert "Fitted characters" in run("fit --method characters --pool pool.txt -o m")
    run("score --model m --pool pool.txt -o s.txt")
    assert list(map(int, read_lines("s.txt"))) == list(map(len, POOL))
    with pytest.raises(DataError, match="needs the class plugin:Characters"):
        Selector.load("m")
