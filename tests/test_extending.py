"""The additions that docs/internals.md walks through are applied to a copy of the source, and then used."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from samples import POOL, SELECTOR, read_lines, write_lines

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/internals.md").read_text()
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("extending")]


def apply(section, root):
    """Return how many files the section adds, and how many lines elsewhere."""
    text = PAGE.split(f"## {section}\n")[1].split("\n## ")[0]
    files = re.findall(r"(?s)```py\n# (\S+)\n(.*?)```", text)
    for name, code in files:
        (root / name).write_text(code)
    edits = re.findall(r"(?m)^--- (\S+)\n (.*\n)\+(.*\n)", text)
    for name, before, added in edits:
        source = (root / name).read_text()
        assert source.count(before) == 1
        (root / name).write_text(source.replace(before, before + added))
    return len(files), len(edits)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root = tmp_path_factory.mktemp("extended")
    shutil.copytree(ROOT / "selector", root / "selector", ignore=shutil.ignore_patterns("__pycache__"))
    assert apply("Adding a filter", root) == apply("Adding a method", root) == (1, 2)
    return root


@pytest.fixture
def extended(source, folder, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(source))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(source / "kernels"))

    def run(command):
        done = subprocess.run([*SELECTOR, *command.split()], stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.mark.parametrize("more", ["", "--work-dir work --dedup"])
def test_the_new_filter_drops_records_before_the_budget_and_is_counted(extended, more):
    write_lines("pool.txt", [*(f"call 555 0100 {n}" for n in range(30)), *POOL[:20]])
    done = extended(f"select --method random --pool pool.txt --max-digits 30% -k 20 --summary s.json {more}")
    assert sorted(done.stdout.splitlines()) == sorted(POOL[:20])
    assert "30 with too many digits" in done.stderr
    assert json.loads(Path("s.json").read_text())["pool"]["with_too_many_digits"] == 30


def test_the_new_method_takes_its_option_and_is_saved(extended):
    write_lines("target.txt", ["a b", "c d e", "f g h i j k"])
    write_lines("pool.txt", ["a", "b c d", "e f g h i j"])
    extended("fit --method length --quantile 1 --target target.txt --pool pool.txt -o length.model")
    extended("score --model length.model --pool pool.txt -o scores.txt")
    assert list(map(float, read_lines("scores.txt"))) == [-5, -3, 0]
    assert "length," in extended("select --help").stdout
