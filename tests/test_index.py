"""`selector index`, and selections that search it."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import POOL, TARGET, read_lines, snapshot, write_lines, write_objects

import selector
from selector import Selector
from selector.encoders.encoder import DEFAULT_ENCODER, Encoder, unit
from selector.encoders.network import Network
from selector.indexes.build import Embedding
from selector.indexes.scores import IndexScores
from selector.indexes.store import Index
from selector.text.text import Text

pytestmark = pytest.mark.slow

WIDTH = 24


def clustered(count, seed, clusters=range(20)):
    """Records with a vector near one of twenty centres, and texts of several lengths that say nothing about it."""
    centres, rng = np.random.default_rng(0).normal(size=(20, WIDTH)), np.random.default_rng(seed)
    kinds = rng.choice(clusters, count)
    vectors = centres[kinds] + 0.6 * rng.normal(size=(count, WIDTH)) + 1
    return [
        {"text": f"record {seed} {number}" + " x" * (number % 5), "kind": int(kind), "vec": vector.round(4).tolist()}
        for number, (kind, vector) in enumerate(zip(kinds, vectors))
    ]


RECORDS, WANTED = clustered(600, 1), clustered(40, 2, [3])
INDEX = "index --pool pool.jsonl --vector-field vec -o idx"
SELECT = "select --index idx --target target.jsonl"


@pytest.fixture
def given(folder):
    write_objects("pool.jsonl", RECORDS)
    write_objects("target.jsonl", WANTED)


@pytest.fixture
def embedded(monkeypatch):
    """The texts that have been through the network."""
    texts, original = [], Network.sum_over
    monkeypatch.setattr(Network, "sum_over", lambda *args: texts.extend(args[1]) or original(*args))
    return texts


def kinds(outcome):
    return [json.loads(line)["kind"] for line in outcome.lines]


def test_an_index_gives_what_a_scan_does_and_embeds_only_the_target(cli, embedded):
    write_lines("parts/a.txt", ["", *POOL[:70], POOL[3]])
    write_lines("parts/b.txt", POOL[70:150], end="\r\n")
    write_lines("target.txt", TARGET[:30])
    assert "Indexed 152 records" in cli("index --pool parts -o idx").err
    for method in ("bert-cosine", "bert-cosine --centroid --layers all", "bert-classifier"):
        expected = cli(f"score --target target.txt --pool parts --method {method} --cache cache").numbers
        embedded.clear()
        assert cli(f"score --target target.txt --index idx --method {method}").numbers == pytest.approx(
            expected, abs=5e-3
        )
        assert sorted(embedded) == sorted(TARGET[:30])
    scanned = cli("select --target target.txt --pool parts --method bert-cosine -k 25 --order pool --cache cache")
    assert cli("select --target target.txt --index idx -k 25 --order pool").out == scanned.out
    cli("fit --target target.txt --index idx -o model")
    assert cli("select --model model --pool parts -k 25 --order pool --cache cache").out == scanned.out
    assert "weights, prompt or layers" in cli("select --target target.txt --index idx --prompt a:", status=1).err


@pytest.mark.parametrize(
    "how",
    [
        "",
        "-k 20",
        "--fraction 3%",
        "--tokens 90",
        "-k 20 --min-tokens 4 --dedup --dropped dropped",
        "-k 20 --exclude target.jsonl --dedup-near 0.9",
        "-k 20 --method bert-classifier --sizes",
        "-k 20 --per-example --weights weights --annotate",
    ],
)
def test_given_vectors_serve_every_budget_and_filter(cli, given, how):
    cli(INDEX)
    chosen = kinds(cli(f"{SELECT} {how}"))
    assert len(chosen) >= 10 and np.mean(np.equal(chosen, 3)) >= 0.9


def test_the_other_commands_and_python_take_an_index(cli, given):
    selector.index(pool="pool.jsonl", vector_field="vec", output="idx")
    scores = cli("score --index idx --target target.jsonl").numbers
    assert np.mean(cli("weights --index idx --target target.jsonl").numbers) == pytest.approx(1, abs=1e-4)
    assert len(set(kinds(cli(f"{SELECT} -k 40 --stratify kind --equal-strata")))) == 20
    fitted = Selector("bert-cosine").fit("target.jsonl", "pool.jsonl", index="idx")
    assert fitted.score("pool.jsonl") == pytest.approx(scores, abs=1e-6)
    assert Selector("bert-cosine").fit(WANTED, index="idx").score(Path("pool.jsonl")) == pytest.approx(scores, abs=1e-6)
    assert fitted.select("pool.jsonl", k=9).indices.tolist() == np.argsort(scores)[:-10:-1].tolist()
    cli("fit --index idx --target target.jsonl -o model")
    assert cli("score --model model --index idx").numbers == scores
    assert "cannot score other text" in cli("score --model model --pool pool.txt", status=2).err
    cli("schedule --model model --index idx --epochs 2 -o epochs")
    cli("select --model model --index idx -k 9 -o subset/")
    assert len(read_lines("epochs/epoch-01.jsonl")) == 300 and len(read_lines("subset/pool.jsonl")) == 9


def test_formats_hold_the_same_vectors(cli, given, tiny_blocks):
    pq.write_table(pa.Table.from_pylist(RECORDS), "pool.parquet", row_group_size=70)
    with open("pool.csv", "w", newline="") as file:
        csv.writer(file).writerows([["body", "Vec"], *([each["text"], each["vec"]] for each in RECORDS)])
    expected = unit(np.array([each["vec"] for each in RECORDS]))
    for number, pool in enumerate(["pool.jsonl", "pool.parquet", "pool.csv --field body"]):
        cli(f"index --pool {pool} --vector-field vec -o {number}")
        assert Index.open(str(number)).vectors(np.arange(600)) == pytest.approx(expected, abs=1e-3)
    assert len(cli("select --index 2 --target target.jsonl --target-field text -k 5").lines) == 6


@pytest.mark.parametrize("vector", [None, [], [1, 2], [0] * WIDTH, ["1"] * WIDTH, "NaN", [1e999] * WIDTH])
def test_a_bad_vector_is_named_or_skipped(cli, given, vector):
    write_objects("pool.jsonl", [*RECORDS[:5], {"text": "bad", "vec": vector}, *RECORDS[5:]])
    assert "line 6: 'vec' must hold a list of 24 finite numbers" in cli(INDEX, status=1).err
    assert "1 bad" in cli(f"{INDEX} --on-error skip").err
    scores = np.array(cli("score --index idx --target target.jsonl").numbers)
    assert len(scores) == 601 and np.flatnonzero(np.isinf(scores)).tolist() == [5]
    assert set(kinds(cli(f"{SELECT} -k 9"))) == {3}


def test_the_encoder_that_made_the_vectors_embeds_the_target(cli):
    vectors = Encoder.asked({}).vectors(Text.of(POOL[:60])).tolist()
    write_objects("pool.jsonl", [{"text": text, "vec": vector} for text, vector in zip(POOL, vectors)])
    write_objects("other.jsonl", [{"text": text, "vec": vector[::-1]} for text, vector in zip(POOL, vectors)])
    cli(f"{INDEX} --encoder {DEFAULT_ENCODER}")
    both = [
        cli(f"score --target target.txt --method bert-cosine --centroid {pool}").numbers
        for pool in ("--index idx", "--pool pool.jsonl")
    ]
    assert both[0] == pytest.approx(both[1], abs=2e-3)
    refused = cli(f"index --pool other.jsonl --vector-field vec -o other --encoder {DEFAULT_ENCODER}", status=1)
    assert "does not give the vectors" in refused.err


def test_a_stopped_run_goes_on_and_gives_the_same_files(cli, given, tiny_blocks, monkeypatch):
    cli("index --pool pool.jsonl --vector-field vec -o whole --workers 3")
    saved, save = [], Embedding.rows

    def counted(embedding, batch):
        if len(saved) == stop_at:
            raise KeyboardInterrupt
        saved.append(len(batch))
        return save(embedding, batch)

    monkeypatch.setattr(Embedding, "rows", counted)
    stop_at = 40
    cli(f"{INDEX} --workers 1", status=130)
    assert "unfinished" in cli(SELECT, status=1).err
    stop_at = None
    assert "Going on" in cli(INDEX).err and sum(saved) == 600
    assert {path.name: path.read_bytes() for path in Path("idx").iterdir()} == {
        path.name: path.read_bytes() for path in Path("whole").iterdir()
    }
    assert "complete already" in cli(INDEX).err and sum(saved) == 600


def test_a_changed_pool_is_noticed_and_a_moved_one_can_be_named(cli, given):
    write_objects("pool/a.jsonl", RECORDS)
    cli("index --pool pool --vector-field vec -o idx")
    expected = cli(f"{SELECT} -k 9").out
    os.rename("pool", "moved")
    assert "give its place as --pool" in cli(SELECT, status=1).err
    assert cli(f"{SELECT} -k 9 --pool moved").out == expected
    os.rename("moved", "pool")
    assert "another --field" in cli(f"{SELECT} --field kind", status=2).err
    write_objects("pool/b.jsonl", RECORDS[:1])
    assert "the number of the pool's files has changed" in cli(SELECT, status=1).err
    os.remove("pool/b.jsonl")
    write_objects("pool/a.jsonl", [*RECORDS[:300], RECORDS[301], RECORDS[300], *RECORDS[302:]])
    for command in (SELECT, "index --pool pool --vector-field vec -o idx"):
        assert "a.jsonl (file 1 of the pool) has changed" in cli(command, status=1).err


@pytest.mark.parametrize("damage", ["cut", "flipped", "gone"])
def test_damage_to_any_file_is_noticed(cli, given, damage):
    cli(INDEX)
    for path in [path for path in Path("idx").iterdir() if path.stat().st_size]:
        data, middle = path.read_bytes(), path.stat().st_size // 2
        path.write_bytes(data[:middle] + (b"7" * 40 + data[middle + 40 :] if damage == "flipped" else b""))
        if damage == "gone":
            path.unlink()
        said = cli(f"{SELECT} -k 600", status=1).err
        assert "damaged" in said or "not an index" in said, path
        if damage == "cut":
            assert "damaged" in cli(INDEX, status=1).err
        path.write_bytes(data)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{SELECT} --method blend", "serves bert-cosine and bert-classifier"),
        (f"{SELECT} --each -k 5 -o each", "takes one --target"),
        (f"{SELECT} --work-dir work", "no scan to keep"),
        (f"{SELECT} --passages 9", "cannot be combined"),
        (f"{SELECT} --per-example --centroid", "without --centroid"),
        (f"{SELECT} --per-example --cover", "cannot be combined"),
        (f"{SELECT} -o idx/vectors.npy", "is an input"),
        ("select --index idx --target target.txt", "plain text"),
        ("select --pool pool.txt --target target.txt --per-example", "needs --index"),
        ("index --pool idx -o idx/inner", "outside the pool's folder"),
        ("index --pool pool.jsonl -o -", "standard output"),
        (f"{INDEX} --summary idx/summary.json", "another place"),
        (f"{SELECT} --device cpu", "no encoder runs"),
        ("index --pool pool.jsonl --vector-field vec -o .", "holds other files"),
        ("index --pool pool.jsonl --vector-field vec -o other --device cpu", "needs the --encoder"),
    ],
)
def test_refusals_change_nothing(cli, given, command, message):
    cli(INDEX)
    before = snapshot()
    assert message in cli(command, status=2).err
    assert snapshot() == before


def test_target_records_that_differ_only_in_their_vectors_are_refused(cli, given):
    cli(INDEX)
    write_objects("target.jsonl", [each | {"text": "a photo"} for each in WANTED])
    assert "same text but another vector" in cli(SELECT, status=1).err


def test_pool_records_with_one_text_keep_their_own_vectors(cli, given):
    write_objects("pool.jsonl", [each | {"text": f"photo {row // 3}"} for row, each in enumerate(RECORDS)])
    cli(INDEX)
    index = Index.open("idx")
    assert index.rows_of(np.array(index.records["identity"])).tolist() == list(range(600))
    write_objects("pool.jsonl", [each | {"text": "a photo"} for each in RECORDS])
    cli("index --pool pool.jsonl --vector-field vec -o same")
    assert "one text but different vectors" in cli("select --index same --target target.jsonl", status=1).err


def test_a_long_record_of_few_tokens_and_a_bad_first_vector_do_no_harm(cli, given):
    long = RECORDS[0] | {"text": " ".join(f"{'மரம்' * 5}{number}" for number in range(800))}
    write_objects("pool.jsonl", [{"text": "bad", "vec": [1, 2]}, long, *RECORDS])
    assert "1 bad" in cli(f"{INDEX} --on-error skip").err
    assert set(kinds(cli(f"{SELECT} -k 9"))) == {3}


@pytest.mark.parametrize(("how", "least_tokens"), [("-k 70", 1), ("-k 590", 1), ("-k 70 --min-tokens 6", 6)])
def test_examples_take_turns_as_a_plain_twin_has_them(cli, given, how, least_tokens):
    write_objects("target.jsonl", [*WANTED[:9], *clustered(1, 3, [7])])
    cli(INDEX)
    cli("fit --index idx --target target.jsonl -o model")
    scorer = Selector.load("model")._state.model.first_scorer().main
    cosines = scorer.target.vectors @ scorer.directions(Index.open("idx").vectors(np.arange(600))).T
    left, expected = {row for row, each in enumerate(RECORDS) if len(each["text"].split()) >= least_tokens}, []
    for turn in range(int(how.split()[1])):
        expected.append(max(sorted(left), key=cosines[turn % 10].__getitem__))
        left.remove(expected[-1])
    chosen = cli(f"select --model model --index idx --per-example --scores scores {how}")
    assert list(map(json.loads, chosen.lines)) == [RECORDS[row] for row in expected]
    scores = np.array(cli("score --model model --index idx").numbers)
    assert np.loadtxt("scores") == pytest.approx(scores[expected], abs=1e-5)
    assert kinds(chosen)[9] == 7 and 7 not in kinds(cli("select --model model --index idx -k 20"))


@pytest.mark.parametrize("method", ["bert-cosine", "bert-cosine --centroid", "bert-classifier"])
def test_a_compressed_index_finds_the_best_without_scoring_the_rest(cli, given, monkeypatch, method):
    monkeypatch.setattr("selector.indexes.store.EXACT_UP_TO", 1000)
    monkeypatch.setattr("selector.indexes.scores.SPARE_CANDIDATES", 100)
    records = clustered(8000, 1)
    write_objects("pool.jsonl", [{"text": "", "vec": records[0]["vec"]}, *records])
    write_objects("target.jsonl", clustered(100, 2, [3, 4, 5]))
    assert "compressed" in cli(INDEX).err
    cli(f"fit --index idx --target target.jsonl -o model --method {method} --sample-size 2000")
    exact = np.array(cli("score --model model --index idx").numbers[1:])
    ranked = [records[row]["text"] for row in np.argsort(-exact, kind="stable")]
    scored, scores = [], IndexScores._scores
    monkeypatch.setattr(IndexScores, "_scores", lambda self, rows: scored.append(len(rows)) or scores(self, rows))
    for budget in ("-k 200", "--tokens 1000", f"--threshold {np.sort(exact)[-200]}"):
        scored.clear()
        chosen = [json.loads(line)["text"] for line in cli(f"select --model model --index idx {budget}").lines]
        assert 190 <= len(chosen) <= 210 and np.isin(chosen, ranked[: len(chosen)]).mean() >= 0.95
        assert sum(scored) < 3000


def test_a_newer_format_is_refused(cli, given):
    cli(INDEX)
    shutil.copy("idx/index.json", "old")
    Path("idx/index.json").write_text(Path("old").read_text().replace('"version": 1', '"version": 99'))
    assert "newer selector" in cli(SELECT, status=1).err
