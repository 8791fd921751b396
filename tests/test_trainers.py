import copy
import os

import datasets
import numpy as np
import pytest
import torch
import transformers
from samples import POOL, TARGET, run_as_two_ranks, write_lines
from scipy.stats import chisquare

from selector import Selector, UsageError
from selector.integrations import WeightedSampler, WeightedTrainer, add_scores, filter_dataset, weighted_loss

SIZE = {"vocab_size": 20, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def model_and_rows(task):
    """Rows differ in their number of labels, which a mean of micro-batch means would get wrong."""
    torch.manual_seed(0)
    ids = torch.randint(1, 20, (4, 6)).tolist()
    if task == "causal":
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(intermediate_size=16, **SIZE))
        return model, [{"input_ids": row, "labels": row[: n + 3] + [-100] * (3 - n)} for n, row in enumerate(ids)]
    config = transformers.BertConfig(hidden_dropout_prob=0, attention_probs_dropout_prob=0, num_labels=3, **SIZE)
    rows = [{"input_ids": row, "label": n % 3} for n, row in enumerate(ids)]
    return transformers.BertForSequenceClassification(config), rows


def one_step(trainer, model, rows, weights=None, batch=4, accumulation=1, resume=None, **options):
    """The loss and, since the step is plain descent at rate 1, the gradient."""
    descent = {"max_steps": 1, "optim": "sgd", "learning_rate": 1, "max_grad_norm": 0, "save_strategy": "no"}
    arguments = transformers.TrainingArguments(
        "out",
        per_device_train_batch_size=batch,
        gradient_accumulation_steps=accumulation,
        report_to=[],
        use_cpu=True,
        disable_tqdm=True,
        **descent | options,
    )
    data = datasets.Dataset.from_list(rows) if isinstance(rows, list) else rows
    data = data if weights is None else data.add_column("weight", weights)
    trained = copy.deepcopy(model)
    loss = trainer(trained, arguments, train_dataset=data).train(resume).training_loss
    before, after = (torch.nn.utils.parameters_to_vector(each.parameters()) for each in (model, trained))
    return np.append(loss, (before - after).detach().float())


@pytest.mark.parametrize("task", ["causal", "classification"])
@pytest.mark.parametrize(("batch", "accumulation"), [(4, 1), (1, 4), (3, 2), (2, 5)])
@pytest.mark.parametrize("weights", [[0, 1, 0, 0], [1, 1, 1, 1], [3, 0, 1, 2]])
def test_a_weight_acts_as_that_many_copies_in_the_stock_trainer(folder, task, batch, accumulation, weights):
    model, rows = model_and_rows(task)
    copies = [row for row, weight in zip(rows, weights) for _ in range(weight)]
    expected = one_step(transformers.Trainer, model, copies, batch=8)
    assert np.abs(expected[1:]).max() > 0.01
    np.testing.assert_allclose(
        one_step(WeightedTrainer, model, rows, weights, batch, accumulation), expected, atol=1e-5
    )


IN_ORDER = {"train_sampling_strategy": "sequential"}


@pytest.mark.parametrize(("task", "labels"), [("causal", [2, 3, 4, 5]), ("classification", [1, 1, 1, 1])])
@pytest.mark.parametrize("first", [0, 0.01, 30])
@pytest.mark.parametrize("limit", [0, 0.1])
def test_a_step_of_one_row_goes_with_its_weight_even_if_it_is_clipped(folder, task, labels, first, limit):
    (model, rows), weights = model_and_rows(task), [first, 2, 0, 5]
    stock = one_step(transformers.Trainer, model, rows[:1], max_grad_norm=limit)
    assert not limit or np.linalg.norm(stock[1:]) == pytest.approx(limit, rel=1e-3)
    got = one_step(WeightedTrainer, model, rows, weights, batch=1, max_grad_norm=limit, **IN_ORDER)
    np.testing.assert_allclose(got, stock * first / np.average(weights, weights=labels), rtol=1e-4, atol=1e-6)


def tiny(kind):
    """XLM and BART's decoder can generate but do not shift their labels; the last model shifts but cannot generate."""
    torch.manual_seed(0)
    size = SIZE | {"initializer_range": 0.5}
    bert = transformers.BertConfig(
        hidden_dropout_prob=0, attention_probs_dropout_prob=0, intermediate_size=16, num_labels=20, **size
    )
    layers = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    layers = {f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in layers.items()}
    bart = transformers.BartConfig(vocab_size=20, d_model=16, dropout=0, init_std=0.5, **layers)
    gpt2 = transformers.GPT2Config(resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, **size)
    xlm = transformers.XLMConfig(dropout=0, attention_dropout=0, init_std=0.5, **SIZE)
    t5 = transformers.T5Config(dropout_rate=0, d_ff=16, d_kv=8, decoder_start_token_id=0, **SIZE)
    mute = type("Mute", (transformers.GPT2LMHeadModel,), {"can_generate": classmethod(lambda cls: False)})
    build, config = {
        "causal": (transformers.GPT2LMHeadModel, gpt2),
        "masked": (transformers.BertForMaskedLM, bert),
        "tokens": (transformers.BertForTokenClassification, bert),
        "t5": (transformers.T5ForConditionalGeneration, t5),
        "bart": (transformers.BartForConditionalGeneration, bart),
        "xlm": (transformers.XLMWithLMHeadModel, xlm),
        "bart's decoder": (transformers.BartForCausalLM, bart),
        "causal but mute": (mute, gpt2),
    }[kind]
    return build(config)


@pytest.mark.parametrize(
    "kind", ["causal", "masked", "tokens", "t5", "bart", "xlm", "bart's decoder", "causal but mute"]
)
@pytest.mark.parametrize(("weights", "batch", "accumulation"), [([1, 1, 1, 1], 4, 1), ([0.3, 0, 1, 2.5], 3, 2)])
def test_the_loss_and_gradient_are_the_models_own(folder, kind, weights, batch, accumulation):
    model = tiny(kind)
    ids, labels = torch.randint(3, 20, (2, 4, 6))
    labels[:, 0] = -100  # so a row has as many labels whether they are shifted or not
    for row in range(4):
        labels[row, row + 3 :] = -100
    shares = torch.tensor(weights) * (labels != -100).sum(1)
    own = torch.stack([model(input_ids=ids[[row]], labels=labels[[row]]).loss for row in range(4)])
    loss = (own * shares).sum() / shares.sum()
    gradients = torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
    expected = np.append(loss.item(), torch.cat([each.flatten() for each in gradients]))

    rows = [{"input_ids": row, "labels": its} for row, its in zip(ids.tolist(), labels.tolist())]
    got = one_step(WeightedTrainer, model, rows, weights, batch, accumulation)
    np.testing.assert_allclose(got, expected, atol=1e-4)


def test_a_mixture_of_experts_keeps_its_routers_loss(folder):
    experts = {"num_local_experts": 3, "output_router_logits": True, "router_aux_loss_coef": 0.5}
    config = transformers.MixtralConfig(intermediate_size=16, num_key_value_heads=2, **experts, **SIZE)
    model, rows = transformers.MixtralForCausalLM(config), model_and_rows("causal")[1]
    expected = one_step(transformers.Trainer, model, rows)
    np.testing.assert_allclose(one_step(WeightedTrainer, model, rows, [2, 2, 2, 2]), expected, atol=1e-5)


def test_any_other_loss_than_cross_entropy_is_refused(folder):
    model, rows = model_and_rows("causal")
    model.loss_function = lambda logits, **_: logits.square().mean()
    with pytest.raises(UsageError, match="not the cross-entropy"):
        one_step(WeightedTrainer, model, rows, [1, 1, 1, 1])


EVALUATION_WEIGHTS = [9, 0, 0.1, 2, 5, 0.5, 1]


def rows_to_evaluate(kind):
    """Seven, so that two processes get one of them twice."""
    model, ids = tiny(kind), torch.randint(3, 20, (7, 8)).tolist()
    rows = [{"input_ids": row, "labels": [-100] * (n + 1) + row[n + 1 :]} for n, row in enumerate(ids)]
    return model, rows


def evaluation_loss(kind, batch, weights=EVALUATION_WEIGHTS):
    model, rows = rows_to_evaluate(kind)
    rows = [row | {"weight": float(weight)} for row, weight in zip(rows, weights)] if weights else rows
    arguments = transformers.TrainingArguments("out", per_device_eval_batch_size=batch, report_to=[], use_cpu=True)
    trainer = WeightedTrainer(model, arguments)
    loss = trainer.evaluate({"own": rows})["eval_own_loss"]
    assert trainer.predict(rows).metrics["test_loss"] == pytest.approx(loss)
    return loss


@pytest.mark.parametrize("kind", ["causal", "tokens"])
@pytest.mark.parametrize("weights", [EVALUATION_WEIGHTS, None])
def test_the_evaluations_loss_does_not_depend_on_the_batch_size(folder, kind, weights):
    model, rows = rows_to_evaluate(kind)
    own = [model(**transformers.default_data_collator([row])).loss.item() for row in rows]
    expected = np.average(own, weights=np.arange(7, 0, -1) * (weights or 1))
    assert [evaluation_loss(kind, batch, weights) for batch in (1, 4, 16)] == pytest.approx([expected] * 3)


def test_two_processes_give_what_one_gives(folder):
    run_as_two_ranks(__file__)
    expected = one_step(WeightedTrainer, *model_and_rows("causal"), [3, 0, 1, 2])
    np.testing.assert_allclose((np.load("step-0.npy") + np.load("step-1.npy")) / 2, expected, atol=1e-5)
    for rank in range(2):
        assert np.load(f"evaluated-{rank}.npy") == pytest.approx([evaluation_loss("causal", 16)] * 3)
        assert np.load(f"draws-{rank}.npy").tolist() == list(WeightedSampler(np.ones(99), rank=rank, world_size=2))


def test_missing_or_negative_weights_stop_training_but_evaluation_needs_none(folder):
    model, rows = model_and_rows("classification")
    for weights, message in ((None, "have no 'weight'"), ([1, -1, 1, 1], "not negative")):
        with pytest.raises(UsageError, match=message):
            one_step(WeightedTrainer, model, rows, weights)
    arguments = transformers.TrainingArguments("out", report_to=[], use_cpu=True)
    ours, stock = (kind(model, arguments).evaluate(rows) for kind in (WeightedTrainer, transformers.Trainer))
    assert ours["eval_loss"] == pytest.approx(stock["eval_loss"])


def test_weighted_loss_is_a_weighted_mean():
    losses, mask = torch.tensor([[1.0, 2], [3, 4], [torch.inf, 0]]), torch.tensor([[1, 1], [1, 0], [1, 1]])
    assert weighted_loss(losses, [1, 2, 0], mask) == pytest.approx((1 + 2 + 2 * 3) / 4)
    assert weighted_loss(losses[:, 0], [0, 0, 0]) == 0
    with pytest.raises(UsageError, match="one per row"):
        weighted_loss(losses.mean(), [1, 2, 0])


def test_the_sampler_draws_in_proportion_and_afresh_for_each_epoch_and_rank(folder):
    sampler = WeightedSampler(write_lines("w.txt", ["0", "1", "3", "0", "6", "0"]), 20_000)
    first, second = list(sampler), list(sampler)
    counts = np.bincount(first, minlength=6)
    assert not counts[[0, 3, 5]].any() and chisquare(counts[[1, 2, 4]], [2000, 6000, 12_000]).pvalue > 0.01
    sampler.set_epoch(0)
    assert list(sampler) == first != second
    parts = [list(WeightedSampler(np.ones(1001), rank=rank, world_size=2)) for rank in range(2)]
    assert len(parts[0]) == len(parts[1]) == 501 and parts[0] != parts[1]


def test_the_sampler_reaches_rows_beyond_float32s_counting():
    drawn = np.array(list(WeightedSampler(np.ones(2**24 + 2**22, np.float32), 5000)))
    late = drawn[drawn >= 2**24]
    assert len(late) / 5000 == pytest.approx(0.2, abs=0.02) and (late % 2).mean() == pytest.approx(0.5, abs=0.06)


def test_data_sets_get_aligned_columns():
    data = datasets.Dataset.from_dict({"id": range(501), "body": [*POOL, None]}).shuffle(0)
    selector, texts = Selector("ce-diff").fit(TARGET, POOL), list(data["body"])
    expected = [[*row] for row in zip(data["id"], selector.score(texts), selector.weights(texts))]
    for each in (data, data.to_iterable_dataset()):
        assert [[row["id"], row["score"], row["weight"]] for row in add_scores(each, selector, "body")] == expected
    best = filter_dataset(data, selector, k=10, field="body")
    assert list(best["id"]) == [row[0] for row in sorted(expected, key=lambda row: -row[1])[:10]]
    with pytest.raises(UsageError, match="already has a column"):
        add_scores(best, selector, "body")


if __name__ == "__main__":
    step = one_step(WeightedTrainer, *model_and_rows("causal"), [3, 0, 1, 2], batch=1, accumulation=2)
    np.save(f"step-{os.environ['RANK']}.npy", step)
    np.save(f"evaluated-{os.environ['RANK']}.npy", [evaluation_loss("causal", batch) for batch in (1, 3, 16)])
    np.save(f"draws-{os.environ['RANK']}.npy", list(WeightedSampler(np.ones(99))))
