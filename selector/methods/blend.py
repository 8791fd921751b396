"""The default method: a classifier and naive Bayes, mixed by how they rank held-out text.

The pool holds records of the target's kind, and training on them as negatives blurs the very line that is wanted.
So a first round finds them, out of fold, and a second trains on them as positives.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from selector.methods.base import Method, Scorer, Split
from selector.methods.linear import Examples, standardise, training_texts
from selector.methods.mixing import best_mix, share_above
from selector.ngrams.counting import distinct

MIN_RECORDS = 20  # of each side, for held-out scores to mean anything
BAYES_SHARES = (0.25, 0.1, 0.0, 0.5, 0.75)
MARGIN, SOFTNESS = 0.4, 0.125  # of the relabelling, in standard deviations of the pool's scores


@dataclass(frozen=True)
class Blend(Method):
    sample_size: ClassVar[int] = 80_000

    def train(self, split: Split) -> Scorer:
        target, pool = training_texts(split)
        examples = Examples.of(target, pool)
        is_target, share = examples.is_target, BAYES_SHARES[0]
        labels = is_target.astype(float)
        if min(len(distinct(examples.identities[is_target]).keys), len(pool)) >= MIN_RECORDS:
            held = _held_out_scores(examples, _sides(examples), split.seed)
            share, scores = best_mix(held, is_target, BAYES_SHARES)
            labels[~is_target] = _soft_labels(scores[is_target], scores[~is_target])
        regression, bayes = (w / examples.spread(w) for w in examples.learn(np.arange(len(labels)), labels, split.seed))
        return examples.scorer((1 - share) * regression + share * bayes)


def _sides(examples: Examples) -> np.ndarray:
    """Two contiguous folds of each text; repeats go with their first copy."""
    found = [distinct(part) for part in np.split(examples.identities, [examples.targets])]
    return np.concatenate([each.ids >= len(each.keys) / 2 for each in found])


def _held_out_scores(examples: Examples, sides: np.ndarray, seed: int) -> np.ndarray:
    """A row for the regression and one for naive Bayes, each with a spread of 1 over the pool."""
    scores, lengths = np.zeros((2, len(sides))), examples.features.lengths
    for side in (sides, ~sides):
        rows, in_pool = np.flatnonzero(side), ~examples.is_target[side]
        for number, weights in enumerate(examples.learn(np.flatnonzero(~side), examples.is_target.astype(float), seed)):
            sums = examples.sums(weights, rows)
            prior = sums[in_pool].sum() / max(lengths[rows][in_pool].sum(), 1)
            raw = standardise(sums, lengths[rows], prior, examples.longest)
            scores[number, rows] = raw / (raw[in_pool].std() + 1e-9) if in_pool.any() else 0
    return scores


def _soft_labels(target: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """How likely each pool record is to be of the target's kind.

    The line is a margin above where recall² / share of the pool peaks. Nothing is relabelled if no line stands out.
    """
    merit = share_above(target, target) ** 2 / (share_above(target, pool) + 0.002)
    if merit.max() < 1.5:
        return np.zeros(len(pool))
    return (1 + np.tanh((pool - target[merit.argmax()] - MARGIN) / SOFTNESS / 2)) / 2
