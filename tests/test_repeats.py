"""What makes a record a repeat, under `--dedup` and `--dedup-near` alike, and what of a chat is its text."""

import base64
import html
import json
import random
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import POOL

from selector import Selector
from selector.filters.spelling import respelt
from selector.formats.fields import text_of
from selector.formats.score_files import write_objects
from selector.formats.strings import Strings

RULES = " ".join(f"Rule {n} says that you must be kind about matter {n * n}." for n in range(40))
PICTURES = [base64.b64encode(random.Random(seed).randbytes(300)).decode() for seed in range(2)]
FILTERS = pytest.mark.parametrize("options", [{"dedup": True}, {"dedup_near": 0.8}])


def kept(pool, count, options, **reading):
    return sorted(Selector(**reading).select(pool, use_scores=np.zeros(count), k=count, **options).indices.tolist())


def chat(question, system=None, **more):
    turns = [("system", system)] * bool(system) + [("user", question), ("assistant", "Yes.")]
    return {"messages": [{"role": role, "content": content} for role, content in turns], **more}


@given(st.lists(st.text("aZ9 &;\\ßẞÉéжЖﬁＡ３味ｶﾞ한\xad\u200b😋\U00020000").map(lambda text: text * 5), max_size=5))
def test_the_spelling_is_unicodes_caseless_compatibility_form(texts):
    texts = [text.replace("&", "& ") for text in texts]
    plain = [unicodedata.normalize("NFKD", text).casefold().replace("\xad", "").replace("\u200b", "") for text in texts]
    strings, is_changed = respelt(Strings.from_texts(texts))
    assert [text.lower() for text in strings.texts()] == plain
    assert is_changed.tolist() == [new != old for new, old in zip(strings.texts(), texts)]


@FILTERS
@pytest.mark.parametrize(
    "pair",
    [
        ("die große straße", "DIE GROSSE STRASSE"),
        ("ο δρόμος μας", "Ο ΔΡΌΜΟΣ ΜΑΣ"),
        ("İzmir kıyısı", "izmir KIYISI"),
        ("Ｂ座３楼 ﾊﾟﾝ", "B座3楼 パン"),
        ("the ﬁnal 5 m²", "the final 5 m2"),
        ("Rathaus\xadplatz\u200d", "\ufeffRathausplatz"),
        ("fish & <chips>", html.escape("fish & <chips>")),
        ("كَتَبَ الولد", "کتب الولد"),
    ],
)
def test_case_and_form_make_no_other_record(pair, options):
    assert kept(["other", *pair], 3, options) == [0, 1]


@FILTERS
def test_operators_powers_and_accents_do(options):
    texts = [f"What is 12 {sign} 4?" for sign in [*"+-−*×/÷^%<>=", "<=", "!=", "=="]]
    texts += [f"return total {sign} tax" for sign in "+-*/&|"]
    texts += ["Add 2²", "Add 22", "Add -22", "Add 22!", "Add (1+2)*3", "Add 1+2*3", "él sí", "el si"]
    assert kept(texts, len(texts), options) == list(range(len(texts)))


def rendered(question, system):
    return {"messages": f"<|im_start|>system\n{system}<|im_end|>\n<|im_start|>user\n{question}<|im_end|>"}


SETTINGS = {
    "a system message": lambda question, prompt: chat(question, prompt),
    "a system field": lambda question, prompt: chat(question) | {"system": prompt},
    "tools": lambda question, prompt: chat(question, tools=[{"name": "f", "description": prompt}]),
    "a template": rendered,
    "speakers in text": lambda question, prompt: {"messages": f"SYSTEM: {prompt}\nUSER: {question}"},
    "headings": lambda question, prompt: {"messages": f"### System:\n{prompt}\n\n### User:\n{question}"},
    "channels": lambda q, prompt: {"messages": f"<|start|>system<|message|>{prompt}<|end|><|start|>user<|message|>{q}"},
    "typed messages": lambda q, prompt: {"messages": [{"type": "system", "content": prompt}, {"content": q}]},
}


@FILTERS
@pytest.mark.parametrize("setting", SETTINGS)
def test_a_shared_prompt_makes_no_chats_alike_and_another_makes_them_differ(setting, options):
    make, questions = SETTINGS[setting], list(dict.fromkeys(POOL))[:20]
    pool = [make(question, RULES) for question in [*questions, questions[0]]] + [make(questions[0], RULES[::-1])]
    assert kept(pool, 22, options, field="messages") == [*range(20), 21]


def test_a_prompt_that_is_named_as_a_field_makes_no_records_alike():
    pool = [{"system": RULES, "question": question} for question in ("Why is it so?", "How far is it?")]
    assert kept(pool, 2, {"dedup_near": 0.8}, field=["system", "question"]) == [0, 1]


def test_a_system_prompt_does_not_change_a_chats_score():
    chooser = Selector(field="messages").fit(target=[chat(text, RULES) for text in POOL[:50]], pool=map(chat, POOL))
    assert np.array_equal(chooser.score([chat(text, RULES) for text in POOL]), chooser.score(list(map(chat, POOL))))


@FILTERS
def test_a_call_of_another_tool_is_another_record_and_no_repeat_to_warn_of(options, caplog):
    calls = [{"role": "assistant", "tool_calls": [{"function": {"name": name, "arguments": "{}"}}]} for name in "aba"]
    pool = [{"messages": [{"role": "user", "content": "What now?"}, call]} for call in calls]
    assert kept(pool, 3, options, field="messages") == [0, 1]
    assert "repeats itself" not in caplog.text


def asked(part):
    return chat([part, {"type": "text", "text": "Is it raining?"}])


def answered(content):
    return {"messages": [*chat("Is it raining?")["messages"], {"role": "tool", "content": content}]}


MEDIA = {
    "an address": lambda n: asked({"type": "image_url", "image_url": {"url": f"https://example.org/{n}"}}),
    "a value": lambda n: asked({"type": "image", "value": f"shots/{n}"}),
    "no type": lambda n: asked({"image": f"shots/{n}"}),
    "a sound": lambda n: asked({"type": "input_audio", "input_audio": {"data": PICTURES[n], "format": "wav"}}),
    "inline data": lambda n: asked({"inlineData": {"mimeType": "image/png", "data": PICTURES[n]}}),
    "a data URI": lambda n: chat(f"data:image/png;base64,{PICTURES[n]} Is it raining?"),
    "a tag": lambda n: chat(f"<img>shots/{n}</img>Is it raining?"),
    "a tool's answer": lambda n: answered(json.dumps({"result": PICTURES[n]})),
    "a column": lambda n: chat("Is it raining?", images=[f"shots/{n}"]),
    "a column with a longer name": lambda n: chat("Is it raining?", source_image=PICTURES[n]),
    "a column of data URIs": lambda n: chat("Is it raining?", figure=f"data:image/png;base64,{PICTURES[n]}"),
    "a name with spaces": lambda n: chat("Is it raining?", file_name=f"my shots/IMG {n}.JPG"),
    "a file's name": lambda n: chat("Is it raining?", about={"where": f"shots/{n}.JPEG"}),
}


@pytest.mark.parametrize("medium", MEDIA)
def test_media_are_not_text(medium):
    assert text_of(MEDIA[medium](0)["messages"]).split() == ["Is", "it", "raining?", "Yes."]


@FILTERS
@pytest.mark.parametrize("name", ["pool.jsonl", "pool.csv", None])
@pytest.mark.parametrize("medium", MEDIA)
def test_other_media_make_another_record(folder, medium, name, options):
    pool = [MEDIA[medium](picture) | {"id": number} for number, picture in enumerate([0, 1, 0])]
    if name:
        with open(name, "wb") as file:
            write_objects(pool, file)
    assert kept(name or iter(pool), 3, options, field="messages") == [0, 1]


@FILTERS
@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("image", [{"bytes": bytes([255, n]), "path": None} for n in (0, 1, 0)], [0, 1]),
        ("scan", [{"bytes": bytes([255, n]), "path": None} for n in (0, 1, 0)], [0, 1]),
        ("url", [f"https://example.org/{n}.png" for n in (0, 1, 0)], [0, 1]),
        ("url", [f"https://example.org/{n}.html" for n in (0, 1, 0)], [0]),
    ],
)
def test_captions_of_other_pictures_are_other_records(folder, column, values, expected, options):
    pq.write_table(pa.table({"text": ["a dog"] * 3, column: values}), "pool.parquet")
    assert kept("pool.parquet", 3, options) == expected
