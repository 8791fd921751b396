import json
import logging
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import COURT, KITCHEN, POOL, TARGET, read_lines, sentences, write_lines

import selector
from selector import Selector, Summary, UsageError
from selector.evaluation.heldout import HeldOut
from selector.text.language_models import estimate
from selector.text.text import Text

SIZES = "select --target target.txt --pool pool.txt --method ce-diff -o out.txt --summary summary.json --sizes"
LINES = st.lists(st.lists(st.sampled_from("abcdefg"), min_size=1, max_size=6).map(" ".join), min_size=1, max_size=40)


def table(cli, more=""):
    cli(f"{SIZES} {more}")
    return json.loads(Path("summary.json").read_text())["sizes"]


def marked(rows, mark):
    (row,) = [row for row in rows if mark in row["marks"]]
    return row


@settings(max_examples=60)
@given(LINES, LINES, st.sampled_from([3, 20, 1000]))
def test_perplexity_in_parts_is_that_of_the_whole_model(subset, heldout, part_tokens):
    words, held = Text.of(subset).words, Text.of(heldout).words
    measured = HeldOut(held, Text.of(["a b x"]).words)
    (model,) = estimate([words], measured.vocabulary, 3)
    expected = 2 ** (-model.table().sum_ngrams(held, 3).sum() / len(held.hashes))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("selector.evaluation.heldout.PART_TOKENS", part_tokens)
        assert measured.perplexity(measured.numbered(words))["value"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("fitting", "filters", "cap"),
    [
        ({"method": "ce-diff"}, {}, 10_000_000),
        ({"method": "ce-diff"}, {"dedup": True, "min_tokens": 9}, 10_000_000),
        ({"method": "tvo"}, {}, 3000),  # many ties, and a pool that is larger than the part measured
        ({"method": "ce-diff", "rerank": "tvo"}, {}, 10_000_000),
    ],
)
def test_each_threshold_gives_its_row(folder, monkeypatch, fitting, filters, cap):
    monkeypatch.setattr("selector.evaluation.sizes.CURVE_TOKENS", cap)
    write_lines("pool.txt", POOL + POOL[:150])
    fitted = Selector(**fitting).fit("target.txt", "pool.txt")
    chosen = fitted.select("pool.txt", k=37, **filters)
    chosen.write("out.txt", sizes=True)
    rows = chosen.summary["sizes"]
    assert marked(rows, "selected")["records"] == 37
    assert marked(rows, "cutoff")["records"] == len(fitted.select("pool.txt", **filters))
    cuts = [row for row in rows if row["threshold"] is not None]
    assert len(cuts) >= 3 and max(row["tokens"] for row in rows) <= cap
    for row in cuts:
        fitted.select("pool.txt", threshold=row["threshold"], order="rank", **filters).write("again.txt")
        lines = read_lines("again.txt")
        assert (len(lines), len(" ".join(lines).split()), lines[-1]) == (row["records"], row["tokens"], row["example"])


def test_perplexity_is_what_a_user_would_get_by_holding_out_the_last_fifth(cli):
    rows = table(cli)
    best = marked(rows, "lowest_perplexity")
    assert best["perplexity"]["value"] == min(row["perplexity"]["value"] for row in rows)
    assert 50 < best["records"] < 200  # the pool has 100 of the target's kind
    selector.select(target=TARGET[:160], pool="pool.txt", method="ce-diff", tokens=best["tokens"], output="own.txt")
    (own,) = selector.evaluate(TARGET[160:], "pool.txt", ["own.txt"])
    assert best["perplexity"] == pytest.approx(own["measures"]["perplexity"])


def test_the_table_is_the_same_from_a_work_directory_a_pipe_and_any_workers(cli, tiny_blocks):
    rows = table(cli)
    assert table(cli, "--work-dir work --workers 1") == table(cli, "--work-dir work --workers 3") == rows
    piped = selector.select(target="target.txt", pool=iter(POOL), method="ce-diff", output="o.txt", sizes=True)
    assert piped["sizes"] == rows


def test_the_table_is_of_the_records_that_a_test_set_leaves(cli):
    write_lines("test.txt", POOL[:250])
    left = len(cli(f"{SIZES.split(' -o')[0]} --fraction 1 --exclude test.txt").lines)
    assert 0 < max(row["records"] for row in table(cli, "-k 20 --exclude test.txt")) == left <= 250


def test_a_subset_that_no_threshold_gives_has_none(cli):
    own = marked(table(cli, "--sample -k 80"), "selected")
    assert (own["records"], own["threshold"], own["perplexity"]) == (80, None, None)


def test_without_text_to_hold_out_there_is_no_perplexity(cli, caplog):
    cli("fit --target target.txt --pool pool.txt --method ce-diff -o model")
    assert "Perplexity needs a --target" in cli("select --model model --pool pool.txt --sizes").err
    with caplog.at_level(logging.WARNING):
        summary = selector.select(target=TARGET, pool=POOL + TARGET, method="ce-diff", k=9, output="o.txt", sizes=True)
    assert not any(row["perplexity"] for row in summary["sizes"])
    assert caplog.text.count("copies of the target") == 1


@pytest.mark.parametrize(("tokens", "is_said"), [(182_815, True), (12_000, False)])
def test_the_summary_says_when_the_cutoff_is_far_from_the_best_size(tokens, is_said):
    def row(tokens, threshold, perplexity, *marks):
        numbers = {"records": tokens // 10, "tokens": tokens, "threshold": threshold}
        return numbers | {"perplexity": {"value": perplexity}, "example": "\x1b[2J\nbell", "marks": marks}

    rows = [row(9170, 0.8, 900, "cutoff"), row(tokens, 0.25, 400, "lowest_perplexity"), row(10**6, -1, 500)]
    printed = str(Summary(settings={}, sizes=rows))
    assert ("keeps 9,170 tokens" in printed) == ("take --threshold 0.25" in printed) == is_said
    assert "\x1b" not in printed and len(printed.splitlines()) == 4 + is_said


def test_a_report_with_shares_gives_each_records_origin_and_target(cli):
    write_lines("court.txt", sentences(COURT, 200, 7))
    write_lines("more.txt", ["", *sentences(KITCHEN, 40, 8)])
    command = "select --target target.txt --share 1 --target court.txt --share 3 --pool pool.txt more.txt -k 40"
    cli(f"{command} --method ce-diff --report r.html")
    page = Path("r.html").read_text().replace(' class="short"', "")
    assert "<td>court.txt</td><td>30</td><td>75.0%</td>" in page
    examples = page[page.index("Top of the subset") : page.index("Bottom of")]
    rows = [row.replace("</td>", "").split("</tr>")[0].split("<td>") for row in examples.split("<tr><td>")[1:]]
    assert len(rows) == 16
    for _, file, line, target, text in rows:
        assert read_lines(file)[int(line) - 1] == text
        assert text.split()[0] in (COURT if target == "court.txt" else KITCHEN)
    assert "no --share" in cli(f"{command} --sizes", status=2).err


def test_sizes_are_refused_for_saved_scores(folder):
    chosen = Selector().select(POOL, k=5, use_scores=np.arange(len(POOL)))
    with pytest.raises(UsageError, match="--sizes is for one target"):
        chosen.write("out.txt", sizes=True)
    assert not Path("out.txt").exists()
