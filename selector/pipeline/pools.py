"""How a selector opens the pools that it is given."""

import os
from dataclasses import dataclass
from typing import Any

from selector.corpus.corpus import Corpus
from selector.indexes.store import IndexedPool
from selector.keywords import Options, pick
from selector.model.model import Model
from selector.options import PassageOptions, PoolOptions, TargetReadingOptions
from selector.pipeline.plan import open_corpora
from selector.strategies.base import check_apart

FIELDS = ("field", "pair_field")
SHAPING = ("pair_field", "passages", "keep")


@dataclass(frozen=True)
class Opened:
    data: Any
    options: dict[str, Any]
    corpus: Corpus

    def is_of(self, data: Any) -> bool:
        return _is_same(data, self.data)

    def may_be_pickled(self) -> bool:
        sources = (part.source for side in self.corpus.sides for part in side.parts)
        return self.corpus.is_files and not any(source.has_secret for source in sources)

    def kept(self, data: Any) -> Any:
        """Return the copy of a pipe or an iterator that was read as one of these sides, and else the data itself."""
        for given, side in zip((self.data, self.options.get("pool_pair")), self.corpus.sides):
            if side.is_one_shot and _is_same(data, given) and not isinstance(data, Corpus | None):
                return side
        return data


class Pools:
    """A pool's options are the call's, then a `Corpus`'s own, then those given to `fit`, then the constructor's."""

    def __init__(self, defaults: Options, last: Opened | None = None, loaded: Model | None = None) -> None:
        self.defaults = dict(defaults)
        self._fields = loaded.fields_unless(defaults) if loaded else {}  # of the fit's pool; they hold for all pools
        self._passages = loaded.passages if loaded else None
        self._target_options: dict[str, Any] = {}
        self._fitted: Opened | None = None  # its other options hold for it alone
        self._last = last  # a pipe or an iterator lives on in its copy

    def __getstate__(self) -> dict[str, Any]:
        """Texts stay behind, and so do URLs with secrets."""
        fitted = self._fitted if self._fitted and self._fitted.may_be_pickled() else None
        return vars(self) | {"_fitted": fitted, "_last": None}

    @property
    def shapes_texts(self) -> bool:
        """Whether a list of strings may be read as anything but those strings."""
        if self._passages:
            return True
        told = self.defaults | self._fields
        is_fitted_on_texts = bool(self._fitted and self._fitted.options and not self._fitted.corpus.sources)
        return is_fitted_on_texts or not isinstance(told.get("field", ""), str) or not told.keys().isdisjoint(SHAPING)

    def without_fit(self) -> "Pools":
        return Pools(self.defaults, self._last)

    def open_for_fit(self, data: Any, options: Options) -> Corpus:
        """Options that a `Corpus` sets itself are left alone here, since the call's may be meant for the target."""
        own = data.options if isinstance(data, Corpus) else {}
        told = pick(options, PoolOptions) | own
        corpus = self.open(data, told)
        self._fields = {name: told[name] for name in FIELDS if name in told and name in corpus.options}
        self._target_options = pick(options, TargetReadingOptions)
        self._fitted = Opened(data, told, corpus)
        return corpus

    def open(self, data: Any, options: Options) -> Corpus:
        of_fit = self._fitted.options if self._fitted and self._fitted.is_of(data) else {}
        if self._fitted and isinstance(self._fitted.corpus, IndexedPool) and self._fitted.corpus.is_named_by(data):
            of_fit = self._fitted.options
        if "index" in of_fit or "index" in options:
            return open_indexed(data, self.defaults | of_fit | pick(options, PoolOptions))
        cutting = self.defaults | of_fit | pick(options, PassageOptions)
        corpus = self._open(data, options).where(options.get("where", of_fit.get("where")))
        return corpus.with_passages(cutting, None if "use_scores" in options else self._passages)

    def _open(self, data: Any, options: Options) -> Corpus:
        told = pick(options, PoolOptions)
        of_fit = self._fitted.options if self._fitted and self._fitted.is_of(data) else self._fields
        if "pool_pair" in told and of_fit is self._fields:
            of_fit = {name: value for name, value in of_fit.items() if name != "pair_field"}
        merged = self.defaults | of_fit | told
        given: list[Any] = [data, merged.get("pool_pair")]
        first, pair = map(self._last.kept, given) if self._last else given
        corpus = Corpus.of(first, merged, pair).changed(told)
        if self._last and self._last.is_of(data):
            corpus.reading.warned.update(self._last.corpus.reading.warned)
        self._last = Opened(data, merged, corpus)
        return corpus

    def open_others(self, options: Options) -> dict[str, Corpus]:
        """Open a selection's test set and the like. They are read as the target was, unless the call says otherwise."""
        return open_corpora(options, self.defaults | self._target_options | pick(options, TargetReadingOptions))


def open_indexed(data: Any, options: Options) -> Corpus:
    check_apart(options, "index", "where")
    return IndexedPool.open(data, options)


def _is_same(data: Any, other: Any) -> bool:
    return data is other or (isinstance(data, str | os.PathLike) and type(data) is type(other) and data == other)
