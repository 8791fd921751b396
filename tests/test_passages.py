"""Passages hold every token of their documents once, and come out with the documents' other fields."""

import csv
import json
import random
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import COURT, KITCHEN, TARGET, read_lines, read_objects, sentences, write_lines, write_objects
from test_wet import INFO, record

from selector import Selector, UsageError
from selector.formats.strings import Strings
from selector.formats.unicode import normalize
from selector.text.cutting import cut
from selector.text.text import Text
from selector.text.tokens import WORDS

SELECT = "select --target target.txt --method ce-diff --passages 30 --pool"
EVERY = "--threshold -1e9"
PLANTED = [" ".join(sentences(KITCHEN, 3, 100 + number)) for number in range(20)]


def page(number):
    """Paragraphs about courts, and on every third page one about cooking."""
    paragraphs = [" ".join(sentences(COURT, 3, 10 * number + each)) for each in range(4)]
    if number % 3 == 0:
        paragraphs.insert(number % 5, PLANTED[number // 3])
    return "\n\n".join(paragraphs)


PAGES = [{"id": number, "text": page(number), "meta": {"tags": ["a", 1.5]}} for number in range(60)]


def passages(text, size):
    strings = Strings.from_texts([text])
    return [line[:-1].decode() for line in cut(strings, size).passages(strings)]


def words(count, word="word"):
    return " ".join([word] * count)


def sentence(count):
    return f"The {words(count - 2)}."


@given(st.lists(st.text('ab Z.!\n\r。味é"😋', max_size=150), min_size=1, max_size=4), st.integers(4, 20))
def test_passages_hold_every_token_once_and_are_never_much_too_long(texts, size):
    strings = Strings.from_texts(texts)
    cuts = cut(strings, size)
    found = Text(cuts.passages(strings))
    assert found.words.counts.max() <= 1.5 * size
    assert np.bincount(cuts.owners, found.words.counts).tolist() == Text(strings).words.counts.tolist()
    joined = b"".join(b"".join(line.split()) for line in found.strings)
    assert joined == b"".join(b"".join(line.split()) for line in strings)


@pytest.mark.parametrize(
    ("parts", "between"),
    [
        ([f"{sentence(8)}\n{sentence(6)}", f"{sentence(12)} {sentence(9)}\n{sentence(5)}", sentence(20)], "\n\n"),
        ([f"{sentence(8)}\r\n{sentence(6)}", sentence(20), sentence(13)], "\r\n \r\n"),
        ([f"{sentence(8)} {sentence(6)}", f"{sentence(12)} {sentence(14)}", words(20)], "\n"),
        ([f"{sentence(8)} {sentence(10)}", sentence(23), f'"{sentence(17)}"', sentence(21)], " "),
        ([f"We {words(15)} Dr. Jones {words(6)}!", sentence(21)], " "),
        (["味" * 17 + "。”", "法" * 22 + "！", "味" * 18], ""),
        ([words(20), words(20), words(25)], " "),
        (["\n".join([words(5)] * 4)] * 3, "\n"),
    ],
)
def test_cuts_fall_at_paragraphs_then_lines_then_sentences_then_words(parts, between):
    assert passages(between.join(parts), 20) == parts


def test_a_short_document_is_one_passage_and_an_empty_one_is_still_a_record():
    assert passages(f" {words(10)}\n\n{words(10)} ", 20) == [f"{words(10)}\n\n{words(10)}"]
    assert passages(" ", 20) == [""]


@pytest.mark.parametrize("more", ["", "--work-dir work", "--dedup --workers 1"])
def test_the_planted_paragraphs_are_found_and_say_where_they_lay(cli, tiny_blocks, more):
    write_lines("a.jsonl", ["", *(json.dumps(each) for each in PAGES)])
    chosen = list(map(json.loads, cli(f"{SELECT} a.jsonl -k 20 {more}").lines))
    assert sorted(each["text"] for each in chosen) == sorted(PLANTED)
    for each in chosen:
        source = PAGES[each["origin_line"] - 2]
        assert source["text"][each["origin_start"] : each["origin_end"]] == each["text"]
        assert (each["id"], each["meta"], each["origin_file"]) == (source["id"], source["meta"], "a.jsonl")


def save(name):
    flat = [{"id": each["id"], "text": each["text"]} for each in PAGES]
    if name.endswith(".csv"):
        with open(name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["id", "text"], *(each.values() for each in flat)])
    elif name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(flat), name)
    elif name.endswith(".json"):
        Path(name).write_text(json.dumps(flat, indent=1))
    else:
        Path(name).write_bytes(INFO + b"".join(record(each["text"], each["id"]) for each in flat))


def load(name):
    if name.endswith(".csv"):
        with open(name, newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))
    if name.endswith(".parquet"):
        return pq.read_table(name).to_pylist()
    return json.loads(Path(name).read_text()) if name.endswith(".json") else read_objects(name)


@pytest.mark.parametrize(
    ("pool", "output"),
    [
        ("a.csv", "b.csv"),
        ("a.parquet", "b.parquet"),
        ("a.parquet", "b.jsonl"),
        ("a.json", "b.json"),
        ("a.wet", "b.jsonl"),
        ("a.wet", "out/a.wet.jsonl"),
    ],
)
def test_every_format_keeps_the_other_fields(cli, pool, output):
    save(pool)
    cli(f"{SELECT} {pool} -k 20 --annotate -o", "out/" if "/" in output else output)
    chosen = load(output)
    assert sorted(each["text"] for each in chosen) == sorted(PLANTED)
    for each in chosen:
        number = int(each["id"]) if pool != "a.wet" else int(each["url"].rsplit("/")[-1])
        assert PAGES[number]["text"][int(each["origin_start"]) : int(each["origin_end"])] == each["text"]
        assert float(each["weight"]) > 0


def test_plain_text_stays_plain_unless_the_output_is_json_lines(cli):
    write_lines("long.txt", [f"{sentence(30)} {sentence(28)}", "", sentence(5)], end="\r\n")
    assert cli(f"{SELECT} long.txt {EVERY}").out.decode() == f"{sentence(30)}\r\n{sentence(28)}\r\n{sentence(5)}\r\n"
    cli(f"{SELECT} long.txt {EVERY} -o b.jsonl")
    assert [(each["origin_line"], each["origin_start"]) for each in read_objects("b.jsonl")] == [
        (1, 0),
        (1, 145),
        (3, 0),
    ]


def test_a_passage_keeps_its_characters_and_a_nested_field_its_place(cli):
    text = unicodedata.normalize("NFD", f"{words(30, 'crème')}\n{words(30, 'purée')}")
    write_objects("a.jsonl", [{"page": {"Body": text, "url": "x"}}, *({"page": {"Body": t}} for t in TARGET[:9])])
    first, second, *_ = map(json.loads, cli(f"{SELECT} a.jsonl --field page.body {EVERY}").lines)
    assert [first["page"], second["page"]] == [{"Body": line, "url": "x"} for line in text.split("\n")]
    assert second["origin_start"] == text.index("\n") + 1


def test_a_document_scores_as_its_best_passage_and_comes_out_whole(cli):
    write_objects("a.jsonl", [*PAGES, {"id": 60, "text": ""}])
    cli("fit --target target.txt --method ce-diff --passages 30 --pool a.jsonl -o m")
    each_passage = map(json.loads, cli(f"select --model m --passages 30 --pool a.jsonl {EVERY} --annotate").lines)
    best = np.full(61, -np.inf)
    for each in each_passage:
        best[each["id"]] = max(best[each["id"]], each["score"])
    assert cli("score --model m --passages 30 --keep documents --pool a.jsonl").numbers == best.tolist()
    for more in ("", "--work-dir work"):
        whole = cli(f"{SELECT} a.jsonl --keep documents -k 20 --order pool --weights w.txt {more}")
        assert whole.lines == read_lines("a.jsonl")[:60:3]


def test_labels_bad_records_and_a_changed_size_are_still_noticed(cli):
    labelled = [json.dumps({"text": each["text"], "kind": each["id"] % 2}) for each in PAGES]
    write_lines("a.jsonl", [*labelled, "{broken"])
    run = f"{SELECT} a.jsonl -k 10 --on-error skip --stratify kind --equal-strata --dropped d.jsonl --work-dir work"
    assert sorted(json.loads(line)["kind"] for line in cli(run).lines) == [0] * 5 + [1] * 5
    assert [(each["line"], each["reason"]) for each in read_objects("d.jsonl")] == [(61, "skipped")]
    assert "--passages has changed" in cli(run.replace("30", "40"), status=1).err


def test_python_cuts_texts_in_memory_and_only_the_pool_that_it_is_told_to(folder):
    shuffled = random.Random(0).sample(PAGES, 60)
    fitted = Selector("ce-diff").fit(TARGET, shuffled, passages=30)
    fitted.select(shuffled, 20).write("b.jsonl")
    for each in read_objects("b.jsonl"):
        assert each["text"] in PLANTED and each["id"] == shuffled[each["origin_line"]]["id"]
    assert len(fitted.score(PAGES)) == 60
    assert (
        len(fitted.score(PAGES, passages=30))
        == len(Selector("random", passages=30).fit(None, PAGES).score(PAGES))
        > 250
    )
    with pytest.raises(UsageError, match="--keep needs --passages"):
        fitted.score(PAGES, keep="documents")


@pytest.mark.parametrize(
    ("more", "status", "message"),
    [
        ("pool.txt --pool-pair pool.txt", 2, "cannot cut pairs"),
        ("chat.jsonl --field messages --field id", 2, "one --field"),
        ("chat.jsonl --field messages", 1, "chat.jsonl, line 1: the text is not one string"),
        ("pool.txt --keep documents --use-scores pool.txt", 2, "one score for each document"),
    ],
)
def test_what_cannot_be_cut_is_refused(cli, more, status, message):
    write_objects("chat.jsonl", [{"id": 1, "messages": [{"role": "user", "content": text}]} for text in TARGET])
    assert message in cli(f"{SELECT} {more} -k 5", status=status).err


def test_a_data_sets_rows_are_never_taken_for_passages(folder):
    from datasets import Dataset

    from selector.integrations import add_scores, filter_dataset

    data = Dataset.from_dict({"text": [each["text"] for each in PAGES]})
    fitted = Selector("ce-diff", passages=30).fit(TARGET, data)
    for call in (lambda: add_scores(data, fitted), lambda: filter_dataset(data, fitted, k=3)):
        with pytest.raises(UsageError, match="passages are not rows"):
            call()
    assert filter_dataset(data, fitted, k=20, keep="documents", order="pool")["text"] == data["text"][::3]


def treat_as_long(patch):
    """Makes every page cross the boundaries that a document of many megabytes does."""
    patch.setattr("selector.text.cutting.LONG_BYTES", 20)
    patch.setattr("selector.text.cutting.WINDOW_BYTES", 40)
    patch.setattr("selector.formats.unicode.MENDED_BYTES", 16)
    patch.setattr("selector.model.ranker.BYTES_AT_ONCE", 3000)
    patch.setattr("selector.corpus.passages.RUN_BYTES", 400)
    patch.setattr("selector.corpus.passages.CONTEXT_BYTES", 200)


@given(st.lists(st.text('a1 Z.!\n\r。味é"😋\u0301\u200dกเา', max_size=300), min_size=1, max_size=4), st.integers(4, 20))
def test_a_text_is_mended_counted_and_cut_in_windows_as_it_is_whole(texts, size):
    whole = Text.of(texts)
    expected = [*cut(whole.strings, size), whole.counts, whole.identities, whole.fingerprints]
    with pytest.MonkeyPatch.context() as patch:
        treat_as_long(patch)
        text, _ = Text.of_stored(Strings.from_texts(texts), WORDS)
        found = [*cut(text.strings, size), text.counts, text.identities, text.fingerprints]
    assert list(text.strings) == [unicodedata.normalize("NFC", each).encode() + b"\n" for each in texts]
    assert [each.tolist() for each in found] == [each.tolist() for each in expected]


def test_a_long_text_is_known_by_its_start_and_its_stray_bytes_are_found(monkeypatch):
    stored = Strings.from_bytes([b"short\n", words(3000).encode() + b" caf\xe9 " + words(9).encode() + b"\n"])
    whole = Text(normalize(stored)[0])
    treat_as_long(monkeypatch)
    text, not_utf8 = Text.of_stored(stored, WORDS)
    assert (not_utf8.tolist(), "café" in text.strings.texts()[1]) == ([1], True)
    assert text.identities.tolist() == whole.identities.tolist() != text.fingerprints.tolist()


@pytest.mark.parametrize("pool", ["a.jsonl", "a.txt", "a.csv", "a.tsv", "a.parquet", "a.json", "a.wet"])
@pytest.mark.parametrize("more", [EVERY, "-k 20 --exclude test.txt --dedup-near 0.9", "-k 9 --keep documents"])
@pytest.mark.slow
def test_long_documents_give_what_short_ones_would(cli, monkeypatch, pool, more):
    rows = [{"id": n, "text": f'Crème "brûlée" \\ 味.\n{page(n)}', "note": "x" * 900 * (n == 4)} for n in range(24)]
    flat = [" ".join(row["text"].split()) for row in rows]
    if pool == "a.jsonl":
        write_objects(pool, rows)
    elif pool == "a.txt":
        write_lines(pool, flat)
    elif pool == "a.tsv":
        write_lines(pool, ["id\ttext", *(f"{n}\t{text}" for n, text in enumerate(flat))])
    else:
        save(pool)
    write_lines("test.txt", [" ".join(page(n).split()[20:60]) for n in (0, 3, 6)])

    def outputs():
        cli(f"{SELECT} {pool} {more} --annotate -o b.jsonl")
        own = pool.replace("a.", "b.")
        if pool != "a.wet":
            cli(f"{SELECT} {pool} {more} -o own-{own}")
        return Path("b.jsonl").read_bytes(), pool == "a.wet" or Path(f"own-{own}").read_bytes()

    expected = outputs()
    treat_as_long(monkeypatch)
    assert outputs() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of peak memory")
@pytest.mark.parametrize("keep", ["passages", "documents"])
@pytest.mark.slow
def test_a_long_document_takes_only_a_few_times_its_size_in_memory(folder, cli, keep):
    def peak(megabytes):
        text = "\n\n".join(each["text"] for each in PAGES) + " 😋"
        write_objects("long.jsonl", [{"text": text * (megabytes * 10**6 // len(text))}])
        code = (
            "import sys, selector; selector.select(target='target.txt', pool='long.jsonl', method='ce-diff', k=1,"
            f" passages=100, keep='{keep}', output='b.jsonl'); print(open('/proc/self/status').read())"
        )
        status = subprocess.check_output([sys.executable, "-c", code], text=True)
        return int(status.split("VmHWM:")[1].split()[0]) / 1000

    peak(5)  # compiles
    assert peak(50) - peak(5) < 5 * 45


@pytest.mark.parametrize("pool", [PAGES, [each["text"] for each in PAGES]], ids=["objects", "strings"])
def test_long_documents_in_memory_give_what_short_ones_would(folder, monkeypatch, pool):
    fitted = Selector("ce-diff").fit(TARGET, pool, passages=30)

    def written():
        fitted.select(pool, k=20, passages=30, exclude=PLANTED[:3]).write("b.jsonl")
        return read_objects("b.jsonl")

    expected = written()
    treat_as_long(monkeypatch)
    assert written() == expected
