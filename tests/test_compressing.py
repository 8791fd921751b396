"""Compressed outputs have the same bytes however they are written, and anything reads them."""

import bz2
import gzip
import lzma
import random
import shutil
import subprocess
import threading
import zlib
from pathlib import Path

import pyarrow as pa
import pytest
from samples import POOL

from selector.files import compression
from selector.files.compression import MemberWriter
from selector.files.outputs import Outputs

SIZE = 1 << 19  # the least that zstd gives a thread
TEXT = "".join(f"{line} {number}\n" for number, line in enumerate(POOL * 100)).encode()[: 3 * SIZE]
TOOLS = {"gz": "gzip", "zst": "zstd", "xz": "xz", "bz2": "bzip2"}
READERS = {"gz": gzip.decompress, "zst": compression.zstd.decompress, "xz": lzma.decompress, "bz2": bz2.decompress}


@pytest.fixture(autouse=True)
def small_members(folder, monkeypatch):
    monkeypatch.setattr(compression, "MEMBER_BYTES", dict.fromkeys(compression.MEMBER_BYTES, SIZE))
    monkeypatch.setattr(compression, "ZSTD_JOB_BYTES", SIZE)


def written(name, data, workers, most=1 << 30):
    rng, at = random.Random(workers), 0
    with Outputs(workers=workers) as outputs:
        file = outputs.open(name)
        while at < len(data):
            at += file.write(data[at : at + rng.randint(0, most)])
            file.flush()
    return Path(name).read_bytes()


@pytest.mark.parametrize("suffix", TOOLS)
@pytest.mark.parametrize("size", [0, 10, SIZE, SIZE + 1, 3 * SIZE])
def test_neither_workers_nor_batches_change_the_bytes(suffix, size):
    assert len(TEXT) >= size
    ways = [(1, 1 << 30), (2, 300), (5, SIZE)]
    (stored,) = {written(f"out.{suffix}", TEXT[:size], workers, most) for workers, most in ways}
    assert READERS[suffix](stored) == TEXT[:size]


@pytest.mark.parametrize("suffix", TOOLS)
def test_other_programs_read_all_of_it(suffix):
    import datasets

    name = f"out.txt.{suffix}"
    written(name, TEXT, 2)
    if suffix != "xz":  # which Arrow lacks
        assert pa.input_stream(name).read() == TEXT
    if suffix != "zst" or datasets.config.ZSTANDARD_AVAILABLE:
        assert list(datasets.Dataset.from_text(name, cache_dir="cache")["text"]) == TEXT.decode().splitlines()
    if shutil.which(TOOLS[suffix]):
        assert subprocess.check_output([TOOLS[suffix], "-dc", name]) == TEXT


def test_zstd_is_one_frame():
    stored = written("out.zst", TEXT, 2)
    assert compression.zstd.get_frame_size(stored) == len(stored)


def test_a_record_keeps_one_member_whatever_its_size():
    records = [b"short", TEXT, *[b"many"] * 9, TEXT[:SIZE]]
    with Outputs(workers=3) as outputs:
        list(map(outputs.open("out.gz").write_member, records))
    rest = Path("out.gz").read_bytes()
    for record in records:
        member = zlib.decompressobj(31)
        assert member.decompress(rest) == record
        rest = member.unused_data
    assert not rest


def test_all_workers_compress_at_once_and_no_more_is_held():
    together = threading.Barrier(3)

    def compress(data):
        together.wait()
        return bytes(data)

    with open("out", "wb") as file:
        writer = MemberWriter(file, 3, compress, 10)
        writer.write(TEXT[:30])
        assert file.tell() == 10
        writer.finish()
    assert Path("out").read_bytes() == TEXT[:30]


def test_a_failure_on_a_thread_leaves_no_file(monkeypatch):
    def fail(data):
        raise MemoryError

    monkeypatch.setattr(compression, "_gzip", fail)
    with pytest.raises(MemoryError):
        written("out.gz", b"text", 2)
    assert sorted(path.name for path in Path().iterdir()) == ["pool.txt", "target.txt"]


def test_a_failed_run_compresses_nothing_more(monkeypatch):
    compressed = []
    monkeypatch.setattr(compression, "_xz", compressed.append)
    with pytest.raises(KeyboardInterrupt), Outputs() as outputs:
        outputs.open("out.xz").write(b"text")
        raise KeyboardInterrupt
    assert not compressed


def test_a_command_compresses_on_its_workers(cli, monkeypatch):
    asked = []
    monkeypatch.setattr(compression, "_GzipWriter", lambda *given: asked.append(given[1]) or MemberWriter(*given))
    command = "select --target target.txt --pool pool.txt --method ce-diff -k 50 --workers 3"
    cli(command, "-o", "out.txt.gz")
    assert asked == [3] and gzip.decompress(Path("out.txt.gz").read_bytes()) == cli(command).out
