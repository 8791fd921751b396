import copy
import functools
import os

import datasets
import numpy as np
import pytest
import tokenizers
import torch
import transformers
import trl
from samples import run_as_two_ranks
from test_trainers import IN_ORDER, casting

from selector import UsageError
from selector.integrations import WeightedSFTTrainer

pytestmark = pytest.mark.slow

# Each record has words of its own, so a token tells whose weight it should have.
WEIGHTS = [3, 0, 1, 2]
QUESTIONS = [f"q{n} " * (2 + n % 2) for n in range(4)]
ANSWERS = [f"a{n} " * (1 + n) for n in range(4)]
WORDS = ["<pad>", "<end>", "user", "assistant", *(f"{letter}{n}" for letter in "qa" for n in range(4))]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }} {% if m.role == 'assistant' %}{% generation %}{{ m.content }}<end> "
    "{% endgeneration %}{% else %}{{ m.content }}<end> {% endif %}{% endfor %}"
    "{% if add_generation_prompt %}assistant {% endif %}"
)
USERS = [[{"role": "user", "content": text}] for text in QUESTIONS]
ASSISTANTS = [[{"role": "assistant", "content": text}] for text in ANSWERS]
DATA = {
    "text": {"text": list(map(str.__add__, QUESTIONS, ANSWERS))},
    "completion": {"prompt": QUESTIONS, "completion": ANSWERS},
    "chat": {"messages": list(map(list.__add__, USERS, ASSISTANTS))},
    "chat completion": {"prompt": USERS, "completion": ASSISTANTS},
}
SIZE = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


@functools.cache
def tokenizer():
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<pad>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", eos_token="<end>", chat_template=TEMPLATE
    )


@functools.cache
def model(experts=False):
    torch.manual_seed(0)
    size = SIZE | {"vocab_size": len(WORDS), "num_key_value_heads": 2, "initializer_range": 0.3}
    if experts:
        return transformers.MixtralForCausalLM(transformers.MixtralConfig(num_local_experts=3, **size))
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**size))


def rows(kind, weights=None):
    return datasets.Dataset.from_dict(DATA[kind] | ({"weight": weights} if weights else {}))


def make(trainer, data, batch=8, accumulation=1, experts=False, keywords=(), **options):
    config = trl.SFTConfig(
        "out",
        per_device_train_batch_size=batch,
        gradient_accumulation_steps=accumulation,
        optim="sgd",
        learning_rate=1,
        bf16=False,
        gradient_checkpointing=False,
        save_strategy="no",
        report_to=[],
        use_cpu=True,
        disable_tqdm=True,
        **{"max_steps": 1, "max_grad_norm": 0} | options,
    )
    own = copy.deepcopy(model(experts))
    return trainer(own, config, train_dataset=data, processing_class=tokenizer(), **dict(keywords))


def one_step(*arguments, experts=False, **options):
    """The loss and, since the step is plain descent at rate 1, the gradient."""
    trainer = make(*arguments, experts=experts, **options)
    loss = trainer.train().training_loss
    before, after = (torch.nn.utils.parameters_to_vector(each.parameters()) for each in (model(experts), trainer.model))
    return np.append(loss, (before - after).detach())


def copies(kind):
    return rows(kind).select(np.repeat(range(4), WEIGHTS))


@pytest.mark.parametrize(
    ("kind", "loss", "layout"),
    [
        ("text", {}, {}),
        ("text", {"loss_type": "dft"}, {"pad_to_multiple_of": 16}),
        ("text", {"max_length": 4}, {"shuffle_dataset": True}),
        ("text", {}, {"padding_free": True, "max_length": None}),
        ("completion", {}, {}),
        ("completion", {"completion_only_loss": False}, {"packing": True, "max_length": 12}),
        ("chat", {}, {"packing": True, "max_length": 20, "padding_free": True, "shuffle_dataset": True}),
        ("chat", {"assistant_only_loss": True}, {}),
        ("chat completion", {}, {"packing": True, "packing_strategy": "bfd_split", "max_length": 20}),
    ],
)
def test_a_weight_acts_as_that_many_copies_in_the_stock_trainer(folder, kind, loss, layout):
    expected = one_step(trl.SFTTrainer, copies(kind), **loss)
    assert np.abs(expected[1:]).max() > 0.01
    got = one_step(WeightedSFTTrainer, rows(kind, WEIGHTS), batch=3, accumulation=2, **loss, **layout)
    np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize("first", [0, 1e-9, 30])
@pytest.mark.parametrize("layout", [{"max_grad_norm": 0.1}, {"padding_free": True, "max_length": None}], ids=str)
def test_a_step_of_one_row_goes_with_its_weight_in_half_precision_too(folder, first, layout):
    weights = [first, 2, 0, 5]
    expected = one_step(trl.SFTTrainer, rows("completion").select([0]), **layout)
    expected *= first / np.average(weights, weights=[2, 3, 4, 5])  # the answers' words and their end
    got = one_step(casting(WeightedSFTTrainer, torch.float16), rows("completion", weights), 1, **layout, **IN_ORDER)
    assert got[0] == pytest.approx(expected[0], rel=1e-5, abs=0)
    np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize("layout", [{}, {"packing": True, "max_length": 12}], ids=str)
def test_equal_weights_train_as_the_stock_trainer_does(folder, layout):
    options = {"batch": 1, "accumulation": 2, "max_steps": 3, "max_grad_norm": 0.5, **layout}
    expected = one_step(trl.SFTTrainer, rows("text"), **options)
    np.testing.assert_allclose(one_step(WeightedSFTTrainer, rows("text", [0.01] * 4), **options), expected, atol=1e-5)


def sixteen():
    return rows("text").select([0, 1, 2, 3] * 4).add_column("weight", [n % 5 for n in range(16)])


def step_of_their_copies():
    return one_step(trl.SFTTrainer, sixteen().select(np.repeat(range(16), sixteen()["weight"][:])), batch=64)


@pytest.mark.parametrize("batch", [16, 1])
def test_one_batch_of_16_gives_what_16_batches_of_one_give(folder, batch):
    got = one_step(WeightedSFTTrainer, sixteen(), batch, 16 // batch)
    np.testing.assert_allclose(got, step_of_their_copies(), atol=1e-5)


@pytest.mark.parametrize("strategy", ["bfd", "bfd_split", "wrapped"])
@pytest.mark.parametrize("streamed", [False, True])
def test_records_that_packing_cuts_keep_their_weights(folder, strategy, streamed):
    data = rows("text", [3, 0.5, 1, 2])
    data = data.to_iterable_dataset() if streamed else data
    options = {"packing": True, "packing_strategy": strategy, "max_length": 5}
    trainer = make(WeightedSFTTrainer, data, **options)
    batch = trainer.data_collator(list(trainer.train_dataset))
    stock = make(trl.SFTTrainer, data, **options)
    assert torch.equal(batch["labels"], stock.data_collator(list(stock.train_dataset))["labels"])
    is_word = batch["input_ids"] >= 4
    assert torch.equal(batch["weight"][is_word], torch.tensor([3, 0.5, 1, 2])[batch["input_ids"][is_word] % 4])


def test_a_stream_and_another_column_and_collator_serve_too(folder):
    data = rows("text", WEIGHTS).rename_column("weight", "beta").to_iterable_dataset()
    collator = transformers.DataCollatorForSeq2Seq(tokenizer())
    mean = np.average(WEIGHTS, weights=[len(text.split()) for text in DATA["text"]["text"]])
    keywords = {"weight_column": "beta", "data_collator": collator, "mean_weight": mean}
    got = one_step(WeightedSFTTrainer, data, batch=4, keywords=keywords)
    np.testing.assert_allclose(got, one_step(trl.SFTTrainer, copies("text")), atol=1e-5)


def test_equal_weights_keep_the_routers_loss(folder):
    options = {"batch": 2, "accumulation": 2, "experts": True, "router_aux_loss_coef": 0.5}
    expected = one_step(trl.SFTTrainer, rows("text"), **options)
    np.testing.assert_allclose(one_step(WeightedSFTTrainer, rows("text", [2] * 4), **options), expected, atol=1e-5)


def test_evaluation_uses_weights_if_it_has_them(folder):
    ours, stock = (make(kind, rows("chat", WEIGHTS)) for kind in (WeightedSFTTrainer, trl.SFTTrainer))
    assert ours.evaluate(rows("chat"))["eval_loss"] == pytest.approx(stock.evaluate(rows("chat"))["eval_loss"])
    weighted = ours.evaluate(rows("chat", WEIGHTS))
    assert weighted["eval_loss"] == pytest.approx(stock.evaluate(copies("chat"))["eval_loss"])
    assert "eval_mean_token_accuracy" in weighted


LAYOUTS = [{}, {"padding_free": True, "max_length": None, "pad_to_multiple_of": 8}, {"packing": True, "max_length": 12}]


def evaluation_losses(weights, sizes, **options):
    """Of three records, so that two processes get one of them twice."""
    data = rows("text", weights).select([0, 2, 3])
    trainers = (make(WeightedSFTTrainer, data, per_device_eval_batch_size=size, **options) for size in sizes)
    return [trainer.evaluate(data)["eval_loss"] for trainer in trainers]


def stock_evaluation_loss(data, **options):
    return make(trl.SFTTrainer, data, per_device_eval_batch_size=16, **options).evaluate(data)["eval_loss"]


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("weights", [WEIGHTS, None])
def test_the_evaluations_loss_does_not_depend_on_the_batch_size(folder, weights, layout):
    expected = stock_evaluation_loss(copies("text") if weights else rows("text").select([0, 2, 3]))
    assert evaluation_losses(weights, (1, 2, 16), **layout) == pytest.approx([expected] * 3)


def test_nor_on_a_router_whose_loss_does(folder):
    expected = stock_evaluation_loss(copies("text"), experts=True, router_aux_loss_coef=0)
    assert evaluation_losses(WEIGHTS, (1, 16), experts=True, router_aux_loss_coef=0.5) == pytest.approx([expected] * 2)


def test_two_processes_give_what_one_gives(folder):
    run_as_two_ranks(__file__)
    np.testing.assert_allclose((np.load("step-0.npy") + np.load("step-1.npy")) / 2, step_of_their_copies(), atol=1e-5)
    for rank in range(2):
        assert np.load(f"losses-{rank}.npy") == pytest.approx(stock_evaluation_loss(copies("text")))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        (None, {}, "have no 'weight'"),
        (None, {"packing": True}, "have no 'weight'"),
        ([1, -1, 1, 1], {}, "not negative"),
        ([1, None, 1, 1], {}, "finite"),
        ([1, None, 1, 1], {"packing": True}, "finite"),
        (WEIGHTS, {"label_smoothing_factor": 0.1}, "label_smoothing_factor"),
        (WEIGHTS, {"keywords": {"compute_loss_func": print}}, "compute_loss_func"),
        (WEIGHTS, {"keywords": {"data_collator": transformers.DataCollatorWithFlattening()}}, "packed"),
    ],
)
def test_what_would_lose_the_weights_is_refused(folder, weights, options, message):
    with pytest.raises(UsageError, match=message):
        one_step(WeightedSFTTrainer, rows("text", weights), **options)


if __name__ == "__main__":
    np.save(f"step-{os.environ['RANK']}.npy", one_step(WeightedSFTTrainer, sixteen(), batch=4, accumulation=2))
    np.save(f"losses-{os.environ['RANK']}.npy", [evaluation_losses(WEIGHTS, (1, 2), **layout) for layout in LAYOUTS])
