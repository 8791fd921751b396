"""A saved model as a function of Arrow columns, for DuckDB, Polars, Ray Data, Spark and the like."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any

from selector.api import Selector
from selector.corpus.corpus import Corpus
from selector.errors import DataError
from selector.files.fingerprints import fingerprints
from selector.files.paths import find_sources
from selector.files.urls import is_remote, local_path, without_secrets
from selector.formats.frames import as_column, pa
from selector.text.markup import MARKUPS

_loading = threading.Lock()  # an engine's threads all ask at once


def score_function(model: str | os.PathLike[str]) -> Callable[[Any], Any]:
    """Return a function from an Arrow column of texts to one of their scores. Workers must be able to open `model`."""
    return _function(model, "score")


def weight_function(model: str | os.PathLike[str]) -> Callable[[Any], Any]:
    """Do as `score_function` does, for weights. They are on the scale of the fit, so batches do not matter."""
    return _function(model, "weights")


def _function(model: str | os.PathLike[str], method: str) -> Callable[[Any], Any]:
    path = os.fspath(model) if is_remote(model) else os.path.abspath(local_path(model))
    fingerprint = _fingerprint(path)
    _loaded(path, fingerprint)  # so that a wrong file is refused here, and not by every worker
    return _ModelFunction(path, fingerprint, method)


class _ModelFunction:
    """Its pickle holds only the model's place and fingerprint."""

    def __init__(self, path: str, fingerprint: str | None, method: str) -> None:
        self._path, self._fingerprint, self.__name__ = path, fingerprint, method

    def __call__(self, texts):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN204 - engines act on annotations
        """A model of several targets gives a struct, with a field for each."""
        with _loading:
            selector = _loaded(self._path, self._fingerprint)
        column = as_column(texts)
        if pa.types.is_struct(column.type):
            pool = Corpus.of(column)
        else:  # in a table, since a bare column of texts that happen to name files would be refused
            pool = Corpus.of(pa.table({"text": column}), {"field": "text"})
        pool.reading.warned.update((markup.name, "") for markup in MARKUPS)  # or each batch would be searched for it
        numbers = getattr(selector, self.__name__)(pool)
        return pa.StructArray.from_arrays(list(numbers.T), selector.targets) if selector.targets else pa.array(numbers)


@functools.lru_cache(maxsize=8)
def _loaded(path: str, expected: str | None) -> Selector:
    if _fingerprint(path) != expected:
        raise DataError(f"{without_secrets(path)} is not the model that the function was made from; make it again")
    return Selector.load(path, workers=1)  # the engine fills the cores


def _fingerprint(path: str) -> str | None:
    return fingerprints(find_sources([path]))[0]
