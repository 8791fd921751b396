"""A fit from start to end: read the target, sample the pool, warn of mistakes, and train."""

import contextlib
import functools
import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from selector import storage
from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import WHOLE_BYTES, Excerpt, Limits
from selector.corpus.sampling import ALL
from selector.errors import DataError, UsageError
from selector.files.compression import Decompressed, codec_of
from selector.files.fingerprints import sha256
from selector.files.paths import input_status, open_file
from selector.files.urls import without_secrets
from selector.formats.chunk import check_same_languages
from selector.keywords import Options
from selector.methods import DEFAULT_METHOD
from selector.model import unwanted
from selector.model.checks import warn_of_mistakes
from selector.model.guidance import Guidance, corrected
from selector.model.inputs import Inputs, about
from selector.model.judging import Judging
from selector.model.labels import Labelled, fit_labelled
from selector.model.languages import check_one_language, has_pairs, in_first_language
from selector.model.model import Model, Panel
from selector.model.preparing import as_plain_as, as_short_as, within_bounds, without_repeats
from selector.model.query import Description, is_description
from selector.model.settings import FitSettings, sample_limits
from selector.model.teaching import Taught
from selector.model.training import Trained, add_reranker, mix_targets
from selector.progress import progress
from selector.threads import Executor, Threads

FITS_AT_ONCE = 4  # at most, with --each, since each holds some hundred megabytes
CANDIDATES_PER_LESSON, BYTES_PER_LESSON = 30, 6000  # for each record that a teacher or a judge is asked about


@dataclass(frozen=True)
class Fit:
    """A model, and the text that it was trained on for as long as that is at hand."""

    model: Model
    files: list[os.stat_result] = field(default_factory=list)  # that it came from, and that no output may replace
    targets: list[Excerpt] = field(default_factory=list)
    trained: Trained | None = None  # the first method, for the last target
    again: Callable[[list[Excerpt]], "Fit"] | None = None  # fits other targets, with all else the same
    judging: Judging | None = None
    provenance: dict[str, Any] | None = None  # as its file has it
    file: dict[str, Any] | None = None  # that file's name, size and fingerprint

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle leaves the text behind, as a model file does."""
        return functools.partial(Fit, provenance=self.provenance, file=self.file), (self.model, self.files)

    def __deepcopy__(self, memo: object) -> "Fit":
        return self

    @classmethod
    def load(cls, path: str | os.PathLike[str], local: Options) -> "Fit":
        name = without_secrets(os.fspath(path))
        with open_file(path) as file:
            data = file.read()
        stored = {"name": name, "bytes": len(data), "fingerprint": f"sha256:{sha256([data])}"}
        codec = codec_of(data)
        if codec:
            data = Decompressed(io.BytesIO(data), codec, name).readall()
        model, provenance = storage.load_with_provenance(io.BytesIO(data), name, local)
        if not isinstance(model, Model):
            raise DataError(f"{name} is not a selector model; make one with `selector fit`")
        return cls(model, input_status(path), provenance=provenance, file=stored)


@dataclass(frozen=True)
class Background:
    """What a target is fitted against."""

    pool: Corpus | None
    general: Excerpt | None = None
    avoid: Excerpt | None = None
    sample: Excerpt | None = None  # of the pool, if it has been drawn already
    candidates: Excerpt | None = None  # likewise
    guidance: Guidance = Guidance()


@dataclass(frozen=True)
class PendingFit:
    """The inputs have been read, and the long work is still to do. A work directory may spare it."""

    train: Callable[[], Fit]
    facts: Callable[[], dict[str, Any]]  # that the model depends on
    targets: list[Excerpt] = field(default_factory=list)
    again: Callable[[list[Excerpt]], Fit] | None = None
    judging: Judging | None = None


def prepare(settings: FitSettings, inputs: Inputs, executor: Executor) -> PendingFit:
    if inputs.labelled and not (inputs.targets or inputs.queries):
        return _prepare_for_labels(settings, inputs, executor)
    _check_inputs(settings, inputs)
    # With --each they are read one by one, and only their models are kept.
    targets = [] if inputs.names else [_read_target(corpus, settings) for corpus in inputs.targets]
    general = Excerpt.read(inputs.general, "general text", settings.seed) if inputs.general else None
    avoid = Excerpt.read(inputs.avoid, unwanted.ROLE, settings.seed) if inputs.avoid else None
    background = Background(inputs.pool, general, avoid, None, inputs.candidates, Guidance.read(settings, inputs))

    def fit_to(targets: list[Excerpt]) -> Fit:
        return fit_targets(settings, targets, background, executor, inputs.shares)

    def train() -> Fit:
        fitted = _fit_each(settings, inputs, background, executor) if inputs.names else fit_to(targets)
        _check_pairs(inputs)
        return fitted

    def facts() -> dict[str, Any]:
        if not inputs.names:
            return _facts(settings, inputs, targets, background)
        each = (target for _, target in _named_targets(inputs, settings))
        return _facts(settings, inputs, each, background) | {"--each": inputs.names}

    return PendingFit(train, facts, targets, None if inputs.names else fit_to, background.guidance.judging)


def _read_target(corpus: Corpus, settings: FitSettings) -> Excerpt:
    return within_bounds(Excerpt.read(corpus, "target", settings.seed), settings)


def _named_targets(inputs: Inputs, settings: FitSettings) -> Iterator[tuple[str, Excerpt]]:
    for name, corpus in zip(inputs.names, inputs.targets):
        with about(name):
            target = _read_target(corpus, settings)
        yield name, target


def _prepare_for_labels(settings: FitSettings, inputs: Inputs, executor: Executor) -> PendingFit:
    assert inputs.labelled
    settings = (
        replace(settings, method=DEFAULT_METHOD) if settings.method == "labelled" else settings
    )  # of a loaded model
    if settings.method != DEFAULT_METHOD or settings.rerank or settings.teacher:
        raise UsageError("--labelled has a model of its own; leave out --method, --rerank and --teacher")
    pool = inputs.pool
    labelled = Labelled.read(inputs.labelled, inputs.label_field, settings)

    def train() -> Fit:
        sample = None
        if pool:
            sample = Excerpt.read(
                pool, "pool", settings.seed, sample_limits(settings.methods()[0], None, None), executor
            )
            warn_of_mistakes([], sample, pool, settings.methods()[0])
        return Fit(fit_labelled(settings, labelled, sample, executor.workers))

    def facts() -> dict[str, Any]:
        return _facts(settings, inputs, [], Background(pool)) | {"--labelled": labelled.digest()}

    return PendingFit(train, facts)


def _check_inputs(settings: FitSettings, inputs: Inputs) -> None:
    if not (inputs.targets or inputs.queries) and any(method.needs_target for method in settings.methods()):
        raise UsageError("give a --target or a --query, or a --model that `selector fit` made")
    if settings.teacher and inputs.general:
        raise UsageError("a --teacher scores the pool, so it cannot be combined with --general")
    if not (inputs.pool or inputs.general):
        raise UsageError("give a --pool, or pipe one in")


def _check_pairs(inputs: Inputs) -> None:
    """Check that the inputs with pairs have the same languages."""
    corpora = list(filter(None, [*inputs.targets, inputs.pool, inputs.general, inputs.avoid]))
    if any(corpus.reading.pair_field is None and has_pairs(corpus) for corpus in corpora):  # or all were named
        check_same_languages([format for corpus in corpora if has_pairs(corpus) for format in corpus.formats[:1]])


def _facts(settings: FitSettings, inputs: Inputs, targets: Iterable[Excerpt], background: Background) -> dict[str, Any]:
    assert inputs.pool
    general, avoid = background.general, background.avoid
    marks = [(target.digest(), len(target)) for target in targets]
    facts: dict[str, Any] = {
        "the target": [digest for digest, _ in marks],
        "the number of the target's records": [records for _, records in marks],
        "the general text": general and general.digest(),
    }
    facts |= settings.versions() | {"--share": inputs.shares} | inputs.pool.versions()
    if avoid:  # and else no such fact, as in the work directories of releases without --avoid
        facts["the text to avoid"] = [avoid.digest(), len(avoid)]
    return facts | background.guidance.versions()


def _fit_each(settings: FitSettings, inputs: Inputs, background: Background, executor: Executor) -> Fit:
    """Fit a model for each target, as a run with that target alone would."""
    at_once = min(executor.workers, len(inputs.targets), FITS_AT_ONCE) if settings.is_self_contained else 1
    threads_of_one = Threads(-(-executor.workers // at_once))

    @functools.lru_cache(maxsize=2)
    def sample(pool: Corpus, limits: Limits) -> Excerpt:
        """All targets have the same sample, but for those so large that they need a larger one."""
        return Excerpt.read(pool, "pool", settings.seed, limits, executor)

    def jobs() -> Iterator[tuple[str, Excerpt, Excerpt | None]]:
        for name, target in _named_targets(inputs, settings):
            limits = sample_limits(settings.methods()[0], without_repeats(target), settings.sample_size)
            yield name, target, sample(inputs.pool, limits) if inputs.pool else None

    def own(excerpt: Excerpt | None) -> Excerpt | None:
        """What is worked out from a text stays with it, and a tokeniser that is trained for each would pile up."""
        return excerpt.take(np.arange(len(excerpt))) if excerpt and not settings.is_self_contained else excerpt

    def fit_one(name: str, target: Excerpt, sampled: Excerpt | None) -> Model:
        its_own = Background(inputs.pool, own(background.general), own(background.avoid), own(sampled))
        with about(name):
            return fit_targets(settings, [target], its_own, threads_of_one).model

    models = []
    # A fit that ends must not lift the limit that another still counts on.
    with _rounding_alike(settings), progress("fitting", len(inputs.names), "") as advance:
        for model in Threads(at_once).map(fit_one, jobs()):
            models.append(model.with_reading_of(inputs.pool or inputs.general))
            advance(1)
    return Fit(Model.blank(models[0].settings | {"each": inputs.names}, Panel(models, inputs.names)))


def fit_targets(
    settings: FitSettings,
    targets: list[Excerpt],
    background: Background,
    executor: Executor,
    shares: Sequence[float] | None = None,
) -> Fit:
    """Fit a model to targets that are already in memory."""
    pool, general, avoid, sample = background.pool, background.general, background.avoid, background.sample
    targets = [without_repeats(target) for target in targets]
    limits = sample_limits(settings.methods()[0], max(targets, key=len, default=None), settings.sample_size)
    sample = sample or (Excerpt.read(pool, "pool", settings.seed, limits, executor) if pool else general)
    assert sample
    if avoid:
        unwanted.check_sides(avoid, sample, pool)
    if background.guidance and any(len(target.sides) == 2 for target in targets):
        raise UsageError("--query, --labelled and --judge are for one language; name it with --target-field")
    if len(sample.sides) == 2 and (targets or background.guidance) and all(len(each.sides) == 1 for each in targets):
        check_one_language(targets, general, sample, pool)
        sample = in_first_language(sample)
        general, avoid = general and in_first_language(general), avoid and in_first_language(avoid)
    targets = [as_plain_as(target, sample, "target") for target in targets]
    general = general and as_plain_as(general, sample, "general text")
    avoid = avoid and unwanted.prepared(avoid, targets, sample)
    warn_of_mistakes(targets, sample, pool, settings.methods()[0])

    candidates = background.candidates
    if pool and not candidates and (settings.teacher or background.guidance.needs_candidates(targets, settings)):
        candidates = draw_candidates(pool, _lessons(settings, background.guidance), settings, executor)
    candidates = replace(candidates, sides=candidates.sides[: len(sample.sides)]) if candidates else sample

    models, prepared = [], Background(pool, general, avoid, sample, candidates, background.guidance)
    for target in list[Excerpt | None](targets) or [None]:
        with _rounding_alike(settings):
            one = _fit_one(settings, target, prepared, executor.workers)
        models.append(one.model)
    model = mix_targets(models, list(map(float, shares)), sample) if shares and len(models) > 1 else models[0]
    return Fit(model, targets=targets, trained=one.trained)


def _lessons(settings: FitSettings, guidance: Guidance) -> int:
    """How many records a teacher or a judge is asked about."""
    method = settings.methods()[0]
    return method.budget if isinstance(method, Taught) else guidance.judging.budget if guidance.judging else 0


def draw_candidates(pool: Corpus, lessons: int, settings: FitSettings, executor: Executor) -> Excerpt:
    """Draw the records among which to look for wanted ones. Few are, so it takes many."""
    records = max(CANDIDATES_PER_LESSON * lessons, settings.methods()[0].sample_size)
    limits = Limits(records, max(WHOLE_BYTES, BYTES_PER_LESSON * lessons))
    whole_texts = limits._replace(bytes_of_each=ALL)  # for a reader
    return Excerpt.read(pool, "pool", settings.seed, limits if settings.teacher else whole_texts, executor)


def _rounding_alike(settings: FitSettings) -> contextlib.AbstractContextManager[object]:
    """Keep BLAS on one thread. That limit is the whole process's, so a fit alone needs it as fits side by side do."""
    return threadpool_limits(1, "blas") if settings.is_self_contained else contextlib.nullcontext()


def _fit_one(settings: FitSettings, target: Excerpt | None, background: Background, workers: int) -> Fit:
    sample, candidates, general, avoid = background.sample, background.candidates, background.general, background.avoid
    assert sample and candidates
    method, *rerankers = settings.methods()
    remembered, guidance = settings.remembered() | background.guidance.remembered(), background.guidance
    if target and is_description(target, settings):
        guidance = replace(guidance, queries=guidance.queries + target.sides[0].strings.texts())
        target = None
    is_cut = settings.is_self_contained and method.guards_against_junk  # others are as published, or know whole records
    pieces = as_short_as(target, sample) if target and is_cut else target

    if guidance.queries:
        description = Description.of(guidance.queries, sample, candidates, len(pieces or ()), settings, workers)
        first = description.trained(method, pieces, sample, general, settings.seed, workers)
        target, remembered["stand_ins"] = description.before(target), len(description.stand_ins)
    else:
        first = Trained.of(method, pieces, sample, general, settings.seed, workers, candidates)
    if guidance.labelled or guidance.judging:
        first = corrected(first, first.model(remembered), guidance, candidates, settings, workers)
    first = first.finished()

    if avoid:
        contrasts = unwanted.fit_contrasts([method, *rerankers], first.sides, avoid, sample, general, workers)
        first = replace(first, contrasts=contrasts)
        remembered["examples_to_avoid"] = len(avoid)
    first.warn_if_slow(1, f"--method blend --rerank {remembered['method']} would run it on a shortlist only")
    model = first.model(remembered, target.sides[0] if target else None)
    if rerankers:
        model, second = add_reranker(model, first, rerankers[0], target, workers)
        share = min(settings.shortlist / sample.population, 1) if settings.shortlist else 0.1
        second.warn_if_slow(share, f"that is for a shortlist of {share:.1%} of the pool, which --shortlist sets")
    return Fit(model, trained=first)
