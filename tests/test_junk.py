"""Junk that is made of the target's words stays off the top, unless the target is like that itself."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from selector import Selector
from selector.methods.junk import JunkDetector
from selector.ngrams.text import Text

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


DETECTOR = JunkDetector.of(Text.of(TARGET), Text.of(POOL))


@given(st.lists(st.lists(st.sampled_from(["a", "b", "c", "-", "7"]), max_size=100), max_size=4))
def test_repetition_and_brevity_match_their_plain_definitions(records):
    def echoes(tokens):
        pairs = list(zip(tokens, tokens[1:]))
        return sum(a == b or (a, b) in pairs[max(n - 64, 0) : n] for n, (a, b) in enumerate(pairs))

    signs = DETECTOR.signs(Text.of(map(" ".join, records)), np.arange(len(records)))
    assert signs[:, 0] == pytest.approx([echoes(tokens) / (len(tokens) + 1) for tokens in records])
    assert signs[:, -1].tolist() == [-sum(map(str.isalpha, tokens)) for tokens in records]


def test_an_explanation_says_when_a_text_was_lowered():
    selector = Selector().fit(TARGET, POOL)
    assert selector.explain(f"{TARGET[0]} " * 5).lowered_as_junk > 1
    assert selector.explain(TARGET[0]).lowered_as_junk == 0
