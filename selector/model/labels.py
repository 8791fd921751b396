"""Read a user's own scores or grades and, if there is no target, fit the fast model to them alone."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from selector import storage
from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import WHOLE_BYTES, Excerpt
from selector.corpus.sampling import ALL, Reservoir
from selector.errors import DataError, UsageError
from selector.formats.chunk import Chunk
from selector.formats.in_memory import InMemory
from selector.formats.strings import Strings
from selector.model.cross_fit import CrossFitted
from selector.model.evidence import Scored
from selector.model.model import Model
from selector.model.ranker import Ranker
from selector.model.settings import FitSettings
from selector.model.teaching import Regression, rank_correlation
from selector.model.training import TARGET_TOKENS_KEPT
from selector.progress import log
from selector.text.counting import distinct
from selector.text.text import Text

MIN_RECORDS = 10
WANTED_SHARE = 0.25  # the best-labelled records stand in for a target
WEAK = 0.1  # a rank correlation
STRAY_SHARE = 0.05  # of the labels at either end, at most
STRAY_GAP = 5  # times the range of the others
YES, NO = math.inf, -math.inf  # until they take the place of the highest and the lowest label
TRUTHS = dict.fromkeys(("true", "yes", "positive"), YES) | dict.fromkeys(("false", "no", "negative"), NO)
WANTED = 0.5  # the least grade, from 0 to 1
TOP_MARK = 10  # labels up to this are marks, which start from 0 or 1 even if no record got those
FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+) ?")
MOST_CORRECTIONS = 50_000, 32 << 20  # records, and bytes
LARGEST = 1e30  # scores are float32


@dataclass(frozen=True)
class Labelled:
    """Records with tokens, and a number for each."""

    text: Text
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> "Labelled":
        return Labelled(self.text.take(rows), self.labels[rows])

    @classmethod
    def concat(cls, parts: list["Labelled"]) -> "Labelled":
        text = Text(Strings.concat([part.text.strings for part in parts]))
        return cls(text, np.concatenate([part.labels for part in parts]))

    @classmethod
    def read(cls, corpus: Corpus, field: str, settings: FitSettings) -> "Labelled":
        """Read labels that are all there is to learn from. A large file gives a uniform sample, as a target does."""
        limits = (settings.sample_size, ALL) if settings.sample_size else (ALL, WHOLE_BYTES)
        found, population = cls._sampled(corpus, field, Reservoir(settings.seed, *limits))
        if not population:
            raise DataError(f"{corpus.name} has no labelled records")
        if len(found) < population and not settings.sample_size:
            log.warning(
                f"{_some_of(found, population)}; --sample-size {population} uses them all, in more time and memory"
            )
        found = found.with_text()
        found = replace(found, labels=np.nan_to_num(found.labels, neginf=found.scale[0], posinf=found.scale[1]))
        different = len(distinct(found.text.identities).keys)
        if different < MIN_RECORDS:
            raise DataError(f"{corpus.name} has {different} different labelled texts; give at least {MIN_RECORDS}")
        if not np.ptp(found.labels):
            raise DataError(
                f"'{field}' is {found.labels[0]:g} in every record of {corpus.name}; give some with other labels"
            )
        return found.checked(corpus.name, field)

    @classmethod
    def read_corrections(cls, corpus: Corpus, field: str, seed: int) -> "Labelled":
        """Read labels beside a target or a query. Any number will do."""
        found, population = cls._sampled(corpus, field, Reservoir(seed, *MOST_CORRECTIONS))
        if not population:
            log.warning(f"{corpus.name} has no labelled records yet")
        if len(found) < population:
            log.warning(f"{_some_of(found, population)}; so many need no target, and more are used without one")
        return found.with_text().checked(corpus.name, field)

    @classmethod
    def _sampled(cls, corpus: Corpus, field: str, reservoir: Reservoir) -> tuple["Labelled", int]:
        """Return also the number of all records."""
        labels: list[np.ndarray] = []
        is_fasttext = False

        def batches() -> Iterator[Batch]:
            nonlocal is_fasttext
            for batch in corpus.batches("reading the labels", whole_records=True):
                chunk = batch.chunks[0]
                is_fasttext = chunk.format.kind == "text" and not isinstance(chunk.format, InMemory)
                labels.append(_fasttext_labels(chunk, field) if is_fasttext else _labels(chunk, field))
                yield batch

        reservoir.draw(batches())
        if not reservoir.population:
            return cls(Text.of([]), np.empty(0)), 0
        text = Text(reservoir.sides()[0])
        sampled = np.concatenate(labels)[reservoir.numbers(len(text))]
        if is_fasttext and field != "label" and YES not in sampled:
            raise DataError(f"no line of {corpus.name} has __label__{field}; check --label-field")
        if is_fasttext:
            lines = zip(text.strings.texts(), sampled)
            text = Text.of("" if np.isnan(label) else FASTTEXT_LABEL.sub("", line) for line, label in lines)
        return cls(text, sampled), reservoir.population

    def with_text(self) -> "Labelled":
        live = np.flatnonzero(self.text.words.counts)  # a bad record's text is empty
        if len(live) < len(self):
            log.warning(f"left out {len(self) - len(live):,} labelled records that are bad or have no text")
        return self.take(live)

    def checked(self, name: str, field: str) -> "Labelled":
        if len(strays := _strays(self.labels)):
            rest = self.labels[~np.isin(self.labels, strays) & np.isfinite(self.labels)]
            raise DataError(
                f"'{field}' is from {rest.min():g} to {rest.max():g} in {name}, but for {len(strays):,} of its "
                f"{len(self.labels):,} records, where it is {_listed(strays)}. Those few would decide the model: "
                "mend or remove them, or if they are true, give the labels' logarithms or ranks"
            )
        return self

    def without_strays(self) -> "Labelled":
        return self.take(np.flatnonzero(~np.isin(self.labels, _strays(self.labels))))

    @property
    def scale(self) -> tuple[float, float]:
        """The labels for unwanted and for wanted."""
        numbers = self.labels[np.isfinite(self.labels)]
        low, high = numbers.min(initial=math.inf), numbers.max(initial=1)
        if high > TOP_MARK and low < high:
            return float(low), float(high)
        return float(min(low, 1 if high > 1 else 0)), float(high)

    def as_grades(self, scale: tuple[float, float] | None = None) -> "Labelled":
        """Return it with labels from 0 to 1."""
        low, high = scale or self.scale
        return replace(self, labels=((self.labels - low) / (high - low)).clip(0, 1))

    def digest(self) -> str:
        return storage.digest([self.text.strings.data, self.labels])

    @property
    def least_wanted(self) -> float:
        """The lowest label that counts as wanted. It is never the lowest of all."""
        quantile = np.quantile(self.labels, 1 - WANTED_SHARE, method="higher")
        return float(max(quantile, self.labels[self.labels > self.labels.min()].min()))


def _some_of(found: Labelled, population: int) -> str:
    return f"{len(found):,} of the {population:,} labelled records are used, drawn at random"


def _strays(labels: np.ndarray) -> np.ndarray:
    """Return the few labels, such as a code for "unknown" or a total, that lie far beyond a gap from all the others."""
    in_order = np.sort(labels[np.isfinite(labels)])
    if len(in_order) < MIN_RECORDS:
        return np.empty(0)
    few = max(int(STRAY_SHARE * len(in_order)), 1)
    low, high = in_order[few], in_order[-1 - few]
    # A long tail, as counts have, widens the range step by step. The first label that differs is never a stray.
    for label in in_order[-few:]:
        high = label if low == high or label - high <= STRAY_GAP * (high - low) else high
    for label in in_order[:few][::-1]:
        low = label if low == high or low - label <= STRAY_GAP * (high - low) else low
    return in_order[(in_order < low) | (in_order > high)]


def _listed(labels: np.ndarray) -> str:
    values = np.unique(labels)
    return ", ".join(f"{value:.10g}" for value in values[:5]) + (" and more" if len(values) > 5 else "")


def read_label(cell: str) -> float:
    """Return a number, YES or NO, or else NaN."""
    try:
        return float(cell) if abs(float(cell)) < LARGEST else math.nan
    except ValueError:
        return TRUTHS.get(cell.strip().lower(), math.nan)


def _labels(chunk: Chunk, field: str) -> np.ndarray:
    with chunk.reading_for("--label-field") as own:
        is_in_memory = isinstance(own.format, InMemory)
        cells = list(map(str, own.format.values(own, field) if is_in_memory else own.format.column(own, field).texts()))
    labels = np.array(list(map(read_label, cells)))
    for row in np.flatnonzero(np.isnan(labels)).tolist():
        if row not in chunk.skipped:
            chunk.reject(row, f"'{field}' must be a number, true or false, not {cells[row]!r:.40}; mend the record")
    return labels


def _fasttext_labels(chunk: Chunk, field: str) -> np.ndarray:
    """A `field` other than the default is the name of the wanted label."""
    lines = chunk.text(chunk.format.sides[0]).texts()
    names = list(map(FASTTEXT_LABEL.findall, lines))
    if not any(names) and any(map(str.strip, lines)):
        raise UsageError(
            f"--labelled needs records with fields or with fastText's __label__, but {chunk.format.name} is plain text"
        )
    labels = np.full(len(chunk), np.nan)
    for row, own in enumerate(names):
        if own and field != "label":
            labels[row] = YES if field.removeprefix("__label__") in own else NO
        elif len(own) == 1:
            labels[row] = read_label(own[0])
        if np.isnan(labels[row]) and lines[row].strip():
            remedy = f"name the wanted one, as in --label-field {own[0]:.40}" if own else "mend the line"
            chunk.reject(row, f"the line needs one __label__ that is a number, yes or no; {remedy}")
    return labels


def fit_labelled(settings: FitSettings, labelled: Labelled, sample: Excerpt | None, workers: int) -> Model:
    """Scores are on the scale of the labels. Without a `sample` of the pool, the labelled records stand in for it."""
    text, labels = labelled.text, labelled.labels
    regression = Regression.of(text, settings.static_model())
    validation = regression.validated(labels, regression.lengths_to_try, settings.seed, workers)
    is_held, is_wanted = np.isfinite(validation.scores), labels >= labelled.least_wanted
    correlation = rank_correlation(validation.scores, labels)
    if (correlation or 0) < max(WEAK, 2 / np.sqrt(is_held.sum())):
        log.warning("the model hardly predicts labels that it has not seen; give more records, or check --label-field")

    held = Scored(validation.scores.astype(np.float32), text.words.counts)
    agreement = {
        "with": "labels",
        "records": len(labels),
        "held_out": int(is_held.sum()),
        "rank_correlation": correlation,
        "least_wanted": labelled.least_wanted,
        # As many records reach it as are wanted.
        "threshold": float(np.quantile(held.scores[is_held], 1 - is_wanted.mean(), method="higher")),
    }
    scorer = replace(regression.scorer(labels, validation.best), agreement=agreement)
    ranker = Ranker([CrossFitted(scorer)])
    pool, blank = held.take(np.flatnonzero(is_held)), 0.0
    if sample:
        pool, blank = Scored(ranker.score(sample.sides), sample.sides[0].words.counts), sample.blank / len(sample)
    words = text.take(np.flatnonzero(is_wanted)).words.head(TARGET_TOKENS_KEPT)
    model = Model.blank(settings.remembered() | {"method": "labelled"}, ranker, words)
    return model.calibrated(held.take(np.flatnonzero(is_held & is_wanted)), pool, blank)
