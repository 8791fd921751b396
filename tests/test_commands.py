"""Whatever a command does, Python can, with the same bytes."""

import json
from pathlib import Path

import numpy as np
import pytest
from samples import POOL, TARGET, read_lines

import selector
from selector import Corpus, Selector, divergence

BOTH = "--target target.txt --pool pool.txt --method ce-diff"
KEYWORDS = {"target": "target.txt", "pool": "pool.txt", "method": "ce-diff"}


@pytest.fixture
def fitted(folder):
    return Selector("ce-diff").fit("target.txt", "pool.txt")


def test_a_function_takes_texts_and_returns_the_summary_that_the_command_writes(cli):
    printed = cli(f"select {BOTH} -k 30 --weights cli.npy --summary s.json")
    summary = selector.select(target=TARGET, pool=POOL, method="ce-diff", k=30, output="o.txt", weights="own.npy")
    assert read_lines("o.txt") == printed.lines
    assert Path("own.npy").read_bytes() == Path("cli.npy").read_bytes()
    summary["accounts"]["files"][0]["file"] = "pool.txt"
    of_the_run = {"seconds": 0, "provenance": None}
    assert summary | of_the_run == json.loads(Path("s.json").read_text()) | of_the_run
    assert str(summary).splitlines()[1:] == printed.err.splitlines()[1:]


def test_both_scales_of_weights_are_to_be_had_from_both(cli, fitted):
    fitted.save("m")
    half = POOL[:250]
    Path("half.txt").write_text("\n".join(half))
    on_records, on_sample = (fitted.weights(half, scale=scale) for scale in ("records", "sample"))
    assert on_records.mean() == pytest.approx(1) and on_sample.mean() != pytest.approx(1)
    assert (np.float32(cli("weights --model m --pool half.txt").numbers) == on_sample).all()
    assert (np.float32(cli("weights --model m --pool half.txt --scale records").numbers) == on_records).all()
    assert (np.float32(cli(f"weights {BOTH}").numbers) == fitted.weights("pool.txt", scale="records")).all()


def test_shards_write_what_the_command_does_and_join_into_the_whole(cli, fitted, tiny_blocks):
    fitted.save("m")
    joined = []
    for shard in ("1/2", "2/2"):
        lines = cli(f"select --model m --pool pool.txt --shard {shard} --threshold 0 --weights cli.txt").lines
        Selector.load("m", shard=shard).select("pool.txt", threshold=0).write("o.txt", weights="own.txt")
        assert lines and read_lines("o.txt") == lines and read_lines("own.txt") == read_lines("cli.txt")
        joined += read_lines("own.txt")
    assert (np.float32(joined) == fitted.select("pool.txt", threshold=0, scale="sample").weights).all()


def test_reports_and_pictures(fitted):
    best = fitted.select(POOL, k=20)
    best.write("o.txt", report="best.html")
    selector.compare("target.txt", "pool.txt", ["tvo"], report="compare.html")
    divergence.table(TARGET, [POOL], ["js"], heatmap="table.svg")
    divergence.cluster(POOL, lexical=True, clusters=2, picture="map.svg")
    page = Path("best.html").read_text()
    assert "Selected 20 records" in page and "perplexity is lowest" in page and POOL[best.indices[0]] in page
    assert "Best: " in Path("compare.html").read_text()
    assert all("<svg" in Path(name).read_text() for name in ("table.svg", "map.svg"))


def test_a_work_directorys_model_is_a_model_file(cli):
    expected = cli(f"score {BOTH} --work-dir work").out
    assert cli("score --model work/model --pool pool.txt").out == expected


def test_results_say_what_they_are(fitted):
    assert repr(Selector()) == "<Selector 'blend', not fitted>"
    assert repr(fitted) == "<Selector 'ce-diff', fitted>"
    assert repr(fitted.select("pool.txt", k=5)) == "<Selection of 5 of the 500 records of pool.txt>"
    assert repr(Corpus("pool.txt", field="body")) == "Corpus('pool.txt', field='body')"
