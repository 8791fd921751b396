"""Targets of several subjects, in any order and of any length, and the two steps of the default's score."""

import math
import os
import pty
import random
import subprocess
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import SELECTOR, write_lines
from scipy.cluster.hierarchy import fcluster, linkage

from selector import Selector
from selector.methods.base import folds_of
from selector.methods.blend import DampedScorer, subjects
from selector.methods.blend.word_space import Meaning
from selector.text.features import PADDING, RARITY_STEPS, SIZE, WORD, WORD_SLOTS, Features
from selector.text.text import Text

GLUE = "the a of and to in with on for it".split()
NAMES = [f"{first}{second}" for first in "bcdf" for second in "aeiou"]


def lines(topic, count, seed):
    """On one of twenty subjects, whose words all start with its name."""
    rng = random.Random(f"{topic}{seed}")
    words = [f"{topic}{first}{second}" for first in "klmnprst" for second in "aeiou"]
    return [" ".join(f"{rng.choice(GLUE)} {word}" for word in rng.sample(words, 7)) for _ in range(count)]


def pool_of(**sizes):
    return [line for topic in NAMES for line in lines(topic, sizes.get(topic, 200), 0)]


def topics(texts):
    return Counter(text.split()[1][:2] for text in texts)


POOL, MIXED = pool_of(), lines("ba", 150, 1) + lines("ce", 50, 1)


@pytest.fixture(scope="module")
def mixed():
    return Selector().fit(random.Random(0).sample(MIXED, len(MIXED)), POOL)


def chosen(selector, pool=POOL, **budget):
    return [pool[row] for row in selector.select(pool, **budget).indices]


@pytest.mark.parametrize("budget", [40, 120, 200])
def test_a_budget_serves_each_part_in_its_share(mixed, budget):
    found = topics(chosen(mixed, k=budget))
    assert found.keys() == {"ba", "ce"} and found["ce"] / budget == pytest.approx(0.25, abs=0.08)


def test_a_part_that_has_run_out_leaves_the_budget_to_the_others(mixed):
    assert topics(chosen(mixed, k=380))["ce"] >= 160


def test_the_cutoff_keeps_every_part_and_the_summary_names_them(mixed):
    selection = mixed.select(POOL)
    found = topics(POOL[row] for row in selection.indices)
    assert min(found["ba"], found["ce"]) >= 180 and found.total() <= 460
    for part, topic, share in zip(selection.summary["parts"], ("ba", "ce"), (0.75, 0.25), strict=True):
        assert {word[:2] for word in part["words"]} == {topic} and part["target_share"] == share
        assert part["selected"] == pytest.approx(found[topic], abs=40)
    assert f"(25%; {', '.join(part['words'])}): {part['selected']} records" in str(selection.summary)


def test_a_rare_part_does_not_hide_a_common_one():
    pool = pool_of(ba=40, ce=800)
    selector = Selector().fit(lines("ba", 100, 1) + lines("ce", 100, 1), pool)
    found, weights = topics(chosen(selector, pool)), selector.weights(pool)
    assert found["ba"] >= 35 and found["ce"] >= 700 and found.total() <= 950
    each = {topic: weights[[text.split()[1][:2] == topic for text in pool]].mean() for topic in ("ba", "ce", "do")}
    assert each["ba"] > each["ce"] > 3 * each["do"]


@pytest.mark.parametrize("how", ["parts", "passages", "reranked", "share", "each"])
def test_the_weighted_pool_has_the_parts_in_the_targets_shares(cli, how):
    pool = pool_of(ba=60, ce=600)
    write_lines("many.txt", pool), write_lines("ba.txt", lines("ba", 150, 1)), write_lines("ce.txt", lines("ce", 50, 1))
    write_lines("mixed.txt", MIXED)
    target = {
        "parts": "mixed.txt",
        "passages": "mixed.txt --passages 50 --keep documents",
        "reranked": "mixed.txt --rerank ce-diff",
        "share": "ba.txt --share 3 --target ce.txt --share 1",
        "each": "mixed.txt ba.txt --each",
    }[how]
    cli(f"weights --pool many.txt -o weights.npy --target {target}")
    masses = Counter()
    for text, weight in zip(pool, np.load("weights.npy").reshape(len(pool), -1)[:, 0]):
        masses[text.split()[1][:2]] += weight
    assert masses["ba"] / masses["ce"] == pytest.approx(3, rel=0.2)


def test_one_of_many_targets_gets_the_weights_that_it_would_alone():
    pool = pool_of(ba=60, ce=600)
    alone = Selector().fit(MIXED, pool).select(pool, fraction=0.25)
    together = Selector().fit({"mixed": MIXED, "other": lines("do", 50, 1)}, pool, each=True)
    assert together.select_each(pool, fraction=0.25)["mixed"].weights == pytest.approx(alone.weights)


def test_one_subject_is_not_split():
    assert "parts" not in Selector().fit(lines("ba", 200, 1), POOL).select(POOL, k=5).summary


def test_a_word_that_the_pool_lacks_names_no_part_and_a_folder_gets_no_names(cli, folder):
    write_lines("mixed.txt", [f"{line} for secretname" * (line in MIXED[150:]) or line for line in MIXED])
    write_lines("many.txt", POOL)
    said = cli("select --target mixed.txt --pool many.txt -k 40 -o best/ --summary summary.json").err
    assert said.count("Part of the target") == 2 and "secretname" not in said + (folder / "summary.json").read_text()
    assert '"parts"' not in (folder / "best/_manifest.json").read_text()


@pytest.mark.parametrize("method", ["blend", "ce-diff"])
@pytest.mark.parametrize("size", [1, 50])
def test_the_length_of_the_targets_records_does_not_decide_how_much_is_kept(method, size):
    own = lines("ba", 300, 1)
    documents = ["\n".join(own[first : first + size]) for first in range(0, len(own), size)]
    found = topics(chosen(Selector(method).fit(documents, POOL)))
    assert found["ba"] >= 170 and found.total() <= 240


def test_folds_keep_documents_together_whatever_their_order():
    own = [line for topic in NAMES for line in lines(topic, 10, 1)]
    orders = own, random.Random(0).sample(own, len(own))
    first, second = ([set(np.array(order)[fold]) for fold in folds_of(Text.of(order), 4, 0)] for order in orders)
    assert first == second and set().union(*first) == set(own) and list(map(len, first)) == [50] * 4
    assert sum(len(topics(fold)) for fold in first) <= 40  # folds drawn at random would have about 75


def test_a_terminal_is_shown_the_top_and_the_margin_as_text(folder):
    write_lines("own.txt", lines("ba", 100, 1))
    write_lines("many.txt", [f"{line} \x1b[2J" for line in POOL])
    command = [*SELECTOR, *"select --method ce-diff --target own.txt --pool many.txt -o best.txt".split()]
    ours, theirs = pty.openpty()
    subprocess.run(command, stderr=theirs, stdin=subprocess.DEVNULL, check=True)
    shown, best = os.read(ours, 1 << 16).decode(), (folder / "best.txt").read_text().splitlines()
    assert all(line.removesuffix(" \x1b[2J") in shown for line in best[:3] + best[-3:]) and "\x1b[2J" not in shown
    piped = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=True).stderr.decode()
    assert "records seem wanted" in piped and best[0][:30] not in piped


def test_the_first_step_loses_none_of_the_best_and_spares_most_of_the_rest(mixed):
    scorer, text = mixed._state.model.first_scorer().main, Text.of(pool_of(ba=100, ce=100)[::-1])
    scores, full = scorer.score(text), scorer.full.score(text)
    best = np.argsort(-full)[:200]
    assert (scores[best] == full[best]).all() and np.mean(scores == full) < 0.4


def test_a_score_is_the_same_alone_in_a_small_batch_and_in_a_swept_one(mixed):
    scores = mixed.score(POOL * 8)
    assert (scores[: len(POOL)] == mixed.score(POOL)).all()
    assert scores[:4000:199].tolist() == [mixed.score([text])[0] for text in POOL[::199]]


RNG = np.random.default_rng(0)
WEIGHTS, RARITIES = RNG.integers(-127, 128, (SIZE, 2), np.int8), RNG.integers(1, 256, WORD_SLOTS, np.uint8)


@settings(deadline=None, max_examples=30)
@given(
    st.lists(
        st.tuples(st.lists(st.sampled_from(["a", "B", "cd", ",", "7"]), max_size=9), st.integers(1, 200)), max_size=5
    )
)
def test_the_full_model_is_a_tf_idf_cosine(records):
    text = Text.of(" ".join(words * times) for words, times in records)
    scorer, features = (
        DampedScorer(WEIGHTS, np.array([0.5, 2.0]), np.array([1.0, 0.0]), RARITIES, []),
        Features.of(text),
    )
    for scores, start, end in zip(scorer.by_subject(text), features.offsets, features.offsets[1:]):
        counts, sums = Counter(), np.zeros(2)

        def total(count):
            return 1 + math.log(min(count, 255)) if count else 0

        for own in features.indices[start:end]:
            counts[own[WORD]] += 1
            sums += (total(counts[own[WORD]]) - total(counts[own[WORD]] - 1)) * WEIGHTS[own].sum(axis=0, dtype=float)
        norm = math.hypot(
            PADDING, *(total(count) * int(RARITIES[slot]) / RARITY_STEPS for slot, count in counts.items())
        )
        assert scores == pytest.approx(sums * [0.5, 2] / norm + [1, 0], abs=1e-3)


def test_the_first_groups_are_scipys_by_wards_method():
    vectors = np.random.default_rng(1).normal(size=(60, 8)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    ours = subjects._first_groups(Meaning(vectors, vectors, np.ones(8), np.eye(8)), np.arange(60))
    theirs = fcluster(linkage(vectors, "ward"), subjects.FIRST_GROUPS, "maxclust")
    assert ((ours == ours[:, None]) == (theirs == theirs[:, None])).all()
