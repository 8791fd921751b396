"""A fit from start to end: read the target, sample the pool, warn of mistakes, and train."""

import contextlib
import functools
import io
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from threadpoolctl import threadpool_limits

from selector import storage
from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import WHOLE_BYTES, Excerpt, Limits, sample_limits
from selector.errors import DataError, UsageError
from selector.files.compression import Decompressed, codec_of
from selector.files.paths import input_status, open_file
from selector.files.urls import without_secrets
from selector.formats.chunk import check_same_languages
from selector.indexes.fitting import train_on_index
from selector.indexes.pool import IndexedPool
from selector.keywords import Options
from selector.methods import DEFAULT_METHOD
from selector.model import unwanted
from selector.model.checks import warn_of_mistakes
from selector.model.inputs import Inputs
from selector.model.labels import Labelled, fit_labelled
from selector.model.languages import check_one_language, has_pairs, in_first_language
from selector.model.model import Model
from selector.model.preparing import as_plain_as, as_short_as, within_bounds, without_repeats
from selector.model.recipe import Recipe
from selector.model.teaching import Taught
from selector.model.training import Trained, add_reranker, mix_targets
from selector.model.weights import Flattening
from selector.scan.runner import Runner

CANDIDATES_PER_LESSON, BYTES_PER_LESSON = 30, 6000  # for each record that a teacher scores


@dataclass(frozen=True)
class Fit:
    """A model, and the text that it was trained on for as long as that is at hand."""

    model: Model
    files: list[os.stat_result] = field(default_factory=list)  # that it came from, and that no output may replace
    targets: list[Excerpt] = field(default_factory=list)
    trained: Trained | None = None  # the first method, for the last target
    again: Callable[[list[Excerpt]], "Fit"] | None = None  # fits other targets, with all else the same

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle leaves the text behind, as a model file does."""
        return Fit, (self.model, self.files)

    def __deepcopy__(self, memo: object) -> "Fit":
        return self

    @classmethod
    def load(cls, path: str | os.PathLike[str], local: Options) -> "Fit":
        name = without_secrets(os.fspath(path))
        with open_file(path) as file:
            data = file.read()
        codec = codec_of(data)
        if codec:
            data = Decompressed(io.BytesIO(data), codec, name).readall()
        model = storage.load(io.BytesIO(data), name, local)
        if not isinstance(model, Model):
            raise DataError(f"{name} is not a selector model; make one with `selector fit`")
        return cls(model, input_status(path))


def fit(recipe: Recipe, inputs: Inputs, runner: Runner, flattening: Flattening) -> Fit:
    """Fit a model, or take the one that the runner's work directory has from the same inputs."""
    if isinstance(inputs.pool, IndexedPool):
        trained, settings = train_on_index(recipe, inputs, inputs.pool, runner)
        return Fit(trained.model(dict(settings)).with_reading_of(inputs.pool), inputs.files(), trained=trained)
    if inputs.labelled:
        return _fit_to_labels(recipe, inputs, runner, flattening)
    check_inputs(recipe, inputs)
    files = inputs.files()
    targets, general, avoid = _read_texts(recipe, inputs)

    def fit_to(targets: list[Excerpt]) -> Fit:
        return fit_excerpts(recipe, targets, inputs.pool, runner, general, inputs.shares, avoid)

    def train() -> Fit:
        fitted = fit_to(targets)
        check_pairs(inputs)
        return fitted

    facts = functools.partial(facts_of, recipe, inputs, targets, general, avoid)
    found = saved_or_trained(train, facts, recipe, inputs, runner, flattening)
    return replace(found, files=files, targets=found.targets or targets, again=fit_to)


def _read_texts(recipe: Recipe, inputs: Inputs) -> tuple[list[Excerpt], Excerpt | None, Excerpt | None]:
    targets = [within_bounds(Excerpt.read(corpus, "target", recipe.seed), recipe) for corpus in inputs.targets]
    general = Excerpt.read(inputs.general, "general text", recipe.seed) if inputs.general else None
    avoid = Excerpt.read(inputs.avoid, unwanted.ROLE, recipe.seed) if inputs.avoid else None
    return targets, general, avoid


def _read_facts(recipe: Recipe, inputs: Inputs) -> dict[str, Any]:
    if inputs.labelled:
        return {"--labelled": Labelled.read(inputs.labelled, inputs.label_field, recipe).digest()}
    return facts_of(recipe, inputs, *_read_texts(recipe, inputs))


def saved_or_trained(
    train: Callable[[], Fit],
    facts: Callable[[], dict[str, Any]],
    recipe: Recipe,
    inputs: Inputs,
    runner: Runner,
    flattening: Flattening,
) -> Fit:
    """Take the model that the work directory has from the same facts, or train one and keep it there."""
    work_dir = runner.work_dir if inputs.pool else None
    known = facts() if work_dir else {}
    saved = work_dir.saved_model(known, lambda: _read_facts(recipe, inputs), recipe.options) if work_dir else None
    found = Fit(saved) if saved else train()
    model = found.model.with_reading_of(inputs.pool or inputs.general or inputs.labelled)
    if work_dir and not saved:
        work_dir.save_model(known, model.remembering(flattening))
    return replace(found, model=model)


def _fit_to_labels(recipe: Recipe, inputs: Inputs, runner: Runner, flattening: Flattening) -> Fit:
    assert inputs.labelled
    recipe = replace(recipe, method=DEFAULT_METHOD) if recipe.method == "labelled" else recipe  # of a loaded model
    if recipe.method != DEFAULT_METHOD or recipe.rerank or recipe.teacher:
        raise UsageError("--labelled has a model of its own; leave out --method, --rerank and --teacher")
    files, pool = inputs.files(), inputs.pool
    labelled = Labelled.read(inputs.labelled, inputs.label_field, recipe)

    def train() -> Fit:
        sample = None
        if pool:
            sample = Excerpt.read(pool, "pool", recipe.seed, sample_limits(recipe.methods()[0], None, None), runner)
            warn_of_mistakes([], sample, pool, recipe.methods()[0])
        return Fit(fit_labelled(recipe, labelled, sample, runner.workers))

    def facts() -> dict[str, Any]:
        return facts_of(recipe, inputs, [], None, None) | {"--labelled": labelled.digest()}

    return replace(saved_or_trained(train, facts, recipe, inputs, runner, flattening), files=files)


def check_inputs(recipe: Recipe, inputs: Inputs) -> None:
    if not inputs.targets and any(method.needs_target for method in recipe.methods()):
        raise UsageError("give a --target, or a --model that `selector fit` made")
    if recipe.teacher and inputs.general:
        raise UsageError("a --teacher scores the pool, so it cannot be combined with --general")
    if not (inputs.pool or inputs.general):
        raise UsageError("give a --pool, or pipe one in")


def check_pairs(inputs: Inputs) -> None:
    """Once the inputs have been read, check that those with pairs have the same languages."""
    corpora = filter(None, [*inputs.targets, inputs.pool, inputs.general, inputs.avoid])
    check_same_languages([format for corpus in corpora if has_pairs(corpus) for format in corpus.formats[:1]])


def facts_of(
    recipe: Recipe, inputs: Inputs, targets: Iterable[Excerpt], general: Excerpt | None, avoid: Excerpt | None
) -> dict[str, Any]:
    """Return what a work directory's model depends on."""
    assert inputs.pool
    marks = [(target.digest(), len(target)) for target in targets]
    facts: dict[str, Any] = {
        "the target": [digest for digest, _ in marks],
        "the number of the target's records": [records for _, records in marks],
        "the general text": general and general.digest(),
    }
    facts |= recipe.versions() | {"--share": inputs.shares} | inputs.pool.versions()
    if avoid:  # and else no such fact, as in the work directories of releases without --avoid
        facts["the text to avoid"] = [avoid.digest(), len(avoid)]
    return facts


def fit_excerpts(
    recipe: Recipe,
    targets: list[Excerpt],
    pool: Corpus | None,
    runner: Runner,
    general: Excerpt | None = None,
    shares: Sequence[float] | None = None,
    avoid: Excerpt | None = None,
    sample: Excerpt | None = None,
) -> Fit:
    """Fit a model to targets that are already in memory, as the pool's `sample` may be."""
    targets = [without_repeats(target) for target in targets]
    limits = sample_limits(recipe.methods()[0], max(targets, key=len, default=None), recipe.sample_size)
    sample = sample or (Excerpt.read(pool, "pool", recipe.seed, limits, runner) if pool else general)
    assert sample
    if avoid:
        unwanted.check_sides(avoid, sample, pool)
    if len(sample.sides) == 2 and targets and all(len(target.sides) == 1 for target in targets):
        check_one_language(targets, general, sample, pool)
        sample = in_first_language(sample)
        general, avoid = general and in_first_language(general), avoid and in_first_language(avoid)
    targets = [as_plain_as(target, sample, "target") for target in targets]
    general = general and as_plain_as(general, sample, "general text")
    avoid = avoid and unwanted.prepared(avoid, targets, sample)
    warn_of_mistakes(targets, sample, pool, recipe.methods()[0])

    candidates = _for_teacher(recipe, pool, runner, len(sample.sides))

    models = []
    for target in list[Excerpt | None](targets) or [None]:
        with rounding_alike(recipe):
            one = _fit_one(recipe, target, sample, general, avoid, candidates, runner.workers)
        models.append(one.model)
    model = mix_targets(models, list(map(float, shares)), sample) if shares and len(models) > 1 else models[0]
    return Fit(model, targets=targets, trained=one.trained)


def _for_teacher(recipe: Recipe, pool: Corpus | None, runner: Runner, languages: int) -> Excerpt | None:
    """Draw the records among which a teacher's are chosen. Few are wanted, so it takes many."""
    method = recipe.methods()[0]
    if not (pool and isinstance(method, Taught)):
        return None
    records = max(CANDIDATES_PER_LESSON * method.budget, method.sample_size)
    limits = Limits(records, max(WHOLE_BYTES, BYTES_PER_LESSON * method.budget))
    candidates = Excerpt.read(pool, "pool", recipe.seed, limits, runner)
    return replace(candidates, sides=candidates.sides[:languages])


def rounding_alike(recipe: Recipe) -> contextlib.AbstractContextManager[object]:
    """Keep BLAS on one thread. That limit is the whole process's, so a fit alone needs it as fits side by side do."""
    return threadpool_limits(1, "blas") if recipe.is_self_contained else contextlib.nullcontext()


def _fit_one(
    recipe: Recipe,
    target: Excerpt | None,
    sample: Excerpt,
    general: Excerpt | None,
    avoid: Excerpt | None,
    candidates: Excerpt | None,
    workers: int,
) -> Fit:
    method, *rerankers = recipe.methods()
    settings = recipe.settings()
    is_cut = recipe.is_self_contained and method.guards_against_junk  # others are as published, or know whole records
    pieces = as_short_as(target, sample) if target and is_cut else target
    first = Trained.of(method, pieces, sample, general, recipe.seed, workers, candidates)
    if avoid:
        contrasts = unwanted.fit_contrasts([method, *rerankers], first.sides, avoid, sample, general, workers)
        first = replace(first, contrasts=contrasts)
        settings["examples_to_avoid"] = len(avoid)
    first.warn_if_slow(1, f"--method blend --rerank {settings['method']} would run it on a shortlist only")
    model = first.model(settings, target.sides[0] if target else None)
    if rerankers:
        model, second = add_reranker(model, first, rerankers[0], target, workers)
        share = min(recipe.shortlist / sample.population, 1) if recipe.shortlist else 0.1
        second.warn_if_slow(share, f"that is for a shortlist of {share:.1%} of the pool, which --shortlist sets")
    return Fit(model, trained=first)
