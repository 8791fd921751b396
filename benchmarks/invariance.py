"""Whether `DomainTrainer` helps a classifier of reviews on another domain, and how far it hides the domain.

The source has labels, and the target 1,000 unlabelled reviews; the test is on its other reviews. The bag of words has
four pairs of products. BERT-Tiny has two pairs, and two passes over each review's first 64 tokens. There are five
seeds, and the default strengths were chosen on four other domains.
"""

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tasks
import torch
import transformers
from common import arguments, mean_and_error, table

from selector import Selector, divergence
from selector.integrations import DomainTrainer, WeightedTrainer

ENCODER = "google/bert_uncased_L-2_H-128_A-2"
METHODS = ["source only", "β", "raw β", "dann", "dsn", "mmd", "cmd", "coral", "wasserstein", "cost", "mmd+raw β"]
UNLABELLED = 1000  # of the target's training reviews; the rest join its test set
WORDS = 5000


class BagOfWords(transformers.PreTrainedModel):
    """One hidden layer over a review's distinct words, much as in the papers on DANN and CMD."""

    def __init__(self) -> None:
        super().__init__(transformers.PretrainedConfig(num_labels=2))
        self.words, self.classifier = torch.nn.Embedding(WORDS, 64, padding_idx=0), torch.nn.Linear(64, 2)
        self.words.weight.data *= 0.01

    def get_input_embeddings(self) -> Any:
        return self.words

    def forward(self, input_ids: Any, attention_mask: Any, labels: Any = None) -> Any:
        sums = torch.nn.functional.embedding_bag(input_ids, self.words.weight, mode="sum", padding_idx=0)
        hidden = torch.tanh(sums / attention_mask.sum(1, keepdim=True).clamp(min=1).sqrt())
        return classified(self.classifier(hidden), labels)


class OnPoints(transformers.PreTrainedModel):
    """A linear classifier, whose words are fixed points."""

    def __init__(self, points: np.ndarray) -> None:
        super().__init__(transformers.PretrainedConfig(num_labels=2))
        self.words = torch.nn.Embedding.from_pretrained(torch.tensor(points).float())
        self.encoder, self.classifier = torch.nn.Linear(points.shape[1], 8), torch.nn.Linear(8, 2)

    def get_input_embeddings(self) -> Any:
        return self.words

    def forward(self, input_ids: Any, attention_mask: Any, labels: Any = None) -> Any:
        return classified(self.classifier(self.encoder(self.words(input_ids[:, 0]))), labels)


def classified(logits: Any, labels: Any) -> Any:
    loss = None if labels is None else torch.nn.functional.cross_entropy(logits, labels)
    return transformers.modeling_outputs.SequenceClassifierOutput(loss=loss, logits=logits)


def train(model: Any, source: list[dict], target: list[dict], method: str, **settings: Any) -> None:
    """`method` may end in =STRENGTH."""
    name, _, strength = method.partition("+")[0].partition("=")
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"use_cpu": True, "save_strategy": "no", "disable_tqdm": True}
        given = model, transformers.TrainingArguments(folder, **quiet, **settings), collate, source
        if name == "source only" or "β" in name:
            trainer = WeightedTrainer(*given)
        else:
            trainer = DomainTrainer(
                *given, target_dataset=target, method=name, strength=float(strength) if strength else None
            )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()


def collate(rows: list[dict]) -> dict[str, Any]:
    ids = torch.nn.utils.rnn.pad_sequence([row["input_ids"] for row in rows], batch_first=True)
    return {
        "input_ids": ids,
        "attention_mask": (ids > 0).long(),
        "labels": torch.tensor([row["label"] for row in rows]),
    }


class Pair:
    """A source's labelled reviews, a target's without labels, and held-out ones of both."""

    def __init__(self, corpora: Path, pair: str, is_bag: bool) -> None:
        folders = (next(corpora.glob(f"**/sentiment/{name}")) for name in pair.split(":"))
        (source, held), (target, test) = ([tasks.read_split(f, split) for split in ("train", "test")] for f in folders)
        target, test = target[:UNLABELLED], target[UNLABELLED:] + test
        known = {row["text"] for row in source + target}
        parts = [source, target, *([row for row in rows if row["text"] not in known] for rows in (held, test))]
        texts = [[row["text"] for row in part] for part in parts]
        ids = bags(texts) if is_bag else pieces(texts)
        self.source, self.target, self.held, self.test = (
            [{"input_ids": torch.tensor(own), "attention_mask": 1, "label": row["label"]} for row, own in zip(*both)]
            for both in zip(parts, ids)
        )
        selectors = {"β": Selector(), "raw β": Selector(min_ess=0, max_weight=5)}
        self.weights = {name: each.fit(texts[1], texts[0]).weights(texts[0]) for name, each in selectors.items()}
        self.is_bag = is_bag

    def result(self, method: str, seed: int) -> tuple[float, float]:
        """Return the accuracy on the target, and the PAD between the two domains' features."""
        transformers.set_seed(seed)
        model = BagOfWords() if self.is_bag else transformers.BertForSequenceClassification.from_pretrained(ENCODER)
        weights = self.weights.get(method.rpartition("+")[2], np.ones(len(self.source)))
        rows = [row | {"weight": float(weight)} for row, weight in zip(self.source, weights)]
        epochs, rate = (5, 3e-3) if self.is_bag else (2, 3e-4)
        settings = {"per_device_train_batch_size": 32, "num_train_epochs": epochs, "learning_rate": rate, "seed": seed}
        train(model, rows, self.target, method, **settings)
        (features, predicted), (held, _) = applied(model, self.test), applied(model, self.held)
        accuracy = 100 * np.mean(predicted == [row["label"] for row in self.test])
        return accuracy, divergence.pad(held, features)


def bags(parts: list[list[str]]) -> list[list[list[int]]]:
    from sklearn.feature_extraction.text import CountVectorizer

    vectorizer = CountVectorizer(ngram_range=(1, 2), max_features=WORDS - 1).fit(parts[0] + parts[1])
    return [[(row.indices + 1).tolist() or [0] for row in vectorizer.transform(texts)] for texts in parts]


def pieces(parts: list[list[str]]) -> list[list[list[int]]]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
    return [tokenizer(texts, truncation=True, max_length=64)["input_ids"] for texts in parts]


def applied(model: Any, rows: list[dict]) -> tuple[np.ndarray, np.ndarray]:
    """Return what the last layer gets, and the predicted classes."""
    features: list[Any] = []
    with torch.no_grad(), model.classifier.register_forward_pre_hook(lambda _, args: features.append(args[0])):
        logits = [model.eval()(**collate(rows[at : at + 64])).logits for at in range(0, len(rows), 64)]
    return torch.cat(features).numpy(), torch.cat(logits).argmax(1).numpy()


def compare(options: Namespace, names: list[str], is_bag: bool) -> None:
    """Each cell is a mean over the pairs, and its error is over the seeds."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    pairs = [Pair(options.corpora, name, is_bag) for name in names]

    def rows() -> Iterator[list[object]]:
        plain = None
        for method in options.methods:
            results = np.array([[pair.result(method, seed) for pair in pairs] for seed in range(options.seeds)])
            plain = results if plain is None else plain
            (accuracy, pad), gains = results.mean(axis=1).T, (results - plain)[..., 0]
            by_pair = " ".join(f"{gain:+.1f}" for gain in gains.mean(axis=0))
            yield [
                method,
                mean_and_error(accuracy),
                mean_and_error(gains.mean(axis=1)),
                by_pair,
                mean_and_error(pad, 2),
            ]

    table(["", "accuracy, %", "gain", "by pair", "PAD"], rows())


def synthetic(options: Namespace) -> None:
    """A thousand points each: the source's, the target's without labels, and the target's for the test."""
    labels = np.arange(3000) % 2
    rows = [{"input_ids": torch.tensor([n]), "label": label, "weight": 1.0} for n, label in enumerate(labels)]

    def shifted(rng: np.random.Generator) -> np.ndarray:
        """Both coordinates tell the label, but in the target the second is noise."""
        points = (2 * labels - 1)[:, None] + rng.normal(0, 0.5, (3000, 2))
        points[1000:, 1] = rng.normal(2, 4, 2000)
        return points

    def two_kinds(rng: np.random.Generator) -> np.ndarray:
        """The target, and 45% of the source, are of a kind in which the first coordinate means the opposite."""
        kinds = np.where(np.arange(3000) < 550, 1, -1)
        return np.column_stack([kinds * (2 * labels - 1), kinds]) + rng.normal(0, 0.1, (3000, 2))

    def accuracy(method: str, make: Any, seed: int) -> float:
        transformers.set_seed(seed)
        model = OnPoints(make(np.random.default_rng(seed)))
        settings = {"per_device_train_batch_size": 64, "max_steps": 200, "learning_rate": 0.02, "seed": seed}
        train(model, rows[:1000], rows[1000:2000], method, **settings)
        return 100 * np.mean(applied(model, rows[2000:])[1] == labels[2000:])

    def row(method: str) -> list[str]:
        cases = [(method, shifted), (f"{method}=2", shifted), (method, two_kinds)]
        found = ([accuracy(*case, seed) for seed in range(options.seeds)] for case in cases)
        return [method, *map(mean_and_error, found)]

    table(
        ["accuracy, %", "a shifted feature", "the same, strength 2", "two kinds"],
        (row(each) for each in options.methods if "β" not in each),
    )


def bag_of_words(options: Namespace) -> None:
    compare(options, options.pairs, is_bag=True)


def bert(options: Namespace) -> None:
    compare(options, options.pairs[:2], is_bag=False)


if __name__ == "__main__":
    # Source and target. The default strengths were chosen on pairs of four other domains.
    pairs = ["books:kitchen_housewares", "electronics:books", "music:electronics", "kitchen_housewares:music"]
    arguments(__doc__, synthetic, bag_of_words, bert, pairs=pairs, methods=METHODS, seeds=5)
