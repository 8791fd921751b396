"""Cross-entropy difference (Moore & Lewis 2010), and cross-entropy under the target's model alone."""

import os
from dataclasses import dataclass, field, replace
from typing import ClassVar, cast

import numpy as np

from selector.errors import UsageError, check_range
from selector.methods.base import MOST_BYTES, Method, Scorer, Split, folds_of, shrunk_mean
from selector.methods.wanted import lowness
from selector.native import chain_arrays
from selector.storage import require, storable
from selector.text.counting import distinct, frequent, spread, vocabulary_of
from selector.text.language_models import MAX_ORDER, BackoffModel, KenLM, arpa_word, estimate
from selector.text.sweeping import Sweeper
from selector.text.table import UNKNOWN, Table
from selector.text.text import Text
from selector.text.tokenizers import RuleTokenizer, Tokenizer, check_tokenizer, make_tokenizer
from selector.text.tokens import END, Tokens

CONTEXTS = (0.3, 0.65, 0.1, 0.02)  # how much the words before may count; the first is for small targets
MIN_TRIAL_RECORDS = 40
TRIAL_TOKENS = 400_000  # of the target, and of the pool, at most
TOKENS_AT_ONCE = 8_000_000  # that are trained on side by side


@storable
@dataclass(frozen=True)
class NgramMean:
    """The table's weights per token, the line's end counting as one."""

    tokenizer: Tokenizer
    table: Table
    order: int
    prior: float = 0.0
    shrink: float = 0.0

    def check_stored(self) -> None:
        require(isinstance(self.order, int) and 1 <= self.order <= MAX_ORDER, "the n-gram order")

    def token_weights(self, text: Text) -> np.ndarray:
        return self.table.token_weights(self.tokenizer.tokenize(text), self.order)

    @property
    def sweeper(self) -> Sweeper | None:
        return Sweeper.of_table(self.table, self.order) if self.tokenizer == RuleTokenizer() else None

    def score(self, text: Text) -> np.ndarray:
        if (sums := text.swept_sums(self.table)) is not None:
            return shrunk_mean(sums, text.counts + 1, self.prior, self.shrink)
        tokens = self.tokenizer.tokenize(text)
        return shrunk_mean(self.table.sum_ngrams(tokens, self.order), tokens.counts + 1, self.prior, self.shrink)


@storable
@dataclass(frozen=True)
class OwnModels:
    """The user's model of the target, and perhaps of the pool. One of them may be a table that we estimated."""

    tokenizer: Tokenizer
    models: list[KenLM | Table]
    order: int
    unknown_word: str | None
    prior: float = 0.0
    shrink: float = 0.0

    def check_stored(self) -> None:
        require(isinstance(self.order, int) and 1 <= self.order <= MAX_ORDER, "the n-gram order")
        require(len(self.models) in (1, 2), "the number of language models")

    def spell(self, text: Text) -> tuple[Tokens, np.ndarray]:
        """The tokens, and each as a string. Those that the first of the user's models lacks become unknown."""
        tokens = self.tokenizer.tokenize(text)
        words = distinct(tokens.hashes)
        spelled = np.array([arpa_word(word) for word in self.tokenizer.spell(text, words.firsts)], object)
        if self.unknown_word or any(isinstance(model, Table) for model in self.models):
            own = next(model for model in self.models if isinstance(model, KenLM)).model
            unknown = np.array([word not in own for word in spelled], bool) & (words.keys != END)
            spelled[unknown] = self.unknown_word or "<unk>"
            tokens = Tokens(np.where(unknown[words.ids], UNKNOWN, tokens.hashes), tokens.offsets)
        return tokens, spelled[words.ids]

    def sums(self, text: Text) -> tuple[np.ndarray, np.ndarray]:
        tokens, spelled = self.spell(text)
        lines = " ".join(spelled).split("\n")[:-1]
        target, *pool = (
            model.sum_ngrams(tokens, self.order) if isinstance(model, Table) else model.log2_probabilities(lines)
            for model in self.models
        )
        return target - sum(pool), tokens.counts + 1

    def score(self, text: Text) -> np.ndarray:
        return shrunk_mean(*self.sums(text), self.prior, self.shrink)


@dataclass(frozen=True)
class CrossEntropy(Method):
    """-H_target. Every word keeps its own identity: were rare ones merged, gibberish would look probable."""

    ngram_order: int = 2
    shrink: float = 3.0
    tokenizer: str | os.PathLike[str] = "default"
    pieces: int = 8000
    target_lm: str | os.PathLike[str] | None = None
    unknown_word: str | None = None
    _tokenizer: Tokenizer = field(default=RuleTokenizer(), repr=False)
    _context: float = field(default=1.0, repr=False)

    learns_pool: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_range("ngram_order", self.ngram_order, 1, MAX_ORDER)
        check_range("shrink", self.shrink, 0, 1e6)
        check_range("pieces", self.pieces, 1, 1_000_000)
        check_tokenizer(self.tokenizer)

    @property
    def needs_target(self) -> bool:  # type: ignore[override]
        return self.target_lm is None

    def prepare(self, target: Text, sample: Text) -> Method:
        tokenizer = make_tokenizer(self.tokenizer, self.pieces, [target, sample])
        tokenizer.tokenize(target)
        tokenizer.tokenize(sample)
        return replace(self, _tokenizer=tokenizer)

    def spellings(self, split: Split) -> dict[int, str]:
        """Return how each token of the split's texts is spelt, by its hash."""
        spellings: dict[int, str] = {}
        for text in (split.target, split.pool):
            words = distinct(self._tokenizer.tokenize(text).hashes)
            spellings |= zip(words.keys.tolist(), self._tokenizer.spell(text, words.firsts))
        return spellings

    def own_models(self) -> dict[str, str | os.PathLike[str] | None]:
        """For each model in the score, the user's file if there is one."""
        return {"target": self.target_lm}

    def training_data(self, split: Split) -> tuple[dict[str, Tokens], np.ndarray]:
        """Each model's text, and their vocabulary."""
        target, pool = self._tokenizer.tokenize(split.target), self._tokenizer.tokenize(split.pool)
        return {"target": target}, vocabulary_of(target.hashes, pool.hashes)

    def language_models(self, texts: list[Tokens], vocabulary: np.ndarray) -> list[BackoffModel]:
        return estimate(texts, vocabulary, self.ngram_order, self._context)

    def train_all(self, splits: list[Split], workers: int) -> list[Scorer]:
        if any(self.own_models().values()):
            return _with_own_models(self, self._tokenizer, splits)
        tokens = sum(len(self._tokenizer.tokenize(text).hashes) for text in (splits[0].target, splits[0].pool))
        return super().train_all(splits, min(workers, max(TOKENS_AT_ONCE // max(tokens, 1), 1)))

    def train(self, split: Split) -> Scorer:
        texts, vocabulary = self.training_data(split)
        target, *pool = self.language_models(list(texts.values()), vocabulary)
        keys, weights = target.keys(), target.weights() - sum(model.weights() for model in pool)
        has_pool = bool(pool)
        del target, pool  # they take several times the memory of the table
        scorer = NgramMean(self._tokenizer, Table.of_weights(keys, weights), self.ngram_order)
        if not self.shrink:
            return scorer
        held = scorer.token_weights(split.held_pool)
        prior = float(held.mean(dtype=np.float64)) if len(held) else 0.0
        if has_pool and _cap_gibberish(keys, weights, self.ngram_order, prior):
            scorer = replace(scorer, table=Table.of_weights(keys, weights))
        return replace(scorer, prior=prior, shrink=self.shrink)


@dataclass(frozen=True)
class CrossEntropyDifference(CrossEntropy):
    """H_pool - H_target, over the words that the target has at least `min_count` times."""

    min_count: int = 2
    general_ratio: float | None = None
    pool_lm: str | os.PathLike[str] | None = None

    learns_pool: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("min_count", self.min_count, 1)
        check_range("general_ratio", self.general_ratio, 0.01, 1e6)

    @property
    def is_as_published(self) -> bool:
        """Whether the score is the plain difference of two Kneser-Ney models, or of the user's own."""
        return self.shrink == 0 or any(self.own_models().values())

    @property
    def guards_against_junk(self) -> bool:  # type: ignore[override]
        return not self.is_as_published

    @property
    def most_bytes(self) -> int | None:  # type: ignore[override]
        return None if self.is_as_published else 2 * MOST_BYTES  # counts take half the memory of features

    def prepare(self, target: Text, sample: Text) -> Method:
        """Rare n-grams make a difference of two models noisy. Held-out text says how far to trust them."""
        method = cast(CrossEntropyDifference, super().prepare(target, sample))
        if self.is_as_published or self.ngram_order == 1:
            return method
        candidates = [replace(method, _context=context) for context in CONTEXTS]
        if min(len(target), len(sample)) < MIN_TRIAL_RECORDS:
            return candidates[0]
        (trained, held), (pool, held_pool) = _trial_parts(target), _trial_parts(sample)

        def trial(candidate: CrossEntropyDifference) -> float:
            scorer = candidate.train(Split(trained, pool, held, held_pool, 0))
            return lowness(scorer.score(held), scorer.score(held_pool))

        return min(candidates, key=trial)

    def own_models(self) -> dict[str, str | os.PathLike[str] | None]:
        return {"target": self.target_lm, "pool": self.pool_lm}

    def training_data(self, split: Split) -> tuple[dict[str, Tokens], np.ndarray]:
        target, pool = self._tokenizer.tokenize(split.target), self._tokenizer.tokenize(split.pool)
        if self.general_ratio:
            pool = pool.take(np.flatnonzero(pool.offsets[:-1] < self.general_ratio * len(target.hashes)))
        words = frequent(target.hashes, self.min_count)
        # A line or two repeat almost nothing, and without words there would be nothing to score.
        return {"target": target, "pool": pool}, vocabulary_of(words if len(words) >= 20 else target.hashes)


def _with_own_models(method: CrossEntropy, tokenizer: Tokenizer, splits: list[Split]) -> list[Scorer]:
    paths = method.own_models()
    given = {role: KenLM.open(path) for role, path in paths.items() if path}
    first = OwnModels(tokenizer, list(given.values()), method.ngram_order, method.unknown_word)
    if method.unknown_word and method.unknown_word not in next(iter(given.values())).model:
        raise UsageError(f"the language model has no word '{method.unknown_word}'; check --unknown-word")

    def estimated(role: str, split: Split) -> Table:
        """Over the given model's words, so that the two are comparable."""
        speller = replace(first, unknown_word=method.unknown_word or "<unk>")
        target, pool = speller.spell(split.target)[0], speller.spell(split.pool)[0]
        text = target if role == "target" else pool
        return estimate([text], vocabulary_of(target.hashes, pool.hashes), method.ngram_order)[0].table()

    def train(split: Split) -> Scorer:
        scorer = replace(first, models=[given.get(role) or estimated(role, split) for role in paths])
        sums, counts = scorer.sums(splits[0].held_pool)
        return replace(scorer, prior=float(sums.sum() / max(counts.sum(), 1)), shrink=method.shrink)

    return [train(splits[0])] * len(splits) if len(given) == len(paths) else [train(split) for split in splits]


def _trial_parts(text: Text) -> tuple[Text, Text]:
    """Evenly spaced records: three quarters of them, and a fold."""
    rows = spread(len(text), max(len(text) * TRIAL_TOKENS // len(text.words.hashes), MIN_TRIAL_RECORDS))
    [is_held] = folds_of(text.take(rows), 1, 0) or [rows < 0]
    return text.take(rows[~is_held]), text.take(rows[is_held])


def _cap_gibberish(keys: np.ndarray, weights: np.ndarray, order: int, ceiling: float) -> bool:
    """A target rich in rare words would make a run of unknown ones look like it. Lower that run to the ceiling."""
    run = [np.array([UNKNOWN])]
    while len(run) < order:
        run.append(chain_arrays(run[-1], run[0]))
    rows = np.flatnonzero(np.isin(keys, run))
    excess = weights[rows].sum() - ceiling
    weights[rows[-1]] -= max(excess, 0)
    return excess > 0
