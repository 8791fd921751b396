"""Light models for the labelled corpora."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from common import read_lines
from scipy.sparse import vstack
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from softmax import Softmax

Row = dict[str, Any]
KINDS = {
    "PER": "PER person politician researcher scientist writer musicalartist",
    "LOC": "LOC location country",
    "ORG": "ORG group corporation organisation university politicalparty band",
}
ENTITY_KINDS = {tag: kind for kind, tags in KINDS.items() for tag in tags.split()}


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


class Tagger:
    """Logistic regression on each token's word, neighbours, shape and affixes."""

    def __init__(self, field: str, seed: int = 0) -> None:
        self.field, self.model = field, Softmax(seed)

    def tags(self, rows: list[Row]) -> np.ndarray:
        return np.array([tag for row in rows for tag in row[self.field]])

    def fit(self, rows: list[Row]) -> "Tagger":
        self.model.fit(token_features(rows), self.tags(rows))
        return self

    def accuracy(self, rows: list[Row]) -> float:
        return 100 * self.model.score(token_features(rows), self.tags(rows))


@dataclass(frozen=True)
class Data:
    """Examples, and the texts that they come from."""

    features: Any
    labels: np.ndarray
    texts: list[str]
    owners: np.ndarray  # each example's text

    @classmethod
    def concat(cls, parts: list["Data"]) -> "Data":
        starts = np.cumsum([0, *(len(part.texts) for part in parts)])
        return cls(
            vstack([part.features for part in parts]).tocsr(),
            np.concatenate([part.labels for part in parts]),
            [text for part in parts for text in part.texts],
            np.concatenate([part.owners + start for part, start in zip(parts, starts)]),
        )

    def take(self, texts: np.ndarray) -> "Data":
        texts = np.sort(texts)
        kept = np.isin(self.owners, texts)
        owners = np.searchsorted(texts, self.owners[kept])
        return Data(self.features[kept], self.labels[kept], [self.texts[n] for n in texts], owners)

    def draw(self, count: int, seed: int) -> "Data":
        return self.take(np.random.default_rng(seed).permutation(len(self.texts))[:count])


@dataclass(frozen=True)
class Task:
    """Each domain's training and test data, and a model that takes a seed."""

    train: dict[str, Data]
    test: dict[str, Data]
    model: Callable[[int], Any]

    def leave_one_out(self) -> Iterator[tuple[Data, Data, Data]]:
        """The other domains' training data, and one domain's training and test data."""
        for name, own in self.train.items():
            yield Data.concat([data for other, data in self.train.items() if other != name]), own, self.test[name]


def text_model(seed: int = 0) -> Any:
    return LogisticRegression(C=10, solver="liblinear", dual=True, tol=0.01, max_iter=1000, random_state=seed)


def _text_task(splits: dict[str, tuple[list[Row], list[Row]]]) -> Task:
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=3, sublinear_tf=True)
    vectorizer.fit(row["text"] for train, _ in splits.values() for row in train)

    def data(rows: list[Row]) -> Data:
        texts, labels = [row["text"] for row in rows], np.array([row["label"] for row in rows])
        return Data(vectorizer.transform(texts), labels, texts, np.arange(len(rows)))

    train, test = {}, {}
    for name, (own, held) in splits.items():
        known = {row["text"] for row in held}
        train[name], test[name] = data([row for row in own if row["text"] not in known]), data(held)
    return Task(train, test, text_model)


def _folders(corpora: Path, task: str, names: Sequence[str] | None) -> list[Path]:
    return [corpora / task / name for name in names] if names else sorted((corpora / task).iterdir())


def _token_task(folders: list[Path], data: Callable[[list[Row]], Data]) -> Task:
    train, test = ({path.name: data(read_split(path, split)) for path in folders} for split in ("train", "test"))
    return Task(train, test, Softmax)


def sentiment(corpora: Path, names: Sequence[str] | None = None) -> Task:
    folders = _folders(corpora, "sentiment", names)
    return _text_task({path.name: (read_split(path, "train"), read_split(path, "test")) for path in folders})


def spam(corpora: Path) -> Task:
    """Every third message is for testing."""
    sets = {path.stem: read_rows(path) for path in sorted((corpora / "spam").glob("*.jsonl"))}
    return _text_task({name: (rows[1::3] + rows[2::3], rows[::3]) for name, rows in sets.items()})


def _tagged(rows: list[Row], tags: list[list[str]]) -> Data:
    owners = np.repeat(np.arange(len(rows)), list(map(len, tags)))
    return Data(token_features(rows), np.concatenate(tags), [row["text"] for row in rows], owners)


def pos(corpora: Path, names: Sequence[str] | None = None) -> Task:
    return _token_task(_folders(corpora, "pos", names), lambda rows: _tagged(rows, [row["upos"] for row in rows]))


def _entity_kinds(row: Row) -> list[str]:
    return [ENTITY_KINDS.get(tag[2:], "O") for tag in row["ner"]]


def ner(corpora: Path) -> Task:
    """Each token is part of a person, a place, an organisation or none."""
    return _token_task(_folders(corpora, "ner", None), lambda rows: _tagged(rows, list(map(_entity_kinds, rows))))


def entity_types(corpora: Path) -> Task:
    """The kind of a mention whose bounds are given."""

    def data(rows: list[Row]) -> Data:
        examples, labels, owners = [], [], []
        for number, row in enumerate(rows):
            words, tags = ["", "", *row["tokens"], "", ""], ["O", "O", *row["ner"], "O"]
            for start in (n for n, tag in enumerate(tags) if tag[0] == "B" and tag[2:] in ENTITY_KINDS):
                end = next(n for n in range(start + 1, len(tags)) if tags[n][0] != "I")
                inside = [f for w in words[start:end] for f in (f"w{w.lower()}", f"s{w[-3:]}", f"h{shape(w)}")]
                around = [f"{n}{words[(end if n >= 0 else start) + n].lower()}" for n in (-2, -1, 0, 1)]
                examples.append([*inside, *around, f"n{end - start}"])
                labels.append(ENTITY_KINDS[tags[start][2:]])
                owners.append(number)
        return Data(hashed(examples), np.array(labels), [row["text"] for row in rows], np.array(owners))

    return _token_task(_folders(corpora, "ner", ["btc", "sec_filings", "wikigold", "wnut17"]), data)
