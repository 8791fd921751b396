"""`--exclude`: what gives a test item away, and what is boilerplate."""

import json
import random
import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import read_lines, read_objects, write_lines, write_objects

from selector import Selector
from selector.ngrams.text import Text
from selector.selection.letters import Finder, Letters

QUESTION = "Why don't the well-known 3.5 kg parcels from O'Hara's café cost $1,000 when they're sent by air to Peru?"
INSTRUCTION = "Read the question below with care and think it through step by step before you give your final answer."
LICENCE = "no part of this book may be copied in any form without the written consent of the publisher"


def prose(count, length, seed):
    rng = random.Random(seed)
    return [" ".join("".join(rng.choices("abcdefgh", k=5)) for _ in range(length)) for _ in range(count)]


def dropped(pool, tests, **options):
    kept = Selector().select(pool, use_scores=np.zeros(len(pool)), fraction=1.0, exclude=tests, **options).indices
    return [text for row, text in enumerate(pool) if row not in kept]


def spelt(letters):
    data, starts = letters.data.tobytes(), letters.starts.tolist()
    words = [data[start:end].decode() for start, end in zip(starts, starts[1:])]
    return [words[first:end] for first, end in zip(letters.offsets, letters.offsets[1:])]


@given(st.lists(st.text("aZ9 _-'’.\nßÉжЖςﬁＡ３½味，😋\ufdfa"), max_size=5))
def test_letters_are_those_that_python_finds(texts):
    def plain(word):
        return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word).casefold()))

    expected = [list(map(plain, re.findall(r"味|[^\W_味]+", text))) for text in texts]
    assert spelt(Letters.of(Text.of(texts))) == expected


lines = st.lists(st.lists(st.sampled_from(["a", "b", "ab", "abababababa", "b" * 25]), max_size=7), max_size=6)


@given(lines.map(lambda some: list(filter(None, some))), lines)
def test_the_finder_finds_the_longest_stretch_at_each_word_however_it_is_spaced(sought, pool):
    known = Letters.of(Text.of(map(" ".join, sought)))
    finder = Finder(known, known.offsets[:-1], known.offsets[1:], np.arange(len(sought)))
    letters, joined = Letters.of(Text.of(map(" ".join, pool))), list(map("".join, sought))
    hits = finder.hits(letters)
    expected = {
        (row, first): joined.index("".join(words[first:end]))
        for row, words in enumerate(pool)
        for first in range(len(words))
        for end in range(first + 1, len(words) + 1)
        if "".join(words[first:end]) in joined
    }
    assert dict(zip(zip(hits.records, hits.firsts - letters.offsets[hits.records]), hits.labels)) == expected


@pytest.mark.parametrize("length", [1, 3, 8, 13, 20])
def test_runs_match_sets_of_ngrams(length):
    rng, tests = random.Random(length), prose(20, 30, seed=0)
    pool = [" ".join(["x", *test.split()[rng.randrange(10) :][:size], "y"]) for size, test in enumerate(tests, 1)]
    assert dropped(pool, tests, exclude_ngram=length) == pool[length - 1 :]


def test_case_punctuation_and_spacing_do_not_hide_an_item():
    full_width = "".join(chr(ord(c) + 0xFEE0) if "!" <= c <= "~" else c for c in QUESTION)
    forms = [re.sub(r"[^\w\s]", gap, QUESTION) for gap in ("", " ", r" \g<0> ")]
    forms += [QUESTION.upper(), QUESTION.replace("'", "’"), QUESTION.replace(" ", ""), full_width]
    leaks = forms + [f"Quiz: {form} Nobody knew." for form in forms] + [QUESTION[4:-13] + " sea"]
    assert dropped([*leaks, "Why don't the parcels cost more when they're sent by air?"], [QUESTION]) == leaks


@pytest.mark.parametrize(
    ("item", "leak", "clean"),
    [
        ("Who wrote Dracula?", "Quiz: who wrote 'Dracula' (1897)", "Who wrote Draculas diary?"),
        ("长城是哪个朝代修建的？", "请问长城是哪个朝代，修建的呢", "长城是很长的"),
        ("เมืองหลวงของประเทศไทยคืออะไร", "ถามว่าเมืองหลวงของประเทศไทย คืออะไรครับ", "เมืองหลวงของลาว"),
        ("Yes.", "YES!", "Yes, it is."),
        ("Thank you", "thank-you", "Thank you for the music"),
        ("谢谢你", "谢谢你！", "谢谢你的帮助"),
        (":-)", ": - )", ":-("),
    ],
)
def test_short_items(item, leak, clean):
    assert dropped([leak, clean, "?"], [item]) == [leak]


def test_a_short_stock_phrase_stays_but_a_short_item_that_leaked_as_often_goes():
    around = prose(40, 6, seed=1)
    stock = [f"{text}. I do not know what to say." for text in around] + [f"Thank you very much, {t}" for t in around]
    leaks = [f"{text}. Which river runs through old Timbuktu?" for text in around]
    tests = ["I do not know what to say", "Thank you very much.", "Which river runs through old Timbuktu?"]
    assert dropped([*stock, *leaks, "I do not know what it is", "what to say now"], tests) == leaks


def test_what_is_common_in_the_pool_does_not_count_unless_it_is_most_of_an_item():
    own, other = prose(2, 25, seed=0)
    around = prose(30, 6, seed=1)
    clean = [f"{text} {LICENCE}" for text in around]
    leaks = [f"{text} {leak}" for text in around for leak in (f"{own} {LICENCE}", other[6:])] + [own[:90]]
    assert dropped(clean + leaks, [f"{own} {LICENCE}", other]) == leaks
    assert dropped(clean[:2], [f"{own} {LICENCE}"]) == clean[:2]


def test_an_instruction_does_not_count_and_does_not_hide_a_short_question():
    questions = [f"What is {text}?" for text in prose(31, 3, seed=0)]
    tests = [f"{INSTRUCTION} Question: {question} Answer:" for question in questions]
    leaks = [tests[0], f"I wonder: {questions[1]}"]
    assert dropped([*leaks, tests[30], INSTRUCTION], tests[:30]) == leaks


def test_a_label_after_an_unfinished_sentence_is_not_part_of_it():
    starts = prose(30, 5, seed=0)
    assert dropped([starts[0], "Answer"], [f"Question: {text} Answer:" for text in starts]) == [starts[0]]


def test_an_item_that_is_repeated_is_no_template():
    assert dropped([QUESTION[4:], "other"], [QUESTION] * 50) == [QUESTION[4:]]


def test_arithmetic_and_short_answers_do_not_count_but_a_question_alone_does(cli):
    working = "3 * 4 = <<3*4=12>>12\n12 + 12 = <<12+12=24>>24\n24 - 4 = <<24-4=20>>20"
    items = [{"q": "How many eggs did Ann sell?", "a": f"She sold {working} eggs"}]
    items += [{"q": "Name the treaty of 1919", "a": "The Treaty of Versailles"}]
    clean = [f"Bob sold {working} eggs", "They signed the Treaty of Versailles."]
    pool = [clean[0], "Tell me: HOW many eggs, did Ann sell? Thanks", clean[1], "name the treaty of 1919!"]
    write_objects("test.jsonl", items)
    write_objects("pool.jsonl", [{"text": text} for text in pool])
    write_lines("scores.txt", "0000")
    select = "select --pool pool.jsonl --use-scores scores.txt -k 4 --dropped dropped.jsonl"
    run = cli(f"{select} --exclude test.jsonl --target-field q --target-field a")
    assert [json.loads(line)["text"] for line in run.lines] == clean
    assert [json.loads(line)["matched"] for line in read_lines("dropped.jsonl")] == [
        {"file": "test.jsonl", "line": 1, "text": "HOW many eggs, did Ann sell"},
        {"file": "test.jsonl", "line": 2, "text": "name the treaty of 1919!"},
    ]


def test_either_language_of_a_pair_is_enough():
    pool = ["eins", "zwei"]
    options = {"use_scores": [0, 0], "k": 2, "exclude": [QUESTION]}
    assert Selector().select(pool, pool_pair=[f"So: {QUESTION}", "two"], **options).indices.tolist() == [1]


def test_a_test_set_without_words_drops_nothing():
    assert dropped(["some words", "!"], ["", " "]) == []


@pytest.mark.parametrize("more", ["", "--work-dir work"])
def test_an_item_is_caught_although_passages_are_cut_inside_it(cli, tiny_blocks, more):
    lines = [f"É{line}." for line in prose(7 * 40, 7, 11)]
    pages = [lines[start : start + 7] for start in range(0, len(lines), 7)]
    write_objects("pages.jsonl", [{"text": "\n".join(page)} for page in pages])
    write_lines("test.txt", [" ".join(page[2:5]) for page in pages[::2]])
    options = f"--passages 8 --exclude test.txt --fraction 1 --order pool --dropped d.jsonl {more}"
    kept = cli(f"select --method ce-diff --target target.txt --pool pages.jsonl {options}").lines

    leaked = {line: number for number, page in enumerate(pages[::2], 1) for line in page[2:5]}
    assert [json.loads(each)["text"] for each in kept] == [line for line in lines if line not in leaked]
    listed = read_objects("d.jsonl")
    assert {each["text"]: each["matched"]["line"] for each in listed} == leaked
    assert all(each["text"][:-1] in each["matched"]["text"] for each in listed)


def test_an_exclusion_that_can_do_nothing_is_not_silent(folder, caplog):
    pool = prose(5, 20, 12)
    assert len(Selector().select(pool, use_scores=np.zeros(5), k=1, exclude_ngram=5)) == 1
    assert "nothing without --exclude" in caplog.text
    for empty in ([], write_lines("empty.txt", [])):
        caplog.clear()
        assert dropped(pool, empty) == [] and "the test set is empty" in caplog.text


@pytest.mark.parametrize(("test_set", "kept"), [("pairs.jsonl", [2]), ("german.jsonl", [1, 2]), ("german.txt", [1, 2])])
def test_a_test_set_is_read_with_the_pair_field_if_it_has_that(folder, test_set, kept):
    german, english = prose(5, 20, 1), prose(5, 20, 2)
    write_objects("pool.jsonl", [{"de": de, "en": en} for de, en in zip(german[:3], english)])
    write_objects("pairs.jsonl", [{"de": german[0], "en": english[4]}, {"de": german[4], "en": english[1]}])
    write_objects("german.jsonl", [{"de": german[0]}])
    write_lines("german.txt", german[:1])
    chooser = Selector(field="de", pair_field="en")
    assert chooser.select("pool.jsonl", use_scores=np.zeros(3), k=3, exclude=test_set).indices.tolist() == kept
