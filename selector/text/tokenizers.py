"""The tokenisers that a method can be given."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from selector.errors import DataError, UsageError
from selector.formats.strings import as_array
from selector.storage import require, storable
from selector.text.sentence_pieces import PieceTokenizer, train_pieces
from selector.text.text import Text
from selector.text.tokens import CHARACTERS, WHITESPACE, WORDS, Tokens

RULES = {"default": WORDS, "whitespace": WHITESPACE, "char": CHARACTERS}


class Tokenizer(Protocol):
    def tokenize(self, text: Text) -> Tokens: ...

    def spell(self, text: Text, positions: np.ndarray) -> list[str]:
        """The tokens at these positions of tokenize(text).hashes."""


@storable
@dataclass(frozen=True)
class RuleTokenizer:
    name: str = "default"

    def check_stored(self) -> None:
        require(self.name in RULES, "the tokeniser's name")

    def tokenize(self, text: Text) -> Tokens:
        return text.words if self.name == "default" else text.derive(self._tokenize)

    def _tokenize(self, text: Text) -> Tokens:
        return RULES[self.name].split(text.strings).tokens()

    def spell(self, text: Text, positions: np.ndarray) -> list[str]:
        spans = text.spans if self.name == "default" else RULES[self.name].split(text.strings)
        return spans.spell(positions)


def check_tokenizer(name: str | os.PathLike[str]) -> None:
    if name not in (*RULES, "sentencepiece") and not os.path.isfile(name):
        raise UsageError(f"--tokenizer must be {', '.join(RULES)}, sentencepiece or a .model file, not '{name}'")


def make_tokenizer(name: str | os.PathLike[str], pieces: int, texts: list[Text]) -> Tokenizer:
    """`texts` are what a new SentencePiece model is trained on."""
    if name in RULES:
        return RuleTokenizer(str(name))
    if name == "sentencepiece":
        return train_pieces(texts, pieces)
    try:
        return PieceTokenizer(as_array(Path(name).read_bytes() or b"empty"))
    except (RuntimeError, ValueError) as error:
        raise DataError(f"{name} is not a SentencePiece model; give the .model file that spm_train wrote") from error
