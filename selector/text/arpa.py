"""Write a model as ARPA text, and query other people's models through KenLM."""

import os
import re
import tempfile
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from selector.errors import DataError, import_extra
from selector.files.spool import naming_temporary_space
from selector.storage import require_array, storable
from selector.text.backoff import BackoffModel

_RESERVED = re.compile(r"^(?=\\*(?:<s>|</s>|<unk>)$)")


def arpa_word(token: str) -> str:
    """`<s>`, `</s>` and `<unk>` in text get a backslash in front. NUL, which KenLM cannot hold, becomes `␀`."""
    return _RESERVED.sub(r"\\", token).replace("\0", "␀")


def write_arpa(model: BackoffModel, words: list[str], file: IO[bytes]) -> None:
    """`words` spells the unigrams that follow END and UNKNOWN."""
    names = ["</s>", "<unk>", *map(arpa_word, words)]
    lines = ["\\data\\", *(f"ngram {n}={len(level.keys) + (n == 1)}" for n, level in enumerate(model.levels, 1))]
    grams, last_words = ["<s>", *names[1:]], names
    for n, (level, probability, backoff) in enumerate(zip(model.levels, model.probability, model.backoff), 1):
        if n > 1:
            last_words = [last_words[row] for row in level.suffix.tolist()]
            grams = [f"{grams[row]} {word}" for row, word in zip(level.prefix.tolist(), last_words)]
        entries = list(zip(np.log10(probability).tolist(), grams, np.log10(backoff).tolist()))
        if n == 1:
            entries[:1] = [(0.0, "<s>", entries[0][2]), (entries[0][0], "</s>", 0.0)]
        top = n == len(model.levels)
        lines += ["", f"\\{n}-grams:", *(f"{p:.8g}\t{gram}" + ("" if top else f"\t{b:.8g}") for p, gram, b in entries)]
    file.write("\n".join([*lines, "", "\\end\\", ""]).encode())


@storable
@dataclass(eq=False)
class KenLM:
    """An ARPA or binary model. It holds the file's bytes, so that a saved selector model stands alone."""

    file: np.ndarray

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "KenLM":
        size = os.path.getsize(path)
        model = cls(np.asarray(np.memmap(path, np.uint8, "r")) if size else np.empty(0, np.uint8))
        model._loaded = _load(path, f"KenLM cannot load {path}; give an ARPA or KenLM binary model of order 2 to 6")
        return model

    def check_stored(self) -> None:
        require_array(self.file, "the language model", np.uint8, None)

    @property
    def model(self) -> Any:
        if not hasattr(self, "_loaded"):
            with naming_temporary_space(), tempfile.NamedTemporaryFile() as copy:
                copy.write(self.file.data)
                copy.flush()
                self._loaded = _load(
                    copy.name, "the model is damaged (KenLM cannot load its language model); fit again"
                )
        return self._loaded

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return KenLM, (self.file,)

    def log2_probabilities(self, lines: list[str]) -> np.ndarray:
        return np.fromiter(map(self.model.score, lines), np.float64, len(lines)) * np.log2(10)


def _load(path: str | os.PathLike[str], failure: str) -> Any:
    kenlm = import_extra("kenlm", "kenlm")
    config = kenlm.Config()
    config.show_progress, config.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    try:
        return kenlm.Model(os.fspath(path), config)
    except (OSError, UnicodeError) as error:
        raise DataError(failure) from error
