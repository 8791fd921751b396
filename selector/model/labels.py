"""Fit the fast model to a user's own scores or grades, with no target."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from selector import storage
from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import WHOLE_BYTES, Excerpt
from selector.corpus.sampling import ALL, Reservoir
from selector.encoders.static import DEFAULT_VECTORS, load_static_model
from selector.errors import DataError, UsageError
from selector.formats.chunk import Chunk
from selector.formats.in_memory import InMemory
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
TRUTHS = {"true": "1", "false": "0"}
LARGEST = 1e30  # scores are float32


@dataclass(frozen=True)
class Labelled:
    """Records with tokens, and a number for each."""

    text: Text
    labels: np.ndarray

    @classmethod
    def read(cls, corpus: Corpus, field: str, settings: FitSettings) -> "Labelled":
        """A large file gives a uniform sample, as a large target does."""
        labels: list[np.ndarray] = []

        def batches() -> Iterator[Batch]:
            for batch in corpus.batches("reading the labels", whole_records=True):
                labels.append(_labels(batch.chunks[0], field))
                yield batch

        limits = (settings.sample_size, ALL) if settings.sample_size else (ALL, WHOLE_BYTES)
        reservoir = Reservoir(settings.seed, *limits).draw(batches())
        if not reservoir.population:
            raise DataError(f"{corpus.name} has no labelled records")
        text = Text(reservoir.sides()[0])
        if len(text) < reservoir.population and not settings.sample_size:
            log.warning(
                f"{len(text):,} of the {reservoir.population:,} labelled records are used, drawn at random; "
                f"--sample-size {reservoir.population} uses them all, in more time and memory"
            )
        sampled = np.concatenate(labels)[reservoir.numbers(len(text))]
        live = np.flatnonzero(text.words.counts)  # a bad record's text is empty
        if len(live) < len(text):
            log.warning(f"left out {len(text) - len(live):,} labelled records that are bad or have no text")
        return cls(text.take(live), sampled[live]).checked(corpus.name, field)

    def checked(self, name: str, field: str) -> "Labelled":
        different = len(distinct(self.text.identities).keys)
        if different < MIN_RECORDS:
            raise DataError(f"{name} has {different} different labelled texts; give at least {MIN_RECORDS}")
        if not np.ptp(self.labels):
            raise DataError(f"'{field}' is {self.labels[0]:g} in every record of {name}; give some with other labels")
        if len(strays := _strays(self.labels)):
            rest = self.labels[~np.isin(self.labels, strays)]
            raise DataError(
                f"'{field}' is from {rest.min():g} to {rest.max():g} in {name}, but for {len(strays):,} of its "
                f"{len(self.labels):,} records, where it is {_listed(strays)}. Those few would decide the model: "
                "mend or remove them, or if they are true, give the labels' logarithms or ranks"
            )
        return self

    def digest(self) -> str:
        return storage.digest([self.text.strings.data, self.labels])

    @property
    def least_wanted(self) -> float:
        """The lowest label that counts as wanted. It is never the lowest of all."""
        quantile = np.quantile(self.labels, 1 - WANTED_SHARE, method="higher")
        return float(max(quantile, self.labels[self.labels > self.labels.min()].min()))


def _strays(labels: np.ndarray) -> np.ndarray:
    """Return the few labels, such as a code for "unknown" or a total, that lie far beyond a gap from all the others."""
    in_order, few = np.sort(labels), max(int(STRAY_SHARE * len(labels)), 1)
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


def _labels(chunk: Chunk, field: str) -> np.ndarray:
    is_in_memory = isinstance(chunk.format, InMemory)
    if chunk.format.kind == "text" and not is_in_memory:
        raise UsageError(f"--labelled needs records with fields, but {chunk.format.name} is plain text")
    labels = np.zeros(len(chunk))
    with chunk.reading_for("--label-field") as own:
        cells = own.format.values(own, field) if is_in_memory else own.format.column(own, field).texts()
    for row, cell in enumerate(map(str, cells)):
        try:
            labels[row] = float(TRUTHS.get(cell.strip().lower(), cell))
        except ValueError:
            labels[row] = math.nan
        if not abs(labels[row]) < LARGEST and row not in chunk.skipped:
            chunk.reject(row, f"'{field}' must be a number, true or false, not {cell!r:.40}; mend the record")
    return labels


def fit_labelled(settings: FitSettings, labelled: Labelled, sample: Excerpt | None, workers: int) -> Model:
    """Scores are on the scale of the labels. Without a `sample` of the pool, the labelled records stand in for it."""
    text, labels = labelled.text, labelled.labels
    regression = Regression.of(text, load_static_model(settings.options.get("word_vectors", DEFAULT_VECTORS)))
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
