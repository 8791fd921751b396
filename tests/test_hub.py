"""The Hub's own client, against a server that stands in for the Hub."""

import json
import pickle
from pathlib import Path

import fsspec
import pytest
from huggingface_hub import HfFileSystem, constants
from samples import POOL, write_lines
from servers import HANG_UP, Hub, Site

from selector import Corpus, DataError
from selector.files.outputs import Outputs
from selector.files.paths import find_sources

pytestmark = pytest.mark.slow

FIT = "--method ce-diff --target target.txt --pool"
SET = "hf://datasets/org/set"
GATED = (
    "Access to dataset org/set is restricted and you are not in the authorized list. "
    "Visit https://huggingface.co/datasets/org/set to ask for access."
)


@pytest.fixture
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    return waits


@pytest.fixture
def hub(folder, monkeypatch, waits):
    with Site(Hub) as hub:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_TOKEN", "SECRET")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        hub.files = {"README.md": b"# A set", "data/a.txt": lines(POOL[:200]), "data/b.txt": lines(POOL[200:])}
        HfFileSystem.clear_instance_cache()
        yield hub
        HfFileSystem.clear_instance_cache()


def lines(texts):
    return "".join(f"{text}\n" for text in texts).encode()


def texts(corpus):
    return [text for batch in corpus.batches(None) for text in batch.texts()[0].texts()]


def calls(hub, part="/api/"):
    return [path for path, _ in hub.requests if part in path]


def fail(hub, part, status, times=1):
    """Answer the first requests that have `part` in their path with a fault."""
    hub.fault = lambda n: status if part in hub.requests[n - 1][0] and len(calls(hub, part)) <= times else None


def test_the_hub_is_read_and_gets_one_commit(cli, hub):
    write_lines("data/a.txt", POOL[:200])
    write_lines("data/b.txt", POOL[200:])
    cli(f"select {FIT} data -k 30 -o best/")
    hub.fault = lambda n: 503 if n in (1, 3) else None
    cli(f"select {FIT} {SET} -k 30 -o {SET}/best/")
    assert hub.commits == 1
    assert [hub.files[f"best/{name}.txt"] for name in "ab"] == [Path(f"best/{name}.txt").read_bytes() for name in "ab"]
    assert json.loads(hub.files["best/_manifest.json"])["shards"][0]["source"] == f"{SET}/data/a.txt"
    assert len(texts(Corpus(f"{SET}/best"))) == 30
    assert "is an input" in cli(f"select {FIT} {SET}/data -k 5 -o {SET}@main/data/a.txt", status=2).err
    assert "names a folder" in cli(f"score {FIT} pool.txt -o {SET}/data", status=2).err


@pytest.mark.parametrize("pool", ["/data", "/data/*.txt"])
def test_the_calls_of_the_api_do_not_grow_with_the_shards(cli, hub, pool):
    counts = []
    for shards in (4, 40):
        hub.files = {f"data/{n:02}.txt": lines(POOL[n::shards]) for n in range(shards)}
        hub.requests.clear()
        cli(f"select {FIT} {SET}{pool} -k 30 --work-dir work{shards} -o {SET}/best/")
        assert len([call for call in calls(hub, "/tree/") if "/data?" in call]) == 1
        counts.append(len(calls(hub)))
    assert counts[1] <= counts[0] < 20


def test_shards_that_are_named_one_by_one_share_a_listing_and_a_commit(hub):
    hub.files = {f"data/{n:02}.txt": b"old\n" for n in range(40)}
    urls = [f"{SET}/{name}" for name in hub.files]
    hub.fault = lambda n: hub.files.update({"data/39.txt": b"new\n"}) if calls(hub, "/tree/") else None
    assert texts(Corpus(urls)) == ["old"] * 40
    assert len(calls(hub, "/tree/")) == 1 and len(calls(hub)) < 5


def test_a_partition_of_a_delta_table_is_refused(hub):
    hub.files = {"table/_delta_log/0.json": b"{}", "table/year=2024/part-0.parquet": b"PAR1"}
    with pytest.raises(DataError, match="Delta"):
        find_sources([f"{SET}/table/year=2024"])


def test_a_listing_has_all_its_pages_though_one_fails(hub, monkeypatch):
    monkeypatch.setattr("servers.PAGE", 3)
    hub.files = {f"data/{n:02}.txt": b"one\n" for n in range(10)}
    fail(hub, "cursor=6", HANG_UP, times=8)
    assert [source.name for source in find_sources([f"{SET}/data"])] == [f"{SET}/{name}" for name in hub.files]


def test_a_run_reads_one_commit_while_the_branch_moves(hub):
    corpus = Corpus(f"{SET}/data")
    hub.files = {"data/a.txt": b"new\n"}
    assert texts(corpus) == texts(pickle.loads(pickle.dumps(corpus))) == POOL
    assert texts(Corpus(f"{SET}/data")) == ["new"]
    assert texts(Corpus(f"{SET}@{next(iter(hub.history))}/data")) == POOL


def test_a_url_names_the_files_that_the_path_does_on_disk(hub):
    hub.files = dict.fromkeys(["a.txt", "b[1].txt", "b1.txt", "x/a b#%20.txt", "x/_b.txt", "x/y/a.txt"], b"one\n")
    for name in hub.files:
        write_lines(f"in/{name}", ["one"])
    for path in ["", "x", "x/", "x/y/a.txt", "b[1].txt", "*", "**/a*", "*/*.txt", "x/_b.txt"]:
        corpus = Corpus(f"{SET}/{path}")
        found = [source.name.replace(SET, "in") for source in corpus.sources]
        assert found == sorted(source.name for source in find_sources([f"in/{path}"])), path
        assert texts(corpus) == ["one"] * len(found)
    for path in ["c.txt", "no/a.txt", "no/*", "*.csv"]:
        with pytest.raises(DataError, match="no such file"):
            Corpus(f"{SET}/{path}")


@pytest.mark.parametrize("fault", [HANG_UP, 502], ids=["hang-up", "502"])
@pytest.mark.parametrize("step", ["/api/", "/tree/", "/resolve/", "/preupload/", "/commit/"])
def test_every_step_is_tried_again(hub, step, fault):
    fail(hub, step, fault, times=8)  # more than the client bears by itself
    assert texts(Corpus(f"{SET}/data")) == POOL
    with Outputs() as outputs:
        outputs.open(f"{SET}/new.txt").write(b"new")
    assert (hub.files["new.txt"], hub.commits) == (b"new", 1)


def test_a_spent_quota_is_waited_for(hub, waits):
    hub.error_headers = {"RateLimit": '"api";r=0;t=240'}
    fail(hub, "/api/", 429)
    assert texts(Corpus(f"{SET}/data")) == POOL
    assert waits == [240]


def test_offline_mode_is_an_error_at_once(hub, waits, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(DataError, match="offline mode is enabled"):
        Corpus(f"{SET}/data")
    assert waits == hub.requests == []


@pytest.mark.parametrize("step", ["/api/", "/tree/", "/resolve/"])
def test_a_gated_repository_says_how_to_get_access(cli, hub, step):
    hub.error_headers = {"X-Error-Code": "GatedRepo", "X-Error-Message": GATED}
    fail(hub, step, 403, times=1000)
    assert GATED in cli(f"score {FIT} {SET}/data", status=1).err
    hub.fault = lambda n: None
    assert texts(Corpus(f"{SET}/data")) == POOL


@pytest.mark.parametrize("is_setting", [False, True], ids=["HF_TOKEN", "fsspec's settings"])
def test_the_token_stays_with_the_hub(hub, monkeypatch, is_setting):
    if is_setting:
        monkeypatch.setenv("HF_TOKEN", "other")
        monkeypatch.setitem(fsspec.config.conf, "hf", {"token": "SECRET"})
    with Site() as network:
        network.files["blob"] = hub.files["data/a.txt"]
        moved = {"Location": f"{network.url}/blob?Signature=1"}
        monkeypatch.setattr(Hub, "send_file", lambda self, files, name: self.send(302, b"", moved))
        corpus = Corpus(f"{SET}/data/a.txt")
        assert texts(corpus) == POOL[:200]
    assert {headers["Authorization"] for _, headers in hub.requests} == {"Bearer SECRET"}
    assert {headers["Authorization"] for _, headers in network.requests} == {None}
    assert b"SECRET" not in pickle.dumps(corpus)


@pytest.mark.parametrize(
    ("ignored", "output", "named"),
    [
        ("*.txt", "best.txt", "best.txt"),
        ("best", "best/", "best/"),
        ("b.txt", "best/", "best/b.txt"),
        ("_*", "best/", "best/_manifest.json"),
    ],
)
def test_an_output_that_the_repository_ignores_is_an_error_and_nothing_is_written(cli, hub, ignored, output, named):
    hub.files[".gitignore"] = ignored.encode()
    said = cli(f"select {FIT} {SET}/data -k 30 -o {SET}/{output} --summary summary.json", status=1).err
    assert f"cannot write {SET}/{named}" in said and ".gitignore" in said
    assert hub.commits == 0 and not Path("summary.json").exists()


def test_an_ignored_suffix_is_met_before_the_long_work(hub):
    hub.files[".gitignore"] = b"*.jsonl"
    with pytest.raises(DataError, match="gitignore"), Outputs() as outputs:
        outputs.open(f"{SET}/best/_manifest.json")
        outputs.open(f"{SET}/best/a.jsonl")
        pytest.fail("the name was not checked")


def test_a_rerun_removes_the_earlier_files_in_its_one_commit(cli, hub):
    before = set(hub.files)
    for epochs in (3, 1):
        cli(
            f"schedule --method ce-diff --target target.txt --pool pool.txt --epochs {epochs} -o hf://datasets/org/set/e"
        )
    assert set(hub.files) - before == {"e/.selector-files.json", "e/epoch-01.txt"} and hub.commits == 2
