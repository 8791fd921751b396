"""A real sentence encoder, downloaded once, and a tiny causal model made on the spot."""

import os
import subprocess
import sys
from pathlib import Path

import faiss
import numpy as np
import pytest
import torch
import transformers
from samples import POOL, TARGET, WANTED, read_lines

from selector import DataError, Selector, SelectorError
from selector.encoders.encoder import DEFAULT_ENCODER, Encoder, unit
from selector.encoders.network import Network
from selector.methods.bert_cosine import Neighbours
from selector.text.text import Text

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parent.parent / "examples"
RECIPES, MIXED = read_lines(EXAMPLES / "target.txt"), read_lines(EXAMPLES / "pool.txt")
VERBS = (
    "Heat",
    "Fry",
    "Stir",
    "Bake",
    "Whisk",
    "Add",
    "Boil",
    "Mix",
    "Roast",
    "Melt",
    "Slice",
    "Cover",
    "Season",
    "Chop",
    "Pour",
)


@pytest.fixture(scope="module")
def encoder():
    return Encoder.asked({"device": "cpu"})


def test_vectors_equal_those_of_one_unpadded_text_at_a_time(encoder):
    model, tokenizer = encoder.network.model, encoder.network.tokenizer
    with torch.no_grad():
        alone = [
            model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0).numpy() for text in MIXED[:20]
        ]
    assert encoder.vectors(Text.of(MIXED))[:20] == pytest.approx(unit(np.array(alone)), abs=1e-5)


def test_the_end_of_a_long_document_counts(encoder):
    start = "The tenant shall give notice. " * 100
    with_recipes, without, recipes = encoder.vectors(Text.of([start + " ".join(RECIPES), start, " ".join(RECIPES)]))
    assert with_recipes @ recipes > without @ recipes + 0.2


# From three examples, js and ce-diff find 14 of the 15 recipes. Fine-tuning needs more examples.
@pytest.mark.parametrize(
    ("options", "examples", "bar"),
    [
        ({"method": "bert-cosine"}, 3, 15),
        ({"method": "bert-cosine", "centroid": True}, 3, 15),
        ({"method": "bert-classifier"}, 3, 15),
        ({"method": "bert-classifier", "finetune": True}, len(RECIPES), 14),
        ({"method": "blend", "rerank": "bert-classifier"}, 3, 15),
    ],
    ids=str,
)
def test_finds_the_recipes_and_survives_saving(options, examples, bar, tmp_path):
    selector = Selector(**options).fit(RECIPES[:examples], MIXED)
    assert sum(MIXED[n].startswith(VERBS) for n in selector.select(MIXED, k=15).indices) >= bar
    selector.save(tmp_path / "model")
    loaded = Selector.load(tmp_path / "model", device="cpu")
    assert loaded.score(["", *MIXED]) == pytest.approx([-np.inf, *selector.score(MIXED)], abs=1e-4)


@pytest.mark.parametrize("method", ["bert-cosine", "bert-classifier"])
def test_one_record_of_each_is_enough(method):
    assert np.isfinite(Selector(method).fit(RECIPES[:1], MIXED[:1]).score(MIXED[:3])).all()


def test_a_second_target_embeds_no_pool_record(tmp_path, monkeypatch):
    Selector("bert-cosine", cache=tmp_path).fit(RECIPES, MIXED).score(MIXED)
    embedded, original = [], Network.sum_over
    monkeypatch.setattr(Network, "sum_over", lambda *args: embedded.extend(args[1]) or original(*args))
    Selector("bert-classifier", cache=tmp_path).fit(TARGET[:9], MIXED).score(MIXED)
    assert embedded == TARGET[:9]


def test_a_long_run_is_announced(monkeypatch, caplog):
    monkeypatch.setattr("selector.model.training.LONG_SECONDS", 0)
    Selector("bert-cosine").fit(RECIPES, MIXED)
    assert "will take about" in caplog.text and "--rerank bert-cosine" in caplog.text


def test_neighbours_match_brute_force(monkeypatch):
    rng = np.random.default_rng(0)
    vectors, queries = (unit(rng.normal(size=(n, 8)).astype(np.float32)) for n in (2000, 50))
    exact = np.sort(queries @ vectors.T)[:, -10:].mean(axis=1)
    assert Neighbours.among(vectors, 0).mean_similarity(queries, 10) == pytest.approx(exact, abs=1e-5)
    monkeypatch.setattr("selector.methods.bert_cosine.EXACT_UP_TO", 100)
    approximate = Neighbours.among(vectors, 0)
    assert approximate.centroids is not None
    assert approximate.mean_similarity(queries, 10) == pytest.approx(exact, abs=0.02)
    assert (abs(approximate.mean_similarity(queries, 2000)) < 1).all()  # more than the probed cells hold


@pytest.mark.parametrize("k", [1, 10, 100, 2000])
def test_stored_centroids_give_what_faiss_gives(k):
    rng = np.random.default_rng(0)
    vectors, centroids, queries = (unit(rng.normal(size=(n, 8)).astype(np.float32)) for n in (2000, 44, 600))
    cells = faiss.IndexFlatIP(8)
    cells.add(centroids)
    inverted = faiss.IndexIVFFlat(cells, 8, 44, faiss.METRIC_INNER_PRODUCT)
    inverted.nprobe = 16
    inverted.add(vectors)
    products, rows = inverted.search(queries, k)
    expected = products.mean(axis=1, where=rows >= 0, dtype=float)
    assert Neighbours(vectors, centroids).mean_similarity(queries, k) == pytest.approx(expected, abs=1e-5)


def test_faiss_is_loaded_only_for_an_index_and_leaves_pytorch_its_threads(folder):
    code = f"""
import sys, torch, selector, selector.methods.bert_cosine
selector.methods.bert_cosine.EXACT_UP_TO = 20
torch.set_num_threads(3)
target, pool = {str(EXAMPLES / "target.txt")!r}, {str(EXAMPLES / "pool.txt")!r}
selector.Selector("bert-cosine").fit(target, pool).score(pool)
print("faiss" in sys.modules, torch.get_num_threads())
for name, workers in (("one", 1), ("two", 2)):
    selector.index(pool=pool, output=name, workers=workers)
    selector.select(index=name, target=target, k=5, per_example=True, workers=workers, output="subset.txt")
    print("faiss" in sys.modules, torch.get_num_threads())
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.splitlines() == ["False 3", "True 3", "True 3"]


def save_tiny_gpt(folder, tokenizer, seed):
    torch.manual_seed(seed)
    tokenizer.bos_token = "[CLS]"
    config = transformers.GPT2Config(vocab_size=len(tokenizer), n_positions=16, n_embd=32, n_layer=1, n_head=2)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def test_neural_ce_diff_learns_the_target_and_notices_a_changed_network(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(DEFAULT_ENCODER)
    save_tiny_gpt(tmp_path / "gpt", tokenizer, 0)
    selector = Selector("neural-ce-diff", encoder=tmp_path / "gpt", finetune_epochs=4).fit(TARGET, POOL[:100])
    assert np.isin(np.array(POOL)[selector.select(POOL, k=100).indices], WANTED).mean() >= 0.93
    selector.save(tmp_path / "model")
    assert Selector.load(tmp_path / "model").score(POOL[:9]) == pytest.approx(selector.score(POOL[:9]), abs=1e-4)
    save_tiny_gpt(tmp_path / "gpt", tokenizer, 1)
    with pytest.raises(DataError, match="fit again"):
        Selector.load(tmp_path / "model").score(POOL)


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    with pytest.raises(DataError, match="cannot load"):
        Selector("bert-cosine", encoder=tmp_path).fit(RECIPES, MIXED)
    with pytest.raises(SelectorError, match="--device cpu"):
        Selector("bert-cosine", device="cuda:99").fit(RECIPES, MIXED)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SelectorError, match=r"pip install 'corpus-selector\[embed\]'"):
        Selector("bert-cosine").fit(RECIPES, MIXED)
