"""The tokenisers that a method can be given."""

import io
import itertools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from selector.errors import DataError, UsageError
from selector.formats.strings import Strings, as_array, offsets_of
from selector.storage import require, require_array, storable
from selector.text.counting import distinct
from selector.text.table import Table
from selector.text.text import Text
from selector.text.tokens import CHARACTERS, END, WHITESPACE, WORDS, Tokens, hash_words

PIECE_TRAINING_BYTES = 1 << 20  # from each of target and pool
REMEMBERED_WORDS = 400_000
SPACES = [chr(code) for code in range(0x3001) if chr(code).isspace()]

RULES = {"default": WORDS, "whitespace": WHITESPACE, "char": CHARACTERS}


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
        """The tokens at these positions of tokenize(text).hashes."""
        spans = text.spans if self.name == "default" else RULES[self.name].split(text.strings)
        return spans.spell(positions)


class _Lexicon:
    """Words, and a run of pieces for each. END stands for itself."""

    def __init__(self, keys: np.ndarray, pieces: Tokens) -> None:
        self.keys, self.rows, self.pieces = keys, Table.of_rows(keys), pieces


@storable
@dataclass(eq=False)
class PieceTokenizer:
    """A SentencePiece model, as the bytes of its file. It is slow, so each distinct word is cut only once."""

    model: np.ndarray

    def __post_init__(self) -> None:
        import sentencepiece

        require(self.model.size, "the size of the SentencePiece model")  # the library would print its own complaint
        self._processor: Any = sentencepiece.SentencePieceProcessor(model_proto=self.model.tobytes())
        self._pieces = [*self._processor.id_to_piece(list(range(self._processor.get_piece_size()))), "\n"]
        self.hashes = hash_words(self._pieces)
        self._lexicon = _Lexicon(np.array([END]), Tokens(np.array([END]), np.arange(2)))
        # Word by word gives the same pieces only if none spans a space, and white space does nothing but separate.
        encode = self._processor.encode
        odd = [
            space
            for space in (*SPACES, "▁")
            if encode(f"{space}a{space}b{space * 2}c{space}") != encode("a") + encode("b") + encode("c")
        ]
        self._by_word = " " not in odd and not any("▁" in piece[1:] for piece in self._pieces)
        self._odd_spaces = [space.encode() for space in odd]

    def check_stored(self) -> None:
        require_array(self.model, "the SentencePiece model", np.uint8, None)

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return PieceTokenizer, (self.model,)

    def tokenize(self, text: Text) -> Tokens:
        return text.derive(self._tokenize)

    def _tokenize(self, text: Text) -> Tokens:
        data = text.strings.data.tobytes()
        present = [space for space in self._odd_spaces if space in data]
        if self._by_word and not present:
            return self._word_by_word(text)
        odd = np.flatnonzero([not self._by_word or any(map(line.__contains__, present)) for line in text.strings])
        whole = self._encode(text.strings.take(odd).texts())
        whole = Tokens(np.insert(whole.hashes, whole.offsets[1:], END), whole.offsets + np.arange(len(odd) + 1))
        if len(odd) == len(text):
            return whole
        rows = np.arange(len(text))
        rows[odd] = len(text) + np.arange(len(odd))
        return Tokens.concat([self._word_by_word(text), whole]).take(rows)

    def _word_by_word(self, text: Text) -> Tokens:
        spans, known = WHITESPACE.split(text.strings), self._lexicon
        words = spans.tokens()
        rows = known.rows.rows(words.hashes).astype(np.int64)
        unknown = np.flatnonzero(known.keys[rows] != words.hashes)
        new = distinct(words.hashes[unknown])
        rows[unknown] = len(known.keys) + new.ids
        pieces = Tokens.concat([known.pieces, self._encode(spans.spell(unknown[new.firsts]))])
        if len(known.keys) < REMEMBERED_WORDS and len(new.keys) > len(known.keys) / 50:
            self._lexicon = _Lexicon(np.append(known.keys, new.keys), pieces)  # whole, so that threads need no lock
        taken = pieces.take(rows)
        return Tokens(taken.hashes, taken.offsets[words.offsets])

    def _encode(self, texts: list[str]) -> Tokens:
        """Without END."""
        encoded = self._processor.encode(texts, num_threads=1)
        offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
        return Tokens(self.hashes[np.fromiter(itertools.chain.from_iterable(encoded), np.int32, offsets[-1])], offsets)

    def spell(self, text: Text, positions: np.ndarray) -> list[str]:
        piece_of = dict(zip(self.hashes.tolist(), self._pieces))
        return [piece_of[key] for key in self.tokenize(text).hashes[positions].tolist()]


Tokenizer = RuleTokenizer | PieceTokenizer


def train_pieces(texts: list[Text], pieces: int) -> PieceTokenizer:
    import sentencepiece

    samples = [text.strings.shorten(4000).thinned(PIECE_TRAINING_BYTES) for text in texts]
    lines = list(dict.fromkeys(Strings.concat(samples).texts()))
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
