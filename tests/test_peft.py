"""The trainers, with models that PEFT has given adapters or virtual tokens."""

import copy
from pathlib import Path

import numpy as np
import peft
import pytest
import test_domains
import test_trainers
import test_trl
import torch
from test_domains import ROWS, TARGET, classifier, descent, trained

from selector import DataError, UsageError
from selector.integrations import DomainTrainer, WeightedSFTTrainer, WeightedTrainer, domain_trainer

pytestmark = pytest.mark.slow

WEIGHTS = [3, 0.5, 1, 2]
PROMPTS = {
    "prompt": lambda task: peft.PromptTuningConfig(task_type=task, num_virtual_tokens=3),
    "p-tuning": lambda task: peft.PromptEncoderConfig(task_type=task, num_virtual_tokens=3, encoder_hidden_size=8),
    "prefix": lambda task: peft.PrefixTuningConfig(task_type=task, num_virtual_tokens=3),
}


def own_step(model, rows, predicts_first):
    """The loss and gradient, from the model's own loss on one row at a time."""
    batches = [{name: torch.tensor([row[name]]) for name in ("input_ids", "labels")} for row in rows]
    counts = [(batch["labels"][:, 0 if predicts_first else 1 :] != -100).sum() for batch in batches]
    shares = torch.tensor(WEIGHTS) * torch.stack(counts)
    loss = (torch.stack([model(**batch).loss for batch in batches]) * shares).sum() / shares.sum()
    loss.backward()
    gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in model.parameters()]
    expected = np.append(loss.item(), torch.nn.utils.parameters_to_vector(gradients))
    assert np.abs(expected[1:]).max() > 1e-3
    return expected


@pytest.mark.parametrize("prompts", PROMPTS)
@pytest.mark.parametrize(
    ("kind", "task"), [("causal", "CAUSAL_LM"), ("bart's decoder", "CAUSAL_LM"), ("bart", "SEQ_2_SEQ_LM")]
)
def test_prompt_tuning_has_the_models_own_loss_and_gradient(folder, kind, task, prompts):
    model = peft.get_peft_model(test_trainers.tiny(kind), PROMPTS[prompts](task))
    ids = torch.randint(3, 20, (4, 6)).tolist()
    rows = [{"input_ids": row, "labels": row[: n + 3] + [-100] * (3 - n)} for n, row in enumerate(ids)]
    got = test_trainers.one_step(WeightedTrainer, model, rows, WEIGHTS, batch=3, accumulation=2)
    np.testing.assert_allclose(got, own_step(model, rows, (kind, prompts) != ("causal", "prefix")), atol=1e-4)


@pytest.mark.parametrize("prompts", PROMPTS)
def test_so_has_it_in_trl(folder, prompts):
    keywords = {"peft_config": PROMPTS[prompts]("CAUSAL_LM")}
    trainer = test_trl.make(WeightedSFTTrainer, test_trl.rows("text", WEIGHTS), 3, 2, keywords=keywords)
    plain = copy.deepcopy(test_trl.model())
    model = peft.get_peft_model(plain, PROMPTS[prompts]("CAUSAL_LM"))
    model.load_state_dict(trainer.model.state_dict())
    expected = own_step(model, trainer.train_dataset, prompts != "prefix")
    assert trainer.evaluate(test_trl.rows("text", WEIGHTS))["eval_loss"] == pytest.approx(expected[0], abs=1e-5)
    loss = trainer.train().training_loss
    before, after = (torch.nn.utils.parameters_to_vector(each.parameters()) for each in (model, trainer.model))
    np.testing.assert_allclose(np.append(loss, (before - after).detach()), expected, atol=1e-4)


def test_prompt_tuning_that_cannot_work_is_refused(folder):
    keywords = {"peft_config": PROMPTS["prompt"]("CAUSAL_LM")}
    with pytest.raises(UsageError, match="leave out packing"):
        test_trl.make(WeightedSFTTrainer, test_trl.rows("text", WEIGHTS), keywords=keywords, packing=True)
    tokens = peft.get_peft_model(test_trainers.tiny("tokens"), PROMPTS["prompt"]("TOKEN_CLS"))
    with pytest.raises(ValueError, match="batch_size"):  # if PEFT mends this, the refusal can go
        tokens(input_ids=torch.ones(1, 4).long(), labels=torch.ones(1, 4).long())
    context = peft.get_peft_model(
        test_trainers.tiny("causal"), peft.CPTConfig(task_type="CAUSAL_LM", cpt_token_ids=[1, 2])
    )
    for model, message in ((tokens, "classifier of tokens"), (context, "loss of its own")):
        with pytest.raises(UsageError, match=message):
            WeightedTrainer(model, test_domains.arguments())


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
@pytest.mark.parametrize("prompts", PROMPTS)
def test_the_domain_is_hidden_in_the_features_that_are_classified(folder, kind, prompts, monkeypatch):
    model = peft.get_peft_model(classifier(kind), PROMPTS[prompts]("SEQ_CLS"))
    settings = descent(max_steps=2)
    trainer = DomainTrainer(model, settings, train_dataset=ROWS, target_dataset=TARGET, method="mmd")
    batch, seen = next(iter(trainer.get_train_dataloader())), []
    monkeypatch.setattr(domain_trainer, "_standardised", lambda features: seen.append(features) or features)
    _, outputs = trainer.compute_loss(model, batch, return_outputs=True)
    last = model.base_model.classifier if kind == "bert" else model.base_model.score
    assert torch.allclose(last(seen[0]), outputs.logits, atol=1e-6)
    assert np.isfinite(trainer.train().training_loss)


def with_lora(how):
    settings = {
        "usual": peft.LoraConfig(task_type="SEQ_CLS", r=2, init_lora_weights=False),
        "everywhere": peft.LoraConfig(target_modules=["value", "classifier", "word_embeddings"]),
    }
    return peft.get_peft_model(classifier(), settings[how])


@pytest.mark.parametrize(
    ("how", "method"),
    [("usual", "dann"), ("usual", "cost"), ("usual", "mmd"), ("everywhere", "dsn")],
)
def test_a_checkpoint_of_adapters_resumes_with_its_head(folder, how, method):
    """The target's rows are all alike, so it does not matter which are drawn."""
    own = {"method": method, "target_dataset": TARGET[:1] * 2, "strength": 3}
    whole = trained(with_lora(how), descent(8, max_steps=4, save_strategy="steps", save_steps=2), **own)
    resumed = trained(with_lora(how), descent(8, max_steps=4), resume="out/checkpoint-2", **own)
    assert torch.allclose(resumed, whole, atol=1e-6)


def test_the_saved_adapter_has_no_head_and_cannot_be_resumed_without_one(folder):
    own = {"method": "dann", "target_dataset": TARGET}
    trainer = DomainTrainer(with_lora("usual"), descent(max_steps=1, save_strategy="steps"), train_dataset=ROWS, **own)
    trainer.train()
    trainer.save_model("saved")
    assert not list(Path("saved").glob("domain*"))
    Path("out/checkpoint-1/domain_head.pt").unlink()
    with pytest.raises(DataError, match="has no domain_head.pt"):
        trained(with_lora("usual"), descent(max_steps=2), resume="out/checkpoint-1", **own)
