"""The measures by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from selector.divergence import counts, models, vectors
from selector.divergence.halves import VectorHalf, WordHalf

DEFAULT = ("js", "kl", "renyi", "bhattacharyya", "tvo", "perplexity", "pad")


@dataclass(frozen=True)
class Measure:
    between: Callable[[Any, Any], float]  # a half of the source, and one of the target
    on_vectors: bool = False
    draws: int = 10
    closer: str = "lower"
    bounds: tuple[float, float] = (0, np.inf)


def _on_counts(formula: Callable[..., float], *settings: str, **traits: Any) -> Measure:
    def between(source: WordHalf, target: WordHalf) -> float:
        return formula(source.counts(), target.counts(), *(getattr(source.space, name) for name in settings))

    return Measure(between, **traits)


def _on_vectors(formula: Callable[..., float], *settings: str, **traits: Any) -> Measure:
    def between(source: VectorHalf, target: VectorHalf) -> float:
        return formula(source.rows(), target.rows(), *(getattr(source.space, name) for name in settings))

    return Measure(between, on_vectors=True, **traits)


def _pad(source: WordHalf, target: WordHalf) -> float:
    return models.pad(source.features(), target.features(), np.append(source.identities(), target.identities()))


MEASURES = {
    "kl": _on_counts(counts.kl, "smoothing"),
    "js": _on_counts(counts.js, bounds=(0, np.log(2))),
    "renyi": _on_counts(counts.renyi, "smoothing"),
    "bhattacharyya": _on_counts(counts.bhattacharyya),
    "tvo": _on_counts(counts.tvo, closer="higher", bounds=(0, 1)),
    "wvv": Measure(lambda source, target: models.wvv(source.words, target.words, source.space.seed), draws=3),
    "perplexity": Measure(lambda source, target: models.perplexity(source.language_model(), target.words), draws=5),
    "pad": Measure(_pad, draws=5, bounds=(0, 1)),
    "pad-vectors": _on_vectors(models.pad, draws=5, bounds=(0, 1)),
    "cosine": _on_vectors(vectors.cosine, bounds=(0, 2)),
    "euclidean": _on_vectors(vectors.euclidean),
    "manhattan": _on_vectors(vectors.manhattan),
    "wasserstein": _on_vectors(vectors.wasserstein, draws=5),
    **{
        f"mmd-{kernel}": _on_vectors(partial(vectors.mmd, kernel), "bandwidth", draws=5, bounds=(-np.inf, np.inf))
        for kernel in vectors.KERNELS
    },
    "coral": _on_vectors(vectors.coral),
    "cmd": _on_vectors(vectors.cmd, "span"),
}
