"""Corpus against corpus: how far apart they are, how far a model will fall, and which domains a pool holds.

Each measure is also a function of a source and a target, which are corpora or else plain arrays.
"""

import inspect
from functools import partial
from typing import Any, Protocol, Unpack

import numpy as np

from selector.divergence import formulas
from selector.divergence.clusters import cluster
from selector.divergence.drop import predict_drop
from selector.divergence.samples import is_numbers
from selector.divergence.study import matrix, table
from selector.errors import UsageError
from selector.keywords import Number, checked, pick
from selector.options import MeasureOptions

__all__ = [
    "bhattacharyya",
    "cluster",
    "cmd",
    "coral",
    "cosine",
    "euclidean",
    "js",
    "kl",
    "manhattan",
    "matrix",
    "mmd_energy",
    "mmd_gaussian",
    "mmd_laplacian",
    "mmd_rq",
    "pad",
    "perplexity",
    "predict_drop",
    "renyi",
    "table",
    "tvo",
    "wasserstein",
    "wvv",
]


def _as_counts(*sides: object) -> list[np.ndarray]:
    arrays = [np.asarray(side, float) for side in sides]
    if not all(a.ndim == 1 and a.shape == arrays[0].shape and a.min() >= 0 and 0 < a.sum() < np.inf for a in arrays):
        raise UsageError("counts are two flat arrays of equal length, not negative and not all 0")
    return arrays


class ArrayOptions(MeasureOptions, total=False):
    """These are for arrays alone, and each for some of the measures."""

    alpha: Number
    bandwidth: Number
    span: Number


class Measure(Protocol):
    def __call__(self, source: Any, target: Any, **options: Unpack[ArrayOptions]) -> float: ...


def _function(name: str, formula: Any = None, check: Any = formulas.as_vectors) -> Measure:
    def function(source: Any, target: Any, **options: Unpack[ArrayOptions]) -> float:
        on_arrays = formula and is_numbers(source) and is_numbers(target)
        allowed = inspect.signature(formula).parameters if on_arrays else MeasureOptions.__annotations__
        unused = [option for option in options if option not in allowed]
        if unused:
            raise UsageError(f"{name} of {'arrays' if on_arrays else 'corpora'} takes no '{unused[0]}'")
        if on_arrays:
            return formula(*check(source, target), **options)
        return table(target, [source], [name], **pick(options, MeasureOptions))[0]["measures"][name]

    function.__name__ = function.__qualname__ = name.replace("-", "_")
    function.__doc__ = f"`{name}` between two corpora, with the keywords of `table`."
    if formula:
        kind = "word counts" if check is _as_counts else "vectors"
        function.__doc__ += f" Arrays of {kind} are used whole.\n\n{getattr(formula, 'func', formula).__doc__}"
    return checked(function)


kl = _function("kl", formulas.kl, _as_counts)
js = _function("js", formulas.js, _as_counts)
renyi = _function("renyi", formulas.renyi, _as_counts)
bhattacharyya = _function("bhattacharyya", formulas.bhattacharyya, _as_counts)
tvo = _function("tvo", formulas.tvo, _as_counts)
wvv = _function("wvv")
perplexity = _function("perplexity")
pad = _function("pad", formulas.pad)
cosine = _function("cosine", formulas.cosine)
euclidean = _function("euclidean", formulas.euclidean)
manhattan = _function("manhattan", formulas.manhattan)
wasserstein = _function("wasserstein", formulas.wasserstein)
mmd_gaussian = _function("mmd-gaussian", partial(formulas.mmd, "gaussian"))
mmd_laplacian = _function("mmd-laplacian", partial(formulas.mmd, "laplacian"))
mmd_rq = _function("mmd-rq", partial(formulas.mmd, "rq"))
mmd_energy = _function("mmd-energy", partial(formulas.mmd, "energy"))
coral = _function("coral", formulas.coral)
cmd = _function("cmd", formulas.cmd)
