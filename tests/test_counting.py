"""--count-with, held against the tokenisers' own libraries."""

import csv
import functools
import gzip
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sentencepiece
import tokenizers
import transformers
from samples import COURT, POOL, TARGET, read_objects, sentences, write_lines, write_objects

from selector import DataError, Selector, SelectorError
from selector.filters.model_tokens import CountWith
from selector.formats.strings import Strings
from selector.text.counters import CounterSource, FileCounter
from selector.text.text import Text
from selector.text.tokenizers import train_pieces

TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}{% endif %}{% if mood %}{{ mood }}{% endif %}{% for m in messages %}"
    "{% if m.role not in ['user', 'assistant'] %}{{ raise_exception('Unknown role') }}{% endif %}"
    "<s>{{ m.role }}: {{ m.content }}{% if m.tool_calls %}{{ m.tool_calls | tojson }}{% endif %}\n{% endfor %}"
)
CHATS = [
    [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    for question, answer in zip(POOL[:30], POOL[30:])
]
TOOLS = [{"type": "function", "function": {"name": "weigh"}}]
TEXTS = [*POOL[:30], "cre\u0300me  brûle\u0301e ", "stir\tthe pan\n", "stir\r\nwell\r"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A tokeniser that adds a special token, and whose file asks for truncation and padding."""
    place = tmp_path_factory.mktemp("tokenizer")
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator(POOL, vocab_size=290, special_tokens=["<s>"], show_progress=False)
    bpe.post_processor = tokenizers.processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    bpe.save(str(place / "tokenizer.json"))
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_file=str(place / "tokenizer.json"), chat_template=TEMPLATE)
    wrapped.save_pretrained(place)
    bpe.enable_truncation(5)
    bpe.enable_padding(length=500, pad_token="<s>")
    bpe.save(str(place / "tokenizer.json"))
    return place


@pytest.fixture(scope="module")
def own(saved):
    return transformers.AutoTokenizer.from_pretrained(saved)


@pytest.fixture(scope="module")
def fitted():
    return Selector("ce-diff").fit(TARGET, POOL)


@pytest.fixture
def without_transformers(monkeypatch):
    monkeypatch.setattr("selector.text.counters._has_transformers", lambda: False)


def lengths(tokenizer, texts):
    return np.array([len(tokenizer(text)["input_ids"]) for text in texts])


def chat_length(tokenizer, messages, **more):
    return len(tokenizer.apply_chat_template(messages, tokenize=True, return_dict=True, **more)["input_ids"])


def total(fitted, pool, tokenizer, **options):
    return fitted.select(pool, fraction=1.0, count_with=tokenizer, **options).summary["selected"]["tokens"]


def write_table(name, rows):
    with open(name, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return name


@pytest.mark.parametrize("budget", [150, 2000, 9000])
def test_the_subset_is_the_longest_start_of_the_ranking_that_fits(fitted, saved, own, budget):
    ranking, counts = np.argsort(-fitted.score(POOL), kind="stable"), lengths(own, POOL)
    ranking = ranking[(counts[ranking] >= 25) & (counts[ranking] <= 40)]
    chosen = fitted.select(POOL, tokens=budget, min_tokens=25, max_tokens=40, count_with=saved)
    assert chosen.indices.tolist() == ranking[np.cumsum(counts[ranking]) <= budget].tolist() != []
    assert chosen.summary["selected"]["tokens"] == counts[chosen.indices].sum()


@pytest.mark.parametrize(
    "how",
    [
        *["--sample", "--sample --replace", "--cover", "--stratify kind"],
        *(f"--target court.txt --share 2 --share 1 {more}" for more in ("", "--cover", "--sample", "--stratify kind")),
    ],
)
def test_every_strategy_ends_within_a_record_of_the_budget(cli, saved, own, how):
    write_objects("pool.jsonl", [{"text": text, "kind": n % 3} for n, text in enumerate(POOL)])
    write_lines("court.txt", sentences(COURT, 100, 8))
    out = cli(f"select --method ce-diff --target target.txt --pool pool.jsonl --tokens 2000 {how} --count-with", saved)
    spent = lengths(own, [json.loads(line)["text"] for line in out.lines]).sum()
    assert 2000 - lengths(own, POOL).max() < spent <= 2000
    assert f"{spent:,} tokens" in out.err


def test_only_candidates_are_tokenised_and_the_tokeniser_stays_behind(fitted, saved, monkeypatch):
    seen, count = [], FileCounter.count
    monkeypatch.setattr(FileCounter, "count", lambda self, texts: seen.extend(texts) or count(self, texts))
    chosen = fitted.select(POOL, tokens=300, count_with=saved / "tokenizer.json")
    assert 0 < len(chosen) < len(seen) < len(POOL) / 5
    assert len(pickle.dumps(CountWith.asked({"count_with": saved}))) < 1000


def test_text_is_counted_as_it_is_stored(folder, fitted, saved, own):
    rows, expected = [{"text": text} for text in TEXTS], lengths(own, TEXTS).sum()
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    for pool in (TEXTS, rows, write_objects("a.jsonl", rows), write_table("a.csv", rows), "a.parquet"):
        assert total(fitted, pool, saved) == total(fitted, pool, saved / "tokenizer.json") == expected, pool
    assert total(fitted, write_lines("a.txt", TEXTS[:31], "\r\n"), saved) == lengths(own, TEXTS[:31]).sum()


def test_a_pair_is_counted_by_its_first_language(saved, own):
    paired = Selector("ce-diff").fit(TARGET, POOL, target_pair=TARGET, pool_pair=POOL)
    assert total(paired, POOL[:9], saved, pool_pair=POOL[9:18]) == lengths(own, POOL[:9]).sum()


def test_a_sentencepiece_model_counts_its_pieces(folder, fitted):
    for pieces in (600, 700):  # the same file, changed
        Path("sp.model").write_bytes(train_pieces([Text(Strings.from_texts(POOL[: pieces - 590]))], pieces).model)
        os.utime("sp.model", (pieces, pieces))
        processor = sentencepiece.SentencePieceProcessor("sp.model")
        assert total(fitted, TEXTS, "sp.model") == sum(len(processor.encode(text)) for text in TEXTS)


def test_chats_go_through_the_template_however_they_are_stored(folder, fitted, saved, own):
    expected = sum(chat_length(own, chat) for chat in CHATS)
    rows = [{"m": chat} for chat in CHATS]
    speakers = {"user": "human", "assistant": "gpt"}
    sharegpt = [{"m": [{"from": speakers[m["role"]], "value": m["content"]} for m in chat]} for chat in CHATS]
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    Path("a.json").write_text(json.dumps(sharegpt, indent=1))
    pools = [rows, CHATS, write_objects("a.jsonl", rows), write_objects("bare.jsonl", CHATS), "a.json", "a.parquet"]
    pools += [write_table("json.csv", [{"m": json.dumps(chat)} for chat in CHATS]), write_table("repr.csv", rows)]
    for pool in pools:
        assert total(fitted, pool, saved, field="m") == expected, pool
    halves = write_objects("b.jsonl", [{"prompt": chat[:1], "completion": chat[1:]} for chat in CHATS])
    assert total(fitted, halves, saved, field=["prompt", "completion"]) == expected
    assert total(fitted, iter(rows), saved, field="m") == expected


def test_tools_and_their_calls_are_counted(folder, fitted, saved, own):
    chat = [*CHATS[0], {"role": "assistant", "content": "", "tool_calls": [{"arguments": {"grams": 200}}]}]
    row = {"m": chat, "tools": TOOLS, "chat_template_kwargs": {"mood": "calm and brief"}}
    table = write_table("a.csv", [{name: json.dumps(value) for name, value in row.items()}])
    for pool in (write_objects("a.jsonl", [row]), table):
        assert total(fitted, pool, saved, field="m") == chat_length(own, chat, tools=TOOLS, mood="calm and brief")


def test_a_chat_that_the_template_refuses_is_named_or_skipped(folder, fitted, saved, own):
    write_objects("a.jsonl", [{"m": chat} for chat in (*CHATS[:2], [{"role": "system", "content": "stir"}])])
    with pytest.raises(DataError, match=r"a.jsonl, line 3: .*\(Unknown role\)"):
        total(fitted, "a.jsonl", saved, field="m")
    expected = sum(map(functools.partial(chat_length, own), CHATS[:2]))
    assert total(fitted, "a.jsonl", saved, field="m", on_error="skip") == expected


def test_without_a_template_only_the_text_is_counted(fitted, saved, own, caplog):
    texts = ["\n".join(message["content"] for message in chat) for chat in CHATS]
    assert total(fitted, CHATS, saved / "tokenizer.json") == lengths(own, texts).sum()
    assert caplog.text.count("no chat template") == 1


def test_that_is_said_too_of_records_that_the_scan_kept(folder, fitted, saved, caplog):
    lines = "".join(json.dumps({"text": chat}) + "\n" for chat in CHATS)
    Path("chats.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    fitted.select("chats.jsonl.gz", tokens=10**6, count_with=saved / "tokenizer.json")
    assert caplog.text.count("no chat template") == 1


def test_only_chats_need_transformers(folder, fitted, saved, own, without_transformers):
    assert isinstance(CounterSource.find(saved).load(), FileCounter)
    assert total(fitted, TEXTS, saved) == lengths(own, TEXTS).sum()
    for pool, tokenizer in ((CHATS, saved), (TEXTS, folder)):
        with pytest.raises(SelectorError, match=r"corpus-selector\[tokens\]"):
            total(fitted, pool, tokenizer)


@pytest.mark.parametrize(("name", "status"), [("no/such/folder", 2), ("t.json", 2), ("target.txt", 1), ("config", 1)])
def test_a_wrong_tokeniser_is_refused_in_one_line(cli, name, status):
    transformers.GPT2Config().save_pretrained("config")
    err = cli("select --method ce-diff --target target.txt --pool pool.txt -k 5 --count-with", name, status=status).err
    assert err.count("\n") == 1 and "SentencePiece model" in err


def test_every_target_covers_with_records_that_passed_the_filters(cli, saved, own):
    write_lines("court.txt", sentences(COURT, 100, 8))
    write_lines("twice.txt", [text for text in POOL for _ in range(2)])
    how = "--share 1 --share 1 -k 10 --cover --dedup-near 0.8 --min-tokens 30 --count-with"
    out = cli(f"select --method ce-diff --target target.txt --target court.txt --pool twice.txt {how}", saved)
    assert len(set(out.lines)) == 10
    assert lengths(own, out.lines).min() >= 30
    assert f"{lengths(own, out.lines).sum():,} tokens" in out.err


def test_a_record_that_is_too_long_does_not_displace_its_near_copy(folder, saved, own):
    short = " ".join(POOL[:4])
    pool = [f"{short} and more", short, f"{short}."]
    counts = lengths(own, pool).tolist()
    limits = {"count_with": saved, "max_tokens": counts[2], "dedup_near": 0.8}
    chosen = Selector().select(pool, use_scores=np.array([3.0, 2, 1]), k=3, **limits)
    assert chosen.indices.tolist() == [1]

    chosen.write("out.txt", dropped="d.jsonl")
    listed = read_objects("d.jsonl")
    assert [(each["reason"], each["counted"]) for each in listed] == [
        ("outside_length_limits", counts[0]),
        ("near_repeats", counts[2]),
    ]
    accounts = chosen.summary["accounts"]["dropped"]
    assert [each["tokens"] for each in listed] == [accounts[each["reason"]]["tokens"] for each in listed]


RULES, ASK, REPLY, PAPER, WEIGHT = "be brief", "how much flour", "two cups", "a recipe for bread", "it is 300 grams"
CALL = {"name": "weigh_flour", "arguments": {"what": "wholemeal"}}
CALLED = {"type": "function", "id": "call00001", "function": CALL}
STANDARD = [
    {"role": "system", "content": RULES},
    {"role": "user", "content": f"{PAPER}\n{ASK}"},
    {"role": "assistant", "content": "", "tool_calls": [CALLED]},
    {"role": "tool", "tool_call_id": "call00001", "content": WEIGHT},
    {"role": "assistant", "content": REPLY},
]
ANTHROPIC = [
    {
        "role": "user",
        "content": [
            {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": PAPER}},
            {"type": "text", "text": ASK},
        ],
    },
    {"role": "assistant", "content": [{"type": "tool_use", "name": CALL["name"], "input": CALL["arguments"]}]},
    {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "text", "text": WEIGHT}]}]},
    STANDARD[4],
]
AS_STRINGS = CALL | {"arguments": json.dumps(CALL["arguments"])}
DIALECTS = {
    "anthropic": {"system": [{"type": "text", "text": RULES}], "m": ANTHROPIC},
    "sharegpt": {
        "system": RULES,
        "m": [
            {"from": "human", "value": f"{PAPER}\n{ASK}"},
            {"from": "function_call", "value": json.dumps(CALL)},
            {"from": "observation", "value": WEIGHT},
            {"from": "gpt", "value": REPLY},
        ],
    },
    "openai functions": {
        "system": RULES,
        "m": [
            *STANDARD[:2],
            {"role": "assistant", "content": None, "function_call": AS_STRINGS},
            {"role": "function", "name": CALL["name"], "content": WEIGHT},
            STANDARD[4],
        ],
    },
    "openai responses": {
        "instructions": RULES,
        "m": [
            STANDARD[1],
            {"type": "function_call", "call_id": "c", **AS_STRINGS},
            {"type": "function_call_output", "call_id": "c", "output": WEIGHT},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": REPLY}]},
        ],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": RULES}]},
        "m": [
            {"role": "user", "parts": [{"text": PAPER}, {"text": ASK}]},
            {"role": "model", "parts": [{"functionCall": {"name": CALL["name"], "args": CALL["arguments"]}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": CALL["name"], "response": WEIGHT}}]},
            {"role": "model", "parts": [{"text": REPLY}]},
        ],
    },
}


def with_published_template(saved, name, place):
    """TRL ships the templates of many released models."""
    templates = Path(pytest.importorskip("trl").__file__).with_name("chat_templates")
    tokenizer = transformers.AutoTokenizer.from_pretrained(saved, bos_token="<s>", eos_token="<s>")
    tokenizer.chat_template = (templates / f"{name}.jinja").read_text(encoding="utf-8")
    tokenizer.save_pretrained(place)
    return tokenizer


@pytest.mark.parametrize("template", ["qwen2_5", "qwen3", "llama3_1"])
def test_each_provider_s_chat_counts_as_the_same_chat_in_the_template_s_own_form(folder, fitted, saved, template):
    expected = chat_length(with_published_template(saved, template, "model"), STANDARD)
    for dialect, record in DIALECTS.items():
        assert total(fitted, write_objects("a.jsonl", [record]), "model", field="m") == expected, dialect
    assert total(fitted, [{"params": DIALECTS["anthropic"]}], "model", field="params.m") == expected
    assert total(fitted, [DIALECTS["sharegpt"]], "model", field=["system", "m"]) == expected


@pytest.mark.parametrize("template", ["gemma", "gemma3", "smolvlm", None])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_what_a_template_has_no_place_for_counts_as_text(folder, fitted, saved, own, template, dialect):
    """Gemma refuses a system prompt, and none of these knows tools."""
    tokenizer = "model" if template else saved / "tokenizer.json"
    if template:
        with_published_template(saved, template, tokenizer)
    record = DIALECTS[dialect] | {"m": [each for each in DIALECTS[dialect]["m"] if each.get("role") != "system"]}
    whole = total(fitted, [record], tokenizer, field="m")
    for text in (RULES, ASK, REPLY, PAPER, WEIGHT, "wholemeal"):
        longer = json.loads(json.dumps(record).replace(text, f"{text} and stir the pan"))
        added = len(own(" and stir the pan", add_special_tokens=False)["input_ids"])
        assert total(fitted, [longer], tokenizer, field="m") == whole + added, text


def test_a_picture_s_bytes_are_not_counted(folder, fitted, saved, own):
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD" * 500}}
    chat = [{"role": "user", "content": [picture, {"type": "text", "text": ASK}]}]
    assert total(fitted, [chat], saved) == chat_length(own, [{"role": "user", "content": ASK}])
