import copy
import gzip
import json
import pickle
from pathlib import Path

import dill
import numpy as np
import pytest
from datatrove.data import Document
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter
from samples import COURT, POOL, TARGET, sentences, snapshot, write_objects
from servers import Site

from selector import DataError, Selector, UsageError
from selector.integrations import SelectorFilter

pytestmark = pytest.mark.slow

TEXTS = [*POOL, " \n", f"{POOL[0]}\r\n{POOL[1]}\n", "cre\u0300me", json.dumps([{"role": "user", "content": TARGET[0]}])]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("datatrove") / "kitchen.model"
    Selector("ce-diff").fit(TARGET, POOL).save(path)
    return path


def documents():
    return [Document(text, str(number)) for number, text in enumerate(TEXTS)]


@pytest.mark.parametrize("batch_size", [7, 1000])
def test_scores_weights_and_choices_are_those_of_the_commands(cli, model, batch_size):
    write_objects("pool.jsonl", [{"text": text, "id": number} for number, text in enumerate(TEXTS)])
    scores, weights = (cli(f"{name} --pool pool.jsonl --model", model).numbers for name in ("score", "weights"))
    middle = sorted(scores)[300]
    for threshold, flag in ((None, ""), (middle, f"--threshold={middle}")):
        step = SelectorFilter(model, threshold, score_field="s", weight_field="w", batch_size=batch_size)
        read = documents()
        kept = [int(doc.id) for doc in step.run(read)]
        chosen = cli(f"select --pool pool.jsonl --order pool {flag} --model", model).lines
        assert kept == [json.loads(line)["id"] for line in chosen] and 50 < len(kept) < 300
    expected = [None if score == -np.inf else float(np.float32(score)) for score in scores]
    assert [doc.metadata["s"] for doc in read] == expected
    assert [doc.metadata["w"] for doc in read] == pytest.approx(weights, rel=1e-5)
    assert step.stats["dropped_without_tokens"].total == 1
    assert step.stats["dropped_below_threshold"].total == len(TEXTS) - len(kept) - 1


def test_an_executors_workers_keep_the_same_documents(folder, model):
    for shard in range(2):
        write_objects(f"in/{shard}.jsonl", [{"text": doc.text, "id": doc.id} for doc in documents()[shard::2]])
    step = SelectorFilter(model, score_field="score", exclusion_writer=JsonlWriter("dropped"))
    assert len(pickle.dumps(SelectorFilter(model))) < 2000  # the model stays behind
    pipeline = [JsonlReader("in"), step, JsonlWriter("kept")]
    LocalPipelineExecutor(pipeline, tasks=2, workers=2, logging_dir="logs", start_method="spawn").run()

    kept, dropped = (
        [json.loads(line) for path in Path(name).iterdir() for line in gzip.decompress(path.read_bytes()).splitlines()]
        for name in ("kept", "dropped")
    )
    here = SelectorFilter(model, score_field="score").run(documents())
    assert {doc["id"]: doc["metadata"]["score"] for doc in kept} == {doc.id: doc.metadata["score"] for doc in here}
    assert len(kept) + len(dropped) == len(TEXTS)
    assert {doc["metadata"]["filter_reason"] for doc in dropped} == {"below_threshold", "without_tokens"}


@pytest.mark.parametrize("url", ["http://{}/model?Expires=1&Signature=SECRET", "http://me:SECRET@{}/model"])
def test_a_models_secret_is_in_none_of_datatroves_files(folder, model, monkeypatch, url):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for shard in range(2):
        write_objects(f"in/{shard}.jsonl", [{"text": doc.text, "id": doc.id} for doc in documents()[shard::2]])
    with Site() as site:
        site.files["model"] = model.read_bytes()
        step = SelectorFilter(url.format(f"127.0.0.1:{site.server_port}"), weight_field="w")
        pipeline = [JsonlReader(f"{folder}/in"), step, JsonlWriter(f"{folder}/kept", compression=None)]
        executor = LocalPipelineExecutor(pipeline, 2, 2, logging_dir=f"{folder}/logs", start_method="spawn")
        Path("executor.pik").write_bytes(dill.dumps(copy.deepcopy(executor)))  # as the Slurm executor does
        executor.run()
    assert json.loads(Path("logs/executor.json").read_text())["pipeline"][1]["model"] == f"{site.url}/model"
    assert [path for path, data in snapshot().items() if b"SECRET" in data] == []
    kept = [json.loads(line) for path in Path("kept").iterdir() for line in path.read_text().splitlines()]
    here = SelectorFilter(model, weight_field="w").run(documents())
    assert {doc["id"]: doc["metadata"]["w"] for doc in kept} == {doc.id: doc.metadata["w"] for doc in here}


def test_what_cannot_work_is_refused_when_the_step_is_made(folder, model):
    Selector("ce-diff").fit([TARGET, sentences(COURT, 50, 7)], POOL, share=[1, 1]).save("two.model")
    Selector("ce-diff").fit(TARGET[:3], POOL).save("small.model")
    Selector("ce-diff").fit(TARGET, POOL, target_pair=TARGET, pool_pair=POOL).save("pair.model")
    for name, error, message in [
        ("two.model", UsageError, "give a threshold"),
        ("small.model", DataError, "records; give a threshold"),
        ("pair.model", UsageError, "pairs"),
        ("pool.txt", DataError, "model"),
    ]:
        with pytest.raises(error, match=message):
            SelectorFilter(name)
    with pytest.raises(DataError, match="already has 'score'"):
        SelectorFilter(model, score_field="score").filter(Document("stir", "1", metadata={"score": 3}))


def test_a_document_may_score_as_its_best_passage(model):
    texts = ["\n".join(POOL[start : start + 9]) for start in range(20)]
    step = SelectorFilter(model, -np.inf, passages=10, score_field="s")
    scores = [doc.metadata["s"] for doc in step.run([Document(text, "id") for text in texts])]
    assert scores == Selector.load(model).score(texts, passages=10, keep="documents").tolist()
