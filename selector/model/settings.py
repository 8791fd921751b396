"""The options that a model depends on."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from selector import storage
from selector.corpus.excerpt import Excerpt, Limits
from selector.encoders.static import DEFAULT_VECTORS, StaticModel, find_static_model, load_static_model
from selector.errors import UsageError, check_range, flag
from selector.files.sources import File
from selector.keywords import Options, pick, read_count
from selector.methods import DEFAULT_METHOD
from selector.methods.base import Method
from selector.methods.registry import make_methods, name_of, options_of
from selector.model.teaching import DEFAULT_BUDGET, Taught
from selector.options import AnyMethod, MethodOptions
from selector.storage import LOCAL_FIELDS

FILE_OPTIONS = ("target_lm", "pool_lm", "tokenizer")
COUNTS = ("shortlist", "sample_size", "teacher_budget")
SELF_CONTAINED = ("blend", "classifier", "ce-diff", "ce")
STUDENTS = ("blend", "classifier")
MIN_SAMPLE_BYTES = 1 << 20
TEACHER_BUDGETS, JUDGE_BUDGETS = (50, 1_000_000), (10, 50_000)


@dataclass(frozen=True)
class FitSettings:
    options: dict[str, Any]  # the methods' own, as far as they were given
    method: AnyMethod = DEFAULT_METHOD
    rerank: AnyMethod | None = None
    shortlist: int | None = None
    seed: int = 0
    sample_size: int | None = None
    teacher: AnyMethod | None = None
    teacher_budget: int | None = None
    judge: str | None = None
    judge_model: str | None = None
    checks_subset: bool = False  # with part of the judge's budget

    @classmethod
    def asked(cls, options: Options) -> "FitSettings":
        given = pick(options, cls)
        given |= {name: read_count(given[name]) for name in COUNTS if name in given}
        has_index = "index" in options
        if has_index:
            given.setdefault("method", "bert-cosine")
        settings = cls(pick(options, MethodOptions), **given)
        check_range("shortlist", settings.shortlist, 1)
        check_range("seed", settings.seed, 0, 2**32 - 1)
        check_range("sample_size", settings.sample_size, 2)
        if settings.shortlist and not settings.rerank:
            raise UsageError("--shortlist needs --rerank")
        check_range("teacher_budget", settings.teacher_budget, *(JUDGE_BUDGETS if settings.judge else TEACHER_BUDGETS))
        if settings.teacher_budget and not (settings.teacher or settings.judge):
            raise UsageError("--teacher-budget needs --teacher or --judge")
        if settings.judge_model is not None and settings.judge is None:
            raise UsageError("--judge-model needs --judge with a URL")
        if settings.teacher and has_index:
            raise UsageError("--teacher and --index cannot be combined")
        if settings.teacher and settings.method not in STUDENTS:
            raise UsageError(
                f"--teacher teaches {' or '.join(STUDENTS)}, not {name_of(settings.method)}; leave out --method"
            )
        return settings

    @property
    def _given(self) -> list[AnyMethod]:
        return list(filter(None, [self.method, self.rerank, self.teacher]))

    def methods(self) -> list[Method]:
        """Make the first method, and then the reranking one if there is one."""
        methods = make_methods(self._given, self.options)
        if not self.teacher:
            return methods
        student, *rerankers, teacher = methods
        return [Taught(student, teacher, self.teacher_budget or DEFAULT_BUDGET), *rerankers]

    def static_model(self) -> StaticModel:
        return load_static_model(self.options.get("word_vectors", DEFAULT_VECTORS))

    @property
    def is_self_contained(self) -> bool:
        """Whether several fits can run at once. Other libraries' trainers may seed a generator that they all share."""
        has_default_tokens = self.options.get("tokenizer", "default") == "default"
        return self.method in SELF_CONTAINED and len(self._given) == 1 and has_default_tokens

    def remembered(self) -> dict[str, Any]:
        """Return what a model remembers of them, with the defaults filled in."""
        settings = self._keywords(name_of)
        for given, method in zip(self._given, make_methods(self._given, self.options)):
            settings |= {name: getattr(method, name) for name in options_of(given)}
        names = sorted(settings.keys() - LOCAL_FIELDS, key=lambda name: (name != "method", name))  # however given
        kept = {name: settings[name] for name in names}
        return {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in kept.items()}

    def versions(self) -> dict[str, Any]:
        """Return what a work directory checks. Defaults may change between releases, so they are left out."""
        given = self._keywords(_version_of)
        for name in FILE_OPTIONS:
            if os.path.isfile(given.get(name, "")):
                given[name] = File(os.fspath(given[name])).version
        if "word_vectors" in given:
            given["word_vectors"] = [File(os.fspath(path)).version for path in find_static_model(given["word_vectors"])]
        return {flag(name): value for name, value in given.items() if name not in LOCAL_FIELDS}

    def _keywords(self, spell: Callable[[AnyMethod], str]) -> dict[str, Any]:
        methods: dict[str, Any] = {"method": spell(self.method), "rerank": self.rerank and spell(self.rerank)}
        if self.teacher:  # and else no such keys, as in the work directories of releases without it
            methods |= {"teacher": spell(self.teacher), "teacher_budget": self.teacher_budget or DEFAULT_BUDGET}
        return methods | {"seed": self.seed, "sample_size": self.sample_size} | self.options


def sample_limits(method: Method, target: Excerpt | None, sample_size: int | None) -> Limits:
    """Size the pool's sample. By default each half is at least as large as the target, within the method's bound."""
    records = sample_size or max(method.sample_size, 2 * len(target or ()))
    nbytes = max(records * method.bytes_per_record, 2 * target.nbytes if target else 0, MIN_SAMPLE_BYTES)
    if method.most_bytes and target and not sample_size:
        usual, left = method.sample_size * method.bytes_per_record, 2 * method.most_bytes - target.nbytes
        nbytes = min(nbytes, max(usual, method.most_bytes, left))
    return Limits(records, nbytes)


def _version_of(method: AnyMethod) -> str:
    if isinstance(method, str):
        return method
    return storage.digest(method) if storage.is_storable(method) else repr(method)
