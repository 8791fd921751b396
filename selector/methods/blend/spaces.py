"""Records in both of `blend`'s spaces, and the way back from a direction there to the weights that a scan sums."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module

import numpy as np

from selector.encoders.static import StaticModel
from selector.methods.blend.word_space import Meaning, Wording, WordSpace, pretrained_vectors
from selector.methods.examples import RARE, Examples, Layout
from selector.native import kernel, release_freed, zeros
from selector.text.counting import Distinct, distinct
from selector.text.features import PAIR, PREFIX, SUFFIX, WORD
from selector.text.tokens import END
from selector.threads import started

LENGTH_CHARGE = 0.75  # a long record's word vectors add up to more than its tf-idf norm allows for
MARKUP = 3  # times the pool's rate


@dataclass(frozen=True)
class ByFeatures:
    wording: Wording
    rarities: np.ndarray
    is_untyped: np.ndarray  # for each feature: whether it is blind to how the text was typed
    of_words: np.ndarray  # see `Examples.features_of`
    word_shares: np.ndarray


@dataclass(frozen=True)
class Spaces:
    """What goes by the features is made on another thread, and is waited for only when it is needed."""

    space: WordSpace
    meaning: Meaning
    _by_features: Callable[[], ByFeatures]

    @classmethod
    def of(cls, layout: Layout, pretrained: StaticModel, seed: int, workers: int) -> "Spaces":
        imported = started(functools.partial(import_module, "scipy.sparse"), workers)
        words = distinct(layout.text.words.hashes)
        is_telling = ~_is_markup(layout, words)
        imported()  # by now, since threads that import it at once may see it half made

        half = started(functools.partial(pretrained_vectors, pretrained, layout.text, words), workers)
        space = WordSpace.of(layout.text.words, words, is_telling, layout.pool_rows, half, seed, workers)
        release_freed()
        by_features = started(functools.partial(_by_features, layout, words, seed), workers)
        return cls(space, Meaning.of(space, layout.target_rows, layout.pool_rows, max(workers - 1, 1)), by_features)

    def finished(self) -> "Spaces":
        """Wait for all of it, and let go of the text."""
        features = self.features
        return replace(self, _by_features=lambda: features)

    @property
    def features(self) -> ByFeatures:
        return self._by_features()

    @property
    def wording(self) -> Wording:
        return self.features.wording

    @property
    def examples(self) -> Examples:
        return self.wording.examples

    def weights_along(self, directions: np.ndarray) -> np.ndarray:
        """Return the features' weights by which a record's score is its word vectors' sum in each direction."""
        return self._of_words(self.space.along(directions).T)

    def fair_weights_along(self, directions: np.ndarray, pool_rows: np.ndarray) -> np.ndarray:
        """The same, but these rows' scores have a spread of 1, and length does not pay."""
        weights = self._of_words(np.vstack([self.space.along(directions).T, np.ones(len(self.features.of_words))]))
        *own, lengths = (self.examples.scores(pool_rows, row) for row in weights)
        spreads = np.array([[each.std() or 1] for each in own], np.float32)
        return weights[:-1] / spreads - np.float32(LENGTH_CHARGE / lengths.mean()) * weights[-1]

    def _of_words(self, by_word: np.ndarray) -> np.ndarray:
        own, size = self.features, len(self.examples.used)
        weights = np.array([np.bincount(own.of_words, row, size) for row in by_word * own.word_shares], np.float32)
        weights[:, RARE] = 0
        return weights


def _is_markup(layout: Layout, words: Distinct) -> np.ndarray:
    """Whether each word is a symbol that the target has far more of than the pool. Its vector would lead to code."""
    own = words.ids[: layout.text.words.offsets[len(layout.target_rows)]]
    counts = np.bincount(own, minlength=len(words.keys))
    is_excess = counts / len(own) > MARKUP * (words.counts - counts) / (len(words.ids) - len(own))
    return layout.text.spans.is_symbol[words.firsts] & is_excess | (words.keys == END)


def _by_features(layout: Layout, words: Distinct, seed: int) -> ByFeatures:
    examples, idf, rarities = Examples.of(layout).damped(layout.text.words)
    # Most of a feature's tokens decide, since a stop may share a rare word's hash.
    is_untyped = _votes(examples.features.indices, layout.text.spans.is_symbol, len(examples.used)) > 0
    layout.text.forget_spans()
    return ByFeatures(Wording.of(examples, idf, seed), rarities, is_untyped, *examples.features_of(words))


@kernel
def _votes(indices: np.ndarray, is_symbol: np.ndarray, size: int) -> np.ndarray:
    """For each word, affix and pair, its tokens without a symbol less those with one."""
    votes, before = zeros(size, np.int32), -1
    for i in range(len(indices)):
        own = 1 - 2 * is_symbol[i]
        votes[indices[i, WORD]] += own
        votes[indices[i, PREFIX]] += own
        votes[indices[i, SUFFIX]] += own
        votes[indices[i, PAIR]] += min(own, before)
        before = own
    return votes
