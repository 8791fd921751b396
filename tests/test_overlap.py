"""`--exclude`: what gives a test item away, and what is boilerplate."""

import html
import json
import random
import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import read_lines, read_objects, write_lines, write_objects

from selector import Selector, UsageError
from selector.filters import test_sets
from selector.filters.span_search import Ranges, SearchBuilder
from selector.filters.spelling import Letters
from selector.formats.score_files import write_objects as write_table
from selector.formats.strings import Strings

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


@given(st.lists(st.text("aZ9 _-'’.\n@[`{/:ßÉжЖﬁＡ３½味，😋").map(lambda text: text * 9), max_size=5))
def test_letters_are_those_that_python_finds(texts):
    def plain(word):
        return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word).casefold()))

    expected = [list(map(plain, re.findall(r"味|[^\W_味]+", text))) for text in texts]
    assert spelt(Letters.of(Strings.from_texts(texts))) == expected


@given(st.lists(st.text("a <>&'\"é味😋\n"), max_size=4))
def test_escapes_do_not_change_the_letters(texts):
    def numbered(text):
        return text.encode("ascii", "xmlcharrefreplace").decode()

    expected = spelt(Letters.of(Strings.from_texts(texts)))
    for escaped in (html.escape, lambda text: html.escape(html.escape(text)), numbered, json.dumps):
        assert spelt(Letters.of(Strings.from_texts(map(escaped, texts)))) == expected


lines = st.lists(st.lists(st.sampled_from(["a", "b", "ab", "abababababa", "b" * 25]), max_size=7), max_size=6)


@given(lines.map(lambda some: list(filter(None, some))), lines)
def test_the_search_finds_the_longest_span_at_each_word_however_it_is_spaced(sought, pool):
    builder = SearchBuilder(len(sought))
    builder.add(Ranges.of_records(Letters.of(Strings.from_texts(map(" ".join, sought)))), np.arange(len(sought)))
    letters, joined = Letters.of(Strings.from_texts(map(" ".join, pool))), list(map("".join, sought))
    hits, labels = builder.build().hits(letters)
    records = letters.records_of(hits.firsts)
    expected = {
        (row, first): joined.index("".join(words[first:end]))
        for row, words in enumerate(pool)
        for first in range(len(words))
        for end in range(first + 1, len(words) + 1)
        if "".join(words[first:end]) in joined
    }
    assert dict(zip(zip(records, hits.firsts - letters.offsets[records]), labels)) == expected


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
        {"file": "test.jsonl", "line": 2, "text": "name the treaty of 1919"},
    ]


def test_either_language_of_a_pair_is_enough():
    pool = ["eins", "zwei"]
    options = {"use_scores": [0, 0], "k": 2, "exclude": [QUESTION]}
    assert Selector().select(pool, pool_pair=[f"So: {QUESTION}", "two"], **options).indices.tolist() == [1]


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


@pytest.mark.parametrize("option", [{"exclude_ngram": 5}, {"exclude_field": "q"}])
def test_its_options_are_refused_without_a_test_set(option):
    with pytest.raises(UsageError, match="needs --exclude"):
        Selector().select(["a"], use_scores=[0], k=1, **option)


@pytest.mark.parametrize(
    ("item", "leak"),
    [
        ("Does Zoë's café sell fish & chips?", "Does Zo&euml;&#39;s caf&#xE9; sell fish &amp;amp; chips?"),
        (
            "for row in rows:\n\ttotal += row\nreturn total",
            r"import os\nfor row in rows:\n\ttotal += row\r\nreturn total",
        ),
        ("בראשית ברא אלהים את השמים", "בְּרֵאשִׁית בָּרָא אֱלֹהִים אֵת הַשָּׁמַיִם"),
        ("كتب الولد ٣ رسائل طويلة", "كَتَبَ الـــولدُ 3 رسائلَ طويلةً"),
        ("یک کتاب قدیمی دارم", "يك كتاب قديمي دارم"),
        ("Who wrote Pride and Prejudice?", "Whо wrоtе Ρridе аnd Рrеjudiсе?"),
        ("Which Gemeindeverwaltung closed first?", "Which Gemeinde\xadverwal\u200btung closed first?"),
    ],
)
def test_another_spelling_does_not_hide_an_item(item, leak):
    assert dropped([f"Well, {leak} Thanks.", "Well, thanks."], [item]) == [f"Well, {leak} Thanks."]
    assert dropped([f"Well, {item} Thanks."], [leak.removeprefix(r"import os\n")]) == [f"Well, {item} Thanks."]


@pytest.mark.parametrize(("first", "letters"), [(0x4E00, 26), (0xE01, 52)])
def test_a_run_takes_more_letters_in_scripts_without_spaces(first, letters):
    item = "".join(chr(first + n) for n in random.Random(0).choices(range(40), k=90))
    assert dropped([item[9:][: letters - 1], item[9:][:letters]], [item]) == [item[9:][:letters]]


@pytest.mark.parametrize("form", ["fields", "prompt"])
def test_a_passage_that_many_questions_share_is_test_text_but_their_instruction_is_not(form):
    passages = [". ".join(prose(4, 10, seed)) + "." for seed in range(3)]
    questions = [f"Why {text}?" for text in prose(60, 5, 9)]
    items = [{"instruction": INSTRUCTION, "context": passages[n % 3], "question": q} for n, q in enumerate(questions)]
    leaks = [f"See: {passages[0]}", passages[1][70:170], *(f"{passages[2]} {text}" for text in prose(20, 5, 8))]
    tests = items if form == "fields" else ["\n".join(item.values()) for item in items]
    assert dropped([*leaks, INSTRUCTION, f"{INSTRUCTION} Why not?"], tests) == leaks


@pytest.mark.parametrize("length", [15, 60])
def test_a_field_named_as_a_passage_is_test_text_however_often_it_has_leaked(length):
    passage = prose(1, length, 0)[0]
    leaks = [f"{passage}. {text}" for text in prose(30, 5, 1)]
    assert dropped([*leaks, "other"], [{"context": passage, "question": q} for q in prose(30, 6, 2)]) == leaks


def test_an_import_does_not_give_away_the_program_that_it_opens():
    item = 'from typing import List, Optional\n\ndef longest(strings):\n    """Return the longest of them."""'
    assert dropped([item, "from typing import List, Optional\n\nx = 1"], [item]) == [item]


def test_a_short_question_with_a_row_for_each_choice_is_test_text():
    questions = [f"Who is {text}?" for text in prose(10, 2, 0)]
    items = [{"question": question, "answer": choice} for question in questions for choice in "ABCDE"]
    assert dropped([f"So: {questions[0]}", "Who is it?"], items) == [f"So: {questions[0]}"]


def test_an_opening_line_of_a_few_items_is_a_template_if_the_pool_has_it_often():
    opening, bodies = "Here is a puzzle that needs some thought, so can you solve it?", prose(400, 9, 0)
    tests = [f"{opening}\n{text}" for text in bodies[:2]] + bodies[2:300]
    clean = [f"{opening}\n{text}" for text in bodies[300:]]
    assert dropped([*clean, tests[0]], tests) == tests[:1]
    assert dropped([opening, "other"], tests) == [opening]


def test_a_long_question_that_a_part_of_the_items_and_of_the_pool_open_with_is_a_template():
    texts = [f"{prose(1, 35, 1)[0]}? {text}" for text in prose(60, 9, 0)]
    assert dropped(texts[19:], texts[:20] + prose(100, 9, 2)) == [texts[19]]


def test_a_formula_is_found_without_its_backslashes():
    item = r"Find $a \times b \neq \theta \rightarrow c$."
    leaks = [f"So {form} then" for form in (item, item.replace("\\", ""), json.dumps(item))]
    assert dropped([*leaks, "Find a"], [item]) == leaks


def test_a_long_instruction_that_the_pool_has_in_another_field_is_a_template():
    instruction, questions = prose(1, 40, 0)[0], prose(80, 9, 1)
    pool = [{"note": instruction, "text": text} for text in questions[29:]]
    assert dropped(pool, [{"instruction": instruction, "input": text} for text in questions[:30]]) == pool[:1]


def test_the_result_is_the_same_however_the_test_set_is_cut_into_parts(monkeypatch):
    tests = [f"{INSTRUCTION} {text}" for text in prose(40, 20, 0)]
    pool = [INSTRUCTION, *(text[-90:] for text in tests), *prose(9, 20, 1)]
    monkeypatch.setattr(test_sets, "PART_CHARACTERS", 300)
    assert dropped(pool, tests) == pool[1:41]
    assert dropped(pool, ["\n".join(text[len(INSTRUCTION) :] for text in tests)]) == pool[1:41]


OTHER_FIELDS = [
    {"text": "one", "more": {"notes": ["x", f"So: {QUESTION}"]}, "label": "Paris"},
    {"text": "two", "more": {"notes": []}, "label": "Define osmosis"},
    {"text": "three", "more": None, "label": "Paris"},
]


@pytest.mark.parametrize("name", ["pool.jsonl", "pool.json", "pool.csv", "pool.parquet", "pool.arrow", list, iter])
@pytest.mark.parametrize("more", [{}, {"passages": 4}])
def test_every_field_of_a_record_is_searched(folder, name, more):
    if isinstance(name, str):
        with open(name, "wb") as file:
            write_table(OTHER_FIELDS, file)
    pool = name if isinstance(name, str) else name(OTHER_FIELDS)
    tests = [{"q": QUESTION, "a": "Paris"}, {"q": "Define osmosis.", "a": "B"}]
    chooser = Selector("ce").fit(target=["one two three"], pool=prose(9, 5, 0))
    assert chooser.select(pool, k=3, exclude=tests, **more).indices.tolist() == [2]
