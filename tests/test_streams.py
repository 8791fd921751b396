"""Threads that read pieces side by side: the order of their results, and how often the pool is read."""

import gzip
import itertools
import json
import os
import random
import threading
import time
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import POOL, TARGET, write_lines

from selector import Corpus, DataError, Selector, threads
from selector.corpus.excerpt import draw_sample
from selector.corpus.sampling import Reservoir
from selector.files.sources import File
from selector.formats.strings import Strings
from selector.formats.unicode import normalize
from selector.text.tokens import WORDS
from selector.threads import Threads


def map_streams(function, streams, workers):
    return Threads(workers).run(lambda stream, map: map(function, stream), zip(streams))


def dawdling(items, rng):
    for item in items:
        time.sleep(rng.choice([0, 0, 0.001]))
        yield item


@pytest.mark.parametrize("seed", range(12))
def test_results_keep_their_order_however_threads_fare(monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(threads, "WAITING", rng.choice([1, 3, 256]))
    monkeypatch.setattr(threads, "SMALL_BYTES", 40)
    sizes = [rng.choice([0, 1, 2, 25]) for _ in range(rng.randrange(12))]
    sources = [dawdling(range(size), rng) for size in sizes]
    results = map_streams(lambda item: next(dawdling([np.arange(item)], rng)), sources, rng.randint(1, 6))
    got = [(number, len(result)) for number, result in results]
    assert got == [(number, item) for number, size in enumerate(sizes) for item in range(size)]


def test_streams_are_read_at_the_same_time():
    meeting = threading.Barrier(3, timeout=30)

    def stream():
        yield meeting.wait()

    assert sorted(int(each) for _, each in map_streams(np.int64, [stream() for _ in range(3)], 3)) == [0, 1, 2]


@pytest.mark.parametrize("while_reading", [True, False])
def test_an_error_waits_for_its_turn(while_reading):
    broken = (1 // item for item in (1, 0, 1)) if while_reading else iter([1, 0, 1])
    got = []
    with pytest.raises(ZeroDivisionError):
        sources = [dawdling([1] * 30, random.Random(0)), broken, iter([1])]
        got.extend(number for number, _ in map_streams(lambda item: np.int64(1 // item), sources, 4))
    assert got == [0] * 30 + [1]


def test_threads_do_not_run_far_ahead_of_a_slow_reader():
    counters = [itertools.count() for _ in range(50)]
    results = map_streams(np.int64, counters, 2)
    next(results)
    time.sleep(0.2)
    results.close()
    assert sum(map(next, counters)) <= (threads.WAITING + threads.WAITING_IN_TURN) * 2 + 1


def shards(lines, count):
    os.mkdir("shards")
    for number, own in enumerate(np.array_split(lines, count)):
        text = "".join(json.dumps({"text": line}) + "\n" for line in own)
        Path(f"shards/{number:03}.jsonl.gz").write_bytes(gzip.compress(text.encode()))
    return "shards"


@pytest.fixture
def opened(monkeypatch):
    """Counts the passes over each file, but not the look for its fingerprint."""
    counts, original = Counter(), File.open
    monkeypatch.setattr("selector.files.fingerprints._fingerprint", lambda *_: None)
    monkeypatch.setattr(File, "open", lambda self, again: counts.update([self.name]) or original(self, again))
    return counts


CHOICES = [{"k": 40}, {"fraction": 0.1}, {"k": 40, "dedup": True}, {"tokens": 400, "dedup_near": 0.8}]


@pytest.mark.parametrize("choice", CHOICES, ids=str)
@pytest.mark.parametrize("workers", [1, 3])
def test_compressed_shards_are_read_once_and_give_what_one_file_does(folder, tiny_blocks, opened, choice, workers):
    chooser = Selector("ce-diff", workers=workers).fit(TARGET, POOL)
    expected = chooser.select(POOL, **choice).indices
    chosen = chooser.select(Corpus(shards(POOL, 7)), **choice)
    chosen.write("subset.jsonl")
    assert [json.loads(line)["text"] for line in open("subset.jsonl")] == [POOL[index] for index in expected]
    assert chosen.indices.tolist() == expected.tolist()
    assert [opened[f"shards/{number:03}.jsonl.gz"] for number in range(1, 7)] == [1] * 6


@pytest.mark.parametrize("cause", ["a wrong guess", "a full disk"])
def test_the_pool_is_read_again_if_too_little_was_put_aside(folder, tiny_blocks, monkeypatch, opened, cause):
    chooser = Selector("ce-diff", workers=2).fit(TARGET, POOL)
    best = POOL[int(np.argmax(chooser.score(POOL)))]
    pool = [best] * 300 + POOL if cause == "a wrong guess" else POOL
    monkeypatch.setattr("selector.scan.scan.SHARE_OF_SPACE", 1e-12 if cause == "a full disk" else 0.25)
    expected = chooser.select(pool, k=20, dedup=True).indices
    chooser.select(Corpus(shards(pool, 5)), k=20, dedup=True).write("subset.jsonl")
    assert [json.loads(line)["text"] for line in open("subset.jsonl")] == [pool[index] for index in expected]
    assert opened["shards/004.jsonl.gz"] == 2


def test_small_files_that_are_scored_together_keep_their_own_names_and_lines(folder, caplog):
    names = [write_lines(f"{number:03}.txt", POOL[number * 4 :][:4]) for number in range(100)]
    chooser = Selector("ce-diff").fit(TARGET, POOL)
    assert np.array_equal(chooser.score(Corpus(names)), chooser.score(POOL[:400]))
    chooser.select(Corpus(names), k=50, min_tokens=3).write("subset.jsonl", origin=True)
    for record in map(json.loads, open("subset.jsonl")):
        assert record["text"] == POOL[int(record["origin_file"][:3]) * 4 + record["origin_line"] - 1]

    Path(names[57]).write_bytes(b"one\ntwo\ncaf\xe9\n")
    chooser.score(Corpus(names))
    assert "057.txt, line 3 is not UTF-8" in caplog.text
    Path(shards(POOL, 40), "031.jsonl.gz").write_bytes(gzip.compress(b'{"text": "a"}\n{"text": "b"}\n{\n'))
    with pytest.raises(DataError, match=r"031\.jsonl\.gz, line 3: broken JSON"):
        chooser.score("shards")


@pytest.mark.parametrize("method", ["blend", "ce-diff"])
def test_junk_is_kept_out_although_only_records_above_the_floor_are_checked(folder, tiny_blocks, method):
    junk = [" ".join([word] * 12) for word in TARGET[0].split()]
    pool = random.Random(0).sample(POOL + junk, len(POOL + junk))
    chooser = Selector(method, workers=2).fit(TARGET, pool)
    scores, chosen = chooser.score(pool), chooser.select(write_lines("mixed.txt", pool), k=7)
    assert chosen.indices.tolist() == np.argsort(-scores, kind="stable")[:7].tolist()
    assert np.array_equal(chosen.scores, scores[chosen.indices])


@pytest.mark.parametrize(("count", "is_whole"), [(2, True), (40, False)])
def test_only_many_compressed_files_are_sampled_from_their_starts(folder, tiny_blocks, monkeypatch, count, is_whole):
    monkeypatch.setattr("selector.corpus.excerpt.WHOLE_PASS_BYTES", 1000)
    monkeypatch.setattr("selector.corpus.excerpt.WINDOWS_BYTES", 4000)
    monkeypatch.setattr("selector.corpus.excerpt.OVERSAMPLING", 0)
    lines = [str(number) for number in range(20_000)]
    sources = Corpus(shards(lines, count)), Corpus.of(lines)
    stored, listed = (
        draw_sample(each, Reservoir(0, 200, 10**9), "", Threads(2)).sides()[0].texts() for each in sources
    )
    assert (stored == listed) == is_whole
    assert len(stored) == 200 and np.mean(list(map(int, stored))) == pytest.approx(10_000, rel=0.15)


def test_windows_widen_until_long_records_fill_the_sample(folder, monkeypatch):
    monkeypatch.setattr("selector.corpus.excerpt.WHOLE_PASS_BYTES", 1000)
    monkeypatch.setattr("selector.corpus.excerpt.WINDOWS_BYTES", 4000)
    monkeypatch.setattr("selector.corpus.excerpt.OVERSAMPLING", 0)
    pool = Corpus(write_lines("long.txt", [f"{number} " + "x" * 1000 for number in range(3000)]))
    assert len(draw_sample(pool, Reservoir(0, 100, 10**9), "", Threads()).sides()[0]) == 100


FRAGMENTS = ["a", "Z ", "é", "e\u0301", "\u0301", "\u212b", "한", "\u1112\u1161", "中", "ที่", "😀", "."]
BYTES = [each.encode() for each in FRAGMENTS] + [b"\xe9", b"\x80", b"\xe4\xb8", b"\xed\xa0\x80", b"\xf0\x9f"]


@given(st.lists(st.lists(st.sampled_from(BYTES), max_size=30).map(b"".join), min_size=1, max_size=8))
def test_checking_bytes_while_splitting_them_gives_what_python_would(lines):
    texts = [unicodedata.normalize("NFC", line.decode("utf-8", "selector-1252")) for line in lines]
    stored = Strings.from_bytes([line + b"\n" for line in lines])
    strings, spans, not_utf8 = WORDS.split_stored(stored)
    expected = WORDS.split(Strings.from_texts(texts))
    assert strings.texts() == texts and not_utf8.tolist() == normalize(stored)[1].tolist()
    assert np.array_equal(spans.tokens().hashes, expected.tokens().hashes)
    assert np.array_equal(spans.offsets, expected.offsets)
    assert np.array_equal(spans.kinds[: len(strings.data)], expected.kinds[: len(strings.data)])


@pytest.mark.parametrize("method", ["blend", "ce-diff", "tvo"])
def test_a_few_strings_score_as_they_do_among_many(method):
    texts = [*POOL[:20], TARGET[0], "", " ", "cafe\u0301\n", "two\nlines", "half \ud83d", "the the the the the the the"]
    chooser = Selector(method).fit(TARGET, POOL)
    alone = np.concatenate([chooser.score([text]) for text in texts])
    assert alone.dtype == np.float32 and np.array_equal(alone, chooser.score(texts))
