"""The commands of docs/guides/recipes.md, and what their output must hold."""

import gzip
import json
from collections import Counter
from pathlib import Path

import pytest
from samples import (
    COURT,
    GARDEN,
    KITCHEN,
    SKY,
    SPORT,
    TARGET,
    read_lines,
    read_objects,
    sentences,
    write_lines,
    write_objects,
)
from servers import Site
from test_docs import blocks, run_bash
from test_judging import Chat
from test_reviewing import Terminal
from test_wet import INFO, record
from transformers import AutoTokenizer
from translations import noisy, translations

from selector.files.compression import zstd

pytestmark = pytest.mark.slow

MIX, INSTRUCTIONS, TRANSLATION, SENTENCE, EDUCATIONAL, REVIEW = (block.code for block in blocks("recipes.md"))
WEATHER = "rain wind cloud storm sunny frost fog thunder breeze snow hail forecast".split()
TESTS = sentences(KITCHEN, 50, seed=9)


def paragraph(words, seed):
    return " ".join(sentences(words, 4, seed))


def test_a_pretraining_mix(folder):
    write_lines("recipes.txt", TARGET)
    write_lines("contracts.txt", sentences(COURT, 200, seed=5))
    write_lines("test.txt", TESTS)
    pages = ["\n\n".join(paragraph(words, 100 + n) for words in (WEATHER, KITCHEN, COURT)) for n in range(150)]
    pages += [f"{page} again" for page in pages] + [" ".join(TESTS[n : n + 4]) for n in range(40)]
    Path("crawl").mkdir()
    for half in range(2):
        data = INFO + b"".join(record(page, n) for n, page in enumerate(pages) if n % 2 == half)
        Path(f"crawl/{half}.warc.wet.gz").write_bytes(gzip.compress(data))
    run_bash(MIX, folder)

    mix = list(map(json.loads, zstd.decompress(Path("mix.jsonl.zst").read_bytes()).splitlines()))
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    lengths = [len(tokenizer(each["text"])["input_ids"]) for each in mix]
    assert 4000 - 2 * max(lengths) < sum(lengths) <= 4000
    of_recipes = sum(length for length, each in zip(lengths, mix) if each["origin_target"] == "recipes.txt")
    assert of_recipes == pytest.approx(3000, abs=max(lengths))
    assert len({each["text"].removesuffix(" again") for each in mix}) == len(mix)
    for each in mix:
        assert each["text"] in pages[int(each["url"].rsplit("/")[-1])]
        assert not any(text in each["text"] for text in TESTS) and not set(each["text"].split()) & set(WEATHER)


def test_an_instruction_set(folder):
    def chat(question):
        return {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": "It depends."}]}

    write_objects("dev.jsonl", [{"question": text} for text in TARGET])
    write_objects("questions.jsonl", [{"question": text} for text in TESTS])
    leaks = [f"Tell me: {text.upper()}?" for text in TESTS if len(text.split()) > 9]
    wanted = sentences(KITCHEN, 300, seed=7)
    write_objects("chats.jsonl", map(chat, leaks + wanted + sentences(COURT, 900, seed=8)))
    run_bash(INSTRUCTIONS, folder)

    chosen = [each["messages"] for each in read_objects("sft.jsonl")]
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    lengths = [len(tokenizer.apply_chat_template(messages, return_dict=True)["input_ids"]) for messages in chosen]
    assert 4000 - 1.5 * max(lengths) < sum(lengths) <= 4000
    assert {messages[0]["content"] for messages in chosen} <= set(wanted)
    listed = read_objects("leaks.jsonl")[: len(leaks)]
    assert [(each["line"], each["matched"]["file"]) for each in listed] == [
        (line + 1, "questions.jsonl") for line in range(len(leaks))
    ]


def test_a_translation_domain(folder):
    clean = translations(3000, seed=0)
    for name, side in zip(("mined.de", "mined.en"), zip(*noisy(clean, share=0.25)[0])):
        write_lines(name, side)
    write_lines("law.de", [first for first, _ in translations(200, seed=1)])
    write_lines("law-test.de", [first for first, _ in clean[:300]])
    run_bash(TRANSLATION, folder)

    chosen = set(zip(read_lines("train.de"), read_lines("train.en"), strict=True))
    assert len(chosen) == len(read_lines("train.weights")) == 1000
    assert len(chosen & set(clean[300:])) >= 990 and not chosen & set(clean[:300])


MATHS = "equation algebra triangle theorem integer fraction polynomial angle proof matrix solve prime sum root".split()
PAGES = {
    name: [paragraph(words, 200 + seed) for seed in range(60)]
    for name, words in {"maths": MATHS, "sky": SKY, "sport": SPORT, "garden": GARDEN, "weather": WEATHER}.items()
}
NAMES = {page: name for name, pages in PAGES.items() for page in pages}


@pytest.fixture
def pages(folder):
    write_objects("pages.jsonl", [{"text": page} for page in sorted(NAMES)])


def subjects_in(name):
    return Counter(NAMES[each["text"]] for each in read_objects(name))


def test_maths_from_a_sentence(folder, pages):
    run_bash(SENTENCE, folder)
    assert subjects_in("maths.jsonl") == {"maths": 30}


def test_educational_quality(folder, pages, monkeypatch):
    with Site(Chat) as site:
        site.reply = lambda page, *_: (200, {"maths": "5", "sky": "4", "garden": "2"}.get(NAMES[page], "0"))
        monkeypatch.setenv("LLM", site.url)
        monkeypatch.setenv("MODEL", "any")
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        run_bash(EDUCATIONAL, folder)
    assert len(site.requests) == len(read_objects("grades.jsonl")) <= 200
    found = subjects_in("edu.jsonl")
    assert found["maths"] == found["sky"] == 60 and found.total() < 130
    assert json.loads(Path("edu.json").read_text())["precision"]["interval"][0] > 0.8


def test_a_benchmark_corrected_by_review(folder, pages):
    questions = sentences(MATHS + 2 * SPORT, 40, seed=1)  # word problems, whose words are mostly their stories'
    write_objects("dev.jsonl", [{"question": f"{text} ?"} for text in questions])
    reviewing, selecting = REVIEW.split("\n", 1)
    terminal = Terminal(reviewing.removeprefix("selector "))
    for _ in range(50):
        start = terminal.shown()
        terminal.send("y" if any(page.startswith(start) for page in PAGES["maths"]) else "n")
    assert selecting.startswith(terminal.leave())
    run_bash(selecting, folder)
    found = subjects_in("lessons.jsonl")
    assert found["maths"] > 50 and found.total() - found["maths"] < 10
