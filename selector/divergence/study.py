"""Measures between corpora, each with its interval and its floor.

Every corpus is sampled to one size, and dealt several times into halves. A value is a measure's mean over the deals,
between a half of the source and a half of the target. The floor is the same between the target's own halves.
"""

import contextlib
import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from string import punctuation
from typing import Any, Unpack

import numpy as np
from scipy.special import stdtrit

from selector.divergence import formulas
from selector.divergence.samples import (
    MIN_PIECES,
    TOKENS_PER_VECTOR,
    Input,
    Sample,
    Settings,
    exactly,
    files_of,
    is_numbers,
    named,
    shuffled,
    with_name,
)
from selector.errors import DataError, UsageError, check_choice
from selector.files.outputs import Outputs
from selector.keywords import checked
from selector.model.inputs import about, each_target
from selector.options import DivergenceCommand, DivergenceTableCommand
from selector.pictures import heat_maps_of_pairs, heat_maps_of_targets, open_picture, save
from selector.progress import log, progress
from selector.text.counting import most_frequent_first, vocabulary_of
from selector.text.table import Table
from selector.text.tokens import END, Tokens, hash_words
from selector.threads import ordered_map

DEFAULT = ("js", "kl", "renyi", "bhattacharyya", "tvo", "perplexity", "pad")
Pair = tuple[int, int]  # a source and a target; a corpus with itself stands for its floor
Result = dict[str, Any]
Spaces = dict[bool, "WordSpace | VectorSpace"]  # by whether they are for vector measures
FEW_TOKENS = 2000
SHARED_TEXT = 0.2


class WordSpace:
    """What all the corpora being compared share: vocabulary and features. Each half has `tokens` tokens."""

    def __init__(self, samples: list[Sample], settings: Settings) -> None:
        self.samples, self.smoothing, self.seed = samples, settings.smoothing, settings.seed
        self.tokens = min(settings.tokens, *(sample.tokens // 2 for sample in samples))
        self.texts = [sample.head(sample.covering(2 * self.tokens)) for sample in samples]
        self.all_words = Tokens.concat([text.words for text in self.texts])
        self.full_vocabulary = vocabulary_of(self.all_words.hashes)
        ranked = most_frequent_first(self.all_words.hashes)
        kept = ranked[~np.isin(ranked, [END] if settings.keep_stop_words else _stop_words())][: settings.vocabulary]
        self.columns, self.width = Table.of_rows(kept), len(kept)

    def describe(self) -> dict[str, Any]:
        return {"tokens": self.tokens, "vocabulary": self.width, "smoothing": self.smoothing}

    @functools.cached_property
    def features(self) -> list[Any]:
        from selector.methods.tfidf import Featurizer

        featurize = Featurizer(self.all_words)
        return [featurize(text.words) for text in self.texts]

    def half(self, corpus: int, draw: int, second: bool) -> "WordHalf":
        words = self.texts[corpus].words
        order = shuffled(self.samples[corpus].groups[: len(words)], np.random.default_rng([self.seed, draw]))
        order = order[::-1] if second else order
        taken = exactly(words.take(order), self.tokens)
        return WordHalf(self, corpus, order[: len(taken)], taken)


@dataclass
class WordHalf:
    space: WordSpace
    corpus: int
    pieces: np.ndarray
    words: Tokens
    _counts: np.ndarray | None = field(default=None, init=False)
    _model: Table | None = field(default=None, init=False)

    def counts(self) -> np.ndarray:
        if self._counts is None:
            columns = self.space.columns.rows(self.words.hashes)
            if not (columns >= 0).any():
                name = self.space.samples[self.corpus].name
                raise DataError(f"{name} has too few words to count; try --keep-stop-words, or a larger --vocabulary")
            self._counts = np.bincount(columns[columns >= 0], minlength=self.space.width)
        return self._counts

    def language_model(self) -> Table:
        self._model = self._model or formulas.language_model(self.words, self.space.full_vocabulary)
        return self._model

    def pad(self, target: "WordHalf") -> float:
        features = [self.space.features[half.corpus][half.pieces] for half in (self, target)]
        identities = [self.space.texts[half.corpus].identities[half.pieces] for half in (self, target)]
        return formulas.pad(features[0], features[1], np.concatenate(identities))


class VectorSpace:
    def __init__(self, sets: list[np.ndarray], records: list[np.ndarray], seed: int) -> None:
        """The sets are of equal size. `records` has, for each vector, its group, which stays in one half."""
        self.sets, self.records, self.seed, self.size = sets, records, seed, len(sets[0]) // 2
        self.bandwidth, self.span = formulas.median_distance(*sets), formulas.span_of(*sets)

    def describe(self) -> dict[str, Any]:
        return {"vectors": self.size, "bandwidth": self.bandwidth}

    def half(self, corpus: int, draw: int, second: bool) -> np.ndarray:
        order = shuffled(self.records[corpus], np.random.default_rng([self.seed, draw]))
        return self.sets[corpus][order[-self.size :] if second else order[: self.size]]


def _stop_words() -> np.ndarray:
    """English ones, ASCII punctuation and the line's end."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return np.append(hash_words([*ENGLISH_STOP_WORDS, *punctuation]), END)


@dataclass(frozen=True)
class Measure:
    between: Callable[..., float]  # a half of the source, and one of the target
    setting: str | None = None  # an attribute of their space that it takes too
    on_vectors: bool = False
    draws: int = 10
    closer: str = "lower"
    bounds: tuple[float, float] = (0, np.inf)


def _of_counts(formula: Callable[..., float]) -> Callable[..., float]:
    return lambda source, target, *setting: formula(source.counts(), target.counts(), *setting)


MEASURES = {
    "kl": Measure(_of_counts(formulas.kl), "smoothing"),
    "js": Measure(_of_counts(formulas.js), bounds=(0, np.log(2))),
    "renyi": Measure(_of_counts(formulas.renyi), "smoothing"),
    "bhattacharyya": Measure(_of_counts(formulas.bhattacharyya)),
    "tvo": Measure(_of_counts(formulas.tvo), closer="higher", bounds=(0, 1)),
    "wvv": Measure(lambda source, target, seed: formulas.wvv(source.words, target.words, seed), "seed", draws=3),
    "perplexity": Measure(lambda source, target: formulas.perplexity(source.language_model(), target.words), draws=5),
    "pad": Measure(WordHalf.pad, draws=5, bounds=(0, 1)),
    "pad-vectors": Measure(formulas.pad, on_vectors=True, draws=5, bounds=(0, 1)),
    "cosine": Measure(formulas.cosine, on_vectors=True, bounds=(0, 2)),
    "euclidean": Measure(formulas.euclidean, on_vectors=True),
    "manhattan": Measure(formulas.manhattan, on_vectors=True),
    "wasserstein": Measure(formulas.wasserstein, on_vectors=True, draws=5),
    **{
        f"mmd-{kernel}": Measure(
            functools.partial(formulas.mmd, kernel), "bandwidth", on_vectors=True, draws=5, bounds=(-np.inf, np.inf)
        )
        for kernel in formulas.KERNELS
    },
    "coral": Measure(formulas.coral, on_vectors=True),
    "cmd": Measure(formulas.cmd, "span", on_vectors=True),
}


@checked
def table(
    target: Any, sources: Any, measures: Sequence[str] | None = None, **options: Unpack[DivergenceTableCommand]
) -> list[Result]:
    """One result per source, in the order given, with its `rank` by the first measure.

    `sources` is a list of corpora, or a dictionary of them by name. For vector measures all may be arrays.
    With `each`, `target` is a folder, a list or a dictionary too, and the results come target by target.
    """
    each, settings = options.get("each"), Settings.asked(options)
    wanted = settings.open(list(each_target(target).items()) if each else [with_name(target, "target")], "target")
    others = settings.open(named(sources, "source"), "source")
    pairs = [(source, 0) for source in range(1, len(others) + 1)]
    with Outputs(files_of(wanted + others)) as outputs:
        picture, tables = open_picture(options.get("heatmap"), outputs), []
        # Sizes and vocabulary depend on the corpora that are compared, so the targets share only the sources' samples.
        for one in wanted:
            with about(one.name) if each else contextlib.nullcontext():
                tables.append(_ranked(measure_pairs([one, *others], pairs, measures, settings)))
        if picture:
            labels = [one.name if each else os.path.basename(one.name) for one in wanted]
            save(heat_maps_of_targets(tables, labels), picture)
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
    settings = Settings.asked(options)
    inputs = settings.open([] if target is None else [with_name(target, "target")], "target")
    inputs += settings.open(named(sources, "source"), "source")
    with Outputs(files_of(inputs)) as outputs:
        picture = open_picture(options.get("heatmap"), outputs)
        results = measure_pairs(inputs, list(itertools.permutations(range(len(inputs)), 2)), measures, settings)
        if picture:
            save(heat_maps_of_pairs(results, [each.name for each in inputs]), picture)
    return results


def measure_pairs(
    inputs: list[Input], pairs: list[Pair], measures: Sequence[str] | None, settings: Settings
) -> list[Result]:
    if not pairs:
        raise UsageError("give at least two corpora to compare")
    arrays = is_numbers(inputs[0].data)
    names = [measures] if isinstance(measures, str) else list(measures or (["mmd-energy"] if arrays else DEFAULT))
    for name in names:
        check_choice("measure", name, *MEASURES)
    kinds = {MEASURES[name].on_vectors for name in names}
    if any(is_numbers(each.data) != arrays for each in inputs) or (arrays and False in kinds):
        raise UsageError("arrays can be compared only with other arrays, and by vector measures")
    spaces = _array_spaces(inputs, settings) if arrays else _text_spaces(inputs, kinds, settings)

    floors = [(target, target) for target in dict.fromkeys(target for _, target in pairs)]
    found = _estimates(spaces, pairs + floors, list(dict.fromkeys(names)), settings.workers)
    sizes = {name: value for space in spaces.values() for name, value in space.describe().items()}
    return [
        {
            "source": inputs[source].name,
            "target": inputs[target].name,
            "measures": {name: found[source, target, name][0] for name in names},
            "intervals": {name: found[source, target, name][1:] for name in names},
            "floor": {name: found[target, target, name][0] for name in names},
            "closer": {name: MEASURES[name].closer for name in names},
            "settings": sizes,
        }
        for source, target in pairs
    ]


def _array_spaces(inputs: list[Input], settings: Settings) -> Spaces:
    sets = formulas.as_vectors(*(each.data for each in inputs))
    if (size := min(2 * settings.vectors, *map(len, sets))) < MIN_PIECES:
        raise UsageError(f"each array needs at least {MIN_PIECES} rows")
    drawn = [each[np.random.default_rng(settings.seed).permutation(len(each))[:size]] for each in sets]
    return {True: VectorSpace(drawn, [np.arange(size)] * len(sets), settings.seed)}


def _text_spaces(inputs: list[Input], kinds: set[bool], settings: Settings) -> Spaces:
    samples = settings.read(inputs, 2 * max(settings.tokens, TOKENS_PER_VECTOR * settings.vectors))
    smallest = min(samples, key=lambda sample: sample.tokens)
    if smallest.tokens < min(FEW_TOKENS, settings.tokens):
        log.warning(f"{smallest.name} has only {smallest.tokens:,} tokens; all corpora are cut to that, and noisy")
    for one, other in itertools.combinations(samples, 2):
        if (share := max(one.share_in(other), other.share_in(one))) > SHARED_TEXT:
            log.warning(f"{one.name} and {other.name} have {share:.0%} of their text in common, and so look close")
    spaces: Spaces = {False: WordSpace(samples, settings)} if False in kinds else {}
    if True in kinds:
        size, embed = min(2 * settings.vectors, *(len(sample.text) for sample in samples)), settings.embedder()
        sets = [embed(sample.head(size)) for sample in samples]
        spaces[True] = VectorSpace(sets, [sample.groups[:size] for sample in samples], settings.seed)
    return spaces


def _estimates(spaces: Spaces, pairs: list[Pair], names: list[str], workers: int) -> dict[Any, list[float]]:
    """For each source, target and measure: the value, and the ends of its 95% interval."""
    draws = defaultdict(list)
    with progress("measuring", len(pairs) * sum(MEASURES[name].draws for name in names), "") as advance:
        for draw in range(max(MEASURES[name].draws for name in names)):
            due = [name for name in names if draw < MEASURES[name].draws]
            for pair, values in zip(pairs, ordered_map(_measurer(spaces, due, draw), pairs, workers)):
                for name, value in zip(due, values):
                    draws[(*pair, name)].append(value)
                advance(len(due))
    return {key: _interval(values, MEASURES[key[2]].bounds) for key, values in draws.items()}


def _measurer(spaces: Spaces, names: list[str], draw: int) -> Callable[[Pair], list[float]]:
    """Return what gives a pair's values in one deal. The pairs share each corpus's halves."""
    half = functools.cache(lambda space, corpus, second: space.half(corpus, draw, second))

    def value(measure: Measure, source: int, target: int) -> float:
        space = spaces[measure.on_vectors]
        setting = [getattr(space, measure.setting)] if measure.setting else []
        return measure.between(half(space, source, source == target), half(space, target, False), *setting)

    return lambda pair: [value(MEASURES[name], *pair) for name in names]


def _interval(values: list[float], bounds: tuple[float, float]) -> list[float]:
    """Halves of a sample vary about as much as whole samples would; and the mean of few deals varies too."""
    count, mean = len(values), float(np.mean(values))
    margin = stdtrit(count - 1, 0.975) * np.std(values, ddof=1) * np.sqrt(1 + 1 / count)
    return [mean, *np.clip([mean - margin, mean + margin], *bounds).tolist()]
