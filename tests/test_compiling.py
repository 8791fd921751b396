"""A first run compiles in several processes, which change nothing but its time."""

import json
import os
import runpy
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numba
import numpy as np
import pytest
from samples import NOTICE, SELECTOR

from selector.compiling import cache, claims, crew
from selector.native import empty, zeros

ROOT = Path(__file__).parent.parent
SELECT = "select --target target.txt --pool pool.txt --method ce-diff -k 20"
KERNELS = """
from selector.native import kernel

@kernel
def early(number):
    return number + 1

@kernel
def late(number):
    return number + 2
"""
# It has no `if __name__` guard, and waits for its crew so that what each process compiles is certain.
SCRIPT = """
import logging, os, sys
from selector.compiling import crew
from selector.toys import early, late

logging.basicConfig(level=logging.INFO, format="%(message)s")
crew.usable_cores = lambda: 2
with crew.compiling_ahead("toy", int(sys.argv[1])):
    early(1)
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
        print("helped", end=" ")
    except ChildProcessError:
        print("alone", end=" ")
    print(late(1), "loaded" if late.stats.cache_hits else "compiled")
"""


@pytest.fixture
def toys(folder, monkeypatch):
    """A small copy of the package, with a method that has two kernels. Returns a function that runs the script."""
    shutil.copytree(ROOT / "selector/compiling", "selector/compiling", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("__init__.py", "errors.py", "native.py", "progress.py", "threads.py"):
        shutil.copy(ROOT / "selector" / name, "selector")
    Path("selector/toys.py").write_text(KERNELS)
    listed = {f"selector.toys.{name} (int64,)": "toy" for name in ("early", "late")}
    Path("selector/compiling/kernels.json").write_text(json.dumps(listed))
    Path("script.py").write_text(SCRIPT)
    monkeypatch.setenv("NUMBA_CACHE_DIR", "kernels")

    def run(workers=2):
        done = subprocess.run([sys.executable, "script.py", str(workers)], capture_output=True, text=True, check=True)
        return done.stdout.strip(), done.stderr.strip()

    return run


def test_the_list_of_kernels_is_up_to_date():
    found = runpy.run_path(str(ROOT / "scripts/list_kernels.py"))["listing"]()
    assert json.loads(crew.KERNELS.read_bytes()) == found, "run scripts/list_kernels.py"


def test_a_crew_compiles_for_a_first_run_only(toys):
    assert toys() == ("helped 3 loaded", NOTICE)
    assert toys() == ("alone 3 loaded", "")


def test_one_worker_has_no_crew(toys):
    assert toys(workers=1) == ("alone 3 compiled", NOTICE)


@pytest.mark.parametrize(
    ("name", "start", "printed"),
    [
        ("selector/compiling/member.py", "raise MemoryError", "helped 3 compiled"),
        ("script.py", "import sys; sys.executable = '/missing/python'", "alone 3 compiled"),
        ("script.py", "import sys; sys.frozen = True", "alone 3 compiled"),
        (
            "script.py",
            "from selector.compiling.claims import *; (held := claim('crew')).__enter__()",
            "alone 3 compiled",
        ),
    ],
    ids=["it fails", "it cannot start", "the program is not Python", "another run has one"],
)
def test_a_run_does_without_its_crew(toys, name, start, printed):
    Path(name).write_text(f"{start}\n{Path(name).read_text()}")
    assert toys() == (printed, NOTICE)


@pytest.mark.parametrize("ending", ["raise SystemExit", "os.kill(os.getpid(), 9)"])
def test_a_crew_ends_with_its_run(toys, ending):
    """Its member never finishes, and holds a lock for as long as it lives."""
    stall = """
import os, sys, time
from selector.compiling.claims import claim
if sys.argv[1] == "toy":
    with claim("alive"):
        open("started", "w").close()
        time.sleep(600)
"""
    Path("selector/toys.py").write_text(KERNELS + stall)
    wait = f"    while not os.path.exists('started'): __import__('time').sleep(0.05)\n    {ending}\n    try:"
    Path("script.py").write_text(SCRIPT.replace("    try:", wait))
    subprocess.run([sys.executable, "script.py", "2"], check=False)
    import fcntl

    with next(Path("kernels").rglob("alive.lock")).open() as lock:
        while True:
            try:
                return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.05)


def test_a_kernel_whose_claim_is_never_given_up_is_compiled_but_not_saved(toys):
    start = """
from selector.compiling import cache, claims
cache.PATIENCE_SECONDS = 0.1
(held := claims.claim("selector.toys.late")).__enter__()
"""
    Path("script.py").write_text(start + SCRIPT)
    assert toys()[0] == "helped 3 compiled"
    assert [path.name[:10] for path in Path("kernels").rglob("*.nbi")] == ["toys.early"]


def test_first_runs_at_once_agree_with_a_later_one(cli):
    cold = {"env": os.environ | {"NUMBA_CACHE_DIR": "kernels"}, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    runs = [subprocess.Popen([*SELECTOR, *SELECT.split(), *quiet], **cold) for quiet in ([], ["-q"])]
    (out, err), (quiet_out, quiet_err) = (run.communicate() for run in runs)
    assert out == quiet_out == cli(SELECT).out
    assert err.count(NOTICE.encode()) == 1 and quiet_err == b""


def test_this_numba_is_one_whose_cache_is_adopted():
    from selector.native import chain_arrays

    assert isinstance(chain_arrays._cache, cache._SharedCache)


def test_a_claim_is_held_by_one_at_a_time():
    name = f"test-{os.getpid()}"
    with claims.claim(name) as first, claims.claim(name, patience=0.05) as second:
        assert first and not second
    with claims.claim(name) as third:
        assert third
    os.unlink(os.path.join(claims._folder(), f"{name}.lock"))


@pytest.mark.parametrize("dtype", [np.bool_, np.uint16, np.float64])
def test_kernels_allocate_as_numpy_does(dtype):
    allocate = numba.njit(lambda size, like: (empty(size, dtype), zeros(size, like.dtype)))
    for size in (0, 1, 1001):
        for _ in range(2):  # the second time in memory that was used
            blank, cleared = allocate(size, np.empty(0, dtype))
            assert blank.dtype == cleared.dtype == dtype and blank.shape == cleared.shape == (size,)
            assert blank.flags.writeable and not cleared.any()
            blank[:] = cleared[:] = 1
    for size in (-1, 2**62):
        with pytest.raises(ValueError, match="size"):
            allocate(size, blank)
    with pytest.raises(MemoryError):
        allocate(2**57, blank)
