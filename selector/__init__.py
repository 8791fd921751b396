"""Choose and weigh training text by its closeness to a target."""

from typing import TYPE_CHECKING

from selector.errors import DataError, SelectorError, UsageError
from selector.lazy import importer

if TYPE_CHECKING:
    from selector.adaptation.adapt import adapt
    from selector.adaptation.tuning.tune import tune
    from selector.api import Selection, Selector
    from selector.commands import explain, fit, index, schedule, score, select, weights
    from selector.corpus.corpus import Corpus
    from selector.divergence.mix import mix
    from selector.evaluation.compare import compare
    from selector.evaluation.evaluate import evaluate
    from selector.storage import storable
    from selector.summary import Summary

__version__ = "0.2.0"
__all__ = [
    "Corpus",
    "DataError",
    "Selection",
    "Selector",
    "SelectorError",
    "Summary",
    "UsageError",
    "adapt",
    "compare",
    "evaluate",
    "explain",
    "fit",
    "index",
    "mix",
    "schedule",
    "score",
    "select",
    "storable",
    "tune",
    "weights",
]

if not TYPE_CHECKING:  # or a type checker would let any name pass
    __getattr__ = importer(
        __name__,
        {
            "adaptation.adapt": "adapt",
            "adaptation.tuning.tune": "tune",
            "api": "Selection Selector",
            "commands": "explain fit index schedule score select weights",
            "corpus.corpus": "Corpus",
            "divergence.mix": "mix",
            "evaluation.compare": "compare",
            "evaluation.evaluate": "evaluate",
            "storage": "storable",
            "summary": "Summary",
        },
    )
