"""Choose and weigh training text by its closeness to a target."""

from typing import TYPE_CHECKING

from selector.errors import DataError, SelectorError, UsageError
from selector.lazy import importer

if TYPE_CHECKING:
    from selector.api.adapting import adapt
    from selector.api.evidence import compare, evaluate
    from selector.api.selection import Selection
    from selector.api.selector import Selector
    from selector.corpus.corpus import Corpus

__version__ = "0.1.0"
__all__ = [
    "Corpus",
    "DataError",
    "Selection",
    "Selector",
    "SelectorError",
    "UsageError",
    "adapt",
    "compare",
    "evaluate",
]

__getattr__ = importer(
    __name__,
    {
        "api.adapting": "adapt",
        "api.evidence": "compare evaluate",
        "api.selection": "Selection",
        "api.selector": "Selector",
        "corpus.corpus": "Corpus",
    },
)
