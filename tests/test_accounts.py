"""Every record is accounted for, the dropped ones are listed, and a chosen one can say where it came from."""

import csv
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import COURT, POOL, TARGET, read_lines, read_objects, sentences, write_lines, write_objects

from selector import Selector
from selector.filters import FILTERS
from selector.scan.rows import dropping
from selector.scan.stages import CandidateFilter

SELECT = "select --target target.txt --method ce-diff --pool"
FILES = {"a.jsonl": ["", *POOL[:300]], "b.jsonl": [*POOL[300:], *POOL[:40]]}


@pytest.fixture
def files(folder):
    """Each record knows its own line. Blank lines, which are not records, come between them."""
    for name, texts in FILES.items():
        objects = [{"text": text, "file": name, "line": 2 * number + 1} for number, text in enumerate(texts)]
        write_lines(name, [json.dumps(each) + "\n" for each in objects])
    write_lines("test.txt", POOL[100:130])


def tokens(text):
    return len(text.split())


@pytest.mark.parametrize("more", ["", "--work-dir work", "--sample --replace"])
def test_the_list_and_the_accounts_agree_with_a_plain_count(cli, files, tiny_blocks, more):
    filters = "--min-tokens 8 --exclude test.txt --dedup --dropped d.jsonl --summary s.json"
    chosen = list(map(json.loads, cli(f"{SELECT} a.jsonl b.jsonl -k 50 {filters} {more}").lines))

    expected, firsts = [], {}
    for name, texts in FILES.items():
        for number, text in enumerate(texts):
            place = {"file": name, "line": 2 * number + 1}
            if tokens(text) < 8:
                expected.append((place, "outside_length_limits" if text else "without_tokens", text))
            elif text in POOL[100:130]:
                expected.append((place, "excluded", text))
            elif firsts.setdefault(text, place) != place:
                expected.append((place, "repeats", text))
    listed = read_objects("d.jsonl")
    assert [({"file": e["file"], "line": e["line"]}, e["reason"], e["text"]) for e in listed] == expected
    everything = [text for texts in FILES.values() for text in texts]
    for each in listed:
        assert everything[each["index"]] == each["text"]
        if each["reason"] == "repeats":
            assert each["matched"] == {"index": everything.index(each["text"]), **firsts[each["text"]]}

    accounts = json.loads(Path("s.json").read_text())["accounts"]
    for own in accounts["files"]:
        selected = {each["text"] for each in chosen if each["file"] == own["file"]}
        assert own["selected"] == {"records": len(selected), "tokens": sum(map(tokens, selected))}
        assert own["read"] == {"records": len(FILES[own["file"]]), "tokens": sum(map(tokens, FILES[own["file"]]))}
        for reason, counts in own["dropped"].items():
            texts = [text for place, why, text in expected if (place["file"], why) == (own["file"], reason)]
            assert counts == {"records": len(texts), "tokens": sum(map(tokens, texts))}
    assert {reason: each["records"] for reason, each in accounts["dropped"].items()} == Counter(e[1] for e in expected)
    assert accounts["not_selected"]["records"] == len(firsts) - len({each["text"] for each in chosen})


def test_a_shard_gives_the_lines_of_the_whole_file(cli, files, tiny_blocks):
    cli("fit --target target.txt --method ce-diff --pool a.jsonl -o m")
    run = "select --model m --pool a.jsonl --threshold -99 --origin --min-tokens 8 --dropped d.jsonl --shard 3/4"
    chosen = list(map(json.loads, cli(run).lines))
    assert chosen[0]["line"] > 200
    assert all(each["origin_line"] == each["line"] for each in chosen)
    assert [each["text"] for each in read_objects("d.jsonl")] == [
        FILES["a.jsonl"][each["line"] // 2] for each in read_objects("d.jsonl")
    ]


def test_each_target_answers_for_the_records_that_it_chose(cli):
    write_lines("court.txt", sentences(COURT, 200, 7))
    said = cli(f"{SELECT} pool.txt --target court.txt --share 3 --share 1 -k 40 --origin -o b.jsonl --summary s.json")
    chosen = read_objects("b.jsonl")
    by_target = {
        name: [each["text"] for each in chosen if each["origin_target"] == name] for name in ("target.txt", "court.txt")
    }
    assert all(set(text.split()) & set(COURT) for text in by_target["court.txt"])
    assert not any(set(text.split()) & set(COURT) for text in by_target["target.txt"])
    assert json.loads(Path("s.json").read_text())["accounts"]["targets"] == [
        {"target": name, "selected": {"records": count, "tokens": sum(map(tokens, by_target[name]))}}
        for name, count in (("target.txt", 30), ("court.txt", 10))
    ]
    assert "For court.txt: 10 records" in said.err
    assert all(POOL[each["origin_line"] - 1] == each["text"] for each in chosen)


def test_tables_take_a_file_name_that_needs_quotes(cli):
    name = 'a, "b".csv'
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["text"], *([text] for text in POOL)])
    pq.write_table(pa.table({"text": POOL}), "a.parquet")
    rows = list(csv.DictReader(cli("select --target target.txt -k 9 --origin --method ce-diff --pool", name).lines))
    assert [(row["origin_file"], POOL[int(row["origin_line"]) - 2]) for row in rows] == [
        (name, r["text"]) for r in rows
    ]
    cli(f"{SELECT} a.parquet -k 9 --origin -o b.parquet")
    assert pq.read_table("b.parquet").to_pylist() == [
        {"text": row["text"], "origin_file": "a.parquet", "origin_line": int(row["origin_line"]) - 1} for row in rows
    ]


def test_origins_are_refused_where_they_cannot_be_written(cli):
    assert "name the output .jsonl" in cli(f"{SELECT} pool.txt -k 9 --origin", status=2).err
    write_objects("a.jsonl", [{"text": text, "origin_line": 1} for text in POOL])
    assert "already has a field 'origin_line'" in cli(f"{SELECT} a.jsonl -k 9 --origin", status=1).err


def test_python_lists_the_dropped_records_when_it_writes(folder):
    chosen = Selector("ce-diff").fit(TARGET, POOL).select(iter(POOL), 5, max_tokens=12)
    chosen.write("b.txt", dropped="d.jsonl")
    assert [each["index"] for each in read_objects("d.jsonl")] == [
        n for n, text in enumerate(POOL) if tokens(text) > 12
    ]


def has_no_comma(records):
    return np.array([", " not in text for text in records.sides[0].strings.texts()])


class OnlyWithCommas(CandidateFilter):
    """A stand-in for a costly filter, which notes how many records it is shown."""

    reason, columns, shown = "without_commas", {"bare": has_no_comma}, []

    @classmethod
    def asked(cls, options):
        return cls()

    def judge(self, rows):
        self.shown.append(rows.length)
        return (dropping(block, block["bare"]) for block in rows)


@pytest.mark.parametrize(
    "how",
    [
        "-k 12",
        "--tokens 150",
        "--fraction 2%",
        "--threshold -3",
        "-k 900",
        "-k 12 --sample",
        "-k 4 --cover",
        "-k 30 --sample --replace",
    ],
)
def test_a_filter_of_candidates_chooses_as_if_it_had_seen_every_record(cli, tiny_blocks, monkeypatch, how):
    cli("fit --target target.txt --method ce-diff --pool pool.txt -o m")
    write_lines("blanked.txt", [text if ", " in text else "" for text in POOL])
    expected = cli(f"select --model m --pool blanked.txt {how}").lines
    monkeypatch.setattr("selector.pipeline.plan.FILTERS", [*FILTERS, "test_accounts:OnlyWithCommas"])
    monkeypatch.setattr(OnlyWithCommas, "shown", [])
    chosen = cli(f"select --model m --pool pool.txt {how} --dropped d.jsonl").lines
    assert all(", " in text for text in chosen) and len(chosen) > 3
    assert chosen == expected or "--replace" in how and len(chosen) == 30
    most = 300 if "--sample" in how else 200  # a sixth of the 500 pass, and an unlucky draw takes another round
    assert max(OnlyWithCommas.shown) < most or how == "-k 900"
    assert all(", " not in read_lines("pool.txt")[each["index"]] for each in read_objects("d.jsonl"))
