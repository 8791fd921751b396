"""Corpus against corpus: how far apart they are, how far a model will fall, and which domains a pool holds."""

from selector.divergence.clusters import cluster
from selector.divergence.drop import predict_drop
from selector.divergence.functions import (
    bhattacharyya,
    cmd,
    coral,
    cosine,
    euclidean,
    js,
    kl,
    manhattan,
    mmd_energy,
    mmd_gaussian,
    mmd_laplacian,
    mmd_rq,
    pad,
    perplexity,
    renyi,
    tvo,
    wasserstein,
    wvv,
)
from selector.divergence.study import matrix, table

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
