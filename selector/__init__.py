"""Choose and weigh training text by its closeness to a target."""

import importlib
from typing import TYPE_CHECKING, Any

from selector.errors import DataError, SelectorError, UsageError

if TYPE_CHECKING:
    from selector.api.evidence import compare, evaluate
    from selector.api.selection import Selection
    from selector.api.selector import Selector
    from selector.corpus.corpus import Corpus

__version__ = "0.1.0"
__all__ = ["Corpus", "DataError", "Selection", "Selector", "SelectorError", "UsageError", "compare", "evaluate"]

# Imported on first use, so that `selector --help` does not wait for Numba.
_HOMES = {"Corpus": "corpus.corpus", "Selection": "api.selection", "Selector": "api.selector"}
_HOMES |= {"compare": "api.evidence", "evaluate": "api.evidence"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'selector' has no attribute '{name}'")
    return getattr(importlib.import_module(f"selector.{_HOMES[name]}"), name)
