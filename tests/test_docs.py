"""Every `bash` and `python` block of the docs runs, and prints what a `text` block right after it shows.

Blocks marked `sh` install something, or need a cluster or another program. test_recipes.py runs the recipes.
"""

import contextlib
import csv
import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from samples import COURT, FEW, HELD, KITCHEN, NEW, NOTICE, OLD, POOL, TARGET, sentences, write_lines, write_objects
from translations import noisy, translations

from selector.files.compression import zstd

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = {path.name: path for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL)}

BLOCK = re.compile(r"(?ms)^```(bash|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?")
ELAPSED = re.compile(r"\bin [\d.]+ s\b")
NUMBER = re.compile(r"([-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")


class Block(NamedTuple):
    language: str
    code: str
    shown: str  # empty if the page shows no output


def blocks(page):
    return [Block(*found) for found in BLOCK.findall(PAGES[page].read_text())]


def words_and_numbers(output):
    """The output in pieces, without elapsed times or the spaces that align a table."""
    pieces = NUMBER.sub(r" \1 ", ELAPSED.sub("", output)).split()
    return [float(piece) if NUMBER.fullmatch(piece) else piece for piece in pieces]


def matches(printed, shown):
    """Words must be the same. Numbers may differ a little, as they do between CPUs."""
    expected = [
        piece if isinstance(piece, str) else pytest.approx(piece, rel=0.02, abs=0.01)
        for piece in words_and_numbers(shown)
    ]
    return words_and_numbers(printed) == expected


def run_python(code, names):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


def run_bash(code, folder):
    """Return both streams as a terminal would show them. A `cd` holds for the later blocks, as it does for a reader."""
    last_directory = folder / ".last-directory"
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", code + 'printf %s "$PWD" > "$LAST_DIRECTORY"'],
        env=os.environ | {"PATH": path, "LAST_DIRECTORY": str(last_directory)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert done.returncode == 0, code + done.stdout
    os.chdir(last_directory.read_text())
    return done.stdout.replace(f"{NOTICE}\n", "")


@pytest.fixture
def examples(folder):
    """The real example files, and small stand-ins for the other files that the pages name."""
    shutil.copytree(ROOT / "examples", "examples")
    for name, lines in {"tweets.txt": TARGET, "cc.txt": POOL, "test.txt": sentences(KITCHEN, 50, 9)}.items():
        write_lines(name, lines)
    write_lines("subset.txt", POOL[:100])
    for share, name in enumerate(("news", "blogs", "email", "chat")):
        write_lines(
            f"corpora/{name}.txt", sentences(KITCHEN, 30 * share, share) + sentences(COURT, 120 - 30 * share, share)
        )
    for language in ("de", "en"):
        write_lines(f"in.{language}", TARGET)
        write_lines(f"all.{language}", POOL)
    write_lines("law.de", [first for first, _ in translations(100, seed=1)])
    for name, side in zip(("mined.de", "mined.en"), zip(*noisy(translations(1500, seed=0), share=0.2)[0])):
        write_lines(name, side)
    write_objects("pages.jsonl", [{"text": "\n".join(POOL[start : start + 20])} for start in range(0, 500, 20)])
    unlabelled = [{"text": each["text"]} for each in NEW]
    for name, objects in {"old": OLD, "few": FEW, "new": unlabelled, "test": HELD, "rated": NEW}.items():
        write_objects(f"{name}.jsonl", objects)
    with open("export.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["Id", "Tweet"], *enumerate(TARGET)])
    for number in range(2):
        shard = Path(write_objects(f"shards/{number}.jsonl.zst", [{"body": text} for text in POOL[number::2]]))
        shard.write_bytes(zstd.compress(shard.read_bytes()))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page) and page != "recipes.md"])
def test_the_page_runs_and_prints_what_it_shows(page, examples, folder):
    names = {}
    for language, code, shown in blocks(page):
        printed = run_python(code, names) if language == "python" else run_bash(code, folder)
        if shown:
            assert matches(printed, shown), f"{code}\nprints\n{printed}\nbut {page} shows\n{shown}"


@pytest.mark.parametrize("page", PAGES)
def test_all_shown_output_follows_its_command(page):
    checked = [block for block in blocks(page) if block.shown]
    assert len(checked) == PAGES[page].read_text().count("```text\n")


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("Kept 15 records in 1.1 s, from 0.769 ±33.0.", True),
        ("Kept 15  records in 24.0 s, from 0.771 ±33.2.", True),
        ("Kept 16 records in 1.1 s, from 0.769 ±33.0.", False),
        ("Kept 15 records in 1.1 s, from -0.769 ±33.0.", False),
        ("Kept 15 records in 1.1 s, from 0.769 ±35.0.", False),
        ("Kept 15 lines in 1.1 s, from 0.769 ±33.0.", False),
        ("Kept 15 records in 1.1 s, from 0.769 ±33.0.\nA warning.", False),
    ],
)
def test_only_times_spacing_and_rounding_may_differ(printed, expected):
    assert matches(printed, "Kept 15 records in 1.1 s, from 0.769 ±33.0.") == expected


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        linked = PAGES[page].parent / file if file else PAGES[page]
        assert linked.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_each_page_has_its_own_name_and_a_link_in_the_readme():
    readme = PAGES["README.md"].read_text()
    for path in MANUAL:
        assert PAGES[path.name] == path
        assert f"]({path.relative_to(ROOT).as_posix()})" in readme
