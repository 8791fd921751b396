"""What every executor promises, and what is particular to local processes. test_ray.py holds Ray to the same."""

import contextlib
import functools
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import psutil
import pytest
from samples import POOL, TARGET, snapshot, write_lines, write_objects
from test_pieces import store

from selector import Corpus, DataError, Selector
from selector.filters.length import LengthLimits
from selector.scan.budget import Budget
from selector.scan.piece import ScanPlan, scan_piece
from selector.scan.processes import Processes
from selector.scan.rows import column
from selector.threads import Threads


class Contract:
    def test_results_come_in_order_and_errors_in_their_turn(self, executor):
        def task(delay, divisors, map):
            return map(lambda divisor: time.sleep(delay) or np.int64(6 // divisor), divisors)

        jobs, got = [(0.1, [1, 2]), (0, []), (0, [3]), (0, [0]), (0, [6])], []
        with pytest.raises(ZeroDivisionError):
            got.extend(executor.run(task, jobs))
        assert got == [(0, 6), (0, 3), (2, 2)]

    def test_a_scan_gives_what_each_piece_gives_alone(self, executor, folder, tiny_blocks, caplog):
        lines = [json.dumps({"text": text}) for text in POOL]
        pool = Corpus(write_lines("bad.jsonl", [*lines[:300], "{", *lines[300:]]), on_error="skip")
        chooser = Selector("ce-diff").fit(TARGET, POOL)
        plan = ScanPlan(chooser._state.model.ranker, budgets=[Budget()], keeps_records=True)
        jobs = [(piece, [0.0]) for piece in pool.pieces()]
        caplog.clear()
        results = [result for _, result in executor.run(functools.partial(scan_piece, plan), jobs)]

        scores = chooser.score(POOL)
        assert len(jobs) > 5 and sum(result.counts.population() for result in results) == len(POOL) + 1
        rows = [block for result in results for block in result.rows]
        assert column(rows, "score", np.float32).tolist() == scores[scores >= 0].tolist()
        texts = [text for result in results for batch in result.records for text in batch.texts()[0].texts()]
        assert texts == list(itertools.compress(POOL, scores >= 0))
        assert {text.split(":")[0] for result in results for text in result.news.warnings.values()} == {
            "skipping bad records, such as bad.jsonl, line 301"
        }
        assert not pool.reading.warned and not caplog.text and all(floors == [0] for _, floors in jobs)


class TestThreads(Contract):
    @pytest.fixture(params=[1, 3])
    def executor(self, request):
        return Threads(request.param)


class TestProcesses(Contract):
    @pytest.fixture
    def executor(self):
        return Processes(2)


def test_a_corpus_cannot_be_changed_and_reading_leaves_it_as_it_was(folder):
    pool = Corpus("pool.txt")
    before = dict(vars(pool))
    Selector("ce-diff").fit(TARGET, pool).select(pool, k=5, dedup=True).write("subset.txt")
    assert vars(pool) == before
    with pytest.raises(FrozenInstanceError):
        pool.sides = []


@pytest.fixture
def started(monkeypatch):
    """Lets two workers on a small pool be processes, and notes the task of each pass that they make."""
    monkeypatch.setattr("selector.scan.resources.MOST_THREADS", 1)
    monkeypatch.setattr("selector.scan.resources.BYTES_PER_PROCESS", 100)
    monkeypatch.setattr("selector.scan.resources.PROCESS_PIECE_BYTES", (4000, 4000))
    monkeypatch.setattr("selector.files.sources.MIN_PIECE_BYTES", 4000)
    tasks, run = [], Processes.run
    monkeypatch.setattr(Processes, "run", lambda self, task, jobs: tasks.append(task) or run(self, task, jobs))
    return tasks


@pytest.mark.parametrize(
    "command",
    [
        "select --pool a.jsonl b.jsonl.gz -k 70 --origin --exclude test.txt --dropped out/d -o out/subset.jsonl",
        "select --pool a.parquet --fraction 0.1 --dedup-near 0.5 --weights out/w -o out/subset.parquet",
        "select --pool a.jsonl b.jsonl.gz --tokens 900 --stratify kind --on-error skip --work-dir work -o out/best/",
        "select --pool a.jsonl --each --target test.txt --threshold 0 -o out/each/",
        "weights --pool a.jsonl b.jsonl.gz --passages 5 -o out/w",
    ],
)
def test_processes_write_what_one_thread_writes(cli, started, command):
    write_objects("a.jsonl", [{"text": text, "kind": n % 3} for n, text in enumerate(["", *POOL, *POOL[:9]])])
    store("b.jsonl.gz", POOL), store("a.parquet", POOL), write_lines("test.txt", POOL[:250])
    results = []
    for workers in (1, 2):
        os.mkdir("out")
        said = cli(command, "--method", "ce-diff", "--target", "target.txt", "--workers", workers).err.split(" in ")[0]
        results.append((said, {path: data for path, data in snapshot().items() if path.parts[0] == "out"}))
        assert bool(started) == (workers > 1)
        for name in ("out", "work"):
            shutil.rmtree(name, ignore_errors=True)
    assert results[0] == results[1] and any(results[0][1].values())
    assert not list(Path(tempfile.gettempdir()).glob("selector-*/arrays"))


def test_workers_map_the_arrays_and_do_not_copy_them():
    table = np.ones(100 << 20, np.uint8)
    own_memory = lambda: (int(table.sum()), psutil.Process().memory_info(), os.getpid())  # noqa: E731
    ((total, memory, pid),) = Processes(1).map(own_memory, [()])
    assert total == len(table) and pid != os.getpid() and memory.rss - memory.shared < len(table) // 2


def test_a_killed_worker_is_an_error():
    def die(number):
        return os.kill(os.getpid(), signal.SIGKILL) if number == 3 else number

    with pytest.raises(DataError, match="a worker process was killed"):
        list(Processes(2).map(die, zip(range(9))))


def test_what_cannot_be_pickled_runs_on_threads():
    lock = threading.Lock()
    assert list(Processes(2).map(lambda: (lock.locked(), os.getpid()), [()])) == [(False, os.getpid())]


@pytest.mark.parametrize("how", ["Ctrl-C", "kill -9"])
def test_no_process_or_file_outlives_the_run(folder, how):
    program = """if True:
        import signal, time
        from selector.scan.processes import Processes
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
        try:
            list(Processes(2).map(lambda name: open(name, "w").close() or time.sleep(90), zip("ab")))
        except KeyboardInterrupt:
            pass
    """
    os.mkdir("temporary")
    settings = {"env": os.environ | {"TMPDIR": "temporary"}, "stderr": subprocess.PIPE, "start_new_session": True}
    with psutil.Popen([sys.executable, "-c", program], **settings) as parent:
        while not (os.path.exists("a") and os.path.exists("b")):
            assert parent.poll() is None
            time.sleep(0.05)
        children = parent.children(recursive=True)
        os.killpg(parent.pid, signal.SIGINT) if how == "Ctrl-C" else parent.kill()
        said = parent.communicate(timeout=60)[1]  # which ends once every child has closed the stream
    assert how != "Ctrl-C" or not said
    assert len(children) >= 2 and not os.listdir("temporary")
    time.sleep(0.5)
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess):
            assert child.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("holds_lock", [True, False])
def test_a_users_function_gets_processes_if_it_holds_the_lock(folder, monkeypatch, holds_lock):
    monkeypatch.setattr("selector.files.sources.MIN_PIECE_BYTES", 4000)
    monkeypatch.setattr("selector.scan.resources.SLOW_SECONDS", 0.01)
    monkeypatch.setattr("selector.scan.resources.PROBE_SECONDS", 1)

    def lengths(texts):
        sum(range(30_000 * len(texts))) if holds_lock else time.sleep(0.001 * len(texts))
        Path(f"{os.getpid()}.pid").touch()
        return list(map(len, texts))

    assert Selector(lengths, workers=2).fit(None, POOL[:9]).score("pool.txt").tolist() == list(map(len, POOL))
    assert (len(list(Path().glob("*.pid"))) > 1) == holds_lock


def test_a_function_that_scores_otherwise_in_another_process_stays_on_threads(folder, started, monkeypatch):
    monkeypatch.setattr("selector.scan.resources.SLOW_SECONDS", -1)
    parent = os.getpid()

    def lengths(texts):
        return [len(text) * (os.getpid() == parent) for text in texts]

    assert Selector(lengths, workers=2).fit(None, POOL[:9]).score("pool.txt").tolist() == list(map(len, POOL))
    assert started


def test_trying_a_function_shows_it_only_what_the_scan_would(folder, started):
    seen = set()
    chooser = Selector("ce-diff", rerank=lambda texts: seen.update(texts) or list(map(len, texts)), shortlist=10)
    chooser.fit(TARGET, POOL)
    seen.clear()
    chooser.select("pool.txt", k=5)
    assert 0 < len(seen) <= 10


def test_workers_stop_when_their_results_are_no_longer_wanted(cli, started, monkeypatch):
    def fail(blocks, *more):
        workers.extend(next(blocks) and psutil.Process().children())
        raise DataError("the disk is full")

    workers = []
    monkeypatch.setattr("selector.pipeline.write.write_records", fail)
    cli("select --method ce-diff --target target.txt --pool pool.txt --threshold -99 --workers 2 -o out", status=1)
    assert started and len(workers) - sum(each.is_running() for each in workers) >= 2


ENDS_EARLY = """
import sys, threading, time
import pyarrow as pa
from selector.threads import ordered_map

class Slow:
    closed = False
    def read(self, size):
        is_busy.set()
        while True:
            {wait}

is_busy = threading.Event()
results = ordered_map(lambda n: n and pa.PythonFile(Slow(), "r").read(1), range(2), workers=2)
next(results), is_busy.wait()
sys.exit(3)
"""


@pytest.mark.parametrize("wait", ["time.sleep(0.001)", "time.sleep(1000)"], ids=["busy", "stalled"])
def test_a_program_keeps_its_status_if_it_ends_while_a_worker_is_in_native_code(wait):
    done = subprocess.run([sys.executable, "-c", ENDS_EARLY.format(wait=wait)], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (3, b"")


def test_dropped_rows_count_toward_the_size_of_a_result(folder, tiny_blocks):
    limits = LengthLimits.given({"min_tokens": 999})
    plan = ScanPlan(budgets=[Budget()], filters=[limits], lists_dropped=True, result_bytes=2000)
    results = list(scan_piece(plan, Corpus("pool.txt"), [-np.inf]))
    dropped = [sum(spool.length for spool in result.counts.dropped.values()) for result in results]
    assert sum(dropped) == len(POOL) and max(dropped) < len(POOL) / 4
