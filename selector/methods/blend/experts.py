"""The linear models that `blend` mixes. Each looks at the text in its own way."""

from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

from selector.encoders.static import StaticModel
from selector.methods.blend.subjects import find_subjects
from selector.methods.blend.word_space import Meaning, Wording, WordSpace, nearness, pretrained_vectors
from selector.methods.classifier import learn
from selector.methods.examples import RARE, Examples, Layout, SplitRows
from selector.native import kernel, random_keys, release_freed, zeros
from selector.text.counting import Distinct, distinct
from selector.text.features import PAIR, PREFIX, SUFFIX, WORD
from selector.text.text import Text
from selector.text.tokens import END
from selector.threads import started

LENGTH_CHARGE = 0.75  # a long record's word vectors add up to more than its tf-idf norm allows for
MARKUP = 3  # times the pool's rate


class Experts(NamedTuple):
    """Each has a row for each part of the target, with a weight for every feature."""

    subject: np.ndarray  # word vectors, steadied by the pool's nearest records
    meaning: np.ndarray  # word vectors, of the target alone
    pool_style: np.ndarray  # the wording of those nearest records
    wording: np.ndarray  # the target's, with case, spacing and punctuation
    bayes: np.ndarray  # naive Bayes on the same
    as_typed: np.ndarray  # logistic regression on the same
    words: np.ndarray  # logistic regression that is blind to how the text was typed


@dataclass(frozen=True)
class ExpertTrainer:
    """What the experts of every split learn from."""

    wording: Wording
    rarities: np.ndarray
    is_untyped: np.ndarray  # for each feature: whether it is blind to how the text was typed
    space: WordSpace
    word_features: np.ndarray  # see `Examples.features_of`
    word_shares: np.ndarray
    meaning: Meaning
    labels: np.ndarray  # each target record's part
    _pools: dict[bytes, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)  # see `_summed`

    @classmethod
    def of(cls, target: Text, pool: Text, pretrained: StaticModel, seed: int, workers: int) -> "ExpertTrainer":
        imported = started(partial(import_module, "scipy.sparse"), workers)
        layout = Layout.of(target, pool, pretrained.spellings)  # which the sample may lack
        words = distinct(layout.text.words.hashes)
        is_telling = ~_is_markup(layout, words)
        imported()  # by now, since threads that import it at once may see it half made

        half = started(partial(pretrained_vectors, pretrained, layout.text, words), workers)
        space = WordSpace.of(layout.text.words, words, is_telling, layout.pool_rows, half, seed, workers)
        release_freed()
        by_features = started(partial(_by_features, layout, seed), workers)
        meaning = Meaning.of(space, layout.target_rows, layout.pool_rows, max(workers - 1, 1))
        keys = random_keys(target.identities, seed, b"subject")
        labels = find_subjects(space, meaning, lambda: by_features()[0], keys)  # which seldom needs that soon
        wording, rarities, is_untyped = by_features()
        return cls(wording, rarities, is_untyped, space, *wording.examples.features_of(words), meaning, labels)

    @property
    def examples(self) -> Examples:
        return self.wording.examples

    def experts(self, part: SplitRows, seed: int, pool_style: np.ndarray | None = None) -> Experts:
        """A fold has the first split's pool, and so its style."""
        owners, meaning = self.labels[part.target], self.meaning
        groups = [part.target[owners == label] for label in range(self.labels.max() + 1)]
        groups = [rows if len(rows) else part.target for rows in groups]
        centroids = meaning.centroids(groups)
        directions = np.vstack([meaning.steadied(centroids), meaning.toward(centroids)])
        subject, plain = np.split(self._of_directions(directions, part.held_pool), 2)
        usual, in_pool = self._summed(part.pool)
        if pool_style is None:
            pool_style = np.array([self._style(part.pool, weights, usual) for weights in subject])
        wording = np.array([self.wording.toward(self.wording.centroid(rows) - usual) for rows in groups])
        learned = (learn(self.examples, rows, part.pool, seed, self.is_untyped, in_pool) for rows in groups)
        as_typed, bayes, words = map(np.array, zip(*learned))
        return Experts(subject, plain, pool_style, wording, bayes, as_typed, words)

    def _summed(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the centroid and the features' totals of these rows of the pool, which most splits share."""
        if (key := rows.tobytes()) not in self._pools:
            self._pools[key] = self.wording.centroid(rows), self.examples.totals(rows, np.ones(len(rows)))
        return self._pools[key]

    def _of_directions(self, directions: np.ndarray, pool_rows: np.ndarray) -> np.ndarray:
        by_word = np.vstack([self.space.along(directions).T, np.ones(len(self.word_shares))]) * self.word_shares
        weights = np.array([np.bincount(self.word_features, row, len(self.is_untyped)) for row in by_word], np.float32)
        weights[:, RARE] = 0
        *own, lengths = (self.examples.scores(pool_rows, row) for row in weights)
        spreads = np.array([[each.std() or 1] for each in own], np.float32)
        return weights[:-1] / spreads - np.float32(LENGTH_CHARGE / lengths.mean()) * weights[-1]

    def _style(self, pool_rows: np.ndarray, subject: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """The records that are nearest in subject are typed as the pool is, so all their features are safe to learn."""
        shares = nearness(self.examples.scores(pool_rows, subject))
        return self.wording.toward(self.wording.centroid(pool_rows[shares > 0], shares[shares > 0]) - usual)


def _is_markup(layout: Layout, words: Distinct) -> np.ndarray:
    """Whether each word is a symbol that the target has far more of than the pool. Its vector would lead to code."""
    own = words.ids[: layout.text.words.offsets[len(layout.target_rows)]]
    counts = np.bincount(own, minlength=len(words.keys))
    is_excess = counts / len(own) > MARKUP * (words.counts - counts) / (len(words.ids) - len(own))
    return layout.text.spans.is_symbol[words.firsts] & is_excess | (words.keys == END)


def _by_features(layout: Layout, seed: int) -> tuple[Wording, np.ndarray, np.ndarray]:
    examples, idf, rarities = Examples.of(layout).damped(layout.text.words)
    # Most of a feature's tokens decide, since a stop may share a rare word's hash.
    is_untyped = _votes(examples.features.indices, layout.text.spans.is_symbol, len(examples.used)) > 0
    layout.text.forget_spans()
    return Wording.of(examples, idf, seed), rarities, is_untyped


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
