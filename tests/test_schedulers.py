"""The GNU parallel recipe of docs/guides/scaling.md, in place of the loop that it is said to replace."""

import re
import shutil
from pathlib import Path

import pytest
from samples import POOL, TARGET, write_lines
from test_docs import PAGES, blocks, run_bash

pytestmark = pytest.mark.slow


@pytest.mark.skipif(not shutil.which("parallel"), reason="needs GNU parallel")
def test_gnu_parallel_scores_every_shard(cli, folder, monkeypatch):
    monkeypatch.setenv("PARALLEL_HOME", str(folder))
    write_lines("tweets.txt", TARGET)
    write_lines("cc.txt", POOL * 9)  # three pieces, so that one job has none
    fit, _, select = next(block.code for block in blocks("scaling.md") if "--shard" in block.code).splitlines()
    recipe = re.search(r"(?ms)^# GNU parallel\n(.*?)^```", PAGES["scaling.md"].read_text())[1]

    def saved():
        return {path: path.stat().st_mtime_ns for path in Path("scored").rglob("*.npz")}

    cli(fit.removeprefix("selector "))
    run_bash(recipe.replace("64", "4"), folder)
    scores = saved()
    cli(select.removeprefix("selector "))
    assert len(scores) == 3 and saved() == scores
    assert Path("subset.txt").read_bytes() == cli("select --model tweets.model --pool cc.txt -k 100 --sample").out
