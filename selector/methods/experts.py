"""The linear models that `blend` mixes. Each looks at the text in its own way."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from selector.encoders.static import StaticModel
from selector.encoders.word_space import Usage, WordSpace, pretrained_half
from selector.memory import release_freed
from selector.methods.examples import RARE, Examples, Layout, Part
from selector.methods.linear import Linear, learn
from selector.methods.meaning import Meaning
from selector.ngrams.counting import Distinct, distinct, previous
from selector.ngrams.features import PAIR, PREFIX, SUFFIX, WORD
from selector.ngrams.text import Text
from selector.ngrams.tokens import ALONE, END
from selector.threads import ordered_map, side_by_side

MIN_BEST = 5  # records, to learn a style from
BEST, UNSURE = 0.03, 0.12  # the shares of the pool that stand in for the target, and that may be of its kind
MEANING_PIVOT, BAYES_PIVOT = 0.1, 0.5


class Experts(NamedTuple):
    """Each gives the pool's records scores with a spread of 1."""

    meaning: Linear  # word vectors
    gist: Linear  # the same, more broadly
    word_counts: Linear  # naive Bayes on single words
    word_bayes: Linear  # naive Bayes on words, their pairs and their affixes
    word_regression: Linear  # logistic regression on those
    as_typed: Linear  # the same with case, spacing and punctuation
    pool_style: Linear  # all of that, but learned from the pool's best in place of the target


class Direction(NamedTuple):
    """Where one target lies among the word vectors."""

    word_weights: np.ndarray
    meaning: Linear
    gist: Linear


@dataclass(frozen=True)
class Wording:
    """The examples, and how their features stand to their words."""

    examples: Examples
    word_features: np.ndarray  # see `Examples.features_of`
    word_shares: np.ndarray
    repeats: np.ndarray  # a row for each word that follows itself: that pair's feature, and the word's
    is_word: np.ndarray  # for each feature: whether it is a word,
    is_wording: np.ndarray  # and whether it is blind to how the text was typed

    @classmethod
    def of(cls, layout: Layout, words: Distinct, telling: np.ndarray) -> "Wording":
        examples = Examples.of(layout)
        hashes, indices, is_symbol = layout.text.words.hashes, examples.features.indices, layout.text.spans.is_symbol
        is_word = _mostly(indices[:, WORD], telling[words.ids], len(examples.used))
        is_wording = is_word | _mostly(indices[:, PAIR], ~(is_symbol | previous(is_symbol, True)), len(is_word))
        for affix in (PREFIX, SUFFIX):
            is_wording |= _mostly(indices[:, affix], ~is_symbol, len(is_word))
        repeats = indices[np.flatnonzero(hashes == previous(hashes, END))][:, [PAIR, WORD]]
        return cls(examples, *examples.features_of(words), repeats, is_word, is_wording)

    def model(self, word_weights: np.ndarray) -> Linear:
        by_word = word_weights * self.word_shares
        weights = np.bincount(self.word_features, by_word, len(self.examples.used)).astype(np.float32)
        weights[self.repeats[:, 0]] = -weights[self.repeats[:, 1]]  # a row of dashes means no more than one
        weights[RARE] = 0
        return Linear(self.examples, weights)


@dataclass(frozen=True)
class School:
    """What the experts of every split learn from."""

    wording: Wording
    meaning: Meaning

    @classmethod
    def of(cls, target: Text, pool: Text, pretrained: StaticModel, seed: int, workers: int) -> "School":
        import scipy.sparse  # noqa: F401 - here, since threads that import it at once may see it half made

        layout = Layout.of(target, pool, pretrained.spellings)  # which the sample may lack
        words, pool_rows = distinct(layout.text.words.hashes), layout.pool_rows
        telling = _telling_words(words, layout)
        half, wording, usage = side_by_side(
            [
                partial(pretrained_half, pretrained, layout.text, words),
                partial(Wording.of, layout, words, telling),
                partial(Usage.of, layout.text, words, telling, pool_rows),
            ],
            workers,
        )
        del layout, words  # the next steps are the peak of memory
        release_freed()
        space = WordSpace.of(usage, half, pool_rows, seed, workers)
        del usage
        release_freed()
        return cls(wording, Meaning.of(space, pool_rows, workers))

    @property
    def examples(self) -> Examples:
        return self.wording.examples

    def experts(self, parts: list[Part], seed: int, workers: int) -> list[Experts]:
        """Parts with the whole target come first. The folds that follow have the first one's pool, and so its style."""
        whole = [part for part in parts if not len(part.held_target)]
        folds = parts[len(whole) :]
        first, *others = ordered_map(self._direction, [whole[0], *folds], workers)
        jobs: list[Callable[[], object]] = [partial(self._pool_style, part, first.word_weights, seed) for part in whole]
        jobs += [partial(self._experts, *both, seed) for both in zip(parts, [first] * len(whole) + others)]
        results = side_by_side(jobs, workers)
        styles = results[: len(whole)] + results[:1] * len(folds)
        return [Experts(**own, pool_style=style) for own, style in zip(results[len(whole) :], styles)]

    def _direction(self, part: Part) -> Direction:
        weights = self.meaning.word_weights(part.target)
        both = (
            self.wording.model(self.meaning.like_cosines(each)) for each in (weights, self.meaning.gist(part.target))
        )
        return Direction(weights, *both)

    def _experts(self, part: Part, direction: Direction, seed: int) -> dict[str, Linear]:
        """All but the pool's style."""
        learned = learn(self.examples, part.target, part.pool, seed, self.wording.is_wording)
        counts, bayes = (
            Linear(self.examples, learned.bayes.weights * allowed)
            for allowed in (self.wording.is_word, self.wording.is_wording)
        )
        experts = {
            "meaning": direction.meaning.pivoted(part.held_pool, MEANING_PIVOT),
            "gist": direction.gist.pivoted(part.held_pool, MEANING_PIVOT),
            "word_counts": counts,
            "word_bayes": bayes.pivoted(part.held_pool, BAYES_PIVOT),
            "word_regression": learned.limited,
            "as_typed": learned.regression,
        }
        return {name: expert.unit(part.held_pool) for name, expert in experts.items()}

    def _pool_style(self, part: Part, word_weights: np.ndarray, seed: int) -> Linear:
        """The records that are nearest in meaning are typed as the pool is, so their typography is safe to learn."""
        ranked = self.meaning.nearest(part.pool, word_weights, len(part.pool))
        best, rest = ranked[: int(BEST * len(ranked))], ranked[int(UNSURE * len(ranked)) :]
        if len(best) < MIN_BEST:
            return Linear(self.examples, np.zeros(len(self.examples.used), np.float32))
        regression, bayes, _ = learn(self.examples, best, rest, seed)
        bayes = bayes.pivoted(part.held_pool, BAYES_PIVOT)
        return (regression.unit(part.held_pool) + bayes.unit(part.held_pool)).unit(part.held_pool)


def _telling_words(words: Distinct, layout: Layout) -> np.ndarray:
    """All but the symbols that the target has less of than the pool: they may simply have been stripped from it."""
    spans = layout.text.spans
    target_tokens = spans.offsets[len(layout.target_rows)]
    in_target = np.bincount(words.ids[:target_tokens], minlength=len(words.keys)) / target_tokens
    is_scarce = in_target < words.counts / len(words.ids)
    return ~((spans.kinds[spans.starts[words.firsts]] == ALONE) & is_scarce) & (words.keys != END)


def _mostly(features: np.ndarray, holds: np.ndarray, size: int) -> np.ndarray:
    """For each feature, whether `holds` at most of its tokens. A full stop may share its hash with a rare word."""
    return np.bincount(features, holds - 0.5, size) > 0
