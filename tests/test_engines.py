"""The manual's recipe for each engine runs on that engine, and gives the command's scores."""

import os
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import POOL, TARGET

from selector import DataError, Selector
from selector.integrations import for_engines, score_function, weight_function

PAGE = (Path(__file__).parent.parent / "docs" / "guides" / "data-tools.md").read_text()
TEXTS = [*POOL * 10, None, "", "pool.txt", "two\nlines"]


@pytest.fixture
def expected(cli):
    pq.write_table(pa.table({"id": range(len(TEXTS)), "text": TEXTS}), "pages.parquet", row_group_size=1700)
    cli("fit --target target.txt --pool pool.txt -o astronomy.model")
    return np.float32(cli("score --model astronomy.model --pool pages.parquet").numbers)


def recipe(engine):
    blocks = re.findall(r"(?s)```py\n(.*?)```", PAGE)
    (own,) = [block for block in blocks if engine in block.splitlines()[0]]
    return blocks[0] + own


def scores_from(code, **environment):
    """Run code that leaves a `table`. It gets a process of its own, since engines leave threads behind."""
    save = "import pyarrow.parquet; pyarrow.parquet.write_table(pyarrow.table(table), 'scored.parquet')"
    subprocess.run([sys.executable, "-c", f"{code}\n{save}"], check=True, env=os.environ | environment)
    return pq.read_table("scored.parquet", columns=["id", "score"]).sort_by("id")["score"].to_numpy()


RAY = """
import pyarrow, ray
from selector.scan.ray import loopback_only
with loopback_only():
    ray.init("local", num_cpus=2, resources={"TPU": 0}, include_dashboard=False, log_to_driver=False)
    exec(%r)
    table = pyarrow.concat_tables(ray.get(scored.to_arrow_refs()))
    ray.shutdown()
"""
SPARK = """
from pyspark.sql import SparkSession
settings = {"spark.ui.enabled": False, "spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate():
    exec(%r)
    table = scored.toArrow()
"""


@pytest.mark.slow
def test_duckdb(expected):
    assert np.array_equal(scores_from(recipe("duckdb") + "table = scored"), expected)


@pytest.mark.slow
def test_polars(expected):
    assert np.array_equal(scores_from(recipe("polars") + "table = scored.collect()"), expected)


@pytest.mark.slow
@pytest.mark.xdist_group("ray")
def test_ray_data(expected):
    assert np.array_equal(scores_from(RAY % recipe("ray")), expected)


@pytest.mark.slow
def test_spark(expected):
    found = scores_from(SPARK % recipe("pyspark"), SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    assert np.array_equal(found, expected)


def test_a_worker_loads_the_model_once_from_any_folder(expected, monkeypatch):
    data = pickle.dumps(score_function("astronomy.model"))
    for_engines._loaded.cache_clear()
    loads, load = [], Selector.load
    monkeypatch.setattr(Selector, "load", lambda *given, **more: loads.append(given) or load(*given, **more))
    os.chdir("..")
    with ThreadPoolExecutor(4) as threads:
        found = threads.map(lambda at: pickle.loads(data)(pa.array(TEXTS[at : at + 77])), range(0, len(TEXTS), 77))
    assert np.array_equal(pa.concat_arrays(found), expected) and len(loads) == 1 and len(data) < 1000


def test_a_file_name_is_a_text_like_any_other(expected):
    assert score_function("astronomy.model")(pa.array(["pool.txt"])).to_pylist() == [expected[-2]]
    assert score_function("astronomy.model")(TEXTS[:2]).to_pylist() == expected[:2].tolist()


def test_weights_do_not_depend_on_the_batch(expected, cli):
    weight = weight_function("astronomy.model")
    found = pa.concat_arrays([weight(pa.array(part)) for part in (TEXTS[:3], TEXTS[3:])])
    assert np.array_equal(found, np.float32(cli("weights --model astronomy.model --pool pages.parquet").numbers))


def test_a_model_that_has_been_replaced_is_refused(expected):
    score = score_function("astronomy.model")
    for_engines._loaded.cache_clear()
    Selector("dsir").fit(TARGET, POOL).save("astronomy.model")
    with pytest.raises(DataError, match="is not the model"):
        score(pa.array(POOL))


def test_several_fields_and_several_targets_are_structs(folder):
    rows = [{"title": text[:9], "body": text} for text in POOL]
    targets = {"first": rows[:99], "last": rows[-99:]}
    fitted = Selector("ce-diff").fit(targets, rows, each=True, field=["title", "body"])
    fitted.save("a.model")
    found = score_function("a.model")(pa.array(rows))
    assert [field.name for field in found.type] == list(targets)
    assert np.array_equal(np.column_stack(found.flatten()), fitted.score(rows))
