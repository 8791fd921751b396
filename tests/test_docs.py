"""Every `bash` and `python` block of the docs runs. Blocks marked `sh` need a cluster or another program."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from samples import COURT, FEW, HELD, KITCHEN, NEW, OLD, POOL, TARGET, sentences, write_lines, write_objects

from selector.corpus.compression import zstd

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


def blocks(page):
    return re.findall(r"(?ms)^```(bash|python)\n(.*?)^```", PAGES[page].read_text())


@pytest.fixture
def examples(folder):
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
    unlabelled = [{"text": each["text"]} for each in NEW]
    for name, objects in {"old": OLD, "few": FEW, "new": unlabelled, "test": HELD}.items():
        write_objects(f"{name}.jsonl", objects)
    with open("export.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["Id", "Tweet"], *enumerate(TARGET)])
    for number in range(2):
        shard = Path(write_objects(f"shards/{number}.jsonl.zst", [{"body": text} for text in POOL[number::2]]))
        shard.write_bytes(zstd.compress(shard.read_bytes()))


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)))
def test_the_page_runs(page, examples):
    names, path = {}, os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
            continue
        command = ["bash", "-euo", "pipefail", "-c", code]
        done = subprocess.run(command, env=os.environ | {"PATH": path}, stdin=subprocess.DEVNULL, capture_output=True)
        assert done.returncode == 0, code + done.stderr.decode()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        linked = PAGES[page].parent / file if file else PAGES[page]
        assert linked.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
