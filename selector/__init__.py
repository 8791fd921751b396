"""Choose and weigh training text by its closeness to a target."""

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from selector.errors import DataError, SelectorError, UsageError

if TYPE_CHECKING:
    from selector.adaptation.adapt import adapt
    from selector.adaptation.tune import tune
    from selector.api import Selector
    from selector.commands import explain, fit, index, schedule, score, select, weights
    from selector.corpus.corpus import Corpus
    from selector.divergence.mix import mix
    from selector.evaluation.evaluate import compare, evaluate
    from selector.selection import Selection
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


def _importer(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """Return a package's `__getattr__`, so that nobody waits for a library that they do not need.

    `homes` has, for each module of selector, the names that it gives.
    """
    modules = {name: module for module, names in homes.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        return getattr(importlib.import_module(f"selector.{modules[name]}"), name)

    return find


if not TYPE_CHECKING:  # or a type checker would let any name pass
    __getattr__ = _importer(
        __name__,
        {
            "adaptation.adapt": "adapt",
            "adaptation.tune": "tune",
            "api": "Selector",
            "commands": "explain fit index schedule score select weights",
            "corpus.corpus": "Corpus",
            "divergence.mix": "mix",
            "evaluation.evaluate": "compare evaluate",
            "selection": "Selection",
            "storage": "storable",
            "summary": "Summary",
        },
    )
