import copy
import functools
import os

import datasets
import numpy as np
import pytest
import torch
import transformers
from samples import run_as_two_ranks

from selector import UsageError, divergence
from selector.integrations import (
    DomainAdversary,
    DomainSeparation,
    DomainTrainer,
    WeightedTrainer,
    cmd_loss,
    coral_loss,
    difference_loss,
    mmd_loss,
    reversal_schedule,
    reverse_gradient,
    wasserstein_loss,
)

pytestmark = pytest.mark.slow

LOSSES = {"cmd": cmd_loss, "coral": coral_loss, "wasserstein": wasserstein_loss}
LOSSES |= {f"mmd_{k}": functools.partial(mmd_loss, kernel=k) for k in ("gaussian", "laplacian", "rq", "energy")}
INVARIANT = ["dann", "dsn", "mmd", "cmd", "coral", "wasserstein"]
SIZE = {"vocab_size": 20, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def batches(rows, seed=0):
    rng = np.random.default_rng(seed)
    return [torch.tensor(each, requires_grad=True) for each in (rng.normal(0, 1, (6, 3)), rng.normal(1, 2, (rows, 3)))]


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("rows", [6, 5])
def test_a_loss_is_the_divergence_of_its_name_and_has_its_gradient(name, rows):
    for seed in range(5):
        x, y = batches(rows, seed)
        repeated = torch.cat([x[:1], x[:-1]])
        for source in (x, repeated):
            expected = getattr(divergence, name)(source.detach().numpy(), y.detach().numpy())
            assert LOSSES[name](source, y).item() == pytest.approx(expected, abs=1e-7)
    assert torch.autograd.gradcheck(LOSSES[name], (x, y))


def test_a_given_bandwidth_or_span_is_used():
    x, y = (each.detach() for each in batches(6))
    assert mmd_loss(x, y, bandwidth=0.7).item() == pytest.approx(divergence.mmd_gaussian(x, y, bandwidth=0.7))
    assert cmd_loss(x, y, span=3).item() == pytest.approx(divergence.cmd(x, y, span=3))


@pytest.mark.parametrize("name", LOSSES)
def test_equal_rows_and_half_precision_give_finite_gradients(name):
    for rows in (torch.ones(4, 3), torch.eye(3).bfloat16()):
        LOSSES[name](rows.requires_grad_(), rows.detach()).backward()
        assert rows.grad.isfinite().all()
    with pytest.raises(UsageError, match="two or more rows"):
        LOSSES[name](torch.ones(1, 3), torch.ones(4, 3))


def test_reversal_keeps_the_features_and_turns_their_gradient():
    x, _ = batches(6)
    out = reverse_gradient(x, 0.3)
    assert torch.equal(out, x) and torch.allclose(torch.autograd.grad(out.square().sum(), x)[0], -0.3 * 2 * x)
    assert [reversal_schedule(p) for p in (0, 0.1, 1)] == pytest.approx(np.tanh([0, 0.5, 5]))


def test_the_difference_loss_is_zero_for_unrelated_encodings():
    one, other = torch.tensor([[1.0], [1], [-1], [-1]]), torch.tensor([[3.0], [1], [3], [1]])
    assert (difference_loss(one, other), difference_loss(one, 5 * one + 2)) == (0, 16)
    assert torch.autograd.gradcheck(difference_loss, batches(6))


def test_the_heads_have_true_gradients_once_the_reversal_is_undone():
    (x, inputs), domains = batches(6), torch.tensor([0, 1, 2, 0, 1, 2])
    adversary, separation = DomainAdversary(3, 3).double(), DomainSeparation(3, 3, 3).double()
    assert torch.autograd.gradcheck(lambda x: adversary(reverse_gradient(x), domains), x)
    assert torch.autograd.gradcheck(lambda x: separation(x, inputs, domains, strength=-1), x)


class OnPoints(transformers.PreTrainedModel):
    """A linear classifier. Each of its words is a fixed point in the plane."""

    def __init__(self, points):
        super().__init__(transformers.PretrainedConfig(num_labels=2))
        self.words = torch.nn.Embedding.from_pretrained(torch.tensor(points).float())
        self.encoder, self.classifier = torch.nn.Linear(2, 8), torch.nn.Linear(8, 2)

    def get_input_embeddings(self):
        return self.words

    def forward(self, input_ids, labels=None):
        logits = self.classifier(self.encoder(self.words(input_ids[:, 0])))
        loss = None if labels is None else torch.nn.functional.cross_entropy(logits, labels)
        return transformers.modeling_outputs.SequenceClassifierOutput(loss=loss, logits=logits)


def arguments(**settings):
    quiet = {"save_strategy": "no", "report_to": [], "use_cpu": True, "disable_tqdm": True}
    return transformers.TrainingArguments("out", **quiet | settings)


LABELS, RNG = np.arange(1000) % 2, np.random.default_rng(0)
# The source's 500 points, and then the target's. Both coordinates tell the label, but in the target only the first.
SHIFTED = (2 * LABELS - 1)[:, None] + RNG.normal(0, 0.5, (1000, 2))
SHIFTED[500:, 1] = RNG.normal(2, 4, 500)
# The target, and 45% of the source, are of a kind in which the first coordinate means the opposite.
TWO_KINDS = np.where(np.arange(1000)[:, None] < 276, 1, -1) * np.column_stack([2 * LABELS - 1, np.ones(1000)])


def accuracy(points, method, seed=0, **more):
    torch.manual_seed(seed)
    model, settings = (
        OnPoints(points),
        arguments(per_device_train_batch_size=64, max_steps=150, learning_rate=0.02, seed=seed),
    )
    rows = [{"input_ids": [n], "label": label, "site": f"site {n % 3}"} for n, label in enumerate(LABELS)]
    if method:
        DomainTrainer(
            model, settings, train_dataset=rows[:500], target_dataset=rows[500:], method=method, **more
        ).train()
    else:
        transformers.Trainer(model, settings, train_dataset=rows[:500]).train()
    return np.mean(model(torch.arange(500, 1000)[:, None]).logits.argmax(1).numpy() == LABELS[500:])


@pytest.mark.parametrize("method", [None, *INVARIANT])
def test_each_loss_recovers_what_a_shift_costs_plain_training(folder, method):
    seeds = range(3 if method in ("dann", "dsn") else 1)  # an adversary varies much between runs
    found = np.mean([accuracy(SHIFTED, method, seed, strength=2) for seed in seeds])
    assert found > 0.75 if method else found < 0.62


def test_dann_takes_several_sources(folder):
    assert np.mean([accuracy(SHIFTED, "dann", seed, strength=2, domain_column="site") for seed in range(3)]) > 0.7


def test_cost_weighting_lets_the_targets_kind_outvote_a_larger_one(folder):
    assert accuracy(TWO_KINDS, None) <= 0.5 and accuracy(TWO_KINDS, "cost") == 1


def classifier(kind="bert"):
    torch.manual_seed(0)
    if kind == "gpt2":
        config = transformers.GPT2Config(resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, pad_token_id=0, **SIZE)
        return transformers.GPT2ForSequenceClassification(config)
    still = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "initializer_range": 0.5}
    return transformers.BertForSequenceClassification(transformers.BertConfig(intermediate_size=16, **still, **SIZE))


ROWS = [
    {"input_ids": [n + 1, 7, n + 9, 0], "attention_mask": [1, 1, 1, 0], "label": n % 2, "weight": float(n)}
    for n in range(8)
]
TARGET = [{"input_ids": [19, n + 1, 0, 0], "attention_mask": [1, 1, 0, 0], "text": "unused"} for n in range(8)]


def trained(model, settings, rows=ROWS, kind=DomainTrainer, resume=None, **more):
    more = {"target_dataset": TARGET} | more if kind is DomainTrainer else more
    model = copy.deepcopy(model)
    kind(model, settings, train_dataset=datasets.Dataset.from_list(rows), **more).train(resume)
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach()


def descent(batch=4, **more):
    return arguments(per_device_train_batch_size=batch, optim="sgd", learning_rate=0.1, max_grad_norm=0, **more)


@pytest.mark.parametrize(("kind", "method"), [("bert", "cost"), ("bert", "dann"), ("gpt2", "mmd")])
def test_without_strength_it_trains_as_the_weighted_trainer_does(folder, kind, method):
    model, settings = classifier(kind), descent(max_steps=2, gradient_accumulation_steps=2)
    expected = trained(model, settings, kind=WeightedTrainer)
    assert torch.allclose(trained(model, settings, method=method, strength=0), expected, atol=1e-5)
    assert not torch.allclose(trained(model, settings, method=method), expected, atol=1e-5)


@pytest.mark.parametrize("limit", [0, 0.1])
def test_a_step_of_light_rows_is_a_small_one(folder, limit):
    model, settings = classifier(), descent(2, max_steps=1, train_sampling_strategy="sequential")
    settings.max_grad_norm = limit
    rows = [row | {"weight": weight} for row, weight in zip(ROWS, [1, 1, 7, 7])]
    before = torch.nn.utils.parameters_to_vector(model.parameters())
    stock = trained(model, settings, rows, kind=transformers.Trainer) - before
    assert torch.allclose(trained(model, settings, rows, method="mmd", strength=0) - before, stock / 4, atol=1e-6)


def test_the_targets_labels_are_never_read(folder):
    model, settings = classifier(), descent(max_steps=3)
    labelled = [row | {"label": 1, "weight": 9} for row in TARGET]
    assert trained(model, settings, method="dsn").equal(trained(model, settings, method="dsn", target_dataset=labelled))


def test_a_checkpoint_resumes_with_its_head_and_the_saved_model_has_none(folder):
    """The target's rows are all alike, so it does not matter which are drawn."""
    model, own = classifier(), {"method": "dann", "target_dataset": TARGET[:1] * 2}
    whole = trained(model, descent(8, max_steps=4, save_strategy="steps", save_steps=2), **own)
    assert torch.allclose(trained(model, descent(8, max_steps=4), resume="out/checkpoint-2", **own), whole, atol=1e-6)

    trainer = DomainTrainer(model, descent(max_steps=1), train_dataset=ROWS, **own)
    trainer.train()
    trainer.save_model("saved")
    _, report = transformers.BertForSequenceClassification.from_pretrained("saved", output_loading_info=True)
    assert not any(report.values())
    plain = [{name: value for name, value in row.items() if name != "weight"} for row in ROWS]
    sited = [row | {"site": "books"} for row in plain]
    trainer = DomainTrainer(model, arguments(), train_dataset=sited, domain_column="site", **own)
    stock = transformers.Trainer(model, arguments()).evaluate(plain)
    assert trainer.evaluate(sited)["eval_loss"] == pytest.approx(stock["eval_loss"])


def test_two_processes_keep_the_same_model_and_head(folder):
    run_as_two_ranks(__file__)
    assert torch.load("rank-0.pt").equal(torch.load("rank-1.pt"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"method": "dan"}, "did you mean dann"),
        ({"method": "mmd", "domain_column": "label"}, "one domain"),
        ({"method": "dann", "domain_column": "site"}, "no 'site'"),
        ({"method": "dann", "weight_column": "beta"}, "no 'beta'"),
        ({"method": "dann", "target_dataset": iter(TARGET)}, "not a stream"),
        ({"method": "dann", "target_dataset": [{"text": "a"}] * 2}, "tokenise them"),
        ({"method": "cmd", "rows": [row | {"label": [0, 1, 0, 1]} for row in ROWS]}, "whole texts"),
        ({"method": "cmd", "rows": [row | {"label": "good"} for row in ROWS]}, "a class's number"),
        ({"method": "cmd", "target_dataset": {"train": TARGET, "test": TARGET}}, "one split"),
    ],
)
def test_what_cannot_work_is_refused(folder, given, message):
    with pytest.raises(UsageError, match=message):
        trained(classifier(), descent(max_steps=1), **given)


def test_a_frozen_encoder_is_refused_since_the_loss_would_do_nothing(folder):
    model = classifier()
    model.bert.requires_grad_(False)
    with pytest.raises(UsageError, match="frozen"):
        trained(model, descent(max_steps=1), method="mmd")


if __name__ == "__main__":
    trainer = DomainTrainer(
        classifier(), descent(2, max_steps=3), train_dataset=ROWS, target_dataset=TARGET, method="dsn"
    )
    trainer.train()
    both = [*trainer.model.parameters(), *trainer._head.parameters()]
    torch.save(torch.nn.utils.parameters_to_vector(both).detach(), f"rank-{os.environ['RANK']}.pt")
