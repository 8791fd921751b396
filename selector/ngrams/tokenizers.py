"""The tokenisers that a method can be given."""

import io
import itertools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from selector.corpus.strings import as_array, offsets_of
from selector.errors import DataError, UsageError
from selector.ngrams.text import Text
from selector.ngrams.tokens import CHARACTERS, END, WHITESPACE, WORDS, Tokens, hash_words
from selector.storage import storable

RULES = {"default": WORDS, "whitespace": WHITESPACE, "char": CHARACTERS}
PIECE_TRAINING_BYTES = 1 << 20  # from each of target and pool


class Tokenizer(Protocol):
    def tokenize(self, text: Text) -> Tokens: ...

    def spell(self, text: Text, positions: np.ndarray) -> list[str]:
        """The tokens at these positions of tokenize(text).hashes."""


@storable
@dataclass(frozen=True)
class RuleTokenizer:
    name: str = "default"

    def tokenize(self, text: Text) -> Tokens:
        return text.words if self.name == "default" else text.derive(self._tokenize)

    def _tokenize(self, text: Text) -> Tokens:
        return RULES[self.name].split(text.strings).tokens()

    def spell(self, text: Text, positions: np.ndarray) -> list[str]:
        return RULES[self.name].split(text.strings).spell(positions)


@storable
@dataclass(eq=False)
class PieceTokenizer:
    """A SentencePiece model, as the bytes of its file."""

    model: np.ndarray

    def __post_init__(self) -> None:
        import sentencepiece

        self._processor: Any = sentencepiece.SentencePieceProcessor(model_proto=self.model.tobytes())
        self._pieces = [*self._processor.id_to_piece(list(range(self._processor.get_piece_size()))), "\n"]
        self._hashes = hash_words(self._pieces)

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return PieceTokenizer, (self.model,)

    def tokenize(self, text: Text) -> Tokens:
        return text.derive(self._tokenize)

    def _tokenize(self, text: Text) -> Tokens:
        encoded = self._processor.encode(text.strings.texts(), num_threads=1)
        offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)) + 1)
        ids = np.fromiter(itertools.chain.from_iterable(encoded), np.int32, offsets[-1] - len(encoded))
        return Tokens(np.insert(self._hashes[ids], offsets[1:] - np.arange(1, len(offsets)), END), offsets)

    def spell(self, text: Text, positions: np.ndarray) -> list[str]:
        piece_of = dict(zip(self._hashes.tolist(), self._pieces))
        return [piece_of[key] for key in self.tokenize(text).hashes[positions].tolist()]


def check_tokenizer(name: str | os.PathLike[str]) -> None:
    if name not in (*RULES, "sentencepiece") and not os.path.isfile(name):
        raise UsageError(f"--tokenizer must be {', '.join(RULES)}, sentencepiece or a .model file, not '{name}'")


def make_tokenizer(name: str | os.PathLike[str], pieces: int, texts: list[Text]) -> Tokenizer:
    """`texts` are what a new SentencePiece model is trained on."""
    if name in RULES:
        return RuleTokenizer(str(name))
    if name == "sentencepiece":
        return _train_pieces(texts, pieces)
    try:
        return PieceTokenizer(as_array(Path(name).read_bytes() or b"empty"))
    except (RuntimeError, ValueError) as error:
        raise DataError(f"{name} is not a SentencePiece model; give the .model file that spm_train wrote") from error


def _train_pieces(texts: list[Text], pieces: int) -> PieceTokenizer:
    import sentencepiece

    lines = list(
        dict.fromkeys(
            line for text in texts for line in text.strings.shorten(4000).thinned(PIECE_TRAINING_BYTES).texts()
        )
    )
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*lines, "a"]),  # its normaliser may leave nothing of an odd text
        model_writer=model,
        model_type="bpe",
        vocab_size=max(pieces, len(set().union(*lines)) + 512),  # every character needs a piece
        hard_vocab_limit=False,  # a small text gets fewer
        byte_fallback=True,
        num_threads=1,
        minloglevel=2,
    )
    return PieceTokenizer(as_array(model.getvalue()))
