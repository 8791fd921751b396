"""Measures between corpora, each with its interval and its floor.

Every corpus is sampled to one size, and dealt several times into halves. A value is a measure's mean over the deals,
between a half of the source and a half of the target. The floor is the same between the target's own halves.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from scipy.special import stdtrit

from selector.divergence.halves import VectorSpace, WordSpace
from selector.divergence.measures import DEFAULT, MEASURES
from selector.divergence.pictures import Picture
from selector.divergence.samples import MIN_PIECES, is_numbers, name_of, named
from selector.divergence.settings import Settings, files_of
from selector.divergence.vectors import as_vectors
from selector.errors import UsageError, check_choice
from selector.files.outputs import Outputs
from selector.keywords import Options, checked
from selector.model.targets import about, each_target
from selector.options import DivergenceCommand, DivergenceTableCommand
from selector.progress import log, progress
from selector.threads import ordered_map

Pair = tuple[int, int]  # a source and a target; a corpus with itself stands for its floor
Result = dict[str, Any]
FEW_TOKENS = 2000
SHARED_TEXT = 0.2
TOKENS_PER_VECTOR = 100


@checked
def table(
    target: Any, sources: Any, measures: Sequence[str] | None = None, **options: Unpack[DivergenceTableCommand]
) -> list[Result]:
    """One result per source, in the order given, with its `rank` by the first measure.

    `sources` is a list of corpora, or a dictionary of them by name. For vector measures all may be arrays.
    With `each`, `target` is a folder, a list or a dictionary too, and the results come target by target.
    """
    if "each" in options:
        return _table_of_each(list(each_target(target).items()), named(sources, "source"), measures, options)
    corpora = [(name_of(target) or "target", target), *named(sources, "source")]
    return _ranked(study(corpora, 1, [(source, 0) for source in range(1, len(corpora))], measures, options))


def _table_of_each(
    targets: list[tuple[str, Any]], sources: list[tuple[str, Any]], measures: Sequence[str] | None, options: Options
) -> list[Result]:
    """Sizes and vocabulary depend on the corpora that are compared, so the targets share only the sources' samples."""
    settings = Settings.asked(options)
    corpora = settings.open(targets + sources, len(targets))
    pairs = [(source, 0) for source in range(1, len(sources) + 1)]
    with Outputs(files_of(corpora)) as outputs:
        picture = Picture(outputs.open(options["heatmap"])) if "heatmap" in options else None
        tables = []
        for target in corpora[: len(targets)]:
            with about(target[0]):
                tables.append(_ranked(_results([target, *corpora[len(targets) :]], 1, pairs, measures, settings)))
        if picture:
            picture.tables(tables, [name for name, _ in sources])
    return list(itertools.chain.from_iterable(tables))


def _ranked(results: list[Result]) -> list[Result]:
    first = next(iter(results[0]["measures"]))
    ranked = sorted(results, key=lambda each: each["measures"][first], reverse=MEASURES[first].closer == "higher")
    for rank, result in enumerate(ranked, 1):
        result["rank"] = rank
    return results


@checked
def matrix(
    sources: Any, measures: Sequence[str] | None = None, *, target: Any = None, **options: Unpack[DivergenceCommand]
) -> list[Result]:
    """One result for each ordered pair of different corpora, source by source. A `target` is the first of them."""
    wanted = [] if target is None else [(name_of(target) or "target", target)]
    corpora = wanted + named(sources, "source")
    return study(corpora, len(wanted), list(itertools.permutations(range(len(corpora)), 2)), measures, options)


def study(
    corpora: list[tuple[str, Any]], targets: int, pairs: list[Pair], measures: Sequence[str] | None, options: Options
) -> list[Result]:
    """Measure the pairs, and draw them if that is asked for. The first `targets` corpora are read as targets are."""
    settings = Settings.asked(options)
    corpora = settings.open(corpora, targets)
    with Outputs(files_of(corpora)) as outputs:
        picture = Picture(outputs.open(options["heatmap"])) if "heatmap" in options else None
        results = _results(corpora, targets, pairs, measures, settings)
        if picture:
            is_matrix = pairs[0] == (0, 1)
            picture.results(results, [name for name, _ in corpora[0 if is_matrix else 1 :]], is_matrix)
    return results


def _results(
    corpora: list[tuple[str, Any]], targets: int, pairs: list[Pair], measures: Sequence[str] | None, options: Settings
) -> list[Result]:
    if not pairs:
        raise UsageError("give at least two corpora to compare")
    arrays = is_numbers(corpora[0][1])
    names = [measures] if isinstance(measures, str) else list(measures or (["mmd-energy"] if arrays else DEFAULT))
    for name in names:
        check_choice("measure", name, *MEASURES)
    kinds = {MEASURES[name].on_vectors for name in names}
    if any(is_numbers(data) != arrays for _, data in corpora) or (arrays and False in kinds):
        raise UsageError("arrays can be compared only with other arrays, and by vector measures")
    spaces = _array_spaces(corpora, options) if arrays else _text_spaces(corpora, targets, kinds, options)

    floors = [(target, target) for target in dict.fromkeys(target for _, target in pairs)]
    found = _estimates(spaces, pairs + floors, list(dict.fromkeys(names)), options.workers)
    settings = {name: value for space in spaces.values() for name, value in space.describe().items()}
    return [
        {
            "source": corpora[source][0],
            "target": corpora[target][0],
            "measures": {name: found[source, target, name][0] for name in names},
            "intervals": {name: found[source, target, name][1:] for name in names},
            "floor": {name: found[target, target, name][0] for name in names},
            "closer": {name: MEASURES[name].closer for name in names},
            "settings": settings,
        }
        for source, target in pairs
    ]


def _array_spaces(corpora: list[tuple[str, Any]], options: Settings) -> dict[bool, Any]:
    sets = as_vectors(*(data for _, data in corpora))
    if (size := min(2 * options.vectors, *map(len, sets))) < MIN_PIECES:
        raise UsageError(f"each array needs at least {MIN_PIECES} rows")
    drawn = [each[np.random.default_rng(options.seed).permutation(len(each))[:size]] for each in sets]
    return {True: VectorSpace(drawn, [np.arange(size)] * len(sets), options.seed)}


def _text_spaces(corpora: list[tuple[str, Any]], targets: int, kinds: set[bool], options: Settings) -> dict[bool, Any]:
    """By whether they are for vector measures."""
    samples = options.read(corpora, targets, 2 * max(options.tokens, TOKENS_PER_VECTOR * options.vectors))
    smallest, spaces = min(samples, key=lambda sample: sample.tokens), dict[bool, Any]()
    if smallest.tokens < min(FEW_TOKENS, options.tokens):
        log.warning(f"{smallest.name} has only {smallest.tokens:,} tokens; all corpora are cut to that, and noisy")
    for one, other in itertools.combinations(samples, 2):
        if (share := max(one.share_in(other), other.share_in(one))) > SHARED_TEXT:
            log.warning(f"{one.name} and {other.name} have {share:.0%} of their text in common, and so look close")
    if False in kinds:
        own = options.tokens, options.vocabulary, options.keep_stop_words, options.smoothing, options.seed
        spaces[False] = WordSpace(samples, *own)
    if True in kinds:
        size = min(2 * options.vectors, *(len(sample.text) for sample in samples))
        sets = options.embed([sample.head(size) for sample in samples])
        spaces[True] = VectorSpace(sets, [sample.groups[:size] for sample in samples], options.seed)
    return spaces


def _estimates(
    spaces: dict[bool, Any], pairs: list[Pair], names: list[str], workers: int
) -> dict[tuple[int, int, str], list[float]]:
    """For each pair and measure: the value, and the ends of its 95% interval."""
    draws = defaultdict(list)
    with progress("measuring", len(pairs) * sum(MEASURES[name].draws for name in names), "") as advance:
        for draw in range(max(MEASURES[name].draws for name in names)):
            due = [name for name in names if draw < MEASURES[name].draws]
            half = functools.cache(lambda kind, corpus, second, draw=draw: spaces[kind].half(corpus, draw, second))
            for pair, values in zip(pairs, ordered_map(functools.partial(_measure, half, due), pairs, workers)):
                for name, value in zip(due, values):
                    draws[(*pair, name)].append(value)
                advance(len(due))
    return {key: _interval(values, MEASURES[key[2]].bounds) for key, values in draws.items()}


def _measure(half: Any, names: list[str], pair: Pair) -> list[float]:
    source, target = pair
    return [
        measure.between(half(measure.on_vectors, source, source == target), half(measure.on_vectors, target, False))
        for measure in map(MEASURES.__getitem__, names)
    ]


def _interval(values: list[float], bounds: tuple[float, float]) -> list[float]:
    """Halves of a sample vary about as much as whole samples would; and the mean of few deals varies too."""
    count, mean = len(values), float(np.mean(values))
    margin = stdtrit(count - 1, 0.975) * np.std(values, ddof=1) * np.sqrt(1 + 1 / count)
    return [mean, *np.clip([mean - margin, mean + margin], *bounds).tolist()]
