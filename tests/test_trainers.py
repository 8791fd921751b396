import copy
import functools
import os

import datasets
import numpy as np
import pytest
import torch
import transformers
from samples import POOL, TARGET, run_as_two_ranks, write_lines
from scipy.stats import chisquare

from selector import Selector, UsageError
from selector.integrations import (
    WeightedCollator,
    WeightedSampler,
    WeightedTrainer,
    add_scores,
    filter_dataset,
    weighted_loss,
)

pytestmark = pytest.mark.slow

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


def sixteen(task, length=None):
    """A model, and rows whose weights span four orders of magnitude, with their number of labels."""
    model, rng = model_and_rows(task)[0], np.random.default_rng(0)
    rows = []
    for n, (ids, weight) in enumerate(zip(rng.integers(1, 20, (16, 8)).tolist(), 10 ** rng.uniform(-3, 1, 16))):
        end = length or 2 + n % 7
        labels = ids[:end] + [-100] * (8 - end) if task == "causal" else n % 3
        rows.append({"input_ids": ids, "labels": labels, "weight": weight * (n != 5)})
    return model, rows


def weighted_mean_step(model, rows):
    """From the model's own loss on one row at a time."""
    batches = [{name: torch.tensor([row[name]]) for name in ("input_ids", "labels")} for row in rows]
    counts = [int((each["labels"][:, 1:] != -100).sum()) if each["labels"].ndim > 1 else 1 for each in batches]
    shares = torch.tensor([row["weight"] * count for row, count in zip(rows, counts)])
    loss = (torch.stack([model(**batch).loss for batch in batches]) * shares).sum() / shares.sum()
    gradients = torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
    return np.append(loss.item(), torch.cat([each.flatten() for each in gradients]))


@pytest.mark.parametrize("task", ["causal", "classification"])
def test_one_batch_of_16_gives_what_16_batches_of_one_give(folder, task):
    model, rows = sixteen(task)
    for batch in (16, 1):
        got = one_step(WeightedTrainer, model, rows, None, batch, 16 // batch)
        np.testing.assert_allclose(got, weighted_mean_step(model, rows), atol=1e-5)


@pytest.mark.parametrize("task", ["causal", "classification"])
@pytest.mark.parametrize(("batch", "accumulation"), [(1, 1), (2, 2), (8, 1)])
def test_an_epochs_mean_gradient_does_not_depend_on_the_size_of_its_steps(folder, task, batch, accumulation):
    (model, rows), gradients = sixteen(task, length=6), []

    class Record(transformers.TrainerCallback):
        def on_pre_optimizer_step(self, *_, model, **__):
            gradients.append(torch.cat([each.grad.flatten() for each in model.parameters()]).numpy())

    trainer, steps = functools.partial(WeightedTrainer, callbacks=[Record]), 16 // batch // accumulation
    loss = one_step(trainer, model, rows, None, batch, accumulation, max_steps=steps, learning_rate=0)[0]
    np.testing.assert_allclose(np.append(loss, np.mean(gradients, 0)), weighted_mean_step(model, rows), atol=1e-5)


@pytest.mark.parametrize("weight", [1, 1e-6, 300])
def test_equal_weights_train_as_the_stock_trainer_does(folder, weight):
    model, rows = sixteen("causal")
    options = {"batch": 3, "accumulation": 2, "max_steps": 4, "max_grad_norm": 0.5}
    got = one_step(WeightedTrainer, model, [row | {"weight": weight} for row in rows], **options)
    np.testing.assert_allclose(got, one_step(transformers.Trainer, model, rows, **options), atol=1e-5)


def test_a_stream_has_a_mean_weight_of_1_unless_it_is_given(folder):
    model, rows = model_and_rows("classification")
    stream = datasets.Dataset.from_list([row | {"weight": 0.25} for row in rows]).to_iterable_dataset()
    stock = one_step(transformers.Trainer, model, rows)
    np.testing.assert_allclose(one_step(WeightedTrainer, model, stream), stock / 4, atol=1e-5)
    given = functools.partial(WeightedTrainer, mean_weight=0.125)
    np.testing.assert_allclose(one_step(given, model, stream), stock * 2, atol=1e-5)
    with pytest.raises(UsageError, match="mean_weight must be"):
        WeightedTrainer(model, mean_weight=0)


def test_a_large_data_sets_mean_has_its_few_heavy_rows(folder):
    model, rows = model_and_rows("causal")
    weights, kinds = np.full(20_000, 0.01), np.arange(20_000) % 4
    weights[[4000, 8000, 12_000]] = 3000  # short rows, so the mean over labels is well below that over rows
    data = datasets.Dataset.from_list(rows).select(kinds)
    got = one_step(WeightedTrainer, model, data, weights, batch=1, **IN_ORDER)[0]
    stock = one_step(transformers.Trainer, model, rows[:1])[0]
    assert got == pytest.approx(stock * 0.01 / np.average(weights, weights=kinds + 2), rel=0.1)


def test_resuming_finds_the_same_mean_though_labels_are_masked_at_random(folder):
    def masked(rows):
        ids = torch.tensor([row["input_ids"] for row in rows])
        return {"input_ids": ids, "labels": torch.where(torch.rand(ids.shape) < 0.5, ids, -100)}

    trainer = functools.partial(WeightedTrainer, data_collator=masked)
    model, rows, options = tiny("masked"), sixteen("causal")[1], {"max_steps": 8, "learning_rate": 0.01}
    whole = one_step(trainer, model, rows, save_strategy="steps", save_steps=4, **options)
    resumed = one_step(trainer, model, rows, resume="out/checkpoint-4", **options)
    np.testing.assert_allclose(resumed[1:], whole[1:], atol=1e-6)


def casting(trainer, dtype):
    """It casts its inputs as the Trainer does under DeepSpeed."""

    class Casting(trainer):
        def _prepare_input(self, data):
            is_float = torch.is_tensor(data) and data.is_floating_point()
            return data.to(dtype) if is_float else super()._prepare_input(data)

    return Casting


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("autocast", [False, True])
def test_a_small_weight_survives_half_precision(folder, dtype, autocast):
    model, rows = model_and_rows("causal")
    options = {"batch": 1, "bf16": autocast, **IN_ORDER}
    stock = one_step(transformers.Trainer, model, rows, **options)
    trainer = functools.partial(casting(WeightedTrainer, dtype), mean_weight=1)
    got = one_step(trainer, model, rows, [1e-9, 1, 1, 2], learning_rate=1e9, **options)
    assert got[0] == pytest.approx(stock[0] * 1e-9, rel=1e-5, abs=0)
    assert np.linalg.norm(got[1:] - stock[1:]) < (0.02 if autocast else 1e-4) * np.linalg.norm(stock[1:])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_weights_and_masks_may_come_in_half_precision(dtype):
    small, ones = torch.tensor([2**-20], dtype=dtype), torch.ones(1, 70_001, dtype=dtype)
    batch = WeightedCollator(lambda rows: {})([{"weight": small[0]}])
    assert batch["weight"].dtype == torch.float32
    assert weighted_loss(ones / 64, batch["weight"], ones) == weighted_loss(ones / 64, small, ones) == 2**-26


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


TWO_CLIPPED = {"max_steps": 2, "max_grad_norm": 0.1, **IN_ORDER}


def test_two_processes_give_what_one_gives(folder):
    run_as_two_ranks(__file__)
    model, rows = sixteen("causal")
    expected = [weighted_mean_step(model, rows), one_step(WeightedTrainer, model, rows, **TWO_CLIPPED, batch=4)]
    np.testing.assert_allclose((np.load("step-0.npy") + np.load("step-1.npy")) / 2, expected, atol=1e-5)
    assert np.array_equal(np.load("step-0.npy")[:, 1:], np.load("step-1.npy")[:, 1:])
    for rank in range(2):
        assert np.load(f"evaluated-{rank}.npy") == pytest.approx([evaluation_loss("causal", 16)] * 3)
        assert np.load(f"draws-{rank}.npy").tolist() == list(WeightedSampler(np.ones(99), rank=rank, world_size=2))


def test_missing_or_negative_weights_stop_training_but_evaluation_needs_none(folder):
    model, rows = model_and_rows("classification")
    for weights, message in ((None, "have no 'weight'"), ([1, -1, 1, 1], "not negative"), ([0] * 4, "is 0")):
        with pytest.raises(UsageError, match=message):
            one_step(WeightedTrainer, model, rows, weights)
    arguments = transformers.TrainingArguments("out", report_to=[], use_cpu=True)
    ours, stock = (kind(model, arguments).evaluate(rows) for kind in (WeightedTrainer, transformers.Trainer))
    assert ours["eval_loss"] == pytest.approx(stock["eval_loss"])


def test_weighted_loss_keeps_a_weights_meaning_in_any_batch():
    losses, mask = torch.tensor([[1.0, 2], [3, 4], [torch.inf, 0]]), torch.tensor([[1, 1], [1, 0], [1, 1]])
    assert weighted_loss(losses, [1, 2, 0], mask) == pytest.approx((1 + 2 + 2 * 3) / 5)
    assert weighted_loss(losses, [1, 2, 0], mask, mean_weight=0.8) == pytest.approx((1 + 2 + 2 * 3) / 4)
    assert [weighted_loss(losses[:1], [weight]) for weight in (0.5, 1, 4)] == [0.75, 1.5, 6]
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
    whole = one_step(WeightedTrainer, *sixteen("causal"), batch=2, accumulation=4)
    clipped = one_step(WeightedTrainer, *sixteen("causal"), **TWO_CLIPPED, batch=2)
    np.save(f"step-{os.environ['RANK']}.npy", [whole, clipped])
    model, rows = sixteen("causal")
    apart = {"average_tokens_across_devices": False}
    equal = one_step(WeightedTrainer, model, [row | {"weight": 3} for row in rows], **apart)
    np.testing.assert_allclose(equal, one_step(transformers.Trainer, model, rows, **apart), atol=1e-5)
    np.save(f"evaluated-{os.environ['RANK']}.npy", [evaluation_loss("causal", batch) for batch in (1, 3, 16)])
    np.save(f"draws-{os.environ['RANK']}.npy", list(WeightedSampler(np.ones(99))))
