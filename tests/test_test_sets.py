"""`--exclude` takes test sets in the shapes in which they are published."""

import gzip
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import write_lines, write_objects

from selector import Corpus, DataError, Selector

QUESTIONS = ["Which river runs through Timbuktu?", "Name the largest moon of Saturn", "Who first climbed Annapurna?"]
ANSWER = "It is the one that bends north into the desert and back again."
MENTIONED = ["The Niger River", "high school world geography", "https://example.org/a/list/of/rivers"]
PROMPT = "You are a patient tutor who explains every step and never gives away the final answer too early."
CLEAN = [f"See {text} here." for text in [*MENTIONED, PROMPT]] + MENTIONED[1:]
POOL = [f"I wonder. {text} Who knows." for text in [*QUESTIONS, ANSWER]] + CLEAN


def kept(exclude, **options):
    chosen = Selector(**options.pop("reading", {})).select(
        [{"text": text, "body": text} for text in POOL],
        use_scores=np.zeros(len(POOL)),
        k=99,
        exclude=exclude,
        **options,
    )
    return [POOL[row] for row in sorted(chosen.indices)]


def rows():
    short, subject, url = MENTIONED
    return [
        {"id": url, "subject": subject, "choices": [short, "B"], "Question": question, "why": ANSWER, "system": PROMPT}
        for question in QUESTIONS[:1]
    ] + [{"id": "x", "subject": "y", "choices": [], "Question": q, "why": "", "system": ""} for q in QUESTIONS[1:]]


def chats():
    turns = [
        [("system", f"{PROMPT} {n}"), ("user", q), ("assistant", ANSWER * (not n))] for n, q in enumerate(QUESTIONS)
    ]
    return [[{"role": role, "content": text} for role, text in chat] for chat in turns]


def saved(name, text):
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return name


def squad():
    qas = [{"id": "5a", "question": q, "answers": [{"text": MENTIONED[0], "answer_start": 3}]} for q in QUESTIONS]
    return {"version": "v2.0", "data": [{"title": MENTIONED[0], "paragraphs": [{"context": ANSWER, "qas": qas}]}]}


def parquet():
    pq.write_table(pa.Table.from_pylist(rows()), "test.parquet")
    return "test.parquet"


def tmx():
    unit = '<tu><tuv xml:lang="de"><seg>{}</seg></tuv><tuv xml:lang="en"><seg>{}</seg></tuv></tu>'
    units = unit.format(*QUESTIONS[:2]) + unit.format(ANSWER, QUESTIONS[2])
    return saved("test.tmx", f'<?xml version="1.0"?>\n<tmx version="1.4"><header/><body>{units}</body></tmx>')


SHAPES = {
    "dictionaries": rows,
    "an iterator": lambda: iter(rows()),
    "JSON Lines": lambda: write_objects("test.jsonl", rows()),
    "an array": lambda: saved("test.json.gz", json.dumps(rows(), indent=1)),
    "by id": lambda: saved("test.json", json.dumps(dict(enumerate(rows())))),
    "by column": lambda: saved("test.json", json.dumps({"question": QUESTIONS, "answer": [ANSWER, "B", "C"]})),
    "nested": lambda: saved("test.json", json.dumps(squad())),
    "examples": lambda: saved("task.json", json.dumps({"name": "rivers", "keywords": ["a"], "examples": rows()})),
    "Parquet": parquet,
    "chats": lambda: write_objects("test.jsonl", [{"messages": chat} for chat in chats()]),
    "bare chats": lambda: write_objects("test.jsonl", chats()),
    "no header": lambda: saved(
        "test.csv", "".join(f"{q},{MENTIONED[0]},{ANSWER * (q[0] == 'N')},A\n" for q in QUESTIONS)
    ),
    "a header": lambda: saved("t.tsv", "topic\tq\n" + "".join(f"{MENTIONED[1]}\t{q}\n" for q in [*QUESTIONS, ANSWER])),
    "labelled lines": lambda: write_lines("test.txt", [f"pos\t{text}" for text in [*QUESTIONS, ANSWER]]),
    "fastText": lambda: write_lines("test.txt", [f"__label__a __label__b {text}" for text in [*QUESTIONS, ANSWER]]),
    "TMX": tmx,
    "sources": lambda: (
        [
            {"Question": q, "QuestionSource": MENTIONED[2], "Pages": [{"Title": MENTIONED[0], "Description": ANSWER}]}
            for q in QUESTIONS
        ][:1]
        + [{"text": q, "label_text": MENTIONED[1]} for q in QUESTIONS[1:]]
    ),
    "a stem": lambda: [{"question": {"question_concept": MENTIONED[0], "stem": q}} for q in [*QUESTIONS, ANSWER]],
    "markup": lambda: write_lines("t.sgm", [f'<seg id="{n}">{q}</seg>' for n, q in enumerate([*QUESTIONS, ANSWER])]),
    "templates": lambda: [
        f"<|im_start|>system\n{PROMPT}<|im_end|>\n<|im_start|>user\n{q}<|im_end|>" for q in [*QUESTIONS, ANSWER]
    ],
    "half a character": lambda: [f"{text} \ud83d" for text in [*QUESTIONS, ANSWER]],
    "unlike files": lambda: [
        Path(write_objects("a.jsonl", [{"problem": QUESTIONS[0], "solution": ANSWER}])),
        Path(saved("b.csv", f"id,prompt\n1,{QUESTIONS[1]}\n")),
        Path(write_lines("c.txt", QUESTIONS[2:])),
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("reading", [{}, {"field": "body"}])
def test_questions_and_long_answers_are_kept_out_but_not_labels_ids_prompts_or_short_answers(folder, shape, reading):
    assert kept(SHAPES[shape](), reading=reading) == CLEAN


def test_fields_can_be_named_for_all_test_sets_or_for_each(folder):
    first, second = write_objects("a.jsonl", rows()[:1]), saved("b.csv", f"{QUESTIONS[1]},{QUESTIONS[2]}\n")
    assert kept(first, exclude_field="question") == POOL[1:]
    assert kept([Corpus(first, field="why"), Corpus(second, field=2)]) == POOL[:2] + CLEAN
    with pytest.raises(DataError, match="a.jsonl has no text in answer"):
        kept(first, exclude_field="answer")
    with pytest.raises(DataError, match="b.csv.*--exclude-field"):
        kept(second, exclude_field="answer")


def test_a_ragged_row_that_is_skipped_is_still_kept_out(folder):
    lines = [f"1\t{text}" for text in QUESTIONS] + [f"1\t{ANSWER}\tEuroparl"]
    assert kept(write_lines("test.tsv", lines), reading={"on_error": "skip"}) == CLEAN


def test_a_named_field_is_found_at_any_depth(folder):
    path = saved("test.json", json.dumps(squad()))
    assert kept(path, exclude_field="question") == POOL[3:]
    assert kept(path, exclude_field=["title", "question", "context"]) == CLEAN


@pytest.mark.parametrize("text", ["", "\n \n", '{"id": 1, "text": ""}\n', '{"text": \n'])
@pytest.mark.parametrize("on_error", ["stop", "skip"])
def test_a_file_without_items_is_an_error_among_others_too(folder, text, on_error):
    files = [Path(write_lines("good.txt", QUESTIONS)), Path(saved("bad.jsonl", text))]
    with pytest.raises(DataError, match="bad.jsonl"):
        kept(files, reading={"on_error": on_error})


@pytest.mark.parametrize("texts", [[], ["", " "]])
def test_a_list_without_items_is_an_error(texts):
    with pytest.raises(DataError, match="test set is empty"):
        kept(texts)
