"""Junk that is made of the target's words stays down, unless the target is like that itself."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from selector import Selector
from selector.methods.blend.junk import SIGNS, Detector
from selector.text.sweeping import SCREEN_CELLS, cells_of
from selector.text.text import Text
from selector.text.tokens import hash_words

GUARDED = ["blend", "ce-diff", "classifier"]


def grammatical(topic, count, seed):
    """Sentences with a word order, over a long-tailed vocabulary of the topic's own."""
    rng = random.Random(seed)
    weights = [1 / rank for rank in range(1, 301)]

    def word(kind):
        return f"{topic}{kind}{''.join('abcdefghij'[int(digit)] for digit in str(rng.choices(range(300), weights)[0]))}"

    def phrase():
        return f"{rng.choice(['the', 'a', 'this'])} {word('n')}"

    def sentence():
        more = "".join(f" {rng.choice(['of', 'in', 'with'])} {phrase()}" for _ in range(rng.randint(0, 3)))
        return f"{phrase()} {rng.choice(['will', 'can'])} {word('v')} {phrase()}{more}."

    return [sentence() for _ in range(count)]


TARGET, WANTED = grammatical("cook", 400, 1), grammatical("cook", 300, 2)
POOL = WANTED + grammatical("law", 1500, 3) + grammatical("sea", 1500, 4)
COMMON = [word for word, _ in Counter(" ".join(TARGET).replace(".", "").split()).most_common(60) if "cook" in word]
JUNK = {
    "one word": lambda rng: rng.choice(COMMON),
    "repeated word": lambda rng: f"{rng.choice(COMMON)} " * 12,
    "repeated sentence": lambda rng: f"{rng.choice(TARGET)} " * 5,
    "banner": lambda rng: f"=-=-=-=-=-= {' '.join(rng.sample(COMMON, 3))} =-=-=-=-=-=",
    "keywords": lambda rng: ", ".join(rng.sample(COMMON, 15)),
    "menu": lambda rng: " | ".join(rng.sample(COMMON, 8)).title(),
    "numbered": lambda rng: " ".join(f"{n}. {word}" for n, word in enumerate(rng.sample(COMMON, 10))),
}


@pytest.mark.parametrize("method", GUARDED)
def test_junk_stays_down_and_the_wanted_records_up(method):
    rng = random.Random(0)
    kinds = [kind for kind in JUNK for _ in range(15)]
    pool = POOL + [JUNK[kind](rng) for kind in kinds]
    best = Selector(method).fit(TARGET, pool).select(pool, k=len(WANTED) - 10).indices
    assert [kinds[n - len(POOL)] for n in best if n >= len(POOL)] == []
    assert np.mean(best < len(WANTED)) >= 0.98


def test_the_published_formula_is_left_unguarded():
    repeated = JUNK["repeated sentence"](random.Random(0))
    plain, guarded = (Selector("ce-diff", shrink=n).fit(TARGET, POOL).score([repeated, *WANTED]) for n in (0, 3))
    assert plain[0] > np.quantile(plain, 0.25) and guarded[0] < guarded[1:].min()


@pytest.mark.parametrize("method", GUARDED)
@pytest.mark.parametrize("kind", ["keywords", "banner"])
def test_a_target_of_lists_still_finds_lists(method, kind):
    rng = random.Random(0)
    lists = [JUNK[kind](rng) for _ in range(400)]
    pool = lists[300:] + POOL[300:]
    assert np.mean(Selector(method).fit(lists[:300], pool).select(pool, k=100).indices < 100) >= 0.95


def test_a_records_score_does_not_depend_on_its_neighbours():
    rng = random.Random(1)
    records = [make(rng) for make in JUNK.values()] + WANTED[:5] * 2
    selector = Selector().fit(TARGET, POOL)
    assert selector.score(records).tolist() == [selector.score([record])[0] for record in records]


OTHER_WORDS = sorted({word for line in POOL[300:] for word in line.rstrip(".").split() if len(word) > 4})
DEEP_JUNK = {
    "one word": lambda rng: rng.choice(OTHER_WORDS),
    "repeated words": lambda rng: " ".join(rng.choices(OTHER_WORDS, k=3) * 8),
    "repeated sentence": lambda rng: f"{rng.choice(POOL[300:])} " * 3,
    "gibberish": lambda rng: " ".join("".join(rng.choices("qwxzkjv", k=6)) for _ in range(8)),
}


@pytest.mark.parametrize("method", GUARDED)
def test_junk_that_never_nears_the_top_stays_down_too(method):
    rng = random.Random(0)
    pool = POOL + [make(rng) for make in DEEP_JUNK.values() for _ in range(12)]
    selector = Selector(method).fit(TARGET, pool)
    assert selector.select(pool, fraction=0.9).indices.max() < len(POOL)
    weights = np.asarray(selector.weights(pool))
    assert weights[len(POOL) :].max() <= np.quantile(weights[: len(POOL)], 0.1)


@pytest.mark.parametrize("method", ["ce-diff", "classifier", "blend"])
def test_scores_are_the_same_swept_or_not_and_from_any_floor(method, monkeypatch):
    rng = random.Random(0)
    pool = POOL + [make(rng) for make in [*JUNK.values(), *DEEP_JUNK.values()] * 5]
    ranker = Selector(method).fit(TARGET, pool)._state.model.ranker
    exact = ranker.score([Text.of(pool)])
    monkeypatch.setattr("selector.text.sweeping.LEAST_BYTES", 0)
    for least in (-np.inf, *np.quantile(exact, [0.01, 0.5, 0.93, 0.99], method="lower")):
        text, _ = Text.of_stored(Text.of(pool).strings, ranker.rules, ranker.sweeper(0, least))
        scores = ranker.columns_from([text], least)["score"]
        assert np.array_equal(np.maximum(scores, least), np.maximum(exact, least))
        assert text._spans is None


DETECTOR = Detector.of(Text.of(TARGET), Text.of(POOL))


def test_the_order_of_the_target_plays_no_part():
    rng = random.Random(0)
    target = TARGET[:300] + [JUNK["keywords"](rng) for _ in range(100)]
    probes = Text.of(make(rng) for make in [*JUNK.values()] * 5)
    first, second = (Detector.of(Text.of(each), Text.of(POOL)) for each in (target, target[::-1]))
    assert np.array_equal(first.limits, second.limits) and np.array_equal(first.signs(probes), second.signs(probes))


def test_a_formula_of_the_target_is_no_keyword_list():
    formula = " ".join(COMMON[:8])
    detector = Detector.of(Text.of([*TARGET, *(f"{formula} {n}" for n in range(4))]), Text.of(POOL))
    stuffing = detector.signs(Text.of([formula, " ".join(COMMON[7::-1])]))[:, SIGNS.index("stuffing")]
    assert stuffing[0] < 0.3 and stuffing[1] > 0.65


def test_a_page_of_word_salad_is_junk_although_it_was_sampled():
    def salad(page):
        return " ".join(random.Random(0).sample(page.split(), len(page.split())))

    pages = [" ".join(grammatical("law", 30, seed)) for seed in range(10, 30)]
    sampled, unseen = [*pages[:5], *map(salad, pages[5:10])], [*pages[10:15], *map(salad, pages[15:])]
    detector = Detector.of(Text.of(TARGET), Text.of(POOL + sampled))
    for records in map(Text.of, (sampled, unseen)):
        assert detector.junkiness(records).tolist() == [0] * 5 + [1] * 5
        assert set(detector.signs(records)[5:].argmax(axis=1)) == {SIGNS.index("disorder")}


def test_a_second_language_is_not_suspect_for_lacking_the_glue_of_the_first():
    def foreign(lines):
        return [" ".join(f"{word}ez" for word in line.rstrip(".").split()) for line in lines]

    detector = Detector.of(Text.of(TARGET), Text.of(POOL + foreign(POOL[300:400])))
    assert not detector.suspects(Text.of(foreign(POOL[400:500]))).any()


@given(st.lists(st.lists(st.sampled_from(["a", "b", "-", "7"]), max_size=100), max_size=4))
def test_the_screen_and_brevity_match_their_plain_definitions(records):
    screen = np.zeros(SCREEN_CELLS, np.int8)
    screen[cells_of(hash_words(["a", "-"]))] = 3, -1
    text = Text.of(map(" ".join, records))
    echoes, marks = text.screened(screen)
    assert marks.tolist() == [3 * tokens.count("a") - tokens.count("-") for tokens in records]
    for tokens, found in zip(records, echoes):
        runs = list(zip(tokens, tokens[1:], tokens[2:]))
        sure = sum(run == before for before, run in zip(runs, runs[1:]))  # others may have lost their slots
        assert sure <= found <= len(runs) - len(set(runs))
    brevity = DETECTOR.signs(text)[:, SIGNS.index("brevity")]
    assert brevity.tolist() == [1 / max(sum(map(str.isalpha, tokens)), 1) for tokens in records]


def test_an_explanation_says_when_a_text_was_lowered():
    selector = Selector().fit(TARGET, POOL)
    assert selector.explain(f"{TARGET[0]} " * 5).lowered_as_junk > 1
    assert selector.explain(TARGET[0]).lowered_as_junk == 0


def test_a_post_with_a_ruled_signature_is_not_a_banner():
    post = " ".join(WANTED[:4])
    ruled, banner = (f"{text} {'-' * 70} {WANTED[5]}" for text in (post, ""))
    detector = Detector.of(Text.of(TARGET), Text.of(POOL))
    assert detector.junkiness(Text.of([ruled, banner, f"{post} " * 3])).tolist() == [0, 1, 1]
