"""Model files, caches and work directories of every format version open, and give what they gave."""

import importlib.util
import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from selector import Selector, explain, storage, tune
from selector.encoders.encoder import Encoder
from selector.indexes import store as index
from selector.indexes.build import Embedding
from selector.scan import piece


@pytest.fixture(params=range(1, storage.FORMAT_VERSION + 1), ids=lambda version: f"v{version}")
def stored(request, folder):
    path = Path(__file__).parent / f"stored/v{request.param}.tar.xz"
    assert path.exists(), f"{path.name} is missing; restore it or, for a new format, write it with tests/stored/make.py"
    with tarfile.open(path) as archive:
        archive.extractall(filter="data")


def test_models_give_the_scores_that_they_gave_and_weights_in_the_same_order(stored, request):
    models = [path for path in Path().glob("*.model") if path.stem != "own" or importlib.util.find_spec("kenlm")]
    assert len(models) >= 15
    for path in models:
        selector, (scores, weights) = Selector.load(path), np.load(path.with_suffix(".npy"))
        tolerance = 1e-3 if "bert" in path.stem else 1e-6
        np.testing.assert_allclose(selector.score("pool.txt"), scores, tolerance, tolerance, err_msg=path.stem)
        got = selector.weights("pool.txt")
        if request.node.callspec.params["stored"] == storage.FORMAT_VERSION:
            np.testing.assert_allclose(got, weights, tolerance, tolerance, err_msg=path.stem)
            continue
        for now, then in zip(np.atleast_2d(got.T), np.atleast_2d(weights.T)):  # they may be at another strength
            assert np.ptp(then) < 0.01 or np.corrcoef(np.log(now), np.log(then))[0, 1] > 0.9999, path.stem


@pytest.mark.parametrize("stored", [3], indirect=True)
def test_a_model_of_format_3_says_how_it_was_made(stored):
    provenance = explain(model="ce-diff.model").model["provenance"]
    assert provenance["version"] == "0.2.0" and provenance["command"].startswith("selector fit --target target.txt")


@pytest.mark.parametrize(
    ("stored", "digests"),
    [
        (1, {"bert-cosine": "5af849fd2c70d09e", "reranked": "156fbacb5ff56f80", "shared": "f9f8c675ed2edb9f"}),
        (
            2,
            {
                "avoiding": "183d7051867efd5d",
                "blend": "a23684410e74a948",
                "shared": "fbc730601dca50e3",
                "taught": "22694a8560188ace",
            },
        ),
    ],
    indirect=["stored"],
)
def test_old_models_keep_the_digests_that_name_their_scores_even_if_saved_again(stored, digests):
    for name, digest in digests.items():
        with open(f"{name}.model", "rb") as file:
            model = storage.load(file, name, {})
        again = storage.load(io.BytesIO(storage.dumps(model)), name, {})
        assert storage.digest(model.ranker) == storage.digest(again.ranker) == digest, name


def test_a_model_of_format_1_keeps_its_tokeniser():
    """Release 1 fitted it on these phrases, each of which was one token there, and gave these scores."""
    selector = Selector.load(Path(__file__).parent / "stored/thai-1.model")
    pool = ["กินข้าว ต้มยำ", "ศาลยื่น คำร้อง", "กินข้าวต้มยำ"]
    assert selector.score(pool) == pytest.approx([0.380966, -1.616768, -1.495643], abs=1e-6)
    assert selector.select(pool, k=3).summary["pool"]["tokens"] == 5
    assert selector.select(pool, k=3, exclude=pool[:1]).indices.tolist() == [1]


@pytest.mark.parametrize("version", range(1, index.FORMAT_VERSION + 1))
@pytest.mark.parametrize("kind", ["exact", "compressed", "embedded"])
def test_an_index_gives_the_records_that_it_gave(folder, monkeypatch, version, kind):
    monkeypatch.setattr("selector.indexes.scores.SPARE_CANDIDATES", 20)
    with tarfile.open(Path(__file__).parent / f"stored/index-{version}.tar.xz") as archive:
        archive.extractall(filter="data")
    pool = "pool.txt" if kind == "embedded" else "pool.jsonl"
    best, expected = Selector.load(f"{kind}.model").select(pool, k=10, index=kind), np.load(f"{kind}.npz")
    assert best.indices.tolist() == expected["indices"].tolist()
    assert best.scores == pytest.approx(expected["scores"], abs=1e-4)


@pytest.mark.parametrize("stored", range(2, storage.FORMAT_VERSION + 1), indirect=True)
def test_a_search_goes_on_from_its_stored_trials(stored):
    before = json.loads(Path("tuning/trials.json").read_text())
    tune(target="target.txt", pool="pool.txt", k=5, command="wc -w <", trials=4, work_dir="tuning", output="new")
    assert len(before) == 3 and json.loads(Path("tuning/trials.json").read_text())[:-1] == before


@pytest.mark.slow
def test_a_cache_spares_all_embedding(stored, monkeypatch):
    monkeypatch.setattr(Encoder, "_embed", None)
    scores = Selector.load("bert-cosine.model", cache="cache").score("pool.txt")
    assert scores == pytest.approx(np.load("bert-cosine.npy")[0], abs=1e-5)


def test_a_work_directory_spares_fitting_and_scoring(stored, monkeypatch):
    monkeypatch.setattr(piece, "_scored", None)
    monkeypatch.setattr("selector.model.fit.fit_targets", None)
    with Selector("ce-diff", work_dir="work").fit("target.txt", "pool.txt") as selector:
        assert (selector.score("pool.txt") == np.load("ce-diff.npy")[0]).all()


def test_an_index_that_the_release_left_unfinished_goes_on(cli, monkeypatch):
    """It has 200 of the 300 records."""
    for name in ("index-1", "unfinished-index-1"):
        with tarfile.open(Path(__file__).parent / f"stored/{name}.tar.xz") as archive:
            archive.extractall(filter="data")
    embedded, rows = [], Embedding.rows
    monkeypatch.setattr(Embedding, "rows", lambda self, batch: embedded.append(len(batch)) or rows(self, batch))
    cli("index --pool pool.jsonl --vector-field vec -o unfinished")
    assert sum(embedded) == 100
    for name in ("records.npy", "vectors.npy"):
        assert Path("unfinished", name).read_bytes() == Path("exact", name).read_bytes()
