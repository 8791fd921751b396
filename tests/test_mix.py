"""`selector mix`."""

import json
import re
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from samples import COURT, KITCHEN, read_lines, read_objects, sentences, snapshot, write_lines, write_objects
from scipy.optimize import minimize_scalar

import selector
from selector.divergence.mix import shares_of

SEA = "wave tide hull mast anchor sail reef gull harbour storm deck oar".split()
MIX = "mix --target wanted.txt --source kitchen.txt court.jsonl sea.txt"


def tokens(lines):
    return sum(len(line.split()) for line in lines)


@pytest.fixture
def planted(folder):
    """Return the share of the target's tokens that is from each source. The court's records are three times as long."""
    parts = sentences(KITCHEN, 210, 1), sentences(COURT, 90, 2), []
    court = sentences(COURT, 1200, 4)
    write_lines("wanted.txt", sum(parts, []))
    write_lines("kitchen.txt", sentences(KITCHEN, 1000, 3))
    write_objects("court.jsonl", [{"text": " ".join(court[at : at + 3])} for at in range(0, 1200, 3)])
    write_lines("sea.txt", sentences(SEA, 3000, 5))
    return np.array(list(map(tokens, parts))) / tokens(sum(parts, []))


def test_a_planted_mixture_is_found_within_its_intervals(cli, planted):
    found = json.loads(cli(f"{MIX} --json").out)
    assert [each["source"] for each in found] == ["kitchen.txt", "court.jsonl", "sea.txt"]
    assert [each["weight"] for each in found] == pytest.approx(planted, abs=0.01)
    assert all(each["low"] <= share <= each["high"] < each["low"] + 0.25 for each, share in zip(found, planted))
    assert found == selector.mix("wanted.txt", ["kitchen.txt", "court.jsonl", "sea.txt"], workers=1)


def test_em_finds_scipys_optimum_and_the_interval_is_the_binomial_one():
    rng = np.random.default_rng(0)
    points = np.where(rng.random(2000) < 0.3, 0, 1.5) + rng.normal(size=2000)
    logs, ones = -((points[:, None] - [0, 1.5]) ** 2) / 2, np.ones(2000)
    best = minimize_scalar(lambda share: -np.log(np.exp(logs) @ [share, 1 - share]).sum(), bounds=(0, 1)).x
    assert shares_of(logs / np.log(2), ones, np.arange(2000), 0).weights[0] == pytest.approx(best, abs=1e-4)
    sure = shares_of(-99.0 * np.eye(2)[(np.arange(2000) < 600).astype(int)], ones, np.arange(2000), 0)
    assert sure.high[0] - sure.low[0] == pytest.approx(2 * 1.96 * np.sqrt(0.3 * 0.7 / 2000), rel=0.2)


def test_a_source_gains_nothing_from_holding_the_target(cli, planted):
    write_lines("sea.txt", read_lines("sea.txt") + read_lines("wanted.txt"))
    assert [each["weight"] for each in json.loads(cli(f"{MIX} --json").out)] == pytest.approx(planted, abs=0.01)


def test_the_printed_forms_give_those_shares_of_the_tokens(cli, planted):
    import datasets

    Path("kitchen.txt").rename("my $kitchen.txt")
    *_, megatron, interleave = cli(
        "mix --target wanted.txt --source", "my $kitchen.txt", "court.jsonl", "sea.txt"
    ).lines
    words = shlex.split(megatron.partition("--data-path ")[2])
    assert words[1::2] == ["my $kitchen", "court"] and list(map(float, words[::2])) == pytest.approx(
        planted[:2], abs=0.01
    )
    texts = read_lines("my $kitchen.txt"), [each["text"] for each in read_objects("court.jsonl")], read_lines("sea.txt")
    parts = [datasets.Dataset.from_dict({"text": own, "source": [n] * len(own)}) for n, own in enumerate(texts)]
    drawn = datasets.interleave_datasets(parts, json.loads(re.search(r"\[.*\]", interleave)[0]), seed=0)[:]
    sizes = np.bincount(drawn["source"], [len(text.split()) for text in drawn["text"]], 3)
    assert sizes / sizes.sum() == pytest.approx(planted, abs=0.04)


def test_the_mixture_has_each_sources_best_records_in_its_own_format(cli, planted):
    found = json.loads(cli(f"{MIX} --tokens 4000 --method ce-diff -o out --json").out)
    assert sorted(path.name for path in Path("out").iterdir()) == ["1-kitchen.txt", "2-court.jsonl", "_mix.json"]
    manifest = json.loads(Path("out/_mix.json").read_text())
    assert manifest[0].pop("provenance") and manifest == found and found[2]["written"] is None
    for entry, share in zip(found[:2], planted):
        written = entry["written"]
        best = cli(f"select --target wanted.txt --pool {entry['source']} --method ce-diff --tokens {written['tokens']}")
        assert Path("out", written["file"]).read_bytes() == best.out and len(best.lines) == written["records"]
        assert written["tokens"] == pytest.approx(4000 * share, abs=80)
    assert sum(entry["written"]["tokens"] for entry in found[:2]) <= 4000


@pytest.mark.parametrize(
    ("budget", "epochs", "said"), [(20_000, 1, "others give more"), (90_000, 2, "has only"), (30_000, 3, "")]
)
def test_no_record_is_repeated_more_than_allowed(cli, planted, budget, epochs, said):
    outcome = cli(f"{MIX} --tokens {budget} --max-epochs {epochs} --method ce-diff -o out")
    assert said in outcome.err and ("too small for its share" in outcome.err) == bool(said)
    kitchen, court = read_lines("out/1-kitchen.txt"), [each["text"] for each in read_objects("out/2-court.jsonl")]
    assert max(Counter(kitchen + court).values()) <= epochs and set(kitchen) == set(read_lines("kitchen.txt"))
    whole = tokens(read_lines("kitchen.txt") + [each["text"] for each in read_objects("court.jsonl")])
    assert 0 <= min(budget, epochs * whole) - tokens(kitchen + court) < 70


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{MIX} --tokens 9", "give both"),
        (f"{MIX} -o out", "give both"),
        (f"{MIX} --max-epochs 2", "is for writing"),
        (f"{MIX} --method tvo", "is for writing"),
        (f"{MIX} --tokens 9 -o .", "holds other files"),
        (f"{MIX} --tokens 9 -o out --max-epochs 0", "must be from 1"),
        ("mix --target wanted.txt --source sea.txt", "two or more"),
    ],
)
def test_refusals_change_nothing(cli, planted, command, message):
    before = snapshot()
    assert message in cli(command, status=2).err and snapshot() == before


def test_repeated_records_do_not_lower_a_sources_share():
    """Half of the lines have a word that no other line has."""
    rng = np.random.default_rng(0)
    kitchen, court = (
        [f"{line} w{rng.integers(10**9)}" for line in sentences(words, 500, 1)] for words in (KITCHEN, KITCHEN[:16])
    )
    plain, repeated = (selector.mix(kitchen[:100] + court[:100], [kitchen[100:] * n, court[100:]]) for n in (1, 3))
    assert repeated[0]["weight"] == pytest.approx(plain[0]["weight"], abs=0.01)


def test_what_long_records_leave_of_a_quota_goes_to_the_next_source(cli, planted):
    lines = read_lines("kitchen.txt")
    write_lines("all.a", [" ".join(lines[start : start + 200]) for start in range(0, len(lines) - 199, 200)])
    write_lines("all.b", [each["text"] for each in read_objects("court.jsonl")])
    outcome = cli("mix --target wanted.txt --source all.a all.b --tokens 1000 --method tvo -o out")
    assert "all.a has such long records" in outcome.err and re.search(
        r"--data-path \S+ all.a \S+ all.b", outcome.out.decode()
    )
    [written] = Path("out").glob("*.txt")
    assert 950 < tokens(read_lines(written)) <= 1000
