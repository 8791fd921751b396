"""Outputs go to any store, whole or not at all, and the stores' folders are read as local ones are."""

import itertools
import json
import os
import resource
from collections import Counter
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFile
from samples import POOL, snapshot, write_lines, write_objects
from servers import ftp_server

import selector
from selector import Corpus, DataError, UsageError
from selector.encoders.encoder import Encoder, VectorCache
from selector.files.outputs import Outputs
from selector.files.paths import find_remote, find_sources
from selector.files.places import names_in
from selector.scan.work_dir import WorkDir

pytestmark = pytest.mark.slow

FIT = "--method ce-diff --target target.txt --pool"


@pytest.fixture(scope="module")
def s3():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for setting in settings.items():
            patch.setenv(*setting)
        yield fsspec.filesystem("s3")
    server.stop()


class Bucket:
    def __init__(self, filesystem, url):
        self.filesystem, self.url = filesystem, url

    def put(self, name, data):
        self.filesystem.pipe_file(f"{self.url}/{name}", data)

    def contents(self):
        self.filesystem.invalidate_cache()
        paths = self.filesystem.find(self.url)
        return {path.partition("bucket/")[2]: self.filesystem.cat_file(path) for path in paths}


@pytest.fixture(params=["s3", "memory"])
def bucket(request, folder, monkeypatch):
    monkeypatch.setattr("selector.files.remote.FIRST_WAIT", 0)
    filesystem = request.getfixturevalue("s3") if request.param == "s3" else fsspec.filesystem("memory")
    url = f"{request.param}://bucket"
    filesystem.mkdir(url)
    yield Bucket(filesystem, url)
    filesystem.invalidate_cache()
    filesystem.rm(url, recursive=True)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def texts(path):
    return [text for batch in Corpus(path).batches(None) for text in batch.texts()[0].texts()]


def test_every_output_is_the_same_in_a_store_as_on_disk(cli, bucket):
    write_lines("in/a.txt", POOL[:200])
    write_lines("in/b.txt", POOL[200:])
    os.mkdir("local")
    for root in ("local", bucket.url):
        cli(f"fit {FIT} in -o {root}/model --arpa {root}/arpa")
        given = f"--model {root}/model --pool in"
        cli(f"select {given} -k 30 -o {root}/best/ --weights {root}/w.npy")
        cli(f"select {given} -k 20 -o {root}/best")
        cli(f"score {given} -o {root}/scores.txt.gz")
        cli(f"schedule {given} --epochs 2 -o {root}/epochs")
    stored, local = bucket.contents(), contents("local")
    manifests = [json.loads(each.pop("best/_manifest.json")) for each in (stored, local)]
    for manifest in manifests:
        del manifest["provenance"]  # which names the places
    assert stored == local and manifests[0] == manifests[1]
    assert len(texts(f"{bucket.url}/best")) == 20
    cli(f"select {given} -k 5 --summary {root}/summary.json --report {root}/report.html")
    assert json.loads(bucket.contents()["summary.json"])["selected"]["records"] == 5
    assert b"<html" in bucket.contents()["report.html"]
    assert sorted(os.listdir()) == ["in", "local", "pool.txt", "target.txt"]


def test_a_failed_run_changes_nothing_and_no_input_is_replaced(cli, bucket):
    root = bucket.url
    write_lines("bad.jsonl", ["{"])
    cli(f"fit {FIT} pool.txt -o {root}/model")
    bucket.put("in/pool.txt", Path("pool.txt").read_bytes())
    bucket.put("old.txt", b"1\n" * len(POOL))
    before = bucket.contents()
    for output in ("old.txt", "new/"):
        cli(f"select --model {root}/model --pool pool.txt bad.jsonl -k 5 -o {root}/{output}", status=1)
    command = f"select --model {root}/model --pool {root}/in -k 5"
    other_spelling = root.replace("s3:", "s3a:")
    for output in ("in/pool.txt", "in/", "model"):
        assert "is an input" in cli(f"{command} -o {other_spelling}/{output}", status=2).err
    assert "is an input" in cli(f"{command} --use-scores {root}/old.txt -o {root}/old.txt", status=2).err
    assert "two outputs" in cli(f"{command} -o {root}/x --scores {other_spelling}/x", status=2).err
    assert "holds other files" in cli(f"{command} -o {root}/", status=2).err
    assert "names a folder" in cli(f"{command} --scores {root}/in", status=2).err
    assert "is a file" in cli(f"{command} -o {root}/old.txt/", status=2).err
    assert bucket.contents() == before


def test_a_failed_upload_leaves_all_outputs_as_they_were(bucket, monkeypatch):
    bucket.put("a", b"old")
    before, kind = snapshot(), type(bucket.filesystem)

    def put_file(self, local, path):
        bucket.filesystem.pipe_file(path, b"ne")
        if local.endswith("b"):
            raise ConnectionError("broken")

    with pytest.raises(DataError, match="cannot write .*bucket/b .*broken"), Outputs() as outputs:
        for path in ("local", f"{bucket.url}/a", f"{bucket.url}/b"):
            outputs.open(path).write(b"new")
        monkeypatch.setattr(kind, "put_file", put_file)
        monkeypatch.delitem(vars(bucket.filesystem), "put_file", raising=False)
    assert bucket.contents() == {"a": b"old"}
    assert snapshot() == before


def test_a_stored_file_that_changes_is_an_error(bucket):
    bucket.put("in/a.txt", b"one\n")
    corpus = Corpus(f"{bucket.url}/in")
    list(corpus.batches(None))
    bucket.put("in/a.txt", b"two\n")
    with pytest.raises(DataError, match="a.txt changed while"):
        list(corpus.batches(None))


@pytest.mark.parametrize("bucket", ["memory"], indirect=True)
def test_a_store_that_often_fails_loses_no_file_and_no_byte(bucket, monkeypatch):
    bucket.put("in/a.txt", "\n".join(POOL[:200]).encode())
    bucket.put("in/sub/b.txt", "\n".join(POOL[200:]).encode())

    def failing(owner, method, fails):
        original, calls = getattr(owner, method), itertools.count(1)

        def call(*arguments, **keywords):
            result = original(*arguments, **keywords)
            if fails(next(calls)):
                raise ConnectionResetError
            return result

        patch.setattr(owner, method, call)

    with monkeypatch.context() as patch:
        patch.setattr("selector.files.stores.BLOCK_BYTES", 1000)
        failing(type(bucket.filesystem), "ls", lambda n: n == 2)
        failing(MemoryFile, "read", lambda n: n % 3 == 0)
        assert texts(f"{bucket.url}/in") == POOL


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_folder_markers_are_not_files_and_a_missing_bucket_is_met_at_once(cli, bucket):
    for key in ("in/", "in/sub/", "in/empty/", "in/sub_$folder$", "in/sub", "out/"):
        bucket.filesystem.call_s3("put_object", Bucket="bucket", Key=key, Body=b"")
    bucket.put("in/a.txt", b"one\n")
    bucket.put("in/sub/b.txt", b"two\n")
    for pool in ("in", "in/", "in/*", "in/**"):
        names = [source.name for source in find_remote(f"s3://bucket/{pool}")]
        assert names == ["s3://bucket/in/a.txt", "s3://bucket/in/sub/b.txt"]
    assert texts("s3://bucket/in/sub") == ["two"]
    with pytest.raises(DataError, match="no such file, or folder with files"):
        Corpus("s3://bucket/in/empty/")
    cli(f"select {FIT} pool.txt -k 5 -o s3://bucket/out/")
    assert len(texts("s3://bucket/out")) == 5
    with pytest.raises(DataError, match="cannot write s3://missing/x"), Outputs() as outputs:
        outputs.open("s3://missing/x")
        pytest.fail("the bucket was not checked")
    bucket.filesystem.rm_file("bucket/in/sub")


TREE = ["a.txt", "b.csv", ".c.txt", "x/a.txt", "x/_b.txt", "x/deep/a.txt", "y/a.txt", "y/.git/a.txt", "z[1]/a.txt"]
PATTERNS = ["*", "*.txt", "*/a.txt", "**", "**/*.txt", "**/deep/*", "[xy]/?.txt", "x*", ".*", "*/*/*", "z[1]"]


def test_a_glob_matches_in_a_store_what_it_does_on_disk(bucket):
    for name in TREE:
        bucket.put(f"in/{name}", b"one\n")
        write_lines(f"in/{name}", ["one"])
    for pattern in PATTERNS:
        found = [source.name.partition("bucket/")[2] for source in find_remote(f"{bucket.url}/in/{pattern}")]
        assert found == sorted(source.name for source in find_sources([f"in/{pattern}"])), pattern


@pytest.mark.parametrize("bucket", ["memory"], indirect=True)
@pytest.mark.parametrize("pattern", ["*/*.txt", "**/*.txt", "*"])
@pytest.mark.parametrize("error", [ConnectionResetError, PermissionError, FileNotFoundError])
def test_a_failed_listing_never_shortens_a_glob(bucket, monkeypatch, pattern, error):
    for name in "abc":
        bucket.put(f"in/{name}/part.txt", f"{name}\n".encode())
    kind, failures = type(bucket.filesystem), [error]
    original = kind.ls

    def ls(self, path, *arguments, **keywords):
        if path.endswith("/b") and failures:
            raise failures.pop()
        return original(self, path, *arguments, **keywords)

    monkeypatch.setattr(kind, "ls", ls)
    monkeypatch.setattr(kind, "find", fsspec.AbstractFileSystem.find)  # as most plug-ins have it
    if error is ConnectionResetError:
        assert texts(f"{bucket.url}/in/{pattern}") == ["a", "b", "c"]
    else:
        with pytest.raises(DataError, match="cannot read memory://bucket/in/"):
            Corpus(f"{bucket.url}/in/{pattern}")


@pytest.fixture
def ftp(folder, monkeypatch):
    """The URL of the working directory, and how many more listings of each folder will fail."""
    monkeypatch.setattr("selector.files.remote.FIRST_WAIT", 0)
    failures = Counter()

    def refuses(path):
        failures[os.path.basename(path)] -= 1
        return failures[os.path.basename(path)] >= 0

    for name in "abc":
        write_lines(f"in/{name}/part.txt", [name])
    with ftp_server(folder, refuses) as url:
        yield url, failures


@pytest.mark.parametrize("pool", ["in", "in/*/*.txt", "in/**"])
def test_a_listing_that_fails_over_ftp_is_not_an_empty_folder(ftp, pool):
    url, failures = ftp
    os.mkdir("in/empty")
    failures["b"] = 3
    assert [source.name[-10:] for source in find_remote(f"{url}/{pool}")] == ["a/part.txt", "b/part.txt", "c/part.txt"]
    failures["b"] = 1000
    with pytest.raises(DataError, match="did not list /in/b") as caught:
        find_remote(f"{url}/{pool}")
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize("failing", ["in", "b"])
def test_an_output_folder_whose_listing_fails_is_not_taken_for_empty(ftp, failing):
    url, failures = ftp
    failures[failing] = 2
    assert names_in(f"{url}/in/b") == ["part.txt"]


def test_a_plug_ins_error_does_not_show_a_signature(monkeypatch):
    def info(self, path, **_):
        raise PermissionError(f"no access to {path}")

    monkeypatch.setattr(type(fsspec.filesystem("memory")), "info", info)
    with pytest.raises(DataError, match=r"no access to /box/a.txt\)"):
        find_remote("memory://box/a.txt?sv=1&sig=SECRET")


def test_a_url_never_becomes_a_local_folder(cli):
    before = os.listdir()
    for option in ("-o", "--weights", "--summary"):
        assert "nosuch:// is unknown" in cli(f"select {FIT} pool.txt -k 5 {option} nosuch://a/b", status=2).err
    assert "--work-dir cannot be remote" in cli(f"score {FIT} pool.txt --work-dir memory://work", status=2).err
    with pytest.raises(UsageError, match="--cache cannot be remote"):
        VectorCache("memory://cache", "digest")
    with pytest.raises(UsageError, match="--cache cannot be remote"):
        Encoder.asked({"encoder": "network", "cache": "memory://cache"})
    with pytest.raises(UsageError, match="lost a slash"):
        selector.select(target="target.txt", pool="pool.txt", k=5, output=Path("memory://a/b"))
    assert os.listdir() == before


def test_a_file_url_is_local(cli, folder):
    url = f"file://{folder}"
    cli(f"select {FIT} pool.txt -k 5 -o {url}/best/ --scores {url}/scores.txt --work-dir {url}/work")
    assert sorted(os.listdir()) == ["best", "pool.txt", "scores.txt", "target.txt", "work"]
    assert "is an input" in cli(f"select {FIT} pool.txt -k 5 -o {url}/pool.txt", status=2).err
    assert "is an input" in cli(f"select {FIT} local://{folder}/pool.txt -k 5 -o pool.txt", status=2).err


def test_a_work_directory_that_knows_fewer_marks_of_a_file_goes_on(folder):
    name, marks = "a.txt (file 1 of the pool)", [9, None, None, None, None]
    work = WorkDir("work", None)
    work.claim("scan", {name: marks})
    work.claim("scan", {name: [*marks, "blob"]})
    work.claim("fit", {name: [*marks, "blob"]})
    with pytest.raises(DataError, match="has changed"):
        work.claim("fit", {name: [*marks, "other"]})
    work.close()


def test_load_dataset_finds_the_chosen_records_and_nothing_else(cli, folder):
    import datasets

    for name, lines in {"a": ["zzz"], "test[1]": POOL[:200], "train": POOL[200:]}.items():
        write_objects(f"in/{name}.jsonl", [{"text": text} for text in lines])
    cli(f"select {FIT} in -k 40 -o best/")
    loaded = datasets.load_dataset(str(folder / "best"), cache_dir="cache")
    assert list(loaded) == ["train"]
    assert list(loaded["train"]["text"]) == texts("best")
    assert len(texts("best")) == 40


def test_a_schedule_may_have_more_epochs_than_there_may_be_open_files(cli, monkeypatch):
    monkeypatch.setattr("selector.files.spool.MEMORY_BYTES", 1)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    free = [os.open(os.devnull, os.O_RDONLY) for _ in range(20)]
    for descriptor in free:
        os.close(descriptor)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(free), limits[1]))
    try:
        cli(f"schedule {FIT} pool.txt --epochs 40 -o epochs")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(list(Path("epochs").glob("epoch-*"))) == 40


def test_each_takes_a_folder_whose_files_names_lack_the_host(ftp):
    write_lines("targets/a.txt", POOL[:60])
    write_lines("targets/b.txt", POOL[60:120])
    here, there = (selector.Selector("ce-diff").fit(at, POOL, each=True) for at in ("targets", f"{ftp[0]}/targets"))
    assert there.targets == ["a", "b"] and (here.score(POOL) == there.score(POOL)).all()
