"""A huge pool's sample has each source in its share, however the sources lie in files that open only at their start."""

import bz2
import gzip
import json
import lzma
import random
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from selector import Corpus
from selector.corpus.excerpt import draw_sample
from selector.corpus.sampling import ALL, Reservoir
from selector.files.compression import zstd
from selector.files.sources import File
from selector.threads import Threads

SHARDS, RECORDS = 24, 2400
PACKERS = {
    ".gz": lambda data: gzip.compress(data, 1),
    ".zst": zstd.compress,
    ".xz": lambda data: lzma.compress(data, preset=0),
    ".bz2": bz2.compress,
}
# The source of a record, from the number of its shard and from how far through the shard it is.
LAYOUTS = {
    "shuffled": lambda shard, place: int(place * RECORDS * 7) % 6,
    "sorted": lambda shard, place: int(place * 6),
    "one each": lambda shard, place: shard // 2,
    "both": lambda shard, place: shard // 8 * 3 + int(place * 3),
    "one start": lambda shard, place: 0 if place < 0.5 else 1 + shard // 4,
    "some sorted": lambda shard, place: int(place * (6 if shard % 3 else RECORDS * 7)) % 6,
    "appended": lambda shard, place: 6 if place > 0.95 else int(place * RECORDS * 7) % 6,
}


def make_huge(monkeypatch):
    monkeypatch.setattr("selector.corpus.excerpt.WHOLE_PASS_BYTES", 1000)
    monkeypatch.setattr("selector.corpus.excerpt.WINDOWS_BYTES", 100_000)
    monkeypatch.setattr("selector.corpus.excerpt.OVERSAMPLING", 0)


@pytest.fixture(autouse=True)
def huge(folder, monkeypatch):
    make_huge(monkeypatch)


def store(name, texts):
    path = Path(name)
    if ".parquet" in name:
        pq.write_table(pa.table({"text": texts}), name, row_group_size=RECORDS // 2)
    elif ".arrow" in name:
        with pa.ipc.new_stream(name, pa.schema({"text": pa.string()})) as writer:
            writer.write_table(pa.table({"text": texts}), None if path.suffix == ".arrow" else 20)
    elif ".jsonl" in name:
        path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    elif ".json" in name:
        path.write_text(json.dumps([{"text": text} for text in texts]))
    else:
        path.write_text("text\n" * (".csv" in name) + "\n".join(texts), "utf-16" if "wide" in name else "utf-8")
    path.write_bytes(PACKERS.get(path.suffix, bytes)(path.read_bytes()))
    return name


def shards(layout, suffix=".jsonl.gz"):
    """Return the files' names and each source's share. Sources have the same letters and lengths, and other words."""
    rng, names, counts = random.Random(0), [], Counter()
    for shard in range(SHARDS):
        sources = [LAYOUTS[layout](shard, (n + 0.01) / RECORDS) for n in range(RECORDS)]
        texts = [f"s{source:02} w{rng.randrange(900)} w{rng.randrange(900)}" for source in sources]
        names.append(store(f"{shard:02}{suffix}", texts))
        counts.update(f"s{source:02}" for source in sources)
    return names, {source: count / counts.total() for source, count in counts.items()}


def sample(paths, executor=None, seed=0):
    return draw_sample(Corpus(paths), Reservoir(seed, 4000, ALL), "", executor or Threads()).sides()[0].texts()


def shares(texts):
    return {source: count / len(texts) for source, count in Counter(text[:3] for text in texts).items()}


@pytest.fixture
def opened(monkeypatch):
    """How often each file is opened."""
    counts, real = Counter(), File.open
    monkeypatch.setattr(File, "open", lambda file, again: counts.update([file.name]) or real(file, again))
    return counts


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_each_source_its_share_on_any_number_of_workers(layout):
    names, expected = shards(layout)
    texts = sample(names)
    assert len(texts) == 4000 and shares(texts) == pytest.approx(expected, abs=0.025)
    assert sample(names, Threads(3)) == texts


@pytest.mark.parametrize(
    "suffix", [".jsonl.zst", ".txt.xz", ".txt.bz2", ".csv", ".json", "wide.txt", ".parquet", ".arrow", ".arrow.gz"]
)
def test_every_format_is_read_beyond_its_start(suffix):
    names, expected = shards("sorted", suffix)
    assert shares(sample(names)) == pytest.approx(expected, abs=0.025)


def test_one_file_of_two_row_groups_is_read_beyond_their_starts():
    texts = [f"s{n * 4 // 60_000:02} {random.Random(n).random()}" for n in range(60_000)]
    pq.write_table(pa.table({"text": texts}), "two.parquet", row_group_size=30_000)
    assert shares(sample("two.parquet")) == pytest.approx(shares(texts), abs=0.025)


def test_a_shuffled_pool_costs_a_look_into_one_file(opened):
    names, _ = shards("shuffled")
    for seed in range(10):
        opened.clear()
        sample(names, seed=seed)
        assert sorted(opened.values()) == [1] * (SHARDS - 1) + [2]


def test_files_that_open_anywhere_are_not_looked_into(opened, monkeypatch):
    monkeypatch.setattr("selector.corpus.excerpt.WINDOWS_BYTES", 200_000)
    names, expected = shards("both", ".jsonl")
    assert shares(sample(names)) == pytest.approx(expected, abs=0.025) and set(opened.values()) == {1}


@pytest.mark.parametrize("layout", ["sorted", "one each", "both"])
def test_where_not_all_can_be_read_some_files_stand_for_those_that_start_alike(opened, monkeypatch, layout):
    names, expected = shards(layout)
    monkeypatch.setattr("selector.corpus.excerpt.WHOLE_PASS_OF_FEW_BYTES", Corpus(names).size // 3)
    monkeypatch.setattr("selector.corpus.excerpt.FEWEST_STARTS", 4)
    assert shares(sample(names)) == pytest.approx(expected, abs=0.025)
    assert opened.total() <= 1.5 * SHARDS


@pytest.mark.parametrize("suffix", [".txt.gz", ".txt.zst", ".txt.xz"])
def test_the_start_of_a_compressed_file_gives_as_many_records_as_its_share_of_the_bytes(suffix):
    """A decompressor reads ahead, by a larger part of a file that packs well."""
    rng = random.Random(0)
    name = store(f"a{suffix}", [f"{'the same words again ' * 3}{rng.random()}" for _ in range(60_000)])
    start = Corpus(name).up_to(Path(name).stat().st_size // 10)
    assert sum(map(len, start.batches(None))) == pytest.approx(6000, rel=0.15)
