"""Back-off language models: estimate them, write them as ARPA text, and query other people's through KenLM.

Ours are interpolated modified Kneser-Ney, as KenLM's lmplz estimates it with --discount_fallback.
"""

import functools
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from selector.errors import DataError, import_extra
from selector.files.spool import naming_temporary_space
from selector.native import chain_arrays
from selector.storage import require_array, storable
from selector.text.counting import distinct, previous
from selector.text.table import Table
from selector.text.tokens import Tokens

MAX_ORDER = 6
FALLBACK_DISCOUNTS = np.array([0.0, 0.5, 1.0, 1.5])
BLOCK_TOKENS = 1 << 18

_RESERVED = re.compile(r"^(?=\\*(?:<s>|</s>|<unk>)$)")


@dataclass(frozen=True)
class Level:
    """The n-grams of one order.

    `prefix` and `suffix` are the rows, one order down, of each n-gram without its last and its first word.
    Unigrams point at a single empty n-gram.
    """

    keys: np.ndarray
    prefix: np.ndarray
    suffix: np.ndarray


@dataclass(frozen=True)
class BackoffModel:
    """Per order, each n-gram's conditional probability and its back-off weight as a context (1 if it is none).

    The unigram END is `</s>` where it is predicted, and `<s>` where it is a context.
    """

    levels: list[Level]
    probability: list[np.ndarray]
    backoff: list[np.ndarray]

    def weights(self) -> np.ndarray:
        """One weight per n-gram, such that log2 p(line) is the sum over the n-grams that the line holds.

        Each n-gram takes back what its suffix and prefix put in, so the sum telescopes to the back-off rule.
        """
        weights = []
        lower = context = np.ones(1)
        for level, probability, backoff in zip(self.levels, self.probability, self.backoff):
            weights.append(np.log2(probability * backoff / (lower[level.suffix] * context[level.prefix])))
            lower, context = probability, backoff
        return np.concatenate(weights)

    def keys(self) -> np.ndarray:
        return np.concatenate([level.keys for level in self.levels])

    def table(self) -> Table:
        return Table.of_weights(self.keys(), self.weights())


def estimate(texts: Sequence[Tokens], vocabulary: np.ndarray, order: int, context: float = 1.0) -> list[BackoffModel]:
    """One model per text. All list the n-grams of every text, so that they can be subtracted or mixed row by row.

    `vocabulary` starts with END and UNKNOWN, which other words count as. With a `context` below 1, what the words
    before say counts only so much, and plain word frequencies get the rest.
    """
    numbers = Table.of_rows(vocabulary)
    words = np.concatenate([numbers.rows(text.hashes) for text in texts])
    words[words < 0] = 1
    bounds = np.cumsum([0, *(len(text.hashes) for text in texts)])

    root = np.zeros(len(vocabulary), np.int32)
    levels, opens_line = [Level(vocabulary, root, root)], [np.zeros(len(vocabulary), bool)]
    counts = [_count_by_text(words, bounds, len(vocabulary))]
    rows = words  # at each position, the row of the n-gram that ends there; -1 if the line is too short
    for n in range(2, order + 1):
        # A bigram may start with END, as <s>. A longer n-gram may not have one in its middle.
        prefixes = previous(rows, 0) if n == 2 else np.where(previous(words, 0) == 0, -1, previous(rows, -1))
        level, rows = _next_level(levels[-1].keys, vocabulary, prefixes, words, rows)
        levels.append(level)
        opens_line.append(level.prefix == 0 if n == 2 else opens_line[-1][level.prefix])
        counts.append(_count_by_text(rows, bounds, len(level.keys)))
        del prefixes
    del words, rows
    return [_smooth(levels, _adjust(levels, list(raw), opens_line), raw[0], context) for raw in zip(*counts)]


def _next_level(
    shorter: np.ndarray, vocabulary: np.ndarray, prefixes: np.ndarray, words: np.ndarray, suffixes: np.ndarray
) -> tuple[Level, np.ndarray]:
    """The n-grams that are one word longer, and the row of the one at each position that has a prefix."""
    has_prefix = prefixes >= 0
    if not has_prefix.all():
        level, some = _next_level(shorter, vocabulary, prefixes[has_prefix], words[has_prefix], suffixes[has_prefix])
        rows = np.full(len(words), -1, np.int32)
        rows[has_prefix] = some
        return level, rows
    keys = np.empty(len(words), np.uint64)
    for start in range(0, len(keys), BLOCK_TOKENS):  # or the steps between would take three times the memory
        block = slice(start, start + BLOCK_TOKENS)
        keys[block] = chain_arrays(shorter[prefixes[block]], vocabulary[words[block]])
    grams = distinct(keys)
    return Level(grams.keys, prefixes[grams.firsts], suffixes[grams.firsts]), grams.ids


def _count_by_text(rows: np.ndarray, bounds: np.ndarray, size: int) -> list[np.ndarray]:
    return [np.bincount(part[part >= 0], minlength=size) for part in np.split(rows, bounds[1:-1])]


def _adjust(levels: list[Level], counts: list[np.ndarray], opens_line: list[np.ndarray]) -> list[np.ndarray]:
    """Below the top order, an n-gram counts the distinct words seen before it, unless none can be."""
    adjusted = [
        np.where(opens, raw, np.bincount(longer.suffix[longer_raw > 0], minlength=len(raw)))
        for raw, opens, longer, longer_raw in zip(counts, opens_line, levels[1:], counts[1:])
    ]
    return [*adjusted, counts[-1]]


def discounts_for(t: np.ndarray) -> np.ndarray:
    """What is taken from a count of 0, 1, 2, and 3 or more, where t[k] n-grams have the count k."""
    if not t[1:4].all():
        return FALLBACK_DISCOUNTS
    k = np.arange(1, 4)
    discounts = k - (k + 1) * t[1] / (t[1] + 2 * t[2]) * t[2:5] / t[1:4]
    # lmplz accepts a discount of 0, which can leave unseen words no probability at all.
    return np.concatenate([[0.0], discounts]) if (discounts > 0).all() else FALLBACK_DISCOUNTS


def _smooth(levels: list[Level], counts: list[np.ndarray], frequencies: np.ndarray, context: float) -> BackoffModel:
    uniform = np.array([1 / len(levels[0].keys)])
    continuing, plain = (_interpolate(levels[0], each, uniform, 1.0)[0] for each in (counts[0], frequencies))
    probability, backoff = [context * continuing + (1 - context) * plain], []
    for level, count in zip(levels[1:], counts[1:]):
        own, spare = _interpolate(level, count, probability[-1], context)
        probability.append(own)
        backoff.append(spare)
    return BackoffModel(levels, probability, [*backoff, np.ones(len(probability[-1]))])


def _interpolate(level: Level, count: np.ndarray, lower: np.ndarray, trust: float) -> tuple[np.ndarray, np.ndarray]:
    """Each n-gram's probability, and the share that each context leaves to the order below."""
    discounts = discounts_for(np.bincount(np.minimum(count, 5), minlength=6))
    kept = trust * (count - discounts[np.minimum(count, 3)])
    total = np.maximum(np.bincount(level.prefix, count, len(lower)), 1)
    spare = 1 - np.bincount(level.prefix, kept, len(lower)) / total
    return kept / total[level.prefix] + spare[level.prefix] * lower[level.suffix], spare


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
        opened = cls(np.asarray(np.memmap(path, np.uint8, "r")) if size else np.empty(0, np.uint8))
        opened.model = _load(path, f"KenLM cannot load {path}; give an ARPA or KenLM binary model of order 2 to 6")
        return opened

    def check_stored(self) -> None:
        require_array(self.file, "the language model", np.uint8, None)

    @functools.cached_property
    def model(self) -> Any:
        with naming_temporary_space(), tempfile.NamedTemporaryFile() as copy:
            copy.write(self.file.data)
            copy.flush()
            return _load(copy.name, "the model is damaged (KenLM cannot load its language model); fit again")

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
