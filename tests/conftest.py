import gc
import logging
import os
import tempfile
from dataclasses import dataclass

os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}
os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side, and more threads would only spin
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["NUMBA_CACHE_DIR"] = os.path.join(tempfile.gettempdir(), "selector-test-kernels")

import hypothesis  # noqa: E402
import pytest  # noqa: E402
from samples import NOTICE, POOL, TARGET, write_lines  # noqa: E402

from selector.cli.main import run  # noqa: E402

# Which test is the first to need a kernel depends on the cache.
logging.getLogger("selector").addFilter(lambda record: record.msg != NOTICE)

hypothesis.settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=150,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """Trainers collect garbage at every run, which takes a second once all the libraries are loaded."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def own_temporary_folder(tmp_path_factory):
    """Tests that run side by side write to the same made-up URLs, whose locks are kept there."""
    tempfile.tempdir = str(tmp_path_factory.mktemp("temporary"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, holding target.txt and pool.txt."""
    monkeypatch.chdir(tmp_path)
    write_lines("target.txt", TARGET)
    write_lines("pool.txt", POOL)
    return tmp_path


@dataclass
class Outcome:
    out: bytes
    err: str

    @property
    def lines(self):
        return self.out.decode().split("\n")[:-1]

    @property
    def numbers(self):
        return [float(line) for line in self.lines]


@pytest.fixture
def cli(folder, capfdbinary):
    """Runs a command in this process, and checks its exit status."""
    log = logging.getLogger("selector")

    def call(command, *more, status=0):
        capfdbinary.readouterr()
        try:
            with open(os.devnull) as nothing, pytest.MonkeyPatch.context() as patch:
                patch.setattr("sys.stdin", nothing)
                got = run([*command.split(), *map(str, more)])
        finally:
            log.handlers, log.propagate = [], True
            log.setLevel(logging.NOTSET)
        out, err = capfdbinary.readouterr()
        assert got == status, err.decode()
        return Outcome(out, err.decode())

    return call


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Makes small inputs cross every boundary that large ones do."""
    monkeypatch.setattr("selector.formats.lines.CHUNK_BYTES", 700)
    monkeypatch.setattr("selector.files.spool.MEMORY_BYTES", 500)
    monkeypatch.setattr("selector.scan.rows.BLOCK_BYTES", 1500)
    monkeypatch.setattr("selector.scan.rows.SORT_BYTES", 4000)
    monkeypatch.setattr("selector.files.sources.MIN_PIECE_BYTES", 2000)
    monkeypatch.setattr("selector.scan.resources.THREAD_PIECE_BYTES", 3000)
    monkeypatch.setattr("selector.text.sweeping.LEAST_BYTES", 300)
    monkeypatch.setattr("selector.threads.SMALL_BYTES", 200)
