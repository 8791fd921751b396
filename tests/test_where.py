"""`--where`, `--id-field`, and cleaning without a target."""

import csv
import json
import random
import sqlite3
import subprocess
import uuid
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import POOL, SELECTOR, TARGET, read_lines, read_objects, write_lines, write_objects

from selector import DataError, Selector, UsageError

_rng = random.Random(0)
ROWS = [
    {
        "id": f"page-{n}",
        "language": _rng.choice(["en", "en", "de", "it's", None]),
        "stars": _rng.choice([0, 2, 3, 10, None]) if n > 60 else None,
        "quality": _rng.choice([1, 2.6, 3, 1e-3]),
        "day": f"202{_rng.randrange(5)}-0{_rng.randrange(1, 9)}-15",
        "code": _rng.choice(["007", "7", "17"]) if n < 250 else _rng.choice(["7", "17"]),
        "text": text,
    }
    for n, text in enumerate(POOL)
]
CONDITIONS = [
    "language = 'en' AND stars >= 3",
    "language <> 'en'",
    "language = 'it''s' OR stars IS NULL",
    "NOT (stars BETWEEN 2 AND 3)",
    "quality = 3",
    "quality >= 3 AND code LIKE '1%'",
    "day >= '2022-03-01' AND day < '2024-01-01'",
    "language IN ('de', 'fr') -- a comment",
    'length(text) > 50 AND "LANGUAGE" IS NOT NULL',
    "coalesce(stars, 0) * 2 > quality",
]
FILES = ["pool.jsonl", "pool.json", "pool.csv", "pool.parquet"]


@pytest.fixture
def pools(folder):
    write_objects("pool.jsonl", [{name: value for name, value in row.items() if value is not None} for row in ROWS])
    Path("pool.json").write_text(json.dumps(ROWS, indent=1))
    pq.write_table(pa.Table.from_pylist(ROWS), "pool.parquet", row_group_size=70)
    with open("pool.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([ROWS[0], *(row.values() for row in ROWS)])


@pytest.fixture(scope="module")
def fitted():
    return Selector("ce-diff").fit(TARGET, POOL)


def by_sqlite(condition):
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE pool ({', '.join(ROWS[0])})")
    database.executemany("INSERT INTO pool VALUES (?, ?, ?, ?, ?, ?, ?)", [list(row.values()) for row in ROWS])
    return [number - 1 for (number,) in database.execute(f"SELECT rowid FROM pool WHERE {condition}")]


@pytest.mark.parametrize("condition", CONDITIONS)
def test_every_format_keeps_what_sqlite_does(condition, pools, fitted, tiny_blocks):
    expected, scores = by_sqlite(condition), fitted.score(POOL)
    assert 0 < len(expected) < len(ROWS)
    for pool in [*FILES, ROWS, pl.DataFrame(ROWS, infer_schema_length=None)]:
        found = fitted.score(pool, where=condition)
        assert np.flatnonzero(found > -np.inf).tolist() == expected
        assert np.array_equal(found[expected], scores[expected])


@pytest.mark.parametrize("budget", ["", "-k 20", "--fraction 10%", "-k 30 --dedup-near 0.5", "-k 30 --passages 5"])
def test_it_is_as_if_the_pool_had_only_those_records(budget, pools, cli):
    write_lines("few.jsonl", [read_lines("pool.jsonl")[number] for number in by_sqlite("language = 'en'")])
    select = f"select --target target.txt --method ce-diff {budget} --pool"
    found = cli(f"{select} pool.jsonl --scores a.txt", "--where", "language = 'en'")
    expected = cli(f"{select} few.jsonl --scores b.txt")
    assert [json.loads(line)["id"] for line in found.lines] == [json.loads(line)["id"] for line in expected.lines]
    assert read_lines("a.txt") == read_lines("b.txt")


def test_it_is_counted_like_any_filter(pools, cli):
    select = "select --target target.txt --method ce-diff -k 9 --summary s.json --dropped d.jsonl --pool pool.parquet"
    done, met = cli(select, "--where", "stars >= 3"), by_sqlite("stars >= 3")
    assert f"Scored {len(met)} of 500 records" in done.err and f"{500 - len(met)} that do not meet --where" in done.err
    accounts = json.loads(Path("s.json").read_text())["accounts"]
    assert {reason: each["records"] for reason, each in accounts["dropped"].items()} == {
        "unmet_condition": 500 - len(met)
    }
    assert [(each["index"], each["text"]) for each in read_objects("d.jsonl")] == [
        (number, text) for number, text in enumerate(POOL) if number not in met
    ]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("version = '1.10'", [1]),
        ("version = 1.1", [0, 1]),
        ("id = '12345678901234567891'", [1]),
        ("id = 12345678901234567891", [1]),
        ("a < b", [0]),
        ("a = id", []),
        ("TRY_CAST(note AS DOUBLE) > 1", [0]),
        ("list_filter([a, b], lambda x: x = '9') <> []", [0]),
    ],
)
def test_the_condition_says_which_cells_are_numbers(condition, expected, folder, fitted):
    rows = ["1.1,12345678901234567890,9,10,2,stir", "1.10,12345678901234567891,3,2,n/a,bake"]
    write_lines("a.csv", ["version,id,a,b,note,text", *rows])
    assert np.flatnonzero(fitted.score("a.csv", where=condition) > -np.inf).tolist() == expected
    with pytest.raises(DataError, match="n/a.*TRY_CAST"):
        fitted.score("a.csv", where="note > 1")


def test_tables_as_people_save_them(folder, fitted):
    write_lines("a.csv", ["language, stars, day, text", "en, NaN, 2024-01-31, stir", "en, 3, 31/01/2022, bake"])
    assert fitted.select("a.csv", 5, where="language = 'en' AND stars > 1 AND day <> ''").indices.tolist() == [1]
    with pytest.raises(DataError, match="'31/01/2022' is not written as"):
        fitted.score("a.csv", where="day >= '2023-01-01'")
    assert fitted.select("a.csv", 5, where="try_strptime(day, '%d/%m/%Y') < '2023-01-01'").indices.tolist() == [1]


def test_weights_are_those_of_the_records_alone(pools, cli):
    met = by_sqlite("stars >= 3")
    found = np.array(cli("weights --target target.txt --method ce-diff --pool pool.csv --where stars>=3").numbers)
    write_lines("few.txt", [POOL[number] for number in met])
    assert found[met].tolist() == cli("weights --target target.txt --method ce-diff --pool few.txt").numbers
    assert not np.delete(found, met).any()


def test_a_uuid_stays_one(folder, cli, fitted):
    fitted.save("a.model")
    ids = [uuid.UUID(int=number) for number in range(2)]
    pq.write_table(pa.table({"id": pa.array([id.bytes for id in ids], pa.uuid()), "text": POOL[:2]}), "a.parquet")
    rows = cli(f"score --model a.model --pool a.parquet --id-field id --where id='{ids[1]}'").out.decode().split()
    assert rows[2:5] == [str(ids[0]), "-inf", str(ids[1])] and float(rows[5]) > -np.inf


def test_nested_fields_lists_and_dates(folder, fitted):
    rows = [
        {"text": text, "meta": {"year": n % 5, "on": n % 2 == 0}, "tags": ["a", "b"][: n % 3], "at": row["day"]}
        for n, (text, row) in enumerate(zip(POOL, ROWS))
    ]
    write_objects("a.jsonl", rows), pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    condition = 'meta.year > 1 AND meta."on" AND list_contains(tags, \'b\') AND year("at"::DATE) < 2023'
    expected = [n for n, row in enumerate(rows) if n % 5 > 1 and n % 6 == 2 and row["at"] < "2023"]
    for pool in ("a.jsonl", "a.parquet", rows):
        assert sorted(fitted.select(pool, 500, where=condition).indices) == expected


def test_a_record_that_fails_it_need_not_have_text_but_must_be_whole(folder, fitted):
    write_objects("a.jsonl", [{"kind": "picture"}, {"kind": "page", "text": POOL[0]}])
    assert fitted.select("a.jsonl", 5, where="kind = 'page'").indices.tolist() == [1]
    write_lines("b.jsonl", [*read_lines("a.jsonl"), '{"kind": "page", "text": "cut'])
    with pytest.raises(DataError, match="line 3"):
        fitted.score("b.jsonl", where="kind = 'page'")
    counts = fitted.select("b.jsonl", 5, where="kind = 'page'", on_error="skip").summary["pool"]
    assert (counts["skipped"], counts["unmet_condition"]) == (1, 1)


@pytest.mark.parametrize("pool", [*FILES, "pool.txt", ROWS, pa.Table.from_pylist(ROWS)], ids=range(7))
def test_an_unknown_field_is_an_error(pool, pools, fitted):
    with pytest.raises(DataError, match="'langauge'") as error:
        fitted.score(pool, where="text <> '' OR langauge = 'en'")
    assert "--where" in str(error.value)


def test_so_it_is_in_a_pipe(pools, fitted):
    fitted.save("a.model")
    command = [*SELECTOR, "score", "--model", "a.model", "-o", "out.txt", "--where", 'language = "en"']
    done = subprocess.run(command, input=Path("pool.jsonl").read_bytes(), capture_output=True)
    assert done.returncode == 1 and b"single quotes" in done.stderr and not Path("out.txt").exists()


@pytest.mark.parametrize(
    "condition",
    [
        "",
        "stars >",
        "stars > 1; COPY (SELECT 1) TO 'leak.csv'",
        "stars > 1) OR (true",
        "stars > 1, true",
        "text IN (SELECT content FROM read_text('target.txt'))",
        "stars > random()",
        "day::DATE > now() - INTERVAL 1 DAY",
        "row_number() OVER () < 5 AND stars > 0",
        "COLUMNS(*) IS NULL",
        "true",
    ],
)
def test_it_reads_nothing_but_the_record(condition, pools, fitted):
    with pytest.raises(UsageError, match="--where"):
        fitted.score("pool.parquet", where=condition)
    assert not Path("leak.csv").exists()


@pytest.mark.parametrize("condition", ["stars > avg(stars)", "language > 3", "getenv(language) = ''"])
def test_a_condition_that_cannot_be_evaluated_names_the_place(condition, pools, fitted):
    with pytest.raises(DataError, match="--where fails on pool.parquet, row 1"):
        fitted.score("pool.parquet", where=condition)


def test_none_that_meets_it_is_an_error(pools, cli):
    assert "no record" in cli("select --target target.txt --pool pool.csv --where stars>99", status=1).err


def test_a_work_directory_is_bound_to_its_condition(pools, cli):
    select = "select --target target.txt --method ce-diff --pool pool.jsonl -k 9 --summary s.json --where stars>2"
    expected = cli(select).out
    for _ in range(2):
        assert cli(f"{select} --work-dir work").out == expected
        assert json.loads(Path("s.json").read_text())["pool"]["unmet_condition"] == 500 - len(by_sqlite("stars>2"))
    assert "--where has changed" in cli(f"{select}.5 --work-dir work", status=1).err


def test_a_fits_condition_holds_for_its_pool_alone(pools):
    fitted = Selector("ce-diff").fit(TARGET, "pool.jsonl", where="stars = 3")
    assert np.flatnonzero(fitted.weights("pool.jsonl")).tolist() == by_sqlite("stars = 3")
    assert fitted.weights("pool.csv").all()


READERS = {
    "parquet": pl.read_parquet,
    "jsonl": pl.read_ndjson,
    "csv": pl.read_csv,
    "txt": lambda name: pl.read_csv(name, separator="\t"),
}


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize(("command", "column"), [("score", "score"), ("weights", "weight")])
def test_numbers_come_with_their_ids(command, column, suffix, pools, cli, fitted, tiny_blocks):
    fitted.save("a.model")
    expected = cli(f"{command} --model a.model --pool pool.txt").numbers
    for pool in ("pool.jsonl", "pool.parquet"):
        cli(f"{command} --model a.model --pool {pool} --id-field id --id-field stars -o out.{suffix}")
        found = READERS[suffix](f"out.{suffix}")
        assert found.columns == ["id", "stars", column]
        assert found.select("id", "stars").rows() == [(row["id"], row["stars"]) for row in ROWS]
        assert np.array_equal(np.float32(found[column]), np.float32(expected))


@pytest.mark.parametrize("suffix", READERS)
def test_such_a_file_has_a_row_for_every_record_and_serves_as_saved_scores(suffix, pools, cli, fitted):
    fitted.save("a.model")
    cli(f"score --model a.model --pool pool.csv --where stars>2 --id-field code -o s.{suffix}")
    assert len(READERS[suffix](f"s.{suffix}")) == 500
    found = cli(f"select --pool pool.csv --use-scores s.{suffix} -k 20")
    assert found.out == cli("select --pool pool.csv --model a.model --where stars>2 -k 20").out


def test_ids_keep_their_values(folder, cli, fitted):
    fitted.save("a.model")
    for ids in ([2**63 + 1, 1], ['a,"b"\n', "007"], [2**53 + 1, -1]):
        write_objects("a.jsonl", [{"meta": {"id": id}, "text": ""} for id in ids])
        cli("score --model a.model --pool a.jsonl --id-field meta.id -o s.jsonl")
        assert read_objects("s.jsonl") == [{"meta.id": id, "score": None} for id in ids]


def test_each_passage_and_target_gets_the_documents_id(pools, cli):
    write_lines("other.txt", POOL[:99])
    each = "--target target.txt other.txt --each --method ce-diff"
    cli(f"score {each} --pool pool.parquet --passages 5 --id-field id -o s.parquet")
    found = pl.read_parquet("s.parquet")
    assert found.columns == ["id", "target", "other"] and len(found) > 500
    assert found["id"].unique(maintain_order=True).to_list() == [row["id"] for row in ROWS]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--id-field key", 1, "--id-field names the field 'key'"),
        ("--id-field id -o s.npy", 2, "cannot hold"),
        ("--id-field score", 2, "two columns"),
    ],
)
def test_ids_that_cannot_be_written_are_refused(options, status, message, pools, cli):
    assert message in cli(f"score --target target.txt --pool pool.jsonl {options}", status=status).err


def test_cleaning_alone_keeps_the_pools_order(folder, cli):
    pages = [" ".join(POOL[start : start + 5]) for start in range(0, 500, 5)]
    rows = [{"n": n, "text": text} for n, text in enumerate([*pages, pages[3] + " again", "", pages[50]])]
    write_objects("pages.jsonl", rows), write_lines("test.txt", [pages[7]])
    done = cli("select --pool pages.jsonl --dedup-near 0.8 --exclude test.txt --where n<>20")
    expected = [n for n in range(100) if n not in (7, 20)]
    assert [json.loads(line)["n"] for line in done.lines] == expected
    assert "score" not in done.err.lower() and "Selected 98 records" in done.err
    found = Selector().select(rows, dedup_near=0.8, exclude=[pages[7]], where="n <> 20")
    assert found.indices.tolist() == expected


@pytest.mark.parametrize("option", ["-k 5", "--threshold 0", "--weights w.txt", "--ngram-order 3", "--work-dir w"])
def test_cleaning_alone_refuses_what_needs_a_ranking(option, cli):
    assert f"{option.split()[0]} needs a --target" in cli(f"select --pool pool.txt --dedup {option}", status=2).err
    assert not Path("w").exists()
