"""Fit once, then score, weigh or select."""

import dataclasses
import functools
import io
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from selector import storage
from selector.amounts import read_count
from selector.api.choosing import Choice, Chooser
from selector.api.excerpt import Excerpt, sample_limits
from selector.api.mistakes import warn_of_mistakes
from selector.api.model import Model
from selector.api.selection import Selection
from selector.api.training import Trained, add_reranker
from selector.corpus.compression import Decompressed, codec_of
from selector.corpus.corpus import Corpus, Data
from selector.corpus.outputs import Destination, Outputs
from selector.corpus.reading import READING_OPTIONS, Fields, for_target
from selector.errors import DataError, UsageError, check_range, flag
from selector.methods import DEFAULT_METHOD, make_methods, options_of
from selector.methods.export import export_arpa
from selector.progress import log
from selector.selection.rows import column
from selector.threads import usable_cores
from selector.weighting.flattening import Scale, fix_scale

CHOICE_OPTIONS = {field.name for field in dataclasses.fields(Choice)}


class Selector:
    """Scores pool records by their closeness to a target.

    >>> s = Selector("ce-diff").fit("tweets.txt", "pool.txt")
    >>> s.select("pool.txt", k=1000).write("subset.txt", weights="weights.txt")

    A `str` or `Path` is a path, a list of `Path` is files, any other iterable is texts, and a `Corpus` is files with
    options for reading them. Keywords are the command line's options. The method's go to the constructor; those for
    reading go there too, or to each call.
    """

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        *,
        seed: int = 0,
        workers: int | None = None,
        min_ess: float = 0.5,
        sample_size: int | str | None = None,
        rerank: str | None = None,
        shortlist: int | str | None = None,
        **options: Any,
    ) -> None:
        self._reading = pop_options(options, READING_OPTIONS)
        self._names = [method, rerank] if rerank else [method]
        self._methods = make_methods(self._names, options)
        self.shortlist = None if shortlist is None else read_count(shortlist)
        check_range("shortlist", self.shortlist, 1)
        if self.shortlist and not rerank:
            raise UsageError("--shortlist needs --rerank")
        self._sample_size = None if sample_size is None else read_count(sample_size)
        check_range("seed", seed, 0, 2**32 - 1)
        check_range("workers", workers, 1, 1024)
        check_range("min_ess", min_ess, 0, 1)
        check_range("sample_size", self._sample_size, 2)
        self.method, self.seed, self.workers, self.min_ess = method, seed, workers or usable_cores(), min_ess
        self._fitted: Model | None = None
        self._trained: Trained | None = None
        self._inputs: list[os.stat_result] = []
        self._last_pool: tuple[Any, dict[str, Any], Corpus] | None = None

    def fit(
        self,
        target: Data | Corpus | None,
        pool: Data | Corpus | None = None,
        *,
        general: Data | Corpus | None = None,
        target_pair: Data | None = None,
        pool_pair: Data | None = None,
        general_pair: Data | None = None,
        target_field: Fields = None,
        **reading: Any,
    ) -> "Selector":
        """Learn from the target and a sample of the pool, or from `general` in place of that sample."""
        if target is None and any(method.needs_target for method in self._methods):
            raise UsageError("give a --target, or a --model that `selector fit` made")
        if pool is None and general is None:
            raise UsageError("give a --pool, or pipe one in")
        options = self._reading | reading
        own = for_target(options, target_field)
        target_corpus = None if target is None else Corpus.of(target, pair=target_pair, **own)
        general_corpus = None if general is None else Corpus.of(general, pair=general_pair, **options)
        pool_corpus = None if pool is None else self._pool(pool, reading | {"pool_pair": pool_pair})
        corpora = filter(None, (target_corpus, general_corpus, pool_corpus))
        self._inputs = [file for corpus in corpora for file in corpus.files]

        wanted = Excerpt.read(target_corpus, "target", self.seed) if target_corpus else None
        given = Excerpt.read(general_corpus, "general text", self.seed) if general_corpus else None
        limits = sample_limits(self._methods[0], wanted, self._sample_size)
        sample = Excerpt.read(pool_corpus, "pool", self.seed, *limits) if pool_corpus else given
        assert sample
        warn_of_mistakes(wanted, sample, pool_corpus)
        return self._fit(wanted, sample, given)

    def _fit(self, target: Excerpt | None, sample: Excerpt, general: Excerpt | None = None) -> "Selector":
        first = self._trained = Trained.of(self._methods[0], target, sample, general, self.seed, self.workers)
        first.warn_if_slow(1, f"--method blend --rerank {self.method} would run it on a shortlist only")
        self._fitted = first.model(self._settings())
        for method in self._methods[1:]:
            self._fitted, second = add_reranker(self._fitted, first, method, target, self.workers)
            share = min(self.shortlist / sample.population, 1) if self.shortlist else 0.1
            second.warn_if_slow(share, f"that is for a shortlist of {share:.1%} of the pool, which --shortlist sets")
        return self

    def score(self, pool: Data | Corpus, **reading: Any) -> np.ndarray:
        """One score per record. Higher is closer to the target; a record without tokens gets -inf."""
        return column(self._chooser(self._pool(pool, reading)).scan(), "score", np.float32)

    def weights(self, pool: Data | Corpus, **reading: Any) -> np.ndarray:
        """One β per record, on the scale fixed at `fit`: its mean over the pool sample is 1."""
        chooser = self._chooser(self._pool(pool, reading))
        return self._scale(chooser.model).weights(column(chooser.scan(), "score", np.float32))

    def select(self, pool: Data | Corpus, k: int | str | None = None, **options: Any) -> Selection:
        """The best records, within one budget: `k`, `fraction`, `tokens` or `threshold`.

        With none, the automatic cut-off decides. The selection's weights have mean 1 over the selected records.
        """
        choice = Choice(k, **pop_options(options, CHOICE_OPTIONS))
        return self._select(self._pool(pool, options), choice, fixed_scale=False)._finish()

    def save(self, path: Destination) -> None:
        with Outputs(self._inputs) as outputs:
            buffer = io.BytesIO()  # a zip is written differently where it cannot seek
            storage.dump(
                dataclasses.replace(self._model, settings=self._model.settings | {"min_ess": self.min_ess}), buffer
            )
            outputs.open(path).write(buffer.getbuffer())

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> "Selector":
        """`options` may change what does not affect scores, such as `workers` and `min_ess`."""
        data = Path(path).read_bytes()
        if codec := codec_of(data):
            data = Decompressed(io.BytesIO(data), codec, os.fspath(path)).readall()
        model = storage.load(io.BytesIO(data), os.fspath(path), options)
        if not isinstance(model, Model):
            raise DataError(f"{path} is not a selector model; make one with `selector fit`")
        for name in (
            options.keys() - READING_OPTIONS - {"workers", "min_ess", "seed", "shortlist"} - storage.LOCAL_FIELDS
        ):
            raise UsageError(f"{flag(name)} was fixed when {path} was fitted; leave it out, or fit again")
        kept = {name: model.settings[name] for name in ("method", "rerank", "seed", "min_ess")}
        loaded = cls(**kept | {name: value for name, value in options.items() if name not in storage.LOCAL_FIELDS})
        loaded._fitted, loaded._inputs = model, [os.stat(path)]
        return loaded

    def export_arpa(self, folder: str | os.PathLike[str]) -> None:
        """Write the language models of a newly fitted `ce-diff` or `ce` as target.arpa and pool.arpa."""
        if not self._trained:
            raise UsageError("language models can be exported only right after fitting")
        with Outputs(self._inputs) as outputs:
            export_arpa(self._trained.sides, Path(folder), outputs)

    # The command line streams through the methods below, where the public ones would collect arrays.

    @property
    def _model(self) -> Model:
        if not self._fitted:
            raise UsageError("the selector is not fitted yet; call fit(target, pool) or Selector.load(path)")
        return self._fitted

    def _settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {
            "method": self.method,
            "rerank": next(iter(self._names[1:]), None),
            "seed": self.seed,
        }
        settings |= {"min_ess": self.min_ess, "sample_size": self._sample_size}
        for name, method in zip(self._names, self._methods):
            settings |= {key: getattr(method, key) for key in options_of(name) if key not in storage.LOCAL_FIELDS}
        return {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in settings.items()}

    def _pool(self, data: Data | Corpus, options: dict[str, Any]) -> Corpus:
        """A pool that is passed again keeps its options, and its copy on disk if it was a pipe or an iterator."""
        options = {name: value for name, value in options.items() if value is not None}
        for name in options.keys() - READING_OPTIONS - {"pool_pair"}:
            raise UsageError(f"there is no option '{name}' here; check its spelling")
        last, last_options, earlier = self._last_pool or (None, {}, None)
        if not (data is last or (isinstance(data, str | os.PathLike) and type(last) is type(data) and data == last)):
            last_options, earlier = {}, None
        if earlier and earlier.is_one_shot:
            return earlier
        options = last_options | options
        reading = self._reading | options
        corpus = Corpus.of(data, pair=reading.pop("pool_pair", None), **reading)
        corpus.reading.warned |= earlier.reading.warned if earlier else set()
        self._last_pool = data, options, corpus
        return corpus

    def _chooser(self, pool: Corpus, choice: Choice | None = None) -> Chooser:
        return Chooser(self._model, pool, choice or Choice(), self.workers, self.shortlist)

    def _scale(self, model: Model, scores: Callable[[], Iterable[np.ndarray]] | None = None) -> Scale:
        """Over these scores, or else over the sample."""
        if not len(model.target_scores):
            log.warning("β needs at least two different target records to hold out; all weights are equal")
        return fix_scale(model.calibration, scores or (lambda: [model.sample_scores]), self.min_ess)

    def _select(self, pool: Corpus, choice: Choice, fixed_scale: bool) -> Selection:
        chooser = self._chooser(pool, choice)
        scale = functools.partial(self._scale, chooser.model)
        return Selection(chooser.chosen(), pool, scale, fixed_scale, chooser.facts, self._inputs + pool.files)


def pop_options(options: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: options.pop(name) for name in names & options.keys()}
