"""Damaged files, closed streams and full disks give an error or the right answer."""

import contextlib
import io
import json
import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from samples import POOL, SELECTOR, TARGET, messages, read_lines, write_lines

from selector import DataError, Selector, storage
from selector.encoders.encoder import VectorCache
from selector.files.spool import temporary_file
from selector.text.language_models import KenLM
from selector.text.table import Table

FIT = "fit --method tvo --target target.txt --pool pool.txt -o model"
CHANGES = {
    "without its last": lambda array: array[:-1],
    "without its first": lambda array: array[1:],
    "halved": lambda array: array[: len(array) // 2],
    "emptied": lambda array: array[:0],
    "narrowed": lambda array: array[..., :-1],
    "lengthened": lambda array: np.concatenate([array, array[-1:]]),
    "reshaped": lambda array: array[None],
    "retyped": lambda array: array.astype(np.int16),
    "byte-swapped": lambda array: array.view(array.dtype.newbyteorder()),
}
# Nothing else in these files tells the change: the scores are nearly all ties, and a target may repeat a record.
UNKNOWABLE_IN_FORMAT_1 = {("tvo", "Model.sample_scores", "halved"), ("bert-cosine", "Neighbours.vectors", "lengthened")}


def unpack(version):
    with tarfile.open(Path(__file__).parent / f"stored/v{version}.tar.xz") as archive:
        archive.extractall(filter="data")


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def opens(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    try:
        storage.load(file, "some.model", {})
    except DataError as error:
        assert str(error).startswith("some.model is damaged")
        return False
    return True


def unnoticed_changes(path):
    """Change each array in each way. Return the classes and fields of those with which the model still opens."""
    members, fields = members_of(path), {}

    def note(item):
        for field, value in item.items():
            if not isinstance(value, dict) or "$array" not in value:
                continue
            fields[f"{value['$array']}.npy"] = f"{item['$class']}.{field}"
        return item

    json.loads(members["model.json"], object_hook=note)
    assert opens(members) and fields
    unnoticed = set()
    for name, field in fields.items():
        array = np.load(io.BytesIO(members[name]))
        for how, change in CHANGES.items():
            changed = io.BytesIO()
            np.save(changed, change(array))
            if changed.getvalue() != members[name] and opens(members | {name: changed.getvalue()}):
                unnoticed.add((Path(path).stem, field, how))
    return unnoticed


def test_a_changed_array_of_format_1_is_noticed_without_checksums(folder):
    unpack(1)
    paths = [path for path in Path().glob("*.model") if path.stem != "blend"]  # it has the classifier's classes
    unnoticed = {change for path in paths for change in unnoticed_changes(path)}
    assert {change for change in unnoticed if change[1] != "KenLM.file"} == UNKNOWABLE_IN_FORMAT_1


def test_a_changed_array_of_format_2_is_noticed(folder):
    unpack(2)
    assert not unnoticed_changes("own.model") | unnoticed_changes("reranked.model")


def test_a_shortened_language_model_is_noticed_on_first_use():
    pytest.importorskip("kenlm")
    with pytest.raises(DataError, match="the model is damaged"):
        KenLM(np.frombuffer(b"\\data\\\nngram 1=3\n", np.uint8)).log2_probabilities(["salt"])


@pytest.mark.parametrize(
    "options", ["--method ce-diff --rerank js", "--target pool.txt --share 1 --share 1 --method js"]
)
def test_any_changed_array_of_a_new_model_is_noticed(cli, options):
    cli(f"fit --target target.txt --pool pool.txt {options} -o new.model")
    assert not unnoticed_changes("new.model")
    members = members_of("new.model")
    for name in members.keys() - {"model.json", storage.SEALS}:
        assert not opens(members | {name: members[name][:-1] + bytes([members[name][-1] ^ 1])})


def test_a_table_that_lost_a_full_cell_is_noticed():
    rng = np.random.default_rng(0)
    for size in range(50, 150):
        keys = rng.integers(2**64, size=size, dtype=np.uint64)
        table = Table.of_weights(keys, np.ones(size))
        table.check_stored()
        table.check_places(rng.permutation(np.append(keys, ~keys)))
        with pytest.raises(storage.Damaged):
            shorter = Table(table.pilots, table.cells[:-1])
            shorter.check_stored()
            shorter.check_places(keys)


@pytest.mark.parametrize("order", [b"0", b"-1", b"700", b"2.5", b"null"])
def test_an_order_that_kernels_cannot_take_is_refused(folder, order):
    unpack(1)
    members = members_of("ce-diff.model")
    assert not opens(members | {"model.json": members["model.json"].replace(b'"order": 2', b'"order": ' + order)})


def test_a_flipped_bit_is_noticed_or_harmless(folder):
    unpack(1)
    data, rng = Path("tvo.model").read_bytes(), random.Random(0)
    whole = storage.digest(storage.load(io.BytesIO(data), "tvo.model", {}))
    for _ in range(500):
        flipped = bytearray(data)
        flipped[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        with contextlib.suppress(DataError):
            assert storage.digest(storage.load(io.BytesIO(flipped), "tvo.model", {})) == whole


@pytest.mark.parametrize("is_sealed", [False, True])
def test_changed_scores_in_a_work_directory_are_made_again(cli, is_sealed):
    unpack(1)
    command = "score --method ce-diff --target target.txt --pool pool.txt --work-dir work"
    expected = cli(command).out
    (path,) = Path("work").rglob("*.npz")
    if is_sealed:
        path.unlink()
        cli(command)
    with np.load(path) as file:
        arrays = dict(file)
    assert ("seal" in arrays) == is_sealed
    rows = arrays["rows"]
    tables = [change(rows) for how, change in CHANGES.items() if how != "retyped"]
    tables += [rows[["file", "score"]], rows["score"], rows.astype([(name, "i2") for name in rows.dtype.names])]
    for table in tables:
        np.savez(path, **arrays | {"rows": table})
        assert cli(command).out == expected
    np.savez(path, **arrays | {"rows": rows[:0], "last": False})
    assert cli(command).out == expected


@pytest.mark.parametrize("damage", ["substr(vector, 1, 8)", "zeroblob(12)", "zeroblob(16)", "'some words!!'", "NULL"])
def test_damaged_vectors_in_a_cache_are_made_again(folder, damage):
    computed = []

    def embed(texts):
        computed.extend(texts)
        return np.eye(3)[[len(text) for text in texts]]

    cache = VectorCache("cache", "digest")
    expected = cache.fetch(["a", "bb"], embed, 3)
    with contextlib.closing(sqlite3.connect(next(Path("cache").iterdir()))) as database, database:
        database.execute(f"UPDATE vectors SET vector = {damage}")
    for _ in range(2):
        assert np.array_equal(cache.fetch(["a", "bb"], embed, 3), expected)
    assert computed == ["a", "bb"] * 2


@pytest.mark.parametrize("method", ["ce-diff", "tfidf-cosine", "tvo"])
def test_a_whole_model_of_odd_text_opens(folder, method):
    odd = ["\0", "\0 \0\0", "two\nlines\n", "\r\n", ""]
    selector = Selector(method).fit(TARGET[:3] + odd, POOL[:5] + odd)
    selector.save("model")
    assert np.array_equal(Selector.load("model").score(odd), selector.score(odd))


def shell(command, **settings):
    return subprocess.run(["bash", "-c", f'exec "$@" {command}', "-", *SELECTOR], capture_output=True, **settings)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("--help >&-", b"standard output: it is closed"),
        ("score --model model --pool pool.txt >&-", b"standard output: it is closed"),
        ("score --model model --pool pool.txt -o /dev/stdout >&-", b"/dev/stdout"),
        ("score --model model --pool - <&-", b"standard input: it is closed"),
    ],
)
def test_a_closed_stream_that_is_needed_is_one_line_of_error(cli, command, message):
    cli(FIT)
    done = shell(command)
    assert done.returncode == 1 and message in done.stderr and messages(done.stderr).count(b"\n") == 1


@pytest.mark.parametrize("streams", ["<&- >&- 2>&-", "2>/dev/full"])
def test_a_stream_that_is_not_needed_may_be_lost(cli, streams):
    cli(FIT)
    command = "select --model model --pool pool.txt -k 5"
    assert shell(f"{command} -o out.txt {streams}").returncode == 0
    assert read_lines("out.txt") == cli(command).lines


def test_a_run_under_nohup_outlives_a_hang_up(cli):
    cli(FIT)
    command = ["nohup", *SELECTOR, "score", "--model", "model"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"salt\n")
        process.stdin.flush()
        assert process.stdout.readline()
        process.send_signal(signal.SIGHUP)
    assert process.returncode == 0


@contextlib.contextmanager
def files_limited_to(nbytes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_write_that_half_fits_a_temporary_file_is_an_error():
    with temporary_file() as file, pytest.raises(OSError, match="temporary space is full"), files_limited_to(1000):
        file.write(bytes(1500))


def test_full_temporary_space_is_named(cli, folder):
    cli(FIT)
    write_lines("large.txt", POOL * 100)
    for pool in ("large.txt", "- < large.txt"):
        done = shell(
            f"select --model model --fraction 1 --pool {pool}",
            env=os.environ | {"TMPDIR": str(folder)},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
        )
        assert done.returncode == 1 and messages(done.stderr).count(b"\n") == 1
        assert messages(done.stderr).decode().startswith(f"error: {folder}: temporary space is full")


@pytest.mark.parametrize("budget", ["-k 1e12", "-k 1e30", "--tokens 1e14", "-k 20000", "--tokens 300k"])
def test_more_draws_than_temporary_space_holds_are_refused(cli, monkeypatch, budget):
    cli(FIT)
    usage = shutil.disk_usage(".")._replace(free=1_000_000)
    monkeypatch.setattr("shutil.disk_usage", lambda folder: usage)
    command = "select --model model --pool pool.txt --sample"
    assert "at most 10,000; give a smaller budget" in cli(f"{command} --replace {budget}", status=2).err
    assert len(cli(f"{command} --replace -k 5000").lines) == 5000
