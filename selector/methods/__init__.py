"""The ways to score a record. A new method is one file, and one line here."""

import dataclasses
import difflib
from typing import Any

from selector.errors import UsageError, flag
from selector.methods.base import Method
from selector.methods.bert_classifier import BertClassifier
from selector.methods.bert_cosine import BertCosine
from selector.methods.blend import Blend
from selector.methods.ce_diff import CrossEntropy, CrossEntropyDifference
from selector.methods.chance import Chance
from selector.methods.classifier import Classifier
from selector.methods.dsir import Dsir
from selector.methods.js import JensenShannon
from selector.methods.neural_ce_diff import NeuralCrossEntropyDifference
from selector.methods.tfidf import Tfidf
from selector.methods.tvo import VocabularyOverlap
from selector.methods.wvv import VectorVariance

METHODS: dict[str, Any] = {
    "blend": Blend,
    "ce-diff": CrossEntropyDifference,
    "ce": CrossEntropy,
    "classifier": Classifier,
    "tvo": VocabularyOverlap,
    "wvv": VectorVariance,
    "dsir": Dsir,
    "js": JensenShannon,
    "tfidf-cosine": Tfidf,
    "bert-cosine": BertCosine,
    "bert-classifier": BertClassifier,
    "neural-ce-diff": NeuralCrossEntropyDifference,
    "random": Chance,
}
DEFAULT_METHOD = "blend"


def options_of(name: str) -> list[str]:
    if name not in METHODS:
        hint = "".join(f" (did you mean {near}?)" for near in difflib.get_close_matches(str(name), METHODS, 1))
        raise UsageError(f"there is no method '{name}'{hint}; choose from {', '.join(METHODS)}")
    return [field.name for field in dataclasses.fields(METHODS[name]) if not field.name.startswith("_")]


def make_methods(names: list[str], options: dict[str, Any]) -> list[Method]:
    """Each option goes to every method that has it."""
    for option in options.keys() - {option for name in names for option in options_of(name)}:
        owners = [other for other in METHODS if option in options_of(other)]
        hint = f"it belongs to {', '.join(owners)}" if owners else "check its spelling"
        raise UsageError(f"{flag(option)} is not an option of {' or '.join(names)}; {hint}")
    return [METHODS[name](**{key: options[key] for key in options.keys() & options_of(name)}) for name in names]
