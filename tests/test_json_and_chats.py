"""JSON in every layout, and chats in every shape, give the text that they hold."""

import csv
import io
import json
import random
from pathlib import Path

import datasets
import numpy as np
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import POOL, read_objects, write_lines, write_objects

from selector import Corpus, DataError

TEXTS = [*POOL[:40], 'a "quoted" ], } \\ brace', "", "twelve 12"]
OBJECTS = [{"id": n, "tags": ["a", "b"], "text": text} for n, text in enumerate(TEXTS)]


def texts_in(data, **options):
    batches = Corpus.of(data, options).batches(None)
    return [text for batch in batches for text in batch.texts()[0].texts()]


def saved(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


@pytest.mark.parametrize("seed", range(40))
def test_every_layout_gives_the_same_records_wherever_the_reads_end(folder, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr("selector.formats.lines.CHUNK_BYTES", rng.choice([1, 5, 64, 999]))
    monkeypatch.setattr("selector.formats.detect.HEAD_BYTES", rng.choice([400, 1 << 20]))
    style = {"indent": rng.choice([None, 0, 2, "\t"]), "ensure_ascii": rng.random() < 0.5}
    layouts = [
        json.dumps(OBJECTS, **style),
        json.dumps({"version": 1.25, "ids": [1, 2], "data": OBJECTS, "after": {"a": [1]}, "n": 12345}, **style),
        json.dumps({"sentences": TEXTS}, **style),
        "\n".join(json.dumps(each, **style) for each in OBJECTS),
    ]
    for text in layouts:
        text = text.replace("\n", rng.choice(["\n", "\r\n", "\n\n"])) + rng.choice(["", "\n\n"])
        name = saved(rng.choice(["a.json", "A.JSON", "a"]), text, rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
        assert texts_in(name) == TEXTS


def test_the_size_limit_is_for_an_item_and_an_array_is_read_as_it_comes(folder, tiny_blocks):
    saved("a.json", json.dumps(OBJECTS * 20))
    assert max(map(len, Corpus("a.json", max_record_size=300).batches(None))) < 20
    saved("a.json", json.dumps([*OBJECTS, {"text": "x" * 400}], indent=1))
    with pytest.raises(DataError, match=f"line {8 * len(OBJECTS) + 2}: the record is longer"):
        texts_in("a.json", max_record_size=300)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"id": [0, 1], "text": ["a", "b"]}, "object of columns"),
        ({"id": {"0": 0, "1": 1}, "text": {"0": "a", "1": "b"}}, "object of columns"),
        ({"id": list(range(300)), "text": POOL[:300]}, "'id' or under 'text'|object of columns"),
        ({"text": ["a", "b"]}, "object of columns"),
        ({"id": 1, "tags": ["a", "b", "c"], "body": "d"}, "no field 'text'"),
        ({"errors": ["Not found", "try later"]}, "no field 'text'"),
        ({"id": [0, 1], "body": ["a", "b"]}, "no field 'text'"),
        ({"train": OBJECTS, "test": OBJECTS}, "under 'train' or under 'test'"),
        ({"data": [{"title": "a"}]}, r"no field 'text' \(it has: title\)"),
    ],
)
@pytest.mark.parametrize("head", [400, 1 << 20])
def test_an_object_that_is_not_plainly_records_is_refused(folder, monkeypatch, value, message, head):
    monkeypatch.setattr("selector.formats.detect.HEAD_BYTES", head)
    for indent in (None, 2):
        with pytest.raises(DataError, match=message):
            texts_in(saved("a.json", json.dumps(value, indent=indent)))


def test_a_lone_record_with_a_list_of_its_own_is_a_record(folder):
    assert texts_in(saved("a.json", json.dumps({"replies": [{"text": "no"}], "text": "yes"}, indent=1))) == ["yes"]


def test_subsets_come_out_in_their_layout(cli):
    command = "select --target target.txt -k 42 --order pool --pool"
    kept = [each for each in OBJECTS if each["text"]]
    assert json.loads(cli(command, saved("a.json", json.dumps({"data": OBJECTS}, indent=1))).out) == {"data": kept}
    cli(f"{command} {saved('b.json', ''.join(json.dumps(each, indent=1) for each in OBJECTS))} -o b.jsonl")
    cli(f"{command} a.json -o a.jsonl")
    pq.write_table(
        pa.table({"text": TEXTS, "n": [float("nan")] * len(TEXTS), "b": [b"\xff"] * len(TEXTS)}), "a.parquet"
    )
    cli(f"{command} a.parquet -o c.jsonl")
    assert read_objects("a.jsonl") == read_objects("b.jsonl") == kept
    assert read_objects("c.jsonl") == [{"text": each["text"], "n": None, "b": "/w=="} for each in kept]
    cli(f"{command} a.json -o out/")
    assert datasets.load_dataset("./out", split="train", cache_dir="cache").to_list() == kept


CALL = {"name": "post", "arguments": '{"body": "two", "n": [3]}'}
CHATS = {
    "reasoning": [{"role": "assistant", "content": "two 3", "reasoning_content": "one"}],
    "thinking": [
        {"role": "a", "content": [{"type": "thinking", "thinking": "one two"}, {"type": "text", "text": "3"}]}
    ],
    "tool calls": [{"role": "a", "content": "one", "tool_calls": [{"id": "x", "type": "function", "function": CALL}]}],
    "function call": [{"role": "user", "content": "one"}, {"role": "a", "content": None, "function_call": CALL}],
    "tool use": [
        {"role": "a", "content": [{"type": "tool_use", "id": "x", "input": {"q": "one"}}, {"type": "image"}]},
        {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "text", "text": "two 3"}]}]},
    ],
    "parts": [{"role": "user", "parts": [{"text": "one"}, {"functionCall": {"args": {"a": "two", "b": 3}}}]}],
    "tool answer": [{"role": "user", "content": "one"}, {"role": "tool", "content": '{"a": "two", "b": 3}'}],
    "media": [{"role": "user", "parts": [{"text": "one two 3"}, {"inlineData": {"data": "QUJD"}}]}],
    "sharegpt": [{"from": "human", "value": "one"}, {"from": "gpt", "value": "two 3"}],
    "single": {"role": "assistant", "content": "one two 3"},
}


@pytest.mark.parametrize("shape", CHATS)
def test_a_chat_gives_its_words_however_it_is_stored(folder, shape):
    chat = CHATS[shape]
    pq.write_table(pa.table({"m": [json.dumps(chat)]}), "json.parquet")
    table = io.StringIO()
    csv.writer(table).writerows([["id", "m"], [1, json.dumps(chat, indent=1)]])
    pandas.DataFrame({"m": [chat]}).to_csv("list.csv")
    pandas.DataFrame({"m": [np.array(chat) if isinstance(chat, list) else chat]}).to_csv("array.csv")
    pools = [write_objects("a.jsonl", [{"m": chat}]), write_objects("b.jsonl", [{"m": json.dumps(chat)}])]
    pools += ["json.parquet", saved("json.csv", table.getvalue()), "list.csv", "array.csv"]
    for pool in [*pools, [{"m": chat}], [{"m": json.dumps(chat)}]]:
        assert [text.split() for text in texts_in(pool, field="m")] == [["one", "two", "3"]], pool


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a"])
def test_each_line_may_be_a_bare_list_of_messages(folder, name):
    assert texts_in(write_objects(name, [[{"role": "user", "content": text}] for text in TEXTS])) == TEXTS
    with pytest.raises(DataError, match="expected an object"):
        texts_in(write_objects("rows.jsonl", [[1, "stir", "spam"]] * 2))


def test_json_lines_that_start_with_a_bracket_are_not_taken_for_an_array(folder):
    assert texts_in(write_objects("a.jsonl", [[{"role": "user", "text": "a"}, {"role": "gpt", "text": "b"}]])) == [
        "a\nb"
    ]
    assert texts_in(write_lines("a.jsonl", ["[broken", '{"text": "a"}']), on_error="skip") == ["", "a"]


def test_a_chat_survives_parquet_and_then_pandas(folder):
    pq.write_table(pa.table({"m": [CHATS["tool calls"]]}), "a.parquet")
    pandas.read_parquet("a.parquet").to_csv("a.csv")
    assert texts_in("a.parquet", field="m") == texts_in("a.csv", field="m") == ["one\ntwo\n3"]


def test_a_document_whose_text_is_a_list_is_one_record(folder, caplog):
    assert texts_in(saved("a.json", json.dumps({"title": "t", "text": ["a", "b"]}, indent=1))) == ["a\nb"]
    assert "read as one record" in caplog.text


def test_a_padded_chat_is_read_and_a_cut_one_is_warned_of(folder, caplog):
    chat = json.dumps([{"role": "user", "content": "hello"}])
    pandas.DataFrame({"text": [f"  {chat} ", f"\xa0{chat}\xa0", " ", chat[:-3]]}).to_csv("a.csv")
    assert texts_in("a.csv") == ["hello", "hello", " ", chat[:-3]]
    assert "a.csv, line 5 starts as a chat" in caplog.text


def test_json_that_is_no_chat_stays_text(folder):
    texts = ['{"role": "admin"}', '[{"a": 1}]', "{'from': 1, 'text'", "[1] see above"]
    texts += ['{"from": "0xabc", "value": "12", "memo": "rent"}', '[{"role": "user", "content": "x"}, {"a": "b"}]']
    assert texts_in(write_objects("a.jsonl", [{"text": text} for text in texts])) == texts


def test_a_message_whose_text_is_under_an_unknown_key_is_an_error(folder):
    with pytest.raises(DataError, match="it has: role, utterance"):
        texts_in(write_objects("a.jsonl", [{"text": [{"role": "user", "utterance": "hello"}]}]))


def test_of_several_fields_some_may_be_missing_but_not_all(folder, caplog):
    tasks = [{"q": "a", "input": "b"}, {"q": "c"}, {"input": "d"}]
    for pool in (write_objects("a.jsonl", tasks), tasks):
        assert [text.split() for text in texts_in(pool, field=["q", "input"])] == [["a", "b"], ["c"], ["d"]]
        assert not caplog.text
    for pool in (write_objects("a.jsonl", tasks[:2]), tasks[:2]):
        caplog.clear()
        assert [text.strip() for text in texts_in(pool, field=["q", "inptu"])] == ["a", "c"]
        assert "no record has the field 'inptu'" in caplog.text
    with pytest.raises(DataError, match="line 2: there is no field 'q'"):
        texts_in(write_lines("a.jsonl", ['{"q": "a"}', '{"id": 1}']), field=["q", "input"])
