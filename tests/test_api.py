import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from samples import POOL, TARGET, read_lines, write_lines

from selector import Corpus, DataError, Selector, UsageError


def test_every_way_to_pass_a_pool_gives_the_same_scores(folder):
    shards = [write_lines(f"parts/{n}.txt", POOL[n * 200 : n * 200 + 200]) for n in range(3)]
    expected = Selector(sample_size=100).fit(TARGET, POOL).score(POOL)
    pools = ["pool.txt", Path("pool.txt"), "parts", "parts/*.txt", [*map(Path, shards)], Corpus(shards), iter(POOL)]
    for pool in [*pools, np.array(POOL), [line + "\n" for line in POOL]]:
        assert (Selector(sample_size=100).fit("target.txt", pool).score(pool) == expected).all()


def test_a_spent_iterator_is_refused():
    texts = iter(POOL)
    with pytest.raises(UsageError, match="pass a list"):
        Selector().fit(texts, texts)


def test_a_selection_can_be_written_twice(folder):
    selection = Selector().fit(TARGET, POOL).select("pool.txt", k=30)
    for name in ("a", "b"):
        selection.write(f"{name}.txt", weights=f"{name}.npy")
        assert read_lines(f"{name}.txt") == [POOL[n] for n in selection.indices]
        assert (np.load(f"{name}.npy") == selection.weights).all()
    with pytest.raises(UsageError, match="pool.txt is an input"):
        selection.write("pool.txt")


def test_a_text_with_a_line_break_is_scored_but_never_written_as_two_lines(folder):
    pool = [TARGET[0] + "\n" + TARGET[1], *POOL]
    selector = Selector().fit(TARGET, pool)
    assert len(selector.score(pool)) == len(pool)
    with pytest.raises(DataError, match="line break"):
        selector.select(pool, fraction=1).write("out.txt")
    assert not Path("out.txt").exists()


def test_a_pool_that_changes_between_passes_is_an_error(folder):
    pool = Corpus("pool.txt")
    selector = Selector().fit(TARGET, pool)
    write_lines("pool.txt", POOL[1:])
    with pytest.raises(DataError, match="pool.txt changed"):
        selector.select(pool, k=5)


def test_a_model_file_is_repeatable_and_versioned(folder):
    for name in ("a.model", "b.model"):
        Selector().fit(TARGET, POOL).save(name)
    assert Path("a.model").read_bytes() == Path("b.model").read_bytes()
    with zipfile.ZipFile("new.model", "w") as archive:
        archive.writestr("model.json", json.dumps({"version": 99}))
    with pytest.raises(DataError, match="newer"):
        Selector.load("new.model")


def test_using_an_unfitted_selector_says_what_to_do():
    with pytest.raises(UsageError, match="call fit"):
        Selector().score(POOL)
