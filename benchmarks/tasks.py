"""Light models for the labelled corpora."""

import json
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from common import read_lines
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import SGDClassifier

Row = dict[str, Any]
warnings.filterwarnings("ignore", category=ConvergenceWarning)


def read_rows(path: Path) -> list[Row]:
    return [json.loads(line) for line in read_lines(path)]


def read_split(folder: Path, split: str) -> list[Row]:
    return read_rows(folder / f"{split}.jsonl")


def hashed(examples: list[list[str]]) -> Any:
    return FeatureHasher(1 << 18, input_type="string").transform(examples)


def shape(word: str) -> str:
    return re.sub(r"(.)\1+", r"\1", re.sub(r"\d", "9", re.sub("[a-z]", "a", re.sub("[A-Z]", "A", word))))[:4]


def token_features(rows: list[Row]) -> Any:
    examples = []
    for row in rows:
        low = ["", *(word.lower() for word in row["tokens"]), ""]
        for i, word in enumerate(row["tokens"], 1):
            affixes = [f"s{low[i][-n:]}" for n in (1, 2, 3)] + [f"p{low[i][:n]}" for n in (1, 2)]
            examples.append([f"w{low[i]}", f"<{low[i - 1]}", f">{low[i + 1]}", f"h{shape(word)}", *affixes])
    return hashed(examples)


def linear_model(seed: int = 0) -> Any:
    return SGDClassifier(
        loss="log_loss",
        alpha=2e-6,
        max_iter=6,
        tol=None,
        average=True,
        learning_rate="constant",
        eta0=0.2,
        random_state=seed,
    )


class Tagger:
    """Logistic regression on each token's word, neighbours, shape and affixes."""

    def __init__(self, field: str, seed: int = 0) -> None:
        self.field, self.model = field, linear_model(seed)

    def tags(self, rows: list[Row]) -> np.ndarray:
        return np.array([tag for row in rows for tag in row[self.field]])

    def fit(self, rows: list[Row]) -> "Tagger":
        self.model.fit(token_features(rows), self.tags(rows))
        return self

    def accuracy(self, rows: list[Row]) -> float:
        return 100 * self.model.score(token_features(rows), self.tags(rows))
