"""The linear models that `blend` mixes. Each looks at the text in its own way."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from selector.encoders.static import StaticModel
from selector.encoders.word_space import WordSpace
from selector.methods.examples import RARE, Examples, Part
from selector.methods.linear import Linear, learn
from selector.methods.meaning import Meaning
from selector.ngrams.counting import Distinct, distinct, previous
from selector.ngrams.features import PAIR, PREFIX, SUFFIX, WORD
from selector.ngrams.text import Text
from selector.ngrams.tokens import END
from selector.threads import ordered_map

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


@dataclass(frozen=True)
class School:
    """What the experts of every split learn from."""

    examples: Examples
    meaning: Meaning
    word_features: np.ndarray  # each word's own feature
    word_shares: np.ndarray  # its share of that feature's occurrences, since words may collide
    repeats: np.ndarray  # a row for each word that follows itself: that pair's feature, and the word's
    is_word: np.ndarray  # for each feature: whether it is a word,
    is_wording: np.ndarray  # and whether it is blind to how the text was typed

    @classmethod
    def of(cls, target: Text, pool: Text, pretrained: StaticModel, seed: int, workers: int) -> "School":
        examples, text = Examples.of(target, pool, pretrained.spellings)  # which the sample may lack
        hashes, indices, is_symbol = text.words.hashes, examples.features.indices, text.spans.is_symbol
        words = distinct(hashes)
        telling = _telling_words(words, is_symbol, examples)
        own = indices[words.firsts, WORD]

        is_word = _mostly(indices[:, WORD], telling[words.ids], len(examples.used))
        is_wording = is_word | _mostly(indices[:, PAIR], ~(is_symbol | previous(is_symbol, True)), len(is_word))
        for affix in (PREFIX, SUFFIX):
            is_wording |= _mostly(indices[:, affix], ~is_symbol, len(is_word))

        space = WordSpace.of(text, words, telling, examples.pool_rows, pretrained, seed, workers)
        word_shares = words.counts / np.bincount(own, words.counts)[own]
        repeats = indices[hashes == previous(hashes, END)][:, [PAIR, WORD]]
        del text, hashes, words  # the next step is the peak of memory
        meaning = Meaning.of(space, examples.pool_rows, workers)
        return cls(examples, meaning, own, word_shares, repeats, is_word, is_wording)

    def experts(self, parts: list[Part], seed: int, workers: int) -> list[Experts]:
        """Parts with the whole target come first. The folds that follow have the first one's pool, and so its style."""
        whole = [part for part in parts if not len(part.held_target)]
        word_weights = self.meaning.word_weights(whole[0].target)
        styles = list(ordered_map(lambda part: self._pool_style(part, word_weights, seed), whole, workers))

        def train(number: int) -> Experts:
            part = parts[number]
            if number < len(whole):
                return self._experts(part, word_weights, styles[number], seed)
            return self._experts(part, self.meaning.word_weights(part.target), styles[0], seed)

        return list(ordered_map(train, range(len(parts)), workers))

    def _experts(self, part: Part, word_weights: np.ndarray, pool_style: Linear, seed: int) -> Experts:
        regression, bayes = learn(self.examples, part.target, part.pool, seed, self.is_wording)
        meaning, gist = (
            self._by_meaning(weights).pivoted(part.held_pool, MEANING_PIVOT).unit(part.held_pool)
            for weights in (word_weights, self.meaning.gist(part.target))
        )
        return Experts(
            meaning=meaning,
            gist=gist,
            word_counts=replace(bayes, weights=bayes.weights * self.is_word).unit(part.held_pool),
            word_bayes=bayes.pivoted(part.held_pool, BAYES_PIVOT).unit(part.held_pool),
            word_regression=regression.unit(part.held_pool),
            as_typed=learn(self.examples, part.target, part.pool, seed)[0].unit(part.held_pool),
            pool_style=pool_style,
        )

    def _by_meaning(self, word_weights: np.ndarray) -> Linear:
        by_word = self.meaning.like_cosines(word_weights) * self.word_shares
        weights = np.bincount(self.word_features, by_word, len(self.examples.used)).astype(np.float32)
        weights[self.repeats[:, 0]] = -weights[self.repeats[:, 1]]  # a row of dashes means no more than one
        weights[RARE] = 0
        return Linear(self.examples, weights)

    def _pool_style(self, part: Part, word_weights: np.ndarray, seed: int) -> Linear:
        """The records that are nearest in meaning are typed as the pool is, so their typography is safe to learn."""
        ranked = self.meaning.nearest_first(part.pool, word_weights)
        best, rest = ranked[: int(BEST * len(ranked))], ranked[int(UNSURE * len(ranked)) :]
        if len(best) < MIN_BEST:
            return Linear(self.examples, np.zeros(len(self.examples.used), np.float32))
        regression, bayes = learn(self.examples, best, rest, seed)
        bayes = bayes.pivoted(part.held_pool, BAYES_PIVOT)
        return (regression.unit(part.held_pool) + bayes.unit(part.held_pool)).unit(part.held_pool)


def _telling_words(words: Distinct, is_symbol: np.ndarray, examples: Examples) -> np.ndarray:
    """All but the symbols that the target has less of than the pool: they may simply have been stripped from it."""
    target_tokens = examples.features.offsets[len(examples.target_rows)]
    in_target = np.bincount(words.ids[:target_tokens], minlength=len(words.keys)) / target_tokens
    is_scarce = in_target < words.counts / len(words.ids)
    return ~(is_symbol[words.firsts] & is_scarce) & (words.keys != END)


def _mostly(features: np.ndarray, holds: np.ndarray, size: int) -> np.ndarray:
    """For each feature, whether `holds` at most of its tokens. A full stop may share its hash with a rare word."""
    return np.bincount(features, holds - 0.5, size) > 0
