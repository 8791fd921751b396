"""Targets with repeats, text that was prepared for other tools, and text in another language or script."""

import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from samples import POOL, TARGET, read_lines, write_lines, write_objects

from selector import Selector

EXAMPLES = Path(__file__).parent.parent / "examples"
RECIPES, MIXED = (read_lines(EXAMPLES / name) for name in ("target.txt", "pool.txt"))


@pytest.mark.parametrize("method", ["blend", "ce-diff", "classifier", "tvo", "dsir"])
def test_repeats_in_the_target_change_nothing(method):
    retweets = [f"RT @user{n}: {TARGET[n % 3]}" for n in range(100)]
    once, repeated = (Selector(method).fit(target, POOL) for target in (TARGET, retweets + TARGET * 3))
    assert (once.score(POOL) == repeated.score(POOL)).all()
    assert (once.weights(POOL) == repeated.weights(POOL)).all()


def test_a_pair_repeats_only_if_both_sides_do():
    selector = Selector("ce-diff").fit(TARGET[:9] * 3, POOL, target_pair=TARGET[:9] * 2 + POOL[:9], pool_pair=POOL)
    assert len(selector._state.model.target_scores) == 18


MARKUPS = {
    "SentencePiece": lambda line: " ".join("▁" + re.sub(r"(...)(?=.)", r"\1 ", word) for word in line.split()),
    "BPE": lambda line: re.sub(r"(\w{4})(?=\w)", r"\1@@ ", line),
    "WordPiece": lambda line: re.sub(r"([a-z]{4})(?=[a-z])", r"\1 ##", line),
    "Moses": lambda line: line.replace("'", "&apos;").replace('"', "&quot;").replace("-", " @-@ "),
}


def quoted(lines):
    return [f"{line} It's well-known." if n % 2 else line for n, line in enumerate(lines)]


@pytest.mark.parametrize("method", ["blend", "ce-diff"])
@pytest.mark.parametrize("name", MARKUPS)
def test_a_marked_up_target_scores_as_its_plain_text(name, method, caplog):
    plain = Selector(method).fit(quoted(RECIPES), MIXED).score(MIXED)
    assert not caplog.text
    marked = Selector(method).fit(map(MARKUPS[name], quoted(RECIPES)), MIXED).score(MIXED)
    assert marked == pytest.approx(plain) and f"the target has {name}" in caplog.text


@pytest.mark.parametrize("name", MARKUPS)
def test_a_marked_up_pool_gets_a_warning_whose_remedy_works(name, cli):
    write_lines("target.txt", RECIPES)
    write_lines("pool.txt", map(MARKUPS[name], quoted(MIXED)))
    cli("fit --method ce-diff --target target.txt --pool", EXAMPLES / "pool.txt", "-o", "plain.model")
    for source in ("--method ce-diff --target target.txt", "--model plain.model"):
        said = cli(f"score {source} --pool pool.txt").err
        assert said.count(f"the pool has {name}") == 1
    command = re.search("`(.*)`", said)[1]
    repaired = subprocess.run(f"{command} pool.txt", shell=True, capture_output=True, check=True).stdout.decode()
    assert [line.strip() for line in repaired.splitlines()] == quoted(MIXED)


def foreign(line):
    return line.translate(str.maketrans("aeiouth", "еиоуашж"))


def test_another_language_gets_a_warning_unless_the_pool_has_some_of_it(caplog):
    Selector("ce-diff").fit(RECIPES, [*map(foreign, MIXED * 10), *MIXED[:20]])
    assert "different languages" not in caplog.text
    Selector("ce-diff").fit(RECIPES, list(map(foreign, MIXED)))
    assert re.search("different languages: .*the", caplog.text)


WORDS = {
    "Thai": ("กิน ปรุง ชิม ข้าวผัด ต้มยำ ส้มตำ แกง ขนม น้ำปลา", "ศาล ทนาย จำเลย ยื่น สัญญา คำร้อง คดี กฎหมาย คำสั่ง"),
    "Lao": ("ກິນ ເຂົ້າ ແກງ ປາ ໄກ່ ນ້ຳ ຜັກ ເກືອ ຊີ້ນ", "ສານ ກົດໝາຍ ສັນຍາ ຄະດີ ທະນາຍ ຄຳສັ່ງ ໂທດ ສິດ ພະຍານ"),
    "Khmer": ("បាយ សម្ល ត្រី សាច់ ទឹក អំបិល ស្ករ បន្លែ ញ៉ាំ", "តុលាការ ច្បាប់ មេធាវី កិច្ចសន្យា សាក្សី ទោស សិទ្ធិ ចៅក្រម បណ្ដឹង"),
    "Burmese": ("ထမင်း ဟင်း ငါး ကြက် ရေ ဆား သကြား စား ချက်", "တရားရုံး ဥပဒေ ရှေ့နေ စာချုပ် သက်သေ အမှု ပြစ်ဒဏ် အမိန့် တရားသူကြီး"),
}


@pytest.mark.parametrize("method", ["blend", "ce-diff"])
@pytest.mark.parametrize("script", WORDS)
def test_scripts_without_spaces_find_their_subject(script, method):
    rng = random.Random(0)
    food, law = (["".join(rng.sample(words.split(), 6)) for _ in range(300)] for words in WORDS[script])
    scores = Selector(method).fit(food[:200], food[200:] + law).score(food[200:] + law)
    assert np.mean(np.argsort(-scores)[:100] < 100) >= 0.98


@pytest.mark.parametrize("end", ["\n", "\r\n", "\n\n"])
def test_a_file_and_a_list_of_the_same_texts_give_the_same_scores(folder, end):
    """The pool is larger than its sample, and its records are cut to the length of the target's."""
    pages = [". ".join(POOL[start % 300 :][:30]) + f" {start}.{end}" for start in range(900)]
    texts = [text + end for text in TARGET], pages
    files = [write_objects(f"{n}.jsonl", [{"text": text} for text in each]) for n, each in enumerate(texts)]
    scores = [Selector(sample_size=800).fit(*inputs).score(inputs[1]) for inputs in (texts, files)]
    assert np.array_equal(*scores)
