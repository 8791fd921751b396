"""A linear discriminant over records as tf-idf vectors of their words, pairs, affixes and shapes."""

from dataclasses import dataclass

import numpy as np

from selector.encoders.word_space import main_axes
from selector.formats.strings import offsets_of
from selector.methods.examples import Examples
from selector.text.counting import highest_first
from selector.text.damping import AMOUNTS
from selector.text.features import TEMPLATES

AXES, COMMON_FEATURES, AXES_TOKENS = 32, 20_000, 200_000
RECORDS_PER_AXIS = 50
RIDGE = 0.02  # the variance that is added to the pool's in every direction; a record's squared length is about 6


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
