"""Pretrained static word vectors: WordLlama's, which are installed with selector, or a user's own."""

import functools
import importlib.metadata
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from selector.errors import DataError, UsageError
from selector.threads import once

DEFAULT_VECTORS = "wordllama"
# Read as files, since importing that package configures the root logger.
WORDLLAMA_FILES = (
    "wordllama/weights/l2_supercat_256.safetensors",
    "wordllama/tokenizers/l2_supercat_tokenizer_config.json",
)
MODEL_FILES = ("model.safetensors", "tokenizer.json")
MODEL_FOLDERS = ("", "0_StaticEmbedding/")  # as Model2Vec and sentence-transformers save them
TABLE_NAMES = ("embeddings", "embedding.weight")
MAX_SPELLINGS = 40_000
WORDS_PER_CALL = 100
REMEDY = "give a Model2Vec or sentence-transformers static model, as a folder or a Hugging Face name"


class _Cut(NamedTuple):
    """Words by their hashes, and for each of their pieces the word's number and the piece's row in the table."""

    hashes: np.ndarray
    owners: np.ndarray
    rows: np.ndarray


@dataclass(frozen=True)
class StaticModel:
    """A word's vector is the sum of its pieces' rows in `table`."""

    tokenizer: Any
    table: np.ndarray
    word_mark: str = ""  # if all that the tokeniser does to a word before cutting it is to put this in front
    _last: list[_Cut] = field(default_factory=lambda: [_Cut(np.empty(0, np.uint64), *np.empty((2, 0), np.int32))])

    def pieces(self, hashes: np.ndarray, spell: Callable[[np.ndarray], list[str]]) -> tuple[np.ndarray, np.ndarray]:
        """For each piece of these distinct words, the word's number and the piece's row in the table.

        Cutting words holds the GIL, and fits on one pool have most words in common. So the last call's are kept, and
        `spell` is asked for the numbers of the others.
        """
        last = self._last[0]
        _, numbers, old_numbers = np.intersect1d(hashes, last.hashes, assume_unique=True, return_indices=True)
        renumbered, is_new = np.full(len(last.hashes), -1), np.ones(len(hashes), bool)
        renumbered[old_numbers], is_new[numbers] = numbers, False
        new = np.flatnonzero(is_new)
        new_owners, new_rows = self._cut(spell(new))
        owners, rows = np.append(renumbered[last.owners], new[new_owners]), np.append(last.rows, new_rows)
        order = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
        self._last[0] = cut = _Cut(hashes, owners[order].astype(np.int32), rows[order])
        return cut.owners, cut.rows

    def _cut(self, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
        owners: list[int] = []
        rows: list[int] = []
        # The tokeniser's batch calls would start threads of their own, after which it warns at every fork.
        for first in range(0, len(words), WORDS_PER_CALL):
            some = words[first : first + WORDS_PER_CALL]
            if self.word_mark:  # twice as fast
                cuts = list(map(self.tokenizer.model.tokenize, [self.word_mark + word for word in some]))
                owners += [number for number, cut in enumerate(cuts, first) for _ in cut]
                rows += [piece.id for cut in cuts for piece in cut]
            else:
                encoded = self.tokenizer.encode(some, is_pretokenized=True, add_special_tokens=False)
                owners += [first + number for number in encoded.word_ids]
                rows += encoded.ids
            time.sleep(0)  # or another thread would wait 5 ms for the GIL after each of its steps
        return np.array(owners, np.int32), np.array(rows, np.int32)

    @functools.cached_property
    def spellings(self) -> str:
        """The first pieces of the vocabulary, with spaces between them."""
        return " ".join(self.tokenizer.decode([row]) for row in range(min(len(self.table), MAX_SPELLINGS)))


def load_static_model(name: str | os.PathLike[str]) -> StaticModel:
    return _wordllama() if name == DEFAULT_VECTORS else _read(*find_static_model(name), os.fspath(name))


def find_static_model(name: str | os.PathLike[str]) -> tuple[Path, Path]:
    """Its files of weights and of the tokeniser."""
    if name == DEFAULT_VECTORS:
        package = importlib.metadata.distribution("wordllama")
        weights, tokenizer = (Path(str(package.locate_file(file))) for file in WORDLLAMA_FILES)
        return weights, tokenizer
    folder = Path(name) if os.path.exists(name) else _download(os.fspath(name))
    for inner in MODEL_FOLDERS:
        weights, tokenizer = (folder / inner / file for file in MODEL_FILES)
        if weights.is_file() and tokenizer.is_file():
            return weights, tokenizer
    raise DataError(f"{name} has no {' and '.join(MODEL_FILES)} for --word-vectors; {REMEDY}")


@once
def _wordllama() -> StaticModel:
    return replace(_read(*find_static_model(DEFAULT_VECTORS), DEFAULT_VECTORS), word_mark="▁")


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError

    patterns = [inner + file for inner in MODEL_FOLDERS for file in MODEL_FILES]
    try:
        return Path(snapshot_download(name, allow_patterns=patterns))
    except HFValidationError:
        raise UsageError(f"--word-vectors: there is no folder '{name}'; {REMEDY}") from None
    except OSError as error:
        reason = str(error).split("\n")[0][:200]
        raise DataError(f"--word-vectors: '{name}' is no folder and cannot be fetched ({reason}); {REMEDY}") from error


def _read(weights: Path, tokenizer_file: Path, name: str) -> StaticModel:
    from safetensors import safe_open
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_file(str(tokenizer_file))
        with safe_open(weights, "numpy") as file:
            wanted = set(file.keys()) & {*TABLE_NAMES, "mapping", "weights"}
            tensors = {key: file.get_tensor(key) for key in wanted}
    except Exception as error:  # neither library raises anything narrower
        raise DataError(f"the word vectors in {name} cannot be read ({error}); {REMEDY}") from error
    table = next((tensors[key] for key in TABLE_NAMES if key in tensors), None)
    if table is None:
        raise DataError(f"{name} is not a static model (a transformer is for --encoder); {REMEDY}")

    # Model2Vec may let pieces share a row, and keep their weights apart.
    table = table[tensors.get("mapping", slice(None))].astype(np.float32, "C")
    if "weights" in tensors:
        table *= tensors["weights"][:, None]
    if table.ndim != 2 or len(table) < tokenizer.get_vocab_size() or not np.isfinite(table).all():
        raise DataError(f"{name} lacks a finite vector for some of its tokeniser's pieces; save the model again")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return StaticModel(tokenizer, table)
