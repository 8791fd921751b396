"""With --each, every target gets what a run with that target alone gives."""

import gzip
import json
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest
from samples import COURT, KITCHEN, SELECTOR, sentences, write_lines, write_objects

from selector import Selector, UsageError, divergence
from selector.text.features import SIZE, Features, joint_matrix, joint_record_weights
from selector.text.text import Text

GARDEN = "rose tulip soil prune weed hedge seed water shade bloom root leaf spade lawn frost moss bee vine".split()
TOPICS = {"kitchen": KITCHEN, "court": COURT, "garden": GARDEN}
TARGETS = {name: sentences(words, 120, seed) for seed, (name, words) in enumerate(TOPICS.items())}
SOUND = [line for seed, words in enumerate(TOPICS.values(), 7) for line in sentences(words, 200, seed)]
ODD = ["", "   ", "stir " * 40, "rose tulip " * 20, *TARGETS["court"][:9], *SOUND[:30], *(s + " x" for s in SOUND[:30])]
POOL = random.Random(0).sample(SOUND + ODD, len(SOUND + ODD))
EACH = "--each --target kitchen.txt court.txt garden.txt"


@pytest.fixture(autouse=True)
def files(folder):
    for name, lines in TARGETS.items():
        write_lines(f"{name}.txt", lines)
    write_lines("pool.txt", POOL)
    write_lines("test.txt", SOUND[40:60])
    write_objects("pool.jsonl", [{"text": text, "label": len(text) % 3} for text in POOL])


def read_summary(name):
    """The last digits of the effective sample size depend on the blocks in which the weights were summed."""
    return json.loads(Path(name).read_text(), parse_float=lambda text: float(f"{float(text):.9g}"))


def columns_of(lines):
    return [list(column) for column in zip(*(line.split("\t") for line in lines))]


@pytest.mark.parametrize("models", [2, 16, 17, 40])
def test_joint_weights_are_sums_over_each_records_features(models):
    rng = np.random.default_rng(models)
    weights = [rng.integers(-128, 128, SIZE, np.int8) for _ in range(models - 1)] + [np.full(SIZE, -128, np.int8)]
    matrix = joint_matrix(weights)
    for texts in ([], [""], ["a " * 1023, "b " * 1023, "", "c " * 5000, *POOL]):
        text = Text.of(texts)
        features = Features.of(text)
        records = [features.indices[start:end] for start, end in zip(features.offsets, features.offsets[1:])]
        expected = [[int(own[record].sum(dtype=int)) for record in records] for own in weights]
        assert joint_record_weights(text, matrix, models).tolist() == expected


@pytest.mark.parametrize(
    "command",
    [
        "score",
        "weights --min-ess 0.3",
        "score --method classifier --workers 1",
        "score --method ce-diff --sample-size 200 --seed 3",
        "score --method ce-diff --general test.txt",
        "score --method tfidf-cosine",
        "score --avoid test.txt",
        "weights --method ce-diff --scale sample",
        "weights --method ce-diff --rerank js --shortlist 50",
        "weights --method classifier --passages 4 --keep documents",
        "score --method classifier --passages 4",
    ],
)
def test_each_column_is_that_of_a_run_alone(cli, tiny_blocks, command):
    together = columns_of(cli(f"{command} --pool pool.txt {EACH}").lines)
    assert together == [cli(f"{command} --pool pool.txt --target {name}.txt").lines for name in TARGETS]


def test_scores_as_json_lines_have_null_for_a_blank_record(cli, tiny_blocks):
    cli(f"fit --method ce-diff {EACH} --pool pool.txt -o each.model")
    cli("score --model each.model --pool pool.txt -o scores.npy")
    cli("score --model each.model --pool pool.txt -o scores.jsonl --workers 2")
    rows = [list(json.loads(line).values()) for line in Path("scores.jsonl").read_text().splitlines()]
    spelled = np.array([[-np.inf if score is None else score for score in row] for row in rows], np.float32)
    assert np.array_equal(spelled, np.load("scores.npy")) and rows[POOL.index("")] == [None] * 3


def test_a_large_target_gets_its_own_larger_sample(cli, monkeypatch):
    monkeypatch.setattr("selector.methods.ce_diff.CrossEntropy.sample_size", 100)
    write_lines("court.txt", TARGETS["court"][:30])
    fitted = "fit --method ce-diff --pool pool.txt -o m --summary s.json"
    cli(f"{fitted} {EACH}")
    assert [own["fit"]["sampled_records"] for own in read_summary("s.json")["each"]] == [240, 100, 240]
    together = columns_of(cli("score --model m --pool pool.txt").lines)
    assert together == [cli(f"score --method ce-diff --pool pool.txt --target {name}.txt").lines for name in TARGETS]


def assert_subsets_are_those_of_runs_alone(cli, options, only_together="", suffix=".txt"):
    numbers = "--weights {0} --scores {1} --summary {2}"
    cli(f"select {options} {EACH} {only_together} -o out " + numbers.format("out", "out", "all.json"))
    summaries = read_summary("all.json")["each"]
    for name, summary in zip(TARGETS, summaries, strict=True):
        cli(f"select {options} --target {name}.txt -o one{suffix} " + numbers.format("w", "s", "one.json"))
        for alone, ending in ((f"one{suffix}", suffix), ("w", ".weights.txt"), ("s", ".scores.txt")):
            read = gzip.decompress if ending.endswith(".gz") else bytes
            assert read(Path("out", name + ending).read_bytes()) == read(Path(alone).read_bytes()) != b""
        expected = read_summary("one.json")
        assert summary == {
            "target": name,
            **{key: expected[key] for key in expected.keys() - {"seconds", "from_model", "provenance"}},
        }


@pytest.mark.parametrize(
    "options",
    [
        "",
        "-k 7",
        "--tokens 300 --order pool --workers 1",
        "--fraction 10%",
        "--threshold 0 --min-tokens 9 --exclude test.txt",
        "-k 60 --dedup",
        "-k 60 --dedup-near 0.5",
        "-k 300 --sample --replace",
        "-k 20 --cover",
        "-k 20 --rerank js",
        "-k 20 --passages 4 --keep documents",
        "-k 20 --passages 4",
    ],
)
def test_each_subset_is_that_of_a_run_alone(cli, tiny_blocks, options):
    method = "classifier" if options else "blend"
    assert_subsets_are_those_of_runs_alone(cli, f"--method {method} --pool pool.txt {options}")


def test_the_guard_against_junk_is_skipped_only_below_a_targets_own_floor(cli, tiny_blocks):
    assert_subsets_are_those_of_runs_alone(cli, "--pool pool.txt -k 5")


@pytest.mark.parametrize(
    ("options", "suffix"),
    [
        ("--pool pool.jsonl --stratify label --annotate --origin", ".jsonl"),
        ("--pool pool.txt --annotate", ".jsonl"),
        ("--pool pool.txt.gz", ".txt.gz"),
    ],
)
def test_subsets_take_the_pools_format(cli, options, suffix):
    Path("pool.txt.gz").write_bytes(gzip.compress(Path("pool.txt").read_bytes()))
    assert_subsets_are_those_of_runs_alone(cli, f"--method ce-diff -k 30 {options}", suffix=suffix)


def test_pairs(cli):
    for name, lines in {**TARGETS, "pool": POOL}.items():
        write_lines(f"{name}.de", [line[::-1] for line in lines])
    select = "select --method classifier --pool pool.txt --pool-pair pool.de -k 20"
    cli(f"{select} {EACH} --target-pair kitchen.de court.de garden.de -o out --output-pair out")
    for name in TARGETS:
        cli(f"{select} --target {name}.txt --target-pair {name}.de -o a --output-pair b")
        assert Path(f"out/{name}.txt").read_bytes() == Path("a").read_bytes()
        assert Path(f"out/{name}.pair.txt").read_bytes() == Path("b").read_bytes()


def test_a_work_directory_keeps_the_models_and_scores(cli, tiny_blocks, monkeypatch):
    options = "--method classifier --pool pool.txt"
    assert_subsets_are_those_of_runs_alone(cli, f"{options} -k 20", "--work-dir work")
    with monkeypatch.context() as patch:
        patch.setattr("selector.model.ranker.Joint.of_each", None)
        assert_subsets_are_those_of_runs_alone(cli, f"{options} -k 50 --exclude test.txt", "--work-dir work")
    assert (
        "has changed" in cli(f"score {options} --target kitchen.txt court.txt garden.txt --work-dir work", status=1).err
    )


@pytest.mark.slow
def test_ray(cli, tiny_blocks):
    pytest.importorskip("ray")
    assert_subsets_are_those_of_runs_alone(cli, "--method classifier --pool pool.txt -k 20", "--ray local --workers 2")


def test_a_model_holds_all_targets_and_serves_pipes_and_shards(cli, tiny_blocks):
    cli(f"fit --method classifier --pool pool.txt {EACH} -o all.model")
    cli("weights --model all.model --pool pool.jsonl -o w.npy")
    piped = [*SELECTOR, "select", "--model", "all.model", "-k", "9", "-o", "out"]
    subprocess.run(piped, input=Path("pool.jsonl").read_bytes(), check=True)
    for number, name in enumerate(TARGETS):
        cli(f"fit --method classifier --pool pool.txt --target {name}.txt -o one.model")
        assert np.array_equal(np.load("w.npy")[:, number], Selector.load("one.model").weights("pool.jsonl"))
        assert Path(f"out/{name}.jsonl").read_bytes() == cli("select --model one.model --pool pool.jsonl -k 9").out
    shards = [cli(f"score --model all.model --pool pool.txt --shard {number}/2").out for number in (1, 2)]
    assert all(shards) and b"".join(shards) == cli("score --model all.model --each --pool pool.txt").out


def test_python():
    together = Selector("classifier").fit(TARGETS, POOL, each=True)
    assert together.targets == list(TARGETS)
    (scores, weights), subsets = together.score_and_weigh(POOL), together.select_each(POOL, k=12, dedup=True)
    for number, (name, target) in enumerate(TARGETS.items()):
        alone = Selector("classifier").fit(target, POOL)
        assert np.array_equal(scores[:, number], alone.score(POOL))
        assert np.array_equal(weights[:, number], alone.weights(POOL))
        subset = alone.select(POOL, k=12, dedup=True)
        assert np.array_equal(subsets[name].indices, subset.indices)
        assert subsets[name].summary | {"provenance": None} == subset.summary | {"provenance": None}
    assert np.array_equal(together.score(POOL[:1]), scores[:1]) and together.weights([]).shape == (0, 3)
    for call in (lambda: together.select(POOL, k=1), lambda: subsets["court"].write("x", dropped="d")):
        with pytest.raises(UsageError, match="each"):
            call()


def test_shares_score_as_their_targets_do_alone():
    shared = Selector("classifier").fit(list(TARGETS.values()), POOL, share=[1, 0.001, 0.001]).select(POOL, k=30)
    assert set(shared.indices) == set(Selector("classifier").fit(TARGETS["kitchen"], POOL).select(POOL, k=30).indices)


@pytest.mark.parametrize(
    ("paths", "given", "names"),
    [
        (["t/b.txt", "t/a.v2.txt"], "t", ["a.v2", "b"]),
        (["t/b.txt", "t/a.txt"], ["t/b.txt", "t/a*"], ["b", "a"]),
        (["t/x/train.txt", "t/y/train.txt"], "t/*/train.txt", ["x-train", "y-train"]),
        (["t/a.txt", "t/a.text"], [Path("t/a.txt"), Path("t/a.text")], ["1-a", "2-a"]),
        ([], [TARGETS["court"], "garden.txt"], ["target-1", "garden"]),
    ],
)
def test_names(paths, given, names):
    for path in paths:
        write_lines(path, TARGETS["court"])
    assert Selector("tvo").fit(given, POOL, each=True).targets == names


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"select {EACH}", "--output names a folder"),
        (f"select {EACH} -o out.txt", "--output names a folder"),
        (f"select {EACH} -o out --weights w.npy", "--weights names a folder"),
        (f"select {EACH} -o out --report r.html", "--report is for one target"),
        (f"select {EACH} -o out --sizes", "--sizes is for one target"),
        (f"select {EACH} -o out --dropped d.jsonl", "--dropped is for one target"),
        (f"select {EACH} -o .", "is an input"),
        (f"select {EACH} -o out --use-scores pool.txt -k 1", "cannot be combined"),
        (f"score {EACH} --share 1", "cannot be combined"),
        (f"score {EACH} --target-pair court.txt", "one --target-pair for each"),
        (f"fit {EACH} -o m --arpa lms", "--arpa is for one target"),
        ("score --each", "needs a --target"),
        ("score --each --model one.model", "fitted without --each"),
        ("select --model all.model -o out --use-scores pool.txt -k 1", "cannot be combined"),
        ("schedule --model all.model --epochs 2 -o out", "takes one target"),
        ("explain --model all.model --text stir", "no --each"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(cli, command, message):
    Selector("tvo").fit(TARGETS, POOL, each=True).save("all.model")
    Selector("tvo").fit(TARGETS["court"], POOL).save("one.model")
    before = set(Path().iterdir())
    assert message in cli(f"{command} --pool pool.txt", status=2).err
    assert set(Path().iterdir()) == before


def test_messages_name_their_target(cli):
    assert "for court: only" in cli(f"select --method tvo --pool pool.txt {EACH} -k 10k -o out").err
    write_lines("court.txt", [])
    assert "for court: the target is empty" in cli(f"score --method tvo --pool pool.txt {EACH}", status=1).err


def test_a_target_cannot_name_a_file_outside_the_folder(cli):
    Selector("tvo").fit({"../x": TARGETS["court"]}, POOL, each=True).save("m")
    assert "cannot give its name" in cli("select --model m --pool pool.txt -k 1 -o out", status=2).err


def test_divergence_gives_each_targets_own_table(cli):
    write_lines("court.txt", TARGETS["court"][:60])
    sources = ["pool.txt", "test.txt"]
    together = divergence.table([f"{name}.txt" for name in TARGETS], sources, ["js", "kl"], each=True)
    alone = [
        row | {"target": name} for name in TARGETS for row in divergence.table(f"{name}.txt", sources, ["js", "kl"])
    ]
    assert together == alone
    header, *rows = (line.split() for line in cli(f"divergence {EACH} --measure js --source", *sources).lines)
    assert header[-3:] == [*sources, "(floor)"] and [row[0] for row in rows] == list(TARGETS)
    assert [float(row[1]) for row in rows] == pytest.approx([own["measures"]["js"] for own in alone[::2]], abs=0.006)
    cli(f"divergence {EACH} --matrix --source pool.txt", status=2)
