import html.parser
import json
import os
import shutil
import statistics
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from samples import COMMON, COURT, KITCHEN, POOL, TARGET, WANTED, sentences, write_lines
from scipy.spatial.distance import jensenshannon
from test_language_models import plain_kneser_ney

from selector import Selector, UsageError, evaluate
from selector.corpus.excerpt import Limits

BOTH = "--target target.txt --pool pool.txt"
HOSTILE = "</td></table><script>document.title='hack'+'ed'</script><img src=x onerror=alert(1)>"


def test_measures_match_plain_versions():
    heldout, subset = TARGET[:20], [*WANTED[:6], *POOL[:2]]
    (result,) = evaluate(heldout, subset, [subset])
    got = {name: estimate["value"] for name, estimate in result["measures"].items()}
    p, q = (Counter(" ".join(lines).split()) for lines in (heldout, subset))
    assert got["coverage"] == pytest.approx(len(p.keys() & q.keys()) / len(p))
    assert got["js"] == pytest.approx(jensenshannon([p[w] for w in p + q], [q[w] for w in p + q]) ** 2, abs=1e-6)
    assert got["kl_reduction"] == pytest.approx(0, abs=1e-9)  # the subset is the pool


def test_perplexity_matches_the_definition():
    heldout, subset = TARGET[:5], WANTED  # the subset has every word, so the fixed vocabulary is its own
    p, events = plain_kneser_ney(subset, 3), [("<s>", *line.split(), "</s>") for line in heldout]
    chances = [p(line[i], line[max(i - 2, 0) : i]) for line in events for i in range(1, len(line))]
    expected = pytest.approx(statistics.geometric_mean(chances) ** -1, rel=1e-4)
    assert evaluate(heldout, subset, [subset])[0]["measures"]["perplexity"]["value"] == expected


def test_a_good_subset_beats_its_random_control_beyond_the_interval(cli):
    command = f"evaluate --heldout target.txt --pool pool.txt --subset {write_lines('good.txt', WANTED[:60])}"
    (result,) = json.loads(cli(command, "--json").out)
    ours, chance = result["measures"], result["random"]["measures"]
    assert 0 <= result["tokens"] - result["random"]["tokens"] < 16
    assert ours["perplexity"]["high"] < chance["perplexity"]["low"] and ours["js"]["high"] < chance["js"]["low"]
    assert ours["kl_reduction"]["low"] > chance["kl_reduction"]["high"]
    assert "good.txt" in cli(command).lines[1]


def test_the_whole_pool_is_a_baseline_and_says_when_it_is_sampled(cli, monkeypatch):
    command = "evaluate --heldout target.txt --pool pool.txt --subset pool.txt"
    (result,) = json.loads(cli(command, "--json").out)
    assert result["pool"]["measures"] == result["measures"] and result["pool"]["sampled_from"] is None
    assert cli(command).lines[-1].startswith("whole pool")
    monkeypatch.setattr("selector.evaluation.evaluate.BASELINE", Limits(120, 1 << 20))
    assert "120 of its 500 records" in cli(command).lines[-1]


LONG = [line for line in TARGET if len(line.split()) >= 8]
SHORT = sorted({" ".join(line.split()[:3]) for line in TARGET})


@pytest.mark.parametrize(
    ("heldout", "extra", "found"),
    [
        (LONG, [], []),
        (LONG, LONG[:30], LONG[:30]),
        (LONG, [f"As was said: {line.upper()} And so on." for line in LONG[:30]], LONG[:30]),
        ([" ".join(LONG[:20]), " ".join(LONG[20:])], LONG[:10], [" ".join(LONG[:10])]),  # a document, in sentences
        (LONG, [" ".join(line.split()[:-1]) for line in LONG], []),
        (SHORT, SHORT, SHORT),
        (SHORT, SHORT[:10], []),
    ],
)
def test_a_subset_that_holds_the_heldout_text_is_reported(caplog, monkeypatch, heldout, extra, found):
    monkeypatch.setattr("selector.evaluation.heldout.SLICE_TOKENS", 100)
    (result,) = evaluate(heldout, POOL, [WANTED + extra])
    share = len(" ".join(found).split()) / len(" ".join(heldout).split())
    assert result["heldout_found"] == {"records": len(found), "share": pytest.approx(share)}
    assert (f"holds {share:.0%} of the held-out text" in caplog.text) == bool(found)
    assert result["pool"]["heldout_found"]["records"] == 0


MIXED = [
    line for trio in zip(*(sentences(words, 700, 5) for words in (KITCHEN, COURT, list("bcdefgh")))) for line in trio
]


@pytest.mark.parametrize(
    ("target", "pool", "warning"),
    [
        (MIXED, sentences(KITCHEN, 250, 6), "look swapped: the target is 7 times"),
        (POOL, WANTED, "look swapped: the pool is a part of the target"),
        (POOL, POOL[::-1], "the same text"),
        (sentences(KITCHEN, 2500, 6), MIXED[:250], None),  # a large target, and a shard of the pool
        (sentences(KITCHEN, 2500, 6), sentences(KITCHEN, 250, 7), None),
        (MIXED[:300], sentences(KITCHEN, 250, 6), None),
        (WANTED, POOL, None),
    ],
)
def test_a_fit_says_when_target_and_pool_are_swapped_or_the_same(caplog, target, pool, warning):
    Selector("tvo").fit(target, pool)
    said = [message for message in caplog.messages if message.startswith("target and pool")]
    assert [warning in message for message in said] == [True] * bool(warning)


def test_compare_names_the_size_of_the_domain(cli):
    results = json.loads(cli(f"compare {BOTH} --method ce-diff --method tvo --json").out)
    assert [each["method"] for each in results["methods"]] == ["ce-diff", "tvo", "random"]
    assert results["best"]["method"] != "random" and results["best"]["records"] < 2 * len(WANTED)
    assert results["best"]["perplexity"]["high"] < results["methods"][0]["curve"][-1]["perplexity"]["low"]
    assert "Best: " in cli(f"compare {BOTH} --method tvo --report r.html").lines[-1]
    assert "<svg" in Path("r.html").read_text()


@pytest.mark.parametrize("method", ["blend", "ce-diff", "tvo", "dsir", "tfidf-cosine"])
def test_explanations_point_at_each_domains_words(method):
    selector = Selector(method).fit(TARGET, POOL)
    overall, one = selector.explain(top=5), selector.explain("whisk the tenant")
    assert all(set(pull.ngram.split()) & set(KITCHEN) for pull in overall.toward) and len(overall.toward) == 5
    against = set(COURT + COMMON * (method == "tvo"))  # to tvo, all words but the telling ones are alike
    assert all(set(pull.ngram.split()) & against for pull in overall.away)
    weights = {pull.ngram: pull.weight for pull in one.toward + one.away}
    assert weights["whisk"] > weights.get("tenant", 0)
    assert one.score == pytest.approx(selector.score(["whisk the tenant"])[0], abs=1e-5)


def test_explain_prints_a_table_also_from_a_model(cli):
    assert cli(f"explain {BOTH} --top 3").lines[0].split() == ["toward", "weight", "away", "weight"]
    cli(f"fit {BOTH} -o model")
    assert json.loads(cli("explain --model model --json --text", "salt").out)["toward"][0]["ngram"] == "salt"


def test_the_report_shows_corpus_text_as_text_in_a_browser(cli, folder):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium or not os.environ.get("CI")
    if not chromium:
        pytest.skip("needs Chromium")
    names = [
        write_lines("<b>a.txt", [f"{line} {HOSTILE}" for line in POOL]),  # whichever records are shown
        write_lines("b.txt", [f"{HOSTILE} {line}" for line in sentences(COURT, 20, 5)]),
    ]
    cli("select --target target.txt -k 520 --report r.html --pool", *names)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --host-resolver-rules=MAP%20*%20~NOTFOUND --dump-dom"
    command = [chromium, *(flag.replace("%20", " ") for flag in flags.split()), *["--no-sandbox"] * (os.geteuid() == 0)]
    page = subprocess.run(
        [*command, f"--user-data-dir={folder}/profile", f"file://{folder}/r.html"], capture_output=True, timeout=120
    )

    tags, text, parser = Counter(), [], html.parser.HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.update([tag]), text.append
    parser.feed(page.stdout.decode())
    assert tags["svg"] == 4 and not (tags["script"] or tags["img"] or tags["b"] or tags["link"])
    assert any(HOSTILE in each for each in text) and "hacked" not in text
    assert any("selector select --target target.txt --pool '<b>a.txt' b.txt" in each for each in text)


@pytest.mark.parametrize("subsets", ["pool.txt", []])
def test_subsets_come_as_a_list(folder, subsets):
    with pytest.raises(UsageError, match="must be a list"):
        evaluate("target.txt", "pool.txt", subsets)
