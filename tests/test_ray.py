"""A cluster of two nodes on loopback gives the bytes that threads give."""

import io
import json
import os
import pickle
import random
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest
import test_depth
import test_executors
from samples import COURT, KITCHEN, POOL, SELECTOR, messages, sentences, snapshot, write_lines, write_objects
from test_arrow import save
from test_index import clustered
from test_pieces import store
from translations import noisy, translations

from selector import Corpus, Selector
from selector.files.sources import File
from selector.scan.piece import ScanPlan
from selector.scan.ray import Ray, connected, loopback_only
from selector.scan.resources import Resources
from selector.scan.rows import Rows
from selector.scan.scan import Scan

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ray")]
BOTH = "--method ce-diff --target target.txt --pool"


@pytest.fixture(scope="module")
def address():
    with loopback_only():
        import ray
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, num_gpus=1, include_dashboard=False)
            ray.init(cluster.address, log_to_driver=False)
            yield cluster.address
        finally:
            ray.shutdown()
            cluster.shutdown()


class TestRay(test_executors.Contract):
    @pytest.fixture
    def executor(self, address):
        return Resources(2, address).executor(Corpus(__file__))


@pytest.fixture
def pools(folder, monkeypatch):
    monkeypatch.setattr("selector.files.sources.MIN_PIECE_BYTES", 4000)
    write_objects("a.jsonl", [{"text": text, "kind": n % 3} for n, text in enumerate(["", *POOL, *POOL[:9]])])
    for name in ("b.jsonl.gz", "a.csv", "a.parquet"):
        store(name, POOL)
    for source, note in (("news", None), ("web", "seen")):
        save(f"lake/source={source}/a.arrow", pa.table({"text": POOL, "note": [note] * len(POOL)}))
    write_lines("test.txt", POOL[:250])
    for name, side in zip(("a.de", "a.en"), zip(*noisy(translations(1500, seed=0), share=0.2)[0])):
        write_lines(name, side)


@pytest.fixture
def received(monkeypatch):
    """The sizes of all the blocks of rows that reach the driver."""
    sizes, get = [], Ray.get

    class Counting(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, Rows):
                sizes.append(len(value))

    def counted(tasks, reference):
        value = get(tasks, reference)
        Counting(io.BytesIO()).dump(value)
        return value

    monkeypatch.setattr(Ray, "get", counted)
    return sizes


def check_against_threads(cli, command, address):
    results = []
    for options in ([], ["--ray", address]):
        os.mkdir("out")
        summary = cli(command, *options).err.split(" in ")[0]
        files = {path: data for path, data in snapshot().items() if path.parts[0] == "out"}
        if said := files.get(Path("out/summary")):
            files[Path("out/summary")] = json.loads(said) | {"seconds": 0}
        results.append((summary, files))
        for name in ("out", "work"):
            shutil.rmtree(name, ignore_errors=True)
    assert results[0] == results[1] and any(results[0][1].values())


@pytest.mark.parametrize(
    "command",
    [
        f"select {BOTH} pool.txt -k 70 --sample-size 100 --weights out/w -o out/subset",
        f"select {BOTH} a.jsonl b.jsonl.gz --fraction 0.3 --annotate -o out/subset.gz",
        f"select {BOTH} a.parquet --tokens 2000 --min-tokens 8 -o out/subset",
        f"select {BOTH} lake -k 70 --stratify source --annotate -o out/subset",
        f"select {BOTH} a.csv --exclude test.txt -o out/subset",
        f"select {BOTH} a.jsonl -k 70 --sample --stratify kind --dedup -o out/subset",
        f"select {BOTH} pool.txt -k 70 --cover --rerank tvo --work-dir work -o out/subset",
        f"select {BOTH} pool.txt -k 9 --pool-pair pool.txt --target-pair target.txt -o out/a --output-pair out/b",
        f"select {BOTH} a.jsonl b.jsonl.gz --passages 5 --tokens 900 --dedup-near 0.5 --dropped out/d -o out/subset",
        f"select {BOTH} a.jsonl a.parquet --passages 5 -k 90 --exclude test.txt --dropped out/d -o out/best/",
        f"select {BOTH} a.jsonl --passages 5 --keep documents -k 50 --origin --avoid test.txt --sizes -o out/subset",
        f"select {BOTH} a.jsonl --tokens 900 --max-tokens 20 --count-with openai-community/gpt2 -o out/subset",
        f"select {BOTH} a.de --pool-pair a.en --clean-pairs -k 900 --dropped out/d -o out/a --output-pair out/b",
        f"weights {BOTH} a.jsonl b.jsonl.gz -o out/w",
        f"select {BOTH} a.jsonl b.jsonl.gz a.parquet -k 400 --annotate -o out/",
    ],
)
def test_ray_writes_what_threads_write(cli, pools, address, command):
    check_against_threads(cli, command, address)


def test_ray_makes_the_index_that_threads_make_and_selects_from_it(cli, pools, address):
    write_objects("vectors.jsonl", clustered(600, 1))
    write_objects("few.jsonl", clustered(30, 2, [3]))
    check_against_threads(cli, "index --pool vectors.jsonl --vector-field vec -o out/index", address)
    cli("index --pool vectors.jsonl --vector-field vec -o index")
    check_against_threads(
        cli, "select --index index --target few.jsonl -k 20 --exclude test.txt -o out/subset", address
    )


def test_a_gpu_worker_keeps_its_model_between_tasks(address):
    """Ray only counts the cluster's GPUs, so it needs no real ones."""

    class Model:
        calls = 0

        def __call__(self, piece):
            import ray

            self.calls += 1
            return len(ray.get_gpu_ids()), self.calls

    for is_neural in (True, False):
        results = list(Resources(1, address).executor(Corpus(__file__), is_neural).map(Model(), zip(range(12))))
        assert {gpus for gpus, _ in results} == {int(is_neural)}
        assert sum(calls == 1 for _, calls in results) <= 4  # Ray's default would load it for each of the 12


SHARE = "--target court.txt --share 3 --share 1"
GPT2 = "--count-with openai-community/gpt2"


@pytest.mark.parametrize(
    ("how", "most"),
    [
        ("-k 40 --sample --weights out/w", 100),
        ("-k 40 --sample --replace --weights out/w", 250),
        ("--tokens 900 --sample --replace --max-epochs 2 --order pool --dedup-near 0.5", 1500),
        ("-k 40 --cover", 500),
        ("--fraction 0.5% --dedup --rerank tvo", 250),
        ("--tokens 500 --stratify kind --equal-strata --dedup --dropped out/d", 700),
        (f"-k 40 {SHARE} --sample --stratify kind --weights out/w", 120),
        (f"-k 20 {SHARE} --cover", 300),
        ("-k 40 --dedup --dedup-near 0.5", 250),
        (f"--tokens 600 {GPT2} --max-tokens 14 --stratify kind --dropped out/d", 2000),
    ],
)
def test_the_driver_gets_few_of_the_rows(cli, folder, address, received, monkeypatch, how, most):
    """Of 8,000. A row counts each time that it comes: as a candidate, with its record, or to be listed as dropped."""
    monkeypatch.setattr("selector.files.sources.MIN_PIECE_BYTES", 100_000)
    texts = sentences(COURT, 7500, seed=5) + sentences(KITCHEN, 200, seed=6)
    texts = random.Random(0).sample(texts + texts[-300:-150] + [f"{text} ." for text in texts[-150:]], 8000)
    records = [{"text": text, "kind": len(text) % 7 // 2} for text in texts]
    for name, own in {"a": records[:5000], "b": [], "c": [{"text": "", "kind": 0}], "d": records[5000:]}.items():
        write_objects(f"big/{name}.jsonl", own)
    write_lines("court.txt", sentences(COURT, 200, seed=7))
    check_against_threads(cli, f"select {BOTH} big {how} --summary out/summary -o out/subset", address)
    assert 0 < sum(received) < most


def test_the_driver_opens_the_pool_only_for_its_fingerprints(cli, pools, address, received, monkeypatch):
    opened = []
    monkeypatch.setattr("selector.files.fingerprints._fingerprint", lambda *_: None)
    monkeypatch.setattr(File, "open", lambda self, again, call=File.open: opened.append(self.name) or call(self, again))
    cli(f"select {BOTH} a.jsonl b.jsonl.gz --fraction 0.02 -o out/ --ray {address}")
    assert set(opened) == {"target.txt"} and 20 <= sum(received) < 30


def test_sorted_shards_are_sampled_as_on_threads(folder, address, monkeypatch):
    test_depth.make_huge(monkeypatch)
    names, expected = test_depth.shards("both")
    texts = test_depth.sample(names, Resources(1, address).executor(Corpus(names)))
    assert texts == test_depth.sample(names) and test_depth.shares(texts) == pytest.approx(expected, abs=0.025)


def test_records_are_found_in_a_pool_after_another_has_been_scanned(pools, address):
    first, second = (Scan(Corpus(name), ScanPlan(), Resources(1, address)) for name in ("pool.txt", "a.jsonl"))
    rows = list(first.rows())
    list(second.rows())
    assert [text for _, batch in first.with_batches(rows) for text in batch.texts()[0].texts()] == POOL


def test_a_killed_workers_piece_is_done_again(pools, address):
    class Deadly:
        """Kills the first worker that unpacks it."""

        def __reduce__(self):
            code = (  # making the folder is atomic, so only one of two workers that start together dies
                "import contextlib, os\nwith contextlib.suppress(FileExistsError):\n"
                f"    os.mkdir({mark!r}); os.kill(os.getpid(), {signal.SIGKILL:d})"
            )
            return exec, (code,)

    mark, pool = os.path.abspath("killed"), Corpus("pool.txt")
    expected = Selector("ce-diff").fit("target.txt", pool).select(pool, k=50).indices
    with Selector("ce-diff", ray=address).fit("target.txt", pool) as selector:
        pool.options["passenger"] = Deadly()
        assert (selector.select(pool, k=50).indices == expected).all() and os.path.exists(mark)


def test_neural_methods_run_on_the_workers(cli, pools, address):
    write_lines("few.txt", POOL[:40])
    cli("fit --method bert-cosine --target few.txt --pool few.txt -o model")
    command = "score --model model --pool few.txt"
    assert cli(command, "--ray", address).numbers == pytest.approx(cli(command).numbers, abs=1e-4)


def test_workers_errors_and_warnings_reach_the_user_once(cli, pools, address):
    cli(f"fit {BOTH} pool.txt -o model")
    write_lines("bad.jsonl", ['{"text": "a"}', "{"] * 2000)
    command = f"score --model model --pool bad.jsonl --ray {address}"
    assert cli(command, "--on-error", "skip").err.count("skipping bad records") == 1
    assert cli(command, status=1).err.startswith("error: bad.jsonl, line 2: broken JSON")


@pytest.mark.skipif(subprocess.call("strace true 2>/dev/null", shell=True) != 0, reason="needs strace")
def test_a_local_cluster_tries_only_loopback(cli):
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind", "-o", "trace.txt"]
    command = f"select {BOTH} pool.txt -k 20"
    done = subprocess.run([*trace, *SELECTOR, *command.split(), "--ray", "local"], capture_output=True, check=True)
    calls = [line for line in Path("trace.txt").read_text().splitlines() if "AF_INET" in line]
    assert done.stdout == cli(command).out and calls
    assert [line for line in calls if "127.0.0.1" not in line and '"::1"' not in line] == []


def test_only_a_local_cluster_needs_the_tested_version(cli, address, monkeypatch):
    asked = []
    monkeypatch.setattr("ray.__version__", "2.610.0")
    monkeypatch.setattr("ray.is_initialized", lambda: False)
    monkeypatch.setattr("ray.init", lambda where, **settings: asked.append(where))
    assert "pip install 'ray==2.61.*'" in cli(f"score {BOTH} pool.txt --ray local", status=2).err
    monkeypatch.setattr("ray.shutdown", lambda: None)
    with connected(address, 1):
        assert asked == [address]


def test_a_wrong_address_is_refused(folder):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for wrong, status in ((f"127.0.0.1:{deaf.getsockname()[1]}", 1), ("no-port", 2)):
            done = subprocess.run([*SELECTOR, *f"score {BOTH} pool.txt --ray {wrong}".split()], capture_output=True)
            assert (
                done.returncode == status and messages(done.stderr).count(b"\n") == 1 and wrong.encode() in done.stderr
            )


def test_a_users_function_reaches_workers_that_cannot_import_it(pools, address):
    with Selector(lambda texts: list(map(len, texts)), ray=address).fit(None, "pool.txt") as selector:
        assert selector.score("pool.txt").tolist() == list(map(len, Path("pool.txt").read_text().splitlines()))
