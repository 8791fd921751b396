"""The cache of kernels, which processes share."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from samples import NOTICE, SELECTOR

from selector import kernel_cache
from selector.native import empty, zeros

pytestmark = pytest.mark.slow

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
SCRIPT = """
import logging
from selector.toys import early, late

logging.basicConfig(level=logging.INFO, format="%(message)s")
print(early(1), late(1), "loaded" if late.stats.cache_hits else "compiled")
"""


@pytest.fixture
def toys(folder, monkeypatch):
    """A small copy of the package, with two kernels. Returns a function that runs the script."""
    os.mkdir("selector")
    for name in ("__init__.py", "errors.py", "kernel_cache.py", "native.py", "progress.py"):
        shutil.copy(ROOT / "selector" / name, "selector")
    Path("selector/toys.py").write_text(KERNELS)
    Path("script.py").write_text(SCRIPT)
    monkeypatch.setenv("NUMBA_CACHE_DIR", "kernels")

    def run():
        done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True)
        return done.stdout.strip(), done.stderr.strip()

    return run


def test_only_a_first_run_compiles_and_says_so(toys):
    assert toys() == ("2 3 compiled", NOTICE)
    assert toys() == ("2 3 loaded", "")


def test_a_kernel_whose_claim_is_never_given_up_is_compiled_but_not_saved(toys):
    start = """
from selector import kernel_cache
kernel_cache.PATIENCE_SECONDS = 0.1
(held := kernel_cache.claim("selector.toys.late")).__enter__()
"""
    Path("script.py").write_text(start + SCRIPT)
    assert toys()[0] == "2 3 compiled"
    assert [path.name[:10] for path in Path("kernels").rglob("*.nbi")] == ["toys.early"]


def test_first_runs_at_once_agree_with_a_later_one(cli):
    cold = {"env": os.environ | {"NUMBA_CACHE_DIR": "kernels"}, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    runs = [subprocess.Popen([*SELECTOR, *SELECT.split(), *quiet], **cold) for quiet in ([], ["-q"])]
    (out, err), (quiet_out, quiet_err) = (run.communicate() for run in runs)
    assert out == quiet_out == cli(SELECT).out
    assert err.count(NOTICE.encode()) == 1 and quiet_err == b""


def test_this_numba_is_one_whose_cache_is_adopted():
    from selector.native import chain_arrays

    assert isinstance(chain_arrays._cache, kernel_cache._SharedCache)


def test_a_claim_is_held_by_one_at_a_time():
    name = f"test-{os.getpid()}"
    with kernel_cache.claim(name) as first, kernel_cache.claim(name, patience=0.05) as second:
        assert first and not second
    with kernel_cache.claim(name) as third:
        assert third
    os.unlink(os.path.join(kernel_cache._folder(), f"{name}.lock"))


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
