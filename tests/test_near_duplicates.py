"""`--dedup-near`, against exact Jaccard similarity in plain Python and against datasketch."""

import json
import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import POOL, read_lines, write_lines

from selector import Selector, UsageError
from selector.files.spool import Spool
from selector.filters import near_dedup
from selector.filters.near_dedup import Bands, NearDedup
from selector.scan.rows import Rows
from selector.text.text import Text


def grams(text):
    words = re.findall(r"[一-鿿]|[^\W一-鿿]+", text.lower())
    return {tuple(words[i : i + 5]) for i in range(max(len(words) - 4, 1))}


def jaccard(one, other):
    return len(grams(one) & grams(other)) / len(grams(one) | grams(other))


def judged(texts, least=0.8, scores=None, pairs=None):
    sides = [Text.of(side) for side in (texts, pairs) if side]
    keys = np.zeros(len(texts), np.float32) if scores is None else np.array(scores, np.float32)
    salts = np.zeros(len(texts), np.uint64)
    rows = Rows(index=np.arange(len(texts)), key=keys, sketch=Bands.finding(least).sketches(sides, salts))
    blocks = map(rows.take, np.array_split(np.arange(len(texts)), 7))
    return Rows.concat(list(NearDedup(least).judge(Spool(blocks))))


def matched(*args, **options):
    return judged(*args, **options)["matched"].tolist()


def words(rng, count):
    return [f"w{rng.randrange(50_000)}" for _ in range(count)]


def family(rng, length, edits):
    """A text, and a copy with some words replaced."""
    original = words(rng, length)
    copy = list(original)
    for place in rng.sample(range(length), edits):
        copy[place] = "other"
    return [" ".join(original), " ".join(copy)]


def chance_pool(seed):
    rng = random.Random(seed)
    texts = [text for _ in range(200) for text in family(rng, rng.randint(20, 200), rng.randint(0, 6))]
    return rng.sample(texts, len(texts)), [rng.randrange(20) for _ in texts]


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(7, 30), st.integers(0, 3)), min_size=1, max_size=12))
def test_a_record_goes_only_for_a_better_one_that_stays_and_is_as_similar_as_reported(records):
    texts = [" ".join(f"w{n}" for n in range(start, end)) for start, end, _ in records]
    scores = [score for *_, score in records]
    rows = judged(texts, 0.7, scores)
    assert rows["index"].tolist() == list(range(len(texts)))
    assert np.array_equal(rows["key"], np.where(rows["matched"] < 0, scores, -np.inf))
    for row, keeper in enumerate(rows["matched"]):
        if keeper >= 0:
            assert rows["matched"][keeper] == -1 and (scores[keeper], -keeper) > (scores[row], -row)
            assert rows["similarity"][row] == np.float32(jaccard(texts[row], texts[keeper])) >= np.float32(0.7)
    kept = [text for text, keeper in zip(texts, rows["matched"]) if keeper < 0]
    assert all(jaccard(one, other) < 0.85 for n, one in enumerate(kept) for other in kept[:n])


@pytest.mark.parametrize("least", [0.1, 0.3, 0.5, 0.8, 0.9, 1.0])
def test_nearly_all_pairs_at_the_threshold_are_found_and_none_below_it(least):
    rng = random.Random(0)
    originals = [words(rng, 104) for _ in range(600)]  # 100 grams
    common = round(100 * least)
    starts = [original[: common + 4 - n % 2] for n, original in enumerate(originals)]
    gone = judged(list(map(" ".join, originals + starts)), least)["matched"] >= 0
    assert gone[600::2].mean() >= 0.97
    assert not gone[:600].any() and not gone[601::2].any()


def test_it_agrees_with_datasketch():
    from datasketch import MinHash, MinHashLSH

    texts, _ = chance_pool(1)
    signatures = MinHash.bulk([[" ".join(gram).encode() for gram in grams(text)] for text in texts], num_perm=256)
    index, theirs = MinHashLSH(threshold=0.6, num_perm=256), {}
    for row, signature in enumerate(signatures):
        theirs[row] = max((signature.jaccard(signatures[other]) for other in index.query(signature)), default=0)
        index.insert(row, signature)
    rows, theirs = judged(texts), np.array(list(theirs.values()))
    gone = rows["matched"] >= 0
    assert (theirs > 0.88).sum() > 30 and gone[theirs > 0.88].all() and not gone[theirs < 0.72].any()
    assert np.abs(rows["similarity"] - theirs)[gone].mean() < 0.03


def test_the_similarity_of_long_documents_is_estimated_closely():
    rng = random.Random(0)
    texts = [text for edits in range(0, 120, 4) for text in family(rng, 3000, edits)]
    texts += [texts[0], texts[0][: len(texts[0]) * 2 // 3]]
    exact = [jaccard(*texts[row : row + 2]) for row in range(0, len(texts), 2)]
    assert judged(texts, 0.5)["similarity"][1::2] == pytest.approx(exact, abs=0.08)


def test_a_chain_is_not_followed_through_a_dropped_record():
    texts = [" ".join(f"w{n}" for n in range(start, start + 54)) for start in (0, 4, 8)]
    assert matched(texts) == [-1, 0, -1]
    assert matched(texts, scores=[0, 1, 0]) == [1, -1, 1]


def test_short_records_must_have_the_same_words():
    texts = ["Thank you.", "thank YOU!", "Thank you, Ann", "you thank", "No.", "😋", "😋", "🙂", "?!"]
    assert matched(texts) == [-1, 0, -1, -1, -1, -1, 5, -1, -1]


def test_ideographs_are_words():
    text = "这家酒店的房间非常干净，服务人员也很热情，早餐种类丰富，下次还会再来住"
    assert matched([text, text + "的。", text[:12] + "但是隔音太差晚上根本睡不着"]) == [-1, 0, -1]


def test_both_languages_of_a_pair_count():
    one, other, third = (" ".join(words(random.Random(seed), 30)) for seed in range(3))
    assert matched([one, one, one, other], pairs=[other, other + " ja", third, one]) == [-1, 0, -1, -1]


def test_copies_are_found_among_thousands_that_share_a_template():
    rng = random.Random(0)
    template = words(rng, 60)
    texts = [" ".join(template + words(rng, 15)) for _ in range(3000)]
    found = np.array(matched(texts + [f"{text} again" for text in texts]))
    assert (found[:3000] == -1).all() and (found[3000:] == np.arange(3000)).mean() > 0.99


def test_a_huge_cluster_leaves_its_best():
    assert matched(["the same words in the same order"] * 100_000, scores=np.arange(100_000) == 7).count(7) == 99_999


@pytest.mark.parametrize(("limit", "size"), [("MOST_SLOTS", 2000), ("MOST_SLOTS", 300), ("MOST_VALUES", 2000)])
def test_an_index_that_is_too_small_changes_nothing(limit, size, monkeypatch, request):
    texts, scores = chance_pool(2)
    expected = matched(texts, scores=scores)
    request.getfixturevalue("tiny_blocks")
    monkeypatch.setattr(near_dedup, limit, size)
    assert matched(texts, scores=scores) == expected and 50 < expected.count(-1) < 350


def test_the_budget_is_met_with_the_best_of_each_group(cli):
    long = [f"{one} {other}" for one, other in zip(POOL[:100], POOL[100:])]
    write_lines("pool.txt", [f"{text} {copy}" for copy in range(4) for text in long])
    write_lines("scores.txt", [str(copy / 10 - row) for copy in range(4) for row in range(100)])
    run = cli("select --use-scores scores.txt --pool pool.txt -k 30 --dedup-near 0.7 --dropped dropped.jsonl")
    assert run.lines == [f"{text} 3" for text in long[:30]]
    dropped = list(map(json.loads, read_lines("dropped.jsonl")))
    assert len(dropped) >= 90 and {each["reason"] for each in dropped} == {"near_repeats"}


@pytest.mark.parametrize("least", [0, 0.05, 1.5])
def test_a_similarity_out_of_range_is_refused(least):
    with pytest.raises(UsageError, match="dedup.near"):
        Selector().select(["a"], k=1, use_scores=[0], dedup_near=least)
