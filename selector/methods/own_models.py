"""Cross-entropy under language models that the user brings."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from selector.errors import UsageError
from selector.methods.base import Scorer, Split, shrunk_mean
from selector.storage import require, storable
from selector.text.arpa import KenLM, arpa_word
from selector.text.counting import distinct, vocabulary_of
from selector.text.kneser_ney import MAX_ORDER, estimate
from selector.text.table import UNKNOWN, Table
from selector.text.text import Text
from selector.text.tokenizers import Tokenizer
from selector.text.tokens import END, Tokens

if TYPE_CHECKING:
    from selector.methods.ce_diff import CrossEntropy


@storable
@dataclass(frozen=True)
class OwnModels:
    """The target's model and perhaps the pool's. One of them may be a table that we estimated."""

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


def score_with_own_models(method: "CrossEntropy", tokenizer: Tokenizer, splits: list[Split]) -> list[Scorer]:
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
