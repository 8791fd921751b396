"""An option that a fit could make no use of is refused."""

from pathlib import Path

import pytest
from samples import POOL, TARGET, write_objects

from selector import Selector, UsageError

SCORE = "score --method ce-diff --pool pool.txt"


def test_a_field_needs_an_input_that_has_fields(cli):
    assert "pool.txt is read as plain text" in cli(f"{SCORE} --target target.txt --field body", status=2).err
    write_objects("target.jsonl", [{"body": text} for text in TARGET])
    expected = cli(f"{SCORE} --target target.txt").out
    assert cli(f"{SCORE} --target target.jsonl --field body").out == expected
    assert cli(f"{SCORE} --target target.txt --field text").out == expected


@pytest.mark.parametrize("how", [{"work_dir": "work"}, {"ray": "local"}])
def test_a_work_directory_and_ray_need_a_pool_of_files(folder, how):
    with pytest.raises(UsageError, match="need a pool of files"):
        Selector("ce-diff", **how).fit(TARGET, POOL)
    assert not Path("work").exists()
