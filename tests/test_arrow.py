"""Arrow and Parquet give their rows and keep their values, and compressed files are read and written whole."""

import base64
import contextlib
import gzip
import io
import json
import os
import struct
import threading
import zlib
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import FEW, NEW, OLD, POOL, read_lines

from selector import Corpus, DataError
from selector.files.compression import CODECS, Decompressed
from selector.files.outputs import Outputs
from selector.files.sources import Extent
from selector.formats.columnar import movable
from selector.formats.detect import read_chunks
from selector.formats.reading import Reading

FAST = "--method ce-diff --target target.txt"
ALL = f"select {FAST} -k {len(POOL)}"
TABLE = pa.table({"n": range(len(POOL)), "text": POOL, "kind": pa.array("abcde" * 100).dictionary_encode()})


def ipc(table=TABLE, footer=False, rows=70, **options):
    sink, new = io.BytesIO(), pa.ipc.new_file if footer else pa.ipc.new_stream
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)
    return sink.getvalue()


def save(name, table):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".parquet"):
        pq.write_table(table, name)
    else:
        Path(name).write_bytes(ipc(table, footer=name.endswith(".feather")))
    return name


def load(name):
    if name.endswith(".parquet"):
        return pq.read_table(name)
    return pyarrow.feather.read_table(name) if name.endswith(".feather") else pa.ipc.open_stream(name).read_all()


def by_n(table):
    return sorted(table.to_pylist(), key=lambda row: row["n"])


def texts(corpus):
    return [text for batch in corpus.batches(None) for text in batch.texts()[0].texts()]


def objects(stream, extent=None):
    chunks = read_chunks("a.arrow", stream, Reading(), extent=extent)
    return [(line, each) for chunk in chunks for line, each in zip(chunk.lines, chunk.format.objects(chunk))]


class Trickle(io.RawIOBase):
    def __init__(self, data, most):
        self.file, self.most = io.BytesIO(data), most

    def readinto(self, buffer):
        return self.file.readinto(memoryview(buffer)[: self.most])


SAVED = {
    "a.arrow": ipc(),
    "file.arrow": ipc(footer=True),
    "a.feather": ipc(footer=True, compression="lz4"),
    "one-batch.arrow": ipc(rows=None, compression="zstd"),
    "legacy.arrow": ipc(use_legacy_format=True, metadata_version=pa.ipc.MetadataVersion.V4),
    "a.arrow.gz": gzip.compress(ipc()),
    "unnamed-stream": gzip.compress(ipc()),
    "unnamed-file": gzip.compress(ipc(footer=True)),
}


@pytest.mark.parametrize("name", SAVED)
def test_rows_are_read_once_from_a_file_its_pieces_and_a_pipe(folder, tiny_blocks, name):
    Path(name).write_bytes(SAVED[name])
    assert texts(Corpus(name)) == [text for piece in Corpus(name).pieces() for text in texts(piece)] == POOL
    os.mkfifo("fifo")
    threading.Thread(target=Path("fifo").write_bytes, args=[SAVED[name]], daemon=True).start()
    assert texts(Corpus("fifo", format="arrow")) == POOL


ROWS = st.lists(st.fixed_dictionaries({"text": st.none() | st.text(), "tags": st.lists(st.none() | st.text())}))


@settings(max_examples=40)
@given(ROWS, st.data())
def test_any_table_is_read_as_it_was_written_however_it_is_cut(rows, data):
    strings = data.draw(st.sampled_from([pa.string(), pa.large_string(), pa.string_view()]))
    table = pa.Table.from_pylist(rows, pa.schema({"text": strings, "tags": pa.list_(strings)}))
    codec = data.draw(st.sampled_from([None, "lz4", "zstd"]))
    stored = ipc(table, data.draw(st.booleans()), data.draw(st.integers(1, 9)), compression=codec)
    cut = data.draw(st.integers(1, len(stored) - 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("selector.formats.lines.CHUNK_BYTES", data.draw(st.integers(1, 999)))
        halves = [objects(io.BytesIO(stored), Extent((span,), len(stored))) for span in [(0, cut), (cut, len(stored))]]
        assert objects(Trickle(stored, 7)) == sum(halves, []) == list(enumerate(rows, 1))
        for stream in (io.BytesIO(stored[:cut]), Trickle(stored[:cut], 7)):
            with pytest.raises(DataError, match="a.arrow is truncated"):
                objects(stream)


@given(st.booleans(), st.sampled_from([None, "zstd"]), st.randoms(use_true_random=True))
def test_damage_gives_rows_or_one_of_our_errors(footer, codec, rng):
    stored = bytearray(ipc(TABLE[:6], footer, 3, compression=codec))
    stored[rng.randrange(len(stored))] = rng.randrange(256)
    with contextlib.suppress(DataError):
        objects(io.BytesIO(stored))


@pytest.mark.parametrize(
    ("stored", "said"),
    [(ipc()[:-8], "truncated"), (ipc() * 2, "joined"), (ipc(footer=True) * 2, "joined"), (b"FEA1" * 9, "version 1")],
    ids=["between batches", "two streams", "two files", "old feather"],
)
def test_what_would_lose_rows_is_refused(folder, tiny_blocks, stored, said):
    Path("a.arrow").write_bytes(stored)
    with pytest.raises(DataError, match=said):
        for piece in Corpus("a.arrow").pieces():
            texts(piece)


def test_size_limits(folder):
    Path("a.arrow").write_bytes(ipc(pa.table({"text": ["a", "b" * 9999]}), compression="zstd"))
    with pytest.raises(DataError, match="a.arrow, row 2: the record is longer"):
        texts(Corpus("a.arrow", max_record_size=999))
    unpacked_size = struct.pack("<q", 10_000) + b"\x28\xb5\x2f\xfd"
    stored = Path("a.arrow").read_bytes()
    Path("a.arrow").write_bytes(stored.replace(unpacked_size, struct.pack("<q", 1 << 60) + unpacked_size[8:]))
    with pytest.raises(DataError, match="smaller batches"):
        texts(Corpus("a.arrow"))


@pytest.mark.parametrize("footer", [False, True])
def test_few_batches_are_held_and_a_piece_passes_over_the_others(folder, footer):
    stored = ipc(pa.table({"text": pa.repeat("word " * 200, 30_000)}), footer, 1000, compression="lz4")
    before = pa.total_allocated_bytes()
    chunks = read_chunks("a.arrow", io.BytesIO(stored), Reading())
    assert max(pa.total_allocated_bytes() - before for _ in chunks) < 15 << 20
    half, frame = len(stored) // 2, b"\x04\x22\x4d\x18"
    spoilt = stored[:half].replace(frame, bytes(4)) + stored[half:]
    late = objects(io.BytesIO(spoilt), Extent(((half, len(stored)),), len(stored)))
    assert 10_000 < len(late) < 20_000 and late[-1][0] == 30_000


@pytest.mark.parametrize("name", ["a.arrow", "a.feather", "one-batch.arrow", "a.arrow.gz"])
def test_windows_take_a_share_of_the_rows(folder, monkeypatch, name):
    monkeypatch.setattr("selector.files.sources.WINDOWS", 10)
    Path(name).write_bytes(SAVED[name])
    found = texts(Corpus(name).windows(0, len(SAVED[name]) // 3)[0])
    assert set(found) <= set(POOL) and (0 if name.endswith(".gz") else 120) < len(found) < 220


@pytest.mark.parametrize("suffix", ["arrow", "feather"])
def test_a_subset_is_written_back_with_its_scores(cli, tiny_blocks, suffix):
    cli(f"select {FAST} --pool pool.txt -k 50 -o best.txt --scores scores.txt")
    pool = save(f"a.{suffix}", TABLE)
    cli(f"select {FAST} --pool {pool} -k 50 --annotate --work-dir work -o best.{suffix}")
    best = load(f"best.{suffix}")
    assert best["text"].to_pylist() == read_lines("best.txt")
    assert best["score"].to_pylist() == pytest.approx(list(map(float, read_lines("scores.txt"))))
    assert best.drop(["score", "weight"]).equals(TABLE.take(best["n"]))


def test_adapt_reads_arrow(cli):
    old, few, new = (save(f"{n}.arrow", pa.Table.from_pylist(rows)) for n, rows in enumerate([OLD, FEW, NEW]))
    rows = map(json.loads, cli(f"adapt --source {old} --target-labelled {few} --target {new} -o -").lines)
    assert [row["text"] for row in rows] == [row["text"] for row in OLD + FEW + NEW]


@pytest.mark.parametrize("suffix", ["arrow", "feather", "parquet"])
def test_views_and_extension_types_are_scored_and_kept(cli, suffix):
    view, quoted = pa.string_view(), [f'"{text}"' for text in POOL]
    columns = {
        "n": TABLE["n"],
        "text": pa.array(POOL, view),
        "chat": pa.array([[{"content": text}] for text in POOL], pa.list_(pa.struct({"content": view}))),
        "map": pa.array([[("k", text.encode())] for text in POOL], pa.map_(view, pa.binary_view())),
        "json": pa.array(quoted, pa.json_()),
        "json_view": pa.array(quoted, pa.json_(view)),
    }
    runs = {} if suffix == "parquet" else {"runs": pa.array(POOL, pa.run_end_encoded(pa.int32(), pa.string()))}
    pool, table = f"a.{suffix}", pa.table(columns | runs)
    if suffix == "parquet":  # pyarrow cannot write nested views, but reads them where the stored schema asks
        with pq.ParquetWriter(pool, movable(table.schema), store_schema=False) as writer:
            writer.write_table(table.cast(movable(table.schema)))
            writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(table.schema.serialize())})
    else:
        save(pool, table)
    assert load(pool).schema.field("chat") == table.schema.field("chat")
    assert texts(Corpus(pool)) == texts(Corpus(pool, field="chat")) == POOL
    assert texts(Corpus(pool, field="json")) == texts(Corpus(pool, field="json_view")) == quoted
    cli(f"{ALL} --pool {pool} -o best.{suffix}")
    assert load(f"best.{suffix}").schema == load(pool).schema
    assert by_n(load(f"best.{suffix}")) == load(pool).to_pylist()


@pytest.mark.parametrize(
    ("suffix", "options"), [("arrow", "-k 500 --work-dir work"), ("feather", "--threshold=-99"), ("parquet", "-k 500")]
)
def test_shards_of_like_types_share_an_output(cli, tiny_blocks, monkeypatch, suffix, options):
    monkeypatch.setattr("selector.formats.columnar.GROUP_ROWS", 90)
    shards = [
        {"text": POOL[:200], "licence": [None] * 200, "tags": [[]] * 200, "meta": [{"a": None, "b": 1}] * 200},
        {"licence": ["cc0"] * 200, "meta": [{"b": 2, "a": "x"}] * 200, "tags": [["t"]] * 200, "text": POOL[200:400]},
        {"text": pa.array(POOL[400:], pa.large_string()), **dict.fromkeys(["licence", "meta", "tags"], [None] * 100)},
    ]
    wanted = []
    for number, shard in enumerate(shards):
        rows = range(len(wanted), len(wanted) + len(shard["text"]))
        table = pa.table(shard | {"n": rows, "kind": pa.array(str(n // 50) for n in rows).dictionary_encode()})
        save(f"parts/{number}.{suffix}", table)
        wanted += table.to_pylist()
    cli(f"select {FAST} {options} --pool parts -o best.{suffix}")
    assert by_n(load(f"best.{suffix}")) == wanted


@pytest.mark.parametrize("last", [{"id": [1]}, {"id": [b"a"]}, {"other": ["a"]}])
def test_shards_of_unlike_types_do_not(cli, last):
    for number, more in enumerate([{"id": [None]}, {"id": ["a"]}, last]):
        save(f"parts/{number}.parquet", pa.table({"text": ["salt"], **more}))
    assert (
        "2.parquet differ in their columns"
        in cli("select --method random --target target.txt -k 3 --pool parts -o out", status=1).err
    )


FAR = [datetime(1500, 1, 1), datetime(9999, 12, 31, 23, 59, 59, 999_999)]


@pytest.mark.parametrize(
    "times", [pa.array([*FAR, None]), pa.array([-1, 1_700_000_000_123_456_789, None], "timestamp[ns]")]
)
@pytest.mark.parametrize("nested", [False, True])
def test_int96_times_keep_their_years_or_their_nanoseconds(cli, times, nested):
    seen = pa.ListArray.from_arrays([0, 1, 2, 3], pa.StructArray.from_arrays([times], ["at"])) if nested else times
    table = pa.table({"n": range(3), "text": POOL[:3], "seen": seen})
    pq.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    cli("select --method random --target target.txt -k 3 --pool a.parquet -o best.parquet")
    assert load("best.parquet").sort_by("n").equals(table)


def test_int96_times_with_a_negative_time_of_day_are_kept_or_refused(folder):
    def write(other):
        """Store noon of 1969-12-31 as older pyarrow does: as 12 hours before 1970."""
        table = pa.table({"text": ["a", "b"], "seen": [datetime(1969, 12, 31, 12), other]})
        options = {"use_deprecated_int96_timestamps": True, "store_schema": False, "compression": "none"}
        sink, noon, epoch = io.BytesIO(), 12 * 3600 * 10**9, 2_440_588
        pq.write_table(table, sink, **options)
        usual, negative = struct.pack("<qi", noon, epoch - 1), struct.pack("<qi", -noon, epoch)
        assert usual in sink.getvalue()
        return io.BytesIO(sink.getvalue().replace(usual, negative))

    assert [row["seen"] for _, row in objects(write(None))] == [datetime(1969, 12, 31, 12), None]
    with pytest.raises(DataError, match="without INT96"):
        objects(write(FAR[1]))


def test_times_that_python_cannot_hold_become_strings():
    table = pa.table({"text": ["a"], "seen": pa.array([253_402_300_800], "timestamp[s]")})
    assert objects(io.BytesIO(ipc(table))) == [(1, {"text": "a", "seen": "10000-01-01 00:00:00"})]


@st.composite
def gzip_members(draw):
    data, flags = draw(st.binary(max_size=99)) * draw(st.sampled_from([0, 1, 99])), draw(st.integers(0, 31))
    header = b"\x1f\x8b\x08" + bytes([flags]) + bytes(6)
    extra = draw(st.binary(max_size=300))
    header += struct.pack("<H", len(extra)) + extra if flags & 4 else b""
    header += b"name.txt\0" if flags & 8 else b""
    header += b"a comment\0" if flags & 16 else b""
    header += struct.pack("<H", zlib.crc32(header) & 0xFFFF) if flags & 2 else b""
    body = zlib.compress(data, draw(st.integers(0, 9)), -15)
    return header + body + struct.pack("<II", zlib.crc32(data), len(data)) + bytes(draw(st.sampled_from([0, 0, 9])))


@given(st.lists(gzip_members(), min_size=1, max_size=4), st.integers(1, 400), st.integers(0, 17), st.binary(max_size=3))
def test_gzip_is_read_as_the_standard_library_reads_it(members, most, cut, garbage):
    whole = b"".join(members)
    for stored in (whole, whole[: len(whole) - cut], whole + garbage):
        try:
            wanted = gzip.decompress(stored)
        except (EOFError, OSError, zlib.error):
            with pytest.raises(DataError, match="a.gz is (truncated|corrupt)"):
                Decompressed(Trickle(stored, most), CODECS[0], "a.gz").read()
        else:
            assert Decompressed(Trickle(stored, most), CODECS[0], "a.gz").read() == wanted


@pytest.mark.parametrize("codec", CODECS, ids=lambda codec: codec.name)
def test_an_empty_output_is_a_valid_archive(folder, codec):
    name = f"empty.txt{codec.suffixes[0]}"
    with Outputs() as outputs:
        outputs.open(name)
    assert Decompressed(io.BytesIO(Path(name).read_bytes()), codec, name).read() == b""
    assert texts(Corpus(name)) == []
