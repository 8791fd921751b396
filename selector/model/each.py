"""Fit a model for each target, as a run with that target alone would."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import Excerpt, Limits, sample_limits
from selector.model import unwanted
from selector.model.fit import (
    Fit,
    check_inputs,
    check_pairs,
    facts_of,
    fit_excerpts,
    rounding_alike,
    saved_or_trained,
)
from selector.model.inputs import Inputs
from selector.model.model import Model, Panel
from selector.model.preparing import within_bounds, without_repeats
from selector.model.recipe import Recipe
from selector.model.targets import about
from selector.model.weights import Flattening
from selector.progress import progress
from selector.scan.runner import Runner
from selector.threads import ordered_map

FITS_AT_ONCE = 4  # at most, since each holds some hundred megabytes


def fit_each(recipe: Recipe, inputs: Inputs, runner: Runner, flattening: Flattening) -> Fit:
    """Only the models are kept, and not the text that they were trained on."""
    check_inputs(recipe, inputs)
    files = inputs.files()
    general = Excerpt.read(inputs.general, "general text", recipe.seed) if inputs.general else None
    avoid = Excerpt.read(inputs.avoid, unwanted.ROLE, recipe.seed) if inputs.avoid else None

    def train() -> Fit:
        return Fit(_train(recipe, inputs, runner, general, avoid))

    def facts() -> dict[str, Any]:
        targets = (target for _, target in _targets(inputs, recipe))
        return facts_of(recipe, inputs, targets, general, avoid) | {"--each": inputs.names}

    return Fit(saved_or_trained(train, facts, recipe, inputs, runner, flattening).model, files)


def _targets(inputs: Inputs, recipe: Recipe) -> Iterator[tuple[str, Excerpt]]:
    for name, corpus in zip(inputs.names, inputs.targets):
        with about(name):
            target = within_bounds(Excerpt.read(corpus, "target", recipe.seed), recipe)
        yield name, target


def _train(recipe: Recipe, inputs: Inputs, runner: Runner, general: Excerpt | None, avoid: Excerpt | None) -> Model:
    at_once = min(runner.workers, len(inputs.targets), FITS_AT_ONCE) if recipe.is_self_contained else 1
    own_runner = Runner(-(-runner.workers // at_once))

    @functools.lru_cache(maxsize=2)
    def sample(pool: Corpus, limits: Limits) -> Excerpt:
        """All targets have the same sample, but for those so large that they need a larger one."""
        return Excerpt.read(pool, "pool", recipe.seed, limits, runner)

    def jobs() -> Iterator[tuple[str, Excerpt, Excerpt | None]]:
        for name, target in _targets(inputs, recipe):
            limits = sample_limits(recipe.methods()[0], without_repeats(target), recipe.sample_size)
            yield name, target, sample(inputs.pool, limits) if inputs.pool else None

    def own(excerpt: Excerpt | None) -> Excerpt | None:
        """What is worked out from a text stays with it, and a tokeniser that is trained for each would pile up."""
        return excerpt.take(np.arange(len(excerpt))) if excerpt and not recipe.is_self_contained else excerpt

    def fit_one(job: tuple[str, Excerpt, Excerpt | None]) -> Model:
        name, target, sampled = job
        with about(name):
            return fit_excerpts(
                recipe, [target], inputs.pool, own_runner, own(general), None, own(avoid), own(sampled)
            ).model

    models = []
    # A fit that ends must not lift the limit that another still counts on.
    with rounding_alike(recipe), progress("fitting", len(inputs.names), "") as advance:
        for model in ordered_map(fit_one, jobs(), at_once):
            models.append(model)
            advance(1)
    check_pairs(inputs)
    models = [model.with_reading_of(inputs.pool or inputs.general) for model in models]
    return Model.blank(models[0].settings | {"each": inputs.names}, Panel(models, inputs.names))
