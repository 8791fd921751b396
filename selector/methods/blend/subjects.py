"""Find the parts of a target that ask for different records of the pool.

The target is cut into too many groups, and those are joined that lead to the same records, by their subject or by
their kind of text. What is left counts only if each group's records are like one another.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from selector.methods.blend.word_space import SPHERE, Meaning, Wording, WordSpace
from selector.methods.wanted import STRAYS
from selector.text.counting import distinct, highest_first, spread
from selector.text.features import repeats_of, slots_of
from selector.text.text import Text

CLUSTERED, COMPARED = 600, 3000  # records of the target, and of the pool
FIRST_GROUPS = 10
FEWEST, LEAST_SHARE = 4, 0.07  # of the target's records, in a part
NOISE = 5  # times the pool's mean variance; an axis with less shows mostly the accidents of single records
MOST_ALIKE = 0.1  # the correlation of two parts' scores over the pool
WRITTEN_ALIKE = (60, 300), (0.16, 0.28)  # the same for their own words, by the target's size: noise hides it in few
LEAST_AGREEMENT = 0.2
LEAST_EVIDENCE = (-0.02, MOST_ALIKE), (11, 40)  # by the parts' mean correlation

NAME_WORDS = 4


def find_subjects(space: WordSpace, meaning: Meaning, wording: Callable[[], Wording], keys: np.ndarray) -> np.ndarray:
    """Number each target record's part, the largest first. `keys` puts the records in a random order."""
    rows, whole = np.argsort(keys)[:CLUSTERED], np.zeros(len(keys), np.intp)
    if len(rows) < 2 * FEWEST:
        return whole
    meaning = replace(meaning, pool=meaning.pool[spread(len(meaning.pool), COMPARED)])
    labels = _first_groups(meaning, rows)
    while np.ptp(labels):
        nearest = (meaning.target[rows] @ _directions(meaning, _groups(rows, labels)).T).argmax(axis=1)
        labels = np.unique(nearest, return_inverse=True)[1]
        groups, sizes = _groups(rows, labels), np.bincount(labels)
        directions = _directions(meaning, groups)
        is_small = sizes.min() < max(FEWEST, LEAST_SHARE * len(rows))
        for excess in _excesses(space, meaning, wording, groups, directions):
            np.fill_diagonal(excess, -np.inf)
            if is_small or excess.max() >= 0:
                joined = sizes.argmin() if is_small else excess.max(axis=1).argmax()
                labels[labels == joined] = excess[joined].argmax()
                break
        else:
            if not _are_subjects(meaning, wording(), groups, directions):
                return whole
            nearest = (meaning.target @ directions[np.argsort(-sizes, kind="stable")].T).argmax(axis=1)
            return np.unique(nearest, return_inverse=True)[1]
    return whole


def names_of(target: Text, labels: np.ndarray, rarities: np.ndarray) -> list[list[str]]:
    """Return for each part the words that many of its records have, and few of the other parts' or the pool's.

    A word that the pool lacks is left out: it may be private, and a model is passed around.
    """
    words, owners = distinct(target.words.hashes), np.repeat(labels, target.counts + 1)
    is_counted = (repeats_of(target.words) == 0) & ~target.spans.is_symbol
    rarity = rarities[slots_of(words.keys)].astype(float)
    rarity[rarity == rarities.max()] = 0
    names = []
    for part, size in enumerate(np.bincount(labels)):
        own, others = (np.bincount(words.ids, is_counted & side) for side in (owners == part, owners != part))
        telling = (own / size - 2 * others / (len(labels) - size)) * rarity**2 * (own > 1)
        best = highest_first(telling, NAME_WORDS)
        names.append(target.spans.spell(words.firsts[best[telling[best] > 0]]))
    return names


def _excesses(
    space: WordSpace, meaning: Meaning, wording: Callable[[], Wording], groups: list[np.ndarray], directions: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield for each test how much more alike each two groups are than parts may be. The cheapest test comes first."""
    yield meaning.covariances(directions) - MOST_ALIKE
    yield _alike_as_written(meaning, wording(), groups) - np.interp(sum(map(len, groups)), *WRITTEN_ALIKE)
    yield LEAST_AGREEMENT - _agreements(space, groups, directions)


def _agreements(space: WordSpace, groups: list[np.ndarray], directions: np.ndarray) -> np.ndarray:
    """Return how far one half of a record's words tells two groups apart as the other does.

    Records of one subject can always be grouped by some words that they happen to have. That fails this test.
    """
    weights, counts = space.along(directions), space.counts[np.concatenate(groups)]
    halves = np.arange(len(weights)) % 2 == np.array([[0], [1]])
    means = np.array([counts @ (weights * half[:, None]) / (counts @ half + 1)[:, None] for half in halves])
    agreements = np.ones((len(groups),) * 2)
    for one, other in itertools.permutations(range(len(groups)), 2):
        first, second = _standard(means[..., one] - means[..., other])
        agreements[one, other] = first @ second / len(first)
    return agreements


def _standard(rows: np.ndarray) -> np.ndarray:
    return (rows - rows.mean(axis=1, keepdims=True)) / (rows.std(axis=1, keepdims=True) + 1e-12)


def _first_groups(meaning: Meaning, rows: np.ndarray) -> np.ndarray:
    """By Ward's method. SciPy has it too, but importing that would add a tenth to the whole fit."""
    variances = meaning.variances
    vectors = meaning.target[rows] @ meaning.axes * np.sqrt(variances / (variances + NOISE) / (variances + SPHERE))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    costs, labels, sizes = 1 - vectors @ vectors.T, np.arange(len(rows)), np.ones(len(rows), np.float32)
    np.fill_diagonal(costs, np.inf)
    for _ in range(len(rows) - min(FIRST_GROUPS, len(rows) // FEWEST)):
        kept, gone = divmod(int(costs.argmin()), len(rows))
        joined = (sizes + sizes[kept]) * costs[kept] + (sizes + sizes[gone]) * costs[gone] - sizes * costs[kept, gone]
        costs[kept] = costs[:, kept] = joined / (sizes + sizes[kept] + sizes[gone])
        costs[gone] = costs[:, gone] = np.inf
        sizes[kept] += sizes[gone]
        labels[labels == gone] = kept
    return labels


def _groups(rows: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    return [rows[labels == label] for label in np.unique(labels)]


def _directions(meaning: Meaning, groups: list[np.ndarray]) -> np.ndarray:
    return meaning.standard(meaning.steadied(meaning.centroids(groups)))


def _alike_as_written(meaning: Meaning, wording: Wording, groups: list[np.ndarray]) -> np.ndarray:
    """Return the correlations between the groups' scores, by their own words and without the pool's help.

    A form that they share does not count if the pool lacks it.
    """
    examples = wording.examples
    pool = examples.pool_rows[spread(len(examples.pool_rows), COMPARED)]
    usual = wording.centroid(pool)
    weights = [wording.toward(wording.centroid(rows) - usual) for rows in groups]
    scores = np.array([examples.scores(pool, own) for own in weights])
    others = examples.scores(np.concatenate(groups[1:] or groups), weights[0])
    if np.count_nonzero(scores[0] >= np.median(others)) <= STRAYS:  # such as questions, in a pool of pages
        return np.zeros((len(groups),) * 2)
    scores = _standard(scores)
    by_vectors = meaning.covariances(meaning.standard(meaning.toward(meaning.centroids(groups))))
    return (scores @ scores.T / len(pool) + by_vectors) / 2


def _are_subjects(meaning: Meaning, wording: Wording, groups: list[np.ndarray], directions: np.ndarray) -> bool:
    """A few records form groups by chance, and groups that are somewhat alike may be corners of one subject."""
    sizes = list(map(len, groups))
    alike = (meaning.covariances(directions) + _alike_as_written(meaning, wording, groups)) / 2
    kinship = np.average(alike, weights=np.triu(np.outer(sizes, sizes), 1))
    evidence = _coherence(meaning, groups) * np.sqrt(sum(sizes) - max(sizes))  # the largest group is there anyway
    return evidence >= np.interp(kinship, *LEAST_EVIDENCE)


def _coherence(meaning: Meaning, groups: list[np.ndarray]) -> float:
    """Return a record's median score in the direction of its group's others, in standard deviations of the pool."""
    own = [meaning.target[rows] for rows in groups]
    others = meaning.standard(meaning.toward(np.vstack([each.sum(axis=0) - each for each in own])))
    return float(np.median(np.einsum("ij,ij->i", np.vstack(own), others)))
