"""Which way of using a ranking trains the best Transformer at equal tokens: the top, a cover, draws, or weights.

`WeightedTrainer` trains on the haystack's first 80,000 lines. A target is 500 lines of EMEA, JRC-Acquis or BBC News,
and 250 others are held out. The rate was chosen on a fourth target.

The defaults suit one core. With a GPU, train every parameter of a larger model with the exact loss:

    ways.py --corpora DIR --model HuggingFaceTB/SmolLM2-135M --candidates 0 --rate 3e-4 --tokens 100000 1000000

Each finished run is a line of --results, and is not made again. Delete that file after a change to selector.
"""

import json
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import torch
import transformers
from common import Haystack, arguments, mean_and_error, read_lines, table
from downstream import spread
from torch import Tensor
from transformers.modeling_outputs import CausalLMOutput

from selector import Selector
from selector.integrations.for_transformers import WeightedTrainer

TARGETS = ["biomed_abstracts.emea", "law_statutes.jrc", "news_reuters.bbc"]  # the rate was chosen on reviews.ewt
SUBSETS = {
    "top": {},
    "cover": {"cover": True},
    "sample": {"sample": True},
    "replace": {"sample": True, "replace": True},
}
WAYS = ["random", *SUBSETS, "beta", "raw^0.25", "raw^0.5", "raw^1"]  # the last four weigh the loss of random's records
SETTINGS = ["model", "lines", "heldout", "candidates", "rate", "step"]  # runs are comparable if these agree
CONTEXT = 128


class NextToken(torch.nn.Module):
    """A language model whose rows are tokens, in order, so that all steps have as many and none is padding.

    A small model spends most of its time on the output layer. With `chances`, the embeddings are frozen, and a step's
    softmax has only its labels and the tokens that chance draws, each standing in for 1 / chance of its kind.
    """

    def __init__(self, model: transformers.PreTrainedModel, chances: Tensor | None) -> None:
        super().__init__()
        self.model, self.config, self.chances = model, model.config, chances
        for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
            layer.requires_grad_(chances is None)

    def collate(self, rows: list[dict]) -> dict[str, Tensor]:
        tokens, labels = (torch.tensor([row[name] for row in rows]) for name in ("token", "label"))
        if self.chances is None:
            return {"tokens": tokens, "labels": labels}
        chances = self.chances.index_fill(0, labels, 1)
        drawn = torch.nonzero(torch.rand(len(chances)) < chances)[:, 0]
        return {
            "tokens": tokens,
            "labels": torch.searchsorted(drawn, labels),
            "drawn": drawn,
            "offsets": -chances[drawn].log(),
        }

    def forward(
        self,
        tokens: Tensor,
        labels: Tensor | None = None,
        drawn: Tensor | slice = slice(None),
        offsets: Tensor | None = None,
    ) -> CausalLMOutput:
        tokens = tokens.view(-1, CONTEXT)
        places = torch.arange(CONTEXT, device=tokens.device)
        # Transformers keeps attention within a record where the positions start again.
        positions = places - (places * (tokens == self.config.eos_token_id)).cummax(1).values
        states = self.model.base_model(tokens, position_ids=positions, use_cache=False).last_hidden_state
        output = self.model.get_output_embeddings().weight[drawn]
        logits = torch.nn.functional.linear(states.flatten(0, 1), output, offsets)
        return CausalLMOutput(None if labels is None else torch.nn.functional.cross_entropy(logits, labels), logits)


class Trial:
    """One target and seed. Half of the target's file is shown to selector, and the other half is held out."""

    def __init__(self, options: Namespace, pool: list[str], target: str, seed: int) -> None:
        self.options, self.pool, self.seed = options, pool, seed
        lines = read_lines(options.corpora / "cross" / f"{target}.txt")
        self.target, self.heldout = lines[: len(lines) // 2], spread(lines[len(lines) // 2 :], options.heldout)
        self.wanted = Haystack(options.corpora / "haystack").labels()[: len(pool)] == target.split(".")[0]
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
        self.fitted = cache(lambda **bounds: Selector(seed=seed, workers=1, **bounds).fit(self.target, pool))
        self.weights = cache(lambda **bounds: self.fitted(**bounds).weights(pool))

    def encode(self, line: str) -> list[int]:
        return [*self.tokenizer(line, add_special_tokens=False).input_ids, self.tokenizer.eos_token_id]

    def records(self, way: str, tokens: int) -> np.ndarray:
        """Their numbers in the pool, shuffled."""
        rng = np.random.default_rng(self.seed)
        if way not in SUBSETS:
            return rng.permutation(len(self.pool))
        subset = self.fitted().select(self.pool, tokens=tokens, count_with=self.options.model, **SUBSETS[way])
        return rng.permutation(subset.indices)

    def record_weights(self, way: str) -> np.ndarray:
        if way.startswith("raw^"):
            return self.weights(min_ess=0) ** float(way.removeprefix("raw^"))
        return self.weights() if way == "beta" else np.ones(len(self.pool))

    def stream(self, records: np.ndarray, tokens: int) -> tuple[list[int], list[int]]:
        """The first `tokens` tokens to predict, rounded up to whole contexts, and the record of each."""
        tokens += -tokens % CONTEXT
        labels, owners = [], []
        for number in records:
            encoded = self.encode(self.pool[number])
            labels += encoded
            owners += [number] * len(encoded)
            if len(labels) >= tokens:
                return labels[:tokens], owners[:tokens]
        raise ValueError(f"the records have {len(labels):,} tokens, short of {tokens:,}")

    def train(self, model: transformers.PreTrainedModel, labels: list[int], weights: np.ndarray) -> None:
        counts = torch.bincount(torch.tensor(labels), minlength=model.config.vocab_size) + 0.5
        chances = (self.options.candidates * counts / counts.sum()).clamp(max=1) if self.options.candidates else None
        network = NextToken(model, chances)
        rows = [
            {"token": token, "label": label, "weight": weight}
            for token, label, weight in zip([self.tokenizer.eos_token_id, *labels], labels, weights.tolist())
        ]
        with tempfile.TemporaryDirectory() as folder:
            settings = transformers.TrainingArguments(
                folder,
                num_train_epochs=1,
                per_device_train_batch_size=self.options.step,
                learning_rate=self.options.rate,
                warmup_steps=0.1,
                train_sampling_strategy="sequential",
                remove_unused_columns=False,
                dataloader_pin_memory=False,
                save_strategy="no",
                disable_tqdm=True,
                seed=self.seed,
            )
            trainer = WeightedTrainer(
                network, settings, data_collator=network.collate, train_dataset=rows, mean_weight=float(weights.mean())
            )
            trainer.remove_callback(transformers.PrinterCallback)
            trainer.train()

    @torch.no_grad()
    def loss(self, model: transformers.PreTrainedModel) -> float:
        """In nats per held-out token, over the whole vocabulary."""
        network = NextToken(model, None).eval()
        stream = [self.tokenizer.eos_token_id, *(token for line in self.heldout for token in self.encode(line))]
        rows = torch.tensor(stream, device=model.device).unfold(0, CONTEXT + 1, CONTEXT)
        return float(np.mean([network(row[:-1], row[1:]).loss.item() for row in rows]))

    def run(self, way: str, tokens: int) -> dict[str, float]:
        model = transformers.AutoModelForCausalLM.from_pretrained(self.options.model, dtype=torch.float32)
        if way == "untuned":
            return {"loss": self.loss(model)}
        records = self.records(way, tokens)
        labels, owners = self.stream(records, tokens)
        weights = self.record_weights(way)[owners]
        self.train(model, labels, weights)
        return {
            "loss": self.loss(model),
            "wanted": float(np.average(self.wanted[owners], weights=weights)),
            "distinct": len(set(records)) / len(records),
        }


def finished(options: Namespace) -> dict[tuple[int, str, str, int], dict]:
    runs = map(json.loads, read_lines(options.results) if options.results.exists() else [])
    return {
        (run["tokens"], run["way"], run["target"], run["seed"]): run
        for run in runs
        if all(run[name] == getattr(options, name) for name in SETTINGS)
    }


def train(options: Namespace) -> None:
    transformers.logging.disable_progress_bar()
    torch.set_flush_denormal(True)  # the softmax makes many, and a CPU is slow with them
    pool, done = read_lines(Haystack(options.corpora / "haystack").pool)[: options.lines], finished(options)
    for seed, target in product(range(options.seeds), options.targets):
        trial = Trial(options, pool, target, seed)
        for tokens, way in [(0, "untuned")] * (seed == 0) + list(product(map(int, options.tokens), options.ways)):
            if (tokens, way, target, seed) not in done:
                run = {"tokens": tokens, "way": way, "target": target, "seed": seed, **trial.run(way, tokens)}
                print(run, flush=True)
                with options.results.open("a") as file:
                    print(json.dumps(run | {name: getattr(options, name) for name in SETTINGS}), file=file)


def report(options: Namespace) -> None:
    """Held-out perplexity by target, and its share of random's, ± the standard error over seeds."""
    done = finished(options)

    def figures(name: str, tokens: int, way: str, seeds: list[int]) -> np.ndarray:
        return np.array([[done[tokens, way, target, seed][name] for target in options.targets] for seed in seeds])

    def rows(tokens: int) -> Iterator[list[object]]:
        yield ["untuned", *(f"{value:.1f}" for value in np.exp(figures("loss", 0, "untuned", [0])[0])), "", "", "", ""]
        for way in options.ways:
            needed = list(product([way, "random"], options.targets))
            if seeds := [s for s in range(options.seeds) if all((tokens, *run, s) in done for run in needed)]:
                losses = figures("loss", tokens, way, seeds)
                shares = np.exp((losses - figures("loss", tokens, "random", seeds)).mean(1))
                yield [
                    way,
                    *(f"{value:.1f}" for value in np.exp(losses.mean(0))),
                    mean_and_error(shares, 3) if len(seeds) > 1 else shares[0],
                    *(f"{figures(name, tokens, way, seeds).mean():.0%}" for name in ("wanted", "distinct")),
                    len(seeds),
                ]

    for tokens in map(int, options.tokens):
        columns = ["share of random's", "weight on the wanted source", "distinct records", "seeds"]
        table([f"{tokens:,} tokens", *options.targets, *columns], rows(tokens))
        print()


if __name__ == "__main__":
    arguments(
        __doc__,
        train,
        report,
        results=Path("ways.jsonl"),
        targets=TARGETS,
        ways=WAYS,
        tokens=["100000", "400000"],
        seeds=3,
        model="EleutherAI/pythia-14m",
        lines=80_000,
        heldout=250,
        candidates=4000,
        rate=5e-5,
        step=1024,
    )
