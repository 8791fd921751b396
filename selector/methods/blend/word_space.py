"""Records as vectors, and the directions in which groups of target records lie among the pool's.

For `Meaning` they are sums of word vectors, half pretrained and half learned from the pool. For `Wording` they are
tf-idf vectors of words, pairs, affixes and shapes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from selector.encoders.static import StaticModel
from selector.formats.strings import offsets_of
from selector.methods.examples import Examples
from selector.text.counting import Distinct, add_rows, highest_first, spread
from selector.text.features import AMOUNTS, TEMPLATES, repeats_of
from selector.text.text import Text
from selector.text.tokens import Tokens
from selector.threads import ordered_map

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_WORDS = 50_000  # the commonest get pretrained vectors
MAX_WORD_LENGTH = 40
DIMENSIONS = 256  # of the vectors that are learned from the pool
LEARNED_WORDS = 25_000
LEARNING_TOKENS = 800_000
LEARNED_SHARE = 1.5  # the size of that half of a record's vector, against the pretrained half
BLOCK_ROWS = 2000  # of a product; fixed, so that it rounds alike on any number of threads

# For `Meaning`.
POOL_RECORDS = 12_000
SPHERE = 1.5  # times its mean variance is added to the pool's in every direction
NEAR = 0.06  # of the pool steadies a direction, the nearest records most
ROUNDS = 3
OWN_SHARE = 0.3  # of the target in a steadied direction

# For `Wording`.
AXES, COMMON_FEATURES, AXES_TOKENS = 32, 20_000, 200_000
RECORDS_PER_AXIS = 50
RIDGE = 0.02  # the variance that is added to the pool's in every direction; a record's squared length is about 6


@dataclass(frozen=True)
class WordVectors:
    """Word i has the vector (parts @ table)[i]. The product would take several times the memory."""

    parts: "csr_array"
    table: np.ndarray

    def sums(self, counts: "csr_array") -> np.ndarray:
        return times(counts @ self.parts, self.table)

    def scaled(self, counts: "csr_array", size: float) -> "WordVectors":
        """So that the vectors of these records are of this size on average."""
        mean = np.linalg.norm(self.sums(counts), axis=1).mean()
        return WordVectors(self.parts * np.float32(size / mean if mean else 0), self.table)


@dataclass(frozen=True)
class WordSpace:
    counts: "csr_array"  # records by words: how often each has each, damped, times the word's `emphasis`
    emphasis: np.ndarray  # the root of each word's idf
    halves: tuple[WordVectors, WordVectors]
    centre: np.ndarray  # the pool's mean word

    @classmethod
    def of(
        cls,
        tokens: Tokens,
        words: Distinct,
        is_telling: np.ndarray,
        pool_rows: np.ndarray,
        pretrained: Callable[[], WordVectors],
        seed: int,
        workers: int,
    ) -> "WordSpace":
        """`words` are the distinct `tokens`. Only the telling ones count."""
        from scipy.sparse import csr_array

        amounts = AMOUNTS[repeats_of(tokens)] * is_telling[words.ids]
        counts = csr_array((amounts, words.ids.copy(), tokens.offsets.astype(np.int32)))
        counts.sum_duplicates()
        counts.eliminate_zeros()
        some = counts[pool_rows[:: int(tokens.counts[pool_rows].sum()) // LEARNING_TOKENS + 1]]
        records = np.bincount(some.indices, minlength=some.shape[1])
        idf = np.log((some.shape[0] + 2) / (records + 1), dtype=np.float32)
        learned = _learned_vectors(some * idf, records, seed, workers)

        emphasis = np.sqrt(idf) * is_telling
        counts.data *= emphasis[counts.indices]
        some = counts[pool_rows[:: len(pool_rows) // BLOCK_ROWS + 1]]
        # Words that have no learned vector stand at the others' mean, or they would all be alike for lacking one.
        amounts = some.sum(axis=0) @ learned.parts
        learned.table[:] -= amounts @ learned.table / np.float32(amounts.sum() or 1)
        halves = pretrained().scaled(some, 1), learned.scaled(some, LEARNED_SHARE)
        centre = np.hstack([half.sums(some).sum(axis=0) for half in halves]) / np.float32(some.sum() or 1)
        return cls(counts, emphasis, halves, centre)

    def records(self, rows: np.ndarray, workers: int, norms: np.ndarray | None = None) -> np.ndarray:
        """For each record, the sum of its words' vectors, each less the centre, over its norm or else its length."""
        vectors = np.empty((len(rows), len(self.centre)), np.float32)

        def fill(block: slice) -> None:
            counts, own, column = self.counts[rows[block]], vectors[block], 0
            np.outer(-counts.sum(axis=1), self.centre, own)
            for half in self.halves:
                add_rows(*_arrays_of(counts @ half.parts), half.table, own, column)
                column += half.table.shape[1]
            sizes = np.sqrt(np.einsum("ij,ij->i", own, own)) if norms is None else norms[block]
            own /= sizes[:, None] + np.float32(1e-9)

        _by_blocks(fill, len(rows), workers)
        return vectors

    def along(self, directions: np.ndarray) -> np.ndarray:
        """What each word adds to a record's vector in each direction; a column for each."""
        own = np.split(directions.T, [self.halves[0].table.shape[1]])
        first, second = (half.parts @ (half.table @ part) for half, part in zip(self.halves, own))
        return (first + second - directions @ self.centre) * self.emphasis[:, None]


def pretrained_vectors(model: StaticModel, text: Text, words: Distinct) -> WordVectors:
    from scipy.sparse import csr_array

    sizes = text.spans.ends[words.firsts] - text.spans.starts[words.firsts]
    is_known = words.firsts >= text.words.offsets[-2]  # the model's own vocabulary, which is not to be crowded out
    is_known[highest_first(words.counts, MAX_WORDS)] = True
    known = np.flatnonzero(is_known)
    known = known[sizes[known] <= MAX_WORD_LENGTH].astype(np.int32)
    owners, pieces = model.pieces(words.keys[known], lambda some: text.spans.spell(words.firsts[known[some]]))
    shares = 1 / np.sqrt(np.bincount(owners)[owners])  # or one long, rare word would outweigh a sentence
    parts = csr_array((shares.astype(np.float32), (known[owners], pieces)), (len(words.keys), len(model.table)))
    return WordVectors(parts, model.table)


def _learned_vectors(tfidf: "csr_array", records: np.ndarray, seed: int, workers: int) -> WordVectors:
    """Latent semantic analysis: words that turn up in like records get like vectors. `records` counts those."""
    from scipy.sparse import csr_array

    kept = highest_first(records, min(int(np.count_nonzero(records > 1)), LEARNED_WORDS)).astype(np.int32)
    tfidf = tfidf.tocsr()[:, kept]
    tfidf = (tfidf / np.sqrt(tfidf.power(2).sum(axis=1) + np.float32(1e-6))[:, None]).tocsr()
    basis = main_axes(tfidf, DIMENSIONS, 3, seed, workers)
    basis /= np.sqrt(np.einsum("ij,ij->i", basis, basis))[:, None] + np.float32(1e-9)
    places = kept, np.arange(len(kept), dtype=np.int32)
    return WordVectors(csr_array((np.ones(len(kept), np.float32), places), (len(records), len(kept))), basis)


def main_axes(matrix: "csr_array", count: int, rounds: int, seed: int, workers: int) -> np.ndarray:
    """Roughly the first right singular vectors, each as long as its singular value. By subspace iteration."""
    size, transposed = matrix.shape[1], matrix.T.tocsr()
    basis = np.random.default_rng(seed).standard_normal((size, min(count, size)), np.float32)
    room = np.empty(matrix.shape[0] * basis.shape[1], np.float32)  # used again, since fresh memory is slow to get
    for left in reversed(range(rounds)):
        columns = times(transposed, times(matrix, basis, workers, room), workers, basis.ravel())
        basis = _orthogonal(columns, int(not left), workers)
    return basis


def _orthogonal(columns: np.ndarray, power: int, workers: int) -> np.ndarray:
    """Orthogonal columns that span the same space, of length 1 if `power` is 0. They may overwrite those given.

    It is several times as fast as QR.
    """
    products = _by_blocks(lambda rows: columns[rows].T @ columns[rows], len(columns), workers)
    values, vectors = np.linalg.eigh(sum(products, np.zeros((columns.shape[1],) * 2)))
    kept = values > 1e-7 * values.max(initial=0)
    turn = (vectors[:, kept] / values[kept] ** (0.5 - power / 4)).astype(np.float32)
    turned = columns if kept.all() else np.empty((len(columns), turn.shape[1]), np.float32)
    _by_blocks(lambda rows: np.copyto(turned[rows], columns[rows] @ turn), len(columns), workers)
    return turned


def _by_blocks(function: Callable[[slice], Any], rows: int, workers: int) -> list[Any]:
    blocks = [slice(first, first + BLOCK_ROWS) for first in range(0, rows, BLOCK_ROWS)]
    return list(ordered_map(function, blocks, min(workers, len(blocks)) or 1))


def times(matrix: "csr_array", table: np.ndarray, workers: int = 1, room: np.ndarray | None = None) -> np.ndarray:
    """matrix @ table, in float32, and in the start of `room` if that is given."""
    shape = matrix.shape[0], table.shape[1]
    product = np.empty(shape, np.float32) if room is None else room[: shape[0] * shape[1]].reshape(shape)
    starts, columns, amounts = _arrays_of(matrix)

    def fill(rows: slice) -> None:
        product[rows] = 0
        add_rows(starts[rows.start :], columns, amounts, table, product[rows], 0)

    _by_blocks(fill, len(product), workers)
    return product


def _arrays_of(matrix: "csr_array") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `add_rows` takes them. SciPy's own product is not built for wide vector units."""
    starts, columns = (numbers.astype(np.int32, copy=False) for numbers in (matrix.indptr, matrix.indices))
    return starts, columns, matrix.data.astype(np.float32, copy=False)


@dataclass(frozen=True)
class Meaning:
    """Linear discriminants over records' vectors, which are of length 1 before the pool's mean is taken from them."""

    target: np.ndarray
    pool: np.ndarray
    variances: np.ndarray  # of the pool along each of its `axes`, with a mean of 1
    axes: np.ndarray

    @classmethod
    def of(cls, space: WordSpace, target_rows: np.ndarray, pool_rows: np.ndarray, workers: int) -> "Meaning":
        target = space.records(target_rows, workers)
        pool = space.records(pool_rows[spread(len(pool_rows), POOL_RECORDS)], workers)
        target -= (mean := pool.mean(axis=0))
        pool -= mean
        variances, axes = np.linalg.eigh(pool.T @ pool / len(pool))
        unit = variances.sum() / np.float32(min(pool.shape)) + np.float32(1e-9)
        target /= np.sqrt(unit)
        pool /= np.sqrt(unit)
        variances = np.maximum(variances / unit, 0)
        return cls(target, pool, variances, axes)

    def centroids(self, groups: list[np.ndarray]) -> np.ndarray:
        return np.array([self.target[rows].mean(axis=0) for rows in groups])

    def toward(self, centroids: np.ndarray, sphere: float = SPHERE) -> np.ndarray:
        """Play down the axes along which the pool varies most."""
        return centroids @ self.axes / (self.variances + np.float32(sphere)) @ self.axes.T

    def steadied(self, centroids: np.ndarray) -> np.ndarray:
        """Move each direction toward the pool's records that lie that way.

        They are many where the target's are few, and they lack whatever of its form the pool has no use for.
        """
        directions = self.toward(centroids)
        for _ in range(ROUNDS):
            nearest = nearness(directions @ self.pool.T) @ self.pool
            directions = self.toward(OWN_SHARE * centroids + (1 - OWN_SHARE) * nearest)
        return directions

    def covariances(self, directions: np.ndarray) -> np.ndarray:
        """Of the pool's scores in these directions."""
        turned = directions @ self.axes
        return turned * self.variances @ turned.T

    def standard(self, directions: np.ndarray) -> np.ndarray:
        """Scale each so that the pool's scores have a spread of 1."""
        return directions / np.sqrt((directions @ self.axes) ** 2 @ self.variances + np.float32(1e-12))[:, None]


def nearness(scores: np.ndarray, share: float = NEAR) -> np.ndarray:
    """Return shares for the best of each row of scores, which rise with the score and sum to 1."""
    heights = np.maximum(scores - np.quantile(scores, 1 - share, axis=-1, keepdims=True, method="lower"), 0)
    return heights / (heights.sum(axis=-1, keepdims=True) + np.float32(1e-9))


@dataclass(frozen=True)
class Wording:
    """The pool varies much along only a few axes, among its commonest features, so only those need playing down."""

    examples: Examples
    idf: np.ndarray
    common: np.ndarray
    axes: np.ndarray  # each as long as the root of the share of it that is taken out

    @classmethod
    def of(cls, examples: Examples, idf: np.ndarray, seed: int) -> "Wording":
        from scipy.sparse import csr_array

        rows = examples.pool_rows[:: int(examples.lengths[examples.pool_rows].sum()) // AXES_TOKENS + 1]
        lengths, common = examples.lengths[rows], highest_first(-idf[1:], COMMON_FEATURES) + 1
        offsets = offsets_of(lengths)
        tokens = np.repeat(examples.features.offsets[rows] - offsets[:-1], lengths) + np.arange(offsets[-1])
        indices = examples.features.indices[tokens].view(np.int32)
        amounts = AMOUNTS[examples.repeats[tokens]] / np.repeat(examples.norms[rows].astype(np.float32), lengths)
        entries = (idf[indices] * amounts[:, None]).ravel(), indices.ravel(), TEMPLATES * offsets
        axes = main_axes(
            csr_array(entries, (len(rows), len(idf)))[:, common], min(AXES, len(rows) // RECORDS_PER_AXIS), 3, seed, 1
        )
        squares = np.einsum("ij,ij->j", axes, axes)
        return cls(examples, idf, common, axes / np.sqrt(squares + np.float32(RIDGE * len(rows))))

    def centroid(self, rows: np.ndarray, shares: np.ndarray | None = None) -> np.ndarray:
        amounts = (1 / len(rows) if shares is None else shares) / self.examples.norms[rows]
        return self.examples.totals(rows, amounts) * self.idf

    def toward(self, difference: np.ndarray) -> np.ndarray:
        """Return the features' weights for this difference of two centroids."""
        weights = difference.copy()
        weights[self.common] -= self.axes @ (difference[self.common] @ self.axes)
        return weights * self.idf
