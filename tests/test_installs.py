"""Selector works wherever it is installed. scripts/check_install.sh tries the wheel on real Pythons."""

import ast
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from samples import POOL, SELECTOR, TARGET, write_objects

import selector
from selector import Selector, SelectorError
from selector.native import kernel_sources
from selector.scan.resources import Resources

pytestmark = pytest.mark.slow

PACKAGE = Path(selector.__file__).parent
KERNEL = """
from selector.helper import step
from selector.native import kernel

@kernel
def stepped(number):
    return step(number)

print(stepped(1), "loaded" if stepped.stats.cache_hits else "compiled")
"""
HELPER = """
from selector.native import inline

@inline
def step(number):
    return number + {}
"""


def python(*arguments, **environment):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def install(folder):
    """A small copy of the package in the working directory, with a kernel whose helper is in another file."""
    os.mkdir("selector")
    shutil.copy(PACKAGE / "kernel_cache.py", "selector")
    for name in ("__init__.py", "errors.py", "native.py", "progress.py", "threads.py"):
        shutil.copy(PACKAGE / name, "selector")
    Path("selector/stepped.py").write_text(KERNEL)
    Path("selector/helper.py").write_text(HELPER.format(1))


def test_a_kernel_is_compiled_again_only_when_its_sources_change(install):
    def printed():
        return python("-B", "-m", "selector.stepped", NUMBA_CACHE_DIR="").stdout

    assert printed() == "2 compiled\n"
    assert printed() == "2 loaded\n"
    Path("selector/helper.py").write_text(HELPER.format(2))
    assert printed() == "3 compiled\n"


def globals_of_kernels(tree):
    for function in tree.body:
        if {"kernel", "inline"} & set(map(ast.unparse, getattr(function, "decorator_list", []))):
            code = compile(ast.Module([function], []), "kernel", "exec")
            yield from next(each for each in code.co_consts if getattr(each, "co_name", "") == function.name).co_names


def test_kernels_take_nothing_from_a_file_that_their_cache_does_not_watch():
    watched = kernel_sources()
    assert PACKAGE / "text/table.py" in watched
    for path in watched:
        tree = ast.parse(path.read_bytes())
        used = set(globals_of_kernels(tree))
        imports = [node for node in tree.body if isinstance(node, ast.ImportFrom)]
        for node in imports:
            if node.module.startswith("selector.") and used & {name.name for name in node.names}:
                assert PACKAGE.parent / f"{node.module.replace('.', '/')}.py" in watched, path


def test_kernels_run_where_no_folder_can_be_written(install):
    Path("selector/__pycache__").touch()  # which stops even root from making that folder
    done = python("-m", "selector.stepped", NUMBA_CACHE_DIR="", HOME=os.devnull, XDG_CACHE_HOME=os.devnull)
    assert done.stdout == "2 compiled\n" and done.stderr.count("NUMBA_CACHE_DIR") == 1


def test_the_default_number_of_workers_is_within_a_cpu_quota(monkeypatch):
    quota, real_open, exists = "/sys/fs/cgroup/cpu.max", open, os.path.exists

    def fake_open(path, *more, **settings):
        return io.StringIO("300000 100000\n") if path == quota else real_open(path, *more, **settings)

    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(64), raising=False)
    monkeypatch.setattr("os.path.exists", lambda path: path == quota or exists(path))
    monkeypatch.setattr("builtins.open", fake_open)
    assert Resources().workers == 3


def test_a_run_needs_nothing_that_only_unix_has(folder):
    code = """
import os, signal, sys
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios", "psutil"]))
del os.sched_getaffinity, signal.SIGHUP
from selector.cli.main import main
main("score", "--method", "tvo", "--target", "target.txt", "--pool", "pool.txt")
"""
    assert len(python("-c", code).stdout.split()) == len(POOL)


def test_without_gensim_wvv_says_what_it_needs_and_its_models_still_score(folder, monkeypatch):
    Selector("wvv").fit(TARGET[:20], POOL[:40]).save("model")
    monkeypatch.setitem(sys.modules, "gensim.models", None)
    assert len(Selector.load("model").score(POOL)) == len(POOL)
    with pytest.raises(SelectorError, match="wvv needs gensim.*3.13"):
        Selector("wvv").fit(TARGET, POOL)


def test_text_and_names_are_read_rightly_under_an_ascii_locale(cli):
    write_objects("cible-é.jsonl", [{"légende": f"{text} café 寿司"} for text in TARGET])
    command = "explain --method tvo --target cible-é.jsonl --target-field légende --pool pool.txt --text café,寿司"
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    printed = subprocess.check_output([*SELECTOR, *command.split()], env=os.environ | locale)
    assert printed == cli(command).out and "café".encode() in printed
