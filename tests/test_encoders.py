"""Encoders give their makers' vectors, or a clear error. All but the default are tiny, and made on the spot."""

import functools
import http.server
import json
import shutil
import threading

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from samples import POOL, TARGET
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import (
    Dense,
    Normalize,
    Pooling,
    Transformer,
    WeightedLayerPooling,
)

from selector import DataError, Selector, UsageError
from selector.encoders.encoder import DEFAULT_ENCODER, Encoder, unit
from selector.encoders.network import Network
from selector.encoders.pretrained import require_known_modules
from selector.methods import neural_ce_diff
from selector.text.text import Text

pytestmark = pytest.mark.slow

TEXTS = ["Fry the Onions.", "Ünïcode, 中文 and 3.14", "x", *POOL[:9]]
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(DEFAULT_ENCODER)


@pytest.fixture
def saved(tokenizer, tmp_path):
    def save(kind, name="base", **settings):
        torch.manual_seed(0)
        model = kind(kind.config_class(vocab_size=len(tokenizer), **settings or SIZES)).eval()
        model.save_pretrained(tmp_path / name)
        tokenizer.save_pretrained(tmp_path / name)
        return tmp_path / name, model

    return save


def sentence_encoder(saved, pooling, *more, name="made", **settings):
    base, _ = saved(transformers.BertModel)
    model = SentenceTransformer(modules=[Transformer(str(base)), pooling, *more], device="cpu", **settings)
    model.save(str(base.with_name(name)), create_model_card=False)
    return base.with_name(name), model


def vectors(folder, texts=TEXTS, **options):
    return Encoder.asked({"encoder": folder, **options}).vectors(Text.of(texts))


@pytest.mark.parametrize("mode", ["mean", "cls", "max", "lasttoken", "weightedmean", ("cls", "mean")], ids=str)
@pytest.mark.parametrize("is_dense", [False, True])
def test_pooling_and_dense_layers(saved, mode, is_dense):
    pooling = Pooling(16, mode)
    more = [Dense(pooling.pooling_output_dimension, 5), Normalize()] if is_dense else []
    folder, model = sentence_encoder(saved, pooling, *more)
    assert vectors(folder) == pytest.approx(unit(model.encode(TEXTS)), abs=1e-5)


def taking(saved, output, *modules, kind="sentence_embedding", name="made", method="forward", **settings):
    """A sentence encoder whose modules get another of the transformer's outputs."""
    base, _ = saved(transformers.BertModel, **SIZES, initializer_range=0.5, output_hidden_states=True)
    ways = {"text": {"method": method, "method_output_name": output}}
    first = Transformer(str(base), modality_config=ways, module_output_name=kind)
    model = SentenceTransformer(modules=[first, *modules], device="cpu", **settings)
    model.save(str(base.with_name(name)), create_model_card=False)
    return base.with_name(name), model


TOKENS = {"kind": "token_embeddings"}
OUTPUTS = {
    "pooler": ("pooler_output", [], {}),
    "pooler, normalised": ("pooler_output", [Normalize()], {}),
    "pooler, dense": ("pooler_output", [Dense(16, 5)], {}),
    "inner layer": (["hidden_states", 1], [Pooling(16)], TOKENS),
    "weighted layers": ("last_hidden_state", [WeightedLayerPooling(16, 2, 1), Pooling(16)], TOKENS),
    "cut short": ("last_hidden_state", [Pooling(16)], TOKENS | {"truncate_dim": 6}),
}


@pytest.mark.parametrize("case", OUTPUTS)
def test_a_model_gets_the_output_that_it_takes(saved, case, tmp_path):
    output, modules, settings = OUTPUTS[case]
    folder, model = taking(saved, output, *modules, **settings)
    cache = tmp_path / "cache"
    vectors(folder.with_name("base"), cache=cache)  # the same weights, whose vectors must not be taken for these
    assert vectors(folder, cache=cache) == pytest.approx(unit(model.encode(TEXTS)), abs=1e-5)
    fitted = Selector("bert-classifier", encoder=folder, finetune=True).fit(TARGET[:9], TEXTS)
    fitted.save(tmp_path / "model")
    assert Selector.load(tmp_path / "model").score(TEXTS) == pytest.approx(fitted.score(TEXTS), abs=1e-4)


def test_a_pooler_that_is_used_must_be_there_and_unchanged(saved):
    folder, _ = taking(saved, "pooler_output")
    digest, weights = Encoder.asked({"encoder": folder}).network.digest, load_file(folder / "model.safetensors")
    save_file(weights | {"pooler.dense.weight": torch.eye(16)}, folder / "model.safetensors")
    with pytest.raises(DataError, match="fit again"):
        Network(str(folder), as_defined=True, digest=digest).load()
    save_file({name: each for name, each in weights.items() if "pooler" not in name}, folder / "model.safetensors")
    with pytest.raises(DataError, match="lacks 2 of the weights"):
        vectors(folder)


def test_a_model_that_was_fitted_on_the_mean_of_such_a_network_keeps_it(saved):
    folder, _ = taking(saved, "pooler_output")
    plain = Encoder.asked({"encoder": folder.with_name("base")})
    stored = Encoder(Network(str(folder), as_defined=True, digest=plain.network.digest))
    assert stored.vectors(Text.of(TEXTS)) == pytest.approx(plain.vectors(Text.of(TEXTS)), abs=1e-6)


@pytest.mark.parametrize(
    "changed",
    [
        {"modality_config": {"text": {"method": "get_text_features", "method_output_name": "pooler_output"}}},
        {"modality_config": {way: {"method": "forward", "method_output_name": None} for way in ("text", "message")}},
        {"transformer_task": "fill-mask"},
    ],
)
def test_a_vector_that_cannot_be_made_as_defined_is_refused(saved, changed):
    folder, _ = sentence_encoder(saved, Pooling(16))
    settings = folder / "sentence_bert_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | changed))
    with pytest.raises(UsageError, match="--vector-field"):
        vectors(folder)


def test_fine_tuning_follows_its_seed_and_leaves_the_callers_generators_alone(saved, monkeypatch):
    folder, _ = sentence_encoder(saved, Pooling(16), Dense(16, 5))
    seeded, scores = [], []
    for own in (1, 2):
        state = torch.manual_seed(own).get_state()
        with monkeypatch.context() as patch:
            patch.setattr("torch.cuda.random._lazy_call", lambda *call, **kind: seeded.append(kind))  # with no GPU too
            scores.append(
                Selector("bert-classifier", encoder=folder, finetune=True, device="cpu")
                .fit(TARGET[:9], TEXTS)
                .score(TEXTS)
            )
        assert not seeded and torch.get_rng_state().equal(state)
    assert scores[0] == pytest.approx(scores[1], abs=1e-6)


@pytest.mark.parametrize("include_prompt", [True, False])
@pytest.mark.parametrize(
    ("settings", "name", "prompt"),
    [
        ({"prompts": {"topic": "The topic of: "}, "default_prompt_name": "topic"}, "made", "The topic of: "),
        ({"prompts": {"query": "ask: ", "document": "read: "}}, "made", "ask: "),
        ({"prompts": {"query": "Find passages for: "}}, "made", None),
        ({}, "e5-small-v2", "query: "),
    ],
)
def test_prompts(saved, settings, name, prompt, include_prompt):
    folder, model = sentence_encoder(saved, Pooling(16, include_prompt=include_prompt), name=name, **settings)
    assert vectors(folder) == pytest.approx(unit(model.encode(TEXTS, prompt=prompt)), abs=1e-5)
    assert vectors(folder, prompt="other: ") == pytest.approx(unit(model.encode(TEXTS, prompt="other: ")), abs=1e-5)
    assert vectors(folder, prompt="") == pytest.approx(unit(model.encode(TEXTS, prompt="")), abs=1e-5)


def test_every_window_has_the_prompt_and_no_token_is_lost(saved, tokenizer):
    network = Network(str(saved(transformers.BertModel)[0]), prompt="query: ").load()
    text = " ".join(POOL[:200])
    windows, _ = network.windows([text])
    assert len(windows) > 2 and max(map(len, windows)) == 512
    assert {tokenizer.decode(window[:3]).replace(" ", "") for window in windows} == {"[CLS]query:"}
    assert sum((window[3:-1] for window in windows), []) == tokenizer(text, add_special_tokens=False)["input_ids"]


def test_a_cache_keeps_poolings_and_prompts_apart(saved, tmp_path):
    plain, _ = sentence_encoder(saved, Pooling(16), name="plain")
    first, _ = sentence_encoder(saved, Pooling(16, "cls"), name="first")
    for folder, options in ((plain, {}), (first, {}), (plain, {"prompt": "a: "})):
        assert vectors(folder, cache=tmp_path / "cache", **options) == pytest.approx(vectors(folder, **options))


def test_a_model_notices_another_pooling_but_one_of_format_1_keeps_the_mean(saved, tmp_path):
    folder, _ = sentence_encoder(saved, Pooling(16, "cls"))
    old = Encoder(Network(str(folder))).vectors(Text.of(TEXTS))
    assert old == pytest.approx(vectors(folder.with_name("base")), abs=1e-6)
    Selector("bert-cosine", encoder=folder).fit(TARGET[:20], POOL[:40]).save(tmp_path / "model")
    shutil.rmtree(folder)
    sentence_encoder(saved, Pooling(16, "max"))
    with pytest.raises(DataError, match="not the network that the model was fitted with"):
        Selector.load(tmp_path / "model").score(TEXTS)


def test_a_hub_model_whose_modules_are_out_of_reach_is_refused(saved, tmp_path, monkeypatch):
    """As a download by transformers alone leaves the cache."""
    repository = tmp_path / "hub/models--some--model"
    shutil.copytree(saved(transformers.BertModel)[0], repository / "snapshots" / ("0" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("0" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(DataError, match="cannot be asked") as refusal:
        vectors("some/model")
    expected = vectors(str(refusal.value).rpartition("--encoder ")[2])
    (repository / ".no_exist" / ("0" * 40)).mkdir(parents=True)
    (repository / ".no_exist" / ("0" * 40) / "modules.json").touch()
    assert vectors("some/model") == pytest.approx(expected)


def test_a_mirror_that_has_no_modules_has_answered(tmp_path, monkeypatch):
    """Its plain 404 leaves no mark in the cache, as the hub's does."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as mirror:
        place = f"http://127.0.0.1:{mirror.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", place)
        answer = threading.Thread(target=mirror.handle_request, daemon=True)
        answer.start()
        require_known_modules("some/model")
        answer.join(30)
    assert not answer.is_alive()


def test_missing_weights_are_refused_but_for_the_pooler(saved):
    folder, _ = saved(transformers.BertModel)
    whole, weights = vectors(folder), load_file(folder / "model.safetensors")
    save_file({name: each for name, each in weights.items() if "pooler" not in name}, folder / "model.safetensors")
    assert vectors(folder) == pytest.approx(whole)
    save_file({name: each for name, each in weights.items() if "layer.1." not in name}, folder / "model.safetensors")
    with pytest.raises(DataError, match=r"lacks 16 of the weights .* encoder\.layer\.1"):
        vectors(folder)
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(DataError, match="cannot load"):
        vectors(folder)


@pytest.mark.parametrize("kind", ["T5EncoderModel", "T5ForConditionalGeneration"])
def test_t5(saved, tokenizer, kind):
    folder, model = saved(getattr(transformers, kind), d_model=16, d_ff=16, d_kv=4, num_layers=2, num_heads=2)
    with torch.no_grad():
        states = [model.encoder(torch.tensor([tokenizer(text)["input_ids"]])).last_hidden_state[0] for text in TEXTS]
    assert vectors(folder) == pytest.approx(unit(np.array([each.mean(0) for each in states])), abs=1e-5)
    assert np.isfinite(Selector("bert-cosine", encoder=folder).fit(TARGET[:9], TEXTS).score(TEXTS)).all()
    with pytest.raises(UsageError, match="not a causal language model"):
        Selector("neural-ce-diff", encoder=folder).fit(TARGET[:9], TEXTS)


@pytest.mark.parametrize("kind", ["DPRContextEncoder", "DPRQuestionEncoder"])
def test_dpr(saved, tokenizer, kind):
    folder, model = saved(getattr(transformers, kind), projection_dim=6, **SIZES)
    with torch.no_grad():
        expected = model(**tokenizer(TEXTS, padding=True, return_tensors="pt")).pooler_output.numpy()
    assert vectors(folder) == pytest.approx(unit(expected), abs=1e-5)
    assert np.isfinite(Selector("bert-cosine", encoder=folder).fit(TARGET[:9], TEXTS).score(TEXTS)).all()
    with pytest.raises(UsageError, match="not one of DPR's encoders"):
        vectors(saved(transformers.DPRReader, "reader")[0])


def test_modules_that_are_not_the_librarys_are_refused(saved):
    folder, _ = sentence_encoder(saved, Pooling(16))
    modules = json.loads((folder / "modules.json").read_text())
    for place, error in ((1, "cannot load"), (0, "takes a transformer")):
        modules[place]["type"] = "own_code.Pooling"
        (folder / "modules.json").write_text(json.dumps(modules))
        with pytest.raises((DataError, UsageError), match=error):
            vectors(folder)


def test_the_batch_size_is_obeyed_and_halved_when_memory_runs_out(saved, monkeypatch, caplog):
    folder, _ = saved(transformers.BertModel)
    texts = [f"one two {word}" for word in "abcdefghijklmnopqrst"]
    expected, sizes, pad = vectors(folder, texts), [], Network.pad

    def pad_within_memory(network, windows):
        sizes.append(len(windows))
        if len(windows) > room:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return pad(network, windows)

    monkeypatch.setattr(Network, "pad", pad_within_memory)
    room = 5
    assert vectors(folder, texts, batch_size=16) == pytest.approx(expected, abs=1e-5)
    assert sizes[-7:] == [16, 8, 4, 4, 4, 4, 4] and "half as many" in caplog.text
    room = 0
    with pytest.raises(DataError, match="out of memory on a single text"):
        vectors(folder, texts)


def test_the_batch_size_is_not_part_of_a_model(saved, tmp_path):
    folder, _ = saved(transformers.BertModel)
    Selector("bert-cosine", encoder=folder, batch_size=3).fit(TARGET[:9], TEXTS).save(tmp_path / "model")
    for size in (None, 7):
        assert (
            Selector.load(tmp_path / "model", batch_size=size)
            ._state.model.first_scorer()
            .main.encoder.network.batch_size
            == size
        )


@pytest.mark.parametrize("kind", ["GPT2LMHeadModel", "Gemma2ForCausalLM"])
def test_surprisal_is_the_models_own_loss_from_a_bounded_number_of_logits(saved, tokenizer, kind, monkeypatch):
    """Gemma 2 caps its logits after the last layer."""
    capped = {"final_logit_softcapping": 0.05, "num_key_value_heads": 2, "head_dim": 8} if "Gemma" in kind else {}
    _, model = saved(getattr(transformers, kind), **SIZES, **capped)
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt", return_token_type_ids=False)
    alone = [torch.tensor([tokenizer(text)["input_ids"]]) for text in TEXTS]
    with torch.no_grad():
        expected = [model(ids, labels=ids).loss.item() * (ids.numel() - 1) for ids in alone]
        held = []
        model.get_output_embeddings().register_forward_hook(lambda layer, inputs, output: held.append(output.numel()))
        monkeypatch.setitem(neural_ce_diff.MOST_LOGITS, "cpu", 7 * len(tokenizer))
        assert neural_ce_diff.surprisal(model, dict(batch)).tolist() == pytest.approx(expected, rel=1e-5)
    assert max(held) == 7 * len(tokenizer)
