"""The options that a model depends on, and how they lead to one."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from selector.api.model import Model
from selector.api.training import Trained, add_reranker, mix_targets
from selector.corpus.sources import File
from selector.encoders.static import find_static_model
from selector.errors import UsageError, check_range, flag
from selector.methods import make_methods, options_of
from selector.runners.excerpt import Excerpt, sample_limits
from selector.storage import LOCAL_FIELDS

FILE_OPTIONS = {"target_lm", "pool_lm", "tokenizer"}


@dataclass
class Recipe:
    method: str
    rerank: str | None
    shortlist: int | None
    seed: int
    sample_size: int | None
    options: dict[str, Any]  # the methods' own, as far as they were given

    def __post_init__(self) -> None:
        self.names = [self.method, self.rerank] if self.rerank else [self.method]
        self.methods = make_methods(self.names, self.options)
        check_range("shortlist", self.shortlist, 1)
        check_range("seed", self.seed, 0, 2**32 - 1)
        check_range("sample_size", self.sample_size, 2)
        if self.shortlist and not self.rerank:
            raise UsageError("--shortlist needs --rerank")

    @property
    def is_neural(self) -> bool:
        return any("encoder" in options_of(name) for name in self.names)

    def keywords(self) -> dict[str, Any]:
        """For a selector that fits the same model."""
        return {name: getattr(self, name) for name in ("method", "rerank", "seed", "sample_size")} | self.options

    def settings(self) -> dict[str, Any]:
        """With the defaults filled in."""
        settings = self.keywords()
        for name, method in zip(self.names, self.methods):
            settings |= {key: getattr(method, key) for key in options_of(name)}
        kept = {name: value for name, value in settings.items() if name not in LOCAL_FIELDS}
        return {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in kept.items()}

    def versions(self) -> dict[str, Any]:
        """What a work directory checks. Defaults may change between releases, so they are left out."""
        given = self.keywords()
        given |= {
            n: File(os.fspath(given[n])).version for n in given.keys() & FILE_OPTIONS if os.path.isfile(given[n] or "")
        }
        if "word_vectors" in given:
            given["word_vectors"] = [File(os.fspath(path)).version for path in find_static_model(given["word_vectors"])]
        return {flag(name): value for name, value in given.items() if name not in LOCAL_FIELDS}

    def sample_limits(self, targets: list[Excerpt]) -> tuple[int, int]:
        return sample_limits(self.methods[0], max(targets, key=len, default=None), self.sample_size)

    def train(
        self,
        targets: list[Excerpt],
        sample: Excerpt,
        general: Excerpt | None,
        share: Sequence[float] | None,
        workers: int,
    ) -> tuple[Model, Trained]:
        """Also returns the first method as trained for the last target."""
        models = []
        for target in list[Excerpt | None](targets) or [None]:
            first = Trained.of(self.methods[0], target, sample, general, self.seed, workers)
            first.warn_if_slow(1, f"--method blend --rerank {self.method} would run it on a shortlist only")
            model = first.model(self.settings())
            for method in self.methods[1:]:
                model, second = add_reranker(model, first, method, target, workers)
                part = min(self.shortlist / sample.population, 1) if self.shortlist else 0.1
                second.warn_if_slow(part, f"that is for a shortlist of {part:.1%} of the pool, which --shortlist sets")
            models.append(model)
        return mix_targets(models, [*map(float, share)], sample) if share and len(models) > 1 else models[0], first
